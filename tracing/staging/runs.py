"""Runs: stretches of a list whose length depends on a tensor.

A list keeps its identity, and holds a `Run` in place of the items that the run stands for. So `append`, `extend`, `+`
and `copy` are right as Python does them, and only what counts or indexes the items needs help (see `sequences`).
"""

from __future__ import annotations

import collections
import dataclasses
import functools
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.graph import Type
from autograph.tracing import arrays
from autograph.tracing.context import handing_over, is_tracing
from autograph.tracing.dispatch import apply, from_array, value_of
from autograph.tracing.operands import Stretch
from autograph.tracing.rows import RaggedRows, Rows
from autograph.tracing.staging import aliases, loans
from autograph.tracing.staging.cursors import LENGTH_BITS
from autograph.tracing.staging.errors import LoopVariableError, StagingError, explain, no_value
from autograph.tracing.staging.forms import (
    Array,
    Conflict,
    Constant,
    Empty,
    Form,
    Number,
    Structure,
    Union,
    join,
    widen,
)
from autograph.tracing.tensor import Tensor, TensorLike
from autograph.tracing.weak import WeakScalar

if TYPE_CHECKING:
    from autograph.tracing.staging.sides import Builder, Side

Column = Rows | RaggedRows

_alive: weakref.WeakValueDictionary[int, Run] = weakref.WeakValueDictionary()


def holds_run(value: Any) -> bool:
    """Whether a value is a list, a tuple or a deque whose length is not what Python thinks."""
    return bool(_alive) and isinstance(value, (list, tuple, collections.deque)) and Run in map(type, value)


