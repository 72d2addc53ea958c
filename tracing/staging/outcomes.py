"""The record of what became of each branch and loop of the user's, which `tf.explain` shows."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple, TypeVar

from autograph.runtime.errors import Location
from autograph.tracing.context import current_trace, is_tracing, user_location

_Condition = TypeVar("_Condition")


class Outcome(NamedTuple):
    """One thing that happened at a branch or a loop of the user's."""

    kind: Literal["true", "false", "tensor", "implicit", "python", "unrolled", "branch", "loop"]
    """The first three are answers to a test; an "implicit" test is one that conversion added, to skip what follows a
    jump. A loop was left to "python" unconverted, or "unrolled". A "branch" or a "loop" is a node of the graph."""
    iterations: int = 0
    carried: tuple[str, ...] = ()


def record(location: Location | None, outcome: Outcome) -> None:
    """Note what became of the statement at a location."""
    if location:
        current_trace().outcomes[location, outcome] = None


def answered(condition: _Condition, block: Any = None) -> _Condition:
    """Note the answer to a test: on the running line, or on the first line of the block that it leads to."""
    if is_tracing() and (location := user_location()):
        line = block.__code__.co_firstlineno if block else location.line
        outcome = Outcome(("true" if condition else "false") if isinstance(condition, bool) else "tensor")
        record(Location(location.file, line, location.function), outcome)
    return condition
