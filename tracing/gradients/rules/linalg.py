"""Gradients of matrix products, solves, factorisations and the Fourier transform."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from autograph.runtime import ops
from autograph.tracing import arrays
from autograph.tracing.arithmetic import matmul
from autograph.tracing.dispatch import apply
from autograph.tracing.gradients.rules.common import conjugate, unbroadcast
from autograph.tracing.gradients.rules.registry import gradient
from autograph.tracing.gradients.steps import Step
from autograph.tracing.tensor import Tensor

_LEAST_HALVED = 256  # Rows of a Cholesky factor.


def _adjoint(x: Tensor) -> Tensor:
    rank = arrays.rank(x, "the gradient of a matrix op")
    return conjugate(arrays.transpose(x, [*range(rank - 2), rank - 1, rank - 2]))


def _offsets(x: Tensor) -> Tensor:
    """For each place in a matrix like `x`, how far it lies below the diagonal."""
    return arrays.arange(arrays.dimension(x, -2))[:, None] - arrays.arange(arrays.dimension(x, -1))


def _lower(x: Tensor, diagonal: float = 1) -> Tensor:
    """The lower triangle, with the diagonal scaled."""
    offsets = _offsets(x)
    return arrays.select(offsets > 0, x, arrays.select(offsets == 0, diagonal * x, 0))


def _inverse_adjoint(x: Tensor) -> Tensor:
    return apply(ops.solve, _adjoint(x), arrays.broadcast_like(arrays.cast(_offsets(x) == 0, x.dtype), x))


def _or_zeros(step: Step, upstreams: tuple[Tensor | None, ...]) -> list[Tensor]:
    return [arrays.zeros_like(x) if upstream is None else upstream for upstream, x in zip(upstreams, step.outputs)]


def _as_rows(x: Tensor) -> Tensor:
    *leading, width = arrays.dimensions(x)
    return arrays.reshape(x, [math.prod(leading), width])


@gradient(ops.matmul)
def matmul_gradient(step: Step, upstream: Tensor) -> list[Tensor | None]:
    a, b = map(conjugate, step.inputs)
    flip_a, flip_b = step.attrs["transpose_a"], step.attrs["transpose_b"]
    for_a = for_b = None
    if step.wanted[0]:
        for_a = matmul(b, upstream, flip_b, True) if flip_a else matmul(upstream, b, False, not flip_b)
        for_a = _over_batches(for_a, a, b)
    if step.wanted[1]:
        if b._rank == 2 and (a._rank or 0) > 2 and not flip_a:  # One product, and not one for each batch and a sum.
            a, upstream = _as_rows(a), _as_rows(upstream)
        for_b = matmul(upstream, a, True, flip_a) if flip_b else matmul(a, upstream, not flip_a, False)
        for_b = _over_batches(for_b, b, a)
    return [for_a, for_b]


def _over_batches(product: Tensor, x: Tensor, other: Tensor) -> Tensor:
    return unbroadcast(product, x, [other._shape and (*other._shape[:-2], 1, 1) if other._rank != 2 else ()])


@gradient(ops.solve)
def solve_gradient(step: Step, upstream: Tensor) -> list[Tensor | None]:
    for_b = apply(ops.solve, _adjoint(step.inputs[0]), upstream)
    return [-for_b @ _adjoint(step.output) if step.wanted[0] else None, for_b]


@gradient(ops.triangular_solve)
def triangular_solve_gradient(step: Step, upstream: Tensor) -> list[Tensor | None]:
    lower = step.attrs["lower"]
    for_b = apply(ops.triangular_solve, _adjoint(step.inputs[0]), upstream, lower=not lower)
    if not step.wanted[0]:
        return [None, for_b]
    full = -for_b @ _adjoint(step.output)
    return [arrays.select(_offsets(full) >= 0 if lower else _offsets(full) <= 0, full, 0), for_b]


@gradient(ops.tridiagonal_solve)
def tridiagonal_solve_gradient(step: Step, upstream: Tensor) -> list[Tensor | None]:
    lower, main, upper = map(conjugate, step.inputs[:3])
    for_b = apply(ops.tridiagonal_solve, arrays.shifted(upper, 1, -1), main, arrays.shifted(lower, -1, -1), upstream)

    def for_diagonal(shift: int) -> Tensor:
        return -arrays.reduce(ops.reduce_sum, for_b * conjugate(arrays.shifted(step.output, shift, -2)), -1)

    return [*[for_diagonal(shift) if wanted else None for shift, wanted in zip((1, 0, -1), step.wanted)], for_b]


@gradient(ops.lu)
def lu_gradient(step: Step, upstream: Tensor, _: None) -> list[Tensor]:
    (factors, order), offsets = step.outputs, _offsets(upstream)
    lower = arrays.select(offsets > 0, factors, arrays.cast(offsets == 0, factors.dtype))
    upper = arrays.select(offsets > 0, 0, factors)
    middle = arrays.select(offsets > 0, _adjoint(lower) @ upstream, upstream @ _adjoint(upper))
    half = apply(ops.triangular_solve, _adjoint(lower), middle, lower=False)
    permuted = _adjoint(apply(ops.triangular_solve, upper, _adjoint(half), lower=False))
    places = order[..., None, :] == arrays.arange(arrays.dimension(order, -1))[:, None]
    return [arrays.cast(places, factors.dtype) @ permuted]


@gradient(ops.cholesky)
def cholesky_gradient(step: Step, upstream: Tensor) -> list[Tensor]:
    """The gradient is self-adjoint, as the matrix is taken to be."""
    size = arrays.dimension(step.output, -1)
    is_large = isinstance(size, int) and size >= _LEAST_HALVED
    return [(_through_halves if is_large else _through_factor)(step.output, upstream)]


def _through_factor(factor: Tensor, upstream: Tensor) -> Tensor:
    upper = _adjoint(factor)
    half = apply(ops.triangular_solve, upper, _lower(upper @ upstream, diagonal=0.5), lower=False)
    full = apply(ops.triangular_solve, upper, _adjoint(half), lower=False)
    return 0.5 * (full + _adjoint(full))


def _through_halves(factor: Tensor, upstream: Tensor) -> Tensor:
    """Go back through a factorisation by 2 x 2 blocks. That skips the zeros, which are most of the work."""
    half = arrays.dimension(factor, -1) // 2
    first, below, last = (
        (..., slice(half), slice(half)),
        (..., slice(half, None), slice(half)),
        (..., slice(half, None), slice(half, None)),
    )
    for_last = _through_factor(factor[last], upstream[last])
    for_below = _adjoint(upstream[below] - 2 * (for_last @ factor[below]))
    beside = apply(ops.triangular_solve, _adjoint(factor[first]), for_below, lower=False)
    for_first = _through_factor(factor[first], upstream[first] - beside @ factor[below])
    rows = [[for_first, 0.5 * beside], [0.5 * _adjoint(beside), for_last]]
    return arrays.concat([arrays.concat(row, -1) for row in rows], -2)


@gradient(ops.determinant)
def determinant_gradient(step: Step, upstream: Tensor) -> list[Tensor]:
    return [(upstream * conjugate(step.output))[..., None, None] * _inverse_adjoint(step.inputs[0])]


@gradient(ops.log_determinant)
def log_determinant_gradient(step: Step, *upstreams: Tensor | None) -> list[Tensor]:
    (x,), (for_sign, scale) = step.inputs, _or_zeros(step, upstreams)
    if x.dtype.is_complex:
        turn = apply(ops.imaginary, conjugate(step.outputs[0]) * for_sign)
        scale = apply(ops.make_complex, apply(ops.real, scale), turn)
    return [scale[..., None, None] * _inverse_adjoint(x)]


def _require_reduced(step: Step, name: str, holds: Any) -> None:
    if step.attrs["full_matrices"]:
        message = f"the extra vectors of {name} are not unique, so they have no gradient; pass full_matrices=False"
        arrays.require(holds, message)


@gradient(ops.qr)
def qr_gradient(step: Step, *upstreams: Tensor | None) -> list[Tensor]:
    """The columns of a wide matrix beyond the square are just `q @ r` for the `q` of the square."""
    (x,), (q, r), (for_q, for_r) = step.inputs, step.outputs, _or_zeros(step, upstreams)
    _require_reduced(step, "qr", arrays.dimension(x, -2) <= arrays.dimension(x, -1))
    side = arrays.dimension(r, -2)
    for_q = for_q + x[..., side:] @ _adjoint(for_r[..., side:])
    square = r[..., :side]
    middle = _lower(square @ _adjoint(for_r[..., :side]) - _adjoint(for_q) @ q, diagonal=0.5)
    left = for_q + q @ (middle + _adjoint(middle))
    for_square = _adjoint(apply(ops.triangular_solve, square, _adjoint(left), lower=False))
    return [arrays.concat([for_square, q @ for_r[..., side:]], axis=-1)]


def _skew(vectors: Tensor, for_vectors: Tensor) -> Tensor:
    product = _adjoint(vectors) @ for_vectors
    return product - _adjoint(product)


def _over_gaps(x: Tensor, values: Tensor) -> Tensor:
    """Divide each `x[i, j]` by `values[j] - values[i]`, or give 0 where those are equal."""
    gaps = values[..., None, :] - values[..., :, None]
    return arrays.select(gaps == 0, 0, x / arrays.select(gaps == 0, 1, gaps))


def _with_vectors(step: Step) -> Sequence[Tensor]:
    """The results of a factorisation, which is done again if it gave only the values."""
    return step.outputs if len(step.outputs) > 1 else apply(step.op, *step.inputs, **{**step.attrs, "vectors": "any"})


def _reaches_vectors(upstreams: tuple[Tensor | None, ...]) -> bool:
    return any(upstream is not None for upstream in upstreams[1:])


@gradient(ops.eig)
def eig_gradient(step: Step, *upstreams: Tensor | None) -> list[Tensor]:
    """It holds for a result that does not depend on the vectors' phases."""
    (values, vectors), (for_values, *others) = _with_vectors(step), _or_zeros(step, upstreams)
    on_diagonal, adjoint = _offsets(vectors) == 0, _adjoint(vectors)
    middle = arrays.select(on_diagonal, for_values[..., None, :], 0)
    if _reaches_vectors(upstreams):  # Their lengths are fixed, so what would stretch them is taken out.
        stretch = apply(ops.real, arrays.reduce(ops.reduce_sum, conjugate(vectors) * others[0], -2, keepdims=True))
        middle += _over_gaps(adjoint @ (others[0] - vectors * arrays.cast(stretch, values.dtype)), conjugate(values))
    return [arrays.cast(apply(ops.solve, adjoint, middle @ adjoint), step.inputs[0].dtype)]


