"""The running total of the built-in `sum`, which since Python 3.12 makes up for the roundings of floats."""

from __future__ import annotations

import math
import sys
from typing import Any

from autograph.tracing.staging.branches import branch
from autograph.tracing.weak import WeakScalar

COMPENSATES = sys.version_info >= (3, 12)


def _kind(value: Any) -> type:
    return value._python_type if isinstance(value, WeakScalar) else type(value)


class Sum:
    """Adds as `sum` does, though tensors may decide the items and how many there are."""

    _holds_places = True

    def __init__(self, start: Any) -> None:
        self.rounded = sum((), start)  # It refuses text.
        self.lost: Any = 0.0

    def add(self, item: Any) -> None:
        if _kind(item) not in (bool, int, float):
            self.rounded, self.lost = self.total(), 0.0
        before, self.rounded = self.rounded, self.rounded + item
        if COMPENSATES and _kind(before) is float and _kind(item) is float:
            share = self.rounded - before  # Knuth's two-sum: the exact error, with no branch.
            self.lost += (before - (self.rounded - share)) + (item - share)

    def total(self) -> Any:
        counts = (self.lost != 0) & (abs(self.lost) < math.inf)
        return branch(counts, lambda: self.rounded + self.lost, lambda: self.rounded)
