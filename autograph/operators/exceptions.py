"""`assert`, and the check that an `except` would not miss an exception that is raised only in the run."""

from __future__ import annotations

import contextlib
from types import TracebackType
from typing import Any

from autograph.operators.logic import Thunk, truth
from tracing.context import state
from tracing.staging import failures
from tracing.staging.branches import branch
from tracing.staging.errors import REFUSALS, UnstageableError, explain
from tracing.staging.state import thread


def assert_stmt(test: Any, message: Thunk | None = None) -> None:
    """`assert test, message()`."""
    condition = truth(test)
    if message is None:
        failures.check(condition, AssertionError())
    else:
        branch(condition, lambda: None, lambda: failures.check(False, AssertionError(message())))


class handled_by:
    """Surrounds the body of a `try`. Each argument gives the class, or classes, of one of its `except` clauses."""

    def __init__(self, *handlers: Thunk) -> None:
        self._handlers = handlers

    def __enter__(self) -> None:
        self._graph = state.graph
        self._start = len(self._graph.nodes) if self._graph else 0

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        if self._graph is None:
            return
        if isinstance(error, REFUSALS):
            # The handler may be about to swallow it, so the trace raises it again when it ends.
            thread.swallowed = thread.swallowed or error
            return
        for failure in failures.staged_in(self._graph.nodes[self._start :]):
            if any(issubclass(failure.kind, handler()) for handler in self._handlers):
                refusal = UnstageableError(
                    explain(
                        f"A tensor decides whether {failure.kind.__name__} is raised, "
                        "and an `except` clause would catch it.",
                        "The graph can raise an exception to its caller, but cannot jump to a handler.",
                        "test the condition with `if`, or catch the exception outside the decorated function.",
                        failure.location,
                    )
                )
                thread.swallowed = thread.swallowed or refusal
                raise refusal


class Suppress(contextlib.suppress):
    """`contextlib.suppress`, which is an `except` clause in all but name."""

    def __init__(self, *kinds: type[BaseException]) -> None:
        super().__init__(*kinds)
        self._watch = handled_by(lambda: kinds)

    def __enter__(self) -> None:
        self._watch.__enter__()

    def __exit__(self, *outcome: Any) -> Any:
        self._watch.__exit__(*outcome)
        return super().__exit__(*outcome)
