"""Objects that refer back to themselves, as a layer and its output often do. They can be packed, though not joined."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from autograph.tracing.staging.abstract_values import CYCLE, AbstractValue, Conflict, Structure
from autograph.tracing.staging.flattening import Flattener, Unflattener
from autograph.tracing.staging.structures import take_apart
from autograph.tracing.tensor import Tensor


@dataclasses.dataclass(frozen=True)
class Backlink(AbstractValue):
    """A reference to a Cyclic that lies around it."""

    key: int

    def rebuild(self, unflattener: Unflattener) -> Any:
        return unflattener.unfinished[self.key]


@dataclasses.dataclass(frozen=True)
class Cyclic(AbstractValue):
    """A mutable structure that is made empty first, so that its fields can refer to it."""

    key: int
    inside: Structure

    def parts(self) -> Sequence[AbstractValue]:
        return [self.inside]

    def with_parts(self, parts: Sequence[Any]) -> AbstractValue:
        return Cyclic(self.key, *parts)

    def flatten(self, value: Any, flattener: Flattener) -> list[Tensor]:
        return self.inside.flatten(value, flattener)

    def rebuild(self, unflattener: Unflattener) -> Any:
        made = unflattener.unfinished[self.key] = self.inside.layout.build({})
        parts = take_apart(self.inside.rebuild(unflattener))
        assert parts is not None
        return self.inside.layout.fill(made, parts[1])


class Linking(Flattener):
    """A flattener that also describes reference cycles, provided that they pass through a mutable structure."""

    def __init__(self) -> None:
        super().__init__()
        self._targets: set[int] = set()

    def describe(self, value: Any) -> AbstractValue:
        abstract = super().describe(value)
        if isinstance(abstract, Conflict) and abstract.aspect == CYCLE and id(value) in self._ancestors:
            self._targets.add(id(value))
            return Backlink(id(value))
        if id(value) not in self._targets or id(value) in self._ancestors:
            return abstract
        self._targets.remove(id(value))
        if type(abstract) is Structure and abstract.layout.is_mutable and _links_directly(abstract):
            return Cyclic(id(value), abstract)
        return Conflict(f"a {type(value).__name__}", "", CYCLE)


def _links_directly(abstract: AbstractValue) -> bool:
    """Whether no Backlink is an alternative, or an item of a dynamic list. Those are described again on their own."""
    if type(abstract) in (Structure, Cyclic):
        return all(map(_links_directly, abstract.parts()))
    return not any(isinstance(inner, Backlink) for part in abstract.parts() for inner in part.walk())
