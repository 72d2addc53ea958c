"""Coordinates, diagonals and triangles."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from autograph.numpy import axes, reductions, sizes, ufuncs
from autograph.numpy.creation import linspace
from autograph.numpy.elementary import log10
from autograph.numpy.errors import refuse, require
from autograph.numpy.operands import cast, is_weak, result_type, tensor
from autograph.numpy.picking import as_positions, within
from autograph.numpy.promotion import as_dtype
from autograph.numpy.registry import implements
from autograph.numpy.sizes import Size, rank
from autograph.runtime import dtypes, ops
from autograph.tracing import arrays
from autograph.tracing.dispatch import apply
from autograph.tracing.indexing import true_positions
from autograph.tracing.tensor import Tensor


@implements(np.meshgrid)
def meshgrid(*xi: Any, sparse: bool = False, indexing: str = "xy") -> Any:
    require(indexing in ("xy", "ij"), ValueError, "Valid values for `indexing` are 'xy' and 'ij'.")
    vectors, order = [sizes.ravel(tensor(each)) for each in xi], list(range(len(xi)))
    if indexing == "xy":
        order[:2] = reversed(order[:2])
    spread = [axes.on_axis(x, axis, len(xi)) for x, axis in zip(vectors, order)]
    shape = [sizes.size_of(vectors[axis], 0) for axis in order]
    return tuple(spread if sparse else [sizes.broadcast_to(x, shape) for x in spread])


@implements(np.logspace)
def logspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, base: Any = 10.0, dtype: Any = None, axis: int = 0
) -> Tensor:
    if rank(tensor(base)):
        refuse("np.logspace with an array of bases")
    powers = ufuncs.power(base if is_weak(base) else tensor(base), linspace(start, stop, num, endpoint, axis=axis))
    return powers if dtype is None else cast(powers, as_dtype(dtype))


@implements(np.geomspace)
def geomspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0) -> Tensor:
    ends, count = sizes.broadcast(tensor(start), tensor(stop)), sizes.as_size(num)
    require(reductions.all(ufuncs.logical_and(*ends)), ValueError, "Geometric sequence cannot include zero")
    working = result_type(*ends, tensor(0.0), *([] if dtype is None else [tensor(0, dtype)]))
    first, last = (cast(end, working) for end in ends)
    sign = ufuncs.sign(first)  # The logarithms are of ends that have been turned so that the first is positive.
    points = logspace(log10(first / sign), log10(last / sign), count, endpoint) * sign
    positions = axes.on_axis(arrays.arange(count), 0, rank(points))
    points = arrays.select(positions == 0, first, arrays.select((positions == count - 1) & endpoint, last, points))
    points = sizes.move_axis(points, 0, sizes.as_axis(axis, rank(points)))
    return points if dtype is None else cast(points, as_dtype(dtype))


def _sizes(dimensions: Any) -> list[Size]:
    shape = sizes.as_shape(dimensions)
    for size in shape:
        require(size >= 0, ValueError, "negative dimensions are not allowed")
    return shape


@implements(np.indices)
def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    shape, dtype = _sizes(list(dimensions)), as_dtype(dtype)
    if dtype.is_bool:
        refuse("np.indices of bools")
    spread = [cast(x, dtype) for x in axes.grid(shape)]
    if sparse:
        return tuple(spread)
    return arrays.stack([sizes.broadcast_to(x, shape) for x in spread]) if shape else arrays.zeros([0], dtype)


@implements(np.ix_)
def ix_(*args: Any) -> tuple[Tensor, ...]:
    def spread(value: Any, axis: int) -> Tensor:
        x = tensor(value)
        require(rank(x) == 1, ValueError, "Cross index must be 1 dimensional")
        x = as_positions(value) if isinstance(value, (list, tuple)) and x._shape == (0,) else x
        return axes.on_axis(apply(ops.nonzero, x) if x.dtype.is_bool else x, axis, len(args))

    return tuple(spread(value, axis) for axis, value in enumerate(args))


def _is_fortran(order: Any) -> bool:
    if order not in ("C", "F"):
        refuse(f"`order={order!r}`")
    return order == "F"


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: Any = "C") -> tuple[Tensor, ...]:
    if _is_fortran(order):
        return unravel_index(indices, _sizes(shape)[::-1])[::-1]
    rest, shape, found = tensor(indices), _sizes(shape), []
    require(rest.dtype not in dtypes.INEXACT, TypeError, "only int indices permitted")
    if not shape:
        refuse("np.unravel_index into a shape with no axes")
    rest, count = cast(rest, dtypes.int64), sizes.product(shape)
    fits = reductions.all((rest >= 0) & (rest < count))
    require(fits, ValueError, "an index is out of bounds for array with size {}", count)
    for size in reversed(shape[1:]):
        rest, coordinate = divmod(rest, sizes.greatest(size, 1))
        found.append(coordinate)
    return rest, *reversed(found)


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: Any = "C") -> Tensor:
    coordinates, shape = [tensor(each) for each in multi_index], _sizes(dims)
    modes = mode if isinstance(mode, (list, tuple)) else [mode] * len(shape)
    require(len(coordinates) == len(shape) == len(modes), ValueError, "one coordinate is needed for each dimension")
    require(all(x.dtype not in dtypes.INEXACT for x in coordinates), TypeError, "only int indices permitted")
    flat, steps = sizes.size_tensor(0), list(zip(sizes.broadcast(*coordinates), shape, modes))
    for x, size, each in reversed(steps) if _is_fortran(order) else steps:
        x = within(cast(x, dtypes.int64), size, each)
        require(reductions.all((x >= 0) & (x < size)), ValueError, "invalid entry in coordinates array")
        flat = flat * size + x
    return flat


def _above_diagonal(rows: Size, columns: Size) -> Tensor:
    """For each place in a matrix, which diagonal it is on."""
    return arrays.arange(columns) - arrays.arange(rows)[:, None]


@implements(np.tri)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Tensor:
    offsets = _above_diagonal(sizes.as_size(N), sizes.as_size(N if M is None else M))
    return cast(offsets <= sizes.as_size(k), as_dtype(dtype))


def _triangle(original: Any, positions: Any, positions_like: Any, keeps: Callable[[Tensor, Size], Tensor]) -> Any:
    @implements(positions)
    def places(n: Any, k: Any = 0, m: Any = None) -> tuple[Tensor, ...]:
        rows, columns, offset = map(sizes.as_size, (n, n if m is None else m, k))
        if all(isinstance(each, int) for each in (rows, columns, offset)):
            return tuple(map(tensor, positions(rows, offset, columns)))  # So that their number is known.
        return tuple(true_positions(keeps(_above_diagonal(rows, columns), offset)))

    @implements(positions_like)
    def places_like(arr: Any, k: Any = 0) -> tuple[Tensor, ...]:
        require(rank(x := tensor(arr)) == 2, ValueError, "input array must be 2-d")
        return places(sizes.size_of(x, 0), k, sizes.size_of(x, 1))

    @implements(original)
    def function(m: Any, k: Any = 0) -> Tensor:
        require(rank(x := tensor(m)) > 0, TypeError, "a triangle needs an array with at least one axis")
        shape = sizes.shape_of(x)[-2:]
        return apply(ops.select, keeps(_above_diagonal(shape[0], shape[-1]), sizes.as_size(k)), x, arrays.zero(x.dtype))

    return function


tril = _triangle(np.tril, np.tril_indices, np.tril_indices_from, lambda offsets, k: offsets <= k)
triu = _triangle(np.triu, np.triu_indices, np.triu_indices_from, lambda offsets, k: offsets >= k)


@implements(np.diag)
def diag(v: Any, k: Any = 0) -> Tensor:
    x, offset = tensor(v), sizes.as_size(k)
    require(rank(x) in (1, 2), ValueError, "Input must be 1- or 2-d.")
    top, left = sizes.greatest(-offset, 0), sizes.greatest(offset, 0)
    if rank(x) == 2:
        steps = arrays.arange(sizes.least(sizes.size_of(x, 0) - top, sizes.size_of(x, 1) - left))
        return apply(ops.gather, x, steps + top, steps + left, axis=0)
    steps, side = arrays.arange(length := sizes.size_of(x, 0)), length + abs(offset)
    return apply(ops.scatter, arrays.zeros([side, side], x.dtype), x, steps + top, steps + left, axis=0, combine="set")


@implements(np.diagflat)
def diagflat(v: Any, k: Any = 0) -> Tensor:
    return diag(sizes.ravel(tensor(v)), k)


@implements(np.diag_indices)
def diag_indices(n: Any, ndim: int = 2) -> tuple[Tensor, ...]:
    return (arrays.arange(sizes.as_size(n)),) * operator.index(ndim)


@implements(np.diag_indices_from)
def diag_indices_from(arr: Any) -> tuple[Tensor, ...]:
    require(rank(x := tensor(arr)) >= 2, ValueError, "input array must be at least 2-d")
    first, *others = sizes.shape_of(x)
    for size in others:
        sizes.require_equal(first, size, "All dimensions of input must be of equal length, not {} and {}")
    return diag_indices(first, rank(x))


@implements(np.vander)
def vander(x: Any, N: Any = None, increasing: bool = False) -> Tensor:
    require(rank(x := tensor(x)) == 1, ValueError, "x must be a one-dimensional array or sequence.")
    (count,) = _sizes(sizes.size_of(x, 0) if N is None else N)
    factors = arrays.select(arrays.arange(count) == 0, 1, cast(x, result_type(x, tensor(0)))[:, None])
    powers = reductions.cumprod(factors, 1)
    return powers if increasing else axes.reverse(powers)
