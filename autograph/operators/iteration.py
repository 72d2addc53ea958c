"""Iterating over anything: in Python while that is possible, and in the graph where a tensor decides."""

from __future__ import annotations

import functools
import itertools
import operator
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType, GeneratorType
from typing import Any

import numpy as np

from autograph.operators import host_calls, library_calls, mappings
from autograph.operators.exceptions import handled_by
from autograph.operators.library_use import library_use
from autograph.operators.logic import not_, truth
from autograph.operators.ranges import StagedRange
from autograph.runtime import ops
from autograph.runtime.graph import Node
from autograph.tracing import arrays
from autograph.tracing.context import current_trace, open_snapshots, state, under_tensor_control, user_location
from autograph.tracing.dispatch import apply
from autograph.tracing.errors import MutationError, UnstageableError, explain, no_value
from autograph.tracing.ndarrays.by_value import ArrayValue
from autograph.tracing.operands import has_dynamic_length
from autograph.tracing.places import Local, holds_places, is_library
from autograph.tracing.staging import path_conditions, sequences
from autograph.tracing.staging.alternatives import OneOf, Unusable, split
from autograph.tracing.staging.branches import branch, switch
from autograph.tracing.staging.cursors import Counting, Cursor, Endless, over_tensor
from autograph.tracing.staging.dynamic_lists import DynamicList
from autograph.tracing.staging.loops import for_each, tried
from autograph.tracing.staging.outcomes import Outcome, record
from autograph.tracing.staging.path_conditions import Condition, all_of
from autograph.tracing.tensor import TensorLike
from autograph.tracing.tracebacks import call_stack
from autograph.tracing.weak import WeakScalar

Body = Callable[[Any], Any]

_LONG_UNROLLING = 3000
_MOST_GUARDED_ITERATIONS = 10_000
FEW_ITERATIONS = 16
_MOST_UNROLLED = 256


class Deferred:
    """A step of a comprehension that is not an item, but a part of the loop that a tensor decides."""

    _holds_places = True

    def run(self, body: Body, control: Control) -> None:
        """Give the step's items to `body`."""
        raise NotImplementedError

    def items(self) -> Iterator[Any]:
        """The step's items, for code that is not converted."""
        raise NotImplementedError


class When(Deferred):
    """A step that happens only if a condition of the graph holds."""

    def __init__(self, condition: Condition, step: Callable[[], Any]) -> None:
        self._condition, self._step = condition, step

    def run(self, body: Body, control: Control) -> None:
        branch(self._condition, lambda: take_step(self._step(), body, control), lambda: None)

    def items(self) -> Iterator[Any]:
        raise no_value(self._condition, "filtering a generator that is read by code that is not converted")


class _Sorted(Deferred):
    """Steps that happen in the order of their stamps."""

    def __init__(self, stamps: list[Any], steps: list[When]) -> None:
        self._stamps, self._steps = stamps, steps

    def run(self, body: Body, control: Control) -> None:
        def take(position: Any) -> None:
            switch(position, [functools.partial(step.run, body, control) for step in self._steps])

        order = apply(ops.argsort, arrays.stack(self._stamps), arrays.integers(len(self._steps)), descending=False)
        stage(over_tensor(order), take, control, False)

    def items(self) -> Iterator[Any]:
        raise no_value(self._stamps[0], "going through a dict in code that is not converted")


def take_step(step: Any, body: Body, control: Control) -> None:
    """Give a step's items to `body`."""
    if isinstance(step, Deferred):
        step.run(body, control)
    else:
        body(step)


steps_behind: weakref.WeakKeyDictionary[Any, Iterator[Any]] = weakref.WeakKeyDictionary()
"""For a generator expression, the iterator of steps that it reads. Converted code reads that one directly."""


def steps_of(iterable: Any) -> Iterator[Any] | None:
    """The steps of a generator expression or of a dict with conditional keys, or None for anything else."""
    if type(iterable) is GeneratorType and iterable.gi_yieldfrom is None:
        return steps_behind.get(iterable)
    if mappings.has_conditional_keys(iterable):
        entries, keys = mappings.entries(iterable), mappings.keys_of(iterable)
        first, stamped, last = ({key: When(*entries[key]) for key in part} for part in keys.parts())
        middle = [_Sorted([keys.stamps[key] for key in stamped], list(stamped.values()))] if stamped else []
        return iter([*first.values(), *middle, *last.values()])
    return None


def is_deferred(iterable: Any) -> bool:
    """Whether it is known, without taking a step, that a tensor decides on the steps."""
    steps = steps_of(iterable)
    return steps is not None and operator.length_hint(steps) > 0


