"""Stages that count. They also slice tensors: the positions are counted, and then looked up."""

from __future__ import annotations

import dataclasses
from types import SimpleNamespace as State
from typing import ClassVar

import numpy as np

from autograph.data.executors import Executor
from autograph.data.numbers import ENDLESS, HUGE, Flag, Leaf, Number, least, product, where
from autograph.data.registers import NUMBER
from autograph.data.stage import Stage, after_skipping
from autograph.runtime.graph import Type
from autograph.runtime.pickling import pickled_as
from autograph.tracing import arrays
from autograph.tracing.context import is_tracing
from autograph.tracing.tensor import EagerTensor


@pickled_as("Range")
@dataclasses.dataclass(frozen=True, eq=False)
class Range(Stage):
    """`count` items, with an arithmetic progression for each leaf."""

    count: Number
    starts: tuple[Number, ...] = (0,)
    steps: tuple[Number, ...] = (1,)
    counts: ClassVar = ("count", "starts", "steps")

    def types(self) -> list[Type]:
        return [NUMBER] * len(self.starts)

    def length(self) -> Number:
        return self.count

    def allocate(self, executor: Executor) -> State:
        return State(position=executor.number())

    def open(self, executor: Executor, state: State) -> None:
        state.position.value = 0

    def poll(self, executor: Executor, state: State) -> Flag:
        return state.position.value < self.count

    def next(self, executor: Executor, state: State) -> list[Leaf]:
        position = state.position.value
        state.position.value = position + 1
        return self.at(position)

    def at(self, positions: Leaf) -> list[Leaf]:
        """The item at a position, or the batch at several."""
        return [start + positions * step for start, step in zip(self.starts, self.steps)]

    def take(self, count: Number) -> Range:
        return dataclasses.replace(self, count=least(self.count, count))

    def skip(self, count: Number) -> Range:
        return Range(after_skipping(self.count, count), tuple(self.at(least(count, self.count))), self.steps)


@pickled_as("RangeBatches")
@dataclasses.dataclass(frozen=True, eq=False)
class RangeBatches(Stage):
    """Batches of a range, each made at once. If they all have one size, `static_size` may say so."""

    source: Range
    size: Number
    static_size: int | None
    counts: ClassVar = ("size",)

    def types(self) -> list[Type]:
        return [Type(NUMBER.dtype, (self.static_size,))] * len(self.source.starts)

    def length(self) -> Number:
        return count_batches(self.source.count, self.size, whole=False)

    def next(self, executor: Executor, state: State) -> list[Leaf]:
        first = state.position.value
        size = self.static_size or least(self.size, self.source.count - first)
        state.position.value = first + size
        if is_tracing():
            return self.source.at(first + arrays.arange(size))
        return [EagerTensor(array) for array in self.source.at(np.arange(first, first + size))]

    def take(self, count: Number) -> Stage:
        return dataclasses.replace(self, source=self.source.take(product(count, self.size)))

    def skip(self, count: Number) -> Stage:
        return dataclasses.replace(self, source=self.source.skip(product(count, self.size)))


def count_batches(length: Number, size: Number, whole: bool) -> Number:
    """How many batches some items make, if the last must be whole or if it need not."""
    return where(length >= HUGE, ENDLESS, length // size if whole else -(-length // size))
