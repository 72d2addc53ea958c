"""Calls from converted code into code that is not converted. Each is checked before it runs.

A call that is on the allow-list (`known`) is made now. Any other is a lookup that the guards repeat, a part of a
Variable's initialiser, a host call, or a staging error.
"""

from __future__ import annotations

import collections
import decimal
import functools
import operator
import sys
import types
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from autograph.operators import host_calls, known, swapping
from autograph.operators.arguments import nested
from autograph.operators.known import Origin
from autograph.operators.library_use import library_use
from autograph.tracing.context import running, state
from autograph.tracing.errors import UnstageableError, explain, no_value
from autograph.tracing.function.values import is_plain
from autograph.tracing.places import is_library
from autograph.tracing.places.foreign import is_foreign
from autograph.tracing.source_files import is_ours
from autograph.tracing.staging import replay, text
from autograph.tracing.staging.flattening import is_staged
from autograph.tracing.staging.joins import Region
from autograph.tracing.staging.structures import is_path_with_fields
from autograph.tracing.tracebacks import ENTRY

_MAKE_VARIABLES = frozenset({"Variable", "add_weight", "add_variable"})
_BOUND = (types.MethodType, types.BuiltinMethodType, types.MethodWrapperType)


def receiver_of(callee: Any) -> Any:
    """The object whose state a call may use besides its arguments."""
    return callee.__self__ if type(callee) in _BOUND else callee


def is_outside(thing: Any) -> bool:
    """Whether an object has state that no snapshot follows, and was not made here: in this very branch or loop."""
    return is_foreign(thing) and not library_use().is_made_here(thing)


def is_known(callee: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] = {}) -> bool:
    """Whether a call may be made while tracing, given that its arguments allow it."""
    receiver = receiver_of(callee)
    if is_outside(receiver):
        return False
    if _is_users(callee):
        return True  # It has no source, so it is vetted as it starts.
    return known.is_pure(callee, args, kwargs) or (is_foreign(receiver) and known.is_draw(callee))


def _is_users(callee: Any) -> bool:
    function = callee.__func__ if type(callee) is types.MethodType else callee
    if type(function) is not types.FunctionType and not isinstance(function, type):
        function = next((vars(base)["__call__"] for base in type(callee).__mro__ if "__call__" in vars(base)), None)
    return type(function) is types.FunctionType and not is_library(function)


def check_arguments(origin: Origin, values: Sequence[Any], judges_callbacks: bool) -> None:
    """Refuse a known call that could get, through its arguments, to what is not known."""
    if known.is_shallow(origin):
        return
    if origin.package == "decimal" or decimal.Decimal in map(type, values):
        state.watcher.looked_up(_decimal_settings, (), {}, "the decimal context", "")
    if known.may_fill(origin):
        check_factories(values, f"`{origin}`")
    for value in values if origin.package == "builtins" else nested(values):
        if is_outside(value):
            raise unreadable(value, f"`{origin}`")
        if is_path_with_fields(value) and origin.package != "builtins":
            raise no_value(text.guarded(str(value)), f"`{origin}`")
        if callable(value) and not judges_callbacks and not _is_known_callback(value):
            raise UnstageableError(
                explain(
                    f"`{origin}` is given `{Origin.of(value)}`, which is not known to be pure.",
                    "It could call that while the function is traced, whatever path a run takes.",
                    "wrap it in a lambda, so that each call is seen.",
                )
            )


def check_factories(values: Sequence[Any], reader: str) -> None:
    """Refuse to hand over a defaultdict whose factory is not known, since no one would see it called."""
    for value in nested(values):
        factory = value.default_factory if issubclass(type(value), collections.defaultdict) else None
        if factory is None:
            continue
        swapping.prepare(factory)  # If it is the user's, it then runs converted.
        if not _is_known_callback(factory):
            raise UnstageableError(
                explain(
                    f"{reader} is given a defaultdict of `{Origin.of(factory)}`, which is not known to be pure.",
                    "It could call that while the function is traced, and not on each call that gets here.",
                    "look up the keys yourself, or pass `dict(mapping)`.",
                )
            )


def _is_known_callback(callback: Any) -> bool:
    return _is_known_callback(callback.func) if type(callback) is functools.partial else is_known(callback)


def _decimal_settings() -> Any:
    return operator.attrgetter("prec", "rounding", "Emin", "Emax", "clamp")(decimal.getcontext())


def unreadable(thing: Any, reader: str) -> UnstageableError:
    """The staging error for using, while tracing, the state of a library's object."""
    return UnstageableError(
        explain(
            f"{reader} uses a {type(thing).__name__}, whose state a graph cannot follow.",
            "That would happen once, while the function is traced, and not on each call that gets here.",
            "take out what you need before the call and pass it in, or use `with tf.init_scope():` if it is constant.",
        )
    )


def unknown_call(callee: Any, origin: Origin, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Deal with a call that is not known."""
    receiver, values = receiver_of(callee), (*args, *kwargs.values())
    library = known.library_read_by(origin, receiver)
    if library is not None and all(is_plain(value) or isinstance(value, type) for value in values):
        return look_up(callee, args, kwargs, f"what `{origin}` gives", library)
    if _is_initialising() and not is_staged((values, receiver)) and not library_use().has_host_calls:
        state.watcher.initialising(f"calls `{origin}`")
        caller = host_calls.caller(kwargs)
        with running(None):
            return replay.once(lambda: caller(callee, args, kwargs), (callee, args, kwargs), origin.name)
    return host_calls.host_call(callee, origin, receiver, args, kwargs)


def look_up(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], label: str, library: str = "") -> Any:
    """Read some state of a library now, and have the guards read it again on each call."""
    state.watcher.looked_up(function, args, kwargs, label, library)
    value = function(*args, **kwargs)
    state.watcher.found(label, value)
    library_use().before.include(label, value)
    return value


def _is_initialising() -> bool:
    """Whether the running code is about to create a Variable. The trace is refused if it turns out not to."""
    names = [set(frame.f_code.co_names) for frame in _frames_of_this_region()]
    return any(each & _MAKE_VARIABLES and "isinstance" not in each for each in names)


def _frames_of_this_region() -> Iterator[types.FrameType]:
    frame: types.FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_name != ENTRY and frame.f_code is not Region.trace.__code__:
        if not is_ours(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


def made(result: Any) -> Any:
    """Note the objects that a known call has made. They belong to the trace, so more known calls may use them."""
    for thing in (result, *(result[:64] if type(result) in (tuple, list) else ())):
        if is_foreign(thing):
            library_use().note_made(thing, state.graph)
    return result
