"""Whether a trace can serve a dataset with another generator. It can if that one shares the same Python state."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from autograph.runtime import dtypes
from autograph.tracing.places import Place, Snapshot
from autograph.tracing.places.access_sets import AccessSet
from autograph.tracing.tensor import EagerTensor


def generators_in(tensors: Sequence[Any]) -> list[Any]:
    """The user's generators behind some inputs. A dataset's source is a string scalar with `generators`."""
    texts = (x._array.item() for x in tensors if type(x) is EagerTensor and x.dtype is dtypes.string and x._shape == ())
    return [text.generators for text in texts if getattr(text, "generators", None)]


class SharedState:
    """The places that a trace shares with each generator among its inputs."""

    def __init__(self, traced: AccessSet, written: Iterable[Place], generators: Sequence[Any]) -> None:
        self._written = set(map(_key, written))
        self._used = self._written | {_key(place) for place in traced.places() if traced.reads(place)}
        self._shared = list(map(self._shared_with, generators))

    def is_the_same_for(self, tensors: Sequence[Any]) -> bool:
        """Whether the generators among a call's inputs share those very places. In a trace they are not known."""
        generators = generators_in(tensors)
        return not generators or list(map(self._shared_with, generators)) == self._shared

    def _shared_with(self, generator: Any) -> tuple[set[Any], set[Any]]:
        theirs = AccessSet(Snapshot({"": generator}))
        places = list(theirs.places())
        writes = {_key(place) for place in places if _key(place) in self._used and theirs.may_write(place)}
        return self._written.intersection(map(_key, places)), writes


def _key(place: Place) -> tuple[Any, ...]:
    return type(place), id(place.holder), place.key  # Holding the place would keep its object alive.
