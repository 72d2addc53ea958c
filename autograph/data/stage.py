"""What a stage of a pipeline is, and those that any other may be wrapped in."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from types import SimpleNamespace as State
from typing import ClassVar

from autograph.data.functions import ItemFunction
from autograph.data.machines import Machine
from autograph.data.numbers import ENDLESS, HUGE, Flag, Leaf, Number, greatest, least, where
from autograph.data.parts import Part
from autograph.runtime.graph import Type
from autograph.runtime.pickling import pickled_as


class Stage(Part):
    """An immutable stream of items, each a list of leaves. A pass over it keeps its own state on a machine.

    The defaults are those of a stage that hands on what its `source` gives.
    """

    source: Stage

    def types(self) -> list[Type]:
        """The types of an item's leaves."""
        return self.source.types()

    def length(self) -> Number | None:
        """How many items there are: HUGE or more if they never end, and None if only a pass can tell."""
        return self.source.length()

    def allocate(self, machine: Machine) -> State:
        """The registers and buffers for one pass at a time."""
        return self.source.allocate(machine)

    def open(self, machine: Machine, state: State) -> None:
        """Begin a pass."""
        self.source.open(machine, state)

    def poll(self, machine: Machine, state: State) -> Flag:
        """Whether there is another item. Asking again changes nothing."""
        return self.source.poll(machine, state)

    def next(self, machine: Machine, state: State) -> list[Leaf]:
        """The item that `poll` promised."""
        return self.source.next(machine, state)

    def take(self, count: Number) -> Stage:
        """At most the first `count` items."""
        return Take(self, count)

    def skip(self, count: Number) -> Stage:
        """All but the first `count` items, which are not HUGE."""
        return Skip(self, count)

    def limited(self) -> Stage:
        """The same items, in the layout that `take` gives."""
        return Take(self, ENDLESS) if type(self).take is Stage.take else self

    def rearranged(self, change: Callable[[Stage], Stage]) -> Stage:
        """Apply a change that never looks inside items, as early in the pipeline as it can go."""
        return change(self)


@pickled_as("Map")
@dataclasses.dataclass(frozen=True, eq=False)
class Map(Stage):
    """A function of each item. A repeatable one is put off until the items have been chosen."""

    source: Stage
    function: ItemFunction

    def types(self) -> list[Type]:
        return self.function.result_types(self.source.types())

    def next(self, machine: Machine, state: State) -> list[Leaf]:
        return self.function(self.source.next(machine, state))

    def rearranged(self, change: Callable[[Stage], Stage]) -> Stage:
        return Map(self.source.rearranged(change), self.function) if self.function.is_repeatable() else change(self)


@pickled_as("Take")
@dataclasses.dataclass(frozen=True, eq=False)
class Take(Stage):
    """At most `count` items."""

    source: Stage
    count: Number
    counts: ClassVar = ("count",)

    def length(self) -> Number | None:
        length = self.source.length()
        return None if length is None else least(length, self.count)

    def allocate(self, machine: Machine) -> State:
        return State(source=self.source.allocate(machine), taken=machine.number())

    def open(self, machine: Machine, state: State) -> None:
        self.source.open(machine, state.source)
        state.taken.value = 0

    def poll(self, machine: Machine, state: State) -> Flag:
        return machine.when(state.taken.value < self.count, lambda: self.source.poll(machine, state.source))

    def next(self, machine: Machine, state: State) -> list[Leaf]:
        state.taken.value += 1
        return self.source.next(machine, state.source)

    def take(self, count: Number) -> Stage:
        return Take(self.source, least(self.count, count))


@pickled_as("Skip")
@dataclasses.dataclass(frozen=True, eq=False)
class Skip(Stage):
    """What is left once `count` items have been read and dropped."""

    source: Stage
    count: Number
    counts: ClassVar = ("count",)

    def length(self) -> Number | None:
        length = self.source.length()
        return None if length is None else after_skipping(length, self.count)

    def open(self, machine: Machine, state: State) -> None:
        def drop() -> Flag:
            self.source.next(machine, state)
            dropped.value += 1
            return dropped.value < self.count

        self.source.open(machine, state)
        with machine.scratch():
            dropped = machine.number()
            machine.repeat(self.count > 0, lambda: machine.when(self.source.poll(machine, state), drop))


def after_skipping(length: Number, skip: Number) -> Number:
    """How many items are left."""
    return where(length >= HUGE, ENDLESS, greatest(length - skip, 0))
