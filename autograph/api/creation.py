"""Making tensors, and asking for their sizes."""

from __future__ import annotations

import builtins
from typing import Any

from autograph.api.arguments import (
    at_least,
    axis_of,
    expect,
    expect_dtype,
    one_of,
    one_size,
    ranked,
    size_list,
    typed,
)
from autograph.runtime import dtypes, ops, shapes
from autograph.tracing import arrays
from autograph.tracing.arrays import along, cast
from autograph.tracing.dispatch import apply, static_value
from autograph.tracing.operands import as_tensor, is_python_number, promoted, result_dtype, unify
from autograph.tracing.tensor import Tensor, TensorLike
from autograph.tracing.tensor_shape import TensorShape, is_measured, is_whole

newaxis = None


def constant(value: Any, dtype: Any = None, shape: Any = None, name: str | None = "Const") -> Tensor:
    """A tensor that holds a copy of the value. Given a `shape`, one element fills it and several are reshaped."""
    x = as_tensor(value, dtype)
    if shape is None:
        return x
    return fill(shape, arrays.reshape(x, [])) if shapes.size(x._shape) == 1 else arrays.reshape(x, shape)


def convert_to_tensor(value: Any, dtype: Any = None, dtype_hint: Any = None, name: str | None = None) -> Tensor:
    """The value as a tensor. It must have `dtype` if that is given, and takes `dtype_hint` if that suits it."""
    return as_tensor(value, dtype, dtype_hint)


def is_tensor(x: Any) -> bool:
    """Whether the value is a tensor or a Variable."""
    return isinstance(x, TensorLike) and not is_python_number(x)


def get_static_value(tensor: Any, partial: bool = False) -> Any:
    """A tensor's value as an array if it is known while tracing, or else None. Any other value is returned."""
    if not isinstance(tensor, TensorLike):
        return tensor
    known = static_value(as_tensor(tensor))
    return None if known is None else known.copy()[()]


def identity(input: Any, name: str | None = None) -> Tensor:
    """A new tensor with the same value."""
    return apply(ops.identity, as_tensor(input))


def fill(dims: Any, value: Any, name: str | None = None) -> Tensor:
    """A tensor whose every element is the scalar `value`."""
    return arrays.broadcast_to(ranked(value, "fill", "the value", 0, 0), dims)


