"""Falling back: running a function in Python because it cannot be staged. When that is allowed, and the warning."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from autograph.runtime import stack
from autograph.runtime.errors import Location
from autograph.tracing.context import changed, state, user_location
from autograph.tracing.errors import STAGING_ERRORS, FallbackWarning, is_final, location_of
from autograph.tracing.function import boundary
from autograph.tracing.function.failed_traces import FailedTrace, FallBack
from autograph.tracing.staging import replay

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


def run(tracer: Tracer, fall_back: FallBack, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Make a call in Python. It is converted all the same, so that its loops and callees can be compiled."""
    failure, caller = fall_back.failure, state.fallback
    outer = caller.outer if caller else {}
    if failure.location not in tracer.announced and _warn(tracer.name, failure.message, failure.location):
        tracer.announced.add(failure.location)
    log = fall_back.log or state.replay_log or replay.ReplayLog(may_fall_back, None)
    with changed(fallback=Running(tracer, {**outer, tracer: failure})), replay.using(log, False):
        if caller is not None:
            result = tracer.converted()(*args, **kwargs)
        else:
            with stack.room(may_be_endless=True), boundary.tensors_in((args, kwargs)) as (args, kwargs):
                result = tracer.converted()(*args, **kwargs)
    if fall_back.log and fall_back.log.failed:
        failure.written = fall_back.log.failed.changed()
    return result if caller else boundary.tensors_out(result, (tracer.function, args, kwargs), failure.has_float64)


def recursion(tracer: Tracer) -> FallBack | None:
    """The FallBack under which a function is already running, if any. Tracing each level would cost too much."""
    failure = state.fallback.outer.get(tracer) if state.fallback else None
    return FallBack(failure) if failure else None
