"""Calls in a function that has fallen back. It runs converted, but with no trace."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from autograph.operators import swapping, upcalls
from autograph.operators.known import Origin
from autograph.tracing.code_cache import once_per_code
from autograph.tracing.context import state, user_location
from autograph.tracing.function import parts
from autograph.tracing.ndarrays.by_value import is_instance
from autograph.tracing.places import ABSENT, Snapshot, is_library, is_library_code
from autograph.tracing.places.bytecode import names_in
from autograph.tracing.places.foreign import is_foreign
from autograph.tracing.places.ownership import OUR_PACKAGE, is_converted, is_installed, original_code
from autograph.tracing.staging import replay

_EXPLICIT_LOOPS = frozenset({"while_loop", "map_fn", "scan", "foldl", "foldr"})


def call(callee: Any) -> Any:
    """What to call in the callee's place. The user's functions are converted, since they may hold tensor loops."""
    if state.fallback is None:
        return callee
    kind = type(callee)
    if replay.has_pending():
        if (converted := swapping.converted_callee(callee)) is not None:
            return converted
        if replay.is_pending(name := Origin.of(callee).name):
            return functools.partial(_replayed, callee, name)
    if kind is BuiltinFunctionType or kind is type:
        return is_instance if callee is isinstance else callee
    if kind is MethodType:
        function = call(callee.__func__)
        return callee if function is callee.__func__ else MethodType(function, callee.__self__)
    if kind is functools.partial:
        return functools.partial(call(callee.func), *callee.args, **callee.keywords)
    if kind is not FunctionType:
        method = None if is_library(callee) else next(filter(None, map(_own_call, kind.__mro__)), None)
        return MethodType(call(method), callee) if type(method) is FunctionType else callee
    code = original_code(callee)
    if code.co_name in _EXPLICIT_LOOPS and callee.__globals__.get("__name__") == "autograph.api.control_flow":
        return functools.partial(_explicit_loop, callee)
    if not _is_worth_converting(code):
        return callee
    return swapping.converted_copy(callee) if _reaches_tensors(callee) else functools.partial(_by_arguments, callee)


def _by_arguments(function: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
    """Conversion slows plain Python down, so a function that has no way to get to a tensor runs as written."""
    is_plain = all(map(_looks_plain, (*args, *kwargs.values())))
    return (function if is_plain else swapping.converted_copy(function))(*args, **kwargs)


def _looks_plain(value: Any, depth: int = 3) -> bool:
    """A guess from the first items. If it is wrong, a loop is not compiled."""
    if type(value) in (list, tuple, dict):
        items = itertools.islice(value.values() if type(value) is dict else value, 4)
        return depth > 0 and all(_looks_plain(item, depth - 1) for item in items)
    return value is None or isinstance(value, (int, float, str, bytes, set, frozenset, np.ndarray, np.generic))


def _reaches_tensors(function: FunctionType) -> bool:
    """Whether the function's globals or closure led to anything of ours, when one with this code was first called."""
    answers = _answers(original_code(function))
    if not answers:
        snapshot = Snapshot({"": function})
        values = (value for _, value in snapshot.places() if value is not ABSENT)
        held = (each for value in values for each in (value if type(value) is tuple else (value,)))
        answers.append(any(map(_is_ours, (*snapshot.objects(), *held))))
    return answers[0]


@once_per_code
def _answers(code: CodeType) -> list[bool]:
    return []


def _is_ours(thing: Any) -> bool:
    named = thing if isinstance(thing, (type, FunctionType)) else type(thing)
    return str(thing.__name__ if type(thing) is ModuleType else named.__module__).partition(".")[0] == OUR_PACKAGE


def _replayed(callee: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return replay.once(lambda: callee(*args, **kwargs), (callee, args, kwargs), name)


class Replaying:
    """Stands for a library's object, such as a file, on which a Variable's initialiser has already made these calls."""

    def __init__(self, thing: Any) -> None:
        self._thing = thing

    @classmethod
    def of(cls, thing: Any, method: str) -> Any:
        return cls(thing) if replay.is_pending(method) and is_foreign(thing) else thing

    def __enter__(self) -> Any:
        return call(self._thing.__enter__)()

    def __exit__(self, *outcome: Any) -> Any:
        return call(self._thing.__exit__)(*outcome)

    def __getitem__(self, key: Any) -> Any:
        return call(self._thing.__getitem__)(key)


def _own_call(cls: type) -> Any:
    return vars(cls).get("__call__")


@once_per_code
def _is_worth_converting(code: CodeType) -> bool:
    if is_converted(code) or is_library_code(code):
        return False
    names = set(names_in(code))
    if "set_loop_options" in names:
        return True
    # A debugger is to see the function's own frame. Most of an installed package has nothing to do with tensors.
    return names.isdisjoint({"breakpoint", "set_trace"}) and not (is_installed(code) and "tf" not in names)


def _explicit_loop(loop: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    values = [loop, args, kwargs]
    return values[-1] if parts.run((user_location(), loop), _call_part, values) else loop(*args, **kwargs)


def _call_part(values: list[Any]) -> None:
    function, args, kwargs = values
    values.append(upcalls.call(function)(*args, **kwargs))
