"""Knowing the library calls that no graph can stand for, since they give or do something new every time."""

from __future__ import annotations

import contextlib
import io
import itertools
import operator
import pickle
import sys
import types
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tracing.places import Contents, Snapshot, is_library

OUR_PACKAGES = ("autograph", "tracing", "runtime")
_IMPURE_MODULES = ("random", "_random", "numpy.random", "time", "secrets", "uuid", "subprocess")
_IMPURE_NAMES = {
    "builtins": {"input", "open"},
    "contextvars": {"get", "set"},
    "datetime": {"now", "today", "utcnow"},
    "genericpath": {"exists", "getmtime", "getsize", "isdir", "isfile"},
    "io": {"open"},
    "numpy": {"fromfile", "genfromtxt", "load", "loadtxt", "save", "savetxt", "savez"},
    "pathlib": {"exists", "open", "read_text", "read_bytes", "write_text", "write_bytes"},
    "posix": {"getpid", "listdir", "stat", "system", "times", "urandom"},
    "timeit": {"timeit", "repeat"},
}
_LARGE_ARRAYS = range(1 << 18, 1 << 26)  # Bytes. Snapshots only sample these, and larger ones take too long to read.
_CALCULATE = ("builtins", "math", "operator", "functools", "itertools", "collections", "dataclasses", "copy", "numpy")


def _module_of(thing: Any) -> str:
    owner = getattr(thing, "__self__", None)
    if owner is not None and not isinstance(owner, types.ModuleType) and not isinstance(thing, types.MethodType):
        thing = owner if isinstance(owner, type) else type(owner)
    module = getattr(thing, "__module__", None) or getattr(thing, "__objclass__", type(thing)).__module__
    return str(module)


def package_of(callee: Any) -> str:
    """The top-level package that a function, method or class comes from."""
    return _module_of(callee).partition(".")[0].lstrip("_")


def spelling(callee: Any) -> str:
    """A callee's name, for a message."""
    name, package = getattr(callee, "__name__", type(callee).__name__), package_of(callee)
    return (
        name
        if package == "builtins"
        else f"{'numpy.random' if _draws(callee) and package == 'numpy' else package}.{name}"
    )


def _draws(thing: Any) -> bool:
    return f"{_module_of(thing)}.".startswith(("random.", "_random.", "numpy.random."))


def is_impure_function(thing: Any) -> bool:
    """Whether a function or class reads the clock, the outside world or a generator of the whole process."""
    if not (callable(thing) and is_library(thing)):
        return False
    owner = getattr(thing, "__self__", None)
    if is_generator(owner):
        return is_shared(owner)
    in_module = f"{_module_of(thing)}.".startswith(tuple(f"{module}." for module in _IMPURE_MODULES))
    return in_module or getattr(thing, "__name__", "") in _IMPURE_NAMES.get(package_of(thing), ())


def seeds_a_generator(callee: Any, arguments: Sequence[Any]) -> bool:
    """Whether the call makes a random generator that will give the same numbers every time."""
    makes = isinstance(callee, type) or getattr(callee, "__name__", "") == "default_rng"
    return makes and _draws(callee) and any(argument is not None for argument in arguments)


def is_generator(thing: Any) -> bool:
    """Whether the object is a generator of random numbers."""
    return not callable(thing) and any(_draws(base) for base in type(thing).__mro__[:-1])


def is_shared(generator: Any) -> bool:
    """Whether the generator is the one behind the functions of `random` or `numpy.random`."""
    return any(shared is generator for shared in _shared_generators())


def _shared_generators() -> list[Any]:
    draws = (getattr(sys.modules.get(name), "random", None) for name in ("random", "numpy.random"))
    return [draw.__self__ for draw in draws if draw is not None and hasattr(draw, "__self__")]


def is_consumed(thing: Any) -> bool:
    """Whether using the object uses it up, as with an iterator, a file or a queue. A dataset's iterator is staged."""
    kind = type(thing)
    if issubclass(kind, Iterator):
        return not hasattr(kind, "_cursor")
    return kind.__module__.lstrip("_") in ("queue", "multiprocessing.queues") and is_library(kind)


def may_have_effects(callee: Any) -> bool:
    """Whether a library's function may do more than calculate, or may put a number into text."""
    owner = getattr(callee, "__self__", None)
    return package_of(callee) not in _CALCULATE or isinstance(owner, (io.IOBase, str))


class Progress:
    """How far each outside generator and iterator has got, and what the large arrays hold.

    Comparing that after a trace catches what no call showed: unpacking, say, or code that was not converted.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        things = (*snapshot.objects(), *_shared_generators())
        self._before = [(thing, mark) for thing in things if (mark := _mark(thing)) is not None]

    def made(self) -> list[str]:
        """What has been done since. It cannot be undone."""
        moved = [thing for thing, mark in self._before if _mark(thing) != mark]
        arrays = [Contents(thing) for thing in moved if isinstance(thing, np.ndarray)]
        self._snapshot.accept({place: place.read() for place in arrays})
        verbs = {True: "advances an iterator", False: "draws random numbers from Python"}
        return ["changes a large array" if isinstance(each, np.ndarray) else verbs[is_consumed(each)] for each in moved]


def _mark(thing: Any) -> Any:
    if isinstance(thing, np.ndarray):
        watched = thing.nbytes in _LARGE_ARRAYS and thing.flags.writeable and not thing.dtype.hasobject
        return zlib.crc32(np.ascontiguousarray(thing).view(np.uint8).data) if watched else None
    if isinstance(thing, types.GeneratorType):
        frame = None if thing.gi_running else thing.gi_frame
        return (frame.f_lasti, *map(id, frame.f_locals.values())) if frame else ()
    if isinstance(thing, itertools.count):
        return repr(thing)
    if isinstance(thing, (tuple, list, dict)) or not is_library(thing):
        return None
    if is_consumed(thing):
        return operator.length_hint(thing)
    with contextlib.suppress(AttributeError, NotImplementedError):
        if is_generator(thing):
            if hasattr(thing, "get_state"):  # RandomState draws normals in pairs, and keeps one for the next call.
                return pickle.dumps(thing.get_state(legacy=False))
            own = getattr(thing, "_bit_generator", None)
            return thing.getstate() if own is None else pickle.dumps(own.state)
    return None
