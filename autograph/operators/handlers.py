"""`try`, and what it shares with `with`. Each surrounds a body that stays in its frame, and so may hold a `yield`.

`scope` is a function that is never called. It only names the variables that the body uses.
`dead` names those that the body writes and that nothing reads after it has failed.
`unstageable` is the reason, if any, why it has jumps that could not become flags, or a block that could not
become a function. A failure at run time may then pass through it, but cannot stop there.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from types import CellType, FunctionType, TracebackType
from typing import Any, NamedTuple

from autograph.operators.exceptions import may_match, refuse, unhandled
from autograph.operators.logic import Thunk
from autograph.operators.variables import places
from autograph.tracing.context import is_tracing, state
from autograph.tracing.errors import STAGING_ERRORS
from autograph.tracing.places import ABSENT, Local
from autograph.tracing.staging import failures
from autograph.tracing.staging.abstract_values import NOTHING
from autograph.tracing.staging.branches import branch, first_match
from autograph.tracing.staging.path_conditions import Condition, any_of
from autograph.tracing.unwinding.attempts import Attempt
from autograph.tracing.unwinding.caught import Caught, Kind, catches

Names = Sequence[str]


class Body(NamedTuple):
    """What a statement knows of the code inside it."""

    roots: tuple[Any, ...]
    dead: list[Local]
    unstageable: str | None
    yields: bool


def body(scope: Any, dead: Names = (), *, unstageable: str | None = None, yields: bool = False) -> Body | None:
    """Describe the body of the statement that is about to run, if it is being traced."""
    if not is_tracing():
        return None
    frame = sys._getframe(1)
    cells = tuple(CellType() for _ in frame.f_code.co_freevars)
    names_the_rest = FunctionType(frame.f_code, frame.f_globals, closure=cells)  # Globals and attributes.
    return Body((scope, names_the_rest), places(dead, [scope]), unstageable, yields)


class Statement:
    """A statement that has something to do when its body fails."""

    _resumes = False

    def __init__(self, body: Body | None, *blocks: Any) -> None:
        self._body, self._blocks = body, blocks
        self._attempt: Attempt | None = None

    def __enter__(self) -> Any:
        if self._body is not None:
            self._is_lost = self._body.yields  # Unless a `with` encloses its body, who knows what runs at the `yield`.
            self._attempt = Attempt(
                self._body.roots, self._body.dead, self._catches, self._resumes and not self._is_lost
            )
            state.statements.append(self)

    def __exit__(self, kind: Any, error: BaseException | None, traceback: TracebackType | None) -> Any:
        if (attempt := self._attempt) is None:
            return self._leave(error)
        is_failing = self._close()
        if isinstance(error, STAGING_ERRORS):
            state.swallowed = state.swallowed or error  # So that nothing on its way can hide it.
        elif is_failing and (self._is_lost or state.graph is not attempt.graph):
            refuse("yield", error)
        elif is_failing and (error is None or failures.can_defer(error)):
            try:
                self._land(attempt, error)
            except STAGING_ERRORS as staging_error:
                state.swallowed = state.swallowed or staging_error
                raise
            return True
        return self._leave(error)

    def _close(self) -> bool:
        attempt, self._attempt = self._attempt, None
        state.statements[:] = [each for each in state.statements if each is not self]
        return attempt is not None and attempt.close() and state.trace is attempt.trace

    def abandon(self) -> None:
        """Give up on a statement that has not ended."""
        if self._close():
            state.swallowed = state.swallowed or unhandled("yield")

    def enclose(self, body: Body) -> None:
        """Take the body of a `with` to be inside this statement, which has stopped at a `contextmanager`'s `yield`."""
        assert self._attempt is not None and self._body is not None
        self._attempt.region.snapshot.include("", body.roots)
        self._attempt.dead += body.dead
        self._body = self._body._replace(unstageable=self._body.unstageable or body.unstageable)
        self._is_lost = body.yields
        self._attempt.resumes = self._resumes and not self._is_lost

    def _catches(self, kind: Kind) -> bool:
        """Whether there is anything to do after such an exception."""
        return True

    def _leave(self, error: BaseException | None) -> Any:
        """Do what Python does at the body's end. Gives whether an exception is swallowed."""
        raise NotImplementedError

    def _land(self, attempt: Attempt, error: BaseException | None) -> None:
        """Trace every way of leaving. `error` is what the body has raised if nothing failed at run time before that."""
        has_failed = attempt.land(self._after_failure, lambda: None, self._blocks)
        blocks = self._blocks
        branch(has_failed, lambda: None, lambda blocks=blocks: self._finish(error))  # type: ignore[misc]

    def _after_failure(self, error: BaseException) -> None:
        assert self._body is not None
        state.handler_depth += 1
        try:
            self._finish(error)
        finally:
            state.handler_depth -= 1
        if self._body.unstageable:
            raise unhandled(self._body.unstageable)

    def _finish(self, error: BaseException | None) -> None:
        if error is None:
            self._leave(None)
            return
        try:
            raise error  # For `sys.exc_info`, and for a bare `raise`.
        except BaseException:
            if not self._leave(error):
                raise


