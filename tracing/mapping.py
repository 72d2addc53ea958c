"""Batching a function of the user's, which may do more than add nodes to a graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from autograph.runtime import ops
from autograph.runtime.graph import Node
from autograph.tracing import regions, tree
from autograph.tracing.batching.plan import Plan
from autograph.tracing.batching.rules import Batched
from autograph.tracing.batching.transform import batch, flattened, items_of
from autograph.tracing.context import current_trace, state
from autograph.tracing.gradients.reach import reaches_only_some_items
from autograph.tracing.gradients.tape import GradientTape
from autograph.tracing.staging.joins import Region
from autograph.tracing.tensor import Tensor

StagedLoop = Callable[[Callable[[list[Tensor]], list[Tensor]], list[Tensor]], list[Tensor]]
"""Like `map_fn`."""


class Mapped(NamedTuple):
    """A function's results for all the items."""

    model: Any  # One item's result, of which only the nesting and the classes are of use.
    tensors: list[Tensor]  # For each of its leaves but None, those of all the items, stacked.
    varies: list[bool]  # For each of those, whether it may differ between items.

    def nested(self, leaves: list[Any]) -> Any:
        given = iter(leaves)
        return tree.map(lambda leaf: None if leaf is None else next(given), self.model)


def map_items(
    function: Callable[[list[Tensor]], Any],
    tensors: list[Tensor],
    count: Any,
    to_tensor: Callable[[Any], Tensor],
    staged_loop: StagedLoop,
) -> Mapped:
    """In a trace, apply a function to each of the `count` rows of some tensors.

    It is traced for one item. If that graph does not hold all that it does, it is traced again as the body of a loop.
    """

    def flat(result: Any) -> list[Tensor]:
        return [to_tensor(leaf) for leaf in tree.leaves(result) if leaf is not None]

    def trace() -> None:
        models.append(function(items_of(tensors)))
        regions.set_outputs(body, flat(models[0]))

    assert state.graph is not None
    region, body, models = Region(state.graph, (function,), None, "the item"), regions.subgraph(), list[Any]()
    if (path := region.trace(body, trace)).error:
        raise path.error
    uses_a_tape = any(isinstance(thing, GradientTape) for thing in region.snapshot.objects())
    awaits_a_loop = current_trace().when_closed.pop(body, None)
    plan = Plan(graph := flattened(body), graph.inputs)
    if path.changes or uses_a_tape or awaits_a_loop or any(_is_per_call(node, plan) for node in graph.walk()):
        varies = [bool(path.changes) or plan.is_mapped(value) for value in graph.outputs]
        return Mapped(models[0], staged_loop(lambda item: flat(function(item)), tensors), varies)
    results = batch(graph, count, [Batched(x, True) for x in tensors], must_loop=reaches_only_some_items(graph, plan))
    return Mapped(models[0], [x.stacked(count) for x in results], [x.is_mapped for x in results])


def _is_per_call(node: Node, plan: Plan) -> bool:
    """Whether it calls Python back, or gives a shared value a gradient of the user's, which need not be linear."""
    note = node.attrs.get("gradient")
    return node.op is ops.callback or (note is not None and bool(note.captured) and not plan.is_mapped(*node.inputs))
