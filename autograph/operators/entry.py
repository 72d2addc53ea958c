"""Where a trace enters converted code, and how its result and its exceptions come back out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autograph.operators import handlers, host_calls, iteration, library_use, swapping, upcalls
from autograph.operators.materialised import Materialised
from autograph.runtime import ops
from autograph.runtime.errors import OpError
from autograph.tracing import tracebacks
from autograph.tracing.context import current_trace, state
from autograph.tracing.dispatch import apply
from autograph.tracing.errors import no_value
from autograph.tracing.function.observer import Observer
from autograph.tracing.operands import as_tensor, has_dynamic_length
from autograph.tracing.places import Snapshot
from autograph.tracing.staging import failures, item_views, joins, replay
from autograph.tracing.staging.alternatives import present
from autograph.tracing.staging.flattening import is_staged
from autograph.tracing.unwinding.sites import kind_of


def _traced_call(function: Callable[..., Any], is_as_written: bool, /, *args: Any, **kwargs: Any) -> Any:
    """Call a function, converted. `tracebacks.ENTRY` knows this frame by its name."""
    if state.graph is None and replay.has_pending():
        with swapping.session(Snapshot({"": (function, args, kwargs)})):
            return upcalls.call(function)(*args, **kwargs)
    if state.graph is None:
        return (function if is_as_written else upcalls.call(function))(*args, **kwargs)
    is_whole, current_trace().is_entered = not current_trace().is_entered, True
    outer, state.swallowed = state.swallowed, None
    try:
        reachable = Snapshot({"": (function, args, kwargs)})
        with swapping.session(reachable), library_use.kept(reachable), library_use.written_as(is_as_written):
            with handlers.all_closed():
                result = _returned(upcalls.call(function)(*args, **kwargs))
            if is_whole:
                host_calls.release_results()
        joins.settle()
        item_views.verify()
        if state.swallowed is None:
            return result
        error = state.swallowed
    except Exception as caught:
        error = state.swallowed or caught
    finally:
        state.swallowed = outer
    if is_whole and failures.can_defer(error):
        if is_staged(error) or (_has_effects() and not _is_misuse(error)):
            return failures.stage(error)
        if state.trace and state.trace.is_about_to_run and (_has_effects() or any(map(kind_of, state.graph.walk()))):
            return _raise_after_the_run(tracebacks.clean(error))
    try:
        raise tracebacks.clean(error)
    finally:
        del error  # The traceback holds this frame.


def _is_misuse(error: BaseException) -> bool:
    """Whether the library has refused its arguments. No graph is kept for such a mistake."""
    return isinstance(error, OpError) or (isinstance(error, (TypeError, ValueError)) and tracebacks.raised_by_us(error))


def _has_effects() -> bool:
    """Whether Python would have come to an effect, or to a write, by now."""
    assert state.trace is not None and state.graph is not None
    has_writes = any(listener.has_changes() for listener in state.trace.listeners)
    return has_writes or any(node.has_effects() for node in state.graph.nodes)


def _raise_after_the_run(error: BaseException) -> None:
    """Run what has been traced, this once, and then raise the very exception, which has the user's traceback."""
    assert isinstance(state.watcher, Observer)
    state.watcher.repeatable = False
    apply(ops.check, as_tensor(False), error=lambda: error)


class Items:
    """An iterator over a list. Unlike Python's own, it can be taken apart and made again for each call."""

    _holds_places = True

    def __init__(self, items: list[Any]) -> None:
        self._items, self._position = items, 0

    def __iter__(self) -> Items:
        return self

    def __next__(self) -> Any:
        if has_dynamic_length(self._items):
            raise no_value(self._items, "iterating over what a decorated function returned")
        if self._position == len(self._items):
            raise StopIteration
        self._position += 1
        return self._items[self._position - 1]


def _returned(result: Any) -> Any:
    """The result, with its items worked out if it is a generator expression, or the like, over a tensor.

    An iterator cannot run the graph's code later, so it gets its items now.
    """
    result = present(result)
    if type(result) is tuple:
        return tuple(map(_returned, result))
    if isinstance(result, dict) or not (type(result) is iteration.GraphIterator or iteration.is_deferred(result)):
        return result
    return Items(Materialised(result, is_returned=True).items)
