"""The ufuncs of arithmetic, comparison and logic."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from autograph.numpy.elementwise import Function, calling, on_parts, parts, primitive, resolve, ufunc, with_formula
from autograph.numpy.errors import require
from autograph.numpy.operands import cast, constant, filled_like, kind_of, literal, operand, tensor
from autograph.numpy.registry import implements
from autograph.runtime import dtypes, ops
from autograph.tracing import arrays, regions
from autograph.tracing.arrays import select
from autograph.tracing.dispatch import apply
from autograph.tracing.tensor import Tensor
from autograph.tracing.weak import WeakScalar


def _itself(x: Tensor) -> Tensor:
    return x


_WHOLE: dict[str, Any] = dict.fromkeys("biu", _itself)

add = primitive(np.add, ops.add, b=ops.logical_or)
subtract = primitive(np.subtract, ops.subtract)
multiply = primitive(np.multiply, ops.multiply, b=ops.logical_and)
divide = primitive(np.divide, ops.divide)
negative = primitive(np.negative, ops.negative)
positive = ufunc(np.positive)(_itself)
absolute = primitive(np.absolute, ops.absolute, b=_itself, u=_itself)
fabs = primitive(np.fabs, ops.absolute)
sign = primitive(np.sign, ops.sign)
conjugate = primitive(np.conjugate, ops.conjugate, f=_itself, **_WHOLE)
square = ufunc(np.square)(lambda x: apply(ops.multiply, x, x))
sqrt = primitive(np.sqrt, ops.sqrt)
floor = primitive(np.floor, ops.floor, **_WHOLE)
ceil = primitive(np.ceil, ops.ceil, **_WHOLE)
rint = ufunc(np.rint)(lambda x: on_parts(calling(ops.rint), x))

logical_not = ufunc(np.logical_not)(lambda x: apply(ops.logical_not, cast(x, dtypes.bool)))
bitwise_and = primitive(np.bitwise_and, ops.bitwise_and, b=ops.logical_and)
bitwise_or = primitive(np.bitwise_or, ops.bitwise_or, b=ops.logical_or)
bitwise_xor = primitive(np.bitwise_xor, ops.bitwise_xor, b=ops.not_equal)
invert = primitive(np.invert, ops.invert, b=ops.logical_not)
left_shift = primitive(np.left_shift, ops.left_shift)
right_shift = primitive(np.right_shift, ops.right_shift)


def _logical(original: np.ufunc, op: ops.Primitive) -> Function:
    return ufunc(original)(lambda x, y: apply(op, cast(x, dtypes.bool), cast(y, dtypes.bool)))


logical_and = _logical(np.logical_and, ops.logical_and)
logical_or = _logical(np.logical_or, ops.logical_or)
logical_xor = _logical(np.logical_xor, ops.not_equal)


@ufunc(np.trunc)
def trunc(x: Tensor) -> Tensor:
    return select(x < 0, ceil(x), floor(x)) if x.dtype.is_floating else x


@ufunc(np.reciprocal)
def reciprocal(x: Tensor) -> Tensor:
    if x.dtype.is_unsigned:
        return x == 1
    return apply(ops.reciprocal, cast(x, dtypes.float64) if x.dtype.is_integer else x)


@ufunc(np.bitwise_count)
def bitwise_count(x: Tensor) -> Tensor:
    """Add the bits in pairs, then in fours, then in bytes. A multiplication adds the bytes."""
    unsigned = dtypes.as_dtype(f"uint{8 * x.dtype.size}")
    bits, every = cast(x if x.dtype.is_unsigned else abs(x), unsigned), unsigned.max
    bits -= (bits >> 1) & (every // 3)
    bits = (bits & (every // 5)) + ((bits >> 2) & (every // 5))
    return (((bits + (bits >> 4)) & (every // 17)) * (every // 255)) >> (8 * x.dtype.size - 8)


# Division. NumPy gives 0 where an integer divisor is 0.


def _nonzero(divisor: Tensor) -> Tensor:
    """The divisor, with 1 for each integer 0. It is the same tensor if there can be none."""
    if not divisor.dtype.is_integer or ((known := literal(divisor)) is not None and known.all()):
        return divisor
    return select(divisor == 0, 1, divisor)


@ufunc(np.floor_divide)
def floor_divide(x: Tensor, y: Tensor) -> Tensor:
    divisor = _nonzero(y)
    quotient = apply(ops.floor_divide, x, divisor)
    return quotient if divisor is y else select(y == 0, 0, quotient)


remainder = ufunc(np.remainder)(lambda x, y: apply(ops.floor_mod, x, _nonzero(y)))
fmod = ufunc(np.fmod)(lambda x, y: apply(ops.truncate_mod, x, _nonzero(y)))
divmod = ufunc(np.divmod)(lambda x, y: (floor_divide(x, y), remainder(x, y)))


@ufunc(np.gcd)
def gcd(x: Tensor, y: Tensor) -> Tensor:
    """Euclid's algorithm on every pair at once. Unsigned, even the least integer has a magnitude."""
    unsigned, zero = dtypes.as_dtype(f"uint{8 * x.dtype.size}"), x & y & 0
    first, second = (cast(absolute(each) | zero, unsigned) for each in (x, y))
    return regions.iterate(
        lambda a, b: arrays.reduce(ops.reduce_any, b != 0),
        lambda a, b: (select(b == 0, a, b), remainder(a, b)),
        first,
        second,
    )[0]


