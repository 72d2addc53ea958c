"""Iterators that a decorated function returns. They cannot run the graph's code later, so they get their items now."""

from __future__ import annotations

from typing import Any

from autograph.operators import iteration
from autograph.operators.materialised import Materialised
from autograph.tracing.errors import no_value
from autograph.tracing.staging.alternatives import present
from autograph.tracing.staging.dynamic_lists import has_dynamic_length


class Items:
    """An iterator over a list. Unlike Python's own, it can be taken apart and made again for each call."""

    _holds_places = True

    def __init__(self, items: list[Any]) -> None:
        self._items, self._position = items, 0

    def __iter__(self) -> Items:
        return self

    def __next__(self) -> Any:
        if has_dynamic_length(self._items):
            raise no_value(self._items, "iterating over what a decorated function returned")
        if self._position == len(self._items):
            raise StopIteration
        self._position += 1
        return self._items[self._position - 1]


def returned(result: Any) -> Any:
    """The result, with its items worked out if it is a generator expression, or the like, over a tensor."""
    result = present(result)
    if type(result) is tuple:
        return tuple(map(returned, result))
    if isinstance(result, dict) or not (type(result) is iteration.GraphIterator or iteration.is_deferred(result)):
        return result
    return Items(Materialised(result, is_returned=True).items)
