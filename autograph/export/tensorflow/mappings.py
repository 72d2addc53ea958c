"""Each primitive as TensorFlow's ops. A mapping takes the builder, the node, and its operands."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograph.export.encoding import is_left_out, savable_line
from autograph.export.messages import error_of
from autograph.export.tensorflow.builder import Builder, ShapeAttr, TfValue
from autograph.export.tensorflow.schemas import SCHEMAS
from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.dtypes import DType, int32, int64
from autograph.runtime.graph import Node
from autograph.runtime.loops import formulas
from autograph.runtime.ops.indexing import OPERAND, Index, Span
from autograph.tracing import messages

Mapping = Callable[..., Any]
MAPPINGS: dict[ops.Primitive, Mapping] = {}
_FARTHEST = 2**31 - 1  # Slices are written in int32 wherever they can be, which is all that TensorFlow Lite takes.


def maps(*primitives: ops.Primitive) -> Callable[[Mapping], Mapping]:
    """Register a function as the mapping of some primitives."""

    def register(mapping: Mapping) -> Mapping:
        MAPPINGS.update(dict.fromkeys(primitives, mapping))
        return mapping

    return register


# An elementwise op needs only its row in `schemas`, unless a mapping below takes the place of this one.
@maps(*(op for op in ops.REGISTRY.values() if isinstance(op, ops.Elementwise) and op.name in SCHEMAS))
@maps(ops.solve, ops.triangular_solve, ops.cholesky, ops.determinant, ops.log_determinant, ops.qr)
def _same_op(b: Builder, node: Node, *operands: TfValue) -> Any:
    return b.op(node.op.name, *operands, **node.attrs)


@maps(ops.real, ops.imaginary, ops.make_complex)
def _parts(b: Builder, node: Node, *operands: TfValue) -> TfValue:
    return b.op(node.op.name, *operands, Tout=node.output.dtype)


@maps(ops.unspecified)
def _unspecified(b: Builder, node: Node, zero: TfValue) -> TfValue:
    return zero


@maps(ops.add)
def _add(b: Builder, node: Node, x: TfValue, y: TfValue) -> TfValue:
    return b.op("Add", x, y) if x.dtype is dtypes.string else x + y


@maps(ops.absolute)
def _absolute(b: Builder, node: Node, x: TfValue) -> TfValue:
    if x.dtype.is_complex:
        return b.op("ComplexAbs", x, Tout=node.output.dtype)
    return x if x.dtype.is_unsigned else b.op("Abs", x)


@maps(ops.sign)
def _sign(b: Builder, node: Node, x: TfValue) -> TfValue:
    return b.op("Minimum", x, 1) if x.dtype.is_unsigned else b.op("Sign", x)


@maps(ops.log2, ops.log10)
def _logarithm(b: Builder, node: Node, x: TfValue) -> TfValue:
    """Exact at whole powers of the base, where the quotient alone may fall short."""
    base, wide = 2.0 if node.op is ops.log2 else 10.0, x.cast(dtypes.float64)
    quotient = b.op("RealDiv", b.op("Log", wide), math.log(base))
    whole = b.op("Rint", quotient)
    error = b.op("SelectV2", b.op("Equal", b.op("Pow", base, whole), wide), b.op("Sub", whole, quotient), 0)
    # As a constant correction, it leaves TensorFlow the quotient's gradient.
    return (quotient + b.op("StopGradient", b.op("SelectV2", b.op("Equal", error, error), error, 0))).cast(x.dtype)


@maps(ops.gamma)
def _gamma(b: Builder, node: Node, x: TfValue) -> TfValue:
    wide = x.cast(dtypes.float64)
    sign = b.op("SelectV2", b.op("Less", wide, 0), b.op("Sign", b.op("Sin", b.op("Mul", wide, math.pi))), 1)
    return b.op("Mul", sign, b.op("Exp", b.op("Lgamma", wide))).cast(x.dtype)


@maps(ops.truncate_divide)
def _truncate_divide(b: Builder, node: Node, x: TfValue, y: TfValue) -> TfValue:
    if not x.dtype.is_floating:
        return b.op("TruncateDiv", x, y)
    quotient = b.op("RealDiv", x, y)  # TensorFlow's optimiser drops a TruncateDiv by 1, even of floats.
    return b.op("SelectV2", b.op("Less", quotient, 0), b.op("Ceil", quotient), b.op("Floor", quotient))


@maps(ops.truncate_mod)
def _truncate_mod(b: Builder, node: Node, x: TfValue, y: TfValue) -> TfValue:
    return b.op("FloorMod" if x.dtype.is_unsigned else "TruncateMod", x, y)


@maps(ops.left_shift, ops.right_shift)
def _shift(b: Builder, node: Node, x: TfValue, count: TfValue) -> TfValue:
    bits, known = 8 * x.dtype.size, node.inputs[1].constant
    shifted = b.op(node.op.name, x, count)
    if known is not None and ((known >= 0) & (known < bits)).all():
        return shifted
    spent = x >> (bits - 1) if node.op is ops.right_shift and not x.dtype.is_unsigned else 0
    return b.op("SelectV2", _is_below(count, bits), shifted, spent)  # TensorFlow clamps the count.


def _is_below(x: TfValue, limit: Any) -> TfValue:
    b = x.builder
    return b.op("LogicalAnd", b.op("GreaterEqual", x, 0), b.op("Less", x, limit))


@maps(ops.cast)
def _cast(b: Builder, node: Node, x: TfValue) -> TfValue:
    dtype: DType = node.attrs["dtype"]
    if x.dtype.is_complex and dtype.is_bool:
        return b.op("NotEqual", x, 0)
    if x.dtype.is_complex and not dtype.is_complex:
        x = b.op("Real", x, Tout=x.dtype.real_dtype)
    if not (x.dtype.is_floating and dtype.is_integer):
        return x.cast(dtype)
    x = x.cast(dtypes.float32) if x.dtype is dtypes.float16 else x
    inside = b.op("SelectV2", b.op("Equal", x, x), x, 0).cast(dtype)
    inside = b.op("SelectV2", b.op("LessEqual", x, float(dtype.min)), dtype.min, inside)
    return b.op("SelectV2", b.op("GreaterEqual", x, float(dtype.max + 1)), dtype.max, inside)


@maps(ops.bitcast)
def _bitcast(b: Builder, node: Node, x: TfValue) -> TfValue:
    return b.op("Bitcast", x, type=node.attrs["dtype"])


@maps(ops.threefry)
def _threefry(b: Builder, node: Node, key: TfValue, counter: TfValue) -> TfValue:
    return formulas.threefry(key, counter, TfValue.cast)


def _shape(x: TfValue) -> TfValue:
    return x.builder.op("Shape", x, out_type=int64)


def _count(sizes: TfValue) -> TfValue:
    return sizes.builder.op("Prod", sizes, 0)


def _join(*parts: TfValue) -> TfValue:
    return parts[0].builder.op("ConcatV2", *parts, 0)


def _reshape(x: TfValue, shape: Any) -> TfValue:
    return x.builder.op("Reshape", x, shape)


def _cut(x: TfValue, *index: Any) -> TfValue:
    """`x[index]`, for ints, Spans, None and Ellipsis."""
    bounds, masks = _slice_operands(x.builder, index, [])
    return x.builder.op("StridedSlice", x, *bounds, **masks)


def _around(sizes: TfValue, axis: int, count: int = 1) -> tuple[TfValue, TfValue, TfValue]:
    """The sizes before some axes, of them, and after them."""
    stop = axis + count
    own = Span(axis, None if axis < 0 and stop == 0 else stop)
    return _cut(sizes, Span(None, axis)), _cut(sizes, own), _cut(sizes, Span(0, 0) if own.stop is None else Span(stop))


@maps(ops.shape)
def _shape_of(b: Builder, node: Node, x: TfValue) -> TfValue:
    return _shape(x)


@maps(ops.ensure_shape)
def _ensure_shape(b: Builder, node: Node, x: TfValue) -> TfValue:
    return b.op("EnsureShape", x, shape=ShapeAttr(node.attrs["shape"]))


@maps(ops.reshape)
def _reshape_to(b: Builder, node: Node, x: TfValue, shape: TfValue) -> TfValue:
    return _reshape(x, shape.as_index())


@maps(ops.resize)
def _resize(b: Builder, node: Node, x: TfValue, shape: TfValue) -> TfValue:
    sizes, flat = shape.cast(int64), _reshape(x, [-1])
    count = _count(sizes)
    missing = b.op("Maximum", count - _shape(flat), 0)
    grown = _join(flat, b.op("Fill", missing, b.constant(ops.primitive.zeros((), x.dtype))))
    bounds, masks = _slice_operands(b, (Span(None, OPERAND),), [count])
    return _reshape(b.op("StridedSlice", grown, *bounds, **masks), sizes)


@maps(ops.broadcast_to)
def _broadcast_to(b: Builder, node: Node, x: TfValue, shape: TfValue) -> TfValue:
    return b.op("Fill", shape.as_index(), x) if node.inputs[0].shape == () else b.op("BroadcastTo", x, shape.as_index())


@maps(ops.transpose)
def _transpose(b: Builder, node: Node, x: TfValue) -> TfValue:
    perm, shape = node.attrs["perm"], node.inputs[0].shape
    if perm is None:
        perm = b.op("Range", b.op("Rank", x) - 1, -1, -1) if shape is None else list(range(len(shape)))[::-1]
    return b.op("Transpose", x, perm)


@maps(ops.pack)
def _pack(b: Builder, node: Node, *items: TfValue) -> TfValue:
    return b.op("Pack", *items, axis=node.attrs["axis"])


@maps(ops.concat)
def _concat(b: Builder, node: Node, *parts: TfValue) -> TfValue:
    return parts[0] if len(parts) == 1 else b.op("ConcatV2", *parts, node.attrs["axis"])


@maps(ops.pad)
def _pad(b: Builder, node: Node, x: TfValue, paddings: TfValue, fill: TfValue) -> TfValue:
    return b.op("PadV2", x, paddings.as_index(), fill)


@maps(ops.arange)
def _range(b: Builder, node: Node, start: TfValue, limit: TfValue, step: TfValue) -> TfValue:
    known = node.inputs[2].constant  # TensorFlow refuses a range that ends before it starts.
    if known is not None:
        return b.op("Range", start, b.op("Maximum" if known > 0 else "Minimum", start, limit), step)
    is_empty = b.op("Equal", b.op("Greater", step, 0), b.op("Less", limit, start))
    return b.op("Range", start, b.op("SelectV2", is_empty, start, limit), step)


@maps(ops.windows)
def _windows(b: Builder, node: Node, x: TfValue) -> TfValue:
    axis, size, stride, dilation = (node.attrs[name] for name in ("axis", "size", "stride", "dilation"))
    taps, shape = dilation * np.arange(size), node.output.shape
    count = None if shape is None else shape[axis if axis >= 0 else axis - 1]
    if count is not None:
        return b.op("GatherV2", x, (stride * np.arange(count)[:, None] + taps).astype(np.int32), axis)
    starts = b.op("Range", 0, b.op("Maximum", _cut(_shape(x), axis) - taps[-1], 0), stride)
    return b.op("GatherV2", x, _cut(starts, ..., None) + taps, axis)


@maps(ops.overlap_add)
def _overlap_add(b: Builder, node: Node, x: TfValue, length: TfValue) -> TfValue:
    (before, own, after), length = _around(_shape(x), node.attrs["axis"], 2), length.cast(int64)
    starts, taps = (b.op("Range", 0, _cut(own, axis), 1) for axis in (0, 1))
    places = _reshape(_cut(starts, ..., None) * node.attrs["stride"] + taps * node.attrs["dilation"], [-1])
    rows = b.op("Transpose", _reshape(x, b.op("Pack", _count(before), _count(own), _count(after))), [1, 0, 2])
    sums = b.op("UnsortedSegmentSum", rows, b.op("SelectV2", b.op("Less", places, length), places, -1), length)
    return _reshape(b.op("Transpose", sums, [1, 0, 2]), _join(before, _cut(length, None), after))


def _slice_operands(b: Builder, index: Index, scalars: Sequence[TfValue]) -> tuple[list[TfValue], dict[str, Any]]:
    """The begins, ends and strides that TensorFlow takes for an index, and its five masks."""
    dtype = int32 if all(scalar.dtype is int32 for scalar in scalars) else int64
    farthest, remaining = _FARTHEST if dtype is int32 else 2**62, iter(scalars)
    masks = dict.fromkeys(["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"], 0)

    def bound(part: Any, usual: int) -> Any:
        if part is OPERAND:
            return next(remaining).cast(dtype)
        return usual if part is None else max(-farthest, min(part, farthest))

    rows = []
    for position, item in enumerate(index or (...,)):
        if isinstance(item, Span):
            rows.append((bound(item.start, 0), bound(item.stop, 0), bound(item.step, 1)))
            masks["begin_mask"] |= (item.start is None) << position
            masks["end_mask"] |= (item.stop is None) << position
        elif item is None or item is ...:
            rows.append((0, 0, 1))
            masks["new_axis_mask" if item is None else "ellipsis_mask"] |= 1 << position
        else:
            start = bound(item, 0)
            rows.append((start, start + 1, 1))
            masks["shrink_axis_mask"] |= 1 << position
    is_known = [not any(isinstance(part, TfValue) for part in column) for column in zip(*rows)]
    return [
        b.constant(np.array(column, dtype.dtype)) if known else b.op("Pack", *column)
        for column, known in zip(zip(*rows), is_known)
    ], masks


@maps(ops.strided_slice)
def _strided_slice(b: Builder, node: Node, x: TfValue, *scalars: TfValue) -> TfValue:
    bounds, masks = _slice_operands(b, node.attrs["index"], scalars)
    return b.op("StridedSlice", x, *bounds, **masks)


@maps(ops.slice_update)
def _slice_update(b: Builder, node: Node, x: TfValue, updates: TfValue, *scalars: TfValue) -> TfValue:
    bounds, masks = _slice_operands(b, node.attrs["index"], scalars)
    combiner = ops.indexing.COMBINERS[node.attrs["combine"]]
    if combiner is not None:
        updates = MAPPINGS[combiner](
            b, Node(combiner, (), {}, None), b.op("StridedSlice", x, *bounds, **masks), updates
        )
    return b.op("TensorStridedSliceUpdate", x, *bounds, updates, **masks)


def _gather_along(x: TfValue, indices: Sequence[TfValue], axis: int) -> TfValue:
    """Several indexed axes become one, on which a position that is out of bounds is -1."""
    b = x.builder
    if len(indices) == 1:
        return b.op("GatherV2", x, indices[0].as_index(), axis)
    before, own, after = _around(_shape(x), axis, len(indices))
    position = indices[0].cast(int64)
    for number, index in enumerate(indices[1:], 1):
        index, size = index.cast(int64), _cut(own, number)
        position = b.op("SelectV2", _is_below(index, size), position * size + index, -1)
    merged = _reshape(x, _join(before, _cut(_count(own), None), after))
    return b.op("GatherV2", merged, position, axis if axis >= 0 else axis + len(indices) - 1)


@maps(ops.gather)
def _gather(b: Builder, node: Node, x: TfValue, *indices: TfValue) -> TfValue:
    return _gather_along(x, indices, node.attrs["axis"])


@maps(ops.scatter)
def _scatter(b: Builder, node: Node, x: TfValue, updates: TfValue, *indices: TfValue) -> TfValue:
    axis, combine = node.attrs["axis"], node.attrs["combine"]
    kernel = {
        "set": "TensorScatterUpdate",
        "add": "TensorScatterAdd",
        "min": "TensorScatterMin",
        "max": "TensorScatterMax",
    }
    sizes = _shape(x)
    if axis == 0 and len(indices) == 1 and combine in kernel:
        places = _reshape(indices[0].as_index(), [-1, 1])
        rows = _reshape(updates, _join(_cut(_shape(places), Span(0, 1)), _cut(sizes, Span(1))))
        return b.op(kernel[combine], x, places, rows)
    # Gathering from the elements' own positions tells where each update goes.
    places = _reshape(_gather_along(_reshape(b.op("Range", 0, _count(sizes), 1), sizes), indices, axis), [-1])
    flat, updates = _reshape(x, [-1]), _reshape(updates, [-1])
    if combine == "multiply":
        return _reshape(flat * b.op("UnsortedSegmentProd", updates, places, _count(sizes)), sizes)
    return _reshape(b.op(kernel[combine], flat, _cut(places, ..., None), updates), sizes)


@maps(ops.reduce_sum, ops.reduce_prod, ops.reduce_max, ops.reduce_min, ops.reduce_all, ops.reduce_any)
def _reduce(b: Builder, node: Node, x: TfValue) -> TfValue:
    axes, shape = node.attrs["axes"], node.inputs[0].shape
    if axes is None:
        axes = b.op("Range", 0, b.op("Rank", x), 1) if shape is None else list(range(len(shape)))
    return b.op(node.op.name, x, axes, keep_dims=node.attrs["keepdims"])


@maps(ops.sum_to_shape)
def _sum_to_shape(b: Builder, node: Node, x: TfValue, shape: TfValue) -> TfValue:
    _, axes = b.op("BroadcastGradientArgs", _shape(x), shape.cast(int64))
    return _reshape(b.op("Sum", x, axes.cast(int32)), shape.as_index())


@maps(ops.argmax, ops.argmin)
def _position_of_extreme(b: Builder, node: Node, x: TfValue) -> TfValue:
    return b.op(node.op.name, x, node.attrs["axis"], output_type=int64)


@maps(ops.cumsum, ops.cumprod, ops.cumulative_logsumexp)
def _cumulative(b: Builder, node: Node, x: TfValue) -> TfValue:
    return b.op(node.op.name, x, node.attrs["axis"])


@maps(ops.matmul)
def _matmul(b: Builder, node: Node, left: TfValue, right: TfValue) -> TfValue:
    if all(value.shape is not None and len(value.shape) == 2 for value in node.inputs):
        return b.op("MatMul", left, right, **node.attrs)
    flips = node.attrs["transpose_a"], node.attrs["transpose_b"]
    operands = [b.op("Conj", x) if flip and x.dtype.is_complex else x for x, flip in zip((left, right), flips)]
    return b.op("BatchMatMulV2", *operands, adj_x=flips[0], adj_y=flips[1])


@maps(ops.fourier)
def _fourier(b: Builder, node: Node, x: TfValue) -> TfValue:
    return b.op("IFFT" if node.attrs["inverse"] else "FFT", x)


@maps(ops.real_fourier)
def _real_fourier(b: Builder, node: Node, x: TfValue) -> TfValue:
    shape = node.inputs[0].shape
    length = [shape[-1]] if shape and shape[-1] is not None else _cut(_shape(x), -1, None).cast(int32)
    return b.op("RFFT", x, length, Tcomplex=node.output.dtype)


@maps(ops.inverse_real_fourier)
def _inverse_real_fourier(b: Builder, node: Node, x: TfValue, length: TfValue) -> TfValue:
    return b.op("IRFFT", x, b.op("Reshape", length.cast(int32), [1]), Treal=node.output.dtype)


@maps(ops.svd, ops.eigh, ops.eig)
def _decomposition(b: Builder, node: Node, x: TfValue) -> list[TfValue]:
    attrs: dict[str, Any] = {"compute_uv" if node.op is ops.svd else "compute_v": len(node.outputs) > 1}
    attrs |= {"full_matrices": node.attrs["full_matrices"]} if node.op is ops.svd else {}
    attrs |= {"Tout": node.outputs[0].dtype} if node.op is ops.eig else {}
    return [result.cast(value.dtype) for result, value in zip(b.op(node.op.name, x, **attrs), node.outputs)]


@maps(ops.lu)
def _lu(b: Builder, node: Node, x: TfValue) -> list[TfValue]:
    return b.op("Lu", x, output_idx_type=int64)


@maps(ops.tridiagonal_solve)
def _tridiagonal_solve(b: Builder, node: Node, lower: TfValue, main: TfValue, upper: TfValue, rhs: TfValue) -> TfValue:
    return b.op("TridiagonalSolve", b.op("Pack", upper, main, lower, axis=-2), rhs)


@maps(ops.argsort)
def _argsort(b: Builder, node: Node, x: TfValue, count: TfValue) -> TfValue:
    return _order(b, x, count, node.attrs["descending"])


@maps(ops.sort, ops.unstable_argsort)
def _sort(b: Builder, node: Node, x: TfValue) -> TfValue:
    order = _order(b, x, _cut(_shape(x), -1), descending=False)
    last = len(node.inputs[0].shape or ()) - 1
    return b.op("GatherV2", x, order, last, batch_dims=last) if node.op is ops.sort else order


def _order(b: Builder, x: TfValue, count: TfValue, descending: bool) -> TfValue:
    if x.dtype.is_floating:  # TopKV2 has no order for NaN.
        x = b.op("SelectV2", b.op("Equal", x, x), x, np.inf)
    if not descending:
        x = b.op("Neg", x) if x.dtype.is_floating else (x.dtype.max if x.dtype.is_unsigned else -1) - x
    return b.op("TopKV2", x, count.cast(int32))[1].cast(int64)


@maps(ops.search_sorted)
def _search_sorted(b: Builder, node: Node, table: TfValue, values: TfValue) -> TfValue:
    def matrix(x: TfValue) -> TfValue:
        return _reshape(x, b.op("Pack", _count(_cut(_shape(x), Span(None, -1))), _cut(_shape(x), -1)))

    kernel = "LowerBound" if node.attrs["side"] == "left" else "UpperBound"
    return _reshape(b.op(kernel, matrix(table), matrix(values), out_type=int64), _shape(values))


@maps(ops.nonzero)
def _nonzero(b: Builder, node: Node, mask: TfValue) -> TfValue:
    return _reshape(b.op("Where", mask), [-1])


@maps(ops.read_variable)
def _read(b: Builder, node: Node) -> TfValue:
    return b.read(node.attrs["cell"])


@maps(ops.assign_variable, ops.slice_update_variable, ops.scatter_variable)
def _write(b: Builder, node: Node, value: TfValue, *operands: TfValue) -> list[TfValue]:
    cell = node.attrs["cell"]
    if isinstance(node.op, ops.effects.UpdateVariable):
        value = MAPPINGS[node.op.update](b, node, b.read(cell), value, *operands)
    if cell in b.handles:
        b.effect("AssignVariableOp", b.handles[cell], value, validate_shape=shapes.is_static(cell.shape))
    return []


@maps(ops.check)
def _assert(b: Builder, node: Node, holds: TfValue, *data: TfValue) -> list[TfValue]:
    error = error_of(node)
    place = f" ({node.location.file}:{node.location.line})" if node.location else ""
    parts: messages.Template = (f"{error.name}{place}:", *error.template)
    shown = [b.text(part) if isinstance(part, str) else data[part.operand] for part in parts]
    b.effect("Assert", holds, *shown)
    return []


@maps(ops.callback)
def _print(b: Builder, node: Node, *data: TfValue) -> list[TfValue]:
    if is_left_out(node):
        return []
    line, placeholder = savable_line(node), "\x1f{}"
    fields = [part for part in line.template if isinstance(part, messages.Field)]
    template = "".join(part if isinstance(part, str) else placeholder for part in line.template)
    edge = next((int(field.spec) for field in fields if field.style == "summary"), -1)
    shown = [data[field.operand] for field in fields]
    text = (
        b.op("StringFormat", *shown, template=template, placeholder=placeholder, summarize=edge)
        if fields
        else b.text(template)
    )
    b.effect("PrintV2", text, output_stream=line.stream, end="")
    return []
