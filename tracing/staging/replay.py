"""Replaying what no snapshot can undo, such as an `init_scope`, so that it is not repeated after a failed trace.

Each such action is written in a log, with its result and its changes to Python's state. Those changes are undone with
the rest of the trace. When the code runs again and comes to the same line, the entry stands in for the action.
"""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Hashable, Iterator
from types import FunctionType
from typing import Any

from autograph.runtime.errors import Location
from autograph.tracing.context import changed, state, user_location
from autograph.tracing.errors import STAGING_ERRORS
from autograph.tracing.places import Contents, Global, Local, Place, Snapshot
from autograph.tracing.staging.flattening import is_staged
from autograph.tracing.staging.structures import flatten_node, is_atomic

Path = tuple[Hashable, ...]


class ReplayLog:
    """The irreversible actions of the traces that one call has made so far."""

    def __init__(self, tolerates: Callable[[BaseException], bool], outer: ReplayLog | None) -> None:
        self.tolerates = tolerates  # Whether the code will be run again after this error.
        self.failed: Any = None  # The last trace that ended so.
        self.done: list[tuple[Hashable, Any]] = []  # The entries of the trace in progress, each after its site.
        self.pending: dict[Hashable, collections.deque[Any]] = outer.pending if outer else {}
        self.missed: list[Location | None] = []  # Where actions have begun that have no entry.

    def take(self, site: Hashable) -> Any:
        """The oldest pending entry of a site, or None."""
        if (entries := self.pending.get(site)) is None:
            return None
        if len(entries) == 1:
            del self.pending[site]
        return entries.popleft()


def using(log: ReplayLog | None, is_recording: bool) -> contextlib.AbstractContextManager[None]:
    """Replay a log's pending entries in this block. With `is_recording`, also record new ones."""
    return changed(replay_log=log, logs_actions=is_recording)


def rewound(error: BaseException) -> ReplayLog | None:
    """Make a failed trace's entries pending again. Gives the log if the function will now run in Python."""
    log = state.replay_log if state.logs_actions else None
    while log and log.done:
        site, entry = log.done.pop()
        log.pending.setdefault(site, collections.deque()).appendleft(entry)
    return log if log and log.tolerates(error) and not log.missed else None


def reused(site: tuple[Any, ...], make: Callable[[], Any]) -> Any:
    """A new object, or the one that a failed trace made at this site, which may have been handed on for good."""
    log = state.replay_log
    if log is None:
        return make()
    thing = log.take(site)
    thing = make() if thing is None else thing
    if state.logs_actions and state.trace is not None:
        log.done.append((site, thing))
    return thing


def expect_block() -> None:
    """Note that an `init_scope` begins. Unless its body then comes to `block`, the code cannot be run again."""
    if state.replay_log and state.logs_actions:
        state.replay_log.missed.append(user_location())


def block(body: Callable[[], Any]) -> None:
    """Run the block of an `init_scope`."""
    if state.replay_log and state.logs_actions:
        del state.replay_log.missed[-1:]
    once(body, (body,))


def is_pending(name: str) -> bool:
    """Whether there is a call of this name to be skipped, on some line."""
    pending: Any = state.replay_log and state.replay_log.pending
    return bool(pending) and any(site[1] == name for site in pending)


def has_pending() -> bool:
    """Whether there is an action to be skipped. Only converted code can do that."""
    pending: Any = state.replay_log and state.replay_log.pending
    return bool(pending) and any(type(entries[0]) is _Entry for entries in pending.values())


def once(action: Callable[[], Any], roots: tuple[Any, ...], name: str = "") -> Any:
    """`action()`, unless a failed trace has done it. It may change only such Python state as `roots` reach."""
    log, is_recording = state.replay_log, state.logs_actions
    if log is None:
        return action()
    site = user_location(), name
    entry = log.take(site)
    if entry is None and not is_recording:
        with using(None, False):
            return action()
    if entry is None:
        log.missed.append(site[0])
        entry = _Entry(action, roots)
        if entry.is_whole:
            log.missed.pop()
        outcome = entry.outcome
    else:
        outcome = entry.replay(roots)
    if is_recording:
        log.done.append((site, entry))
    if isinstance(outcome, _Raised):
        raise outcome.error
    return outcome


class _Raised:
    def __init__(self, error: Exception) -> None:
        self.error = error


class _Entry:
    """One recorded action. A replay has other local objects, so it finds them by their paths from the roots."""

    def __init__(self, action: Callable[[], Any], roots: tuple[Any, ...]) -> None:
        self._before = before = _snapshot(roots)
        self._paths = {id(thing): (path, thing) for path, thing in _reached(roots)}
        try:
            with using(None, False):
                self.outcome = action()
        except STAGING_ERRORS:
            raise
        except Exception as error:
            self.outcome = _Raised(error)
        self._changes = before.changes()
        self._made = _snapshot((self.outcome, *self._changes.values()))
        values = [part for place, value in self._changes.items() for part in self._parts(place, value)]
        self.is_whole = not any(is_staged(value) for value in values if id(value) not in self._paths)

    def replay(self, roots: tuple[Any, ...]) -> Any:
        """Make the action's changes again, and give its outcome."""
        now = dict(_reached(roots))

        def counterpart(thing: Any) -> Any:
            return now.get(self._paths[id(thing)][0], thing) if id(thing) in self._paths else thing

        for place in self._made.changes():  # The trace went on to change what the action had made.
            if not (isinstance(place, (Local, Global)) or self._before.holds(place.holder)):
                place.write(self._made.recorded(place))
        for old, value in self._changes.items():
            place = type(old)(counterpart(old.holder), old.key)
            if isinstance(place, Contents) and isinstance(value, tuple):
                parts = self._parts(old, value)
                place.write((*(place.read() if len(parts) < len(value) else ()), *map(counterpart, parts)))
            else:
                place.write(counterpart(value))
        return counterpart(self.outcome)

    def _parts(self, place: Place, value: Any) -> tuple[Any, ...]:
        """What the action put in a place. Of a list that it appended to, that is only the new items."""
        if not (isinstance(place, Contents) and isinstance(value, tuple)):
            return (value,)
        earlier = self._before.recorded(place)
        return value[len(earlier) :] if place.same(earlier, value[: len(earlier)]) else value


def _snapshot(roots: tuple[Any, ...]) -> Snapshot:
    snapshot = Snapshot({"": roots})
    snapshot.read_arrays()
    return snapshot


def _reached(roots: tuple[Any, ...]) -> Iterator[tuple[Path, Any]]:
    pending: list[tuple[Path, Any]] = [((), roots)]
    seen = set()
    for path, thing in pending:
        if id(thing) not in seen and not is_atomic(thing):
            seen.add(id(thing))
            yield path, thing
            if type(thing) is FunctionType:
                inside: Any = zip(thing.__code__.co_freevars, thing.__closure__ or ())
            else:
                inside = parts[1].items() if (parts := flatten_node(thing)) else ()
            pending += [((*path, key), each) for key, each in inside]
