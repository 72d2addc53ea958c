"""`tf.function`: tracing a Python function once for each kind of call, and running the graph from then on.

Read `polymorphic` first, and follow a call. `arguments` makes its key, and `cache` looks for a trace whose `guards`
hold. If there is none, `tracer` makes one, and `outputs` records its result and side effects. A `traced` function then
runs its `program`, and `entry` generates a fast path for the next call.

Around that:
- `trace_types`: the keys, and the structure of results. `values`: the Python values that are compared by equality.
- `uses`, `access_paths`, `observer`: which Python state the guards must cover.
- `dynamic_state`: state that keeps changing, such as a counter, becomes an input of the graph.
- `initialisers`: Variables that are created on the first call.
- `fallback`, `failed_traces`, `parts`: running in Python what cannot be staged.
- `run_guards`, `callbacks`, `generators`, `pending_writes`: Python state while the graph runs, and after it fails.
"""
