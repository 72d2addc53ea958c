"""Host calls: the library calls that are not known, and so are made by every run that gets to them, in program order.

What one returns exists only at run time. The trace gets a placeholder, which can be given to other host calls.
"""

from __future__ import annotations

import collections
import contextlib
import copy
import dataclasses
import enum
import functools
import gc
import itertools
import logging
import sys
import threading
import types
import weakref
from collections.abc import Callable, Iterator, Mapping, MappingView, Sequence
from typing import Any

import numpy as np

from autograph.operators import known, upcalls
from autograph.operators.arguments import nested, replaced
from autograph.operators.known import Origin
from autograph.operators.library_use import library_use
from autograph.runtime import dtypes, ops
from autograph.runtime.errors import Location
from autograph.runtime.graph import Type
from autograph.tracing.composite import Composite
from autograph.tracing.context import running, state, under_tensor_control, user_location
from autograph.tracing.dispatch import apply
from autograph.tracing.errors import UnstageableError, explain
from autograph.tracing.operands import has_dynamic_length
from autograph.tracing.places import is_library
from autograph.tracing.places.foreign import is_array_like, is_foreign
from autograph.tracing.places.ownership import holds_places, is_our_class
from autograph.tracing.staging import aliases, text
from autograph.tracing.staging.alternatives import OneOf, Unusable, possible
from autograph.tracing.staging.failures import was_handled
from autograph.tracing.staging.packing import OutputSpec, pack
from autograph.tracing.staging.structures import flatten_node, is_path_with_fields
from autograph.tracing.tracebacks import BLOCK, user_frames
from autograph.tracing.weak import weak

_CONTAINERS = (list, dict, set, bytearray, collections.deque, np.ndarray)
_INERT = (types.ModuleType, BaseException, enum.Enum, Composite, Unusable)
_MOST_REFERENTS = 2000
_numbers = itertools.count()
_FIX = "pass in what it gives, use `with tf.init_scope():` if that is constant, or call it through tf.py_function."


class Late:
    """Stands, among the arguments of a host call, for something that only the run can find."""

    def get(self) -> Any:
        raise NotImplementedError


class Result(Late):
    """What one host call has returned, to each thread that is running the graph."""

    def __init__(self, origin: Origin) -> None:
        assert state.trace is not None
        self.origin, self.is_used = origin, False
        self.graph, self.number = state.trace.graph, next(_numbers)
        self.placeholder: Callable[[], Unusable | None] = lambda: None
        self.items: Callable[[Unusable], Any] | None = None  # What gives the items of a placeholder that has them.
        self._values: dict[int, Any] = {}

    def get(self) -> Any:
        return self._values[threading.get_ident()]

    def keep(self, value: Any) -> None:
        if self.is_used:
            self._values[threading.get_ident()] = value

    def release(self) -> None:
        self._values.pop(threading.get_ident(), None)

    def method(self, name: str) -> Method:
        placeholder = self.placeholder()
        assert placeholder is not None
        return Method(placeholder, Origin(self.origin.module, name))


@dataclasses.dataclass(frozen=True)
class Stream(Late):
    """A standard stream. The caller may redirect it between calls."""

    name: str

    def get(self) -> Any:
        return getattr(sys, self.name)


@dataclasses.dataclass(frozen=True, eq=False)
class Method:
    """A method of what a host call returns. It is taken to come from the same library."""

    receiver: Unusable
    origin: Origin

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return host_call(self, self.origin, self.receiver, args, kwargs)


def result_of(thing: Any) -> Result | None:
    """The Result for which a value is the placeholder, if it is one."""
    return thing._result if type(thing) is Unusable else None


def stream_of(thing: Any) -> Stream | None:
    """Which standard stream this is, if any."""
    return next((Stream(name) for name in ("stdout", "stderr") if thing is getattr(sys, name)), None)


