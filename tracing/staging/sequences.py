"""Python's operations on lists and tuples, where the length or an index depends on a tensor."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any

from autograph.runtime import ops
from autograph.runtime.dtypes import DType
from autograph.tracing import arithmetic, arrays
from autograph.tracing.dispatch import apply
from autograph.tracing.errors import no_value
from autograph.tracing.extensions import method_of
from autograph.tracing.operands import as_tensor, has_dynamic_length
from autograph.tracing.rows import Rows, as_one
from autograph.tracing.staging import item_views
from autograph.tracing.staging.abstract_values import AbstractValue, Array, Conflict, Empty, Number, Structure, Union
from autograph.tracing.staging.alternatives import OneOf, split
from autograph.tracing.staging.cursors import Indexed, length_of
from autograph.tracing.staging.dynamic_lists import Column, DynamicList, ListType, item_type_of
from autograph.tracing.staging.failures import check
from autograph.tracing.staging.flattening import Flattener
from autograph.tracing.staging.loops import for_each, loop
from autograph.tracing.tensor import Tensor, TensorLike
from autograph.tracing.weak import LENGTH_BITS, WeakScalar, weak


def length(items: Sequence[Any]) -> Any:
    """`len(items)`."""
    if not has_dynamic_length(items):
        return len(items)
    dynamic_lists = [item for item in items if type(item) is DynamicList]
    return (
        sum((dynamic.length for dynamic in dynamic_lists[1:]), dynamic_lists[0].length)
        + (len(items) - len(dynamic_lists))
        if len(items) > 1
        else dynamic_lists[0].length
    )


def as_dynamic_list(items: Sequence[Any]) -> DynamicList:
    """All the items as one DynamicList. A list that had one is left holding just this, so the work is done once."""
    item_views.write_back()
    if len(items) == 1 and type(items[0]) is DynamicList:
        item_views.require_current(items[0])
        return items[0]
    dynamic = DynamicList.of(items)
    if isinstance(items, list) and has_dynamic_length(items):
        items[:] = [dynamic]
    return dynamic


def expanded(items: Any) -> Any:
    """The list with each DynamicList of known length replaced by its items."""
    if not has_dynamic_length(items) or isinstance(items, collections.deque):
        return items
    parts = (
        [item.read(position) for position in range(item.length)]
        if type(item) is DynamicList and isinstance(item.length, int)
        else [item]
        for item in items
    )
    return (tuple if isinstance(items, tuple) else list)(item for part in parts for item in part)


def as_index(index: Any) -> Any:
    """An index as a Python int, now or at run time."""
    if isinstance(index, TensorLike):
        if index._shape not in ((), None) or not (index.dtype.is_integer or index.dtype.is_bool):
            raise TypeError(f"an index must be an integer scalar, not {index.dtype.name} of shape {index.shape}")
        return +weak(index if isinstance(index, WeakScalar) else arrays.ensure_shape(index, ()))
    return range(index, index + 1)[0]


def position_of(index: Any, count: Any, message: str) -> Any:
    """The position from the front that an index means, after checking that there is one."""
    index = as_index(index)
    if isinstance(index, int):
        check(count > index if index >= 0 else count >= -index, IndexError(message))
        return index if index >= 0 else count + index
    check((index < count) & (index >= -count), IndexError(message))
    index = arrays.integers(index)
    return weak(arrays.select(index < 0, index + count, index), LENGTH_BITS)


def _plain_position(items: Sequence[Any], index: Any) -> int | None:
    """The index itself, if it is a Python int that reaches its item without passing over a DynamicList."""
    if isinstance(index, TensorLike):
        return None
    passed = items[: index + 1] if index >= 0 else items[index:]
    return None if has_dynamic_length(passed) else index


def _keeps_its_items(abstract: AbstractValue) -> bool:
    """Whether items of a type can be stored in a DynamicList with no copying of mutable objects."""
    return not any(
        isinstance(part, (Conflict, Union, ListType)) or (isinstance(part, Structure) and part.node_def.is_mutable)
        for part in abstract.walk()
    )


def _choice(items: Sequence[Any], position: Any) -> OneOf:
    return OneOf([(position == each, item) for each, item in enumerate(items)])


def get(items: Sequence[Any], index: Any, is_held: bool = True) -> Any:
    """`items[index]`. The item is not held if it is only subscripted, or has an attribute read or set."""
    if isinstance(index, slice):
        return _sliced(items, index)
    if (plain := _plain_position(items, index)) is not None:
        return items[plain]
    position = position_of(index, length(items), f"{type(items).__name__} index out of range")
    if not items:
        raise IndexError(f"{type(items).__name__} index out of range")
    if isinstance(index, int) and index < 0 and not has_dynamic_length(items[1:]):
        # Taking the later items into the DynamicList would cut them off from whatever refers to them.
        return _item(items, position, is_held, is_in_first_part=True)
    if has_dynamic_length(items) or _keeps_its_items(item_type_of(items, Flattener())):
        return _item(items, position, is_held)
    return _choice(items, position)


def _item(items: Sequence[Any], position: Any, is_held: bool = True, is_in_first_part: bool = False) -> Any:
    """The item at a position that has been checked."""
    item_views.write_back()
    dynamic = _inhabited(as_dynamic_list(items[:1] if is_in_first_part else items))
    if not isinstance(items, list):
        return dynamic.read(position)
    item, parts = dynamic.copy_of(position)
    if parts:
        item_views.note_read(items, dynamic, position, item, parts, is_held)
    return item


def _inhabited(dynamic: DynamicList) -> DynamicList:
    if isinstance(dynamic.item_type, Empty):
        raise IndexError("list index out of range")  # Nothing is ever added, as far as this trace has seen.
    return dynamic


def put(items: list[Any], index: Any, value: Any) -> None:
    """`items[index] = value`."""
    if isinstance(index, slice):
        if index.step is not None:
            raise no_value(items, "assigning to a slice with a step")
        bounds = _bounds(index, length(items))
        items[:] = [*_sliced(items, slice(bounds[0])), *value, *_sliced(items, slice(_larger(*bounds), None))]
    elif (plain := _plain_position(items, index)) is not None:
        items[plain] = value
    else:
        position = position_of(index, length(items), "list assignment index out of range")
        if has_dynamic_length(items) or _keeps_its_items(item_type_of([*items, value], Flattener())):
            items[:] = [as_dynamic_list(items).replaced(position, value)]
        else:
            split(_choice(range(len(items)), position), lambda each: items.__setitem__(each, value))


def delete(items: list[Any], index: Any) -> None:
    """`del items[index]`."""
    if isinstance(index, slice):
        put(items, index, [])
    else:
        pop(items, index)


def pop(items: list[Any], index: Any = -1) -> Any:
    """`items.pop(index)`."""
    if (plain := _plain_position(items, index)) is not None:
        return items.pop(plain)
    is_last = isinstance(index, int) and index == -1
    position = position_of(index, length(items), "pop from empty list" if is_last else "pop index out of range")
    dynamic = DynamicList.of(items)
    item, parts = _inhabited(dynamic).copy_of(position)
    if is_last:
        items[:] = [dynamic.without_last()]
    else:
        kept = arrays.arange(dynamic.length - 1)
        items[:] = [dynamic.taken(arrays.select(kept < position, kept, kept + 1), dynamic.length - 1)]
    if parts:
        item_views.note_popped(dynamic, item, parts)
    return item


def insert(items: list[Any], index: Any, value: Any) -> None:
    """`items.insert(index, value)`."""
    count = length(items)
    position = _bounds(slice(index, None), count)[0]
    dynamic, every = DynamicList.of([*items, value]), arrays.arange(count + 1)
    sources = arrays.select(every < position, every, arrays.select(every == position, count, every - 1))
    items[:] = [dynamic.taken(sources, dynamic.length)]


def _larger(first: Any, second: Any) -> Any:
    if isinstance(first, int) and isinstance(second, int):
        return max(first, second)
    return weak(arithmetic.maximum(arrays.integers(first), arrays.integers(second)), LENGTH_BITS)


def _bounds(span: slice, count: Any) -> list[Any]:
    """Where a slice with no step starts and stops."""

    def bound(given: Any, default: Any) -> Any:
        if given is None:
            return default
        index = as_index(given)
        if isinstance(index, int) and isinstance(count, int):
            return slice(index, None).indices(count)[0]
        index = arrays.integers(index)
        inside = arithmetic.maximum(arrays.select(index < 0, index + count, index), 0)
        return weak(arithmetic.minimum(inside, count), LENGTH_BITS)

    return [bound(span.start, 0), bound(span.stop, count)]


def _sliced(items: Sequence[Any], span: slice) -> Any:
    parts = (span.start, span.stop, span.step)
    if not any(isinstance(part, TensorLike) for part in parts) and (
        not has_dynamic_length(items) or span == slice(None)
    ):
        return items[span]
    dynamic = DynamicList.of(items)
    positions = arrays.arange(dynamic.length)[span]
    return (tuple if isinstance(items, tuple) else list)([dynamic.taken(positions, length_of(positions))])


def repeated(items: Any, times: WeakScalar) -> Any:
    """`items * times`."""
    if isinstance(items, (str, bytes)):
        raise no_value(times, "repeating a string")
    dynamic = DynamicList.of(items)
    count = dynamic.length * _larger(as_index(times), 0)
    positions = arrays.arange(count) % _larger(dynamic.length, 1)
    if dynamic.holds_mutables:
        item_views.share()
    return (tuple if isinstance(items, tuple) else list)([dynamic.taken(positions, count).unshared()])


def cursor(items: Sequence[Any], first: int = 0) -> Indexed:
    """A cursor over a list as Python would go through it, seeing what the loop's body does to it."""
    if has_dynamic_length(items):
        as_dynamic_list(items)
    return _Live(items, first)