class Run(Stretch):
    """An immutable sequence of items of one form, with a column for each of the form's tensors."""

    _holds_places = True

    def __init__(self, form: Form, length: Any, columns: Sequence[Column], refusal: StagingError | None = None) -> None:
        self.form = form
        self.length = length
        """A Python int, now or in the run."""
        self.columns = tuple(columns)
        self.groups: Sequence[Any] = ()
        """If a filter made it of Python's items, the same items in tuples, of which a tensor may leave any as None."""
        self._refusal = refusal
        _alive[id(self)] = self

    @classmethod
    @handing_over()
    def of(cls, contents: Sequence[Any], form: Form | None = None) -> Run:
        """One run for the contents of a list, which may be items and runs, in a form that covers them all."""
        from autograph.tracing.staging.sides import Side

        loans.write_back()
        side, contents = Side(), list(contents)
        form = item_form(contents, side) if form is None else form
        if contents and type(contents[0]) is Run and contents[0].form == form:
            run, rest = contents[0], contents[1:]
        else:
            count = next((position for position, item in enumerate(contents) if type(item) is Run), len(contents))
            run, rest = cls._of_items(contents[:count], form, side), contents[count:]
        for item in rest:
            run = run._extended(item) if type(item) is Run else run._pushed(side.flatten(form, item))
        _took(contents, side)
        return Run(run.form, run.length, run.columns, run._refusal)

    @property
    def holds_mutables(self) -> bool:
        """Whether an item, or a part of one, is an object that can be changed."""
        return any(
            (isinstance(part, Growing) and part.kind is list)
            or (isinstance(part, Structure) and part.layout.is_mutable)
            for part in self.form.walk()
        )

    @property
    def is_mixed(self) -> bool:
        """Whether the items have no type in common, so that they cannot be read."""
        return any(isinstance(part, Conflict) for part in self.form.walk())

    def unshared(self) -> Run:
        """The same items, each with room of its own, so that writing one leaves the others alone."""
        is_ragged = any(isinstance(column, RaggedRows) for column in self.columns)
        return Run.of([], self.form)._extended(self) if is_ragged else self

    @classmethod
    def _of_items(cls, items: Sequence[Any], form: Form, side: Side) -> Run:
        types = form.types()
        are_numbers = items and set(map(type, items)) <= {bool, int, float}
        if are_numbers and isinstance(form, (Number, Array)) and types[0].shape == ():
            return cls(form, len(items), [Rows(from_array(np.array(items, types[0].dtype.dtype)))])
        if items and all(shapes.is_static(shape) for _, shape in types):
            rows = [side.flatten(form, item) for item in items]
            return cls(form, len(items), [Rows(arrays.stack(column)) for column in zip(*rows)])
        run = cls(form, 0, [_blank(each) for each in types])
        for item in items:
            run = run._pushed(side.flatten(form, item))
        return run

    def _pushed(self, tensors: Sequence[Tensor]) -> Run:
        columns = [column.push(tensor) for column, tensor in zip(self.columns, tensors)]
        return Run(self.form, self.length + 1, columns, self._refusal)

    def _extended(self, other: Run) -> Run:
        from autograph.tracing.staging.loops import loop
        from autograph.tracing.staging.sides import Side

        if isinstance(other.form, Empty) or not self.columns:
            return Run(self.form, self.length + other.length, self.columns, self._refusal or other._refusal)

        def copy_one(carried: tuple[Any, tuple[Column, ...]]) -> Any:
            position, columns = carried
            tensors = Side().flatten(self.form, other.copy_of(position)[0])
            return position + 1, tuple(column.push(tensor) for column, tensor in zip(columns, tensors))

        _, columns = loop(lambda carried: carried[0] < other.length, copy_one, (0, self.columns))
        return Run(self.form, self.length + other.length, columns)

    def read(self, position: Any) -> Any:
        """The item at a position that exists. A mutable one is a copy, so changing it is refused."""
        item, parts = self.copy_of(position)
        loans.forbid_changes(parts)
        return item

    @handing_over()
    def copy_of(self, position: Any) -> tuple[Any, list[Any]]:
        """The item at a position that exists, and the mutable objects that were made for it."""
        from autograph.tracing.staging.sides import Builder

        builder = Builder([column.read(position) for column in self.columns], self._conflict)
        return self.form.rebuild(builder), [thing for _, thing in builder.made]

    def _conflict(self, conflict: Conflict) -> StagingError:
        return self._refusal or LoopVariableError(
            explain(
                f"A list whose length or index depends on a tensor has items that differ in {conflict.aspect}.",
                f"One is {conflict.first} and another is {conflict.second}, but the graph keeps them in one tensor.",
                "give the items one type, for example with tf.cast, or keep them in separate lists.",
            )
        )

    @handing_over()
    def replaced(self, position: Any, item: Any, watched: bool = True) -> Run:
        """The run with another item at a position that exists."""
        from autograph.tracing.staging.sides import Side

        side = Side()
        run = Run.of([self], item_form([self, item], side))
        columns = [column.write(position, each) for column, each in zip(run.columns, side.flatten(run.form, item))]
        _took([], side, watched)
        return Run(run.form, run.length, columns, self._refusal)

    @handing_over()
    def without_last(self) -> Run:
        """The run, which is not empty, less its last item."""
        return Run(self.form, self.length - 1, [column.pop()[0] for column in self.columns], self._refusal)

    @handing_over()
    def taken(self, positions: Tensor, length: Any) -> Run:
        """The items at a vector of positions."""

        def take(rows: Rows) -> Rows:
            return Rows(apply(ops.gather, rows.data, positions, axis=0))

        columns = [
            take(column) if isinstance(column, Rows) else dataclasses.replace(column, table=take(column.table))
            for column in self.columns
        ]
        return Run(self.form, length, columns, self._refusal)

    def _refuse(self, *args: Any, **kwargs: Any) -> Any:
        raise no_value(self, "this use of the list")

    __eq__ = __lt__ = __gt__ = __bool__ = __add__ = __radd__ = __iter__ = __array__ = _as_tensor = _refuse
    __hash__ = _refuse

    def __repr__(self) -> str:
        return "<items whose number depends on a tensor>"


def _took(contents: Sequence[Any], side: Side, watched: bool = True) -> None:
    """Note that a run has taken over these runs' items, and the objects that the side opened."""
    runs = [item for item in contents if type(item) is Run and item.holds_mutables]
    for run in runs:
        loans.require_current(run)
    loans.store([*runs, *(thing for _, thing in side.opened)])
    if watched:
        aliases.watch(thing for _, thing in side.opened)


def _blank(item: Type) -> Column:
    dtype, shape = item
    return Rows.blank(dtype, shape) if shape is None or shapes.is_static(shape) else RaggedRows.blank(dtype, shape)


def _column_types(item: Type) -> list[Type]:
    dtype, shape = item
    assert shape is not None
    if shapes.is_static(shape):
        return [Type(dtype, (None, *shape))]
    return [Type(dtype, (None,)), Type(dtypes.int64, (None, 1 + len(shape)))]


