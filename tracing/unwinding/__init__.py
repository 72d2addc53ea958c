"""`try` and `with` around code that may fail at run time, unwinding as Python would. Read `attempts` first.

The code is traced as if nothing failed, and Python's state is noted at each node that may (`sites`). When a `try` ends,
the nodes in it are given a flag that skips what follows a failure (`predication`), and its handlers are traced as a
branch on that flag, from the state that was noted (`attempts`). A handler gets a stand-in for the exception (`caught`).
"""
