"""The walk over a graph: it applies each op's rule, and decides what is computed where, and in whose memory."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from autograph.runtime import dtypes, errors, flags, ops, shapes
from autograph.runtime.backend import Backend
from autograph.runtime.cells import Cell
from autograph.runtime.errors import OpError
from autograph.runtime.graph import Graph, Node, Value
from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Array, Buffer, Role, Sizes
from autograph.runtime.loops.scalar import FALSE, INDEX, TRUE, Expression
from autograph.runtime.loops.statements import Check, HostCall, InputAxis, Program
from autograph.runtime.lower import host
from autograph.runtime.lower.builder import Builder
from autograph.runtime.lower.lazy_tensor import LazyTensor, is_tiny
from autograph.runtime.lower.scopes import Lowered, Opaque, Scopes

Rule = TypeVar("Rule", bound=Callable[..., Any])
RULES: dict[ops.Primitive, Callable[..., Any]] = {}

_COSTLIEST_LAZY = 64  # Longer chains are cut, so that no step of lowering is quadratic in their length.
_SMALL_RESULT = 512  # Bytes.
_MOST_ELEMENTS = 2**59


def lowers(*primitives: ops.Primitive) -> Callable[[Rule], Rule]:
    """Register `rule(code, *operands, **attrs)`. It gives the results, or NotImplemented for a host call."""

    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(primitives, rule))
        return rule

    return register


class Unreachable(Exception):
    """The code so far is certain to fail, so what follows it in its block is not lowered."""


class Lowering(Builder):
    """The state of lowering one graph. Rules know it as `code`."""

    node: Node  # The one being lowered.

    def __init__(self, backend: Backend) -> None:
        super().__init__()
        self.backend = backend
        self.values = Scopes()
        self.constants: dict[Array, np.ndarray] = {}
        self.variables: dict[Cell, Array] = {}
        self.written: list[Cell] = []
        self.arguments: dict[Value, Array] = {}  # The inputs that are changed in place.
        self.destinations: dict[Node, Value] = {}  # For each update whose result goes straight to one of those.
        self.flags: list[Cell] = []
        self.host_calls: dict[Node, HostCall] = {}
        self.uses_objects = False
        self.counters: set[Expression] = set()
        self.changing_sizes: set[tuple[Value, int]] = set()  # The axes of loop state that were found to change.

    def program(self, graph: Graph, equal: Sequence[tuple[InputAxis, InputAxis]] = ()) -> Program:
        self.flags = flags.stop_flags(graph)
        written = graph.cells(written=not any(map(host.may_use_variables, graph.walk())))
        self.written = [cell for cell in written if cell not in self.flags]
        inputs = self._inputs(graph, equal)
        outputs: list[Array | object] = []
        arguments = [LazyTensor.view(each) if isinstance(each, Array) else each for each in inputs]
        with contextlib.suppress(Unreachable), self.graph(graph, arguments) as results:
            taken: set[Buffer] = set()
            outputs = [self._result(result, taken) if isinstance(result, LazyTensor) else result for result in results]
        variables = {array: cell for cell, array in self.variables.items()}
        calls = list(self.host_calls.values())
        parts = self.constants, variables, self.written, self.statements, outputs, calls, self.uses_objects
        return Program(list(inputs), *parts, self.flags)

    def _inputs(self, graph: Graph, equal: Sequence[tuple[InputAxis, InputAxis]]) -> list[Array | Opaque]:
        overwritten = ops.overwritten_by(graph.walk())
        inputs = [self.fresh(value, Role.VARIABLE if value in overwritten else Role.INPUT) for value in graph.inputs]
        arrays = {position: each for position, each in enumerate(inputs) if isinstance(each, Array)}
        sizes = {(position, axis): size for position, x in arrays.items() for axis, size in enumerate(x.shape)}
        for first, second in equal:
            sizes = {place: sizes[first] if size is sizes[second] else size for place, size in sizes.items()}
        for position, x in arrays.items():
            inputs[position] = x.buffer.shaped(sizes[position, axis] for axis in range(len(x.shape)))
        self.arguments = {at: x for at, x in zip(graph.inputs, inputs) if at in overwritten and isinstance(x, Array)}
        return inputs

    def _result(self, value: LazyTensor, taken: set[Buffer]) -> Array:
        if all(size.op == "constant" for size in value.shape) and value.size.value * value.dtype.size <= _SMALL_RESULT:
            array = Buffer(value.dtype, Role.RESULT).shaped(value.shape)
            self.write(LazyTensor.view(array), value)
            return array
        return self.movable(value, taken)

    def fresh(self, value: Value, role: Role = Role.OWNED) -> Array | Opaque:
        """A place for a value that comes from outside, with a symbol for each unknown size."""
        if value.shape is None or is_opaque(value):
            self.uses_objects = True
            return Opaque()
        sizes = [scalar.symbol(name="size") if size is None else scalar.constant(size) for size in value.shape]
        return Buffer(value.dtype, role).shaped(sizes)

    # The walk.

    @contextlib.contextmanager
    def graph(self, graph: Graph, arguments: Sequence[Lowered]) -> Iterator[list[Lowered]]:
        """Lower a graph and give its outputs, while its scope still keeps the outer ones' values from being moved."""
        self.destinations.update(_destinations(graph) if self.arguments else ())
        with self.values.entering(graph):
            for value, argument in zip(graph.inputs, arguments, strict=True):
                self.bind(value, argument)
            for node in graph.nodes:
                self.node, self.location = node, node.location
                for value, result in zip(node.outputs, self._lower(node), strict=True):
                    self.bind(value, result)
            self.values.consume(graph.outputs)
            yield [self.values[value] for value in graph.outputs]

    def _lower(self, node: Node) -> Sequence[Lowered]:
        if node.op.regions:
            return RULES[node.op](self, node)
        operands = [self.values[value] for value in node.inputs]
        self.values.consume(self.values.operands(node))
        native = not any(map(is_opaque, (*node.inputs, *node.outputs))) and all(
            shapes.is_static(node.inputs[position].shape) for position in node.op.sized_by
        )
        native = native and not self.backend.prefers_host_call(node)
        result = RULES[node.op](self, *operands, **node.attrs) if native and node.op in RULES else NotImplemented
        if result is NotImplemented:
            return host.call(self, node, operands)
        return result if node.op.multiple_results else [result]

    def bind(self, value: Value, lowered: Lowered) -> None:
        """A tensor stays lazy for its one user to fuse. With several users, it is computed here."""
        if isinstance(lowered, Opaque) or not is_opaque(value):
            self.values[value] = self._placed(value, lowered) if isinstance(lowered, LazyTensor) else lowered
        else:
            self.values[value] = self.fresh(value)  # type: ignore[assignment]
            host.assign(self, [self.values[value]], [lowered])

    def _placed(self, value: Value, x: LazyTensor) -> LazyTensor:
        sizes = tuple(
            size if known is None else scalar.constant(known) for size, known in zip(x.shape, value.shape or ())
        )
        if sizes != x.shape:
            x = x.moved(sizes, lambda at: at)
        if self.arguments and is_tiny(x.shape) and x.array() in self.arguments.values():
            return x  # So that it can be updated where it lies.
        uses = self.values.uses_left(value)
        in_registers = is_tiny(x.shape) and not (uses == 1 and x.element.is_fusable)
        if uses and (in_registers or x.cost > _COSTLIEST_LAZY or (uses > 1 and not x.is_cheap)):
            return self.settled(x)
        if x.cost:
            self.origins.setdefault(x.element, self.location)
        return x

    # Who may overwrite what.

    def detach(self, buffer: Buffer) -> None:
        """Compute the values that are still needed and read a buffer, since it is about to change."""
        for value, x in self.values.readers(buffer)[0].items():
            self.values[value] = self.settled(x)

    def release(self, x: LazyTensor) -> Array | None:
        """The array that `x` is, if it can be made ours to overwrite for less than a copy."""
        array = x.array()
        if array is None or array.buffer.role is not Role.OWNED:
            return None
        readers, needed_outside = self.values.readers(array.buffer)
        if needed_outside or any(reader.size is x.size and not reader.cost for reader in readers.values()):
            return None
        self.detach(array.buffer)
        return array

    def writable(self, x: LazyTensor) -> Array:
        """An array of `x` for the current node to update."""
        argument, array = self.arguments.get(self.destinations.get(self.node)), x.array()  # type: ignore[arg-type]
        if argument and array and array.buffer is argument.buffer:
            self.detach(array.buffer)
            return array
        return self.release(x) or self.copy(x)

    def movable(self, x: LazyTensor, taken: set[Buffer]) -> Array:
        """An array of `x` that nothing else will read, in a buffer that is not yet taken."""
        array = self.release(x) if x.buffers.isdisjoint(taken) else None
        array = array or self.copy(x)
        taken.add(array.buffer)
        return array

    def variable(self, cell: Cell) -> Array | None:
        """A Variable's memory, unless it can change its shape, or is a stop flag that no one load would see change."""
        is_unseen = cell in self.flags and (cell.dtype.is_complex or not self.backend.sees_host_memory)
        if not shapes.is_static(cell.shape) or is_opaque(cell) or is_unseen:
            return None
        if cell not in self.variables:
            self.variables[cell] = Buffer(cell.dtype, Role.VARIABLE).shaped(map(scalar.constant, cell.shape))
        return self.variables[cell]

    def before_effects_of(self, node: Node) -> None:
        """Detach from the Variables and the arguments that a node may write, at any depth."""
        inside = list(node.walk())
        runs_python = any(map(host.may_use_variables, inside))
        for value in self.arguments if runs_python else ops.overwritten_by(inside):
            if value in self.arguments:
                self.detach(self.arguments[value].buffer)
        written = [each.attrs["cell"] for each in inside if each.op.has_effects and "cell" in each.attrs]
        for cell in self.written if runs_python else dict.fromkeys(written):
            if cell in self.variables:
                self.detach(self.variables[cell].buffer)

    # Checks.

    def check(
        self, holds: Expression, error: Callable[..., OpError], *values: Expression, usually: Sequence[Expression] = ()
    ) -> None:
        """Fail on the current node's line, with the error that the values give, unless a condition holds."""
        if holds is TRUE or holds in self.known:
            return
        name, location = self.node.op.name, self.location
        self.emit(Check(holds, values, lambda *numbers: error(*numbers)._blame(name, location), tuple(usually)))
        if holds is FALSE:
            raise Unreachable
        if not holds.arrays:
            self.known[holds] = True

    def require(self, holds: Expression) -> None:
        """Check what the type rule could not. On failure, the rule words the error from the real types."""
        if holds is TRUE:
            return
        operands = [x for value in self.node.inputs if isinstance(x := self.values[value], LazyTensor)]
        reported = [size for x in operands for size in x.shape]
        reported += [element for position in self.node.op.sized_by for element in operands[position].elements()]
        self.check(holds, host.type_error(self.node), *reported)

    def same(self, first: Expression, second: Expression) -> Expression:
        """The size that both must be."""
        self.require(scalar.equal(first, second))
        return second if second.op == "constant" else first

    def counts_up(self, x: Expression) -> bool:
        """Whether an integer is a size, a counter that rises from 0 or more, or a sum of such.

        As an index, it then need not be tested for counting from the end. Should it overflow, its bounds check fails.
        """
        if x.op == "add" or (x.op == "cast" and x.dtype is INDEX):
            return all(map(self.counts_up, x.operands))
        return x in self.counters or scalar.is_size(x) or (x.dtype.is_integer and x.op == "constant" and x.value >= 0)

    def integer(self, x: Expression) -> Expression:
        """A size or a position as int64."""
        narrow = x.operands[0] if x.op == "cast" and x.dtype is INDEX else x
        if narrow.op == "cast" and narrow.dtype is dtypes.int32 and scalar.is_size(size := narrow.operands[0]):
            # `tf.shape` narrows a size. Undoing that keeps its symbol, and with it what is known to be equal.
            self.check(size < 2**31, lambda size: errors.ShapeError(f"the size {size} does not fit in int32"), size)
            return size
        return self.let(scalar.cast(scalar.minimum(x, 2**63 - 1) if x.dtype is dtypes.uint64 else x, INDEX))

    def sizes(self, vector: LazyTensor) -> Sizes:
        """The shape that an operand holds."""
        shape = tuple(self.integer(element) for element in vector.elements())
        self.require(scalar.every(size >= 0 for size in shape))
        return self.countable(shape)

    def countable(self, shape: Sequence[Expression]) -> Sizes:
        """Check that counting the bytes of a new shape cannot overflow, even without its axes of size 0."""
        unknown = [size for size in shape if size.op != "constant"]
        room = _MOST_ELEMENTS
        for size in shape:
            room //= size.value or 1
        if len(unknown) == 1:
            fits = unknown[0] <= room
        else:
            count = scalar.constant(1, dtypes.float64)
            for size in unknown:
                count *= scalar.cast(scalar.maximum(size, 1), dtypes.float64)
            fits = count <= room if unknown else scalar.constant(room > 0, dtypes.bool)
        self.check(fits, lambda: errors.out_of_memory(-1))
        return tuple(shape)


def _destinations(graph: Graph) -> Iterator[tuple[Node, Value]]:
    """The updates whose result is written to an argument before anything can fail or be seen, and those arguments."""
    update, result = None, None
    for node in graph.nodes:
        if isinstance(node.op, ops.Update):
            update, result = node, node.output
        elif node.op in (ops.reshape, ops.ensure_shape) and node.inputs[0] is result:
            result = node.output
        elif update and not (node.is_pure() and not node.can_fail()):
            if node.op is ops.write_argument and node.inputs[1] is result:
                yield update, node.inputs[0]
            update = None


def is_opaque(value: Value | Cell) -> bool:
    return value.shape is None or value.dtype is dtypes.string
