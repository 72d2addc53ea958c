"""Bytes as graphs: the reverse of `encoding`. Every node passes its type rule again, so no stated type is trusted."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograph.export import messages
from autograph.export.attributes import CODECS, decode_dtype, decode_shape, operands_in
from autograph.export.checks import DEEPEST, MOST_NODES, UnsupportedError, check_version, pick, reading, require, typed
from autograph.export.encoding import HEADER, MAGIC
from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.arrays import aligned_copy
from autograph.runtime.cells import Cell
from autograph.runtime.dtypes import DType
from autograph.runtime.graph import Graph, Type, Value
from autograph.tracing.gradients.custom import CustomGradient

_DIGEST_SIZE = hashlib.sha256().digest_size
_SOURCE = "The encoded graph"


def decode(data: bytes, cells: Sequence[Cell] = (), objects: Sequence[Any] = ()) -> Graph:
    """The graph that `encoding.encode` was given, on these Variables' cells."""
    with reading(_SOURCE):
        document = Document(data)
        return pick(document.functions(cells, objects), document.entries["main"], "function")


def slot_types(data: bytes) -> list[Type]:
    """The type of the Variable that each slot needs."""
    with reading(_SOURCE):
        return Document(data).slots


def elements(data: bytes | memoryview, dtype: DType, shape: Sequence[int]) -> np.ndarray:
    """An array of its own, from exactly as many little-endian bytes as it needs."""
    require(len(data) == math.prod(shape) * dtype.size, f"{len(data)} bytes do not make a {Type(dtype, tuple(shape))}")
    stored = np.frombuffer(data, np.uint8 if dtype.is_bool else dtype.dtype.newbyteorder("<"))
    return aligned_copy(stored.reshape(shape), dtype.dtype)  # The cast makes each bool 0 or 1, as machine code assumes.


def strings(data: bytes | memoryview, lengths: Sequence[int], shape: Sequence[int]) -> np.ndarray:
    """An array of strings that lie back to back."""
    fits = len(lengths) == math.prod(shape) and min(lengths, default=0) >= 0 and sum(lengths) == len(data)
    require(fits, "the lengths of some strings do not add up")
    array, start = np.empty(len(lengths), object), 0
    for position, length in enumerate(lengths):
        array[position], start = bytes(data[start : start + length]), start + length
    return array.reshape(shape)


class Document:
    """What `Encoder.finish` wrote, with its version and checksum verified."""

    def __init__(self, data: bytes) -> None:
        require(len(data) >= HEADER.size + _DIGEST_SIZE, "it is cut short")
        magic, version, length = HEADER.unpack_from(data)
        body = memoryview(data)[:-_DIGEST_SIZE]
        require(magic == MAGIC and hashlib.sha256(body).digest() == data[-_DIGEST_SIZE:], "its checksum does not match")
        check_version(version, _SOURCE)
        self.entries: dict[str, Any] = typed(json.loads(bytes(body[HEADER.size : HEADER.size + length])), dict)
        self.slots = [_type(slot) for slot in self.entries["slots"]]
        self._rest = body[HEADER.size + length :]

    def functions(self, cells: Sequence[Cell], objects: Sequence[Any] = ()) -> list[Graph]:
        """Every graph that was added, by its number."""
        given = [Type(cell.dtype, cell.shape) for cell in cells]
        require(given == self.slots, f"it needs Variables of the types {list(map(str, self.slots))}")
        decoder = _Decoder(cells, objects, self._arrays(cells), self.entries["locations"])
        for function in self.entries["functions"]:
            decoder.add_function(function)
        return decoder.functions

    def _arrays(self, cells: Sequence[Cell]) -> list[np.ndarray]:
        arrays, rest = [], self._rest
        for entry in self.entries["arrays"]:
            dtype, shape = _type([entry["dtype"], entry["shape"]])
            if not shapes.is_static(shape):
                raise ValueError("a constant has no shape")
            if "slot" in entry:
                arrays.append(pick(cells, entry["slot"], "Variable").read())
                continue
            is_text = dtype is dtypes.string
            size = typed(sum(entry["lengths"]), int) if is_text else math.prod(shape) * dtype.size
            arrays.append(
                strings(rest[:size], entry["lengths"], shape) if is_text else elements(rest[:size], dtype, shape)
            )
            rest = rest[size:]
        return arrays


def _type(data: Any) -> Type:
    dtype, shape = data
    return Type(decode_dtype(dtype), decode_shape(shape))


