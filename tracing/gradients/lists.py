"""Tensors that hold the items of a list, and which of them need to know what items the target depends on.

In Python an item that nothing used has no gradient. In a graph it has a row of zeros, which would be taken for one, and
would turn an infinity into NaN. So such a tensor's gradient has a shadow, `Cotangent.uses`, that is nonzero where an
item was used. The same linear rules move both. A list of which every item is used, as by `stack`, pays nothing.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence

from autograph.runtime import ops
from autograph.runtime.graph import Node, Value
from autograph.tracing.gradients.steps import Key, Paths, Step, key_of

_READS = (ops.gather, ops.strided_slice)
_WRITES = (ops.scatter, ops.slice_update, ops.pack)
_ANYWHERE = (-math.inf, math.inf)


class Lists:
    """The tensors of lists among some steps, and among `given` ones that come from elsewhere."""

    def __init__(self, steps: Sequence[Step], given: Iterable[Key] = ()) -> None:
        self._loops = dict(_moves(steps, ()))  # For each step that only moves tensors, the loops around it.
        self._paths = Paths(self._loops, deep=False)
        self._writes = [step for step in self._loops if step.op in _WRITES]
        self.tensors = self._paths.after([*given, *(key_of(step.output) for step in self._writes)])

    def partly_used(self, results: Iterable[Key] = ()) -> set[Key]:
        """Those of which some items may go unused. Of `results`, others will pick what they like."""
        grown = {step.keys[0] for step in self._writes}
        picked = [
            step.keys[0]
            for step in self._loops
            if step.op in _READS
            or (step.op is ops.resize and key_of(step.output) not in grown)
            or (isinstance(step.op, ops.Update) and self._may_overwrite(step))
        ]
        return self.tensors & self._paths.before([*picked, *results])

    def _may_overwrite(self, write: Step) -> bool:
        if write.keys[0] not in self.tensors or _appends(write):
            return False
        earlier = self._paths.before([write.keys[0]])
        if (span := self._span(write)) is None:
            return True
        others = (each for each in self._writes if each is not write and key_of(each.output) in earlier)
        return any(low <= span[1] and span[0] <= high for low, high in (self._span(x) or _ANYWHERE for x in others))

    def _span(self, write: Step) -> tuple[float, float] | None:
        """The least and the greatest position that a step writes, or None if it may write one twice."""
        if write.op is not ops.scatter:
            return None
        base, offset = _offset(write.inputs[2]._value)
        loops = self._loops[write]
        earlier = self._paths.before([write.keys[0]]) if loops else set()
        repeating = [loop for loop in loops if not earlier.isdisjoint(loop.attrs["body"].inputs)]
        if not repeating:
            return (offset, offset) if base is None else _ANYWHERE
        body = repeating[0].attrs["body"]
        if len(repeating) > 1 or base not in body.inputs:
            return None
        slot = 1 + body.inputs.index(base)
        (counter, stride), (origin, start) = _offset(body.outputs[slot]), _offset(repeating[0].inputs[slot])
        if counter is not base or not stride:
            return None
        if origin is not None:
            return _ANYWHERE
        return (start + offset, math.inf) if stride > 0 else (-math.inf, start + offset)


def _moves(steps: Sequence[Step], loops: tuple[Node, ...]) -> Iterator[tuple[Step, tuple[Node, ...]]]:
    for step in steps:
        if step.regions or step.is_move:
            yield step, loops
        for region in step.regions:
            yield from _moves(region.steps, (*loops, step.node) if step.node and step.op is ops.loop else loops)


def _offset(value: Value) -> tuple[Value | None, int]:
    """An integer as another plus a constant. For a constant, the other is None."""
    match value.producer:
        case Node(op=ops.constant) if value.shape == () and value.constant is not None:
            return None, int(value.constant)
        case Node(op=ops.cast | ops.ensure_shape, inputs=[x]) if x.dtype.is_integer:
            return _offset(x)
        case Node(op=ops.add | ops.subtract as op, inputs=[x, y]):
            (base, first), (other, second) = _offset(x), _offset(y)
            if other is None:
                return base, first + second if op is ops.add else first - second
    return value, 0


def _appends(write: Step) -> bool:
    """Whether it writes just past the end that the tensor had before it was resized."""
    match write.inputs[0]._value.producer, _offset(write.inputs[2]._value):
        case Node(op=ops.resize, inputs=[Value(shape=[int(length), *_]), _]), (None, position):
            return position >= length
        case Node(op=ops.resize, inputs=[old, _]), (Value(producer=Node(op=ops.strided_slice) as size), 0):
            measured = size.inputs[0].producer
            return measured is not None and measured.op is ops.shape and measured.inputs[0] is old
    return False
