"""Solving and factorising. A matrix is the last two axes of a tensor, and the others are a batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from autograph.api.arguments import at_least, expect, ranked, typed
from autograph.api.contractions import matmul
from autograph.api.creation import eye
from autograph.api.elementwise import divide_no_nan, log, real
from autograph.api.matrices import adjoint as adjoint_of
from autograph.api.matrices import as_matrix, diag_part, matrix_transpose
from autograph.api.reductions import count_nonzero, reduce_all, reduce_max, reduce_sum
from autograph.api.selection import gather, take_along
from autograph.api.stepwise import apply_stepwise
from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.pickling import pickled_as
from autograph.tracing import arrays
from autograph.tracing.arrays import cast, dimension, select
from autograph.tracing.dispatch import apply
from autograph.tracing.operands import as_tensor, unify
from autograph.tracing.tensor import Tensor

_LEAN = 1.5 + np.sin(np.arange(ops.LARGEST_ROTATED)[None] ** 2 + 1)


@pickled_as("LogMatrixDeterminant")
class LogMatrixDeterminant(NamedTuple):
    """What `slogdet` gives."""

    sign: Tensor
    log_abs_determinant: Tensor


@pickled_as("Qr")
class Qr(NamedTuple):
    """What `qr` gives."""

    q: Tensor
    r: Tensor


@pickled_as("Lu")
class Lu(NamedTuple):
    """What `lu` gives."""

    lu: Tensor
    p: Tensor


def _system(op: str, matrix: Any, rhs: Any, adjoint: bool) -> tuple[Tensor, Tensor]:
    """A matrix and a right side whose batch axes have been broadcast."""
    a, b = (as_matrix(x, op) for x in unify(matrix, rhs))
    a = adjoint_of(a) if adjoint else a
    if a._shape is None or b._shape is None or (shapes.is_static(a._shape[:-2]) and a._shape[:-2] == b._shape[:-2]):
        return a, b
    batch = arrays.dimensions(arrays.zeros(arrays.shape(a)[:-2]) + arrays.zeros(arrays.shape(b)[:-2]))
    a, b = (arrays.broadcast_to(x, batch + arrays.dimensions(x)[-2:]) for x in (a, b))
    return a, b


def solve(matrix: Any, rhs: Any, adjoint: bool = False, name: str | None = None) -> Tensor:
    """The `x` for which `matrix @ x == rhs`. A singular matrix is an error."""
    return apply(ops.solve, *_system("solve", matrix, rhs, adjoint))


def triangular_solve(
    matrix: Any, rhs: Any, lower: bool = True, adjoint: bool = False, name: str | None = None
) -> Tensor:
    """The `x` for which `matrix @ x == rhs`, reading only the lower or the upper triangle of the matrix."""
    a, b = _system("triangular_solve", matrix, rhs, adjoint)
    return apply_stepwise(ops.triangular_solve, dimension(a, -1), a, b, lower=bool(lower) != bool(adjoint))


def identity_like(x: Tensor) -> Tensor:
    return arrays.broadcast_like(eye(dimension(x, -2), dimension(x, -1), dtype=x.dtype), x)


def inv(input: Any, adjoint: bool = False, name: str | None = None) -> Tensor:
    """The inverse. A singular matrix is an error."""
    x = as_matrix(typed(input, "inv", dtypes.INEXACT), "inv")
    return apply(ops.solve, adjoint_of(x) if adjoint else x, identity_like(x))


def cholesky(input: Any, name: str | None = None) -> Tensor:
    """The lower `l` for which `l @ adjoint(l)` is the matrix. It is NaN unless that is positive definite."""
    return apply(ops.cholesky, as_tensor(input))


def cholesky_solve(chol: Any, rhs: Any, name: str | None = None) -> Tensor:
    """The `x` for which `matrix @ x == rhs`, given the matrix's Cholesky factor."""
    return triangular_solve(chol, triangular_solve(chol, rhs), adjoint=True)


