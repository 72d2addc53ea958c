"""Running Python on tensors, to get graphs. Private to `autograph`."""

# These install methods on the classes of lower layers: see `extensions`.
from autograph.tracing import methods as methods
from autograph.tracing.concrete import operations as operations
from autograph.tracing.staging import branches as branches
from autograph.tracing.staging import defaults as defaults
from autograph.tracing.staging import scalars as scalars
from autograph.tracing.staging import sequences as sequences
from autograph.tracing.staging import sizes as sizes
