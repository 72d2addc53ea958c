"""Branches and loops. Tiny tensors cross their boundaries in registers, and the others by swapping buffers."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from runtime import dtypes, ops, shapes
from runtime.graph import Graph, Node, Value
from runtime.loops import scalar
from runtime.loops.memory import Array, Buffer
from runtime.loops.scalar import INDEX, Expression
from runtime.loops.statements import Block, If, Swap, While
from runtime.lower import counters, host
from runtime.lower.formula import TINY, Formula
from runtime.lower.lowering import Lowering, Unreachable, is_opaque, lowers
from runtime.lower.scopes import Lowered, Opaque

Parcel = Array | Lowered  # A value that is ready to cross: an array that nothing else reads, or else tiny or opaque.


def _in_registers(value: Value) -> bool:
    return shapes.is_static(value.shape) and (shapes.size(value.shape) or 0) <= TINY


def _parcels(code: Lowering, slots: Sequence[Value], values: Sequence[Lowered]) -> list[Parcel]:
    taken: set[Buffer] = set()
    return [
        x
        if is_opaque(slot) or isinstance(x, Opaque)
        else code.settled(x)
        if _in_registers(slot)
        else code.movable(x, taken)
        for slot, x in zip(slots, values, strict=True)
    ]


class _Meeting:
    """Where a value is kept when it may have come by more than one path."""

    def __init__(self, code: Lowering, slot: Value, buffer: Buffer | None, fixed: Sequence[Expression | None]) -> None:
        self.code, self.slot, self.buffer = code, slot, buffer
        self.fixed = list(fixed)  # For each axis, its size if that is the same by every path.
        self.opaque = code.fresh(slot) if is_opaque(slot) else None
        count = 0 if self.opaque else (shapes.size(slot.shape) or 0) if buffer is None else self.fixed.count(None)
        self.registers = [code.register(slot.dtype if buffer is None else INDEX) for _ in range(count)]

    def scalars(self, parcel: Parcel) -> list[Expression]:
        if self.opaque or isinstance(parcel, Opaque):
            return []
        if isinstance(parcel, Formula):
            return parcel.elements()
        return [size for size, fixed in zip(parcel.shape, self.fixed) if fixed is None]

    def read(self) -> Lowered:
        if isinstance(self.opaque, Opaque):
            return self.opaque
        if self.buffer is None:
            shape = tuple(map(scalar.constant, self.slot.shape or ()))
            return Formula.listing(shape, [self.code.let(register) for register in self.registers], self.slot.dtype)
        sizes = iter([self.code.let(register, "size") for register in self.registers])
        return Formula.view(self.buffer.shaped([next(sizes) if size is None else size for size in self.fixed]))


def _deliver(code: Lowering, meetings: Sequence[_Meeting], parcels: Sequence[Parcel]) -> None:
    """Put each parcel in its meeting place, all at once: one's place may be where another now is."""
    pairs = list(zip(meetings, parcels))
    opaque = [(meeting.opaque, parcel) for meeting, parcel in pairs if meeting.opaque and not isinstance(parcel, Array)]
    host.assign(code, [target for target, _ in opaque], [parcel for _, parcel in opaque])
    for meeting, parcel in pairs:
        for register, value in zip(meeting.registers, meeting.scalars(parcel)):
            code.store(register, value)
    sources = {
        meeting.buffer: parcel.buffer for meeting, parcel in pairs if meeting.buffer and isinstance(parcel, Array)
    }
    while sources:
        target, source = sources.popitem()
        if target is not source:
            code.emit(Swap(target, source))
            sources = {other: source if where is target else where for other, where in sources.items()}


def _enter(code: Lowering, node: Node) -> list[Lowered]:
    """Prepare what a node's subgraphs capture, and take its operands."""
    code.before_effects_of(node)
    for value in code.values.captures(node):
        if isinstance(x := code.values[value], Formula) and x.cost:
            code.values[value] = code.settled(x)
    code.values.consume(node.inputs)
    return [code.values[value] for value in node.inputs]


@lowers(ops.call)
def call(code: Lowering, node: Node) -> list[Lowered]:
    arguments = _enter(code, node)
    code.values.consume(code.values.captures(node))
    with code.graph(node.attrs["body"], arguments) as results:
        return results


