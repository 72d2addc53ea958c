"""The arguments and the result of a call that runs in Python, converted as those of a compiled call are."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from autograph.runtime import dtypes
from autograph.tracing.function.arguments import is_array
from autograph.tracing.function.layouts import is_structure
from autograph.tracing.function.results import becomes_a_tensor, returned
from autograph.tracing.operands import as_tensor
from autograph.tracing.places import Contents, Item, Place, Snapshot
from autograph.tracing.places.place import set_field
from autograph.tracing.staging.structures import Key, take_apart
from autograph.tracing.tensor import Tensor


@contextlib.contextmanager
def tensors_in(arguments: tuple[tuple[Any, ...], dict[str, Any]]) -> Iterator[Any]:
    """The arguments with tensors for their arrays.

    A container stays the caller's own, so that changes reach it. It has its arrays back when the call ends.
    """
    arrays: dict[int, tuple[Any, Any]] = {}  # By the id of its substitute.
    lent: list[Any] = []

    def leaf(value: Any) -> Any:
        return as_tensor(value) if is_array(value) else value

    def lend(container: Any, old: dict[Key, Any], new: dict[Key, Any]) -> Any:
        arrays.update((id(new[key]), (new[key], old[key])) for key in old if new[key] is not old[key])
        lent.append(container)
        _store(container, new)
        return container

    try:
        is_plain = not arguments[1] and all(isinstance(each, Tensor) for each in arguments[0])
        yield arguments if is_plain else _mapped(arguments, leaf, lend, {})
    finally:
        for container in lent:
            fields = _fields(container)
            _store(container, {key: arrays.get(id(value), (value, value))[1] for key, value in fields.items()})


def tensors_out(result: Any, roots: Any, has_float64: bool) -> Any:
    """The result with tensors for its numbers, strings, arrays and Variables. What `roots` reach is left as it is."""
    reached: list[Snapshot] = []

    def leaf(value: Any) -> Any:
        return returned(value, dtypes.float64 if has_float64 else dtypes.float32) if becomes_a_tensor(value) else value

    def copy(container: Any, old: dict[Key, Any], new: dict[Key, Any]) -> Any:
        reached[:] = reached or [Snapshot({"": roots})]
        return container if reached[0].holds(container) else _rebuilt(container, new)

    return _mapped(result, leaf, copy, {})


def _mapped(value: Any, leaf: Callable[[Any], Any], changed: Callable[..., Any], done: dict[int, Any]) -> Any:
    """A nest with `leaf` applied. `changed` is asked what becomes of a mutable container whose fields that alters."""
    if isinstance(value, Tensor):
        return value
    if not is_structure(type(value)):
        return leaf(value)
    if id(value) not in done:
        done[id(value)] = value
        old = _fields(value)
        new = {key: _mapped(field, leaf, changed, done) for key, field in old.items()}
        if any(new[key] is not field for key, field in old.items()):
            done[id(value)] = _rebuilt(value, new) if isinstance(value, tuple) else changed(value, old, new)
    return done[id(value)]


def _fields(container: Any) -> dict[Key, Any]:
    parts = take_apart(container)
    return parts[1] if parts else {}


def _rebuilt(container: Any, fields: dict[Key, Any]) -> Any:
    parts = take_apart(container)
    assert parts is not None
    return parts[0].build(fields)


def _store(container: Any, fields: dict[Key, Any]) -> None:
    items = {key: value for (role, key), value in fields.items() if role == "item"}
    places: dict[Place, Any] = {Contents(container): tuple(items.values())} if items else {}
    if isinstance(container, dict):
        places = {Item(container, key): value for key, value in items.items()}
    for place, value in places.items():
        place.write(value)
    for (role, name), value in fields.items():
        if role == "attribute":
            set_field(container, name, value)
