"""Special functions that are composed of ordinary ops, so that they fuse and can be differentiated."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from autograph.runtime import dtypes, ops
from autograph.runtime.ops.reductions import accumulator_dtype
from autograph.tracing.arrays import cast, select
from autograph.tracing.dispatch import apply
from autograph.tracing.tensor import Tensor

# B(2n) / 2n, the coefficients of the asymptotic series of digamma.
BERNOULLI_TERMS = (1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760, 1 / 12)


def digamma(x: Tensor) -> Tensor:
    """The derivative of lgamma: shift the argument up until the asymptotic series is exact, and reflect if need be."""
    dtype, x = x.dtype, cast(x, accumulator_dtype(x.dtype))
    shifts, terms = (9, BERNOULLI_TERMS) if dtype is dtypes.float64 else (5, BERNOULLI_TERMS[:3])
    is_negative = x < 0
    z = select(is_negative, 1 - x, x)
    far = z + shifts
    inverse_square = 1 / (far * far)
    series = functools.reduce(lambda total, term: (total + term) * inverse_square, terms[::-1], inverse_square * 0)
    result = apply(ops.log, far) - 0.5 / far - series
    for shift in reversed(range(shifts)):
        result -= 1 / (z + shift)
    fraction = select(is_negative, x - apply(ops.rint, x), 0.25)  # Exact, where `pi * x` would lose it.
    cotangent = select(fraction == 0, math.nan, math.pi / apply(ops.tan, math.pi * fraction))
    return cast(result - select(is_negative, cotangent, 0), dtype)


def inverse_erf(x: Tensor, tail: Tensor | None = None) -> Tensor:
    """The `y` for which `erf(y) == x`. `tail` is `1 - abs(x)`, for a caller that knows it to more digits.

    Halley's method refines a rough guess. Each step also triples the number of derivatives that are right, so the
    guess needs none.
    """
    dtype, x = x.dtype, cast(x, accumulator_dtype(x.dtype))
    sign = select(x < 0, -1, cast(1, x.dtype))
    tail = 1 - sign * x if tail is None else cast(tail, x.dtype)
    is_end = tail == 0
    tail = select(is_end, 1, tail)
    size, is_far = sign * x, tail < 0.5
    y = apply(ops.stop_gradient, _rough_inverse_erf(tail))
    for _ in range(3 if dtype is dtypes.float64 else 2):
        excess = select(is_far, tail - apply(ops.erfc, y), apply(ops.erf, y) - size)
        newton = excess / (apply(ops.exp, -y * y) * (2 / math.sqrt(math.pi)))
        y -= newton / (1 + y * newton)
    return cast(sign * select(is_end, math.inf, y), dtype)


def _rough_inverse_erf(tail: Tensor) -> Tensor:
    """Winitzki's closed form, which is good to three digits."""
    logarithm = apply(ops.log, tail * (2 - tail))
    middle = 2 / (math.pi * 0.147) + logarithm / 2
    return apply(ops.sqrt, abs(apply(ops.sqrt, middle * middle - logarithm / 0.147) - middle))


def polynomial(coefficients: Sequence[float], x: Tensor) -> Tensor:
    """The lowest power comes first."""
    *lower, highest = coefficients
    return functools.reduce(lambda total, term: total * x + term, lower[::-1], cast(highest, x.dtype))


def bessel_i(order: int, x: Tensor, scaled: bool) -> Tensor:
    """The modified Bessel function of order 0 or 1, times `exp(-abs(x))` if scaled: by its two series."""
    dtype, x = x.dtype, cast(x, accumulator_dtype(x.dtype))
    limit, terms = (19, 36) if dtype is dtypes.float64 else (9, 17)
    is_far = abs(x) > limit
    near, far = select(is_far, 0, x) / 2, select(is_far, abs(x), limit)
    # Scaled so that no coefficient is zero in float32: ONNX Runtime would drop it, even from a float64 sum.
    coefficients = [64**k / (math.factorial(k) * math.factorial(k + order)) for k in range(terms)]
    powers = polynomial(coefficients, near * near / 64)
    ratios = [((2 * k - 1) ** 2 - 4 * order**2) / (8 * k) for k in range(1, terms - 4)]
    asymptote = polynomial([math.prod(ratios[:k]) for k in range(len(ratios))], 1 / far)
    asymptote *= apply(ops.rsqrt, far) / math.sqrt(2 * math.pi)
    if order:
        powers, asymptote = powers * near, select(x < 0, -asymptote, asymptote)
    if scaled:
        return cast(select(is_far, asymptote, powers * apply(ops.exp, -abs(x))), dtype)
    return cast(select(is_far, asymptote * apply(ops.exp, far), powers), dtype)
