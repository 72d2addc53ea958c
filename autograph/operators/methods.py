"""The methods of lists, dicts and strings, where a tensor decides an index, a length, a key or a field."""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Callable
from typing import Any

from autograph.operators import builtins, iteration, mappings, output
from autograph.operators.comparisons import equal
from autograph.operators.logic import truth
from autograph.tracing.context import is_tracing
from autograph.tracing.errors import no_value
from autograph.tracing.operands import has_dynamic_length
from autograph.tracing.staging import sequences, text
from autograph.tracing.staging.alternatives import OneOf, split
from autograph.tracing.staging.dynamic_lists import DynamicList
from autograph.tracing.staging.failures import check
from autograph.tracing.staging.flattening import is_staged
from autograph.tracing.staging.orders import is_marked
from autograph.tracing.tensor import TensorLike

_MERGERS = (dict.__or__, collections.OrderedDict.__or__, collections.defaultdict.__or__)


def stand_in(method: Any) -> Callable[..., Any] | None:
    """What to call in place of a bound method of a built-in container or string, if anything."""
    owner, name = method.__self__, method.__name__
    if isinstance(owner, (list, tuple)):
        found = _OF_SEQUENCES.get(name)
    elif isinstance(owner, dict):
        found = _OF_DICTS.get(name)
    elif isinstance(owner, collections.deque):
        found = _of_deque if name in _OF_DEQUES else None
    else:
        found = _of_string if isinstance(owner, str) else None
    return found and functools.partial(found, method)


def _native(method: Any, *args: Any, **kwargs: Any) -> Any:
    """A method that only stores or copies what it is given."""
    return method(*args, **kwargs)


def _view(method: Any, *args: Any) -> Any:
    return mappings.guarded(method(*args))


def _depends_on_a_tensor(method: Any, *args: Any) -> bool:
    return has_dynamic_length(method.__self__) or is_staged(args, (TensorLike,))


def _pop(method: Any, index: Any = -1) -> Any:
    if not _depends_on_a_tensor(method, index):
        return method(index)
    return split(index, functools.partial(sequences.pop, method.__self__))


def _insert(method: Any, index: Any, value: Any) -> None:
    if not _depends_on_a_tensor(method, index):
        return method(index, value)
    split(index, lambda each: sequences.insert(method.__self__, each, value))


def _extend(method: Any, iterable: Any) -> None:
    split(iterable, lambda each: method(builtins.list_(each)))


def _reverse(method: Any) -> None:
    items = method.__self__
    items[:] = sequences.get(items, slice(None, None, -1))


def _sort(method: Any, **options: Any) -> None:
    method.__self__[:] = builtins.sorted_(method.__self__, **options)


def _index(method: Any, wanted: Any, *span: Any) -> Any:
    items = method.__self__
    if not _depends_on_a_tensor(method, wanted, items):
        return method(wanted, *span)
    if span:
        raise no_value(wanted, "searching a part of a list")
    passed = builtins.Accumulator(-1)

    def is_wanted(item: Any) -> Any:
        passed.value += 1
        return item is wanted or equal(item, wanted)

    check(iteration.finds(items, is_wanted), ValueError(f"the value is not in the {type(items).__name__}"))
    return passed.value


def _count(method: Any, wanted: Any) -> Any:
    if not _depends_on_a_tensor(method, wanted, method.__self__):
        return method(wanted)
    return builtins.reduce_(
        lambda count, item: count + (item is wanted or truth(equal(item, wanted))), method.__self__, 0
    )


def _remove(method: Any, wanted: Any) -> None:
    items = method.__self__
    if not _depends_on_a_tensor(method, wanted, items):
        return method(wanted)
    sequences.pop(items, _index(items.index, wanted))


def as_list(sequence: Any, change: Callable[[list[Any]], Any], keep: slice | None = None) -> Any:
    """Make a change to a list, or to a deque by way of a list, of which only a part may be kept."""
    if isinstance(sequence, list):
        return change(sequence)
    items = list(sequence)
    result = change(items)
    kept = sequences.get(items, keep) if keep else items
    sequence.clear()
    sequence.extend([DynamicList.of(kept)] if has_dynamic_length(kept) else kept)
    return result


def _of_deque(method: Any, *args: Any) -> Any:
    queue, name = method.__self__, method.__name__
    if name == "extend":
        args = tuple(map(builtins.list_, args))
    if not any(map(has_dynamic_length, (queue, *args[: name == "extend"]))):
        return method(*args)
    keep = None
    if queue.maxlen is not None and not name.startswith("pop"):
        keep = slice(queue.maxlen) if name == "appendleft" or not queue.maxlen else slice(-queue.maxlen, None)
    return as_list(queue, lambda items: _OF_DEQUES[name](items, *args), keep)


