"""Fourier transforms along the last axes, and the windows and frames that go with them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from autograph.api.arguments import Size, at_least, axis_list, axis_of, expect, one_size, ranked, size_list, typed
from autograph.api.elementwise import cos
from autograph.api.layout import move_axis, roll, span
from autograph.api.matrices import pad_last_axis
from autograph.numpy import fourier
from autograph.runtime import dtypes, ops
from autograph.tracing import arrays
from autograph.tracing.arrays import cast, dimension
from autograph.tracing.dispatch import apply
from autograph.tracing.operands import as_tensor, static
from autograph.tracing.tensor import Tensor


def _complex(value: Any) -> Tensor:
    """Python's numbers need not be written as complex ones."""
    return as_tensor(value, hint=dtypes.complex64 if isinstance(value, (list, tuple)) else None)


def fft(input: Any, name: str | None = None) -> Tensor:
    """The discrete Fourier transform of complex numbers along the last axis."""
    return apply(ops.fourier, _complex(input), inverse=False)


def ifft(input: Any, name: str | None = None) -> Tensor:
    """The inverse of `fft`."""
    return apply(ops.fourier, _complex(input), inverse=True)


def _along(axis: int, transform: Callable[[Tensor], Tensor], x: Tensor, length: Size | None = None) -> Tensor:
    rows = move_axis(x, axis, -1, "fft")
    return move_axis(transform(rows if length is None else fitted(rows, length)), -1, axis, "fft")


def _over_last_axes(op: str, transform: Callable[[Tensor], Tensor], value: Any, count: int) -> Tensor:
    x = transform(ranked(_complex(value), op, "the signal", count))
    for axis in range(2, count + 1):
        x = _along(-axis, transform, x)
    return x


def fft2d(input: Any, name: str | None = None) -> Tensor:
    """The discrete Fourier transform of complex numbers over the last two axes."""
    return _over_last_axes("fft2d", fft, input, 2)


def ifft2d(input: Any, name: str | None = None) -> Tensor:
    """The inverse of `fft2d`."""
    return _over_last_axes("ifft2d", ifft, input, 2)


def fft3d(input: Any, name: str | None = None) -> Tensor:
    """The discrete Fourier transform of complex numbers over the last three axes."""
    return _over_last_axes("fft3d", fft, input, 3)


def ifft3d(input: Any, name: str | None = None) -> Tensor:
    """The inverse of `fft3d`."""
    return _over_last_axes("ifft3d", ifft, input, 3)


def _lengths(op: str, fft_length: Any, defaults: list[Size]) -> list[Size]:
    lengths = defaults if fft_length is None else size_list(fft_length, "lengths", len(defaults))
    expect(len(lengths) == len(defaults), op, f"`fft_length` needs {len(defaults)} entries, not {len(lengths)}")
    for length in lengths:
        expect(length >= 0, op, "the length {} is negative", length)
    return lengths


def fitted(x: Tensor, length: Size) -> Tensor:
    """Cut the last axis, or extend it with zeros."""
    if isinstance(length, int) and x._shape and length == x._shape[-1]:
        return x
    return span(pad_last_axis(x, 0, at_least(length - dimension(x, -1), 0)), -1, 0, length)


