"""Analyses that prove things of a value from the nodes that made it. Every search is bounded."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograph.runtime import ops, shapes
from autograph.runtime.graph import Node, Value

SMALL = 64  # Elements. A tensor this small lives in registers or in a few cache lines.
_LONGEST_SEARCH = 32


def is_small(value: Value) -> bool:
    """Whether the value is known to have few elements."""
    size = shapes.size(value.shape)
    return size is not None and size <= SMALL


def uniform(value: Value) -> np.ndarray | None:
    """The one number that fills a value, as an array of rank 0."""
    if value.producer is not None and value.producer.op is ops.broadcast_to:
        value = value.producer.inputs[0]
    array = value.constant
    if array is None or not 0 < array.size <= SMALL or array.dtype.hasobject:
        return None
    if array.ndim == 0:
        return array
    first = array.reshape(-1)[:1]
    return first.reshape(()) if first.tobytes() * array.size == array.tobytes() else None


def scalar(value: Value) -> Any:
    """The Python number that a scalar constant holds, or None."""
    return value.constant.item() if value.constant is not None and value.shape == () else None


def is_positive_zero(value: Value) -> bool:
    """Whether every element is zero, with no sign."""
    filling = uniform(value)
    return filling is not None and not any(filling.tobytes())


def never_stretches(operand: Value, other: Value) -> bool:
    """Whether broadcasting `operand` against `other` always succeeds, and gives the shape of `other`."""
    if operand.shape == () or operand is other:
        return True
    if operand.shape is None or other.shape is None or len(operand.shape) > len(other.shape):
        return False
    return all(a == 1 or (a is not None and a == b) for a, b in zip(operand.shape[::-1], other.shape[::-1]))


def shape_source(value: Value) -> Value:
    """An early value that always has the same shape."""
    for _ in range(_LONGEST_SEARCH):
        match value.producer:
            case Node(op=ops.Elementwise(), inputs=operands):
                widest = (a for a in operands if all(never_stretches(b, a) for b in operands))
                if (source := next(widest, None)) is None:
                    break
            case Node(op=ops.Update() | ops.Cumulative() | ops.read_argument, inputs=[source, *_]):
                pass
            case _:
                break
        value = source
    return value


def size_source(value: Value, axis: int) -> tuple[Value, int]:
    """An early value, and its axis, that always has the same size as this axis."""
    budget = _LONGEST_SEARCH

    def source(x: Value, axis: int) -> tuple[Value, int]:
        nonlocal budget
        budget -= 1
        found = {source(*each) for each in (_sized_by(x, axis) if budget > 0 else ())}
        return found.pop() if len(found) == 1 else (x, axis)

    return source(value, axis)


def _sized_by(x: Value, axis: int) -> list[tuple[Value, int]]:
    """The axes of a node's operands that are broadcast together to give one of its result's."""
    node = x.producer
    if node is None or x.shape is None or any(each.shape is None for each in node.inputs):
        return []
    rank = len(x.shape)
    match node:
        case Node(op=ops.Elementwise(), inputs=operands):
            places = [(each, axis - rank + len(each.shape or ())) for each in operands]
            return [(each, place) for each, place in places if place >= 0 and each.shape and each.shape[place] != 1]
        case Node(op=ops.Update() | ops.Cumulative() | ops.ensure_shape, inputs=[first, *_]):
            return [(first, axis)]
        case Node(op=ops.transpose, inputs=[first], attrs={"perm": perm}):
            return [(first, rank - 1 - axis if perm is None else perm[axis] % rank)]
        case Node(op=ops.strided_slice, inputs=[first, *scalars], attrs={"index": index}):
            items = ops.resolve(index, scalars, len(first.shape or ()))
            place = [at for at, item in enumerate(items) if item is None or isinstance(item, ops.Span)][axis]
            is_whole = items[place] is not None and all(part is None for part in items[place])
            return [(first, sum(item is not None for item in items[:place]))] if is_whole else []
    return []


def implied_by(test: Value, outcome: bool) -> dict[Value, bool]:
    """The bool scalars whose values follow from that of a test, the test included."""
    known: dict[Value, bool] = {}
    pending = [(test, outcome)]
    while pending and len(known) < _LONGEST_SEARCH:
        value, holds = pending.pop()
        known[value] = holds
        match value.producer:
            case Node(op=ops.logical_not, inputs=[operand]):
                pending.append((operand, not holds))
            case Node(op=op, inputs=operands) if op is (ops.logical_and if holds else ops.logical_or):
                pending += [(operand, holds) for operand in operands if operand not in known]
    return known


class Accumulator(Value):
    """A loop variable that starts with no negative zero and is only added to, so that it never holds one."""

    __slots__ = ()


def lacks_negative_zero(value: Value, assumed: Value | None = None) -> bool:
    """Whether adding zero would change nothing, given that this is so of `assumed`. Only -0 + -0 gives -0."""
    budget = 4 * _LONGEST_SEARCH

    def lacks(value: Value, assumed: frozenset[Value | None]) -> bool:
        nonlocal budget
        budget -= 1
        if value in assumed or type(value) is Accumulator or is_positive_zero(value):
            return True
        match value.producer if budget > 0 else None:
            case Node(op=ops.add, inputs=[a, b]):
                return lacks(a, assumed) or lacks(b, assumed)
            case Node(op=ops.subtract, inputs=[a, _]) | Node(op=ops.Update(), inputs=[a, *_], attrs={"combine": "add"}):
                return lacks(a, assumed)
            case Node(op=ops.branch, outputs=outputs, subgraphs=sides):
                return all(lacks(side.outputs[outputs.index(value)], assumed) for side in sides)
            case Node(op=ops.loop, inputs=[_, *initial], outputs=outputs, subgraphs=[body]):
                slot = outputs.index(value)
                return lacks(initial[slot], assumed) and lacks(body.outputs[1 + slot], assumed | {body.inputs[slot]})
        return False

    return value.dtype.is_integer or (value.dtype.is_floating and lacks(value, frozenset([assumed])))
