"""ONNX rules for the ops that combine or order the elements along axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from autograph.export.onnx.registry import maps
from autograph.export.onnx.writer import OnnxValue, concat, op, where, working_dtype
from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.graph import Node
from autograph.runtime.ops.reductions import neutral

_NAMES: dict[ops.Primitive, str] = {
    ops.reduce_sum: "ReduceSum",
    ops.reduce_prod: "ReduceProd",
    ops.reduce_max: "ReduceMax",
    ops.reduce_min: "ReduceMin",
}


def _reduced(kind: str, x: OnnxValue, axes: Sequence[int] | None, keepdims: bool = False) -> OnnxValue:
    return op(kind, x, *([] if axes is None else [x.integers(axes)]), keepdims=int(keepdims))


def any_of(mask: OnnxValue, axes: Sequence[int] | None = None, keepdims: bool = False) -> OnnxValue:
    """Whether some element is true. A count gives the right answer for no elements, in every runtime."""
    return _reduced("ReduceSum", mask.cast(dtypes.float32), axes, keepdims) > 0


def all_of(mask: OnnxValue, axes: Sequence[int] | None = None, keepdims: bool = False) -> OnnxValue:
    """Whether every element is true."""
    return ~any_of(~mask, axes, keepdims)


def _in_order(x: OnnxValue) -> OnnxValue:
    """Flipping the top bit of uint64, before and after, makes its order that of the int64 which stands in for it."""
    return x ^ 2**63 if x.dtype is dtypes.uint64 else x


def _axes(node: Node) -> tuple[int, ...]:
    return shapes.normalize_axes(node.attrs["axes"], len(node.inputs[0].shape or ()))


@maps(ops.reduce_all, ops.reduce_any)
def _logical(node: Node, x: OnnxValue) -> OnnxValue:
    axes = _axes(node)
    return (all_of if node.op is ops.reduce_all else any_of)(x, axes, node.attrs["keepdims"]) if axes else x


@maps(ops.reduce_sum, ops.reduce_prod)
def _total(node: Node, x: OnnxValue) -> Any:
    if x.dtype.is_integer:  # ONNX Runtime takes them through floats, so that they neither wrap nor keep low digits.
        return NotImplemented
    return _reduced(_NAMES[node.op], x, _axes(node), node.attrs["keepdims"]) if _axes(node) else x


@maps(ops.reduce_max, ops.reduce_min)
def _extreme(node: Node, x: OnnxValue) -> OnnxValue:
    axes, keepdims = _axes(node), node.attrs["keepdims"]
    if not axes:
        return x
    result = _in_order(_reduced(_NAMES[node.op], _in_order(x), axes, keepdims))
    if x.dtype.is_floating:
        return where(any_of(x.is_nan(), axes, keepdims), math.nan, result)
    if working_dtype("ReduceMax", x.dtype) is x.dtype or shapes.size(node.inputs[0].shape):
        return result
    is_empty = op("Size", x, dtype=dtypes.int64).equals(0)  # The wider dtype's limit is not this one's.
    return where(is_empty, neutral("max" if node.op is ops.reduce_max else "min", x.dtype), result)


@maps(ops.sum_to_shape)
def _sum_to_shape(node: Node, x: OnnxValue, shape: OnnxValue) -> OnnxValue:
    added = len(node.inputs[0].shape or ()) - len(node.output.shape or ())
    stretched = ~concat(x.integers([1] * added), x.integers(shape)).equals(x.sizes())
    axes = op("NonZero", stretched, dtype=dtypes.int64).reshape([-1])
    return op("ReduceSum", x, axes, noop_with_empty_axes=1).reshape(shape)


@maps(ops.argmax, ops.argmin)
def _position_of_extreme(node: Node, x: OnnxValue) -> OnnxValue:
    axis = node.attrs["axis"] % len(node.inputs[0].shape or ())
    position = op(node.op.name, _in_order(x), dtype=dtypes.int64, axis=axis, keepdims=0)
    if not x.dtype.is_floating:
        return position
    missing = x.is_nan()
    return where(any_of(missing, [axis]), op("ArgMax", missing, dtype=dtypes.int64, axis=axis, keepdims=0), position)


@maps(ops.cumsum)
def _cumsum(node: Node, x: OnnxValue) -> OnnxValue:
    return op("CumSum", x, x.integers(node.attrs["axis"]))


@maps(ops.argsort)
def _argsort(node: Node, x: OnnxValue, count: OnnxValue) -> OnnxValue:
    writer, count = x.writer, x.integers(count).unsqueeze(0)

    def best(keys: OnnxValue, count: OnnxValue) -> OnnxValue:
        keys = _in_order(keys).cast(working_dtype("TopK", keys.dtype))
        return writer.node("TopK", [keys, count], [keys.dtype, dtypes.int64], largest=int(node.attrs["descending"]))[1]

    if not x.dtype.is_floating:
        return best(x, count)
    missing = x.is_nan()

    def with_nan() -> list[OnnxValue]:
        # TopK cannot compare NaN, but it is stable: sort the numbers, and then sort by being NaN.
        order = best(where(missing, 0, x), x.sizes(-1))
        return [op("GatherElements", order, best(op("GatherElements", missing, order, axis=-1), count), axis=-1)]

    branches = {
        "then_branch": writer.subgraph([], with_nan),
        "else_branch": writer.subgraph([], lambda: [best(x, count)]),
    }
    return writer.node("If", [any_of(missing)], [dtypes.int64], **branches)[0]
