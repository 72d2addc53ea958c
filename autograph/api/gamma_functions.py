"""The incomplete gamma and beta functions, zeta and polygamma. They work in double precision.

Series and continued fractions get enough terms for their operands, and are summed from the far end. A test for
convergence would stop before the derivatives had converged: a fraction ends early for a whole `a`, and its slope by
`a` does not.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from autograph.api.arguments import typed
from autograph.api.elementwise import exp, floor, is_finite, lgamma, log, log1p, sqrt
from autograph.api.reductions import reduce_any, reduce_max
from autograph.runtime import dtypes, ops
from autograph.runtime.dtypes import DType
from autograph.tracing import arrays, special
from autograph.tracing.arithmetic import maximum
from autograph.tracing.arrays import cast, select
from autograph.tracing.dispatch import apply
from autograph.tracing.operands import unify
from autograph.tracing.regions import either, iterate
from autograph.tracing.tensor import Tensor

_LARGEST_PARAMETER = 1e12  # The number of terms grows as its square root.
_ZETA_TERMS = 12


def _operands(op: str, *values: Any) -> tuple[DType, list[Tensor]]:
    tensors = [typed(x, op) for x in unify(*values)]
    return tensors[0].dtype, [cast(x, dtypes.float64) for x in tensors]


def _log_power_over_gamma(a: Tensor, x: Tensor) -> Tensor:
    """`a * log(x) - x - lgamma(a)`. For a large `a`, Stirling's series lets the large terms cancel exactly."""
    is_near = (a > 20) & (abs(x - a) < a / 2)
    large, excess = select(is_near, a, 20), select(is_near, (x - a) / a, 0)
    terms = [term / (2 * k + 1) for k, term in enumerate(special.BERNOULLI_TERMS)]
    stirling = special.polynomial(terms, 1 / (large * large)) / large
    near = large * (log1p(excess) - excess) + log(large / (2 * math.pi)) / 2 - stirling
    return select(is_near, near, a * log(x) - x - lgamma(a))


def _backwards(dtype: DType, size: Tensor, step: Callable[..., tuple[Tensor, ...]], *state: Tensor) -> list[Tensor]:
    """`state = step(k, *state)` for each `k` down to 1, from far enough for a parameter of this size."""
    digits = 2 - math.log(arrays.epsilon(dtype))
    largest = maximum(reduce_max(apply(ops.stop_gradient, size)), 0)
    count = cast(sqrt(2 * digits * largest) + (digits / 4) ** 2, dtypes.int64)
    return list(
        iterate(lambda k, *_: k > 0, lambda k, *xs: (k - 1, *step(cast(k, size.dtype), *xs)), count, *state)[1:]
    )


def _incomplete_gamma(op: str, parameter: Any, limit: Any, is_upper: bool) -> Tensor:
    dtype, (given_a, given_x) = _operands(op, parameter, limit)
    is_inside = (given_a > 0) & (given_a <= _LARGEST_PARAMETER) & (given_x > 0) & (given_x < math.inf)
    a, x = select(is_inside, given_a, 1), select(is_inside, given_x, 1)
    is_low = x < a + 1
    low, high = select(is_low, x, a), select(is_low, a + 1, x)

    def step(k: Tensor, series: Tensor, fraction: Tensor) -> tuple[Tensor, Tensor]:
        return 1 + series * low / (a + k), k * (k - a) / (high - a + (2 * k + 1) - fraction)

    series, fraction = _backwards(dtype, select(abs(x - a) < 0.7 * a, a, 0), step, *[arrays.zeros_like(a)] * 2)
    tail = exp(_log_power_over_gamma(a, x)) * select(is_low, series / a, 1 / (high - a + 1 - fraction))
    is_end = (given_a > 0) & ((given_x == 0) | (given_x == math.inf))
    at_ends = select(is_end, cast((given_x == 0) == is_upper, a.dtype), math.nan)
    return cast(select(is_inside, select(is_low == is_upper, 1 - tail, tail), at_ends), dtype)


def igamma(a: Any, x: Any, name: str | None = None) -> Tensor:
    """The lower regularised incomplete gamma function. It is NaN unless `0 < a <= 1e12` and `x >= 0`."""
    return _incomplete_gamma("igamma", a, x, is_upper=False)


def igammac(a: Any, x: Any, name: str | None = None) -> Tensor:
    """`1 - igamma(a, x)`, without losing the digits of a small result."""
    return _incomplete_gamma("igammac", a, x, is_upper=True)


