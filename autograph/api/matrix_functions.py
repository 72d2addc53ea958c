"""The exponential, square root and logarithm of a matrix. They iterate on products and solves, which have gradients."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograph.api.arguments import at_least, expect, typed
from autograph.api.elementwise import angle, ceil, exp, is_finite, log, real, sqrt
from autograph.api.factorisations import identity_like, inv, slogdet
from autograph.api.matrices import as_matrix
from autograph.api.reductions import reduce_any, reduce_max, reduce_min, reduce_sum
from autograph.runtime import dtypes, ops
from autograph.runtime.dtypes import DType
from autograph.tracing import arithmetic, arrays
from autograph.tracing.arrays import cast, dimension, select
from autograph.tracing.dispatch import apply
from autograph.tracing.regions import iterate
from autograph.tracing.tensor import Tensor

_MOST_STEPS = 60
_NEAR_IDENTITY = 0.25  # Within this, eight nodes of quadrature give the logarithm to double precision.


def _square(value: Any, op: str, accepts: Sequence[DType]) -> Tensor:
    x = as_matrix(typed(value, op, accepts), op)
    rows, columns = dimension(x, -2), dimension(x, -1)
    expect(rows == columns, op, "the matrix must be square, but has {} rows and {} columns", rows, columns)
    return x


def _norm(x: Tensor) -> Tensor:
    """It only steers the iterations, so it has no gradient."""
    return reduce_max(reduce_sum(abs(apply(ops.stop_gradient, x)), -2, keepdims=True), -1, keepdims=True)


def _in_double_precision(x: Tensor) -> Tensor:
    return cast(x, dtypes.complex128 if x.dtype.is_complex else dtypes.float64)


def expm(input: Any, name: str | None = None) -> Tensor:
    """The matrix exponential, by Higham's method: halve until a Padé approximant is exact, then square as often."""
    x = _square(input, "expm", dtypes.INEXACT)
    degree, reach = (13, 5.37) if x.dtype.real_dtype is dtypes.float64 else (7, 3.92)
    norm = _norm(x)
    halvings = select(is_finite(norm), ceil(log(arithmetic.maximum(norm / reach, 1)) / math.log(2)), 0)
    halvings = apply(ops.stop_gradient, halvings)
    x = x * 0.5**halvings
    powers = [identity_like(x), x @ x]
    while 2 * len(powers) <= degree:
        powers.append(powers[-1] @ powers[1])
    weights = [math.comb(degree, k) / math.perm(2 * degree, k) for k in range(degree + 1)]
    even, odd = (sum(weight * power for weight, power in zip(weights[first::2], powers)) for first in (0, 1))
    odd = x @ odd

    def square(result: Tensor, left: Tensor) -> tuple[Tensor, Tensor]:
        return select(left > 0, result @ result, result), left - 1

    return iterate(lambda _, left: reduce_any(left > 0), square, apply(ops.solve, even - odd, even + odd), halvings)[0]


def _inverse(x: Tensor) -> tuple[Tensor, Tensor]:
    """The inverse, which is NaN if there is none; and the logarithm of the determinant's size."""
    size = real(slogdet(apply(ops.stop_gradient, x))[1])[..., None, None]
    return select(is_finite(size), inv(select(is_finite(size), x, identity_like(x))), math.nan), size


def _middle_angle(x: Tensor) -> Tensor:
    """Turned back by this, a complex matrix has its eigenvalues as far from the negative axis as they can be."""
    angles = angle(apply(ops.eig, apply(ops.stop_gradient, x), vectors="none")[0] + 0)[..., None]
    return (reduce_max(angles, -2, keepdims=True) + reduce_min(angles, -2, keepdims=True)) / 2


def _root(x: Tensor) -> Tensor:
    """Denman and Beavers' iteration for the root and its inverse, scaled by their determinants. NaN if it fails."""
    length = cast(at_least(dimension(x, -1), 1), dtypes.float64)

    def step(root: Tensor, inverse: Tensor, settled: Tensor, count: Tensor) -> tuple[Tensor, ...]:
        (first, size), (second, other_size) = _inverse(inverse), _inverse(root)
        scale = exp((size + other_size) / (-2 * length))
        better = (root * scale + first / scale) / 2
        # Convergence is quadratic, so three small steps finish the root and its derivatives.
        is_moving = reduce_any(_norm(better - root) > 1e-5 * _norm(root))
        return better, (inverse * scale + second / scale) / 2, select(is_moving, 0, settled + 1), count + 1

    zero = arrays.zero(dtypes.int64)
    root = iterate(lambda *state: (state[2] < 3) & (state[3] < _MOST_STEPS), step, x, identity_like(x), zero, zero)[0]
    return select(_norm(root @ root - x) <= 1e-6 * _norm(x), root, math.nan)


def sqrtm(input: Any, name: str | None = None) -> Tensor:
    """The principal square root. It is NaN for a real matrix with a negative eigenvalue."""
    given = _square(input, "sqrtm", dtypes.INEXACT)
    norm = _norm(x := _in_double_precision(given))
    x = x / select(norm > 0, norm, 1)
    # A singular matrix may have a root, but the iteration needs inverses. This moves it by a rounding error.
    is_singular = ~(_norm(_inverse(apply(ops.stop_gradient, x))[0]) < 1e15)
    x += select(is_singular, cast(4e-15, x.dtype), 0) * identity_like(x)
    if not x.dtype.is_complex:
        return cast(_root(x) * sqrt(norm), given.dtype)
    half_turn = exp(0.5j * cast(_middle_angle(x), x.dtype))
    return cast(_root(x / (half_turn * half_turn)) * half_turn * sqrt(norm), given.dtype)


def logm(input: Any, name: str | None = None) -> Tensor:
    """The principal logarithm of a complex matrix: take roots until it is near the identity, and then integrate."""
    given = _square(input, "logm", dtypes.COMPLEX)
    identity = identity_like(x := _in_double_precision(given))
    turn = 1j * cast(_middle_angle(x), x.dtype)

    def is_far(x: Tensor) -> Tensor:
        return _norm(x - identity) > _NEAR_IDENTITY

    def halve(x: Tensor, power: Tensor) -> tuple[Tensor, Tensor]:
        return select(is_far(x), _root(x), x), select(is_far(x), 2 * power, power)

    x, power = iterate(lambda x, _: reduce_any(is_far(x)), halve, x * exp(-turn), arrays.zeros_like(_norm(x)) + 1)
    nodes, weights = (cast(each[:, None, None], x.dtype) for each in np.polynomial.legendre.leggauss(8))
    excess = (x - identity)[..., None, :, :]
    terms = inv(identity[..., None, :, :] + (nodes + 1) / 2 * excess) @ excess
    return cast(reduce_sum(weights / 2 * terms, -3) * power + turn * identity, given.dtype)
