"""Ops that make tensors, measure them, or rearrange their elements."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from autograph.runtime import dtypes, errors, shapes
from autograph.runtime.dtypes import DType
from autograph.runtime.errors import ShapeError
from autograph.runtime.graph import Node, Type, Value
from autograph.runtime.ops.partial import known_integers, static_value
from autograph.runtime.ops.primitive import Primitive, common_dtype, require_integers, zeros
from autograph.runtime.shapes import Shape, describe


def requested_shape(shape: Value, least: int = 0) -> Shape:
    """What is known of the shape whose sizes an operand holds."""
    require_integers(shape, "the sizes", rank=1)
    sizes = known_integers(shape)
    if any(size is not None and size < least for size in sizes or ()):
        raise ShapeError(f"shape {describe(sizes)} has a negative size")
    return sizes


class _Infallible(Primitive):
    """An op that cannot fail once its operand's rank is known."""

    def can_fail(self, node: Node) -> bool:
        return node.inputs[0].shape is None if node.inputs else False


class Constant(_Infallible):
    """The array in the attr `value`."""

    arity = 0
    attributes = ("value",)

    def infer(self, *, value: np.ndarray) -> Type:
        return Type(dtypes.FROM_NUMPY[value.dtype], value.shape)

    def run(self, arrays: Any, attrs: dict[str, Any]) -> list[np.ndarray]:
        return [attrs["value"]]


class ShapeOf(Primitive):
    """The sizes of a tensor, as an int64 vector."""

    arity = 1

    def infer(self, x: Value) -> Type:
        return Type(dtypes.int64, (None if x.shape is None else len(x.shape),))

    def numpy(self, x: np.ndarray) -> Any:
        return x.shape

    def can_fail(self, node: Node) -> bool:
        return False


class EnsureShape(Primitive):
    """The operand, after a check that it has a shape."""

    arity = 1
    attributes = ("shape",)

    def infer(self, x: Value, *, shape: Shape) -> Type:
        return Type(x.dtype, shapes.merge(x.shape, shape))

    def numpy(self, x: np.ndarray, *, shape: Shape) -> Any:
        return x


class Reshape(Primitive):
    """Give the same elements another shape. One size may be -1, which stands for whatever keeps their number.

    Beside a size of 0 anything would, so the sizes of 0 are then left out on both sides, as in TensorFlow.
    """

    arity = 2
    sized_by = (1,)

    def infer(self, x: Value, shape: Value) -> Type:
        sizes, count = requested_shape(shape, least=-1), shapes.size(x.shape)
        if sizes is None:
            return Type(x.dtype, None)
        rest = shapes.size(tuple(size for size in sizes if size != -1))
        free = sizes.count(-1)
        fits = free <= 1
        if fits and count is not None and rest is not None:
            fits = count % rest == 0 if free and rest else count == rest or None in sizes
        if not fits:
            raise ShapeError(f"a tensor of shape {describe(x.shape)} cannot be reshaped to {describe(sizes)}")
        missing = count // rest if count is not None and rest else None
        if free and rest == 0 and shapes.is_static(x.shape) and shapes.is_static(sizes):
            missing = _beside_zero(x.shape, sizes)
        return Type(x.dtype, tuple(missing if size == -1 else size for size in sizes))

    def numpy(self, x: np.ndarray, shape: np.ndarray) -> Any:
        sizes = shape.tolist()
        return x.reshape([_beside_zero(x.shape, sizes) if size == -1 and 0 in sizes else size for size in sizes])


def _beside_zero(old: Any, new: Any) -> int:
    return math.prod(size for size in old if size > 0) // math.prod(size for size in new if size > 0)


class Resize(Primitive):
    """Cut a tensor along its first axis, or extend it with zeros. Any shape may become empty, and the reverse.

    Machine code does this in place and doubles the capacity, so growing by one row at a time takes linear time.
    """

    arity = 2
    sized_by = (1,)

    def infer(self, x: Value, shape: Value) -> Type:
        sizes = requested_shape(shape)
        shapes.require_rank(sizes, "the result", 1)
        shapes.require_rank(x.shape, "the operand", 1)
        if x.shape and sizes and shapes.size(x.shape) and shapes.size(sizes) and x.shape[1:] != sizes[1:]:
            raise ShapeError(f"an item of shape {describe(sizes[1:])} cannot join items of shape {x.shape[1:]}")
        return Type(x.dtype, sizes)

    def numpy(self, x: np.ndarray, shape: np.ndarray) -> Any:
        sizes = shape.tolist()
        count = math.prod(sizes)
        if count <= x.size:
            return x.reshape(-1)[:count].reshape(sizes)
        return np.concatenate([x.reshape(-1), zeros([count - x.size], dtypes.FROM_NUMPY[x.dtype])]).reshape(sizes)


