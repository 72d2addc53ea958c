"""Predication: rewriting traced nodes to note their first failure and skip the rest, where they would have raised.

Whatever is pure and cannot fail still runs, on zeros, so that every value stays in the graph that made it.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.graph import Graph, Node, Type, Value
from autograph.tracing import arrays, context
from autograph.tracing.context import recording
from autograph.tracing.dispatch import apply, value_of
from autograph.tracing.regions import add_if, note, subgraph
from autograph.tracing.tensor import GraphTensor, Tensor
from autograph.tracing.unwinding import sites
from autograph.tracing.unwinding.caught import Kind

STATUS = 0
"""The slot that says which exception is under way, or 0 for none."""

Slots = dict[int, Value]
"""What the slots hold at some point. One that is left out has not been written on any way there."""


class Landing(NamedTuple):
    """What a site does in place of raising."""

    slots: Sequence[int]  # Those that it writes.
    values: Callable[[Callable[[], Tensor]], Sequence[Tensor]]  # It is given a way to get the exception's handle.


def filler(kind: Type) -> Tensor:
    """A tensor for a path on which it is never used."""
    dtype, shape = kind
    return arrays.zeros([size or 0 for size in shape], dtype) if shape else arrays.zero(dtype)


class Predication:
    """Rewrites nodes in place, and carries the slots out of the branches and loops among them."""

    def __init__(self, types: Sequence[Type], landings: Mapping[Node, Landing]) -> None:
        self._types, self._landings = types, landings

    def run(self, graph: Graph, start: int) -> list[Tensor]:
        """Rewrite a graph's nodes from a position on, and give what the slots hold after them."""
        slots = self._block(graph, {}, start)
        return [self._read(slots, slot) for slot in range(len(self._types))]

    def _read(self, slots: Slots, slot: int) -> Tensor:
        return GraphTensor(slots[slot]) if slot in slots else filler(self._types[slot])

    def _is_alive(self, slots: Slots) -> Tensor:
        return apply(ops.equal, self._read(slots, STATUS), arrays.zero(dtypes.int32))

    def _block(self, graph: Graph, slots: Slots, start: int = 0) -> Slots:
        nodes = graph.nodes[start:]
        del graph.nodes[start:]
        noted: Value | None = None
        with recording(graph):
            for node in nodes:
                if any(x.dtype in dtypes.INEXACT for inner in node.walk() for x in inner.outputs):
                    noted = _note_status(noted, slots.get(STATUS))
                with context.changed(location=node.location):
                    slots = self._node(node, graph, slots)
            _note_status(noted, None)
        return slots

    def _node(self, node: Node, graph: Graph, slots: Slots) -> Slots:
        if node in self._landings:
            return self._site(node, graph, slots)
        written = sorted(
            {slot for inner in node.walk() if inner in self._landings for slot in self._landings[inner][0]}
        )
        if node.op is ops.loop:
            return self._loop(node, graph, slots, written)
        if written or (node.op is ops.branch and STATUS in slots):
            return self._region(node, graph, slots, written)
        may_be_huge = node.op.sized_by and not shapes.is_static(node.output.shape)
        if (node.has_effects() or node.can_fail() or may_be_huge) and not sites.is_cleanup(node):
            self._unless_failed(node, graph, slots)
        else:
            graph.nodes.append(node)
        return slots

    def _site(self, node: Node, graph: Graph, slots: Slots) -> Slots:
        if node.op is ops.callback:
            node.attrs = node.attrs | {"catches": True}
            node.outputs.append(Value(dtypes.int64, (), graph, node))
            handle = GraphTensor(node.outputs[-1])
            self._unless_failed(node, graph, slots)
            return self._land(node, handle != 0, slots, lambda: handle)
        failed = sites.fails(node)
        if STATUS in slots:
            failed = apply(ops.logical_and, self._is_alive(slots), failed)
        original = copy.copy(node)
        slots = self._land(node, failed, slots, lambda: _handle(original))
        if node.op is ops.check:  # It stays, since a tape may have marked its place by it.
            node.inputs = [value_of(arrays.cast(True, dtypes.bool)), *node.inputs[1:]]
            graph.nodes.append(node)
        else:
            self._unless_failed(node, graph, slots)
        return slots

    def _land(self, node: Node, failed: Tensor, slots: Slots, handle: Callable[[], Tensor]) -> Slots:
        landing, then, otherwise = self._landings[node], subgraph(), subgraph()
        with recording(then):
            new = landing.values(handle)
        with recording(otherwise):
            old = [self._read(slots, slot) for slot in landing.slots]
        return slots | dict(zip(landing.slots, map(value_of, add_if(failed, then, new, otherwise, old))))

    def _unless_failed(self, node: Node, graph: Graph, slots: Slots) -> None:
        """Add a node, inside an If where something may have failed. Its results keep their identity."""
        if STATUS not in slots:
            graph.nodes.append(node)
            return
        test, results, then, otherwise = self._is_alive(slots), node.outputs, subgraph(), subgraph()
        node.outputs = [Value(value.dtype, value.shape, then, node) for value in results]
        then.nodes.append(node)
        for inner in node.subgraphs:
            inner.parent = then if inner.parent is graph else inner.parent
        with recording(otherwise):
            fillers = [filler(value.type) for value in results]
        add_if(test, then, [GraphTensor(value) for value in node.outputs], otherwise, fillers)
        graph.nodes[-1].outputs = results
        for value in results:
            value.producer = graph.nodes[-1]

    def _region(self, node: Node, graph: Graph, slots: Slots, written: list[int]) -> Slots:
        for inner in node.subgraphs:
            with recording(inner):
                after = self._block(inner, slots)
                inner.outputs = inner.outputs + [value_of(self._read(after, slot)) for slot in written]
        return self._add_with_results(node, graph, slots, written)

    def _loop(self, node: Node, graph: Graph, slots: Slots, written: list[int]) -> Slots:
        body: Graph = node.attrs["body"]
        if STATUS in slots:
            node.inputs[0] = value_of(apply(ops.logical_and, self._is_alive(slots), GraphTensor(node.inputs[0])))
        if written:
            node.inputs += [value_of(self._read(slots, slot)) for slot in written]
            carried = {slot: body.add_input(*self._types[slot]) for slot in written}
            del carried[STATUS]  # An iteration starts only if nothing has failed.
            with recording(body):
                after = self._block(body, carried)
                go = value_of(apply(ops.logical_and, self._is_alive(after), GraphTensor(body.outputs[0])))
            body.outputs = [go, *body.outputs[1:], *(after[slot] for slot in written)]
        return self._add_with_results(node, graph, slots, written)

    def _add_with_results(self, node: Node, graph: Graph, slots: Slots, written: list[int]) -> Slots:
        results = {slot: Value(*self._types[slot], graph, node) for slot in written}
        node.outputs = [*node.outputs, *results.values()]
        graph.nodes.append(node)
        return slots | results


def _note_status(old: Value | None, new: Value | None) -> Value | None:
    """Say which status the next nodes run under, so that none is blamed for a NaN that follows from a failure."""
    for name, status in [(ops.SPECULATION_END, old), (ops.SPECULATION_START, new)]:
        if status is not None and old is not new:
            note(name, GraphTensor(status))
    return new


def _handle(node: Node) -> Tensor:
    if node.op is ops.check and isinstance(node.attrs["error"], Kind):
        return GraphTensor(node.inputs[1])
    return sites.tried(ops.catch, node)
