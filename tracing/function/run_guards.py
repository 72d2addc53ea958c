"""Run guards: checks that Python state which a graph holds as a constant does not change while the graph runs.

Ordinary guards check the state when a call begins. That is not enough for a flag that a loop waits for, which another
thread or a signal handler may set, nor for what a callback changes before the graph's next use of it. Such a change
ends the call with an error.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from autograph.runtime import cancellation
from autograph.runtime.errors import Location
from autograph.tracing.context import current_trace, state
from autograph.tracing.errors import MutationError, explain
from autograph.tracing.function.source import Source, tuple_of
from autograph.tracing.function.values import same_value
from autograph.tracing.places import ABSENT, Attribute, Contents, Global, Item, LargeArray, Place
from autograph.tracing.places.access_sets import AccessSet
from autograph.tracing.places.accesses import ANY
from autograph.tracing.staging.orders import KeyOrder
from autograph.tracing.tensor import Tensor

_MOST_ITEMS, _MOST_BYTES = 8, 64  # Of a container that may stand for a flag. Each call reads it.


class Invariant(NamedTuple):
    """The reason why a place must not change while the graph runs."""

    location: Location | None
    is_polled: bool  # Whether a loop reads it. Otherwise a callback may change it.
    reset: tuple[Any, ...] = ()  # The value that the function gives it before the loop, if there is one.


class _GuardedPlace(NamedTuple):
    """A place that must not change, in terms that each call can resolve against its own objects."""

    kind: type[Place]
    holder: int  # Its position among the outside objects of a call.
    key: Any
    owner_label: str
    invariant: Invariant

    def place(self, outside: Sequence[Any]) -> Place:
        return self.kind(outside[self.holder], self.key, self.owner_label)


class RunGuard:
    """Guards the places that one trace relies on for the length of a run."""

    def __init__(self, invariants: Mapping[Place, Invariant], first: int, copies: Sequence[Any]) -> None:
        """Calls will find the `holders` from position `first` on, and the arguments that were `copies` at the start."""
        positions = {id(each): at for at, each in enumerate(copies)}
        self.holders = list({id(x.holder): x.holder for x in invariants if id(x.holder) not in positions}.values())
        positions |= {id(each): at for at, each in enumerate(self.holders, first)}
        self._places = [
            _GuardedPlace(type(x), positions[id(x.holder)], x.key, x.owner_label, invariants[x]) for x in invariants
        ]
        self.resets = [guarded for guarded in self._places if guarded.invariant.reset]
        self._has_callbacks = not all(guarded.invariant.is_polled for guarded in self._places)
        source = Source(ABSENT=ABSENT)
        source.add(
            f"return {tuple_of([_reading(place, guarded, source) for place, guarded in zip(invariants, self._places)])}"
        )
        self._read = source.compile("outside")

    def around(self, outside: Sequence[Any], run: Callable[..., Any], *operands: Any) -> Any:
        """`run(*operands)`, with the places guarded. Inside another trace, that trace takes the guard over."""
        if state.graph is not None:
            current_trace().invariants.update(
                (guarded.place(outside), guarded.invariant._replace(reset=())) for guarded in self._places
            )
            return run(*operands)
        for guarded in self.resets:  # Or a handler that sets a flag which the last call left set would go unnoticed.
            guarded.place(outside).write(*guarded.invariant.reset)
        thread, before = cancellation.current, self._read(outside)
        changed: dict[Place, Any] = {}
        outer, thread.watch = thread.watch, lambda: self._check(outside, before, changed, is_polled=True)
        try:
            results = run(*operands)
        except MutationError:
            for place, value in changed.items():  # The failed call has made its own writes, which came earlier.
                place.write(value)
            raise
        finally:
            thread.watch = outer
        if self._has_callbacks:
            self._check(outside, before, changed, is_polled=False)
        return results

    def undoing_resets(self, outside: Sequence[Any], run: Callable[..., Any]) -> Callable[..., Any]:
        """`run`, which if it fails puts back what `around` is about to reset. It may not have come to those writes."""
        before = {place: place.read() for place in (guarded.place(outside) for guarded in self.resets)}

        def undoing(*operands: Any) -> Any:
            try:
                return run(*operands)
            except BaseException:
                for guarded, (place, value) in zip(self.resets, before.items()):
                    if place.read() is guarded.invariant.reset[0]:
                        place.write(value)
                raise

        return undoing if before else run

    def _check(self, outside: Sequence[Any], before: Sequence[Any], changed: dict[Place, Any], is_polled: bool) -> None:
        for guarded, old, now in zip(self._places, before, self._read(outside)):
            if now is not old and guarded.invariant.is_polled is is_polled:
                place = guarded.place(outside)
                if not (place.same(old, now) or same_value(now, old)):
                    changed[place] = now
                    raise _changed(place, guarded.invariant)


def _reading(place: Place, guarded: _GuardedPlace, source: Source) -> str:
    """An expression for what a place holds. Each call reads them all, so the usual kinds are written out."""
    holder, key, kind = f"outside[{guarded.holder}]", source.constant(place.key), type(place.holder)
    if isinstance(place, Item):
        return f"dict.get({holder}, {key}, ABSENT)"
    if type(place) is Attribute and kind.__getattribute__ in (object.__getattribute__, type.__getattribute__):
        return f"{holder}.__dict__.get({key}, ABSENT)" if kind.__dictoffset__ else "ABSENT"
    return f"{source.constant(guarded.kind)}({holder}, {key}).read()"


def flags_in(traced: AccessSet, changes: Mapping[Place, Any]) -> Iterator[tuple[Place, Invariant]]:
    """The places that may be flags: the scalars and small containers that a trace's loops read."""
    wanted = {place: place for place in _small_places(traced)}
    for snapshot, location in current_trace().loops if wanted else ():
        loop = AccessSet(snapshot)
        for place in (wanted[place] for place in _small_places(loop) if place in wanted):
            seen = snapshot.recorded(place)
            is_reset = _is_scalar(seen) and not isinstance(seen, Tensor) and changes.get(place, ABSENT) is seen
            yield place, Invariant(location, True, (seen,) * is_reset)