def lu(input: Any, output_idx_type: Any = dtypes.int32, name: str | None = None) -> Lu:
    """A unit lower and an upper triangle in one matrix, whose product is the rows `p`. It must be invertible."""
    x = as_matrix(input, "lu")
    factors, order = apply_stepwise(ops.lu, dimension(x, -1), x)
    expect(reduce_all(diag_part(factors) != 0), "lu", "the matrix is not invertible")
    return Lu(factors, cast(order, output_idx_type))


def lu_solve(lower_upper: Any, perm: Any, rhs: Any, validate_args: bool = False, name: str | None = None) -> Tensor:
    """The `x` for which `matrix @ x == rhs`, given what `lu` makes of the matrix."""
    factors, b = _system("lu_solve", lower_upper, rhs, adjoint=False)
    size, order = dimension(factors, -1), ranked(arrays.integers(perm, "rows"), "lu_solve", "the permutation", 1)
    for rows in (dimension(b, -2), dimension(order, -1)):
        expect(rows == size, "lu_solve", "the matrix has {} rows, and another operand {}", size, rows)
    *batch, _, _ = arrays.dimensions(b, "lu_solve")
    permuted = gather(b, arrays.broadcast_to(order, [*batch, size]), batch_dims=len(batch))
    lower = select(eye(size, dtype=dtypes.bool), 1, factors)
    return triangular_solve(factors, triangular_solve(lower, permuted), lower=False)


def det(input: Any, name: str | None = None) -> Tensor:
    """The determinant."""
    return apply(ops.determinant, as_tensor(input))


def slogdet(input: Any, name: str | None = None) -> LogMatrixDeterminant:
    """The sign of the determinant, and the logarithm of its size."""
    return LogMatrixDeterminant(*apply(ops.log_determinant, as_tensor(input)))


def logdet(matrix: Any, name: str | None = None) -> Tensor:
    """The logarithm of the determinant of a positive definite matrix."""
    factor = cholesky(matrix)
    return cast(2 * reduce_sum(log(real(diag_part(factor))), -1), factor.dtype)


def qr(input: Any, full_matrices: bool = False, name: str | None = None) -> Qr:
    """Orthonormal columns `q` and an upper triangle `r` whose product is the matrix."""
    return Qr(*apply(ops.qr, as_tensor(input), full_matrices=bool(full_matrices)))


def svd(tensor: Any, full_matrices: bool = False, compute_uv: bool = True, name: str | None = None) -> Any:
    """`s, u, v` for which `u @ diag(s) @ adjoint(v)` is the matrix, or `s` alone. The greatest value is first."""
    x = as_tensor(tensor)
    if not compute_uv:
        return apply(ops.svd, x, full_matrices=False, vectors="none")[0]
    is_paired = not full_matrices or dimension(x, -2) == dimension(x, -1)
    if is_paired is not True:
        return tuple(apply(ops.svd, x, full_matrices=True))
    s, u, v = apply(ops.svd, x, full_matrices=False, vectors="any")
    return s, *_with_fixed_signs(x, u, v)


def _with_fixed_signs(x: Tensor, *vectors: Tensor) -> Sequence[Tensor]:
    """Turn a small matrix's vectors so that their signs do not show which algorithm found them.

    They are made to lean towards a direction with no pattern, so that no symmetry of the matrix can cause a tie.
    """
    is_small = at_least(dimension(x, -2), dimension(x, -1)) <= ops.LARGEST_ROTATED
    if is_small is False or x.dtype.is_complex:
        return vectors
    rows = dimension(vectors[0], -2)
    direction = _LEAN[:, :rows] if is_small is True else gather(_LEAN, arrays.arange(rows) % _LEAN.size, axis=1)
    is_opposed = matmul(cast(direction, x.dtype), vectors[0]) < 0
    return [select(is_opposed if is_small is True else is_opposed & is_small, -each, each) for each in vectors]


