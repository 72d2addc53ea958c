"""Edges: the ways in which one object leads to another, apart from the places that `place` describes.

Two walks follow them. A snapshot does before a trace, to find what may be written, and the guards do after it, to check
what was read. An edge that only one of them knew would lose a write or give a stale result, so both ask here.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import io
import types
import weakref
from collections.abc import Iterator, Mapping, MappingView
from typing import Any, NamedTuple

from autograph.tracing.places.ownership import original_code
from autograph.tracing.places.place import Local, attributes

WRAPPED_ATTRIBUTES: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__self__", "__func__"),
    types.BuiltinMethodType: ("__self__",),
    types.MethodWrapperType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    functools.partialmethod: ("func",),
    functools.cached_property: ("func",),
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    super: ("__self__",),
    contextlib._GeneratorContextManager: ("gen",),
}
"""The attributes through which a library's wrapper hands back something of the user's."""


class Edge(NamedTuple):
    """A reference from one object to another."""

    step: str  # What follows an expression for the holder to make one for the target, such as `.func` or `()`.
    target: Any


def cells(function: types.FunctionType) -> list[Local]:
    """The variables of a function's closure, in order."""
    names = original_code(function).co_freevars
    return [Local(cell, None, name) for name, cell in zip(names, function.__closure__ or ())]


def defaults(function: types.FunctionType) -> list[Edge]:
    """The edges to the tuple of a function's positional defaults and the dict of its keyword ones, if it has them."""
    return [
        Edge(f".{name}", found) for name in ("__defaults__", "__kwdefaults__") if (found := getattr(function, name))
    ]


def wrapped(thing: Any) -> Iterator[Edge]:
    """The edges out of a library's object: a partial, a property, a decorated function, a weak reference."""
    kind, own = type(thing), attributes(thing)
    for name in WRAPPED_ATTRIBUTES.get(kind, ()):
        if (target := object.__getattribute__(thing, name)) is not None:
            yield Edge(f".{name}", target)
    for name in ("__wrapped__", "__self__"):
        if (target := own.get(name)) is not None:
            yield Edge(f".{name}", target)
    if issubclass(kind, weakref.ref):
        yield Edge("()", thing())
    elif kind in weakref.ProxyTypes:
        # Only a bound method gives away what a proxy stands for. A dead proxy has none, and nor has that of a class.
        with contextlib.suppress(ReferenceError, AttributeError):
            yield Edge(".__sizeof__.__self__", thing.__sizeof__.__self__)


def viewed(thing: Any) -> list[Any]:
    """The mapping behind a view such as `d.values()`, or behind a `MappingProxyType`. Only the collector can tell."""
    if not issubclass(type(thing), (MappingView, types.MappingProxyType)):
        return []
    return [each for each in gc.get_referents(thing) if isinstance(each, Mapping)]


def suspended(thing: Any) -> list[Any]:
    """What a generator, or a `zip` of generators, will use when it is advanced. Only the collector can tell.

    These edges are for snapshots alone. They change as the iterator advances, and no expression follows them.
    """
    if not issubclass(type(thing), Iterator) or issubclass(type(thing), io.IOBase):
        return []
    inside = (each for each in gc.get_referents(thing) if type(each) not in (types.FrameType, types.CodeType))
    return [Local(each).read() if type(each) is types.CellType else each for each in inside]
