"""The translations of TensorFlow's convolutions and pools."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import autograph as tf
from autograph.tracing import arrays
from autograph.tracing.tensor import Tensor


def _window(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def convolve(
        *operands: Tensor,
        strides: Any,
        padding: str,
        explicit_paddings: Any = (),
        data_format: Any = None,
        dilations: Any = None,
    ) -> Tensor:
        layout = data_format or ("NDHWC" if len(strides) == 5 else "NHWC")
        return function(*operands, strides, _padding(padding, explicit_paddings), layout, dilations)

    return convolve


def _padding(padding: str, amounts: Any) -> Any:
    return [list(pair) for pair in zip(amounts[::2], amounts[1::2])] if padding == "EXPLICIT" else padding


def _pool(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, *, ksize, strides, padding, explicit_paddings=(), data_format="NHWC": function(
        x, ksize, strides, _padding(padding, explicit_paddings), data_format
    )


def _space_to_batch(x: Tensor, block: Tensor, paddings: Tensor) -> Tensor:
    """With its reverse, it is how TensorFlow dilates some convolutions."""
    factors = arrays.axis_list(block)
    count, rest = len(factors), arrays.rank(x, "SpaceToBatchND") - len(factors) - 1
    x = tf.pad(x, tf.concat([[[0, 0]], paddings, tf.zeros([rest, 2], paddings.dtype)], 0))
    batch, *sizes = arrays.dimensions(x)
    blocks = [size // factor for size, factor in zip(sizes, factors)]
    x = tf.reshape(x, [batch, *[part for pair in zip(blocks, factors) for part in pair], *sizes[count:]])
    order = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2), *range(2 * count + 1, 2 * count + 1 + rest)]
    return tf.reshape(tf.transpose(x, order), [batch * math.prod(factors), *blocks, *sizes[count:]])


def _batch_to_space(x: Tensor, block: Tensor, crops: Tensor) -> Tensor:
    factors, (batch, *sizes) = arrays.axis_list(block), arrays.dimensions(x, "BatchToSpaceND")
    count, batch = len(factors), batch // math.prod(factors)
    order = [
        count,
        *[axis for own in range(count) for axis in (count + 1 + own, own)],
        *range(2 * count + 1, count + 1 + len(sizes)),
    ]
    whole = [size * factor for size, factor in zip(sizes, factors)]
    x = tf.reshape(tf.transpose(tf.reshape(x, [*factors, batch, *sizes]), order), [batch, *whole, *sizes[count:]])
    return x[(slice(None), *[slice(crops[axis, 0], size - crops[axis, 1]) for axis, size in enumerate(whole)])]


def _depthwise(x: Tensor, filters: Tensor, strides: Any, padding: Any, layout: str, dilations: Any) -> Tensor:
    spatial = dilations and (dilations[1:3] if layout == "NHWC" else dilations[2:])
    return tf.nn.depthwise_conv2d(x, filters, strides, padding, layout, spatial)


TRANSLATIONS: dict[str, Callable[..., Any]] = {
    "Conv2D": _window(tf.nn.conv2d),
    "Conv3D": _window(tf.nn.conv3d),
    "DepthwiseConv2dNative": _window(_depthwise),
    "Conv2DBackpropInput": _window(lambda shape, filters, x, *rest: tf.nn.conv2d_transpose(x, filters, shape, *rest)),
    "MaxPool": _pool(tf.nn.max_pool2d),
    "AvgPool": _pool(tf.nn.avg_pool2d),
    "SpaceToBatchND": _space_to_batch,
    "BatchToSpaceND": _batch_to_space,
}
