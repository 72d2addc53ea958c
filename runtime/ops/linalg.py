"""Linear algebra on the last two axes, for each index of the others."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autograph.runtime import dtypes, errors, shapes
from autograph.runtime.errors import ShapeError
from autograph.runtime.graph import Node, Type, Value
from autograph.runtime.ops.primitive import Primitive, common_dtype
from autograph.runtime.shapes import Dimensions, Shape, describe

_LAPACK_DTYPES = (dtypes.float32, dtypes.float64) + dtypes.COMPLEX
_BLOCK = 32  # The rows that a definition takes at once, where NumPy has no routine for the whole.
LARGEST_ROTATED = 16  # Of the real matrices whose vectors may come from Jacobi's method, in place of LAPACK's.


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


def _finite(x: np.ndarray) -> np.ndarray:
    """Given anything else, LAPACK may never return, or may return finite nonsense."""
    if not np.isfinite(x).all():
        raise np.linalg.LinAlgError
    return x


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
        if not lower:
            return _substituted(a, b)
        return _substituted(np.ascontiguousarray(a[..., ::-1, ::-1]), b[..., ::-1, :])[..., ::-1, :]

    can_fail = Primitive.can_fail


def _substituted(upper: np.ndarray, b: np.ndarray) -> np.ndarray:
    """NumPy has no triangular solve. But elimination finds nothing to do in a regular upper triangle."""
    size = upper.shape[-1]
    if size <= 1:
        return b / upper if size else b
    if size <= _BLOCK and np.isfinite(block := np.triu(upper)).all() and np.diagonal(block, 0, -2, -1).all():
        return np.linalg.solve(block, b)
    first, second = slice(size // 2), slice(size // 2, None)
    last = _substituted(upper[..., second, second], b[..., second, :])
    rest = _substituted(upper[..., first, first], b[..., first, :] - upper[..., first, second] @ last)
    return np.concatenate([rest, last], -2)


class TridiagonalSolve(Primitive):
    """Solve for the diagonals below, on and above the main one, with partial pivoting.

    Each has an element for every row, so the first's first and the last's last are not read. The batch axes must
    agree. A singular matrix gives infinities or NaN.
    """

    arity = 4

    def infer(self, lower: Value, main: Value, upper: Value, b: Value) -> Type:
        dtype, (batch, rows, columns) = common_dtype([lower, main, upper, b], _LAPACK_DTYPES), _split(b)
        shape = _batched(batch, rows)
        for x in (lower, main, upper):
            if not shapes.compatible(shape, x.shape):
                raise ShapeError(
                    f"a diagonal of shape {describe(x.shape)} does not fit a right side of {describe(b.shape)}"
                )
            shape = shapes.merge(shape, x.shape)
        return Type(dtype, _batched(shape, columns))

    def numpy(self, lower: np.ndarray, main: np.ndarray, upper: np.ndarray, b: np.ndarray) -> Any:
        size = b.shape[-2]
        if not b.size:
            return b
        rows = np.moveaxis(np.concatenate([np.stack([lower, main, upper], -1), b], -1), -2, 0).copy()
        rows[-1, ..., 2] = 0
        current = rows[0]
        for step in range(size):
            current[..., :2], current[..., 2] = current[..., 1:3].copy(), 0
            below = rows[step + 1] if step + 1 < size else np.zeros_like(current)
            swaps = abs(below[..., :1]) > abs(current[..., :1])
            top, bottom = np.where(swaps, below, current), np.where(swaps, current, below)
            rows[step] = top / top[..., :1]
            current = bottom - bottom[..., :1] * rows[step]
        x = np.zeros((size + 2, *b.shape[:-2], b.shape[-1]), b.dtype)
        for step, row in reversed(list(enumerate(rows))):
            x[step] = row[..., 3:] - row[..., 2:3] * x[step + 2] - row[..., 1:2] * x[step + 1]
        return np.moveaxis(x[:size], 0, -2)


class Lu(Primitive):
    """Both triangles in one matrix, and the order of the rows, for which `x[order] == lower @ upper`.

    The diagonal is the upper one's: the other's is ones. It has a zero if the matrix is singular.
    """

    arity = 1
    multiple_results = True

    def infer(self, x: Value) -> list[Type]:
        dtype, (batch, size) = common_dtype([x], _LAPACK_DTYPES), _square(x)
        return [Type(dtype, _batched(batch, size, size)), Type(dtypes.int64, _batched(batch, size))]

    def numpy(self, x: np.ndarray) -> Any:
        """Crout's order, in which each step is two products of a matrix and a vector."""
        size, count = x.shape[-1], math.prod(x.shape[:-2])
        work, order, items = x.reshape(count, size, size).copy(), np.tile(np.arange(size), (count, 1)), np.arange(count)
        for step in range(size):
            this, rest = slice(step, step + 1), slice(step + 1, None)
            work[:, step:, this] -= work[:, step:, :step] @ work[:, :step, this]
            best = step + abs(work[:, step:, step]).argmax(-1)
            for rows in (work, order):
                rows[items, best], rows[:, step] = rows[:, step].copy(), rows[items, best]
            work[:, rest, this] /= np.where(work[:, this, this] == 0, 1, work[:, this, this])
            work[:, this, rest] -= work[:, this, :step] @ work[:, :step, rest]
        return work.reshape(x.shape), order.reshape(x.shape[:-1])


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
    """The singular value decomposition: `s`, `u` and `v`, where `x == u @ diag(s) @ adjoint(v)`.

    Vectors are not unique. `vectors` says which are wanted: "lapack", "any", or "none", which leaves one result.
    """

    arity = 1
    attributes = ("full_matrices",)
    options = ("vectors",)
    multiple_results = True

    def infer(self, x: Value, *, full_matrices: bool, vectors: str = "lapack") -> list[Type]:
        dtype, (batch, rows, columns) = common_dtype([x], _LAPACK_DTYPES), _split(x)
        s, *sides = self._shapes(rows, columns, full_matrices, vectors)
        return [Type(dtype.real_dtype, _batched(batch, *s)), *(Type(dtype, _batched(batch, *w)) for w in sides)]

    def numpy(self, x: np.ndarray, *, full_matrices: bool, vectors: str = "lapack") -> Any:
        def factorise(x: np.ndarray) -> Any:
            if vectors == "none":
                return [np.linalg.svdvals(_finite(x))]
            u, s, adjoint = np.linalg.svd(_finite(x), full_matrices)
            return s, u, adjoint.mT.conj()

        return _each_matrix(factorise, x, *self._shapes(x.shape[-2], x.shape[-1], full_matrices, vectors))

    @staticmethod
    def _shapes(rows: int | None, columns: int | None, full: bool, vectors: str) -> list[Dimensions]:
        least = _least(rows, columns)
        sides = [] if vectors == "none" else [rows, columns]
        return [(least,), *[(size, size if full else least) for size in sides]]