@dataclasses.dataclass(frozen=True, eq=False)
class HostCall:
    """The function of the node that makes one. Its parts are open to view, so that exports can tell what it does."""

    function: Callable[..., Any] | str  # A string names a method of the first argument.
    spec: OutputSpec
    has_late_arguments: bool
    caller: Callable[..., Any]
    result: Result
    released: Sequence[Result]  # Those to which nothing refers any longer. Dropping a file closes it.
    others: Sequence[Result]  # It grows with the trace. What a later call holds is from a loop's last iteration.
    gives_truth: bool
    is_optional: bool  # Whether it is a message that no tensor shows or controls, which an export may leave out.
    hooks: tuple[Any, ...]  # The user's code that the library holds and may call, such as a logger's handlers.

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        stale = (each for each in self.others if each.number > self.result.number and each.graph is self.result.graph)
        _release((*self.released, *stale))
        args, kwargs, *handled = self.spec.from_arrays(arrays)
        if not handled:
            return self._call(args, kwargs)
        try:
            raise handled[0]  # For `sys.exc_info`.
        except BaseException:
            return self._call(args, kwargs)

    def _call(self, args: Any, kwargs: Any) -> list[np.ndarray]:
        arguments = args, kwargs
        if self.has_late_arguments:
            late = {id(each): each.get() for each in nested(arguments) if isinstance(each, Late)}
            args, kwargs = replaced(arguments, late)
        function, *args = (
            (getattr(args[0], self.function), *args[1:]) if type(self.function) is str else (self.function, *args)
        )
        with running(None):
            value = self.caller(function, args, kwargs)
        self.result.keep(value)
        return [np.array(bool(value))] if self.gives_truth else []


