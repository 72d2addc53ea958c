"""Synchronous training. A step is traced once, as a graph that every replica runs; the driver's graph calls them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from autograph.api.function import function
from autograph.distribute import cluster, collectives, randomness, variables
from autograph.distribute.strategy import ReplicaContext, Strategy, call_converted
from autograph.distribute.transport import Payload
from autograph.distribute.values import PerReplica
from autograph.distribute.worker_group import WorkerGroup
from autograph.runtime import cells, dtypes, ops, placement, shapes
from autograph.runtime.cells import Cell
from autograph.runtime.graph import Graph, Type
from autograph.tracing import arrays, context, regions, tree
from autograph.tracing.dispatch import apply
from autograph.tracing.function.polymorphic import Function
from autograph.tracing.gradients import surgery
from autograph.tracing.gradients.custom import custom_gradient
from autograph.tracing.operands import as_tensor
from autograph.tracing.staging.alternatives import is_not_none, is_optional, optional, split
from autograph.tracing.tensor import Tensor
from autograph.tracing.variable import Variable, VariableAggregation, VariableSynchronization


class MirroredStrategy(Strategy):
    """Replicas in processes on this machine: one for each of `devices`, or `num_replicas`, or else two."""

    def __init__(
        self,
        devices: Sequence[Any] | None = None,
        cross_device_ops: Any = None,
        *,
        num_replicas: int | None = None,
        address: str | None = None,
    ) -> None:
        if devices is not None:
            num_replicas = len([placement.Spec.parse(getattr(device, "name", device)) for device in devices])
        count = None if num_replicas is None else cluster.positive(num_replicas, "The number of replicas")
        cluster.connect(address)
        names = [f"Replica {rank}" for rank in range(count or max(2, len(self._nodes())))]
        self._group = WorkerGroup(names, self._nodes)
        self._wrappers: dict[Any, Function[..., Any]] = {}  # For eager calls, by the code of what they run.

    @staticmethod
    def _nodes() -> list[str]:
        return [cluster.connected().get_runtime_context().get_node_id()]

    @property
    def num_replicas_in_sync(self) -> int:
        """How many replicas run each step, and sum their gradients."""
        return len(self._group.names)

    def _run(self, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if context.is_tracing():
            return self._stage(fn, args, kwargs)

        def run(fn: Any, args: Any, kwargs: Any) -> Any:
            return self._stage(fn, args, kwargs)

        code = getattr(getattr(fn, "__wrapped__", fn), "__code__", None)
        wrapper = self._wrappers.get(code) or self._wrappers.setdefault(code, function(run))
        return wrapper._cache.call((fn, args, kwargs), {})  # It is traced even if functions are run eagerly.

    def _stage(self, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Trace the replicas' graph, and add the node that runs it. Its inputs: a rank, the parts, and captures."""
        body, count, leaves = regions.subgraph(), self.num_replicas_in_sync, tree.leaves((args, kwargs))
        split = [self._parts(leaf) for leaf in leaves if isinstance(leaf, PerReplica)]
        with context.recording(body):
            replica = _Replica(self, regions.placeholder(dtypes.int32, ()))
            own = iter([regions.placeholder(*_common_type(parts)) for parts in split])
            args, kwargs = tree.replace(
                lambda leaf: next(own) if isinstance(leaf, PerReplica) else leaf, (args, kwargs)
            )
            with context.changed(replica=replica):
                result = call_converted(fn, args, kwargs)
            returned, treedef = tree.flatten(result)
            regions.set_outputs(body, [as_tensor(leaf) for leaf in returned if leaf is not None])
        variables.require_agreement(body)
        operands = [*(part for parts in split for part in parts), *surgery.close(body)]
        types = tuple(value.type for value in body.outputs for _ in range(count))
        step = _Step(self._group, body, len(split))

        @custom_gradient
        def run(*operands: Tensor) -> Any:
            # These reads are pruned. They show a tape what the results depend on, so that it refuses and gives no None.
            for cell in body.cells():
                apply(ops.read_variable, cell=cell)
            return apply(ops.callback, *operands, function=step, types=types, label="strategy.run"), _no_gradient

        outputs = iter(run(*operands))

        def regrouped() -> Any:
            return next(outputs) if count == 1 else PerReplica([next(outputs) for _ in range(count)])

        return tree.unflatten(treedef, [None if leaf is None else regrouped() for leaf in returned])


class MultiWorkerMirroredStrategy(MirroredStrategy):
    """Replicas spread over the cluster's nodes: `num_replicas`, or else one a node and at least two.

    One program drives them all, so TensorFlow's cluster resolver and TF_CONFIG have no part to play.
    """

    def __init__(
        self,
        cluster_resolver: Any = None,
        communication_options: Any = None,
        *,
        num_replicas: int | None = None,
        address: str | None = None,
    ) -> None:
        cluster.refuse_resolver(cluster_resolver)
        super().__init__(num_replicas=num_replicas, address=address)

    @staticmethod
    def _nodes() -> list[str]:
        return list(cluster.nodes())


