"""Elementary functions of float32 and float64 values, emitted inline at any number of lanes.

A lane's result depends on nothing but its own arguments, so vector loops and their scalar tails agree to the bit.
docs/numerics.md gives each function's error.
"""

from __future__ import annotations

import decimal
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from autograph.runtime.cpu.library import coefficients
from autograph.runtime.cpu.llvm import target
from autograph.runtime.cpu.llvm.types import F32, F64, U8, U16
from autograph.runtime.cpu.llvm.values import Value


class _Format(NamedTuple):
    """The constants that depend on the width of a float."""

    fraction_bits: int
    bias: int
    exp_limit: float  # Beyond this, either way, exp is surely zero or infinite.
    ln2: tuple[float, float]  # The first part is so short that its product with any exponent is exact.
    half_pi: tuple[float, float, float]
    reduction_limit: float  # Up to here those three parts are enough.

    @property
    def rounder(self) -> float:
        """Adding this rounds a small number to an integer, which then fills the low bits of the sum."""
        return 1.5 * 2.0**self.fraction_bits


_FORMATS = {
    32: _Format(23, 127, 110.0, (0.693359375, -2.12194440e-4), (1.57079637, -4.37113883e-8, -1.71512451e-15), 2.0**17),
    64: _Format(
        52,
        1023,
        760.0,
        (0.6931471803691238, 1.9082149292705877e-10),
        (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33),
        2.0**40,
    ),
}
_fma = Value.multiply_add
_SPLIT = 64  # Powers of two beyond a float's range are applied in two steps, of which one is 2**±_SPLIT.


def call(name: str, *arguments: Value) -> Value:
    """Emit the function that has this name in C, or `sigmoid`. Halves are computed as floats."""
    if name not in NAMES:
        raise ValueError(f"There is no maths function called {name}.")
    if len(arguments) == 2:
        arguments = arguments[0].function.unify(*arguments)
    type = arguments[0].type
    if type.bits == 16:
        return call(name, *[argument.cast(F32) for argument in arguments]).cast(type)
    return INLINE[name](*arguments) if name in INLINE else _from_libm(name, *arguments)


def exp(x: Value) -> Value:
    """Emit e**x."""
    limit = _format(x).exp_limit
    shifted, rest = _reduce_by_ln2(_clamp(x, -limit, limit))
    return _scale(_exp_near_zero(rest, x.type.bits), shifted, _is_negative(x))


def expm1(x: Value) -> Value:
    """Emit e**x - 1."""
    form = _format(x)
    shifted, rest = _reduce_by_ln2(_clamp(x, -form.fraction_bits, (form.bias + 1.25) * math.log(2)))
    near_zero = _fma(rest * rest, _polynomial(rest, coefficients.EXP[x.type.bits]), rest)
    # Working with half of the power of two keeps the largest results from overflowing on the way.
    half = (_bits(shifted) - (form.bias + 1) << form.fraction_bits).bitcast(x.type)
    return (abs(x) < 2.0 ** -(form.fraction_bits + 2)).select(x, _fma(half, near_zero, half - 0.5) * 2)


def sigmoid(x: Value) -> Value:
    """Emit 1 / (1 + e**-x)."""
    small = _exp_of_negative(-abs(x))
    return _is_negative(x).select(small, 1) / (1 + small)


def tanh(x: Value) -> Value:
    """Emit the hyperbolic tangent."""
    if x.type.bits == 32:
        return _saturating_quotient(x, *coefficients.TANH[32], limit=8.7)
    grown = expm1(2 * _clamp(abs(x), high=20))
    return _copy_sign(grown / (grown + 2), x)


def erf(x: Value) -> Value:
    """Emit the error function."""
    if x.type.bits == 32:
        return _saturating_quotient(x, *coefficients.ERF[32], limit=3.9)
    size = _clamp(abs(x), high=6)
    square = size * size
    near = _fma(size, _polynomial(square, coefficients.ERF_NEAR[64]), size)
    above, below = (_polynomial(size, each) for each in coefficients.ERF_FAR[64])
    return _copy_sign((size < 1).select(near, _fma(_exp_of_negative(-square), -above / below, 1)), x)