def betainc(a: Any, b: Any, x: Any, name: str | None = None) -> Tensor:
    """The regularised incomplete beta function. It is NaN unless `0 < a, b <= 1e12` and `0 <= x <= 1`."""
    dtype, (a, b, given) = _operands("betainc", a, b, x)
    is_valid = (a > 0) & (b > 0) & (maximum(a, b) <= _LARGEST_PARAMETER)
    is_inside = is_valid & (given > 0) & (given < 1)
    a, b, x = (select(is_inside, each, 0.5) for each in (a, b, given))
    total = a + b
    logarithm = _log_power_over_gamma(a, total * x) + _log_power_over_gamma(b, total * (1 - x))
    factor = exp(logarithm - _log_power_over_gamma(total, total))
    is_high = x * (total + 2) > a + 1  # The fraction converges quickly only below the mean.
    a, b, x = select(is_high, b, a), select(is_high, a, b), select(is_high, 1 - x, x)

    def step(k: Tensor, rest: Tensor) -> tuple[Tensor]:
        middle = a + (2 * k - 1)
        even = 1 + k * (b - k) * x / (middle * (middle + 1) * rest)
        return (1 - (a + (k - 1)) * (total + (k - 1)) * x / ((a + (2 * k - 2)) * middle * even),)

    (fraction,) = _backwards(dtype, select(a < b, a, b), step, arrays.zeros_like(x) + 1)
    tail, at_ends = factor / (a * fraction), select(is_valid & ((given == 0) | (given == 1)), floor(given), math.nan)
    return cast(select(is_inside, select(is_high, 1 - tail, tail), at_ends), dtype)


def _zeta_of_positive(s: Tensor, q: Tensor) -> Tensor:
    """The first terms, and Euler and Maclaurin's formula for the rest."""
    far = q + _ZETA_TERMS
    power = far**-s
    total, term = power * (far / (s - 1) + 0.5), power * s / far
    for k, coefficient in enumerate(special.BERNOULLI_TERMS):
        total += term * (coefficient / math.factorial(2 * k + 1))
        term = term * ((s + (2 * k + 1)) / far) * ((s + (2 * k + 2)) / far)
    for k in reversed(range(_ZETA_TERMS)):
        total += (q + k) ** -s
    return total


def _zeta(given_s: Tensor, given_q: Tensor) -> Tensor:
    is_whole, is_even, is_pole = (
        given_s == floor(given_s),
        given_s % 2 == 0,
        (given_q <= 0) & (given_q == floor(given_q)),
    )
    is_inside = (given_s > 1) & is_finite(given_q) & ((given_q > 0) | (is_whole & ~is_pole))
    s, q = select(is_inside, given_s, 2), select(is_inside, given_q, 1)
    fraction = select(q < 0, q - floor(q), 0.5)
    total = _zeta_of_positive(s, select(q < 0, fraction, q))

    def with_negative_terms() -> Tensor:
        mirrored = _zeta_of_positive(s, select(q < 0, floor(q) + 1 - q, 1)) - _zeta_of_positive(s, 1 + abs(q))
        return total + select(q < 0, select(is_even, mirrored, -mirrored), 0)

    result = either(reduce_any(q < 0), with_negative_terms, lambda: total)
    is_infinite = (given_s == 1) | ((given_s > 1) & is_pole & is_even)
    outside = select(is_infinite, math.inf, select((given_s > 1) & (given_q == math.inf), cast(0, s.dtype), math.nan))
    return select(is_inside, result, outside)


def zeta(x: Any, q: Any, name: str | None = None) -> Tensor:
    """Hurwitz's zeta function: the sum of `(q + k) ** -x` for `k` from 0 on. It is NaN for `x < 1`."""
    dtype, operands = _operands("zeta", x, q)
    return cast(_zeta(*operands), dtype)


def polygamma(a: Any, x: Any, name: str | None = None) -> Tensor:
    """The derivative of `digamma` of order `a`, which is a whole number from 0 on."""
    dtype, (order, x) = _operands("polygamma", a, x)
    n = floor(order)
    higher = select(n % 2 == 0, -1, cast(1, n.dtype)) * exp(lgamma(n + 1)) * _zeta(maximum(n, 1) + 1, x)
    return cast(select((n == order) & (n >= 0), select(n == 0, special.digamma(x), higher), math.nan), dtype)
