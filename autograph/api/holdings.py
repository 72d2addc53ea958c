"""Listing the parts of a user's container or object. Modules, checkpoints and saved models all find state this way."""

from __future__ import annotations

import collections
import contextlib
import enum
import functools
import types
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from autograph.api.schedules import LearningRateSchedule
from autograph.tracing.places.ownership import holds_places, is_our_class
from autograph.tracing.places.place import fields_of
from autograph.tracing.tensor import Reference

_SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes})
_SEQUENCES = (list, tuple, collections.deque)


class Holdings(NamedTuple):
    """The parts of one object that could lead to state, in an order that is the same in every process."""

    named: dict[str, Any]
    nameless: list[Any]
    """Those that no path picks out, such as the members of a set and the keys of a dict. They have no such order."""


def is_container(value: Any) -> bool:
    """Whether the value has items at positions or under keys."""
    return isinstance(value, (*_SEQUENCES, Mapping)) or (isinstance(value, np.ndarray) and value.dtype == object)


def holdings(value: Any) -> Holdings | None:
    """What a value holds, or None if it is code, plain data or a library's object."""
    if type(value) in _SCALARS:
        return None
    if isinstance(value, Mapping):
        return Holdings(_entries(value), [*(key for key in value if type(key) not in _SCALARS), *_own(value)])
    if is_container(value):
        items = enumerate(value.flat if isinstance(value, np.ndarray) else value)
        return Holdings({str(position): item for position, item in items if type(item) not in _SCALARS}, _own(value))
    if isinstance(value, (set, frozenset)):
        return Holdings({}, [*value, *_own(value)])
    if isinstance(value, Reference):
        return Holdings({"target": value.deref()}, [])
    if isinstance(value, functools.partial):
        return Holdings({"args": value.args, "func": value.func, "keywords": value.keywords}, [])
    return Holdings(_attributes(value), []) if _is_record(value) else None


def as_object(value: Any) -> Holdings:
    """What a Module or the like holds. Its attributes have the names, even if it is a container as well."""
    items = holdings(value) if is_container(value) else None
    return Holdings(_attributes(value), [*items.named.values(), *items.nameless] if items else [])


def _attributes(value: Any) -> dict[str, Any]:
    return dict(sorted((str(name), part) for name, part in fields_of(value).items()))


def _is_record(value: Any) -> bool:
    if isinstance(value, (type, types.ModuleType, enum.Enum)) or not holds_places(type(value)):
        return False
    return isinstance(value, LearningRateSchedule) or not is_our_class(type(value))


def _own(container: Any) -> list[Any]:
    return list(fields_of(container).values()) if _is_record(container) else []


def _entries(mapping: Mapping[Any, Any]) -> dict[str, Any]:
    """A dict's values by the text of their keys. One whose key has no lasting text of its own goes by its position."""
    entries = [(key, at, item) for at, (key, item) in enumerate(mapping.items()) if type(item) not in _SCALARS]
    with contextlib.suppress(TypeError):
        entries = sorted(entries, key=lambda entry: entry[0])
    texts = [str(key) for key, _, _ in entries]
    counts, named = collections.Counter(texts), {}
    for text, (key, position, item) in zip(texts, entries):
        if type(key) is not str and (counts[text] > 1 or " at 0x" in text):
            text = f"#{position}"
            while text in counts:
                text += "#"
        named[text] = item
    return named
