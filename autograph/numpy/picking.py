"""Functions that find elements, or read those at given positions."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograph.numpy import axes, reductions, sizes
from autograph.numpy.errors import refuse, require
from autograph.numpy.indexing import getitem
from autograph.numpy.operands import cast, operand, promote, result_type, tensor
from autograph.numpy.registry import implements
from autograph.numpy.selection import where
from autograph.numpy.sizes import Size, rank
from autograph.runtime import dtypes, ops
from autograph.tracing import arrays
from autograph.tracing.dispatch import apply
from autograph.tracing.indexing import true_positions
from autograph.tracing.operands import has_dynamic_length
from autograph.tracing.tensor import Tensor, TensorLike


@implements(np.nonzero)
def nonzero(a: Any) -> tuple[Tensor, ...]:
    return where(a)


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Tensor:
    return apply(ops.nonzero, sizes.ravel(tensor(tensor(a), dtypes.bool)))


@implements(np.argwhere)
def argwhere(a: Any) -> Tensor:
    mask = cast(tensor(a), dtypes.bool)
    return arrays.stack(true_positions(mask), 1) if rank(mask) else argwhere(mask[None])[:, :0]


def is_empty_list(value: Any) -> bool:
    return isinstance(value, (list, tuple)) and not has_dynamic_length(value) and len(value) == 0


def as_positions(value: Any) -> Tensor:
    """An argument that NumPy converts to `intp`, where a bool is a number and not a mask."""
    x = tensor(value, dtypes.int64 if is_empty_list(value) else None)
    if x.dtype in dtypes.INEXACT:
        if not isinstance(value, (TensorLike, np.ndarray)) or rank(x) == 0:  # NumPy truncates Python's floats.
            refuse(f"A position of dtype {x.dtype.name}")
        raise TypeError(f"Cannot cast array data from {x.dtype.name} to int64")
    return cast(x, dtypes.int64)


def within(positions: Tensor, size: Size, mode: Any) -> Tensor:
    """Positions that are wrapped round an axis, or clipped to it, or for the mode "raise", left as they are."""
    require(mode in ("raise", "wrap", "clip"), ValueError, "clipmode must be one of 'clip', 'raise', or 'wrap'")
    if mode == "wrap":
        return positions % sizes.greatest(size, 1)
    return sizes.greatest(sizes.least(positions, size - 1), 0) if mode == "clip" else positions


@implements(np.take)
def take(a: Any, indices: Any, axis: Any = None, *, mode: Any = "raise") -> Tensor:
    x, axis = sizes.along_axis(sizes.with_rank(tensor(a), 1), axis)
    return getitem(x, arrays.along(axis, within(as_positions(indices), sizes.size_of(x, axis), mode)))


def along_axis_index(x: Tensor, indices: Any, axis: int) -> tuple[Tensor, ...]:
    """The subscript of `np.take_along_axis`."""
    positions = tensor(indices)
    require(positions.dtype.is_integer, IndexError, "`indices` must be an integer array")
    require(rank(positions) == rank(x), ValueError, "`indices` and `arr` must have the same number of dimensions")
    return tuple(positions if each == axis else own for each, own in enumerate(axes.grid(sizes.shape_of(x))))


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Tensor:
    x, axis = sizes.along_axis(tensor(arr), axis)
    return getitem(x, along_axis_index(x, indices, axis))


@implements(np.compress)
def compress(condition: Any, a: Any, axis: Any = None) -> Tensor:
    mask = tensor(condition)
    require(rank(mask) == 1, ValueError, "condition must be a 1-d array")
    return take(a, flatnonzero(mask), axis)


@implements(np.extract)
def extract(condition: Any, arr: Any) -> Tensor:
    return take(arr, flatnonzero(condition))


def _listed(items: Any, what: str) -> list[Any]:
    if has_dynamic_length(items):
        refuse(f"{what} of a list of unknown length")
    return list(items if isinstance(items, (list, tuple)) else tensor(items))


@implements(np.select, gives_arrays=True)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Tensor:
    conditions = [tensor(each) for each in _listed(condlist, "np.select")]
    choices = [operand(each) for each in (*_listed(choicelist, "np.select"), default)]
    require(len(conditions) == len(choices) - 1, ValueError, "list of cases must be same length as list of conditions")
    require(len(conditions) > 0, ValueError, "select with an empty condition list is not possible")
    require(all(each.dtype.is_bool for each in conditions), TypeError, "invalid entry in condlist: should be boolean")
    dtype = result_type(*choices)
    result = cast(tensor(choices.pop()), dtype)
    for condition, choice in reversed(list(zip(conditions, choices))):
        result = apply(ops.select, condition, cast(tensor(choice), dtype), result)
    return result


@implements(np.choose)
def choose(a: Any, choices: Any, *, mode: Any = "raise") -> Tensor:
    if isinstance(choices, (list, tuple)) and not has_dynamic_length(choices):
        require(len(choices) > 0, ValueError, "0-length sequence.")
        table = arrays.stack(sizes.broadcast(*promote(*choices)))
    else:
        table = tensor(choices)
    count, *shape = sizes.shape_of(table)
    require(count > 0, ValueError, "0-length sequence.")
    positions = within(as_positions(a), count, mode)
    require(reductions.all((positions >= 0) & (positions < count)), ValueError, "invalid entry in choice array")
    return apply(ops.gather, table, positions, *axes.grid(shape), axis=0)


def trimmed(x: Tensor, trim: str = "fb", axis: Any = None) -> tuple[slice, ...]:
    """The subscript that leaves out the zeros at the front or the back of some axes, or of all."""
    trim, along = trim.lower(), sizes.as_axes(axis, rank(x))
    require(trim in ("fb", "bf", "f", "b"), ValueError, f"unexpected character(s) in `trim`: {trim!r}")
    mask, key = cast(x, dtypes.bool), [slice(None)] * rank(x)
    for each in along:
        is_used = reductions.any(mask, tuple(other for other in range(rank(x)) if other != each))
        positions = arrays.arange(size := sizes.size_of(x, each))
        start = reductions.min(arrays.select(is_used, positions, size), initial=size)
        stop = reductions.max(arrays.select(is_used, positions + 1, 0), initial=0)
        key[each] = slice(start if "f" in trim else None, stop if "b" in trim else None)
    return tuple(key)


@implements(np.trim_zeros, gives_arrays=True)
def trim_zeros(filt: Any, trim: str = "fb", axis: Any = None) -> Tensor:
    if not isinstance(filt, (TensorLike, np.ndarray)):
        refuse("np.trim_zeros of anything but an array")
    x = tensor(filt)
    return x[trimmed(x, trim, axis)]
