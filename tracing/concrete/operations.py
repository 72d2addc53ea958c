"""A graph as TensorFlow would show it: named operations, with Placeholders for inputs and Identities for outputs."""

from __future__ import annotations

import collections
import re
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

from autograph.runtime import ops
from autograph.runtime.graph import Graph, Node, Value
from autograph.tracing.extensions import method_of
from autograph.tracing.tensor import GraphTensor

input_names: weakref.WeakKeyDictionary[Graph, Sequence[str]] = weakref.WeakKeyDictionary()
"""For the graph of a decorated function, the function's expressions for its first inputs."""

# Python's operators and statements give their operations these names.
_NAMES = {
    "AddV2": "add",
    "Sub": "sub",
    "Mul": "mul",
    "RealDiv": "truediv",
    "Pow": "pow",
    "If": "cond",
    "While": "while",
}


def identifier(label: str) -> str:
    """The name that an expression such as `batch['x']` has in a graph."""
    return re.sub(r"[^A-Za-z0-9_]+", "_", label).strip("_") or "input"


class Names:
    """Hands out names, none twice."""

    def __init__(self) -> None:
        self._counts: collections.Counter[str] = collections.Counter()

    def unique(self, wanted: str) -> str:
        name = wanted
        while self._counts[name.lower()]:
            name = f"{wanted}_{self._counts[wanted.lower()]}"
            self._counts[wanted.lower()] += 1
        self._counts[name.lower()] += 1
        return name


class Output(GraphTensor):
    """A tensor that knows the operation that makes it."""

    __slots__ = ("_operation", "value_index")

    def __init__(self, value: Value, operation: Operation, value_index: int) -> None:
        super().__init__(value)
        self._operation, self.value_index = operation, value_index

    def _described(self) -> Output:
        return self


class Operation:
    """A node of a graph, with its `name`, its `type` (the op, as TensorFlow calls it), its `inputs` and `outputs`."""

    def __init__(
        self,
        graph: FuncGraph,
        name: str,
        kind: str,
        inputs: Sequence[Output],
        results: Iterable[Value],
        node: Node | None,
    ) -> None:
        self.graph, self.name, self.type = graph, name, kind
        self.inputs = tuple(inputs)
        self.outputs = [Output(value, self, position) for position, value in enumerate(results)]
        self._node = node

    def __repr__(self) -> str:
        return f"<tf.Operation {self.name!r} type={self.type}>"


class FuncGraph:
    """The graph of a ConcreteFunction, or of a branch or a loop in it, exactly as it was traced."""

    def __init__(self, name: str, nodes: Iterable[Node], inputs: Sequence[tuple[str, Value]], outputs: Sequence[Value]):
        self.name = name
        self._names = Names()
        self._operations: dict[str, Operation] = {}
        self._tensors: dict[Value, Output] = {}
        self.inputs = [self._placeholder(label, value) for label, value in inputs]
        for node in nodes:
            self._add_node(node)
        copies = [self._add("Identity", "Identity", [value], [Value(*value.type)]) for value in outputs]
        self.outputs = [operation.outputs[0] for operation in copies]

    def get_operations(self) -> list[Operation]:
        """The operations in program order. Those inside branches and loops are in the GraphDef's function library."""
        return list(self._operations.values())

    def get_operation_by_name(self, name: str) -> Operation:
        """The operation with a name."""
        if name not in self._operations:
            raise KeyError(f"The graph has no operation called {name!r}.")
        return self._operations[name]

    def get_tensor_by_name(self, name: str) -> GraphTensor:
        """The tensor with a name such as "MatMul:0"."""
        for tensor in self.get_operation_by_name(name.rpartition(":")[0]).outputs:
            if tensor.name == name:
                return tensor
        raise KeyError(f"The graph has no tensor called {name!r}.")

    def as_graph_def(self) -> Any:
        """The graph as a `GraphDef` protocol buffer."""
        from autograph.tracing.concrete.graph_def import graph_def

        return graph_def(self)

    def _placeholder(self, label: str, value: Value) -> Output:
        return self._add(identifier(label), "Placeholder", [], [value]).outputs[0]

    def _add_node(self, node: Node) -> None:
        captures, results, kind = node.captures(), node.outputs, node.op.name
        if node.op is ops.loop:  # TensorFlow's While gives back all that it takes.
            results = [Value(*node.inputs[0].type), *results, *(Value(*value.type) for value in captures)]
        elif node.op is ops.call and not node.is_pure():
            kind = "StatefulPartitionedCall"
        self._add(_NAMES.get(kind, kind), kind, [*node.inputs, *captures], results, node)

    def _add(
        self, name: str, kind: str, inputs: Sequence[Value], results: Sequence[Value], node: Node | None = None
    ) -> Operation:
        # While a graph is being traced, the values that it takes from outside are not yet among its inputs.
        operands = [
            self._tensors[each] if each in self._tensors else self._placeholder("captured", each) for each in inputs
        ]
        operation = Operation(self, self._names.unique(name), kind, operands, results, node)
        self._operations[operation.name] = operation
        self._tensors.update(zip(results, operation.outputs))
        return operation

    def __repr__(self) -> str:
        return f"FuncGraph(name={self.name})"


@method_of(GraphTensor)
def _described(self: GraphTensor) -> Output:
    """The tensor with the name and the operation that it has so far, in a graph that may still be growing."""
    value = self._value
    graph = value.graph or Graph()
    labels = input_names.get(graph) or ["Placeholder"] * len(graph.inputs)
    return view_of(graph, "", labels, [value])._tensors[value]


def view_of(graph: Graph, name: str, labels: Sequence[str], outputs: Sequence[Value]) -> FuncGraph:
    """The view of a graph whose first inputs have labels."""
    every = [*labels, *["captured"] * len(graph.inputs)]
    return FuncGraph(name, graph.nodes, list(zip(every, graph.inputs)), outputs)
