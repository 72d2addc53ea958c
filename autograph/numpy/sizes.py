"""Sizes, shapes and axes. A size is an int if it is known while tracing, and otherwise an int64 scalar tensor."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from autograph.numpy.errors import require
from autograph.numpy.operands import constant, tensor
from autograph.runtime import dtypes, ops, shapes
from autograph.tracing import arrays
from autograph.tracing.context import is_tracing
from autograph.tracing.dispatch import apply, static_value
from autograph.tracing.operands import static
from autograph.tracing.tensor import Tensor, TensorLike
from autograph.tracing.weak import weak

Size = Any


def rank(x: Tensor) -> int:
    return arrays.rank(x, "a NumPy function")


def size_of(x: Tensor, axis: int) -> Size:
    return arrays.dimension(x, axis)


def shape_of(x: Tensor) -> list[Size]:
    if shapes.is_static(x._shape):
        return list(x._shape)
    rank(x)
    measured = apply(ops.shape, x)
    return [measured[axis] if size is None else size for axis, size in enumerate(x._shape or ())]


def product(sizes: Iterable[Size]) -> Size:
    factors = [size for size in sizes if isinstance(size, Tensor) or size != 1]
    return functools.reduce(operator.mul, factors) if factors else 1


def count_of(x: Tensor, axes: Sequence[int] | None = None) -> Size:
    """The number of elements, in all or along some axes."""
    return product(shape_of(x) if axes is None else [size_of(x, axis) for axis in axes])


def as_size(value: Any) -> Size:
    """An argument that NumPy takes as an integer: a size, a count, a shift. It may be negative."""
    if not isinstance(value, TensorLike):
        return operator.index(value)
    if value._shape != () or not value.dtype.is_integer:
        raise TypeError(f"a {value.dtype.name} value of shape {value._shape} cannot be interpreted as an integer")
    number = tensor(value, dtypes.int64)
    known = static_value(number)
    return number if known is None else int(known)


def as_shape(value: Any) -> list[Size]:
    """An argument that is one size or a sequence of them."""
    is_sequence = value._shape != () if isinstance(value, TensorLike) else np.iterable(value)
    return [as_size(size) for size in value] if is_sequence else [as_size(value)]


def size_tensor(size: Size) -> Tensor:
    return size if isinstance(size, Tensor) else constant(size, dtypes.int64)


def least(a: Size, b: Size) -> Size:
    is_known = not (isinstance(a, Tensor) or isinstance(b, Tensor))
    return min(a, b) if is_known else apply(ops.minimum, size_tensor(a), size_tensor(b))


def greatest(a: Size, b: Size) -> Size:
    is_known = not (isinstance(a, Tensor) or isinstance(b, Tensor))
    return max(a, b) if is_known else apply(ops.maximum, size_tensor(a), size_tensor(b))


def require_equal(a: Size, b: Size, message: str, kind: type[Exception] = ValueError) -> None:
    """Raise unless two sizes agree. They fill the message's two `{}`."""
    require(a is b or a == b, kind, message, a, b)


def every(conditions: Iterable[Any]) -> Any:
    """Whether some comparisons of sizes all hold: a bool, unless that takes the run to tell."""
    listed = list(conditions)
    if not all(each for each in listed if not isinstance(each, Tensor)):
        return False
    unknown = [each for each in listed if isinstance(each, Tensor)]
    return functools.reduce(operator.and_, unknown) if unknown else True


def have_same_shape(a: Tensor, b: Tensor) -> Any:
    return rank(a) == rank(b) and every(map(operator.eq, shape_of(a), shape_of(b)))


def require_same_shape(a: Tensor, b: Tensor, message: str, kind: type[Exception] = ValueError) -> None:
    require(have_same_shape(a, b), kind, message)


def as_python(x: Tensor) -> Any:
    """A scalar as a Python number, now or at run time."""
    return weak(x) if is_tracing() else x.numpy().item()


def as_axis(axis: Any, ndim: int) -> int:
    """One axis, counted from the front. It must be known while tracing."""
    return normalize_axis_index(operator.index(static(axis, "axis")), ndim)


def as_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    """One axis, several, or None for all, counted from the front."""
    return tuple(range(ndim)) if axis is None else normalize_axis_tuple(static(axis, "axis"), ndim)


def reshape(x: Tensor, shape: Sequence[Size]) -> Tensor:
    return x if _has_shape(x, shape) else arrays.reshape(x, list(shape))


def broadcast_to(x: Tensor, shape: Sequence[Size]) -> Tensor:
    return x if _has_shape(x, shape) else arrays.broadcast_to(x, list(shape))


def without_leading_ones(x: Tensor, ndim: int) -> Tensor:
    """The tensor with at most so many axes. The others must have size 1."""
    if rank(x) <= ndim:
        return x
    require_equal(count_of(x, range(rank(x) - ndim)), 1, "could not broadcast: leading axes hold {} items, not {}")
    return x[(0,) * (rank(x) - ndim)]


def stretch(x: Tensor, shape: Sequence[Size]) -> Tensor:
    """The broadcasting that an assignment does."""
    return broadcast_to(without_leading_ones(x, len(shape)), shape)


def _has_shape(x: Tensor, shape: Sequence[Size]) -> bool:
    return all(type(size) is int for size in shape) and x._shape == tuple(shape)


def ravel(x: Tensor) -> Tensor:
    return x if rank(x) == 1 else arrays.reshape(x, [-1])


def transpose(x: Tensor, order: Sequence[int]) -> Tensor:
    return x if list(order) == sorted(order) else arrays.transpose(x, order)


def move_axis(x: Tensor, source: int, destination: int) -> Tensor:
    order = list(range(rank(x)))
    moved = order.pop(source)
    order.insert(destination % rank(x), moved)
    return transpose(x, order)


def with_rank(x: Tensor, ndim: int) -> Tensor:
    """The tensor with leading axes of size 1, so that it has at least so many."""
    return x if rank(x) >= ndim else x[(None,) * (ndim - rank(x))]


def along_axis(x: Tensor, axis: Any) -> tuple[Tensor, int]:
    """The tensor and the axis for a function that takes None to mean the flattened array."""
    return (ravel(x), 0) if axis is None else (x, as_axis(axis, rank(x)))


def broadcast_shapes(*given: Sequence[Size], kind: type[Exception] = ValueError) -> list[Size]:
    """The shape to which several broadcast."""
    ndim = max(map(len, given), default=0)
    columns = zip(*[[1] * (ndim - len(shape)) + list(shape) for shape in given])
    return [functools.reduce(functools.partial(_broadcast_size, kind), column) for column in columns]


def _broadcast_size(kind: type[Exception], a: Size, b: Size) -> Size:
    if isinstance(a, Tensor) and not isinstance(b, Tensor):
        a, b = b, a
    if a is b or (not isinstance(a, Tensor) and a == 1):
        return b
    fits = (a == b) | (a == 1) | (b == 1)
    require(fits, kind, "operands could not be broadcast together: sizes {} and {} differ", a, b)
    return arrays.select(a == 1, b, a) if isinstance(a, Tensor) else a


def broadcast(*tensors: Tensor) -> list[Tensor]:
    """The tensors in one shape."""
    if len(tensors) == 1:
        return list(tensors)
    shape = broadcast_shapes(*map(shape_of, tensors))
    return [broadcast_to(x, shape) for x in tensors]
