"""Cursors: the iterator protocol of a loop in the graph. Any object with a `_cursor()` method can be looped over."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from autograph.runtime import dtypes, ops
from autograph.tracing import arithmetic, arrays
from autograph.tracing.dispatch import apply, static_value
from autograph.tracing.staging.branches import branch
from autograph.tracing.staging.path_conditions import Condition, all_of, negation
from autograph.tracing.tensor import GraphTensor, Tensor
from autograph.tracing.weak import LENGTH_BITS, bits_of, is_number, weak


class Cursor:
    """An iterator whose state is explicit, so that a While can carry it: any nest of tensors and Python numbers.

    A loop calls `start`, then `poll`. Each iteration calls `next`, the body and, unless it breaks, `poll` again.
    """

    _holds_places = True
    is_shared = False  # Whether it advances an iterator that others may go on with, so that each item taken is missed.

    def start(self) -> Any:
        """The first state."""
        raise NotImplementedError

    def has_next(self, state: Any) -> Condition:
        """Whether there is another item. It must have no effects, and must not fail."""
        raise NotImplementedError

    def poll(self, state: Any) -> tuple[Condition, Any]:
        """`has_next` for a cursor that has to do work to find out, and keeps the result in its state."""
        return self.has_next(state), state

    def next(self, state: Any) -> tuple[Any, Any]:
        """The item, and the state after it."""
        raise NotImplementedError

    def finish(self, state: Any) -> None:
        """Receive the state in which the loop stopped."""

    @property
    def polls_freely(self) -> bool:
        """Whether polling after a break would do no harm, so that it needs no branch."""
        return type(self).poll is Cursor.poll

    def for_loop(self) -> Cursor:
        """A cursor over the same items that may suit a While better, though its `has_next` is never a Python bool."""
        return self


class Indexed(Cursor):
    """A cursor over items that can be had by position. The length is a Python int, known now or at run time."""

    def __init__(self, length: Any, item: Callable[[Any], Any]) -> None:
        self.length = length
        self.item = item

    def start(self) -> Any:
        return 0

    def has_next(self, state: Any) -> Condition:
        return state < self.length

    def next(self, state: Any) -> tuple[Any, Any]:
        return self.item(state), state + 1

    def reversed(self) -> Indexed:
        """The same items from the last to the first."""
        length = self.length
        last = length - 1
        return Indexed(length, lambda position: self.item(_difference(last, position)))


class Counting(Indexed):
    """A cursor over the integers of a range. The bounds are all Python ints, or all tensors of one dtype."""

    def __init__(self, start: Any, stop: Any, step: Any) -> None:
        self._start, self._stop, self._step = start, stop, step

    @property
    def length(self) -> Any:
        start, stop, step = map(python_number, (self._start, self._stop, self._step))
        if all(isinstance(bound, int) for bound in (start, stop, step)):
            return len(range(start, stop, step))
        # Plain int64 arithmetic: a range that overflowed it could never be run to its end.
        start, stop = arrays.integers(start), arrays.integers(stop)
        count = stop - start if isinstance(step, int) and step == 1 else -((start - stop) // step)
        return weak(arithmetic.maximum(count, 0), LENGTH_BITS)

    def item(self, position: Any) -> Any:
        start, step = self._start, self._step
        if is_number(start):
            if all(isinstance(number, int) for number in (start, step, position)):
                return start + position * step
            return self._narrowed(arrays.integers(start) + arrays.integers(position) * step)
        return start + arrays.cast(arrays.integers(position), start.dtype) * step

    def _narrowed(self, value: Any) -> Any:
        return weak(value, max(bits_of(self._start), bits_of(self._stop))) if is_number(self._start) else value

    def for_loop(self) -> Cursor:
        step = python_number(self._step)
        # A longer step could pass the end of a narrow dtype, and wrap round.
        if isinstance(step, int) and (abs(step) == 1 or is_number(self._start)):
            return _Counter(self, step)
        return Indexed(self.length, self.item)


class _Counter(Cursor):
    """A range whose item is the state itself."""

    def __init__(self, numbers: Counting, step: int) -> None:
        self._numbers, self._step = numbers, step

    def start(self) -> Any:
        return self._numbers._start

    def has_next(self, state: Any) -> Condition:
        return state < self._numbers._stop if self._step > 0 else state > self._numbers._stop

    def next(self, state: Any) -> tuple[Any, Any]:
        return self._numbers._narrowed(state), state + self._step


class Zipped(Cursor):
    """Several cursors in step, until one of them ends."""

    def __init__(self, cursors: Sequence[Cursor], combine: Callable[[list[Any]], Any] = tuple) -> None:
        self._cursors, self._combine = tuple(cursors), combine
        self.is_shared = any(cursor.is_shared for cursor in cursors)

    def start(self) -> Any:
        return tuple(cursor.start() for cursor in self._cursors)

    def poll(self, state: Any) -> tuple[Condition, Any]:
        answers, polled = zip(*(cursor.poll(part) for cursor, part in zip(self._cursors, state)))
        more, states = all_of(answers), list(polled)
        for position, cursor in enumerate(self._cursors[:-1]):
            if cursor.is_shared:  # Python has taken an item from it by the time that it finds a later one at its end.
                is_lost = all_of([*answers[: position + 1], negation(more)])
                states[position] = _drop_if(is_lost, cursor, states[position])
        return more, tuple(states)

    def next(self, state: Any) -> tuple[Any, Any]:
        items, states = zip(*(cursor.next(part) for cursor, part in zip(self._cursors, state)))
        return self._combine(list(items)), states

    def finish(self, state: Any) -> None:
        for cursor, part in zip(self._cursors, state):
            cursor.finish(part)

    @property
    def polls_freely(self) -> bool:
        return all(cursor.polls_freely for cursor in self._cursors)


def _drop_if(condition: Condition, cursor: Cursor, state: Any) -> Any:
    return branch(condition, lambda: cursor.next(state)[1], lambda: state)


class Endless(Cursor):
    """`itertools.count`."""

    def __init__(self, first: Any, step: Any = 1) -> None:
        self._first, self._step = first, step

    def start(self) -> Any:
        return self._first

    def has_next(self, state: Any) -> Condition:
        return True

    def next(self, state: Any) -> tuple[Any, Any]:
        return state, state + self._step


def _difference(last: Any, position: Any) -> Any:
    """`last - position`, which lies between 0 and `last`, and so needs no check for overflow."""
    if isinstance(last, int) and isinstance(position, int):
        return last - position
    return weak(arrays.integers(last) - arrays.integers(position), bits_of(last))


def python_number(scalar: Any) -> Any:
    """A scalar as a Python number: a real one if its value is known while tracing, and otherwise a weak one."""
    if not isinstance(scalar, Tensor):
        return scalar
    known = static_value(scalar)
    return weak(scalar) if known is None else known.item()


def length_of(tensor: Tensor, axis: int = 0) -> Any:
    """`len(tensor)`, or the size of another axis."""
    if tensor._shape == ():
        raise TypeError("A scalar tensor has no len() and cannot be iterated over.")
    length = arrays.dimension(tensor, axis)
    return length if isinstance(length, int) else weak(length, LENGTH_BITS)


def over_tensor(tensor: Tensor) -> Indexed:
    """A cursor over a tensor's first axis. It looks through `tf.range`, so that the range is never made."""
    producer = tensor._value.producer if isinstance(tensor, GraphTensor) else None
    if producer is None or producer.op is not ops.arange:
        return Indexed(length_of(tensor), tensor.__getitem__)
    start, stop, step = map(GraphTensor, producer.inputs)
    if tensor.dtype.is_integer:
        return Counting(start, stop, step)
    count = arithmetic.maximum(arrays.cast(apply(ops.ceil, (stop - start) / step), dtypes.int64), 0)
    length = tensor._shape[0] if tensor._shape and tensor._shape[0] is not None else weak(count, LENGTH_BITS)
    return Indexed(length, lambda position: start + arrays.cast(arrays.integers(position), start.dtype) * step)
