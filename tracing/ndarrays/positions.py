"""Arithmetic on positions and sizes, which are Python ints, now or at run time. They are too small to overflow."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from autograph.runtime import errors, ops
from autograph.tracing import arrays
from autograph.tracing.dispatch import apply
from autograph.tracing.weak import LENGTH_BITS, WeakScalar

Position = Any
Known = tuple[int | None, ...]
Sizes = Callable[[int], Position]
"""Gives the size of an axis. It is asked only when the size is needed, since that may add nodes."""


def _binary(op: ops.Primitive, known: Callable[[int, int], Any], neutral: int | None = None) -> Callable[..., Any]:
    def function(a: Position, b: Position) -> Position:
        if type(a) is int and type(b) is int:
            return known(a, b)
        if type(b) is int and b == neutral:
            return a
        return WeakScalar(apply(op, arrays.integers(a), arrays.integers(b))._value, LENGTH_BITS)

    return function


add, subtract = _binary(ops.add, operator.add, 0), _binary(ops.subtract, operator.sub, 0)
multiply, divide = _binary(ops.multiply, operator.mul, 1), _binary(ops.floor_divide, operator.floordiv, 1)
least, greatest = _binary(ops.minimum, min), _binary(ops.maximum, max)


def if_negative(number: Position, then: Callable[[], Position], otherwise: Callable[[], Position]) -> Position:
    if type(number) is int:
        return then() if number < 0 else otherwise()
    chosen = arrays.select(number < 0, arrays.integers(then()), arrays.integers(otherwise()))
    return WeakScalar(chosen._value, LENGTH_BITS)  # type: ignore[attr-defined]


def from_the_front(index: Position, size: Position) -> Position:
    return if_negative(index, lambda: add(index, size), lambda: index)


def require_index(index: Position, size: Position) -> None:
    """Raise IndexError, now or at run time, unless an axis has such an index."""
    if type(index) is int and type(size) is int:
        if not -size <= index < size:
            raise errors.bad_index(index, size)
    else:
        apply(ops.strided_slice, arrays.arange(size), arrays.integers(index), index=(ops.indexing.OPERAND,))


class Run(NamedTuple):
    """Evenly spaced positions along an axis, all of which exist."""

    start: Position
    step: Position
    length: Position

    @classmethod
    def of(cls, key: slice, size: Position) -> Run:
        """What a slice takes of an axis."""
        if all(type(part) is int or part is None for part in (key.start, key.stop, key.step, size)):
            taken = range(size)[key]
            return cls(taken.start, taken.step, len(taken))
        step = 1 if key.step is None else key.step
        lowest = if_negative(step, lambda: -1, lambda: 0)
        highest = add(size, lowest)

        def bound(given: Position, forwards: Position, backwards: Position) -> Position:
            if given is None:
                return if_negative(step, lambda: backwards, lambda: forwards)
            return if_negative(given, lambda: greatest(add(given, size), lowest), lambda: least(given, highest))

        start, stop = bound(key.start, lowest, highest), bound(key.stop, highest, lowest)
        distance = stop if is_known(start, 0) else subtract(stop, start)
        if is_known(step, 1):
            return cls(start, 1, distance if is_known(start, 0) else greatest(distance, 0))
        return cls(start, step, greatest(subtract(0, divide(subtract(0, distance), step)), 0))

    def at(self, position: Position) -> Position:
        """Where one of its positions lies on the axis."""
        return add(multiply(position, self.step), self.start)

    def then(self, inner: Run) -> Run:
        """A run of this one's positions."""
        return Run(self.at(inner.start), multiply(inner.step, self.step), inner.length)

    def as_slice(self, size: Callable[[], Position]) -> slice:
        """A slice that takes it. Going backwards it may end before 0, which only a count from the end can say."""
        shift = if_negative(self.step, size, lambda: 0)
        start = subtract(self.start, shift)
        stop = add(multiply(self.length, self.step), start)
        return slice(start, stop, None if is_known(self.step, 1) else self.step)


def is_known(number: Position, known: int) -> bool:
    return type(number) is int and number == known
