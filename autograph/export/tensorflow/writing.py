"""Graphs as a library of TensorFlow's functions. Calls are inlined, and each branch and loop gets its own."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograph.export.tensorflow.builder import Builder, FunctionAttr, ShapeAttr, TfValue
from autograph.export.tensorflow.mappings import MAPPINGS
from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.cells import Cell
from autograph.runtime.graph import Graph, Node, Type, Value
from autograph.runtime.ops.partial import static_value

_COUNT, _FLAG = Type(dtypes.int32, ()), Type(dtypes.bool, ())
_MOST_REPEATED = 256  # Elements. Smaller constants are written in each function that uses them, for tools to see.


class Library:
    """The functions so far.

    `stored` has a Variable's cell for each constant, by the array's id, that is too large for a message. A read of the
    cell `entropy` gives fresh random numbers, so that no two processes draw the same.
    """

    def __init__(self, stored: Mapping[int, Cell], entropy: Cell) -> None:
        self.functions: list[Any] = []
        self.stored, self._entropy = stored, entropy
        self._serial_numbers = itertools.count()

    def cells(self, graphs: Iterable[Graph]) -> list[Cell]:
        """The Variables that the functions for some graphs are passed."""
        nodes = (node for graph in graphs for node in graph.walk())
        cells = (node.attrs.get("cell") or self.stored.get(id(node.attrs.get("value"))) for node in nodes)
        return [cell for cell in dict.fromkeys(cells) if cell is not None and cell is not self._entropy]

    def name(self, stem: str) -> str:
        """A function's name that is not taken."""
        return f"__inference_{stem}_{next(self._serial_numbers)}"

    def add(self, graph: Graph, stem: str, labels: Sequence[str]) -> str:
        """Write a graph that has no captures. Its function takes the inputs, and then `cells([graph])`."""
        function = _Function(self, stem, _Captures(graph.inputs, self.cells([graph])), labels)
        return function.finish(function.run(graph), graph.outputs).name


class _Captures(NamedTuple):
    """What a function is passed."""

    values: Sequence[Value]
    handles: Sequence[Cell]
    unchanged: Sequence[Cell] = ()  # Variables that it only reads. TensorFlow differentiates their values more surely.


