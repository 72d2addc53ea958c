"""Stop flags: scalar Variables that decide whether a loop goes on, and that another thread or a signal handler may set.

A loop reads its flags afresh on each iteration, and a call never holds their locks. Other Variables are read before the
loop, and stay locked if the call writes them.
"""

from __future__ import annotations

from collections.abc import Iterator

from autograph.runtime import dtypes, ops
from autograph.runtime.cells import Cell
from autograph.runtime.graph import Graph, Node, Value


def stop_flags(graph: Graph) -> list[Cell]:
    """The flags of all a graph's loops. A number that the graph computes with, such as a count of steps, is none."""
    found = dict.fromkeys(cell for node in graph.walk() if node.op is ops.loop for cell in tested_by(node))
    for node in graph.walk() if found else ():
        if node.op.has_effects and (cell := node.attrs.get("cell")) in found:
            is_reset = node.op is ops.assign_variable and node.inputs[0].constant is not None
            if not (is_reset or cell.dtype is dtypes.bool):
                del found[cell]
    return list(found)


def locked_by(graph: Graph) -> list[Cell]:
    """The Variables whose locks a call of the graph holds."""
    flags = stop_flags(graph)
    return [cell for cell in graph.cells(written=True) if cell not in flags]


def tested_by(loop: Node) -> list[Cell]:
    """The scalar Variables that a loop tests, or compares with something, in order to end or to raise."""
    inside = list(loop.walk())
    scalars = (node for node in inside if node.op is ops.read_variable and node.output.shape == ())
    reads = {node.output: node.attrs["cell"] for node in scalars if node.attrs["cell"].owner() is not None}
    if not reads:
        return []
    sources = dict(pair for node in inside for pair in _sources(node))
    pending = [loop.attrs["body"].outputs[0], *(node.inputs[0] for node in inside if _decides_to_raise(node))]
    deciding: dict[Value, None] = {}
    for value in pending:
        if value not in deciding:
            deciding[value] = None
            is_passed_on = value.producer is not None and value.producer.op in (ops.cast, ops.identity, ops.call)
            pending += sources.get(value, ()) if value.dtype is dtypes.bool or is_passed_on else ()
    return [reads[value] for value in deciding if value in reads]


def _decides_to_raise(node: Node) -> bool:
    is_guard = node.op is ops.branch and any(each.op is ops.check for side in node.subgraphs for each in side.nodes)
    return is_guard or node.op is ops.check


def _sources(node: Node) -> Iterator[tuple[Value, list[Value]]]:
    """Each value that a node defines, with those that it comes from."""
    if not node.op.regions:
        yield from ((value, node.inputs) for value in node.outputs)
    elif node.op is ops.branch:
        for value, *sides in zip(node.outputs, *(side.outputs for side in node.subgraphs)):
            yield value, [node.inputs[0], *sides]
    else:
        body, start = node.attrs["body"], int(node.op is ops.loop)
        yield from ((value, [result]) for value, result in zip(node.outputs, body.outputs[start:]))
        for position, value in enumerate(body.inputs, start):
            yield value, [node.inputs[position], *body.outputs[position : position + start]]
