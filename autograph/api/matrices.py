"""The parts of matrices. A matrix is the last two axes of a tensor, and diagonal `k` is where `column - row == k`."""

from __future__ import annotations

import math
from typing import Any

from autograph.api.arguments import Size, at_least, axis_list, expect, expect_same_sizes, one_of, one_size, ranked
from autograph.api.elementwise import conj
from autograph.api.layout import move_axis, span
from autograph.api.reductions import reduce_sum
from autograph.runtime import ops
from autograph.tracing import arrays
from autograph.tracing.arrays import dimension, dimensions, select
from autograph.tracing.dispatch import apply
from autograph.tracing.operands import as_tensor, unify
from autograph.tracing.tensor import Tensor

_ALIGNMENTS = ("RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT")


def as_matrix(value: Any, op: str) -> Tensor:
    return ranked(value, op, "the matrix", 2)


def matrix_transpose(a: Any, name: str | None = "matrix_transpose", conjugate: bool = False) -> Tensor:
    """Swap the last two axes."""
    result = move_axis(as_matrix(a, "matrix_transpose"), -1, -2, "matrix_transpose")
    return conj(result) if conjugate else result


def adjoint(matrix: Any, name: str | None = None) -> Tensor:
    """The conjugate transpose."""
    return matrix_transpose(as_matrix(matrix, "adjoint"), conjugate=True)


def cross(a: Any, b: Any, name: str | None = None) -> Tensor:
    """The cross product of vectors of three elements along the last axis."""
    a, b = (ranked(x, "cross", "each operand", 1) for x in unify(a, b))
    for size in (dimension(a, -1), dimension(b, -1)):
        expect(size == 3, "cross", "the last axis must have size 3, not {}", size)
    return arrays.stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))], -1)


def _offsets(x: Tensor) -> Tensor:
    """The diagonal that each element lies on."""
    return arrays.arange(dimension(x, -1)) - arrays.arange(dimension(x, -2))[:, None]


def band_part(input: Any, num_lower: Any, num_upper: Any, name: str | None = None) -> Tensor:
    """Keep the main diagonal, `num_lower` below it and `num_upper` above it, and zero the rest. -1 keeps all."""
    x = as_matrix(input, "band_part")
    offsets, zero = _offsets(x), arrays.zero(x.dtype)
    for count, distance in ((num_lower, -offsets), (num_upper, offsets)):
        count = one_size(count, "number of diagonals")
        if not isinstance(count, int):
            x = select((count < 0) | (distance <= count), x, zero)
        elif count >= 0:
            x = select(distance <= count, x, zero)
    return x


def _band(k: Any, op: str) -> range:
    """The diagonals that `k` or `(lowest, highest)` names, from the highest down."""
    ends = axis_list(k)
    expect(len(ends) in (1, 2) and ends[0] <= ends[-1], op, f"`k` must be one diagonal or a rising pair, not {ends}")
    return range(ends[-1], ends[0] - 1, -1)


def _length(x: Tensor, *diagonals: int) -> Size:
    """The length of the longest of these diagonals."""
    rows, columns = dimension(x, -2) + min(max(diagonals), 0), dimension(x, -1) - max(min(diagonals), 0)
    return at_least(-at_least(-rows, -columns), 0)


def _indent(x: Tensor, k: int, band: range, align: str) -> Size:
    """Where a diagonal starts in its row of a packed band."""
    above, below = one_of(align, _ALIGNMENTS, "diag", "align").split("_")
    return _length(x, *band) - _length(x, k) if len(band) > 1 and (above if k > 0 else below) == "RIGHT" else 0


def pad_last_axis(x: Tensor, before: Size, after: Size, fill: Any = 0) -> Tensor:
    if isinstance(before, int) and isinstance(after, int) and before == after == 0:
        return x
    amounts = [[0, 0]] * (arrays.rank(x, "padding") - 1) + [[before, after]]
    return apply(ops.pad, x, arrays.integers(amounts), as_tensor(fill, x.dtype))