def log(x: Value) -> Value:
    """Emit the natural logarithm."""
    return _with_log_limits(x, _log_of_positive(x))


def log1p(x: Value) -> Value:
    """Emit log(1 + x)."""
    total = 1 + x
    rounding = (x - (total - 1)) / total
    return (total == 1).select(x, _with_log_limits(total, _log_of_positive(total, rounding)))


def log2(x: Value) -> Value:
    """Emit the logarithm to base 2."""
    return _log_to_base(2, x)


def log10(x: Value) -> Value:
    """Emit the logarithm to base 10."""
    return _log_to_base(10, x)


def sin(x: Value) -> Value:
    """Emit the sine."""
    return _sine("sin", x, quarter_turns=0)


def cos(x: Value) -> Value:
    """Emit the cosine."""
    return _sine("cos", x, quarter_turns=1)


def atan2(y: Value, x: Value) -> Value:
    """Emit the angle of the point (x, y): some eighths of a turn, and the arctangent of a small quotient."""
    form, constant = _format(x), x.function.constant
    is_steep = abs(y) > abs(x)
    small, large = is_steep.select(abs(x), abs(y)), is_steep.select(abs(y), abs(x))
    is_diagonal = small + small > large
    scale = (large > 1).select(0.5, constant(x.type, 1))  # Keeps the sum from overflowing.
    above = is_diagonal.select((small - large) * scale, small)
    quotient = above / is_diagonal.select(_fma(small, scale, large * scale), large)
    is_infinite = (small == math.inf) & (large == math.inf)
    quotient = (is_infinite | (small + large == 0)).select(0, quotient)
    square = quotient * quotient
    angle = _fma(quotient * square, _polynomial(square, coefficients.ATAN[x.type.bits]), quotient)
    eighths = (is_diagonal | is_infinite).select(1, constant(x.type, 0))
    for is_mirrored, total in ((is_steep, 2), (_is_negative(x), 4)):
        eighths, angle = is_mirrored.select(total - eighths, eighths), is_mirrored.select(-angle, angle)
    return _copy_sign(_fma(eighths, form.half_pi[0] / 2, _fma(eighths, form.half_pi[1] / 2, angle)), y)


def rsqrt(x: Value) -> Value:
    """Emit 1 / √x. The divider is slow, so where there is a good estimate, one step of Newton's refines that."""
    function = x.function
    if x.type.bits == 64 or target.current().vector_bytes < 64:
        return 1 / function.intrinsic("sqrt", x)
    estimate = _estimate_rsqrt(x)
    error = _fma(-x * estimate, estimate, 1)
    return (error == error).select(_fma(estimate * 0.5, error, estimate), estimate)  # It is NaN at 0 and ∞.


def _estimate_rsqrt(x: Value) -> Value:
    """AVX-512's 14 bits. Its intrinsic takes only whole registers."""
    lanes = x.type.lanes
    width = min(max(1 << (lanes - 1).bit_length(), 4), 16)
    name = f"x86.avx512.rsqrt14.ps.{32 * width}"
    everywhere = x.function.constant(U16 if width == 16 else U8, -1)
    result = x.function.undefined(x.type)
    for start in range(0, lanes, width):
        piece = x.shuffle([min(start + lane, lanes - 1) for lane in range(width)])
        piece = x.function.intrinsic(name, piece, piece, everywhere, overloads=[])
        placed = piece.shuffle([lane % width for lane in range(lanes)])
        result = result.shuffle([lane + lanes * (lane >= start) for lane in range(lanes)], placed) if start else placed
    return result


def pow(x: Value, y: Value) -> Value:
    """Emit x**y, with C's special cases. A result that can be represented is exact."""
    x, y = x.function.unify(x, y)
    if x.type.bits == 64 and not target.current().has_fma:
        return _from_libm("pow", x, y)
    size = abs(x)
    magnitude = (_float_power if x.type.bits == 32 else _double_power)(size, y)
    magnitude = ((y == 0) | (size == 1)).select(1, magnitude)
    is_whole = _is_whole(y)
    signed = (is_whole & ~_is_whole(y * 0.5)).select(_copy_sign(magnitude, x), magnitude)
    return ((x < 0) & (size < math.inf) & ~is_whole).select(math.nan, signed)


