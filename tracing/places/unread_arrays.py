"""The large arrays that a snapshot has reached, but does not copy until code runs that has an access path to them."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from typing import Any

from autograph.tracing.places.large_arrays import LargeArray
from autograph.tracing.places.ownership import is_library
from autograph.tracing.places.place import Attribute, Global, Local, Place

EVERYTHING = frozenset({"attrgetter", "vars", "__dict__"})
"""Code with any of these names can get to attributes that it does not name."""

_ROOT = 0


class UnreadArrays:
    """The arrays that are still unread, with the references between objects that lead to them."""

    def __init__(self) -> None:
        self.arrays: dict[int, LargeArray] = {}  # By the ids of their holders.
        self.names: set[str] | None = None  # Those of the code that has run. With None, nothing is ever due.
        self._links: dict[int, list[tuple[Any, str | Place]]] = collections.defaultdict(list)

    def link(self, holder: Any, things: Iterable[tuple[Any, str | Place]]) -> None:
        """Note what a holder leads to, or with None what is a root. Each thing comes with its place or its label."""
        for pair in things:
            is_variable = type(pair[1]) in (Local, Global)  # Many functions may share one.
            self._links[_ROOT if holder is None or is_variable else id(holder)].append(pair)

    def due(self) -> list[LargeArray]:
        """Remove and give the arrays that the names lead to."""
        if self.names is None or not self.arrays:
            return []
        reached, names = {_ROOT: None}, None if EVERYTHING & self.names else self.names
        for key in (pending := [_ROOT]):
            for thing, origin in self._links.get(key, ()):
                if id(thing) not in reached and (names is None or _is_open(origin, names)):
                    reached[id(thing)] = None
                    pending.append(id(thing))
        return [self.arrays.pop(key) for key in reached if key in self.arrays]


def _is_open(origin: str | Place, names: set[str]) -> bool:
    if not isinstance(origin, (Attribute, Global)) or origin.key in names:
        return True
    return isinstance(origin, Attribute) and (str(origin.key).startswith("__") or is_library(origin.holder))
