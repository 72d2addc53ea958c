"""Python's arithmetic on weak scalars, with the exceptions that it raises. Importing this module installs it."""

from __future__ import annotations

import dis
import functools
import math
import numbers
import operator
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from autograph.runtime import dtypes, ops
from autograph.tracing import arrays
from autograph.tracing.context import state
from autograph.tracing.dispatch import apply, from_array
from autograph.tracing.errors import UnstageableError, explain, unmissable
from autograph.tracing.extensions import method_of
from autograph.tracing.methods import OPERATORS
from autograph.tracing.staging import complex_scalars
from autograph.tracing.staging.aliases import require_unshared
from autograph.tracing.staging.alternatives import OneOf
from autograph.tracing.staging.failures import check
from autograph.tracing.staging.sequences import repeated
from autograph.tracing.staging.sharing import unreachable_write
from autograph.tracing.staging.text import field
from autograph.tracing.tensor import GraphTensor, Tensor, TensorLike
from autograph.tracing.weak import (
    A_WEAK_INT,
    COMPLEX_POWER,
    DTYPES,
    NEGATIVE_POWER,
    WIDEST,
    WeakScalar,
    bits_of,
    is_number,
    note_constant,
    python_type,
    require_room,
    weak,
)

_EXACT_BITS = 53  # Up to here, every int is a float.
_COUNTING_STEP_BITS = 20  # Counting in such steps would take months to overflow.
_LARGEST_PRODUCT = 2.0**WIDEST * (1 - 2.0**-50)  # Below it, rounding the factors to floats cannot hide an overflow.


@method_of(WeakScalar)
def __neg__(self: WeakScalar) -> Any:
    kind = python_type(self)
    return weak(apply(ops.negative, _wide(self, kind))) if kind in (float, complex) else _subtract(0, self)


@method_of(WeakScalar)
def __pos__(self: WeakScalar) -> Any:
    return weak(_wide(self, int), 1) if python_type(self) is bool else self


@method_of(WeakScalar)
def __abs__(self: WeakScalar) -> Any:
    if python_type(self) is complex:
        return complex_scalars.absolute(self)
    return weak(apply(ops.absolute, _wide(self, _common(self, 0))), self._bits + 1)


@method_of(WeakScalar)
def __invert__(self: WeakScalar) -> Any:
    return weak(apply(ops.invert, _wide(+self, python_type(+self))), self._bits)


@method_of(WeakScalar)
def __str__(self: WeakScalar) -> str:
    return repr(self) if self._if_in_sight() is None else field(str, (self,))


@method_of(WeakScalar)
def _count(self: WeakScalar, bits: Callable[[Tensor, Tensor], Tensor]) -> WeakScalar:
    if python_type(self) in (float, complex):
        raise AttributeError(f"a {python_type(self).__name__} has no bits to count")
    found = bits(_wide(abs(self), int), from_array(np.arange(WIDEST)))
    return weak(arrays.reduce(ops.reduce_sum, arrays.cast(found, dtypes.int64)), 7)


def _common(x: Any, y: Any) -> type:
    return float if float in (python_type(x), python_type(y)) else int


def _wide(number: Any, kind: type) -> Tensor:
    dtype = DTYPES[kind]
    if isinstance(number, WeakScalar):
        return number._as_dtype(dtype)
    if kind is int and not -(2**WIDEST) <= number < 2**WIDEST:
        if state.numpy:
            summary, fix = f"{number} meets an int that only the run knows.", "use np.uint64, or a float."
            raise unmissable(UnstageableError(explain(summary, "Compiled ints have 64 bits and a sign.", fix)))
        raise OverflowError(f"{A_WEAK_INT} does not fit in int64; use a float")
    if kind is int:
        note_constant(number)
    return from_array(np.array(number, dtype.dtype))


def _apply(op: ops.Primitive, x: Any, y: Any, bits: Callable[[int, int], int], kind: type | None = None) -> WeakScalar:
    kind = kind or _common(x, y)
    return weak(apply(op, _wide(x, kind), _wide(y, kind)), bits(bits_of(x), bits_of(y)) if kind is int else None)


def _sum(op: ops.Primitive, x: Any, y: Any) -> WeakScalar:
    result = _apply(op, x, y, lambda a, b: max(a, b) + 1)
    if python_type(result) is int:
        smaller, larger = sorted((bits_of(x), bits_of(y)))
        if larger >= WIDEST and (smaller > _COUNTING_STEP_BITS or (state.numpy and state.numpy.has_huge_ints)):
            a, b, total = _wide(x, int), _wide(y, int), _wide(result, int)
            require_room((total < a if op is ops.add else total > a) == (b < 0), dtypes.int64)
    return result


_add, _subtract = functools.partial(_sum, ops.add), functools.partial(_sum, ops.subtract)


