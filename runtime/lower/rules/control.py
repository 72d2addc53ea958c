"""Branches and loops. Tiny tensors cross their boundaries in registers, and the others by swapping buffers."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from autograph.runtime import dtypes, ops, transforms
from autograph.runtime.graph import Graph, Node, Value
from autograph.runtime.loops.memory import Array, Buffer
from autograph.runtime.loops.scalar import Expression
from autograph.runtime.loops.statements import Block, If, While
from autograph.runtime.lower.lazy_tensor import LazyTensor
from autograph.runtime.lower.lowering import Lowering, Unreachable, lowers
from autograph.runtime.lower.phis import BufferPhi, Incoming, Phi, assign_phis, incoming_values, unbuffered_phi
from autograph.runtime.lower.scopes import Lowered


def _enter(code: Lowering, node: Node) -> list[Lowered]:
    """Prepare what a node's subgraphs capture, and take its operands."""
    if node.op is not ops.branch:
        code.before_effects_of(node)
    for value in code.values.captures(node):
        if isinstance(x := code.values[value], LazyTensor) and x.cost:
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
    assert isinstance(test, LazyTensor)
    captures = code.values.captures(node)
    code.values.consume(captures)
    code.before_effects_of(node)  # Each side does that itself for the values that end here.
    # A side may overwrite, or hand on, a tensor that ends here. It could not get other values out of the way.
    changed = {inner.inputs[0] for inner in node.walk() if isinstance(inner.op, (ops.Update, ops.Resize))}
    changed.update(value for graph in node.subgraphs for value in graph.outputs)
    for value in captures:
        if value in changed and isinstance(x := code.values[value], LazyTensor):
            code.release(x)

    blocks: list[Block] = [[], []]
    predecessors: list[tuple[Block, list[Incoming]]] = []
    for block, graph in zip(blocks, node.subgraphs):
        with code.block(block), contextlib.suppress(Unreachable), code.graph(graph, []) as results:
            predecessors.append((block, incoming_values(code, node.outputs, results)))
    phis: list[Phi] = []
    inside = {symbol for block in blocks for statement in block for symbol in statement.defines()}
    for slot, alternatives in zip(node.outputs, zip(*[values for _, values in predecessors])):
        arrays = [incoming for incoming in alternatives if isinstance(incoming, Array)]
        sizes = zip(*[array.shape for array in arrays])
        fixed = [axis[0] if axis[0] is axis[-1] and inside.isdisjoint(axis[0].symbols) else None for axis in sizes]
        phis.append(BufferPhi(code, _common_buffer(arrays, phis), fixed) if arrays else unbuffered_phi(code, slot))
    for block, values in predecessors:
        with code.block(block):
            assign_phis(code, phis, values)
    code.emit(If(test.element, blocks[0], blocks[1]))
    if not predecessors:
        raise Unreachable
    return [phi.read() for phi in phis]


def _common_buffer(arrays: Sequence[Array], others: Sequence[Phi]) -> Buffer:
    """The oldest buffer on offer, so that a side which leaves a tensor as it was has nothing to do."""
    taken = {other.buffer for other in others if isinstance(other, BufferPhi)}
    free = [array.buffer for array in arrays if array.buffer not in taken]
    return min(free, key=lambda buffer: buffer.serial, default=Buffer(arrays[0].buffer.dtype))


@lowers(ops.loop)
def loop(code: Lowering, node: Node) -> list[Lowered]:
    graph = node.attrs["body"]
    first, *initial = _enter(code, node)
    assert isinstance(first, LazyTensor)
    first_state, go = incoming_values(code, graph.inputs, initial), code.register(dtypes.bool, first.element)
    steps = transforms.constant_steps(graph)
    starts = {slot: x for slot, x in zip(graph.inputs, initial) if isinstance(x, LazyTensor)}
    rising = {slot for slot, step in steps.items() if step > 0 and code.counts_up(starts[slot].element)}
    settled = False
    while not settled:
        # A size is taken to stay as it is, which keeps its symbol, until lowering the body shows otherwise.
        with code.block() as setup:
            phis = [_loop_phi(code, slot, incoming) for slot, incoming in zip(graph.inputs, first_state)]
            assign_phis(code, phis, first_state)
        settled = True
        with code.block() as body, contextlib.suppress(Unreachable):
            settled = _lower_body(code, graph, phis, go, rising)
    code.statements += setup
    code.emit(While(go, body, transforms.max_iterations(node), node.location, is_users=True))
    code.values.consume(code.values.captures(node))
    return [phi.read() for phi in phis]


def _lower_body(code: Lowering, graph: Graph, phis: Sequence[Phi], go: Expression, rising: set[Value]) -> bool:
    """Lower a loop's body, and say whether it keeps every size that was taken to be fixed."""
    state = [phi.read() for phi in phis]
    code.counters.update(
        x.element for x, slot in zip(state, graph.inputs) if isinstance(x, LazyTensor) and slot in rising
    )
    with code.graph(graph, state) as (again, *results):
        assert isinstance(again, LazyTensor)
        following = incoming_values(code, graph.inputs, results)
    code.store(go, again.element)
    assign_phis(code, phis, following)
    changed = {
        (slot, axis)
        for slot, phi, incoming in zip(graph.inputs, phis, following)
        if isinstance(phi, BufferPhi) and isinstance(incoming, Array)
        for axis, (old, new) in enumerate(zip(phi.fixed, incoming.shape))
        if old is not None and old is not new
    }
    code.changing_sizes |= changed
    return not changed


def _loop_phi(code: Lowering, slot: Value, initial: Incoming) -> Phi:
    if not isinstance(initial, Array):
        return unbuffered_phi(code, slot)
    # Types are as exact as tracing could make them, so a size that starts known and is not declared so does change.
    changing = [
        (slot, axis) in code.changing_sizes or (size.op == "constant" and declared is None)
        for axis, (size, declared) in enumerate(zip(initial.shape, slot.shape or ()))
    ]
    return BufferPhi(code, initial.buffer, [None if flag else size for flag, size in zip(changing, initial.shape)])
