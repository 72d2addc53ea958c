"""The counters among a While's state: integers that change by the same amount on every iteration."""

from __future__ import annotations

from autograph.runtime import ops
from autograph.runtime.graph import Graph, Node, Value


def steps(body: Graph) -> dict[Value, int]:
    """The step of each of the body's inputs that is a counter."""
    found = {}
    for slot, result in zip(body.inputs, body.outputs[1:]):
        match result.producer:
            case Node(op=ops.add | ops.subtract as op, inputs=[before, Value(constant=step)]) if before is slot:
                if slot.dtype.is_integer and slot.shape == () and step is not None and step:
                    found[slot] = int(step) if op is ops.add else -int(step)
    return found


def max_iterations(loop: Node) -> int | None:
    """A bound on the iterations, if a counter runs from one constant to another."""
    body = loop.attrs["body"]
    match body.outputs[0].producer:
        case Node(op=ops.less | ops.greater as op, inputs=[following, Value(constant=limit)]) if limit is not None:
            counters = steps(body)
            for slot, start, result in zip(body.inputs, loop.inputs[1:], body.outputs[1:]):
                step = counters.get(slot, 0)
                approaches = step > 0 if op is ops.less else step < 0
                if result is following and start.constant is not None and approaches:
                    wraps = not slot.dtype.min <= int(limit) + step <= slot.dtype.max
                    return None if wraps else max((int(limit) - int(start.constant)) // step, 0) + 1
    return None
