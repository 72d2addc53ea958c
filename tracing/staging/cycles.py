"""Objects that refer back to themselves, as a layer and its output often do. They can be packed, though not joined."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from autograph.tracing.staging.forms import CYCLE, Conflict, Form, Structure
from autograph.tracing.staging.sides import Builder, Side
from autograph.tracing.staging.structures import take_apart
from autograph.tracing.tensor import Tensor


@dataclasses.dataclass(frozen=True)
class Backlink(Form):
    """A reference to a Cyclic that lies around it."""

    key: int

    def rebuild(self, builder: Builder) -> Any:
        return builder.unfinished[self.key]


@dataclasses.dataclass(frozen=True)
class Cyclic(Form):
    """A mutable structure that is made empty first, so that its fields can refer to it."""

    key: int
    inside: Structure

    def parts(self) -> Sequence[Form]:
        return [self.inside]

    def with_parts(self, parts: Sequence[Any]) -> Form:
        return Cyclic(self.key, *parts)

    def flatten(self, value: Any, side: Side) -> list[Tensor]:
        return self.inside.flatten(value, side)

    def rebuild(self, builder: Builder) -> Any:
        made = builder.unfinished[self.key] = self.inside.layout.build({})
        parts = take_apart(self.inside.rebuild(builder))
        assert parts is not None
        return self.inside.layout.fill(made, parts[1])


class Linking(Side):
    """Describes a value whose cycles have mutable structures in them."""

    def __init__(self) -> None:
        super().__init__()
        self._targets: set[int] = set()

    def describe(self, value: Any) -> Form:
        form = super().describe(value)
        if isinstance(form, Conflict) and form.aspect == CYCLE and id(value) in self._ancestors:
            self._targets.add(id(value))
            return Backlink(id(value))
        if id(value) not in self._targets or id(value) in self._ancestors:
            return form
        self._targets.remove(id(value))
        if type(form) is Structure and form.layout.is_mutable and _links_directly(form):
            return Cyclic(id(value), form)
        return Conflict(f"a {type(value).__name__}", "", CYCLE)


def _links_directly(form: Form) -> bool:
    """Whether no Backlink is an alternative, or an item of a growing list. Those are described again on their own."""
    if type(form) in (Structure, Cyclic):
        return all(map(_links_directly, form.parts()))
    return not any(isinstance(inner, Backlink) for part in form.parts() for inner in part.walk())
