"""Translating a graph to ONNX: its control flow, and its state, which ONNX lacks and so travels as values."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from autograph.export import messages
from autograph.export.checks import UnsupportedError
from autograph.export.encoding import is_left_out
from autograph.export.onnx import compositions, elementwise, functions, indexing, reductions, structure  # noqa: F401
from autograph.export.onnx.registry import COMPOSITIONS, RULES, UNSUPPORTED
from autograph.export.onnx.scan_outputs import replay, scan_outputs_of
from autograph.export.onnx.writer import NotExportableError, OnnxValue, Writer, op, require, where
from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.cells import Cell
from autograph.runtime.errors import Location
from autograph.runtime.graph import Graph, Node, Type, Value
from autograph.runtime.ops.effects import UpdateVariable
from autograph.runtime.ops.primitive import zeros
from autograph.tracing import context, regions, tree

# A bool that the checks so far have produced. It is carried like a Variable, so that a loop waits for those before it.
_PASSED = Cell(dtypes.bool.as_numpy_dtype(True), dtypes.bool, (), "passed")


class Translation:
    """Writes the nodes of graphs. `state` holds the value that each Variable has at the point reached."""

    def __init__(self, writer: Writer, state: dict[Cell, OnnxValue]) -> None:
        self.writer = writer
        self.state = {**state, _PASSED: writer.constant(True, dtypes.bool)}
        self.dropped: list[Node] = []  # The prints.
        self._values: dict[Value, OnnxValue] = {}
        self._passive: set[Node] = set()  # See `scan_outputs`.
        self._entries: dict[Node, Sequence[OnnxValue]] = {}  # The position and the row of each write to a scan output.

    def graph(self, graph: Graph, inputs: Sequence[OnnxValue]) -> list[OnnxValue]:
        """Write a graph into the one that is open, and give its outputs."""
        self._values.update(zip(graph.inputs, inputs, strict=True))
        for node in graph.nodes:
            try:
                require_plain([*node.inputs, *node.outputs], f"A tensor that {node.op.name} takes or gives")
                self._values.update(zip(node.outputs, self._node(node, [self._values[each] for each in node.inputs])))
            except NotExportableError as error:
                raise user_error(error, node.location) from None
        return [self._values[value] for value in graph.outputs]

    def _node(self, node: Node, operands: Sequence[OnnxValue]) -> Sequence[OnnxValue]:
        if node.op in UNSUPPORTED:
            raise NotExportableError(node.op.name, UNSUPPORTED[node.op])
        if node in self._passive:
            return [operands[-1].cast(dtypes.int64)]
        if node in self._entries:
            return self._scan_write(node, *operands)
        if node.op in STATEFUL:
            return STATEFUL[node.op](self, node, *operands)
        if len(node.outputs) == 1 and shapes.is_static(node.output.shape) and 0 in node.output.shape:
            # ONNX Runtime's optimiser mishandles some of these, such as broadcasting a size of 1 to 0.
            return [self.writer.constant(zeros(node.output.shape, node.output.dtype), node.output.dtype)]
        if isinstance(node.op, ops.Elementwise) and "dtype" not in node.attrs:
            operands = [each.cast(ops.accumulator_dtype(each.dtype)) for each in operands]  # float16 is rounded once.
        result = RULES[node.op](node, *operands) if node.op in RULES else NotImplemented
        if result is NotImplemented:
            types = [value.type for value in node.inputs]
            return self.graph(_traced(COMPOSITIONS[node.op], types, node.attrs, node.location), operands)
        return [result.cast(node.output.dtype)]

    def _constant(self, node: Node) -> list[OnnxValue]:
        return [self.writer.constant(node.attrs["value"], node.output.dtype)]

    def _call(self, node: Node, *arguments: OnnxValue) -> list[OnnxValue]:
        return self.graph(node.attrs["body"], arguments)

    def _branch(self, node: Node, test: OnnxValue) -> list[OnnxValue]:
        carried, before = _changed_by(node), self.state

        def side(graph: Graph) -> Any:
            self.state = dict(before)
            return self.writer.subgraph([], lambda: [*self.graph(graph, []), *map(self._held, carried)])

        then, otherwise = map(side, node.subgraphs)
        slots: list[Any] = [*node.outputs, *carried]
        results = self.writer.node(
            "If", [test], [each.dtype for each in slots], then_branch=then, else_branch=otherwise
        )
        self.state = {**before, **dict(zip(carried, results[len(node.outputs) :]))}
        return results[: len(node.outputs)]

    def _loop(self, node: Node, go: OnnxValue, *initial: OnnxValue) -> list[OnnxValue]:
        writer, body, carried, before = self.writer, node.attrs["body"], _changed_by(node), self.state
        scans = {scan.slot: scan for scan in scan_outputs_of(body)}
        self._passive.update(each for scan in scans.values() for each in scan.passive)
        self._entries.update({scan.write: () for scan in scans.values()})
        types = [_shape_type(value) if slot in scans else value.type for slot, value in enumerate(body.inputs)]
        types += [Type(cell.dtype, cell.shape) for cell in carried]
        first = [each.sizes() if slot in scans else each for slot, each in enumerate(initial)]
        first += map(self._held, carried)

        def iteration() -> list[OnnxValue]:
            self.state = {**before, **dict(zip(carried, inputs[len(initial) :]))}
            results = [*self.graph(body, inputs[: len(initial)]), *map(self._held, carried)]
            return results + [each for scan in scans.values() for each in self._entries[scan.write]]

        counters = [
            writer.new_value("iteration", dtypes.int64).declared(()),
            writer.new_value("go", dtypes.bool).declared(()),
        ]
        inputs = [writer.new_value("carried", dtype) for dtype, _ in types]
        graph = writer.subgraph(counters + [x.declared(each.shape) for x, each in zip(inputs, types)], iteration)
        scanned = [each.dtype for scan in scans.values() for each in self._entries[scan.write]]
        results = writer.node(
            "Loop", [None, go & before[_PASSED], *first], [dtype for dtype, _ in types] + scanned, body=graph
        )
        self.state = {**before, **dict(zip(carried, results[len(initial) :]))}
        for slot, positions, rows in zip(scans, results[len(types) :: 2], results[len(types) + 1 :: 2]):
            unknown = Type(rows.dtype, (None,) * len(node.outputs[slot].shape or ()))
            operands = [node.inputs[1 + slot].type, types[slot], Type(dtypes.int64, (None,)), unknown]
            replayed = _traced(replay, operands, {}, node.location)
            (results[slot],) = self.graph(replayed, [initial[slot], results[slot], positions, rows])
        return results[: len(initial)]

    def _held(self, cell: Cell) -> OnnxValue:
        return self.state[cell]

    def _scan_write(self, node: Node, shape: OnnxValue, row: OnnxValue, position: OnnxValue) -> list[OnnxValue]:
        position = position.cast(dtypes.int64)  # One beyond the present length must fail even if that grows later.
        self._entries[node] = where(position < op("Gather", shape, 0), position, -1), row
        return [shape]

    def _read(self, node: Node) -> list[OnnxValue]:
        return [self.state[node.attrs["cell"]]]

    def _assign(self, node: Node, x: OnnxValue) -> list[OnnxValue]:
        self.state[node.attrs["cell"]] = x
        return []

    def _update(self, node: Node, *operands: OnnxValue) -> list[OnnxValue]:
        assert isinstance(node.op, UpdateVariable)
        attrs = dict(node.attrs)
        cell = attrs.pop("cell")
        pure = Graph().add(node.op.update, [Value(cell.dtype, cell.shape), *node.inputs], attrs, node.location)
        return self._assign(node, *self._node(pure, [self.state[cell], *operands]))

    def _check(self, node: Node, holds: OnnxValue, *data: OnnxValue) -> list[OnnxValue]:
        error = messages.error_of(node)
        complaint = f"{error.name}: {''.join(part if isinstance(part, str) else '...' for part in error.template)}"
        if node.location:
            complaint += f" ({os.path.basename(node.location.file)}, line {node.location.line})"
        self.state[_PASSED] = require(holds, complaint, self.state[_PASSED])
        return []

    def _callback(self, node: Node, *operands: OnnxValue) -> list[OnnxValue]:
        label = node.attrs["label"]
        if is_left_out(node):
            return []
        if ops.callback.runs_users_code(label):
            raise NotExportableError(
                f"A call of Python ({label})", "write it with tensor ops, or move it out of the function."
            )
        self.dropped.append(node)
        return []


STATEFUL: dict[ops.Primitive, Any] = {
    ops.constant: Translation._constant,
    ops.call: Translation._call,
    ops.branch: Translation._branch,
    ops.loop: Translation._loop,
    ops.read_variable: Translation._read,
    ops.assign_variable: Translation._assign,
    ops.slice_update_variable: Translation._update,
    ops.scatter_variable: Translation._update,
    ops.check: Translation._check,
    ops.callback: Translation._callback,
}


def _changed_by(node: Node) -> list[Cell]:
    """The state that an If or a While must hand on. ONNX wants each to have a result, needed or not."""
    written = list(dict.fromkeys(cell for graph in node.subgraphs for cell in graph.cells(written=True)))
    checks = any(inner.op is ops.check for inner in node.walk())
    return [*written, _PASSED] if checks or not (written or node.outputs) else written


def _shape_type(value: Value) -> Type:
    return Type(dtypes.int64, (len(value.shape or ()),))


def _traced(function: Any, types: Sequence[Type], attrs: dict[str, Any], location: Location | None) -> Graph:
    trace = context.Trace()
    with context.running(trace), context.changed(location=location):
        results = function(*[regions.placeholder(dtype, shape) for dtype, shape in types], **attrs)
        regions.set_outputs(trace.graph, tree.leaves(results))
    return trace.graph


def require_plain(values: Sequence[Any], subject: str) -> None:
    """Refuse the types of tensor that ONNX Runtime cannot work on."""
    for value in values:
        if value.dtype.is_complex:
            raise NotExportableError(f"{subject}, being {value.dtype.name},", UNSUPPORTED[ops.make_complex])
        if value.shape is None:
            fix = "give each TensorSpec a rank, such as [None, None], or state it with tf.ensure_shape."
            raise NotExportableError(f"{subject}, having the shape {shapes.describe(None)},", fix)


def user_error(error: NotExportableError, location: Location | None = None) -> UnsupportedError:
    """The error that users see."""
    what, fix = error.args
    where = f"\n\n{location}\n" if location else ""
    return UnsupportedError(f"{what} cannot be exported to ONNX.{where}\nFix: {fix}")
