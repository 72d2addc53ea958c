"""Forward mode in eager code: each op's tangents are worked out as soon as it has run."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

from autograph.runtime.cells import Cell
from autograph.tracing import context
from autograph.tracing.context import state
from autograph.tracing.gradients.recording import Recording
from autograph.tracing.gradients.steps import Key, Step, is_inexact, key_of
from autograph.tracing.gradients.tangents import Tangent, tangents_of
from autograph.tracing.tensor import Tensor


class Accumulation(Recording):
    """A recording that keeps no steps, but a tangent for each tensor for as long as that tensor lives."""

    def __init__(self) -> None:
        super().__init__(watches_variables=False, orders=0)
        self.tangents: dict[Key, Tensor] = {}

    def give(self, x: Any, tangent: Tangent) -> None:
        """Set the tangent of a tensor or a Variable."""
        if tangent is None:
            return
        key, owner = key_of(x), weakref.ref(self)

        def forget(_: Any) -> None:
            if (self := owner()) is not None:
                del self.watched[key], self.tangents[key]

        self.watched[key] = x if isinstance(key, Cell) else weakref.ref(x, forget)
        self.tangents[key] = tangent

    def _add(self, step: Step) -> None:
        needed = [is_inexact(x) for x in step.outputs]
        if step.rule is None or not any(needed):
            return
        # As in TensorFlow, only the tapes and accumulators that were opened earlier see the tangents' ops.
        with context.changed(tapes=self.outer()):
            found = tangents_of(step, self.of(step.inputs), needed)
        for result, tangent in zip(step.outputs, found):
            self.give(result, tangent)

    def of(self, tensors: Sequence[Any]) -> list[Tangent]:
        return [self.tangents.get(key_of(x)) for x in tensors]

    def outer(self) -> tuple[Any, ...]:
        """The tapes that were open when this one was opened, and still are."""
        return state.tapes[: state.tapes.index(self)]
