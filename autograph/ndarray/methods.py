"""The methods and attributes of arrays and scalars."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from autograph.ndarray import calls, memory, views
from autograph.ndarray.calls import on_arrays
from autograph.ndarray.iterators import Flat
from autograph.ndarray.values import STAND_INS
from autograph.numpy import FUNCTIONS
from autograph.numpy.errors import require
from autograph.operators import builtins, numbers
from autograph.tracing import arrays
from autograph.tracing.extensions import method_of
from autograph.tracing.ndarrays import positions
from autograph.tracing.ndarrays.array import NumpyScalar, TracedArray
from autograph.tracing.weak import WeakScalar, weak

_MOST_LISTED = 64  # Elements. A longer array makes a list in the graph.
_FUNCTIONS = """
    all any argmax argmin argpartition argsort choose cumprod cumsum diagonal max mean min nonzero prod ravel repeat
    round searchsorted squeeze std sum swapaxes take trace var
""".split()  # noqa: SIM905


def _calling(function: Any) -> Callable[..., Any]:
    return lambda self, /, *args, **kwargs: calls.call(function, self, *args, **kwargs)


def _checking(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, /, *args, **kwargs: calls.checked(getattr(np.ndarray, name), function, (self, *args), kwargs)


def _of_both(function: Any) -> Any:
    """Make a function a method of arrays and of scalars."""
    for kind in STAND_INS:
        setattr(kind, function.__name__, _checking(function.__name__, function))
    return function


def _attribute(name: str, getter: Callable[[Any], Any], kinds: Any = STAND_INS) -> None:
    for kind in kinds:
        setattr(kind, name, property(getter))


for _name in _FUNCTIONS:
    for _kind in STAND_INS:
        setattr(_kind, _name, _calling(getattr(np, _name)))
for _name in "sort", "partition", "put":
    setattr(TracedArray, _name, _calling(getattr(np.ndarray, _name)))
TracedArray.dot = _calling(np.dot)  # type: ignore[attr-defined]
for _kind in STAND_INS:
    _kind.astype, _kind.view = _checking("astype", memory.converted), _checking("view", memory.view)
_of_both(memory.flatten)

_attribute("T", views.transpose)
_attribute("real", views.real)
_attribute("imag", views.imag)
_attribute("flat", lambda self: Flat(memory.asarray(self)))
_attribute("itemsize", lambda self: np.dtype(self.dtype).itemsize)
_attribute("nbytes", lambda self: positions.multiply(self.size, self.itemsize))
_attribute("strides", lambda self: memory.strides_of(memory.asarray(self)))
_attribute("device", lambda self: "cpu")
_attribute("size", lambda self: 1, [NumpyScalar])
_attribute("mT", views.matrix_transpose, [TracedArray])
_attribute("flags", memory.Flags, [TracedArray])


def _one_or_all(arguments: tuple[Any, ...]) -> Any:
    """What a method was given either as one sequence or spread out."""
    return arguments[0] if len(arguments) == 1 else arguments


@_of_both
def reshape(self: Any, *shape: Any, order: Any = "C", copy: Any = None) -> Any:
    require(len(shape) > 0, TypeError, "reshape() takes exactly 1 argument (0 given)")
    return views.like(self, memory.reshape(self, _one_or_all(shape), order, copy=copy))


@_of_both
def transpose(self: Any, *axes: Any) -> Any:
    return views.transpose(self, _one_or_all(axes) if axes else None)


@_of_both
def clip(self: Any, min: Any = None, max: Any = None, out: Any = None) -> Any:
    return calls.call(np.clip, self, min, max, out=out)


@_of_both
def compress(self: Any, condition: Any, axis: Any = None, out: Any = None) -> Any:
    return calls.call(np.compress, condition, self, axis, out=out)


@_of_both
def conjugate(self: Any) -> Any:
    """Unlike the function, it gives a real array itself."""
    return calls.call(np.conjugate, self) if np.dtype(self.dtype).kind == "c" else self


@_of_both
def conj(self: Any) -> Any:
    return conjugate(self)


@_of_both
def copy(self: Any, order: Any = "C") -> Any:
    return calls.call(np.copy, self, order=order) if type(self) is TracedArray else self


@method_of(TracedArray)
def __copy__(self: TracedArray) -> TracedArray:
    return copy(self, "K")


@method_of(TracedArray)
def __deepcopy__(self: TracedArray, memo: Any) -> TracedArray:
    return copy(self, "K")


@method_of(TracedArray)
def fill(self: TracedArray, value: Any) -> None:
    require(not getattr(value, "ndim", isinstance(value, (list, tuple))), ValueError, "the value must be a scalar")
    self[...] = value


def element(value: Any, error: type[Exception], message: str) -> NumpyScalar:
    """The one element of an array."""
    x = value._as_tensor()
    require(arrays.size(x) == 1, error, message)
    return NumpyScalar.of(arrays.reshape(x, []) if x._shape else x)


@_of_both
def item(self: Any, *args: Any) -> WeakScalar:
    index = args[0] if len(args) == 1 and isinstance(args[0], tuple) else args
    if not index:
        return weak(element(self, ValueError, "can only convert an array of size 1 to a Python scalar")._as_tensor())
    require(len(index) in (1, self.ndim), ValueError, "incorrect number of indices for array")
    index = tuple(memory.as_positions(index))
    return item(self.flat[index[0]] if len(index) == 1 else self[index])


@_of_both
def tolist(self: Any) -> Any:
    if not self.ndim:
        return item(self)
    is_short = None not in self._shape and self.size <= _MOST_LISTED
    return [tolist(row) for row in self] if is_short else builtins.list_(builtins.map_(tolist, self))


@method_of(TracedArray)
def __bool__(self: TracedArray) -> Any:
    return element(self, ValueError, "The truth value of an array is ambiguous unless it has one element.")


@method_of(TracedArray)
def __index__(self: TracedArray) -> int:
    is_integer = not self.ndim and self._dtype.is_integer
    require(is_integer, TypeError, "only integer scalar arrays can be converted to a scalar index")
    self._refuse("a Python integer")


@method_of(TracedArray)
def __contains__(self: TracedArray, item: Any) -> Any:
    return (self == item).any()


@method_of(NumpyScalar)
def __round__(self: NumpyScalar, ndigits: Any = None) -> Any:
    kind = self._as_tensor().dtype
    require(not (kind.is_bool or kind.is_complex), TypeError, f"type numpy.{kind.name} doesn't define __round__")
    return numbers.round_(item(self)) if ndigits is None else calls.call(np.round, self, ndigits)


@method_of(NumpyScalar)
def is_integer(self: NumpyScalar) -> Any:
    return self.dtype.is_integer or item(self).is_integer()


@method_of(NumpyScalar)
def bit_count(self: NumpyScalar) -> Any:
    return item(calls.call(np.bitwise_count, self))


@on_arrays(np.isscalar)
def isscalar(element: Any) -> bool:
    return isinstance(element, (NumpyScalar, WeakScalar))


@on_arrays(np.iterable)
def iterable(y: Any) -> bool:
    return y._shape != () if isinstance(y, (TracedArray, NumpyScalar, WeakScalar)) else np.iterable(y)


for _name, _method in vars(np.ndarray).items():
    if callable(_method) and _name in vars(TracedArray) and _name[0] != "_" and _method not in FUNCTIONS:
        on_arrays(_method)(vars(TracedArray)[_name])
