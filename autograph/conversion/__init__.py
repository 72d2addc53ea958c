"""Private. Conversion: turning the user's functions into ones whose control flow can go into a graph.

Read `entry` first, where a trace calls the user's function. `source` finds a function's syntax tree, and `rewriting`
runs the converters on it and compiles the result. `swapping` and `trampolines` make a function run converted whoever
calls it, and `vetting` checks those that have no source.
"""
