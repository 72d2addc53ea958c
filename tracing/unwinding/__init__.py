"""Failures that only the run decides, unwinding as they would in Python.

The code is traced as if nothing failed, and Python's state is noted at each node that may (`sites`). When a `try` ends,
the nodes in it are given a flag that skips what follows a failure (`predication`), and its handlers are traced as a
branch on that flag, from the state that was noted (`attempts`).
"""
