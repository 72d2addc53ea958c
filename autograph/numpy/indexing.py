"""All of NumPy's subscripts on a tensor: `x[index]`, and the tensor that `x[index] = value` leaves."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from autograph.numpy import sizes
from autograph.numpy.errors import require
from autograph.numpy.operands import assigned, cast, is_weak, literal, tensor
from autograph.numpy.registry import implements
from autograph.numpy.sizes import Size, rank
from autograph.runtime import dtypes, ops
from autograph.runtime.ops.indexing import OPERAND, Span
from autograph.tracing import arrays
from autograph.tracing.dispatch import apply
from autograph.tracing.indexing import Subscript, fit, true_positions
from autograph.tracing.operands import has_dynamic_length, holds_tensors
from autograph.tracing.regions import either
from autograph.tracing.tensor import Tensor, TensorLike

_WHOLE = Span()
_VALID = "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or boolean arrays"


@implements(operator.getitem)
def getitem(x: Tensor, index: Any) -> Tensor:
    items = _parse(index, rank(x))
    if not any(map(_is_array, items)):
        key = _subscript(items)
        return apply(ops.strided_slice, x, *key.scalars, index=key.index)
    picks = _picks(x, items)
    return apply(ops.gather, picks.source, *picks.positions, axis=picks.axis)


@implements(operator.setitem, writes="x")
def setitem(x: Tensor, index: Any, value: Any, combine: str = "set") -> Tensor:
    """`combine` is how a value meets the element that was there, as in `np.add.at`. A value of rank 0 is a scalar."""
    items = _parse(index, rank(x))
    if not any(map(_is_array, items)):
        return _set_slice(x, items, value, combine)
    updates = tensor(value, x.dtype)
    if (axis := _lone_mask(items)) is not None:
        mask = next(filter(_is_array, items))
        if len(items) == 1 and rank(mask) == rank(x) and rank(updates) > 1:
            raise TypeError("NumPy boolean array indexing assignment requires a 0 or 1-dimensional input")
        after = rank(x) - axis - rank(mask) if axis >= 0 else -axis - 1
        if combine == "set" and rank(updates) == 0:
            _require_fit(mask, x, rank(x) - after - rank(mask))
            spread = mask[(..., *[None] * after)] if after else mask
            return either(sizes.count_of(mask) > 0, lambda: apply(ops.select, spread, updates, x), lambda: x)
    picks = _picks(x, items)
    updates = sizes.stretch(updates, picks.shape())
    result = apply(ops.scatter, picks.source, updates, *picks.positions, axis=picks.axis, combine=combine)
    return result if picks.source is x else sizes.reshape(result, sizes.shape_of(x))


def _set_slice(x: Tensor, items: list[Any], value: Any, combine: str) -> Tensor:
    key, updates = _subscript(items), assigned(value, x.dtype)
    ndim = rank(x) + sum((item is None) - _is_position(item) for item in items)
    if rank(updates) > ndim:
        if isinstance(value, (list, tuple)) or (ndim == 0 and all(map(_is_position, items))):
            raise ValueError("setting an array element with a sequence.")
        updates = sizes.without_leading_ones(updates, ndim)
    updates = fit(updates, x, key) if ndim else updates
    return apply(ops.slice_update, x, updates, *key.scalars, index=key.index, combine=combine)


# An index is parsed into items: None, Ellipsis, a Span, an int, or a tensor of integers or bools.


def _parse(index: Any, ndim: int) -> list[Any]:
    items = [_item(each) for each in (index if isinstance(index, tuple) else (index,))]
    if sum(item is ... for item in items) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if (used := sum(map(_axes_taken, items))) > ndim:
        raise IndexError(f"too many indices for array: array is {ndim}-dimensional, but {used} were indexed")
    return items


def _item(value: Any) -> Any:
    if value is None or value is ... or type(value) is int:
        return value
    if isinstance(value, slice):
        return Span(*[_bound(part) for part in (value.start, value.stop, value.step)])
    if not isinstance(value, (TensorLike, np.ndarray, np.bool_, bool, list, tuple, range)):
        if hasattr(type(value), "__index__"):
            return operator.index(value)
        raise IndexError(f"{_VALID} are valid indices")
    is_plain = isinstance(value, (list, tuple, range)) and not (holds_tensors(value) or has_dynamic_length(value))
    found = tensor(value, dtypes.int64 if is_plain and not np.size(value) else None)
    if not (found.dtype.is_integer or found.dtype.is_bool):
        raise IndexError(f"{_VALID} are valid indices")
    return found


def _bound(part: Any) -> Any:
    if part is None or not isinstance(part, TensorLike):
        return part if part is None else operator.index(part)
    if part._shape != () or not (part.dtype.is_integer or (part.dtype.is_bool and is_weak(part))):
        raise TypeError("slice indices must be integers or None or have an __index__ method")
    return tensor(part, dtypes.int64)


def _is_mask(item: Any) -> bool:
    return isinstance(item, Tensor) and item.dtype.is_bool


def _is_array(item: Any) -> bool:
    return isinstance(item, Tensor) and (item._shape != () or item.dtype.is_bool)


def _is_position(item: Any) -> bool:
    return type(item) is int or (isinstance(item, Tensor) and not _is_array(item))


def _is_whole(item: Any) -> bool:
    return isinstance(item, Span) and all(part is None for part in item)


def _axes_taken(item: Any) -> int:
    return 0 if item is None or item is ... else rank(item) if _is_mask(item) else 1


def _subscript(items: Sequence[Any]) -> Subscript:
    scalars: list[Tensor] = []

    def part(item: Any) -> Any:
        if isinstance(item, Span):
            return Span(*map(part, item))
        if not isinstance(item, Tensor):
            return item
        if (known := literal(item)) is not None:
            return int(known)
        scalars.append(item)
        return OPERAND

    return Subscript(tuple(map(part, items)), scalars)


# Advanced indexing.


class _Picks(NamedTuple):
    """The operands of a Gather or a Scatter. The source is the indexed tensor, perhaps reshaped."""

    source: Tensor
    positions: list[Tensor]
    axis: int

    def shape(self) -> list[Size]:
        outer, picked = sizes.shape_of(self.source), sizes.broadcast_shapes(*map(sizes.shape_of, self.positions))
        return outer[: self.axis] + picked + outer[self.axis + len(self.positions) :]


def _lone_mask(items: Sequence[Any]) -> int | None:
    """If the index is one mask among whole axes: its first axis, or after an Ellipsis, its last one from the end."""
    others = [at for at, item in enumerate(items) if not (item is ... or _is_whole(item))]
    if len(others) != 1 or not _is_mask(items[at := others[0]]):
        return None
    return at - len(items) if any(item is ... for item in items[:at]) else at


def _require_fit(mask: Tensor, x: Tensor, axis: int) -> None:
    """As in NumPy, an axis of the mask that is empty fits any."""
    for offset, size in enumerate(sizes.shape_of(mask), axis):
        message = f"boolean index did not match indexed array along axis {offset}; size of axis is {{}}, and not {{}}"
        own = sizes.size_of(x, offset)
        require((own == size) | (size == 0), IndexError, message, own, size)


def _picks(x: Tensor, items: list[Any]) -> _Picks:
    """Give every axis positions, but for the whole axes at either end. One op then reads or writes only those."""
    advanced = [at for at, item in enumerate(items) if type(item) is int or isinstance(item, Tensor)]
    are_adjacent = advanced[-1] - advanced[0] < len(advanced)
    x, entries = _one_for_each_axis(x, items, merges=_lone_mask(items) is not None)
    tensors = [entry for entry in entries if isinstance(entry, Tensor)]
    if sum(rank(each) > 0 for each in tensors) > 1:
        sizes.broadcast_shapes(*map(sizes.shape_of, tensors), kind=IndexError)
    taken = [axis for axis, entry in enumerate(entries) if not _is_whole(entry)]
    first, last = taken[0] if are_adjacent else 0, taken[-1]
    spans = [axis for axis in range(first, last + 1) if isinstance(entries[axis], Span)]
    # The axes that the index arrays give take their place, or come first if a slice stands between them.
    lead = next(axis for axis, entry in enumerate(entries) if isinstance(entry, Tensor)) if are_adjacent else 0
    before, depth = lead - first, max(map(rank, tensors))
    positions = []
    for axis in range(first, last + 1):
        if axis in spans:
            key, place = _subscript([entries[axis]]), spans.index(axis)
            vector = apply(ops.strided_slice, arrays.arange(sizes.size_of(x, axis)), *key.scalars, index=key.index)
            trailing = len(spans) - 1 - place + (depth if place < before else 0)
        else:
            vector, trailing = entries[axis], len(spans) - before
        positions.append(vector[(..., *[None] * trailing)] if trailing and rank(vector) else vector)
    return _Picks(x, positions, first)


def _one_for_each_axis(x: Tensor, items: list[Any], merges: bool) -> tuple[Tensor, list[Any]]:
    """The tensor with its new axes, and for each axis a Span or a tensor of positions that count from the front."""
    entries: list[Any] = []
    unused = rank(x) - sum(map(_axes_taken, items))
    for item in items if any(item is ... for item in items) else [*items, ...]:
        axis = len(entries)
        if item is ... or isinstance(item, Span):
            entries += [_WHOLE] * unused if item is ... else [item]
        elif item is None:
            x, entries = x[arrays.along(axis, None)], [*entries, _WHOLE]
        elif not _is_mask(item):
            entries.append(_from_the_front(item, sizes.size_of(x, axis)))
        else:
            _require_fit(item, x, axis)
            if rank(item) == 0 or (merges and rank(item) > 1):  # On one axis, positions need no division.
                shape = sizes.shape_of(x)
                shape[axis : axis + rank(item)] = [sizes.product(shape[axis : axis + rank(item)])]
                x, item = sizes.reshape(x, shape), sizes.ravel(item)
            entries += [apply(ops.nonzero, item)] if rank(item) == 1 else true_positions(item)
    return x, entries


def _from_the_front(index: Any, size: Size) -> Tensor:
    """One that is out of bounds stays as it is, for the error to quote."""
    index = tensor(index, dtypes.int64) if type(index) is int else index
    known = literal(index)
    if index.dtype.is_unsigned or (known is not None and (known >= 0).all()):
        return cast(index, dtypes.int64)
    index = cast(index, dtypes.int64)
    return arrays.select((index < 0) & (index >= -size), index + size, index)
