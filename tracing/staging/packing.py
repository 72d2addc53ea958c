"""Carrying any value out of a graph: as a function's result, or to a callback that prints it or raises it.

An object that refers back to itself, as a layer and its output often do, can be packed, though not joined.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograph.tracing.context import changed
from autograph.tracing.errors import BranchError, explain
from autograph.tracing.staging.abstract_values import (
    CYCLE,
    AbstractValue,
    Conflict,
    Structure,
    cycle_error,
    is_variable,
    widen,
)
from autograph.tracing.staging.dynamic_lists import ListType
from autograph.tracing.staging.flattening import Flattener, Unflattener, is_staged
from autograph.tracing.staging.structures import flatten_node
from autograph.tracing.tensor import EagerTensor, Tensor

__all__ = ["OutputSpec", "Packed", "frozen", "is_staged", "pack"]


class OutputSpec(NamedTuple):
    """The description of a value that leaves a graph, from which each run rebuilds the value out of its tensors."""

    abstract: AbstractValue

    def __call__(self, tensors: Sequence[Tensor], for_place: bool = False, outside: Sequence[Any] = ()) -> Any:
        """The true Python value, after a run. For a place that is to be empty it is ABSENT; otherwise that raises."""
        with changed(trace=None, graph=None):  # Open tapes see the items being taken from a list.
            return self.rebuild(tensors, for_place, outside)

    def rebuild(self, tensors: Sequence[Tensor], for_place: bool = False, outside: Sequence[Any] = ()) -> Any:
        """The value as a trace would hold it."""
        unflattener = Unflattener(tensors, outside=outside)
        return unflattener.for_place(self.abstract) if for_place else self.abstract.rebuild(unflattener)

    def from_arrays(self, arrays: Sequence[np.ndarray]) -> Any:
        """The true Python value, from arrays that must be copied because the caller will reuse them."""
        return self([EagerTensor(np.array(array, order="C")) for array in arrays])


class Packed(NamedTuple):
    """A flattened value: its tensors, and the spec that rebuilds it."""

    tensors: list[Tensor]
    spec: OutputSpec

    def rebuild(self, tensors: Sequence[Tensor], for_place: bool = False) -> Any:
        """The value as a trace would hold it, made from other graph tensors."""
        return self.spec.rebuild(tensors, for_place)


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
        made = unflattener.unfinished[self.key] = self.inside.node_def.unflatten({})
        parts = flatten_node(self.inside.rebuild(unflattener))
        assert parts is not None
        return self.inside.node_def.fill(made, parts[1])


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
        if type(abstract) is Structure and abstract.node_def.is_mutable and _links_directly(abstract):
            return Cyclic(id(value), abstract)
        return Conflict(f"a {type(value).__name__}", "", CYCLE)


def _links_directly(abstract: AbstractValue) -> bool:
    """Whether no Backlink is an alternative, or an item of a dynamic list. Those are described again on their own."""
    if type(abstract) in (Structure, Cyclic):
        return all(map(_links_directly, abstract.parts()))
    return not any(isinstance(inner, Backlink) for part in abstract.parts() for inner in part.walk())


@dataclasses.dataclass(frozen=True)
class _Outside(AbstractValue):
    """An object that each call finds for itself."""

    position: int

    def rebuild(self, unflattener: Unflattener) -> Any:
        return unflattener.outside[self.position]


class _Keeping(Linking):
    """A flattener that refers to some objects by position, and does not copy them."""

    leaves_the_call = True

    def __init__(self, position_of: Callable[[Any], int | None]) -> None:
        super().__init__()
        self.position_of = position_of

    def describe(self, value: Any) -> AbstractValue:
        position = self.position_of(value)
        return super().describe(value) if position is None else _Outside(position)


def pack(value: Any, read_variables: bool = False, outside: Callable[[Any], int | None] | None = None) -> Packed:
    """Flatten a value. Containers are copied, but other objects only if there are graph tensors in them.

    `outside` gives a position for each object that is not to be copied. The OutputSpec will be given those objects.
    """
    flattener = _Keeping(outside) if outside else Linking()
    abstract = flattener.describe(value)
    rows = (item for part in abstract.walk() if isinstance(part, ListType) for item in part.walk())
    if outside and (copied := {item.position for item in rows if isinstance(item, _Outside)}):
        # The items of a dynamic list are always copies.
        return pack(value, read_variables, lambda thing: None if (at := outside(thing)) in copied else at)
    if read_variables:
        abstract = widen(abstract, is_variable)
    for part in abstract.walk():
        if isinstance(part, Conflict):
            if part.earlier is not None:
                part.earlier._refuse()
            if staging_error := cycle_error(part):
                raise staging_error
            summary = f"This value may be {part.first} or {part.second}."
            raise BranchError(explain(summary, "The graph needs one type for it.", "cast one of them with tf.cast."))
    tensors = flattener.flatten(abstract, value)
    if isinstance(flattener, _Keeping):  # Constants keep their flattener, and `outside` keeps the whole trace.
        flattener.position_of = lambda thing: None
    return Packed(tensors, OutputSpec(abstract))


def frozen(value: Any) -> Any:
    """A copy of the value as it is now, which later changes to its containers and Variables do not reach."""
    packed = pack(value, read_variables=True)
    return packed.rebuild(packed.tensors)