class BroadcastTo(Primitive):
    """Repeat a tensor, by NumPy's rules of broadcasting, until it has a shape."""

    arity = 2
    sized_by = (1,)

    def infer(self, x: Value, shape: Value) -> Type:
        sizes = requested_shape(shape)
        if sizes is None or x.shape is None:
            return Type(x.dtype, sizes)
        fixed = (None,) * (len(sizes) - len(x.shape)) + tuple(None if size == 1 else size for size in x.shape)
        if not shapes.compatible(fixed, sizes):
            raise ShapeError(f"shape {describe(x.shape)} cannot be broadcast to {describe(sizes)}")
        return Type(x.dtype, shapes.merge(fixed, sizes))

    def numpy(self, x: np.ndarray, shape: np.ndarray) -> Any:
        result = np.empty(shape.tolist(), x.dtype)
        result[...] = x
        return result


class Transpose(_Infallible):
    """Permute the axes. With no `perm`, they are reversed."""

    arity = 1
    attributes = ("perm",)

    def infer(self, x: Value, *, perm: tuple[int, ...] | None) -> Type:
        if perm is None:
            return Type(x.dtype, x.shape and x.shape[::-1])
        shape = (None,) * len(perm) if x.shape is None else x.shape
        if sorted(perm) != list(range(len(shape))):
            raise ShapeError(f"{list(perm)} is not a permutation of the axes of shape {describe(x.shape)}")
        return Type(x.dtype, tuple(shape[axis] for axis in perm))

    def numpy(self, x: np.ndarray, *, perm: tuple[int, ...] | None) -> Any:
        return x.transpose(perm)


class Pack(Primitive):
    """Stack tensors of one shape along a new axis."""

    arity = 1
    variadic = True
    attributes = ("axis",)

    def infer(self, *items: Value, axis: int) -> Type:
        dtype, shape = common_dtype(items), functools.reduce(shapes.merge, [item.shape for item in items])
        if shape is None:
            return Type(dtype, None)
        axis = shapes.normalize_axis(axis, len(shape) + 1)
        return Type(dtype, shape[:axis] + (len(items),) + shape[axis:])

    def numpy(self, *items: np.ndarray, axis: int) -> Any:
        return np.array(items) if axis == 0 and not items[0].dtype.hasobject else np.stack(items, axis)


class Concat(Primitive):
    """Join tensors along an axis."""

    arity = 1
    variadic = True
    attributes = ("axis",)

    def infer(self, *parts: Value, axis: int) -> Type:
        dtype, known = common_dtype(parts), [part.shape for part in parts if part.shape is not None]
        if not known:
            return Type(dtype, None)
        result: Shape = None
        for shape in known:
            others = shapes.replace_axis(shape, axis, None) if len(shape) == len(known[0]) else ()
            if not shapes.compatible(result, others):
                raise ShapeError(f"shapes {describe(known[0])} and {describe(shape)} may differ only along axis {axis}")
            result = shapes.merge(result, others)
        sizes = tuple(part.shape[axis] if part.shape else None for part in parts)
        return Type(dtype, shapes.replace_axis(result or (), axis, sum(sizes) if shapes.is_static(sizes) else None))

    def numpy(self, *parts: np.ndarray, axis: int) -> Any:
        return np.concatenate(parts, axis)


class Pad(Primitive):
    """Surround a tensor with a scalar. `paddings` holds a row of two amounts, before and after, for each axis."""

    arity = 3
    sized_by = (1,)

    def infer(self, x: Value, paddings: Value, fill: Value) -> Type:
        dtype = common_dtype([x, fill])
        require_integers(paddings, "the paddings")
        shapes.require_rank(fill.shape, "the value to pad with", 0, 0)
        if not shapes.compatible(paddings.shape, (None if x.shape is None else len(x.shape), 2)):
            raise ShapeError(f"paddings of shape {describe(paddings.shape)} do not fit shape {describe(x.shape)}")
        amounts = known_integers(paddings)
        if amounts is None:
            return Type(dtype, x.shape and (None,) * len(x.shape))
        if any(amount is not None and amount < 0 for amount in amounts):
            raise ShapeError(f"paddings {list(amounts)} must not be negative")
        rows: list[Shape] = list(zip(x.shape or (None,) * len(amounts), amounts[::2], amounts[1::2]))
        return Type(dtype, tuple(sum(row) if shapes.is_static(row) else None for row in rows))

    def numpy(self, x: np.ndarray, paddings: np.ndarray, fill: np.ndarray) -> Any:
        rows = list(zip(x.shape, paddings.tolist()))
        result = np.empty([size + before + after for size, (before, after) in rows], x.dtype)
        result[...] = fill
        inside: Any = (*(slice(before, before + size) for size, (before, _) in rows), ...)
        result[inside] = x
        return result