class Control:
    """Says whether a loop goes on. This base class never stops it."""

    _holds_places = True

    def goes_on(self) -> Condition:
        """Whether nothing has stopped the loop."""
        return True

    def within_limit(self) -> Condition:
        """Whether the loop's options allow another iteration. They are known only once its body has been traced."""
        return True

    def assigned(self) -> list[Local]:
        """The variables that the body may assign."""
        return []

    def begin_iteration(self) -> None:
        """Note that an iteration begins under a tensor's control, so that nothing can have stopped the loop."""

    def tidy(self, is_outermost: bool) -> None:
        """Forget what later iterations do not need, before the first staged iteration and after each one."""


def cursor_of(iterable: Any) -> Cursor | None:
    """A cursor, if the items have to be gone through in the graph."""
    if isinstance(iterable, TensorLike):
        if isinstance(iterable, WeakScalar):
            raise TypeError(f"{iterable._python_type.__name__!r} object is not iterable")
        return iterable._cursor() if isinstance(iterable, ArrayValue) else over_tensor(iterable._as_tensor())
    if has_dynamic_length(iterable):
        return sequences.cursor(iterable)
    return iterable._cursor() if _has_cursor(iterable) else None


def _has_cursor(iterable: Any) -> bool:
    return hasattr(type(iterable), "_cursor") and any(
        "_cursor" in vars(base) and is_library(base) for base in type(iterable).__mro__
    )


def has_cursor(iterable: Any) -> bool:
    """Whether `cursor_of` gives one."""
    return isinstance(iterable, TensorLike) or has_dynamic_length(iterable) or _has_cursor(iterable)


def is_staged_iterable(iterable: Any) -> bool:
    """Whether a tensor may decide which items there are."""
    return has_cursor(iterable) or steps_of(iterable) is not None


def opened(iterable: Any) -> Any:
    """The iterator of an object of the user's, which may be one that a tensor decides on. Anything else as it is."""
    if (result := host_calls.result_of(iterable)) and result.items:
        return result.items(iterable)
    method = getattr(type(iterable), "__iter__", None)
    if type(method) is not FunctionType or is_library(method) or isinstance(iterable, Iterator):
        return iterable
    state.watcher.iterated(iterable)
    return iter(iterable)


def drive(iterable: Any, body: Body, control: Control | None = None, is_outermost: bool = True) -> None:
    """Give each item to `body`, for as long as `control` lets the loop go on."""
    control, iterable = control or Control(), opened(iterable)
    iterable = iterable.as_known() if type(iterable) is StagedRange else iterable
    if type(iterable) in (OneOf, Unusable):
        split(iterable, lambda each: drive(each, body, control, False))
    elif isinstance(iterable, TensorLike) and library_use().is_as_written:
        unroll(iterable, iter(iterable), body, control)
    elif has_dynamic_length(iterable) and len(iterable) == 1 and iterable[0].groups and iterable[0].is_mixed:
        _drive_groups(iterable, body, control)
    elif cursor := cursor_of(iterable):
        stage(cursor, body, control, is_outermost)
    elif (steps := steps_of(iterable)) is not None:
        check_advance(iterable)
        unroll(iterable, steps, lambda step: take_step(step, body, control), control)
    elif not (state.numpy and _stages_in_numpy(iterable, body, control, is_outermost)):
        unroll(iterable, python_items(iterable), body, control)


def _stages_in_numpy(iterable: Any, body: Body, control: Control, is_outermost: bool) -> bool:
    """Under `jit`, stage a loop over a range or a real array, unless its body needs the items' values."""
    count = len(iterable) if type(iterable) in (range, np.ndarray) else 0
    if count <= (FEW_ITERATIONS if state.numpy.unrolls else 0):
        return False
    cursor = _counting(iterable) if type(iterable) is range else state.numpy.adopted(iterable)._cursor()
    stage_it = functools.partial(stage, cursor, body, control, is_outermost)
    return tried(stage_it) if count <= _MOST_UNROLLED else stage_it() is None


def _counting(numbers: range) -> Counting:
    return Counting(numbers.start, numbers.stop, numbers.step)


def _drive_groups(items: Any, body: Body, control: Control) -> None:
    """Go through what a filter kept, one branch for each item, since no one tensor can hold them."""
    (dynamic,) = items

    def take(group: Any) -> None:
        split(group, lambda kept: drive(kept or (), body, control, False))
        if len(items) != 1 or items[0] is not dynamic:
            raise no_value(dynamic, "changing the list during a loop over it")

    unroll(None, iter(dynamic.groups), take, control)


