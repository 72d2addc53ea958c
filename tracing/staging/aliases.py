"""Alias guards, which forbid changes to a mutable object once a join has copied it.

A join rebuilds the objects that pass through it. If the original can still be reached, Python would have one object
under two names where the trace has two objects, so neither may change.
"""

from __future__ import annotations

import collections
import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograph.runtime.errors import Location
from autograph.tracing.context import current_trace, state, user_location
from autograph.tracing.errors import MutationError, explain
from autograph.tracing.places import Contents, Local, Snapshot
from autograph.tracing.staging.abstract_values import AbstractValue
from autograph.tracing.staging.structures import flatten_node
from autograph.tracing.tracebacks import user_frames
from autograph.tracing.tree import Key

Copies = Sequence[tuple[AbstractValue, Any]]
"""Objects, each paired with the abstract value that it was flattened into or built from."""


class AliasGuard(NamedTuple):
    """An object that must not change, with the fields that it had when it was copied."""

    thing: Any
    fields: dict[Key, Any]
    location: Location | None
    name: str | None

    @classmethod
    def of(cls, thing: Any, name: str | None = None) -> AliasGuard:
        return cls(thing, _fields(thing), user_location(), name or _name_of(thing))

    def is_broken(self) -> bool:
        now = _fields(self.thing)
        return now.keys() != self.fields.keys() or any(now[key] is not self.fields[key] for key in now)

    def staging_error(self) -> MutationError:
        name = self.name or _name_of(self.thing)
        return MutationError(
            explain(
                f"{f'`{name}`' if name else 'An object'} (a {type(self.thing).__name__}) is changed after a tensor "
                "has decided which object it is.",
                "The graph holds a copy from this line on, and another name for the original would miss the change.",
                "copy the object before this line, or build a new one in place of changing it.",
                self.location,
            )
        )


def _fields(thing: Any) -> dict[Key, Any]:
    parts = flatten_node(thing)
    return parts[1] if parts else {}


def reachable() -> Snapshot:
    """A snapshot of all that the variables of the user's running functions lead to."""
    snapshot = Snapshot()
    for frame in user_frames():
        if frame.f_code.co_flags & inspect.CO_OPTIMIZED:
            for name, value in dict(frame.f_locals).items():
                snapshot.include(name, value)
            for name in frame.f_code.co_names:
                snapshot.include(name, frame.f_globals.get(name))
    return snapshot


def _name_of(thing: Any) -> str | None:
    variables = (each for frame in user_frames() for each in dict(frame.f_locals).items())
    return next((name for name, value in variables if value is thing), None)


def is_shared(array: Any) -> bool:
    """Whether more than one name, place or view leads to an array."""
    variables = [
        value
        for frame in user_frames()
        for name, value in dict(frame.f_locals).items()
        if name not in frame.f_code.co_freevars and frame.f_code.co_flags & inspect.CO_OPTIMIZED
    ]
    live = reachable()
    stored = [value for place, value in live.places() if type(place) not in (Local, Contents)]
    items = [item for thing in live.objects() if isinstance(thing, (list, tuple, collections.deque)) for item in thing]
    arrays = (thing for thing in live.objects() if isinstance(thing, np.ndarray) and isinstance(array, np.ndarray))
    views = [thing for thing in arrays if np.may_share_memory(thing, array)]
    names = sum(value is array for value in (*variables, *stored, *items))
    return names > 1 or len(views) > 1 or state.watcher.outlives(array)


def require_unshared(array: Any) -> None:
    """Refuse to let `array += number` put a tensor in the array's place, if another name would miss the change."""
    if is_shared(array):
        name = _name_of(array)
        raise MutationError(
            explain(
                f"{f'`{name}`' if name else 'A NumPy array'} is changed in place by what a tensor decides.",
                "The result is a tensor, and whatever else refers to the array would miss the change.",
                "write `a = a + b` and pass the result on, or keep the values in a tf.Variable.",
            )
        )


def shared(paths: Sequence[tuple[Copies, set[int]]]) -> list[tuple[AbstractValue, Any]]:
    """The originals that have another alias: each is copied twice on one path, or still reachable, or itself a copy.

    Each path comes with the ids of the objects that it has copied before, or that are copies.
    """
    live, found = reachable() if paths else Snapshot(), []
    for opened, copied in paths:
        counts = collections.Counter(id(thing) for _, thing in opened)
        found += [
            (abstract, thing)
            for abstract, thing in opened
            if counts[id(thing)] > 1 or id(thing) in copied or live.holds(thing)
        ]
    return found


def copies_of(originals: Copies, made: Copies) -> list[Any]:
    """The objects in `made` that stand for any of the originals."""
    abstracts = {id(abstract) for abstract, _ in originals}
    return [thing for abstract, thing in made if id(abstract) in abstracts]


def guard(things: Iterable[Any], names: Mapping[int, str] | None = None) -> None:
    """Forbid any later change to these objects. `names` gives the user's names for some of them, by id."""
    guards = current_trace().alias_guards
    for thing in things:
        if id(thing) not in guards:
            guards[id(thing)] = AliasGuard.of(thing, (names or {}).get(id(thing)))


def verify() -> None:
    """Raise if a guarded object has changed."""
    for each in current_trace().alias_guards.values():
        if each.is_broken():
            raise each.staging_error()


def release(earlier: Collection[int], is_old: Callable[[Any], bool]) -> list[Any]:
    """Drop the guards that one path put on older objects, and give those objects. Other paths may change them."""
    alias_guards = current_trace().alias_guards
    return [
        alias_guards.pop(key).thing
        for key in list(alias_guards)
        if key not in earlier and is_old(alias_guards[key].thing)
    ]


def refresh() -> None:
    """Accept the guarded objects as they are, after staging itself has rewritten places."""
    alias_guards = current_trace().alias_guards
    alias_guards.update({key: each._replace(fields=_fields(each.thing)) for key, each in alias_guards.items()})
