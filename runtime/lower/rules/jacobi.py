"""Eigenvalues and singular values of small real matrices, by Jacobi's method, with one matrix in each lane.

Each step rotates two rows and two columns so that two elements off the diagonal vanish. All matrices take the same
steps, and one that has converged is rotated by nothing, so its result does not depend on the others.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from autograph.runtime import dtypes, ops
from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Array
from autograph.runtime.loops.scalar import INDEX, Expression, fast, select
from autograph.runtime.lower.lazy_tensor import LazyTensor
from autograph.runtime.lower.lowering import Lowering, lowers
from autograph.runtime.lower.rules.groups import VECTOR_BYTES, Group, groups
from autograph.runtime.lower.rules.linalg import transposed

_MOST_SWEEPS = 40  # Convergence is quadratic, and takes fewer than ten.
_LARGEST_ALONE = 8  # Beyond this, LAPACK is quicker unless the lanes are filled.
_sqrt = scalar.maths("sqrt")


class _Rotation(NamedTuple):
    cosine: Expression
    sine: Expression

    def __call__(self, x: Expression, y: Expression) -> tuple[Expression, Expression]:
        cosine, sine = self
        return fast(fast(cosine * x) + fast(sine * y)), fast(fast(cosine * y) - fast(sine * x))


def _has_loop_form(code: Lowering, x: LazyTensor, vectors: str) -> bool:
    *batch, rows, columns = (math.inf if size.value is None else size.value for size in x.shape)
    largest = ops.LARGEST_ROTATED if math.prod(batch) >= _LARGEST_ALONE else _LARGEST_ALONE
    fits = min(rows, columns) > 0 and max(rows, columns) <= largest
    return fits and vectors != "lapack" and x.dtype.is_floating and code.backend.sees_host_memory


@lowers(ops.eigh)
def eigh(code: Lowering, x: LazyTensor, *, vectors: str = "lapack") -> Any:
    if not _has_loop_form(code, x, vectors):
        return NotImplemented
    whole = x.moved(x.shape, lambda at: [*at[:-2], scalar.maximum(*at[-2:]), scalar.minimum(*at[-2:])])
    return _diagonalise(code, whole, is_symmetric=True, has_vectors=vectors == "any")


@lowers(ops.svd)
def svd(code: Lowering, x: LazyTensor, *, full_matrices: bool, vectors: str = "lapack") -> Any:
    rows, columns = x.shape[-2:]
    if not _has_loop_form(code, x, vectors) or (full_matrices and rows is not columns):
        return NotImplemented
    is_wide = rows.value < columns.value
    values, *sides = _diagonalise(code, transposed(code, x) if is_wide else x, False, vectors == "any")
    return [values, *(sides[::-1] if is_wide else sides)]


def _diagonalise(code: Lowering, x: LazyTensor, is_symmetric: bool, has_vectors: bool) -> list[LazyTensor]:
    """The values in order; and the left vectors, and the right ones if they differ. The matrix is not wide."""
    *batch, rows, columns = x.shape
    heights = ([rows] if is_symmetric else [rows, columns]) if has_vectors else []
    values = code.allocate(x.dtype, (*batch, columns))
    results = [code.allocate(x.dtype, (*batch, height, columns)) for height in heights]
    with groups(code, tuple(batch), 2 * VECTOR_BYTES // x.dtype.size) as group:
        work, scale = _normalised(code, x, group)
        sides = [code.allocate(x.dtype, (height, height, group.width)) for height in heights]  # A vector in each row.
        for side in sides:
            with code.nest(side.shape) as at:
                code.store(side[at], scalar.cast(scalar.equal(*at[:2]), x.dtype))
        if rows is not columns:
            _triangulate(code, work, sides[:1])
        _converge(code, work, sides, is_symmetric)
        with code.loop(columns, serial=True) as i, code.loop(group.size) as lane:

            def key(k: Expression, lane: Expression = lane) -> Expression:
                return work[k, k, lane] if is_symmetric else -abs(work[k, k, lane])

            place, item = _rank(code, key, i, columns), group.item(lane)
            value, unit = code.let(work[i, i, lane]), code.let(scale[lane])
            code.store(values[[*item, place]], (value if is_symmetric else abs(value)) * unit)
            for side, result in zip(sides, results):
                # The matrix was not finite if its scale is NaN. A singular value's sign goes to its right vector.
                one = unit / unit
                sign = code.let(one if side is sides[0] else select(value < 0, -one, one))
                with code.loop(side.shape[0]) as k:
                    code.store(result[[*item, k, place]], side[i, k, lane] * sign)
    return [LazyTensor.view(array) for array in (values, *results)]


def _rank(code: Lowering, key: Callable[[Expression], Expression], i: Expression, count: Expression) -> Expression:
    """Where a stable sort would put item `i`."""

    def precedes(k: Expression) -> Expression:
        return (key(k) < key(i)) | ((key(k) <= key(i)) & (k < i))

    return code.let(code.reduce("add", (count,), lambda at: scalar.cast(precedes(at[0]), INDEX), INDEX), "place")


def _normalised(code: Lowering, x: LazyTensor, group: Group) -> tuple[Array, Array]:
    """A group's matrices, each over a power of two that brings it near 1; and those. Zeros and NaN if not finite."""
    shape, dtype, limits = x.shape[-2:], x.dtype, np.finfo(x.dtype.dtype)
    work, scale = code.allocate(dtype, (*shape, group.width)), code.allocate(dtype, (group.width,))
    if group.size is not group.width:
        with code.if_(group.size < group.width), code.nest(work.shape) as at:
            code.store(work[at], 0)
    with code.nest(shape) as at, code.loop(group.size) as lane:
        code.store(work[[*at, lane]], x[[*group.item(lane), *at]])
    with code.loop(group.width) as lane:
        largest = code.reduce("max", shape, lambda at: abs(work[[*at, lane]]), dtype)
        bits = scalar.bitcast(scalar.maximum(largest, limits.tiny), dtypes.int64 if dtype.size == 8 else dtypes.int32)
        power = code.let(scalar.bitcast(bits & (-1 << limits.nmant), dtype))
        code.store(scale[lane], select(abs(power) < math.inf, power, math.nan))
    with code.nest(work.shape) as at:
        code.store(work[at], select(scale[at[-1]] > 0, work[at] / scale[at[-1]], 0))
    return work, scale


