"""Static shapes: tuples whose unknown dimensions are None, or None for an unknown rank."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, TypeGuard

from autograph.runtime.errors import ShapeError

Dimensions = tuple[int | None, ...]
Shape = Dimensions | None

MAX_RANK = 32  # NumPy's limit for broadcasting.


def describe(shape: Sequence[Any] | None) -> str:
    return "<unknown>" if shape is None else str(tuple(shape))


def is_static(shape: Shape) -> TypeGuard[tuple[int, ...]]:
    return shape is not None and None not in shape


def size(shape: Shape) -> int | None:
    """The number of elements, if it is known."""
    if is_static(shape):
        return math.prod(shape)
    return 0 if shape is not None and 0 in shape else None


def compatible(first: Shape, second: Shape) -> bool:
    """Whether some tensor could have both shapes."""
    if first is None or second is None:
        return True
    return len(first) == len(second) and all(a is None or b is None or a == b for a, b in zip(first, second))


def covers(general: Shape, specific: Shape) -> bool:
    """Whether every tensor of shape `specific` also has shape `general`."""
    return join(general, specific) == general


def join(first: Shape, second: Shape) -> Shape:
    """What is known of a tensor that has one shape or the other."""
    if first is None or second is None or len(first) != len(second):
        return None
    return tuple(a if a == b else None for a, b in zip(first, second))


def merge(first: Shape, second: Shape) -> Shape:
    """What is known of a tensor that must have both shapes."""
    if not compatible(first, second):
        raise ShapeError(f"shapes {describe(first)} and {describe(second)} must be equal")
    if first is None or second is None:
        return second if first is None else first
    return tuple(b if a is None else a for a, b in zip(first, second))


def broadcast(*shapes: Shape) -> Shape:
    known = [shape for shape in shapes if shape is not None]
    if len(known) < len(shapes):
        return None
    result: list[int | None] = []
    for axis in range(-max(map(len, known), default=0), 0):
        sizes = {shape[axis] for shape in known if len(shape) >= -axis} - {1}
        if len(sizes - {None}) > 1:
            raise ShapeError(f"shapes {' and '.join(map(describe, shapes))} cannot be broadcast together")
        result.append(next(iter(sizes - {None} or sizes or {1})))
    return tuple(result)


def normalize_axis(axis: int, rank: int) -> int:
    """Count an axis from the front."""
    if not -rank <= axis < rank:
        raise ShapeError(f"axis {axis} is out of range for a tensor of rank {rank}")
    return axis % rank


def normalize_axes(axes: Iterable[int] | None, rank: int) -> tuple[int, ...]:
    """Sorted, distinct axes counted from the front. None means all."""
    if axes is None:
        return tuple(range(rank))
    result = sorted(normalize_axis(axis, rank) for axis in axes)
    if len(set(result)) < len(result):
        raise ShapeError(f"axes {tuple(axes)} name an axis twice")
    return tuple(result)


def replace_axis(shape: tuple[Any, ...], axis: int, *sizes: Any) -> tuple[Any, ...]:
    """Put any number of entries in the place of one."""
    axis = normalize_axis(axis, len(shape))
    return shape[:axis] + sizes + shape[axis + 1 :]


def require_rank(shape: Shape, role: str, least: int, most: int = MAX_RANK) -> None:
    if shape is not None and not least <= len(shape) <= most:
        wanted = least if least == most else f"at least {least}" if len(shape) < least else f"at most {most}"
        raise ShapeError(f"{role} must have rank {wanted}, but has shape {describe(shape)}")
