"""Turning random bits into samples. Each element has 64 bits of its own, and uses them as a key if it needs more."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autograph.api.arguments import expect, expect_dtype, one_size, ranked, typed
from autograph.api.elementwise import cos, exp, floor, is_finite, lgamma, log, sqrt
from autograph.api.reductions import cumsum, reduce_all, reduce_any, reduce_max
from autograph.runtime import dtypes, ops
from autograph.runtime.dtypes import DType, float64, uint64
from autograph.runtime.ops.reductions import accumulator_dtype
from autograph.tracing import arrays, special
from autograph.tracing.arrays import cast, select
from autograph.tracing.dispatch import apply
from autograph.tracing.gradients.custom import custom_gradient
from autograph.tracing.operands import as_tensor
from autograph.tracing.regions import iterate
from autograph.tracing.tensor import Tensor

Source = Callable[[Any], Tensor]  # Gives uint64 random bits in a shape.

_SMALL_RATE = 10  # Below it, a Poisson sample is found by counting.


def mix(key: Any, counter: Any) -> Tensor:
    """Bits that look independent for each key and counter."""
    return apply(ops.threefry, cast(key, uint64), cast(counter, uint64))


def _fraction(bits: Tensor, dtype: DType) -> Tensor:
    """A number in [0, 1), from as many of the high bits as the dtype holds exactly."""
    digits = int(np.finfo(dtype.dtype).nmant) + 1
    whole = cast(bits >> (64 - digits), dtypes.int64 if digits > 31 else dtypes.int32)
    return cast(whole, dtype) * 2.0**-digits


def _standard_normal(bits: Tensor, dtype: DType) -> Tensor:
    """Box and Muller's transform. float32 takes its radius and its angle from the two halves of the bits."""
    angle = _fraction(mix(bits, 0) if dtype is float64 else bits << 32, dtype)
    return sqrt(-2 * log(1 - _fraction(bits, dtype))) * cos(2 * math.pi * angle)


def _floating(dtype: Any, op: str) -> DType:
    return expect_dtype(dtypes.as_dtype(dtype), op, dtypes.FLOATS)


def uniform(source: Source, shape: Any, minval: Any, maxval: Any, dtype: Any) -> Tensor:
    dtype = expect_dtype(dtypes.as_dtype(dtype), "uniform", dtypes.REALS)
    if dtype.is_floating:
        least, limit = as_tensor(minval, dtype), as_tensor(1 if maxval is None else maxval, dtype)
        return least + _fraction(source(shape), dtype) * (limit - least)
    if minval is None and maxval is None:
        return cast(source(shape), dtype)
    if minval is None or maxval is None:
        raise ValueError("uniform: integers need a `maxval`, or None for both bounds to get the dtype's whole range")
    least, limit = as_tensor(minval, dtype), as_tensor(maxval, dtype)
    expect(
        reduce_all(least < limit), "uniform", "`minval` must be below `maxval`, but they are {} and {}", least, limit
    )
    start = cast(least, uint64)  # Unsigned arithmetic wraps to the right answer for negative bounds.
    return cast(start + source(shape) % (cast(limit, uint64) - start), dtype)


def normal(source: Source, shape: Any, mean: Any, stddev: Any, dtype: Any) -> Tensor:
    dtype = _floating(dtype, "normal")
    standard = cast(_standard_normal(source(shape), accumulator_dtype(dtype)), dtype)
    return standard * as_tensor(stddev, dtype) + as_tensor(mean, dtype)


def truncated_normal(source: Source, shape: Any, mean: Any, stddev: Any, dtype: Any) -> Tensor:
    dtype, mass = _floating(dtype, "truncated_normal"), math.erf(math.sqrt(2))
    fraction = _fraction(source(shape), accumulator_dtype(dtype))
    standard = math.sqrt(2) * special.inverse_erf(2 * mass * fraction - mass)
    standard = select(standard < -2, -2, standard)  # By rounding.
    return cast(standard, dtype) * as_tensor(stddev, dtype) + as_tensor(mean, dtype)


def categorical(source: Source, logits: Any, num_samples: Any, dtype: Any) -> Tensor:
    x = ranked(typed(logits, "categorical", dtypes.REALS), "categorical", "the logits", 2, 2)
    x, (rows, classes) = apply(ops.stop_gradient, cast(x, float64)), arrays.dimensions(x)
    expect(classes > 0, "categorical", "there must be at least one class")
    totals = cumsum(
        select(is_finite(x), exp(x - reduce_max(select(is_finite(x), x, -math.inf), 1, keepdims=True)), 0), 1
    )
    targets = _fraction(source([rows, one_size(num_samples, "number of samples")]), float64) * totals[:, -1:]
    return cast(apply(ops.search_sorted, totals, targets, side="right"), dtype)


def shuffle(source: Source, value: Any) -> Tensor:
    x = as_tensor(value)
    if x._shape == ():
        return x
    count = arrays.integers(arrays.dimension(x, 0))
    return apply(ops.gather, x, apply(ops.argsort, source([count]), count, descending=False), axis=0)