def _rotate(code: Lowering, rotation: _Rotation, count: Expression, pair: Callable[[Expression], Any]) -> None:
    with code.loop(count) as k:
        for place, value in zip(pair(k), rotation(*map(code.let, pair(k)))):
            code.store(place, value)


def _rotate_rows(code: Lowering, rotation: _Rotation, x: Array, p: Expression, q: Expression, lane: Expression) -> None:
    _rotate(code, rotation, x.shape[1], lambda k: (x[p, k, lane], x[q, k, lane]))


def _towards(code: Lowering, x: Expression, y: Expression, is_needed: Expression = scalar.TRUE) -> _Rotation:
    """The rotation that makes `y` vanish. There is none if both are too small to square."""
    limits, x, y = np.finfo(x.dtype.dtype), code.let(x), code.let(y)
    square = code.let(x * x + y * y)
    is_needed = code.let(is_needed & (square > limits.tiny / limits.eps))
    length = code.let(_sqrt(square))
    return _Rotation(code.let(select(is_needed, x / length, 1)), code.let(select(is_needed, y / length, 0)))


def _triangulate(code: Lowering, work: Array, left: list[Array]) -> None:
    """Givens' QR factorisation, which leaves only a square to work on."""
    rows, columns, width = work.shape
    with code.loop(columns, serial=True) as p, code.loop(rows - p - 1, serial=True) as below, code.loop(width) as lane:
        q = p + below + 1
        rotation = _towards(code, work[p, p, lane], work[q, p, lane])
        for array in (work, *left):
            _rotate_rows(code, rotation, array, p, q, lane)
        code.store(work[q, p, lane], 0)


def _converge(code: Lowering, work: Array, sides: list[Array], is_symmetric: bool) -> None:
    _, size, width = work.shape
    moved, sweeps = code.allocate(work.dtype, (width,)), code.register(INDEX, _MOST_SWEEPS)
    with code.while_(sweeps > 0):
        with code.loop(width) as lane:
            code.store(moved[lane], 0)
        with code.loop(size - 1, serial=True) as p, code.loop(size - p - 1, serial=True) as beyond:  # noqa: SIM117
            with code.loop(width) as lane:
                is_rotated = _step(code, work, sides, p, p + beyond + 1, lane, is_symmetric)
                code.store(moved[lane], select(is_rotated, 1, moved[lane]))
        code.store(sweeps, select(code.reduce("add", (width,), moved.__getitem__, work.dtype) > 0, sweeps - 1, 0))


def _step(
    code: Lowering, work: Array, sides: list[Array], p: Expression, q: Expression, lane: Expression, is_symmetric: bool
) -> Expression:
    """Diagonalise the 2 x 2 matrix in rows and columns `p` and `q`. Gives whether that took a rotation."""
    corners = [work[row, column, lane] for row in (p, q) for column in (p, q)]
    a, b, c, d = map(code.let, corners)
    epsilon = float(np.finfo(work.dtype.dtype).eps)
    is_needed = code.let(abs(b) + abs(c) > (abs(a) + abs(d) + epsilon) * (epsilon / 4))
    if not is_symmetric:  # One more rotation of the rows makes it so.
        balance = _towards(code, a + d, c - b, is_needed)
        a, b, d = map(code.let, (balance(a, c)[0], *balance(b, d)))
    gap = code.let((a - d) * 0.5)
    root = code.let(_sqrt(gap * gap + b * b))
    tangent = code.let(select(is_needed & (root > epsilon**2 / 64), b / (gap + select(gap < 0, -root, root)), 0))
    cosine = code.let(1 / _sqrt(tangent * tangent + 1))
    right = _Rotation(cosine, code.let(tangent * cosine))
    left = right if is_symmetric else _Rotation(*map(code.let, _Rotation(right.cosine, -right.sine)(*balance)))
    _rotate_rows(code, left, work, p, q, lane)
    _rotate(code, right, work.shape[1], lambda k: (work[k, p, lane], work[k, q, lane]))
    zero = scalar.constant(0, work.dtype)
    for corner, value in zip(corners, (a + tangent * b, zero, zero, d - tangent * b)):
        code.store(corner, value)
    for side, rotation in zip(sides, (left, right)):
        _rotate_rows(code, rotation, side, p, q, lane)
    return is_needed
