"""Fourier transforms along the last axes, and the windows and frames that go with them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from autograph.api.arguments import Size, at_least, axis_list, axis_of, expect, one_size, ranked, size_list, typed
from autograph.api.elementwise import cos
from autograph.api.layout import move_axis, roll, span
from autograph.api.matrices import matrix_transpose, pad_last_axis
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


def _on_columns(transform: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    return matrix_transpose(transform(matrix_transpose(x)))


def fft2d(input: Any, name: str | None = None) -> Tensor:
    """The discrete Fourier transform of complex numbers over the last two axes."""
    return _on_columns(fft, fft(ranked(_complex(input), "fft2d", "the signal", 2)))


def ifft2d(input: Any, name: str | None = None) -> Tensor:
    """The inverse of `fft2d`."""
    return _on_columns(ifft, ifft(ranked(_complex(input), "ifft2d", "the signal", 2)))


def _lengths(op: str, fft_length: Any, defaults: list[Size]) -> list[Size]:
    lengths = defaults if fft_length is None else size_list(fft_length, "lengths", len(defaults))
    expect(len(lengths) == len(defaults), op, f"`fft_length` needs {len(defaults)} entries, not {len(lengths)}")
    for length in lengths:
        expect(length >= 0, op, "the length {} is negative", length)
    return lengths


def _fitted(x: Tensor, length: Size) -> Tensor:
    """Cut the last axis, or extend it with zeros."""
    if isinstance(length, int) and x._shape and length == x._shape[-1]:
        return x
    return span(pad_last_axis(x, 0, at_least(length - dimension(x, -1), 0)), -1, 0, length)


def rfft(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """The transform of real numbers along the last axis, without the negative frequencies."""
    x = ranked(typed(input_tensor, "rfft", dtypes.FLOATS[1:]), "rfft", "the signal", 1)
    (length,) = _lengths("rfft", fft_length, [dimension(x, -1)])
    return apply(ops.real_fourier, _fitted(x, length))


def irfft(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """The inverse of `rfft`. The length is taken to be even unless it is given."""
    x = ranked(typed(_complex(input_tensor), "irfft", dtypes.COMPLEX), "irfft", "the spectrum", 1)
    (length,) = _lengths("irfft", fft_length, [at_least(2 * (dimension(x, -1) - 1), 0)])
    frequencies = length // 2 + 1 - at_least(1 - length, 0)
    return apply(ops.inverse_real_fourier, _fitted(x, frequencies), arrays.integers(length))


def rfft2d(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """The transform of real numbers over the last two axes, without the negative frequencies of the last."""
    x = ranked(input_tensor, "rfft2d", "the signal", 2)
    rows, columns = _lengths("rfft2d", fft_length, [dimension(x, -2), dimension(x, -1)])
    return _on_columns(lambda x: fft(_fitted(x, rows)), rfft(x, [columns]))


def irfft2d(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
    """The inverse of `rfft2d`."""
    x = ranked(_complex(input_tensor), "irfft2d", "the spectrum", 2)
    rows, columns = _lengths("irfft2d", fft_length, [dimension(x, -2), at_least(2 * (dimension(x, -1) - 1), 0)])
    return irfft(_on_columns(lambda x: ifft(_fitted(x, rows)), x), [columns])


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