def _small_places(access_set: AccessSet) -> Iterator[Place]:
    snapshot = access_set.snapshot
    for place in filter(access_set.reads, access_set.places()):
        value = snapshot.recorded(place)
        if type(place) is Contents:
            is_small = len(value) <= (_MOST_BYTES if type(value) is bytes else _MOST_ITEMS)
        elif type(place) is Item and len(place.holder) > _MOST_ITEMS:
            is_small = any(each.key is not ANY for each in access_set.reads(place))
        else:
            is_small = type(place) is not LargeArray and (_is_scalar(value) or value is ABSENT)
        if is_small and not (type(place) is Global and value is ABSENT):  # That is a builtin.
            yield place
    for thing in snapshot.objects():
        if isinstance(thing, dict) and len(thing) <= _MOST_ITEMS:
            keys = KeyOrder(thing, None, snapshot.label_of(thing))
            yield from [keys] * any(each.key is ANY for each in access_set.reads(keys))


def _is_scalar(value: Any) -> bool:
    is_plain = value is None or isinstance(value, (int, float, str, enum.Enum))
    return is_plain or (isinstance(value, Tensor) and value._shape == ())


def _changed(place: Place, invariant: Invariant) -> MutationError:
    if not invariant.is_polled:
        return shared_with_a_callback(place, invariant.location)
    return MutationError(
        explain(
            f"`{place.label}` has changed while a compiled loop that reads it was running, so the call was stopped.",
            "The loop was compiled for the value that it had when the call began, and cannot see another.",
            "keep it in a tf.Variable, and set it with `assign`.",
            invariant.location,
        )
    )


def shared_with_a_callback(place: Place, location: Location | None) -> MutationError:
    """The error for a place that a callback changes, and that the decorated function uses too."""
    return MutationError(
        explain(
            f"`{place.label}` is changed by Python code that the graph calls, and the decorated function uses it too.",
            "The graph carries its own value for it, and would miss the change.",
            "keep it in a tf.Variable, or have that code return the new value.",
            location,
        )
    )
