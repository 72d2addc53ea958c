"""What Python's operators do to tensors. Operands broadcast, and are promoted to one dtype."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.devices import placement_active
from autograph.runtime.errors import DTypeError, OpError, ShapeError
from autograph.runtime.ops.primitive import QUIET
from autograph.tracing import arrays
from autograph.tracing.context import state
from autograph.tracing.dispatch import apply
from autograph.tracing.docstrings import adopt_docstrings
from autograph.tracing.operands import as_tensor, plain_scalar, unify
from autograph.tracing.tensor import EagerTensor, Tensor, TensorLike


class Unary(Protocol):
    def __call__(self, x: Any, name: str | None = None) -> Tensor: ...


class Binary(Protocol):
    def __call__(self, x: Any, y: Any, name: str | None = None) -> Tensor: ...


def _at_once(op: ops.Elementwise, *operands: np.ndarray) -> EagerTensor | None:
    """The short way through `apply`, for arrays of one dtype when no graph or tape is listening. Otherwise None."""
    kernel = op.kernels.get(operands[0].dtype)
    if kernel is None or state.graph is not None or state.tapes or placement_active:
        return None
    try:
        return EagerTensor(np.asarray(QUIET.copy().run(kernel[0], *operands), kernel[1]))
    except (ValueError, MemoryError, OpError):  # The long way will word the error.
        return None


def unary(op: ops.Elementwise) -> Unary:
    """The public function of an elementwise op of one operand."""

    def function(x: Any, name: str | None = None) -> Tensor:
        if type(x) is EagerTensor and (result := _at_once(op, x._array)) is not None:
            return result
        return apply(op, as_tensor(x))

    return function


def binary(op: ops.Elementwise, general: Callable[[Any, Any], Any] | None = None) -> Binary:
    """The public function of an elementwise op of two operands. `general` replaces the usual promotion."""

    def function(x: Any, y: Any, name: str | None = None) -> Tensor:
        a = b = None
        if type(x) is EagerTensor:
            a = x._array
            b = y._array if type(y) is EagerTensor else plain_scalar(y, a.dtype)
        elif type(y) is EagerTensor:
            b = y._array
            a = plain_scalar(x, b.dtype)
        if a is not None and b is not None and a.dtype == b.dtype and (result := _at_once(op, a, b)) is not None:
            return result
        return apply(op, *unify(x, y)) if general is None else general(x, y)

    return function


add = binary(ops.add)
"""`x + y`."""
subtract = binary(ops.subtract)
"""`x - y`."""
multiply = binary(ops.multiply)
"""`x * y`."""
floordiv = binary(ops.floor_divide)
"""`x // y`, rounded down."""
floormod = binary(ops.floor_mod)
"""`x % y`, with the sign of `y`."""
power = binary(ops.power)
"""`x ** y`."""
maximum = binary(ops.maximum)
"""The greater of `x` and `y`, or NaN if either is."""
minimum = binary(ops.minimum)
"""The lesser of `x` and `y`, or NaN if either is."""
equal = binary(ops.equal)
"""`x == y`."""
not_equal = binary(ops.not_equal)
"""`x != y`."""
less = binary(ops.less)
"""`x < y`."""
less_equal = binary(ops.less_equal)
"""`x <= y`."""
greater = binary(ops.greater)
"""`x > y`."""
greater_equal = binary(ops.greater_equal)
"""`x >= y`."""
logical_and = binary(ops.logical_and)
"""`x & y` for bools."""
logical_or = binary(ops.logical_or)
"""`x | y` for bools."""
left_shift = binary(ops.left_shift)
"""`x << y`. A negative or long shift gives 0."""
right_shift = binary(ops.right_shift)
"""`x >> y`. A negative or long shift leaves only the sign."""
negative = unary(ops.negative)
"""`-x`."""
absolute = unary(ops.absolute)
"""`abs(x)`."""
logical_not = unary(ops.logical_not)
"""`~x` for bools."""


def _divide(x: Any, y: Any) -> Tensor:
    x, y = unify(x, y)
    if x.dtype.is_integer or x.dtype.is_bool:
        dtype = dtypes.float64 if x.dtype.size >= 4 else dtypes.float32
        x, y = arrays.cast(x, dtype), arrays.cast(y, dtype)
    return apply(ops.divide, x, y)


divide = binary(ops.divide, _divide)
"""`x / y`. Integers of 32 bits or more give float64, others float32."""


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


def _comparison_operator(op: ops.Elementwise) -> Binary:
    def general(x: Any, y: Any) -> Any:
        try:
            operands = unify(x, y)
        except DTypeError:  # Such as a number and a string: Python then answers that they differ.
            return NotImplemented
        return apply(op, *operands)

    return binary(op, general)


equals_operator, differs_operator = _comparison_operator(ops.equal), _comparison_operator(ops.not_equal)


def matmul(a: Any, b: Any, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    """The matrix product over the last two axes. The others broadcast."""
    a, b = unify(a, b)
    for operand in (a, b):
        if operand._shape is not None and len(operand._shape) < 2:
            given = f"{shapes.describe(a._shape)} and {shapes.describe(b._shape)}"
            message = f"operands must have rank at least 2, but have shapes {given}; for a vector, use tf.linalg.matvec"
            raise ShapeError(message)._blame(ops.matmul.name)
    return apply(ops.matmul, a, b, transpose_a=bool(transpose_a), transpose_b=bool(transpose_b))


adopt_docstrings(__name__)