@gradient(ops.eigh)
def eigh_gradient(step: Step, *upstreams: Tensor | None) -> list[Tensor]:
    (values, vectors), (for_values, *others) = _with_vectors(step), _or_zeros(step, upstreams)
    left = vectors * for_values[..., None, :]
    if _reaches_vectors(upstreams):
        left = left + vectors @ _over_gaps(0.5 * _skew(vectors, others[0]), values)
    full = left @ _adjoint(vectors)
    return [_lower(full + _adjoint(full), diagonal=0.5)]  # Only the lower triangle was read.


@gradient(ops.svd)
def svd_gradient(step: Step, *upstreams: Tensor | None) -> list[Tensor]:
    (x,), (s, u, v), (for_s, *others) = step.inputs, _with_vectors(step), _or_zeros(step, upstreams)
    s, for_s = arrays.cast(s, x.dtype), arrays.cast(for_s, x.dtype)
    if not _reaches_vectors(upstreams):
        count = arrays.dimension(s, -1)
        return [(u[..., :count] * for_s[..., None, :]) @ _adjoint(v[..., :count])]
    (for_u, for_v), rows, columns = others, arrays.dimension(x, -2), arrays.dimension(x, -1)
    _require_reduced(step, "svd", rows == columns)
    turn_u, turn_v, by_column = _skew(u, for_u), _skew(v, for_v), s[..., None, :]
    diagonal = for_s[..., None, :] + (turn_u / (2 * by_column) if x.dtype.is_complex else 0)
    middle = _over_gaps(turn_u * by_column + s[..., :, None] * turn_v, s * s)
    result = u @ arrays.select(_offsets(middle) == 0, diagonal, middle) @ _adjoint(v)
    # What moves the vectors out of their span, which is nothing on a side that they fill.
    known = isinstance(rows, int) and isinstance(columns, int)
    if not known or rows > columns:
        result += ((for_u - u @ (_adjoint(u) @ for_u)) / by_column) @ _adjoint(v)
    if not known or rows < columns:
        result += u @ _adjoint((for_v - v @ (_adjoint(v) @ for_v)) / by_column)
    return [result]


