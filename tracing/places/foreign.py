"""Foreign objects: those of a library whose state is in no place, such as a file, a lock or a random generator.

No snapshot can follow one, so the trace never uses one that it did not make itself.
"""

from __future__ import annotations

import collections
import contextlib
import contextvars
import decimal
import types
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from autograph.tracing.places.ownership import holds_places, is_our_class, is_pure_module

_COMMON = frozenset({type(None), bool, int, float, str, list, tuple, dict, types.FunctionType, types.MethodType})
_IN_PLACE = ("__iadd__", "__isub__", "__imul__", "__ior__")
_FOLLOWED: tuple[Any, ...] = (
    *(dict, list, tuple, set, frozenset, bytearray, collections.deque, BaseException, type, types.ModuleType),
    *(weakref.ref, *weakref.ProxyTypes),
    *(contextlib._GeneratorContextManager, contextlib.nullcontext, contextlib.suppress),
)  # fmt: skip


def is_foreign(thing: Any) -> bool:
    """Whether an object has state that can change, and that no place shows."""
    kind = type(thing)
    if kind in _COMMON or issubclass(kind, _FOLLOWED):
        return False
    if issubclass(kind, np.ndarray):
        return thing.dtype.hasobject or kind is np.memmap  # Another process may write to its file.
    if holds_places(kind):
        return False
    if is_our_class(kind):
        return getattr(kind, "_is_foreign", False)
    if is_pure_module(kind.__module__):  # Its iterators have rules of their own.
        return (hasattr(kind, "__enter__") and not issubclass(kind, Iterator)) or kind is decimal.Context
    is_value = kind.__eq__ is not object.__eq__ and kind.__hash__ not in (None, object.__hash__)
    is_routine = hasattr(kind, "__get__") and hasattr(thing, "__name__")
    return not (is_value or is_routine) or kind is contextvars.ContextVar


def is_array_like(thing: Any) -> bool:
    """Whether a foreign object can be made a tensor, which reads it without a call that could be judged."""
    return is_foreign(thing) and (hasattr(type(thing), "__array__") or type(thing).__module__ == "array")


def takes_operators(thing: Any) -> bool:
    """Whether a foreign object could be read or changed by arithmetic. An array-like that cannot change is safe."""
    methods = _IN_PLACE if is_array_like(thing) else (*_IN_PLACE, "__add__", "__mul__", "__matmul__", "__float__")
    return is_foreign(thing) and any(hasattr(type(thing), method) for method in methods)