def fmod(x: Value, y: Value) -> Value:
    """Emit the exact remainder. The rounded quotient is the whole one or the next, so one fused step finds it."""
    x, y = x.function.unify(x, y)
    if not target.current().has_fma:
        return _from_libm("fmod", x, y)
    size, divisor = abs(x), abs(y)
    quotient = x.function.intrinsic("floor", size / divisor)
    rest = _fma(-quotient, divisor, size, "fma")
    result = x.function.local(x.type)
    result.value = _copy_sign(abs((rest < 0).select(rest + divisor, rest)), x)
    is_beyond = ~((quotient < 2.0 ** _format(x).fraction_bits) & (divisor < math.inf))
    with x.function.if_(is_beyond.any(), likely=False):
        result.value = is_beyond.select(_from_libm("fmod", x, y), result.value)
    return result.value


INLINE: dict[str, Callable[..., Value]] = {
    function.__name__: function
    for function in (exp, expm1, sigmoid, tanh, erf, log, log1p, log2, log10, sin, cos, atan2, rsqrt, pow, fmod)
}
_LIBM = ("tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh", "erfc", "lgamma", "tgamma")
NAMES = frozenset([*INLINE, *_LIBM])


# Exponentials.


def _reduce_by_ln2(x: Value) -> tuple[Value, Value]:
    """Write x as n ln 2 + rest. The first result has n plus twice the exponent's bias in its low bits."""
    form = _format(x)
    offset = form.rounder + 2 * form.bias
    shifted = _fma(x, math.log2(math.e), offset)
    count = shifted - offset
    return shifted, _fma(count, -form.ln2[1], _fma(count, -form.ln2[0], x))


def _exp_near_zero(rest: Value, bits: int) -> Value:
    return _fma(_fma(_polynomial(rest, coefficients.EXP[bits]), rest, 1), rest, 1)


def _scale(value: Value, shifted: Value, is_shrinking: Value | None = None) -> Value:
    """Multiply by the 2**n that `_reduce_by_ln2` found, overflowing and underflowing as one multiplication would."""
    split = _SPLIT if value.type.bits == 32 else 2 * _SPLIT
    last = value.function.constant(value.type, 2.0**-split)
    if is_shrinking is not None:
        last = is_shrinking.select(last, 2.0**split)
    first = ((_bits(shifted) << _format(value).fraction_bits) - _bits(last)).bitcast(value.type)
    return value * first * last


def _exp_of_negative(x: Value) -> Value:
    shifted, rest = _reduce_by_ln2(_clamp(x, low=-_format(x).exp_limit))
    return _scale(_exp_near_zero(rest, x.type.bits), shifted)


def _saturating_quotient(x: Value, above: Sequence[float], below: Sequence[float], limit: float) -> Value:
    """Evaluate an odd function that is ±1 past `limit`. There the quotient is held, so the product runs past 1."""
    square = _clamp(x * x, high=limit * limit)
    return _clamp(x * _polynomial(square, above) / _polynomial(square, below), -1, 1)


# Logarithms.


def _split_exponent(x: Value) -> tuple[Value, Value]:
    """Write a positive x as 2**exponent * (1 + fraction), with 1 + fraction within a factor of √2 of 1."""
    form, constant = _format(x), x.function.constant
    is_subnormal = x < 2.0 ** (1 - form.bias)
    root_half, one = _bits(constant(x.type, math.sqrt(0.5))), form.bias << form.fraction_bits
    bits = _bits(is_subnormal.select(x * 2.0**_SPLIT, x)) + (one - root_half)
    fraction = ((bits & (1 << form.fraction_bits) - 1) + root_half).bitcast(x.type) - 1
    # The reverse of the rounding trick, since AVX2 cannot convert 64-bit integers.
    shifted = (bits >> form.fraction_bits | _bits(constant(x.type, form.rounder))).bitcast(x.type)
    offset = form.rounder + form.bias
    return shifted - is_subnormal.select(offset + _SPLIT, constant(x.type, offset)), fraction


