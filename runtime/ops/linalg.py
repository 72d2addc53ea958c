"""Linear algebra on the last two axes, for each index of the others; and the Fourier transform."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from autograph.runtime import dtypes, errors, shapes
from autograph.runtime.errors import ShapeError
from autograph.runtime.graph import Node, Type, Value
from autograph.runtime.ops.primitive import Primitive, common_dtype
from autograph.runtime.shapes import Dimensions, Shape, describe

_LAPACK_DTYPES = (dtypes.float32, dtypes.float64) + dtypes.COMPLEX


def _split(x: Value, transposed: bool = False) -> tuple[Shape, int | None, int | None]:
    """The batch shape, the rows and the columns."""
    shapes.require_rank(x.shape, "each matrix operand", 2)
    if x.shape is None:
        return None, None, None
    return x.shape[:-2], x.shape[-1 if transposed else -2], x.shape[-2 if transposed else -1]


def _square(x: Value) -> tuple[Shape, int | None]:
    batch, rows, columns = _split(x)
    if not shapes.compatible((rows,), (columns,)):
        raise ShapeError(f"the matrix must be square, but has shape {describe(x.shape)}")
    return batch, columns if rows is None else rows


def _batched(batch: Shape, *sizes: int | None) -> Shape:
    return None if batch is None else batch + sizes


def _each_matrix(function: Callable[..., Any], x: np.ndarray, *trailing: Any) -> Any:
    """Factorise a batch. A matrix that LAPACK gives up on yields NaN in each result, and spoils no other."""
    try:
        return function(x)
    except np.linalg.LinAlgError:
        if x.ndim == 2:
            return [np.full(shape, np.nan) for shape in trailing]
        return [np.stack(parts) for parts in zip(*[_each_matrix(function, item, *trailing) for item in x])]


class MatMul(Primitive):
    """The matrix product. The batch axes broadcast."""

    arity = 2
    attributes = ("transpose_a", "transpose_b")

    def infer(self, a: Value, b: Value, *, transpose_a: bool, transpose_b: bool) -> Type:
        dtype = common_dtype([a, b], dtypes.NUMBERS)
        (left, rows, inner), (right, depth, columns) = _split(a, transpose_a), _split(b, transpose_b)
        if not shapes.compatible((inner,), (depth,)):
            # They are shown as transposed, so that the words stay the same when a transpose is merged into the op.
            first, second = _batched(left, rows, inner), _batched(right, depth, columns)
            operands = f"shapes {describe(first)} and {describe(second)}"
            raise ShapeError(f"{operands} cannot be multiplied: {inner} columns meet {depth} rows")
        return Type(dtype, _batched(shapes.broadcast(left, right), rows, columns))

    def numpy(self, a: np.ndarray, b: np.ndarray, *, transpose_a: bool, transpose_b: bool) -> Any:
        if a.dtype == np.float16:
            a, b = a.astype(np.float32), b.astype(np.float32)
        return (a.mT if transpose_a else a) @ (b.mT if transpose_b else b)

    def can_fail(self, node: Node) -> bool:
        (left, _, inner), (right, depth, _) = map(_split, node.inputs, [node.attrs[name] for name in _TRANSPOSES])
        batches_fit = () in (left, right) or (shapes.is_static(left) and shapes.is_static(right))
        return inner is None or depth is None or not batches_fit


_TRANSPOSES = ("transpose_a", "transpose_b")


class Solve(Primitive):
    """The `x` for which `a @ x == b`, by elimination with partial pivoting. The batch axes must agree."""

    arity = 2

    def infer(self, a: Value, b: Value, **attrs: Any) -> Type:
        dtype = common_dtype([a, b], _LAPACK_DTYPES)
        (batch, size), (others, rows, columns) = _square(a), _split(b)
        if not (shapes.compatible((size,), (rows,)) and shapes.compatible(batch, others)):
            raise ShapeError(f"a matrix of shape {describe(a.shape)} does not fit a right side of {describe(b.shape)}")
        return Type(dtype, _batched(shapes.merge(batch, others), rows if size is None else size, columns))

    def numpy(self, a: np.ndarray, b: np.ndarray, **attrs: Any) -> Any:
        try:
            return np.linalg.solve(a, b)
        except np.linalg.LinAlgError:
            raise errors.singular_matrix() from None

    def can_fail(self, node: Node) -> bool:
        return True


class TriangularSolve(Solve):
    """Solve by substitution, reading only the lower or the upper triangle. A zero on the diagonal gives infinities."""

    arity = 2
    attributes = ("lower",)

    def numpy(self, a: np.ndarray, b: np.ndarray, *, lower: bool) -> Any:  # type: ignore[override]
        x, size = b.copy(), a.shape[-1]
        for row in range(size) if lower else reversed(range(size)):
            this, solved = slice(row, row + 1), slice(row) if lower else slice(row + 1, size)
            x[..., this, :] = (x[..., this, :] - a[..., this, solved] @ x[..., solved, :]) / a[..., this, this]
        return x

    can_fail = Primitive.can_fail


class Cholesky(Primitive):
    """The lower Cholesky factor, read from the lower triangle. It is all NaN if the matrix is not positive definite."""

    arity = 1

    def infer(self, x: Value) -> Type:
        batch, size = _square(x)
        return Type(common_dtype([x], _LAPACK_DTYPES), _batched(batch, size, size))

    def numpy(self, x: np.ndarray) -> Any:
        return _each_matrix(lambda x: [np.linalg.cholesky(x)], x, x.shape[-2:])[0]


class Determinant(Primitive):
    """The determinant of a square matrix."""

    arity = 1

    def infer(self, x: Value) -> Type:
        return Type(common_dtype([x], _LAPACK_DTYPES), _square(x)[0])

    def numpy(self, x: np.ndarray) -> Any:
        return np.linalg.det(x)


class LogDeterminant(Primitive):
    """The determinant's sign, and the logarithm of its size."""

    arity = 1
    multiple_results = True

    def infer(self, x: Value) -> list[Type]:
        return [Type(common_dtype([x], _LAPACK_DTYPES), _square(x)[0])] * 2

    def numpy(self, x: np.ndarray) -> Any:
        return np.linalg.slogdet(x)


