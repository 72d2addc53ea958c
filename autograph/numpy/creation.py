"""Functions that make new arrays."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autograph.numpy import sizes, ufuncs
from autograph.numpy.errors import refuse, require
from autograph.numpy.operands import assigned, cast, is_weak, kind_of, operand, result_type, tensor
from autograph.numpy.promotion import as_dtype, rules
from autograph.numpy.registry import implements
from autograph.numpy.sizes import Size
from autograph.runtime import dtypes, ops
from autograph.runtime.dtypes import DType
from autograph.tracing import arrays
from autograph.tracing.arrays import select
from autograph.tracing.dispatch import apply
from autograph.tracing.tensor import Tensor


@implements(np.array, gives_arrays=True)
def array(object: Any, dtype: Any = None, *, ndmin: int = 0) -> Tensor:
    return sizes.with_rank(tensor(object, dtype), ndmin)


@implements(np.copy, gives_arrays=True)
def copy(a: Any) -> Tensor:
    return tensor(a)


@implements(np.full, gives_arrays=True)
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    fill = operand(fill_value)
    if dtype is None:
        fill = tensor(fill)
    elif kind_of(fill) is int:  # Only a Python int is checked.
        fill = tensor(fill, dtype)
    else:
        fill = cast(tensor(fill), as_dtype(dtype))
    return sizes.stretch(fill, sizes.as_shape(shape))


@implements(np.zeros, gives_arrays=True)
def zeros(shape: Any, dtype: Any = None) -> Tensor:
    return full(shape, 0, float if dtype is None else dtype)


@implements(np.empty, gives_arrays=True)
def empty(shape: Any, dtype: Any = None) -> Tensor:
    return full(shape, apply(ops.unspecified, zeros((), dtype)))


@implements(np.ones, gives_arrays=True)
def ones(shape: Any, dtype: Any = None) -> Tensor:
    return full(shape, 1, float if dtype is None else dtype)


@implements(np.full_like, gives_arrays=True)
def full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Tensor:
    a = tensor(a)
    return full(sizes.shape_of(a) if shape is None else shape, fill_value, a.dtype if dtype is None else dtype)


@implements(np.zeros_like, gives_arrays=True)
def zeros_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Tensor:
    return full_like(a, 0, dtype, shape=shape)


@implements(np.empty_like, gives_arrays=True)
def empty_like(prototype: Any, dtype: Any = None, *, shape: Any = None) -> Tensor:
    a = tensor(prototype)
    return empty(sizes.shape_of(a) if shape is None else shape, a.dtype if dtype is None else dtype)


@implements(np.ones_like, gives_arrays=True)
def ones_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Tensor:
    return full_like(a, 1, dtype, shape=shape)


def _positions(count: Size) -> Tensor:
    require(count >= 0, ValueError, "the number of elements, {}, must not be negative", count)
    return arrays.arange(count)


@implements(np.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Tensor:
    rows = _positions(sizes.as_size(N))
    columns = rows if M is None else _positions(sizes.as_size(M))
    return cast(rows[:, None] + sizes.as_size(k) == columns, as_dtype(float if dtype is None else dtype))


@implements(np.identity)
def identity(n: Any, dtype: Any = None) -> Tensor:
    return eye(n, dtype=dtype)


@implements(np.arange)
def arange(start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None) -> Tensor:
    if stop is None:
        start, stop = None, start
    if stop is None:
        raise TypeError("arange() requires stop to be specified.")
    bounds = [operand(each) for each in (0 if start is None else start, stop, 1 if step is None else step)]
    if any(isinstance(each, Tensor) and each._shape != () for each in bounds):
        refuse("np.arange between arrays")
    natural = rules().result_type(rules().default(int), *[result_type(each) for each in bounds])
    dtype = natural if dtype is None else as_dtype(dtype)
    if natural.is_complex or dtype.is_bool:
        refuse("np.arange of complex numbers or of bools")
    if all(map(is_weak, bounds)):
        require(bounds[2] != 0, ZeroDivisionError, "division by zero")
    if natural.is_integer and dtype.is_integer:
        assigned(bounds[0], dtype)  # The start is checked to fit, and the rest wrap round.
        return cast(apply(ops.arange, *[tensor(each, dtypes.int64) for each in bounds]), dtype)
    return _float_range(*bounds, dtype=dtype)


def _float_range(start: Any, stop: Any, step: Any, *, dtype: DType) -> Tensor:
    """As in NumPy, the step that is taken is the difference of the first two elements."""
    if any(isinstance(each, Tensor) for each in (start, stop, step)):
        steps = cast(ufuncs.divide(ufuncs.subtract(stop, start), step), dtypes.float64)
        require(abs(steps) < 2.0**62, ValueError, "arange: cannot compute length")
        count, second = cast(ufuncs.ceil(steps), dtypes.int64), ufuncs.add(start, step)
    else:
        require(abs((stop - start) / step) < 2.0**62, ValueError, "arange: cannot compute length")
        count, second = math.ceil((stop - start) / step), start + step
    first = tensor(start, dtype)
    return first + cast(arrays.arange(count), dtype) * (tensor(second, dtype) - first)


@implements(np.linspace)
def linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, retstep: bool = False, dtype: Any = None, axis: int = 0
) -> Any:
    count, start, stop = sizes.as_size(num), operand(start), operand(stop)
    working = result_type(start, stop, 0.0)
    start, stop = tensor(start, working), tensor(stop, working)
    span, gaps = stop - start, count - 1 if endpoint else count
    positions = _positions(count)[(slice(None), *[None] * sizes.rank(span))]
    step = span / cast(sizes.size_tensor(sizes.greatest(gaps, 1)), working)
    points = cast(positions, working) * step + start
    if endpoint:
        points = select(positions == sizes.greatest(gaps, 1), stop, points)
    points = sizes.move_axis(points, 0, sizes.as_axis(axis, sizes.rank(points)))
    if dtype is not None:
        points = cast(ufuncs.floor(points) if as_dtype(dtype).is_integer else points, as_dtype(dtype))
    if not retstep:
        return points
    return points, select(gaps > 0, step, math.nan) if isinstance(gaps, Tensor) else step if gaps > 0 else math.nan
