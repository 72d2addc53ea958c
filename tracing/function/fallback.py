"""Falling back: running a function in Python because it cannot be staged. When that is allowed, and the warning.

The arguments and the result of such a call are converted as those of a compiled call are.
"""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from autograph.runtime import dtypes, stack
from autograph.runtime.errors import Location
from autograph.tracing.context import changed, state, user_location
from autograph.tracing.errors import STAGING_ERRORS, FallbackWarning, is_final, location_of
from autograph.tracing.function.arguments import is_array
from autograph.tracing.function.failed_traces import FailedTrace, FallBack
from autograph.tracing.function.results import becomes_a_tensor, returned
from autograph.tracing.function.trace_types import is_structure
from autograph.tracing.ndarrays.by_value import ArrayValue, eager_arrays, is_numpys
from autograph.tracing.operands import as_tensor
from autograph.tracing.places import Contents, Item, Place, Snapshot
from autograph.tracing.places.place import set_field
from autograph.tracing.staging import replay
from autograph.tracing.staging.structures import flatten_node
from autograph.tracing.tensor import Tensor
from autograph.tracing.tree import Key

if TYPE_CHECKING:
    from autograph.tracing.function.tracer import Tracer


_shown: dict[Any, Any] = {}  # For Python's filters, since a function that is decorated anew has forgotten its warning.


class Running(NamedTuple):
    """A call that has fallen back, and has not yet returned."""

    tracer: Tracer
    outer: Mapping[Tracer, FailedTrace]  # This call's function, and those of the calls around it.


def is_strict(strict: bool | None = None) -> bool:
    """Whether staging errors are raised: by the function's own option, else a caller's, else the environment."""
    if strict is None:
        return state.fallback is None and os.environ.get("AUTOGRAPH_STRICT", "") not in ("", "0")
    return strict


def compiles_parts() -> bool:
    """False inside a call that has fallen back so that a tape can see each op."""
    return state.fallback is None or all(failure.compiles_parts for failure in state.fallback.outer.values())


def may_fall_back(error: BaseException, strict: bool | None = None) -> bool:
    """Whether an error in tracing says only that no graph can express the code, so that Python should run it."""
    return isinstance(error, STAGING_ERRORS) and not is_final(error) and not is_strict(strict)


def warn(name: str, error: BaseException) -> None:
    """Say that a function runs in Python, and why."""
    _warn(name, str(error), location_of(error))


def _warn(name: str, message: str, location: Location | None) -> bool:
    if state.fallback and any(failure.location == location for failure in state.fallback.outer.values()):
        return False  # A caller has fallen back for the same cause.
    file, line, _ = location or user_location() or (__file__, 0, "")
    warnings.warn_explicit(f"`{name}` runs in Python. {message}", FallbackWarning, file, line, registry=_shown)
    return True


def announce(tracer: Tracer, message: str, location: Location | None) -> None:
    """Warn that a function runs in Python, once for each line that causes it."""
    if location not in tracer.announced and _warn(tracer.name, message, location):
        tracer.announced.add(location)


def run(tracer: Tracer, fall_back: FallBack, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Make a call in Python. It is converted all the same, so that its loops and callees can be compiled."""
    failure, caller = fall_back.failure, state.fallback
    outer = caller.outer if caller else {}
    announce(tracer, failure.message, failure.location)
    log = fall_back.log or state.replay_log or replay.ReplayLog(may_fall_back, None)
    with changed(fallback=Running(tracer, {**outer, tracer: failure})), replay.using(log, False):
        if caller is not None:
            result = tracer.converted()(*args, **kwargs)
        else:
            with stack.room(may_be_endless=True), eager_arrays(), _tensors_in((args, kwargs)) as (args, kwargs):
                result = tracer.converted()(*args, **kwargs)
    if fall_back.log and fall_back.log.failed:
        failure.written = fall_back.log.failed.changed()
    return result if caller else _tensors_out(result, (tracer.function, args, kwargs), failure.has_float64)


def recursion(tracer: Tracer) -> FallBack | None:
    """The FallBack under which a function is already running, if any. Tracing each level would cost too much."""
    failure = state.fallback.outer.get(tracer) if state.fallback else None
    return FallBack(failure) if failure else None


@contextlib.contextmanager
def _tensors_in(arguments: tuple[tuple[Any, ...], dict[str, Any]]) -> Iterator[Any]:
    """The arguments with tensors for their arrays.

    A container stays the caller's own, so that changes reach it. It has its arrays back when the call ends.
    """
    arrays: dict[int, tuple[Any, Any]] = {}  # By the id of its substitute.
    lent: list[Any] = []

    def leaf(value: Any) -> Any:
        return ArrayValue.of(as_tensor(value)) if is_numpys(value) else as_tensor(value) if is_array(value) else value

    def lend(container: Any, old: dict[Key, Any], new: dict[Key, Any]) -> Any:
        arrays.update((id(new[key]), (new[key], old[key])) for key in old if new[key] is not old[key])
        lent.append(container)
        _store(container, new)
        return container

    try:
        is_plain = not arguments[1] and all(isinstance(each, Tensor) for each in arguments[0])
        yield arguments if is_plain else _mapped(arguments, leaf, lend, {})
    finally:
        for container in lent:
            fields = _fields(container)
            _store(container, {key: arrays.get(id(value), (value, value))[1] for key, value in fields.items()})


def _tensors_out(result: Any, roots: Any, has_float64: bool) -> Any:
    """The result with tensors for its numbers, strings, arrays and Variables. What `roots` reach is left as it is."""
    reached: list[Snapshot] = []

    def leaf(value: Any) -> Any:
        return returned(value, dtypes.float64 if has_float64 else dtypes.float32) if becomes_a_tensor(value) else value

    def copy(container: Any, old: dict[Key, Any], new: dict[Key, Any]) -> Any:
        reached[:] = reached or [Snapshot({"": roots})]
        return container if reached[0].holds(container) else _rebuilt(container, new)

    return _mapped(result, leaf, copy, {})


def _mapped(value: Any, leaf: Callable[[Any], Any], changed: Callable[..., Any], done: dict[int, Any]) -> Any:
    """A nest with `leaf` applied. `changed` is asked what becomes of a mutable container whose fields that alters."""
    if isinstance(value, Tensor):
        return value
    if not is_structure(type(value)):
        return leaf(value)
    if id(value) not in done:
        done[id(value)] = value
        old = _fields(value)
        new = {key: _mapped(field, leaf, changed, done) for key, field in old.items()}
        if any(new[key] is not field for key, field in old.items()):
            done[id(value)] = _rebuilt(value, new) if isinstance(value, tuple) else changed(value, old, new)
    return done[id(value)]


def _fields(container: Any) -> dict[Key, Any]:
    parts = flatten_node(container)
    return parts[1] if parts else {}


def _rebuilt(container: Any, fields: dict[Key, Any]) -> Any:
    parts = flatten_node(container)
    assert parts is not None
    return parts[0].unflatten(fields)


def _store(container: Any, fields: dict[Key, Any]) -> None:
    items = {key: value for (role, key), value in fields.items() if role == "item"}
    places: dict[Place, Any] = {Contents(container): tuple(items.values())} if items else {}
    if isinstance(container, dict):
        places = {Item(container, key): value for key, value in items.items()}
    for place, value in places.items():
        place.write(value)
    for (role, name), value in fields.items():
        if role == "attribute":
            set_field(container, name, value)
