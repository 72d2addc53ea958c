"""Graphs as bytes: a version, a JSON document, the elements of the constants, and a checksum of them all.

The document lists functions, which are graphs without captures. One may call only those before it, so a cycle
cannot be written. Within a function, values are numbered as they are defined. Variables are numbered slots.
"""

from __future__ import annotations

import hashlib
import json
import struct
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from autograph.export import messages
from autograph.export.attributes import CODECS
from autograph.export.checks import DEEPEST, FORMAT_VERSION, UnsupportedError, cannot_save
from autograph.operators.host_calls import HostCall
from autograph.runtime import dtypes, ops
from autograph.runtime.cells import Cell
from autograph.runtime.errors import Location
from autograph.runtime.graph import Graph, Node, Type, Value
from autograph.tracing.gradients.custom import CustomGradient
from autograph.tracing.messages import Line, error_like

MAGIC = b"autograph graphs"
HEADER = struct.Struct("<16sIQ")  # The magic, the format's version, and the length of the document.


class Encoded(NamedTuple):
    """A graph's bytes, and what belongs in their numbered slots."""

    data: bytes
    cells: list[Cell]
    objects: list[Any]


def encode(graph: Graph, keep_python: bool = False) -> Encoded:
    """A graph without captures as bytes, which `decoding.decode` reads.

    A call back into Python is refused, and an exception keeps only its name, text and built-in bases. With
    `keep_python` they are left in slots instead, for a caller that has its own way of sending `objects`.
    """
    encoder = Encoder(keep_python=keep_python)
    data = encoder.finish(main=encoder.function(graph))
    return Encoded(data, list(encoder.cells), encoder.objects)


