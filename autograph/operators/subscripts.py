"""Subscripts and unpacking, where a tensor decides the index or the length."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from typing import Any

import numpy as np

from autograph.operators import builtins, eager, iteration, mappings, methods, objects
from autograph.operators.iteration import Body
from autograph.operators.library_use import library_use
from autograph.operators.ranges import StagedRange
from autograph.tracing.context import current_trace, is_tracing, open_snapshots, state, under_tensor_control
from autograph.tracing.errors import no_value
from autograph.tracing.ndarrays import by_value
from autograph.tracing.ndarrays.array import TracedArray
from autograph.tracing.operands import as_tensor, has_dynamic_length
from autograph.tracing.places.large_arrays import is_large_array
from autograph.tracing.staging import sequences
from autograph.tracing.staging.alternatives import OneOf, Unusable, split
from autograph.tracing.staging.cursors import Indexed
from autograph.tracing.staging.failures import check
from autograph.tracing.staging.flattening import is_staged
from autograph.tracing.staging.joins import changes_a_large_array, unfollowed
from autograph.tracing.staging.sharing import unreachable_write
from autograph.tracing.staging.text import has_fields
from autograph.tracing.tensor import TensorLike
from autograph.tracing.weak import WeakScalar

_CONTAINERS = (list, tuple, dict, str, range, np.ndarray, collections.deque, OneOf)
_NATIVE = {
    vars(base).get(f"__{action}item__")
    for base in (*_CONTAINERS, collections.OrderedDict, collections.Counter)
    for action in ("get", "set", "del")
}


def on(container: Any) -> Any:
    """Something to subscript in the container's place."""
    if isinstance(container, TensorLike):
        return container._python_type() if type(container) is WeakScalar and state.numpy else container
    if not is_tracing():
        return eager.Replaying.of(container, "__getitem__")
    if objects.is_host_object(container):
        return objects.Items(container)
    if isinstance(container, _CONTAINERS):
        return _Subscripted(container)
    return state.numpy.subscripted(container) if state.numpy else container


def through(container: Any) -> Any:
    """`on`, for an item that is itself only subscripted, or has an attribute read or set."""
    is_dynamic = type(container) is list and is_tracing() and has_dynamic_length(container)
    return _PassedThrough(container) if is_dynamic else on(container)


