"""The graph: nodes in program order, some of which hold graphs of their own."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from autograph.runtime import shapes
from autograph.runtime.dtypes import DType
from autograph.runtime.errors import Location, OpError
from autograph.runtime.pickling import pickled_as
from autograph.runtime.shapes import Shape

if TYPE_CHECKING:
    from autograph.runtime.cells import Cell
    from autograph.runtime.ops.primitive import Primitive


@pickled_as("Type")
class Type(NamedTuple):
    """A tensor's dtype, and what is known of its shape."""

    dtype: DType
    shape: Shape

    def __str__(self) -> str:
        sizes = ["..."] if self.shape is None else ["?" if size is None else str(size) for size in self.shape]
        return f"{self.dtype.name}[{', '.join(sizes)}]"


@pickled_as("Value")
class Value:
    """A tensor in a graph: an input of the graph, or an output of one of its nodes."""

    __slots__ = ("constant", "dtype", "graph", "producer", "shape")

    def __init__(
        self,
        dtype: DType,
        shape: Shape,
        graph: Graph | None = None,
        producer: Node | None = None,
        constant: np.ndarray | None = None,
    ) -> None:
        self.dtype = dtype
        self.shape = shape
        self.graph = graph
        self.producer = producer
        self.constant = constant

    @property
    def type(self) -> Type:
        return Type(self.dtype, self.shape)

    def __repr__(self) -> str:
        return f"<{self.producer.op.name if self.producer else 'input'} {self.type}>"


@pickled_as("Node")
class Node:
    """One use of a primitive."""

    __slots__ = ("attrs", "device", "fast_math", "inputs", "is_copy", "location", "op", "outputs")

    def __init__(
        self,
        op: Primitive,
        inputs: Sequence[Value],
        attrs: dict[str, Any],
        location: Location | None,
        fast_math: bool = False,
    ):
        self.op = op
        self.inputs = list(inputs)
        self.attrs = attrs
        self.location = location
        self.fast_math = fast_math  # Whether it may be fused or reordered with other nodes that allow it.
        self.is_copy = False  # For tapes: whether it moves tensors where Python runs no op, as into a list.
        self.outputs: list[Value] = []
        # What a `tf.device` in the traced function named; "" if it left the choice open.
        self.device: str | None = None

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        self.fast_math = self.is_copy = False  # The pickles of 0.1.0 have neither.
        for name, value in state[1].items():
            setattr(self, name, value)

    @property
    def output(self) -> Value:
        (only,) = self.outputs
        return only

    @property
    def subgraphs(self) -> list[Graph]:
        return [self.attrs[name] for name in self.op.regions]

    def captures(self) -> list[Value]:
        """The outer values that this node's subgraphs use."""
        return list(dict.fromkeys(value for graph in self.subgraphs for value in graph.captures()))

    def walk(self) -> Iterator[Node]:
        """This node, then all those inside it."""
        yield self
        for graph in self.subgraphs:
            yield from graph.walk()

    def has_effects(self) -> bool:
        """Whether running the node changes something, so that it must keep its place in the program's order."""
        return any(node.op.has_effects for node in self.walk())

    def is_pure(self) -> bool:
        """Whether the outputs depend on nothing but the operands, and are all that comes of running the node."""
        return not any(node.op.has_effects or node.op.reads_state for node in self.walk())

    def can_fail(self) -> bool:
        """Whether some operands make the node raise or never end, so that it may run only where the program runs it."""
        return any(node.op.can_fail(node) for node in self.walk())

    def __repr__(self) -> str:
        return f"<{self.op.name} node>"


@pickled_as("Graph")
class Graph:
    """A function of tensors. One that has a parent may also use the values of the graphs around it."""

    def __init__(self, parent: Graph | None = None) -> None:
        self.parent = parent
        self.inputs: list[Value] = []
        self.nodes: list[Node] = []
        self.outputs: list[Value] = []

    def add_input(self, dtype: DType, shape: Shape) -> Value:
        self.inputs.append(Value(dtype, shape, self))
        return self.inputs[-1]

    def add(
        self,
        op: Primitive,
        inputs: Sequence[Value],
        attrs: dict[str, Any],
        location: Location | None,
        fast_math: bool = False,
    ) -> Node:
        """Append a node, if its op's type rule accepts it."""
        node = Node(op, inputs, attrs, location, fast_math)
        try:
            types = op.result_types(inputs, attrs)
        except OpError as error:
            error._blame(location=location)
            raise
        node.outputs = [Value(dtype, shape, self, node, attrs.get("value")) for dtype, shape in types]
        self.nodes.append(node)
        return node

    def sees(self, value: Value) -> bool:
        """Whether a node of this graph may use the value."""
        graph: Graph | None = self
        while graph is not None and graph is not value.graph:
            graph = graph.parent
        return graph is not None

    def walk(self) -> Iterator[Node]:
        """Every node at any depth, in program order."""
        stack = [iter(self.nodes)]
        while stack:
            node = next(stack[-1], None)
            if node is None:
                stack.pop()
            else:
                yield node
                stack.extend(iter(node.attrs[name].nodes) for name in reversed(node.op.regions))

    def captures(self) -> list[Value]:
        """The values used at any depth that belong to outer graphs, in order of first use."""
        used: list[Value] = []
        defined = set(self.inputs)
        for node in self.walk():
            used += node.inputs
            defined.update(node.outputs)
            for graph in node.subgraphs:
                used += graph.outputs
                defined.update(graph.inputs)
        return [value for value in dict.fromkeys(used + self.outputs) if value not in defined]

    def cells(self, written: bool = False) -> list[Cell]:
        """The Variables that are used at any depth, or only those that are written."""
        nodes = (node for node in self.walk() if "cell" in node.attrs and (node.op.has_effects or not written))
        return list(dict.fromkeys(node.attrs["cell"] for node in nodes))

    def __str__(self) -> str:
        return "\n".join(_lines(self, "graph", {}))


def _lines(graph: Graph, title: str, names: dict[Value, str]) -> Iterator[str]:
    def used(values: Sequence[Value]) -> list[str]:
        return [names.setdefault(value, f"%{len(names)}") for value in values]

    def declared(values: Sequence[Value]) -> str:
        return ", ".join(f"{name}: {value.type}" for name, value in zip(used(values), values))

    yield f"{title}({declared(graph.inputs)}):"
    for node in graph.nodes:
        attrs = [f"{name}={_brief(attr)}" for name, attr in node.attrs.items() if name not in node.op.regions]
        call = f"{node.op.name}({', '.join(used(node.inputs) + attrs)}){' fast' * node.fast_math}"
        yield f"  {declared(node.outputs)} = {call}" if node.outputs else f"  {call}"
        for name in node.op.regions:
            yield from (f"    {line}" for line in _lines(node.attrs[name], name, names))
    yield f"  return {', '.join(used(graph.outputs))}"


def _brief(attr: Any) -> str:
    if isinstance(attr, np.ndarray):
        return repr(attr.tolist()) if attr.size <= 8 else f"<array {shapes.describe(attr.shape)}>"
    return getattr(attr, "__name__", None) or repr(attr)


class _Cursor(threading.local):
    """Where calling a primitive adds its node."""

    graph: Graph
    location: Location | None = None


cursor = _Cursor()


@contextlib.contextmanager
def building(graph: Graph, location: Location | None = None) -> Iterator[Graph]:
    """Make calls of primitives add nodes to `graph`."""
    saved = dict(vars(cursor))
    cursor.graph, cursor.location = graph, location or cursor.location
    try:
        yield graph
    finally:
        vars(cursor).clear()
        vars(cursor).update(saved)
