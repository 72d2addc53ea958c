"""Removing the unwinding ops from a graph: an export has no Python objects to write to, and a failure ends its run.

A `raise` is handled as it was, since that takes only flags.
"""

from __future__ import annotations

import warnings

import numpy as np

from autograph.runtime import ops
from autograph.runtime.graph import Graph, Node
from autograph.runtime.transforms import copy_graph
from autograph.tracing.unwinding.caught import Kind

LEFT_OUT = frozenset({ops.probe, ops.catch, ops.matches, ops.interrupt, ops.journal})


def without_unwinding(graph: Graph) -> Graph:
    """The graph, or a copy in which no op's failure is foreseen. It warns of a handler that this cuts off."""
    if not any(node.op in LEFT_OUT or node.attrs.get("catches") for node in graph.walk()):
        return graph
    graph = copy_graph(graph)
    graphs = [graph, *(inner for node in graph.walk() for inner in node.subgraphs)]
    for each in graphs:
        each.nodes = [node for node in each.nodes if not _only_unwinds(node)]
    used = {value for node in graph.walk() for value in node.inputs}
    for node in (node for node in graph.walk() if node.op is ops.probe and node.output in used):
        warnings.warn(
            "In the exported function, a failure of this op goes straight to the caller, past the `try` or `with` "
            f"around it.\n\n{node.location}\n\nFix: test the condition with `if`, and `raise` if it holds.",
            stacklevel=2,
        )
        break
    for each in graphs:
        each.nodes = [part for node in each.nodes for part in _never_failing(node)]
    return graph


def _only_unwinds(node: Node) -> bool:
    if node.op is ops.branch and not node.outputs:
        return [inner.op for inner in node.walk() if inner.op.has_effects] == [ops.journal]
    return node.op is ops.journal or (node.op is ops.check and isinstance(node.attrs["error"], Kind))


def _never_failing(node: Node) -> list[Node]:
    """The node, with a zero for each result that tells of a failure."""
    if node.op in LEFT_OUT:
        kept, result = [], node.output
    elif node.attrs.pop("catches", False):
        kept, result = [node], node.outputs.pop()
    else:
        return [node]
    result.constant = np.zeros((), result.dtype.dtype)
    result.producer = Node(ops.constant, (), {"value": result.constant}, node.location)
    result.producer.outputs = [result]
    return [*kept, result.producer]