class _Subscripted:
    """A proxy for a container, whose subscripts may be tensors."""

    __slots__ = ("_container",)

    def __init__(self, container: Any) -> None:
        self._container = container

    def __getitem__(self, key: Any) -> Any:
        return _settled(_get, "__getitem__", self._container, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        _settled(_set, "__setitem__", self._container, key, value)

    def __delitem__(self, key: Any) -> None:
        _settled(_delete, "__delitem__", self._container, key)


class _PassedThrough(_Subscripted):
    """A proxy for a dynamic list, whose item is used at once and not kept, like the row in `table[row][column]`."""

    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        is_index = isinstance(key, (int, TensorLike))
        return sequences.get(self._container, key, is_held=False) if is_index else super().__getitem__(key)


def _settled(action: Any, method: str, container: Any, key: Any, *value: Any) -> Any:
    if type(container) is OneOf:
        return split(container, lambda each: _settled(action, method, each, key, *value))
    if objects.is_host_object(container):
        return getattr(objects.Items(container), method)(key, *value)
    if getattr(type(container), method, None) not in _NATIVE:
        return getattr(container, method)(key, *value)  # The user's own method, which is converted.
    if type(key) is Unusable or (type(key) is OneOf and not (action is _get and isinstance(container, dict))):
        return split(key, lambda each: action(container, each, *value))
    if action is not _get:
        current_trace().known_writes.add(
            (id(container), key if isinstance(container, dict) and type(key) is str else ...)
        )
        current_trace().require_no_race()
    return action(container, key, *value)


def _is_staged(key: Any) -> bool:
    if isinstance(key, (tuple, slice)):
        return any(map(_is_staged, key if isinstance(key, tuple) else (key.start, key.stop, key.step)))
    return isinstance(key, TensorLike)


def _needs_help(container: Any, key: Any) -> bool:
    return (_is_staged(key) or has_dynamic_length(container)) and isinstance(key, (int, np.integer, slice, TensorLike))


def _get(container: Any, key: Any) -> Any:
    if isinstance(container, dict):
        return mappings.get_item(container, key)
    if isinstance(container, np.ndarray):
        if state.numpy:
            return state.numpy.adopted(container)[key] if is_staged(key) else container[key]
        if by_value.is_among(key if type(key) is tuple else (key,)) and by_value.is_numpys(container):
            return by_value.ArrayValue.of(as_tensor(container))[key]
        return as_tensor(container)[key] if _is_staged(key) else container[key]
    if has_fields(container):
        raise no_value(container, "looking inside the string")
    if not _needs_help(container, key):
        return container[key]
    if isinstance(container, range):
        return StagedRange(container.start, container.stop, container.step)[key]
    if isinstance(container, (list, tuple)):
        return sequences.get(container, key)
    return container[key] if isinstance(key, slice) else sequences.get(tuple(container), key)


def _set(container: Any, key: Any, value: Any) -> None:
    value = addend(value) if isinstance(container, list) and isinstance(key, slice) else value
    if isinstance(container, dict):
        mappings.set_item(container, key, value)
    elif isinstance(container, (list, collections.deque)) and _needs_help(container, key):
        methods.as_list(container, lambda items: sequences.put(items, key, value))
    else:
        if state.numpy and isinstance(container, np.ndarray):
            raise unreachable_write()
        # A snapshot would find this too, but could not name the line.
        if isinstance(container, np.ndarray) and under_tensor_control() and open_snapshots()[-1].holds(container):
            raise unfollowed(open_snapshots()[-1].label_of(container), container)
        if is_large_array(container) and library_use().before.holds(container):
            raise changes_a_large_array(library_use().before.label_of(container))
        container[key] = value


def _delete(container: Any, key: Any) -> None:
    if isinstance(container, dict):
        mappings.at_key(container, key, container.__delitem__, None)
    elif isinstance(container, (list, collections.deque)) and _needs_help(container, key):
        methods.as_list(container, lambda items: sequences.delete(items, key))
    else:
        del container[key]


def spread(items: Any) -> Any:
    """What to put after `*`."""
    if not is_tracing():
        return items
    if type(items) is OneOf:
        return split(items, lambda each: tuple(spread(each)))
    if iteration.is_staged_iterable(items):
        return sequences.expanded(builtins.list_(items))
    iteration.check_advance(items)
    return items


def addend(value: Any) -> Any:
    """What to put after `+=`, or to assign to a slice. If a list takes its items, a tensor may decide on them."""
    if type(value) is StagedRange or isinstance(value, Iterator):
        return spread(value)
    return value if has_dynamic_length(value) else methods.certain(value, "adding its items to another container")


def keywords(arguments: Any) -> Any:
    """What to put after `**` in a call."""
    if is_tracing() and mappings.has_conditional_keys(arguments):
        raise no_value(arguments, "unpacking it into arguments")
    if is_tracing():
        iteration.check_advance(arguments)
    return arguments


mapped = map


def unpack(value: Any, count: int, star: int | None = None, parts: dict[int, Body] | None = None) -> Any:
    """Something for Python to unpack into `count` targets, of which the one at `star` is starred.

    `parts` has, by position, what readies each item that is to be unpacked in its turn.
    """
    if not is_tracing() or (type(value) is tuple and not parts and not has_dynamic_length(value)):
        return value
    if type(value) is OneOf:
        return split(value, lambda each: tuple(unpack(each, count, star, parts)))
    value = _of_known_length(value, count, star)
    if parts and isinstance(value, (list, tuple)) and len(value) >= count - (star is not None):
        value = list(value)
        for position, ready in parts.items():
            value[position] = ready(value[position])
    return value


def _of_known_length(value: Any, count: int, star: int | None) -> Any:
    if not isinstance(value, (TensorLike, TracedArray)) or (value._shape or (None,))[0] is not None:
        value = spread(value)
    if not (isinstance(value, (TensorLike, TracedArray)) or has_dynamic_length(value)):
        return value
    cursor = iteration.cursor_of(value)
    assert isinstance(cursor, Indexed)
    length = cursor.length
    check(length >= count - (star is not None), ValueError(f"not enough values to unpack (expected {count})"))
    if star is None:
        check(length <= count, ValueError(f"too many values to unpack (expected {count})"))
        return [cursor.item(position) for position in range(count)]
    after = count - star - 1
    items = list(value) if has_dynamic_length(value) else []
    if not items:
        iteration.drive(value, items.append)
    last = [cursor.item(length - after + position) for position in range(after)]
    return [*map(cursor.item, range(star)), *sequences.get(items, slice(star, -after or None)), *last]
