"""Which values of a graph differ between items, and where a loop over the items is needed, or is quicker."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterable, Sequence

from autograph.runtime import ops, shapes
from autograph.runtime.graph import Graph, Node, Value
from autograph.tracing.batching.rules import Rule, rule_for

_ASSUMED_SIZE = 64  # Of an axis whose size is unknown.
_WORTH_SHARING = 256  # The elements of a shared matrix, from which one product beats a loop that has to be split.
# These are one call of a library for a whole batch, or put its items in the lanes of vectors.
_WANT_BATCHES = {ops.qr, ops.svd, ops.eigh, ops.eig, ops.tridiagonal_solve}
_WANT_BATCHES |= {ops.fourier, ops.real_fourier, ops.inverse_real_fourier}


class Kind(enum.IntEnum):
    """How a value varies between items."""

    SHARED = 0
    MAPPED = 1  # Its elements do.
    RAGGED = 2  # Its shape may too, so it cannot be stacked.


def assumed_size(value: Value) -> int:
    """The number of a value's elements, or a guess."""
    return math.prod(_ASSUMED_SIZE if size is None else size for size in value.shape or ())


def has_effects(graph: Graph) -> bool:
    """Whether the items have to take their turns. A check changes nothing, unless it fails."""
    return any(node.op.has_effects and node.op is not ops.check for node in graph.walk())


class Plan:
    """The kind of each value in a graph, at any depth. Values from outside it are shared."""

    def __init__(self, graph: Graph, mapped: Iterable[Value]) -> None:
        self.takes_turns = has_effects(graph)
        self._kinds: dict[Value, Kind] = {}
        for value in mapped:
            self._widen(value, Kind.MAPPED)
        self._visit(graph)

    def kind(self, *values: Value) -> Kind:
        """The widest among some values."""
        return max((self._kinds.get(value, Kind.SHARED) for value in values), default=Kind.SHARED)

    def is_mapped(self, *values: Value) -> bool:
        return self.kind(*values) is not Kind.SHARED

    def kind_of_node(self, node: Node) -> Kind:
        return self.kind(*node.inputs, *node.captures(), *node.outputs)

    def rule(self, node: Node) -> Rule | None:
        return rule_for(node, [self.is_mapped(value) for value in node.inputs])

    def _widen(self, value: Value, kind: Kind) -> bool:
        """Say that a value varies at least so much. Gives whether that is news."""
        if kind is not Kind.SHARED and (value.shape is None or shapes.is_static(value.shape)):
            kind = Kind.RAGGED if value.shape is None else Kind.MAPPED
        is_news = kind > self.kind(value)
        if is_news:
            self._kinds[value] = kind
        return is_news

    def _visit(self, graph: Graph) -> None:
        for node in graph.nodes:
            for value, kind in zip(node.outputs, self._results(node)):
                self._widen(value, kind)

    def _results(self, node: Node) -> list[Kind]:
        given = self.kind(*node.inputs)
        if node.op is ops.branch:
            for side in node.subgraphs:
                self._visit(side)
            pairs = zip(*[side.outputs for side in node.subgraphs])
            return [Kind.RAGGED if given else self.kind(*pair) for pair in pairs]
        if node.op is ops.loop:
            return self._last_state(node)
        if node.op is ops.call:  # One with a gradient of its own, which is for all its results together.
            return [given] * len(node.outputs)
        if node.op is ops.shape:
            return [Kind.MAPPED if given is Kind.RAGGED else Kind.SHARED]
        takes_turns = self.takes_turns and (node.op.has_effects or node.op.reads_state)
        return [Kind.RAGGED if takes_turns or (given and not self.rule(node)) else given] * len(node.outputs)

    def _last_state(self, loop: Node) -> list[Kind]:
        body, is_changing = loop.attrs["body"], True
        for slot, start in zip(body.inputs, loop.inputs[1:]):
            self._widen(slot, self.kind(start))
        while is_changing:
            self._visit(body)
            kinds = [Kind.RAGGED if self.diverges(loop) else self.kind(value) for value in body.outputs[1:]]
            is_changing = any(list(map(self._widen, body.inputs, kinds)))
        return [self.kind(slot) for slot in body.inputs]

    def diverges(self, node: Node) -> bool:
        """Whether it is an If or a While through which items may take different paths."""
        if node.op is ops.loop:
            return self.is_mapped(node.inputs[0], node.attrs["body"].outputs[0])
        return node.op is ops.branch and self.is_mapped(node.inputs[0])

    def needs_loop(self, node: Node) -> bool:
        """Whether the node cannot be applied to all the items at once."""
        kind = self.kind_of_node(node)
        return kind is Kind.RAGGED or (kind is Kind.MAPPED and not node.op.regions and not self.rule(node))

    def prefers_loop(self, nodes: Sequence[Node]) -> bool:
        """The cost rule: a loop, if batching these nodes meets some obstacle and brings no large gain.

        A loop over the items is machine code too. It keeps an item in cache, lets it take its own path, and is shared
        among threads. But it cannot turn many products into one, nor many calls of a library.
        """
        inside = [inner for node in nodes for inner in node.walk()]
        has_obstacle = any(self.diverges(node) or self.needs_loop(node) for node in inside)
        return self.takes_turns or (has_obstacle and not any(map(self._gains, inside)))

    def _gains(self, node: Node) -> bool:
        if node.op.regions or self.kind(*node.inputs) is not Kind.MAPPED:
            return False
        matrices = node.inputs if node.op is ops.matmul else node.inputs[:1] if isinstance(node.op, ops.Solve) else []
        is_shared = any(not self.is_mapped(x) and assumed_size(x) >= _WORTH_SHARING for x in matrices)
        return is_shared or node.op in _WANT_BATCHES
