"""The ufuncs that take floats apart and put them together: signs, exponents, fractions and neighbours."""

from __future__ import annotations

import math

import numpy as np

from autograph.numpy import ufuncs
from autograph.numpy.elementwise import ufunc
from autograph.numpy.operands import cast, constant
from autograph.runtime import dtypes, ops
from autograph.tracing.arrays import select
from autograph.tracing.dispatch import apply
from autograph.tracing.tensor import Tensor

_BIAS, _FRACTION_BITS = 1023, 52  # Of float64.


def _bits(x: Tensor) -> Tensor:
    return apply(ops.bitcast, x, dtype=dtypes.as_dtype(f"int{8 * x.dtype.size}"))


def _power_of_two(exponent: Tensor) -> Tensor:
    """The float64 for an int64 exponent in the normal range."""
    return apply(ops.bitcast, (exponent + _BIAS) << _FRACTION_BITS, dtype=dtypes.float64)


signbit = ufunc(np.signbit)(lambda x: _bits(x) < 0)
copysign = ufunc(np.copysign)(lambda x, y: select(signbit(y), -abs(x), abs(x)))


@ufunc(np.heaviside)
def heaviside(x: Tensor, at_zero: Tensor) -> Tensor:
    return select(x == 0, at_zero, select(x != x, x, cast(x > 0, x.dtype)))


@ufunc(np.modf)
def modf(x: Tensor) -> tuple[Tensor, Tensor]:
    whole = ufuncs.trunc(x)
    return copysign(select(ufuncs.isinf(x), 0, x - whole), x), whole


@ufunc(np.nextafter)
def nextafter(x: Tensor, target: Tensor) -> Tensor:
    if x.dtype is not dtypes.float16:
        return apply(ops.next_after, x, target)
    # Read as integers, the floats of one sign are consecutive, and grow away from zero.
    step = select((x < target) ^ (x < 0), constant(1, dtypes.int16), -1)
    least = copysign(constant(np.finfo(np.float16).smallest_subnormal, x.dtype), target)
    neighbour = select(x == 0, least, apply(ops.bitcast, _bits(x) + step, dtype=x.dtype))
    return select((x < target) | (x > target), neighbour, select(target == target, x, target))


@ufunc(np.spacing)
def spacing(x: Tensor) -> Tensor:
    infinity = constant(math.inf, x.dtype)
    target = infinity if x.dtype is dtypes.float16 else select(x < 0, -infinity, infinity)  # As NumPy has it.
    return select(ufuncs.isinf(x), math.nan, nextafter(x, target) - x)


@ufunc(np.ldexp)
def ldexp(x: Tensor, exponent: Tensor) -> Tensor:
    """Multiply by three powers of two that are in range. The mildest goes first, so that only the last rounds."""
    result, left, steps = cast(x, dtypes.float64), cast(exponent, dtypes.int64), []
    for _ in range(3):
        steps.append(ufuncs.minimum(ufuncs.maximum(left, 1 - _BIAS), _BIAS))
        left -= steps[-1]
    for step in reversed(steps):
        result *= _power_of_two(step)
    return result


@ufunc(np.frexp)
def frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    wide = cast(x, dtypes.float64)
    is_subnormal = abs(wide) < np.finfo(np.float64).tiny.item()
    field = _bits(abs(select(is_subnormal, wide * 2.0**64, wide))) >> _FRACTION_BITS
    exponent = select((x != 0) & ufuncs.isfinite(x), select(is_subnormal, field - 64, field) - (_BIAS - 1), 0)
    return ldexp(wide, -exponent), exponent
