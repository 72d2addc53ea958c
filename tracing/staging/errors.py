"""Refusals: the errors for Python that cannot be staged. Each says where, what, why, and how to fix it."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

from runtime.errors import Location
from tracing.context import is_ours, user_location
from tracing.tensor import SymbolicValueError


class StagingError(TypeError, ValueError):
    """Some Python cannot be put into a graph. It is raised while tracing, and no `except` in the function hides it."""


class BranchError(StagingError):
    """The two sides of a tensor condition leave values that cannot be joined, and the value is then used."""


class LoopVariableError(StagingError):
    """A variable has no single type for all the trips of a loop that runs in the graph."""


class MutationError(StagingError):
    """An object is changed in a way that the graph cannot follow."""


class UnstageableError(StagingError):
    """A construct, such as `yield` or recursion, has no form in a graph, but a tensor decides whether it runs."""


class SourceError(StagingError):
    """A function needs converting, but its source cannot be found."""


class FallbackWarning(RuntimeWarning):
    """A decorated function has no form in a graph, so it runs in Python."""


REFUSALS = (StagingError, SymbolicValueError)

unconverted: dict[int, str] = {}
"""By the id of a live code object: why it has no source."""


def explain(summary: str, reason: str, fix: str, location: Location | None = None) -> str:
    """The text of a refusal."""
    location = location or user_location()
    return "\n\n".join([summary, *([str(location)] if location else []), f"{reason}\nFix: {fix}"])


def no_value(thing: Any, use: str) -> TypeError:
    """The error for Python asking, in order to do `use`, for a value that exists only in the run."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and is_ours(frame.f_code.co_filename):
        frame = frame.f_back
    if frame is not None and (why := unconverted.get(id(frame.f_code))):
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
