"""Looking into the lists, tuples and dicts among a call's arguments.

This is a search, made before every library call, and not a flattening. Unlike `tree`, it stops at a fixed depth, since
an argument may contain itself, and it runs none of the user's code: it sorts no keys and opens no subclass.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from autograph.tracing.operands import has_dynamic_length
from autograph.tracing.tensor import EagerTensor, GraphTensor

_PLAIN = frozenset({type(None), bool, int, float, str, EagerTensor, GraphTensor})
_DEEPEST_SEARCH = 4


def nested(values: Any, depth: int = _DEEPEST_SEARCH) -> Iterator[Any]:
    """The values that may need attention, with those in the lists, tuples and dicts among them."""
    for value in values:
        if type(value) not in _PLAIN:
            yield value
            inside = value.values() if type(value) is dict else value if type(value) in (list, tuple) else ()
            if depth and not _PLAIN.issuperset(map(type, inside)) and not has_dynamic_length(value):
                yield from nested(inside, depth - 1)


def replaced(value: Any, substitutes: dict[int, Any], depth: int = _DEEPEST_SEARCH + 2) -> Any:
    """The value with some objects replaced, by their ids. Containers that hold none of them are not copied."""
    if id(value) in substitutes:
        return substitutes[id(value)]
    if not depth or type(value) not in (list, tuple, dict):
        return value
    old = list(value.values() if type(value) is dict else value)
    new = [replaced(item, substitutes, depth - 1) for item in old]
    if all(before is after for before, after in zip(old, new)):
        return value
    return dict(zip(value, new)) if type(value) is dict else type(value)(new)
