"""NumPy's functions of a complex number, as formulas for the two parts of the result.

None branches, so all can run in vectors. Zeros, infinities and NaN follow Annex G of the C standard, and the sign of a
zero says which side of a branch cut is meant. The inverse functions are from Kahan's "Branch Cuts for Complex
Elementary Functions".
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from autograph.runtime import dtypes
from autograph.runtime.loops import scalar
from autograph.runtime.loops.scalar import Expression, Operand, equal, fma, maths, not_equal, select

_MOST_FACTORS = 99  # NumPy multiplies out whole powers up to this.
_FAR = 20  # Beyond this, e**-x is lost beside e**x.
_copysign, _atan2, _sqrt, _log = maths("copysign"), maths("atan2"), maths("sqrt"), maths("log")


class Parts(NamedTuple):
    """A complex number."""

    real: Expression
    imag: Expression

    def number(self, real: Operand, imag: Operand = 0.0) -> Parts:
        """Another of the same precision."""
        return Parts(scalar.lift(real, self.real.dtype), scalar.lift(imag, self.real.dtype))

    @property
    def limits(self) -> np.finfo:
        return np.finfo(self.real.dtype.dtype)


def choose(test: Expression, then: Parts, otherwise: Parts) -> Parts:
    return Parts(select(test, then.real, otherwise.real), select(test, then.imag, otherwise.imag))


def _is_infinite(x: Expression) -> Expression:
    return equal(abs(x), math.inf)


def _is_finite(x: Expression) -> Expression:
    return abs(x) < math.inf


def _is_nan(x: Expression) -> Expression:
    return not_equal(x, x)


def _is_zero(z: Parts) -> Expression:
    return equal(z.real, 0) & equal(z.imag, 0)


def _has_infinity(z: Parts) -> Expression:
    return _is_infinite(z.real) | _is_infinite(z.imag)


# Arithmetic.


def multiply(a: Parts, b: Parts, mark: Callable[[Expression], Expression] = lambda x: x) -> Parts:
    """`mark` is applied to each operation."""
    real = mark(a.real * b.real) - mark(a.imag * b.imag)
    return Parts(mark(real), mark(mark(a.real * b.imag) + mark(a.imag * b.real)))


def divide(a: Parts, b: Parts) -> Parts:
    """Smith's method, which squares nothing and so overflows late."""
    is_flat = abs(b.real) >= abs(b.imag)
    larger, smaller = choose(is_flat, b, Parts(b.imag, b.real))
    first, second = choose(is_flat, a, Parts(a.imag, a.real))
    ratio = smaller / larger
    scale = 1 / (larger + smaller * ratio)
    imag = select(is_flat, second - first * ratio, first * ratio - second)
    quotient = Parts((first + second * ratio) * scale, imag * scale)
    return choose(_is_zero(b), Parts(a.real * math.inf, a.imag * math.inf), quotient)


def reciprocal(z: Parts) -> Parts:
    return divide(z.number(1), z)


def power(base: Parts, exponent: Parts) -> Parts:
    count = exponent.real
    if count.value is not None and exponent.imag.value == 0 and count.value % 1 == 0:
        is_whole = scalar.constant(abs(count.value) <= _MOST_FACTORS, dtypes.bool)
        whole = scalar.constant(count.value, dtypes.int32)
    elif count.value is not None and exponent.imag.value is not None:
        is_whole, whole = scalar.FALSE, scalar.constant(0, dtypes.int32)
    else:
        is_whole = equal(exponent.imag, 0) & equal(maths("trunc")(count), count) & (abs(count) <= _MOST_FACTORS)
        whole = scalar.cast(count, dtypes.int32)
    result = choose(is_whole, _whole_power(base, whole), exp(_multiply_infinities(exponent, log(base))))
    of_zero = choose(count > 0, base.number(0), base.number(math.nan, math.nan))
    return choose(_is_zero(exponent), base.number(1), choose(_is_zero(base), of_zero, result))


