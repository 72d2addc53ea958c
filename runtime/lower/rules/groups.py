"""Running a procedure on a group of a batch's items at once, with one item in each lane of a vector.

The loop over a group's items is the innermost, and the last axis of scratch arrays. So the procedure's own loops are
shared by the lanes, however little of it could run side by side for one item.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Sizes
from autograph.runtime.loops.scalar import ONE, ZERO, Expression
from autograph.runtime.lower.builder import Builder
from autograph.runtime.lower.lazy_tensor import Indices

VECTOR_BYTES = 64


class Group(NamedTuple):
    """Consecutive items along one axis of a batch."""

    first: Indices
    axis: int
    width: Expression  # A constant.
    size: Expression  # Less than the width, in the last group.

    def item(self, lane: Expression) -> Indices:
        return [index + lane if axis == self.axis else index for axis, index in enumerate(self.first)]


def grouped_axis(batch: Sequence[Expression], width: int) -> int:
    """The last axis that can fill a group, or else the longest."""
    return max(reversed(range(len(batch))), key=lambda axis: min(batch[axis].value or math.inf, width), default=-1)


@contextlib.contextmanager
def groups(code: Builder, batch: Sizes, widest: int) -> Iterator[Group]:
    """A kernel over the groups of a batch."""
    axis = grouped_axis(batch, widest)
    size = batch[axis] if batch else ONE
    width = scalar.constant(min(widest, size.value or widest))
    with code.kernel([(x + (width - 1)) // width if at == axis else x for at, x in enumerate(batch)]) as indices:
        first = [index * width if at == axis else index for at, index in enumerate(indices)]
        is_whole = size % width is ZERO
        yield Group(first, axis, width, width if is_whole else scalar.minimum(size - first[axis], width))
