"""The attributes, items and `with` blocks of a library's objects. Whatever would run its code is judged as a call."""

from __future__ import annotations

import collections
import inspect
import sys
import types
from typing import Any

import numpy as np

from autograph.operators import eager, host_calls, known, library_calls, upcalls
from autograph.operators.known import Origin
from autograph.operators.library_use import library_use
from autograph.tracing.context import is_tracing, state, under_tensor_control
from autograph.tracing.errors import MutationError, UnstageableError, explain, no_value
from autograph.tracing.ndarrays.array import NumpyScalar
from autograph.tracing.places import ABSENT, is_library
from autograph.tracing.places.foreign import is_foreign
from autograph.tracing.places.ownership import OUR_PACKAGE, is_our_class
from autograph.tracing.places.place import attributes, slots
from autograph.tracing.staging import text
from autograph.tracing.staging.alternatives import OneOf, possible, split
from autograph.tracing.staging.structures import is_path_with_fields
from autograph.tracing.tensor import Tensor
from autograph.tracing.weak import WeakScalar

_CONTAINERS = (list, dict, set, bytearray, collections.deque, np.ndarray)
_FIELDS = (types.MemberDescriptorType, types.GetSetDescriptorType)
_METHODS = (types.FunctionType, types.MethodDescriptorType, types.WrapperDescriptorType, staticmethod, classmethod)


def _call(callee: Any, /, *args: Any) -> Any:
    return upcalls.call(callee)(*args)


def of(thing: Any, changed: str | None = None) -> Any:
    """What to read an attribute of in the object's place, or to set or delete the one that is `changed`."""
    if not is_tracing():
        return thing
    if _needs_judging(thing):
        return _Attributes(thing)
    if changed is not None and _is_no_place(thing, changed) and (under_tensor_control() or _is_older(thing)):
        raise MutationError(
            explain(
                f"The function sets `{changed}` of a {type(thing).__name__}.",
                "No trace can undo that, or have each call do it again.",
                "set it outside the function.",
            )
        )
    return thing


def _is_no_place(thing: Any, name: str) -> bool:
    """Whether an attribute, such as an array's `shape`, is kept where no snapshot sees it."""
    if is_our_class(type(thing)):
        return False
    found = next((vars(base)[name] for base in type(thing).__mro__ if name in vars(base)), None)
    is_native = isinstance(found, _FIELDS) and is_library(found.__objclass__) and name not in slots(type(thing))
    return (is_native or name == "__dict__") and not isinstance(thing, BaseException)


def _is_older(thing: Any) -> bool:
    return library_use().before.holds(thing)


def _needs_judging(thing: Any) -> bool:
    if type(thing) is OneOf:
        return any(_needs_judging(option) for _, option in possible(thing))
    if _is_a_scalar(thing):
        return True
    if issubclass(type(thing), (types.ModuleType, type)):
        return is_library(thing) and _package(thing) != OUR_PACKAGE
    if library_use().locks_held and _is_older(thing) and not is_library(thing):
        return True
    return is_host_object(thing) or is_path_with_fields(thing)


def _is_a_scalar(thing: Any) -> bool:
    """Whether it stands for a number in NumPy code, which must not see that it is a tensor."""
    return type(thing) in (WeakScalar, NumpyScalar) and state.numpy is not None


def _of_a_scalar(scalar: Any, name: str) -> Any:
    real = getattr(scalar._python_type(), name)
    return real if name == "dtype" else getattr(scalar, name)


def _package(thing: Any) -> str:
    name = thing.__name__ if isinstance(thing, types.ModuleType) else type(thing).__module__
    return str(thing.__module__ if isinstance(thing, type) else name).lstrip("_").partition(".")[0]


class _Attributes:
    """A proxy that checks each read, write and deletion of a library object's attributes."""

    __slots__ = ("_thing",)

    def __init__(self, thing: Any) -> None:
        object.__setattr__(self, "_thing", thing)

    def __getattribute__(self, name: str) -> Any:
        return _for_each(self, lambda thing: _get(thing, name))

    def __setattr__(self, name: str, value: Any) -> None:
        _for_each(self, lambda thing: _change(setattr, thing, name, value))

    def __delattr__(self, name: str) -> None:
        _for_each(self, lambda thing: _change(delattr, thing, name))


def _for_each(proxy: _Attributes, action: Any) -> Any:
    thing = object.__getattribute__(proxy, "_thing")
    return split(thing, action) if type(thing) is OneOf else action(thing)


def _get(thing: Any, name: str) -> Any:
    if _is_a_scalar(thing):
        return _of_a_scalar(thing, name)
    if result := host_calls.result_of(thing):
        return host_calls.stage(getattr, Origin(result.origin.module, name), (thing, name), {})
    if is_foreign(thing) and library_calls.is_outside(thing):
        if _runs_code(thing, name):
            return host_calls.host_call(getattr, Origin(_package(thing), name), thing, (thing, name), {})
        value = inspect.getattr_static(thing, name, None)
        return getattr(thing, name) if isinstance(value, _METHODS) else _look_up(thing, name)
    value = getattr(thing, name)
    if is_path_with_fields(thing) and (not callable(value) or known.is_pure(value)):
        raise no_value(text.guarded(str(thing)), f"`.{name}`")
    if not is_library(thing):
        if library_use().locks_held and isinstance(value, (int, float, str, Tensor, *_CONTAINERS)):
            raise _shared_state(f"reads `.{name}`")
    elif isinstance(thing, (type, types.ModuleType)) and isinstance(value, _CONTAINERS) and value is not sys.modules:
        return _look_up(thing, name)  # So that a change to `sys.path`, say, is followed like any other.
    return value


