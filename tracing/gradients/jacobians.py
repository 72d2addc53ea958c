"""Jacobians: one backward pass for each element of the target. In a trace, one loop makes all the passes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from autograph.runtime import dtypes, ops, shapes
from autograph.tracing import arrays, regions
from autograph.tracing.context import is_tracing, recording
from autograph.tracing.dispatch import apply
from autograph.tracing.gradients.cotangents import Cotangent
from autograph.tracing.operands import as_tensor
from autograph.tracing.staging.alternatives import optional, unless_none
from autograph.tracing.tensor import Tensor

if TYPE_CHECKING:
    from autograph.tracing.gradients.queries import GradientQuery


def jacobian(query: GradientQuery) -> list[Any]:
    """For each source, the derivative of every element of the query's one target."""
    shape = arrays.shape(query.targets[0])
    count = arrays.size(query.targets[0])
    tables = _passes(query, count, lambda one_hot: arrays.reshape(one_hot, shape))

    def shaped(source: Any, table: Tensor) -> Tensor:
        return arrays.reshape(table, arrays.concat([shape, arrays.shape(source)]))

    return [unless_none(table, functools.partial(shaped, x)) for table, x in zip(tables, query.sources)]


def batch_jacobian(query: GradientQuery) -> Tensor | None:
    """The Jacobian of each row of the query's target for the same row of its source."""
    (target,), (source,) = query.targets, query.sources
    (batch, *row), (other, *source_row) = (arrays.dimensions(x, "batch_jacobian") for x in (target, source))
    arrays.require(batch == other, "batch_jacobian needs one batch size, not {} and {}", batch, other)
    (table,) = _passes(query, math.prod(row), lambda one_hot: arrays.reshape(one_hot, row))
    order = (1, 0, *range(2, 2 + len(source_row)))
    return unless_none(table, lambda rows: arrays.reshape(arrays.transpose(rows, order), [batch, *row, *source_row]))


def _passes(query: GradientQuery, count: Any, weights: Callable[[Tensor], Tensor]) -> list[Any]:
    """For each source, a row for each of `count` one-hot vectors: its gradient under the weights made of that."""

    def gradients(position: Any) -> list[Cotangent | None]:
        one_hot = arrays.cast(arrays.arange(count) == position, query.targets[0].dtype)
        return query.answer([weights(one_hot)])

    def blank(source: Any) -> Tensor:
        sizes = arrays.concat([arrays.sizes([count]), arrays.shape(source)])
        return arrays.ensure_shape(arrays.zeros(sizes, source.dtype), table_shape(source))

    def table_shape(source: Any) -> shapes.Shape:
        return None if source._shape is None else (count if isinstance(count, int) else None, *source._shape)

    if not is_tracing():
        columns = zip(*[gradients(position) for position in range(max(count, 1))])
        return [
            rows[0] and optional(query.zeros or rows[0].live, arrays.stack([row.dense() for row in rows])[:count])
            for rows in columns
        ]
    body = regions.subgraph()
    with recording(body):
        position = regions.placeholder(dtypes.int64, ())
        found = gradients(position)
        connected = [(source, row) for source, row in zip(query.sources, found) if row is not None]
        following = position + 1
        results = [following]
        for source, row in connected:
            table, _ = regions.placeholder(source.dtype, table_shape(source)), regions.placeholder(dtypes.bool, ())
            results += [apply(ops.scatter, table, row.dense(), position, axis=0, combine="set"), as_tensor(row.live)]
        go_again = following < count
    initial = [arrays.zero(dtypes.int64), *[x for source, _ in connected for x in (blank(source), as_tensor(True))]]
    outputs = iter(regions.add_while(initial[0] < count, initial, body, go_again, results)[1:])

    def result(row: Cotangent) -> Any:
        table, exists = next(outputs), next(outputs)
        return optional(query.zeros or row.live is True or exists, table)

    return [row and result(row) for row in found]
