"""Python's operators and subscripts on tensors and Variables. Importing this module installs them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from autograph.runtime.graph import Value
from autograph.tracing import arithmetic, arrays, indexing
from autograph.tracing.context import copying
from autograph.tracing.dispatch import value_of
from autograph.tracing.extensions import method_of
from autograph.tracing.tensor import GraphTensor, Tensor, TensorLike
from autograph.tracing.tensor_shape import TensorShape

_OPERANDS = (TensorLike, float, int, complex, np.ndarray, np.generic, list, tuple, range, str, bytes, TensorShape)

_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "add": arithmetic.add,
    "sub": arithmetic.subtract,
    "mul": arithmetic.multiply,
    "truediv": arithmetic.divide,
    "floordiv": arithmetic.floordiv,
    "mod": arithmetic.floormod,
    "divmod": arithmetic.quotient_and_remainder,
    "pow": arithmetic.power,
    "matmul": arithmetic.matmul,
    "and": arithmetic.either_and,
    "or": arithmetic.either_or,
    "xor": arithmetic.either_xor,
    "lshift": arithmetic.left_shift,
    "rshift": arithmetic.right_shift,
}
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "lt": arithmetic.less,
    "le": arithmetic.less_equal,
    "gt": arithmetic.greater,
    "ge": arithmetic.greater_equal,
    "eq": arithmetic.equals_operator,
    "ne": arithmetic.differs_operator,
}


def _binary(function: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        if not (isinstance(other, _OPERANDS) or hasattr(type(other), "_as_tensor") or _is_foreign_array(other)):
            return NotImplemented  # Python then asks the other operand.
        return function(other, self) if reflected else function(self, other)

    return method


def _is_foreign_array(value: Any) -> bool:
    """Whether a value converts to an array, and does not ask, as NumPy's protocol lets it, to do operators itself."""
    kind = type(value)
    return hasattr(kind, "__array__") and getattr(kind, "__array_ufunc__", True) is not None


OPERATORS: dict[str, Callable[..., Any]] = {
    **{f"__{name}__": _binary(function) for name, function in (_ARITHMETIC | _COMPARISONS).items()},
    **{f"__r{name}__": _binary(function, reflected=True) for name, function in _ARITHMETIC.items()},
    "__neg__": arithmetic.negative,
    "__abs__": arithmetic.absolute,
    "__invert__": arithmetic.either_not,
}
for _name, _method in OPERATORS.items():
    setattr(TensorLike, _name, _method)


@method_of(TensorLike)
def __round__(self: TensorLike, ndigits: int | None = None) -> Tensor:
    return arithmetic.round_to(self, ndigits or 0)


@method_of(TensorLike)
def __getitem__(self: TensorLike, key: Any) -> Tensor:
    return indexing.get_item(self._as_tensor(), key)


@method_of(TensorLike)
def _indexer(self: TensorLike) -> indexing.Indexer:
    return indexing.Indexer(self._as_tensor())


@method_of(GraphTensor)
def _with_shape(self: GraphTensor, shape: Any) -> Value:
    with copying():
        return value_of(arrays.ensure_shape(self, shape))
