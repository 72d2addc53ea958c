"""Looking at an object itself, where a tensor decides which object it is or which attributes it has."""

from __future__ import annotations

from typing import Any

from autograph.operators import library_calls
from autograph.operators.builtins import type_
from autograph.tracing.context import is_tracing
from autograph.tracing.errors import no_value
from autograph.tracing.places import Attribute
from autograph.tracing.places.place import fields_of
from autograph.tracing.staging.alternatives import OneOf, Unusable, may_be_missing, present, split
from autograph.tracing.staging.defaults import without_overlay


def description(thing: Any, name: str) -> Any:
    """`thing.__class__`, `thing.__dict__` or `thing.__name__`."""
    if not is_tracing():
        return getattr(thing, name)

    def of(each: Any) -> Any:
        if name == "__class__" and type_(each) is not type(each):
            return type_(each)
        return getattr(inspected(each, "vars") if name == "__dict__" else each, name)

    return split(thing, of)


def inspected(thing: Any, function: str) -> Any:
    """What to give to `vars` or `dir`. The dict that `vars` gives can itself say that a key may be missing."""
    if not is_tracing():
        return thing
    if library_calls.is_outside(thing):
        raise library_calls.unreadable(thing, f"`{function}`")
    if type(thing) in (OneOf, Unusable) or any(
        without_overlay(Attribute(thing, name), value) is not value or (function == "dir" and may_be_missing(value))
        for name, value in fields_of(thing).items()
    ):
        raise no_value(thing, f"`{function}`, which lists attributes that a tensor decides on,")
    return thing


def having(thing: Any, name: str) -> Any:
    """The object whose attribute is being deleted, after a check that the run will find one there."""
    if is_tracing():
        split(thing, lambda each: _require(each, name))
    return thing


def _require(thing: Any, name: str) -> None:
    if may_be_missing(value := without_overlay(Attribute(thing, name), fields_of(thing).get(name))):
        present(value, fills=False)
