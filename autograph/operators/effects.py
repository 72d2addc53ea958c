"""Host calls: the library calls that are not known, and so are made by every run that gets to them, in program order.

What one returns exists only in the run. The trace gets a placeholder, which can be given to other host calls.
"""

from __future__ import annotations

import collections
import contextlib
import copy
import dataclasses
import enum
import functools
import gc
import sys
import threading
import types
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from autograph.operators import known
from autograph.operators.arguments import nested, replaced
from autograph.operators.known import Origin
from autograph.operators.trace_log import trace_log
from runtime import dtypes, ops
from runtime.errors import Location
from runtime.graph import Type
from tracing.composite import Composite
from tracing.context import running, state, user_location
from tracing.dispatch import apply
from tracing.places import is_library
from tracing.places.foreign import is_array_like, is_foreign
from tracing.places.ownership import holds_places, is_our_class
from tracing.staging import aliases, text
from tracing.staging.alternatives import OneOf, Unusable, possible
from tracing.staging.errors import UnstageableError, explain
from tracing.staging.failures import was_handled
from tracing.staging.packing import Realiser, is_staged, pack
from tracing.staging.state import under_tensor_control
from tracing.staging.structures import take_apart
from tracing.staging.tracebacks import user_frames
from tracing.staging.watching import current
from tracing.weak import weak

_CONTAINERS = (list, dict, set, bytearray, collections.deque, np.ndarray)
_INERT = (types.ModuleType, BaseException, enum.Enum, Composite, Unusable)
_MOST_REFERENTS = 2000
_FIX = "pass in what it gives, use `with tf.init_scope():` if that is constant, or call it through tf.py_function."


class Late:
    """Stands, among the arguments of a host call, for something that only the run can find."""

    def get(self) -> Any:
        raise NotImplementedError


class Result(Late):
    """What one host call has returned, to each thread that is running the graph."""

    def __init__(self, origin: Origin) -> None:
        self.origin, self.is_used = origin, False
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
    realise: Realiser
    has_late_arguments: bool
    caller: Callable[..., Any]
    result: Result
    released: Sequence[Result]  # Those to which nothing refers any longer. Dropping a file closes it.
    gives_truth: bool
    is_optional: bool  # Whether it is a message that no tensor shows or controls, which an export may leave out.

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        for result in self.released:
            result.release()
        args, kwargs, *handled = self.realise.from_arrays(arrays)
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
        raise _refusal(origin, "sets or reads what the trace itself depends on")
    is_read_only, values = known.is_read_only(origin), [receiver, *nested((*args, *kwargs.values()))]
    users = [thing for value in values for thing in _require_safe(origin, value, is_read_only, value is receiver)]
    if not known.is_message(origin):
        trace_log().has_host_calls = True
        subject = type(receiver).__module__ if is_foreign(receiver) else origin.module
        current.watcher.left_to_the_run(subject.lstrip("_").partition(".")[0], known.synchronises(origin))
    shown = args[0] if (origin.module, origin.name) == ("io", "write") and args else None
    if type(callee) is Method or (stream_of(receiver) and getattr(callee, "__self__", None) is receiver):
        callee, args = origin.name, (receiver, *args)
    assert state.trace is not None
    with state.trace.calling_back(tuple(users)) if users else contextlib.nullcontext():
        may_swallow = origin.name == "__exit__" and not known.never_swallows(origin)
        result = stage(callee, origin, args, kwargs, gives_truth=may_swallow)
    if type(shown) is str and not text.has_fields(shown):
        return len(shown)
    return None if known.gives_none(origin) or (origin.name == "__exit__" and not may_swallow) else result


