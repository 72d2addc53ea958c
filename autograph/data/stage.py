"""Stage, the base class of a pipeline's steps, and the stages that any other may be wrapped in: Map, Take and Skip."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from types import SimpleNamespace as State
from typing import ClassVar

from autograph.data.executors import Executor
from autograph.data.functions import ItemFunction
from autograph.data.numbers import ENDLESS, HUGE, Flag, Leaf, Number, greatest, least, where
from autograph.data.parts import Part
from autograph.runtime.graph import Type
from autograph.runtime.pickling import pickled_as


class Stage(Part):
    """An immutable stream of items, each a list of leaves. A pass over it keeps its state in an executor.

    The defaults are those of a stage that hands on what its `source` gives.
    """

    source: Stage

    def types(self) -> list[Type]:
        """The types of an item's leaves."""
        return self.source.types()

    def length(self) -> Number | None:
        """How many items there are: HUGE or more if they never end, and None if only a pass can tell."""
        return self.source.length()

    def allocate(self, executor: Executor) -> State:
        """The registers and buffers for one pass at a time."""
        return self.source.allocate(executor)

    def open(self, executor: Executor, state: State) -> None:
        """Begin a pass."""
        self.source.open(executor, state)

    def poll(self, executor: Executor, state: State) -> Flag:
        """Whether there is another item. Asking again changes nothing."""
        return self.source.poll(executor, state)

    def next(self, executor: Executor, state: State) -> list[Leaf]:
        """The item that `poll` promised."""
        return self.source.next(executor, state)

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

    def next(self, executor: Executor, state: State) -> list[Leaf]:
        return self.function(self.source.next(executor, state))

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

    def allocate(self, executor: Executor) -> State:
        return State(source=self.source.allocate(executor), taken=executor.number())

    def open(self, executor: Executor, state: State) -> None:
        self.source.open(executor, state.source)
        state.taken.value = 0

    def poll(self, executor: Executor, state: State) -> Flag:
        return executor.when(state.taken.value < self.count, lambda: self.source.poll(executor, state.source))

    def next(self, executor: Executor, state: State) -> list[Leaf]:
        state.taken.value += 1
        return self.source.next(executor, state.source)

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

    def open(self, executor: Executor, state: State) -> None:
        def drop() -> Flag:
            self.source.next(executor, state)
            dropped.value += 1
            return dropped.value < self.count

        self.source.open(executor, state)
        with executor.scratch():
            dropped = executor.number()
            executor.loop(self.count > 0, lambda: executor.when(self.source.poll(executor, state), drop))


def after_skipping(length: Number, skip: Number) -> Number:
    """How many items are left."""
    return where(length >= HUGE, ENDLESS, greatest(length - skip, 0))
