"""The cache of failed traces: the calls for which a function falls back. Like traces, they are kept under guards."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Collection, Sequence
from typing import Any

from autograph.runtime import shapes
from autograph.runtime.errors import Location
from autograph.runtime.graph import Type
from autograph.tracing.function.arguments import Arguments
from autograph.tracing.function.guards import Check, Guards
from autograph.tracing.function.trace_types import Identity, Literal
from autograph.tracing.staging.replay import ReplayLog

_MOST_KEPT = 128
_CHANGES_BEFORE_IGNORING = 4
_CHANGES_BEFORE_GIVING_UP = 16
_SIZES, _STRUCTURE = "<sizes>", "<structure>"


@dataclasses.dataclass(eq=False)
class FailedTrace:
    """Why a trace failed, and for which calls it would fail again. It keeps no exception, which would keep frames."""

    message: str
    location: Location | None
    key: Any
    labels: Sequence[str]
    types: Sequence[Type]
    guards: Guards
    has_float64: bool  # Whether the function can reach such a tensor.
    compiles_parts: bool = True
    written: set[str] = dataclasses.field(default_factory=set)  # The labels of what its first call in Python changed.

    @property
    def summary(self) -> str:
        """The cause and its line, in one line."""
        return self.message.partition("\n")[0] + (f" ({self.location.brief})" if self.location else "")

    def differences(self, arguments: Arguments) -> set[str]:
        """The labels of the plain arguments that differ, `_SIZES` if sizes do, and `_STRUCTURE` for all else."""
        if list(self.labels) != arguments.labels or len(self.types) != len(arguments.types):
            return {_STRUCTURE}
        found = {
            label if type(mine) is type(theirs) and type(mine) in (Literal, Identity) else _STRUCTURE
            for label, mine, theirs in zip(self.labels, self.key[0], arguments.trace_types)
            if mine != theirs
        }
        for kind, given in zip(self.types, arguments.types):
            if kind.dtype is not given.dtype or not shapes.covers(kind.shape, given.shape):
                found.add(_SIZES if kind.dtype is given.dtype else _STRUCTURE)
        return found


class FallBack(Exception):
    """Tells whoever made a call to run it in Python. `log` is the replay log of a trace that has just failed."""

    def __init__(self, failure: FailedTrace, log: ReplayLog | None = None) -> None:
        self.failure, self.log = failure, log


class FailedTraces:
    """The failed traces of one function, the most recent first."""

    def __init__(self) -> None:
        self._kept: collections.deque[FailedTrace] = collections.deque(maxlen=_MOST_KEPT)
        self._blamed: collections.Counter[str] = collections.Counter()  # The changes that have made no difference.
        self._ignored: set[str] = set()
        self._varied: collections.Counter[str] = collections.Counter()  # The same, for the arguments.

    def any(self) -> bool:
        return bool(self._kept)

    def find(self, arguments: Arguments) -> FailedTrace | None:
        """The failure that a new trace for these arguments would only repeat."""
        return next((each for each in self._like(arguments) if type(each.guards.test()) is tuple), None)

    def changed(self, arguments: Arguments) -> Check | None:
        """The guard that no longer holds, of the latest failure for these arguments."""
        for failure in self._like(arguments)[:1]:
            if type(position := failure.guards.test()) is int:
                return failure.guards.checks[position]
        return None

    def add(self, failure: FailedTrace, arguments: Arguments, guard: Callable[[Collection[str]], Guards]) -> None:
        """Keep a failure, with the guards that `guard` writes, given the labels of the places to leave out.

        Running in Python is always right, so these guards may miss a change. They learn to miss those, such as a
        counter's, that lead to the same failure again. The same goes for a Python argument, and for sizes.
        """
        changes = (each.differences(arguments) for each in self._kept if each.location == failure.location)
        self._varied.update(min((each for each in changes if _STRUCTURE not in each), key=len, default=()))
        if (check := self.changed(arguments)) and (last := self._like(arguments)[0]).location == failure.location:
            self._ignored |= last.written
            self._blamed[check.label] += 1
            self._ignored.update([check.label] if self._blamed[check.label] >= _CHANGES_BEFORE_IGNORING else ())
        if self._blamed.total() < _CHANGES_BEFORE_GIVING_UP:
            failure.guards = guard(self._ignored)
        self._kept.appendleft(failure)

    def _like(self, arguments: Arguments) -> list[FailedTrace]:
        ignored = {label for label, count in list(self._varied.items()) if count >= _CHANGES_BEFORE_IGNORING}
        return [failure for failure in list(self._kept) if failure.differences(arguments) <= ignored]
