"""Functions that join arrays into one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograph.numpy import axes, sizes
from autograph.numpy.conversion import astype
from autograph.numpy.errors import refuse, require
from autograph.numpy.operands import is_weak, operand, result_type, tensor
from autograph.numpy.registry import implements
from autograph.numpy.sizes import rank
from autograph.runtime import ops
from autograph.tracing.dispatch import apply
from autograph.tracing.operands import has_dynamic_length
from autograph.tracing.staging.abstract_values import Array
from autograph.tracing.staging.sequences import as_dynamic_list, concatenated
from autograph.tracing.tensor import Tensor, TensorLike

_ALL = slice(None)
_NEEDS_ONE = "need at least one array to concatenate"

Placing = Callable[[int], tuple[tuple[Any, ...], Any]]
"""From an item's rank: the subscript that gives it the axes that it lacks, and the axis along which it is joined."""


def _alike(items: Sequence[Any], dtype: Any, casting: Any) -> list[Tensor]:
    require(len(items) > 0, ValueError, _NEEDS_ONE)
    dtype = result_type(*items) if dtype is None else dtype
    return [astype(tensor(item), dtype, casting=casting) for item in items]


def _joined(items: Any, placing: Placing, dtype: Any = None, casting: Any = "same_kind") -> Tensor:
    if has_dynamic_length(items):
        return _alike([_joined_list(items, placing)], dtype, casting)[0]
    if isinstance(items, (TensorLike, np.ndarray)):
        return _alike([_joined_rows(tensor(items), placing)], dtype, casting)[0]
    if not isinstance(items, (list, tuple)):
        refuse(f"Joining the items of a {type(items).__name__}")
    given = _alike([tensor(item) for item in items], dtype, casting)
    parts = [x[key] if (key := placing(rank(x))[0]) else x for x in given]
    axis = _axis(rank(parts[0]), placing(rank(given[0]))[1])
    require(len(set(map(rank, parts))) == 1, ValueError, "all the input arrays must have same number of dimensions")
    return axes.join(parts, axis)


def _axis(ndim: int, axis: Any) -> int:
    require(ndim > 0, ValueError, "zero-dimensional arrays cannot be concatenated")
    return sizes.as_axis(axis, ndim)


def _joined_rows(x: Tensor, placing: Placing) -> Tensor:
    """The items are the rows of one array."""
    require(rank(x) > 0, TypeError, "a 0-d array is not a sequence of arrays")
    require(sizes.size_of(x, 0) > 0, ValueError, _NEEDS_ONE)
    key, axis = placing(rank(x) - 1)
    x = x[(_ALL, *key)]
    axis = _axis(rank(x) - 1, axis)
    shape = sizes.shape_of(x := sizes.move_axis(x, 0, axis))
    return sizes.reshape(x, [*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :]])


def _joined_list(items: Any, placing: Placing) -> Tensor:
    """The number of items is known only at run time. They may differ in size only along an axis that they have."""
    listed = as_dynamic_list(items)
    require(listed.length > 0, ValueError, _NEEDS_ONE)
    ndim = len(listed.item_type.type.shape or ()) if isinstance(listed.item_type, Array) else None
    if ndim is None:
        refuse("Joining a list of unknown length whose items are not all arrays of one dtype and rank")
    key, axis = placing(ndim)
    return _joined_rows(tensor(items), placing) if key else concatenated(items, _axis(ndim, axis))


@implements(np.concatenate)
def concatenate(arrays: Any, /, axis: Any = 0, *, dtype: Any = None, casting: Any = "same_kind") -> Tensor:
    if axis is not None:
        return _joined(arrays, lambda ndim: ((), axis), dtype, casting)
    if has_dynamic_length(arrays) or not isinstance(arrays, (list, tuple)):
        return sizes.ravel(_joined(arrays, lambda ndim: ((None,) * (1 - ndim), 0), dtype, casting))
    items = [operand(item) for item in arrays]
    if dtype is None and any(map(is_weak, items)):  # Only here are Python's numbers weak, and let wrap round.
        dtype, casting = result_type(*items), "unsafe"
    return axes.join([sizes.ravel(x) for x in _alike([tensor(item) for item in items], dtype, casting)])


@implements(np.stack)
def stack(arrays: Any, axis: Any = 0, *, dtype: Any = None, casting: Any = "same_kind") -> Tensor:
    if has_dynamic_length(arrays) or not isinstance(arrays, (list, tuple)):
        x = _joined(arrays, lambda ndim: ((None,), 0), dtype, casting)
        return sizes.move_axis(x, 0, sizes.as_axis(axis, rank(x)))
    parts = _alike([tensor(item) for item in arrays], dtype, casting)
    return apply(ops.pack, *parts, axis=sizes.as_axis(axis, rank(parts[0]) + 1))


@implements(np.hstack)
def hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Tensor:
    return _joined(tup, lambda ndim: ((None,) * (1 - ndim), int(ndim > 1)), dtype, casting)


@implements(np.vstack, *[vars(np)[name] for name in ["row_stack"] if name in vars(np)])
def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Tensor:
    return _joined(tup, lambda ndim: ((None,) * (2 - ndim), 0), dtype, casting)


@implements(np.dstack)
def dstack(tup: Any) -> Tensor:
    keys = {0: (None, None, None), 1: (None, _ALL, None), 2: (_ALL, _ALL, None)}
    return _joined(tup, lambda ndim: (keys.get(ndim, ()), 2))


@implements(np.column_stack)
def column_stack(tup: Any) -> Tensor:
    keys = {0: (None, None), 1: (_ALL, None)}
    return _joined(tup, lambda ndim: (keys.get(ndim, ()), 1))


@implements(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Tensor:
    return concatenate([tensor(arr), tensor(values)], axis)


@implements(np.block, gives_arrays=True)
def block(arrays: Any) -> Tensor:
    leaves: list[tuple[int, Tensor]] = []

    def read(item: Any, depth: int) -> Any:
        if has_dynamic_length(item):
            refuse("np.block of a list of unknown length")
        require(not isinstance(item, tuple), TypeError, "np.block does not take tuples, only lists")
        if not isinstance(item, list):
            leaves.append((depth, tensor(item)))
            return leaves[-1][1]
        require(len(item) > 0, ValueError, "np.block cannot take an empty list")
        return [read(each, depth + 1) for each in item]

    def build(item: Any, axis: int) -> Tensor:
        if isinstance(item, list):
            return axes.join([build(each, axis + 1) for each in item], axis)
        return sizes.with_rank(tensor(item, dtype), ndim)

    nest, depth = read(arrays, 0), leaves[0][0]
    require(all(each == depth for each, _ in leaves), ValueError, "List depths are mismatched")
    dtype, ndim = result_type(*[x for _, x in leaves]), max(depth, *[rank(x) for _, x in leaves])
    return build(nest, ndim - depth)
