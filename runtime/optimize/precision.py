"""The rule of mixed precision, which is the only one that gives up accuracy."""

from __future__ import annotations

from autograph.runtime import dtypes, ops
from autograph.runtime.graph import Node, Value
from autograph.runtime.optimize.options import OptIn
from autograph.runtime.optimize.rules import rewrites


@rewrites(ops.matmul, switch=OptIn.MIXED_PRECISION, keeps_failures=True)
def multiply_in_float16(node: Node) -> Value | None:
    """Convolutions are matmuls too. A float16 matmul sums in float32, and rounds once."""
    if node.output.dtype is not dtypes.float32:
        return None
    operands = [ops.cast(x, dtype=dtypes.float16) for x in node.inputs]
    return ops.cast(ops.matmul(*operands, **node.attrs), dtype=dtypes.float32)