class Eigh(Primitive):
    """Ascending eigenvalues, and eigenvectors in columns, of a self-adjoint matrix given by its lower triangle.

    `vectors` is as for Svd.
    """

    arity = 1
    options = ("vectors",)
    multiple_results = True

    def infer(self, x: Value, *, vectors: str = "lapack") -> list[Type]:
        dtype, (batch, size) = common_dtype([x], _LAPACK_DTYPES), _square(x)
        return [Type(dtype, _batched(batch, *[size] * rank)) for rank in ([1] if vectors == "none" else [1, 2])]

    def numpy(self, x: np.ndarray, *, vectors: str = "lapack") -> Any:
        if vectors == "none":
            return _each_matrix(lambda x: [np.linalg.eigvalsh(_finite(x))], np.tril(x), x.shape[-1:])
        factorise = np.linalg.eigh if vectors == "lapack" else lambda x: np.linalg.eigh(_finite(np.tril(x)))
        return _each_matrix(factorise, x, x.shape[-1:], x.shape[-2:])


class Eig(Primitive):
    """Complex eigenvalues in no particular order, and unless `vectors` is "none", unit eigenvectors in columns."""

    arity = 1
    attributes = ("vectors",)
    multiple_results = True

    def infer(self, x: Value, *, vectors: str) -> list[Type]:
        dtype, (batch, size) = (
            dtypes.COMPLEX[common_dtype([x], _LAPACK_DTYPES).real_dtype is dtypes.float64],
            _square(x),
        )
        return [Type(dtype, _batched(batch, *[size] * rank)) for rank in ([1] if vectors == "none" else [1, 2])]

    def numpy(self, x: np.ndarray, *, vectors: str) -> Any:
        if vectors == "none":
            return _each_matrix(lambda x: [np.linalg.eigvals(x)], x, x.shape[-1:])
        return _each_matrix(np.linalg.eig, x, x.shape[-1:], x.shape[-2:])


matmul = MatMul("MatMul", "matmul")
solve = Solve("MatrixSolve", "solve")
triangular_solve = TriangularSolve("MatrixTriangularSolve", "triangular_solve")
cholesky = Cholesky("Cholesky", "cholesky")
determinant = Determinant("MatrixDeterminant", "det")
log_determinant = LogDeterminant("LogMatrixDeterminant", "slogdet")
qr = Qr("Qr", "qr")
svd = Svd("Svd", "svd")
eigh = Eigh("SelfAdjointEigV2", "eigh")
eig = Eig("Eig", "eig")
lu = Lu("Lu", "lu")
tridiagonal_solve = TridiagonalSolve("TridiagonalSolve", "tridiagonal_solve")
