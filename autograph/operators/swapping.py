"""Making the user's functions run converted for the length of a trace, however they are called.

Converted code asks for a converted copy of each callee. But Python calls properties and special methods by itself, and
libraries call their callbacks. So each function that a trace can reach has its `__code__` swapped for a trampoline,
which reports the call and runs the converted copy. On other threads it runs the original.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import inspect
import sys
import weakref
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType
from typing import Any

from autograph.operators import trampolines, vetting
from autograph.runtime import locks
from autograph.tracing.context import is_tracing, open_snapshots, state
from autograph.tracing.errors import unconverted
from autograph.tracing.places import Snapshot, is_library
from autograph.tracing.places.edges import WRAPPED_ATTRIBUTES
from autograph.tracing.places.ownership import is_converted, original_code
from autograph.tracing.staging import replay

_PACKAGE = sys.modules["autograph.operators"]  # This module's own, which converted code calls as `ag`.
_ASYNCHRONOUS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR | inspect.CO_ITERABLE_COROUTINE

_lock = locks.reentrant()
_holders: collections.Counter[FunctionType] = collections.Counter()
_converted: dict[int, CodeType | None] = {}  # By the id of a live code object. Equality would ignore the file.

_UNDER_A_MANAGER = contextlib.ContextDecorator()(print).__code__


class _Session:
    """The functions whose code one trace has swapped for trampolines."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.armed: set[FunctionType] = set()
        self.classes: set[type] = set()
        self.vetted: set[FunctionType] = set()
        self._reached = 0

    def arm_what_is_reached(self) -> None:
        new, self._reached = self.snapshot.functions[self._reached :], len(self.snapshot.functions)
        for function in new:
            self.arm(function)

    def arm(self, function: Any) -> None:
        if type(function) is not FunctionType or function in self.armed or is_library(function):
            return
        code = original_code(function)
        # The collector calls `__del__` at any moment, on behalf of no line of the trace.
        if not (is_converted(code) or code.co_flags & _ASYNCHRONOUS or code.co_name == "__del__"):
            with _lock:
                self.armed.add(function)
                _holders[function] += 1
                if function.__code__ is code:
                    function.__code__ = trampolines.standing_in(code, functools.partial(_enter, function))


@contextlib.contextmanager
def session(snapshot: Snapshot) -> Iterator[None]:
    """Swap the functions in a snapshot, and put each back at the end, unless another trace still needs it."""
    outer, mine = state.session, _Session(snapshot)
    try:
        state.session = mine
        mine.arm_what_is_reached()
        yield
    finally:
        state.session = outer
        with _lock:
            for function in mine.armed:
                _holders[function] -= 1
                if _holders[function] <= 0:
                    del _holders[function]
                    function.__code__ = original_code(function)


def _enter(function: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
    """What a trampoline calls."""
    mine, code = state.session, None
    if mine is not None:
        _announce(function)
        code = converted_code(function) if is_tracing() or replay.has_pending() else None
        if code is None and is_tracing():
            vetting.require_known(function, (*args, *kwargs.values()), names_too=function not in mine.vetted)
            mine.vetted.add(function)
    return copy_with(function, code or original_code(function))(*args, **kwargs)


def _announce(function: FunctionType) -> None:
    state.watcher.ran(function)
    for snapshot in (*open_snapshots(), *state.attempts):
        snapshot.include_globals(function)
    if mine := state.session:
        mine.snapshot.include_globals(function)
        mine.arm_what_is_reached()


def converted_code(function: FunctionType) -> CodeType | None:
    """The function's code, converted, or None if it cannot be. Then `unconverted` says why."""
    code = original_code(function)
    if is_converted(code):
        return code
    if id(code) not in _converted:
        with _lock:  # Conversion changes the process's warning filters and recursion limit for a moment.
            _converted[id(code)] = _converted.get(id(code)) or _rewritten(code, function.__globals__)
            weakref.finalize(code, _forget, id(code)).atexit = False
    return _converted[id(code)]


def _rewritten(code: CodeType, namespace: dict[str, Any]) -> CodeType | None:
    from autograph.conversion import rewriting, source

    try:
        return rewriting.converted_code(source.find(code, namespace), code, _PACKAGE)
    except source.NoSourceError as error:
        unconverted[id(code)] = str(error)
    except (SyntaxError, RecursionError) as error:
        unconverted[id(code)] = f"Python cannot compile the result ({error})"
    return None


def _forget(key: int) -> None:
    _converted.pop(key, None)
    unconverted.pop(key, None)


def copy_with(function: FunctionType, code: CodeType) -> FunctionType:
    """A function like another, with the same globals and cells, but other code."""
    made = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, function.__closure__)
    made.__kwdefaults__, made.__qualname__ = function.__kwdefaults__, function.__qualname__
    return made


def converted_copy(function: Any) -> Any:
    """A converted copy of one of our own functions, which then treats its arguments as the user's code would."""
    return copy_with(function, converted_code(function) or function.__code__)


def _convert(function: FunctionType) -> FunctionType | None:
    """The user's function, ready to be called converted, or None."""
    if is_library(function) and not is_converted(original_code(function)):
        return None
    _announce(function)
    code = converted_code(function)
    if code is None:
        prepare(function)
        return None
    return function if code is function.__code__ else copy_with(function, code)


def meet(cls: type) -> None:
    """Swap the methods and properties of a class."""
    mine = state.session
    if mine is None or cls in mine.classes:
        return
    mine.classes.add(cls)
    for base in (*cls.__mro__, *type(cls).__mro__):
        for member in () if is_library(base) else list(vars(base).values()):
            for function in (
                member,
                *(getattr(member, attribute) for attribute in WRAPPED_ATTRIBUTES.get(type(member), ())),
            ):
                mine.arm(function)


def prepare(callback: Any) -> None:
    """Swap the functions behind a callable that is being handed to code which is not converted."""
    kind, mine = type(callback), state.session
    if mine is None:
        return
    if kind is functools.partial:
        prepare(callback.func)
    elif kind is MethodType:
        meet(callback.__self__ if isinstance(callback.__self__, type) else type(callback.__self__))
        prepare(callback.__func__)
    elif kind in (FunctionType, functools._lru_cache_wrapper):
        mine.arm(callback)
        # A library's decorator, such as `contextmanager`, will call the user's function itself.
        for inner in (vars(callback).get("__wrapped__"), *dict(vars(callback).get("registry", {})).values()):
            prepare(inner)
    elif not is_library(callback):
        meet(callback if isinstance(callback, type) else kind)


def converted_callee(callee: Any) -> Any:
    """What to call so that the user's callable runs converted, or None if it is not theirs or cannot be converted."""
    kind = type(callee)
    if kind is FunctionType and (function := _convert(callee)) is not None:
        return function
    if kind is FunctionType and callee.__code__ is _UNDER_A_MANAGER:  # Its `with` must see failures at run time.
        return converted_copy(callee)
    if kind is MethodType:
        meet(callee.__self__ if isinstance(callee.__self__, type) else type(callee.__self__))
        function = converted_callee(callee.__func__)
        return None if function is None else MethodType(function, callee.__self__)
    prepare(callee)
    if is_library(callee) or not isinstance(callee, type):
        return None
    constructors = [each for name in ("__new__", "__init__") if type(each := getattr(callee, name)) is FunctionType]
    # A generated constructor, such as a dataclass's, only stores its arguments.
    is_converted_too = any(not is_library(each) and converted_code(each) for each in constructors)
    return callee if is_converted_too or hasattr(callee, "__dataclass_fields__") else None