def _log_beyond_fraction(fraction: Value) -> tuple[Value, Value]:
    """Two factors whose product is log(1 + fraction) - fraction."""
    # log(1 + f) = 2 atanh(s) for s = f / (2 + f). Since 2 s = f - s f, the largest term is f itself, which is exact.
    s = fraction / (2 + fraction)
    square = s * s
    return s, _fma(square, _polynomial(square, coefficients.LOG[fraction.type.bits]), -fraction)


def _log_of_positive(x: Value, correction: Value | None = None) -> Value:
    (exponent, fraction), (high, low) = _split_exponent(x), _format(x).ln2
    small = exponent * low if correction is None else _fma(exponent, low, correction)
    return _fma(exponent, high, fraction + _fma(*_log_beyond_fraction(fraction), small))


def _log_to_base(base: int, x: Value) -> Value:
    """The two large terms are exact pairs, so that little is rounded but the last sum."""
    if not target.current().has_fma:
        return _from_libm(f"log{base}", x)
    exponent, fraction = _split_exponent(x)
    with decimal.localcontext(decimal.Context(prec=40)):
        scale = 1 / decimal.Decimal(base).ln()
        (high, low), (step, step_low) = (_in_two_parts(each, x) for each in (scale, scale * decimal.Decimal(2).ln()))
    whole, whole_error = _exact_product(exponent, x.function.constant(x.type, step))
    part, part_error = _exact_product(fraction, x.function.constant(x.type, high))
    total, error = _exact_sum(whole, part)
    error += _fma(fraction, low, part_error if base == 2 else part_error + _fma(exponent, step_low, whole_error))
    s, series = _log_beyond_fraction(fraction)
    return _with_log_limits(x, total + _fma(s * series, high, error))


def _in_two_parts(number: decimal.Decimal, like: Value) -> tuple[float, float]:
    nearest = float(number) if like.type.bits == 64 else float(np.float32(number))
    return nearest, float(number - decimal.Decimal(nearest))


def _with_log_limits(x: Value, logarithm: Value) -> Value:
    """Put right the logarithms of zero, infinity, negative numbers and NaN."""
    below = (x == 0).select(-math.inf, x.function.constant(x.type, math.nan))
    return (x > 0).select((x < math.inf).select(logarithm, x), below)


def _float_power(x: Value, y: Value) -> Value:
    # The logarithm's error is multiplied by up to a hundred, so this works in doubles.
    exponent, fraction = _split_exponent(x)
    exponent, fraction = _with_log_limits(x, exponent).cast(F64), fraction.cast(F64)
    s = fraction / (2 + fraction)
    series = _polynomial(s * s, (2, 2 / 3, *coefficients.POWER_LOG[32]))
    power = y.cast(F64) * _fma(exponent, math.log(2), s * series)
    shifted, rest = _reduce_by_ln2(_clamp(power, -_FORMATS[32].exp_limit, _FORMATS[32].exp_limit))
    return _scale(_exp_near_zero(rest, 32), shifted).cast(F32)


def _double_power(x: Value, y: Value) -> Value:
    # Here the error is multiplied by up to a thousand, so each large term is kept with what its rounding lost.
    form = _format(x)
    exponent, fraction = _split_exponent(x)
    divisor, divisor_error = _exact_sum(x.function.constant(x.type, 2), fraction)
    reciprocal = 1 / divisor
    s = fraction * reciprocal
    s_error = _fma(-s, divisor_error, _fma(-s, divisor, fraction)) * reciprocal
    square, square_error = _exact_product(s, s)
    factor, factor_error = _exact_sum(
        x.function.constant(x.type, 2 / 3), square * _polynomial(square, coefficients.POWER_LOG[64])
    )
    cube, cube_error = _exact_product(square, s)
    tail, tail_error = _exact_product(cube, factor)
    two_thirds_error = 2.0**-53 / 3
    tail_error += _fma(square_error, s, cube_error) * factor + cube * (factor_error + two_thirds_error)
    series, series_error = _exact_sum(s * 2, tail)
    rough, rough_error = _exact_sum(exponent * form.ln2[0], series)
    slope = _polynomial(square, (2, 2, 2))
    errors = _fma(exponent, form.ln2[1], _fma(s_error, slope, tail_error) + series_error + rough_error)
    logarithm, logarithm_error = _exact_sum(rough, errors)

    power, power_error = _exact_product(y, _with_log_limits(x, logarithm))
    power_error = (abs(power) < form.exp_limit).select(_fma(y, logarithm_error, power_error), 0)
    clamped = _clamp(power, -form.exp_limit, form.exp_limit)
    shifted, _ = _reduce_by_ln2(clamped)
    count = shifted - (form.rounder + 2 * form.bias)
    rest, rest_error = _exact_sum(_fma(count, -form.ln2[0], clamped), _fma(count, -form.ln2[1], power_error))
    linear, linear_error = _exact_sum(x.function.constant(x.type, 1), rest)
    curve = _fma(rest * rest, _polynomial(rest, coefficients.EXP[64]), _fma(rest_error, linear, linear_error))
    return _scale(linear + curve, shifted, _is_negative(power))