class _Function:
    """One function while it is written. Its parameters are those for `leading`, and then those for `captures`."""

    def __init__(
        self, library: Library, stem: str, captures: _Captures, labels: Sequence[str] = (), leading: Sequence[Type] = ()
    ) -> None:
        self.library, self.name = library, library.name(stem)
        self.builder = b = Builder(in_function=True)
        self.leading = [b.parameter(kind) for kind in leading]
        self._tf_values = {
            value: b.parameter(value.type, label) for value, label in itertools.zip_longest(captures.values, labels)
        }
        b.handles = {cell: b.handle(cell) for cell in captures.handles}
        b.unchanged = {cell: b.parameter(Type(cell.dtype, cell.shape)) for cell in captures.unchanged}

    def tf_value(self, value: Value) -> TfValue:
        if value in self._tf_values:
            return self._tf_values[value]
        assert value.constant is not None
        return self.builder.constant(value.constant)

    def run(self, graph: Graph) -> list[TfValue]:
        for node in graph.nodes:
            for value, result in zip(node.outputs, self._results(node)):
                self._tf_values[value] = result.shaped(value.shape)
        return [self.tf_value(value) for value in graph.outputs]

    def finish(self, results: Sequence[TfValue], values: Sequence[Value] = ()) -> FunctionAttr:
        shapes_known = [value.shape for value in values]
        self.library.functions.append(self.builder.function(self.name, results, shapes_known))
        return FunctionAttr(self.name)

    def _results(self, node: Node) -> Sequence[TfValue]:
        b = self.builder
        if node.op is ops.constant:
            cell = self.library.stored.get(id(node.attrs["value"]))
            return [] if _is_repeated(node.output) else [b.read(cell) if cell else b.constant(node.attrs["value"])]
        if node.op is ops.call:
            return self._inline(node)
        if node.op.regions:
            return self._branch(node) if node.op is ops.branch else self._loop(node)
        if (
            not node.op.multiple_results
            and node.output.dtype.is_integer
            and (known := static_value(node.output)) is not None
        ):
            return [b.constant(known)]  # Shapes that we can work out, TensorFlow's tools should see too.
        results = MAPPINGS[node.op](b, node, *map(self.tf_value, node.inputs))
        return [results] if isinstance(results, TfValue) else results

    def _inline(self, node: Node) -> list[TfValue]:
        body = node.attrs["body"]
        self._tf_values.update(zip(body.inputs, [self.tf_value(value) for value in node.inputs]))
        results = self.run(body)
        if "gradient" not in node.attrs:
            return results
        # Left alone, TensorFlow would differentiate the body and silently give another gradient.
        reason = "This has a custom gradient, which only autograph can load."
        return [
            self.builder.op("PreventGradient", x, message=reason) if x.dtype in dtypes.INEXACT else x for x in results
        ]

    def _captures(self, node: Node) -> _Captures:
        cells = self.library.cells(node.subgraphs)
        written = {cell for graph in node.subgraphs for cell in graph.cells(written=True)}
        values = [value for value in node.captures() if not _is_repeated(value)]
        return _Captures(
            values, [cell for cell in cells if cell in written], [cell for cell in cells if cell not in written]
        )

    def _passed(self, captures: _Captures) -> list[TfValue]:
        b = self.builder
        return [
            *map(self.tf_value, captures.values),
            *(b.handles[cell] for cell in captures.handles),
            *map(b.read, captures.unchanged),
        ]

    def _region(self, node: Node, op: str, operands: list[TfValue], **attrs: Any) -> list[TfValue]:
        if node.has_effects():
            return self.builder.effect(op, *operands, **attrs)
        return self.builder.op(f"Stateless{op}", *operands, after_effects=True, **attrs)

    def _branch(self, node: Node) -> list[TfValue]:
        captures, sides = self._captures(node), []
        for stem, graph in zip(("cond_true", "cond_false"), node.subgraphs):
            side = _Function(self.library, stem, captures)
            # TensorFlow's gradient of a branch needs it to have a result.
            sides.append(side.finish(side.run(graph) or [side.builder.constant(np.array(False))], graph.outputs))
        types = [value.type for value in node.outputs] or [_FLAG]
        attrs = {"Tout": [dtype for dtype, _ in types], "output_shapes": [ShapeAttr(shape) for _, shape in types]}
        operands = [self.tf_value(node.inputs[0]), *self._passed(captures)]
        return self._region(node, "If", operands, then_branch=sides[0], else_branch=sides[1], **attrs)

    def _loop(self, node: Node) -> list[TfValue]:
        """TensorFlow's gradients take the first two loop variables for a counter and its limit, where -1 is none."""
        captures, graph = self._captures(node), node.attrs["body"]
        carried = captures._replace(values=[*graph.inputs, *captures.values])
        test, body = (
            _Function(self.library, stem, carried, leading=[_COUNT, _COUNT, _FLAG])
            for stem in ("while_cond", "while_body")
        )
        count, limit, _ = body.leading
        results = [count + 1, limit, *body.run(graph), *body._passed(captures)]
        functions = {"cond": test.finish(test.leading[2:]), "body": body.finish(results)}
        start = [self.builder.constant(np.array(number, np.int32)) for number in (0, -1)]
        operands = [*start, *map(self.tf_value, node.inputs), *self._passed(captures)]
        kept = [ShapeAttr(shape) for shape in body.builder.parameter_shapes]
        return self._region(node, "While", operands, output_shapes=kept, **functions)[3:]


def _is_repeated(value: Value) -> bool:
    return value.constant is not None and (shapes.size(value.shape) or 0) <= _MOST_REPEATED