def stage(
    function: Callable[..., Any] | str,
    origin: Origin,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    gives_truth: bool = False,
) -> Any:
    """Add the node that makes a call. Gives a placeholder for its result or, if that is all that counts, its truth."""
    arguments = tuple(args), dict(kwargs)
    substitutes = {id(each): stand_in for each in nested(arguments) if (stand_in := _for_the_run(each)) is not None}
    looks = origin.module == "traceback" or origin.name == "exception" or "exc_info" in kwargs
    handled = [sys.exception()] if looks and was_handled(sys.exception()) else []
    tensors, realise = pack((*replaced(arguments, substitutes), *handled))
    frame = next(user_frames(), None)
    call = HostCall(
        function,
        realise,
        any(isinstance(each, Late) for each in substitutes.values()),
        _caller(user_location(), frame.f_globals if frame else {}),
        Result(origin),
        [result for result in trace_log().results if result.placeholder() is None],
        gives_truth,
        known.is_message(origin) and not tensors and not under_tensor_control(),
    )
    types = (Type(dtypes.bool, ()),) * gives_truth
    outputs = apply(ops.callback, *tensors, function=call, types=types, label=str(origin))
    if gives_truth:
        return weak(outputs[0])
    summary = f"The result of `{origin}` is needed while the function is traced."
    reason = "It is not known to be pure, so it is called on every run, and what it returns exists only then."
    is_a_part = args and result_of(args[0]) and (function is getattr or origin.name == "__getitem__")
    refusal = args[0]._refusal if is_a_part else UnstageableError(explain(summary, reason, _FIX))
    placeholder = Unusable(refusal, call.result)
    call.result.placeholder = weakref.ref(placeholder)
    return placeholder


def _for_the_run(value: Any) -> Any:
    if result := result_of(value):
        if not result.is_used:
            result.is_used = True
            trace_log().results.append(result)
        return result
    # The trace may go on to change these, and packing copies only lists, dicts and what holds a graph's tensors.
    if isinstance(value, (set, bytearray, collections.deque, np.ndarray)):
        return copy.copy(value)
    is_new = holds_places(type(value)) and not (trace_log().before.holds(value) or is_staged(value))
    parts = take_apart(value) if is_new and not isinstance(value, BaseException) else None
    return parts[0].build(parts[1]) if parts else stream_of(value)


def release_results() -> None:
    """At the end of a trace, have the run drop what its host calls have returned."""
    if results := tuple(trace_log().results):
        apply(ops.callback, function=functools.partial(_release, results), types=(), label="del")


def _release(results: Sequence[Result]) -> tuple[()]:
    for result in results:
        result.release()
    return ()


def _caller(location: Location | None, namespace: dict[str, Any]) -> Callable[..., Any]:
    """A function that makes calls from the user's line, which is what logs, warnings and tracebacks then name."""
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
    is_our_object = is_our_class(kind) and (is_receiver or holds_places(kind))
    if trace_log().is_made(value) or (is_our_object and not trace_log().before.holds(value)):
        raise _refusal(origin, f"uses a {kind.__name__} that exists only while the function is traced")
    if isinstance(value, _CONTAINERS) or is_array_like(value):
        is_copied = isinstance(value, _CONTAINERS) and not is_receiver
        if is_receiver or not (is_read_only or (is_copied and _is_temporary(value))):
            raise _refusal(origin, f"could change the {kind.__name__} that it is given")
    elif holds_places(kind) or not is_library(value):
        if not is_read_only or isinstance(value, (types.FunctionType, type)):
            raise _refusal(origin, f"could change or call your {getattr(value, '__name__', kind.__name__)}")
        return [value]
    elif not is_read_only and (found := _users_thing_in(value)) is not None:
        raise _refusal(origin, f"could change or call your {getattr(found, '__name__', type(found).__name__)}")
    return []


def _is_temporary(container: Any) -> bool:
    """Whether a container was made just for this call, so that nothing would miss a change to it."""
    is_view = isinstance(container, np.ndarray) and container.base is not None
    return not (is_view or trace_log().before.holds(container) or aliases.reachable().holds(container))


def _users_thing_in(thing: Any) -> Any:
    """A function, an object or a container of the user's inside a library's object, such as a thread's target."""
    if is_our_class(type(thing)):
        return None
    pending, seen = [thing], {id(thing)}
    for each in pending:
        is_held = isinstance(each, _CONTAINERS) and trace_log().before.holds(each)
        if is_held or not (is_library(each) or isinstance(each, types.ModuleType)):
            return each
        if not isinstance(each, (type, types.ModuleType, types.FrameType)) and len(seen) < _MOST_REFERENTS:
            inside = each.__closure__ or () if type(each) is types.FunctionType else gc.get_referents(each)
            pending += [found for found in inside if id(found) not in seen and gc.is_tracked(found)]
            seen.update(map(id, inside))
    return None


def _refusal(origin: Origin, trouble: str) -> UnstageableError:
    return UnstageableError(
        explain(
            f"`{origin}` is not known to be pure, and {trouble}.",
            "So it can neither be called while the function is traced, nor be left to the run.",
            "call it outside the function or through tf.py_function, or use `with tf.init_scope():` to call it once.",
        )
    )
