"""Elementwise ops written in terms of the scalar language, so that no back end needs to know them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from autograph.runtime import dtypes
from autograph.runtime.dtypes import DType
from autograph.runtime.loops.scalar import Expression, bitcast, cast, constant, equal, fma, maths, not_equal, select

_MOST_FACTORS = 5  # Of a power that is multiplied out.


def _is_power_of_two(x: Expression) -> bool:
    return x.op == "constant" and x.value > 0 and x.value & (x.value - 1) == 0


def _harmless(divisor: Expression) -> Expression:
    """1 in place of the divisors that trap: 0, which a check has ruled out wherever the result is used, and -1."""
    traps = equal(divisor, 0) if divisor.dtype.is_unsigned else equal(divisor, 0) | equal(divisor, -1)
    return select(traps, 1, divisor)


def truncate_divide(x: Expression, y: Expression) -> Expression:
    if x.dtype.is_floating:
        return maths("trunc")(x / y)
    return x // _harmless(y) if x.dtype.is_unsigned else select(equal(y, -1), -x, x // _harmless(y))


def truncate_mod(x: Expression, y: Expression) -> Expression:
    return maths("fmod")(x, y) if x.dtype.is_floating else x % _harmless(y)


def _rounded_up(remainder: Expression, y: Expression) -> Expression:
    """Whether truncating the quotient moved it up."""
    if y.dtype.is_integer:  # Knowing the divisor's sign then leaves one comparison.
        return select(y < 0, remainder > 0, remainder < 0)
    return not_equal(remainder, 0) & ((remainder < 0) ^ (y < 0))


def floor_mod(x: Expression, y: Expression) -> Expression:
    if x.dtype.is_integer and _is_power_of_two(y):
        return x & (y - 1)
    remainder = truncate_mod(x, y)
    result = select(_rounded_up(remainder, y), remainder + y, remainder)
    if x.dtype.is_integer:
        return result
    return select(equal(remainder, 0), maths("copysign")(remainder, y), result)


def floor_divide(x: Expression, y: Expression) -> Expression:
    if x.dtype.is_integer and _is_power_of_two(y):
        return x >> (y.value.bit_length() - 1)
    remainder = truncate_mod(x, y)
    correction = cast(_rounded_up(remainder, y), x.dtype)
    if x.dtype.is_integer:
        return truncate_divide(x, y) - correction
    # floor(x / y) would make 1.0 // 0.1 ten. Python and NumPy go through the exact remainder, and give nine.
    nearly_whole = (x - remainder) / y - correction
    below = maths("floor")(nearly_whole)
    whole = select(nearly_whole - below > 0.5, below + 1, below)
    return select(equal(y, 0), x / y, select(equal(whole, 0), maths("copysign")(whole, x / y), whole))


def power(x: Expression, y: Expression) -> Expression:
    if x.dtype.is_complex:
        return maths("pow")(x, y)
    if x.dtype.is_floating:
        count = factors_in_power(y.value) if y.op == "constant" else None
        return maths("pow")(x, y) if count is None else _small_power(x, y.value, count)
    result = constant(1, x.dtype)
    for bit in range(8 * x.dtype.size):
        result = select(not_equal((y >> bit) & 1, 0), result * x, result)
        x = x * x
    return result


def factors_in_power(exponent: float) -> int | None:
    """For a small whole or half exponent, how many of the base or of its square root make up the power."""
    count = abs(exponent if exponent % 1 == 0 else 2 * exponent)
    return int(count) if count % 1 == 0 and 0 < count <= _MOST_FACTORS else None


class _Pair(NamedTuple):
    """A float and what its rounding lost, which together have twice the precision."""

    rounded: Expression
    error: Expression | None = None

    def times(self, other: _Pair) -> _Pair:
        product = self.rounded * other.rounded
        error = fma(self.rounded, other.rounded, -product)
        for first, second in ((self, other), (other, self)):
            error = error if first.error is None else fma(first.error, second.rounded, error)
        return _Pair(product, error)

    def inverse(self) -> _Pair:
        quotient = 1 / self.rounded
        shortfall = fma(-quotient, self.rounded, 1)
        return _Pair(quotient, quotient * (shortfall if self.error is None else fma(-quotient, self.error, shortfall)))


def _small_power(x: Expression, exponent: float, count: int) -> Expression:
    """As accurate as `pow`, at a fraction of its cost. Plain multiplies would each add half an ulp."""
    base = _Pair(x)
    if exponent % 1:
        root = select(equal(x, -math.inf), math.inf, abs(maths("sqrt")(x)))
        base = _Pair(root, fma(-root, root, x) * (1 / root) * 0.5)
    # Inverting first keeps a product that is out of range from spoiling a result that is not.
    result = base = base if exponent > 0 else base.inverse()
    for bit in f"{count:b}"[1:]:
        result = result.times(result).times(base) if bit == "1" else result.times(result)
    rounded, error = result
    # The test fails at zeros, infinities and NaN, which need no correction and would be spoiled by one.
    return rounded if error is None else select(abs(error) < abs(rounded), rounded + error, rounded)


def sign(x: Expression) -> Expression:
    if x.dtype.is_complex:
        return maths("sign")(x)
    return select(equal(x, x), cast(x > 0, x.dtype) - cast(x < 0, x.dtype), x)


def next_after(x: Expression, target: Expression) -> Expression:
    """C's `nextafter`. Read as integers, the floats of one sign are consecutive, and grow away from zero."""
    bits = dtypes.int32 if x.dtype is dtypes.float32 else dtypes.int64
    step = select((x < target) ^ (x < 0), constant(1, bits), -1)
    least = maths("copysign")(bitcast(constant(1, bits), x.dtype), target)
    neighbour = select(equal(x, 0), least, bitcast(bitcast(x, bits) + step, x.dtype))
    return select((x < target) | (x > target), neighbour, select(equal(x, x), target, x))


def _fits(count: Expression) -> Expression:
    return (count >= 0) & (count < 8 * count.dtype.size)


def left_shift(x: Expression, count: Expression) -> Expression:
    return select(_fits(count), x << select(_fits(count), count, 0), 0)


def right_shift(x: Expression, count: Expression) -> Expression:
    shifted = x >> select(_fits(count), count, 8 * x.dtype.size - 1)
    return select(_fits(count), shifted, 0) if x.dtype.is_unsigned else shifted


_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_KEY_PARITY = 0x1BD11BDA


def threefry(key: Any, counter: Any, convert: Callable[[Any, DType], Any] = cast) -> Any:
    """Threefry-2x32 with 20 rounds (Salmon et al., SC 2011), on expressions or on arrays. Low words come first."""
    keys = [convert(key, dtypes.uint32), convert(key >> 32, dtypes.uint32)]
    keys.append(keys[0] ^ keys[1] ^ _KEY_PARITY)
    low, high = convert(counter, dtypes.uint32) + keys[0], convert(counter >> 32, dtypes.uint32) + keys[1]
    for group in range(1, 6):
        for rotation in _ROTATIONS[(group - 1) % 2]:
            low = low + high
            high = ((high << rotation) | (high >> (32 - rotation))) ^ low
        low, high = low + keys[group % 3], high + (keys[(group + 1) % 3] + group)
    return convert(low, dtypes.uint64) | (convert(high, dtypes.uint64) << 32)