@ufunc(np.lcm)
def lcm(x: Tensor, y: Tensor) -> Tensor:
    unsigned = dtypes.as_dtype(f"uint{8 * x.dtype.size}")
    a, b, common = (cast(each, unsigned) for each in (absolute(x), absolute(y), gcd(x, y)))
    return floor_divide(a, common) * b


# Powers.


def _raised(x: Tensor, y: Tensor) -> Tensor:
    """The primitive takes a step for each bit of an integer's type. A loop stops at the exponent's highest bit."""
    if not x.dtype.is_integer or literal(y) is not None:
        return apply(ops.power, x, y)
    is_defined = arrays.reduce(ops.reduce_all, y >= 0) | (arrays.size(x) == 0)
    require(is_defined, ValueError, "Integers to negative integer powers are not allowed.")
    if (base := literal(x)) is not None and base.shape == () and base == 2:
        return constant(1, x.dtype) << y
    return regions.iterate(
        lambda total, base, left: arrays.reduce(ops.reduce_any, left > 0),
        lambda total, base, left: (select(left & 1 == 1, total * base, total), base * base, left >> 1),
        (x & y & 0) + 1,
        x,
        y,
    )[0]


_power = with_formula(np.power, _raised)
float_power = primitive(np.float_power, ops.power)


@implements(np.power)
def power(x1: Any, x2: Any, /, *, dtype: Any = None, casting: str = "same_kind") -> Tensor:
    if type(x2) is float and x2 == 0.5:  # NumPy takes the root, which differs from `pow` at -0 and at minus infinity.
        (x1, _), _ = resolve(np.power, (x1, x2), dtype, casting)
        if x1.dtype in (dtypes.float32, dtypes.float64):
            return sqrt(x1)
    return _power(x1, x2, dtype=dtype, casting=casting)


def power_operator(x: Any, y: Any) -> Tensor:
    """`x ** y`. An array has short cuts that a scalar lacks."""
    x = operand(x)
    if not (isinstance(x, Tensor) and x._shape):
        return _power(x, y)
    short_cut = _SHORT_CUTS.get((type(y), y)) if type(y) in (int, float) else None
    return short_cut(x) if short_cut is square or (short_cut and x.dtype in dtypes.INEXACT) else power(x, y)


