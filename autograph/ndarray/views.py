"""NumPy's functions that give a view, or the array itself, however it lies in memory."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.polynomial import polyutils

from autograph.ndarray import calls
from autograph.ndarray.calls import on_arrays
from autograph.ndarray.memory import as_positions, asarray
from autograph.ndarray.subscripts import position
from autograph.ndarray.values import operand, wrapped
from autograph.numpy import FUNCTIONS
from autograph.numpy.conversion import broadcast_shapes
from autograph.numpy.errors import refuse, require
from autograph.numpy.operands import is_weak
from autograph.numpy.picking import trimmed
from autograph.tracing import arrays
from autograph.tracing.ndarrays import positions
from autograph.tracing.ndarrays.array import NumpyScalar, TracedArray
from autograph.tracing.ndarrays.lenses import Line, Part, Strided
from autograph.tracing.ndarrays.positions import Position
from autograph.tracing.operands import static
from autograph.tracing.staging.branches import branch

_ALL, _BACKWARDS = slice(None), slice(None, None, -1)


def _known(value: Any, role: str = "axis") -> Any:
    return static(operand(value), role)


def _axis(axis: Any, ndim: int) -> int:
    return normalize_axis_index(operator.index(_known(axis)), ndim)


def _axes(axis: Any, ndim: int, allow_duplicate: bool = False) -> tuple[int, ...]:
    return normalize_axis_tuple(_known(axis), ndim, allow_duplicate=allow_duplicate)


def _turned(a: TracedArray, axes: Iterable[int | None]) -> TracedArray:
    return a._viewed(a._view.transposed(list(axes)))


def like(given: Any, result: TracedArray) -> Any:
    """For the functions that are methods of a scalar too, and give it back as one."""
    return result[()] if isinstance(given, (NumpyScalar, np.generic)) and not result.ndim else result


@on_arrays(np.transpose, np.permute_dims)
def transpose(a: Any, axes: Any = None) -> Any:
    x = asarray(a)
    order = range(x.ndim)[::-1] if axes is None else _known(axes, "axes")
    require(np.size(order) == x.ndim, ValueError, "axes don't match array")
    return like(a, _turned(x, _axes(order, x.ndim)))


@on_arrays(np.swapaxes)
def swapaxes(a: Any, axis1: Any, axis2: Any) -> TracedArray:
    order = list(range((a := asarray(a)).ndim))
    first, second = _axis(axis1, a.ndim), _axis(axis2, a.ndim)
    order[first], order[second] = second, first
    return _turned(a, order)


@on_arrays(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Any, /) -> TracedArray:
    require((x := asarray(x)).ndim >= 2, ValueError, "Input array must be at least 2-dimensional")
    return swapaxes(x, -1, -2)


@on_arrays(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> TracedArray:
    a = asarray(a)
    source, destination = _axes(source, a.ndim), _axes(destination, a.ndim)
    require(len(source) == len(destination), ValueError, "`source` and `destination` must be equally long")
    moved, others = dict(zip(destination, source)), (axis for axis in range(a.ndim) if axis not in source)
    return _turned(a, [moved[axis] if axis in moved else next(others) for axis in range(a.ndim)])


@on_arrays(np.rollaxis)
def rollaxis(a: Any, axis: Any, start: Any = 0) -> TracedArray:
    a, start = asarray(a), _known(start)
    axis, before = _axis(axis, a.ndim), a.ndim if start == a.ndim else _axis(start, a.ndim)
    return moveaxis(a, axis, before - (axis < before))


@on_arrays(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> TracedArray:
    a, axis = asarray(a), _known(axis)
    ndim, old = a.ndim + np.size(axis), iter(range(a.ndim))
    new = _axes(axis, ndim)
    return _turned(a, [None if each in new else next(old) for each in range(ndim)])


@on_arrays(np.squeeze)
def squeeze(a: Any, axis: Any = None) -> Any:
    x = asarray(a)
    if axis is None and None in x._shape:
        refuse("`squeeze` with no axis, of an array whose sizes the run decides,")
    if axis is None or (not x.ndim and _known(axis) in (0, -1)):
        return like(a, _turned(x, [each for each, size in enumerate(x._shape) if size != 1]))
    gone = _axes(axis, x.ndim)
    for each in gone:
        require(x._size(each) == 1, ValueError, "cannot select an axis to squeeze out which has size not equal to one")
    return like(a, x[(*[0 if each in gone else _ALL for each in range(x.ndim)], ...)])


def _at_least(original: Any, keys: dict[int, tuple[Any, ...]]) -> None:
    @on_arrays(original)
    def function(*arys: Any) -> Any:
        results = tuple(a[keys[a.ndim]] if a.ndim in keys else a for a in map(asarray, arys))
        return results[0] if len(results) == 1 else results


_at_least(np.atleast_1d, {0: (None,)})
_at_least(np.atleast_2d, {0: (None, None), 1: (None,)})
_at_least(np.atleast_3d, {0: (None, None, None), 1: (None, _ALL, None), 2: (..., None)})


@on_arrays(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    m = asarray(m)
    along = range(m.ndim) if axis is None else _axes(axis, m.ndim)
    return m[tuple(_BACKWARDS if each in along else _ALL for each in range(m.ndim))]


def _flip_one(original: Any, axis: int) -> None:
    @on_arrays(original)
    def function(m: Any) -> Any:
        require((m := asarray(m)).ndim > axis, ValueError, f"Input must be >= {axis + 1}-d.")
        return flip(m, axis)


_flip_one(np.flipud, 0)
_flip_one(np.fliplr, 1)


@on_arrays(np.rot90)
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> TracedArray:
    m, plane = asarray(m), _known(axes, "axes")
    is_plane = len(plane) == 2 and all(-m.ndim <= axis < m.ndim for axis in plane)
    require(is_plane, ValueError, f"Axes={plane} are not a plane of an array of ndim={m.ndim}.")
    first, second = _axes(plane, m.ndim)
    for _ in range(operator.index(_known(k, "k")) % 4):
        m = swapaxes(flip(m, second), first, second)
    return m[...]


@on_arrays(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[TracedArray]:
    a = asarray(ary)
    length = a._size(axis := range(a.ndim)[_known(axis)])
    if _is_count(indices_or_sections):
        count = int(_known(indices_or_sections, "the number of sections"))
        require(count > 0, ValueError, "number sections must be larger than 0.")
        each = positions.divide(length, count)
        longer = positions.subtract(length, positions.multiply(each, count))
        cuts = [positions.add(positions.multiply(each, at), positions.least(longer, at)) for at in range(1, count)]
    else:
        cuts = as_positions(indices_or_sections)
    return [a[arrays.along(axis, slice(start, stop))] for start, stop in zip([None, *cuts], [*cuts, None])]


def _is_count(value: Any) -> bool:
    return not isinstance(value, (list, tuple, range)) and not getattr(value, "ndim", 0)


@on_arrays(np.split)
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[TracedArray]:
    if _is_count(indices_or_sections):
        length = asarray(ary).shape[_known(axis)]
        is_even = length % _known(indices_or_sections, "the number of sections") == 0
        require(is_even, ValueError, "array split does not result in an equal division")
    return array_split(ary, indices_or_sections, axis)


def _split_along(original: Any, axis: int, least: int) -> None:
    @on_arrays(original)
    def function(ary: Any, indices_or_sections: Any) -> list[TracedArray]:
        message = f"{original.__name__} only works on arrays of {least} or more dimensions"
        require((ary := asarray(ary)).ndim >= least, ValueError, message)
        return split(ary, indices_or_sections, min(axis, ary.ndim - 1))


_split_along(np.vsplit, 0, least=2)
_split_along(np.hsplit, 1, least=1)
_split_along(np.dsplit, 2, least=3)


@on_arrays(*[vars(np)[name] for name in ["unstack"] if name in vars(np)])
def unstack(x: Any, /, *, axis: Any = 0) -> tuple[Any, ...]:
    require((x := asarray(x)).ndim > 0, ValueError, "Input array must be at least 1-d.")
    return tuple(moveaxis(x, axis, 0))


@on_arrays(np.ix_)
def ix_(*args: Any) -> tuple[TracedArray, ...]:
    """A vector of positions gives a view of itself."""
    made = calls.computed(np.ix_, FUNCTIONS[np.ix_], args, {})
    return tuple(
        _turned(a, [0 if each == axis else None for each in range(len(args))])
        if type(a) is TracedArray and not a._dtype.is_bool
        else made[axis]
        for axis, a in enumerate(args)
    )


def _along(ndim: int, *axes: int) -> tuple[int, ...]:
    """The steps of a line that runs along some axes."""
    return tuple(axes.count(axis) for axis in range(ndim))


def _strided(a: TracedArray, lines: Sequence[Line], is_writeable: Any = False, starts: Any = None) -> TracedArray:
    return a._viewed(a._view.through(Strided(tuple(starts or [0] * a.ndim), tuple(lines))), bool(is_writeable))


@on_arrays(np.diagonal)
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> TracedArray:
    require((a := asarray(a)).ndim >= 2, ValueError, "diag requires an array of at least two dimensions")
    down, across, offset = _axis(axis1, a.ndim), _axis(axis2, a.ndim), position(offset)
    require(down != across, ValueError, "axis1 and axis2 cannot be the same")
    starts = [0] * a.ndim
    starts[down], starts[across] = positions.greatest(positions.subtract(0, offset), 0), positions.greatest(offset, 0)
    length = positions.least(*(positions.subtract(a._size(axis), starts[axis]) for axis in (down, across)))
    lines = [Line(a._size(axis), _along(a.ndim, axis)) for axis in range(a.ndim) if axis not in (down, across)]
    return _strided(a, [*lines, Line(positions.greatest(length, 0), _along(a.ndim, down, across))], starts=starts)


@on_arrays(np.linalg.diagonal)
def matrix_diagonal(x: Any, /, *, offset: Any = 0) -> TracedArray:
    return diagonal(x, offset, -2, -1)


@on_arrays(np.diag)
def diag(v: Any, k: Any = 0) -> TracedArray:
    v = asarray(v)
    return diagonal(v, k) if v.ndim == 2 else calls.computed(np.diag, FUNCTIONS[np.diag], (v, k), {})


def _broadcast(a: TracedArray, shape: Sequence[Position], is_writeable: bool) -> TracedArray:
    require(len(shape) >= a.ndim, ValueError, "cannot broadcast an array to fewer dimensions than it has")
    for size in shape:
        require(size >= 0, ValueError, "all elements of broadcast shape must be non-negative")
    lines = [Line(size, _along(a.ndim)) for size in shape[: len(shape) - a.ndim]]
    for axis, (size, full) in enumerate(zip(a.shape, shape[len(lines) :])):
        require((size == 1) | (size == full), ValueError, "an axis of size {} cannot be broadcast to {}", size, full)
        step = position(size != 1) if type(size) is not int else int(size != 1)
        lines.append(Line(full, tuple(step if each == axis else 0 for each in range(a.ndim))))
    return _strided(a, lines, is_writeable)


@on_arrays(np.broadcast_to)
def broadcast_to(array: Any, shape: Any, subok: Any = False) -> TracedArray:
    return _broadcast(asarray(array), as_positions(shape), is_writeable=False)


@on_arrays(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: Any = False) -> tuple[TracedArray, ...]:
    given = [asarray(each) for each in args]
    shape = broadcast_shapes(*[a.shape for a in given])
    is_known = all(type(size) is int for size in shape)
    return tuple(a if is_known and a._shape == shape else _broadcast(a, shape, is_writeable=True) for a in given)


@on_arrays(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: Any = False, writeable: Any = False
) -> TracedArray:
    a, widths = asarray(x), as_positions(window_shape)
    along = range(a.ndim) if axis is None else _axes(axis, a.ndim, allow_duplicate=True)
    require(len(widths) == len(along), ValueError, "Must provide one size of window_shape for each axis.")
    counts = list(a.shape)
    for each, width in zip(along, widths):
        require(width >= 0, ValueError, "`window_shape` cannot contain negative values")
        require(counts[each] >= width, ValueError, "window shape cannot be larger than input array shape")
        counts[each] = positions.subtract(counts[each], positions.subtract(width, 1))
    pairs = [*enumerate(counts), *zip(along, widths)]
    return _strided(a, [Line(length, _along(a.ndim, each)) for each, length in pairs], writeable)


def _part(name: str) -> Any:
    @on_arrays(getattr(np, name))
    def function(val: Any) -> Any:
        if is_weak(val):
            return getattr(val, name)
        a = asarray(val)
        if a._dtype.is_complex:
            return like(val, a._viewed(a._view.through(Part(a._dtype.real_dtype, name))))
        if name == "real":
            return like(val, a)
        zeros = wrapped(arrays.zeros_like(a._as_tensor()), gives_arrays=True)
        return like(val, zeros._viewed(zeros._view, is_writeable=False))

    return function


real, imag = _part("real"), _part("imag")


@on_arrays(np.trim_zeros)
def trim_zeros(filt: Any, trim: str = "fb", axis: Any = None) -> Any:
    if type(filt) is not TracedArray:
        refuse("np.trim_zeros of anything but an array")
    return filt[trimmed(filt._as_tensor(), trim, _known(axis))] if filt.ndim else filt


@on_arrays(polyutils.trimseq)
def trimseq(seq: Any) -> TracedArray:
    return seq[: arrays.dimension(FUNCTIONS[polyutils.trimseq].function(operand(seq)), 0)]


@on_arrays(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> TracedArray:
    """The first power is the array itself."""
    a, exponent = asarray(a), position(n)
    power = calls.computed(np.linalg.matrix_power, FUNCTIONS[np.linalg.matrix_power], (a, exponent), {})
    return branch(exponent == 1, lambda: a, lambda: power)
