"""Private. Tracing: running Python on tensors, to get graphs.

Read `tensor`, `context` and `dispatch` first: every op goes through one `apply`, which runs it at once or adds it to
the current graph. `tree` flattens nested values, `errors` has the staging errors, and `messages` the templates of what
a graph raises and prints. Most other files here are the types that users hold, and the operations on them. The folders
build on those:
- `places`: Python's mutable state, and snapshots of it.
- `staging`: branches and loops. `unwinding`: `try` and `with`.
- `function`: `tf.function`, with its cache and guards. `concrete`: ConcreteFunctions.
- `gradients`: the tape, and the gradient of each op.
"""

# These install methods on the classes of lower layers: see `extensions`.
from autograph.tracing import methods as methods
from autograph.tracing.concrete import operations as operations
from autograph.tracing.staging import branches as branches
from autograph.tracing.staging import defaults as defaults
from autograph.tracing.staging import scalars as scalars
from autograph.tracing.staging import sequences as sequences
from autograph.tracing.staging import sizes as sizes
