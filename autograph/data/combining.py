"""Stages that draw on several others."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Hashable, Sequence
from types import SimpleNamespace as State

from autograph.data.functions import Lookup, Traced
from autograph.data.machines import Machine
from autograph.data.numbers import HUGE, Flag, Leaf, Number, least, negated, product, where
from autograph.data.parts import rebuild
from autograph.data.ranges import Range
from autograph.data.registers import load, store
from autograph.data.stage import Map, Stage
from autograph.runtime import shapes
from autograph.runtime.graph import Type
from autograph.runtime.pickling import pickled_as, with_saved_classes


def zipped(sources: Sequence[Stage]) -> Stage:
    """Items side by side. Look-ups stay outermost, and ranges become one, so that a batch is still one gather."""
    lookups, keys, offset = [], [], 0
    for source in sources:
        count = len(source.types())
        if isinstance(source, Map) and isinstance(source.function, Lookup):
            lookup, source = source.function, source.source
        else:
            lookup = Lookup((None,) * count, tuple(range(count)))
        lookups.append(Lookup(lookup.rows, tuple(key + offset for key in lookup.keys)))
        keys.append(source)
        offset += len(source.types())
    together: Stage = Zip(tuple(keys))
    if len(ranges := [source for source in keys if isinstance(source, Range)]) == len(keys):
        together = Range(together.length(), sum((r.starts for r in ranges), ()), sum((r.steps for r in ranges), ()))
    return Map(together, Lookup(sum((part.rows for part in lookups), ()), sum((part.keys for part in lookups), ())))


@pickled_as("Zip")
@dataclasses.dataclass(frozen=True, eq=False)
class Zip(Stage):
    """An item from each source, until one ends."""

    sources: tuple[Stage, ...]

    def types(self) -> list[Type]:
        return [kind for source in self.sources for kind in source.types()]

    def length(self) -> Number | None:
        lengths = [source.length() for source in self.sources]
        return None if any(length is None for length in lengths) else functools.reduce(least, lengths)

    def allocate(self, machine: Machine) -> State:
        return State(sources=[source.allocate(machine) for source in self.sources])

    def open(self, machine: Machine, state: State) -> None:
        for source, own in zip(self.sources, state.sources):
            source.open(machine, own)

    def poll(self, machine: Machine, state: State) -> Flag:
        found = True
        for source, own in zip(self.sources, state.sources):
            found = machine.when(found, functools.partial(source.poll, machine, own))
        return found

    def next(self, machine: Machine, state: State) -> list[Leaf]:
        return [leaf for source, own in zip(self.sources, state.sources) for leaf in source.next(machine, own)]


@pickled_as("Concatenation")
@dataclasses.dataclass(frozen=True, eq=False)
class Concatenation(Stage):
    """One source's items, and then another's."""

    first: Stage
    second: Stage

    def types(self) -> list[Type]:
        return [Type(a.dtype, shapes.join(a.shape, b.shape)) for a, b in zip(self.first.types(), self.second.types())]

    def length(self) -> Number | None:
        a, b = self.first.length(), self.second.length()
        return None if a is None or b is None else where(a >= HUGE, a, where(b >= HUGE, b, a + b))

    def allocate(self, machine: Machine) -> State:
        return State(first=self.first.allocate(machine), second=self.second.allocate(machine), in_first=machine.flag())

    def open(self, machine: Machine, state: State) -> None:
        self.first.open(machine, state.first)
        self.second.open(machine, state.second)
        state.in_first.value = True

    def poll(self, machine: Machine, state: State) -> Flag:
        state.in_first.value = found = machine.when(state.in_first.value, lambda: self.first.poll(machine, state.first))
        return found | machine.when(negated(found), lambda: self.second.poll(machine, state.second))

    def next(self, machine: Machine, state: State) -> list[Leaf]:
        return machine.either(
            state.in_first.value,
            lambda: self.first.next(machine, state.first),
            lambda: self.second.next(machine, state.second),
        )


@pickled_as("FlatMap")
@dataclasses.dataclass(frozen=True, eq=False)
class FlatMap(Stage):
    """The items of a pipeline for each item of the source.

    Those pipelines share a layout, and `function` gives their tensors. `each_length` is their length, if it is fixed.
    """

    source: Stage
    function: Traced
    layout: Hashable
    item_types: tuple[Type, ...]
    each_length: int | None
    is_inner_repeatable: bool

    def types(self) -> list[Type]:
        return list(self.item_types)

    def length(self) -> Number | None:
        length = self.source.length()
        return None if length is None or self.each_length is None else product(length, self.each_length)

    def is_repeatable(self) -> bool:
        return self.is_inner_repeatable and super().is_repeatable()

    def allocate(self, machine: Machine) -> State:
        data = [machine.register(kind) for kind in self.function.result_types(())]
        state = State(source=self.source.allocate(machine), data=data, is_open=machine.flag(), found=machine.flag())
        outer_buffers = len(machine.buffers)
        state.inner = self._inner(state).allocate(machine)
        for buffer in machine.buffers[outer_buffers:]:
            buffer.capacity = None  # It differs from one inner pipeline to the next.
        return state

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"layout": with_saved_classes(self.layout)}

    def _inner(self, state: State) -> Stage:
        return rebuild(self.layout, iter(load(state.data)))

    def open(self, machine: Machine, state: State) -> None:
        self.source.open(machine, state.source)
        state.is_open.value = False

    def poll(self, machine: Machine, state: State) -> Flag:
        def open_another() -> Flag:
            store(state.data, self.function(self.source.next(machine, state.source)))
            self._inner(state).open(machine, state.inner)
            state.is_open.value = True
            return True

        def attempt() -> Flag:
            found = machine.when(state.is_open.value, lambda: self._inner(state).poll(machine, state.inner))
            state.found.value = found
            more = machine.when(negated(found), lambda: self.source.poll(machine, state.source))
            return machine.when(more, open_another)

        machine.repeat(True, attempt)
        return state.found.value

    def next(self, machine: Machine, state: State) -> list[Leaf]:
        return self._inner(state).next(machine, state.inner)
