"""Constant folding: rules that compute now what does not depend on the run."""

from __future__ import annotations

import numpy as np

from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.graph import Node, Value
from autograph.runtime.optimize.analysis import SMALL, scalar, uniform
from autograph.runtime.optimize.options import Switch
from autograph.runtime.optimize.rules import literal, rewrites

_MOST_FOLDED = 4096  # Elements. Beyond this, folding costs compile time and keeps memory for as long as the function.
_LAZY = (ops.broadcast_to, ops.arange)  # Machine code computes their elements more cheaply than it loads them.


@rewrites(ops.Primitive, switch=Switch.FOLDING, keeps_failures=True)
def fold_constants(node: Node) -> list[Value] | None:
    """Run a pure op on small constants."""
    arrays = []
    for value in node.inputs:
        if value.constant is None or value.constant.size > _MOST_FOLDED:
            return None
        arrays.append(value.constant)
    limit = SMALL if node.op in _LAZY else _MOST_FOLDED
    if not node.is_pure() or node.op is ops.unspecified:
        return None
    if any((shapes.size(value.shape) or 0) > limit for value in node.outputs):
        return None
    return [ops.constant(value=array) for array in node.op.run(arrays, node.attrs)]


@rewrites(ops.Elementwise, switch=Switch.FOLDING)
def fold_fillings(node: Node) -> Value | None:
    """Compute one element of a result whose operands each repeat one number, and broadcast it."""
    fillings: list[np.ndarray] = []
    for value in node.inputs:
        if (filling := uniform(value)) is None:
            return None
        fillings.append(filling)
    if not shapes.is_static(node.output.shape) or node.output.shape == ():
        return None
    element = node.op(*[ops.constant(value=filling) for filling in fillings], **node.attrs)
    return ops.broadcast_to(element, literal(node.output.shape, dtypes.int64))


@rewrites(ops.check, switch=Switch.FOLDING, keeps_failures=True)
def drop_assertion_that_holds(node: Node) -> list[Value] | None:
    """Remove an Assert on a true constant."""
    return [] if scalar(node.inputs[0]) else None
