"""Carrying any value out of a graph: as a function's result, or to a callback that prints it or raises it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograph.tracing.context import changed
from autograph.tracing.staging.cycles import Linking
from autograph.tracing.staging.errors import BranchError, explain
from autograph.tracing.staging.forms import Conflict, Form, is_variable, tangled, widen
from autograph.tracing.staging.runs import Growing
from autograph.tracing.staging.sides import Builder, is_staged
from autograph.tracing.tensor import EagerTensor, Tensor

__all__ = ["Packed", "Realiser", "frozen", "is_staged", "pack"]


class Realiser(NamedTuple):
    """Makes the value again from its tensors."""

    form: Form

    def __call__(self, tensors: Sequence[Tensor], for_place: bool = False, outside: Sequence[Any] = ()) -> Any:
        """The true Python value, after a run. For a place that is to be empty it is ABSENT; otherwise that raises."""
        with changed(trace=None, graph=None):  # Open tapes see the items being taken from a list.
            return self.rebuild(tensors, for_place, outside)

    def rebuild(self, tensors: Sequence[Tensor], for_place: bool = False, outside: Sequence[Any] = ()) -> Any:
        """The value as a trace would hold it."""
        builder = Builder(tensors, outside=outside)
        return builder.for_place(self.form) if for_place else self.form.rebuild(builder)

    def from_arrays(self, arrays: Sequence[np.ndarray]) -> Any:
        """The true Python value, from arrays that are only lent."""
        return self([EagerTensor(np.array(array, order="C")) for array in arrays])


class Packed(NamedTuple):
    """A value's tensors, and what makes the value from them."""

    tensors: list[Tensor]
    realise: Realiser

    def rebuild(self, tensors: Sequence[Tensor], for_place: bool = False) -> Any:
        """The value as a trace would hold it, made from other graph tensors."""
        return self.realise.rebuild(tensors, for_place)


@dataclasses.dataclass(frozen=True)
class _Outside(Form):
    """An object that each call finds for itself."""

    position: int

    def rebuild(self, builder: Builder) -> Any:
        return builder.outside[self.position]


class _Keeping(Linking):
    def __init__(self, position_of: Callable[[Any], int | None]) -> None:
        super().__init__()
        self.position_of = position_of

    def describe(self, value: Any) -> Form:
        position = self.position_of(value)
        return super().describe(value) if position is None else _Outside(position)


def pack(value: Any, read_variables: bool = False, outside: Callable[[Any], int | None] | None = None) -> Packed:
    """Take a value apart. Containers are copied, but other objects only if there are graph tensors in them.

    `outside` gives a position for each object that is not to be copied. The Realiser will be given those objects.
    """
    side = _Keeping(outside) if outside else Linking()
    form = side.describe(value)
    rows = (item for part in form.walk() if isinstance(part, Growing) for item in part.walk())
    if any(isinstance(item, _Outside) for item in rows):  # The items of a growing list are always copies.
        return pack(value, read_variables)
    if read_variables:
        form = widen(form, is_variable)
    for part in form.walk():
        if isinstance(part, Conflict):
            if part.earlier is not None:
                part.earlier._refuse()
            if refusal := tangled(part):
                raise refusal
            summary = f"This value may be {part.first} or {part.second}."
            raise BranchError(explain(summary, "The graph needs one type for it.", "cast one of them with tf.cast."))
    tensors = side.flatten(form, value)
    if isinstance(side, _Keeping):  # Constant forms keep their side, and `outside` would keep all that a trace reached.
        side.position_of = lambda thing: None
    return Packed(tensors, Realiser(form))


def frozen(value: Any) -> Any:
    """A copy of the value as it is now, which later changes to its containers and Variables do not reach."""
    packed = pack(value, read_variables=True)
    return packed.rebuild(packed.tensors)
