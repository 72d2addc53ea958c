"""Graphs as ONNX models. These modules need the extra `onnx`.

Read `registry` first, for the three things that can become of a primitive, and `writer` for how nodes are written.
`translation` walks a graph, and `model` makes the file. The rest have the rules for one family of ops each, but for
`scan_outputs`, which keeps loops that fill a tensor linear in time.
"""