def host_call(callee: Any, origin: Origin, receiver: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Leave a call to the run, or refuse it if it is given something of the user's that it could change or call."""
    if known.is_setting(origin):
        raise _staging_error(origin, "sets or reads what the trace itself depends on")
    if library_use().libraries_entered and not known.gives_none(origin):
        raise _staging_error(origin, "is called by a library, which may need its result")
    if known.exhausts_its_arguments(origin):
        args = [upcalls.to_list(each) if _is_borrowed(each) else each for each in args]
    is_read_only, values = known.is_read_only(origin), [receiver, *nested((*args, *kwargs.values()))]
    users = [thing for value in values for thing in _require_safe(origin, value, is_read_only, value is receiver)]
    holders = [*filter(is_foreign, values), *[logging.root] * (origin.package == "logging")] if is_read_only else []
    hooks = tuple(entry for holder in holders for thing in _users_things_in(holder) for entry in _entries(thing))
    if not known.is_message(origin):
        library_use().has_host_calls = True
        subject = type(receiver).__module__ if is_foreign(receiver) else origin.module
        state.watcher.left_to_the_run(subject.lstrip("_").partition(".")[0], known.synchronises(origin))
    shown = args[0] if (origin.module, origin.name) == ("io", "write") and args else None
    is_found_late = stream_of(receiver) or is_path_with_fields(receiver)
    if type(callee) is Method or (is_found_late and getattr(callee, "__self__", None) is receiver):
        callee, args = origin.name, (receiver, *args)
    assert state.trace is not None
    with state.trace.calling_back(tuple(users)) if users else contextlib.nullcontext():
        may_swallow = origin.name == "__exit__" and not known.never_swallows(origin)
        result = stage(callee, origin, args, kwargs, gives_truth=may_swallow, hooks=hooks)
    if origin.name == "__enter__" and (entered := result_of(receiver)):
        result._result.items = entered.items  # A progress bar gives itself.
    if type(shown) is str and not text.has_fields(shown):
        return len(shown)
    return None if known.gives_none(origin) or (origin.name == "__exit__" and not may_swallow) else result


def stage(
    function: Callable[..., Any] | str,
    origin: Origin,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    gives_truth: bool = False,
    hooks: tuple[Any, ...] = (),
) -> Any:
    """Add the node that makes a call. Gives a placeholder for its result or, if that is all that counts, its truth."""
    arguments = _as_it_is_now((tuple(args), dict(kwargs)))
    substitutes = {id(each): stand_in for each in nested(arguments) if (stand_in := _for_the_run(each)) is not None}
    looks = origin.module == "traceback" or origin.name == "exception" or "exc_info" in kwargs
    handled = [sys.exception()] if looks and was_handled(sys.exception()) else []
    tensors, spec = pack((*replaced(arguments, substitutes), *handled))
    call = HostCall(
        function,
        spec,
        bool(substitutes),
        caller(kwargs),
        Result(origin),
        [result for result in library_use().results if result.placeholder() is None],
        library_use().results,
        gives_truth,
        known.is_message(origin) and not tensors and not under_tensor_control(),
        hooks,
    )
    types = (Type(dtypes.bool, ()),) * gives_truth
    outputs = apply(ops.callback, *tensors, function=call, types=types, label=str(origin))
    if gives_truth:
        return weak(outputs[0])
    summary = f"The result of `{origin}` is needed while the function is traced."
    reason = "It is not known to be pure, so it is called on every run, and what it returns exists only then."
    is_a_part = args and result_of(args[0]) and (function is getattr or origin.name == "__getitem__")
    staging_error = args[0]._staging_error if is_a_part else UnstageableError(explain(summary, reason, _FIX))
    placeholder = Unusable(staging_error, call.result)
    call.result.placeholder = weakref.ref(placeholder)
    return placeholder


def _for_the_run(value: Any) -> Late | None:
    if result := result_of(value):
        if not result.is_used:
            result.is_used = True
            library_use().results.append(result)
        return result
    return stream_of(value)


def _as_it_is_now(value: Any, ancestors: tuple[int, ...] = ()) -> Any:
    """A copy of what the trace may go on to change. Packing copies only containers and what holds a graph's tensors."""
    if isinstance(value, (set, bytearray, np.ndarray)):
        return copy.copy(value)
    is_new = holds_places(type(value)) and not (is_our_class(type(value)) or library_use().before.holds(value))
    is_copied = isinstance(value, (list, tuple, dict, collections.deque)) or is_new
    is_copied &= not (isinstance(value, BaseException) or stream_of(value) or has_dynamic_length(value))
    if not is_copied or id(value) in ancestors:
        return value
    if (parts := flatten_node(value)) is None:
        return value
    return parts[0].unflatten({key: _as_it_is_now(field, (*ancestors, id(value))) for key, field in parts[1].items()})


def release_results() -> None:
    """At the end of a trace, have the run drop what its host calls have returned."""
    assert state.trace is not None
    if results := tuple(each for each in library_use().results if each.graph is state.trace.graph):
        apply(ops.callback, function=functools.partial(_release, results), types=(), label="del")


def _release(results: Sequence[Result]) -> tuple[()]:
    for result in results:
        result.release()
    return ()


def caller(kwargs: Mapping[str, Any]) -> Callable[..., Any]:
    """A function that makes calls from the user's line, which is what logs, warnings and tracebacks then name.

    It has a frame for each of the user's calls that a `stacklevel` among the keywords would pass.
    """
    frames = list(user_frames())
    lines = [outer for inner, outer in itertools.pairwise(frames) if BLOCK not in inner.f_code.co_varnames]
    level = kwargs["stacklevel"] if type(kwargs.get("stacklevel")) is int else 1
    calls = [_from_line(user_location(), frames[0].f_globals if frames else {})]
    for frame in lines[: max(level - 1, 0)]:
        location = Location(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)
        calls.append(_from_line(location, frame.f_globals))
    return functools.partial(_through, calls) if calls[1:] else calls[0]


def _through(calls: Sequence[Callable[..., Any]], *arguments: Any) -> Any:
    for call in calls[:-1]:
        arguments = call, arguments, {}
    return calls[-1](*arguments)


def _from_line(location: Location | None, namespace: dict[str, Any]) -> Callable[..., Any]:
    code = (lambda function, args, kwargs: function(*args, **kwargs)).__code__
    if location is not None:
        code = code.replace(co_filename=location.file, co_firstlineno=location.line, co_name=location.function)
    return types.FunctionType(code, namespace)


def _require_safe(origin: Origin, value: Any, is_read_only: bool, is_receiver: bool) -> list[Any]:
    """Refuse a value that a host call cannot be given. Gives the user's objects that the call may read."""
    kind = type(value)
    if kind is OneOf:
        options = nested(option for _, option in possible(value))
        return [thing for each in options for thing in _require_safe(origin, each, is_read_only, False)]
    if isinstance(value, _INERT) or (isinstance(value, type) and not is_receiver):
        return []
    is_read_only &= is_foreign(value) or not known.keeps_its_arguments(origin)
    is_our_object = is_our_class(kind) and (is_receiver or holds_places(kind))
    if library_use().is_made(value) or (is_our_object and not library_use().before.holds(value)):
        raise _staging_error(origin, f"uses a {kind.__name__} that exists only while the function is traced")
    if _is_borrowed(value) and not (is_our_class(kind) and library_use().before.holds(value)):
        raise _staging_error(origin, f"is given a {kind.__name__}, whose items would not be there for each run")
    if isinstance(value, _CONTAINERS) or is_array_like(value):
        is_copied = isinstance(value, _CONTAINERS) and not is_receiver
        if is_receiver or not (is_read_only or (is_copied and _is_temporary(value))):
            raise _staging_error(origin, f"could change the {kind.__name__} that it is given")
    elif holds_places(kind) or not is_library(value):
        if not is_read_only or isinstance(value, (types.FunctionType, type)):
            raise _staging_error(origin, f"could change or call your {getattr(value, '__name__', kind.__name__)}")
        return [value]
    elif not is_read_only and (found := next(_users_things_in(value), None)) is not None:
        raise _staging_error(origin, f"could change or call your {getattr(found, '__name__', type(found).__name__)}")
    return []


def _is_borrowed(value: Any) -> bool:
    """Whether a value is an iterator or a view, which gives items that it does not hold, and so cannot be copied."""
    return (
        isinstance(value, (Iterator, MappingView, types.MappingProxyType))
        and is_library(value)
        and not is_foreign(value)
    )


def _is_temporary(container: Any) -> bool:
    """Whether a container was made just for this call, so that nothing would miss a change to it."""
    is_view = isinstance(container, np.ndarray) and container.base is not None
    return not (is_view or library_use().before.holds(container) or aliases.reachable().holds(container))


def _users_things_in(thing: Any) -> Iterator[Any]:
    """The functions, objects and containers of the user's inside a library's object, such as a thread's target."""
    pending, seen = [thing], {id(thing)}
    for each in (each for each in pending if not is_our_class(type(each)) or (each is not thing and callable(each))):
        is_held = isinstance(each, _CONTAINERS) and library_use().before.holds(each)
        if is_held or not (is_library(each) or isinstance(each, types.ModuleType)):
            yield each
        elif not isinstance(each, (type, types.ModuleType, types.FrameType)) and len(seen) < _MOST_REFERENTS:
            inside = each.__closure__ or () if type(each) is types.FunctionType else gc.get_referents(each)
            pending += [found for found in inside if id(found) not in seen and _may_hold(found)]
            seen.update(map(id, inside))


def _may_hold(thing: Any) -> bool:
    return gc.is_tracked(thing) or isinstance(thing, _CONTAINERS)


def _entries(thing: Any) -> list[Any]:
    """What a library can call, given a function or an object of the user's."""
    if type(thing) is types.FunctionType:
        return [thing]
    members = (each for base in type(thing).__mro__ if not is_library(base) for each in vars(base).values())
    methods = (each for each in members if type(each) is types.FunctionType and each.__name__ != "__init__")
    return [types.MethodType(method, thing) for method in methods]


def _staging_error(origin: Origin, trouble: str) -> UnstageableError:
    return UnstageableError(
        explain(
            f"`{origin}` is not known to be pure, and {trouble}.",
            "So it can neither be called while the function is traced, nor be left to the run.",
            "call it outside the function or through tf.py_function, or use `with tf.init_scope():` to call it once.",
        )
    )
