"""Private. Graphs, models and checkpoints outside the process: as bytes, as SavedModels and as ONNX.

Read `encoding` first: it is our own format for a graph, and `decoding` is its reverse. Then:

- SavedModels: `saving` and `loading`. `functions` prepares a decorated function, and `loaded` has what users get back.
- Checkpoints: `checkpoints` and `manager`. `tracking` finds Variables, `restoring` fills them, `bundle` stores them.
- Other formats for a graph: the folders `tensorflow` and `onnx`.

Every reader distrusts its file, with the help of `checks`, and every writer goes through `files`, which is atomic.
"""
