"""Private. The runtime takes graphs and gives arrays, and knows nothing of Python source or tracing.

Read `graph` first, then `ops/primitive`, and `interpreter`, which defines what a graph means. `executable` takes a
graph the rest of the way: through `optimize/` to a `backend`, for which `lower/` writes a program in the language of
`loops/`, and `cpu/` or `cuda/` makes machine code of that. `placement` chooses the device, and `transforms` copies,
inlines and prunes graphs.
"""