class Range(Primitive):
    """The numbers from a start up to a limit, in steps."""

    arity = 3
    sized_by = (0, 1, 2)

    def infer(self, *bounds: Value) -> Type:
        dtype = common_dtype(bounds, dtypes.REALS)
        for bound in bounds:
            shapes.require_rank(bound.shape, "each bound", 0, 0)
        known = [static_value(bound) for bound in bounds]
        return Type(dtype, (None if any(bound is None for bound in known) else self._length(dtype, *known),))

    def numpy(self, start: np.ndarray, limit: np.ndarray, step: np.ndarray) -> Any:
        length = self._length(dtypes.FROM_NUMPY[start.dtype], start, limit, step)
        return start + np.arange(length).astype(start.dtype) * step

    def can_fail(self, node: Node) -> bool:
        step = node.inputs[2].constant
        return not shapes.is_static(node.output.shape) and (step is None or not step or step.dtype.kind == "f")

    @staticmethod
    def _length(dtype: DType, *bounds: Any) -> int:
        start, limit, step = bounds
        if step == 0:
            raise errors.zero_step()
        if dtype.is_integer:
            return max(0, -((int(start) - int(limit)) // int(step)))
        with np.errstate(all="ignore"):
            length = np.ceil((limit - start) / step)
        if not abs(float(length)) < 2.0**62:
            raise ShapeError(f"the range from {start} to {limit} in steps of {step} has no finite length")
        return max(0, int(length))


class Windows(Primitive):
    """Split an axis in two: the positions of a sliding window, and its taps. Convolution is built on it."""

    arity = 1
    attributes = ("axis", "size", "stride", "dilation")

    def infer(self, x: Value, *, axis: int, size: int, stride: int, dilation: int) -> Type:
        if min(size, stride, dilation) < 1:
            raise ShapeError(f"the window's size {size}, stride {stride} and dilation {dilation} must be positive")
        if x.shape is None:
            return x.type
        length = x.shape[shapes.normalize_axis(axis, len(x.shape))]
        positions = None if length is None else max(0, (length - (size - 1) * dilation - 1) // stride + 1)
        return Type(x.dtype, shapes.replace_axis(x.shape, axis, positions, size))

    def numpy(self, x: np.ndarray, *, axis: int, size: int, stride: int, dilation: int) -> Any:
        starts = np.arange(0, x.shape[axis] - (size - 1) * dilation, stride)
        return x.take(starts[:, None] + dilation * np.arange(size), axis)


class OverlapAdd(Primitive):
    """The adjoint of Windows: add each tap back at its place on an axis of the given length. `axis` is not negative."""

    arity = 2
    attributes = ("axis", "stride", "dilation")
    sized_by = (1,)

    def infer(self, x: Value, length: Value, *, axis: int, stride: int, dilation: int) -> Type:
        require_integers(length, "the length", rank=0)
        shapes.require_rank(x.shape, "the operand", axis + 2)
        (size,) = known_integers(length) or (None,)
        if size is not None and size < 0:
            raise ShapeError(f"the length {size} is negative")
        return Type(common_dtype([x], dtypes.NUMBERS), x.shape and x.shape[:axis] + (size,) + x.shape[axis + 2 :])

    def numpy(self, x: np.ndarray, length: np.ndarray, *, axis: int, stride: int, dilation: int) -> Any:
        result = np.zeros(x.shape[:axis] + (int(length),) + x.shape[axis + 2 :], x.dtype)
        before: Any = (slice(None),) * axis
        for tap in range(x.shape[axis + 1]):
            places = result[(*before, slice(tap * dilation, tap * dilation + x.shape[axis] * stride, stride))]
            places += x[(*before, slice(places.shape[axis]), tap)]
        return result


constant = Constant("Const", "constant")
shape = ShapeOf("Shape", "shape")
ensure_shape = EnsureShape("EnsureShape", "ensure_shape")
reshape = Reshape("Reshape", "reshape")
resize = Resize("Resize", "resize")
broadcast_to = BroadcastTo("BroadcastTo", "broadcast_to")
transpose = Transpose("Transpose", "transpose")
pack = Pack("Pack", "stack")
concat = Concat("ConcatV2", "concat")
pad = Pad("PadV2", "pad")
arange = Range("Range", "range")
windows = Windows("Windows", "windows")
overlap_add = OverlapAdd("OverlapAdd", "overlap_add")
