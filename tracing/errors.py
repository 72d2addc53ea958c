"""Staging errors, for Python that cannot be put into a graph. Each says where, what, why, and how to fix it.

A call that meets one falls back to Python, unless it is strict or the error is `final`.
"""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any, TypeVar

from autograph.runtime.errors import Location
from autograph.runtime.pickling import pickled_as
from autograph.tracing.context import state, user_location
from autograph.tracing.source_files import is_ours, is_users
from autograph.tracing.tracebacks import raised_at

_Error = TypeVar("_Error", bound=BaseException)

CONDITION = "a Python condition"


class SymbolicValueError(TypeError):
    """Python asked for the value of a tensor that has none until the graph runs."""


class StagingError(TypeError, ValueError):
    """Some Python cannot be put into a graph. It is raised while tracing, and no `except` in the function hides it."""


class BranchError(StagingError):
    """The two sides of a tensor condition leave values that cannot be joined, and the value is then used."""


class LoopVariableError(StagingError):
    """A variable has no single type for all the iterations of a loop that runs in the graph."""


class MutationError(StagingError):
    """An object is changed in a way that the graph cannot follow."""


class UnstageableError(StagingError):
    """A construct, such as `yield` or recursion, cannot be put into a graph, but a tensor decides whether it runs."""


class Miscopied(UnstageableError):
    """Ends a trace that has to be made again, with no join copying the objects that have these labels."""

    def __init__(self, labels: set[str]) -> None:
        super().__init__(f"A join has copied {min(labels)}, and the copy would show.")
        self.labels = labels


class SourceError(StagingError):
    """A function needs converting, but its source cannot be found."""


class FallbackWarning(RuntimeWarning):
    """A decorated function cannot be put into a graph, so it runs in Python."""


STAGING_ERRORS = (StagingError, SymbolicValueError)

unconverted: dict[int, str] = {}
"""By the id of a live code object: why it has no source."""


@pickled_as("_Message")
class _Message(str):
    """The text of a staging error, which remembers the line that it quotes."""

    location: Location | None = None


def explain(summary: str, reason: str, fix: str, location: Location | None = None) -> str:
    """The text of a staging error."""
    location = location or user_location()
    message = _Message("\n\n".join([summary, *([str(location)] if location else []), f"{reason}\nFix: {fix}"]))
    message.location = location
    return message


def location_of(error: BaseException) -> Location | None:
    """The user's line that a staging error quotes, or else the one that raised it."""
    return next((each.location for each in error.args if type(each) is _Message), None) or raised_at(error)


def moved(error: BaseException, location: Location) -> None:
    """Make a staging error quote another line."""
    if error.args and type(old := error.args[0]) is _Message:
        message = _Message(old.replace(str(old.location), str(location)))
        message.location, error.args = location, (message, *error.args[1:])


def final(error: _Error, holds: bool = True) -> _Error:
    """Mark a staging error as one that is always raised, and never makes a function fall back."""
    vars(error)["_is_final"] = holds or is_final(error)
    return error


def is_final(error: BaseException) -> bool:
    """Whether a staging error is always raised, and never makes a function fall back."""
    return bool(vars(error).get("_is_final"))


def is_about_a_condition(error: BaseException) -> bool:
    """Whether Python has taken a graph's tensor as the test of a branch or a loop."""
    return vars(error).get("_use") == CONDITION


def unmissable(error: _Error) -> _Error:
    """Note a staging error that is about to be raised, so that the trace raises it again if other code catches it."""
    if state.graph is not None:
        state.swallowed = state.swallowed or error
    return error


def raise_swallowed() -> None:
    """Raise again any staging error that the traced code has caught."""
    if state.graph is not None and state.swallowed is not None:
        raise state.swallowed


def no_value(thing: Any, use: str) -> TypeError:
    """The error for a `use` of `thing` that needs its value, which exists only at run time."""
    error = _no_value(thing, use)
    vars(error)["_use"] = use
    return unmissable(error)


def _no_value(thing: Any, use: str) -> TypeError:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and is_ours(frame.f_code.co_filename):
        frame = frame.f_back
    if frame is not None and is_users(frame.f_code) and (why := unconverted.get(id(frame.f_code))):
        return SourceError(
            explain(
                f"`{frame.f_code.co_name}` needs the value of a tensor for {use}, and could not be converted.",
                f"Conversion rewrites a function's source, but {why}.",
                "define the function in a file or a notebook and import it again, or use tf.cond and tf.while_loop.",
            )
        )
    return SymbolicValueError(
        explain(
            f"{thing!r} has no value until the graph runs, but {use} needs one now.",
            "While a function is traced, a tensor, or a value that tensors decide, stands for those of every call.",
            "use tf ops on it, or move this code into tf.py_function or out of the decorated function.",
        )
    )