def _no_gradient(*upstreams: Tensor, variables: Any = None) -> NoReturn:
    raise NotImplementedError("Gradients do not flow through strategy.run. Fix: open the tape inside its function.")


def _common_type(parts: Sequence[Tensor]) -> Type:
    if len({part.dtype for part in parts}) > 1:
        raise TypeError(f"The parts of a PerReplica have the dtypes {[part.dtype.name for part in parts]}.")
    return Type(parts[0].dtype, functools.reduce(shapes.join, [part._shape for part in parts]))


class _Step:
    """The function of a `strategy.run` node."""

    def __init__(self, group: WorkerGroup, body: Graph, split: int) -> None:
        self._group, self._payload, self._split = group, Payload(body), split

    def __call__(self, *operands: np.ndarray) -> list[np.ndarray]:
        payload, count = self._payload, len(self._group.names)
        parts, shared = operands[: self._split * count], operands[self._split * count :]
        arguments = [[np.array(rank, np.int32), *parts[rank::count], *shared] for rank in range(count)]
        with cells.Locks(payload.written):
            streams = randomness.reserve(payload.written, count)
            own: dict[Cell, Any] = streams | variables.own_values(payload.cells, self._group.members())
            outputs, written = self._group.run_graph(payload, arguments, own)
            for cell, handle in zip(payload.written, written):
                if cell not in streams:
                    variables.store(cell, handle)
        return [part for output in zip(*outputs) for part in output]


class _Replica(ReplicaContext):
    """A context whose collectives are nodes. Each is a host call on the replica."""

    def __init__(self, strategy: Strategy, rank: Tensor) -> None:
        super().__init__(strategy, rank)
        self._trained: set[Cell] = set()

    def _sum(self, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        """Tensors of one dtype travel in one buffer."""
        totals = list(tensors)
        for dtype in dict.fromkeys(tensor.dtype for tensor in tensors):
            if dtype.is_bool or dtype is dtypes.string:
                raise TypeError(f"all_reduce needs numbers, not {dtype.name}.")
            chosen = [position for position, tensor in enumerate(tensors) if tensor.dtype is dtype]
            buffer, start = _summed(arrays.concat([arrays.reshape(tensors[each], [-1]) for each in chosen])), 0
            for position in chosen:
                model = tensors[position]
                end = start + arrays.size(model)
                totals[position] = arrays.reshape(buffer[start:end], arrays.dimensions(model, "all_reduce"))
                start = end
        return totals

    def _concatenate(self, tensor: Tensor, axis: int) -> Tensor:
        @custom_gradient
        def gathered(part: Tensor) -> Any:
            whole = Type(part.dtype, shapes.replace_axis(part._shape or (), axis, None))
            types = whole, Type(dtypes.int64, (self.num_replicas_in_sync + 1,))
            gather = functools.partial(collectives.all_gather, axis)
            joined, starts = apply(ops.callback, part, function=gather, types=types, label="all_gather")
            mine = arrays.along(axis, slice(starts[self._rank], starts[self._rank + 1]))
            return joined, lambda upstream: _summed(upstream)[mine]

        return gathered(tensor)

    def _sum_gradients(self, gradients: list[Any], variables: Sequence[Any]) -> list[Any]:
        self._trained.update(variable._cell for variable in variables)

        def dense(variable: Any, gradient: Any) -> Tensor:
            return arrays.zeros_like(variable) if gradient is None else as_tensor(gradient)

        # Every replica must take the same step, so a gradient is missing only if none of them has it.
        votes = {
            at: arrays.cast(is_not_none(x), variables[at].dtype) for at, x in enumerate(gradients) if is_optional(x)
        }
        parts = [split(gradient, functools.partial(dense, x)) for gradient, x in zip(gradients, variables)]
        totals = self._sum([*parts, *votes.values()])
        exist = {at: count != 0 for at, count in zip(votes, totals[len(parts) :])}
        return [optional(exist.get(at, True), total) for at, total in enumerate(totals[: len(parts)])]

    def _agreed(self, variable: Variable, value: Tensor) -> Tensor:
        # An optimiser's updates come from gradients that have been summed already.
        if variable.synchronization is VariableSynchronization.ON_READ or variable._cell in self._trained:
            return value
        if variable.aggregation is VariableAggregation.ONLY_FIRST_REPLICA:
            return self._concatenate(value[None], 0)[0]
        return arrays.cast(self.all_reduce(variable.aggregation.name, value), value.dtype)


def _sum_node(part: Tensor) -> Tensor:
    types = (Type(part.dtype, part._shape),)
    return apply(ops.callback, part, function=collectives.all_reduce, types=types, label="all_reduce")[0]


@custom_gradient
def _summed(part: Tensor) -> Any:
    return _sum_node(part), _sum_node