def item_form(contents: Sequence[Any], side: Side) -> Form:
    """The form that covers every item of a list."""
    if set(map(type, contents)) in ({bool}, {int}, {float}):
        contents = [min(contents), max(contents)]  # The rest of a long list of numbers would tell no more.
    return _of_items([item.form if type(item) is Run else side.describe(item) for item in contents])


def _of_items(forms: Sequence[Form]) -> Form:
    # A run outlives the region that made it, so its form may not count on any tensor being in sight.
    form = functools.reduce(join, [Empty(), *(widen(form, _may_hold_tensors) for form in forms)])
    if any(shape is None for _, shape in form.types()):
        return Conflict("a tensor of one rank", "a tensor of another", "rank")
    return _any_size(form)


def _any_size(form: Form) -> Form:
    """The form with no bounds on its ints. A run whose form changed would have to be copied."""
    if isinstance(form, Number) and form.dtype.is_integer:
        return Number(form.dtype)
    return form.with_parts([_any_size(part) for part in form.parts()]) if form.parts() else form


def _may_hold_tensors(constant: Constant) -> bool:
    from autograph.tracing.staging.sides import is_staged

    value = constant.value
    return isinstance(value, (Tensor, np.ndarray, list, tuple, dict, int, float)) or (
        not isinstance(value, TensorLike) and is_staged(value)
    )


@dataclasses.dataclass(frozen=True)
class Growing(Form):
    """The form of a list, or a tuple, that is kept as one run. Its length is None unless it is always the same."""

    _holds_places = True

    kind: type
    item: Form
    length: int | None

    @classmethod
    def of(cls, contents: Sequence[Any], side: Side) -> Growing:
        lengths = [item.length if type(item) is Run else 1 for item in contents]
        known = all(isinstance(length, int) for length in lengths)
        return cls(
            tuple if isinstance(contents, tuple) else list, item_form(contents, side), sum(lengths) if known else None
        )

    @classmethod
    def covering(cls, *forms: Form) -> Growing | None:
        """The form for lists, or for tuples, of differing lengths."""
        parts = [form if isinstance(form, Growing) else cls._of_structure(form) for form in forms]
        first, second = parts
        if first is None or second is None or first.kind is not second.kind:
            return None
        item = _of_items([first.item, second.item])
        if first.kind is tuple and isinstance(item, (Union, Conflict)) and Growing not in map(type, forms):
            return None  # These are records of different sorts, not sequences.
        return cls(first.kind, item, first.length if first.length == second.length else None)

    @classmethod
    def _of_structure(cls, form: Form) -> Growing | None:
        if isinstance(form, Structure) and form.layout.kind in (list, tuple):
            return cls(form.layout.kind, _of_items(form.parts()), len(form.fields))
        return None

    def parts(self) -> Sequence[Form]:
        return [self.item]

    def with_parts(self, parts: Sequence[Form]) -> Form:
        return dataclasses.replace(self, item=parts[0])

    def types(self) -> list[Type]:
        columns = [each for item in self.item.types() for each in _column_types(item)]
        return [Type(dtypes.int64, ())] * (self.length is None) + columns

    def merge(self, other: Form) -> Form | None:
        return self.covering(self, other)

    def flatten(self, value: Any, side: Side) -> list[Tensor]:
        if self.kind is list:
            side.opened.append((self, value))
        run = Run.of(value, self.item)
        tensors = [tensor for column in run.columns for tensor in column._decompose()[1]]
        return [arrays.integers(run.length)] * (self.length is None) + tensors

    def rebuild(self, builder: Builder) -> Any:
        length: Any = builder.take() if self.length is None else self.length
        columns: list[Column] = [
            Rows(builder.take())
            if shape is None or shapes.is_static(shape)
            else RaggedRows(shape, builder.take(), Rows(builder.take()))
            for _, shape in self.item.types()
        ]
        if not is_tracing():
            run = Run(self.item, length, columns)
            return self.kind(run.copy_of(position)[0] for position in range(int(length)))
        conflict = next((part for part in self.item.walk() if isinstance(part, Conflict)), None)
        refusal = builder.refusal(conflict) if conflict and conflict.earlier is None and builder.refusal else None
        length = length if isinstance(length, int) else WeakScalar(value_of(length), LENGTH_BITS)
        made = self.kind([Run(self.item, length, columns, refusal)])
        if self.kind is list:
            builder.made.append((self, made))
        return made

    def __str__(self) -> str:
        return f"a {self.kind.__name__} of {self.item}"
