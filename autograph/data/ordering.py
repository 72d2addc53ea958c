"""Stages that choose which items come, and in what order."""

from __future__ import annotations

import dataclasses
from types import SimpleNamespace as State
from typing import ClassVar

from autograph.api.random import uniform
from autograph.data.executors import Counter, Executor
from autograph.data.functions import TracedFunction
from autograph.data.numbers import ENDLESS, HUGE, Flag, Leaf, Number, least, negated, product, random_bits, where
from autograph.data.registers import CellRegister, load, plain, store
from autograph.data.stage import Stage
from autograph.data.state_pool import PooledState
from autograph.runtime import dtypes
from autograph.runtime.pickling import pickled_as


@pickled_as("Repeat")
@dataclasses.dataclass(frozen=True, eq=False)
class Repeat(Stage):
    """`count` passes. If they are endless, an empty one ends them."""

    source: Stage
    count: Number
    counts: ClassVar = ("count",)

    def length(self) -> Number | None:
        length = self.source.length()
        if length is None:
            return self.count if type(self.count) is int and self.count in (0, ENDLESS) else None
        return product(length, self.count)

    def allocate(self, executor: Executor) -> State:
        source = self.source.allocate(executor)
        return State(source=source, left=executor.number(), found=executor.flag(), gave_items=executor.flag())

    def open(self, executor: Executor, state: State) -> None:
        state.left.value, state.found.value = self.count, False
        self._begin_pass(executor, state)

    def _begin_pass(self, executor: Executor, state: State) -> None:
        self.source.open(executor, state.source)
        state.gave_items.value = False

    def poll(self, executor: Executor, state: State) -> Flag:
        def begin_another() -> Flag:
            state.left.value -= 1
            self._begin_pass(executor, state)
            return True

        def attempt() -> Flag:
            state.found.value = found = self.source.poll(executor, state.source)
            left = state.left.value
            return executor.when(negated(found) & (left > 1) & (state.gave_items.value | (left < HUGE)), begin_another)

        executor.loop(self.count > 0, attempt)
        return state.found.value

    def next(self, executor: Executor, state: State) -> list[Leaf]:
        state.gave_items.value = True
        return self.source.next(executor, state.source)


def fresh_seed() -> Number:
    """A seed from the global generator."""
    return plain(uniform([], 0, ENDLESS, dtypes.int64))


@pickled_as("Shuffle")
@dataclasses.dataclass(frozen=True, eq=False)
class Shuffle(Stage):
    """Each item is drawn from a buffer of the next `size`.

    A pass's order follows from its key. With a seed, each pass has the same, unless `passes` is there to count them.
    What came from the global generator is drawn once, and from then on is in the key, which a checkpoint holds.
    """

    source: Stage
    size: Number
    seed: Number | None
    passes: PooledState | None
    is_seed_drawn: bool = False
    counts: ClassVar = ("size", "seed")

    def is_repeatable(self) -> bool:
        return self.seed is not None and self.passes is None and self.source.is_repeatable()

    def allocate(self, executor: Executor) -> State:
        source, items = self.source.allocate(executor), executor.buffer(self.types())
        items.capacity = self._capacity
        state = State(
            source=source, items=items, held=executor.number(), key=executor.number(), drawn=executor.number()
        )
        if self.passes is not None:
            executor.counters.append(Counter(self.passes, self.seed, state.key))
        return state

    def _capacity(self) -> Number:
        length = self.source.length()
        return self.size if length is None else least(self.size, length)

    def open(self, executor: Executor, state: State) -> None:
        key = self._key(executor, state.key.value)
        self.source.open(executor, state.source)
        state.held.value, state.key.value, state.drawn.value = 0, key, 0

    def _key(self, executor: Executor, last: Number) -> Number:
        """The key of a new pass. That of the last is 0 if this is the first."""
        if self.seed is None:
            return executor.branch(last == 0, lambda: [fresh_seed()], lambda: [random_bits(last, ENDLESS)])[0]
        if self.passes is None:
            return where(last == 0, self.seed, last) if self.is_seed_drawn else self.seed
        passes = CellRegister(*self.passes.cells)
        key = random_bits(self.seed, passes.value)
        passes.value += 1
        return key

    def poll(self, executor: Executor, state: State) -> Flag:
        def hold() -> Flag:
            held = state.held.value
            state.items.put(held, self.source.next(executor, state.source))
            state.held.value = held + 1
            return held + 1 < self.size

        executor.loop(
            state.held.value < self.size, lambda: executor.when(self.source.poll(executor, state.source), hold)
        )
        return state.held.value > 0

    def next(self, executor: Executor, state: State) -> list[Leaf]:
        held, drawn = state.held.value, state.drawn.value
        position = random_bits(state.key.value, drawn) % held
        item = state.items.get(position)
        state.items.replace(position, state.items.get(held - 1))
        state.held.value, state.drawn.value = held - 1, drawn + 1
        return item


@pickled_as("Filter")
@dataclasses.dataclass(frozen=True, eq=False)
class Filter(Stage):
    """The items for which a function holds."""

    source: Stage
    predicate: TracedFunction

    def length(self) -> None:
        return None

    def allocate(self, executor: Executor) -> State:
        item = [executor.register(kind) for kind in self.types()]
        return State(source=self.source.allocate(executor), ready=executor.flag(), item=item)

    def open(self, executor: Executor, state: State) -> None:
        self.source.open(executor, state.source)
        state.ready.value = False

    def poll(self, executor: Executor, state: State) -> Flag:
        def is_rejected() -> Flag:
            item = self.source.next(executor, state.source)
            store(state.item, item)
            state.ready.value = holds = plain(*self.predicate(item))
            return negated(holds)

        go = negated(state.ready.value)
        executor.loop(go, lambda: executor.when(self.source.poll(executor, state.source), is_rejected))
        return state.ready.value

    def next(self, executor: Executor, state: State) -> list[Leaf]:
        state.ready.value = False
        return load(state.item)