def _multiply(x: Any, y: Any) -> WeakScalar:
    if _common(x, y) is int and bits_of(x) + bits_of(y) >= WIDEST:
        factor, other = (x, y) if isinstance(y, WeakScalar) else (y, x)
        if isinstance(factor, WeakScalar):
            require_room(abs(_wide(x, float) * _wide(y, float)) < _LARGEST_PRODUCT, dtypes.int64)
        elif factor:
            wide, most = _wide(other, int), dtypes.int64.max // abs(factor)
            require_room((wide >= -most) & (wide <= most), dtypes.int64)
    return _apply(ops.multiply, x, y, lambda a, b: a + b + 1)


def _divide(x: Any, y: Any) -> WeakScalar:
    check(y != 0, ZeroDivisionError("float division by zero" if _common(x, y) is float else "division by zero"))
    return _apply(ops.divide, x, y, max, float)


def _floor_divide(x: Any, y: Any) -> WeakScalar:
    message = "float floor division by zero" if _common(x, y) is float else "integer division or modulo by zero"
    check(y != 0, ZeroDivisionError(message))
    return _apply(ops.floor_divide, x, y, lambda a, b: a + (isinstance(y, WeakScalar) or y < 0))


def _is_negative(number: Any) -> bool:
    """Whether an exponent is below zero, or is written as if it were, as in `2 ** -step`."""
    if not isinstance(number, WeakScalar):
        return bool(number < 0)
    producer = number._value.producer
    return producer is not None and producer.op is ops.subtract and producer.inputs[0].constant == 0


def _modulo(x: Any, y: Any) -> WeakScalar:
    check(y != 0, ZeroDivisionError("float modulo by zero" if _common(x, y) is float else "integer modulo by zero"))
    return _apply(ops.floor_mod, x, y, lambda a, b: b)


def _power(x: Any, y: Any) -> WeakScalar:
    if _common(x, y) is int and not _is_negative(y):
        check(y >= 0, ValueError(NEGATIVE_POWER))
        require_room(abs(_wide(x, float) ** _wide(y, float)) < _LARGEST_PRODUCT, dtypes.int64)
        return _apply(ops.power, x, y, lambda a, b: WIDEST)
    for holds, otherwise, error in [
        (y >= 0, lambda: x != 0, ZeroDivisionError("0.0 cannot be raised to a negative power")),
        (
            python_type(y) is not float or y % 1 == 0,
            lambda: (x < 0) ^ True,
            ValueError(COMPLEX_POWER),
        ),
    ]:
        if holds is not True:
            check(holds | otherwise(), error)
    result = _apply(ops.power, x, y, max, float)
    if state.numpy:
        is_excused = (abs(x) == math.inf) | (abs(y) == math.inf)
        check((abs(result) != math.inf) | is_excused, OverflowError(34, "Numerical result out of range"))
    return result


def _bitwise(logical: ops.Primitive, bitwise: ops.Primitive) -> Callable[[Any, Any], Any]:
    def function(x: Any, y: Any) -> Any:
        if _common(x, y) is float:
            return NotImplemented
        return (
            _apply(logical, x, y, max, bool) if python_type(x) is python_type(y) is bool else _apply(bitwise, x, y, max)
        )

    return function


def _shift(op: ops.Primitive, x: Any, y: Any) -> Any:
    if _common(x, y) is float:
        return NotImplemented
    check(y >= 0, ValueError("negative shift count"))
    growth = 0 if op is ops.right_shift else WIDEST + 1 if isinstance(y, WeakScalar) else y
    result = _apply(op, x, y, lambda a, b: a + growth)
    if bits_of(x) + growth > WIDEST:
        require_room(_wide(result, int) >> _wide(y, int) == _wide(x, int), dtypes.int64)
    return result


def _comparison(op: ops.Primitive) -> Callable[[Any, Any], Any]:
    def function(x: Any, y: Any) -> WeakScalar:
        kind = float if _common(x, y) is float or max(bits_of(x), bits_of(y)) > WIDEST else int
        if kind is int or not (_may_be_rounded(x, y) or _may_be_rounded(y, x)):
            return weak(apply(op, _wide(x, kind), _wide(y, kind)))
        # Python compares exactly. Rounding keeps the order, so only a tie needs what was rounded off.
        (first, its_rest), (second, rest) = _rounded(x), _rounded(y)
        return weak(arrays.select(first == second, apply(op, its_rest, rest), apply(op, first, second)))

    return function


def _may_be_rounded(number: Any, other: Any) -> bool:
    """Whether making a float of an int could change how it compares with another number."""
    is_near = isinstance(other, WeakScalar) or abs(other) >= 2**_EXACT_BITS
    return python_type(number) is int and bits_of(number) > _EXACT_BITS and is_near