class Encoder:
    """Gathers graphs that share their constants, Variables and callees.

    `stored` has a Variable's cell for each constant, by the array's id, that is to be left out and read from that slot.
    """

    def __init__(self, keep_python: bool = False, stored: Mapping[int, Cell] | None = None) -> None:
        self.cells: dict[Cell, int] = {}
        self.objects: list[Any] = []
        self._keep_python, self._stored = keep_python, stored or {}
        self._functions: list[Any] = []
        self._numbers: dict[Graph, int] = {}
        self._locations: dict[Location, int] = {}
        self._arrays: dict[int, tuple[int, np.ndarray]] = {}  # By id, which holding the array keeps unique.
        self._depth = 0

    def function(self, graph: Graph) -> int:
        """Add a graph that has no captures, and give its number."""
        if graph not in self._numbers:
            encoded = self._graph(graph, {})
            self._numbers[graph] = len(self._functions)
            self._functions.append(encoded)
        return self._numbers[graph]

    def finish(self, **entries: Any) -> bytes:
        """The bytes of all that was added, with more entries for the document."""
        arrays: list[Any] = []
        chunks: list[bytes] = []
        for identity, (_, array) in self._arrays.items():
            entry = {"dtype": dtypes.FROM_NUMPY[array.dtype].name, "shape": array.shape}
            if identity in self._stored:
                arrays.append({**entry, "slot": self.cells[self._stored[identity]]})
            elif array.dtype.hasobject:
                arrays.append({**entry, "lengths": [len(item) for item in array.flat]})
                chunks += array.flat
            else:
                arrays.append(entry)
                chunks.append(array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes())
        slots = [_type(Type(cell.dtype, cell.shape)) for cell in self.cells]
        tables = {"slots": slots, "arrays": arrays, "locations": list(self._locations), "functions": self._functions}
        document = json.dumps(entries | tables, separators=(",", ":")).encode()
        data = b"".join([HEADER.pack(MAGIC, FORMAT_VERSION, len(document)), document, *chunks])
        return data + hashlib.sha256(data).digest()

    def _graph(self, graph: Graph, numbers: dict[Value, int]) -> Any:
        self._depth += 1
        if self._depth > DEEPEST:
            raise UnsupportedError(f"Branches, loops and calls that nest more than {DEEPEST} deep cannot be saved.")
        inputs = _define(graph.inputs, numbers)
        nodes = [self._node(node, numbers) for node in graph.nodes if self._keep_python or not is_left_out(node)]
        self._depth -= 1
        return {"inputs": inputs, "nodes": nodes, "outputs": [numbers[value] for value in graph.outputs]}

    def _node(self, node: Node, numbers: dict[Value, int]) -> Any:
        name = node.op.saved_name
        assert name is not None, f"{node.op} is not an op that can be saved"
        names = [*node.op.attributes, *filter(node.attrs.__contains__, node.op.options)]
        attrs = {attr: self._attr(node, attr, numbers) for attr in names}
        if node.op is ops.call:
            attrs |= {"name": str(node.attrs["name"])} if "name" in node.attrs else {}
            attrs |= {"gradient": self._gradient(node.attrs["gradient"])} if "gradient" in node.attrs else {}
        attrs |= {"fast_math": True} if node.fast_math else {}
        attrs |= {"handover": True} if node.is_copy else {}
        location = node.location and self._locations.setdefault(node.location, len(self._locations))
        return [name, [numbers[value] for value in node.inputs], attrs, _define(node.outputs, numbers), location]

    def _attr(self, node: Node, name: str, numbers: dict[Value, int]) -> Any:
        attr = node.attrs[name]
        if name in CODECS:
            return CODECS[name].encode(attr)
        if name == "cell":
            return self.cells.setdefault(attr, len(self.cells))
        if name == "value":
            if id(attr) in self._stored:
                self.cells.setdefault(self._stored[id(attr)], len(self.cells))
            return self._arrays.setdefault(id(attr), (len(self._arrays), attr))[0]
        if name in node.op.regions:
            is_function = node.op is ops.call and (attr in self._numbers or not attr.captures())
            return self.function(attr) if is_function else self._graph(attr, numbers)
        if self._keep_python:
            self.objects.append(attr)
            return len(self.objects) - 1
        return messages.encode(messages.error_of(node) if name == "error" else savable_line(node))

    def _gradient(self, note: CustomGradient) -> Any:
        failure = note.failure
        try:
            for node in note.backward.walk():
                if node.op is ops.callback and not self._keep_python:
                    savable_line(node)
        except UnsupportedError as error:
            failure = NotImplementedError(
                f"A custom gradient was left behind by the save: {str(error).splitlines()[0]}"
            )
        if failure is not None:
            text = str(failure).partition('\n\n  File "')[0]  # What follows would quote the source.
            return {
                "differentiable": note.differentiable,
                "failure": messages.encode(error_like(type(failure), [(text,)])),
            }
        return {"differentiable": note.differentiable, "backward": self.function(note.backward)}


def is_left_out(node: Node) -> bool:
    """Whether a node only logs or warns, with no tensor shown or in control. An export drops it, and says so here."""
    call = node.attrs["function"] if node.op is ops.callback else None
    if is_optional := isinstance(call, HostCall) and call.is_optional:
        message = f"The export leaves out a call of `{node.attrs['label']}`, since it can hold no Python."
        warnings.warn_explicit(message, RuntimeWarning, *(node.location or ("", 0))[:2])
    return is_optional


def savable_line(node: Node) -> Line:
    """What a callback prints. Any other callback is refused."""
    line = messages.line_of(node)
    if line is None and node.attrs["label"] == "print":
        raise cannot_save("Printing to a file or a logger", node.location, "print to sys.stdout or sys.stderr.")
    if line is None:
        fix = "compute it with tf ops, or do it outside the function and pass the result in."
        raise cannot_save(f"A call back into Python ({node.attrs['label']})", node.location, fix)
    return line


def _type(kind: Type) -> Any:
    return [kind.dtype.name, kind.shape]


def _define(values: list[Value], numbers: dict[Value, int]) -> list[Any]:
    # A subgraph that two nodes share defines its values twice, so the count is kept apart from the table's size.
    for value in values:
        if value in numbers:
            numbers[Value(*value.type)] = numbers.pop(value)
        numbers[value] = len(numbers)
    return [_type(value.type) for value in values]
