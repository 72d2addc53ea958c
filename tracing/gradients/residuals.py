"""Residuals: the forward values that a backward graph needs. They are recomputed where that is cheap, or else saved.

A backward graph is traced as if it lay inside its forward graph, using any value there. `detach` then looks at what it
did use, extends the forward graph to save the least of that, and cuts the two apart. What an inner loop saves is one
more value to the loop around it, so nesting needs nothing of its own.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from autograph.runtime import ops, shapes
from autograph.runtime.graph import Graph, Node, Value
from autograph.runtime.ops.partial import static_value
from autograph.runtime.shapes import Shape
from autograph.runtime.transforms import drop_unused_nodes, substitute
from autograph.tracing import arrays
from autograph.tracing.context import blaming, recording, state
from autograph.tracing.dispatch import from_array, value_of
from autograph.tracing.gradients.surgery import inserting
from autograph.tracing.tensor import GraphTensor, Tensor

# Doing these again costs less than storing and loading their results, since they fuse into whatever uses them.
_CHEAP = frozenset(
    [ops.identity, ops.stop_gradient, ops.ensure_shape, ops.shape, ops.reshape, ops.transpose, ops.broadcast_to]
    + [ops.strided_slice, ops.gather, ops.pack, ops.concat, ops.pad, ops.windows, ops.arange, ops.cast, ops.select]
    + [ops.add, ops.subtract, ops.multiply, ops.negative, ops.absolute, ops.maximum, ops.minimum]
    + [ops.equal, ops.not_equal, ops.less, ops.less_equal, ops.greater, ops.greater_equal]
    + [ops.logical_and, ops.logical_or, ops.logical_not]
)
_GROWING = (ops.broadcast_to, ops.windows)  # Their operands are saved in place of their results.
_FEW_ELEMENTS = 16
_WORTH_A_TABLE_ROW = 256  # Elements. An item of ragged rows has that overhead, but may be empty.
_WORTH_A_COPY = 1024  # Elements. Above this, a branch hands out a copy of an outer array to save it less often.


def dependents(graph: Graph, seeds: Collection[Value]) -> set[Value]:
    """The graph's own values that are seeds, or that depend on a seed or on a Variable."""
    found = {value for value in graph.inputs if value in seeds}
    for node in graph.nodes:
        if not node.is_pure() or any(value in found or value in seeds for value in node.inputs + node.captures()):
            found.update(node.outputs)
    return found


def _at_most(value: Value, elements: int) -> bool:
    size = shapes.size(value.shape)
    return size is not None and size <= elements