def _least(rows: int | None, columns: int | None) -> int | None:
    return None if rows is None or columns is None else min(rows, columns)


class Qr(Primitive):
    """The QR factorisation: `q` and `r`, where `x == q @ r`."""

    arity = 1
    attributes = ("full_matrices",)
    multiple_results = True

    def infer(self, x: Value, *, full_matrices: bool) -> list[Type]:
        dtype, (batch, rows, columns) = common_dtype([x], _LAPACK_DTYPES), _split(x)
        inner = rows if full_matrices else _least(rows, columns)
        return [Type(dtype, _batched(batch, rows, inner)), Type(dtype, _batched(batch, inner, columns))]

    def numpy(self, x: np.ndarray, *, full_matrices: bool) -> Any:
        return np.linalg.qr(x, "complete" if full_matrices else "reduced")


class Svd(Primitive):
    """The singular value decomposition: `s`, `u` and `v`, where `x == u @ diag(s) @ adjoint(v)`."""

    arity = 1
    attributes = ("full_matrices",)
    multiple_results = True

    def infer(self, x: Value, *, full_matrices: bool) -> list[Type]:
        dtype, (batch, rows, columns) = common_dtype([x], _LAPACK_DTYPES), _split(x)
        s, u, v = self._shapes(rows, columns, full_matrices)
        return [Type(dtype.real_dtype, _batched(batch, *s)), *(Type(dtype, _batched(batch, *w)) for w in (u, v))]

    def numpy(self, x: np.ndarray, *, full_matrices: bool) -> Any:
        def factorise(x: np.ndarray) -> Any:
            if not np.isfinite(x).all():  # LAPACK may never return.
                raise np.linalg.LinAlgError
            u, s, adjoint = np.linalg.svd(x, full_matrices)
            return s, u, adjoint.mT.conj()

        return _each_matrix(factorise, x, *self._shapes(x.shape[-2], x.shape[-1], full_matrices))

    @staticmethod
    def _shapes(rows: int | None, columns: int | None, full: bool) -> list[Dimensions]:
        least = _least(rows, columns)
        return [(least,), (rows, rows if full else least), (columns, columns if full else least)]


class Eigh(Primitive):
    """Ascending eigenvalues, and eigenvectors in columns, of a self-adjoint matrix given by its lower triangle."""

    arity = 1
    multiple_results = True

    def infer(self, x: Value) -> list[Type]:
        dtype, (batch, size) = common_dtype([x], _LAPACK_DTYPES), _square(x)
        return [Type(dtype, _batched(batch, size)), Type(dtype, _batched(batch, size, size))]

    def numpy(self, x: np.ndarray) -> Any:
        return _each_matrix(np.linalg.eigh, x, x.shape[-1:], x.shape[-2:])


class Fourier(Primitive):
    """The discrete Fourier transform along the last axis, or its inverse."""

    arity = 1
    attributes = ("inverse",)

    def infer(self, x: Value, *, inverse: bool) -> Type:
        shapes.require_rank(x.shape, "the signal", 1)
        return Type(common_dtype([x], dtypes.COMPLEX), x.shape)

    def numpy(self, x: np.ndarray, *, inverse: bool) -> Any:
        return x if x.size == 0 else np.fft.ifft(x) if inverse else np.fft.fft(x)


matmul = MatMul("MatMul", "matmul")
solve = Solve("MatrixSolve", "solve")
triangular_solve = TriangularSolve("MatrixTriangularSolve", "triangular_solve")
cholesky = Cholesky("Cholesky", "cholesky")
determinant = Determinant("MatrixDeterminant", "det")
log_determinant = LogDeterminant("LogMatrixDeterminant", "slogdet")
qr = Qr("Qr", "qr")
svd = Svd("Svd", "svd")
eigh = Eigh("SelfAdjointEigV2", "eigh")
fourier = Fourier("FFT", "fft")