def rfft(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """The transform of real numbers along the last axis, without the negative frequencies."""
    x = ranked(typed(input_tensor, "rfft", dtypes.FLOATS[1:]), "rfft", "the signal", 1)
    (length,) = _lengths("rfft", fft_length, [dimension(x, -1)])
    return apply(ops.real_fourier, fitted(x, length))


def irfft(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """The inverse of `rfft`. The length is taken to be even unless it is given."""
    x = ranked(typed(_complex(input_tensor), "irfft", dtypes.COMPLEX), "irfft", "the spectrum", 1)
    (length,) = _lengths("irfft", fft_length, [at_least(2 * (dimension(x, -1) - 1), 0)])
    frequencies = length // 2 + 1 - at_least(1 - length, 0)
    return apply(ops.inverse_real_fourier, fitted(x, frequencies), arrays.integers(length))


def _of_reals(op: str, value: Any, fft_length: Any, count: int) -> Tensor:
    x = ranked(value, op, "the signal", count)
    lengths = _lengths(op, fft_length, [dimension(x, axis) for axis in range(-count, 0)])
    x = rfft(x, lengths[-1:])
    for axis in range(2, count + 1):
        x = _along(-axis, fft, x, lengths[-axis])
    return x


def _to_reals(op: str, value: Any, fft_length: Any, count: int) -> Tensor:
    x = ranked(_complex(value), op, "the spectrum", count)
    *sizes, last = (dimension(x, axis) for axis in range(-count, 0))
    lengths = _lengths(op, fft_length, [*sizes, at_least(2 * (last - 1), 0)])
    for axis in range(-count, -1):
        x = _along(axis, ifft, x, lengths[axis])
    return irfft(x, lengths[-1:])


def rfft2d(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """The transform of real numbers over the last two axes, without the negative frequencies of the last."""
    return _of_reals("rfft2d", input_tensor, fft_length, 2)


def irfft2d(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """The inverse of `rfft2d`."""
    return _to_reals("irfft2d", input_tensor, fft_length, 2)


def rfft3d(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """The transform of real numbers over the last three axes, without the negative frequencies of the last."""
    return _of_reals("rfft3d", input_tensor, fft_length, 3)


def irfft3d(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """The inverse of `rfft3d`."""
    return _to_reals("irfft3d", input_tensor, fft_length, 3)


def _as_numpy_does(name: str, x: Tensor, fft_length: Any, axes: Any, norm: str | None) -> Tensor:
    arrays.rank(x, f"{name}d")
    lengths = None if fft_length is None else size_list(fft_length, "lengths")
    return getattr(fourier, name)(x, lengths, None if axes is None else axis_list(axes), norm)


def fftnd(
    input_tensor: Any, fft_length: Any = None, axes: Any = None, norm: str | None = None, name: str | None = None
) -> Tensor:
    """The transform over some axes, or all, each cut or padded to its `fft_length`. `norm` is as in NumPy."""
    return _as_numpy_does("fftn", typed(_complex(input_tensor), "fftnd", dtypes.COMPLEX), fft_length, axes, norm)


def ifftnd(
    input_tensor: Any, fft_length: Any = None, axes: Any = None, norm: str | None = None, name: str | None = None
) -> Tensor:
    """The inverse of `fftnd`."""
    return _as_numpy_does("ifftn", typed(_complex(input_tensor), "ifftnd", dtypes.COMPLEX), fft_length, axes, norm)


def rfftnd(
    input_tensor: Any, fft_length: Any = None, axes: Any = None, norm: str | None = None, name: str | None = None
) -> Tensor:
    """`fftnd` of real numbers, without the negative frequencies of the last of the axes."""
    return _as_numpy_does("rfftn", typed(input_tensor, "rfftnd", dtypes.FLOATS[1:]), fft_length, axes, norm)


def irfftnd(
    input_tensor: Any, fft_length: Any = None, axes: Any = None, norm: str | None = None, name: str | None = None
) -> Tensor:
    """The inverse of `rfftnd`."""
    return _as_numpy_does("irfftn", typed(_complex(input_tensor), "irfftnd", dtypes.COMPLEX), fft_length, axes, norm)


def _shifted(op: str, value: Any, axes: Any, direction: int) -> Tensor:
    x = as_tensor(value)
    axes = list(range(arrays.rank(x, op))) if axes is None else axis_list(axes)
    return roll(x, [direction * (dimension(x, axis) // 2) for axis in axes], axes)


def fftshift(x: Any, axes: Any = None, name: str | None = None) -> Tensor:
    """Move the zero frequency to the middle of the given axes, or of all."""
    return _shifted("fftshift", x, axes, 1)


def ifftshift(x: Any, axes: Any = None, name: str | None = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted("ifftshift", x, axes, -1)


def _raised_cosine(window_length: Any, periodic: bool, dtype: Any, level: float) -> Tensor:
    length = one_size(window_length, "window length")
    period = length - length % 2 if periodic else length - 1  # As in TensorFlow, an odd window is always symmetric.
    angles = cast(arrays.arange(length), dtype) * (2 * math.pi) / cast(at_least(period, 1), dtype)
    return arrays.select(length == 1, 1, level - (1 - level) * cos(angles))


def hann_window(
    window_length: Any, periodic: bool = True, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """A raised cosine that starts at 0."""
    return _raised_cosine(window_length, periodic, dtype, 0.5)


def hamming_window(
    window_length: Any, periodic: bool = True, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """A raised cosine that starts at 0.08."""
    return _raised_cosine(window_length, periodic, dtype, 0.54)


def frame(
    signal: Any,
    frame_length: int,
    frame_step: int,
    pad_end: bool = False,
    pad_value: Any = 0,
    axis: int = -1,
    name: str | None = None,
) -> Tensor:
    """Replace an axis with two: the frames that start every `frame_step` elements, and the elements of each."""
    x = ranked(signal, "frame", "the signal", 1)
    axis, size, step = axis_of(x, axis, "frame"), static(frame_length, "frame_length"), static(frame_step, "frame_step")
    expect(size > 0 and step > 0, "frame", f"the length {size} and the step {step} must be positive")
    if pad_end:
        missing = at_least(size - 1 - (dimension(x, axis) - 1) % step, 0)
        x = move_axis(pad_last_axis(move_axis(x, axis, -1, "frame"), 0, missing, pad_value), -1, axis, "frame")
    return apply(ops.windows, x, axis=axis, size=size, stride=step, dilation=1)


def stft(
    signals: Any,
    frame_length: int,
    frame_step: int,
    fft_length: Any = None,
    window_fn: Callable[..., Tensor] | None = hann_window,
    pad_end: bool = False,
    name: str | None = None,
) -> Tensor:
    """The `rfft` of each windowed frame. `fft_length` defaults to the least power of two that holds a frame."""
    frames = frame(signals, frame_length, frame_step, pad_end)
    size = dimension(frames, -1)
    windowed = frames if window_fn is None else frames * window_fn(size, dtype=frames.dtype)
    return rfft(windowed, [1 << (size - 1).bit_length() if fft_length is None else fft_length])


def overlap_and_add(signal: Any, frame_step: int, name: str | None = None) -> Tensor:
    """Add up the frames in the last two axes, which start every `frame_step` elements."""
    x, step = ranked(signal, "overlap_and_add", "the frames", 2), static(frame_step, "frame_step")
    expect(step > 0, "overlap_and_add", f"the step {step} must be positive")
    length = arrays.integers(at_least((dimension(x, -2) - 1) * step + dimension(x, -1), 0))
    return apply(ops.overlap_add, x, length, axis=arrays.rank(x, "overlap_and_add") - 2, stride=step, dilation=1)


def inverse_stft(
    stfts: Any,
    frame_length: int,
    frame_step: int,
    fft_length: Any = None,
    window_fn: Callable[..., Tensor] | None = hann_window,
    name: str | None = None,
) -> Tensor:
    """Add up the windowed `irfft` of each frame. It undoes `stft` if the window is from `inverse_stft_window_fn`."""
    size = static(frame_length, "frame_length")
    spectra = ranked(_complex(stfts), "inverse_stft", "the spectra", 2)
    frames = fitted(irfft(spectra, [1 << (size - 1).bit_length() if fft_length is None else fft_length]), size)
    return overlap_and_add(frames if window_fn is None else frames * window_fn(size, dtype=frames.dtype), frame_step)


def inverse_stft_window_fn(
    frame_step: int, forward_window_fn: Callable[..., Tensor] = hann_window, name: str | None = None
) -> Callable[..., Tensor]:
    """The window function with which `inverse_stft` gives back a signal, away from its ends."""

    def window_fn(frame_length: int, dtype: Any = dtypes.float32) -> Tensor:
        window, step = forward_window_fn(frame_length, dtype=dtype), static(frame_step, "frame_step")
        overlaps = arrays.reduce(ops.reduce_sum, frame(window * window, step, step, pad_end=True), 0)
        return window / apply(ops.gather, overlaps, arrays.arange(frame_length) % step, axis=0)

    return window_fn
