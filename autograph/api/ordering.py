"""Sorting and searching. Sorts are stable, and NaN is greater than every number."""

from __future__ import annotations

from typing import Any, NamedTuple

from autograph.api.arguments import axis_of, expect, one_of, one_size, ranked, typed
from autograph.api.layout import move_axis
from autograph.api.selection import gather, take_along
from autograph.runtime import dtypes, ops
from autograph.runtime.pickling import pickled_as
from autograph.tracing import arrays
from autograph.tracing.arrays import cast, dimension
from autograph.tracing.dispatch import apply
from autograph.tracing.operands import as_tensor, unify
from autograph.tracing.tensor import Tensor


@pickled_as("TopKV2")
class TopKV2(NamedTuple):
    """What `top_k` gives."""

    values: Tensor
    indices: Tensor


@pickled_as("Unique")
class Unique(NamedTuple):
    """What `unique` gives."""

    y: Tensor
    idx: Tensor


@pickled_as("UniqueWithCounts")
class UniqueWithCounts(NamedTuple):
    """What `unique_with_counts` gives."""

    y: Tensor
    idx: Tensor
    count: Tensor  # type: ignore[assignment]  # TensorFlow's name hides the tuple's method.


def _order(x: Tensor, descending: bool = False, count: Any = None) -> Tensor:
    count = dimension(x, -1) if count is None else count
    return apply(ops.argsort, x, arrays.integers(count), descending=descending)


def _rows_and_order(op: str, values: Any, axis: Any, direction: str) -> tuple[Tensor, Tensor, int]:
    x = ranked(typed(values, op, dtypes.REALS), op, "the values", 1)
    axis = axis_of(x, axis, op)
    rows = move_axis(x, axis, -1, op)
    return rows, _order(rows, one_of(direction, ("ASCENDING", "DESCENDING"), op, "direction") == "DESCENDING"), axis


def argsort(
    values: Any, axis: int = -1, direction: str = "ASCENDING", stable: bool = False, name: str | None = None
) -> Tensor:
    """The int32 positions that put a tensor in order along an axis. Ties keep their order."""
    _, order, axis = _rows_and_order("argsort", values, axis, direction)
    return move_axis(cast(order, dtypes.int32), -1, axis, "argsort")


def sort(values: Any, axis: int = -1, direction: str = "ASCENDING", name: str | None = None) -> Tensor:
    """The tensor in order along an axis."""
    rows, order, axis = _rows_and_order("sort", values, axis, direction)
    return move_axis(take_along(rows, order, arrays.rank(rows, "sort") - 1), -1, axis, "sort")


def top_k(
    input: Any, k: Any = 1, sorted: bool = True, index_type: Any = dtypes.int32, name: str | None = None
) -> TopKV2:
    """The `k` greatest elements along the last axis, greatest first, and their positions. Ties go to the lower."""
    x = ranked(typed(input, "top_k", dtypes.REALS), "top_k", "the input", 1)
    order = _order(x, descending=True, count=one_size(k, "count"))
    return TopKV2(take_along(x, order, arrays.rank(x, "top_k") - 1), cast(order, index_type))


def in_top_k(targets: Any, predictions: Any, k: Any, name: str | None = None) -> Tensor:
    """Whether each row's target class has a finite score that fewer than `k` others exceed."""
    scores, targets = ranked(predictions, "in_top_k", "the predictions", 2, 2), arrays.integers(targets, "targets")
    exists = (targets >= 0) & (targets < dimension(scores, 1))
    own = gather(scores, arrays.select(exists, targets, 0), batch_dims=1)
    better = arrays.reduce(ops.reduce_sum, cast(scores > own[:, None], dtypes.int64), 1)
    return exists & (better < k) & arrays.reduce(ops.reduce_all, abs(scores) < float("inf"), 1)


def searchsorted(
    sorted_sequence: Any, values: Any, side: str = "left", out_type: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    """Where each value would be inserted along the last axis to keep it sorted: before its equals, or after."""
    table, values = unify(sorted_sequence, values)
    one_of(side, ("left", "right"), "searchsorted", "side")
    if table._rank == 1 and values._rank != 1:
        return arrays.reshape(searchsorted(table, arrays.reshape(values, [-1]), side, out_type), arrays.shape(values))
    return cast(apply(ops.search_sorted, table, values, side=side), out_type)


def is_non_decreasing(x: Any, name: str | None = None) -> Tensor:
    """Whether no element, in row-major order, is less than the one before."""
    flat = arrays.reshape(typed(x, "is_non_decreasing", dtypes.REALS), [-1])
    return arrays.reduce(ops.reduce_all, flat[:-1] <= flat[1:])


def is_strictly_increasing(x: Any, name: str | None = None) -> Tensor:
    """Whether each element, in row-major order, is greater than the one before."""
    flat = arrays.reshape(typed(x, "is_strictly_increasing", dtypes.REALS), [-1])
    return arrays.reduce(ops.reduce_all, flat[:-1] < flat[1:])


def invert_permutation(x: Any, name: str | None = None) -> Tensor:
    """The `y` for which `y[x[i]] == i`."""
    x = ranked(typed(x, "invert_permutation", dtypes.INTEGERS), "invert_permutation", "the permutation", 1, 1)
    positions = cast(arrays.arange(dimension(x, 0)), x.dtype)
    inverse = _placed(positions, x)
    is_permutation = arrays.reduce(ops.reduce_all, gather(x, inverse) == positions)
    expect(is_permutation, "invert_permutation", "{} is not a permutation", x)
    return inverse


def _placed(values: Tensor, positions: Tensor) -> Tensor:
    return apply(ops.scatter, arrays.zeros_like(values), values, positions, axis=0, combine="set")


def unique(x: Any, out_idx: Any = dtypes.int32, name: str | None = None) -> Unique:
    """The distinct elements of a vector in order of first appearance, and each element's position among them."""
    x = ranked(as_tensor(x), "unique", "the input", 1, 1)
    order = _order(cast(x, dtypes.int8) if x.dtype.is_bool else typed(x, "unique", dtypes.REALS))
    ordered = gather(x, order)
    starts_run = arrays.concat([arrays.broadcast_to(True, arrays.shape(x[:1])), ordered[1:] != ordered[:-1]])
    is_first = _placed(starts_run, order)  # The sort is stable, so each run starts with the first appearance.
    first_appearance = gather(order[starts_run], _count_up(starts_run))
    return Unique(x[is_first], cast(_placed(gather(_count_up(is_first), first_appearance), order), out_idx))


def _count_up(flags: Tensor) -> Tensor:
    """Number the true flags from 0, and give each false one the number of the last true one."""
    return apply(ops.cumsum, cast(flags, dtypes.int64), axis=0) - 1


def unique_with_counts(x: Any, out_idx: Any = dtypes.int32, name: str | None = None) -> UniqueWithCounts:
    """What `unique` gives, and how often each distinct element appears."""
    y, idx = unique(x, out_idx)
    return UniqueWithCounts(y, idx, arrays.zeros_like(y, out_idx).at[idx].add(1))