def _runs_code(thing: Any, name: str) -> bool:
    """Whether an attribute is worked out, and not simply kept."""
    found = inspect.getattr_static(type(thing), name, ABSENT)
    if found is ABSENT:
        return name not in attributes(thing) and hasattr(type(thing), "__getattr__")
    return hasattr(type(found), "__get__") and not isinstance(found, (*_FIELDS, *_METHODS))


def _look_up(thing: Any, name: str) -> Any:
    if is_foreign(thing):
        return library_calls.look_up(getattr, (thing, name), {}, f"`{type(thing).__name__}.{name}`", _package(thing))
    return library_calls.look_up(getattr, (thing, name), {}, f"{thing.__name__}.{name}")


def by_name(function: Any, proxy: Any, name: str, *rest: Any) -> Any:
    """`getattr`, `hasattr`, `setattr` or `delattr`, for what `of` has given."""
    if function is hasattr or (function is getattr and rest):
        # Only the run could say whether a property fails.
        value = split(getattr(proxy, name, ABSENT), lambda each: each)
        return value is not ABSENT if function is hasattr else rest[0] if value is ABSENT else value
    return function(proxy, name, *rest)


def _change(action: Any, thing: Any, name: str, *value: Any) -> None:
    result = host_calls.result_of(thing)
    if result or library_calls.is_outside(thing):
        origin = Origin(result.origin.module if result else _package(thing), name)
        host_calls.host_call(action, origin, thing, (thing, name, *value), {})
    elif is_library(thing) and isinstance(thing, (type, types.ModuleType)):
        raise UnstageableError(
            explain(
                f"The function changes `{thing.__name__}.{name}`, which belongs to a library.",
                "The library's other functions may read it, while the function is traced and when it runs.",
                "change it outside the function.",
            )
        )
    else:
        action(thing, name, *value)


class Items:
    """Stands for a library's object that is subscripted."""

    def __init__(self, thing: Any) -> None:
        self._thing = thing

    def __getitem__(self, key: Any) -> Any:
        return _call(special_method(self._thing, "__getitem__"), key)

    def __setitem__(self, key: Any, value: Any) -> None:
        _call(special_method(self._thing, "__setitem__"), key, value)

    def __delitem__(self, key: Any) -> None:
        _call(special_method(self._thing, "__delitem__"), key)

    def holds(self, item: Any) -> Any:
        return _call(special_method(self._thing, "__contains__"), item)


def special_method(thing: Any, name: str) -> Any:
    """The method that Python would call for an operator."""
    if result := host_calls.result_of(thing):
        return result.method(name)
    if not hasattr(type(thing), name):
        raise TypeError(f"{type(thing).__name__!r} object has no method {name}")
    return getattr(thing, name)


def is_host_object(thing: Any) -> bool:
    """Whether an object can be used only by the run."""
    return library_calls.is_outside(thing) or host_calls.result_of(thing) is not None


def manager(thing: Any) -> Any:
    """What to put after `with`."""
    if not is_tracing():
        return eager.Replaying.of(thing, "__enter__")
    if type(thing) is OneOf and any(is_host_object(option) for _, option in possible(thing)):
        return OneOf([(condition, manager(option)) for condition, option in possible(thing)])
    enter = getattr(type(thing), "__enter__", None)
    is_inherited = enter is not None and not is_library(thing) and is_library(enter) and not known.is_pure(enter)
    return _Manager(thing) if is_host_object(thing) or is_inherited else thing


class _Manager:
    """A proxy for a library's context manager, whose `__enter__` and `__exit__` are checked like any other call."""

    _unwinds = True

    def __init__(self, thing: Any) -> None:
        self._enter, self._exit = (special_method(thing, name) for name in ("__enter__", "__exit__"))
        self._is_lock = is_foreign(thing) and known.synchronises(Origin.of(self._enter))

    def __enter__(self) -> Any:
        assert state.trace is not None
        result, self._captured = _call(self._enter), len(state.trace.captured)
        self._outer, library_use().locks_held = library_use().locks_held, library_use().locks_held + self._is_lock
        return result

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> Any:
        assert state.trace is not None
        library_use().locks_held = self._outer
        if self._is_lock and len(state.trace.captured) > self._captured:
            raise _shared_state("reads a tensor from outside")
        return _call(self._exit, kind, error, None)


def _shared_state(what: str) -> UnstageableError:
    return UnstageableError(
        explain(
            f"The function {what} while it holds a lock.",
            "A compiled call reads Python's state before it starts, which is before it takes the lock.",
            "keep what the lock protects in tf.Variables, and read anything else before the `with`.",
        )
    )
