"""TensorFlow's ops as our array functions.

A translation takes the operands by position and the attrs that it needs by keyword. Their defaults are
TensorFlow's, which it leaves out of its files. An op whose results have several names gives a dict.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

import autograph as tf
from autograph.export import protos
from autograph.export.tensorflow import convolutions, effects
from autograph.runtime import ops, shapes
from autograph.runtime.dtypes import int32, int64
from autograph.runtime.ops.partial import known_integers
from autograph.tracing import arrays
from autograph.tracing.dispatch import from_array, static_value, value_of
from autograph.tracing.operands import static
from autograph.tracing.tensor import GraphTensor, Tensor

_LARGEST_FILLED = 4096  # Elements. A larger constant of one repeated element stays a broadcast.
_MOST_PIECES = 2**16


def constant(*, value: Any) -> Tensor:
    """The tensor in a TensorProto."""
    shape = protos.static_shape_of(value.tensor_shape)
    if math.prod(shape) > _LARGEST_FILLED and len(elements := protos.stored_elements(value)) == 1:
        return arrays.broadcast_to(from_array(elements.reshape(())), list(shape))
    return from_array(protos.array_of(value, most_repeats=2**24))


class _Rank(GraphTensor):
    """The rank of a tensor, where only the run can tell it; or the range below that, which means all of its axes."""

    __slots__ = ("of",)

    def __init__(self, tensor: Tensor, of: Tensor) -> None:
        super().__init__(value_of(tensor))
        self.of = of


def _range(start: Tensor, limit: Tensor, step: Tensor) -> Tensor:
    result = tf.range(start, limit, step)
    if isinstance(limit, _Rank) and static_value(start) == 0 and static_value(step) == 1:
        return _Rank(result, limit.of)
    return result


def _reduction(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def reduce(x: Tensor, axes: Tensor, *, keep_dims: bool = False) -> Tensor:
        if isinstance(axes, _Rank) and axes.of is x:
            return function(x, None, keep_dims)
        listed = arrays.axis_list(axes)
        return function(x, sorted({axis % len(x._shape) for axis in listed} if x._shape else set(listed)), keep_dims)

    return reduce


def _cumulative(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, axis, *, exclusive=False, reverse=False: function(x, axis, exclusive, reverse)


def _sliced(action: Callable[..., Any], first: int = 1) -> Callable[..., Any]:
    """For an op whose operands from `first` on are begins, ends and strides. The action gets them as a subscript."""

    def translate(
        *operands: Any,
        begin_mask: int = 0,
        end_mask: int = 0,
        ellipsis_mask: int = 0,
        new_axis_mask: int = 0,
        shrink_axis_mask: int = 0,
    ) -> Any:
        def entry(position: int, start: Any, stop: Any, step: Any) -> Any:
            bit = 1 << position
            if bit & (ellipsis_mask | new_axis_mask):
                return ... if bit & ellipsis_mask else None
            if bit & shrink_axis_mask:
                return start
            step = None if isinstance(step, int) and step == 1 else step
            return slice(None if bit & begin_mask else start, None if bit & end_mask else stop, step)

        rows = zip(*map(_items, operands[first : first + 3]), strict=True)
        return action(
            *operands[:first], tuple(entry(position, *row) for position, row in enumerate(rows)), *operands[first + 3 :]
        )

    return translate


def _items(vector: Tensor) -> list[Any]:
    """A short vector's elements: ints where they are known, and otherwise scalars."""
    shapes.require_rank(vector._shape, "the bounds of a slice", 1, 1)
    value = value_of(vector)
    known = known_integers(value) if len(vector) <= 2 * shapes.MAX_RANK else None
    if known is None:
        raise ValueError("a slice has too many bounds")
    parts = value.producer.inputs if value.producer and value.producer.op is ops.pack else None
    return [
        item if item is not None else GraphTensor(parts[position]) if parts else vector[position]
        for position, item in enumerate(known)
    ]


