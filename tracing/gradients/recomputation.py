"""Recomputation in a graph: the backward pass of a block runs the block again, in place of saving its values.

A block is the nodes between two marks. It is traced and differentiated as any other code is. Only then are the values
that its backward nodes use replaced by copies. So the marks change no result, and a transform may move or lose them.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from autograph.runtime import ops
from autograph.runtime.graph import Graph, Node, Value
from autograph.runtime.transforms import copy_node, substitute
from autograph.tracing import regions
from autograph.tracing.context import state
from autograph.tracing.dispatch import apply, value_of
from autograph.tracing.gradients.custom import CustomGradient
from autograph.tracing.gradients.purity import Held, is_repeatable, make_pure, read_before
from autograph.tracing.gradients.steps import Step, key_of
from autograph.tracing.gradients.surgery import inserting
from autograph.tracing.tensor import GraphTensor


@contextlib.contextmanager
def marked() -> Iterator[None]:
    """Make a block of the nodes that are added in here."""
    regions.note(ops.BLOCK_START)
    yield
    regions.note(ops.BLOCK_END)


def mark_whole(graph: Graph) -> None:
    """Make a block of all a finished graph's nodes."""
    start, end = (Node(ops.call, (), {"body": Graph(), "name": x}, None) for x in (ops.BLOCK_START, ops.BLOCK_END))
    graph.nodes[:] = [start, *graph.nodes, end]


class Block(NamedTuple):
    """The nodes of a graph that lie between two marks."""

    graph: Graph
    start: Node
    end: Node

    @property
    def nodes(self) -> list[Node]:
        nodes = self.graph.nodes
        return nodes[nodes.index(self.start) + 1 : nodes.index(self.end)]


def blocks_around(steps: Sequence[Step]) -> dict[Step, list[Block]]:
    """For each step that lies in blocks of its own graph, those blocks, outermost first."""
    results = {step: key for step in steps if step.outputs and isinstance(key := key_of(step.output), Value)}
    around: dict[Node | None, list[Block]] = {}
    for graph in {value.graph for value in results.values() if value.graph}:
        starts: list[Node] = []
        for node in filter(ops.is_mark, graph.nodes):
            if node.attrs["name"] == ops.BLOCK_START:
                starts.append(node)
            elif starts:
                block = Block(graph, starts.pop(), node)
                for inner in block.nodes:
                    around.setdefault(inner, []).insert(0, block)
    return {step: around[value.producer] for step, value in results.items() if value.producer in around}


@contextlib.contextmanager
def recomputing(block: Block) -> Iterator[None]:
    """Nodes that are added in here get the block's values from a second run. To a higher order, they are a block."""
    home = state.graph
    assert home is not None
    originals = {node: _Outline(node) for node in block.nodes if node.op.regions and is_repeatable(node, block.graph)}
    with marked():
        start = home.nodes[-1]
        yield
        users = Graph()
        users.nodes = home.nodes[home.nodes.index(start) + 1 :]
        repeated = _needed(block.nodes, users.captures(), originals)
        reads = {node: read_before(node, block.graph) for node in repeated if not node.is_pure()}
        with inserting(home, home.nodes.index(start) + 1):
            substitute(users, _copy(repeated, reads, is_beside_original=block.graph is home))
    for outline in originals.values():  # Only their copies need to save anything.
        outline.restore()


def _needed(nodes: Sequence[Node], wanted: Sequence[Value], repeatable: Collection[Node]) -> list[Node]:
    """The nodes to run again. What reads state or has effects is not among them, so its results are saved."""
    used, needed = set(wanted), []
    for node in reversed(nodes):
        if not used.isdisjoint(node.outputs) and (node in repeatable if node.op.regions else node.is_pure()):
            used.update(node.inputs, node.captures())
            needed.append(node)
    return needed[::-1]


def _copy(nodes: Sequence[Node], reads: dict[Node, Held], is_beside_original: bool) -> dict[Value, Value]:
    """Add copies of some nodes to the current graph, and give what stands for each of their results."""
    home, originals = state.graph, Graph()
    assert home is not None
    originals.nodes = list(nodes)
    # A backward graph of its own has inputs of its own. Otherwise CSE would merge the two runs.
    operands = [x for x in originals.captures() if is_beside_original and x.constant is None]
    copies = {x: _behind_barrier(x) for x in operands if not any(x in held for held in reads.values())}
    for node in nodes:
        home.nodes.append(copy := copy_node(node, home, copies))
        if node in reads:
            make_pure(copy, home, reads[node])
    return {value: copies[value] for node in nodes for value in node.outputs}


def _behind_barrier(value: Value) -> Value:
    """The same tensor, as a value that the optimiser knows nothing of."""
    body, backward = Graph(), Graph()
    body.outputs = [body.add_input(*value.type) for _ in range(2)][:1]
    backward.outputs = [backward.add_input(*value.type)]
    note, x = CustomGradient(backward, (False, True)), GraphTensor(value)
    return value_of(apply(ops.call, x, x, body=body, gradient=note, name=ops.BARRIER)[0])


class _Outline:
    """What an If or a While consists of, at any depth, before a backward pass extends it to save residuals."""

    def __init__(self, outermost: Node) -> None:
        nodes = [node for node in outermost.walk() if node.op is ops.branch or node.op is ops.loop]
        parts: list[Node | Graph] = [*nodes, *(graph for node in nodes for graph in node.subgraphs)]
        self._lists = [
            (part, name, list(getattr(part, name)))
            for part in parts
            for name in ("inputs", "outputs", "nodes")
            if hasattr(part, name)
        ]

    def restore(self) -> None:
        for part, name, items in self._lists:
            setattr(part, name, list(items))
