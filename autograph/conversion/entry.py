"""Where a trace enters converted code, and how exceptions come back out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autograph import operators
from autograph.conversion import swapping
from autograph.operators import effects, handlers, results, trace_log
from runtime.errors import OpError
from tracing.context import state
from tracing.places import Snapshot
from tracing.staging import failures, joins, loans, replay, tracebacks
from tracing.staging.sides import is_staged
from tracing.staging.state import notes, thread


def _traced_call(function: Callable[..., Any], is_as_written: bool, /, *args: Any, **kwargs: Any) -> Any:
    """Call a function, converted. `tracebacks.ENTRY` knows this frame by its name."""
    if state.graph is None and replay.has_pending():
        with swapping.session(Snapshot({"": (function, args, kwargs)})):
            return operators.call(function)(*args, **kwargs)
    if state.graph is None:
        return (function if is_as_written else operators.call(function))(*args, **kwargs)
    is_whole, notes().is_entered = not notes().is_entered, True
    outer, thread.swallowed = thread.swallowed, None
    try:
        reach = Snapshot({"": (function, args, kwargs)})
        with swapping.session(reach), trace_log.kept(reach) as is_outermost, trace_log.written_as(is_as_written):
            with handlers.all_closed():
                result = results.returned(operators.call(function)(*args, **kwargs))
            if is_outermost:
                effects.release_results()
        joins.settle()
        loans.verify()
        if thread.swallowed is None:
            return result
        error = thread.swallowed
    except Exception as caught:
        error = thread.swallowed or caught
    finally:
        thread.swallowed = outer
    if is_whole and _must_wait(error):
        return failures.stage(error)
    try:
        raise tracebacks.clean(error)
    finally:
        del error  # The traceback holds this frame.


def _must_wait(error: BaseException) -> bool:
    """Whether the exception holds tensors, or there are effects or writes that Python would have made before it."""
    assert state.trace is not None and state.graph is not None
    is_misuse = isinstance(error, OpError) or (
        isinstance(error, (TypeError, ValueError)) and tracebacks.raised_by_us(error)
    )
    if not failures.can_defer(error) or is_misuse:
        return False
    has_writes = any(listener.has_changes() for listener in state.trace.listeners)
    return is_staged(error) or has_writes or any(node.has_effects() for node in state.graph.nodes)
