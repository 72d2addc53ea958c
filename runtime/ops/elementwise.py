"""Ops that compute each element of the result from the same element of their broadcast operands."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograph.runtime import dtypes, errors, shapes
from autograph.runtime.dtypes import ALL, BOOLS, COMPLEX, FLOATS, INEXACT, INTEGERS, NUMBERS, REALS, DType
from autograph.runtime.errors import DTypeError, OpError
from autograph.runtime.graph import Node, Type, Value
from autograph.runtime.loops import formulas, scalar
from autograph.runtime.ops.primitive import Primitive, common_dtype


class InvalidOperand(NamedTuple):
    """The integers that an op refuses as its last operand."""

    applies: Callable[[Any], Any]  # To an array or to a scalar expression.
    error: Callable[[], OpError]


ZERO_DIVISOR = InvalidOperand(lambda divisor: (divisor <= 0) & (divisor >= 0), errors.zero_divisor)
NEGATIVE_POWER = InvalidOperand(lambda exponent: exponent < 0, errors.negative_power)


class Elementwise(Primitive):
    """An op that is defined on single elements: by `numpy` on arrays, and by `element` in the scalar language."""

    def __init__(
        self,
        name: str,
        saved_name: str,
        accepts: Sequence[DType],
        numpy: Callable[..., Any],
        element: Callable[..., scalar.Expression],
        result: Callable[[DType], DType] = lambda dtype: dtype,
        refuses: InvalidOperand | None = None,
    ) -> None:
        super().__init__(name, saved_name)
        self.accepts = accepts
        self.definition = numpy
        self.element = element  # The formula for one element.
        self.result = result
        self.refuses = refuses
        # For eager operands that share a dtype: what computes the result, and its dtype. NumPy checks the shapes.
        self.kernels = {
            dtype.dtype: (self.numpy if refuses and dtype.is_integer else numpy, result(dtype).dtype)
            for dtype in accepts
        }

    def infer(self, *inputs: Value, **attrs: Any) -> Type:
        return Type(self.result_dtype(*inputs, **attrs), shapes.broadcast(*[value.shape for value in inputs]))

    def result_dtype(self, *inputs: Any, **attrs: Any) -> DType:
        return self.result(common_dtype(inputs, self.accepts))

    def numpy(self, *arrays: np.ndarray, **attrs: Any) -> Any:
        if self.refuses and arrays[-1].dtype.kind in "iu" and self.refuses.applies(arrays[-1]).any():
            raise self.refuses.error()
        return self.definition(*arrays, **attrs)

    def can_fail(self, node: Node) -> bool:
        return self.may_refuse(node.inputs[-1]) or _may_not_broadcast(node)

    def may_refuse(self, last: Value) -> bool:
        """Whether the last operand may hold an integer that the op is not defined for."""
        if not (self.refuses and last.dtype.is_integer):
            return False
        if self.refuses is ZERO_DIVISOR:
            last = _in_place_of_zero(last) or last
        return last.constant is None or bool(self.refuses.applies(last.constant).any())


def _in_place_of_zero(value: Value) -> Value | None:
    """The `other` of `select(x == 0, other, x)`, which is 0 only where that is."""
    choice = value.producer
    if choice is None or choice.op is not select or (test := choice.inputs[0].producer) is None:
        return None
    if test.op is not equal or choice.inputs[2] not in test.inputs:
        return None
    zero = test.inputs[test.inputs[0] is choice.inputs[2]].constant
    return choice.inputs[1] if zero is not None and not zero.any() else None


def _may_not_broadcast(node: Node) -> bool:
    operands = [value for value in dict.fromkeys(node.inputs) if value.shape != ()]
    if any(value.shape is None for value in operands):
        return len(operands) > 1
    for axis in range(-len(node.output.shape or ()), 0):
        sizes = [value.shape[axis] for value in operands if value.shape and len(value.shape) >= -axis]
        if None in sizes and len(sizes) - sizes.count(1) > 1:
            return True
    return False


class Unary(Elementwise):
    """An elementwise op of one operand."""

    arity = 1


class Binary(Elementwise):
    """An elementwise op of two operands of one dtype."""

    arity = 2


class _Select(Elementwise):
    arity = 3

    def result_dtype(self, condition: Value, *choices: Value) -> DType:
        if not condition.dtype.is_bool:
            raise DTypeError(f"the condition must be bool, not {condition.dtype.name}")
        return common_dtype(choices)


class _Cast(Elementwise):
    arity = 1
    attributes = ("dtype",)

    def result_dtype(self, x: Value, *, dtype: DType) -> DType:
        if x.dtype not in self.accepts or dtype not in self.accepts:
            raise DTypeError(f"{x.dtype.name} cannot be cast to {dtype.name}")
        if self is bitcast and x.dtype.size != dtype.size:
            raise DTypeError(f"{x.dtype.name} and {dtype.name} differ in size")
        return dtype


def _cast(x: np.ndarray, dtype: DType) -> np.ndarray:
    if x.dtype.kind == "c" and not (dtype.is_complex or dtype.is_bool):
        x = x.real
    if x.dtype.kind != "f" or not dtype.is_integer:
        return x.astype(dtype.dtype)
    if np.abs(x).max(initial=0) < np.float64(-dtype.min):  # The usual case, which needs none of the passes below.
        return x.astype(dtype.dtype)
    # What C leaves undefined has one value on every back end: the nearest integer of the type, and 0 for NaN.
    wide = x.astype(np.float64) if x.dtype == np.float16 else x
    high, low = wide >= float(dtype.max + 1), wide <= float(dtype.min)
    inside = np.where(high | low | np.isnan(x), 0, x).astype(dtype.dtype)
    return np.where(high, dtype.as_numpy_dtype(dtype.max), np.where(low, dtype.as_numpy_dtype(dtype.min), inside))


def _power(x: np.ndarray, y: np.ndarray) -> Any:
    result = np.power(x, y)
    if x.dtype.kind == "f" and (y == 0.5).any():  # NumPy may take a square root, which differs at -0 and -inf.
        return np.where((y == 0.5) & ((x == 0) | np.isinf(x)), np.abs(x), result)
    return result


def _truncate_divide(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.trunc(x / y) if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y


def _extreme(pick: Callable[..., Any], signs: Callable[..., Any]) -> Callable[..., Any]:
    """IEEE 754's maximum or minimum, where -0 < +0. NumPy's choice between zeros depends on the processor."""

    def definition(x: np.ndarray, y: np.ndarray) -> Any:
        result = pick(x, y)
        if x.dtype.kind != "f" or np.count_nonzero(result) == result.size:
            return result
        return np.where((x == 0) & (y == 0), np.where(signs(np.signbit(x), np.signbit(y)), -0.0, 0.0), result)

    return definition


def _sigmoid(x: np.ndarray) -> np.ndarray:
    if x.dtype.kind == "c":
        return 1 / (1 + np.exp(-x))
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


def _log_gamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):  # A pole, or a result beyond float64.
        return math.inf


def _gamma(x: float) -> float:
    try:
        return math.gamma(x)
    except OverflowError:
        return math.copysign(math.inf, x)
    except ValueError:  # A pole. Only the one at zero has a sign.
        return math.copysign(math.inf, x) if x == 0 else math.nan


def _complex(real: np.ndarray, imaginary: np.ndarray) -> np.ndarray:
    result = np.empty(np.broadcast_shapes(real.shape, imaginary.shape), np.result_type(real, np.complex64))
    result.real, result.imag = real, imaginary  # Multiplying by 1j would turn an infinite part into NaN.
    return result


def _threefry(key: np.ndarray, counter: np.ndarray) -> np.ndarray:
    return formulas.threefry(key, counter, lambda x, dtype: np.asarray(x).astype(dtype.dtype))


def _maths(name: str, saved_name: str, numpy: Callable[..., Any], accepts: Sequence[DType] = INEXACT) -> Unary:
    """A function that each back end has in its maths library."""
    return Unary(name, saved_name, accepts, numpy, scalar.maths(name.lower()))


def _each(function: Callable[[float], float]) -> Callable[..., Any]:
    return np.frompyfunc(function, 1, 1)


def _comparison(name: str, saved_name: str, accepts: Sequence[DType], numpy: Any, element: Any) -> Binary:
    return Binary(name, saved_name, accepts, numpy, element, result=lambda _: dtypes.bool)


def _real_dtype(dtype: DType) -> DType:
    return dtype.real_dtype


def _complex_dtype(dtype: DType) -> DType:
    return COMPLEX[dtype is dtypes.float64]


identity = Unary("Identity", "identity", ALL, lambda x: x, lambda x: x)
stop_gradient = Unary("StopGradient", "stop_gradient", ALL, lambda x: x, lambda x: x)
# What `np.empty` is filled with. It is 0, but compiled code may leave memory as it finds it.
unspecified = Unary("Unspecified", "unspecified", BOOLS + NUMBERS, np.zeros_like, lambda x: scalar.unspecified(x.dtype))
cast = _Cast("Cast", "cast", BOOLS + NUMBERS, _cast, scalar.cast)
bitcast = _Cast("Bitcast", "bitcast", NUMBERS, lambda x, dtype: x.view(dtype.dtype), scalar.bitcast)
select = _Select("SelectV2", "select", ALL, np.where, scalar.select)

add = Binary("AddV2", "add", NUMBERS + (dtypes.string,), np.add, operator.add)
subtract = Binary("Sub", "subtract", NUMBERS, np.subtract, operator.sub)
multiply = Binary("Mul", "multiply", NUMBERS, np.multiply, operator.mul)
divide = Binary("RealDiv", "divide", INEXACT, np.divide, operator.truediv)
floor_divide = Binary("FloorDiv", "floor_divide", REALS, np.floor_divide, formulas.floor_divide, refuses=ZERO_DIVISOR)
floor_mod = Binary("FloorMod", "floor_mod", REALS, np.remainder, formulas.floor_mod, refuses=ZERO_DIVISOR)
truncate_divide = Binary(
    "TruncateDiv", "truncate_divide", REALS, _truncate_divide, formulas.truncate_divide, refuses=ZERO_DIVISOR
)
truncate_mod = Binary("TruncateMod", "truncate_mod", REALS, np.fmod, formulas.truncate_mod, refuses=ZERO_DIVISOR)
power = Binary("Pow", "power", NUMBERS, _power, formulas.power, refuses=NEGATIVE_POWER)
maximum = Binary("Maximum", "maximum", REALS, _extreme(np.maximum, np.logical_and), scalar.maximum)
minimum = Binary("Minimum", "minimum", REALS, _extreme(np.minimum, np.logical_or), scalar.minimum)
next_after = Binary("NextAfter", "nextafter", FLOATS[1:], np.nextafter, formulas.next_after)
negative = Unary("Neg", "negative", NUMBERS, np.negative, operator.neg)
absolute = Unary("Abs", "abs", NUMBERS, np.abs, abs, result=_real_dtype)
sign = Unary("Sign", "sign", NUMBERS, np.sign, formulas.sign)

floor = _maths("Floor", "floor", np.floor, FLOATS)
ceil = _maths("Ceil", "ceil", np.ceil, FLOATS)
rint = _maths("Rint", "rint", np.rint, FLOATS)
sqrt = _maths("Sqrt", "sqrt", np.sqrt)
rsqrt = _maths("Rsqrt", "rsqrt", lambda x: 1 / np.sqrt(x))
reciprocal = Unary("Reciprocal", "reciprocal", INEXACT, lambda x: 1 / x, lambda x: 1 / x)  # For its gradient.
exp = _maths("Exp", "exp", np.exp)
expm1 = _maths("Expm1", "expm1", np.expm1)
log = _maths("Log", "log", np.log)
log1p = _maths("Log1p", "log1p", np.log1p)
log2 = _maths("Log2", "log2", np.log2, FLOATS)
log10 = _maths("Log10", "log10", np.log10, FLOATS)
sigmoid = _maths("Sigmoid", "sigmoid", _sigmoid)
sin = _maths("Sin", "sin", np.sin)
cos = _maths("Cos", "cos", np.cos)
tan = _maths("Tan", "tan", np.tan)
asin = _maths("Asin", "asin", np.arcsin)
acos = _maths("Acos", "acos", np.arccos)
atan = _maths("Atan", "atan", np.arctan)
atan2 = Binary("Atan2", "atan2", FLOATS, np.arctan2, scalar.maths("atan2"))
sinh = _maths("Sinh", "sinh", np.sinh)
cosh = _maths("Cosh", "cosh", np.cosh)
tanh = _maths("Tanh", "tanh", np.tanh)
asinh = _maths("Asinh", "asinh", np.arcsinh)
acosh = _maths("Acosh", "acosh", np.arccosh)
atanh = _maths("Atanh", "atanh", np.arctanh)
erf = _maths("Erf", "erf", _each(math.erf), FLOATS)
erfc = _maths("Erfc", "erfc", _each(math.erfc), FLOATS)
lgamma = _maths("Lgamma", "lgamma", _each(_log_gamma), FLOATS)
gamma = Unary("Gamma", "gamma", FLOATS, _each(_gamma), scalar.maths("tgamma"))

equal = _comparison("Equal", "equal", ALL, np.equal, scalar.equal)
not_equal = _comparison("NotEqual", "not_equal", ALL, np.not_equal, scalar.not_equal)
less = _comparison("Less", "less", BOOLS + REALS, np.less, operator.lt)
less_equal = _comparison("LessEqual", "less_equal", BOOLS + REALS, np.less_equal, operator.le)
greater = _comparison("Greater", "greater", BOOLS + REALS, np.greater, operator.gt)
greater_equal = _comparison("GreaterEqual", "greater_equal", BOOLS + REALS, np.greater_equal, operator.ge)

logical_and = Binary("LogicalAnd", "logical_and", BOOLS, np.logical_and, operator.and_)
logical_or = Binary("LogicalOr", "logical_or", BOOLS, np.logical_or, operator.or_)
logical_not = Unary("LogicalNot", "logical_not", BOOLS, np.logical_not, operator.invert)
bitwise_and = Binary("BitwiseAnd", "bitwise_and", INTEGERS, np.bitwise_and, operator.and_)
bitwise_or = Binary("BitwiseOr", "bitwise_or", INTEGERS, np.bitwise_or, operator.or_)
bitwise_xor = Binary("BitwiseXor", "bitwise_xor", INTEGERS, np.bitwise_xor, operator.xor)
invert = Unary("Invert", "invert", INTEGERS, np.invert, operator.invert)
left_shift = Binary("LeftShift", "left_shift", INTEGERS, np.left_shift, formulas.left_shift)
right_shift = Binary("RightShift", "right_shift", INTEGERS, np.right_shift, formulas.right_shift)

real = Unary("Real", "real", COMPLEX, np.real, scalar.real, result=_real_dtype)
imaginary = Unary("Imag", "imag", COMPLEX, np.imag, scalar.imaginary, result=_real_dtype)
conjugate = Unary("Conj", "conj", COMPLEX, np.conj, scalar.conjugate)
make_complex = Binary("Complex", "complex", FLOATS[1:], _complex, scalar.from_parts, result=_complex_dtype)

# 64 random bits for a key and a counter: the source of every random number.
threefry = Binary("Threefry", "threefry", (dtypes.uint64,), _threefry, formulas.threefry)
