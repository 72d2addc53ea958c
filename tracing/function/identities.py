"""Arguments that Python's state knows by identity. A stand-in would not do for one, so it is passed as it is.

A trace gets a copy of each dataclass, and a graph tensor for each tensor. That goes unnoticed unless the argument is
a key somewhere, itself or by `ref()` or `id`, or is compared by identity with something that it may be.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from autograph.tracing.places import ABSENT, Item, Snapshot
from autograph.tracing.places.snapshot import LEAVES
from autograph.tracing.staging.flattening import is_staged
from autograph.tracing.tensor import Reference

_NAMES = frozenset({"ref", "id"})


class IdentityMatters(BaseException):
    """Ends a trace that was given copies of some arguments whose identity matters."""

    def __init__(self, arguments: Sequence[Any]) -> None:
        self.arguments = arguments


class StandIns:
    """The copies and graph tensors that one trace has in place of its arguments."""

    def __init__(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        self._pairs = list(pairs)  # Each stand-in, with the argument.
        self._originals = {id(stand_in): argument for stand_in, argument in self._pairs}
        self._known: list[Any] = []  # The arguments for which a stand-in will not do.
        self.compared: list[Any] | None = None
        """If `is` has told an argument from other tensors or tuples, those of them that are outside the trace."""
        self.have_identity = any(_has_identity(stand_in) for stand_in, _ in self._pairs)
        self.keys: frozenset[int] = frozenset()
        """The ids of the objects for which the trace would not serve, should a later call pass one."""

    def could_be_told(self, names: Collection[str]) -> bool:
        """Whether code with these names could tell an argument from its stand-in."""
        return bool(self.have_identity or self._known or (self._pairs and not _NAMES.isdisjoint(names)))

    def are_one(self, first: Any, second: Any) -> bool:
        """`first is second` as the caller would have it, for two tensors or two tuples that are not one here."""
        arguments = [self._originals[id(each)] for each in (first, second) if id(each) in self._originals]
        same = self._originals.get(id(first), first) is self._originals.get(id(second), second)
        if same:
            self._known += arguments
        elif arguments:
            others = [each for each in (first, second) if id(each) not in self._originals and not is_staged(each)]
            self.compared = [*(self.compared or ()), *others]
        return same

    def check(self, state: Snapshot, names: Collection[str]) -> None:
        """Raise IdentityMatters if some state knows an argument, or a stand-in, by identity."""
        self.keys |= _keys_in(state, with_ints="id" in names)
        hides_keys = any(type(thing) is functools._lru_cache_wrapper for thing in state.objects())
        self._known += [
            argument
            for stand_in, argument in self._pairs
            if {id(stand_in), id(argument)} & self.keys
            or (_has_identity(argument) and (hides_keys or state.holds(argument)))
        ]
        if self._known:
            raise IdentityMatters(self._known)

    def withdraw(self, state: Snapshot) -> None:
        """If the trace is given up, put the arguments themselves in the keys that its initialisers have added."""
        tables = [thing for thing in state.objects() if issubclass(type(thing), dict)] if self._known else []
        for table, key in [(each, key) for each in tables for key in _keys(each)]:
            if (original := self._original(key)) is not key:
                value = Item(table, key).read()
                Item(table, key).write(ABSENT)
                Item(table, original).write(value)

    def _original(self, key: Any) -> Any:
        if type(key) is tuple:
            items = tuple(map(self._original, key))
            return key if all(new is old for new, old in zip(items, key)) else items
        if type(key) is int and key in self._originals:
            return id(self._originals[key])
        if type(key) is Reference and id(key.deref()) in self._originals:
            return Reference(self._originals[id(key.deref())])
        return self._originals.get(id(key), key)


def _has_identity(thing: Any) -> bool:
    return type(thing).__eq__ is object.__eq__ or type(thing).__hash__ is object.__hash__


def _keys_in(state: Snapshot, with_ints: bool) -> set[int]:
    """The ids of the objects in keys, sets and references, and perhaps the ints, of which any may be an id."""
    keys = [key for thing in state.objects() for key in _keys(thing)]
    inside = [] if LEAVES.issuperset(map(type, keys)) else Snapshot({"": keys}).objects()
    things = [*state.objects(), *inside]
    found = {id(thing) for thing in inside if _has_identity(thing)}
    found.update(id(thing.deref()) for thing in things if type(thing) is Reference)
    found.update(id(thing()) for thing in things if type(thing) is weakref.ref)
    if with_ints:
        items = (item for thing in things if type(thing) in (list, tuple) for item in thing)
        found.update(each for each in (*keys, *items, *(value for _, value in state.places())) if type(each) is int)
    return found


def _keys(thing: Any) -> list[Any]:
    base: Any = next((base for base in (dict, set, frozenset) if issubclass(type(thing), base)), None)
    return list(base.__iter__(thing)) if base else []
