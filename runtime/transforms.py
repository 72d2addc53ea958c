"""Copying, inlining and pruning graphs, and finding the induction variables of loops.

Gradients, export, the optimiser and lowering all use these. None runs a type rule: a copy has its original's types.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import NamedTuple

from autograph.runtime import ops, shapes
from autograph.runtime.graph import Graph, Node, Value

# Copying and inlining.


def copy_graph(graph: Graph, parent: Graph | None = None, copies: dict[Value, Value] | None = None) -> Graph:
    """A deep copy. `copies` maps the values of the original to those of the copy."""
    result, copies = Graph(parent), {} if copies is None else copies
    for value in graph.inputs:
        copies[value] = result.add_input(value.dtype, value.shape)
    result.nodes = [copy_node(node, result, copies) for node in graph.nodes]
    result.outputs = [copies.get(value, value) for value in graph.outputs]
    return result


def copy_node(node: Node, home: Graph, copies: dict[Value, Value]) -> Node:
    """A deep copy, for the caller to put in `home`. Its results are added to `copies`."""
    attrs = node.attrs | {name: copy_graph(node.attrs[name], home, copies) for name in node.op.regions}
    result = Node(node.op, [copies.get(value, value) for value in node.inputs], attrs, node.location, node.fast_math)
    result.outputs = [Value(value.dtype, value.shape, home, result, value.constant) for value in node.outputs]
    result.device, result.is_copy = node.device, node.is_copy
    copies.update(zip(node.outputs, result.outputs))
    return result


def inline(call: Node, home: Graph) -> tuple[list[Node], list[Value]]:
    """A copy of a Call's body on the Call's operands, for the caller to put in `home`; and the copy's results."""
    body = call.attrs["body"]
    copies = dict(zip(body.inputs, call.inputs))
    nodes = [copy_node(node, home, copies) for node in body.nodes]
    return nodes, [copies.get(result, result) for result in body.outputs]


def substitute(graph: Graph, replacements: Mapping[Value, Value]) -> None:
    """Change the uses of some values, at any depth."""
    graphs = [graph]
    for node in graph.walk():
        if not replacements.keys().isdisjoint(node.inputs):
            node.inputs = [replacements.get(value, value) for value in node.inputs]
        graphs += node.subgraphs
    for each in graphs:
        each.outputs[:] = [replacements.get(value, value) for value in each.outputs]


# Dead code elimination (DCE).


def drop_unused_nodes(graph: Graph) -> None:
    """Drop a graph's own nodes that have no effects and whose results are unused, even if they can fail.

    Unlike `eliminate_dead_code`, this takes no result from an If or a While that stays, since tensors may refer to it.
    """
    used, kept = set(graph.outputs), []
    for node in reversed(graph.nodes):
        is_note = ops.is_mark(node) or ops.bounds_speculation(node)
        if is_note or not used.isdisjoint(node.outputs) or node.has_effects():
            used.update(node.inputs, node.captures())
            kept.append(node)
    graph.nodes[:] = reversed(kept)


class Liveness:
    """The nodes and values, at any depth, that a graph's results, effects or failures depend on.

    It marks from those roots, so loop state that only feeds itself is never reached. `fallible` holds the nodes without
    subgraphs that can fail. If it is None, the results are the only roots.
    """

    def __init__(self, graph: Graph, fallible: set[Node] | None) -> None:
        self.nodes: set[Node] = set()
        self.values: set[Value] = set()
        self._pending: list[Value] = []
        self._fallible = fallible or set()
        self._sources: dict[Value, list[Value]] = {}  # For the values that cross the edge of a region.
        if fallible is None:
            for node in graph.walk():
                self._connect(node)
        else:
            self._keep_essentials(graph)
        self._pending += graph.outputs
        self._propagate()

    def _keep_essentials(self, graph: Graph) -> tuple[bool, bool]:
        """Keep the nodes that must run. Return whether there are any, and whether any of them has effects."""
        checked: set[Hashable] = set()  # What later nodes check, before anything can be seen to happen.
        any_essential = any_effects = False
        for node in reversed(graph.nodes):
            essential = effects = node.op.has_effects
            if node.op.regions:
                self._connect(node)
                for subgraph in node.subgraphs:
                    inner_essential, inner_effects = self._keep_essentials(subgraph)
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

    def _propagate(self) -> None:
        while self._pending:
            value = self._pending.pop()
            if value not in self.values:
                self.values.add(value)
                self._pending += self._sources.get(value, ())
                if value.producer is not None:
                    self._keep(value.producer)

    def _keep(self, node: Node) -> None:
        if node not in self.nodes:
            self.nodes.add(node)
            self._pending += [node.inputs[0], node.attrs["body"].outputs[0]] if node.op is ops.loop else node.inputs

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


