"""From NumPy's values to tensors, and back."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from autograph.ndarray.mixed_lists import by_dtype
from autograph.numpy.errors import refuse
from autograph.numpy.operands import tensor
from autograph.numpy.sizes import transpose
from autograph.operators.arguments import nested, replaced
from autograph.runtime.graph import Type
from autograph.tracing.ndarrays.array import NumpyScalar, TracedArray
from autograph.tracing.ndarrays.joining import Elements, Scalar
from autograph.tracing.ndarrays.strides import stride_order
from autograph.tracing.operands import has_dynamic_length
from autograph.tracing.staging import sequences, sharing
from autograph.tracing.staging.abstract_values import AbstractValue, Array, Empty, Number, Structure
from autograph.tracing.staging.alternatives import OneOf, Unusable, split
from autograph.tracing.staging.cursors import Indexed
from autograph.tracing.staging.dynamic_lists import DynamicList, ListType
from autograph.tracing.staging.loops import for_each
from autograph.tracing.tensor import Tensor
from autograph.tracing.weak import WeakScalar

STAND_INS: tuple[Any, ...] = (TracedArray, NumpyScalar)


def settled(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, called in a branch of its own for each alternative that an argument has."""

    @functools.wraps(function)
    def with_each(*args: Any) -> Any:
        for value in nested(args):
            if has_dynamic_length(value) and (choice := by_dtype(value)) is not None:
                return split(choice, lambda each: with_each(*_with(args, value, value, each)))  # noqa: B023
            for part in (value.start, value.stop, value.step) if type(value) is slice else (value,):
                if type(part) in (OneOf, Unusable):
                    return split(part, lambda each: with_each(*_with(args, value, part, each)))  # noqa: B023
        return function(*args)

    return with_each


def _with(args: Any, value: Any, part: Any, alternative: Any) -> Any:
    if value is not part:
        alternative = slice(*(alternative if each is part else each for each in (value.start, value.stop, value.step)))
    return replaced(args, {id(value): alternative})


def operand(value: Any) -> Any:
    """The value with tensors for its arrays, as they are now, and for its scalars."""
    kind = type(value)
    if kind in STAND_INS:
        return value._as_tensor()
    if kind is slice:
        return slice(*map(operand, (value.start, value.stop, value.step)))
    if kind not in (list, tuple):
        return value
    if not has_dynamic_length(value):
        return kind(map(operand, value))
    dynamic = sequences.as_dynamic_list(value)
    if any(isinstance(part, ListType) for part in dynamic.item_type.walk()):
        return operand(kind(_as_rows(dynamic)))
    item_type, columns = _of_tensors(dynamic.item_type, iter(dynamic.columns))
    return kind([DynamicList(item_type, dynamic.length, columns)])


def _as_rows(dynamic: DynamicList) -> list[Tensor]:
    """The items of a list of lists, each as one tensor."""
    rows: list[Tensor] = []
    for_each(Indexed(dynamic.length, dynamic.read), lambda item: rows.append(tensor(operand(item))))
    return rows


def _of_tensors(item: AbstractValue, columns: Iterator[Any]) -> tuple[AbstractValue, list[Any]]:
    """The item type and the columns of a dynamic list with tensors in place of its arrays and numbers."""
    if isinstance(item, (Scalar, Number)):
        return Array(Type(item.dtype, ())), [next(columns)]
    if isinstance(item, Array):
        return item, [next(columns)]
    if isinstance(item, Elements) and item.types()[0] == item.type and list(item.axes or ()) == sorted(item.axes or ()):
        sharing.lists().read()
        return Array(item.type), [next(columns), next(columns)][:1]
    if isinstance(item, Structure) and item.node_def.kind in (list, tuple):
        parts = [_of_tensors(part, columns) for part in item.parts()]
        return item.with_parts([part for part, _ in parts]), [column for _, taken in parts for column in taken]
    return refuse("An array of a list whose items are " + ("never added" if isinstance(item, Empty) else str(item)))


def wrapped(result: Any, gives_arrays: bool = False, axes: Sequence[int] | None = ()) -> Any:
    """A library function's result as NumPy gives it. See `new_array` for `axes`."""
    if isinstance(result, (list, tuple)):
        items = [wrapped(item, gives_arrays, axes) for item in result]
        return tuple.__new__(type(result), items) if isinstance(result, tuple) else items
    if not isinstance(result, Tensor) or isinstance(result, WeakScalar):
        return result
    return NumpyScalar.of(result) if result._shape == () and not gives_arrays else new_array(result, axes)


def new_array(x: Tensor, axes: Sequence[int] | None = ()) -> TracedArray:
    """An array whose axes lie in memory in this order, from the outermost. By default that is C's; None is unknown."""
    ndim = len(x._shape or ())
    if axes is None or len(axes) != ndim or list(axes) == sorted(axes):
        return TracedArray.of(x, is_laid_out=ndim < 2 or (axes is not None and list(axes) == sorted(axes)))
    made = TracedArray.of(transpose(x, axes))
    return made._viewed(made._view.transposed(np.argsort(axes).tolist()))


def kept_order(values: Sequence[Any]) -> Sequence[int] | None:
    """The `axes` of a result that NumPy lays out as its operands are."""
    orders = {
        _stride_order(value) for value in values if isinstance(value, (TracedArray, np.ndarray)) and value.ndim > 1
    }
    if all(order is not None and list(order) == sorted(order) for order in orders):
        return ()
    return orders.pop() if len(orders) == 1 else None


def _stride_order(array: Any) -> tuple[int, ...] | None:
    if isinstance(array, np.ndarray):
        return tuple(range(array.ndim)) if array.flags.c_contiguous else None
    return stride_order(array)
