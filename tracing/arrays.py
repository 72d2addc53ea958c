"""The array functions that tracing itself needs, for gradients, TensorArrays and joins. Sizes here are int64."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.dtypes import DType
from autograph.runtime.errors import DTypeError
from autograph.tracing.dispatch import apply, from_array, static_value
from autograph.tracing.errors import SymbolicValueError
from autograph.tracing.messages import invalid_argument
from autograph.tracing.operands import ArrayLike, as_tensor, has_dynamic_length, holds_tensors, static, unify
from autograph.tracing.tensor import Tensor, TensorLike
from autograph.tracing.tensor_shape import TensorShape, is_measured


def cast(x: Any, dtype: Any, name: str | None = None) -> Tensor:
    """Convert to another dtype. Floats are truncated to the nearest integer of the type, and NaN becomes 0."""
    dtype = dtypes.as_dtype(dtype)
    exact = isinstance(x, TensorLike) or dtype.is_floating or dtype.is_complex or dtype is dtypes.int64
    x = as_tensor(x, hint=dtype if exact and not isinstance(x, ArrayLike) else None)
    return x if x.dtype is dtype else apply(ops.cast, x, dtype=dtype)


def integers(value: Any, role: str = "sizes") -> Tensor:
    """Sizes or positions as an int64 tensor. They may be given as any mix of Python ints and integer tensors."""
    if isinstance(value, TensorShape):
        value = value._operand()
    if type(value) is list and all(type(item) is int for item in value):
        return from_array(np.array(value, np.int64))
    if holds_tensors(value) and not has_dynamic_length(value):
        return apply(ops.pack, *[integers(item, role) for item in value], axis=0)
    if isinstance(value, (list, tuple)) and any(item is None for item in value):
        raise ValueError(f"the {role} {value} are not all known; use tf.shape(x) for those of the run")
    tensor = as_tensor(value, hint=dtypes.int64)
    if not tensor.dtype.is_integer or isinstance(value, bool):
        raise DTypeError(f"the {role} must be integers, not {'bool' if value is True else tensor.dtype.name}")
    return cast(tensor, dtypes.int64)


def one_size(value: Any, role: str) -> Any:
    """A size or a position: an int if it is known while tracing, or else an int64 scalar."""
    if type(value) is int:
        return value
    tensor = integers(value, role)
    shapes.require_rank(tensor._shape, f"the {role}", 0, 0)
    known = static_value(tensor)
    return ensure_shape(tensor, ()) if known is None else int(known)


def sizes(shape: Any) -> Tensor:
    """A shape as the vector that ops take. A scalar stands for a shape of one axis."""
    vector = integers(shape)
    return vector[None] if vector._shape == () else vector


def axis_list(axes: Any) -> list[int]:
    """One axis or several, as Python ints."""
    found = [axes] if type(axes) is int else np.ravel(static(axes, "axis")).tolist()
    if not all(type(axis) is int for axis in found):
        raise TypeError(f"an axis must be an integer, not {axes!r}")
    return found


def rank(x: TensorLike, user: str) -> int:
    """The rank, for code that cannot be written without it."""
    if x._shape is None:
        raise SymbolicValueError(f"{user} needs a tensor of known rank. Fix: state its shape with tf.ensure_shape.")
    return len(x._shape)


def shape(x: Any) -> Tensor:
    x = x if isinstance(x, TensorLike) else as_tensor(x)
    if shapes.is_static(x._shape):
        return from_array(np.array(x._shape, np.int64))
    return apply(ops.shape, x._as_tensor())


def dimension(x: TensorLike, axis: int) -> Any:
    """The size of an axis: an int if it is known, or else a scalar tensor."""
    size = None if x._shape is None else x._shape[shapes.normalize_axis(axis, len(x._shape))]
    return shape(x)[axis] if size is None else size


def dimensions(x: TensorLike, user: str = "this op") -> list[Any]:
    """The size of each axis: an int if it is known, or else a scalar tensor."""
    return [dimension(x, axis) for axis in range(rank(x, user))]


def size(x: TensorLike) -> Any:
    """The number of elements: an int if it is known, or else a scalar tensor."""
    known = shapes.size(x._shape)
    return reduce(ops.reduce_prod, shape(x)) if known is None else known


def ensure_shape(x: Any, shape: Any, name: str | None = None) -> Tensor:
    """The tensor, with more of its shape known. The run checks it."""
    x, stated = as_tensor(x), TensorShape(shape)
    wanted = stated._sizes
    if stated._measures or is_measured(stated):  # No type can hold a size of the run's.
        x.shape.assert_is_compatible_with(stated)
    return x if shapes.covers(wanted, x._shape) else apply(ops.ensure_shape, x, shape=wanted)


def reshape(tensor: Any, shape: Any, name: str | None = None) -> Tensor:
    """The same elements in another shape, of which one size may be -1."""
    return apply(ops.reshape, as_tensor(tensor), sizes(shape))


def broadcast_to(input: Any, shape: Any, name: str | None = None) -> Tensor:
    """Repeat along new leading axes and axes of size 1, to reach a shape."""
    return apply(ops.broadcast_to, as_tensor(input), sizes(shape))


def broadcast_like(x: Tensor, model: TensorLike) -> Tensor:
    return x if shapes.is_static(x._shape) and x._shape == model._shape else broadcast_to(x, shape(model))


def epsilon(dtype: DType) -> float:
    """The distance from 1 to the next number of a floating or complex type."""
    return float(np.finfo(dtype.dtype).eps)


def zero(dtype: DType) -> Tensor:
    return from_array(ops.primitive.zeros((), dtype))


def zeros(shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    """A tensor of zeros."""
    return broadcast_to(zero(dtypes.as_dtype(dtype)), shape)


def zeros_like(input: Any, dtype: Any = None, name: str | None = None) -> Tensor:
    """Zeros in the shape of `input`, and in its dtype unless another is given."""
    x = as_tensor(input)
    return zeros(shape(x), x.dtype if dtype is None else dtype)


def arange(limit: Any) -> Tensor:
    """The int64 positions below `limit`."""
    return apply(ops.arange, integers(0), integers(limit), integers(1))


def transpose(x: Tensor, perm: Sequence[int] | None = None) -> Tensor:
    return apply(ops.transpose, x, perm=None if perm is None else tuple(perm))


def expand_dims(input: Any, axis: Any, name: str | None = None) -> Tensor:
    """Insert an axis of size 1."""
    x, (axis,) = as_tensor(input), axis_list(axis)
    if x._shape is not None:
        shapes.normalize_axis(axis, len(x._shape) + 1)
    return x[along(axis, None)]


def along(axis: int, key: Any) -> tuple[Any, ...]:
    """The subscript that applies `key` to one axis, whatever the rank."""
    return (*[slice(None)] * axis, key) if axis >= 0 else (..., key, *[slice(None)] * (-axis - 1))


def shifted(x: Tensor, places: int, axis: int) -> Tensor:
    """Move the elements towards the end of an axis, or back, and fill the gap with zeros."""
    if not places:
        return x
    amounts = [[0, 0]] * rank(x, "a shift")
    amounts[axis] = [max(places, 0), max(-places, 0)]
    padded = apply(ops.pad, x, integers(amounts), zero(x.dtype))
    return padded[along(axis, slice(-places) if places > 0 else slice(-places, None))]


def stack(values: Sequence[Any], axis: int = 0) -> Tensor:
    return apply(ops.pack, *unify(*values), axis=axis)


def concat(values: Sequence[Any], axis: int = 0) -> Tensor:
    return apply(ops.concat, *unify(*values), axis=axis)


def select(condition: Any, x: Any, y: Any) -> Tensor:
    return apply(ops.select, as_tensor(condition), *unify(x, y))


def reduce(op: ops.Reduction, x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    axes = None if axis is None else tuple(axis_list(axis))
    return apply(op, as_tensor(x), axes=axes, keepdims=bool(keepdims))


def require(holds: Any, message: str, *data: Any) -> None:
    """Raise InvalidArgumentError, now or in the run, unless a scalar is true. `data` fill the message's `{}`."""
    if holds is not True:
        apply(ops.check, as_tensor(holds), *map(as_tensor, data), error=invalid_argument(message, len(data)))
