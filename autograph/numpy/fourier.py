"""`np.fft`, from transforms along the last axis."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from autograph.numpy import axes as along
from autograph.numpy import sizes, ufuncs
from autograph.numpy.elementwise import on_parts
from autograph.numpy.errors import refuse, require
from autograph.numpy.operands import cast, inexact, is_weak, result_type, tensor
from autograph.numpy.rearranging import roll
from autograph.numpy.registry import implements
from autograph.numpy.sizes import Size, rank
from autograph.runtime import dtypes, ops
from autograph.tracing import arrays
from autograph.tracing.dispatch import apply
from autograph.tracing.operands import static
from autograph.tracing.tensor import Tensor

Transform = Callable[..., Tensor]


def _complex(x: Tensor) -> Tensor:
    return cast(x, result_type(inexact(x), 1j))


def _fitted(x: Tensor, length: Size) -> Tensor:
    """Cut the last axis, or extend it with zeros."""
    size = sizes.size_of(x, -1)
    if isinstance(size, int) and isinstance(length, int) and length <= size:
        return x if length == size else x[..., :length]
    return sizes.reshape(along.padded(x[..., :length], 0, sizes.greatest(length - size, 0)), along.resized(x, length))


def _whole(x: Tensor, length: Size | None, inverse: bool) -> Tensor:
    return apply(ops.fourier, _complex(x if length is None else _fitted(x, length)), inverse=inverse)


def _of_reals(x: Tensor, length: Size | None) -> Tensor:
    require(not x.dtype.is_complex, TypeError, "a real transform cannot take complex numbers")
    return apply(ops.real_fourier, inexact(x if length is None else _fitted(x, length)))


def _to_reals(x: Tensor, length: Size) -> Tensor:
    return apply(ops.inverse_real_fourier, _complex(_fitted(x, length // 2 + 1)), sizes.size_tensor(length))


def _one_axis(original: Any, transform: Transform, inverse: bool, doubles: bool = False) -> Transform:
    """`transform(x, length)` works on the last axis. It divides by the length if it is an `inverse`."""

    @implements(original)
    def function(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Tensor:
        if (x := tensor(a)).dtype is dtypes.float16:  # NumPy scales its transform in half precision.
            refuse("A Fourier transform of float16")
        axis = sizes.as_axis(axis, rank(x))
        size = sizes.size_of(x := sizes.move_axis(x, axis, -1), -1)
        length = sizes.as_size(n) if n is not None else 2 * (size - 1) if doubles else size
        require(length >= 1, ValueError, "Invalid number of FFT data points ({}) specified.", length)
        require(norm in (None, "backward", "ortho", "forward"), ValueError, f"Invalid norm value {norm}")
        result = transform(x, length, n is not None)
        if norm in ("ortho", "forward"):
            scale = along.number(length) if norm == "forward" else ufuncs.sqrt(along.number(length))
            result = on_parts(lambda part: part * cast(scale if inverse else 1 / scale, part.dtype), result)
        return sizes.move_axis(result, -1, axis)

    return function


fft = _one_axis(np.fft.fft, lambda x, n, is_given: _whole(x, n if is_given else None, False), inverse=False)
ifft = _one_axis(np.fft.ifft, lambda x, n, is_given: _whole(x, n if is_given else None, True), inverse=True)
rfft = _one_axis(np.fft.rfft, lambda x, n, is_given: _of_reals(x, n if is_given else None), inverse=False)
irfft = _one_axis(np.fft.irfft, lambda x, n, _: _to_reals(x, n), inverse=True, doubles=True)

_OPPOSITE = {None: "forward", "backward": "forward", "forward": "backward"}


@implements(np.fft.hfft)
def hfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Tensor:
    return irfft(ufuncs.conjugate(tensor(a)), n, axis, _OPPOSITE.get(norm, norm))


@implements(np.fft.ihfft)
def ihfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Tensor:
    return ufuncs.conjugate(rfft(a, n, axis, _OPPOSITE.get(norm, norm)))


def _several_axes(original: Any, in_a_plane: Any, last: Transform, others: Transform) -> Transform:
    @implements(original)
    def function(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Tensor:
        x, lengths = tensor(a), None if s is None else sizes.as_shape(s)
        axes = range(-(rank(x) if lengths is None else len(lengths)), 0) if axes is None else static(axes, "axes")
        require(lengths is None or len(lengths) == len(axes), ValueError, "Shape and axes have different lengths.")
        if not axes:
            refuse("A Fourier transform over no axes")
        steps = [
            (others, None if lengths is None else _length(lengths[at], x, axis), axis) for at, axis in enumerate(axes)
        ]
        steps[-1] = (last, *steps[-1][1:])
        for transform, length, axis in steps if last is irfft else reversed(steps):
            x = transform(x, length, axis, norm)
        return x

    implements(in_a_plane)(lambda a, s=None, axes=(-2, -1), norm=None: function(a, s, axes, norm))
    return function


def _length(given: Size, x: Tensor, axis: int) -> Size:
    """A length of -1 stands for the whole axis."""
    size = sizes.shape_of(x)[axis]
    return arrays.select(given == -1, size, given) if isinstance(given, Tensor) else size if given == -1 else given


fftn = _several_axes(np.fft.fftn, np.fft.fft2, fft, fft)
ifftn = _several_axes(np.fft.ifftn, np.fft.ifft2, ifft, ifft)
rfftn = _several_axes(np.fft.rfftn, np.fft.rfft2, rfft, fft)
irfftn = _several_axes(np.fft.irfftn, np.fft.irfft2, irfft, ifft)


def _frequencies(original: Any, cycles: Callable[[Size], Tensor]) -> None:
    @implements(original)
    def function(n: Any, d: Any = 1.0) -> Tensor:
        require(tensor(n).dtype.is_integer, ValueError, "n should be an integer")
        count, spacing = sizes.as_size(n), inexact(d)
        duration = along.number(count, spacing.dtype) * spacing
        if is_weak(d):
            require(duration != 0, ZeroDivisionError, "float division by zero")
        return ufuncs.multiply(cycles(count), 1 / duration)


def _signed_cycles(count: Size) -> Tensor:
    require(count >= 0, ValueError, "negative dimensions are not allowed")
    return arrays.select((cycles := arrays.arange(count)) > (count - 1) // 2, cycles - count, cycles)


_frequencies(np.fft.fftfreq, _signed_cycles)
_frequencies(np.fft.rfftfreq, lambda count: arrays.arange(count // 2 + 1))


def _shift(original: Any, direction: int) -> None:
    @implements(original)
    def function(x: Any, axes: Any = None) -> Tensor:
        shape = sizes.shape_of(x := tensor(x))
        for axis in range(rank(x)) if axes is None else np.ravel(static(axes, "axes")).tolist():
            x = roll(x, direction * (shape[axis] // 2), axis)
        return x


_shift(np.fft.fftshift, 1)
_shift(np.fft.ifftshift, -1)
