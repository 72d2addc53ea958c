"""Cutting, joining and picking along one axis, with positions that the caller knows to be good."""

from __future__ import annotations

from collections.abc import Sequence

from autograph.numpy import sizes
from autograph.numpy.operands import cast, constant
from autograph.numpy.sizes import Size, rank
from autograph.runtime import dtypes, ops
from autograph.runtime.dtypes import DType
from autograph.tracing import arrays
from autograph.tracing.dispatch import apply
from autograph.tracing.tensor import Tensor


def part(x: Tensor, start: Size = None, stop: Size = None, axis: int = -1) -> Tensor:
    return x[arrays.along(axis, slice(start, stop))]


def reverse(x: Tensor, axis: int = -1) -> Tensor:
    return x[arrays.along(axis, slice(None, None, -1))]


def join(parts: Sequence[Tensor], axis: int = -1) -> Tensor:
    return parts[0] if len(parts) == 1 else apply(ops.concat, *parts, axis=axis % rank(parts[0]))


def pick(x: Tensor, positions: Tensor, axis: int = -1) -> Tensor:
    """The slices at some positions."""
    return apply(ops.gather, x, positions, axis=axis % rank(x))


def pick_in_rows(x: Tensor, positions: Tensor) -> Tensor:
    """From each row, the elements at the same row of `positions`."""
    return apply(ops.gather, x, *grid(sizes.shape_of(x))[:-1], positions, axis=0)


def on_axis(vector: Tensor, axis: int, ndim: int) -> Tensor:
    """A vector that broadcasts along one of so many axes."""
    return vector if ndim == 1 else vector[tuple(slice(None) if each == axis % ndim else None for each in range(ndim))]


def grid(shape: Sequence[Size]) -> list[Tensor]:
    """For each axis, the positions along it."""
    return [on_axis(arrays.arange(size), axis, len(shape)) for axis, size in enumerate(shape)]


def resized(x: Tensor, size: Size, axis: int = -1) -> list[Size]:
    """The shape of a tensor, with another size on one axis."""
    shape = sizes.shape_of(x)
    shape[axis] = size
    return shape


def padded(x: Tensor, before: Size, after: Size, axis: int = -1, filling: float = 0) -> Tensor:
    amounts = [[before, after] if each == axis % rank(x) else [0, 0] for each in range(rank(x))]
    return apply(ops.pad, x, arrays.integers(amounts), constant(filling, x.dtype))


def as_rows(x: Tensor, axes: Sequence[int]) -> Tensor:
    """The tensor with some axes made into one, which comes last."""
    kept = [axis for axis in range(rank(x)) if axis not in axes]
    moved = sizes.transpose(x, [*kept, *sorted(axes)])
    if len(axes) == 1:
        return moved
    return sizes.reshape(moved, [*sizes.shape_of(moved)[: len(kept)], sizes.count_of(x, axes)])


def number(size: Size, dtype: DType = dtypes.float64) -> Tensor:
    """A size as a tensor, for arithmetic."""
    return cast(sizes.size_tensor(size), dtype)