_SHORT_CUTS: dict[tuple[type, float], Function] = {(int, 2): square, (int, -1): reciprocal, (float, 0.5): sqrt}


# Tests of floats.


def _test_of_floats(original: np.ufunc, test: Function, of_parts: Function, otherwise: bool) -> Function:
    def formula(x: Tensor) -> Tensor:
        if x.dtype.is_complex:
            return of_parts(*map(test, parts(x)))
        return test(x) if x.dtype.is_floating else filled_like(x, otherwise, dtypes.bool)

    return ufunc(original)(formula)


isnan = _test_of_floats(np.isnan, lambda x: apply(ops.not_equal, x, x), operator.or_, False)
isinf = _test_of_floats(np.isinf, lambda x: abs(x) == np.inf, operator.or_, False)
isfinite = _test_of_floats(np.isfinite, lambda x: abs(x) < np.inf, operator.and_, True)


# Comparisons. Integers are compared exactly, whatever their types.


def _comparison(original: np.ufunc, op: ops.Primitive, in_python: Function) -> Function:
    def formula(x: Tensor, y: Tensor) -> Tensor:
        if x.dtype is not y.dtype:  # One is uint64, and the other int64.
            is_negative = (y if x.dtype.is_unsigned else x) < 0
            then = in_python(0, -1) if x.dtype.is_unsigned else in_python(-1, 0)
            return select(is_negative, then, apply(op, cast(x, dtypes.uint64), cast(y, dtypes.uint64)))
        if x.dtype.is_complex and x.dtype not in op.accepts:  # type: ignore[attr-defined]
            (a, b), (c, d) = parts(x), parts(y)
            return select(a == c, apply(op, b, d), apply(op, a, c) & (b == b) & (d == d))
        return apply(op, x, y)

    general = with_formula(original, formula)

    @implements(original)
    def function(x1: Any, x2: Any, /, *, dtype: Any = None, casting: str = "same_kind") -> Tensor:
        x, y = operand(x1), operand(x2)
        if _is_integer(x) and _is_integer(y):
            x, y = (tensor(each) if isinstance(each, WeakScalar) else each for each in (x, y))
            if type(x) is type(y) is int:
                return constant(in_python(x, y), dtypes.bool)
            if type(y) is int and not x.dtype.min <= y <= x.dtype.max:
                return filled_like(x, in_python(0, y), dtypes.bool)
            if type(x) is int and not y.dtype.min <= x <= y.dtype.max:
                return filled_like(y, in_python(x, 0), dtypes.bool)
        return general(x, y, dtype=dtype, casting=casting)

    return function


def _is_integer(value: Any) -> bool:
    kind = kind_of(value)
    return kind is int or getattr(kind, "is_integer", None) is True


equal = _comparison(np.equal, ops.equal, operator.eq)
not_equal = _comparison(np.not_equal, ops.not_equal, operator.ne)
less = _comparison(np.less, ops.less, operator.lt)
less_equal = _comparison(np.less_equal, ops.less_equal, operator.le)
greater = _comparison(np.greater, ops.greater, operator.gt)
greater_equal = _comparison(np.greater_equal, ops.greater_equal, operator.ge)


def _first_if(keeps: Function) -> Function:
    return lambda x, y: select(keeps(x, y) | isnan(x), x, y)


def _ignoring_nan(keeps: Function) -> Function:
    return lambda x, y: select(keeps(x, y) | isnan(y), x, y)


maximum = primitive(np.maximum, ops.maximum, b=ops.logical_or, c=_first_if(greater_equal))
minimum = primitive(np.minimum, ops.minimum, b=ops.logical_and, c=_first_if(less_equal))
fmax = primitive(np.fmax, ops.maximum, b=ops.logical_or, **dict.fromkeys("fc", _ignoring_nan(greater_equal)))
fmin = primitive(np.fmin, ops.minimum, b=ops.logical_and, **dict.fromkeys("fc", _ignoring_nan(less_equal)))