def _rounded(number: Any) -> tuple[Tensor, Tensor]:
    """The nearest float, and an int for how far the number lies above it."""
    if python_type(number) is not int:
        return _wide(number, float), _wide(0, int)
    if not isinstance(number, WeakScalar):
        nearest = float(max(-sys.float_info.max, min(number, sys.float_info.max)))
        return _wide(nearest, float), _wide(max(-(2**62), min(number - int(nearest), 2**62)), int)
    near = _wide(number, float)
    is_past_the_end = apply(ops.cast, near >= 2.0**WIDEST, dtype=dtypes.int64)  # There the cast below gives 1 less.
    return near, _wide(number, int) - apply(ops.cast, near, dtype=dtypes.int64) - is_past_the_end


def _plain(number: Any) -> int | float | None:
    """The int or float that equals a number of another type, such as a Fraction, if there is one."""
    rounded = float(number)
    return next((each for each in (int(number) if rounded.is_integer() else None, rounded) if each == number), None)


def is_augmented(frame: FrameType) -> bool:
    """Whether a frame is running `+=` or the like. NumPy hands that to a tensor just as it does `+`."""
    running = _running(frame)
    return running is not None and running.opname == "BINARY_OP" and running.argrepr.endswith("=")


def is_operator(frame: FrameType) -> bool:
    """Whether a frame is running an operator of two operands, and not a call."""
    return (running := _running(frame)) is not None and running.opname in ("BINARY_OP", "COMPARE_OP")


def _running(frame: FrameType) -> dis.Instruction | None:
    return next((each for each in dis.get_instructions(frame.f_code) if each.offset == frame.f_lasti), None)


def _method(name: str, function: Callable[[Any, Any], Any], reflected: bool) -> Callable[[WeakScalar, Any], Any]:
    inherited = OPERATORS[name]
    compares = not hasattr(int, f"__r{name[2:]}") and not reflected
    of_complex = complex_scalars.BINARY.get(name[2 + reflected : -2], lambda x, y: NotImplemented)

    def method(self: WeakScalar, other: Any, modulus: Any = None) -> Any:
        if modulus is not None:
            self._refuse("pow() with a modulus")
        if state.numpy and isinstance(other, (np.number, np.bool_, np.ndarray)):
            if reflected and isinstance(other, np.ndarray) and is_augmented(sys._getframe(1)):
                raise unreachable_write()
            return state.numpy.operate(name[2 + reflected : -2], *((other, self) if reflected else (self, other)))
        if hasattr(type(other), "_abstract") or type(other) is OneOf:  # NumPy's rules win, and so do each choice's.
            return NotImplemented
        if is_number(other):
            chosen = of_complex if complex in (python_type(self), python_type(other)) else function
            return chosen(other, self) if reflected else chosen(self, other)
        if reflected and isinstance(other, np.ndarray) and is_augmented(sys._getframe(1)):
            require_unshared(other)
        if compares and isinstance(other, np.integer) and not self.dtype.is_complex:
            return function(self, int(other))._as_tensor()  # NumPy compares exactly, however narrow its own number is.
        if isinstance(other, numbers.Number) and not isinstance(other, np.generic):
            if compares and (plain := _plain(other)) is not None:
                return method(self, plain)
            if name not in ("__eq__", "__ne__"):
                self._refuse(f"arithmetic with a {type(other).__name__}")
            return NotImplemented
        if isinstance(other, (list, tuple, str, bytes)):
            if function is not _multiply:
                return NotImplemented
            return repeated(other, self)
        if compares and self.dtype.is_integer and isinstance(other, TensorLike) and other.dtype in dtypes.SIGNED:
            return inherited(GraphTensor(self._value), other)  # Widening the tensor needs no check.
        return inherited(self, other)

    return method


_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "add": _add,
    "sub": _subtract,
    "mul": _multiply,
    "truediv": _divide,
    "floordiv": _floor_divide,
    "mod": _modulo,
    "divmod": lambda x, y: (operator.floordiv(x, y), operator.mod(x, y)),
    "pow": _power,
    "and": _bitwise(ops.logical_and, ops.bitwise_and),
    "or": _bitwise(ops.logical_or, ops.bitwise_or),
    "xor": _bitwise(ops.not_equal, ops.bitwise_xor),
    "lshift": functools.partial(_shift, ops.left_shift),
    "rshift": functools.partial(_shift, ops.right_shift),
}
_COMPARISONS = {
    **{"lt": ops.less, "le": ops.less_equal, "gt": ops.greater, "ge": ops.greater_equal},
    **{"eq": ops.equal, "ne": ops.not_equal},
}
for _name, _function in _BINARY.items():
    setattr(WeakScalar, f"__{_name}__", _method(f"__{_name}__", _function, False))
    setattr(WeakScalar, f"__r{_name}__", _method(f"__r{_name}__", _function, True))
for _name, _op in _COMPARISONS.items():
    setattr(WeakScalar, f"__{_name}__", _method(f"__{_name}__", _comparison(_op), False))