def _first_accepted(bits: Tensor, propose: Callable[[Tensor], tuple[Tensor, Tensor]]) -> Tensor:
    """Rejection sampling. `propose` gives, for fresh bits, candidates and whether each is accepted."""

    def retry(samples: Tensor, is_done: Tensor, attempt: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        candidates, is_accepted = propose(mix(bits, attempt))
        return select(is_done, samples, candidates), is_done | is_accepted, attempt + 1

    start = arrays.zeros_like(bits, float64), arrays.zeros_like(bits, dtypes.bool), as_tensor(1, uint64)
    return iterate(lambda _, is_done, attempt: ~reduce_all(is_done), retry, *start)[0]


def _standard_gamma(bits: Tensor, alpha: Tensor) -> Tensor:
    """Marsaglia and Tsang's method. A sample for a shape below 1 is a scaled one for that shape plus 1."""
    is_small = alpha < 1
    d = select(is_small, alpha + 1, alpha) - 1 / 3

    def propose(bits: Tensor) -> tuple[Tensor, Tensor]:
        x = _standard_normal(bits, float64)
        v = 1 + x / sqrt(9 * d)
        v = v * v * v
        return d * v, (v > 0) & (log(_fraction(mix(bits, 1), float64)) < x * x / 2 + d * (1 - v + log(v)))

    return _first_accepted(bits, propose) * select(is_small, (1 - _fraction(mix(bits, 0), float64)) ** (1 / alpha), 1)


def _gamma_slope(alpha: Tensor, x: Tensor) -> Tensor:
    """How fast a sample moves with the shape if it keeps its quantile, from the series of the distribution function."""

    def add_term(term: Tensor, factor: Tensor, total: Tensor, n: Tensor) -> tuple[Tensor, ...]:
        term, factor = term * x / (alpha + n), factor - 1 / (alpha + n)
        return term, factor, total + term * factor, n + 1

    first = log(x) - special.digamma(alpha + 1)
    start = arrays.zeros_like(x) + 1, first, first, as_tensor(1, float64)
    return -x / alpha * iterate(lambda term, *_: reduce_any(term > 1e-17), add_term, *start)[2]


def gamma(source: Source, shape: Any, alpha: Any, beta: Any, dtype: Any) -> Tensor:
    """`shape` is the whole shape of the result."""
    dtype, bits = _floating(dtype, "gamma"), source(shape)
    alpha = arrays.broadcast_like(cast(as_tensor(alpha, dtype), float64), bits)
    is_valid = (alpha > 0) & is_finite(alpha)
    tiny = float(np.finfo(dtype.dtype).tiny)

    @custom_gradient
    def at_its_quantile(alpha: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        # The slope depends on the sample, which moves with `alpha` in the same way at the next order.
        return drawn, lambda upstream: upstream * _gamma_slope(alpha, at_its_quantile(alpha))

    alpha = select(is_valid, alpha, 1)
    drawn = _standard_gamma(bits, apply(ops.stop_gradient, alpha))
    drawn = select(drawn < tiny, tiny, drawn)
    samples = cast(select(is_valid, at_its_quantile(alpha), math.nan), dtype)
    return samples if beta is None else samples / as_tensor(beta, dtype)


def _poisson_by_counting(bits: Tensor, rate: Tensor) -> Tensor:
    def step(count: Tensor, mass: Tensor, left: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        goes_on = (left >= mass) & (mass > 0)
        return select(goes_on, count + 1, count), select(goes_on, mass * rate / (count + 1), 0), left - mass

    start = arrays.zeros_like(rate), exp(-rate), _fraction(mix(bits, 0), float64)
    return iterate(lambda count, mass, left: reduce_any(mass > 0), step, *start)[0]


def _poisson_by_rejection(bits: Tensor, rate: Tensor) -> Tensor:
    """Hörmann's transformed rejection with squeeze, PTRS."""
    b = 0.931 + 2.53 * sqrt(rate)
    a = -0.059 + 0.02483 * b

    def propose(bits: Tensor) -> tuple[Tensor, Tensor]:
        u, v = _fraction(bits, float64) - 0.5, _fraction(mix(bits, 0), float64)
        margin = 0.5 - abs(u)
        count = floor((2 * a / margin + b) * u + rate + 0.43)
        is_squeezed = (margin >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2))
        hat = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b)
        is_under = log(hat) <= count * log(rate) - rate - lgamma(count + 1)
        return count, is_squeezed | ((count >= 0) & ((margin >= 0.013) | (v <= margin)) & is_under)

    return _first_accepted(bits, propose)


def poisson(source: Source, shape: Any, lam: Any, dtype: Any) -> Tensor:
    """`shape` is the whole shape of the result."""
    rate = apply(ops.stop_gradient, cast(lam, float64))
    is_valid = reduce_all((rate >= 0) & is_finite(rate))
    expect(is_valid, "poisson", "the rates must be finite and not negative, but are {}", rate)
    bits = source(shape)
    rate = arrays.broadcast_like(rate, bits)
    is_small = rate < _SMALL_RATE
    small = _poisson_by_counting(bits, select(is_small, rate, 0))
    return cast(select(is_small, small, _poisson_by_rejection(bits, select(is_small, _SMALL_RATE, rate))), dtype)
