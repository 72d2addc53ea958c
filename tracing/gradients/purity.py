"""Running an If or a While a second time, with the same results and none of its effects.

What the node reads, such as a generator's state, is read just before its first run. The copy then carries that as a
value, and so draws the same numbers.
"""

from __future__ import annotations

from typing import Any

from autograph.runtime import flags, ops
from autograph.runtime.graph import Graph, Node, Value
from autograph.runtime.transforms import substitute
from autograph.tracing.gradients.steps import is_inexact

Held = dict[Any, Value]  # By a Variable's cell or by an argument's input, what it holds.

_READS = (ops.read_variable, ops.read_argument)


def _memory(node: Node) -> Any:
    return node.inputs[0] if node.op in ops.ARGUMENT_OPS else node.attrs.get("cell")


def _reads(outermost: Node) -> dict[Any, Node]:
    return {_memory(node): node for node in outermost.walk() if node.op in _READS}


def is_repeatable(outermost: Node, home: Graph) -> bool:
    """Whether the node's results follow from its operands, and from what it could read before it starts."""
    reads = _reads(outermost)
    if not all(home.sees(memory) for memory in reads if isinstance(memory, Value)):
        return False

    def allows(node: Node) -> bool:
        if node.op is ops.loop:
            return not flags.tested_by(node)  # Another thread may set a flag that it tests.
        if node.op is ops.call:
            return node.is_pure() or not (node.outputs or any(_memory(inner) in reads for inner in node.walk()))
        if node.op is ops.branch or node.op in _READS or node.is_pure():
            return True
        if _memory(node) in reads:  # A float that is carried would have a gradient, which an assignment cuts off.
            return node.op is ops.assign_variable and not is_inexact(node.inputs[0])
        return not node.outputs

    calls = [node for node in outermost.walk() if node.op is ops.callback]
    may_assign = any(ops.callback.runs_users_code(node.attrs["label"]) for node in calls)
    return not (may_assign and reads) and all(map(allows, outermost.walk()))


def read_before(outermost: Node, home: Graph) -> Held:
    """Read all that a node reads, just before it."""
    held: Held = {}
    for memory, inner in _reads(outermost).items():
        read = Node(inner.op, inner.inputs, inner.attrs, inner.location)
        read.outputs = [held.setdefault(memory, Value(*inner.output.type, home, read))]
        home.nodes.insert(home.nodes.index(outermost), read)
    return held


def make_pure(copy: Node, home: Graph, held: Held) -> None:
    """Take the reads and the effects out of the copy of a repeatable node."""
    replacements: dict[Value, Value] = {}

    def through_graph(graph: Graph, held: Held) -> Held:
        nodes, graph.nodes = graph.nodes, []
        for node in nodes:
            if node.op in _READS:
                replacements[node.output] = held[_memory(node)]
            elif node.op is ops.assign_variable and _memory(node) in held:
                held = held | {_memory(node): replacements.get(node.inputs[0], node.inputs[0])}
            elif node.op is ops.branch or node.op is ops.loop:
                held = through_region(node, graph, held)
                graph.nodes.append(node)
            elif node.is_pure():
                graph.nodes.append(node)
        return held

    def through_region(node: Node, home: Graph, held: Held) -> Held:
        written = {_memory(inner) for inner in node.walk() if inner.op is ops.assign_variable}
        cells = [cell for cell in held if cell in written]
        for graph in node.subgraphs:
            carried = {cell: graph.add_input(cell.dtype, cell.shape) for cell in cells if node.op is ops.loop}
            node.inputs += [held[cell] for cell in carried]
            at_end = through_graph(graph, held | carried)
            graph.outputs += [at_end[cell] for cell in cells]
        results = {cell: Value(cell.dtype, cell.shape, home, node) for cell in cells}
        node.outputs += results.values()
        return held | results

    through_region(copy, home, held)
    for graph in copy.subgraphs:
        substitute(graph, replacements)
