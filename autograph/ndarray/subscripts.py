"""`array[key]`: a view for a basic index, and a copy for an advanced one."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from autograph.ndarray.values import kept_order, new_array, operand, settled
from autograph.numpy import indexing, sizes
from autograph.numpy.errors import refuse
from autograph.numpy.operands import assigned, cast, tensor
from autograph.operators.arguments import nested
from autograph.runtime import dtypes
from autograph.tracing.dispatch import static_value
from autograph.tracing.extensions import method_of
from autograph.tracing.ndarrays.array import NumpyScalar, TracedArray
from autograph.tracing.ndarrays.joining import Elements
from autograph.tracing.ndarrays.views import WHOLE
from autograph.tracing.operands import has_dynamic_length
from autograph.tracing.staging import sequences, sharing
from autograph.tracing.staging.failures import check
from autograph.tracing.tensor import Tensor
from autograph.tracing.weak import WeakScalar


def position(value: Any) -> Any:
    """An integer of any kind as a Python int, now or at run time."""
    value = operand(value)
    if not isinstance(value, Tensor):
        return operator.index(value)
    if value._shape != () or not (value.dtype.is_integer or (value.dtype.is_bool and type(value) is WeakScalar)):
        raise TypeError("only integer scalars can be converted to a scalar index")
    if type(value) is WeakScalar and value.dtype.is_integer:
        return value
    wide = cast(tensor(value), dtypes.int64)
    known = static_value(wide)
    return WeakScalar(wide._value) if known is None else int(known)  # type: ignore[attr-defined]


def is_position(item: Any) -> bool:
    if isinstance(item, Tensor):
        return item._shape == () and item.dtype.is_integer
    return not isinstance(item, (bool, np.bool_, np.ndarray, TracedArray)) and hasattr(type(item), "__index__")


def _span(item: slice) -> slice:
    start, stop, step = (None if part is None else position(part) for part in (item.start, item.stop, item.step))
    if step is not None:
        check(step != 0, ValueError("slice step cannot be zero"))
    is_whole = stop is None and all(part is None or part is each for part, each in ((start, 0), (step, 1)))
    return WHOLE if is_whole else slice(start, stop, step)


def _basic(key: Any, ndim: int) -> list[Any] | None:
    """An index or a slice for each axis, and None for each new one. None if the key is an advanced one."""
    given = key if isinstance(key, tuple) else (key,)
    if not all(item is None or item is ... or type(item) is slice or is_position(item) for item in given):
        return None
    if (ellipses := sum(item is ... for item in given)) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if (used := sum(item is not None and item is not ... for item in given)) > ndim:
        raise IndexError(f"too many indices for array: array is {ndim}-dimensional, but {used} were indexed")
    items: list[Any] = []
    for item in given if ellipses else (*given, ...):
        if item is ...:
            items += [WHOLE] * (ndim - used)
        else:
            items.append(item if item is None else _span(item) if type(item) is slice else position(item))
    return items


def _picks_an_element(key: Any, items: list[Any]) -> bool:
    has_ellipsis = any(item is ... for item in (key if isinstance(key, tuple) else (key,)))
    return not has_ellipsis and not any(item is None or type(item) is slice for item in items)


def _part(array: TracedArray, items: list[Any]) -> TracedArray:
    return array._viewed(array._view.indexed(items, array._storage.size))


def _require_indices(part: TracedArray, items: list[Any]) -> None:
    if any(item is not None and type(item) is not slice for item in items):
        part._as_tensor()  # Reading it checks them.


@method_of(TracedArray)
@settled
def __getitem__(self: TracedArray, key: Any) -> Any:
    if (items := _basic(key, self.ndim)) is None:
        picked = indexing.getitem(self._as_tensor(), operand(key))
        is_simple = not isinstance(key, tuple) and kept_order([self, key]) == ()
        return NumpyScalar.of(picked) if picked._shape == () else new_array(picked, () if is_simple else None)
    part = _part(self, items)
    if _picks_an_element(key, items):
        return NumpyScalar.of(part._as_tensor())
    _require_indices(part, items)
    vars(part)["_taken"] = self._view, key
    return part


@method_of(TracedArray)
@settled
def __setitem__(self: TracedArray, key: Any, value: Any) -> None:
    if not self._is_writeable:
        raise ValueError("assignment destination is read-only")
    if type(value) is TracedArray and value._storage is self._storage:
        view, taken = vars(value).get("_taken", (None, None))
        if view is self._view and taken is key:  # `x[key] += y` has changed the view, and now assigns it to itself.
            return
    if (items := _basic(key, self.ndim)) is None:
        return self._write(indexing.setitem(self._as_tensor(), operand(key), operand(value)))
    if (is_sequence := isinstance(value, (list, tuple))) and _holds_views_of(self, value):
        refuse("Assigning a list of an array's own views to it, which NumPy does one at a time,")
    updates = tensor(value, self._dtype) if type(value) is TracedArray else assigned(operand(value), self._dtype)
    part = _part(self, items)
    if sizes.rank(updates) > part.ndim and (is_sequence or _picks_an_element(key, items)):
        raise ValueError("setting an array element with a sequence.")
    if updates._shape and (updates._shape != part._shape or None in part._shape):
        _require_indices(part, items)  # NumPy names a bad index before a bad shape.
    fill(part, updates)


def _holds_views_of(array: TracedArray, items: Any) -> bool:
    memory = array._storage.memory
    if has_dynamic_length(items):
        item = sequences.as_dynamic_list(items).item_type
        return any(isinstance(part, Elements) for part in item.walk()) and memory.may_be(sharing.lists())
    return any(type(each) is TracedArray and memory.may_be(each._storage.memory) for each in nested(items))


def fill(array: TracedArray, x: Tensor) -> None:
    """Write a tensor of the array's dtype to it, broadcast to its shape."""
    if x._shape != array._shape or None in array._shape:
        x = sizes.stretch(x, [size if type(size) is int else tensor(size) for size in array.shape])
    array._write(x)


@method_of(NumpyScalar)  # type: ignore[no-redef]
def __getitem__(self: NumpyScalar, key: Any) -> Any:  # noqa: F811
    return new_array(self._as_tensor())[key]