class _Live(Indexed):
    """A cursor that reads the list anew in each iteration."""

    def __init__(self, items: Sequence[Any], first: int) -> None:
        self._items, self._first = items, first

    def start(self) -> Any:
        return self._first

    @property
    def length(self) -> Any:
        return length(self._items)

    def item(self, position: Any) -> Any:
        if has_dynamic_length(self._items) or _keeps_its_items(item_type_of(self._items, Flattener())):
            return _item(self._items, position)
        return _choice(self._items, position)


def stacked(items: Sequence[Any], hint: DType | None = None) -> Tensor:
    """The items along a new first axis, as `tf.stack` gives them. Python numbers take `hint` if it suits them."""
    dynamic = as_dynamic_list(items)
    tensor = _stacked(dynamic.item_type, list(dynamic.columns), dynamic, hint)
    known = (dynamic.length, *tensor._shape[1:]) if isinstance(dynamic.length, int) and tensor._shape else None
    return arrays.ensure_shape(tensor, known)


def _stacked(abstract: AbstractValue, columns: list[Any], dynamic: DynamicList, hint: DType | None) -> Tensor:
    if isinstance(abstract, Empty):
        return as_tensor([], hint=hint)
    if isinstance(abstract, (Array, Number)):
        data = as_one(columns.pop(0).stack())
        return data if isinstance(abstract, Array) else _narrowed(data, hint)
    if isinstance(abstract, Structure) and issubclass(abstract.node_def.kind, (list, tuple)) and abstract.fields:
        return arrays.stack([_stacked(part, columns, dynamic, hint) for part in abstract.parts()], axis=1)
    return stacked(_one_by_one(dynamic))


