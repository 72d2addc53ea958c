"""What Python does with lists and tuples, where the length or an index depends on a tensor."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any

from autograph.runtime import ops
from autograph.runtime.dtypes import DType
from autograph.tracing import arithmetic, arrays
from autograph.tracing.dispatch import apply
from autograph.tracing.operands import as_tensor
from autograph.tracing.rows import Rows, as_one
from autograph.tracing.staging import loans
from autograph.tracing.staging.alternatives import OneOf, split
from autograph.tracing.staging.cursors import LENGTH_BITS, Indexed, length_of
from autograph.tracing.staging.errors import no_value
from autograph.tracing.staging.failures import check
from autograph.tracing.staging.forms import Array, Conflict, Empty, Form, Number, Structure, Union
from autograph.tracing.staging.runs import Growing, Run, holds_run, item_form
from autograph.tracing.staging.sides import Side
from autograph.tracing.tensor import Tensor, TensorLike
from autograph.tracing.weak import WeakScalar, weak


def length(items: Sequence[Any]) -> Any:
    """`len(items)`."""
    if not holds_run(items):
        return len(items)
    runs = [item for item in items if type(item) is Run]
    return (
        sum((run.length for run in runs[1:]), runs[0].length) + (len(items) - len(runs))
        if len(items) > 1
        else runs[0].length
    )


def as_run(items: Sequence[Any]) -> Run:
    """All the items as one run. A list that holds a run is left holding just this one, so the work is done once."""
    loans.write_back()
    if len(items) == 1 and type(items[0]) is Run:
        loans.require_current(items[0])
        return items[0]
    run = Run.of(items)
    if isinstance(items, list) and holds_run(items):
        items[:] = [run]
    return run


def expanded(items: Any) -> Any:
    """The items one by one, in place of each run whose length is known."""
    if not holds_run(items) or isinstance(items, collections.deque):
        return items
    parts = (
        [item.read(position) for position in range(item.length)]
        if type(item) is Run and isinstance(item.length, int)
        else [item]
        for item in items
    )
    return (tuple if isinstance(items, tuple) else list)(item for part in parts for item in part)


def as_index(index: Any) -> Any:
    """An index as a Python int, now or in the run."""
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
    """The index itself, if it is a Python int that reaches its item without passing over a run."""
    if isinstance(index, TensorLike):
        return None
    passed = items[: index + 1] if index >= 0 else items[index:]
    return None if holds_run(passed) else index


def _keeps_its_items(form: Form) -> bool:
    """Whether items of the form come out of a run as good as they went in: no copies of mutable objects."""
    return not any(
        isinstance(part, (Conflict, Union, Growing)) or (isinstance(part, Structure) and part.layout.is_mutable)
        for part in form.walk()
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
    if isinstance(index, int) and index < 0 and not holds_run(items[1:]):
        # Taking the later items into the run would cut them off from whatever refers to them.
        return _item(items, position, is_held, is_in_first_run=True)
    if holds_run(items) or _keeps_its_items(item_form(items, Side())):
        return _item(items, position, is_held)
    return _choice(items, position)


def _item(items: Sequence[Any], position: Any, is_held: bool = True, is_in_first_run: bool = False) -> Any:
    """The item at a position that has been checked."""
    loans.write_back()
    run = _inhabited(as_run(items[:1] if is_in_first_run else items))
    if not isinstance(items, list):
        return run.read(position)
    item, parts = run.copy_of(position)
    if parts:
        loans.lend(items, run, position, item, parts, is_held)
    return item


def _inhabited(run: Run) -> Run:
    if isinstance(run.form, Empty):
        raise IndexError("list index out of range")  # Nothing is ever added, as far as this trace has seen.
    return run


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
        if holds_run(items) or _keeps_its_items(item_form([*items, value], Side())):
            items[:] = [as_run(items).replaced(position, value)]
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
    run = Run.of(items)
    item, parts = _inhabited(run).copy_of(position)
    if is_last:
        items[:] = [run.without_last()]
    else:
        kept = arrays.arange(run.length - 1)
        items[:] = [run.taken(arrays.select(kept < position, kept, kept + 1), run.length - 1)]
    if parts:
        loans.give_up(run, item, parts)
    return item


def insert(items: list[Any], index: Any, value: Any) -> None:
    """`items.insert(index, value)`."""
    count = length(items)
    position = _bounds(slice(index, None), count)[0]
    run, every = Run.of([*items, value]), arrays.arange(count + 1)
    sources = arrays.select(every < position, every, arrays.select(every == position, count, every - 1))
    items[:] = [run.taken(sources, run.length)]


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
    if not any(isinstance(part, TensorLike) for part in parts) and (not holds_run(items) or span == slice(None)):
        return items[span]
    run = Run.of(items)
    positions = arrays.arange(run.length)[span]
    return (tuple if isinstance(items, tuple) else list)([run.taken(positions, length_of(positions))])


def repeated(items: Any, times: WeakScalar) -> Any:
    """`items * times`."""
    if isinstance(items, (str, bytes)):
        raise no_value(times, "repeating a string")
    run = Run.of(items)
    count = run.length * _larger(as_index(times), 0)
    positions = arrays.arange(count) % _larger(run.length, 1)
    if run.holds_mutables:
        loans.share()
    return (tuple if isinstance(items, tuple) else list)([run.taken(positions, count).unshared()])


def cursor(items: Sequence[Any]) -> Indexed:
    """A cursor over a list as Python would go through it, seeing what the loop's body does to it."""
    if holds_run(items):
        as_run(items)
    return _Live(items)


