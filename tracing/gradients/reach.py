"""Whether a gradient would reach the same values for every item of a batch.

A gradient that is not live stays away from derivatives, which may be infinite. But a batch's gradient is live for all
its items or for none, so a value that only some of them use would give the others 0 * inf.
"""

from __future__ import annotations

import collections
import enum

from autograph.runtime import ops
from autograph.runtime.graph import Graph, Node, Value
from autograph.tracing.batching.plan import Plan
from autograph.tracing.gradients.cotangents import is_mask
from autograph.tracing.gradients.rules import rule_for
from autograph.tracing.gradients.steps import is_inexact
from autograph.tracing.tensor import GraphTensor


class _Reach(enum.IntEnum):
    """The items for which a result depends on a value. Of two paths between them, the greater counts."""

    NONE = 0
    ALL_OR_NONE = 1  # The run decides, for all the items alike.
    SOME = 2
    ALL = 3


_Reached = collections.defaultdict[Value, _Reach]


def reaches_only_some_items(graph: Graph, plan: Plan) -> bool:
    """Whether one of the results may depend on a value that a nonlinear op gave, for some items and not for others."""
    if not any(plan.diverges(node) or _picks_by_item(node, plan) for node in graph.walk()):
        return False
    analysis = _Analysis(plan)
    return any(
        reach is _Reach.SOME and plan.is_mapped(value) and _is_nonlinear(value.producer)
        for result in graph.outputs
        for value, reach in analysis.from_result(graph, result).items()
    )


def _is_nonlinear(node: Node | None) -> bool:
    rule = None if node is None else rule_for(node.op, node.attrs)
    return rule is not None and not rule.linear


def _picks(node: Node) -> bool:
    """Whether it masks a gradient, or reads or overwrites an item of a list."""
    if node.op is ops.select:
        return is_mask(GraphTensor(node.inputs[0]))
    return node.is_copy and (node.op in (ops.gather, ops.strided_slice) or isinstance(node.op, ops.Update))


def _picks_by_item(node: Node, plan: Plan) -> bool:
    return _picks(node) and plan.is_mapped(*[x for x in node.inputs if not is_inexact(x)])


def _nothing() -> _Reached:
    return collections.defaultdict(lambda: _Reach.NONE)


def _add(total: _Reached, inner: _Reached, outer: _Reach) -> None:
    """Add the paths that go through a value which is itself reached so far."""
    for value, reach in inner.items():
        if reach and outer:
            in_series = min(reach, outer) if _Reach.ALL in (reach, outer) else max(reach, outer)
            total[value] = max(total[value], in_series)


def _one_or_other(first: _Reach, second: _Reach, diverges: bool) -> _Reach:
    if first is second and first in (_Reach.NONE, _Reach.ALL):
        return first
    return _Reach.SOME if diverges or _Reach.SOME in (first, second) else _Reach.ALL_OR_NONE


class _Analysis:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._known = plan, dict[tuple[Graph, Value], _Reached]()

    def from_result(self, graph: Graph, result: Value) -> _Reached:
        """How far one of a graph's results reaches each value that the graph uses, at any depth."""
        if (graph, result) not in self._known:
            reached = self._known[graph, result] = _nothing()
            reached[result] = _Reach.ALL if is_inexact(result) else _Reach.NONE
            for node in reversed(graph.nodes):
                for slot, value in enumerate(node.outputs):
                    if reach := reached.get(value):
                        _add(reached, self._through(node, slot), reach)
        return self._known[graph, result]

    def _through(self, node: Node, slot: int) -> _Reached:
        if node.op is ops.branch:
            return self._branch(node, slot)
        if node.op is ops.loop:
            return self._loop(node, slot)
        reached = _nothing()
        if node.op is not ops.stop_gradient and rule_for(node.op, node.attrs):
            picked = _Reach.SOME if _picks_by_item(node, self._plan) else _Reach.ALL_OR_NONE
            reached.update((x, picked if _picks(node) else _Reach.ALL) for x in node.inputs if is_inexact(x))
        return reached

    def _branch(self, node: Node, slot: int) -> _Reached:
        first, second = (self.from_result(side, side.outputs[slot]) for side in node.subgraphs)
        reached = first | second  # A side runs on just the items that take it.
        for x in node.captures():
            reached[x] = _one_or_other(first[x], second[x], self._plan.diverges(node))
        return reached

    def _loop(self, node: Node, slot: int) -> _Reached:
        body, diverges = node.attrs["body"], self._plan.diverges(node)
        state, earlier = [_Reach.ALL if at == slot else _Reach.NONE for at in range(len(body.inputs))], None
        while state != earlier:  # Until it holds for any number of iterations that are still to come.
            reached = _nothing()
            for result, reach in zip(body.outputs[1:], state):
                if reach:
                    _add(reached, self.from_result(body, result), reach)
            state, earlier = [_one_or_other(now, reached[x], diverges) for now, x in zip(state, body.inputs)], state
        for x in node.captures():
            reached[x] = _one_or_other(reached[x], _Reach.NONE, diverges)
        for x, reach in zip(node.inputs[1:], state):
            reached[x] = max(reached[x], reach)
        return reached
