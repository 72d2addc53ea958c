"""Private. The array library, as plain functions. The modules that `autograph` lists give them public names.

Each file has one family of functions, which check their arguments and then compose the primitives of `runtime.ops`.
Read `elementwise` first for the pattern, and `arguments` for the checks that all of them share. `function` is
`tf.function` itself, and `module`, `optimizers` and `generators` have the objects that hold Variables.
"""