def _whole_power(base: Parts, count: Expression) -> Parts:
    result, square = base.number(1), base
    for bit in range(_MOST_FACTORS.bit_length()):
        result = choose(not_equal((abs(count) >> bit) & 1, 0), multiply(result, square), result)
        square = multiply(square, square)
    result, square = choose(count < 0, reciprocal(result), result), multiply(base, base)
    # These do not start from 1, which would make NaN of an infinite part.
    for small, product in enumerate([base, square, multiply(base, square)], 1):
        result = choose(equal(count, small), product, result)
    return result


def _multiply_infinities(a: Parts, b: Parts) -> Parts:
    """C's product, which is infinite if a factor is, even where the plain formula has only NaN."""

    def direction(z: Parts) -> Parts:
        units = (select(_has_infinity(z), scalar.cast(_is_infinite(x), x.dtype), select(_is_nan(x), 0, x)) for x in z)
        return Parts(*map(_copysign, units, z))

    plain, again = multiply(a, b), multiply(direction(a), direction(b))
    is_lost = _is_nan(plain.real) & _is_nan(plain.imag) & (_has_infinity(a) | _has_infinity(b))
    return choose(is_lost, Parts(again.real * math.inf, again.imag * math.inf), plain)


# Size and direction.


class _Scaled(NamedTuple):
    """The sizes of a number's parts, times a power of two that lets them be squared."""

    larger: Expression
    smaller: Expression
    is_huge: Expression
    is_tiny: Expression
    shift: int

    @classmethod
    def of(cls, z: Parts) -> _Scaled:
        x, y, range_ = abs(z.real), abs(z.imag), z.limits.maxexp
        larger, smaller = choose(x < y, Parts(y, x), Parts(x, y))
        bound = 2.0 ** (range_ * 3 // 8)
        plain = cls(larger, smaller, larger > bound, larger < 1 / bound, range_ * 3 // 4)
        factor = plain.undoing(lambda shift: 2.0**-shift)
        return plain._replace(larger=larger * factor, smaller=smaller * factor)

    def undoing(self, constant: Callable[[int], float]) -> Expression:
        """A function of the exponent that gives the true sizes back."""
        up, down, none = (scalar.constant(constant(shift), self.larger.dtype) for shift in (self.shift, -self.shift, 0))
        return select(self.is_huge, up, select(self.is_tiny, down, none))

    @property
    def length(self) -> Expression:
        return _sqrt(fma(self.larger, self.larger, self.smaller * self.smaller))


def absolute(z: Parts) -> Expression:
    scaled = _Scaled.of(z)
    return select(_has_infinity(z), math.inf, scaled.length * scaled.undoing(lambda shift: 2.0**shift))


def _log_absolute(z: Parts) -> Expression:
    """What rounding takes from the sum of the squares is kept, since near the unit circle it is all that counts."""
    scaled = _Scaled.of(z)
    first, second = scaled.larger * scaled.larger, scaled.smaller * scaled.smaller
    total = first + second
    lost = fma(scaled.larger, scaled.larger, -first) + fma(scaled.smaller, scaled.smaller, -second)
    correction = select(equal(total, 0), 0, (second - (total - first) + lost) / total)
    result = (_log(total) + correction) * 0.5 + scaled.undoing(lambda shift: shift * math.log(2))
    return select(_has_infinity(z), math.inf, result)


def sign(z: Parts) -> Parts:
    size, (x, y) = absolute(z), z
    one, neither = z.number(1).real, z.number(math.nan, math.nan)
    along_x = choose(_is_infinite(y), neither, z.number(_copysign(one, x)))
    infinite = choose(_is_infinite(x), along_x, z.number(0, select(y > 0, one, -one)))
    return choose(equal(size, 0), z.number(0), choose(_is_infinite(size), infinite, Parts(x / size, y / size)))


# Roots and logarithms.


def sqrt(z: Parts) -> Parts:
    scaled, (x, y) = _Scaled.of(z), z
    mean = (abs(x) * scaled.undoing(lambda shift: 2.0**-shift) + scaled.length) * 0.5
    larger = select(_has_infinity(z), math.inf, _sqrt(mean) * scaled.undoing(lambda shift: 2.0 ** (shift // 2)))
    smaller = select(_is_zero(z) | _is_infinite(y), larger, abs(y) / (larger + larger))
    real, imag = choose(x < 0, Parts(smaller, larger), Parts(larger, smaller))
    return Parts(real, _copysign(imag, y))


def rsqrt(z: Parts) -> Parts:
    return reciprocal(sqrt(z))


def log(z: Parts) -> Parts:
    return Parts(_log_absolute(z), _atan2(z.imag, z.real))


def log1p(z: Parts) -> Parts:
    """NumPy's own formula, which loses the real part of a small number."""
    moved = Parts(z.real + 1, z.imag)
    return Parts(_log(absolute(moved)), _atan2(moved.imag, moved.real))


# Exponentials.


def _in_steps(z: Parts, x: Expression) -> tuple[Expression, Callable[[Expression], Expression]]:
    """Split e**x, which may overflow where its product with a sine does not.

    Gives a smaller exponent, and what multiplies a sine by the rest.
    """
    largest = math.floor(math.log(z.limits.max))
    step = largest - _FAR
    once, twice = x > largest, x > largest + step
    first, second = (select(test, z.number(math.exp(step)).real, 1) for test in (once, twice))
    return select(twice, x - 2 * step, select(once, x - step, x)), lambda sine: sine * first * second


def exp(z: Parts) -> Parts:
    x, y = z
    rest, grown = _in_steps(z, x)
    size = maths("exp")(rest)
    real, imag = grown(maths("cos")(y)) * size, grown(maths("sin")(y)) * size
    has_no_angle = _is_infinite(x) & ~_is_finite(y)
    is_real = equal(y, 0) | (has_no_angle & (x < 0))
    return Parts(select(has_no_angle, size, real), select(is_real, _copysign(z.number(0).real, y), imag))


def expm1(z: Parts) -> Parts:
    x, y = z
    half = maths("sin")(y * 0.5)
    return Parts(maths("expm1")(x) * maths("cos")(y) - 2 * half * half, maths("exp")(x) * maths("sin")(y))


def sigmoid(z: Parts) -> Parts:
    x, y = exp(Parts(-z.real, -z.imag))
    return reciprocal(Parts(x + 1, y + 0))


def _hyperbolic(size: Expression) -> tuple[Expression, Expression]:
    """The cosh and the sinh of a number that is not negative."""
    less_one = maths("expm1")(size)
    inverse = 1 / (less_one + 1)
    return (less_one + 1 + inverse) * 0.5, (less_one + select(size > _FAR, 1, less_one * inverse)) * 0.5


def cosh(z: Parts) -> Parts:
    x, y = z
    rest, grown = _in_steps(z, abs(x))
    even, odd = _hyperbolic(rest)
    real, imag = grown(maths("cos")(y)) * even, grown(maths("sin")(y)) * _copysign(odd, x)
    zero = _copysign(z.number(0).real, select(equal(y, 0), y * _copysign(z.number(1).real, x), imag))
    return Parts(select(_is_infinite(x) & ~_is_finite(y), even, real), select(equal(x, 0) | equal(y, 0), zero, imag))


def sinh(z: Parts) -> Parts:
    x, y = z
    rest, grown = _in_steps(z, abs(x))
    even, odd = _hyperbolic(rest)
    real, imag = grown(maths("cos")(y)) * _copysign(odd, x), grown(maths("sin")(y)) * even
    return Parts(select((equal(x, 0) | _is_infinite(x)) & ~_is_finite(y), x, real), select(equal(y, 0), y, imag))


def tanh(z: Parts) -> Parts:
    x, y = z
    even, odd = _hyperbolic(abs(x))
    sine, cosine = maths("sin")(y), maths("cos")(y)
    below = odd * odd + cosine * cosine
    near = Parts(odd * even / below, sine * cosine / below)
    far = Parts(select(_is_finite(y) | _is_infinite(x), 1, sine), sine * cosine / odd / odd)
    real, imag = choose(abs(x) > _FAR, far, near)
    is_real = equal(y, 0) | (_is_infinite(x) & ~_is_finite(y))
    return Parts(select(equal(x, 0), x, _copysign(real, x)), select(is_real, _copysign(z.number(0).real, y), imag))


def _mirrored(function: Callable[[Parts], Parts]) -> Callable[[Parts], Parts]:
    """The odd function that does along one axis what this one does along the other."""
    return lambda z: Parts(*reversed(function(Parts(z.imag, z.real))))


def cos(z: Parts) -> Parts:
    return cosh(Parts(-z.imag, z.real))


sin, tan = _mirrored(sinh), _mirrored(tanh)


# Their inverses.


def _roots(z: Parts) -> tuple[Parts, Parts, Expression, Expression]:
    """The roots of 1 - z and 1 + z; whether z is too large for them; and the imaginary part of its arcsine."""
    x, y = z
    below, above, bound = sqrt(Parts(1 - x, -y)), sqrt(Parts(1 + x, y)), float(z.limits.max) / 4
    is_huge = (abs(x) > bound) | (abs(y) > bound)
    sine = abs(below.real * above.imag - below.imag * above.real)
    # Its `asinh`, which as a call of the C library would leave the vectors.
    height = maths("log1p")(sine + select(sine > math.exp(_FAR), sine, sine * sine / (1 + _sqrt(fma(sine, sine, 1)))))
    return below, above, is_huge, _copysign(select(is_huge, _log_absolute(z) + math.log(2), height), y)


def asin(z: Parts) -> Parts:
    below, above, is_huge, height = _roots(z)
    across = select(is_huge, abs(z.imag), below.real * above.real - below.imag * above.imag)
    return Parts(select(equal(z.real, 0), z.real, _atan2(z.real, across)), height)


def acos(z: Parts) -> Parts:
    below, above, is_huge, height = _roots(z)
    angle = _atan2(*choose(is_huge, Parts(abs(z.imag), z.real), Parts(below.real, above.real)))
    return Parts(select(equal(z.real, 0), math.pi / 2, select(is_huge, angle, angle + angle)), -height)


def acosh(z: Parts) -> Parts:
    angle, height = acos(z)
    return Parts(abs(height), _copysign(angle, z.imag))


def atanh(z: Parts) -> Parts:
    x, y = abs(z.real), z.imag
    half, small = absolute(Parts(x * 0.5, y * 0.5)), math.sqrt(z.limits.tiny)
    real = maths("log1p")(4 * x / ((1 - x) * (1 - x) + y * y)) * 0.25
    real = select(equal(x, 1) & (abs(y) < small), (math.log(2) - _log(abs(y))) * 0.5, real)
    near = Parts(real, _atan2(y + y, (1 - x) * (1 + x) - y * y) * 0.5)
    quarter_turn = select(_is_nan(y), y, _copysign(z.number(math.pi / 2).real, y))
    far = Parts(select(_has_infinity(z), 0, x * 0.25 / half / half), quarter_turn)
    real, imag = choose(half > 0.5 / small, far, near)
    return Parts(select(equal(x, 0), z.real, _copysign(real, z.real)), imag)


asinh, atan = _mirrored(asin), _mirrored(atanh)

FUNCTIONS: dict[str, Callable[..., Parts | Expression]] = {
    **{"abs": absolute, "sign": sign, "pow": power, "sqrt": sqrt, "rsqrt": rsqrt, "log": log, "log1p": log1p},
    **{"exp": exp, "expm1": expm1, "sigmoid": sigmoid, "sin": sin, "cos": cos, "tan": tan},
    **{"sinh": sinh, "cosh": cosh, "tanh": tanh, "asin": asin, "acos": acos, "atan": atan},
    **{"asinh": asinh, "acosh": acosh, "atanh": atanh},
}
"""By the names that `scalar.maths` gives them."""
