"""Private. Static analyses of a function's syntax tree, for the converters.

Read `scopes` first, for the names that code reads and binds, then `exits`, for its jumps. `liveness` finds the
variables that a branch or a loop must carry, and `binding` the reads that may find a variable unbound.
"""
