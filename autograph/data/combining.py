"""Stages that combine several pipelines: Zip, Concatenation and FlatMap."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Hashable, Sequence
from types import SimpleNamespace as State

from autograph.data.executors import Executor
from autograph.data.functions import Lookup, TracedFunction
from autograph.data.numbers import HUGE, Flag, Leaf, Number, least, negated, product, where
from autograph.data.parts import rebuild
from autograph.data.ranges import Range
from autograph.data.registers import load, store
from autograph.data.stage import Map, Stage
from autograph.runtime import shapes
from autograph.runtime.graph import Type
from autograph.runtime.pickling import pickled_as, with_saved_classes


def zipped(sources: Sequence[Stage]) -> Stage:
    """Zip stages. Look-ups stay outermost, and ranges become one, so that a batch is still one gather."""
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

    def allocate(self, executor: Executor) -> State:
        return State(sources=[source.allocate(executor) for source in self.sources])

    def open(self, executor: Executor, state: State) -> None:
        for source, own in zip(self.sources, state.sources):
            source.open(executor, own)

    def poll(self, executor: Executor, state: State) -> Flag:
        found = True
        for source, own in zip(self.sources, state.sources):
            found = executor.when(found, functools.partial(source.poll, executor, own))
        return found

    def next(self, executor: Executor, state: State) -> list[Leaf]:
        return [leaf for source, own in zip(self.sources, state.sources) for leaf in source.next(executor, own)]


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

    def allocate(self, executor: Executor) -> State:
        return State(
            first=self.first.allocate(executor), second=self.second.allocate(executor), in_first=executor.flag()
        )

    def open(self, executor: Executor, state: State) -> None:
        self.first.open(executor, state.first)
        self.second.open(executor, state.second)
        state.in_first.value = True

    def poll(self, executor: Executor, state: State) -> Flag:
        state.in_first.value = found = executor.when(
            state.in_first.value, lambda: self.first.poll(executor, state.first)
        )
        return found | executor.when(negated(found), lambda: self.second.poll(executor, state.second))

    def next(self, executor: Executor, state: State) -> list[Leaf]:
        return executor.branch(
            state.in_first.value,
            lambda: self.first.next(executor, state.first),
            lambda: self.second.next(executor, state.second),
        )


@pickled_as("FlatMap")
@dataclasses.dataclass(frozen=True, eq=False)
class FlatMap(Stage):
    """The items of a pipeline for each item of the source.

    Those pipelines share a layout, and `function` gives their tensors. `each_length` is their length, if it is fixed.
    """

    source: Stage
    function: TracedFunction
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

    def allocate(self, executor: Executor) -> State:
        data = [executor.register(kind) for kind in self.function.result_types(())]
        state = State(source=self.source.allocate(executor), data=data, is_open=executor.flag(), found=executor.flag())
        outer_buffers = len(executor.buffers)
        state.inner = self._inner(state).allocate(executor)
        for buffer in executor.buffers[outer_buffers:]:
            buffer.capacity = None  # It differs from one inner pipeline to the next.
        return state

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"layout": with_saved_classes(self.layout)}

    def _inner(self, state: State) -> Stage:
        return rebuild(self.layout, iter(load(state.data)))

    def open(self, executor: Executor, state: State) -> None:
        self.source.open(executor, state.source)
        state.is_open.value = False

    def poll(self, executor: Executor, state: State) -> Flag:
        def open_another() -> Flag:
            store(state.data, self.function(self.source.next(executor, state.source)))
            self._inner(state).open(executor, state.inner)
            state.is_open.value = True
            return True

        def attempt() -> Flag:
            found = executor.when(state.is_open.value, lambda: self._inner(state).poll(executor, state.inner))
            state.found.value = found
            more = executor.when(negated(found), lambda: self.source.poll(executor, state.source))
            return executor.when(more, open_another)

        executor.loop(True, attempt)
        return state.found.value

    def next(self, executor: Executor, state: State) -> list[Leaf]:
        return self._inner(state).next(executor, state.inner)
