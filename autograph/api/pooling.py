"""Pooling: a view of the sliding windows, and then a reduction."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from autograph.api.arguments import typed
from autograph.api.reductions import argmax, reduce_max, reduce_sum
from autograph.api.windows import Geometry, Window, padded
from autograph.runtime.ops.reductions import accumulator_dtype, neutral
from autograph.tracing import arithmetic, arrays
from autograph.tracing.arrays import along, cast, dimensions
from autograph.tracing.operands import as_tensor
from autograph.tracing.tensor import Tensor

_MOST_UNROLLED_TAPS = 8


def _maximum(x: Tensor, window: Window) -> Tensor:
    """As in TensorFlow, the first of equal elements takes the whole gradient, which `reduce_max` would share."""
    least, axis = neutral("max", x.dtype), window.axis + 1
    taps = window.taps(padded(x, [window], least))
    if window.size <= _MOST_UNROLLED_TAPS:
        return functools.reduce(arithmetic.maximum, [taps[along(axis, tap)] for tap in range(window.size)])
    numbers = arrays.arange(window.size)[(..., *[None] * (len(dimensions(x)) - axis))]
    return reduce_max(arrays.select(numbers == argmax(taps, axis)[along(axis, None)], taps, least), axis)


def _average(x: Tensor, window: Window) -> Tensor:
    """Padding does not count."""

    def total(x: Tensor) -> Tensor:
        return reduce_sum(window.taps(padded(x, [window], 0)), window.axis + 1)

    wide = cast(typed(x, "avg_pool"), accumulator_dtype(x.dtype))
    line = [size if axis == window.axis else 1 for axis, size in enumerate(dimensions(x))]
    counts = window.size if window.padding == "VALID" else total(arrays.broadcast_to(cast(1, wide.dtype), line))
    return cast(total(wide) / counts, x.dtype)


def _pool(
    op: str,
    combine: Callable[[Tensor, Window], Tensor],
    count: int | None,
    input: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None,
) -> Tensor:
    """Pool over `count` spatial axes, or over all that the input has."""
    x = as_tensor(input)
    geometry = Geometry(op, count or arrays.rank(x, op) - 2, data_format)
    # One axis at a time, which is the same as the whole window and less work.
    windows = reversed(geometry.windows(ksize, strides, padding))
    return geometry.restored(functools.reduce(combine, windows, geometry.channels_last(x)))


def max_pool(
    input: Any, ksize: Any, strides: Any, padding: Any, data_format: str | None = None, name: str | None = None
) -> Tensor:
    """The maximum of each window of size `ksize`, leaving out the padding."""
    return _pool("max_pool", _maximum, None, input, ksize, strides, padding, data_format)


def max_pool1d(
    input: Any, ksize: Any, strides: Any, padding: Any, data_format: str | None = "NWC", name: str | None = None
) -> Tensor:
    """`max_pool` for sequences."""
    return _pool("max_pool1d", _maximum, 1, input, ksize, strides, padding, data_format)


def max_pool2d(
    input: Any, ksize: Any, strides: Any, padding: Any, data_format: str | None = "NHWC", name: str | None = None
) -> Tensor:
    """`max_pool` for images."""
    return _pool("max_pool2d", _maximum, 2, input, ksize, strides, padding, data_format)


def max_pool3d(
    input: Any, ksize: Any, strides: Any, padding: Any, data_format: str | None = "NDHWC", name: str | None = None
) -> Tensor:
    """`max_pool` for volumes."""
    return _pool("max_pool3d", _maximum, 3, input, ksize, strides, padding, data_format)


def avg_pool(
    input: Any, ksize: Any, strides: Any, padding: Any, data_format: str | None = None, name: str | None = None
) -> Tensor:
    """The mean of each window of size `ksize`, leaving out the padding."""
    return _pool("avg_pool", _average, None, input, ksize, strides, padding, data_format)


def avg_pool1d(
    input: Any, ksize: Any, strides: Any, padding: Any, data_format: str | None = "NWC", name: str | None = None
) -> Tensor:
    """`avg_pool` for sequences."""
    return _pool("avg_pool1d", _average, 1, input, ksize, strides, padding, data_format)


def avg_pool2d(
    input: Any, ksize: Any, strides: Any, padding: Any, data_format: str | None = "NHWC", name: str | None = None
) -> Tensor:
    """`avg_pool` for images."""
    return _pool("avg_pool2d", _average, 2, input, ksize, strides, padding, data_format)


def avg_pool3d(
    input: Any, ksize: Any, strides: Any, padding: Any, data_format: str | None = "NDHWC", name: str | None = None
) -> Tensor:
    """`avg_pool` for volumes."""
    return _pool("avg_pool3d", _average, 3, input, ksize, strides, padding, data_format)
