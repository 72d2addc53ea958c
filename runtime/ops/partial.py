"""Partial evaluation of small tensors before the graph runs. It lets `tf.reshape(y, tf.shape(x))` keep a shape."""

from __future__ import annotations

import numpy as np

from autograph.runtime import dtypes, shapes
from autograph.runtime.graph import Value

_MOST_ELEMENTS = 2 * shapes.MAX_RANK
_MOST_LISTED = 1024  # Far too many for a shape already. A file may claim billions.
_DEEPEST = 12
_MOVES_ELEMENTS = frozenset({"Pack", "ConcatV2", "StridedSlice", "Reshape", "Transpose", "BroadcastTo", "GatherV2"})


def static_value(value: Value) -> np.ndarray | None:
    """The value of a constant, or of a small tensor that follows from constants and static shapes."""
    if value.constant is not None:
        return value.constant
    found = _evaluate(value, _DEEPEST, {})
    return found[0] if found is not None and found[1].all() else None


def known_integers(value: Value) -> shapes.Shape:
    """A small integer tensor's elements in order, with None for each unknown one; None if their number is unknown."""
    count = shapes.size(value.shape)
    if count is None:
        return None
    found = _evaluate(value, _DEEPEST, {})
    if found is None:
        return (None,) * min(count, _MOST_LISTED)
    return tuple(int(element) if known else None for element, known in zip(found[0].flat, found[1].flat))


_Partial = tuple[np.ndarray, np.ndarray]  # Elements, and which of them are known.


def _evaluate(value: Value, depth: int, seen: dict[Value, _Partial | None]) -> _Partial | None:
    if not shapes.is_static(value.shape) or (shapes.size(value.shape) or 0) > _MOST_ELEMENTS:
        return None
    if value.constant is not None:
        return value.constant, np.ones(value.shape, bool)
    if value not in seen:
        unknown = np.zeros(value.shape, value.dtype.dtype), np.zeros(value.shape, bool)
        seen[value] = (
            _derive(value, value.shape, depth, seen) if depth and value.dtype is not dtypes.string else None
        ) or unknown
    return seen[value]


def _derive(value: Value, shape: tuple[int, ...], depth: int, seen: dict[Value, _Partial | None]) -> _Partial | None:
    node = value.producer
    if node is None or node.op.multiple_results or node.op.reads_state:
        return None
    if node.op.name == "Shape":
        sizes = node.inputs[0].shape or ()
        known = np.array([size is not None for size in sizes], bool)
        return np.array([size or 0 for size in sizes], np.int64).astype(value.dtype.dtype), known
    operands = [found for operand in node.inputs if (found := _evaluate(operand, depth - 1, seen))]
    if len(operands) < len(node.inputs):
        return None
    arrays, masks = [array for array, _ in operands], [mask for _, mask in operands]
    moved = len(operands) if node.op.name in ("Pack", "ConcatV2") else 1
    try:
        if all(mask.all() for mask in masks):
            return node.op.run(arrays, node.attrs)[0], np.ones(shape, bool)
        if node.op.name in _MOVES_ELEMENTS and all(mask.all() for mask in masks[moved:]):
            return node.op.run(arrays, node.attrs)[0], node.op.run(masks[:moved] + arrays[moved:], node.attrs)[0]
        if node.op.name in ("Cast", "Identity", "AddV2", "Sub", "Mul"):
            return node.op.run(arrays, node.attrs)[0], np.asarray(np.logical_and.reduce(np.broadcast_arrays(*masks)))
    except Exception:  # The node will raise this itself, if it ever runs.
        return None
    return None
