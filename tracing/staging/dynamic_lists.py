"""Dynamic lists: those whose length depends on a tensor.

The Python list keeps its identity, and holds a `DynamicList` in place of any number of its items. So `append`,
`extend`, `+` and `copy` are right as Python does them, and only what counts or indexes the items needs help (see
`sequences`).
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.graph import Type
from autograph.tracing import arrays
from autograph.tracing.context import copying, is_tracing
from autograph.tracing.dispatch import apply, from_array, value_of
from autograph.tracing.errors import LoopVariableError, StagingError, explain, no_value
from autograph.tracing.extensions import method_of
from autograph.tracing.operands import DynamicListBase, live_dynamic_lists
from autograph.tracing.rows import RaggedRows, Rows
from autograph.tracing.staging import aliases, flattening, item_views
from autograph.tracing.staging.abstract_values import (
    AbstractValue,
    Array,
    Conflict,
    Constant,
    Empty,
    Number,
    Structure,
    Union,
    join,
    widen,
)
from autograph.tracing.tensor import Tensor, TensorLike
from autograph.tracing.weak import LENGTH_BITS, WeakScalar

Column = Rows | RaggedRows


class DynamicList(DynamicListBase):
    """An immutable sequence of items of one type, stored as a column for each tensor of that type."""

    _holds_places = True

    def __init__(
        self, item_type: AbstractValue, length: Any, columns: Sequence[Column], error: StagingError | None = None
    ) -> None:
        self.item_type = item_type
        self.length = length
        """A Python int, now or at run time."""
        self.columns = tuple(columns)
        self.groups: Sequence[Any] = ()
        """If a filter made it of Python's items, the same items in tuples, of which a tensor may leave any as None."""
        self._error = error
        live_dynamic_lists[id(self)] = self

    @classmethod
    @copying()
    def of(cls, contents: Sequence[Any], item_type: AbstractValue | None = None) -> DynamicList:
        """Gather a list's contents, which may be items and DynamicLists, into one whose type covers them all."""
        item_views.write_back()
        flattener, contents = _item_flattener(), list(contents)
        item_type = item_type_of(contents, flattener) if item_type is None else item_type
        if contents and type(contents[0]) is DynamicList and contents[0].item_type == item_type:
            dynamic, rest = contents[0], contents[1:]
        else:
            count = next(
                (position for position, item in enumerate(contents) if type(item) is DynamicList), len(contents)
            )
            dynamic, rest = cls._of_items(contents[:count], item_type, flattener), contents[count:]
        for item in rest:
            dynamic = (
                dynamic._extended(item)
                if type(item) is DynamicList
                else dynamic._pushed(flattener.flatten(item_type, item))
            )
        _took(contents, flattener)
        return DynamicList(dynamic.item_type, dynamic.length, dynamic.columns, dynamic._error)

    @property
    def holds_mutables(self) -> bool:
        """Whether an item, or a part of one, is an object that can be changed."""
        return any(
            (isinstance(part, ListType) and part.kind is list)
            or (isinstance(part, Structure) and part.node_def.is_mutable)
            for part in self.item_type.walk()
        )

    @property
    def is_mixed(self) -> bool:
        """Whether the items have no type in common, so that they cannot be read."""
        return any(isinstance(part, Conflict) for part in self.item_type.walk())

    def unshared(self) -> DynamicList:
        """The same items, each with room of its own, so that writing one leaves the others alone."""
        is_ragged = any(isinstance(column, RaggedRows) for column in self.columns)
        return DynamicList.of([], self.item_type)._extended(self) if is_ragged else self

    @classmethod
    def _of_items(cls, items: Sequence[Any], item_type: AbstractValue, flattener: flattening.Flattener) -> DynamicList:
        types = item_type.types()
        are_numbers = items and set(map(type, items)) <= {bool, int, float, complex}
        if are_numbers and isinstance(item_type, (Number, Array)) and types[0].shape == ():
            return cls(item_type, len(items), [Rows(from_array(np.array(items, types[0].dtype.dtype)))])
        if items and all(shapes.is_static(shape) for _, shape in types):
            rows = [flattener.flatten(item_type, item) for item in items]
            return cls(item_type, len(items), [Rows(arrays.stack(column)) for column in zip(*rows)])
        dynamic = cls(item_type, 0, [_blank(each) for each in types])
        for item in items:
            dynamic = dynamic._pushed(flattener.flatten(item_type, item))
        return dynamic

    def _pushed(self, tensors: Sequence[Tensor]) -> DynamicList:
        columns = [column.push(tensor) for column, tensor in zip(self.columns, tensors)]
        return DynamicList(self.item_type, self.length + 1, columns, self._error)

    if TYPE_CHECKING:
        # Copying the items one by one takes a loop, which carries lists. So `sequences` installs this, and `_stack`.
        def _extended(self, other: DynamicList) -> DynamicList: ...

    def read(self, position: Any) -> Any:
        """The item at a position that exists. A mutable one is a copy, so changing it is refused."""
        item, parts = self.copy_of(position)
        item_views.forbid_changes(parts)
        return item

    @copying()
    def copy_of(self, position: Any, outside: Sequence[Any] = ()) -> tuple[Any, list[Any]]:
        """The item at a position that exists, and the mutable objects that were made for it."""
        tensors = [column.read(position) for column in self.columns]
        unflattener = flattening.Unflattener(tensors, self._conflict, outside)
        unflattener.is_for_a_list = True
        return self.item_type.rebuild(unflattener), [thing for _, thing in unflattener.made]

    def _conflict(self, conflict: Conflict) -> StagingError:
        return self._error or LoopVariableError(
            explain(
                f"A list whose length or index depends on a tensor has items that differ in {conflict.aspect}.",
                f"One is {conflict.first} and another is {conflict.second}, but the graph keeps them in one tensor.",
                "give the items one type, for example with tf.cast, or keep them in separate lists.",
            )
        )

    @copying()
    def replaced(self, position: Any, item: Any, guarded: bool = True) -> DynamicList:
        """A copy with another item at a position that exists."""
        flattener = _item_flattener()
        dynamic = DynamicList.of([self], item_type_of([self, item], flattener))
        columns = [
            column.write(position, each)
            for column, each in zip(dynamic.columns, flattener.flatten(dynamic.item_type, item))
        ]
        _took([], flattener, guarded)
        return DynamicList(dynamic.item_type, dynamic.length, columns, self._error)

    @copying()
    def without_last(self) -> DynamicList:
        """A copy without the last item, which exists."""
        return DynamicList(self.item_type, self.length - 1, [column.pop()[0] for column in self.columns], self._error)

    @copying()
    def taken(self, positions: Tensor, length: Any) -> DynamicList:
        """The items at a vector of positions."""

        def take(rows: Rows) -> Rows:
            return Rows(apply(ops.gather, rows.data, positions, axis=0))

        columns = [
            take(column) if isinstance(column, Rows) else dataclasses.replace(column, table=take(column.table))
            for column in self.columns
        ]
        return DynamicList(self.item_type, length, columns, self._error)

    def _refuse(self, *args: Any, **kwargs: Any) -> Any:
        raise no_value(self, "this use of the list")

    __eq__ = __lt__ = __gt__ = __bool__ = __add__ = __radd__ = __iter__ = __array__ = _as_tensor = _refuse
    __hash__ = _refuse

    def __repr__(self) -> str:
        return "<items whose number depends on a tensor>"


