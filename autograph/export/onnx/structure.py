"""ONNX rules for the ops that make, measure or rearrange tensors, and for the matrix product."""

from __future__ import annotations

from autograph.export.onnx.reductions import all_of, any_of
from autograph.export.onnx.registry import maps
from autograph.export.onnx.writer import OnnxValue, arange, concat, op, require, where
from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.graph import Node
from autograph.runtime.ops.partial import known_integers
from autograph.runtime.ops.primitive import zeros


@maps(ops.shape)
def _shape(node: Node, x: OnnxValue) -> OnnxValue:
    return x.sizes()


@maps(ops.ensure_shape)
def _ensure_shape(node: Node, x: OnnxValue) -> OnnxValue:
    for axis, (known, wanted) in enumerate(zip(node.inputs[0].shape or (), node.output.shape or ())):
        if known != wanted:
            require(x.size(axis).equals(wanted), f"the shape must be {shapes.describe(node.output.shape)}")
    return x


@maps(ops.reshape)
def _reshape(node: Node, x: OnnxValue, shape: OnnxValue) -> OnnxValue:
    sizes = known_integers(node.inputs[1]) or ()
    if len(sizes) < 2 or shapes.size(node.inputs[0].shape) or not ({-1, None} & {*sizes} and {0, None} & {*sizes}):
        return x.reshape(shape)
    shape = x.integers(shape)  # ONNX refuses -1 beside 0.
    held, named = (op("ReduceProd", op("Max", each, 1)) for each in (x.sizes(), shape))
    return x.reshape(where(shape.equals(-1) & any_of(shape.equals(0)), held / named, shape))


@maps(ops.resize)
def _resize(node: Node, x: OnnxValue, shape: OnnxValue) -> OnnxValue:
    shape = shape.cast(dtypes.int64)
    count, held = op("ReduceProd", shape), op("Size", x, dtype=dtypes.int64)
    before, after = ((value.shape or ())[1:] for value in (node.inputs[0], node.output))
    if len(before) == len(after) and not (before == after and shapes.is_static(after)):
        fits = op("Slice", shape, [1], [shapes.MAX_RANK]).equals(x.sizes(1)) | (count * held).equals(0)
        require(all_of(fits), "an item cannot join items of another shape")
    filling = op("Expand", x.like(zeros((), x.dtype)), op("Max", count - held, 0))
    return concat(op("Slice", x.reshape([-1]), x.integers([0]), count), filling).reshape(shape)


@maps(ops.broadcast_to)
def _broadcast_to(node: Node, x: OnnxValue, shape: OnnxValue) -> OnnxValue:
    expanded = op("Expand", x, x.integers(shape))
    # Expand lets a size of 1 in the shape give way to the tensor's. Reshape then fails, as we do.
    return expanded.reshape(shape) if node.inputs[0].shape and node.can_fail() else expanded


@maps(ops.transpose)
def _transpose(node: Node, x: OnnxValue) -> OnnxValue:
    return op("Transpose", x, perm=node.attrs["perm"]) if node.output.shape else x


@maps(ops.pack)
def _pack(node: Node, *items: OnnxValue) -> OnnxValue:
    axis = node.attrs["axis"]
    return concat(*[item.unsqueeze(axis) for item in items], axis=axis)


@maps(ops.concat)
def _concat(node: Node, *parts: OnnxValue) -> OnnxValue:
    return concat(*parts, axis=node.attrs["axis"])


@maps(ops.pad)
def _pad(node: Node, x: OnnxValue, paddings: OnnxValue, fill: OnnxValue) -> OnnxValue:
    if not node.output.shape:
        return x
    amounts = op("Transpose", x.integers(paddings)).reshape([-1])
    if node.inputs[1].constant is None:  # ONNX would crop.
        require(all_of(amounts >= 0), "paddings must not be negative")
    return op("Pad", x, amounts, fill)


@maps(ops.arange)
def _range(node: Node, start: OnnxValue, limit: OnnxValue, step: OnnxValue) -> OnnxValue:
    if start.dtype.is_integer:
        return op("Range", *map(start.integers, (start, limit, step))).cast(start.dtype)
    # ONNX Runtime adds the step again and again, so that its rounding errors pile up.
    length = op("Ceil", (limit - start) / step)
    require(abs(length.cast(dtypes.float64)) < 2.0**62, "the range has no finite length")
    return start + arange(length.cast(dtypes.int64)).cast(start.dtype) * step


@maps(ops.matmul)
def _matmul(node: Node, *matrices: OnnxValue) -> OnnxValue:
    operands = []
    for matrix, value, flag in zip(matrices, node.inputs, ("transpose_a", "transpose_b")):
        *batch, rows, columns = range(len(value.shape or ()))
        operands.append(op("Transpose", matrix, perm=[*batch, columns, rows]) if node.attrs[flag] else matrix)
    return op("MatMul", *operands)
