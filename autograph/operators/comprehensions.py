"""Comprehensions and generator expressions.

Their clauses make a stream of *steps*. A step is an item or, where a tensor decides, a `Deferred` part of the loop.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any

from autograph.operators import iteration, mappings
from autograph.operators.iteration import Body, Control, Deferred, When, take_step
from autograph.operators.logic import Thunk, not_, truth
from autograph.tracing.context import is_tracing
from autograph.tracing.errors import no_value
from autograph.tracing.operands import has_dynamic_length
from autograph.tracing.staging.alternatives import OneOf, unless_none
from autograph.tracing.staging.branches import branch
from autograph.tracing.staging.cursors import Indexed
from autograph.tracing.staging.dynamic_lists import DynamicList
from autograph.tracing.staging.path_conditions import Condition, all_of
from autograph.tracing.staging.sequences import expanded


class _Steps(Deferred):
    """The steps of a `for` clause over Python values, or none at all, for an `if` clause that failed."""

    def __init__(self, steps: Iterator[Any]) -> None:
        self._steps = steps

    def flattened(self) -> Iterator[Any]:
        for step in self._steps:
            if type(step) is _Steps:
                yield from step.flattened()
            else:
                yield step

    def run(self, body: Body, control: Control) -> None:
        iteration.unroll(None, self.flattened(), lambda step: take_step(step, body, control), control)

    def items(self) -> Iterator[Any]:
        return _items(self.flattened())


class _Loop(Deferred):
    """A `for` clause over something that a tensor may decide."""

    def __init__(self, iterable: Any, make: Callable[[Any], Iterator[Any]]) -> None:
        self.iterable, self._make = iterable, make

    def step(self, item: Any) -> Any:
        return next(self._make([item]))

    def run(self, body: Body, control: Control) -> None:
        iteration.drive(self.iterable, lambda item: take_step(self.step(item), body, control), control, False)

    def unrolled(self) -> _Steps:
        if has_dynamic_length(items := expanded(self.iterable)):
            raise no_value(items, "iterating over it in code that is not converted")
        return _Steps(self._make(items))

    def items(self) -> Iterator[Any]:
        return self.unrolled().items()


class _Filtered(Deferred):
    """The same steps, which also leave their items in `groups`. See `DynamicList.groups`."""

    def __init__(self, steps: _Steps, groups: list[Any]) -> None:
        self._steps, self._groups = steps, groups

    def run(self, body: Body, control: Control) -> None:
        def take(step: Any) -> None:
            self._groups.append(group := _group(step))
            if type(group) is tuple and not has_dynamic_length(group):
                for item in group:
                    body(item)
            else:
                unless_none(group, lambda items: iteration.drive(items, body, control, False))

        iteration.unroll(None, self._steps.flattened(), take, control)


def _group(step: Any) -> Any:
    """A step's items in a tuple, or None in the runs in which its condition fails."""
    if type(step) is When:
        return branch(step._condition, lambda: _group(step._step()), lambda: None)
    items: list[Any] = []
    take_step(step, items.append, Control())
    return tuple(items)


def groups_of(iterable: Any) -> list[Any]:
    """The items in tuples. Where a tensor has decided whether a filter keeps an item, its tuple may be None."""
    if (steps := iteration.steps_of(iterable)) is not None:
        return [_group(step) for step in steps]
    return [group for item in iterable for group in (type(item) is DynamicList and item.groups) or [(item,)]]


class _Cut(Control):
    """Stops a loop when another control does, or when its own items have ended."""

    def __init__(self, outer: Control, is_open: Thunk) -> None:
        self._outer, self._is_open = outer, is_open
        self.has_ended: Any = False

    def goes_on(self) -> Condition:
        return all_of([self._outer.goes_on(), not_(self.has_ended), self._is_open()])

    def within_limit(self) -> Condition:
        return self._outer.within_limit()

    def begin_iteration(self) -> None:
        self._outer.begin_iteration()
        self.has_ended = False

    def tidy(self, is_outermost: bool) -> None:
        self._outer.tidy(False)


