"""Discrete cosine transforms, from real Fourier transforms. The second and third are Makhoul's, of the same length."""

from __future__ import annotations

import math
from typing import Any

from autograph.api.arguments import Size, axis_of, expect, one_of, one_size, ranked, typed
from autograph.api.elementwise import complex, conj, cos, imag, real, sin, sqrt
from autograph.api.fourier import fitted, irfft, rfft
from autograph.api.layout import move_axis, span
from autograph.api.selection import gather
from autograph.runtime import dtypes
from autograph.tracing import arrays
from autograph.tracing.arrays import cast, dimension, select
from autograph.tracing.tensor import Tensor


def _half_sample_delay(x: Tensor, length: Size) -> Tensor:
    angles = cast(arrays.arange(length // 2 + 1), x.dtype) * (-math.pi / 2) / cast(length, x.dtype)
    return complex(cos(angles), sin(angles))


def _first(x: Tensor, length: Size) -> Tensor:
    expect(length > 1, "dct", "the first type needs two elements or more, not {}", length)
    return real(rfft(arrays.concat([x, x[..., -2:0:-1]], -1)))


def _second(x: Tensor, length: Size) -> Tensor:
    half = 2 * rfft(arrays.concat([x[..., ::2], x[..., 1::2][..., ::-1]], -1)) * _half_sample_delay(x, length)
    return arrays.concat([real(half), -imag(span(half, -1, 1, (length - 1) // 2))[..., ::-1]], -1)


def _third(x: Tensor, length: Size) -> Tensor:
    half = span(complex(x, -arrays.shifted(x[..., ::-1], 1, -1)), -1, 0, length // 2 + 1)
    shuffled = irfft(half * conj(_half_sample_delay(x, length)), [length]) * cast(length, x.dtype)
    places = arrays.arange(length)
    return gather(shuffled, select(places & 1 == 0, places >> 1, length - 1 - (places >> 1)), axis=-1)


def _fourth(x: Tensor, length: Size) -> Tensor:
    return _second(fitted(x, 2 * length), 2 * length)[..., 1::2]


_TRANSFORMS = {1: _first, 2: _second, 3: _third, 4: _fourth}


def dct(
    input: Any, type: int = 2, n: Any = None, axis: int = -1, norm: str | None = None, name: str | None = None
) -> Tensor:
    """The cosine transform of type 1 to 4, as in SciPy, after cutting or padding the axis to the length `n`."""
    x = ranked(typed(input, "dct", dtypes.FLOATS[1:]), "dct", "the signal", 1)
    transform, axis = _TRANSFORMS[one_of(type, _TRANSFORMS, "dct", "type")], axis_of(x, axis, "dct")
    one_of(norm, (None,) if type == 1 else (None, "ortho"), "dct", "norm")
    x = move_axis(x, axis, -1, "dct")
    length = dimension(x, -1) if n is None else one_size(n, "length")
    expect(length > 0, "dct", "the length {} is not positive", length)
    x = fitted(x, length)
    if norm is None:
        return move_axis(transform(x, length), -1, axis, "dct")
    weights = select(arrays.arange(length) == 0, cast(math.sqrt(2), x.dtype), 1)
    result = transform(x * weights if type == 3 else x, length) / sqrt(cast(2 * length, x.dtype))
    return move_axis(result / weights if type == 2 else result, -1, axis, "dct")


def idct(
    input: Any, type: int = 2, n: Any = None, axis: int = -1, norm: str | None = None, name: str | None = None
) -> Tensor:
    """The inverse of `dct`. Unless `norm` is "ortho", it is too great by twice the length, less 2 for type 1."""
    return dct(input, {2: 3, 3: 2}.get(type, type), n, axis, norm)