@gradient(ops.fourier, linear=True)
def fourier_gradient(step: Step, upstream: Tensor) -> list[Tensor]:
    inverse, length = step.attrs["inverse"], arrays.cast(arrays.dimension(upstream, -1), upstream.dtype)
    transformed = apply(ops.fourier, upstream, inverse=not inverse)
    return [transformed / length if inverse else transformed * length]


def _multiplicities(length: Any, spectrum: Tensor) -> Tensor:
    """How many frequencies each one of a real signal stands for: itself, and its negative if that is another."""
    frequencies = arrays.arange(arrays.dimension(spectrum, -1))
    return 2 - arrays.cast((frequencies == 0) | (2 * frequencies == length), spectrum.dtype.real_dtype)


@gradient(ops.real_fourier, linear=True)
def real_fourier_gradient(step: Step, upstream: Tensor) -> list[Tensor]:
    length = arrays.integers(arrays.dimension(step.inputs[0], -1))
    scale = arrays.cast(length, upstream.dtype.real_dtype) / _multiplicities(length, upstream)
    return [apply(ops.inverse_real_fourier, upstream * arrays.cast(scale, upstream.dtype), length)]


@gradient(ops.inverse_real_fourier, linear=True)
def inverse_real_fourier_gradient(step: Step, upstream: Tensor) -> list[Tensor]:
    spectrum, length = apply(ops.real_fourier, upstream), arrays.dimension(upstream, -1)
    scale = _multiplicities(length, spectrum) / arrays.cast(length, upstream.dtype)
    return [spectrum * arrays.cast(scale, spectrum.dtype)]
