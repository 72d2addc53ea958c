"""Changing an item of a dynamic list in place, as in `table[row][column] = value`.

Reading a mutable item gives a copy, an `ItemView`, and a change to it is written back before the list is next used.
That is right only if nothing else refers to the item, and the graph keeps no record of which item is which. So such a
change is a staging error once any list's mutable item may have an alias, or while another copy can be reached.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from autograph.runtime.graph import Graph
from autograph.tracing.context import current_trace, state
from autograph.tracing.errors import MutationError, explain
from autograph.tracing.places import Snapshot
from autograph.tracing.staging import aliases
from autograph.tracing.staging.aliases import AliasGuard

if TYPE_CHECKING:
    from autograph.tracing.staging.dynamic_lists import DynamicList


@dataclasses.dataclass
class ItemView:
    """A copy of one item of a dynamic list, with guards that show when it needs writing back."""

    items: list[Any] | None
    dynamic: DynamicList
    position: Any
    item: Any
    alias_guards: list[AliasGuard]
    graph: Graph | None
    is_held: bool
    """Whether it may be kept, unlike the row in `table[row][column]`, which is only passed through."""
    may_alias: bool
    """Whether another copy, which may be of the same item, has been within reach at the same time."""

    def broken(self) -> AliasGuard | None:
        return next((guard for guard in self.alias_guards if guard.is_broken()), None)


@dataclasses.dataclass
class ViewTable:
    """What a trace knows of the mutable items of its dynamic lists."""

    views: list[ItemView] = dataclasses.field(default_factory=list)
    stored: dict[int, tuple[Any, list[Graph]]] = dataclasses.field(default_factory=dict)
    """By id, the objects and dynamic lists that have gone into a dynamic list or come from one, and in which graphs."""
    outdated: dict[int, Graph] = dataclasses.field(default_factory=dict)
    """By id, the dynamic lists that missed a change to an item, with the graph that made the change."""
    events: list[AliasGuard | None] = dataclasses.field(default_factory=list)
    """Each change that was written back, and None for each time that an item came to be shared."""
    is_busy: bool = False


def view_table() -> ViewTable:
    """The current trace's table of item views."""
    trace = current_trace()
    trace.view_table = trace.view_table or ViewTable()
    return trace.view_table


def _is_behind(graph: Graph | None) -> bool:
    """Whether the code that is being traced runs only after what has been added to a graph so far."""
    return _lies_in(state.graph, graph)


def _lies_in(inner: Graph | None, outer: Graph | None) -> bool:
    while inner is not None and inner is not outer:
        inner = inner.parent
    return inner is not None


def stored_in(graph: Graph) -> set[int]:
    """The ids of what has gone into a dynamic list, or come from one, in a graph or in those inside it."""
    return {key for key, (_, graphs) in view_table().stored.items() if any(_lies_in(each, graph) for each in graphs)}


def note_read(
    items: list[Any], dynamic: DynamicList, position: Any, item: Any, parts: list[Any], is_held: bool
) -> None:
    """Note that an item, which has these mutable parts, was read from a list that holds just this DynamicList."""
    views, is_held = view_table().views, is_held or len(parts) > 1 or parts[0] is not item
    may_alias = bool(_copies_within_reach() - {id(dynamic)}) or (is_held and any(view.is_held for view in views))
    for view in views:
        view.may_alias |= is_held and view.items is not None
    views.append(
        ItemView(items, dynamic, position, item, list(map(AliasGuard.of, parts)), state.graph, is_held, may_alias)
    )
    store(parts, is_new=True)


def note_popped(dynamic: DynamicList, item: Any, parts: list[Any]) -> None:
    """Note that an item was popped. It may change on the same terms as a view, but is not written back."""
    may_alias = bool(_copies_within_reach())
    view_table().views.append(
        ItemView(None, dynamic, None, item, list(map(AliasGuard.of, parts)), state.graph, False, may_alias)
    )


def may_be_copied(thing: Any) -> bool:
    """Whether an object is a copy that the graph made, or has been copied into it."""
    is_lent = any(guard.thing is thing for view in view_table().views for guard in view.alias_guards)
    return is_lent or id(thing) in current_trace().alias_guards or id(thing) in view_table().stored


