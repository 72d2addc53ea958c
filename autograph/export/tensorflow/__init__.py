"""Our graphs as TensorFlow's functions, and the reverse.

Out: read `writing` first, which walks a graph. `mappings` has the rule for each primitive, `builder` adds the nodes,
`schemas` describes TensorFlow's ops, and `session` adds the top graph.

In: `reading` walks a function, and `translations` has the rule for each op, with `convolutions`, `effects` and `lists`.
"""
