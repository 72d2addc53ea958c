"""Liveness during lowering: which values are still needed, and which buffers they read and so protect."""

from __future__ import annotations

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from autograph.runtime import ops
from autograph.runtime.graph import Graph, Node, Value
from autograph.runtime.loops.memory import Buffer
from autograph.runtime.lower.lazy_tensor import LazyTensor


class Opaque:
    """A value that stays on the Python side: a string, or a tensor of unknown rank."""


Lowered = LazyTensor | Opaque


class _Scope:
    def __init__(self, uses: Counter[Value]) -> None:
        self.uses = uses.copy()  # Those that are yet to be lowered.
        self.bindings: dict[Value, Lowered] = {}
        self.readers: defaultdict[Buffer, dict[Value, LazyTensor]] = defaultdict(dict)

    def needed_readers(self, buffer: Buffer) -> dict[Value, LazyTensor]:
        found = {
            value: x for value, x in self.readers[buffer].items() if self.uses[value] and self.bindings[value] is x
        }
        self.readers[buffer] = found  # The others never come back, and would make a long graph quadratic.
        return dict(found)


class Scopes:
    """One scope for each graph that is being lowered. What a subgraph binds, or binds again, ends with it."""

    def __init__(self) -> None:
        self._stack: list[_Scope] = []
        self._uses: dict[Graph, Counter[Value]] = {}

    @contextlib.contextmanager
    def entering(self, graph: Graph) -> Iterator[None]:
        uses = self._count_uses(graph)
        captured = {value: self[value] for value in uses if value.graph is not graph}
        self._stack.append(_Scope(uses))
        try:
            for value, lowered in captured.items():
                self[value] = lowered
            yield
        finally:
            self._stack.pop()

    def _count_uses(self, graph: Graph) -> Counter[Value]:
        if graph not in self._uses:
            used = [value for node in graph.nodes for value in (*self.operands(node), *self.captures(node))]
            self._uses[graph] = Counter(used + graph.outputs)
        return self._uses[graph]

    @staticmethod
    def operands(node: Node) -> list[Value]:
        """The operands whose elements a node needs. Measuring a tensor does not keep it from being overwritten."""
        return node.inputs[1:] if node.op is ops.shape or node.op in ops.ARGUMENT_OPS else node.inputs

    def captures(self, node: Node) -> list[Value]:
        used = (value for graph in node.subgraphs for value in self._count_uses(graph) if value.graph is not graph)
        return list(dict.fromkeys(used))

    def __getitem__(self, value: Value) -> Lowered:
        return next(scope.bindings[value] for scope in reversed(self._stack) if value in scope.bindings)

    def __setitem__(self, value: Value, lowered: Lowered) -> None:
        scope = self._stack[-1]
        scope.bindings[value] = lowered
        if isinstance(lowered, LazyTensor):
            for buffer in lowered.buffers:
                scope.readers[buffer][value] = lowered

    def uses_left(self, value: Value) -> int:
        return self._stack[-1].uses[value]

    def consume(self, values: Iterable[Value]) -> None:
        self._stack[-1].uses.subtract(values)

    def readers(self, buffer: Buffer) -> tuple[dict[Value, LazyTensor], bool]:
        """The values that this graph still needs and that read a buffer; and whether an outer graph needs any."""
        *outer, innermost = (scope.needed_readers(buffer) for scope in self._stack)
        return innermost, any(outer)