def _item_flattener() -> flattening.Flattener:
    flattener = flattening.Flattener()
    flattener.is_for_a_list = True
    return flattener


def _took(contents: Sequence[Any], flattener: flattening.Flattener, guarded: bool = True) -> None:
    """Note that a new DynamicList holds the items of those in `contents`, and the objects that were flattened."""
    dynamic_lists = [item for item in contents if type(item) is DynamicList and item.holds_mutables]
    for dynamic in dynamic_lists:
        item_views.require_current(dynamic)
    item_views.store([*dynamic_lists, *(thing for _, thing in flattener.opened)])
    if guarded:
        aliases.guard(thing for _, thing in flattener.opened)


def _blank(item: Type) -> Column:
    dtype, shape = item
    return Rows.blank(dtype, shape) if shape is None or shapes.is_static(shape) else RaggedRows.blank(dtype, shape)


def _column_types(item: Type) -> list[Type]:
    dtype, shape = item
    assert shape is not None
    if shapes.is_static(shape):
        return [Type(dtype, (None, *shape))]
    return [Type(dtype, (None,)), Type(dtypes.int64, (None, 1 + len(shape)))]


def item_type_of(contents: Sequence[Any], flattener: flattening.Flattener) -> AbstractValue:
    """The abstract value that covers every item of a list."""
    if set(map(type, contents)) in ({bool}, {int}, {float}):
        contents = [min(contents), max(contents)]  # The rest of a long list of numbers would tell no more.
    return _of_items([item.item_type if type(item) is DynamicList else flattener.describe(item) for item in contents])


def _of_items(item_types: Sequence[AbstractValue]) -> AbstractValue:
    # A list outlives the region that made it, so its type may not count on any tensor being in scope.
    item_type = functools.reduce(join, [Empty(), *(widen(each, _may_hold_tensors).as_item() for each in item_types)])
    if any(shape is None for _, shape in item_type.types()):
        return Conflict("a tensor of one rank", "a tensor of another", "rank")
    return item_type.as_item()


