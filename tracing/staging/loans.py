"""Changing an item of a growing list in place, as in `table[row][column] = value`.

Reading a mutable item gives a copy, which is *on loan*: a change to it is written back before the list is next used.
That is right only if nothing else refers to the item, and the graph keeps no record of which item is which. So it is
refused once any list's mutable item may have come to be in two places, or while another copy can be reached.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from autograph.runtime.graph import Graph
from autograph.tracing.context import state
from autograph.tracing.places import Snapshot
from autograph.tracing.staging import aliases
from autograph.tracing.staging.aliases import Watch
from autograph.tracing.staging.errors import MutationError, explain
from autograph.tracing.staging.state import notes, thread

if TYPE_CHECKING:
    from autograph.tracing.staging.runs import Run


@dataclasses.dataclass
class _Loan:
    items: list[Any] | None
    run: Run
    position: Any
    item: Any
    watches: list[Watch]
    graph: Graph | None
    is_held: bool
    """Whether it may be kept, unlike the row in `table[row][column]`, which is only passed through."""
    has_rival: bool
    """Whether another copy, which may be of the same item, has been within reach at the same time."""

    def broken(self) -> Watch | None:
        return next((watch for watch in self.watches if watch.is_broken()), None)


@dataclasses.dataclass
class Ledger:
    """What a trace knows of the mutable items of its growing lists."""

    loans: list[_Loan] = dataclasses.field(default_factory=list)
    stored: dict[int, tuple[Any, list[Graph]]] = dataclasses.field(default_factory=dict)
    """By id, the objects and runs whose contents have gone into a run, or come from one, and in which graphs."""
    outdated: dict[int, Graph] = dataclasses.field(default_factory=dict)
    """By id, the runs that missed a change to an item, with the graph that made it."""
    events: list[Watch | None] = dataclasses.field(default_factory=list)
    """Each change that was written back, and None for each time that an item came to be shared."""
    is_busy: bool = False


def ledger() -> Ledger:
    """The current trace's ledger."""
    found = notes()
    found.ledger = found.ledger or Ledger()
    return found.ledger


def _is_behind(graph: Graph | None) -> bool:
    """Whether the code that is being traced runs only after what has been added to a graph so far."""
    return _lies_in(state.graph, graph)


def _lies_in(inner: Graph | None, outer: Graph | None) -> bool:
    while inner is not None and inner is not outer:
        inner = inner.parent
    return inner is not None


def stored_in(graph: Graph) -> set[int]:
    """The ids of what has gone into a run, or come from one, in a graph or in those inside it."""
    return {key for key, (_, graphs) in ledger().stored.items() if any(_lies_in(each, graph) for each in graphs)}


def lend(items: list[Any], run: Run, position: Any, item: Any, parts: list[Any], is_held: bool) -> None:
    """Note that an item, which has these mutable parts, was read from a list that holds just this run."""
    loans, is_held = ledger().loans, is_held or len(parts) > 1 or parts[0] is not item
    has_rival = bool(_copies_within_reach() - {id(run)}) or (is_held and any(loan.is_held for loan in loans))
    for loan in loans:
        loan.has_rival |= is_held and loan.items is not None
    loans.append(_Loan(items, run, position, item, list(map(Watch.of, parts)), state.graph, is_held, has_rival))
    store(parts, is_new=True)


def give_up(run: Run, item: Any, parts: list[Any]) -> None:
    """Note that an item was popped from a run. It may change on a loan's terms, but has nowhere to go back to."""
    has_rival = bool(_copies_within_reach())
    ledger().loans.append(_Loan(None, run, None, item, list(map(Watch.of, parts)), state.graph, False, has_rival))


def may_be_copied(thing: Any) -> bool:
    """Whether an object is a copy that the graph made, or has been copied into it."""
    is_lent = any(watch.thing is thing for loan in ledger().loans for watch in loan.watches)
    return is_lent or id(thing) in notes().watches or id(thing) in ledger().stored