class _Decoder:
    """Rebuilds a document's functions in order, within the limits on their size and depth."""

    def __init__(self, cells: Sequence[Cell], objects: Sequence[Any], arrays: list[np.ndarray], locations: Any) -> None:
        self.functions: list[Graph] = []
        self._cells, self._objects, self._arrays = cells, objects, arrays
        self._locations = [messages.SavedLocation.decode(location) for location in locations]
        self._extents: list[tuple[int, int]] = []  # Each function's nodes and depth, with its calls inlined.
        self._values: list[Value] = []
        self._size = self._depth = self._deepest = 0

    def add_function(self, data: Any) -> None:
        self._values, self._size, self._deepest = [], 0, 0
        self.functions.append(self._graph(data, None))
        self._extents.append((self._size, self._deepest))

    def _grow(self, nodes: int, depth: int) -> None:
        self._size, self._deepest = self._size + nodes, max(self._deepest, self._depth + depth)
        require(self._size <= MOST_NODES, f"a function has more than {MOST_NODES:,} nodes")
        require(self._deepest <= DEEPEST, f"a function nests more than {DEEPEST} deep")

    def _callee(self, number: Any) -> Graph:
        self._grow(*pick(self._extents, number, "function"))
        return self.functions[number]

    def _graph(self, data: Any, parent: Graph | None) -> Graph:
        graph = Graph(parent)
        self._depth += 1
        self._grow(len(data["nodes"]) + 1, 0)
        self._values += [graph.add_input(*_type(kind)) for kind in data["inputs"]]
        for node in data["nodes"]:
            self._add_node(graph, *node)
        graph.outputs = self._used(graph, data["outputs"])
        self._depth -= 1
        return graph

    def _used(self, graph: Graph, numbers: Any) -> list[Value]:
        values = [pick(self._values, number, "value") for number in typed(numbers, list)]
        require(all(map(graph.sees, values)), "a value is used outside its branch or loop")
        return values

    def _add_node(self, graph: Graph, name: str, operands: Any, data: Any, results: Any, place: Any) -> None:
        if name not in ops.BY_SAVED_NAME:
            raise UnsupportedError(
                f"The graph has the op {name!r:.40}, which this release lacks. Fix: upgrade autograph."
            )
        op, inputs, types = ops.BY_SAVED_NAME[name], self._used(graph, operands), [_type(result) for result in results]
        names = [*op.attributes, *[option for option in op.options if option in data]]
        attrs = {attr: self._attr(graph, op, attr, data[attr], len(inputs)) for attr in names}
        least = op.arity + operands_in(attrs.get("index", ()))
        require(len(inputs) == least or (op.variadic and len(inputs) > least), f"{name} has {len(inputs)} operands")
        if op is ops.callback:
            require(type(data["function"]) is int or (attrs["label"], types) == ("print", []), "a print has results")
            attrs["types"] = tuple(types)
        elif op is ops.branch:
            require(not (attrs["then"].inputs or attrs["otherwise"].inputs), "a branch has inputs")
        elif op is ops.call:
            attrs |= {"name": typed(data["name"], str)} if "name" in data else {}
            attrs |= {"gradient": self._gradient(data["gradient"], inputs, types)} if "gradient" in data else {}
        location = None if place is None else pick(self._locations, place, "location")
        fast_math = "fast_math" in data and typed(data["fast_math"], bool)
        outputs = graph.add(op, inputs, attrs, location, fast_math).outputs
        graph.nodes[-1].is_copy = "handover" in data and typed(data["handover"], bool)
        require([value.dtype for value in outputs] == [kind.dtype for kind in types], f"{name} has other results")
        for value, (_, shape) in zip(outputs, types):
            if not shapes.covers(shape, value.shape):  # The writer knew more than can be shown, so the run checks it.
                value = graph.add(ops.ensure_shape, [value], {"shape": shape}, location).output
            value.shape = shape
            self._values.append(value)

    def _attr(self, graph: Graph, op: ops.Primitive, name: str, data: Any, operands: int) -> Any:
        if name in CODECS:
            return CODECS[name].decode(data)
        if name == "cell":
            return pick(self._cells, data, "Variable")
        if name == "value":
            return pick(self._arrays, data, "constant")
        if name in op.regions:
            return self._callee(data) if op is ops.call and type(data) is int else self._graph(data, graph)
        if type(data) is int:
            return pick(self._objects, data, "Python object")
        return messages.decode_error(data, operands - 1) if name == "error" else messages.decode_line(data, operands)

    def _gradient(self, data: Any, inputs: list[Value], results: list[Type]) -> CustomGradient:
        differentiable = tuple(typed(flag, bool) for flag in data["differentiable"])
        require(len(differentiable) == len(inputs), "a custom gradient does not fit its call")
        if "failure" in data:
            failure: Any = messages.decode_error(data["failure"], 0)()
            return CustomGradient(Graph(), differentiable, failure)
        backward = self._callee(data["backward"])
        wanted = [value.dtype for value, flag in zip(inputs, differentiable) if flag]
        given = [value.dtype for value in backward.outputs]
        fits = given in (wanted, wanted + [dtypes.bool] * len(wanted)) and len(backward.inputs) >= len(results)
        require(fits, "a custom gradient does not fit its call")
        return CustomGradient(backward, differentiable)