def stage(cursor: Cursor, body: Body, control: Control, is_outermost: bool) -> None:
    """Go through a cursor's items in a While."""

    def iterate(item: Any) -> Condition:
        control.begin_iteration()
        body(item)
        goes_on = control.goes_on()
        control.tidy(is_outermost)
        return goes_on

    may_start = control.goes_on()
    control.tidy(False)
    for_each(cursor, iterate, lambda: all_of([may_start, control.within_limit()]), control.assigned())


def unroll(iterable: Any, items: Iterator[Any], body: Body, control: Control) -> None:
    """Go through items in Python. Once a tensor may have stopped the loop, each later iteration is a branch."""
    if under_tensor_control() and _stops_late(iterable) and _stage_rest(iterable, 0, body, control):
        return
    counter = Unrolling()
    for item in items:
        body(item)
        counter.count()
        goes_on = path_conditions.decide(control.goes_on())
        if goes_on is False:
            break
        if type(iterable) is list and has_dynamic_length(iterable):  # The body has changed it, as a queue is.
            stage(sequences.cursor(iterable, counter.iterations), body, control, False)
            break
        if goes_on is not True:
            current_trace().staged_late.add(call_stack())
            if not _stage_rest(iterable, counter.iterations, body, control):
                _guard_rest(iterable, items, body, control, counter)
            break
    counter.finish()


def _stops_late(iterable: Any) -> bool:
    """Whether this loop had to be staged before.

    Peeling an iteration off at each level of nesting would double the work.
    """
    return type(iterable) is range and bool(current_trace().staged_late) and call_stack() in current_trace().staged_late


def _stage_rest(iterable: Any, done: int, body: Body, control: Control) -> bool:
    """Turn what is left of a long range into a While, unless the body needs its index as a Python value."""
    if type(iterable) is itertools.count:
        first = next(iterable)
        current_trace().overrun[id(iterable)] = iterable
        stage(Endless(first, next(iterable) - first), body, control, False)
        return True
    if type(iterable) is not range or not (rest := iterable[done:])[FEW_ITERATIONS:]:
        return False
    return tried(functools.partial(stage, _counting(rest), body, control, False))


def _guard_rest(iterable: Any, items: Iterator[Any], body: Body, control: Control, counter: Unrolling) -> None:
    exhausted = False

    def iterate() -> None:
        nonlocal exhausted
        # Fetching the item is part of the iteration, since a generator may have effects.
        for item in itertools.islice(items, 1):
            control.begin_iteration()
            body(item)
            control.tidy(False)
            return
        exhausted = True

    while not exhausted and (goes_on := path_conditions.decide(control.goes_on())) is not False:
        branch(goes_on, iterate, lambda: control.tidy(False))
        counter.count(not exhausted)
        if counter.iterations > _MOST_GUARDED_ITERATIONS:
            raise UnstageableError(
                explain(
                    f"A tensor decides when this loop ends, but it has over {_MOST_GUARDED_ITERATIONS:,} Python items.",
                    "Each item of a Python iterable becomes a branch of its own in the graph.",
                    "loop over a tensor, a tf.range or a dataset, or write a `while` loop.",
                )
            )
    if isinstance(iterable, Iterator):
        current_trace().overrun[id(iterable)] = iterable


class Unrolling:
    """Counts the iterations of a loop that runs in Python, and warns once if it makes the graph very long."""

    def __init__(self) -> None:
        assert state.graph is not None
        self.iterations = 0
        self._graph, self._nodes = state.graph, len(state.graph.nodes)

    def count(self, iterations: int = 1) -> None:
        self.iterations += iterations
        if state.numpy and next(state.numpy.unrolled) > _LONG_UNROLLING:
            summary = f"The function's loops would be unrolled over {_LONG_UNROLLING:,} times."
            raise UnstageableError(explain(summary, "Python would run them sooner.", "loop over a range or an array."))
        if (
            iterations
            and self.iterations == _LONG_UNROLLING
            and len(self._graph.nodes) - self._nodes >= _LONG_UNROLLING
        ):
            location = user_location()
            if location and location not in _warned:
                _warned.add(location)
                message = (
                    f"This loop has been unrolled {_LONG_UNROLLING:,} times, which makes the function slow to trace "
                    "and compile. Loop over tf.range(...) or a tensor to compile its body once."
                )
                warnings.warn_explicit(message, RuntimeWarning, location.file, location.line)

    def nodes(self) -> list[Node]:
        return self._graph.nodes[self._nodes :]

    def finish(self) -> None:
        record(user_location(), Outcome("unrolled", self.iterations))


_warned: set[Any] = set()


