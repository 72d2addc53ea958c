"""Loops over the items of a batch, which stack what each gives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.graph import Type
from autograph.runtime.ops.indexing import OPERAND, Span
from autograph.tracing import arithmetic, arrays, regions
from autograph.tracing.batching.rules import batch_shape, with_batch
from autograph.tracing.context import recording
from autograph.tracing.dispatch import apply
from autograph.tracing.operands import as_tensor
from autograph.tracing.tensor import Tensor


def blank(count: Any, item: Type) -> Tensor:
    """Room for `count` items. A size that is not yet known is 0."""
    return arrays.zeros([count, *[size or 0 for size in item.shape or ()]], item.dtype)


def rows_of(x: Tensor, positions: Tensor) -> Tensor:
    return apply(ops.gather, x, positions, axis=0)


def with_rows(x: Tensor, positions: Tensor, rows: Tensor) -> Tensor:
    return apply(ops.scatter, x, rows, positions, axis=0, combine="set")


def scan(
    count: Any, step: Callable[..., tuple[Sequence[Tensor], Sequence[Tensor]]], *carried: Tensor
) -> tuple[list[Tensor], list[Tensor]]:
    """`carried, results = step(position, *carried)` for each position. Gives the last state, and stacked results."""
    with recording(body := regions.subgraph()):
        position = regions.placeholder(dtypes.int64, ())
        following, results = step(position, *[regions.placeholder(x.dtype, x._shape) for x in carried])
        tables = [regions.placeholder(x.dtype, batch_shape(count, x._shape)) for x in results]
        filled = [with_rows(_fitted(table, x, position, count), position, x) for table, x in zip(tables, results)]
        state = [position + 1, *following, *filled]
        go_again = state[0] < count
    initial = [arrays.zero(dtypes.int64), *carried, *[blank(count, Type(x.dtype, x._shape)) for x in results]]
    last = regions.add_while(as_tensor(count > 0), initial, body, go_again, state)[1:]
    return last[: len(carried)], last[len(carried) :]


def _fitted(table: Tensor, item: Tensor, position: Tensor, count: Any) -> Tensor:
    """The table, with the shape that the first item gives it."""
    if shapes.is_static(item._shape):
        return table
    sizes, earlier = arrays.shape(item), arrays.shape(table)[1:]
    is_same = regions.either(position == 0, lambda: as_tensor(True), lambda: _are_equal(sizes, earlier))
    arrays.require(is_same, "results of shapes {} and {} cannot be stacked", earlier, sizes)
    if item._shape is None:  # Resizing cannot change the rank.
        return regions.either(position == 0, lambda: arrays.zeros(with_batch(count, sizes), item.dtype), lambda: table)
    return arrays.ensure_shape(apply(ops.resize, table, with_batch(count, sizes)), table._shape)


def _are_equal(first: Tensor, second: Tensor) -> Tensor:
    has_same_rank = arrays.dimension(first, 0) == arrays.dimension(second, 0)
    return regions.either(
        has_same_rank, lambda: arrays.reduce(ops.reduce_all, first == second), lambda: as_tensor(False)
    )


def in_chunks(count: Any, most: int, step: Callable[[Any, Tensor], Sequence[Tensor]]) -> list[Tensor]:
    """Join `step(size, positions)` for runs of at most so many positions. The results' items have static shapes.

    All runs have one size, so the last may overlap the one before it.
    """
    size = -(-count // -(-count // most)) if isinstance(count, int) else arithmetic.minimum(count, most)
    with recording(body := regions.subgraph()):
        done = regions.placeholder(dtypes.int64, ())
        stop = arithmetic.minimum(done + size, count)
        results, start = step(size, stop - size + arrays.arange(size)), stop - size
        items = [Type(x.dtype, x._shape and x._shape[1:]) for x in results]
        tables = [regions.placeholder(item.dtype, batch_shape(count, item.shape)) for item in items]
        attrs = {"index": (Span(OPERAND, OPERAND),), "combine": "set"}
        tables = [apply(ops.slice_update, table, x, start, stop, **attrs) for table, x in zip(tables, results)]
        go_again = stop < count
    initial = [arrays.zero(dtypes.int64), *[blank(count, item) for item in items]]
    return regions.add_while(as_tensor(count > 0), initial, body, go_again, [stop, *tables])[1:]
