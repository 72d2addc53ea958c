"""Provenance: the runs in which a join's copy stands for the object that a place held before the call.

After `if c: self.items = [c]`, the place holds a copy on both paths. A flag goes through the join with it, so that a
call which has not rebound the place leaves the very object there. Where nothing is known, the copy is stored.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any, NamedTuple

from autograph.tracing.context import current_trace, state
from autograph.tracing.places import Place
from autograph.tracing.staging.path_conditions import Condition, all_of
from autograph.tracing.staging.structures import flatten_node


class Provenance(NamedTuple):
    """A copy that stands for `original` if the `condition` holds, for as long as none of its `parts` changes."""

    copy: Any
    original: Any
    condition: Condition
    parts: list[tuple[Any, dict[Any, Any]]]  # Each new object in it, with the fields that it was made with.


class Kept(Place):
    """The flag that says whether a place still holds what it held before the call. Only joins carry it."""

    __slots__ = ("place",)

    def __init__(self, place: Place) -> None:
        super().__init__(place.holder, (type(place), place.key), place.label)
        self.place = place

    def read(self) -> Condition:
        return stands_for(self.place.read(), current_trace().held_before(self.place))


def with_flags(places: Iterable[Place]) -> list[Place]:
    """The places, and the flag of each one that held a mutable object before the call."""
    held = {place: flatten_node(current_trace().held_before(place)) for place in places}
    return [*held, *(Kept(place) for place, parts in held.items() if parts and parts[0].is_mutable)]


def of(value: Any) -> Provenance | None:
    """What is known of a value, if it is a copy and has not been changed."""
    known = current_trace().provenance.get(id(value))
    return known if known and all(_has_fields(*part) for part in known.parts) else None


def stands_for(value: Any, original: Any) -> Condition:
    """When a value is the original, or a faithful copy that has taken its place."""
    known = of(value)
    return known.condition if known and known.original is original else value is original


def note(copy: Any, original: Any, condition: Condition) -> None:
    """Say that a new value stands for an object, which may itself be a copy, if a condition holds."""
    is_old = state.watcher.outlives
    if condition is False or is_old(copy) or flatten_node(copy) is None:
        return
    parts, pending = {}, [copy]
    for each in pending:
        if id(each) not in parts and not is_old(each) and (found := flatten_node(each)):
            parts[id(each)] = each, found[1]
            pending += found[1].values()
    made = Provenance(copy, original, condition, list(parts.values()))
    if earlier := of(original):
        made = Provenance(copy, earlier.original, all_of([condition, earlier.condition]), made.parts + earlier.parts)
    current_trace().provenance[id(copy)] = made


def _has_fields(thing: Any, fields: dict[Any, Any]) -> bool:
    parts = flatten_node(thing)
    return (
        parts is not None
        and list(parts[1]) == list(fields)
        and all(map(operator.is_, parts[1].values(), fields.values()))
    )
