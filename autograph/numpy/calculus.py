"""Differences, integrals and interpolation of samples."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autograph.numpy import axes, reductions, sizes, ufuncs
from autograph.numpy.conversion import astype
from autograph.numpy.errors import refuse, require
from autograph.numpy.host import host_call
from autograph.numpy.joining import concatenate
from autograph.numpy.operands import cast, inexact, operand, result_type, tensor
from autograph.numpy.registry import implements
from autograph.numpy.selection import where
from autograph.numpy.sizes import rank
from autograph.numpy.sorting import places_in
from autograph.runtime import dtypes
from autograph.runtime.graph import Type
from autograph.tracing import arrays
from autograph.tracing.operands import static
from autograph.tracing.tensor import Tensor


@implements(np.diff)
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Tensor:
    x, order = tensor(a), static(n, "n")
    if order == 0:
        refuse("np.diff of order 0, which gives its very argument,")
    require(order > 0, ValueError, "order must be non-negative but got {}", order)
    require(rank(x) > 0, ValueError, "diff requires input that is at least one dimensional")
    axis = sizes.as_axis(axis, rank(x))
    parts = [tensor(each) for each in (prepend, x, append) if each is not None]
    x = concatenate(
        [each if rank(each) else sizes.broadcast_to(each, axes.resized(x, 1, axis)) for each in parts], axis
    )
    for _ in range(order):
        later, earlier = axes.part(x, 1, None, axis), axes.part(x, None, -1, axis)
        x = later != earlier if x.dtype.is_bool else later - earlier
    return x


@implements(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Tensor:
    x = sizes.ravel(tensor(ary))
    parts = to_begin, ufuncs.subtract(x[1:], x[:-1]), to_end
    return axes.join([sizes.ravel(astype(each, x.dtype, casting="same_kind")) for each in parts if each is not None])


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Tensor:
    y = tensor(y)
    along = sizes.as_axis(axis, rank(y))
    if x is not None:
        dx = axes.on_axis(diff(x), along, rank(y)) if rank(x := tensor(x)) == 1 else diff(x, axis=axis)
    heights = ufuncs.add(axes.part(y, 1, None, along), axes.part(y, None, -1, along))
    return reductions.sum(ufuncs.divide(ufuncs.multiply(dx, heights), 2.0), axis)


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    x = tensor(f)
    along, spacings = sizes.as_axes(axis, rank(x)), [operand(each) for each in varargs] or [1.0]
    if len(spacings) == 1 and rank(tensor(spacings[0])) == 0:
        spacings *= len(along)
    require(len(spacings) == len(along), TypeError, "invalid number of arguments")
    require(edge_order <= 2, ValueError, "'edge_order' greater than 2 not supported")
    require(not x.dtype.is_bool, TypeError, "bools cannot be subtracted")
    slopes = [_slopes(inexact(x), each, spacing, edge_order) for each, spacing in zip(along, spacings)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slopes(x: Tensor, axis: int, spacing: Any, edge_order: int) -> Tensor:
    """Central differences, and at each end a one-sided one. The second order fits a parabola to three points."""
    length, is_even = sizes.size_of(x, axis), rank(tensor(spacing)) == 0
    if not is_even:
        require(rank(spacing) == 1, ValueError, "distances must be either scalars or 1d")
        sizes.require_equal(sizes.size_of(spacing, 0), length, "there are {} distances for an axis of length {}")
        spacing = axes.on_axis(diff(inexact(spacing)), axis, rank(x))
    require(length > edge_order, ValueError, "at least (edge_order + 1) elements are required for a gradient.")
    dtype = result_type(x, spacing)
    f, steps = cast(x, dtype), tensor(spacing, dtype)

    def value(start: int | None, stop: int | None) -> Tensor:
        return axes.part(f, start, stop, axis)

    def step(start: int | None, stop: int | None) -> Tensor:
        return steps if is_even else axes.part(steps, start, stop, axis)

    def at_end(end: Tensor, near: Tensor, far: Tensor, h: Tensor, k: Tensor) -> Tensor:
        return (h + k) / (h * k) * near - (2 * h + k) / (h * (h + k)) * end - h / (k * (h + k)) * far

    inside = (value(2, None) - value(None, -2)) / (2 * step(None, -1))
    if not is_even:
        h, k = step(None, -1), step(1, None)
        terms = (
            -k / (h * (h + k)) * value(None, -2),
            (k - h) / (h * k) * value(1, -1),
            h / (k * (h + k)) * value(2, None),
        )
        inside = arrays.select(reductions.all(steps == step(0, 1)), inside, terms[0] + terms[1] + terms[2])
    if edge_order == 1:
        first, last = (value(1, 2) - value(0, 1)) / step(0, 1), (value(-1, None) - value(-2, -1)) / step(-1, None)
    else:
        first = at_end(value(0, 1), value(1, 2), value(2, 3), step(0, 1), step(1, 2))
        last = -at_end(value(-1, None), value(-2, -1), value(-3, -2), step(-1, None), step(-2, -1))
    return sizes.reshape(axes.join([cast(each, x.dtype) for each in (first, inside, last)], axis), sizes.shape_of(x))


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Tensor:
    x, knots = (astype(each, dtypes.float64, casting="safe") for each in (x, xp))
    values = tensor(fp)
    values = cast(values, dtypes.complex128 if values.dtype.is_complex else dtypes.float64)
    if period is not None or values.dtype.is_complex:
        options = {"left": left, "right": right, "period": period}
        given = {name: tensor(value) for name, value in options.items() if value is not None}

        def function(x: np.ndarray, xp: np.ndarray, fp: np.ndarray, *others: Any) -> Any:
            return np.interp(x, xp, fp, **{name: value.item() for name, value in zip(given, others)})

        return host_call("np.interp", function, [x, knots, values, *given.values()], [Type(values.dtype, x._shape)])[0]
    require(rank(knots) == rank(values) == 1, ValueError, "xp and fp must be 1-dimensional")
    count = sizes.size_of(knots, 0)
    sizes.require_equal(sizes.size_of(values, 0), count, "fp and xp are not of the same length: {} and {}")
    require(count > 0, ValueError, "array of sample points is empty")
    # A level segment beyond the last knot gives every position a slope.
    slopes = axes.padded((values[1:] - values[:-1]) / (knots[1:] - knots[:-1]), 0, 1)
    passed = places_in(knots, x, "right")
    low, high = sizes.greatest(passed - 1, 0), sizes.least(passed, count - 1)
    slope, x0, y0 = (axes.pick(each, low) for each in (slopes, knots, values))
    x1, y1 = axes.pick(knots, high), axes.pick(values, high)
    result = slope * (x - x0) + y0
    otherwise = slope * (x - x1) + y1  # Infinite values may give NaN from one end and not from the other.
    result = arrays.select(
        result == result, result, arrays.select((otherwise != otherwise) & (y0 == y1), y0, otherwise)
    )
    result = arrays.select((x == x0) | (low == high), y0, result)
    if left is not None:
        result = arrays.select(passed == 0, tensor(left, dtypes.float64), result)
    if right is not None:
        result = arrays.select((passed == count) & (x > x0), tensor(right, dtypes.float64), result)
    return arrays.select((x != x) & (count > 1), x, result)


@implements(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: Any = -1, *, period: Any = 2 * math.pi) -> Tensor:
    x, period = tensor(p), operand(period)
    steps = diff(x, axis=axis)
    axis, dtype = sizes.as_axis(axis, rank(x)), result_type(steps, period)
    if dtype.is_unsigned or x.dtype.is_bool:
        refuse(f"np.unwrap of {x.dtype.name}")
    whole, wide = tensor(period, dtype), cast(steps, dtype)
    half = whole // 2 if dtype.is_integer else whole / 2
    wrapped = ufuncs.remainder(wide + half, whole) - half
    is_ambiguous = (wrapped == -half) & (wide > 0) & (whole % 2 == 0 if dtype.is_integer else True)
    is_small = ufuncs.less(ufuncs.absolute(steps), ufuncs.divide(whole, 2) if discont is None else discont)
    corrections = where(is_small, 0, arrays.select(is_ambiguous, half, wrapped) - wide)
    rest = ufuncs.add(axes.part(x, 1, None, axis), reductions.cumsum(corrections, axis))
    return sizes.reshape(
        axes.join([cast(axes.part(x, None, 1, axis), dtype), cast(rest, dtype)], axis), sizes.shape_of(x)
    )
