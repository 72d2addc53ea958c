"""Ops that read or update the elements at given positions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autograph.api.arguments import Size, axis_of, expect, expect_same_sizes, one_of, ranked, size_list
from autograph.api.layout import span
from autograph.runtime import dtypes, ops
from autograph.tracing import arrays, indexing
from autograph.tracing.arrays import dimension, dimensions
from autograph.tracing.dispatch import apply
from autograph.tracing.errors import SymbolicValueError
from autograph.tracing.operands import as_tensor, static, unify
from autograph.tracing.tensor import Tensor


def slice(input_: Any, begin: Any, size: Any, name: str | None = None) -> Tensor:
    """The block of shape `size` whose corner is at `begin`. A size of -1 reaches to the end of its axis."""
    x = as_tensor(input_)
    starts, counts = size_list(begin, "corner", x._rank), size_list(size, "sizes", x._rank)
    expect(len(starts) == len(counts), "slice", f"`begin` has {len(starts)} entries, but `size` has {len(counts)}")
    x = ranked(x, "slice", f"a tensor with a corner of {len(starts)} entries", len(starts), len(starts))
    for axis, (start, count, total) in enumerate(zip(starts, counts, dimensions(x))):
        if not isinstance(count, int):
            count = arrays.select(count == -1, total - start, count)
        elif count == -1:
            if isinstance(start, int) and start == 0:
                continue
            count = total - start
        fits = (start >= 0) & (count >= 0) & (count <= total - start)
        expect(fits, "slice", "{} elements from position {} do not fit an axis of size {}", count, start, total)
        x = span(x, axis, start, count)
    return x


def as_indices(value: Any) -> Tensor:
    """Positions as a tensor. Python's integers become int64, and so does an empty list."""
    return as_tensor(value, hint=dtypes.int64)


def _grid(sizes: Sequence[Size], rank: int) -> list[Tensor]:
    """For each size, its positions along that axis of a tensor of the given rank."""
    return [arrays.arange(size)[(..., *[None] * (rank - axis - 1))] for axis, size in enumerate(sizes)]


def _batch_sizes(op: str, params: Tensor, indices: Tensor, count: int) -> list[Size]:
    sizes = dimensions(ranked(params, op, "the indexed tensor", count + 1), op)[:count]
    expect_same_sizes(op, "the batch sizes", sizes, dimensions(indices, op)[:count])
    return sizes


def gather(
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    axis: Any = None,
    batch_dims: int = 0,
    name: str | None = None,
) -> Tensor:
    """The slices at `indices` along an axis. The first `batch_dims` axes of both tensors pair up."""
    x, indices = as_tensor(params), as_indices(indices)
    batch_dims += arrays.rank(indices, "gather") if batch_dims < 0 else 0
    axis = axis_of(x, batch_dims if axis is None else axis, "gather")
    if not batch_dims:
        return apply(ops.gather, x, indices, axis=axis)
    _batch_sizes("gather", x, indices, batch_dims)
    expect(0 < batch_dims <= axis, "gather", f"`batch_dims` is {batch_dims}, but must be between 0 and axis {axis}")
    for _ in range(axis - batch_dims):
        indices = arrays.expand_dims(indices, batch_dims)
    return take_along(x, indices, axis)


