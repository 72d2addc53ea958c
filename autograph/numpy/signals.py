"""Convolution and windows."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autograph.numpy import axes, elementary, reductions, sizes, ufuncs
from autograph.numpy.errors import refuse, require
from autograph.numpy.operands import cast, literal, promote, tensor
from autograph.numpy.promotion import rules
from autograph.numpy.registry import implements
from autograph.numpy.selection import where
from autograph.numpy.sizes import Size, rank
from autograph.runtime import dtypes, ops
from autograph.tracing import arrays, special
from autograph.tracing.dispatch import apply
from autograph.tracing.regions import either
from autograph.tracing.tensor import Tensor


def _sliding(x: Tensor, taps: Size) -> Tensor:
    """A row for each place at which so many taps lie within a vector."""
    if isinstance(taps, int):
        return apply(ops.windows, x, axis=0, size=taps, stride=1, dilation=1)
    return axes.pick(x, arrays.arange(sizes.size_of(x, 0) - taps + 1)[:, None] + arrays.arange(taps))


def _filtered(signal: Tensor, kernel: Tensor, mode: str, leans_late: bool) -> Tensor:
    """The convolution with a kernel that is no longer. With an even one, "same" cannot be centred, and has to lean."""
    taps = sizes.size_of(kernel, 0)
    early, late = (taps - 1) // 2, taps // 2
    margins = {"valid": (0, 0), "full": (taps - 1, taps - 1), "same": (early, late) if leans_late else (late, early)}
    dtype, wide = signal.dtype, ops.accumulator_dtype(signal.dtype)
    signal, kernel = cast(signal, wide), cast(axes.reverse(kernel), wide)
    terms = ufuncs.multiply(_sliding(signal if mode == "valid" else axes.padded(signal, *margins[mode]), taps), kernel)
    known = literal(kernel)
    if mode != "valid" and dtype in dtypes.INEXACT and (known is None or not np.isfinite(known).all()):
        # Beyond the ends there are no terms, where a zero would turn an infinite tap into NaN.
        exists = axes.padded(arrays.broadcast_like(tensor(True), signal), *margins[mode])
        terms = where(_sliding(exists, taps), terms, 0)
    return cast(reductions.sum(terms, 1, wide), dtype)


def _convolved(a: Tensor, v: Tensor, mode: Any, is_correlation: bool) -> Tensor:
    mode = {0: "valid", 1: "same", 2: "full"}.get(mode, mode)
    require(mode in ("valid", "same", "full"), ValueError, "mode must be one of 'valid', 'same', or 'full'")
    require(rank(a) == rank(v) == 1, ValueError, "the operands must be 1-dimensional")
    first, second = sizes.size_of(a, 0), sizes.size_of(v, 0)
    require(first > 0, ValueError, "a cannot be empty")
    require(second > 0, ValueError, "v cannot be empty")
    v = axes.reverse(ufuncs.conjugate(v) if v.dtype.is_complex else v) if is_correlation else v
    return either(first >= second, lambda: _filtered(a, v, mode, False), lambda: _filtered(v, a, mode, is_correlation))


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: Any = "full") -> Tensor:
    first, second = promote(*[sizes.with_rank(tensor(each), 1) for each in (a, v)])
    return _convolved(first, second, mode, is_correlation=False)


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Tensor:
    first, second = promote(tensor(a), tensor(v))
    return _convolved(first, second, mode, is_correlation=True)


def _window(length: Any, shape: Callable[[Tensor], Tensor]) -> Tensor:
    """`shape` is given positions that run from -1 to 1."""
    if not tensor(length).dtype.is_integer:
        refuse("A window whose length is not an integer")
    count = sizes.as_size(length)
    offsets = axes.number(2 * arrays.arange(count) + (1 - count))
    return arrays.select(count == 1, 1.0, shape(offsets / axes.number(sizes.greatest(count - 1, 1))))


@implements(np.hanning)
def hanning(M: Any) -> Tensor:
    return _window(M, lambda at: 0.5 + 0.5 * elementary.cos(math.pi * at))


@implements(np.hamming)
def hamming(M: Any) -> Tensor:
    return _window(M, lambda at: 0.54 + 0.46 * elementary.cos(math.pi * at))


@implements(np.blackman)
def blackman(M: Any) -> Tensor:
    return _window(M, lambda at: 0.42 + 0.5 * elementary.cos(math.pi * at) + 0.08 * elementary.cos(2 * math.pi * at))


@implements(np.bartlett)
def bartlett(M: Any) -> Tensor:
    return _window(M, lambda at: 1 - abs(at))


@implements(np.kaiser)
def kaiser(M: Any, beta: Any) -> Tensor:
    beta = tensor(beta, dtypes.float64)
    return _window(M, lambda at: i0(beta * ufuncs.sqrt(1 - at * at)) / i0(beta))


@implements(np.i0, gives_arrays=True)
def i0(x: Any) -> Tensor:
    x = tensor(x)
    require(not x.dtype.is_complex, TypeError, "i0 not supported for complex values")
    return special.bessel_i(0, arrays.cast(x, rules().inexact(x.dtype)), scaled=False)


@implements(np.sinc)
def sinc(x: Any) -> Tensor:
    angle = ufuncs.multiply(math.pi, tensor(x))
    angle = where(angle, angle, arrays.epsilon(angle.dtype))
    return elementary.sin(angle) / angle