# Sine and cosine.


def _sine(name: str, x: Value, quarter_turns: int) -> Value:
    if not target.current().has_fma:
        return _from_libm(name, x)
    form, bits, size = _format(x), x.type.bits, abs(x)
    shifted = _fma(size, 2 / math.pi, form.rounder)
    count, rest = shifted - form.rounder, size
    for part in form.half_pi:
        rest = _fma(count, -part, rest)
    square, quadrant = rest * rest, _bits(shifted) + quarter_turns
    odd = _fma(rest * square, _polynomial(square, coefficients.SIN[bits]), rest)
    even = _fma(square, _polynomial(square, coefficients.COS[bits]), 1)
    flip = quadrant << bits - 2 ^ (_bits(x) if name == "sin" else 0)
    result = x.function.local(x.type)
    result.value = (_bits((quadrant & 1 == 0).select(odd, even)) ^ flip & 1 << bits - 1).bitcast(x.type)
    is_huge = size > form.reduction_limit
    with x.function.if_(is_huge.any(), likely=False):
        result.value = is_huge.select(_from_libm(name, x), result.value)
    return result.value


# Tools.


def _from_libm(name: str, *arguments: Value) -> Value:
    function, type = arguments[0].function, arguments[0].type
    symbol = name + "f" * (type.bits == 32)
    if type.lanes == 1:
        return function.call(symbol, type, *arguments)
    # A loop over memory keeps the code small, and spares saving every vector register around each call.
    arrays = [function.stack(type.lanes * type.itemsize) for _ in arguments]
    for array, argument in zip(arrays, arguments):
        array.store(argument)
    with function.loop(0, type.lanes) as lane:
        arrays[0].store(function.call(symbol, type.scalar, *[array.load(type.scalar, lane) for array in arrays]), lane)
    return arrays[0].load(type)


def _format(x: Value) -> _Format:
    return _FORMATS[x.type.bits]


def _bits(x: Value) -> Value:
    return x.bitcast(x.type.with_kind("u"))


def _is_negative(x: Value) -> Value:
    """Test the sign bit, which x86 can select on without a comparison."""
    return x.bitcast(x.type.with_kind("i")) < 0


def _is_whole(x: Value) -> Value:
    return x.function.intrinsic("trunc", x) == x


def _copy_sign(magnitude: Value, sign: Value) -> Value:
    return magnitude.function.intrinsic("copysign", magnitude, sign)


def _clamp(x: Value, low: float | None = None, high: float | None = None) -> Value:
    """Limit x to a range, and let NaN through."""
    x = x if low is None else x.function.constant(x.type, low).maximum(x)
    return x if high is None else x.function.constant(x.type, high).minimum(x)


def _exact_product(a: Value, b: Value) -> tuple[Value, Value]:
    product = a * b
    return product, _fma(a, b, -product)


def _exact_sum(larger: Value, smaller: Value) -> tuple[Value, Value]:
    total = larger + smaller
    return total, smaller - (total - larger)


def _polynomial(x: Value, terms: Sequence[float]) -> Value:
    if len(terms) > 7:
        # Two chains, of the even and the odd powers, take half as long as one.
        square = x * x
        return _fma(_polynomial(square, terms[1::2]), x, _polynomial(square, terms[::2]))
    total = x.function.constant(x.type, terms[-1])
    for term in terms[-2::-1]:
        total = _fma(total, x, term)
    return total
