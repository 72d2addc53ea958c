"""ONNX rules for slices, gathers and scatters."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

from autograph.export.onnx.reductions import all_of
from autograph.export.onnx.registry import maps
from autograph.export.onnx.writer import OnnxValue, arange, concat, op, require, where
from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.graph import Node, Value
from autograph.runtime.ops.indexing import Span, resolve

_FAR = 2**62  # Beyond any axis.
_REDUCTIONS = {"set": "none", "add": "add", "multiply": "mul", "min": "min", "max": "max"}


def _rank(value: Value) -> int:
    return len(value.shape or ())


def _sliced(x: OnnxValue, axis: int, span: Span) -> OnnxValue:
    """`x[start:stop:step]` along an axis."""
    if span == Span():
        return x
    start, stop, step = (
        part if part is None or isinstance(part, OnnxValue) else max(-_FAR, min(part, _FAR)) for part in span
    )
    step = 1 if step is None else step
    if not isinstance(step, OnnxValue) and step > 0:
        bounds = [0 if start is None else start, _FAR if stop is None else stop]
    else:
        backwards, size = x.integers(step) < 0, x.size(axis)
        first = where(backwards, size, 0) if start is None else x.integers(start)
        last = where(backwards, -_FAR, size) if stop is None else op("Min", x.integers(stop), size)
        # Going backwards from before the first element, Python takes nothing and ONNX takes that element.
        bounds = [first, where(backwards & (first < -size), size, last)]
    vectors = [
        x.integers(part).unsqueeze(0) if isinstance(part, OnnxValue) else x.integers([part])
        for part in (*bounds, axis, step)
    ]
    return op("Slice", x, *vectors)


@maps(ops.strided_slice)
def _strided_slice(node: Node, x: OnnxValue, *scalars: OnnxValue) -> OnnxValue:
    items = resolve(node.attrs["index"], scalars, _rank(node.inputs[0]))
    axis = 0
    for item in (item for item in items if item is not None):
        if isinstance(item, Span):
            x, axis = _sliced(x, axis, item), axis + 1
        else:
            x = op("Gather", x, x.integers(item), axis=axis)
    kept = [item for item in items if item is None or isinstance(item, Span)]
    return x.unsqueeze(*[axis for axis, item in enumerate(kept) if item is None])


def _merged(x: OnnxValue, indices: Sequence[OnnxValue], axis: int, checked: bool) -> tuple[OnnxValue, OnnxValue]:
    """The tensor with the indexed axes made into one, and the index into that. ONNX would let a negative one wrap."""
    flat, *others = positions = [x.integers(index) for index in indices]
    outside = [flat < 0]
    if others:
        sizes = [x.size(axis + offset) for offset in range(len(positions))]
        for position, size in zip(others, sizes[1:]):
            flat = flat * size + position
        outside = [(position < 0) | (position >= size) for position, size in zip(positions, sizes)]
        whole = functools.reduce(operator.mul, sizes).unsqueeze(0)
        x = x.reshape(concat(x.sizes(0, axis), whole, x.sizes(axis + len(positions))))
    return x, where(functools.reduce(operator.or_, outside), _FAR, flat) if checked else flat


@maps(ops.gather)
def _gather(node: Node, x: OnnxValue, *indices: OnnxValue) -> OnnxValue:
    axis = node.attrs["axis"] % _rank(node.inputs[0])
    return op("Gather", *_merged(x, indices, axis, node.can_fail()), axis=axis)


def _scattered(x: OnnxValue, updates: OnnxValue, index: OnnxValue, axis: int, rank: int, combine: str) -> OnnxValue:
    """Update along one axis of a tensor of some rank. ScatterND is not used, as it may race where indices repeat."""
    flat = index.reshape([-1])
    region = concat(x.sizes(0, axis), flat.sizes(), x.sizes(axis + 1))
    places = op("Expand", flat.unsqueeze(*[other for other in range(rank) if other != axis]), region)
    updates = updates.reshape(region)
    result = op("ScatterElements", x, places, updates, axis=axis, reduction=_REDUCTIONS[combine])
    if combine in ("min", "max") and x.dtype.is_floating:  # The runtime's comparison drops a NaN.
        spoilt = where(updates.is_nan(), updates, 0)
        return op("ScatterElements", result, places, spoilt, axis=axis, reduction="add")
    return result


def _require_fit(node: Node, updates: OnnxValue, region: OnnxValue) -> None:
    if node.can_fail() and node.inputs[1].shape:
        require(all_of(updates.sizes().equals(region)), "the updates do not have the shape of what they replace")


@maps(ops.scatter)
def _scatter(node: Node, x: OnnxValue, updates: OnnxValue, *indices: OnnxValue) -> OnnxValue:
    rank = _rank(node.inputs[0])
    axis = node.attrs["axis"] % rank
    merged, index = _merged(x, indices, axis, node.can_fail())
    if not all(shapes.is_static(value.shape) for value in node.inputs):
        _require_fit(node, updates, concat(merged.sizes(0, axis), index.sizes(), merged.sizes(axis + 1)))
    result = _scattered(merged, updates, index, axis, rank + 1 - len(indices), node.attrs["combine"])
    return result.reshape(x.sizes()) if len(indices) > 1 else result


@maps(ops.slice_update)
def _slice_update(node: Node, x: OnnxValue, updates: OnnxValue, *scalars: OnnxValue) -> OnnxValue:
    """Number the places along the axes up to the last one that is cut, and scatter to those that the index picks."""
    rank = _rank(node.inputs[0])
    items = resolve(node.attrs["index"], scalars, rank)
    along = [item for item in items if item is not None]
    cut = max((axis + 1 for axis, item in enumerate(along) if not _is_whole(item)), default=0)
    count = op("ReduceProd", concat(x.integers([1]), x.sizes(0, cut)))
    places = arange(count.reshape([])).reshape(x.sizes(0, cut))
    for axis, item in reversed(list(enumerate(along[:cut]))):
        places = (
            _sliced(places, axis, item) if isinstance(item, Span) else op("Gather", places, x.integers(item), axis=axis)
        )
    kept: list[Any] = [item for item in items if item is None or isinstance(item, Span)]
    if new_axes := [axis for axis, item in enumerate(kept) if item is None]:
        updates = op("Squeeze", updates, x.integers(new_axes))
    _require_fit(node, updates, concat(places.sizes(), x.sizes(cut)))
    rows = x.reshape(concat(count, x.sizes(cut)))
    return _scattered(rows, updates, places, 0, 1 + rank - cut, node.attrs["combine"]).reshape(x.sizes())


def _is_whole(item: Any) -> bool:
    return isinstance(item, Span) and item == Span()


@maps(ops.nonzero)
def _nonzero(node: Node, mask: OnnxValue) -> OnnxValue:
    return op("NonZero", mask, dtype=dtypes.int64).reshape([-1])
