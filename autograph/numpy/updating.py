"""Functions that change an array in place. Each gives the array's new value."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograph.numpy import axes, reductions, sizes
from autograph.numpy.conversion import astype
from autograph.numpy.errors import require
from autograph.numpy.indexing import setitem
from autograph.numpy.operands import cast, is_weak, result_type, tensor
from autograph.numpy.picking import along_axis_index, as_positions, within
from autograph.numpy.rearranging import cycled
from autograph.numpy.registry import implements
from autograph.numpy.sizes import rank
from autograph.runtime import dtypes, ops
from autograph.tracing import arrays
from autograph.tracing.dispatch import apply
from autograph.tracing.tensor import Tensor, TensorLike


@implements(np.copyto, writes="dst")
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> Tensor:
    x = tensor(dst)
    source = tensor(src, x.dtype if is_weak(src) and result_type(x, src) is x.dtype else None)
    new = sizes.stretch(astype(source, x.dtype, casting=casting), sizes.shape_of(x))
    if where is True:
        return new
    is_array = isinstance(where, (TensorLike, np.ndarray)) and not is_weak(where)
    return reductions.masked(new, where if is_array else tensor(where, dtypes.bool), x)


def _put(x: Tensor, positions: Tensor, values: Tensor) -> Tensor:
    """Write values, again and again, at flat positions. With no values, nothing is written."""
    values = sizes.ravel(values)
    count = sizes.size_of(values, 0)
    if not (isinstance(count, int) and count):
        positions = axes.part(positions, None, sizes.size_of(positions, 0) * sizes.least(count, 1))
    updates = values[0] if values._shape == (1,) else cycled(values, arrays.arange(sizes.size_of(positions, 0)))
    return sizes.reshape(setitem(sizes.ravel(x), positions, updates), sizes.shape_of(x))


@implements(np.put, writes="a")
def put(a: Any, ind: Any, v: Any, mode: Any = "raise") -> Tensor:
    x, positions = tensor(a), sizes.ravel(as_positions(ind))
    has_room = (sizes.count_of(x) > 0) | (sizes.size_of(positions, 0) == 0)
    require(has_room, IndexError, "cannot replace elements of an empty array")
    return _put(x, within(positions, sizes.count_of(x), mode), tensor(v, x.dtype))


@implements(np.ndarray.put, writes="a")
def put_as_method(a: Any, /, indices: Any, values: Any, mode: Any = "raise") -> Tensor:
    return put(a, indices, values, mode)


@implements(np.put_along_axis, writes="arr")
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> Tensor:
    x, axis = sizes.along_axis(whole := tensor(arr), axis)
    return sizes.reshape(setitem(x, along_axis_index(x, indices, axis), values), sizes.shape_of(whole))


def _mask_and_values(name: str, x: Tensor, mask: Any, values: Any) -> tuple[Tensor, Tensor]:
    mask = sizes.ravel(cast(tensor(mask), dtypes.bool))
    message = f"{name}: mask and data must be the same size, not {{}} and {{}}"
    sizes.require_equal(sizes.size_of(mask, 0), sizes.count_of(x), message)
    is_array = isinstance(values, (TensorLike, np.ndarray)) and not is_weak(values) and rank(tensor(values)) > 0
    return mask, sizes.ravel(astype(values, x.dtype, casting="safe") if is_array else tensor(values, x.dtype))


@implements(np.putmask, writes="a")
def putmask(a: Any, /, mask: Any, values: Any) -> Tensor:
    mask, values = _mask_and_values("putmask", x := tensor(a), mask, values)
    new = values if values._shape == (1,) else cycled(values, arrays.arange(sizes.size_of(mask, 0)))
    return sizes.reshape(arrays.select(mask & (sizes.size_of(values, 0) > 0), new, sizes.ravel(x)), sizes.shape_of(x))


@implements(np.place, writes="arr")
def place(arr: Any, mask: Any, vals: Any) -> Tensor:
    mask, values = _mask_and_values("place", x := tensor(arr), mask, vals)
    positions = apply(ops.nonzero, mask)
    has_enough = (sizes.size_of(values, 0) > 0) | (sizes.size_of(positions, 0) == 0)
    require(has_enough, ValueError, "Cannot insert from an empty array!")
    return _put(x, positions, values)


@implements(np.fill_diagonal, writes="a")
def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> Tensor:
    x = tensor(a)
    require(rank(x) >= 2, ValueError, "array must be at least 2-d")
    first, *others = sizes.shape_of(x)
    for size in others if rank(x) > 2 else ():
        sizes.require_equal(first, size, "All dimensions of input must be of equal length, not {} and {}")
    step = sum(sizes.product(others[axis:]) for axis in range(rank(x)))
    count = (sizes.count_of(x) + step - 1) // step if wrap else sizes.least(first, others[0])
    return _put(x, arrays.arange(count) * step, tensor(val, x.dtype))