class Residuals:
    """Supplies one backward graph with its residuals. Subclasses save them for a call, a branch or a loop."""

    def __init__(self, forward: Graph, costly: Collection[Value]) -> None:
        self.forward = forward
        self.costly = costly

    def save(self, value: Value) -> Tensor:
        """Make the forward graph keep a value, and fetch it in the current graph."""
        raise NotImplementedError

    def answers_for(self, value: Value) -> bool:
        """Whether the value is this graph's to save. The others stay captures of the backward graph."""
        return value.graph is self.forward

    def is_given(self, value: Value) -> bool:
        """Whether `save` costs nothing for this input of the forward graph."""
        return False

    def is_cheap(self, node: Node) -> bool:
        return node.op in _CHEAP

    def detach(self, backward: Graph) -> None:
        """Make a graph that was traced inside the forward one into a subgraph of the current one."""
        drop_unused_nodes(backward)  # So that nothing is saved for them.
        self._measure_in_forward(backward)
        backward.parent = state.graph
        needed = [value for value in backward.captures() if self.answers_for(value)]
        repeated = self._repeatable(set(needed))
        found: dict[Value, Value] = {}
        # To save a value is work for the sake of a line whose gradient needs it.
        users = [*self.forward.walk(), *backward.walk()]
        lines = {value: node.location for node in users for value in node.inputs if node.location}
        with inserting(backward, 0):
            for value in self._in_order(needed, repeated):
                with blaming(lines.get(value)):
                    found[value] = value_of(arrays.ensure_shape(self._obtain(value, repeated, found), value.shape))
        substitute(backward, found)

    def _measure_in_forward(self, backward: Graph) -> None:
        """Where only the shape of a forward value is used, use its unknown sizes, as forward values of their own."""
        sizes: dict[Value, list[Value]] = {}
        for node in backward.walk():
            if node.op is ops.shape and self.answers_for(value := node.inputs[0]):
                if value not in sizes:
                    with recording(self.forward):
                        x = GraphTensor(value)
                        parts = arrays.dimensions(x) if value.shape else [arrays.shape(x)]
                        sizes[value] = [value_of(arrays.integers(part)) for part in parts]
                node.op, node.attrs = (ops.pack, {"axis": 0}) if value.shape else (ops.identity, {})
                node.inputs = list(sizes[value])

    def _repeatable(self, needed: set[Value]) -> set[Value]:
        """The values that follow cheaply from those that the backward graph will have anyway."""
        for node in reversed(self.forward.nodes):
            if node.op in _GROWING and node.output in needed:
                needed.update(node.inputs)
        repeatable: set[Value] = set()

        def is_at_hand(value: Value) -> bool:
            if value.graph is not self.forward:
                # An enclosing loop would have to save all of an array, in each iteration, for the sake of one row.
                return value not in self.costly or value in needed or _at_most(value, _FEW_ELEMENTS)
            return value in needed or value in repeatable or self.is_given(value)

        for node in self.forward.nodes:
            if node.op is ops.constant or (self.is_cheap(node) and all(map(is_at_hand, node.inputs))):
                repeatable.update(node.outputs)
            elif len(node.outputs) == 1 and node.output.dtype.is_integer and static_value(node.output) is not None:
                repeatable.add(node.output)
        return repeatable

    def _in_order(self, needed: list[Value], repeated: set[Value]) -> list[Value]:
        """The needed values and those that they are worked out from, in the order of the forward graph."""
        used = set(needed)
        for node in reversed(self.forward.nodes):
            for value in node.outputs:
                if value in used and value in repeated and known_integer(value) is None:
                    used.update(node.inputs)
        defined = self.forward.inputs + [value for node in self.forward.nodes for value in node.outputs]
        return [value for value in needed if value.graph is not self.forward] + [x for x in defined if x in used]

    def _obtain(self, value: Value, repeated: set[Value], found: dict[Value, Value]) -> Tensor:
        if (known := known_integer(value)) is not None:
            return from_array(known)
        node = value.producer
        if node is None or value not in repeated:
            return self.save(value)
        assert state.graph is not None
        operands = [found.get(x, x) for x in node.inputs]
        again = state.graph.add(node.op, operands, node.attrs, node.location, node.fast_math)
        again.is_copy = node.is_copy
        return GraphTensor(again.output)


def known_integer(value: Value) -> Any:
    """An integer value's array, if it is known while tracing."""
    # A float that follows from constants may be watched by another tape, which must see how it follows.
    return static_value(value) if value.dtype.is_integer else None


def add_result(node: Node, home: Graph | None, like: Value, shape: Shape) -> GraphTensor:
    """Give a node that has been traced one more result, with the dtype of `like`."""
    node.outputs.append(Value(like.dtype, shape, home, node))
    return GraphTensor(node.outputs[-1])


def stand_in(value: Value, empty: bool = False) -> Tensor:
    """What to give in the place of a value that was never computed, and so will never be used."""
    sizes = [size or 0 for size in value.shape or ()]
    return arrays.zeros([0, *sizes[1:]] if empty and sizes else sizes, value.dtype)


class BranchResiduals(Residuals):
    """A branch saves a value as one more result of its If."""

    def __init__(self, node: Node, branch: Graph, costly: Collection[Value], in_loop: bool) -> None:
        super().__init__(branch, costly)
        self.node = node
        self.in_loop = in_loop
        # Only these are sure to be there before the If. A sparse gradient may bring indices from after it.
        self._used = set(branch.captures() if in_loop else ())

    def answers_for(self, value: Value) -> bool:
        # The loop around would save a large array of its own in every iteration, and not only when this branch runs.
        large = value in self._used and value in self.costly and not _at_most(value, _WORTH_A_COPY)
        return large or super().answers_for(value)

    def save(self, value: Value) -> Tensor:
        # The other iterations should not store zeros.
        sparing = self.in_loop and not _at_most(value, _WORTH_A_TABLE_ROW)
        if value in self.forward.outputs and not sparing:
            return GraphTensor(self.node.outputs[self.forward.outputs.index(value)])
        (other,) = [graph for graph in self.node.subgraphs if graph is not self.forward]
        with recording(other):
            filler = stand_in(value, empty=sparing)
            other.outputs.append(value_of(filler))
        self.forward.outputs.append(value)
        return add_result(self.node, self.forward.parent, value, shapes.join(value.shape, filler._shape))
