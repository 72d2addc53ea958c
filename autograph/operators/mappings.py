"""Python's operations on dicts, where a tensor decides a key, or where a key is conditional: set on only some paths."""

from __future__ import annotations

import collections
import numbers
from collections.abc import Callable
from types import FunctionType, MappingProxyType, MethodType
from typing import Any, NoReturn

import numpy as np

from autograph.operators import upcalls
from autograph.operators.library_use import library_use
from autograph.operators.logic import truth
from autograph.tracing.context import state
from autograph.tracing.errors import UnstageableError, explain, no_value, unmissable
from autograph.tracing.places import ABSENT, Item
from autograph.tracing.staging.alternatives import Missing, OneOf, holds_where, may_be_missing, present, split
from autograph.tracing.staging.branches import branch, select
from autograph.tracing.staging.failures import check
from autograph.tracing.staging.orders import MARK, Keys
from autograph.tracing.staging.path_conditions import Condition, all_of, any_of
from autograph.tracing.tensor import TensorLike

_REAL_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))


class _View:
    """A view of a dict whose keys a tensor decides. Python's own would count the keys that may be missing."""

    _holds_places = True

    def __init__(self, view: Any) -> None:
        self._view = view

    @property
    def mapping(self) -> Any:
        return self._view.mapping

    def _refuse(self, *others: Any) -> NoReturn:
        raise no_value(dict(self.mapping), "this use of its keys, values or items")

    __and__ = __rand__ = __or__ = __ror__ = __sub__ = __rsub__ = __xor__ = __rxor__ = isdisjoint = _refuse
    __eq__ = __le__ = __lt__ = __ge__ = __gt__ = __iter__ = __len__ = __repr__ = _refuse


VIEWS: tuple[Any, ...] = tuple((real, type(real.__name__, (_View,), {})) for real in _REAL_VIEWS)
"""For the views of keys, of values and of items: Python's class, and ours."""


def guarded(view: Any) -> Any:
    """A view of a dict, or what stands in for it if a tensor decides the keys."""
    if not has_conditional_keys(view):
        return view
    return next(ours(view) for real, ours in VIEWS if isinstance(view, real))


def exists(value: Any) -> Condition:
    """Whether a value that was read from a dict or an object stands for one that is really there."""
    return type(value) is not OneOf or holds_where(value, lambda option: type(option) is not Missing)


def has_conditional_keys(value: Any) -> bool:
    """Whether a value is a dict, or a view of one, whose keys or their order a tensor decides."""
    if isinstance(value, _View):
        return True
    if isinstance(value, VIEWS):
        keys, values = value.mapping.keys(), value.mapping.values()
    elif type(value) is MappingProxyType:
        keys, values = value.keys(), value.values()
    elif isinstance(value, dict):
        keys, values = dict.keys(value), dict.values(value)
    else:
        return False
    return MARK in keys or (OneOf in map(type, values) and any(map(may_be_missing, values)))


def length(mapping: Any) -> Any:
    """`len(mapping)`."""
    return sum(condition for condition, _ in entries(mapping).values())


def entries(mapping: Any) -> dict[Any, tuple[Condition, Callable[[], Any]]]:
    """By key, each item that iterating over a dict or its view may give: whether it does, and a way to get it."""
    source = mapping.mapping if isinstance(mapping, VIEWS) else mapping
    gives_keys, gives_values = not isinstance(mapping, VIEWS[1]), isinstance(mapping, VIEWS[1:])

    def getter(key: Any) -> Callable[[], Any]:
        return lambda: key if not gives_values else (key, present(source[key])) if gives_keys else present(source[key])

    return {key: (exists(value), getter(key)) for key, value in source.items() if key is not MARK}


def keys_of(mapping: Any) -> Keys:
    """The order of a dict, or of the dict behind a view."""
    source = mapping.mapping if isinstance(mapping, VIEWS) else mapping
    return Keys(tuple(source), source.get(MARK, {}))


def _split_key(key: Any, action: Callable[[Any], Any]) -> Any:
    """`action(key)`, with a branch of the graph for each alternative that the key has, or that a part of it has."""
    if not (isinstance(key, tuple) and _holds(key, OneOf)):
        return split(key, lambda each: _split_key(each, action) if _holds(each, OneOf) else action(each))
    position = next(position for position, part in enumerate(key) if _holds(part, OneOf))

    def with_part(part: Any) -> Any:
        return _split_key(tuple.__new__(type(key), (*key[:position], part, *key[position + 1 :])), action)

    return _split_key(key[position], with_part)


def _holds(key: Any, kind: Any) -> bool:
    return any(_holds(part, kind) for part in key) if isinstance(key, tuple) else isinstance(key, kind)


def contains(mapping: dict[Any, Any], key: Any) -> Condition:
    """`key in mapping`."""
    if _holds(key, OneOf):
        return _split_key(key, lambda each: contains(mapping, each))
    if _holds(key, TensorLike):
        return any_of(all_of([same, exists(mapping[each])]) for same, each in _candidates(mapping, key))
    return key in mapping and exists(dict.get(mapping, key))


