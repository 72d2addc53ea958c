"""Matrices that are zero but for three diagonals."""

from __future__ import annotations

from typing import Any

from autograph.api.arguments import expect, one_of, ranked
from autograph.api.elementwise import conj
from autograph.api.matrices import as_matrix, diag_part, matrix_transpose, pad_last_axis
from autograph.api.stepwise import apply_stepwise
from autograph.runtime import ops
from autograph.tracing import arrays
from autograph.tracing.arrays import dimension, shifted
from autograph.tracing.operands import unify
from autograph.tracing.tensor import Tensor


def _operands(op: str, diagonals: Any, rhs: Any, form: str) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The lower, main and upper diagonals, each with an element for every row; and the right side."""
    if one_of(form, ("compact", "sequence", "matrix"), op, "diagonals_format") == "sequence":
        if not isinstance(diagonals, (list, tuple)) or len(diagonals) != 3:
            raise ValueError(f"{op}: a sequence of diagonals must be a list or a tuple of three")
        upper, main, lower, b = (ranked(x, op, "each operand", 1) for x in unify(*diagonals, rhs))
    else:
        x, b = unify(diagonals, rhs)
        rows, columns = dimension(x := as_matrix(x, op), -2), dimension(x, -1)
        wanted = 3 if form == "compact" else columns
        expect(rows == wanted, op, "the diagonals must have {} rows, not {}", wanted, rows)
        upper, main, lower = (x[..., 1 - k, :] if form == "compact" else diag_part(x, k=k) for k in (1, 0, -1))
    size = dimension(main, -1)
    above, below = (size - dimension(x, -1) for x in (upper, lower))
    for lack in (above, below):
        expect((lack >= 0) & (lack <= 1), op, "an outer diagonal must have {} elements, or one fewer", size)
    lower, upper = pad_last_axis(lower, below, 0), pad_last_axis(upper, 0, above)
    return arrays.ensure_shape(lower, main._shape), main, arrays.ensure_shape(upper, main._shape), b


def tridiagonal_solve(
    diagonals: Any,
    rhs: Any,
    diagonals_format: str = "compact",
    transpose_rhs: bool = False,
    conjugate_rhs: bool = False,
    name: str | None = None,
    partial_pivoting: bool = True,
    perturb_singular: bool = False,
) -> Tensor:
    """The `x` for which `matrix @ x == rhs`, where `rhs` is a vector or a matrix. It always pivots.

    The diagonals are the upper, main and lower ones: as rows ("compact"), as a "sequence", or in a "matrix". The upper
    one's last element and the lower one's first are not read. A singular matrix gives infinities or NaN.
    """
    if perturb_singular:
        raise NotImplementedError(
            "tridiagonal_solve: perturb_singular is not offered; add to the main diagonal instead"
        )
    lower, main, upper, b = _operands("tridiagonal_solve", diagonals, rhs, diagonals_format)
    is_vector = b._rank is not None and b._rank == main._rank
    sides = b[..., None] if is_vector else matrix_transpose(b) if transpose_rhs else b
    sides = conj(sides) if conjugate_rhs else sides
    x = apply_stepwise(ops.tridiagonal_solve, dimension(main, -1), lower, main, upper, sides)
    return x[..., 0] if is_vector else x


def tridiagonal_matmul(diagonals: Any, rhs: Any, diagonals_format: str = "compact", name: str | None = None) -> Tensor:
    """`matrix @ rhs`, for diagonals that are given as for `tridiagonal_solve`."""
    lower, main, upper, b = _operands("tridiagonal_matmul", diagonals, rhs, diagonals_format)
    size, rows = dimension(main, -1), dimension(b := as_matrix(b, "tridiagonal_matmul"), -2)
    expect(size == rows, "tridiagonal_matmul", "{} columns meet {} rows", size, rows)
    places = arrays.arange(size)
    lower, upper = arrays.select(places > 0, lower, 0), arrays.select(places < size - 1, upper, 0)
    return lower[..., None] * shifted(b, 1, -2) + main[..., None] * b + upper[..., None] * shifted(b, -1, -2)