def eigh(tensor: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The rising eigenvalues, and the eigenvectors in columns, of a self-adjoint matrix's lower triangle."""
    values, vectors = apply(ops.eigh, x := as_tensor(tensor), vectors="any")
    return values, _with_fixed_signs(x, vectors)[0]


def eigvalsh(tensor: Any, name: str | None = None) -> Tensor:
    """The rising eigenvalues of a self-adjoint matrix."""
    return apply(ops.eigh, as_tensor(tensor), vectors="none")[0]


def _by_size(tensor: Any, vectors: str) -> list[Tensor]:
    values, *others = apply(ops.eig, as_tensor(tensor), vectors=vectors)
    order = apply(ops.argsort, abs(values), arrays.integers(dimension(values, -1)), descending=False)
    last = arrays.rank(values, "eig") - 1
    columns = [matrix_transpose(gather(matrix_transpose(x), order, batch_dims=last)) for x in others]
    return [take_along(values, order, last), *columns]


def eig(tensor: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The complex eigenvalues of a square matrix, least in size first, and its unit eigenvectors in columns."""
    values, vectors = _by_size(tensor, "any")
    return values, vectors


def eigvals(tensor: Any, name: str | None = None) -> Tensor:
    """The complex eigenvalues of a square matrix, least in size first."""
    return _by_size(tensor, "none")[0]


def _rounding_error(x: Tensor) -> Tensor:
    """The singular value, relative to the greatest, that rounding alone could account for."""
    longer = at_least(dimension(x, -1), dimension(x, -2))
    return cast(longer, x.dtype.real_dtype) * arrays.epsilon(x.dtype)


def _pseudo_inverse(x: Tensor, cutoff: Any, damping: Any = 0) -> Tensor:
    s, u, v = svd(x)
    is_kept = s > as_tensor(cutoff, hint=s.dtype)[..., None] * reduce_max(s, -1, keepdims=True)
    kept = select(is_kept | (s != s), s, 0)
    inverse = divide_no_nan(1, kept + divide_no_nan(damping, kept))
    return matmul(v * inverse[..., None, :], u, adjoint_b=True)


def pinv(a: Any, rcond: Any = None, validate_args: bool = False, name: str | None = None) -> Tensor:
    """The pseudo-inverse. Singular values of at most `rcond` times the greatest count as zero."""
    x = as_matrix(typed(a, "pinv", dtypes.INEXACT), "pinv")
    return _pseudo_inverse(x, 10 * _rounding_error(x) if rcond is None else rcond)


def matrix_rank(a: Any, tol: Any = None, validate_args: bool = False, name: str | None = None) -> Tensor:
    """How many singular values exceed `tol`, or exceed rounding error."""
    x = as_matrix(typed(a, "matrix_rank", dtypes.INEXACT), "matrix_rank")
    s = svd(x, compute_uv=False)
    threshold = _rounding_error(x) * reduce_max(s, -1, keepdims=True) if tol is None else tol
    return count_nonzero(s > threshold, -1, dtype=dtypes.int32)


def lstsq(matrix: Any, rhs: Any, l2_regularizer: Any = 0.0, fast: bool = True, name: str | None = None) -> Tensor:
    """The `x` of least norm that minimises `norm(matrix @ x - rhs) ** 2 + l2_regularizer * norm(x) ** 2`.

    The fast way solves the normal equations, and needs a matrix of full rank. The other ignores the regulariser.
    """
    a, b = (as_matrix(typed(x, "lstsq", dtypes.INEXACT), "lstsq") for x in unify(matrix, rhs))
    is_tall, damping = dimension(a, -2) >= dimension(a, -1), cast(l2_regularizer if fast else 0, a.dtype.real_dtype)
    if not (fast and isinstance(is_tall, bool)):
        return _pseudo_inverse(a, _rounding_error(a), damping) @ b
    gram = matmul(a, a, adjoint_a=is_tall, adjoint_b=not is_tall)
    factor = cholesky(gram + damping * identity_like(gram))
    if is_tall:
        return cholesky_solve(factor, matmul(a, b, adjoint_a=True))
    return matmul(a, cholesky_solve(factor, b), adjoint_a=True)
