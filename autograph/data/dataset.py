"""`tf.data.Dataset`: the checks of users' arguments, and the choice of stages."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from autograph.data import conversions, python_fallback
from autograph.data.batching import PaddedBatches, WholeBatches, batched
from autograph.data.combining import Concatenation, FlatMap, zipped
from autograph.data.functions import Lookup, TracedFunction
from autograph.data.host_sources import Generated
from autograph.data.iterators import EagerIterator, Iterator, NumpyIterator, TracedIterator
from autograph.data.numbers import ENDLESS, HUGE, Leaf, Number, greatest, least, tensor, where
from autograph.data.ordering import Filter, Repeat, Shuffle, fresh_seed
from autograph.data.parts import Decomposition, Pipeline
from autograph.data.passes import PassCursor, cached
from autograph.data.ranges import Range
from autograph.data.reducing import reduced
from autograph.data.registers import FLAG, NUMBER, CellRegister
from autograph.data.stage import Map, Stage
from autograph.data.state_pool import PooledState
from autograph.data.structure import Structure
from autograph.data.user_functions import trace_function
from autograph.runtime import dtypes, shapes
from autograph.runtime.errors import ShapeError
from autograph.runtime.graph import Type
from autograph.tracing import arrays, context
from autograph.tracing.arrays import one_size
from autograph.tracing.errors import STAGING_ERRORS
from autograph.tracing.operands import as_tensor, static
from autograph.tracing.staging.cursors import Cursor
from autograph.tracing.tensor import Tensor
from autograph.tracing.weak import weak

AUTOTUNE = -1
INFINITE_CARDINALITY = -1
UNKNOWN_CARDINALITY = -2

_ONE_TENSOR = Structure(0)


class Dataset(Pipeline):
    """An immutable sequence of items, each a tensor or tuples and dicts of them. Make one with a static method.

    In a decorated function, `for item in dataset` is a loop in the graph.
    """

    def __init__(self, stage: Stage, structure: Structure) -> None:
        if not isinstance(stage, Stage):
            raise TypeError("Make a Dataset with from_tensor_slices, from_tensors, from_generator, range or zip.")
        self._stage, self._structure = stage, structure

    @staticmethod
    def from_tensor_slices(tensors: Any, name: str | None = None) -> Dataset:
        """The rows of some tensors, which must be equally many."""
        structure, leaves = conversions.flattened(tensors, "the argument of from_tensor_slices")
        for leaf in leaves:
            shapes.require_rank(leaf._shape, "each tensor to slice", 1)
        count, *others = [arrays.dimension(leaf, 0) for leaf in leaves]
        for other in others:
            if type(count) is type(other) is int and count != other:
                raise ShapeError(f"the tensors to slice must be equally long, but have {count} and {other} rows")
            arrays.require(count == other, "the tensors to slice have {} and {} rows", count, other)
        return Dataset(Map(Range(count), Lookup(tuple(leaves), (0,) * len(leaves))), structure)

    @staticmethod
    def from_tensors(tensors: Any, name: str | None = None) -> Dataset:
        """One item."""
        structure, leaves = conversions.flattened(tensors, "the argument of from_tensors")
        return Dataset.from_tensor_slices(structure.pack([leaf[None] for leaf in leaves]))

    @staticmethod
    def from_generator(
        generator: Callable[..., Any],
        output_types: Any = None,
        output_shapes: Any = None,
        args: Sequence[Any] | None = None,
        output_signature: Any = None,
        name: str | None = None,
    ) -> Dataset:
        """What `generator(*args)` yields. It is called for each pass, with NumPy values, and runs in Python."""
        structure, types = conversions.generator_types(output_types, output_shapes, output_signature)
        arguments = [as_tensor(argument) for argument in (() if args is None else args)]
        return Dataset(
            Generated.of(conversions.checked_items(generator, structure, types), types, arguments), structure
        )

    @staticmethod
    def range(*args: Any, output_type: Any = dtypes.int64, name: str | None = None) -> Dataset:
        """Integers, as Python's `range` gives them."""
        if not 1 <= len(args) <= 3:
            raise ValueError(f"Dataset.range takes one to three bounds, not {len(args)}")
        bounds = [one_size(bound, "bounds of a range") for bound in args]
        start, stop, step = [0, *bounds, 1] if len(bounds) == 1 else [*bounds, 1][:3]
        arrays.require(step != 0, "the step of a range must not be zero")
        count = least(greatest(-((start - stop) // where(step != 0, step, 1)), 0), ENDLESS)
        stage: Stage = Range(count, (start,), (step,))
        if (dtype := dtypes.as_dtype(output_type)) is not dtypes.int64:
            stage = Map(stage, TracedFunction.of(lambda item: [arrays.cast(item[0], dtype)], [NUMBER]))
        return Dataset(stage, _ONE_TENSOR)

    @staticmethod
    def zip(*args: Any, datasets: Any = None, name: str | None = None) -> Dataset:
        """An item from each of several datasets, or of tuples and dicts of them, until one ends."""
        if bool(args) == (datasets is not None):
            raise TypeError("Dataset.zip takes its datasets either by position or as `datasets`")
        nested = datasets if not args else args[0] if len(args) == 1 else args
        outline = Structure(nested)
        sources = [_require_dataset(leaf, "each argument of zip") for leaf in outline.unpack(nested) or [nested]]
        structure = Structure(outline.pack([source.element_spec for source in sources]))
        return Dataset(zipped([source._stage for source in sources]), structure)

    @property
    def element_spec(self) -> Any:
        """A TensorSpec for each tensor of an item."""
        return self._structure.specs(self._stage.types())

    def map(
        self,
        map_func: Callable[..., Any],
        num_parallel_calls: Any = None,
        deterministic: Any = None,
        synchronous: Any = None,
        use_unbounded_threadpool: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """A function of each item. It is converted and traced once, now. A tuple is spread over its arguments."""

        def as_item(result: Any) -> Any:
            return tuple(result) if type(result) is list else result

        def flatten(result: Any) -> tuple[Structure, list[Tensor]]:
            return conversions.flattened(as_item(result), "the result of map_func")

        if staged := self._staged(map_func, "map_func", flatten):
            return Dataset(Map(self._stage, staged[0]), staged[1])
        return self._derived(lambda *item: [as_item(map_func(*item))], self._stage.length())

    def filter(self, predicate: Callable[..., Any], name: str | None = None) -> Dataset:
        """The items for which a function, traced as for `map`, gives true."""

        def as_flag(result: Any) -> Tensor:
            holds = as_tensor(result)
            if holds.dtype is not FLAG.dtype or not shapes.compatible(holds._shape, ()):
                raise ValueError(f"the predicate must give a bool scalar, not {Type(holds.dtype, holds._shape)}")
            return arrays.ensure_shape(holds, ())

        if staged := self._staged(predicate, "predicate", lambda result: (None, [as_flag(result)])):
            return Dataset(Filter(self._stage, staged[0]), self._structure)
        stage = python_fallback.filtered(self._stage, lambda item: as_flag(predicate(*self._structure.arguments(item))))
        return Dataset(stage, self._structure)

    def flat_map(self, map_func: Callable[..., Any], name: str | None = None) -> Dataset:
        """The items of the dataset that a function, traced as for `map`, gives for each item."""
        return self._flat_map(map_func, each_length=None)

    def _flat_map(self, map_func: Callable[..., Any], each_length: int | None) -> Dataset:
        def flatten(result: Any) -> tuple[Any, Sequence[Leaf]]:
            inner = _require_dataset(result, "the result of map_func")
            parts = Decomposition(inner._stage)
            return (inner, parts.layout, tuple(inner._stage.types())), parts.leaves

        if not (staged := self._staged(map_func, "map_func", flatten)):
            return self._derived(lambda *item: _require_dataset(map_func(*item), "the result of map_func"), None)
        function, (inner, layout, types) = staged
        stage = FlatMap(self._stage, function, layout, types, each_length, inner._stage.is_repeatable())
        return Dataset(stage, inner._structure)

    def unbatch(self, name: str | None = None) -> Dataset:
        """The rows of each item."""
        lengths = {shape[0] for _, shape in self._stage.types() if shape} - {None}
        spreads = type(self.element_spec) is tuple
        return self._flat_map(
            lambda *item: Dataset.from_tensor_slices(item if spreads else item[0]), lengths.pop() if lengths else None
        )

    def batch(
        self,
        batch_size: Any,
        drop_remainder: Any = False,
        num_parallel_calls: Any = None,
        deterministic: Any = None,
        name: str | None = None,
    ) -> Dataset:
        """Items stacked along a new first axis. The last batch may be short, unless `drop_remainder` drops it."""
        size, whole = _positive(batch_size, "batch size"), bool(static(drop_remainder, "drop_remainder"))
        return Dataset(batched(self._stage, size, whole), self._structure)

    def padded_batch(
        self,
        batch_size: Any,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: Any = False,
        name: str | None = None,
    ) -> Dataset:
        """`batch` for items of different shapes. A padded size of None or -1 means the largest in the batch."""
        size, types = _positive(batch_size, "batch size"), self._stage.types()
        targets = conversions.padding_targets(padded_shapes, self._structure, types)
        fillings = conversions.padding_fillings(padding_values, self._structure, types)
        batches = PaddedBatches(self._stage, size, targets, fillings)
        if static(drop_remainder, "drop_remainder"):
            return Dataset(WholeBatches(batches, size if type(size) is int else None), self._structure)
        return Dataset(batches, self._structure)

    def shuffle(
        self, buffer_size: Any, seed: Any = None, reshuffle_each_iteration: Any = True, name: str | None = None
    ) -> Dataset:
        """Each item is drawn at random from the next `buffer_size`. Each pass has a new order, unless that is off."""
        size = one_size(buffer_size, "buffer size")
        size = _positive(where(size == UNKNOWN_CARDINALITY, ENDLESS, size), "buffer size")
        seed = None if seed is None else one_size(seed, "seed")
        passes, is_seed_drawn = None, False
        if reshuffle_each_iteration is not None and not static(reshuffle_each_iteration, "reshuffle_each_iteration"):
            is_seed_drawn = seed is None and not context.is_tracing()  # In a `flat_map`, each item draws its own.
            seed = fresh_seed() if seed is None else seed
        elif seed is not None:
            passes = PooledState.new([NUMBER])
            CellRegister(*passes.cells).value = 0
        return self._rearranged(lambda source: Shuffle(source, size, seed, passes, is_seed_drawn))

    def repeat(self, count: Any = None, name: str | None = None) -> Dataset:
        """`count` passes, or endless ones if it is None or negative."""
        passes = _count_or_all(-1 if count is None else count)
        return self._rearranged(lambda source: Repeat(source, passes))

    def take(self, count: Any, name: str | None = None) -> Dataset:
        """At most `count` items, or all if it is negative."""
        limit = _count_or_all(count)
        return self._rearranged(lambda source: source.take(limit))

    def skip(self, count: Any, name: str | None = None) -> Dataset:
        """All but the first `count` items, or none if it is negative."""
        dropped = _count_or_all(count)
        rest = self._rearranged(lambda source: source.skip(where(dropped < HUGE, dropped, 0)))
        return rest if (dropped < HUGE) is True else rest.take(where(dropped < HUGE, -1, 0))

    def shard(self, num_shards: int, index: int, name: str | None = None) -> Dataset:
        """Every `num_shards`th item, from the one at `index` on."""
        if not 0 <= index < num_shards:
            raise ValueError(f"the index of a shard must be from 0 to {num_shards - 1}, not {index}")
        chosen = self.enumerate().filter(lambda position, _: position % num_shards == index)
        return self if num_shards == 1 else chosen.map(lambda _, item: item)

    def enumerate(self, start: Any = 0, name: str | None = None) -> Dataset:
        """Pairs of an int64 position and an item."""
        return Dataset.zip(Dataset(Range(ENDLESS, (one_size(start, "start"),)), _ONE_TENSOR), self)

    def concatenate(self, dataset: Dataset, name: str | None = None) -> Dataset:
        """These items, and then those of another dataset of the same structure and dtypes."""
        other = _require_dataset(dataset, "the argument of concatenate")
        mine, theirs = ([kind.dtype for kind in side._stage.types()] for side in (self, other))
        if self._structure != other._structure or mine != theirs:
            raise TypeError(f"items of {other.element_spec} cannot follow items of {self.element_spec}")
        return Dataset(Concatenation(self._stage, other._stage), self._structure)

    def cache(self, filename: str = "", name: str | None = None) -> Dataset:
        """Every pass gives the items of the first complete one, which are kept in memory whatever `filename` is."""
        return self._rearranged(cached)

    def prefetch(self, buffer_size: Any, name: str | None = None) -> Dataset:
        """The same items. In a graph, the pipeline is part of the loop that uses it, so there is nothing to overlap."""
        return self

    def apply(self, transformation_func: Callable[[Dataset], Dataset]) -> Dataset:
        """`transformation_func(self)`."""
        return _require_dataset(transformation_func(self), "the result of transformation_func")

    def reduce(self, initial_state: Any, reduce_func: Callable[[Any, Any], Any], name: str | None = None) -> Any:
        """The state after `state = reduce_func(state, item)` for each item. The function is traced as for `map`."""
        return reduced(self._stage, self._structure, initial_state, reduce_func)

    def cardinality(self) -> Tensor:
        """The number of items as an int64 scalar, or else INFINITE_CARDINALITY or UNKNOWN_CARDINALITY."""
        length = self._stage.length()
        return tensor(UNKNOWN_CARDINALITY if length is None else where(length >= HUGE, INFINITE_CARDINALITY, length))

    def as_numpy_iterator(self) -> NumpyIterator:
        """An iterator whose items hold NumPy values."""
        if context.is_tracing():
            raise RuntimeError("as_numpy_iterator cannot be used while tracing. Fix: loop over the dataset itself.")
        return NumpyIterator(self._stage, self._structure)

    def __iter__(self) -> Iterator:
        return (TracedIterator if context.is_tracing() else EagerIterator)(self._stage, self._structure)

    def __len__(self) -> Any:
        length = self._stage.length()
        if length is None or (length >= HUGE) is True:
            raise TypeError("The dataset length is unknown." if length is None else "The dataset is infinite.")
        arrays.require(length < HUGE, "the dataset is infinite")
        return length if type(length) is int else weak(length)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<Dataset element_spec={self.element_spec}>"

    def __getstate__(self) -> dict[str, Any]:
        return _without_cache(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(_without_cache(state))  # A pickle of 0.1.0 may have it.

    def _staged(self, function: Any, role: str, flatten: Callable[[Any], Any]) -> tuple[TracedFunction, Any] | None:
        """A function of an item as a graph, with what `flatten` says of its result. None if Python is to run it."""
        try:
            return trace_function(function, role, self._stage.types(), self._structure.arguments, flatten)
        except STAGING_ERRORS as error:
            python_fallback.announce(function, error)
        return None

    def _derived(self, produce: Callable[..., Iterable[Any]], count: Number | None) -> Dataset:
        return Dataset(*python_fallback.derived(self._stage, self._structure, produce, count))

    def _rearranged(self, change: Callable[[Stage], Stage]) -> Dataset:
        return Dataset(self._stage.rearranged(change), self._structure)

    def _cursor(self) -> Cursor:
        return PassCursor(self._stage, self._structure)

    def _part(self) -> Stage:
        """The stages, in a layout that any `take` of them also has."""
        return self._stage.rearranged(lambda source: source.limited())

    @classmethod
    def _of_part(cls, part: Stage, structure: Structure) -> Dataset:
        return Dataset(part, structure)


def _without_cache(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if name != "_parts"}


def _require_dataset(value: Any, role: str) -> Dataset:
    if not isinstance(value, Dataset):
        raise TypeError(f"{role} must be a Dataset, not {value!r:.80}")
    return value


def _positive(value: Any, role: str) -> Number:
    count = one_size(value, role)
    arrays.require(count > 0, f"the {role} must be greater than zero, but is {{}}", count)
    return least(greatest(count, 1), ENDLESS)


def _count_or_all(value: Any) -> Number:
    count = one_size(value, "count")
    return where((count < 0) | (count >= HUGE), ENDLESS, count)
