"""Changes that gradients make to a traced graph. A value keeps its identity, since users' tensors refer to it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping

import numpy as np

from autograph.runtime import dtypes, ops
from autograph.runtime.graph import Graph, Node, Value
from autograph.runtime.transforms import inline, substitute
from autograph.tracing.context import recording, state
from autograph.tracing.gradients.steps import is_inexact
from autograph.tracing.tensor import GraphTensor, Tensor


@contextlib.contextmanager
def adopted(graph: Graph) -> Iterator[None]:
    """Let a forward subgraph, and so the backward graph inside it, see the gradients in the current graph."""
    parent, graph.parent = graph.parent, state.graph
    try:
        yield
    finally:
        graph.parent = parent


@contextlib.contextmanager
def inserting(graph: Graph, position: int) -> Iterator[None]:
    """Send ops to a place among a graph's nodes."""
    later = graph.nodes[position:]
    del graph.nodes[position:]
    try:
        with recording(graph), state.trace.unheard() if state.trace else contextlib.nullcontext():
            yield
    finally:
        graph.nodes += later


def close(graph: Graph) -> list[Tensor]:
    """Make what a subgraph captures into more inputs, and give the tensors to pass for them."""
    captures = graph.captures()
    substitute(graph, {value: graph.add_input(value.dtype, value.shape) for value in captures})
    graph.parent = None
    return [GraphTensor(value) for value in captures]


def prepare(graph: Graph, start: int = 0, marks: Mapping[Node | Graph, object] = {}) -> None:
    """Make the nodes from a position on ready for a backward pass. No node is moved past one of the marks."""
    _inline_calls(graph, start)
    _hoist_views(graph, start, marks)


def _inline_calls(graph: Graph, start: int) -> None:
    """Each call gets a copy of its body, in which it can save what it needs, and through which rows stay rows."""
    pending, done = graph.nodes[start:][::-1], []
    while pending:
        node = pending.pop()
        if node.op is not ops.call:
            for subgraph in node.subgraphs:
                _inline_calls(subgraph, 0)
        elif "gradient" not in node.attrs and node.outputs:
            pending += reversed(_expansion(node, graph))
            continue
        done.append(node)
    graph.nodes[start:] = done


def _expansion(call: Node, home: Graph) -> list[Node]:
    nodes, results = inline(call, home)
    # The call itself becomes the last Identity, since a tape may have marked its place by it.
    ends = [*[Node(ops.identity, (), {}, call.location) for _ in call.outputs[1:]], call]
    for end, result, value in zip(ends, results, list(call.outputs)):
        end.op, end.inputs, end.attrs, end.outputs = ops.identity, [result], {}, [value]
        value.producer, end.is_copy = end, True
    if state.trace is not None:
        for states in (listener.states for listener in state.trace.listeners if call in listener.states):
            states.update(dict.fromkeys(nodes, states[call]))
    return nodes + ends


_VIEWS = (ops.identity, ops.reshape, ops.transpose, ops.strided_slice, ops.cast, ops.read_variable)


def _hoist_views(graph: Graph, start: int, marks: Mapping[Node | Graph, object]) -> None:
    """Move reads of Variables, and views of outer tensors, out of loops if they are the same in every iteration.

    A read in the loop would be saved in each iteration, and a view would turn the gradient of a row into a dense one.
    """
    done: list[Node] = []
    for node in graph.nodes[start:]:
        inner = list(node.walk())[1:] if node.op is ops.loop else []
        if inner and marks.keys().isdisjoint([*inner, *(part for each in (node, *inner) for part in each.subgraphs)]):
            done += [_moved(each, graph) for each in _invariant_views(node, inner, graph)]
        if node.op is not ops.call:
            for subgraph in node.subgraphs:
                _hoist_views(subgraph, 0, marks)
        done.append(node)
    graph.nodes[start:] = done


def _invariant_views(loop: Node, inner: list[Node], home: Graph) -> list[Node]:
    written = set(loop.attrs["body"].cells(written=True))
    calls_back = any(node.op is ops.callback and node.attrs["label"] != "print" for node in inner)
    movable: dict[Node | None, None] = {}
    for node in inner:
        if node.op is ops.read_variable:
            fits = not calls_back and node.attrs["cell"] not in written
        else:
            fits = not node.op.multiple_results and not node.op.has_effects
            fits = fits and (node.op in _VIEWS or node.op is ops.constant or not is_inexact(node.output))
            fits = fits and all(x.producer in movable or home.sees(x) for x in node.inputs) and not node.can_fail()
        if fits:
            movable[node] = None
    wanted: set[Node | None] = set()
    for node in reversed(inner):
        if node in movable and (node in wanted or (node.op in _VIEWS and is_inexact(node.output))):
            wanted.update([node, *(value.producer for value in node.inputs)])
    return [node for node in inner if node in movable and node in wanted]


def _moved(node: Node, home: Graph) -> Node:
    """A node in `home` that takes over this one's work. This one stays as a constant, since a tape may mark by it."""
    result = Node(node.op, node.inputs, node.attrs, node.location, node.fast_math)
    value, nothing = node.output, np.array(False)
    node.op, node.inputs, node.attrs = ops.constant, [], {"value": nothing}
    node.outputs, result.outputs = [Value(dtypes.bool, (), value.graph, node, nothing)], [value]
    value.graph, value.producer, result.is_copy = home, result, node.is_copy
    return result
