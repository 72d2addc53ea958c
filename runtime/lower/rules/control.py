"""Branches and loops. Tiny tensors cross their boundaries in registers, and the others by swapping buffers."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from autograph.runtime import dtypes, ops
from autograph.runtime.graph import Graph, Node, Value
from autograph.runtime.loops.memory import Array, Buffer
from autograph.runtime.loops.scalar import Expression
from autograph.runtime.loops.statements import Block, If, While
from autograph.runtime.lower import counters
from autograph.runtime.lower.formula import Formula
from autograph.runtime.lower.lowering import Lowering, Unreachable, lowers
from autograph.runtime.lower.meetings import InBuffer, Meeting, Parcel, deliver, parcels, unbuffered
from autograph.runtime.lower.scopes import Lowered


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
            arrivals.append((block, parcels(code, node.outputs, results)))
    meetings: list[Meeting] = []
    inside = {symbol for block in blocks for statement in block for symbol in statement.defines()}
    for slot, offers in zip(node.outputs, zip(*[delivered for _, delivered in arrivals])):
        arrays = [parcel for parcel in offers if isinstance(parcel, Array)]
        sizes = zip(*[array.shape for array in arrays])
        fixed = [axis[0] if axis[0] is axis[-1] and inside.isdisjoint(axis[0].symbols) else None for axis in sizes]
        meetings.append(InBuffer(code, _common_buffer(arrays, meetings), fixed) if arrays else unbuffered(code, slot))
    for block, delivered in arrivals:
        with code.block(block):
            deliver(code, meetings, delivered)
    code.emit(If(test.element, blocks[0], blocks[1]))
    if not arrivals:
        raise Unreachable
    return [meeting.read() for meeting in meetings]


def _common_buffer(arrays: Sequence[Array], others: Sequence[Meeting]) -> Buffer:
    """The oldest buffer on offer, so that a side which leaves a tensor as it was has nothing to do."""
    taken = {other.buffer for other in others if isinstance(other, InBuffer)}
    free = [array.buffer for array in arrays if array.buffer not in taken]
    return min(free, key=lambda buffer: buffer.serial, default=Buffer(arrays[0].buffer.dtype))


@lowers(ops.loop)
def loop(code: Lowering, node: Node) -> list[Lowered]:
    graph = node.attrs["body"]
    first, *initial = _enter(code, node)
    assert isinstance(first, Formula)
    first_state, go = parcels(code, graph.inputs, initial), code.register(dtypes.bool, first.element)
    steps, starts = counters.steps(graph), {slot: x for slot, x in zip(graph.inputs, initial) if isinstance(x, Formula)}
    rising = {slot for slot, step in steps.items() if step > 0 and code.counts_up(starts[slot].element)}
    settled = False
    while not settled:
        # A size is taken to stay as it is, which keeps its symbol, until lowering the body shows otherwise.
        with code.block() as setup:
            meetings = [_state(code, slot, parcel) for slot, parcel in zip(graph.inputs, first_state)]
            deliver(code, meetings, first_state)
        settled = True
        with code.block() as body, contextlib.suppress(Unreachable):
            settled = _trip(code, graph, meetings, go, rising)
    code.statements += setup
    code.emit(While(go, body, counters.most_trips(node), node.location, is_users=True))
    code.values.consume(code.values.captures(node))
    return [meeting.read() for meeting in meetings]


def _trip(code: Lowering, graph: Graph, meetings: Sequence[Meeting], go: Expression, rising: set[Value]) -> bool:
    """Lower a loop's body, and say whether it keeps every size that was taken to be fixed."""
    state = [meeting.read() for meeting in meetings]
    code.counters.update(x.element for x, slot in zip(state, graph.inputs) if isinstance(x, Formula) and slot in rising)
    with code.graph(graph, state) as (again, *results):
        assert isinstance(again, Formula)
        following = parcels(code, graph.inputs, results)
    code.store(go, again.element)
    deliver(code, meetings, following)
    changed = {
        (slot, axis)
        for slot, meeting, parcel in zip(graph.inputs, meetings, following)
        if isinstance(meeting, InBuffer) and isinstance(parcel, Array)
        for axis, (old, new) in enumerate(zip(meeting.fixed, parcel.shape))
        if old is not None and old is not new
    }
    code.changing_sizes |= changed
    return not changed


def _state(code: Lowering, slot: Value, initial: Parcel) -> Meeting:
    if not isinstance(initial, Array):
        return unbuffered(code, slot)
    # Types are as exact as tracing could make them, so a size that starts known and is not declared so does change.
    changing = [
        (slot, axis) in code.changing_sizes or (size.op == "constant" and declared is None)
        for axis, (size, declared) in enumerate(zip(initial.shape, slot.shape or ()))
    ]
    return InBuffer(code, initial.buffer, [None if flag else size for flag, size in zip(changing, initial.shape)])