def eliminate_dead_code(graph: Graph, liveness: Liveness) -> bool:
    """Drop dead nodes, results of branches and loop variables, in place. Return whether a region lost anything."""
    graph.nodes = [node for node in graph.nodes if node in liveness.nodes]
    changed = False
    for node in graph.nodes:
        if not node.op.regions:
            continue
        slots = node.attrs["body"].inputs if node.op is ops.loop else node.outputs
        live = [slot for slot, value in enumerate(slots) if value in liveness.values]
        changed |= len(live) < len(slots)
        node.outputs = [node.outputs[slot] for slot in live]
        for subgraph in node.subgraphs:
            if node.op is ops.loop:
                node.inputs = [node.inputs[0], *[node.inputs[1 + slot] for slot in live]]
                subgraph.inputs = [subgraph.inputs[slot] for slot in live]
                subgraph.outputs = [subgraph.outputs[0], *[subgraph.outputs[1 + slot] for slot in live]]
            else:
                subgraph.outputs = [subgraph.outputs[slot] for slot in live]
            count = len(subgraph.nodes)
            changed |= eliminate_dead_code(subgraph, liveness)
            changed |= node.op is ops.branch and len(subgraph.nodes) < count  # It may now be small enough to select.
    return changed


# Induction variables.


class Induction(NamedTuple):
    """How a loop's integer changes on each iteration: the `update` node adds `step` to it, or subtracts that."""

    update: Node
    step: Value


def induction(variable: Value, following: Value) -> Induction | None:
    """For an input of a While's body and its next value, if that is `i + step`, `step + i` or `i - step`.

    Whether the step is the same on every iteration is for the caller to judge, from what it knows of constants.
    """
    update = following.producer
    if update is None or not variable.dtype.is_integer or variable.shape != ():
        return None
    if update.op in (ops.add, ops.subtract) and update.inputs[0] is variable:
        return Induction(update, update.inputs[1])
    return Induction(update, update.inputs[0]) if update.op is ops.add and update.inputs[1] is variable else None


def constant_steps(body: Graph) -> dict[Value, int]:
    """The signed step of each input of a While's body whose next value is `i + constant` or `i - constant`."""
    steps = {}
    for variable, following in zip(body.inputs, body.outputs[1:]):
        match induction(variable, following):
            case Induction(update, Value(constant=step)) if update.inputs[0] is variable and step is not None and step:
                steps[variable] = int(step) if update.op is ops.add else -int(step)
    return steps


def max_iterations(loop: Node) -> int | None:
    """A bound on a While's iterations, if an induction variable runs from one constant to another."""
    body = loop.attrs["body"]
    match body.outputs[0].producer:
        case Node(op=ops.less | ops.greater as op, inputs=[following, Value(constant=limit)]) if limit is not None:
            steps = constant_steps(body)
            for variable, start, result in zip(body.inputs, loop.inputs[1:], body.outputs[1:]):
                step = steps.get(variable, 0)
                approaches = step > 0 if op is ops.less else step < 0
                if result is following and start.constant is not None and approaches:
                    wraps = not variable.dtype.min <= int(limit) + step <= variable.dtype.max
                    return None if wraps else max((int(limit) - int(start.constant)) // step, 0) + 1
    return None
