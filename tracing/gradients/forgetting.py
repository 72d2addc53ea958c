"""Recomputation in eager code: tapes keep the ops of a block, and let go of the tensors that those made.

Each such tensor gets a stand-in, which runs the ops again when its value is wanted. So the block's Python runs once,
and the steps are those that the tapes would have had anyway.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from autograph.runtime.dtypes import DType
from autograph.runtime.ops.primitive import Primitive
from autograph.tracing import context
from autograph.tracing.context import state
from autograph.tracing.dispatch import apply
from autograph.tracing.gradients.recording import Recording, open_recordings
from autograph.tracing.gradients.rules.registry import RULES, registered
from autograph.tracing.gradients.steps import Step
from autograph.tracing.tensor import EagerTensor, Tensor


class _Rerun:
    """The ops of one block. Only the block that was last asked has its arrays."""

    _latest: weakref.ref[_Rerun] | None = None

    def __init__(self) -> None:
        # An operand is a tensor, or the position of an earlier result.
        self.ops: list[tuple[Primitive, list[Tensor | int], dict[str, Any]]] = []
        self.count = 0  # Of the results.
        self._results: list[Tensor] | None = None

    def results(self) -> list[Tensor]:
        if (results := self._results) is None:
            if latest := _Rerun._latest and _Rerun._latest():
                latest._results = None
            results = []
            with context.running(None):
                for op, operands, attrs in self.ops:
                    found = apply(op, *[results[x] if isinstance(x, int) else x for x in operands], **attrs)
                    results += found if op.multiple_results else [found]
            self._results, _Rerun._latest = results, weakref.ref(self)
        return results


class _StandIn(EagerTensor):
    """A result of one of a block's ops."""

    __slots__ = ("_position", "_rerun", "_type")

    def __init__(self, like: Tensor, rerun: _Rerun) -> None:
        self._type: tuple[DType, Any] = like.dtype, like._shape
        self._rerun, self._position = rerun, rerun.count
        rerun.count += 1

    @property
    def _array(self) -> np.ndarray:  # type: ignore[override]
        return self._rerun.results()[self._position]._array

    @property
    def dtype(self) -> DType:
        return self._type[0]

    @property
    def _shape(self) -> tuple[int, ...]:
        return self._type[1]


@contextlib.contextmanager
def forgetting() -> Iterator[None]:
    """The open tapes keep only those tensors of this block that something else holds, or that no pure op made."""
    starts = [(tape, len(tape.steps)) for tape in open_recordings() if tape.orders]
    with context.changed(recomputes=True):
        yield
    if tapes := [(tape, tape.steps[start:]) for tape, start in starts if tape in state.tapes]:
        _forget(tapes)


def _forget(tapes: Sequence[tuple[Recording, list[Step]]]) -> None:
    steps = [step for _, own in tapes for step in own]
    stand_ins, originals = _stand_ins(steps)
    _replace(tapes, stand_ins)
    # What is still alive may be used again, or be asked about, under its own name.
    kept = {id(stand_ins[key]): x for key, original in originals.items() if (x := original()) is not None}
    _replace(tapes, kept)


def _stand_ins(steps: Sequence[Step]) -> tuple[dict[Any, Tensor], dict[Any, weakref.ref[Tensor]]]:
    """By the key of each result that can be computed again, its stand-in, and a weak reference to itself."""
    rerun, stand_ins, originals = _Rerun(), dict[Any, Any](), {}
    rules = {*RULES.values(), *registered.values()}  # A step with any other is more than one op.
    for step in steps:
        is_pure = not (step.op.has_effects or step.op.reads_state)
        # An accumulator knows a tensor by a weak reference, and so do we, if another tape's step has come first.
        if step.rule in rules and is_pure and not any(map(weakref.getweakrefcount, step.outputs)):
            operands = [stand_ins[id(x)]._position if id(x) in stand_ins else x for x in step.inputs]
            rerun.ops.append((step.op, operands, step.attrs))
            for x in step.outputs:
                stand_ins[id(x)], originals[id(x)] = _StandIn(x, rerun), weakref.ref(x)
    return stand_ins, originals


def _replace(tapes: Sequence[tuple[Recording, list[Step]]], new: dict[Any, Tensor]) -> None:
    for tape, steps in tapes:
        for step in steps:
            step.inputs, step.outputs = ([new.get(id(x), x) for x in side] for side in (step.inputs, step.outputs))
            step.keys = [id(new[key]) if key in new else key for key in step.keys]
        for key in new.keys() & tape.watched.keys():
            del tape.watched[key]
            tape.watch(new[key])
