"""Private. Turning the user's functions into ones whose control flow can go into a graph."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any


def converted(function: Callable[..., Any]) -> Callable[..., Any]:
    """The source transform: a callable that, inside a trace, runs `function` and all the user's code that it reaches
    converted. It leaves every function as it found it.
    """
    from autograph.conversion.entry import _traced_call

    return functools.partial(_traced_call, function, False)


def as_written(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `converted`, but only Python values may decide a branch. Calls into libraries are judged all the same."""
    from autograph.conversion.entry import _traced_call

    return functools.partial(_traced_call, function, True)