def forbid_changes(parts: list[Any]) -> None:
    """Note that an item was read from a run that nothing can be written back to."""
    aliases.watch(parts)
    for loan in ledger().loans if parts else ():
        loan.has_rival |= loan.items is not None


def _copies_within_reach() -> set[int]:
    return set(map(id, aliases.reachable().objects())).intersection([*ledger().stored, *notes().watches])


def store(things: Iterable[Any], is_new: bool = False) -> None:
    """Note that objects or runs are going into a run, or if they are new, coming out of one."""
    book = ledger()
    assert state.graph is not None
    for thing in things:
        graphs = book.stored.setdefault(id(thing), (thing, []))[1]
        is_copy = not graphs and id(thing) in notes().watches
        if not is_new and (is_copy or any(map(_is_behind, graphs)) or _outlasts_a_trip(thing)):
            share()
        graphs.append(state.graph)


def _outlasts_a_trip(thing: Any) -> bool:
    return thread.loop is not None and thread.loop.holds(thing)


def share() -> None:
    """Note that an item may now be in two places."""
    ledger().events.append(None)


def require_current(run: Run) -> None:
    """Refuse a run that is about to be used, if it misses a change to one of its items."""
    book = ledger()
    if id(run) in book.outdated and _is_behind(book.outdated[id(run)]):
        raise _refusal(next(event for event in reversed(book.events) if event))
    for loan in () if book.is_busy else book.loans:
        if loan.run is run and (watch := loan.broken()):  # It changed in a branch or a loop that is still open.
            raise _refusal(watch)


def write_back() -> None:
    """Put this graph's changed loans back in their lists. The newest go first, as they may be parts of others."""
    book = ledger()
    if book.is_busy:
        return
    book.is_busy = True
    try:
        for loan in reversed(book.loans):
            if loan.graph is state.graph and (watch := loan.broken()):
                _write_back(loan, watch)
    finally:
        book.is_busy = False


def _write_back(loan: _Loan, watch: Watch) -> None:
    book, own = ledger(), {id(each.thing) for each in loan.watches}
    if loan.items is None:
        if loan.has_rival:
            raise _refusal(watch)
        loan.watches = [Watch.of(each.thing) for each in loan.watches]
        book.events.append(watch)
        return
    has_moved = not loan.items or loan.items[0] is not loan.run
    if has_moved or loan.has_rival or _copies_within_reach() - own - {id(loan.run)}:
        raise _refusal(watch)
    for key in own:
        book.stored.pop(key, None)
    assert state.graph is not None
    old, loan.run = loan.run, loan.run.replaced(loan.position, loan.item, watched=False)
    loan.items[0], book.outdated[id(old)] = loan.run, state.graph
    parts = [thing for thing in Snapshot({"": loan.item}).objects() if id(thing) in book.stored]
    loan.watches = [Watch.of(thing)._replace(location=watch.location) for thing in parts]
    book.events.append(watch)


def close(graph: Graph) -> None:
    """End the loans of a graph that has been traced."""
    book = ledger()
    book.loans = [loan for loan in book.loans if loan.graph is not graph]


def verify() -> None:
    """Refuse a trace that changes an item after one came to be shared. Traces that were dropped do not count."""
    events = ledger().events
    if None in events and (watch := next(filter(None, events[events.index(None) :]), None)):
        raise _refusal(watch)


def repeat(start: int) -> None:
    """Note that a loop's next trip makes its changes again, after whatever this trip has shared."""
    events = ledger().events
    events.extend(list(filter(None, events[start:]))[:1])


def _refusal(watch: Watch) -> MutationError:
    return MutationError(
        explain(
            f"An item (a {type(watch.thing).__name__}) of a list whose length depends on a tensor is changed, "
            "and something else may refer to it.",
            "The graph keeps a copy of each item, so another name for it, or another list, would miss the change.",
            "index the list at each use and copy items that two lists hold, or store a new item in place of the old.",
            watch.location,
        )
    )
