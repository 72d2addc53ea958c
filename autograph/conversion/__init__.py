"""Private. Conversion: turning the user's functions into ones whose control flow can go into a graph.

Read `entry` first, where a trace calls the user's function. `source` finds a function's syntax tree, and `rewriting`
runs the converters on it and compiles the result. `swapping` and `trampolines` make a function run converted whoever
calls it, and `vetting` checks those that have no source.
"""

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
