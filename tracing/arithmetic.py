"""What Python's operators do to tensors. Operands broadcast, and are promoted to one dtype."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numpy as np

from runtime import dtypes, ops, shapes
from runtime.errors import DTypeError
from tracing import arrays
from tracing.dispatch import apply
from tracing.operands import as_tensor, promoted, result_dtype, unify
from tracing.tensor import Tensor, TensorLike
from tracing.tensor_shape import TensorShape

Made = TypeVar("Made", bound=Callable[..., Any])

_OPERANDS = (TensorLike, int, float, complex, np.ndarray, np.generic, list, tuple, range, str, bytes, TensorShape)


def is_operand(value: Any) -> bool:
    """Whether an operator is ours to answer. If not, Python asks the other operand."""
    return isinstance(value, _OPERANDS) or hasattr(type(value), "_as_tensor")


class Unary(Protocol):
    def __call__(self, x: Any, name: str | None = None) -> Tensor: ...


class Binary(Protocol):
    def __call__(self, x: Any, y: Any, name: str | None = None) -> Tensor: ...


def named(function: Made, name: str, summary: str) -> Made:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = summary
    return function


def unary(op: ops.Primitive, name: str, summary: str) -> Unary:
    """The public function of an elementwise op of one operand."""

    def function(x: Any, name: str | None = None) -> Tensor:
        return apply(op, as_tensor(x))

    return named(function, name, summary)


def binary(op: ops.Primitive, name: str, summary: str) -> Binary:
    """The public function of an elementwise op of two operands."""

    def function(x: Any, y: Any, name: str | None = None) -> Tensor:
        return apply(op, *unify(x, y))

    return named(function, name, summary)


add = binary(ops.add, "add", "`x + y`.")
subtract = binary(ops.subtract, "subtract", "`x - y`.")
multiply = binary(ops.multiply, "multiply", "`x * y`.")
floordiv = binary(ops.floor_divide, "floordiv", "`x // y`, rounded down.")
floormod = binary(ops.floor_mod, "floormod", "`x % y`, with the sign of `y`.")
power = binary(ops.power, "pow", "`x ** y`.")
maximum = binary(ops.maximum, "maximum", "The greater of `x` and `y`, or NaN if either is.")
minimum = binary(ops.minimum, "minimum", "The lesser of `x` and `y`, or NaN if either is.")
equal = binary(ops.equal, "equal", "`x == y`.")
not_equal = binary(ops.not_equal, "not_equal", "`x != y`.")
less = binary(ops.less, "less", "`x < y`.")
less_equal = binary(ops.less_equal, "less_equal", "`x <= y`.")
greater = binary(ops.greater, "greater", "`x > y`.")
greater_equal = binary(ops.greater_equal, "greater_equal", "`x >= y`.")
logical_and = binary(ops.logical_and, "logical_and", "`x & y` for bools.")
logical_or = binary(ops.logical_or, "logical_or", "`x | y` for bools.")
left_shift = binary(ops.left_shift, "left_shift", "`x << y`. A negative or long shift gives 0.")
right_shift = binary(ops.right_shift, "right_shift", "`x >> y`. A negative or long shift leaves only the sign.")
negative = unary(ops.negative, "negative", "`-x`.")
absolute = unary(ops.absolute, "abs", "`abs(x)`.")
logical_not = unary(ops.logical_not, "logical_not", "`~x` for bools.")


def divide(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x / y`. Integers of 32 bits or more give float64, and narrower ones float32."""
    x, y = unify(x, y)
    if x.dtype.is_integer or x.dtype.is_bool:
        dtype = dtypes.float64 if x.dtype.size >= 4 else dtypes.float32
        x, y = arrays.cast(x, dtype), arrays.cast(y, dtype)
    return apply(ops.divide, x, y)


def quotient_and_remainder(x: Any, y: Any) -> tuple[Tensor, Tensor]:
    return floordiv(x, y), floormod(x, y)


def _logical_or_bitwise(logical: ops.Primitive, bitwise: ops.Primitive) -> Callable[..., Tensor]:
    def function(*operands: Any) -> Tensor:
        tensors = unify(*operands)
        return apply(logical if tensors[0].dtype.is_bool else bitwise, *tensors)

    return function


either_and = _logical_or_bitwise(ops.logical_and, ops.bitwise_and)
either_or = _logical_or_bitwise(ops.logical_or, ops.bitwise_or)
either_xor = _logical_or_bitwise(ops.not_equal, ops.bitwise_xor)
either_not = _logical_or_bitwise(ops.logical_not, ops.invert)


def _comparison_operator(op: ops.Primitive) -> Callable[[Any, Any], Any]:
    def function(x: Any, y: Any) -> Any:
        try:
            dtype = result_dtype([x, y])
        except DTypeError:  # Such as a number and a string: Python then answers that they differ.
            return NotImplemented
        return apply(op, promoted(x, dtype), promoted(y, dtype))

    return function


equals_operator, differs_operator = _comparison_operator(ops.equal), _comparison_operator(ops.not_equal)


def matmul(a: Any, b: Any, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    """The matrix product over the last two axes. The others broadcast."""
    a, b = unify(a, b)
    for operand in (a, b):
        if operand._shape is not None and len(operand._shape) < 2:
            given = f"{shapes.describe(a._shape)} and {shapes.describe(b._shape)}"
            message = f"operands must have rank at least 2, but have shapes {given}; for a vector, use tf.linalg.matvec"
            raise shapes.ShapeError(message)._blame(ops.matmul.name)
    return apply(ops.matmul, a, b, transpose_a=bool(transpose_a), transpose_b=bool(transpose_b))
