"""Private. Conversion: turning the user's functions into ones whose control flow can go into a graph.

`source` finds a function's syntax tree. Read `rewriting` first: it runs the converters on the tree and compiles the
result. `printing` gives the text for `tf.to_code`. They see no values. `operators.swapping` is their caller.
"""