def ones(shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    """A tensor of ones."""
    return fill(shape, as_tensor(1, dtype))


def ones_like(input: Any, dtype: Any = None, name: str | None = None) -> Tensor:
    """Ones in the shape of `input`, and in its dtype unless another is given."""
    x = as_tensor(input)
    return ones(arrays.shape(x), x.dtype if dtype is None else dtype)


def range(start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None, name: str | None = "range") -> Tensor:
    """The numbers from `start` up to `limit`, which is left out, in steps of `delta`. `range(n)` starts at 0."""
    bounds = [0, start, delta] if limit is None else [start, limit, delta]
    if dtype is None:
        return apply(ops.arange, *unify(*[item if is_python_number(item) else as_tensor(item) for item in bounds]))
    return apply(ops.arange, *[cast(item, dtype) for item in bounds])


def linspace(start: Any, stop: Any, num: Any, name: str | None = None, axis: int = 0) -> Tensor:
    """`num` evenly spaced numbers from `start` to `stop`, both included, along a new axis. Integers give float64."""
    dtype = result_dtype([start, stop])
    dtype = expect_dtype(dtypes.float64 if dtype.is_integer else dtype, "linspace", dtypes.INEXACT)
    start, stop, count = promoted(start, dtype), promoted(stop, dtype), one_size(num, "count")
    expect(count >= 0, "linspace", "the count {} is negative", count)
    last, span = at_least(count - 1, 1), stop - start
    axis = axis_of(span, axis, "linspace", extra=1) - arrays.rank(span, "linspace") - 1
    start, stop, step = (
        arrays.broadcast_like(x, span)[along(axis, None)] for x in (start, stop, span / cast(last, dtype))
    )
    positions = arrays.arange(count)[(..., *[None] * (-axis - 1))]
    return arrays.select(positions == last, stop, start + step * cast(positions, dtype))


def meshgrid(*args: Any, indexing: str = "xy", name: str | None = None) -> list[Tensor]:
    """Each vector, repeated over the grid that they span. With "xy" indexing the first two axes are swapped."""
    vectors = [arrays.reshape(vector, [-1]) for vector in args]
    axes = list(builtins.range(len(vectors)))
    if one_of(indexing, ("xy", "ij"), "meshgrid", "indexing") == "xy":
        axes[:2] = reversed(axes[:2])
    sizes = [arrays.dimension(vectors[position], 0) for position in axes]
    spread = [vector[(..., *[None] * (len(axes) - axis - 1))] for vector, axis in zip(vectors, axes)]
    return [arrays.broadcast_to(vector, sizes) for vector in spread]


def one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    """`on_value` at each index along a new axis, and `off_value` elsewhere. An index out of range is all off."""
    indices, depth = typed(as_tensor(indices, hint=dtypes.int32), "one_hot", dtypes.INTEGERS), one_size(depth, "depth")
    expect(depth >= 0, "one_hot", "the depth {} is negative", depth)
    given = [value for value in (on_value, off_value) if value is not None]
    dtype = (result_dtype(given) if given else dtypes.float32) if dtype is None else dtype
    on = as_tensor(1 if on_value is None else on_value, dtype)
    off = as_tensor(0 if off_value is None else off_value, dtype)
    axis = -1 if axis is None else axis
    # A narrow dtype could not count up to the depth.
    indices = arrays.expand_dims(indices if indices.dtype.size >= 4 else cast(indices, dtypes.int32), axis)
    after = -axis - 1 if axis < 0 else arrays.rank(indices, "one_hot") - axis - 1
    classes = range(depth, dtype=indices.dtype)[(..., *[None] * after)]
    return arrays.select(indices == classes, on, off)


def sequence_mask(lengths: Any, maxlen: Any = None, dtype: Any = dtypes.bool, name: str | None = None) -> Tensor:
    """For each length, a row of `maxlen` flags of which the first `length` are true."""
    lengths = typed(lengths, "sequence_mask", dtypes.REALS)
    if maxlen is None:
        maxlen = at_least(cast(arrays.reduce(ops.reduce_max, lengths), dtypes.int64), 0)
    count = one_size(maxlen, "maximum length")
    expect(count >= 0, "sequence_mask", "the maximum length {} is negative", count)
    return cast(arrays.arange(count) < cast(lengths, dtypes.int64)[..., None], dtype)


def eye(
    num_rows: Any,
    num_columns: Any = None,
    batch_shape: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """An identity matrix, or a batch of them."""
    rows = one_size(num_rows, "number of rows")
    columns = rows if num_columns is None else one_size(num_columns, "number of columns")
    expect((rows >= 0) & (columns >= 0), "eye", "the sizes {} and {} must not be negative", rows, columns)
    matrix = cast(arrays.arange(rows)[:, None] == arrays.arange(columns), dtype)
    if batch_shape is None:
        return matrix
    return arrays.broadcast_to(matrix, [*size_list(batch_shape, "batch shape"), rows, columns])


def shape(input: Any, out_type: Any = None, name: str | None = None) -> Tensor:
    """The sizes that a tensor has in the run, as a vector. It is int32 unless `out_type` says otherwise."""
    return _narrowed(arrays.shape(input), out_type)


def size(input: Any, out_type: Any = None, name: str | None = None) -> Tensor:
    """The number of elements, as a scalar. It is int32 unless `out_type` says otherwise."""
    count = arrays.size(input if isinstance(input, TensorLike) else as_tensor(input))
    return _narrowed(arrays.integers(count), out_type)


def rank(input: Any, name: str | None = None) -> Tensor:
    """The number of axes, as an int32 scalar."""
    return size(arrays.shape(input))


def _narrowed(sizes: Tensor, dtype: Any) -> Tensor:
    known = static_value(sizes)
    dtype = dtypes.int32 if dtype is None else dtypes.as_dtype(dtype)
    if known is None and dtype is dtypes.int32:
        largest = apply(ops.reduce_max, sizes, axes=None, keepdims=False)
        expect(largest < 2**31, "size", "{} does not fit in int32; pass out_type=tf.int64", largest)
    # As Python ints, sizes that do not fit are refused and not wrapped.
    return cast(sizes, dtype) if known is None else as_tensor(known.tolist(), dtype)


def broadcast_static_shape(shape_x: Any, shape_y: Any) -> TensorShape:
    """The TensorShape that two shapes broadcast to."""
    x, y = TensorShape(shape_x), TensorShape(shape_y)
    if is_whole(x) and is_whole(y) and (is_measured(x) or is_measured(y)):
        return (arrays.zeros(x) + arrays.zeros(y)).shape
    return TensorShape(shapes.broadcast(x._sizes, y._sizes))


def broadcast_dynamic_shape(shape_x: Any, shape_y: Any) -> Tensor:
    """The vector of sizes that two such vectors broadcast to."""
    x, y = (as_tensor(sizes, hint=dtypes.int32) for sizes in (shape_x, shape_y))
    return shape(arrays.zeros(x) + arrays.zeros(y), x.dtype)
