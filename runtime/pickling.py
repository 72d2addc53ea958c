"""Saved names, which keep the paths of private modules out of users' pickles.

A pickle refers to a class by its module and name, so moving a private class would break every pickle that holds one.
Such a class has a *saved name* instead, which never changes, and its instances are pickled as calls of
`tf.Unpickler.restore` with that name. Their attributes are stored as usual. So a class that gains or renames one must
still accept the old state, by a default on the class or in its `__setstate__`.
"""

from __future__ import annotations

import copyreg
import enum
import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar

_Definition = TypeVar("_Definition", bound=Callable[..., Any])

BY_SAVED_NAME: dict[str, Any] = {}
_SAVED_NAMES: dict[type, str] = {}


def pickled_as(saved_name: str) -> Callable[[_Definition], _Definition]:
    """Give a saved name to a private class, or to a function that a `__reduce__` asks for with `call_of`."""

    def register(definition: _Definition) -> _Definition:
        BY_SAVED_NAME[saved_name] = definition
        if isinstance(definition, type):
            _SAVED_NAMES[definition] = saved_name
            copyreg.pickle(definition, functools.partial(_reduce, saved_name))
        return definition

    return register


def public(name: str) -> Any:
    """`tf.name`, for a `__reduce__`. It is defined in a higher layer, and the pickle needs nothing but its name."""
    return getattr(sys.modules["autograph"], name)


def call_of(saved_name: str, *arguments: Any) -> tuple[Any, ...]:
    """What a `__reduce__` returns to have the function of that name called when the pickle is loaded."""
    return public("Unpickler").restore, (saved_name, *arguments)


def _reduce(saved_name: str, instance: Any) -> tuple[Any, ...]:
    if isinstance(instance, enum.Enum):
        return call_of(saved_name, instance.value)
    make, arguments, *state = instance.__reduce_ex__(2)
    return *call_of(saved_name, *(arguments if make is type(instance) else arguments[1:])), *state


def with_saved_classes(value: Any) -> Any:
    """Nested tuples for a pickle, in which classes themselves go by their saved names. They load as the classes."""
    if type(value) is tuple:
        return tuple(map(with_saved_classes, value))
    return _SavedClass(_SAVED_NAMES[value]) if isinstance(value, type) and value in _SAVED_NAMES else value


class _SavedClass:
    def __init__(self, saved_name: str) -> None:
        self._saved_name = saved_name

    def __reduce__(self) -> tuple[Any, ...]:
        return public("Unpickler").find_saved, (self._saved_name,)
