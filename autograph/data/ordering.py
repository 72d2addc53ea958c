"""Stages that choose which items come, and in what order."""

from __future__ import annotations

import dataclasses
from types import SimpleNamespace as State
from typing import ClassVar

from autograph.api.random import uniform
from autograph.data.functions import Traced
from autograph.data.leases import Lease
from autograph.data.machines import Counter, Machine
from autograph.data.numbers import ENDLESS, HUGE, Flag, Leaf, Number, least, negated, product, random_bits, where
from autograph.data.registers import CellRegister, load, plain, store
from autograph.data.stage import Stage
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

    def allocate(self, machine: Machine) -> State:
        source = self.source.allocate(machine)
        return State(source=source, left=machine.number(), found=machine.flag(), fruitful=machine.flag())

    def open(self, machine: Machine, state: State) -> None:
        state.left.value, state.found.value = self.count, False
        self._begin_pass(machine, state)

    def _begin_pass(self, machine: Machine, state: State) -> None:
        self.source.open(machine, state.source)
        state.fruitful.value = False

    def poll(self, machine: Machine, state: State) -> Flag:
        def begin_another() -> Flag:
            state.left.value -= 1
            self._begin_pass(machine, state)
            return True

        def attempt() -> Flag:
            state.found.value = found = self.source.poll(machine, state.source)
            left = state.left.value
            return machine.when(negated(found) & (left > 1) & (state.fruitful.value | (left < HUGE)), begin_another)

        machine.repeat(self.count > 0, attempt)
        return state.found.value

    def next(self, machine: Machine, state: State) -> list[Leaf]:
        state.fruitful.value = True
        return self.source.next(machine, state.source)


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
    passes: Lease | None
    is_seed_drawn: bool = False
    counts: ClassVar = ("size", "seed")

    def is_repeatable(self) -> bool:
        return self.seed is not None and self.passes is None and self.source.is_repeatable()

    def allocate(self, machine: Machine) -> State:
        source, items = self.source.allocate(machine), machine.buffer(self.types())
        items.capacity = self._capacity
        state = State(source=source, items=items, held=machine.number(), key=machine.number(), drawn=machine.number())
        if self.passes is not None:
            machine.counters.append(Counter(self.passes, self.seed, state.key))
        return state

    def _capacity(self) -> Number:
        length = self.source.length()
        return self.size if length is None else least(self.size, length)

    def open(self, machine: Machine, state: State) -> None:
        key = self._key(machine, state.key.value)
        self.source.open(machine, state.source)
        state.held.value, state.key.value, state.drawn.value = 0, key, 0

    def _key(self, machine: Machine, last: Number) -> Number:
        """The key of a new pass. That of the last is 0 if this is the first."""
        if self.seed is None:
            return machine.either(last == 0, lambda: [fresh_seed()], lambda: [random_bits(last, ENDLESS)])[0]
        if self.passes is None:
            return where(last == 0, self.seed, last) if self.is_seed_drawn else self.seed
        passes = CellRegister(*self.passes.cells)
        key = random_bits(self.seed, passes.value)
        passes.value += 1
        return key

    def poll(self, machine: Machine, state: State) -> Flag:
        def hold() -> Flag:
            held = state.held.value
            state.items.put(held, self.source.next(machine, state.source))
            state.held.value = held + 1
            return held + 1 < self.size

        machine.repeat(
            state.held.value < self.size, lambda: machine.when(self.source.poll(machine, state.source), hold)
        )
        return state.held.value > 0

    def next(self, machine: Machine, state: State) -> list[Leaf]:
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
    predicate: Traced

    def length(self) -> None:
        return None

    def allocate(self, machine: Machine) -> State:
        item = [machine.register(kind) for kind in self.types()]
        return State(source=self.source.allocate(machine), ready=machine.flag(), item=item)

    def open(self, machine: Machine, state: State) -> None:
        self.source.open(machine, state.source)
        state.ready.value = False

    def poll(self, machine: Machine, state: State) -> Flag:
        def is_rejected() -> Flag:
            item = self.source.next(machine, state.source)
            store(state.item, item)
            state.ready.value = holds = plain(*self.predicate(item))
            return negated(holds)

        go = negated(state.ready.value)
        machine.repeat(go, lambda: machine.when(self.source.poll(machine, state.source), is_rejected))
        return state.ready.value

    def next(self, machine: Machine, state: State) -> list[Leaf]:
        state.ready.value = False
        return load(state.item)
