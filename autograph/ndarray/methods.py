"""The methods and attributes of arrays and scalars."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from autograph.ndarray import calls, views
from autograph.ndarray.values import STAND_INS, wrapped
from autograph.numpy import FUNCTIONS
from autograph.numpy.errors import require
from autograph.runtime import ops
from autograph.tracing import arrays
from autograph.tracing.dispatch import apply
from autograph.tracing.extensions import method_of
from autograph.tracing.ndarrays.array import NumpyScalar, TracedArray

_FUNCTIONS = """
    all any argmax argmin argpartition argsort choose clip conj conjugate cumprod cumsum diagonal dot max mean min
    nonzero prod ravel repeat round searchsorted squeeze std sum swapaxes take trace var
""".split()  # noqa: SIM905


def _method(function: Any) -> Callable[..., Any]:
    return lambda self, /, *args, **kwargs: calls.call(function, self, *args, **kwargs)


for _kind in STAND_INS:
    for _name in _FUNCTIONS:
        setattr(_kind, _name, _method(getattr(np, _name)))


def element(value: Any, error: type[Exception], message: str) -> NumpyScalar:
    """The one element of an array."""
    x = value._as_tensor()
    require(arrays.size(x) == 1, error, message)
    return NumpyScalar.of(arrays.reshape(x, []) if x._shape else x)


@method_of(TracedArray)
def __bool__(self: TracedArray) -> Any:
    return element(self, ValueError, "The truth value of an array is ambiguous unless it has one element.")


@method_of(TracedArray)
def __contains__(self: TracedArray, item: Any) -> Any:
    return (self == item).any()


@method_of(TracedArray)
def copy(self: TracedArray, order: Any = "C") -> Any:
    return calls.call(np.copy, self, order=order)


@method_of(TracedArray)
def astype(
    self: TracedArray, dtype: Any, order: Any = "K", casting: Any = "unsafe", subok: Any = True, copy: Any = True
) -> Any:
    if not copy and self.dtype == dtype and order == "K":
        return self
    return calls.computed(np.astype, FUNCTIONS[np.astype], (self, dtype), {"order": order, "casting": casting})


TracedArray.T = property(views.transpose)  # type: ignore[attr-defined]
for _kind in STAND_INS:
    _kind.real = property(lambda self: wrapped(apply(ops.real, self._as_tensor())))
    _kind.imag = property(lambda self: wrapped(apply(ops.imaginary, self._as_tensor())))