class While(Deferred):
    """An item for each of an iterable's, until one is not wanted. None is even fetched unless `is_open()`."""

    def __init__(self, iterable: Any, is_wanted: Body, item: Body, is_open: Thunk = lambda: True) -> None:
        self._iterable, self._is_wanted, self._item, self._is_open = iterable, is_wanted, item, is_open

    def run(self, body: Body, control: Control) -> None:
        cut = _Cut(control, self._is_open)

        def take(each: Any) -> None:
            branch(
                truth(self._is_wanted(each)), lambda: body(self._item(each)), lambda: setattr(cut, "has_ended", True)
            )

        branch(self._is_open(), lambda: iteration.drive(self._iterable, take, cut, False), lambda: None)

    def items(self) -> Iterator[Any]:
        items = iteration.python_items(self._iterable)
        while self._is_open() and (found := list(itertools.islice(items, 1))) and self._is_wanted(*found):
            yield self._item(*found)


_NO_STEPS = _Steps(iter(()))


def _items(steps: Iterator[Any]) -> Iterator[Any]:
    for step in steps:
        if isinstance(step, Deferred):
            yield from step.items()
        else:
            yield step


def each(iterable: Any, make: Callable[[Any], Iterator[Any]]) -> Deferred:
    """A `for` clause. `make(items)` gives one step for each of the items."""
    if not is_tracing():
        return _Steps(make(iterable))
    iterable = iteration.opened(iterable)
    if type(iterable) is OneOf or iteration.is_staged_iterable(iterable):
        return _Loop(iterable, make)
    return _Steps(make(iteration.python_items(iterable)))


def when(test: Any, step: Thunk) -> Any:
    """An `if` clause."""
    condition = truth(test)
    if isinstance(condition, bool):
        return step() if condition else _NO_STEPS
    return When(condition, step)


def generator(clause: Deferred) -> Iterator[Any]:
    """A generator expression."""
    steps = clause.flattened() if isinstance(clause, _Steps) else iter([clause])
    made: Any = _items(steps)
    made.__name__ = made.__qualname__ = "<genexpr>"
    if is_tracing():
        iteration.steps_behind[made] = steps
    return made


def _collect(clause: Deferred, add: Body) -> None:
    try:
        if is_tracing():
            clause.run(add, Control())
        else:
            for item in clause.items():
                add(item)
    except RuntimeError as error:
        # A StopIteration comes straight out of a comprehension, but not out of the generators that stand in for it.
        if isinstance(error.__cause__, StopIteration) and _came_from_a_clause(error.__cause__):
            raise error.__cause__ from None
        raise


def _came_from_a_clause(stop: StopIteration) -> bool:
    return stop.__traceback__ is not None and stop.__traceback__.tb_frame.f_code.co_name == "<genexpr>"


def list_of(clause: Deferred) -> list[Any]:
    """A list comprehension."""
    items: list[Any] = []
    if isinstance(clause, _Steps) and is_tracing():
        groups: list[Any] = []
        _collect(_Filtered(clause, groups), items.append)
        if len(items) == 1 and has_dynamic_length(items) and not items[0].holds_mutables:
            items[0].groups = groups
        return items
    cursor = iteration.cursor_of(clause.iterable) if isinstance(clause, _Loop) else None
    if not (isinstance(clause, _Loop) and isinstance(cursor, Indexed) and isinstance(count := cursor.length, int)):
        _collect(clause, items.append)
        return items
    one_for_one = True

    def add(item: Any) -> None:
        nonlocal one_for_one
        step = clause.step(item)
        one_for_one &= not isinstance(step, Deferred)
        take_step(step, items.append, Control())

    iteration.stage(cursor, add, Control(), False)
    if one_for_one and has_dynamic_length(items):
        items[:] = [DynamicList(items[0].item_type, count, items[0].columns)]
    return items


def set_of(clause: Deferred) -> set[Any]:
    """A set comprehension."""
    items: set[Any] = set()
    _collect(_in_python(clause), items.add)
    return items


def dict_of(clause: Deferred) -> dict[Any, Any]:
    """A dict comprehension."""
    entries: dict[Any, Any] = {}
    store = mappings.set_item if is_tracing() else operator.setitem
    _collect(_in_python(clause), lambda entry: store(entries, *entry))
    return entries


def _in_python(clause: Deferred) -> Deferred:
    """Keys have to be Python values, so a loop that makes them is unrolled."""
    return clause.unrolled() if isinstance(clause, _Loop) and iteration.has_cursor(clause.iterable) else clause
