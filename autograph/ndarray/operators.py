"""Python's operators on arrays and scalars."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from autograph.ndarray import calls
from autograph.ndarray.subscripts import position
from autograph.ndarray.values import STAND_INS, kept_order, operand, settled, wrapped
from autograph.numpy import FUNCTIONS, ufuncs
from autograph.numpy.errors import refuse
from autograph.tracing.jit.crossing import is_tensor
from autograph.tracing.jit.function import require_quiet_arithmetic
from autograph.tracing.ndarrays.array import TracedArray
from autograph.tracing.tensor import TensorLike
from autograph.tracing.weak import WeakScalar

ARITHMETIC = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "floordiv": np.floor_divide},
    **{"mod": np.remainder, "divmod": np.divmod, "pow": np.power, "matmul": np.matmul},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor},
    **{"lshift": np.left_shift, "rshift": np.right_shift},
}
COMPARISONS = {
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
    **{"eq": np.equal, "ne": np.not_equal},
}
UNARY = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}
_OPERANDS = (*STAND_INS, WeakScalar, int, float, complex, np.number, np.bool_, np.ndarray, list, tuple, range)


def _on_tensors(ufunc: np.ufunc, *values: Any) -> Any:
    require_quiet_arithmetic()
    return (ufuncs.power_operator if ufunc is np.power else FUNCTIONS[ufunc].function)(*map(operand, values))


@settled
def operate(ufunc: np.ufunc, *values: Any) -> Any:
    """What NumPy's operator for a ufunc gives."""
    if other := next((type(each) for each in values if not isinstance(each, _OPERANDS)), None):
        if issubclass(other, TensorLike) or getattr(other, "__array_ufunc__", True) is None:
            return NotImplemented
        refuse(f"`{ufunc.__name__}` of an array and a {other.__name__}")
    if ufunc is np.multiply and {list, tuple} & {*map(type, values)} and TracedArray not in map(type, values):
        items, times = values if type(values[0]) in (list, tuple) else values[::-1]
        return items * position(times)
    return wrapped(_on_tensors(ufunc, *values), axes=() if ufunc is np.matmul else kept_order(values))


def _in_place(ufunc: np.ufunc) -> Callable[[TracedArray, Any], Any]:
    @settled
    def method(self: TracedArray, other: Any) -> Any:
        if not isinstance(other, _OPERANDS):
            refuse(f"`{ufunc.__name__}` in place, of an array and a {type(other).__name__}")
        if not self._is_writeable:
            raise ValueError("output array is read-only")
        calls.store(self, _on_tensors(ufunc, self, other), "same_kind")

    # As with a real array, `+=` of a tensor rebinds the name to a tensor.
    return lambda self, other: NotImplemented if is_tensor(other) else method(self, other) or self


def _array_ufunc(self: Any, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
    """NumPy comes here for an operator whose left operand is real, and for a ufunc that a library calls."""
    if method == "__call__" and not kwargs and ufunc in ARITHMETIC.values():
        return operate(ufunc, *args)
    return calls.call(ufunc if method == "__call__" else getattr(ufunc, method), *args, **kwargs)


def _install(kind: type) -> None:
    for name, ufunc in (ARITHMETIC | COMPARISONS).items():
        setattr(kind, f"__{name}__", lambda self, other, ufunc=ufunc: operate(ufunc, self, other))
    for name, ufunc in ARITHMETIC.items():
        setattr(kind, f"__r{name}__", lambda self, other, ufunc=ufunc: operate(ufunc, other, self))
        if kind is TracedArray and name != "divmod":
            setattr(kind, f"__i{name}__", _in_place(ufunc))
    kind.__array_ufunc__ = _array_ufunc  # type: ignore[attr-defined]
    for name, ufunc in UNARY.items():
        setattr(kind, f"__{name}__", lambda self, ufunc=ufunc: operate(ufunc, self))


for _kind in STAND_INS:
    _install(_kind)
TracedArray.__hash__ = None  # type: ignore[assignment]
