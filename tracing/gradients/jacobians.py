"""Jacobians: one backward pass for each element of the target. In a trace, the passes are batched."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from autograph.runtime import ops
from autograph.tracing import arrays
from autograph.tracing.batching.transform import mapped
from autograph.tracing.context import is_tracing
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

    if not is_tracing():
        columns = zip(*[gradients(position) for position in range(max(count, 1))])
        return [
            rows[0] and optional(query.zeros or rows[0].live, arrays.stack([row.dense() for row in rows])[:count])
            for rows in columns
        ]
    found: list[Cotangent | None] = []

    def one_pass(item: list[Tensor]) -> list[Tensor]:
        found.extend(gradients(item[0]))
        return [x for row in found if row is not None for x in (row.dense(), as_tensor(row.live))]

    outputs = iter(mapped(one_pass, [arrays.arange(count)]))

    def result(row: Cotangent) -> Any:
        table, exists = next(outputs), next(outputs)
        return optional(query.zeros or row.live is True or arrays.reduce(ops.reduce_all, exists), table)

    return [row and result(row) for row in found]
