"""Other threads and signal handlers, which go on changing Python's state while a function is traced."""

from __future__ import annotations

import functools
import signal
import sys
import threading
import types
from collections.abc import Callable, Collection, Iterator
from typing import Any

from tracing.places import Place, Snapshot, is_library_code
from tracing.places.footprint import Footprint
from tracing.places.mentions import Definition
from tracing.places.ownership import is_our_class


class Bystanders:
    """Tells their changes from those of one trace, which are the only ones to be undone, joined or repeated."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._had_threads = snapshot, threading.active_count() > 1
        self._footprint: Footprint | None = None
        self._size = 0

    def wrote(self, place: Place) -> bool:
        """Whether a change to the place is theirs, since the traced code has no way to make it."""
        if not (self._had_threads or threading.active_count() > 1 or self._handlers) or not self._snapshot.has(place):
            return False
        # A footprint only grows, so an earlier one is enough to show that the place is the trace's.
        return not (self._footprint and self._footprint.may_write(place)) and not self._current().may_write(place)

    def have_overtaken(self, inputs: Collection[Place]) -> bool:
        """Whether they have changed what the trace takes for constant, so that it is out of date once it is made."""
        return any(self._current().reads(place) for place in self._snapshot.others_changes() if place not in inputs)

    def users(self, traced: Definition | None) -> Callable[[Place], bool]:
        """A test for the places that the traced function only reads, and that their code names."""

        @functools.cache
        def theirs() -> Footprint:
            return Footprint(Snapshot({"": (self._handlers, list(_running_elsewhere()))}), [traced] if traced else ())

        return lambda place: self.wrote(place) and theirs().snapshot.has(place) and bool(theirs().uses(place))

    @functools.cached_property
    def _handlers(self) -> list[Any]:
        found = (signal.getsignal(number) for number in range(1, signal.NSIG))
        return [x for x in found if callable(x) and x is not signal.default_int_handler and not is_our_class(type(x))]

    def _current(self) -> Footprint:
        size = len(self._snapshot.ran) + len(self._snapshot.links)
        if self._footprint is None or size != self._size:
            self._footprint, self._size = Footprint(self._snapshot, whole=True), size
        return self._footprint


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