def _may_hold_tensors(constant: Constant) -> bool:
    value = constant.value
    return isinstance(value, (Tensor, np.ndarray, list, tuple, dict, int, float, complex)) or (
        not isinstance(value, TensorLike) and flattening.is_staged(value)
    )


@dataclasses.dataclass(frozen=True)
class ListType(AbstractValue):
    """The abstract value of a list or tuple that is one DynamicList. `length` is None unless it is always the same."""

    _holds_places = True

    kind: type
    item: AbstractValue
    length: int | None

    @classmethod
    def of(cls, contents: Sequence[Any], flattener: flattening.Flattener) -> ListType:
        lengths = [item.length if type(item) is DynamicList else 1 for item in contents]
        known = all(isinstance(length, int) for length in lengths)
        return cls(
            tuple if isinstance(contents, tuple) else list,
            item_type_of(contents, flattener),
            sum(lengths) if known else None,
        )

    @classmethod
    def covering(cls, *abstracts: AbstractValue) -> ListType | None:
        """The abstract value that covers lists, or tuples, of differing lengths."""
        parts = [abstract if isinstance(abstract, ListType) else cls._of_structure(abstract) for abstract in abstracts]
        first, second = parts
        if first is None or second is None or first.kind is not second.kind:
            return None
        item = _of_items([first.item, second.item])
        if first.kind is tuple and isinstance(item, (Union, Conflict)) and ListType not in map(type, abstracts):
            return None  # These are records of different sorts, not sequences.
        return cls(first.kind, item, first.length if first.length == second.length else None)

    @classmethod
    def _of_structure(cls, abstract: AbstractValue) -> ListType | None:
        if isinstance(abstract, Structure) and abstract.node_def.kind in (list, tuple):
            return cls(abstract.node_def.kind, _of_items(abstract.parts()), len(abstract.fields))
        return None

    def parts(self) -> Sequence[AbstractValue]:
        return [self.item]

    def with_parts(self, parts: Sequence[AbstractValue]) -> AbstractValue:
        return dataclasses.replace(self, item=parts[0])

    def types(self) -> list[Type]:
        columns = [each for item in self.item.types() for each in _column_types(item)]
        return [Type(dtypes.int64, ())] * (self.length is None) + columns

    def merge(self, other: AbstractValue) -> AbstractValue | None:
        return self.covering(self, other)

    def flatten(self, value: Any, flattener: flattening.Flattener) -> list[Tensor]:
        if self.kind is list:
            flattener.opened.append((self, value))
        dynamic = DynamicList.of(value, self.item)
        tensors = [tensor for column in dynamic.columns for tensor in column._decompose()[1]]
        return [arrays.integers(dynamic.length)] * (self.length is None) + tensors

    def rebuild(self, unflattener: flattening.Unflattener) -> Any:
        length: Any = unflattener.take() if self.length is None else self.length
        columns: list[Column] = [
            Rows(unflattener.take())
            if shape is None or shapes.is_static(shape)
            else RaggedRows(shape, unflattener.take(), Rows(unflattener.take()))
            for _, shape in self.item.types()
        ]
        if not is_tracing():
            dynamic, count = DynamicList(self.item, length, columns), int(length)
            items: Iterable[Any] = (dynamic.copy_of(position, unflattener.outside)[0] for position in range(count))
            if count and all(isinstance(column, Rows) for column in columns):
                data = (np.asarray(column.data._array)[:count] for column in columns)  # type: ignore[union-attr]
                items = _all_at_once(self.item, dynamic.copy_of(0, unflattener.outside)[0], data) or items
            return self.kind(items)
        conflict = next((part for part in self.item.walk() if isinstance(part, Conflict)), None)
        error = (
            unflattener.make_error(conflict)
            if conflict and conflict.earlier is None and unflattener.make_error
            else None
        )
        length = length if isinstance(length, int) else WeakScalar(value_of(length), LENGTH_BITS)
        made = self.kind([DynamicList(self.item, length, columns, error)])
        if self.kind is list:
            unflattener.made.append((self, made))
        return made

    def __str__(self) -> str:
        return f"a {self.kind.__name__} of {self.item}"


def _all_at_once(item: AbstractValue, first: Any, columns: Iterator[np.ndarray]) -> list[Any] | None:
    """A run's items, if they are numbers or tuples of them, as the `first` shows. One by one takes far longer."""
    if isinstance(item, Structure) and type(first) is tuple:
        fields = [_all_at_once(part, field, columns) for part, field in zip(item.parts(), first)]
        return None if None in fields else list(zip(*fields))
    if isinstance(item, Number):
        return next(columns).tolist()
    return list(next(columns)) if isinstance(first, np.generic) and not item.parts() and item.types() else None


@method_of(Structure)
def _merge_lengths(self: Structure, other: Structure) -> AbstractValue | None:
    """Lists or tuples that differ in length join as a dynamic list."""
    return ListType.covering(self, other)
