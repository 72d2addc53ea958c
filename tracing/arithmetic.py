"""What Python's operators do to tensors. Operands broadcast, and are promoted to one dtype."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.devices import placement_active
from autograph.runtime.errors import DTypeError, OpError, ShapeError
from autograph.runtime.ops.primitive import QUIET
from autograph.tracing import arrays
from autograph.tracing.context import state
from autograph.tracing.dispatch import apply
from autograph.tracing.operands import as_tensor, plain_scalar, unify
from autograph.tracing.tensor import EagerTensor, Tensor, TensorLike


def _at_once(op: ops.Elementwise, *operands: np.ndarray) -> EagerTensor | None:
    """The short way through `apply`, for arrays of one dtype when no graph or tape is listening. Otherwise None."""
    kernel = op.kernels.get(operands[0].dtype)
    if kernel is None or state.graph is not None or state.tapes or placement_active:
        return None
    try:
        return EagerTensor(np.asarray(QUIET.copy().run(kernel[0], *operands), kernel[1]))
    except (ValueError, MemoryError, OpError):  # The long way will word the error.
        return None


def apply_unary(op: ops.Unary, x: Any) -> Tensor:
    """Apply an elementwise op to anything that converts to a tensor."""
    if type(x) is EagerTensor and (result := _at_once(op, x._array)) is not None:
        return result
    return apply(op, as_tensor(x))


def apply_binary(
    op: ops.Binary, x: Any, y: Any, general: Callable[[ops.Binary, Any, Any], Any] | None = None
) -> Tensor:
    """Apply an elementwise op to two operands, promoted to one dtype. `general(op, x, y)` replaces that promotion."""
    a = b = None
    if type(x) is EagerTensor:
        a = x._array
        b = y._array if type(y) is EagerTensor else plain_scalar(y, a.dtype)
    elif type(y) is EagerTensor:
        b = y._array
        a = plain_scalar(x, b.dtype)
    if a is not None and b is not None and a.dtype == b.dtype and (result := _at_once(op, a, b)) is not None:
        return result
    return apply(op, *unify(x, y)) if general is None else general(op, x, y)


def add(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x + y`."""
    return apply_binary(ops.add, x, y)


def subtract(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x - y`."""
    return apply_binary(ops.subtract, x, y)


def multiply(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x * y`."""
    return apply_binary(ops.multiply, x, y)


def floordiv(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x // y`, rounded down."""
    return apply_binary(ops.floor_divide, x, y)


def floormod(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x % y`, with the sign of `y`."""
    return apply_binary(ops.floor_mod, x, y)


def power(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x ** y`."""
    return apply_binary(ops.power, x, y)


def maximum(x: Any, y: Any, name: str | None = None) -> Tensor:
    """The greater of `x` and `y`, or NaN if either is."""
    return apply_binary(ops.maximum, x, y)


def minimum(x: Any, y: Any, name: str | None = None) -> Tensor:
    """The lesser of `x` and `y`, or NaN if either is."""
    return apply_binary(ops.minimum, x, y)


def equal(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x == y`."""
    return apply_binary(ops.equal, x, y)


def not_equal(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x != y`."""
    return apply_binary(ops.not_equal, x, y)


def less(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x < y`."""
    return apply_binary(ops.less, x, y)


def less_equal(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x <= y`."""
    return apply_binary(ops.less_equal, x, y)


def greater(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x > y`."""
    return apply_binary(ops.greater, x, y)


def greater_equal(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x >= y`."""
    return apply_binary(ops.greater_equal, x, y)


def logical_and(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x & y` for bools."""
    return apply_binary(ops.logical_and, x, y)


def logical_or(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x | y` for bools."""
    return apply_binary(ops.logical_or, x, y)


def left_shift(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x << y`. A negative or long shift gives 0."""
    return apply_binary(ops.left_shift, x, y)


def right_shift(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x >> y`. A negative or long shift leaves only the sign."""
    return apply_binary(ops.right_shift, x, y)


def negative(x: Any, name: str | None = None) -> Tensor:
    """`-x`."""
    return apply_unary(ops.negative, x)


def absolute(x: Any, name: str | None = None) -> Tensor:
    """`abs(x)`."""
    return apply_unary(ops.absolute, x)


def logical_not(x: Any, name: str | None = None) -> Tensor:
    """`~x` for bools."""
    return apply_unary(ops.logical_not, x)


def _apply_to_floats(op: ops.Binary, x: Any, y: Any) -> Tensor:
    x, y = unify(x, y)
    if x.dtype.is_integer or x.dtype.is_bool:
        dtype = dtypes.float64 if x.dtype.size >= 4 else dtypes.float32
        x, y = arrays.cast(x, dtype), arrays.cast(y, dtype)
    return apply(op, x, y)


def divide(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x / y`. Integers of 32 bits or more give float64, others float32."""
    return apply_binary(ops.divide, x, y, _apply_to_floats)


def round_to(x: TensorLike, ndigits: int) -> Tensor:
    """Python's `round`, element by element and in the tensor's own dtype."""
    if x.dtype.is_integer and ndigits >= 0:
        return x._as_tensor()
    scale, wide = 10.0 ** abs(ndigits), arrays.cast(x, dtypes.float64)
    rounded = apply(ops.rint, wide * scale) / scale if ndigits >= 0 else apply(ops.rint, wide / scale) * scale
    return arrays.cast(arrays.select(abs(rounded) < np.inf, rounded, wide), x.dtype)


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


def _apply_if_comparable(op: ops.Binary, x: Any, y: Any) -> Any:
    try:
        operands = unify(x, y)
    except DTypeError:  # Such as a number and a string: Python then answers that they differ.
        return NotImplemented
    return apply(op, *operands)


def equals_operator(x: Any, y: Any) -> Tensor:
    return apply_binary(ops.equal, x, y, _apply_if_comparable)


def differs_operator(x: Any, y: Any) -> Tensor:
    return apply_binary(ops.not_equal, x, y, _apply_if_comparable)


def matmul(a: Any, b: Any, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    """The matrix product over the last two axes. The others broadcast."""
    a, b = unify(a, b)
    for operand in (a, b):
        if operand._shape is not None and len(operand._shape) < 2:
            given = f"{shapes.describe(a._shape)} and {shapes.describe(b._shape)}"
            message = f"operands must have rank at least 2, but have shapes {given}; for a vector, use tf.linalg.matvec"
            raise ShapeError(message)._blame(ops.matmul.name)
    return apply(ops.matmul, a, b, transpose_a=bool(transpose_a), transpose_b=bool(transpose_b))
