"""Fourier transforms, windows and frames."""

# fmt: off
# isort: off
from autograph.api.cosines import dct, idct
from autograph.api.fourier import (
    fft, fft2d, fft3d, fftnd, fftshift, frame, hamming_window, hann_window, ifft, ifft2d, ifft3d, ifftnd, ifftshift,
    inverse_stft, inverse_stft_window_fn, irfft, irfft2d, irfft3d, irfftnd, overlap_and_add, rfft, rfft2d, rfft3d,
    rfftnd, stft,
)
from autograph.api.namespaces import publish as _publish

__all__ = [
    "dct", "fft", "fft2d", "fft3d", "fftnd", "fftshift", "frame", "hamming_window", "hann_window", "idct", "ifft",
    "ifft2d", "ifft3d", "ifftnd", "ifftshift", "inverse_stft", "inverse_stft_window_fn", "irfft", "irfft2d", "irfft3d",
    "irfftnd", "overlap_and_add", "rfft", "rfft2d", "rfft3d", "rfftnd", "stft",
]

_publish(__name__)
