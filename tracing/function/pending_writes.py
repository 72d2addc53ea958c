"""Pending writes: what a call had stored in older objects by the time that it failed.

A compiled call makes its writes to Python state at its end, which a failure skips. So where writes are pending and a
node is about to fail, a Journal node hands their tensors to the caller, which makes them.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograph.runtime import dtypes, ops
from autograph.runtime.graph import Graph, Node
from autograph.tracing import arrays, context
from autograph.tracing.context import recording, state
from autograph.tracing.dispatch import apply
from autograph.tracing.function.outputs import OutputFlattener, SideEffect
from autograph.tracing.function.trace_types import Leaves
from autograph.tracing.function.uses import ANY_ITEM, uses_in
from autograph.tracing.function.values import is_plain
from autograph.tracing.places import ABSENT, Item, Place, Snapshot
from autograph.tracing.places.ownership import original_code
from autograph.tracing.regions import add_if, subgraph
from autograph.tracing.staging import defaults, path_conditions
from autograph.tracing.tensor import EagerTensor, Tensor
from autograph.tracing.unwinding import sites, sourceless
from autograph.tracing.unwinding.caught import OVERFLOW
from autograph.tracing.unwinding.sites import Changes, Sites


class PendingWrites(threading.local):
    """The writes to make if the running call fails."""

    entry: tuple[Sequence[SideEffect], Sequence[np.ndarray]] | None = None

    def keep(self, writes: Sequence[SideEffect], *arrays: np.ndarray) -> None:
        self.entry = writes, arrays

    def run(self, outside: Sequence[Any], function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function that runs the graph. `outside` are the objects that the writes refer to."""
        outer, self.entry, shown = self.entry, None, len(state.previews)
        try:
            return function(*arguments)
        except BaseException:
            while len(state.previews) > shown:
                state.previews[-1].end()
            if self.entry is not None:
                writes, arrays = self.entry
                leaves = Leaves(map(EagerTensor, arrays), outside)
                for change in [write.prepare(leaves) for write in writes]:
                    change()
            raise
        finally:
            self.entry = outer

    def __reduce__(self) -> tuple[Any, ...]:
        return PendingWrites, ()


class WriteSites(Sites):
    """Notes a function's pending writes at each node that may fail, and before each loop."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(self._writes, snapshot.holds, lambda kind: kind is not OVERFLOW)
        self._snapshot = snapshot
        self._before_loops: dict[Node, Changes] = {}

    def _writes(self) -> Changes:
        changes = self._snapshot.changes(large_arrays=False)
        return {place: defaults.without_overlay(place, value) for place, value in changes.items()}

    def added(self, node: Node) -> None:
        super().added(node)
        if node in self.states:
            sourceless.require_no_handler()
        if node.op is ops.loop:
            self._before_loops[node] = self._now()

    def takes_interrupts(self, carried: Sequence[Place]) -> bool:
        """Whether a loop changes the pending writes. One that does not needs only one entry, before it."""
        return not self._writes().keys().isdisjoint(carried)

    def add_nodes(self, graph: Graph, outputs: OutputFlattener) -> PendingWrites | None:
        """Add the Journal nodes, if any failure would lose a write."""
        entries = dict(self._entries(graph))
        if entries:  # Storing what a place holds already is not seen, so the trace serves only while it holds that.
            outputs.overwritten -= {at for at in outputs.overwritten if self._may_hide_a_store(at)}
        if not any(entries.values()):
            return None
        self.own_bodies(graph.nodes, graph)
        entries, pending_writes = dict(self._entries(graph)), PendingWrites()
        # An entry that is made whether or not its node fails would otherwise be taken for that of a later node.
        may_be_stale = any(changes and _is_unconditional(node) for node, changes in entries.items())
        wanted = {node: changes for node, changes in entries.items() if changes or may_be_stale}
        with path_conditions.forgotten():
            self._insert(graph, wanted, functools.partial(self._add_entry, pending_writes, outputs))
        return pending_writes

    def _may_hide_a_store(self, place: Place) -> bool:
        """Whether the call may have stored what the place held already, before it stored what is there now."""
        before = self._snapshot.recorded(place)
        if before is ABSENT:
            return False
        if is_plain(before) and is_plain(place.read()):
            return True
        keys = [place.key, ANY_ITEM] if type(place) is Item else [place.key or place.label]
        ran, runs = set(map(original_code, self._snapshot.ran)), self._snapshot.runs
        stores = [(code, key) for code in ran for key in keys for _ in range(uses_in(code).stores[key])]
        is_repeated = any(runs[code] > 1 or key in uses_in(code).looped_stores for code, key in stores)
        # Any other object may be new in each call, so a guard on it would cost a trace each time.
        if len(stores) < 2 and not (is_repeated and (is_plain(before) or isinstance(before, Tensor))):
            return False
        # Code that never reads the place can get its tensor only from another.
        return not isinstance(before, Tensor) or sum(held is before for _, held in self._snapshot.places()) > 1

    def _entries(self, graph: Graph) -> list[tuple[Node, Changes]]:
        entries = []
        for node in graph.nodes:
            inside = list(self.within([node]))
            if (before := self._before_loops.get(node)) is not None and all(
                sites.are_same(before, changes) for _, changes in inside
            ):
                inside = [(node, before)]
            entries += inside
        return entries

    def _insert(self, graph: Graph, entries: dict[Node, Changes], add: Callable[[Node, Changes], None]) -> None:
        nodes, graph.nodes = graph.nodes, []
        for node in nodes:
            if node in entries:
                with recording(graph), context.changed(location=node.location):
                    add(node, entries[node])
            elif any(inner in entries for inner in node.walk()):
                for inner in node.subgraphs:
                    self._insert(inner, entries, add)
            graph.nodes.append(node)

    def _add_entry(self, pending_writes: PendingWrites, shared: OutputFlattener, node: Node, changes: Changes) -> None:
        outputs, always, packing = shared.sibling(), arrays.cast(True, dtypes.bool), subgraph()
        when: Tensor = always if _is_unconditional(node) else sites.fails(node)
        with recording(packing):
            keep = functools.partial(pending_writes.keep, list(outputs.writes(changes, self._snapshot)))
            if is_work := bool(packing.nodes):
                apply(ops.journal, always, *outputs.tensors, keep=keep)
        shared.overwritten -= changes.keys() - outputs.overwritten  # This entry may write back what the place held.
        if is_work:
            add_if(when, packing, [], subgraph(), [])
        else:
            apply(ops.journal, when, *outputs.tensors, keep=keep)


def _is_unconditional(node: Node) -> bool:
    """Whether only running the node can tell if it fails."""
    return node.op is ops.callback or node.op is ops.loop
