"""The Python state of a ConcreteFunction. What it only reads is frozen, and what it writes is carried on."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from autograph.tracing.context import state
from autograph.tracing.function.cache import Cache, Match
from autograph.tracing.function.entry import MISS
from autograph.tracing.function.outputs import SideEffect
from autograph.tracing.function.trace_types import Leaves
from autograph.tracing.places import LargeArray, Place, Snapshot
from autograph.tracing.places.access_sets import AccessSet
from autograph.tracing.places.accesses import ANY, Use
from autograph.tracing.variable import Variable


class PythonState:
    """The places that a traced function can get to, and the calls for which the trace alone will not do.

    State that moves on may need other traces, as when None becomes a tensor. They are kept in a cache of their own,
    and are found and made with the frozen values back in their places.
    """

    def __init__(self, source: Cache, match: Match) -> None:
        self.source = source
        self.writes = writes_of(match)
        access_set = AccessSet(Snapshot({"": (source.tracer.function, match.arguments.args, match.arguments.kwargs)}))
        own = set(map(id, match.arguments.containers))
        places = [
            place for place in access_set.places() if type(place) is not LargeArray and id(place.holder) not in own
        ]
        outside = [place for place in (*places, *self.writes) if id(place.holder) not in own]
        self.read = {place for place in outside if access_set.reads(place) or _is_read_by_name(place, access_set)}
        # Storing the value that a place already has leaves no write in a trace. A Variable is stored once.
        written = {place: place.read() for place in places if place in self.writes or access_set.writes(place)}
        self._live = {place: value for place, value in written.items() if not isinstance(value, Variable)}
        self.frozen = {
            place: place.read()
            for place in places
            if access_set.reads(place) and place not in self._live and place not in self.writes
        }
        self._cache = source.continuing(match.traced)
        self.can_change = bool(self.writes or self._live)

    def moves_on(self) -> bool:
        """Whether a call now has more to do than to run the graph."""
        return bool(self.writes or _changed(self._live))

    def call_quickly(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The result of a call like an earlier one, or else MISS."""
        for entry in () if _changed(self.frozen) else self._cache.entries:
            if (result := entry(args, kwargs)) is not MISS:
                return result
        return MISS

    def call(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Make a call whose arguments fit the signature."""
        cache = self._cache
        if state.graph is not None:
            with holding(self.frozen):
                return cache.call(args, kwargs)
        with cache.lock:
            with holding(self.frozen):
                match = cache.for_a_call(args, kwargs)
            for place in writes_of(match):
                self.frozen.pop(place, None)
            return cache.run(match, args, kwargs)


@contextlib.contextmanager
def holding(values: Mapping[Place, Any]) -> Iterator[None]:
    """Make some places hold other values for a while. One that is written meanwhile keeps what it is given."""
    saved = {place: place.read() for place in _changed(values)}
    try:
        for place in saved:
            place.write(values[place])
        yield
    finally:
        for place, value in saved.items():
            if place.same(values[place], place.read()):
                place.write(value)


def _is_read_by_name(place: Place, access_set: AccessSet) -> bool:
    return any(each.name is ANY and Use.READ in each.use for each in access_set.uses(place))


def _changed(values: Mapping[Place, Any]) -> Sequence[Place]:
    return [place for place, value in list(values.items()) if not place.same(value, place.read())]


def writes_of(match: Match) -> dict[Place, SideEffect]:
    """The writes of one call, by their places."""
    traced, arguments, found = match
    leaves = Leaves((), (*arguments.containers, *found[traced.extra_inputs :]))
    return {write.kind(write.holder.unflatten(leaves), write.key): write for write in traced.writes}
