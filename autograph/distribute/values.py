"""Values that differ between replicas, and datasets whose items are such values."""

from __future__ import annotations

import enum
import functools
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from autograph.data.dataset import Dataset
from autograph.data.structure import Structure
from autograph.runtime.pickling import pickled_as
from autograph.tracing import arithmetic, arrays, tree
from autograph.tracing.composite import Composite
from autograph.tracing.operands import as_tensor
from autograph.tracing.specs import TensorSpec
from autograph.tracing.tensor import Tensor


class ReduceOp(enum.Enum):
    """How the values of replicas are combined."""

    SUM = "SUM"
    MEAN = "MEAN"

    @classmethod
    def _missing_(cls, value: object) -> ReduceOp | None:
        return cls.__members__.get(value.upper()) if isinstance(value, str) else None


class PerReplica(Composite):
    """A tensor for each replica, in `values`. In an `element_spec`, a TensorSpec for each."""

    def __init__(self, values: Sequence[Any]) -> None:
        self.values = tuple[Any, ...](value if isinstance(value, TensorSpec) else as_tensor(value) for value in values)

    def _decompose(self) -> tuple[Hashable, list[Tensor]]:
        return len(self.values), list(self.values)

    def _recompose(self, tensors: Sequence[Tensor]) -> PerReplica:
        return PerReplica(tensors)

    def _skeleton(self) -> PerReplica:
        return PerReplica(())

    def _as_tensor(self) -> Tensor:
        raise ValueError(
            "A PerReplica is not one tensor. Fix: pass it to strategy.run, or to strategy.reduce or gather."
        )

    def __repr__(self) -> str:
        return "PerReplica:{\n" + ",\n".join(f"  {rank}: {value}" for rank, value in enumerate(self.values)) + "\n}"


def regroup(values: Sequence[Any]) -> Any:
    """One nest of PerReplicas, from a nest for each replica."""
    return tree.map(lambda *parts: None if parts[0] is None else PerReplica(parts), *values)


def part_of(value: Any, rank: int) -> Any:
    """One replica's view of a nest."""
    return tree.replace(lambda leaf: leaf.values[rank] if isinstance(leaf, PerReplica) else leaf, value)


class ValueContext(NamedTuple):
    """Which replica a value is being made for."""

    replica_id_in_sync_group: int = 0
    num_replicas_in_sync: int = 1


class InputContext(NamedTuple):
    """Which input pipeline a dataset is being made for."""

    num_input_pipelines: int = 1
    input_pipeline_id: int = 0
    num_replicas_in_sync: int = 1

    def get_per_replica_batch_size(self, global_batch_size: int) -> int:
        """A replica's share of a batch, which must divide evenly."""
        if global_batch_size % self.num_replicas_in_sync:
            raise ValueError(f"A batch of {global_batch_size} does not divide among {self.num_replicas_in_sync}.")
        return global_batch_size // self.num_replicas_in_sync


@pickled_as("_Grouped")
class _Grouped(Structure):
    """The structure of an item for each replica, which it packs as one item of PerReplicas.

    So a distributed dataset is an ordinary one, and can be an argument or be looped over in a graph like any other.
    """

    def __init__(self, plain: Structure) -> None:
        vars(self).update(vars(plain))

    def pack(self, leaves: Sequence[Any]) -> Any:
        items = super().pack(leaves)
        return regroup(items) if all(isinstance(leaf, (Tensor, TensorSpec)) for leaf in leaves) else items


def _grouped(dataset: Dataset) -> Dataset:
    return Dataset(dataset._stage, _Grouped(dataset._structure))


def _require_batches(dataset: Any) -> None:
    if not isinstance(dataset, Dataset):
        raise TypeError(f"Expected a tf.data.Dataset, but got {dataset!r:.80}.")
    if any(not shape for _, shape in dataset._stage.types()):
        raise ValueError("Every tensor of a distributed dataset needs a batch axis. Fix: call `batch` on it first.")


def split_batches(dataset: Dataset, count: int) -> Dataset:
    """Each batch in `count` consecutive pieces. As in TensorFlow, the last pieces of a short one may be empty."""
    _require_batches(dataset)

    def piece(leaf: Tensor, rank: int) -> Tensor:
        share = (arrays.dimension(leaf, 0) + (count - 1)) // count
        return leaf[rank * share : (rank + 1) * share]

    def split(item: Any) -> tuple[Any, ...]:
        return tuple(_each_leaf(functools.partial(piece, rank=rank), item) for rank in range(count))

    return _grouped(_map_whole(dataset, split))


def deal_batches(dataset: Dataset, count: int) -> Dataset:
    """A whole batch for each of `count` replicas in turn. When they run out, the last replicas get empty ones."""
    _require_batches(dataset)

    def deal(padded: Any, sizes: Any) -> tuple[Any, ...]:
        def piece(leaves: Tensor, shapes: Tensor, rank: int) -> Tensor:
            last = arrays.dimension(leaves, 0) - 1
            row = arithmetic.minimum(last, rank)
            length, *rest = [shapes[row, axis] for axis in range(arrays.rank(leaves, "a dataset") - 1)]
            known = zip(rest, (leaves._shape or ())[2:])
            ends = [arrays.select(last < rank, 0, length), *(end if size is None else None for end, size in known)]
            return leaves[row][tuple(slice(end) for end in ends)]

        return tuple(_each_leaf(functools.partial(piece, rank=rank), padded, sizes) for rank in range(count))

    sized = _map_whole(dataset, lambda item: (item, _each_leaf(arrays.shape, item)))
    return _grouped(sized.padded_batch(count).map(deal))


def _each_leaf(function: Any, *items: Any) -> Any:
    return tree.map(lambda *leaves: None if leaves[0] is None else function(*leaves), *items)


def _map_whole(dataset: Dataset, function: Any) -> Dataset:
    """`map`, for a function that takes an item as one argument."""
    is_spread = type(dataset.element_spec) is tuple
    return dataset.map(lambda *parts: function(parts if is_spread else parts[0]))
