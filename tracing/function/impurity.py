"""Knowing the library calls that no graph can stand for, since they give or do something new every time."""

from __future__ import annotations

import io
import sys
import types
from collections.abc import Iterator, Sequence
from typing import Any

from tracing.places import is_library

_IMPURE_MODULES = ("random", "_random", "numpy.random", "time", "secrets", "uuid", "subprocess")
_IMPURE_NAMES = {
    "builtins": {"input", "open"},
    "datetime": {"now", "today", "utcnow"},
    "io": {"open"},
    "pathlib": {"open", "read_text", "read_bytes", "write_text", "write_bytes"},
    "posix": {"urandom", "times", "system"},
    "timeit": {"timeit", "repeat"},
}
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
    if not isinstance(thing, (type, types.FunctionType, types.BuiltinFunctionType, types.MethodType)) and (
        type(thing).__name__ != "cython_function_or_method"
    ):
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
    modules = (sys.modules.get(name) for name in ("random", "numpy.random"))
    return any(getattr(module.random, "__self__", None) is generator for module in modules if module)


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
