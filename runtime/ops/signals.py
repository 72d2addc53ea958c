"""Fourier transforms along the last axis."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograph.runtime import dtypes, shapes
from autograph.runtime.errors import ShapeError
from autograph.runtime.graph import Type, Value
from autograph.runtime.ops.partial import known_integers
from autograph.runtime.ops.primitive import Primitive, common_dtype, require_integers


def _frequencies(length: int | None) -> int | None:
    return length and length // 2 + 1


class Fourier(Primitive):
    """The discrete Fourier transform, or its inverse."""

    arity = 1
    attributes = ("inverse",)

    def infer(self, x: Value, *, inverse: bool) -> Type:
        shapes.require_rank(x.shape, "the signal", 1)
        return Type(common_dtype([x], dtypes.COMPLEX), x.shape)

    def numpy(self, x: np.ndarray, *, inverse: bool) -> Any:
        return x if x.size == 0 else np.fft.ifft(x) if inverse else np.fft.fft(x)


class RealFourier(Primitive):
    """The transform of real numbers, without the negative frequencies. It is half the work of a complex one."""

    arity = 1

    def infer(self, x: Value) -> Type:
        shapes.require_rank(x.shape, "the signal", 1)
        is_double = common_dtype([x], (dtypes.float32, dtypes.float64)) is dtypes.float64
        return Type(dtypes.COMPLEX[is_double], x.shape and (*x.shape[:-1], _frequencies(x.shape[-1])))

    def numpy(self, x: np.ndarray) -> Any:
        return np.fft.rfft(x) if x.shape[-1] else x


class InverseRealFourier(Primitive):
    """The real signal of a given length that has these frequencies."""

    arity = 2
    sized_by = (1,)

    def infer(self, x: Value, length: Value) -> Type:
        require_integers(length, "the length", rank=0)
        shapes.require_rank(x.shape, "the spectrum", 1)
        (size,) = known_integers(length) or (None,)
        if size is not None and (size < 0 or not shapes.compatible(x.shape and x.shape[-1:], (_frequencies(size),))):
            raise ShapeError(f"a spectrum of shape {shapes.describe(x.shape)} does not fit the length {size}")
        return Type(common_dtype([x], dtypes.COMPLEX).real_dtype, x.shape and (*x.shape[:-1], size))

    def numpy(self, x: np.ndarray, length: np.ndarray) -> Any:
        return np.fft.irfft(x, int(length)) if length else x.real


fourier = Fourier("FFT", "fft")
real_fourier = RealFourier("RFFT", "rfft")
inverse_real_fourier = InverseRealFourier("IRFFT", "irfft")
