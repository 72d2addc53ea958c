"""Dead code elimination (DCE): remove what no result, effect or failure of a graph depends on."""

from __future__ import annotations

from collections.abc import Hashable

from autograph.runtime import ops, shapes
from autograph.runtime.graph import Graph, Node, Value
from autograph.runtime.optimize.analysis import implied_by


def prune(graph: Graph, fallible: set[Node]) -> bool:
    """Drop dead nodes, results of branches and loop variables, in place. Return whether a region lost anything."""
    liveness = _Liveness(fallible)
    liveness.keep_essentials(graph)
    liveness.pending += graph.outputs
    liveness.propagate()
    return _sweep(graph, liveness)


class _Liveness:
    """Marks from the roots, so that state which only feeds itself is never reached."""

    def __init__(self, fallible: set[Node]) -> None:
        self.nodes: set[Node] = set()
        self.values: set[Value] = set()
        self.pending: list[Value] = []
        self._fallible = fallible
        self._sources: dict[Value, list[Value]] = {}  # For the values that cross the edge of a region.

    def keep_essentials(self, graph: Graph) -> tuple[bool, bool]:
        """Keep the nodes that must run. Return whether there are any, and whether any of them has effects."""
        checked: set[Hashable] = set()  # What later nodes check, before anything can be seen to happen.
        any_essential = any_effects = False
        for node in reversed(graph.nodes):
            essential = effects = node.op.has_effects
            if node.op.regions:
                self._connect(node)
                for subgraph in node.subgraphs:
                    inner_essential, inner_effects = self.keep_essentials(subgraph)
                    essential |= inner_essential or node.op.can_fail(node)
                    effects |= inner_effects
            elif node in self._fallible:
                check = _check_made_by(node)
                essential |= check not in checked
                checked.add(check)
            if essential:
                self._keep(node)
            if effects:
                checked.clear()
            any_essential, any_effects = any_essential or essential, any_effects or effects
        return any_essential, any_effects

    def propagate(self) -> None:
        while self.pending:
            value = self.pending.pop()
            if value not in self.values:
                self.values.add(value)
                self.pending += self._sources.get(value, ())
                if value.producer is not None:
                    self._keep(value.producer)

    def _keep(self, node: Node) -> None:
        if node not in self.nodes:
            self.nodes.add(node)
            self.pending += [node.inputs[0], node.attrs["body"].outputs[0]] if node.op is ops.loop else node.inputs

    def _connect(self, node: Node) -> None:
        if node.op is ops.loop:
            body = node.attrs["body"]
            for start, before, after, result in zip(node.inputs[1:], body.inputs, body.outputs[1:], node.outputs):
                self._sources[result], self._sources[before] = [before], [start, after]
        else:
            for result, *sources in zip(node.outputs, *[subgraph.outputs for subgraph in node.subgraphs]):
                self._sources[result] = sources


def _check_made_by(node: Node) -> Hashable:
    """Equal for nodes that fail together. When a rule moves an update to another tensor, this lets the old one go."""
    if isinstance(node.op, ops.Update) and shapes.is_static(node.inputs[0].shape):
        return node.op, node.inputs[0].shape, *node.inputs[1:], node.attrs.get("index"), node.attrs.get("axis")
    return node


def _assume_another_iteration(loop: Node, liveness: _Liveness) -> bool:
    """State that only the next iteration reads need not be chosen by the test of a `break`, nor wait for it."""
    body, changed = loop.attrs["body"], False
    known = implied_by(body.outputs[0], True)
    for slot, result in enumerate(loop.outputs, 1):
        match body.outputs[slot]:
            case Value(shape=(), producer=Node(op=ops.select, inputs=[test, *sides])) if test in known:
                if result not in liveness.values:
                    body.outputs[slot], changed = sides[not known[test]], True
    return changed


def _sweep(graph: Graph, liveness: _Liveness) -> bool:
    graph.nodes = [node for node in graph.nodes if node in liveness.nodes]
    changed = False
    for node in graph.nodes:
        if not node.op.regions:
            continue
        slots = node.attrs["body"].inputs if node.op is ops.loop else node.outputs
        live = [slot for slot, value in enumerate(slots) if value in liveness.values]
        changed |= len(live) < len(slots)
        changed |= node.op is ops.loop and _assume_another_iteration(node, liveness)
        node.outputs = [node.outputs[slot] for slot in live]
        for subgraph in node.subgraphs:
            if node.op is ops.loop:
                node.inputs = [node.inputs[0], *[node.inputs[1 + slot] for slot in live]]
                subgraph.inputs = [subgraph.inputs[slot] for slot in live]
                subgraph.outputs = [subgraph.outputs[0], *[subgraph.outputs[1 + slot] for slot in live]]
            else:
                subgraph.outputs = [subgraph.outputs[slot] for slot in live]
            count = len(subgraph.nodes)
            changed |= _sweep(subgraph, liveness)
            changed |= node.op is ops.branch and len(subgraph.nodes) < count  # It may now be small enough to select.
    return changed
