"""Materialising a generator: making all its items at once for the graph, though Python would make each on demand."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, TypeGuard

from autograph.operators import comprehensions, iteration
from autograph.runtime import ops
from autograph.runtime.errors import Location
from autograph.runtime.graph import Node
from autograph.tracing.context import current_trace, state, user_location
from autograph.tracing.errors import UnstageableError, explain
from autograph.tracing.places import Local, Snapshot
from autograph.tracing.places.access_sets import AccessSet
from autograph.tracing.places.ownership import is_our_class

_MOST_ITEMS = 100_000


def is_generator(iterable: Any) -> TypeGuard[Iterator[Any]]:
    """Whether it is an iterator that may run the user's code for each item."""
    return isinstance(iterable, Iterator) and not iteration.has_cursor(iterable)


class Materialised:
    """All of an iterator's items, made now. That is a staging error wherever the program could tell."""

    def __init__(self, iterator: Iterator[Any], is_returned: bool = False) -> None:
        assert state.graph is not None
        before, start = Snapshot({"": iterator}), len(state.graph.nodes)
        self.items = _listed(iterator)
        nodes = [inner for node in state.graph.nodes[start:] for inner in node.walk() if inner.op is not ops.check]
        impure = [node for node in nodes if node.op.has_effects or (node.op.reads_state and is_returned)]
        changes = (place for place in before.changes() if not is_our_class(type(place.holder)))
        # While the function goes on, the variables that changed are most likely the generator's own.
        if impure or any(is_returned or type(place) is not Local for place in changes):
            summary = f"A generator {'that is returned reads a Variable or ' if is_returned else ''}has effects."
            raise _staging_error(summary, "use a list in its place.", impure[0].location if impure else None)
        access_set = AccessSet(before)
        self._inputs = {place: place.read() for place in access_set.places() if access_set.reads(place)}
        self._cells = {node.attrs["cell"] for node in nodes if "cell" in node.attrs}
        self._graph, self._start, self._location = state.graph, len(state.graph.nodes), user_location()

    def checked(self, item: Any) -> Any:
        """An item that is being taken, unless what went into it has changed, or will have by the next iteration."""
        assert state.trace is not None
        for place, value in self._inputs.items():
            if not place.same(value, place.read()):
                raise self._outdated(f"`{place.label}`")
        graph = state.graph
        while self._cells and graph is not None and graph is not self._graph:
            self._check_variables(graph.nodes)
            state.trace.when_closed.setdefault(graph, []).append(lambda loop: self._check_variables([loop]))
            graph = graph.parent
        self._check_variables(self._graph.nodes[self._start :] if self._cells else ())
        return item

    def _check_variables(self, nodes: Iterable[Node]) -> None:
        if any(each.op.has_effects and each.attrs.get("cell") in self._cells for x in nodes for each in x.walk()):
            raise self._outdated("a Variable")

    def _outdated(self, what: str) -> UnstageableError:
        summary = f"A generator reads {what}, which changes while the generator is in use."
        return _staging_error(summary, "work out the item in the loop's body.", self._location)


def _listed(iterator: Iterator[Any]) -> list[Any]:
    if iteration.is_staged_iterable(iterator):
        return comprehensions.list_of(comprehensions.each(iterator, iter))
    items = list(itertools.islice(iteration.python_items(iterator), _MOST_ITEMS))
    current_trace().overrun[id(iterator)] = iterator
    if len(items) == _MOST_ITEMS:
        raise UnstageableError(
            explain(
                "A Python iterator that may be endless goes in step with something whose length a tensor decides.",
                "The graph would need all of its items at once.",
                "use `enumerate`, and work out each item from its position.",
            )
        )
    return items


def _staging_error(summary: str, fix: str, location: Location | None) -> UnstageableError:
    reason = "Its items are all made at once, but Python would make each only when it is asked for."
    return UnstageableError(explain(summary, reason, fix, location))
