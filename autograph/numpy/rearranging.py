"""Functions that repeat, shift, insert and remove elements."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from autograph.numpy import axes, reductions, sizes
from autograph.numpy.errors import refuse, require
from autograph.numpy.host import host_call
from autograph.numpy.indexing import getitem, setitem
from autograph.numpy.operands import assigned, cast, literal, tensor
from autograph.numpy.picking import as_positions, is_empty_list
from autograph.numpy.registry import implements
from autograph.numpy.sizes import Size, rank
from autograph.numpy.sorting import stable_order
from autograph.runtime import dtypes, ops
from autograph.runtime.graph import Type
from autograph.tracing import arrays
from autograph.tracing.dispatch import apply
from autograph.tracing.tensor import Tensor

_NEGATIVE = "negative dimensions are not allowed"


def _integers(value: Any, what: str) -> Tensor:
    """NumPy truncates floats in some of these arguments, and rejects them in others."""
    x = tensor(value)
    if not (x.dtype.is_integer or x.dtype.is_bool):
        refuse(f"{what} of dtype {x.dtype.name}")
    return cast(x, dtypes.int64)


@implements(np.roll, gives_arrays=True)
def roll(a: Any, shift: Any, axis: Any = None) -> Tensor:
    x = tensor(a)
    if axis is None:
        return sizes.reshape(roll(sizes.ravel(x), shift, 0), sizes.shape_of(x))
    along = [sizes.as_axis(each, rank(x)) for each in np.ravel(axis)]
    amounts = _integers(shift, "A shift")
    require(rank(amounts) <= 1, ValueError, "'shift' and 'axis' should be scalars or 1D sequences")
    shifts = sizes.as_shape(amounts)
    (count,) = np.broadcast_shapes(len(shifts), len(along))
    for amount, position in zip(shifts * (count // len(shifts)), along * (count // len(along))) if count else ():
        size = sizes.size_of(x, position)
        cut = size - amount % sizes.greatest(size, 1)
        turned = axes.join([axes.part(x, cut, None, position), axes.part(x, None, cut, position)], position)
        x = sizes.reshape(turned, sizes.shape_of(x))  # So that it is seen to have the sizes that it had.
    return x


@implements(np.repeat)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Tensor:
    x, axis = sizes.along_axis(sizes.with_rank(tensor(a), 1), axis)
    counts, shape = _integers(repeats, "A number of repeats"), sizes.shape_of(x)
    require(rank(counts) <= 1, ValueError, "the repeats must be a scalar or a vector")
    if counts._shape in ((), (1,)):
        count = sizes.as_size(sizes.reshape(counts, []))
        require((count >= 0) | (shape[axis] == 0), ValueError, _NEGATIVE)
        count = sizes.greatest(count, 0)
        copies = sizes.broadcast_to(x[arrays.along(axis + 1, None)], [*shape[: axis + 1], count, *shape[axis + 1 :]])
        return sizes.reshape(copies, axes.resized(x, shape[axis] * count, axis))
    known = literal(counts)
    if known is not None and isinstance(shape[axis], int):
        return axes.pick(x, tensor(np.repeat(np.arange(shape[axis]), known)), axis)
    counts = sizes.broadcast_to(counts, [shape[axis]])
    require(reductions.all(counts >= 0), ValueError, "repeats may not contain negative values.")
    require(reductions.sum(counts, dtype=dtypes.float64) < 2.0**62, ValueError, "array is too big")
    # The source of a copy is the number of runs that have ended at or before it.
    ends, marks = reductions.cumsum(counts), arrays.zeros([reductions.sum(counts) + 1], dtypes.int64)
    marks = apply(ops.scatter, marks, arrays.broadcast_like(tensor(1), ends), ends, axis=0, combine="add")
    return axes.pick(x, reductions.cumsum(marks[:-1]), axis)


@implements(np.tile, gives_arrays=True)
def tile(A: Any, reps: Any) -> Tensor:
    counts = sizes.as_shape(reps)
    x = sizes.with_rank(tensor(A), len(counts))
    pairs = list(zip([1] * (rank(x) - len(counts)) + counts, sizes.shape_of(x)))
    for count, size in pairs:
        require((count >= 0) | (size == 0), ValueError, _NEGATIVE)
    pairs = [(sizes.greatest(count, 0), size) for count, size in pairs]
    copies = sizes.broadcast_to(x[(None, slice(None)) * len(pairs)], [size for pair in pairs for size in pair])
    return sizes.reshape(copies, [sizes.product(pair) for pair in pairs])


@implements(np.resize, gives_arrays=True)
def resize(a: Any, new_shape: Any) -> Tensor:
    x, shape = sizes.ravel(tensor(a)), sizes.as_shape(new_shape)
    for size in shape:
        require(size >= 0, ValueError, "all elements of `new_shape` must be non-negative")
    return sizes.reshape(cycled(x, arrays.arange(sizes.product(shape))), shape)


def cycled(x: Tensor, positions: Tensor) -> Tensor:
    """Some elements of a vector that repeats for ever. An empty one gives zeros."""
    length = sizes.size_of(x, 0)
    source = x if isinstance(length, int) and length else axes.padded(x, 0, 1)
    return axes.pick(source, positions % sizes.greatest(length, 1))


def _from_the_front(index: Any, size: Size, room: Size) -> Any:
    """A position that may count from the end. From the front, it must be below `room`."""
    message = "index {} is out of bounds for an axis with size {}"
    require((index >= -size) & (index < room), IndexError, message, index, size)
    return _wrapped(index, size)


def _wrapped(index: Any, size: Size) -> Any:
    if isinstance(index, Tensor):
        return arrays.select(index < 0, index + size, index)
    return index + size if index < 0 else index


def _places(obj: Any, size: Size) -> Tensor:
    """The positions, or the mask, that `np.insert` or `np.delete` is given."""
    if isinstance(obj, slice):
        return getitem(arrays.arange(size), obj)
    places = as_positions(obj) if is_empty_list(obj) else tensor(obj)
    return places if places.dtype.is_bool else _integers(places, "A position")


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Tensor:
    x, axis = sizes.along_axis(tensor(arr), axis)
    size = sizes.size_of(x, axis)
    places = _places(obj, size)
    if places.dtype.is_bool:
        message = "boolean array argument obj to delete must be one dimensional and match the axis length of {}"
        require(rank(places) == 1 and sizes.size_of(places, 0) == size, ValueError, message, size)
        return axes.pick(x, apply(ops.nonzero, ~places), axis)
    if rank(places) == 0:
        at = _from_the_front(sizes.as_size(places), size, size)
        rest = axes.join([axes.part(x, None, at, axis), axes.part(x, at + 1, None, axis)], axis)
        return sizes.reshape(rest, axes.resized(x, sizes.greatest(size - 1, 0), axis))
    kept = setitem(sizes.broadcast_to(tensor(True), [size]), places, False)
    return axes.pick(x, apply(ops.nonzero, kept), axis)


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Tensor:
    x, axis = sizes.along_axis(tensor(arr), axis)
    size = sizes.size_of(x, axis)
    places = _places(obj, size)
    if places.dtype.is_bool:
        refuse("np.insert at a mask")
    require(rank(places) <= 1, ValueError, "index array argument obj to insert must be one dimensional or scalar")
    if places._shape in ((), (1,)):
        at = _from_the_front(sizes.as_size(sizes.reshape(places, [])), size, size + 1)
        new = sizes.with_rank(tensor(values, x.dtype), rank(x))
        new = new if rank(places) else sizes.move_axis(new, 0, axis)
        new = sizes.stretch(new, axes.resized(x, sizes.size_of(new, axis), axis))
        whole = axes.join([axes.part(x, None, at, axis), new, axes.part(x, at, None, axis)], axis)
        return sizes.reshape(whole, axes.resized(x, size + sizes.size_of(new, axis), axis))
    new = tensor(values, x.dtype)
    if places._shape == (None,) and rank(new):  # If there is only one place, it takes all the values.
        result = Type(x.dtype, tuple(None if each == axis else size for each, size in enumerate(x._shape or ())))
        return host_call("np.insert", functools.partial(np.insert, axis=axis), [x, places, new], [result])[0]
    count, places = sizes.size_of(places, 0), _wrapped(places, size)
    require(reductions.all((places >= 0) & (places <= size)), IndexError, "an index is out of bounds")
    places = apply(ops.scatter, places, arrays.arange(count), stable_order(places), axis=0, combine="add")
    is_old = setitem(sizes.broadcast_to(tensor(True), [size + count]), places, False)
    whole = setitem(arrays.zeros(axes.resized(x, size + count, axis), x.dtype), arrays.along(axis, places), new)
    return apply(ops.scatter, whole, x, apply(ops.nonzero, is_old), axis=axis, combine="set")


# For each mode of `np.pad` that copies, the source of a position outside an axis of some size.
_SOURCES = {
    "edge": lambda at, size: arrays.select(at < 0, 0, sizes.size_tensor(size - 1)),
    "wrap": lambda at, size: at % sizes.greatest(size, 1),
    "reflect": lambda at, size: abs((at + (size - 1)) % sizes.greatest(2 * size - 2, 1) - (size - 1)),
    "symmetric": lambda at, size: (abs(2 * ((at + size) % sizes.greatest(2 * size, 1) - size) + 1) - 1) // 2,
}


def _pairs(x: Tensor, ndim: int) -> list[tuple[Tensor, Tensor]]:
    """For each axis, what goes before and after it."""
    table = sizes.broadcast_to(x, [ndim, 2])
    return [(table[axis, 0], table[axis, 1]) for axis in range(ndim)]


@implements(np.pad, gives_arrays=True)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Tensor:
    if isinstance(pad_width, dict) or not isinstance(mode, str):
        refuse("This form of np.pad")
    x, given = tensor(array), tensor(pad_width)
    require(given.dtype.is_integer and not given.dtype.is_unsigned, TypeError, "`pad_width` must be of integral type.")
    widths = [(sizes.as_size(before), sizes.as_size(after)) for before, after in _pairs(given, rank(x))]
    for before, after in widths:
        require((before >= 0) & (after >= 0), ValueError, "index can't contain negative values")
    if mode == "constant" and kwargs.keys() <= {"constant_values"}:
        return _pad_with_constants(x, widths, tensor(kwargs.get("constant_values", 0)))
    if mode not in _SOURCES or kwargs:
        return _pad_by_numpy(x, widths, mode, kwargs)
    for axis, (before, after) in enumerate(widths):
        size = sizes.size_of(x, axis)
        message = f"can't extend empty axis {axis} using modes other than 'constant' or 'empty'"
        require((size > 0) | (before + after == 0), ValueError, message)
        outside = arrays.arange(before) - before, arrays.arange(after) + size
        head, tail = (axes.pick(x, _SOURCES[mode](at, size), axis) for at in outside)
        x = axes.join([head, x, tail], axis)
    return x


def _pad_with_constants(x: Tensor, widths: list[tuple[Size, Size]], values: Tensor) -> Tensor:
    if rank(values) == 0:
        return (
            apply(ops.pad, x, arrays.integers([list(pair) for pair in widths]), assigned(values, x.dtype))
            if widths
            else x
        )
    for axis, (amounts, fillings) in enumerate(zip(widths, _pairs(values, rank(x)))):
        head, tail = (
            sizes.broadcast_to(assigned(filling, x.dtype), axes.resized(x, amount, axis))
            for amount, filling in zip(amounts, fillings)
        )
        x = axes.join([head, x, tail], axis)
    return x


def _pad_by_numpy(x: Tensor, widths: list[tuple[Size, Size]], mode: Any, options: dict[str, Any]) -> Tensor:
    numbers = {name: tensor(value) for name, value in options.items() if not isinstance(value, (str, type(None)))}

    def function(array: np.ndarray, amounts: np.ndarray, *values: np.ndarray) -> Any:
        return np.pad(array, amounts.reshape(-1, 2), mode, **options | dict(zip(numbers, values)))

    totals = [size + sum(pair) for size, pair in zip(sizes.shape_of(x), widths)]
    result = Type(x.dtype, tuple(size if isinstance(size, int) else None for size in totals))
    amounts = arrays.integers([size for pair in widths for size in pair])
    return host_call("np.pad", function, [x, amounts, *numbers.values()], [result])[0]
