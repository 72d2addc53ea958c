"""Primitives that ONNX lacks, written in those that it has. These functions are traced like any other."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from autograph.api.selection import take_along
from autograph.export.onnx.registry import composes
from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.loops import formulas
from autograph.tracing import arithmetic, arrays
from autograph.tracing.arrays import along, arange, dimension, dimensions, select
from autograph.tracing.dispatch import apply
from autograph.tracing.regions import iterate
from autograph.tracing.tensor import Tensor


def _gather(x: Tensor, *indices: Tensor, axis: int = 0) -> Tensor:
    return apply(ops.gather, x, *indices, axis=axis)


def _any(mask: Tensor, axis: Any = None, keepdims: bool = False) -> Tensor:
    return arrays.reduce(ops.reduce_any, mask, axis, keepdims)


def _for_each(count: Any, step: Callable[..., tuple[Tensor, ...]], *state: Tensor) -> list[Tensor]:
    """`for position in range(count): state = step(position, *state)`."""
    first = arrays.zero(dtypes.int64)
    return list(iterate(lambda at, *_: at < count, lambda at, *state: (at + 1, *step(at, *state)), first, *state)[1:])


@composes(ops.threefry)
def _threefry(key: Tensor, counter: Tensor) -> Tensor:
    return formulas.threefry(key, counter, arrays.cast)


@composes(ops.power)
def _integer_power(x: Tensor, y: Tensor) -> Tensor:
    def step(result: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, ...]:
        return select(y & 1 != 0, result * x, result), x * x, y >> 1

    arrays.require(~_any(y < 0), "integers cannot be raised to negative powers")
    return iterate(lambda result, x, y: _any(y > 0), step, x * y * 0 + 1, x, y)[0]


def _running(combine: Callable[[Tensor, Tensor], Tensor], x: Tensor, *, axis: int) -> Tensor:
    """Running totals, by steps that each double how far back an element reaches."""

    def step(reach: Any, x: Tensor) -> tuple[Any, Tensor]:
        combined = combine(x[along(axis, slice(None, -reach))], x[along(axis, slice(reach, None))])
        return 2 * reach, arrays.concat([x[along(axis, slice(None, reach))], combined], axis)

    length, reach = dimension(x, axis), 1
    result = arrays.cast(x, ops.accumulator_dtype(x.dtype))
    if isinstance(length, int):
        while reach < length:
            reach, result = step(reach, result)
    else:
        result = iterate(lambda reach, _: reach < length, step, arrays.integers(reach), result)[1]
    return arrays.cast(result, x.dtype)


def _log_add_exp(a: Tensor, b: Tensor) -> Tensor:
    distance = select(a == b, 0, abs(a - b))  # Equal infinities would give NaN.
    return arithmetic.maximum(a, b) + apply(ops.log1p, apply(ops.exp, -distance))


composes(ops.cumprod)(functools.partial(_running, operator.mul))
composes(ops.cumulative_logsumexp)(functools.partial(_running, _log_add_exp))


def _integer_total(running: ops.Primitive, start: int, x: Tensor, *, axes: Any, keepdims: bool) -> Tensor:
    """The last of the running totals, which are exact."""
    for axis in reversed(shapes.normalize_axes(axes, len(x._shape or ()))):
        if not (x._shape or ())[axis]:
            first = arrays.zeros(shapes.replace_axis(tuple(dimensions(x)), axis, 1), x.dtype) + start
            x = arrays.concat([first, x], axis)
        x = apply(running, x, axis=axis)[along(axis, slice(-1, None) if keepdims else -1)]
    return x


composes(ops.reduce_sum)(functools.partial(_integer_total, ops.cumsum, 0))
composes(ops.reduce_prod)(functools.partial(_integer_total, ops.cumprod, 1))


def _taps(positions: Any, size: Any, stride: int, dilation: int) -> Tensor:
    return arange(positions)[:, None] * stride + arange(size) * dilation


@composes(ops.windows)
def _windows(x: Tensor, *, axis: int, size: int, stride: int, dilation: int) -> Tensor:
    positions = arithmetic.maximum(arrays.integers((dimension(x, axis) - (size - 1) * dilation - 1) // stride + 1), 0)
    return _gather(x, _taps(positions, size, stride, dilation), axis=axis)


@composes(ops.overlap_add)
def _overlap_add(x: Tensor, length: Tensor, *, axis: int, stride: int, dilation: int) -> Tensor:
    sizes, length = dimensions(x), arrays.integers(length)
    places = arithmetic.minimum(_taps(sizes[axis], sizes[axis + 1], stride, dilation), length)  # The rest is cut off.
    blank = arrays.zeros([*sizes[:axis], length + 1, *sizes[axis + 2 :]], x.dtype)
    return apply(ops.scatter, blank, x, places, axis=axis, combine="add")[along(axis, slice(-1))]


def _batched(x: Tensor, kept: int) -> Tensor:
    """A tensor with all but its last axes made into one."""
    sizes = dimensions(x)
    return arrays.reshape(x, [math.prod(sizes[:-kept]), *sizes[-kept:]])


@composes(ops.unstable_argsort)
def _order(x: Tensor) -> Tensor:
    return apply(ops.argsort, x, arrays.integers(dimension(x, -1)), descending=False)


@composes(ops.sort)
def _sort(x: Tensor) -> Tensor:
    return take_along(x, _order(x), len(dimensions(x)) - 1)


@composes(ops.search_sorted)
def _search_sorted(table: Tensor, values: Tensor, *, side: str) -> Tensor:
    rows, wanted, length = _batched(table, 1), _batched(values, 1), dimension(table, -1)

    def precedes(a: Tensor, b: Tensor) -> Tensor:
        return (a < b) | ((a == a) & (b != b))

    def halve(low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        middle = (low + high) >> 1
        met = _gather(rows, arange(dimension(rows, 0))[:, None], arithmetic.minimum(middle, length - 1))
        beyond = (low < high) & (precedes(met, wanted) if side == "left" else ~precedes(wanted, met))
        return select(beyond, middle + 1, low), select(beyond, high, middle)

    low = arrays.zeros_like(wanted, dtypes.int64)
    return arrays.reshape(
        iterate(lambda low, high: _any(low < high), halve, low, low + length)[0], arrays.shape(values)
    )


@composes(ops.cholesky)
def _cholesky(x: Tensor) -> Tensor:
    rows = arange(dimension(x, -1))

    def add_column(at: Tensor, factor: Tensor) -> tuple[Tensor]:
        column = x[..., at, None] - factor @ factor[..., at, :, None]
        scaled = column / apply(ops.sqrt, column[..., at, None, :])
        return (select((rows == at) & (rows[:, None] >= at), scaled, factor),)

    (factor,) = _for_each(dimension(x, -1), add_column, arrays.zeros_like(x))
    return select(_any(factor != factor, (-2, -1), keepdims=True), math.nan, factor)


@composes(ops.triangular_solve)
def _triangular_solve(a: Tensor, b: Tensor, *, lower: bool) -> Tensor:
    size = dimension(a, -1)
    rows = arange(size)[:, None]

    def substitute(step: Tensor, x: Tensor) -> tuple[Tensor]:
        at = step if lower else size - 1 - step
        solved = x[..., at, None, :] / a[..., at, None, at, None]
        pending = rows > at if lower else rows < at
        return (select(rows == at, solved, select(pending, x - a[..., at, None] * solved, x)),)

    return _for_each(size, substitute, b)[0]


def _eliminate(matrices: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Clear what is below the diagonals of a batch, with partial pivoting. Also the diagonals, and the swaps' signs."""
    count, size, _ = dimensions(matrices)
    batch, rows = arange(count)[:, None], arange(size)

    def clear(at: Tensor, x: Tensor, sign: Tensor) -> tuple[Tensor, Tensor]:
        best = apply(ops.argmax, select(rows >= at, abs(x[:, :, at]), -1), axis=1)[:, None]
        x = _gather(x, batch, select(rows == at, best, select(rows == best, at, rows)))
        pivot = x[:, at, None, at, None]
        cleared = select((rows[:, None] > at) & (pivot != 0), x - x[:, :, at, None] / pivot * x[:, at, None, :], x)
        return cleared, select(best[:, 0] == at, sign, -sign)

    upper, sign = _for_each(size, clear, matrices, arrays.zeros([count], matrices.dtype) + 1)
    return upper, _gather(upper, rows, rows, axis=1), sign


@composes(ops.solve)
def _solve(a: Tensor, b: Tensor) -> Tensor:
    size = dimension(a, -1)
    upper, diagonal, _ = _eliminate(_batched(arrays.concat([a, b], -1), 2))
    arrays.require(~_any(diagonal == 0), "the matrix is not invertible")
    return arrays.reshape(_triangular_solve(upper[..., :size], upper[..., size:], lower=False), arrays.shape(b))


@composes(ops.determinant)
def _determinant(x: Tensor) -> Tensor:
    _, diagonal, sign = _eliminate(_batched(x, 2))
    return arrays.reshape(sign * arrays.reduce(ops.reduce_prod, diagonal, 1), arrays.shape(x)[:-2])


@composes(ops.log_determinant)
def _log_determinant(x: Tensor) -> list[Tensor]:
    _, diagonal, sign = _eliminate(_batched(x, 2))
    sign *= arrays.reduce(ops.reduce_prod, apply(ops.sign, diagonal), 1)
    size = arrays.reduce(ops.reduce_sum, apply(ops.log, abs(diagonal)), 1)
    return [arrays.reshape(result, arrays.shape(x)[:-2]) for result in (sign, size)]
