"""Rules for While: carry only the state that changes, in the narrowest shapes that hold it.

Invariant nodes need no rule here: the rewriter puts each one outside the loop as it is added.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from autograph.runtime import flags, ops, shapes
from autograph.runtime.graph import Node, Value
from autograph.runtime.optimize.analysis import Accumulator, implied_by, lacks_negative_zero, scalar
from autograph.runtime.optimize.options import Switch
from autograph.runtime.optimize.rewriter import NeverReturns, Rewriter
from autograph.runtime.transforms import Liveness


def copy_loop(rewriter: Rewriter, node: Node) -> list[Value]:
    """Copy a While, again if the body turns out to need wider shapes."""
    (go, *initial), source = rewriter.operands(node), node.attrs["body"]
    simplifies = Switch.LOOPS in rewriter.switches
    if simplifies and scalar(go) is False:
        return initial
    carriers = _carriers(node) if simplifies else list(range(len(initial)))
    carried = [slot for slot, carrier in enumerate(carriers) if carrier == slot]
    settled = _flags_settled_by_the_test(node) if simplifies else {}
    kinds = [Accumulator if _is_accumulator(node, slot, initial[slot]) else Value for slot in carried]
    _read_unwritten_variables(rewriter, node)

    # Remembering the shapes keeps the work on a nest of loops from doubling with each level.
    key = (node, *[value.shape for value in initial])
    guesses = initial if rewriter.first_pass else source.inputs
    sizes = rewriter.loop_shapes.get(key) or [shapes.join(guesses[slot].shape, initial[slot].shape) for slot in carried]
    while True:
        with rewriter.inside(is_loop=True) as scope:
            body, scope.certain = scope.graph, scalar(go) is True
            body.inputs = [kind(initial[slot].dtype, shape, body) for kind, slot, shape in zip(kinds, carried, sizes)]
            rewriter.renamed.update(zip(source.inputs, _spread(carriers, dict(zip(carried, body.inputs)), initial)))
            rewriter.renamed.update({flag: rewriter.constant(np.array(holds)) for flag, holds in settled.items()})
            try:
                rewriter.copy(source.nodes)
                body.outputs = rewriter.results([source.outputs[0], *[source.outputs[1 + slot] for slot in carried]])
            except NeverReturns:
                body.outputs = [rewriter.constant(np.array(False)), *body.inputs]
        wider = [shapes.join(shape, result.shape) for shape, result in zip(sizes, body.outputs[1:])]
        if wider == sizes:
            break
        sizes = rewriter.loop_shapes[key] = wider

    outputs = rewriter.add_region(ops.loop, [go, *[initial[slot] for slot in carried]], node.location, body=body)
    if simplifies:
        copied = rewriter.scope.graph.nodes[-1]  # The simpler body may show what the original hid.
        rewriter.unsettled |= (
            _carriers(copied) != list(range(len(carried)))
            or len(_flags_settled_by_the_test(copied)) > len(settled)
            or any(
                kinds[slot] is Value and _is_accumulator(copied, slot, x) for slot, x in enumerate(copied.inputs[1:])
            )
        )
    return _spread(carriers, dict(zip(carried, outputs)), initial)


def _carriers(loop: Node) -> list[int | None]:
    """For each variable, the first one that always equals it; or None if it never changes."""
    body = loop.attrs["body"]
    firsts: dict[tuple[Value, Value], int] = {}
    return [
        None if after is before or after is start else firsts.setdefault((start, after), slot)
        for slot, (start, before, after) in enumerate(zip(loop.inputs[1:], body.inputs, body.outputs[1:]))
    ]


def _spread(carriers: Sequence[int | None], carried: dict[int, Value], initial: list[Value]) -> list[Value]:
    """A value for each variable of the original loop."""
    return [start if carrier is None else carried[carrier] for carrier, start in zip(carriers, initial)]


def _is_accumulator(loop: Node, slot: int, start: Value) -> bool:
    body = loop.attrs["body"]
    return (
        start.dtype.is_floating
        and lacks_negative_zero(start)
        and lacks_negative_zero(body.outputs[1 + slot], assumed=body.inputs[slot])
    )


def _flags_settled_by_the_test(loop: Node) -> dict[Value, bool]:
    """The body's inputs that have one value whenever an iteration starts, as the flag of a `break` is false."""
    body = loop.attrs["body"]
    at_first, later = implied_by(loop.inputs[0], True), implied_by(body.outputs[0], True)
    return {
        before: holds
        for start, before, after in zip(loop.inputs[1:], body.inputs, body.outputs[1:])
        if (holds := later.get(after)) is not None and at_first.get(start, scalar(start)) is holds
    }


def _read_unwritten_variables(rewriter: Rewriter, loop: Node) -> None:
    """Forget the Variables and arguments that a loop may write or may wait for, and read the others before it."""
    variables = rewriter.scope.variables
    stateful = [node for node in loop.attrs["body"].walk() if rewriter.memory_of(node) or node.op is ops.callback]
    if any(node.op is ops.callback for node in stateful):
        variables.clear()
        return
    changing = {*(rewriter.memory_of(node) for node in stateful if node.op.has_effects), *flags.tested_by(loop)}
    for node in stateful:
        cell = rewriter.memory_of(node)
        if cell in changing:
            variables.pop(cell, None)
        elif Switch.LOOPS in rewriter.switches:
            (variables[cell],) = rewriter.add(node.op, rewriter.operands(node), node.attrs, node.location)


def assume_another_iteration(liveness: Liveness) -> bool:
    """State that only the next iteration reads need not be chosen by the test of a `break`, nor wait for it.

    This changes each live loop in place, and returns whether any changed.
    """
    changed = False
    for loop in (node for node in liveness.nodes if node.op is ops.loop):
        body = loop.attrs["body"]
        known = implied_by(body.outputs[0], True)
        for slot, result in enumerate(loop.outputs, 1):
            match body.outputs[slot]:
                case Value(shape=(), producer=Node(op=ops.select, inputs=[test, *sides])) if test in known:
                    if result not in liveness.values:
                        body.outputs[slot], changed = sides[not known[test]], True
    return changed
