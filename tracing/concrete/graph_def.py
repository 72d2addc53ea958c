"""A traced graph as a GraphDef, for inspection. Each branch, loop body and nested call is a function in its library.

Operations keep the operands and attributes of our primitives, which are not always those of TensorFlow's ops.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograph.runtime import dtypes, ops
from autograph.runtime.cells import Cell
from autograph.runtime.dtypes import DType
from autograph.runtime.graph import Graph, Node, Value
from autograph.runtime.shapes import Shape
from autograph.tracing.concrete.operations import FuncGraph, Names, Operation, Output, identifier
from autograph.tracing.concrete.schema import DATA_TYPES, message
from autograph.tracing.messages import Error

_VERSIONS = {"producer": 1882, "min_consumer": 12}


def graph_def(graph: FuncGraph) -> Any:
    """The message for a graph."""
    result = message("GraphDef")(versions=_VERSIONS)
    writer = _Writer(result.library)
    for operation in graph.get_operations():
        writer.fill(result.node.add(), operation, lambda tensor: tensor.name.removesuffix(":0"))
    return result


def shape_proto(shape: Shape) -> Any:
    """The message for a shape."""
    sizes = [{"size": -1 if size is None else size} for size in shape or ()]
    return message("TensorShapeProto")(dim=sizes, unknown_rank=shape is None)


def tensor_proto(array: np.ndarray) -> Any:
    """The message for an array."""
    dtype = dtypes.as_dtype(array.dtype)
    contents = {"string_val": array.flat} if dtype is dtypes.string else {"tensor_content": array.tobytes()}
    return message("TensorProto")(dtype=DATA_TYPES[dtype.name], tensor_shape=shape_proto(array.shape), **contents)


def _attribute(value: Any) -> dict[str, Any] | None:
    """The fields of the AttrValue for an attribute. One that is Python code has none."""
    match value:
        case bool():
            return {"b": value}
        case int():
            return {"i": value}
        case float():
            return {"f": value}
        case DType():
            return {"type": DATA_TYPES[value.name]}
        case np.ndarray():
            return {"tensor": tensor_proto(value)}
        case Cell():
            return _attribute(value.name)
        case str():
            return {"s": value.encode(errors="replace")}
        case Error():
            return _attribute(str(value))
        case tuple() if all(item is None or type(item) is int for item in value):
            return {"list": {"i": [-1 if item is None else item for item in value]}}
        case tuple():
            return _attribute(repr(value))
    return None


def _types(tensors: Sequence[Output]) -> dict[str, Any]:
    return {"list": {"type": [DATA_TYPES[tensor.dtype.name] for tensor in tensors]}}


class _Writer:
    def __init__(self, library: Any) -> None:
        self._library = library
        self._names = Names()
        self._called: dict[Graph, dict[str, Any]] = {}

    def fill(self, node_def: Any, operation: Operation, spell: Callable[[Output], str]) -> None:
        node_def.name, node_def.op = operation.name, operation.type
        node_def.input.extend(map(spell, operation.inputs))
        for name, fields in self._attributes(operation).items():
            if fields is not None:
                node_def.attr[name].CopyFrom(message("AttrValue")(**fields))

    def _attributes(self, operation: Operation) -> dict[str, dict[str, Any] | None]:
        node, inputs, outputs = operation._node, operation.inputs, operation.outputs
        if operation.type == "Placeholder":
            return {"dtype": _attribute(outputs[0].dtype), "shape": {"shape": shape_proto(outputs[0]._shape)}}
        if node is not None and node.op.regions:
            return self._region(operation, node)
        typed = {"T": inputs[0].dtype} if inputs else {"dtype": outputs[0].dtype} if outputs else {}
        return {name: _attribute(value) for name, value in {**typed, **(node.attrs if node else {})}.items()}

    def _region(self, operation: Operation, node: Node) -> dict[str, dict[str, Any] | None]:
        inputs, outputs, captures = operation.inputs, operation.outputs, node.captures()
        if node.op is ops.branch:
            sides = {"then_branch": ("true", node.attrs["then"]), "else_branch": ("false", node.attrs["otherwise"])}
            return {"Tcond": _attribute(dtypes.bool), "Tin": _types(inputs[1:]), "Tout": _types(outputs)} | {
                key: self._function(f"{operation.name}_{word}", side.nodes, captures, side.outputs)
                for key, (word, side) in sides.items()
            }
        body = node.attrs["body"]
        if node.op is ops.loop:
            state = [Value(dtypes.bool, ()), *body.inputs, *captures]
            return {
                "T": _types(inputs),
                "cond": self._function(f"{operation.name}_cond", [], state, state[:1]),
                "body": self._function(f"{operation.name}_body", body.nodes, state, [*body.outputs, *captures]),
            }
        if body not in self._called:
            name = identifier(node.attrs.get("name") or "call")
            self._called[body] = self._function(name, body.nodes, [*body.inputs, *captures], body.outputs)
        return {"Tin": _types(inputs), "Tout": _types(outputs), "f": self._called[body]}

    def _function(self, name: str, nodes: Sequence[Node], inputs: Sequence[Value], outputs: Sequence[Value]) -> Any:
        """Add a function to the library, and give the attribute that names it."""
        graph = FuncGraph(self._names.unique(name), nodes, list(zip(itertools.repeat("input"), inputs)), outputs)
        function = self._library.function.add()
        signature = function.signature
        signature.name, signature.is_stateful = graph.name, not all(node.is_pure() for node in nodes)

        def spell(tensor: Output) -> str:
            return (
                tensor.op.name if tensor.op.type == "Placeholder" else f"{tensor.op.name}:output:{tensor.value_index}"
            )

        for tensor in graph.inputs:
            signature.input_arg.add(name=tensor.op.name, type=DATA_TYPES[tensor.dtype.name])
        for operation in graph.get_operations()[len(inputs) :]:
            self.fill(function.node_def.add(), operation, spell)
        for tensor in graph.outputs:
            signature.output_arg.add(name=tensor.op.name.lower(), type=DATA_TYPES[tensor.dtype.name])
            function.ret[tensor.op.name.lower()] = spell(tensor)
        return {"func": {"name": graph.name}}
