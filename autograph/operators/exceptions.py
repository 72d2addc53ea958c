"""`assert`, `raise`, and the check that a handler which Python runs would not miss a failure at run time."""

from __future__ import annotations

import functools
from typing import Any

from autograph.operators.logic import Thunk, truth
from autograph.tracing.context import state
from autograph.tracing.errors import STAGING_ERRORS, UnstageableError, explain
from autograph.tracing.staging import failures
from autograph.tracing.staging.alternatives import OneOf, split
from autograph.tracing.staging.branches import branch
from autograph.tracing.unwinding.caught import Kind
from autograph.tracing.unwinding.sites import kind_of


def assert_stmt(test: Any, message: Thunk | None = None) -> None:
    """`assert test, message()`."""
    condition = truth(test)
    if message is None:
        failures.check(condition, AssertionError())
    else:
        branch(condition, lambda: None, lambda: failures.check(False, AssertionError(message())))


def raised(error: Any) -> Any:
    """What to put after `raise`. If a tensor decides which exception it is, each is raised in its own branch."""
    return split(error, functools.partial(failures.check, False)) if type(error) is OneOf else error


class handled_by:
    """Surrounds code whose handlers cannot be staged, for a `reason`. Each argument gives what one takes."""

    def __init__(self, *handlers: Thunk, reason: str = "a built-in function that catches it") -> None:
        self._handlers, self._reason = handlers, reason

    def __enter__(self) -> None:
        self._graph = state.graph
        self._start = len(self._graph.nodes) if self._graph else 0

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: object) -> None:
        if self._graph is None or self._graph is not state.graph:
            return
        if isinstance(error, STAGING_ERRORS):
            # The handler may be about to swallow it, so the trace raises it again when it ends.
            state.swallowed = state.swallowed or error
            return
        for node in (inner for outer in self._graph.nodes[self._start :] for inner in outer.walk()):
            if (raised := kind_of(node)) and any(may_match(classes, raised) for classes in self._handlers):
                return refuse(self._reason, error)


def may_match(classes: Thunk, kind: Kind) -> bool:
    """Whether an `except` clause may catch an exception of some kind."""
    try:
        return kind.matches(classes()) is not False
    except Exception:  # It is raised again on the way to the handler, which is where Python would come to it.
        return True


def refuse(reason: str, in_flight: BaseException | None) -> None:
    """Make the trace fail because a handler cannot be reached: at once, unless a generator is being thrown away."""
    state.swallowed = state.swallowed or unhandled(reason)
    if not isinstance(in_flight, GeneratorExit):
        raise state.swallowed


def unhandled(reason: str) -> UnstageableError:
    """The staging error for a handler that a failure at run time could not reach."""
    return UnstageableError(
        explain(
            "A tensor decides whether an exception reaches a handler that has to run in Python because of "
            f"{reason if ' ' in reason else f'`{reason}`'}.",
            "A graph can handle a failure only with code that could be moved into a function of its own.",
            "move the code that may fail, with a `try` around it, into a function of its own.",
        )
    )
