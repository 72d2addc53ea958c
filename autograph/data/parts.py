"""Splitting a pipeline into its layout, which a trace depends on, and its data, which it does not."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, ClassVar

from autograph.data import numbers
from autograph.data.state_pool import PooledState, Storage
from autograph.data.structure import Structure
from autograph.runtime.dtypes import int64
from autograph.runtime.shapes import Shape
from autograph.tracing.composite import Composite
from autograph.tracing.tensor import EagerTensor, Tensor


@dataclasses.dataclass(frozen=True, eq=False)
class Part:
    """A piece of a pipeline. Its tensors are data, as are the Numbers in the fields that `counts` names."""

    counts: ClassVar[tuple[str, ...]] = ()
    tables: ClassVar[tuple[str, ...]] = ()  # Fields of tensors whose length is data too.

    def is_repeatable(self) -> bool:
        """Whether it gives the same every time, and does nothing else."""
        return all(part.is_repeatable() for part in _parts_in(tuple(vars(self).values())))


def _parts_in(value: Any) -> list[Part]:
    if type(value) is tuple:
        return [part for item in value for part in _parts_in(item)]
    return [value] if isinstance(value, Part) else []


class Decomposition:
    """A part's layout, its leaves, and the shapes that they may have in another part of that layout."""

    def __init__(self, part: Part) -> None:
        self.leaves: list[numbers.Leaf] = []
        self.pooled_states: list[PooledState] = []
        self.shapes: list[Shape] = []
        self.layout = self._describe(part)

    def _describe(self, value: Any, is_count: bool = False, is_table: bool = False) -> Hashable:
        if isinstance(value, Part):
            fields = [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
            return type(value), *[self._describe(x, name in value.counts, name in value.tables) for name, x in fields]
        if type(value) is tuple:
            return tuple, *[self._describe(item, is_count, is_table) for item in value]
        if isinstance(value, PooledState):
            value.note_use()
            self.pooled_states.append(value)
            return PooledState, value.storage
        if not (isinstance(value, Tensor) or (is_count and value is not None)):
            return None, value
        self.leaves.append(value)
        shape = () if is_count else value._shape
        self.shapes.append((None, *shape[1:]) if is_table and shape else shape)
        return (int64 if is_count else Tensor,)


def rebuild(layout: Any, tensors: Iterator[Any], pooled: Callable[[Storage], PooledState] = PooledState.of) -> Any:
    """The part that has this layout and these tensors."""
    kind, *contents = layout
    if kind is None:
        return contents[0]
    if kind is PooledState:
        return pooled(*contents)
    if kind is Tensor:
        return numbers.tensor(next(tensors))
    if kind is int64:
        count = next(tensors)
        return int(count) if isinstance(count, EagerTensor) else count
    children = [rebuild(child, tensors, pooled) for child in contents]
    return tuple(children) if kind is tuple else kind(*children)


class Pipeline(Composite):
    """A dataset or an iterator, as an argument, a result or a loop variable."""

    _structure: Structure

    def _part(self) -> Part:
        """All that there is to it but its structure."""
        raise NotImplementedError

    @classmethod
    def _of_part(cls, part: Any, structure: Structure) -> Any:
        raise NotImplementedError

    @functools.cached_property
    def _parts(self) -> Decomposition:
        return Decomposition(self._part())

    def _decompose(self) -> tuple[Hashable, list[Tensor]]:
        for pooled in self._parts.pooled_states:
            pooled.note_use()
        return (self._structure, self._parts.layout), [numbers.tensor(leaf) for leaf in self._parts.leaves]

    def _general_shapes(self, tensors: Sequence[Tensor]) -> list[Shape]:
        return self._parts.shapes

    def _recompose(self, tensors: Sequence[Tensor]) -> Any:
        return self._skeleton()._recompose(tensors)

    def _skeleton(self) -> Composite:
        return _Skeleton(self._of_part, self._structure, self._parts.layout)


@dataclasses.dataclass(frozen=True, eq=False)
class _Skeleton(Composite):
    make: Callable[[Any, Structure], Any]
    structure: Structure
    layout: Hashable

    def _recompose(self, tensors: Sequence[Tensor]) -> Any:
        return self.make(rebuild(self.layout, iter(tensors), PooledState.after_a_call), self.structure)