def diag_part(
    input: Any, name: str | None = "diag_part", k: Any = 0, padding_value: Any = 0, align: str = "RIGHT_LEFT"
) -> Tensor:
    """Diagonal `k` of a matrix. If `k` is a pair, all the diagonals between them, padded to one length."""
    x, band = as_matrix(input, "diag_part"), _band(k, "diag_part")
    if len(band) == 1:
        positions = arrays.arange(_length(x, *band))
        return apply(ops.gather, x, positions + max(-band[0], 0), positions + max(band[0], 0), axis=-2)
    rows = []
    for offset in band:
        indent = _indent(x, offset, band, align)
        rest = _length(x, *band) - _length(x, offset) - indent
        rows.append(pad_last_axis(diag_part(x, k=offset), indent, rest, padding_value))
    return arrays.stack(rows, -2)


def set_diag(input: Any, diagonal: Any, name: str | None = "set_diag", k: Any = 0, align: str = "RIGHT_LEFT") -> Tensor:
    """The matrix with new values for what `diag_part` would read."""
    x, values = unify(input, diagonal)
    x, band = as_matrix(x, "set_diag"), _band(k, "set_diag")
    wanted = [*dimensions(x, "set_diag")[:-2], *[len(band)] * (len(band) > 1), _length(x, *band)]
    expect_same_sizes("set_diag", "the shapes of the old and new diagonals", wanted, dimensions(values, "set_diag"))
    for row, offset in enumerate(band):
        length = _length(x, offset)
        line = values if len(band) == 1 else span(values[..., row, :], -1, _indent(x, offset, band, align), length)
        line = pad_last_axis(line, 0, dimension(x, -2 if offset >= 0 else -1) - length)
        x = arrays.ensure_shape(
            select(_offsets(x) == offset, line[..., None] if offset >= 0 else line[..., None, :], x), x._shape
        )
    return x


def diag(
    diagonal: Any,
    name: str | None = "diag",
    k: Any = 0,
    num_rows: Any = -1,
    num_cols: Any = -1,
    padding_value: Any = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """The matrix with these values on diagonal `k`, and `padding_value` elsewhere. It is square by default."""
    band = _band(k, "diag")
    values = ranked(diagonal, "diag", "the diagonal", min(len(band), 2))
    *batch, length = dimensions(values, "diag")
    least = [length - min(band[0], 0), length + max(band[-1], 0)]
    given = [one_size(size, "size") for size in (num_rows, num_cols)]
    is_free = [isinstance(size, int) and size == -1 for size in given]
    sizes = [at_least(*least)] * 2 if all(is_free) else [a if free else b for a, b, free in zip(least, given, is_free)]
    batch = batch[:-1] if len(band) > 1 else batch
    return set_diag(
        arrays.broadcast_to(as_tensor(padding_value, values.dtype), batch + sizes), values, k=k, align=align
    )


def tensor_diag(diagonal: Any, name: str | None = None) -> Tensor:
    """The tensor of twice the rank that has `diagonal[i]` at `[*i, *i]`, and zeros elsewhere."""
    x = ranked(diagonal, "tensor_diag", "the diagonal", 1)
    return arrays.reshape(diag(arrays.reshape(x, [-1])), dimensions(x, "tensor_diag") * 2)


def tensor_diag_part(input: Any, name: str | None = None) -> Tensor:
    """The elements at `[*i, *i]` of a tensor whose shape is some sizes, twice. It undoes `tensor_diag`."""
    sizes = dimensions(x := as_matrix(input, "tensor_diag_part"), "tensor_diag_part")
    half = sizes[: len(sizes) // 2]
    expect_same_sizes("tensor_diag_part", "the halves of the shape", half, sizes[len(half) :])
    return arrays.reshape(diag_part(arrays.reshape(x, [math.prod(half)] * 2)), half)


def trace(x: Any, name: str | None = None) -> Tensor:
    """The sum of the main diagonal."""
    return reduce_sum(diag_part(as_matrix(x, "trace")), -1)
