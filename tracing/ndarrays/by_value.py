"""An array that a `tf.function` takes by value: a tensor with NumPy's operators, subscripts, methods and functions.

It has no storage, since it never changes. `autograph.ndarray.by_value` computes for it, and is imported on first use.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import importlib
import sys
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.graph import Type
from autograph.tracing import tree
from autograph.tracing.context import changed, is_tracing, state
from autograph.tracing.dispatch import apply, value_of
from autograph.tracing.methods import OPERATORS
from autograph.tracing.operands import ArrayLike, ChosenArray, has_dynamic_length
from autograph.tracing.specs import TensorSpec
from autograph.tracing.staging.abstract_values import AbstractValue, Array, Number
from autograph.tracing.staging.aliases import is_shared
from autograph.tracing.staging.cursors import Indexed, length_of
from autograph.tracing.staging.dynamic_lists import DynamicList
from autograph.tracing.staging.flattening import Flattener, Unflattener
from autograph.tracing.staging.scalars import is_augmented
from autograph.tracing.tensor import EagerTensor, GraphTensor, Tensor


@functools.cache
def interface() -> Any:
    """The module that computes. It imports all of NumPy's functions, which tensors should not have to wait for."""
    return importlib.import_module("autograph.ndarray.by_value")


def is_numpys(value: Any) -> bool:
    """Whether a value is a plain array or a NumPy scalar, of numbers that tensors can hold."""
    is_plain = type(value) in (np.ndarray, np.memmap) or isinstance(value, np.generic)
    return is_plain and value.dtype.kind in "biufc" and value.dtype.newbyteorder("=") in dtypes.FROM_NUMPY


def is_among(values: Iterable[Any]) -> bool:
    """Whether one of some values is such an array, or stands for a list's items that are."""
    return any(
        isinstance(each, ArrayValue)
        or (type(each) is DynamicList and any(type(part) is ByValue for part in each.item_type.walk()))
        or (has_dynamic_length(each) and is_among(each))
        for each in values
    )


def is_instance(value: Any, kinds: Any) -> bool:
    """`isinstance`, to which such an array is both a tensor and NumPy's."""
    return isinstance(value, kinds) or (isinstance(value, ArrayValue) and issubclass(value._numpy_type, kinds))


class ArraySpec(TensorSpec):
    """Asks for the trace that a call with an array would get. For a TensorSpec, the function sees a plain tensor."""

    __slots__ = ()


class ArrayValue(ArrayLike):
    """A tensor that stands for an array or, if it has no axes, for a NumPy scalar."""

    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]

    _made_by: str | None = None
    """If Python would hold a real array here, which could be changed: "numpy", or "view" once it shares memory."""

    @staticmethod
    def of(tensor: Tensor) -> Any:
        """A tensor as an array. Outside any `tf.function` it stays as it is."""
        if is_tracing():
            return GraphArray(value_of(tensor))
        if state.eager_arrays is None:
            return tensor
        made = apply(ops.identity, tensor)
        made.__class__, state.eager_arrays[id(made)] = EagerArray, made
        return made

    @property
    def _numpy_type(self: Any) -> type:
        return self.dtype.as_numpy_dtype if self._shape == () else np.ndarray

    def _abstract(self: Any, flattener: Flattener) -> AbstractValue:
        if self._made_by == "numpy" and self._shape != () and _keeps_another_name(self, flattener):
            self._made_by = "view"
        return ByValue(Type(self.dtype, self._shape), False, self._made_by)

    def _cursor(self: Any) -> Indexed:
        return Indexed(length_of(self._as_tensor()), self.__getitem__)

    def __iter__(self: Any) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return interface().get_item(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        raise interface().cannot_change(self)

    def __pos__(self) -> Any:
        return interface().operate("pos", self)

    def __round__(self, ndigits: int | None = None) -> Any:
        return interface().rounded(self, ndigits)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not (hasattr(np.ndarray, name) or hasattr(self._numpy_type, name)):
            return object.__getattribute__(self, name)
        return interface().attribute(self, name)


def _keeps_another_name(array: Any, flattener: Flattener) -> bool:
    """Whether something will still lead to an array when a join has made a copy of it."""
    if flattener._outer is None:
        return False
    is_moved = flattener._is_outer(array) and any(each is array for each in tree.leaves([*flattener.changes.values()]))
    return is_moved or is_shared(array)


class GraphArray(ArrayValue, ChosenArray):
    """One in a trace."""

    __slots__ = ("_made_by",)

    def __init__(self, value: Any) -> None:
        self._value, self._made_by = value, None


class EagerArray(ArrayValue, EagerTensor):
    """One in a function that has fallen back to Python. When that call ends, it turns into a plain tensor."""

    __slots__ = ()

    def _as_tensor(self) -> Tensor:
        return GraphTensor(value_of(self)) if is_tracing() else apply(ops.identity, self)

    def _concrete(self, use: str) -> np.ndarray:
        if state.trace is not None:
            state.trace.specialise(self)
        return self._array

    def __contains__(self, item: Any) -> bool:
        return bool(np.any(self == item))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return interface().ufunc(ufunc, method, args, kwargs, sys._getframe(1))

    def __array_function__(self, function: Any, kinds: Any, args: Any, kwargs: Any) -> Any:
        return interface().call(function, args, kwargs)


@contextlib.contextmanager
def eager_arrays() -> Iterator[None]:
    """Let arrays be taken by value with no trace, for the length of a call."""
    made: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
    try:
        with changed(eager_arrays=made):
            yield
    finally:
        for each in list(made.values()):
            each.__class__ = EagerTensor


def _install(name: str, is_reflected: bool) -> None:
    def method(self: ArrayValue, *other: Any) -> Any:
        if is_reflected and isinstance(other[0], np.ndarray) and is_augmented(sys._getframe(1)):
            return interface().augmented(name, *other, self)  # NumPy leaves `real += tensor` to the tensor.
        return interface().operate(name, *((*other, self) if is_reflected else (self, *other)))

    setattr(ArrayValue, f"__{'r' * is_reflected}{name}__", method)
    if is_reflected and name != "divmod":
        setattr(ArrayValue, f"__i{name}__", lambda self, other: interface().augmented(name, self, other))


for _name in (_name.strip("_") for _name in OPERATORS):
    _is_reflected = _name.startswith("r") and f"__{_name[1:]}__" in OPERATORS
    _install(_name[_is_reflected:], _is_reflected)


@dataclasses.dataclass(frozen=True)
class ByValue(Array):
    """Their abstract value. It gives way to a tensor's. Arrays of two dtypes stay apart, as they would in Python."""

    made_by: str | None = None

    def merge(self, other: AbstractValue) -> AbstractValue | None:
        dtype, shape = self.type
        made_by = max(self.made_by, getattr(other, "made_by", None), key=(None, "numpy", "view").index)
        if isinstance(other, Number) and dtypes.kind_order(dtype) >= dtypes.kind_order(other.dtype):
            return ByValue(Type(dtype, shapes.join(shape, ())), False, made_by)
        if isinstance(other, Array) and not other.firm and other.type.dtype is dtype:
            return ByValue(Type(dtype, shapes.join(shape, other.type.shape)), False, made_by)
        return None

    def rebuild(self, unflattener: Unflattener) -> Any:
        made = ArrayValue.of(unflattener.take())
        if type(made) is GraphArray:
            made._made_by = self.made_by
        return made