def _candidates(mapping: dict[Any, Any], key: Any) -> list[tuple[Condition, Any]]:
    """The dict's keys that may equal one with tensors in it, each after the condition that it does."""
    return [(same, each) for each in mapping if (same := _matches(key, each)) is not False]


def _matches(key: Any, known: Any) -> Condition:
    if not _holds(key, TensorLike):
        return key is known or bool(key == known)
    if isinstance(key, tuple):
        return isinstance(known, tuple) and len(key) == len(known) and all_of(map(_matches, key, known))
    if key._shape != ():
        raise TypeError("a tensor that is not a scalar cannot be a dict's key")
    known = known.item() if isinstance(known, np.generic) else known
    may_equal_a_number = isinstance(known, numbers.Number) or type(type(known).__eq__) is FunctionType
    return may_equal_a_number and truth(known == key)


def at_key(mapping: dict[Any, Any], key: Any, action: Callable[[Any], Any], absent: Callable[[], Any] | None) -> Any:
    """`action(key)`, once the key is a Python value and the dict really holds it or really lacks it.

    `absent` stands in for the action if a tensor key is none of the dict's. Without it that is a KeyError.
    """
    if _holds(key, OneOf):
        return _split_key(key, lambda each: at_key(mapping, each, action, absent))
    if _holds(key, TensorLike):
        candidates = _candidates(mapping, key)
        found = any_of(same for same, _ in candidates)

        def chosen() -> Any:
            return select(
                [(same, lambda each=each: at_key(mapping, each, action, absent)) for same, each in candidates]
            )

        if absent is not None:
            return branch(found, chosen, absent)
        check(found, KeyError(key))
        return chosen()
    stored = dict.get(mapping, key)
    if not may_be_missing(stored):
        return action(key)

    def settled(is_there: bool) -> Any:
        Item(mapping, key).write(present(stored) if is_there else ABSENT)
        return action(key)

    return branch(exists(stored), lambda: settled(True), lambda: settled(False))


def get_item(mapping: dict[Any, Any], key: Any) -> Any:
    """`mapping[key]`."""
    if isinstance(mapping, collections.defaultdict) and mapping.default_factory:
        return stored_by(MethodType(_fill, mapping), key)
    if _holds(key, OneOf):
        return _split_key(key, lambda each: get_item(mapping, each))
    if hasattr(mapping, "__missing__"):
        return at_key(mapping, key, mapping.__getitem__, lambda: mapping.__missing__(key))
    if _holds(key, TensorLike):
        return at_key(mapping, key, mapping.__getitem__, None)
    return present(mapping[key])


def _fill(mapping: Any, key: Any) -> None:
    """What a defaultdict does for a key, with the call of its factory where it can be judged."""
    if type(mapping).__missing__ is not collections.defaultdict.__missing__:
        mapping[key]
    elif key not in mapping:
        if library_use().before.holds(mapping):
            library_use().before.include("default_factory", mapping.default_factory)
        mapping[key] = upcalls.call(mapping.default_factory)()


def stored_by(method: Any, key: Any, *default: Any) -> Any:
    """The value at a key, after a method of the dict has made sure that there is one.

    It is read in a step of its own. As the result of the branch that stores it, a new list would be copied twice.
    """
    mapping = method.__self__

    def store(known: Any) -> None:
        method(known, *default)

    def read(each: Any) -> Any:
        return at_key(mapping, each, mapping.get, None) if _holds(each, TensorLike) else present(mapping.get(each))

    at_key(mapping, key, store, new_key)
    return _split_key(key, read)


def set_item(mapping: dict[Any, Any], key: Any, value: Any) -> None:
    """`mapping[key] = value`."""
    if _holds(key, OneOf):
        _split_key(key, lambda each: set_item(mapping, each, value))
    elif _holds(key, TensorLike):
        at_key(mapping, key, lambda each: set_item(mapping, each, value), new_key)
    else:
        if may_be_missing(stored := dict.get(mapping, key)) and next(reversed(mapping)) != key:
            branch(exists(stored), lambda: None, lambda: _move_to_end(mapping, key))
        mapping[key] = value


def _move_to_end(mapping: dict[Any, Any], key: Any) -> None:
    place = Item(mapping, key)
    stored = place.read()
    place.write(ABSENT)
    place.write(stored)


def new_key() -> None:
    """Refuse to add a key that depends on a tensor. It may never come to that, so this waits for the run.

    Under `jit` even a loop's counter is such a key, so there the function falls back instead.
    """
    summary = "A key that depends on a tensor is not among those that the dict had when the function was traced."
    fix = "put every possible key into the dict first, or use a list or a tensor."
    message = explain(summary, "The graph has a place for each of those keys, and no others.", fix)
    raise unmissable(UnstageableError(message)) if state.numpy else RuntimeError(message)
