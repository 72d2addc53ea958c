"""TensorFlow's TensorList ops, on TensorArrays."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection
from typing import Any

from autograph.runtime import shapes
from autograph.runtime.dtypes import DType
from autograph.runtime.ops.partial import known_integers
from autograph.runtime.shapes import Shape
from autograph.tracing import arithmetic, arrays
from autograph.tracing.dispatch import value_of
from autograph.tracing.tensor import Tensor
from autograph.tracing.tensor_array import TensorArray


def _element_shape(sizes: Tensor) -> Shape:
    """A scalar stands for an unknown rank, and -1 for an unknown size."""
    is_short_vector = sizes._shape and len(sizes._shape) == 1 and (sizes._shape[0] or 0) <= shapes.MAX_RANK
    known = known_integers(value_of(sizes)) if is_short_vector else None
    return None if known is None else tuple(None if size == -1 else size for size in known)


def _readable(items: TensorArray, sizes: Tensor) -> TensorArray:
    """A list that nothing has been written to reads as zeros, of the shape that the reader states."""
    shape = _element_shape(sizes)
    is_zeros = items._blank and shapes.is_static(shape)
    return TensorArray(items.dtype, items.size(), element_shape=shape) if is_zeros else items


def _growing(items: TensorArray, change: Callable[[TensorArray], TensorArray]) -> TensorArray:
    """In TensorFlow it is each op, and not the list, that may grow."""
    items = copy.copy(items)
    items._dynamic_size = True
    changed = copy.copy(change(items))
    changed._dynamic_size = False
    return changed


def _resized(items: TensorArray, length: Any) -> TensorArray:
    result = copy.copy(items)
    result._storage = items._packed().resized(arrays.integers(length))
    return result


def _set_item(
    items: TensorArray, position: Tensor, item: Tensor, *, resize_if_index_out_of_bounds: bool = False
) -> TensorArray:
    if resize_if_index_out_of_bounds:
        return _growing(items, lambda items: items.write(position, item))
    return items.write(position, item)


def _pop(items: TensorArray, sizes: Tensor) -> dict[str, Any]:
    last = items.size() - 1
    return {"output_handle": _resized(items, last), "tensor": _readable(items, sizes).read(last)}


def translations(used: Collection[str]) -> dict[str, Callable[..., Any]]:
    """The list ops, for a model that uses these ops.

    Nothing says whether a list's items will differ in size. They are kept as rows of one tensor, which is quicker, only
    in a model that stacks its lists and never cuts or joins them.
    """
    are_alike = "TensorListStack" in used and not {"TensorListConcatV2", "TensorListSplit"} & set(used)

    def reserve(sizes: Tensor, length: Any, *, element_dtype: DType) -> TensorArray:
        return TensorArray(element_dtype, length, infer_shape=are_alike, element_shape=_element_shape(sizes))

    def scatter(rows: Tensor, positions: Tensor, sizes: Tensor, length: Tensor) -> TensorArray:
        blank = reserve(sizes, arithmetic.maximum(length, 0), element_dtype=rows.dtype)
        return _growing(blank, lambda items: items.scatter(positions, rows))

    return {
        "TensorListReserve": reserve,
        "EmptyTensorList": lambda sizes, most, *, element_dtype: reserve(sizes, 0, element_dtype=element_dtype),
        "TensorListFromTensor": lambda rows, sizes: reserve(
            sizes, arrays.dimension(rows, 0), element_dtype=rows.dtype
        ).unstack(rows),
        "TensorListSplit": lambda whole, sizes, lengths: reserve(
            sizes, arrays.size(lengths), element_dtype=whole.dtype
        ).split(whole, lengths),
        "TensorListScatterV2": scatter,
        "TensorListScatterIntoExistingList": lambda items, rows, positions: _growing(
            items, lambda items: items.scatter(positions, rows)
        ),
        "TensorListSetItem": _set_item,
        "TensorListPushBack": lambda items, item: _set_item(
            items, items.size(), item, resize_if_index_out_of_bounds=True
        ),
        "TensorListPopBack": _pop,
        "TensorListResize": _resized,
        "TensorListLength": lambda items: items.size(),
        "TensorListGetItem": lambda items, position, sizes: _readable(items, sizes).read(position),
        "TensorListGather": lambda items, positions, sizes: _readable(items, sizes).gather(positions),
        "TensorListStack": lambda items, sizes: _readable(items, sizes).stack(),
        "TensorListConcatV2": lambda items, sizes, leading: {"tensor": items.concat()},
    }


OPS = frozenset(translations(()))