def _select_rows(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    if condition._rank == 1:
        condition = condition[(..., *[None] * (arrays.rank(x, "Select") - 1))]
    return arrays.select(condition, x, y)


def _stretched_axes(first: Tensor, second: Tensor) -> dict[str, Tensor]:
    sizes = [static(shape, "the shapes of a gradient") for shape in (first, second)]
    rank = max(map(len, sizes))
    axes = [[axis for axis, size in enumerate([1] * (rank - len(shape)) + list(shape)) if size == 1] for shape in sizes]
    return {name: from_array(np.array(each, first.dtype.dtype)) for name, each in zip(("r0", "r1"), axes)}


def _stitch(*operands: Tensor) -> Tensor:
    positions, parts = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    rows = [
        tf.reshape(part, tf.concat([[-1], tf.shape(part)[arrays.rank(own, "DynamicStitch") :]], 0))
        for own, part in zip(positions, parts)
    ]
    flat, data = tf.concat([tf.reshape(each, [-1]) for each in positions], 0), tf.concat(rows, 0)
    blank = tf.zeros(tf.concat([[tf.reduce_max(flat) + 1], tf.shape(data)[1:]], 0), data.dtype)
    return tf.tensor_scatter_nd_update(blank, flat[:, None], data)


def _difference(x: Tensor, y: Tensor, *, out_idx: Any = int32) -> dict[str, Tensor]:
    known, others = static_value(x), static_value(y)
    if known is not None and others is not None:  # It is how `tensordot` finds its free axes.
        kept = np.flatnonzero(~np.isin(known, others))
        return {"out": from_array(known[kept]), "idx": from_array(kept.astype(out_idx.dtype))}
    positions = tf.where(tf.reduce_all(x[:, None] != y, 1))[:, 0]
    return {"out": tf.gather(x, positions), "idx": tf.cast(positions, out_idx)}


def _few(count: int) -> int:
    if not 0 <= count <= _MOST_PIECES:
        raise ValueError(f"it has {count} results")
    return count


def _cross_entropy(logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
    if labels.dtype.is_integer:
        loss = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
        labels = tf.one_hot(labels, tf.shape(logits)[-1], dtype=logits.dtype)
    else:
        loss = tf.nn.softmax_cross_entropy_with_logits(labels, logits)
    return {"loss": loss, "backprop": tf.nn.softmax(logits) - labels}


def _bincount(values: Tensor, size: Tensor, weights: Tensor, *, binary_output: bool = False) -> Tensor:
    given = None if shapes.size(weights._shape) == 0 else weights
    return tf.math.bincount(
        values, given, size, size, weights.dtype, axis=-1 if values._rank == 2 else None, binary_output=binary_output
    )


def _no_gradient(x: Tensor, *, message: str = "") -> Tensor:
    def refuse(upstream: Tensor) -> Tensor:
        raise NotImplementedError(f"The model forbids this gradient. {message}")

    return tf.custom_gradient(lambda x: (x, refuse))(x)


def _named(names: str, values: Any) -> dict[str, Tensor]:
    return dict(zip(names.split(), values))


def _equality(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def compare(x: Tensor, y: Tensor, *, incompatible_shape_error: bool = True) -> Tensor:
        try:
            shapes.broadcast(x._shape, y._shape)
        except ValueError:
            if not incompatible_shape_error:
                return tf.constant(function is tf.not_equal)
        return function(x, y)

    return compare


def _plainly(namespace: Any, names: str) -> dict[str, Callable[..., Any]]:
    """Ops that have no attrs, and whose function has the same name in snake case, or the one after the `=`."""
    pairs = (name.partition("=") for name in names.split())
    return {
        op: _without_attrs(getattr(namespace, ours or re.sub("(?<=[a-z])(?=[A-Z])", "_", op).lower()))
        for op, _, ours in pairs
    }


def _without_attrs(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: function(*operands)


_PLAIN = {
    tf.math: """
    Abs ComplexAbs=abs Neg=negative Sign Square Sqrt Rsqrt Reciprocal Inv=reciprocal Exp Expm1 Log Log1p Floor Ceil Rint
    Round Sin Cos Tan Asin Acos Atan Atan2 Sinh Cosh Tanh Asinh Acosh Atanh Sigmoid Erf Erfc Erfinv Ndtri Lgamma Digamma
    Softplus IsNan IsInf IsFinite Real Imag Conj Angle Add AddV2=add Sub=subtract Mul=multiply RealDiv=divide
    FloorDiv=floordiv FloorMod=floormod Pow Maximum Minimum SquaredDifference DivNoNan=divide_no_nan
    MulNoNan=multiply_no_nan Xlogy Xlog1py Xdivy Less LessEqual Greater GreaterEqual LogicalAnd LogicalOr LogicalNot
    SegmentSum SegmentMean SegmentMax SegmentMin SegmentProd UnsortedSegmentSum UnsortedSegmentMax UnsortedSegmentMin
    UnsortedSegmentProd InvertPermutation NextAfter=nextafter Igamma Igammac Betainc Polygamma Zeta BesselI0=bessel_i0
    BesselI0e=bessel_i0e BesselI1=bessel_i1 BesselI1e=bessel_i1e
    """,
    tf: """
    TruncateDiv=truncatediv TruncateMod=truncatemod Mod=truncatemod Complex StopGradient ClipByValue SelectV2=where
    Where Reshape ExpandDims Transpose BroadcastTo BroadcastArgs=broadcast_dynamic_shape Fill ZerosLike OnesLike Tile
    Slice Pad ReverseV2=reverse Roll GatherNd ScatterNd LinSpace=linspace TensorScatterUpdate=tensor_scatter_nd_update
    TensorScatterAdd=tensor_scatter_nd_add TensorScatterSub=tensor_scatter_nd_sub TensorScatterMin=tensor_scatter_nd_min
    TensorScatterMax=tensor_scatter_nd_max
    """,
    tf.bitwise: "BitwiseAnd BitwiseOr BitwiseXor Invert LeftShift RightShift",
    tf.nn: "Relu Relu6 Elu Selu Softsign Softmax LogSoftmax L2Loss=l2_loss",
    tf.linalg: """
    Cholesky Cross MatrixDeterminant=det MatrixBandPart=band_part MatrixDiag=diag MatrixDiagPart=diag_part
    MatrixSetDiag=set_diag Diag=tensor_diag DiagPart=tensor_diag_part MatrixSquareRoot=sqrtm MatrixLogarithm=logm
    """,
    tf.signal: "FFT IFFT FFT2D IFFT2D RFFT IRFFT RFFT2D IRFFT2D FFT3D IFFT3D RFFT3D IRFFT3D",
}

TRANSLATIONS: dict[str, Callable[..., Any]] = {
    **convolutions.TRANSLATIONS,
    **effects.TRANSLATIONS,
    **{op: each for namespace, names in _PLAIN.items() for op, each in _plainly(namespace, names).items()},
    "Const": constant,
    "NoOp": lambda: None,
    "Identity": lambda x: x,
    "Snapshot": lambda x: x,
    "PreventGradient": _no_gradient,
    "EnsureShape": lambda x, *, shape: arrays.ensure_shape(x, shape),
    "Cast": lambda x, *, DstT: tf.cast(x, DstT),
    "Bitcast": lambda x, *, type: tf.bitcast(x, type),
    "Div": lambda x, y: tf.truncatediv(x, y) if x.dtype.is_integer else x / y,
    "AddN": lambda *terms: tf.add_n(terms),
    "Equal": _equality(tf.equal),
    "NotEqual": _equality(tf.not_equal),
    "Select": _select_rows,
    "Shape": lambda x, *, out_type=int32: tf.shape(x, out_type),
    "ShapeN": lambda *xs, out_type=int32: [tf.shape(x, out_type) for x in xs],
    "Size": lambda x, *, out_type=int32: tf.size(x, out_type),
    "Rank": lambda x: tf.rank(x) if x._shape is not None else _Rank(tf.rank(x), x),
    "Range": _range,
    "Squeeze": lambda x, *, squeeze_dims=(): tf.squeeze(x, list(squeeze_dims) or None),
    "ConjugateTranspose": lambda x, perm: tf.transpose(x, perm, conjugate=True),
    "Pack": lambda *items, axis=0: tf.stack(items, axis),
    "Unpack": lambda x, *, num, axis=0: list(tf.unstack(x, _few(num), axis)),
    "ConcatV2": lambda *operands: tf.concat(operands[:-1], operands[-1]),
    "Split": lambda axis, x, *, num_split: list(tf.split(x, _few(num_split), axis)),
    "SplitV": lambda x, sizes, axis, *, num_split: list(tf.split(x, sizes, axis, _few(num_split))),
    "PadV2": lambda x, paddings, fill: tf.pad(x, paddings, constant_values=fill),
    "MirrorPad": lambda x, paddings, *, mode: tf.pad(x, paddings, mode),
    "OneHot": lambda indices, depth, on, off, *, axis=-1: tf.one_hot(indices, depth, on, off, axis),
    "GatherV2": lambda x, indices, axis, *, batch_dims=0: tf.gather(x, indices, axis=axis, batch_dims=batch_dims),
    "StridedSlice": _sliced(lambda x, key: x[key]),
    "TensorStridedSliceUpdate": _sliced(lambda x, key, value: x.at[key].set(value)),
    "ResourceStridedSliceAssign": _sliced(lambda variable, key, value: variable._assign_at(key, value)),
    "StridedSliceGrad": _sliced(lambda shape, key, upstream: tf.zeros(shape, upstream.dtype).at[key].set(upstream)),
    "DynamicStitch": _stitch,
    "ListDiff": _difference,
    "BroadcastGradientArgs": _stretched_axes,
    "Sum": _reduction(tf.reduce_sum),
    "Prod": _reduction(tf.reduce_prod),
    "Mean": _reduction(tf.reduce_mean),
    "Max": _reduction(tf.reduce_max),
    "Min": _reduction(tf.reduce_min),
    "All": _reduction(tf.reduce_all),
    "Any": _reduction(tf.reduce_any),
    "EuclideanNorm": _reduction(tf.math.reduce_euclidean_norm),
    "Cumsum": _cumulative(tf.cumsum),
    "Cumprod": _cumulative(tf.math.cumprod),
    "CumulativeLogsumexp": _cumulative(tf.math.cumulative_logsumexp),
    "ArgMax": lambda x, axis, *, output_type=int64: tf.argmax(x, axis, output_type),
    "ArgMin": lambda x, axis, *, output_type=int64: tf.argmin(x, axis, output_type),
    "TopKV2": lambda x, k, *, index_type=int32: _named("values indices", tf.math.top_k(x, k, index_type=index_type)),
    "LowerBound": lambda table, values, *, out_type=int32: tf.searchsorted(table, values, "left", out_type),
    "UpperBound": lambda table, values, *, out_type=int32: tf.searchsorted(table, values, "right", out_type),
    "Unique": lambda x, *, out_idx=int32: _named("y idx", tf.unique(x, out_idx)),
    "UniqueWithCounts": lambda x, *, out_idx=int32: _named("y idx count", tf.unique_with_counts(x, out_idx)),
    "Bincount": lambda values, size, weights: _bincount(tf.reshape(values, [-1]), size, tf.reshape(weights, [-1])),
    "DenseBincount": _bincount,
    "InTopKV2": lambda predictions, targets, k: tf.math.in_top_k(targets, predictions, k),
    "MatMul": lambda a, b, *, transpose_a=False, transpose_b=False: tf.matmul(a, b, transpose_a, transpose_b),
    **dict.fromkeys(
        ["BatchMatMul", "BatchMatMulV2"],
        lambda a, b, *, adj_x=False, adj_y=False: tf.matmul(a, b, adjoint_a=adj_x, adjoint_b=adj_y),
    ),
    "BatchMatMulV3": lambda a, b, *, Tout, adj_x=False, adj_y=False: tf.matmul(
        tf.cast(a, Tout), tf.cast(b, Tout), adjoint_a=adj_x, adjoint_b=adj_y
    ),
    "Einsum": lambda *operands, equation: tf.einsum(equation, *operands),
    "MatrixInverse": lambda x, *, adjoint=False: tf.linalg.inv(x, adjoint),
    "MatrixSolve": lambda a, b, *, adjoint=False: tf.linalg.solve(a, b, adjoint),
    "MatrixTriangularSolve": lambda a, b, *, lower=True, adjoint=False: tf.linalg.triangular_solve(
        a, b, lower, adjoint
    ),
    "MatrixSolveLs": lambda a, b, weight, *, fast=True: tf.linalg.lstsq(a, b, static(weight, "l2_regularizer"), fast),
    "LogMatrixDeterminant": lambda x: _named("sign log_abs_determinant", tf.linalg.slogdet(x)),
    "Qr": lambda x, *, full_matrices=False: _named("q r", tf.linalg.qr(x, full_matrices)),
    "Svd": lambda x, *, full_matrices=False: _named("s u v", tf.linalg.svd(x, full_matrices)),
    "SelfAdjointEigV2": lambda x: _named("e v", tf.linalg.eigh(x)),
    "Eig": lambda x: _named("e v", tf.linalg.eig(x)),
    "Lu": lambda x, *, output_idx_type=int32: _named("lu p", tf.linalg.lu(x, output_idx_type)),
    "TridiagonalSolve": lambda diagonals, rhs, *, perturb_singular=False: tf.linalg.tridiagonal_solve(
        diagonals, rhs, perturb_singular=perturb_singular
    ),
    "TridiagonalMatMul": lambda upper, main, lower, rhs: tf.linalg.tridiagonal_matmul(
        tf.concat([upper, main, lower], -2), rhs
    ),
    "MatrixDiagV3": lambda x, k, rows, columns, fill, *, align="RIGHT_LEFT": tf.linalg.diag(
        x,
        k=static(k, "k"),
        num_rows=static(rows, "num_rows"),
        num_cols=static(columns, "num_cols"),
        padding_value=fill,
        align=align,
    ),
    "MatrixDiagPartV3": lambda x, k, fill, *, align="RIGHT_LEFT": tf.linalg.diag_part(
        x, k=static(k, "k"), padding_value=fill, align=align
    ),
    "MatrixSetDiagV3": lambda x, diagonal, k, *, align="RIGHT_LEFT": tf.linalg.set_diag(
        x, diagonal, k=static(k, "k"), align=align
    ),
    "LeakyRelu": lambda x, *, alpha=0.2: tf.nn.leaky_relu(x, alpha),
    "BiasAdd": lambda x, bias, *, data_format="NHWC": tf.nn.bias_add(
        x, bias, "NC..." if data_format == "NCHW" else None
    ),
    "SoftmaxCrossEntropyWithLogits": _cross_entropy,
    "SparseSoftmaxCrossEntropyWithLogits": _cross_entropy,
    "ReluGrad": lambda upstream, x: arrays.select(x > 0, upstream, 0),
    "SoftplusGrad": lambda upstream, x: upstream * tf.sigmoid(x),
    "TanhGrad": lambda y, upstream: upstream * tf.math.conj(1 - y * y),
    "SigmoidGrad": lambda y, upstream: upstream * tf.math.conj(y * (1 - y)),
    "SqrtGrad": lambda y, upstream: upstream * 0.5 / tf.math.conj(y),
    "RsqrtGrad": lambda y, upstream: upstream * -0.5 * tf.math.conj(y * y * y),
    "ReciprocalGrad": lambda y, upstream: -upstream * tf.math.conj(y * y),
    "BiasAddGrad": lambda x, *, data_format="NHWC": tf.reduce_sum(
        x, [axis for axis in range(x._rank) if axis != (1 if data_format == "NCHW" else x._rank - 1)]
    ),
}