@lowers(ops.branch)
def branch(code: Lowering, node: Node) -> list[Lowered]:
    (test,) = _enter(code, node)
    assert isinstance(test, Formula)
    captures = code.values.captures(node)
    code.values.consume(captures)
    # A side may overwrite, or hand on, a tensor that ends here. It could not get other values out of the way.
    changed = {inner.inputs[0] for inner in node.walk() if isinstance(inner.op, (ops.Update, ops.Resize))}
    changed.update(value for graph in node.subgraphs for value in graph.outputs)
    for value in captures:
        if value in changed and isinstance(x := code.values[value], Formula):
            code.release(x)

    blocks: list[Block] = [[], []]
    arrivals: list[tuple[Block, list[Parcel]]] = []
    for block, graph in zip(blocks, node.subgraphs):
        with code.block(block), contextlib.suppress(Unreachable), code.graph(graph, []) as results:
            arrivals.append((block, _parcels(code, node.outputs, results)))
    meetings: list[_Meeting] = []
    inside = {symbol for block in blocks for statement in block for symbol in statement.defines()}
    for slot, parcels in zip(node.outputs, zip(*[parcels for _, parcels in arrivals])):
        arrays = [parcel for parcel in parcels if isinstance(parcel, Array)]
        sizes = zip(*[array.shape for array in arrays])
        fixed = [axis[0] if axis[0] is axis[-1] and inside.isdisjoint(axis[0].symbols) else None for axis in sizes]
        meetings.append(_Meeting(code, slot, _common_buffer(arrays, meetings), fixed))
    for block, delivered in arrivals:
        with code.block(block):
            _deliver(code, meetings, delivered)
    code.emit(If(test.element, blocks[0], blocks[1]))
    if not arrivals:
        raise Unreachable
    return [meeting.read() for meeting in meetings]


def _common_buffer(arrays: Sequence[Array], others: Sequence[_Meeting]) -> Buffer | None:
    """The oldest buffer on offer, so that a side which leaves a tensor as it was has nothing to do."""
    if not arrays:
        return None
    free = [array.buffer for array in arrays if all(array.buffer is not other.buffer for other in others)]
    return min(free, key=lambda buffer: buffer.serial, default=Buffer(arrays[0].buffer.dtype))


@lowers(ops.loop)
def loop(code: Lowering, node: Node) -> list[Lowered]:
    graph = node.attrs["body"]
    first, *initial = _enter(code, node)
    assert isinstance(first, Formula)
    parcels, go = _parcels(code, graph.inputs, initial), code.register(dtypes.bool, first.element)
    steps, starts = counters.steps(graph), {slot: x for slot, x in zip(graph.inputs, initial) if isinstance(x, Formula)}
    rising = {slot for slot, step in steps.items() if step > 0 and code.counts_up(starts[slot].element)}
    settled = False
    while not settled:
        # A size is taken to stay as it is, which keeps its symbol, until lowering the body shows otherwise.
        with code.block() as setup:
            meetings = [_state(code, slot, parcel) for slot, parcel in zip(graph.inputs, parcels)]
            _deliver(code, meetings, parcels)
        settled = True
        with code.block() as body, contextlib.suppress(Unreachable):
            settled = _trip(code, graph, meetings, go, rising)
    code.statements += setup
    code.emit(While(go, body, counters.most_trips(node), node.location))
    code.values.consume(code.values.captures(node))
    return [meeting.read() for meeting in meetings]


def _trip(code: Lowering, graph: Graph, meetings: Sequence[_Meeting], go: Expression, rising: set[Value]) -> bool:
    """Lower a loop's body, and say whether it keeps every size that was taken to be fixed."""
    state = [meeting.read() for meeting in meetings]
    code.counters.update(x.element for x, slot in zip(state, graph.inputs) if isinstance(x, Formula) and slot in rising)
    with code.graph(graph, state) as (again, *results):
        assert isinstance(again, Formula)
        parcels = _parcels(code, graph.inputs, results)
    code.store(go, again.element)
    _deliver(code, meetings, parcels)
    changed = {
        (meeting.slot, axis)
        for meeting, parcel in zip(meetings, parcels)
        if isinstance(parcel, Array)
        for axis, (old, new) in enumerate(zip(meeting.fixed, parcel.shape))
        if old is not None and old is not new
    }
    code.changing_sizes |= changed
    return not changed


def _state(code: Lowering, slot: Value, initial: Parcel) -> _Meeting:
    if not isinstance(initial, Array):
        return _Meeting(code, slot, None, ())
    # Types are as exact as tracing could make them, so a size that starts known and is not declared so does change.
    changing = [
        (slot, axis) in code.changing_sizes or (size.op == "constant" and declared is None)
        for axis, (size, declared) in enumerate(zip(initial.shape, slot.shape or ()))
    ]
    return _Meeting(code, slot, initial.buffer, [None if flag else size for flag, size in zip(changing, initial.shape)])