def _one_by_one(dynamic: DynamicList) -> list[Any]:
    """Each item as a tensor, for nested dynamic lists and items of several types. Python numbers follow the tensors."""
    hint = next((part.type.dtype for part in dynamic.item_type.walk() if isinstance(part, Array)), None)
    converted: list[Any] = []
    for_each(
        Indexed(dynamic.length, dynamic.read),
        lambda item: converted.append(split(item, lambda each: tensor_of(each, hint))),
    )
    return converted


def _narrowed(data: Tensor, hint: DType | None) -> Tensor:
    """Python numbers in the dtype that one of them would get, after a check that ints fit in it."""
    dtype = as_tensor(data.dtype.as_numpy_dtype(0).item(), hint=hint).dtype
    if data.dtype.is_integer and dtype.is_integer:
        for extreme in (ops.reduce_max, ops.reduce_min):
            weak(arrays.reduce(extreme, arrays.concat([data, [0]])))._as_dtype(dtype)
    return arrays.cast(data, dtype)


def tensor_of(value: Any, hint: DType | None = None) -> Tensor:
    """`as_tensor`, for a value that may be a dynamic list."""
    return stacked(value, hint) if has_dynamic_length(value) else as_tensor(value, hint=hint)


def concatenated(items: Sequence[Any], axis: int) -> Tensor:
    """`tf.concat(items, axis)`."""
    dynamic = as_dynamic_list(items)
    if isinstance(dynamic.item_type, (Union, ListType)):  # Its items may differ in length, so they cannot be stacked.
        dynamic = as_dynamic_list(_one_by_one(dynamic))
    if not isinstance(dynamic.item_type, Array) or not dynamic.item_type.type.shape:
        column: Any = Rows(stacked(items))
    else:
        (column,) = dynamic.columns
    rank = len(column.item_shape)
    if axis % rank == 0:
        return column.concat()
    # Turning each item puts the axis first, where items may differ in size.
    order = [axis % rank, *(each for each in range(rank) if each != axis % rank)]
    turned: list[Any] = []
    for_each(
        Indexed(dynamic.length, dynamic.read), lambda item: turned.append(arrays.transpose(tensor_of(item), order))
    )
    return arrays.transpose(concatenated(turned, 0), [order.index(each) for each in range(rank)])


