"""Telling a trace's changes to Python state from those that other threads and signal handlers make meanwhile."""

from __future__ import annotations

import collections
import functools
import signal
import sys
import threading
import types
from collections.abc import Collection, Iterator
from typing import Any

from autograph.tracing.context import current_trace
from autograph.tracing.errors import UnstageableError, explain
from autograph.tracing.places import Contents, Item, Place, Snapshot, is_library_code
from autograph.tracing.places.access_sets import AccessSet
from autograph.tracing.places.accesses import Definition
from autograph.tracing.places.ownership import is_our_class


class OtherThreads:
    """Attributes each change to one trace or to other threads. Only the trace's are undone, joined or repeated."""

    def __init__(self, snapshot: Snapshot, traced: Definition | None) -> None:
        self._snapshot, self._traced, self._known_writes = snapshot, traced, current_trace().known_writes
        self._had_threads = threading.active_count() > 1
        self._access_set: AccessSet | None = None
        self._size = 0
        self._shared = self._shared_sequences() if self._exist() else []

    def require_no_race(self) -> None:
        """Refuse to go on if the trace is about to change a list or a deque that another thread's code changes too.

        Both may append in Python. But a trace could not tell their items from its own, which it undoes and repeats.
        """
        for place in self._shared:
            if (id(place.holder), ...) in self._known_writes or self._current().writes(place):
                raise UnstageableError(
                    explain(
                        f"The function changes `{place.label}`, and so does another thread.",
                        "What that thread adds while the function is traced would be taken for the function's own.",
                        "give each a list of its own, or use a queue.Queue.",
                    )
                )

    def wrote(self, place: Place) -> bool:
        """Whether another thread changed a place. It did if the code that was traced had no way to."""
        if not (self._exist() and self._snapshot.has(place)):
            return False
        if place in self._shared and (id(place.holder), place.key) not in self._known_writes:
            return True  # The trace is refused before it changes one.
        if not self._known_writes.isdisjoint([(id(place.holder), ...), (id(place.holder), place.key)]):
            return False
        if self._access_set and self._access_set.writes(place):  # Access sets only grow, so an old one will do.
            return False
        ours = self._current()
        if not ours.may_write(place):
            return True
        # A container that the trace only hands on, and was not seen to change, is theirs if their code changes it.
        is_plain = isinstance(place, (Contents, Item)) and not hasattr(type(place.holder), "__missing__")
        return is_plain and not ours.writes(place) and self._theirs.writes(place)

    def have_overtaken(self, inputs: Collection[Place]) -> bool:
        """Whether another thread has changed what the trace takes for constant, so that the trace is already stale."""
        return any(self._current().reads(place) for place in self._snapshot.others_changes() if place not in inputs)

    def share(self, place: Place) -> bool:
        """Whether another thread's code names a place that the traced function will only read."""
        is_named = self._exist() and self._theirs.snapshot.has(place) and bool(self._theirs.uses(place))
        return is_named and not AccessSet(self._snapshot).may_write(place)

    def _shared_sequences(self) -> list[Place]:
        held = (thing for thing in self._snapshot.objects() if issubclass(type(thing), (list, collections.deque)))
        places: list[Place] = [Contents(thing, None, self._snapshot.label_of(thing)) for thing in held]
        return list(filter(self._running_now().writes, places)) if places else []

    def _exist(self) -> bool:
        return self._had_threads or threading.active_count() > 1 or bool(self._handlers)

    @functools.cached_property
    def _theirs(self) -> AccessSet:
        return self._running_now()

    def _running_now(self) -> AccessSet:
        running = Snapshot({"": (self._handlers, list(_running_elsewhere()))})
        return AccessSet(running, skipped=[self._traced] if self._traced else ())

    @functools.cached_property
    def _handlers(self) -> list[Any]:
        found = (signal.getsignal(number) for number in range(1, signal.NSIG))
        return [x for x in found if callable(x) and x is not signal.default_int_handler and not is_our_class(type(x))]

    def _current(self) -> AccessSet:
        size = len(self._snapshot.ran) + len(self._snapshot.links)
        if self._access_set is None or size != self._size:
            self._access_set, self._size = AccessSet(self._snapshot, only_run=True), size
        return self._access_set


def _running_elsewhere() -> Iterator[Any]:
    """The user's functions that background threads are in the middle of, with their variables."""
    frames: dict[int, Any] = sys._current_frames()
    for thread in frames.keys() - {threading.get_ident(), threading.main_thread().ident}:
        frame = frames[thread]
        while frame is not None:
            if not is_library_code(code := frame.f_code):
                variables = dict(frame.f_locals)
                cells = tuple(types.CellType(variables.get(name)) for name in code.co_freevars)
                yield types.FunctionType(code, frame.f_globals, closure=cells), variables
            frame = frame.f_back