def _by_key(method: Any, key: Any, *default: Any) -> Any:
    absent = (lambda: (*default, None)[0]) if default or method.__name__ == "get" else None
    return mappings.at_key(method.__self__, key, lambda known: method(known, *default), absent)


def _update(method: Any, *sources: Any, **entries: Any) -> None:
    def set_entry(entry: Any) -> None:
        key, value = entry
        mappings.set_item(method.__self__, key, value)

    for source in (*sources, entries):
        if type(source) is OneOf:
            split(source, functools.partial(_update, method))
        elif isinstance(source, dict) and not method.__self__:
            method(source)  # Its conditional keys stay so.
        elif any(map(mappings.has_conditional_keys, (source, method.__self__))) or iteration.is_staged_iterable(source):
            iteration.drive(source.items() if hasattr(source, "keys") else source, set_entry)
        else:
            iteration.check_advance(source)
            method(source)


def dict_of_entries(source: Any, /, **entries: Any) -> dict[Any, Any]:
    """`dict(source, **entries)`."""
    result: dict[Any, Any] = {}
    _update(result.update, source, entries)
    return result


def merged(result: dict[Any, Any], source: Any) -> dict[Any, Any]:
    """`{**result, **source}`, where nothing else refers to `result`."""
    if not is_tracing() or (type(source) is not OneOf and not hasattr(source, "keys")):
        return {**result, **source}
    _update(result.update, source)
    return result


def certain(value: Any, use: str) -> Any:
    """A value that Python is to take apart by itself, and so must know the length or the keys of."""
    if is_tracing() and (has_dynamic_length(value) or mappings.has_conditional_keys(value)):
        raise no_value(value, use)
    return value


def union(left: Any, right: Any, in_place: bool = False) -> Any:
    """`left | right`, or `|=`, which may merge dicts."""
    if OneOf in (type(left), type(right)):
        return split(left, lambda first: split(right, lambda second: union(first, second, in_place)))
    is_merge = isinstance(left, dict) and isinstance(right, dict) and type(left).__or__ in _MERGERS
    if not (is_merge and is_tracing() and any(map(mappings.has_conditional_keys, (left, right)))):
        return (operator.ior if in_place else operator.or_)(certain(left, "`|`"), certain(right, "`|`"))
    result = left if in_place else left.copy()
    _update(result.update, right)
    return result


def _popitem(method: Any, *args: Any, **kwargs: Any) -> Any:
    if mappings.has_conditional_keys(method.__self__):
        raise no_value(method.__self__, "popitem()")
    return method(*args, **kwargs)


def _move_to_end(method: Any, key: Any, last: bool = True) -> None:
    if not last and is_marked(method.__self__):
        raise no_value(method.__self__, "moving a key to the front")
    mappings.at_key(method.__self__, key, lambda known: method(known, last), None)


def _of_string(method: Any, *args: Any, **kwargs: Any) -> Any:
    owner, name = method.__self__, method.__name__
    if name == "join" and len(args) == 1:
        items = builtins.list_(args[0])
        return output.formatted(str.join, owner, items) if is_staged(items) else method(items)
    if not output.involves_tensors((owner, args, kwargs)):
        return method(*args, **kwargs)
    if name in ("format", "format_map") or isinstance(getattr(str, name)("", *map(_blank, args)), str):
        return output.formatted(_call_on_string, name, owner, args, kwargs)
    raise no_value(text.guarded(owner), f"{name}()")


def _blank(argument: Any) -> Any:
    return "" if text.has_fields(argument) else argument


def _call_on_string(name: str, string: str, args: Any, kwargs: Any) -> str:
    return getattr(string, name)(*args, **kwargs)


_OF_SEQUENCES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("append", "clear", "copy"), _native),
    "count": _count,
    "extend": _extend,
    "index": _index,
    "insert": _insert,
    "pop": _pop,
    "remove": _remove,
    "reverse": _reverse,
    "sort": _sort,
}
_OF_DEQUES: dict[str, Callable[..., Any]] = {
    "append": list.append,
    "appendleft": lambda items, item: items.insert(0, item),
    "clear": list.clear,
    "extend": list.extend,
    "pop": sequences.pop,
    "popleft": lambda items: sequences.pop(items, 0),
}
_OF_DICTS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("clear", "copy"), _native),
    "get": _by_key,
    "items": _view,
    "keys": _view,
    "move_to_end": _move_to_end,
    "pop": _by_key,
    "popitem": _popitem,
    "setdefault": mappings.stored_by,
    "update": _update,
    "values": _view,
}