def check_advance(iterable: Any) -> None:
    """Check that Python may advance an iterator while tracing: each run must advance it just as far."""
    state.watcher.iterated(iterable)
    if library_calls.is_outside(iterable):
        raise library_calls.unreadable(iterable, "Iteration")
    if not isinstance(iterable, Iterator) or _has_cursor(iterable):
        return
    if library_use().before.holds(iterable) and not holds_places(type(iterable)):
        raise MutationError(
            explain(
                f"The function advances a Python iterator (a {type(iterable).__name__}) that was made outside it.",
                "Python would advance it once, while tracing, and not on each call.",
                "pass the item in, or use the iterator of a tf.data.Dataset.",
            )
        )
    is_older = under_tensor_control() and open_snapshots()[-1].holds(iterable)
    if is_older or id(iterable) in current_trace().overrun:
        raise MutationError(
            explain(
                f"A tensor decides how far a Python iterator (a {type(iterable).__name__}) is advanced.",
                "Python advances it once, while tracing, and cannot wind it back for the calls that go another way.",
                "put the items in a list or a tensor and keep an index, or use a tf.data.Dataset.",
            )
        )


def python_items(iterable: Any) -> Iterator[Any]:
    """`iter(iterable)`, which also notices if a list's length comes to depend on a tensor on the way."""
    check_advance(iterable)
    if type(iterable) is list:
        return _list_items(iterable)
    is_indexed = hasattr(type(iterable), "__getitem__") and not hasattr(type(iterable), "__iter__")
    return _indexed_items(iter(iterable)) if is_indexed else iter(iterable)


def _indexed_items(items: Iterator[Any]) -> Iterator[Any]:
    """Python goes through an object with no `__iter__` until it raises IndexError, as an `except` clause would."""
    while True:
        with handled_by(lambda: IndexError):
            found = list(itertools.islice(items, 1))
        if not found:
            return
        yield found[0]


def _list_items(items: list[Any]) -> Iterator[Any]:
    size = len(items)
    for item in items:
        if type(item) is DynamicList:
            break
        yield item
    else:
        if not has_dynamic_length(items) or (type(now := sequences.length(items)) is int and now == size == 1):
            return
    raise MutationError(
        explain(
            "A tensor decides how a list is changed while Python is looping over that list.",
            "The loop began in Python, which cannot follow a length or an index that is known only in the run.",
            "loop over a copy of the list, or write `while position < len(items):`.",
        )
    )


class GraphIterator:
    """What `zip`, `enumerate`, `reversed` and `iter` give for things that have cursors. Its position is a place."""

    _holds_places = True

    def __init__(self, cursor: Cursor, is_shared: bool = False) -> None:
        self._source = cursor
        self._is_shared = is_shared or cursor.is_shared
        self._position = cursor.start()

    def _cursor(self) -> Cursor:
        return _Resumed(self)

    def has_more(self) -> Condition:
        """Whether there is another item, for a cursor that polls freely."""
        return self._source.poll(self._position)[0]

    def take(self) -> Any:
        """The next item, which exists."""
        item, self._position = self._source.next(self._position)
        self._source.finish(self._position)
        return item

    def advance(self, otherwise: Callable[[], Any]) -> Any:
        """The next item, or else what `otherwise` gives."""
        more, self._position = self._source.poll(self._position)
        return branch(more, self.take, otherwise)

    def __iter__(self) -> GraphIterator:
        return self

    def __next__(self) -> Any:
        more, _ = self._source.poll(self._position) if self._source.polls_freely else (None, None)
        if more is None or not isinstance(path_conditions.decide(more), bool):
            raise no_value(self, "iterating over it in code that is not converted")
        return self.advance(iter(()).__next__)

    def __repr__(self) -> str:
        return "<iterator whose length depends on a tensor>"


class _Resumed(Cursor):
    """A cursor that goes on from a GraphIterator's position, and leaves the iterator where the loop stops."""

    def __init__(self, iterator: GraphIterator) -> None:
        self._iterator = iterator
        self.is_shared = iterator._is_shared

    def start(self) -> Any:
        return self._iterator._position

    def poll(self, state: Any) -> tuple[Condition, Any]:
        return self._iterator._source.poll(state)

    def next(self, state: Any) -> tuple[Any, Any]:
        return self._iterator._source.next(state)

    def finish(self, state: Any) -> None:
        self._iterator._position = state
        self._iterator._source.finish(state)

    @property
    def polls_freely(self) -> bool:
        return self._iterator._source.polls_freely


class Search(Control):
    """Stops a loop at the first item that is wanted."""

    def __init__(self) -> None:
        self.found: Any = False

    def goes_on(self) -> Condition:
        return not_(self.found)

    def begin_iteration(self) -> None:
        self.found = False


def finds(iterable: Iterable[Any], is_wanted: Body) -> Any:
    """Whether some item is wanted. No item after the first such is looked at."""
    search = Search()
    drive(iterable, lambda item: setattr(search, "found", truth(is_wanted(item))), search)
    return search.found
