"""Strategy and ReplicaContext. The base class is the default strategy, whose one replica is the caller itself."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from autograph.api.conversion import converted
from autograph.api.reductions import reduce_sum
from autograph.distribute import values
from autograph.distribute.values import InputContext, PerReplica, ReduceOp, ValueContext
from autograph.runtime import ops, shapes
from autograph.tracing import arithmetic, arrays, context, tree
from autograph.tracing.context import state
from autograph.tracing.operands import as_tensor
from autograph.tracing.tensor import Tensor


class _Scopes(threading.local):
    strategy: Strategy | None = None


_scopes = _Scopes()


class ReplicaContext:
    """What the function that `strategy.run` calls can know of its replica, and do with the others."""

    def __init__(self, strategy: Strategy, replica_id_in_sync_group: Any = 0) -> None:
        self.strategy, self._rank = strategy, replica_id_in_sync_group

    @property
    def num_replicas_in_sync(self) -> int:
        """How many replicas there are."""
        return self.strategy.num_replicas_in_sync

    @property
    def replica_id_in_sync_group(self) -> Tensor:
        """This replica's number, as an int32 scalar."""
        return as_tensor(self._rank)

    def all_reduce(self, reduce_op: ReduceOp | str, value: Any, options: Any = None) -> Any:
        """The sum or the mean over the replicas of each tensor in a nest. Every replica must make the same calls."""
        is_mean = ReduceOp(reduce_op) is ReduceOp.MEAN
        leaves, treedef = tree.flatten(value)
        totals = self._sum([as_tensor(leaf) for leaf in leaves])
        return tree.unflatten(treedef, [x / self.num_replicas_in_sync if is_mean else x for x in totals])

    def all_gather(self, value: Any, axis: int, options: Any = None) -> Any:
        """Each tensor in a nest, concatenated over the replicas along an axis."""
        return tree.map(lambda leaf: self._concatenate(as_tensor(leaf), _axis(leaf, axis)), value)

    def _sum(self, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        return tensors

    def _concatenate(self, tensor: Tensor, axis: int) -> Tensor:
        return tensor

    def _sum_gradients(self, gradients: list[Any], variables: Sequence[Any]) -> list[Any]:
        """The gradients that an optimiser is to apply: their sums over the replicas."""
        return gradients

    def _agreed(self, variable: Any, value: Tensor) -> Tensor:
        """The value to write to a Variable that has an `aggregation`, when this replica offers `value`."""
        return value


def _axis(tensor: Any, axis: int) -> int:
    return shapes.normalize_axis(axis, arrays.rank(as_tensor(tensor), "gathering"))


class Strategy:
    """A way to run a step on replicas and to combine their results."""

    @property
    def num_replicas_in_sync(self) -> int:
        """How many replicas run each step, and sum their gradients."""
        return 1

    @contextlib.contextmanager
    def scope(self) -> Iterator[Strategy]:
        """Make this the strategy that `get_strategy` gives. Create the model and its optimiser inside."""
        outer = _scopes.strategy
        if outer not in (None, self):
            raise RuntimeError("The scopes of two different strategies cannot be nested.")
        _scopes.strategy = None if self is _DEFAULT else self
        try:
            yield self
        finally:
            _scopes.strategy = outer

    def run(
        self,
        fn: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        options: Any = None,
    ) -> Any:
        """Call `fn` on each replica, with its own part of each PerReplica argument. The results are PerReplicas."""
        if not isinstance(args, (list, tuple)):
            raise ValueError(f"`args` must be a list or a tuple, not a {type(args).__name__}.")
        _require_outside_replicas("run")
        return self._run(fn, tuple(args), dict(kwargs or {}))

    def _run(self, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with context.changed(replica=ReplicaContext(self)):
            return call_converted(fn, args, kwargs)

    def reduce(self, reduce_op: ReduceOp | str, value: Any, axis: int | None = None) -> Any:
        """The sum or the mean over the replicas and, if `axis` is given, along it. Their lengths there may differ."""
        _require_outside_replicas("reduce")
        is_mean = ReduceOp(reduce_op) is ReduceOp.MEAN

        def reduced(leaf: Any) -> Tensor:
            parts, count = self._parts(leaf), self.num_replicas_in_sync
            if axis is not None:
                count = sum(arrays.dimension(part, _axis(part, axis)) for part in parts)
                parts = [reduce_sum(part, axis) for part in parts]
            elif not all(shapes.compatible(part._shape, parts[0]._shape) for part in parts):
                raise ValueError(f"Cannot reduce the shapes {[str(x.shape) for x in parts]}. Fix: give an `axis`.")
            elif not all(shapes.is_static(part._shape) for part in parts):
                for part in parts[1:]:
                    is_same = arrays.reduce(ops.reduce_all, arrays.shape(part) == arrays.shape(parts[0]))
                    arrays.require(is_same, "replicas' values differ in shape, so reduce needs an `axis`")
            total = functools.reduce(arithmetic.add, parts)
            return total / arrays.cast(count, total.dtype) if is_mean else total

        return tree.map(reduced, value)

    def gather(self, value: Any, axis: int) -> Any:
        """The replicas' tensors, concatenated along an axis."""
        _require_outside_replicas("gather")
        return tree.map(lambda x: arrays.concat(parts := self._parts(x), _axis(parts[0], axis)), value)

    def experimental_local_results(self, value: Any) -> tuple[Any, ...]:
        """The nest that each replica has. One without PerReplicas is given once."""
        is_split = any(isinstance(leaf, PerReplica) for leaf in tree.leaves(value))
        return tuple(values.part_of(value, rank) for rank in range(self.num_replicas_in_sync)) if is_split else (value,)

    def experimental_distribute_dataset(self, dataset: Any, options: Any = None) -> Any:
        """A dataset of the same batches, each split among the replicas."""
        count = self.num_replicas_in_sync
        return dataset if count == 1 else values.split_batches(dataset, count)

    def distribute_datasets_from_function(self, dataset_fn: Callable[[InputContext], Any], options: Any = None) -> Any:
        """A dataset that deals one batch to each replica, from the dataset that `dataset_fn(InputContext)` makes."""
        count = self.num_replicas_in_sync
        dataset = dataset_fn(InputContext(num_replicas_in_sync=count))
        return dataset if count == 1 else values.deal_batches(dataset, count)

    def experimental_distribute_values_from_function(self, value_fn: Callable[[ValueContext], Any]) -> Any:
        """PerReplicas of what `value_fn(ValueContext)` gives for each replica."""
        count = self.num_replicas_in_sync
        made = [value_fn(ValueContext(rank, count)) for rank in range(count)]
        return made[0] if count == 1 else values.regroup(made)

    def _parts(self, leaf: Any) -> list[Tensor]:
        if not isinstance(leaf, PerReplica):
            return [as_tensor(leaf)] * self.num_replicas_in_sync
        if len(leaf.values) != self.num_replicas_in_sync:
            raise ValueError(f"This value has {len(leaf.values)} parts, for {self.num_replicas_in_sync} replicas.")
        return list(leaf.values)


_DEFAULT = Strategy()


def call_converted(fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Call a replica's function. Decorated callees are traced afresh, since what they do depends on the replica."""
    from autograph.tracing.function import cache

    with cache.inlining():
        return converted(fn)(*args, **kwargs)


def _require_outside_replicas(method: str) -> None:
    if state.replica is not None and state.replica.strategy is not _DEFAULT:
        raise RuntimeError(
            f"strategy.{method} cannot be called on a replica. Fix: call it outside the function that strategy.run "
            "is given, or use tf.distribute.get_replica_context().all_reduce."
        )


def get_strategy() -> Strategy:
    """The strategy whose `run` or `scope` this code is in, or the default one."""
    return state.replica.strategy if state.replica else _scopes.strategy or _DEFAULT


def has_strategy() -> bool:
    """Whether `get_strategy` gives another strategy than the default."""
    return get_strategy() is not _DEFAULT


def get_replica_context() -> ReplicaContext | None:
    """The context of the replica that this code runs on. It is None in a scope but outside `run`."""
    return state.replica or (None if _scopes.strategy else ReplicaContext(_DEFAULT))


def in_cross_replica_context() -> bool:
    """Whether this code is in a strategy's scope but outside `run`."""
    return get_replica_context() is None
