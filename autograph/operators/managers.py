"""`with`. A manager's `__exit__` is traced once for each way in which the body can end."""

from __future__ import annotations

import contextlib
import functools
import sys
from types import MethodType
from typing import Any

from autograph.operators import iteration, objects, upcalls
from autograph.operators.exceptions import unhandled
from autograph.operators.handlers import Body, Statement, swallows, try_except, try_finally
from autograph.operators.logic import truth
from autograph.runtime.graph import Graph
from autograph.tracing.context import open_snapshots, state
from autograph.tracing.places import is_library
from autograph.tracing.staging import failures
from autograph.tracing.staging.alternatives import OneOf
from autograph.tracing.unwinding.attempts import Attempt
from autograph.tracing.unwinding.caught import class_of, flattened


def managed(manager: Any, body: Body | None) -> Any:
    """What to put after `with`."""
    kind = type(manager)
    if body is None or not (hasattr(kind, "__enter__") and hasattr(kind, "__exit__")):
        return manager
    if kind is contextlib._GeneratorContextManager:
        return _Generator(manager, body)
    if kind is contextlib.suppress:
        return try_except(body, (lambda: flattened(manager._exceptions), lambda error: None))
    if isinstance(manager, ExitStack):
        manager.body, manager.graph = body, state.graph
    elif kind in (OneOf, contextlib.closing) or not is_library(kind.__exit__) or getattr(kind, "_unwinds", False):
        return _With(manager, body)
    return manager  # Such as a tape, which has its effect only while tracing.


class _With(Statement):
    """A `with` statement whose manager's `__exit__` must see failures at run time."""

    def __init__(self, manager: Any, body: Body) -> None:
        super().__init__(body, manager)
        self._manager = manager

    def __enter__(self) -> Any:
        assert self._body is not None
        count = len(state.statements)
        value = type(self._manager).__enter__(self._manager)
        for statement in state.statements[count:]:  # It has entered a `contextmanager` of its own.
            statement.enclose(self._body._replace(roots=(*self._body.roots, self._manager)))
        self._wraps = len(state.statements) > count
        super().__enter__()
        return value

    def _leave(self, error: BaseException | None) -> Any:
        leave = functools.partial(type(self._manager).__exit__, self._manager)
        if error is None or isinstance(error, failures.Unreachable):
            leave(None, None, None)
            return False
        return swallows(truth(leave(class_of(error), error, error.__traceback__)), error)

    def _land(self, attempt: Attempt, error: BaseException | None) -> None:
        if self._wraps:  # A generator cannot be resumed once for each way of leaving.
            raise unhandled("yield")
        super()._land(attempt, error)


class _Generator:
    """A `contextmanager` puts the body in the place of its `yield`, so the statements around that see failures."""

    def __init__(self, manager: Any, body: Body) -> None:
        self._manager, self._body = manager, body

    def __enter__(self) -> Any:
        count = len(state.statements)
        value = self._manager.__enter__()
        for statement in state.statements[count:]:
            statement.enclose(self._body)
        return value

    def __exit__(self, *outcome: Any) -> Any:
        return self._manager.__exit__(*outcome)


def check_generator(method: MethodType) -> None:
    """Entering or leaving a `contextmanager` by hand advances the user's generator, which no branch can undo."""
    if (
        getattr(method, "__name__", "") in ("__enter__", "__exit__")
        and type(method.__self__) is contextlib._GeneratorContextManager
    ):
        generator: Any = method.__self__.gen
        # Its code may be a stub of ours, but its globals say whose it is.
        module = generator.gi_frame and sys.modules.get(generator.gi_frame.f_globals.get("__name__"))
        if not (module and is_library(module)):
            iteration.check_advance(generator)


def is_left_later(method: MethodType) -> bool:
    """Whether a way to a handler is leaving an older scope, such as a tape's, which has its effect while tracing.

    The trace goes on inside the scope, and leaves it once, on the way on which nothing fails.
    """
    is_exit = (
        state.handler_depth > 0 and getattr(method, "__name__", "") == "__exit__" and is_library(type(method.__self__))
    )
    return is_exit and open_snapshots()[-1].holds(method.__self__)


class ExitStack(contextlib.ExitStack):
    """`contextlib.ExitStack`, on which each entry is a statement around the rest of the body of its `with`."""

    body: Body | None = None
    graph: Graph | None = None

    def enter_context(self, manager: Any) -> Any:
        return super().enter_context(managed(objects.manager(manager), self._body()))

    def callback(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        super().enter_context(try_finally(self._body(), lambda: upcalls.call(function)(*args, **kwargs)))
        return function

    def push(self, leave: Any) -> Any:
        raise unhandled("ExitStack.push")

    def pop_all(self) -> Any:
        raise unhandled("ExitStack.pop_all")

    def close(self) -> None:
        self._body()
        super().close()

    def _body(self) -> Body | None:
        if self.body is None or self.graph is not state.graph:
            raise unhandled("an ExitStack that is used outside its `with`, or under a tensor condition")
        return self.body
