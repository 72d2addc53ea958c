"""Stages that stack items."""

from __future__ import annotations

import dataclasses
from types import SimpleNamespace as State
from typing import ClassVar

from autograph.data.buffers import Buffer
from autograph.data.executors import Executor
from autograph.data.numbers import ENDLESS, Flag, Leaf, Number, negated, tensor, where
from autograph.data.ranges import Range, RangeBatches, count_batches
from autograph.data.registers import load, store
from autograph.data.stage import Map, Stage
from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.graph import Type
from autograph.runtime.pickling import pickled_as
from autograph.runtime.shapes import Dimensions
from autograph.tracing import arithmetic, arrays
from autograph.tracing.dispatch import apply
from autograph.tracing.tensor import Tensor


def batched(source: Stage, size: Number, whole: bool) -> Stage:
    """Batches of a stage, made as early in the pipeline as they can be: best of all, of positions."""
    static_size = size if whole and type(size) is int else None
    if isinstance(source, Range):
        count = where(whole and source.count < ENDLESS, source.count // size * size, source.count)
        return RangeBatches(dataclasses.replace(source, count=count), size, static_size)
    if isinstance(source, Map) and source.function.is_repeatable():
        operands = source.source.types()
        if operands and all(shapes.is_static(kind.shape) for kind in operands):
            batches = batched(source.source, size, whole)
            return Map(batches, source.function.batched(batches.types()))
    return WholeBatches(Batches(source, size), static_size) if whole else Batches(source, size)


@pickled_as("Batches")
@dataclasses.dataclass(frozen=True, eq=False)
class Batches(Stage):
    """Items stacked `size` at a time. The last batch may be short."""

    source: Stage
    size: Number
    counts: ClassVar = ("size",)

    def types(self) -> list[Type]:
        return [Type(dtype, None if shape is None else (None, *shape)) for dtype, shape in self.source.types()]

    def length(self) -> Number | None:
        length = self.source.length()
        return None if length is None else count_batches(length, self.size, whole=False)

    def next(self, executor: Executor, state: State) -> list[Leaf]:
        with executor.scratch():
            items = executor.buffer(self.source.types(), ragged=False)
            self.collect(executor, state, items)
            return list(items.stack())

    def collect(self, executor: Executor, state: State, items: Buffer) -> Number:
        """Put one batch's items in a buffer, and count them."""
        count = executor.number()

        def add_one() -> Flag:
            items.put(count.value, self.source.next(executor, state))
            count.value += 1
            return executor.when(count.value < self.size, lambda: self.source.poll(executor, state))

        executor.loop(True, add_one)
        return count.value


@pickled_as("PaddedBatches")
@dataclasses.dataclass(frozen=True, eq=False)
class PaddedBatches(Batches):
    """Items padded at the end of each axis: to a size of `targets`, or where that is None to the batch's largest."""

    targets: tuple[Dimensions, ...]
    fillings: tuple[Tensor, ...]

    def types(self) -> list[Type]:
        return [Type(filling.dtype, (None, *target)) for filling, target in zip(self.fillings, self.targets)]

    def next(self, executor: Executor, state: State) -> list[Leaf]:
        with executor.scratch():
            items = executor.buffer(self.source.types())
            count, position = self.collect(executor, state, items), executor.number()
            sizes = [executor.register(Type(dtypes.int64, (len(target),))) for target in self.targets]
            padded = executor.buffer([Type(x.dtype, t) for x, t in zip(self.fillings, self.targets)], ragged=False)

            def item() -> list[Tensor]:
                pairs = zip(items.get(position.value), self.targets)
                leaves = [arrays.ensure_shape(tensor(leaf), [None] * len(target)) for leaf, target in pairs]
                position.value += 1
                return leaves

            def measure() -> Flag:
                store(sizes, [arithmetic.maximum(a, arrays.shape(b)) for a, b in zip(load(sizes), item())])
                return position.value < count

            def pad() -> Flag:
                padded.put(position.value, list(map(_padded, item(), load(sizes), self.targets, self.fillings)))
                return position.value < count

            executor.loop(True, measure)
            position.value = 0
            executor.loop(True, pad)
            return list(padded.stack())


def _padded(leaf: Tensor, largest: Tensor, target: Dimensions, filling: Tensor) -> Tensor:
    if not target:
        return leaf
    sizes = arrays.integers([largest[axis] if size is None else size for axis, size in enumerate(target)])
    after = sizes - arrays.shape(leaf)
    fits = arrays.reduce(ops.reduce_all, after >= 0)
    arrays.require(fits, "an item of shape {} is larger than the padded shape {}", arrays.shape(leaf), sizes)
    return arrays.ensure_shape(apply(ops.pad, leaf, arrays.stack([after * 0, after], axis=1), filling), target)


@pickled_as("WholeBatches")
@dataclasses.dataclass(frozen=True, eq=False)
class WholeBatches(Stage):
    """Batches without a short one at the end."""

    source: Batches
    static_size: int | None

    def types(self) -> list[Type]:
        return [Type(dtype, shape and (self.static_size, *shape[1:])) for dtype, shape in self.source.types()]

    def length(self) -> Number | None:
        length = self.source.source.length()
        return None if length is None else count_batches(length, self.source.size, whole=True)

    def allocate(self, executor: Executor) -> State:
        batch = [executor.register(kind) for kind in self.types()]
        return State(source=self.source.allocate(executor), ready=executor.flag(), batch=batch)

    def open(self, executor: Executor, state: State) -> None:
        self.source.open(executor, state.source)
        state.ready.value = False

    def poll(self, executor: Executor, state: State) -> Flag:
        def fetch() -> None:
            batch = self.source.next(executor, state.source)
            state.ready.value = whole = arrays.dimension(batch[0], 0) == self.source.size
            shaped = (arrays.ensure_shape(leaf, kind.shape) for leaf, kind in zip(batch, self.types()))
            executor.when(whole, lambda: store(state.batch, list(shaped)))

        more = executor.when(negated(state.ready.value), lambda: self.source.poll(executor, state.source))
        executor.when(more, fetch)
        return state.ready.value

    def next(self, executor: Executor, state: State) -> list[Leaf]:
        state.ready.value = False
        return load(state.batch)
