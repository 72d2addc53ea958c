"""Convolution: a view of the sliding windows, and then a matmul."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from autograph.api.arguments import (
    expect,
    expect_same_sizes,
    size_list,
)
from autograph.api.contractions import einsum
from autograph.api.layout import span
from autograph.api.reductions import reduce_sum
from autograph.api.windows import Geometry, Window, padded
from autograph.runtime import ops
from autograph.tracing import arrays
from autograph.tracing.arrays import dimension, dimensions
from autograph.tracing.dispatch import apply
from autograph.tracing.operands import as_tensor
from autograph.tracing.tensor import Tensor


def _patches(x: Tensor, windows: Sequence[Window]) -> Tensor:
    """The input with each spatial axis split into positions and taps."""
    return functools.reduce(lambda x, window: window.taps(x), reversed(windows), padded(x, windows, 0))


def _convolve(geometry: Geometry, input: Any, filters: Any, strides: Any, padding: Any, dilations: Any) -> Tensor:
    x, filters, sizes = geometry.operands(input, filters)
    patches = _patches(x, geometry.windows(sizes, strides, padding, dilations))
    channels, (*_, inputs, outputs) = dimension(x, -1), dimensions(filters)
    groups = channels // inputs if isinstance(channels, int) and isinstance(inputs, int) and inputs else 1
    fits = groups > 0 and (channels == groups * inputs) & (outputs % groups == 0)
    expect(fits, geometry.op, "filters from {} channels to {} do not fit an input of {}", inputs, outputs, channels)
    if groups == 1:  # With the image's axes kept apart, the patches are gathered a row at a time and stay in cache.
        last, terms = 2 * len(sizes) + 1, math.prod(sizes) * inputs
        patches = arrays.transpose(patches, [0, *range(1, last, 2), *range(2, last, 2), last])
        rows = arrays.reshape(patches, [*dimensions(patches)[: len(sizes) + 1], terms])
        return geometry.restored(rows @ arrays.reshape(filters, [terms, outputs]))
    patches = arrays.reshape(patches, [*dimensions(patches)[:-1], groups, inputs])
    filters = arrays.reshape(filters, [*sizes, inputs, groups, outputs // groups])
    result = einsum(f"{geometry.patches}gc,{geometry.taps}cgo->n{geometry.positions}go", patches, filters)
    return geometry.restored(arrays.reshape(result, [*dimensions(result)[:-2], outputs]))


def convolution(
    input: Any,
    filters: Any,
    strides: Any = None,
    padding: Any = "VALID",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """`conv1d`, `conv2d` or `conv3d`, as the rank of the filters suggests."""
    geometry = Geometry("convolution", arrays.rank(as_tensor(filters), "convolution") - 2, data_format)
    return _convolve(geometry, input, filters, strides, padding, dilations)


def conv1d(
    input: Any,
    filters: Any,
    stride: Any,
    padding: Any,
    data_format: str = "NWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Correlate sequences with filters of shape `[width, in_channels, out_channels]`."""
    return _convolve(Geometry("conv1d", 1, data_format), input, filters, stride, padding, dilations)


def conv2d(
    input: Any,
    filters: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Correlate images with filters of shape `[height, width, in_channels, out_channels]`.

    `padding` is "SAME", "VALID", or a pair of amounts for each axis. An input with a multiple of `in_channels` is
    split into groups.
    """
    return _convolve(Geometry("conv2d", 2, data_format), input, filters, strides, padding, dilations)


def conv3d(
    input: Any,
    filters: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NDHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Correlate volumes with filters of shape `[depth, height, width, in_channels, out_channels]`."""
    return _convolve(Geometry("conv3d", 3, data_format), input, filters, strides, padding, dilations)


def depthwise_conv2d(
    input: Any,
    filter: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Correlate each channel with its own filters, of shape `[height, width, channels, multiplier]`."""
    geometry = Geometry("depthwise_conv2d", 2, data_format)
    x, filters, sizes = geometry.operands(input, filter)
    *_, channels, multiplier = dimensions(filters)
    expect_same_sizes(geometry.op, "the channels of the input and the filters", [dimension(x, -1)], [channels])
    patches = _patches(x, geometry.windows(sizes, strides, padding, dilations))
    result = reduce_sum(patches[..., None] * filters[:, None], [2, 4])
    return geometry.restored(arrays.reshape(result, [*dimensions(result)[:3], channels * multiplier]))


def _spread(
    geometry: Geometry, input: Any, filters: Any, output_shape: Any, strides: Any, padding: Any, dilations: Any
) -> Tensor:
    x, filters, sizes = geometry.operands(input, filters)
    windows = geometry.windows(sizes, strides, padding, dilations)
    wanted = size_list(output_shape, "output shape", x._rank)
    expect(len(wanted) == x._rank, geometry.op, f"the output shape needs {x._rank} entries, not {len(wanted)}")
    channels, batch, *lengths = wanted.pop(geometry.channel_axis), *wanted
    amounts = [window.amounts(length) for window, length in zip(windows, lengths)]
    totals = [length + before + after for length, (before, after) in zip(lengths, amounts)]
    positions = [(total - window.reach) // window.stride + 1 for window, total in zip(windows, totals)]
    role = "the shapes of the input and of a convolution of the output"
    expect_same_sizes(geometry.op, role, dimensions(x), [batch, *positions, dimension(filters, -1)])
    expect_same_sizes(geometry.op, "the channels of the output and the filters", [channels], [dimension(filters, -2)])
    result = einsum(f"n{geometry.positions}o,{geometry.taps}co->{geometry.patches}c", x, filters)
    for (axis, _, stride, dilation, _), length, total, (before, _) in zip(windows, lengths, totals, amounts):
        result = apply(ops.overlap_add, result, arrays.integers(total), axis=axis, stride=stride, dilation=dilation)
        result = span(result, axis, before, length)
    return geometry.restored(result)


def conv1d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str = "NWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The adjoint of `conv1d` on an input of shape `output_shape`."""
    geometry = Geometry("conv1d_transpose", 1, data_format)
    return _spread(geometry, input, filters, output_shape, strides, padding, dilations)


def conv2d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The adjoint of `conv2d` on an input of shape `output_shape`."""
    geometry = Geometry("conv2d_transpose", 2, data_format)
    return _spread(geometry, input, filters, output_shape, strides, padding, dilations)
