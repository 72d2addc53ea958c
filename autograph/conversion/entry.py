"""Where a trace enters converted code, and how exceptions come back out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autograph import operators
from autograph.conversion import swapping
from autograph.operators import effects, results, trace_log
from runtime.errors import OpError
from tracing.context import state
from tracing.places import Snapshot
from tracing.staging import failures, joins, loans, tracebacks
from tracing.staging.sides import is_staged
from tracing.staging.state import thread


def _traced_call(function: Callable[..., Any], is_as_written: bool, /, *args: Any, **kwargs: Any) -> Any:
    """Call a function, converted. `tracebacks.ENTRY` knows this frame by its name."""
    if state.graph is None:
        return (function if is_as_written else operators.call(function))(*args, **kwargs)
    start = len(state.graph.nodes)
    outer, thread.swallowed = thread.swallowed, None
    try:
        reach = Snapshot({"": (function, args, kwargs)})
        with swapping.session(reach), trace_log.kept(reach) as is_outermost, trace_log.written_as(is_as_written):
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
    if _must_wait(error, start):
        return failures.stage(error)
    try:
        raise tracebacks.clean(error)
    finally:
        del error  # The traceback holds this frame.


def _must_wait(error: BaseException, start: int) -> bool:
    """Whether the exception holds tensors, or the graph has effects that Python would have got to before it."""
    assert state.graph is not None
    is_misuse = isinstance(error, OpError) or (
        isinstance(error, (TypeError, ValueError)) and tracebacks.raised_by_us(error)
    )
    if not failures.can_defer(error) or is_misuse:
        return False
    return is_staged(error) or any(node.has_effects() for node in state.graph.nodes[start:])
