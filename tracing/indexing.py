"""Subscripts of tensors: `x[key]`, and updates at a key."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from autograph.runtime import dtypes, ops
from autograph.runtime.errors import DTypeError
from autograph.runtime.ops.indexing import OPERAND, Index, Span
from autograph.tracing import arrays
from autograph.tracing.dispatch import apply, static_value
from autograph.tracing.operands import as_tensor, has_axes, holds_tensors
from autograph.tracing.tensor import GraphTensor, Tensor, TensorLike


class Subscript(NamedTuple):
    """A basic index, as StridedSlice takes it."""

    index: Index  # type: ignore[assignment]  # The attr's name hides the tuple's method.
    scalars: list[Tensor]


def parse(key: Any) -> Subscript:
    """Take apart a key of integers, slices, None and Ellipsis. As in TensorFlow, a list means the same as a tuple."""
    scalars: list[Tensor] = []

    def position(item: Any) -> Any:
        item = _chosen_integer(item)
        if isinstance(item, (TensorLike, np.ndarray)) and (has_axes(item) or not _is_integer(item)):
            raise DTypeError(
                f"an index must be an integer scalar, not {dtypes.as_dtype(item.dtype).name} of shape {item.shape}; "
                "to pick several rows, use tf.gather"
            )
        if isinstance(item, TensorLike):
            tensor = as_tensor(item, hint=dtypes.int64)
            known = static_value(tensor)
            if known is None:
                scalars.append(tensor)
            return OPERAND if known is None else int(known)
        if isinstance(item, bool) or not hasattr(item, "__index__"):
            raise DTypeError(f"{item!r:.80} is not an index; use integers, slices, None, ... or tf.gather")
        return operator.index(item)

    def entry(item: Any) -> Any:
        if isinstance(item, slice):
            return Span(*[None if part is None else position(part) for part in (item.start, item.stop, item.step)])
        return item if item is None or item is ... else position(item)

    index = tuple(map(entry, key if isinstance(key, (tuple, list)) else (key,)))
    if index.count(...) > 1:
        raise IndexError("an index can hold only one ellipsis (...)")
    return Subscript(index, scalars)


def _chosen_integer(item: Any) -> Any:
    """A number of the run's in place of a choice among integers that are objects too, as an IntEnum's members are."""
    return item._as_index() if not isinstance(item, TensorLike) and hasattr(type(item), "_as_index") else item


def _is_integer(item: Any) -> bool:
    return dtypes.as_dtype(item.dtype).is_integer


def _is_mask(key: Any) -> bool:
    if isinstance(key, list) and key and not holds_tensors(key):
        return all(isinstance(item, (bool, np.bool_)) for item in key)
    return isinstance(key, (TensorLike, np.ndarray)) and key.dtype == np.bool_


def get_item(x: Tensor, key: Any) -> Tensor:
    if _is_mask(key):
        return boolean_mask(x, as_tensor(key))
    index, scalars = parse(key)
    return apply(ops.strided_slice, x, *scalars, index=index)


def true_positions(mask: Tensor) -> list[Tensor]:
    """For each axis of the mask, the positions along it of the elements that are true."""
    flat = apply(ops.nonzero, arrays.reshape(mask, [-1]))
    positions = []
    for size in reversed(arrays.dimensions(mask, "a mask")[1:]):
        divisor = max(size, 1) if isinstance(size, int) else arrays.select(size > 0, size, 1)
        flat, position = flat // divisor, flat % divisor
        positions.append(position)
    return [flat, *reversed(positions)]


def _masked_positions(x: Tensor, mask: Tensor, axis: int) -> list[Tensor]:
    if arrays.rank(mask, "a mask") == 0:
        raise ValueError("a mask cannot be a scalar; use `if` or tf.where")
    for offset, size in enumerate(arrays.dimensions(mask)):
        other = arrays.dimension(x, axis + offset)
        arrays.require(size == other, "a mask of length {} does not fit an axis of length {}", size, other)
    return true_positions(mask)


def boolean_mask(x: Tensor, mask: Tensor, axis: int = 0) -> Tensor:
    return apply(ops.gather, x, *_masked_positions(x, mask, axis), axis=axis)


def update(x: Tensor, key: Any, value: Any, combine: str = "set") -> tuple[ops.Update, list[Tensor], dict[str, Any]]:
    """The op, operands after `x`, and attrs that update `x[key]`. Integer tensors of any shape may be the key."""
    updates = as_tensor(value, hint=x.dtype)
    keys = key if isinstance(key, tuple) else (key,)
    if _is_mask(key) or any(map(has_axes, keys)):
        if _is_mask(key):
            axis, indices = 0, _masked_positions(x, as_tensor(key), 0)
        else:
            axis, indices = _adjacent_indices(x, keys)
        region = apply(ops.gather, x, *indices, axis=axis)
        return ops.scatter, [arrays.broadcast_like(updates, region), *indices], {"axis": axis, "combine": combine}
    index, scalars = parse(key)
    attrs = {"index": index, "combine": combine}
    return ops.slice_update, [fit(updates, x, Subscript(index, scalars)), *scalars], attrs


def _adjacent_indices(x: Tensor, keys: tuple[Any, ...]) -> tuple[int, list[Tensor]]:
    """The first axis that a key does not take whole, and the positions along it and along those that follow."""
    picked = [axis for axis, item in enumerate(keys) if not (isinstance(item, slice) and item == slice(None))]
    items = keys[picked[0] : picked[-1] + 1]
    if any(item is None or item is ... or isinstance(item, slice) for item in items):
        raise IndexError("tensors of positions must be next to each other, with only `:` before and after them")
    return picked[0], [from_the_front(arrays.integers(keys[axis], "indices"), x, axis) for axis in picked]


def from_the_front(index: Tensor, x: Tensor, axis: int) -> Tensor:
    size = arrays.dimension(x, axis)
    return arrays.select((index < 0) & (index >= -size), index + size, index)


def fit(updates: Tensor, x: Tensor, subscript: Subscript) -> Tensor:
    """The updates, broadcast to the shape of the region that they replace."""
    if isinstance(x, GraphTensor):
        # Asking the type rule leaves no node behind, so the usual update has no read beside it.
        values = [scalar._value for scalar in subscript.scalars if isinstance(scalar, GraphTensor)]
        (region,) = ops.strided_slice.result_types([x._value, *values], {"index": subscript.index})
        if region.shape is not None and None not in region.shape:
            return updates if updates._shape == region.shape else arrays.broadcast_to(updates, region.shape)
    return arrays.broadcast_like(updates, apply(ops.strided_slice, x, *subscript.scalars, index=subscript.index))


class Indexer:
    """What `x.at` gives: subscript it, then call `set`, `add`, `multiply`, `min` or `max`."""

    def __init__(self, x: Tensor, key: Any = ...) -> None:
        self._x = x
        self._key = key

    def __getitem__(self, key: Any) -> Indexer:
        return Indexer(self._x, key)

    def set(self, value: Any) -> Tensor:
        """The tensor with these elements replaced."""
        return self._update(value, "set")

    def add(self, value: Any) -> Tensor:
        """The tensor with `value` added to these elements."""
        return self._update(value, "add")

    def multiply(self, value: Any) -> Tensor:
        """The tensor with these elements multiplied by `value`."""
        return self._update(value, "multiply")

    def min(self, value: Any) -> Tensor:
        """The tensor with these elements made at most `value`."""
        return self._update(value, "min")

    def max(self, value: Any) -> Tensor:
        """The tensor with these elements made at least `value`."""
        return self._update(value, "max")

    def _update(self, value: Any, combine: str) -> Tensor:
        op, operands, attrs = update(self._x, self._key, value, combine)
        return apply(op, self._x, *operands, **attrs)
