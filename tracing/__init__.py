"""Running Python on tensors, to get graphs. Private to `autograph`."""

# A tensor's operators are defined in terms of these modules, and they in terms of tensors.
from autograph.tracing import arithmetic as arithmetic
from autograph.tracing import indexing as indexing
