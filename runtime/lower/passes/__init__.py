"""Rewrites of a loop program. Each has a `run(program)` that gives the program's new body."""
