"""Provenance: the runs in which a join's copy stands for the object that a place held before the call.

After `if c: self.items = [c]`, the place holds a copy on both paths. A flag goes through the join with it, so that a
call which has not rebound the place leaves the very object there.

That will not do if the call goes on to change the copy, or to give it another name. The function is then traced again
with the original *kept apart*: no join copies it, and the place holds a `OneOf` of it and the new object. That is not
the default because each use of a `OneOf` takes a branch.
"""

from __future__ import annotations

import collections
import operator
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from autograph.tracing.context import current_trace, state
from autograph.tracing.operands import DynamicListBase
from autograph.tracing.places import Place
from autograph.tracing.staging.alternatives import OneOf
from autograph.tracing.staging.path_conditions import Condition, all_of, negation
from autograph.tracing.staging.structures import flatten_node
from autograph.tracing.tree import is_node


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
    held = {place: current_trace().held_before(place) for place in places}
    return [*held, *(Kept(place) for place, thing in held.items() if _is_mutable(thing) and not is_kept_apart(thing))]


def keep_apart(originals: Iterable[Any]) -> None:
    """Let no join copy these objects, or the containers and dataclasses in them."""
    pending, seen = list(originals), set()
    for each in pending:
        if id(each) not in seen and (parts := flatten_node(each)):
            seen.add(id(each))
            current_trace().kept_apart.update([id(each)] if parts[0].is_mutable else ())
            if type(each) is OneOf:
                pending += (option for _, option in each._choices)
            else:
                pending += filter(is_node, parts[1].values())


def is_kept_apart(thing: Any) -> bool:
    """Whether an older object must come through every join as itself."""
    return state.trace is not None and id(thing) in state.trace.kept_apart


def of(value: Any) -> Provenance | None:
    """What is known of a value, if it is a copy and has not been changed."""
    known = current_trace().provenance.get(id(value))
    if known and not all(_has_fields(*part) for part in known.parts):
        current_trace().miscopied[id(known.original)] = known.original
        return None
    return known


def note_names(things: Iterable[Any], values: Mapping[Place, Any]) -> None:
    """Find the copies that have a name besides their original's place. `things` has an object once for each name."""
    trace, names = current_trace(), collections.Counter(map(id, things))
    for place, value in values.items():
        if (known := trace.provenance.get(id(value))) and known.original is trace.held_before(place):
            names.subtract({id(part) for part, _ in known.parts})
    for known in trace.provenance.values():
        if any(names[id(part)] > 0 and type(part) is not OneOf and _is_mutable(part) for part, _ in known.parts):
            trace.miscopied[id(known.original)] = known.original


def miscopied() -> list[Any]:
    """The originals that should have been kept apart, as far as the trace has got."""
    for known in current_trace().provenance.values():
        of(known.copy)
    return list(current_trace().miscopied.values())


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
        if id(each) in parts or is_old(each) or isinstance(each, DynamicListBase):
            continue
        if found := flatten_node(each):
            parts[id(each)] = each, found[1]
            pending += found[1].values()
    made = Provenance(copy, original, condition, list(parts.values()))
    if earlier := of(original):
        made = Provenance(copy, earlier.original, all_of([condition, earlier.condition]), made.parts + earlier.parts)
    current_trace().provenance[id(copy)] = made


def either(is_kept: Condition, original: Any, copy: Any) -> Any:
    """What a place holds after a decorated callee that leaves it its `original` in some runs."""
    choices = original._choices if type(original) is OneOf else [(True, original)]
    if any(is_kept_apart(option) for _, option in choices):
        return OneOf([(is_kept, original), (negation(is_kept), copy)])
    note(copy, original, is_kept)
    return copy


def _is_mutable(thing: Any) -> bool:
    parts = flatten_node(thing)
    return parts is not None and parts[0].is_mutable


def _has_fields(thing: Any, fields: dict[Any, Any]) -> bool:
    parts = flatten_node(thing)
    return (
        parts is not None
        and list(parts[1]) == list(fields)
        and all(map(operator.is_, parts[1].values(), fields.values()))
    )
