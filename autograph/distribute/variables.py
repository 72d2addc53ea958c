"""Variables on replicas. Each is either the same on all of them, or their own and combined when the driver reads it."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from autograph.distribute import randomness
from autograph.distribute.worker_group import Membership, RemoteArray
from autograph.runtime import ops
from autograph.runtime.cells import Cell
from autograph.runtime.graph import Graph, Node, Value
from autograph.tracing.variable import VariableAggregation, VariableSynchronization

_COLLECTIVES = ("all_reduce", "all_gather")


def _is_own(cell: Cell) -> bool:
    return getattr(cell.owner(), "synchronization", None) is VariableSynchronization.ON_READ


def own_values(cells: Iterable[Cell], members: Membership) -> dict[Cell, list[np.ndarray]]:
    """What each replica starts from, for the Variables that are combined on reading and were last set elsewhere."""
    own = {}
    for cell in filter(_is_own, cells):
        if not (isinstance(held := cell.held(), RemoteArray) and held.members is members):
            value, is_sum = np.asarray(held), cell.owner().aggregation is VariableAggregation.SUM
            own[cell] = [value] + [np.zeros_like(value) if is_sum else value] * (len(members.actors) - 1)
    return own


def store(cell: Cell, handle: RemoteArray) -> None:
    """Give a Variable the value that a step left on the replicas."""
    if _is_own(cell):
        handle.combine = functools.partial(_combined, cell.owner().aggregation)
    cell.write(handle)


def _combined(aggregation: VariableAggregation, parts: Sequence[np.ndarray]) -> np.ndarray:
    if aggregation is VariableAggregation.ONLY_FIRST_REPLICA:
        return parts[0]
    if aggregation is VariableAggregation.NONE:
        raise ValueError("Each replica has its own value of this Variable. Fix: create it with an `aggregation`.")
    total = functools.reduce(np.add, parts)
    return total if aggregation is VariableAggregation.SUM else (total / len(parts)).astype(total.dtype)


def require_agreement(body: Graph) -> None:
    """Refuse a replica's graph if it could leave a mirrored Variable with different values. Its inputs all differ."""
    differing = set(body.inputs)
    while True:
        known = len(differing)
        culprits = list(_spread(body, differing, False))
        if len(differing) == known:
            break
    if culprits:
        raise ValueError(
            f"Replicas would write different values to the Variable {culprits[0].attrs['cell'].name!r}.\n\n"
            f"{culprits[0].location}\n\nFix: create it with `aggregation=tf.VariableAggregation.SUM` or `MEAN` and "
            "use assign, assign_add or assign_sub; or combine the value with all_reduce first."
        )


def _spread(graph: Graph, differing: set[Value], diverged: bool) -> Iterator[Node]:
    """Add the values that may differ, and yield the writes of them. With `diverged`, only some replicas get here."""

    def link(sources: Sequence[Value], targets: Sequence[Value], always: bool = False) -> None:
        differing.update(target for source, target in zip(sources, targets) if always or source in differing)

    for node in graph.nodes:
        cell, differs = node.attrs.get("cell"), not differing.isdisjoint(node.inputs)
        if node.op is ops.call:
            link(node.inputs, node.attrs["body"].inputs)
            yield from _spread(node.attrs["body"], differing, diverged)
            link(node.attrs["body"].outputs, node.outputs)
        elif node.op is ops.loop:
            body = node.attrs["body"]
            parted = node.inputs[0] in differing or body.outputs[0] in differing
            link(node.inputs[1:], body.inputs)
            yield from _spread(body, differing, diverged or parted)
            link(body.outputs[1:], body.inputs)
            link(body.inputs, node.outputs, parted)
        elif node.op is ops.branch:
            for side in node.subgraphs:
                yield from _spread(side, differing, diverged or differs)
                link(side.outputs, node.outputs, differs)
        elif cell is not None:
            if _is_own(cell) or randomness.is_stream(cell):
                differing.update(node.outputs)
            elif node.op.has_effects and (differs or diverged):
                yield node
        elif node.attrs.get("label") not in _COLLECTIVES if node.op is ops.callback else differs:
            differing.update(node.outputs)