@contextlib.contextmanager
def all_closed() -> Iterator[None]:
    """Close the statements that a call leaves open, as in a generator that it has not finished."""
    before = list(state.statements)
    try:
        yield
    finally:
        for statement in [each for each in state.statements if each not in before]:
            statement.abandon()


class Handler(NamedTuple):
    """An `except` clause. `block` takes the exception, which it binds to `name`."""

    classes: Thunk
    block: Callable[[BaseException], Any]
    name: str | None = None


class try_except(Statement):
    """`try` with its `except` clauses and its `else`."""

    _resumes = True

    def __init__(self, body: Body | None, *handlers: tuple[Any, ...], orelse: Thunk | None = None) -> None:
        super().__init__(body, handlers, orelse)
        self._handlers, self._orelse = [Handler(*each) for each in handlers], orelse

    def _catches(self, kind: Kind) -> bool:
        return any(may_match(handler.classes, kind) for handler in self._handlers)

    def _leave(self, error: BaseException | None) -> Any:
        if error is None:
            return self._orelse() if self._orelse else None
        if isinstance(error, failures.Unreachable) or (is_tracing() and isinstance(error, STAGING_ERRORS)):
            return False
        arms = [_arm(handler, error) for handler in self._handlers]
        return first_match(arms, lambda: failures.check(False, error) if type(error) is Caught else False)

    def _land(self, attempt: Attempt, error: BaseException | None) -> None:
        def tidily(action: Callable[..., Any]) -> Callable[..., None]:
            def run(*arguments: Any) -> None:
                action(*arguments)
                for place in attempt.dead:
                    place.write(NOTHING)

            return run

        attempt.land(tidily(self._after_failure), tidily(lambda: self._finish(error)), self._blocks)


def _arm(handler: Handler, error: BaseException) -> tuple[Thunk, Thunk]:
    classes, block, name = handler

    def run() -> bool:
        try:
            block(error)
        finally:
            for place in places([name] if name else [], [block]):
                place.write(ABSENT)
        return True

    return lambda: catches(classes(), error), run


class try_finally(Statement):
    """`try` with its `finally`. `stop` names the flags that jumps out of that set, which swallow an exception."""

    def __init__(self, body: Body | None, cleanup: Thunk, *, stop: Names = ()) -> None:
        super().__init__(body, cleanup)
        self._cleanup, self._flags, self._resumes = cleanup, places(stop, [cleanup]), bool(stop)

    def _leave(self, error: BaseException | None) -> Any:
        if isinstance(error, failures.Unreachable):
            return False
        self._cleanup()
        has_jumped = any_of(flag.read() for flag in self._flags)
        return error is not None and swallows(has_jumped, error)


def swallows(condition: Condition, error: BaseException) -> bool:
    """Whether to go on. If a tensor decides that, the exception is raised in the runs that do not."""
    if isinstance(condition, bool) or not failures.can_defer(error):
        return condition is True
    branch(condition, lambda: None, lambda: failures.check(False, error))
    return True