def columns_of(dynamic: DynamicList) -> list[Any]:
    """`zip(*items)`, for items that are tuples or lists of one length."""
    if not (isinstance(dynamic.item_type, Structure) and issubclass(dynamic.item_type.node_def.kind, (list, tuple))):
        raise no_value(dynamic, "unpacking the list into arguments")
    columns = iter(dynamic.columns)
    return [
        (DynamicList(part, dynamic.length, [next(columns) for _ in part.types()]),)
        for part in dynamic.item_type.parts()
    ]


def are_numeric(keys: Sequence[Any]) -> bool:
    """Whether the keys are all scalars, or all tuples or lists of them of one length."""
    abstract = item_type_of(keys, Flattener())
    return all(shape == () for _, shape in abstract.types()) and all(
        part.node_def.kind.__lt__ in (tuple.__lt__, list.__lt__)
        if isinstance(part, Structure)
        else isinstance(part, (Number, Array, Empty))
        for part in abstract.walk()
    )


def ordered(items: Sequence[Any], keys: Sequence[Any], reverse: bool) -> list[Any]:
    """The items in the order of their keys, which are numeric. Equal ones keep their order."""
    dynamic = DynamicList.of(keys)
    order = arrays.arange(dynamic.length)
    for column in reversed(dynamic.columns):
        values = apply(ops.gather, column.stack(), order, axis=0)
        values = arrays.cast(values, "int8") if values.dtype.is_bool else values
        order = apply(
            ops.gather, order, apply(ops.argsort, values, arrays.integers(dynamic.length), descending=reverse), axis=0
        )
    if has_dynamic_length(items):
        return [DynamicList.of(items).taken(order, dynamic.length)]
    if _keeps_its_items(item_type_of(items, Flattener())):
        return expanded([DynamicList.of(items).taken(order, dynamic.length)])
    return [_choice(items, order[position]) for position in range(len(items))]


@method_of(DynamicList)
def _extended(self: DynamicList, other: DynamicList) -> DynamicList:
    if isinstance(other.item_type, Empty) or not self.columns:
        return DynamicList(self.item_type, self.length + other.length, self.columns, self._error or other._error)

    def copy_one(carried: tuple[Any, tuple[Column, ...]]) -> Any:
        position, columns = carried
        tensors = Flattener().flatten(self.item_type, other.copy_of(position)[0])
        return position + 1, tuple(column.push(tensor) for column, tensor in zip(columns, tensors))

    _, columns = loop(lambda carried: carried[0] < other.length, copy_one, (0, self.columns))
    return DynamicList(self.item_type, self.length + other.length, columns)


@method_of(DynamicList)
def _stack(self: DynamicList, items: Sequence[Any], hint: DType | None) -> Tensor:
    return stacked(items, hint)
