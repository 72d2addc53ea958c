"""`range` with a bound that depends on a tensor."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from autograph.tracing.errors import no_value
from autograph.tracing.staging import sequences
from autograph.tracing.staging.cursors import Counting
from autograph.tracing.staging.failures import check
from autograph.tracing.staging.path_conditions import all_of


class StagedRange:
    """Like a `range`, its items are Python ints, though they are known only at run time."""

    _holds_places = True

    def __init__(self, *bounds: Any) -> None:
        if not 1 <= len(bounds) <= 3:
            raise TypeError(f"range expected 1 to 3 arguments, got {len(bounds)}")
        given = [sequences.as_index(bound) for bound in bounds]
        self.start, self.stop, self.step = (0, *given, 1) if len(given) == 1 else (*given, 1)[:3]
        check(self.step != 0, ValueError("range() arg 3 must not be zero"))

    def _cursor(self) -> Counting:
        return Counting(self.start, self.stop, self.step)

    def as_known(self) -> Any:
        """The real range, if Python knows the bounds. Otherwise this one."""
        bounds = self.start, self.stop, self.step
        return range(*bounds) if all(type(bound) is int for bound in bounds) else self

    def holds(self, number: Any) -> Any:
        """`number in self`."""
        offset = number - self.start
        position = offset // self.step
        return all_of([offset % self.step == 0, position >= 0, position < self._cursor().length])

    def __getitem__(self, index: Any) -> Any:
        numbers = self._cursor()
        if not isinstance(index, slice):
            return numbers.item(sequences.position_of(index, numbers.length, "range object index out of range"))
        if index != slice(None, None, -1):
            raise no_value(self, "slicing it")
        return StagedRange(numbers.item(numbers.length - 1), self.start - self.step, -self.step)

    def __iter__(self) -> Iterator[int]:
        raise no_value(self, "iterating over it in code that is not converted")

    def __len__(self) -> int:
        raise no_value(self, "its length in code that is not converted")

    def index(self, number: Any) -> int:
        raise no_value(self, "searching it")

    count = index

    def __eq__(self, other: object) -> bool:
        if isinstance(other, (range, StagedRange)):
            raise no_value(self, "comparing it")
        return False

    def __bool__(self) -> Any:
        return self._cursor().length > 0

    def __repr__(self) -> str:
        return f"range({self.start!r}, {self.stop!r}, {self.step!r})"