def forbid_changes(parts: list[Any]) -> None:
    """Note that an item was read from a dynamic list that nothing can be written back to."""
    aliases.guard(parts)
    for view in view_table().views if parts else ():
        view.may_alias |= view.items is not None


def _copies_within_reach() -> set[int]:
    return set(map(id, aliases.reachable().objects())).intersection(
        [*view_table().stored, *current_trace().alias_guards]
    )


def store(things: Iterable[Any], is_new: bool = False) -> None:
    """Note that objects are going into a dynamic list or, if they are new, coming out of one."""
    table = view_table()
    assert state.graph is not None
    for thing in things:
        graphs = table.stored.setdefault(id(thing), (thing, []))[1]
        is_copy = not graphs and id(thing) in current_trace().alias_guards
        if not is_new and (is_copy or any(map(_is_behind, graphs)) or _outlives_an_iteration(thing)):
            share()
        graphs.append(state.graph)


def _outlives_an_iteration(thing: Any) -> bool:
    return state.loop is not None and state.loop.holds(thing)


def share() -> None:
    """Note that an item may now be in two places."""
    view_table().events.append(None)


def require_current(dynamic: DynamicList) -> None:
    """Refuse a dynamic list that is about to be used, if it misses a change to one of its items."""
    table = view_table()
    if id(dynamic) in table.outdated and _is_behind(table.outdated[id(dynamic)]):
        raise _staging_error(next(event for event in reversed(table.events) if event))
    for view in () if table.is_busy else table.views:
        if view.dynamic is dynamic and (guard := view.broken()):  # It changed in a branch or a loop that is still open.
            raise _staging_error(guard)


def write_back() -> None:
    """Put this graph's changed views back in their lists. The newest go first, as they may be parts of others."""
    table = view_table()
    if table.is_busy:
        return
    table.is_busy = True
    try:
        for view in reversed(table.views):
            if view.graph is state.graph and (guard := view.broken()):
                _write_back(view, guard)
    finally:
        table.is_busy = False


def _write_back(view: ItemView, guard: AliasGuard) -> None:
    table, own = view_table(), {id(each.thing) for each in view.alias_guards}
    if view.items is None:
        if view.may_alias:
            raise _staging_error(guard)
        view.alias_guards = [AliasGuard.of(each.thing) for each in view.alias_guards]
        table.events.append(guard)
        return
    has_moved = not view.items or view.items[0] is not view.dynamic
    if has_moved or view.may_alias or _copies_within_reach() - own - {id(view.dynamic)}:
        raise _staging_error(guard)
    for key in own:
        table.stored.pop(key, None)
    assert state.graph is not None
    old, view.dynamic = view.dynamic, view.dynamic.replaced(view.position, view.item, guarded=False)
    view.items[0], table.outdated[id(old)] = view.dynamic, state.graph
    parts = [thing for thing in Snapshot({"": view.item}).objects() if id(thing) in table.stored]
    view.alias_guards = [AliasGuard.of(thing)._replace(location=guard.location) for thing in parts]
    table.events.append(guard)


def close(graph: Graph) -> None:
    """Drop the views of a graph that has been traced."""
    table = view_table()
    table.views = [view for view in table.views if view.graph is not graph]


def verify() -> None:
    """Refuse a trace that changes an item after one came to be shared. Traces that were dropped do not count."""
    events = view_table().events
    if None in events and (guard := next(filter(None, events[events.index(None) :]), None)):
        raise _staging_error(guard)


def repeat(start: int) -> None:
    """Note that a loop's next iteration makes its changes again, after whatever this iteration has shared."""
    events = view_table().events
    events.extend(list(filter(None, events[start:]))[:1])


def _staging_error(guard: AliasGuard) -> MutationError:
    return MutationError(
        explain(
            f"An item (a {type(guard.thing).__name__}) of a list whose length depends on a tensor is changed, "
            "and something else may refer to it.",
            "The graph keeps a copy of each item, so another name for it, or another list, would miss the change.",
            "index the list at each use and copy items that two lists hold, or store a new item in place of the old.",
            guard.location,
        )
    )
