"""Attributes that only some paths set, where the class has a default for the others.

Python reads such an attribute without calling an operator, so the object holds an overlay: the value that a read is to
give. Joins and the end of the trace look under it, so that the runs which never set the attribute leave it unset.
"""

from __future__ import annotations

import copy
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from autograph.runtime.errors import Location
from autograph.tracing.context import current_trace, is_tracing, user_location
from autograph.tracing.errors import MutationError, explain, no_value
from autograph.tracing.extensions import method_of
from autograph.tracing.places import ABSENT, Attribute, Place
from autograph.tracing.staging import aliases
from autograph.tracing.staging.abstract_values import Constant
from autograph.tracing.staging.alternatives import (
    Missing,
    OneOf,
    Unusable,
    may_be_missing,
    possible,
    present,
    split,
    uncached,
)
from autograph.tracing.staging.failures import check
from autograph.tracing.staging.path_conditions import negation
from autograph.tracing.staging.structures import flatten_node
from autograph.tracing.tensor import GraphTensor
from autograph.tracing.weak import WeakScalar


class DefaultOverlay(NamedTuple):
    """The value that an attribute shows, the one that it really holds, and the class's default."""

    shown: Any
    hidden: OneOf
    default: Any
    location: Location | None


def overlay(place: Place) -> None:
    """If the place is an attribute that may be missing, make reading it fall back on the class."""
    if type(place) is not Attribute or not is_tracing() or not may_be_missing(hidden := place.read()):
        return
    if (default := place.inherited()) is not ABSENT:
        shown = split(hidden, lambda option: default if type(option) is Missing else option, keep_missing=True)
    elif hasattr(type(place.holder), "__getattr__"):
        unknown = Unusable(_needs_getattr(place))
        shown = OneOf([(flag, unknown if type(option) is Missing else option) for flag, option in hidden._choices])
    else:
        return
    # It is known by its identity, so it must be an object that no assignment could put there by chance.
    is_new = isinstance(shown, (GraphTensor, OneOf)) and all(shown is not option for _, option in hidden._choices)
    shown = shown if is_new else OneOf([(True, shown)])
    current_trace().overlays[place, id(shown)] = DefaultOverlay(shown, hidden, default, user_location())
    place.write(shown)
    aliases.refresh()


def _needs_getattr(place: Place) -> MutationError:
    return MutationError(
        explain(
            f"`{place.label}` is read after a tensor has decided whether it is set, and its class has `__getattr__`.",
            "The graph cannot call that method in just the runs that left the attribute unset.",
            f"set `{place.label}` before this line, for example in `__init__`.",
        )
    )


def without_overlay(place: Place, value: Any) -> Any:
    """The value that a place really holds, given the one that it shows."""
    found = current_trace().overlays.get((place, id(value))) if type(place) is Attribute else None
    return value if found is None else found.hidden


def read(value: Any) -> Any:
    """An attribute's value, fit to be stored elsewhere: checked not to be missing, and distinct from any overlay."""
    if type(value) not in (OneOf, GraphTensor, WeakScalar) or not is_tracing():
        return value
    if all(found.shown is not value for found in current_trace().overlays.values()):
        return present(value)
    if type(value) is OneOf:
        return present(OneOf(value._choices))
    return WeakScalar(value._value, value._bits) if type(value) is WeakScalar else GraphTensor(value._value)


@method_of(OneOf)
def _without_missing(self: OneOf, fills: bool) -> Any:
    """See `alternatives.present`."""
    if fills and uncached(self):
        return filled(self)
    kept = []
    for condition, option in (choices := possible(self)):
        if type(option) is Missing:
            check(len(choices) > 1 and negation(condition), copy.copy(option.error))
        else:
            kept.append((condition, option))
    return kept[0][1] if len(kept) == 1 else self if len(kept) == len(self._choices) else OneOf(kept)


def filled(value: Any) -> Any:
    """Compute a `cached_property` on the paths that have not yet used it. Any other value is returned as it is."""
    if (error := uncached(value)) is None:
        return value
    known = [option for _, option in value._choices if type(option) is not Missing]
    place = Attribute(holder := error.holder(), error.name)
    if place.read() is not value:
        raise no_value(value, f"reading the cached property `{error.name}` of a copy")

    def settle(option: Any) -> None:
        if type(option) is Missing:
            place.write(ABSENT)
            option = getattr(holder, place.key)
            option = next((each for each in known if _are_alike(each, option)), option)  # Then nothing is joined.
        place.write(option)

    value._branch_on_choices(settle)
    return place.read()


def _are_alike(first: Any, second: Any) -> bool:
    """Whether two values hold equal data, and no different tensors."""
    if first is second or type(first) is not type(second):
        return first is second
    if type(first) is np.ndarray:
        return (first.dtype, first.shape, first.tobytes()) == (second.dtype, second.shape, second.tobytes())
    if (parts := flatten_node(first)) is None or (others := flatten_node(second)) is None:
        return Constant(first) == Constant(second)
    same_node = parts[0] == others[0] and list(parts[1]) == list(others[1])
    return same_node and all(map(_are_alike, parts[1].values(), others[1].values()))


def verify() -> None:
    """Raise if a class's default has changed since it went into an overlay."""
    for (place, _), found in current_trace().overlays.items():
        now, then = (each.__func__ if type(each) is MethodType else each for each in (place.inherited(), found.default))
        if place.read() is found.shown and now is not then:
            raise MutationError(
                explain(
                    f"The class's `{place.key}` is changed after a tensor has decided whether to hide it.",
                    "The graph reads the class's value on this line, and would miss the change.",
                    f"set `{place.label}` before this line, for example in `__init__`.",
                    found.location,
                )
            )


def remove_overlays() -> None:
    """Leave in each attribute what it really holds, at the end of a trace."""
    verify()
    for (place, _), found in current_trace().overlays.items():
        if place.read() is found.shown:
            place.write(found.hidden)