def take_along(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """A gather in which all the axes before `axis` pair up with those of `indices`, or broadcast."""
    return apply(ops.gather, x, *_grid(dimensions(x)[:axis], arrays.rank(indices, "gather")), indices, axis=0)


def _coordinates(op: str, x: Tensor, indices: Any, policy: str) -> tuple[Tensor, list[Tensor]]:
    """The index along each axis, from a tensor whose last axis holds them; and the tensor that they index."""
    one_of(policy, ("", "DEFAULT", "ERROR"), op, "bad_indices_policy")
    indices = ranked(as_indices(indices), op, "the indices", 1)
    depth = dimension(indices, -1)
    if not isinstance(depth, int):
        raise SymbolicValueError(f"{op} needs the last size of its indices. Fix: state it with tf.ensure_shape.")
    if depth == 0:  # Each index names the whole tensor.
        return x[None], [arrays.zeros(arrays.shape(indices)[:-1], dtypes.int64)]
    return x, [indices[..., axis] for axis in range(depth)]


def gather_nd(
    params: Any, indices: Any, batch_dims: int = 0, name: str | None = None, bad_indices_policy: str = ""
) -> Tensor:
    """The elements or slices whose coordinates lie along the last axis of `indices`."""
    x, coordinates = _coordinates("gather_nd", as_tensor(params), indices, bad_indices_policy)
    if batch_dims := static(batch_dims, "batch_dims"):
        sizes = _batch_sizes("gather_nd", x, coordinates[0], batch_dims)
        coordinates = _grid(sizes, arrays.rank(coordinates[0], "gather_nd")) + coordinates
    return apply(ops.gather, x, *coordinates, axis=0)


def boolean_mask(tensor: Any, mask: Any, axis: Any = None, name: str | None = "boolean_mask") -> Tensor:
    """The slices at which `mask` is true. Its axes pair up with the tensor's from `axis` on, and become one."""
    x = as_tensor(tensor)
    return indexing.boolean_mask(x, _truth(mask), axis_of(x, 0 if axis is None else axis, "boolean_mask"))


def _truth(value: Any) -> Tensor:
    return arrays.cast(value, dtypes.bool)


def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """`x` where the condition holds and `y` elsewhere; or, given neither, the coordinates of each true element."""
    if x is not None and y is not None:
        return arrays.select(condition, x, y)
    if x is not None or y is not None:
        raise ValueError("where: give both `x` and `y`, or neither")
    mask = _truth(condition)
    return where(mask[None])[:, :0] if mask._shape == () else arrays.stack(indexing.true_positions(mask), 1)


def dynamic_partition(data: Any, partitions: Any, num_partitions: int, name: str | None = None) -> list[Tensor]:
    """For each number below `num_partitions`, the slices that `partitions` labels with it."""
    labels = arrays.integers(partitions, "partitions")
    are_known = arrays.reduce(ops.reduce_all, (labels >= 0) & (labels < num_partitions))
    expect(
        are_known, "dynamic_partition", f"the partitions {{}} are not all between 0 and {num_partitions - 1}", labels
    )
    return [boolean_mask(data, labels == label) for label in range(num_partitions)]


def dynamic_stitch(indices: Any, data: Any, name: str | None = None) -> Tensor:
    """The tensor whose rows `indices[i]` are `data[i]`. Among equal indices, the last wins."""
    pairs = list(zip(map(arrays.integers, indices), unify(*data), strict=True))
    greatest = arrays.reduce(ops.reduce_max, arrays.concat([[-1], *[arrays.reshape(rows, [-1]) for rows, _ in pairs]]))
    row_shape = dimensions(pairs[0][1], "dynamic_stitch")[arrays.rank(pairs[0][0], "dynamic_stitch") :]
    result = arrays.zeros([greatest + 1, *row_shape], pairs[0][1].dtype)
    for rows, values in pairs:
        result = apply(ops.scatter, result, values, rows, axis=0, combine="set")
    return result


def unravel_index(indices: Any, dims: Any, name: str | None = None) -> Tensor:
    """The coordinates, along a new first axis, of positions in a flattened tensor of shape `dims`."""
    given, sizes = as_tensor(indices), size_list(dims, "sizes")
    rest, coordinates = arrays.integers(given, "indices"), []
    for size in reversed(sizes):
        rest, coordinate = divmod(rest, size)
        coordinates.append(coordinate)
    expect(arrays.reduce(ops.reduce_all, rest == 0), "unravel_index", "{} do not lie in shape {}", given, sizes)
    return arrays.cast(arrays.stack(coordinates[::-1]), given.dtype)


def reverse_sequence(
    input: Any, seq_lengths: Any, seq_axis: Any = None, batch_axis: Any = None, name: str | None = None
) -> Tensor:
    """For each item `i` of a batch, reverse the first `seq_lengths[i]` elements along `seq_axis`."""
    x, op = as_tensor(input), "reverse_sequence"
    first = [axis_of(x, 0 if batch_axis is None else batch_axis, op), axis_of(x, seq_axis, op)]
    order = first + [axis for axis in range(arrays.rank(x, op)) if axis not in first]
    rows, lengths = arrays.transpose(x, order), ranked(arrays.integers(seq_lengths), op, "the lengths", 1, 1)[:, None]
    positions = arrays.arange(dimension(rows, 1))
    turned = gather(rows, arrays.select(positions < lengths, lengths - 1 - positions, positions), batch_dims=1)
    return arrays.transpose(turned, [order.index(axis) for axis in range(len(order))])


def _scatter(op: str, tensor: Any, indices: Any, updates: Any, combine: str, policy: str = "") -> Tensor:
    original, updates = (
        (tensor, as_tensor(updates, hint=tensor.dtype)) if isinstance(tensor, Tensor) else unify(tensor, updates)
    )
    x, coordinates = _coordinates(op, original, indices, policy)
    result: Tensor = apply(ops.scatter, x, updates, *coordinates, axis=0, combine=combine)
    return result if x is original else result[0]


def scatter_nd(indices: Any, updates: Any, shape: Any, bad_indices_policy: str = "", name: str | None = None) -> Tensor:
    """Zeros of the given shape, with `updates` added at `indices`."""
    updates = as_tensor(updates)
    if updates.dtype.is_bool:
        return scatter_nd(indices, arrays.cast(updates, dtypes.int64), shape, bad_indices_policy) > 0
    return _scatter("scatter_nd", arrays.zeros(shape, updates.dtype), indices, updates, "add", bad_indices_policy)


def tensor_scatter_nd_update(tensor: Any, indices: Any, updates: Any, name: str | None = None) -> Tensor:
    """The tensor with `updates` in place of what `gather_nd` would read. Among equal indices, the last wins."""
    return _scatter("tensor_scatter_nd_update", tensor, indices, updates, "set")


def tensor_scatter_nd_add(
    tensor: Any, indices: Any, updates: Any, bad_indices_policy: str = "", name: str | None = None
) -> Tensor:
    """The tensor with `updates` added at `indices`."""
    return _scatter("tensor_scatter_nd_add", tensor, indices, updates, "add", bad_indices_policy)


def tensor_scatter_nd_sub(
    tensor: Any, indices: Any, updates: Any, bad_indices_policy: str = "", name: str | None = None
) -> Tensor:
    """The tensor with `updates` subtracted at `indices`."""
    x = as_tensor(tensor)
    return _scatter("tensor_scatter_nd_sub", x, indices, -as_tensor(updates, hint=x.dtype), "add", bad_indices_policy)


def tensor_scatter_nd_min(
    tensor: Any, indices: Any, updates: Any, bad_indices_policy: str = "", name: str | None = None
) -> Tensor:
    """The tensor with the elements at `indices` made at most `updates`."""
    return _scatter("tensor_scatter_nd_min", tensor, indices, updates, "min", bad_indices_policy)


def tensor_scatter_nd_max(
    tensor: Any, indices: Any, updates: Any, bad_indices_policy: str = "", name: str | None = None
) -> Tensor:
    """The tensor with the elements at `indices` made at least `updates`."""
    return _scatter("tensor_scatter_nd_max", tensor, indices, updates, "max", bad_indices_policy)