class _Live(Indexed):
    def __init__(self, items: Sequence[Any]) -> None:
        self._items = items

    @property
    def length(self) -> Any:
        return length(self._items)

    def item(self, position: Any) -> Any:
        if holds_run(self._items) or _keeps_its_items(item_form(self._items, Side())):
            return _item(self._items, position)
        return _choice(self._items, position)


def stacked(items: Sequence[Any], hint: DType | None = None) -> Tensor:
    """The items along a new first axis, as `tf.stack` gives them. Python numbers take `hint` if it suits them."""
    run = as_run(items)
    tensor = _stacked(run.form, list(run.columns), run, hint)
    known = (run.length, *tensor._shape[1:]) if isinstance(run.length, int) and tensor._shape else None
    return arrays.ensure_shape(tensor, known)


def _stacked(form: Form, columns: list[Any], run: Run, hint: DType | None) -> Tensor:
    if isinstance(form, Empty):
        return as_tensor([], hint=hint)
    if isinstance(form, (Array, Number)):
        data = as_one(columns.pop(0).stack())
        return data if isinstance(form, Array) else _narrowed(data, hint)
    if isinstance(form, Structure) and issubclass(form.layout.kind, (list, tuple)) and form.fields:
        return arrays.stack([_stacked(part, columns, run, hint) for part in form.parts()], axis=1)
    return stacked(_one_by_one(run))


def _one_by_one(run: Run) -> list[Any]:
    """Each item as a tensor, for nested runs and items of several forms. Python numbers follow the tensors."""
    from autograph.tracing.staging.loops import for_each

    hint = next((part.type.dtype for part in run.form.walk() if isinstance(part, Array)), None)
    converted: list[Any] = []
    for_each(
        Indexed(run.length, run.read), lambda item: converted.append(split(item, lambda each: tensor_of(each, hint)))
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
    """`as_tensor`, for a value that may be a list with a run."""
    return stacked(value, hint) if holds_run(value) else as_tensor(value, hint=hint)


def concatenated(items: Sequence[Any], axis: int) -> Tensor:
    """`tf.concat(items, axis)`."""
    run = as_run(items)
    if isinstance(run.form, (Union, Growing)):  # Its items may differ in length, so they cannot be stacked.
        run = as_run(_one_by_one(run))
    if not isinstance(run.form, Array) or not run.form.type.shape:
        column: Any = Rows(stacked(items))
    else:
        (column,) = run.columns
    rank = len(column.item_shape)
    if axis % rank == 0:
        return column.concat()
    from autograph.tracing.staging.loops import for_each

    # Turning each item puts the axis first, where items may differ in size.
    order = [axis % rank, *(each for each in range(rank) if each != axis % rank)]
    turned: list[Any] = []
    for_each(Indexed(run.length, run.read), lambda item: turned.append(arrays.transpose(tensor_of(item), order)))
    return arrays.transpose(concatenated(turned, 0), [order.index(each) for each in range(rank)])


def columns_of(run: Run) -> list[Any]:
    """`zip(*items)`, for items that are tuples or lists of one length."""
    if not (isinstance(run.form, Structure) and issubclass(run.form.layout.kind, (list, tuple))):
        raise no_value(run, "unpacking the list into arguments")
    columns = iter(run.columns)
    return [(Run(part, run.length, [next(columns) for _ in part.types()]),) for part in run.form.parts()]


def are_numeric(keys: Sequence[Any]) -> bool:
    """Whether the keys are all scalars, or all tuples or lists of them of one length."""
    form = item_form(keys, Side())
    return all(shape == () for _, shape in form.types()) and all(
        part.layout.kind.__lt__ in (tuple.__lt__, list.__lt__)  # type: ignore[operator]
        if isinstance(part, Structure)
        else isinstance(part, (Number, Array, Empty))
        for part in form.walk()
    )


def ordered(items: Sequence[Any], keys: Sequence[Any], reverse: bool) -> list[Any]:
    """The items in the order of their keys, which are numeric. Equal ones keep their order."""
    run = Run.of(keys)
    order = arrays.arange(run.length)
    for column in reversed(run.columns):
        values = apply(ops.gather, column.stack(), order, axis=0)
        values = arrays.cast(values, "int8") if values.dtype.is_bool else values
        order = apply(
            ops.gather, order, apply(ops.argsort, values, arrays.integers(run.length), descending=reverse), axis=0
        )
    if holds_run(items):
        return [Run.of(items).taken(order, run.length)]
    if _keeps_its_items(item_form(items, Side())):
        return expanded([Run.of(items).taken(order, run.length)])
    return [_choice(items, order[position]) for position in range(len(items))]
