"""Fourier transforms, windows and frames."""

# fmt: off
# isort: off
from autograph.api.fourier import (
    fft, fft2d, fftshift, frame, hamming_window, hann_window, ifft, ifft2d, ifftshift, irfft, irfft2d, rfft, rfft2d,
    stft,
)
from autograph.api.namespaces import publish as _publish

__all__ = [
    "fft", "fft2d", "fftshift", "frame", "hamming_window", "hann_window", "ifft", "ifft2d", "ifftshift", "irfft",
    "irfft2d", "rfft", "rfft2d", "stft",
]

_publish(__name__)
