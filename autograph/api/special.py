"""Special functions that no primitive computes."""

from __future__ import annotations

import math
from typing import Any

from autograph.api.arguments import typed
from autograph.api.elementwise import lgamma
from autograph.api.reductions import reduce_sum
from autograph.tracing import special
from autograph.tracing.arrays import select
from autograph.tracing.tensor import Tensor


def digamma(x: Any, name: str | None = None) -> Tensor:
    """The derivative of `lgamma`."""
    return special.digamma(typed(x, "digamma"))


def erfinv(x: Any, name: str | None = None) -> Tensor:
    """The inverse of `erf`."""
    return special.inverse_erf(typed(x, "erfinv"))


def erfcinv(x: Any, name: str | None = None) -> Tensor:
    """The inverse of `erfc`."""
    p = typed(x, "erfcinv")
    return special.inverse_erf(1 - p, tail=select(p < 1, p, 2 - p))


def ndtri(x: Any, name: str | None = None) -> Tensor:
    """The inverse of the standard normal distribution function."""
    p = typed(x, "ndtri")
    return math.sqrt(2) * special.inverse_erf(2 * p - 1, tail=2 * select(p < 0.5, p, 1 - p))


def lbeta(x: Any, name: str | None = None) -> Tensor:
    """The logarithm of the size of the beta function of the elements along the last axis."""
    x = typed(x, "lbeta")
    return reduce_sum(lgamma(x), -1) - lgamma(reduce_sum(x, -1))


def bessel_i0(x: Any, name: str | None = None) -> Tensor:
    """The modified Bessel function of the first kind, of order 0."""
    return special.bessel_i(0, typed(x, "bessel_i0"), scaled=False)


def bessel_i0e(x: Any, name: str | None = None) -> Tensor:
    """`bessel_i0(x) * exp(-abs(x))`, which does not overflow."""
    return special.bessel_i(0, typed(x, "bessel_i0e"), scaled=True)


def bessel_i1(x: Any, name: str | None = None) -> Tensor:
    """The modified Bessel function of the first kind, of order 1."""
    return special.bessel_i(1, typed(x, "bessel_i1"), scaled=False)


def bessel_i1e(x: Any, name: str | None = None) -> Tensor:
    """`bessel_i1(x) * exp(-abs(x))`, which does not overflow."""
    return special.bessel_i(1, typed(x, "bessel_i1e"), scaled=True)
