"""The layers of neural networks that work element by element or row by row."""

from __future__ import annotations

import math
from typing import Any

from autograph.api.arguments import axis_of, expect, ranked, typed
from autograph.api.elementwise import exp, expm1, log, rsqrt, sigmoid, squared_difference, tanh
from autograph.api.norms import clip_by_norm
from autograph.api.reductions import reduce_max, reduce_mean, reduce_sum
from autograph.api.selection import as_indices, gather
from autograph.runtime import dtypes, ops
from autograph.runtime.ops.reductions import accumulator_dtype
from autograph.tracing import arrays
from autograph.tracing.arithmetic import maximum, minimum
from autograph.tracing.arrays import cast, dimension, select
from autograph.tracing.dispatch import apply
from autograph.tracing.operands import as_tensor, unify
from autograph.tracing.tensor import Tensor, TensorLike


def relu(features: Any, name: str | None = None) -> Tensor:
    """`max(x, 0)`. Its gradient at 0 is 0."""
    return maximum(0, typed(features, "relu", dtypes.REALS))  # A tie's gradient goes to the first operand.


def relu6(features: Any, name: str | None = None) -> Tensor:
    """`min(max(x, 0), 6)`."""
    return minimum(6, relu(features))


def leaky_relu(features: Any, alpha: Any = 0.2, name: str | None = None) -> Tensor:
    """`x` above 0, and `alpha * x` elsewhere."""
    x = typed(features, "leaky_relu", dtypes.REALS)
    x = cast(x, dtypes.float32) if x.dtype.is_integer else x
    return select(x > 0, x, x * alpha)


def elu(features: Any, name: str | None = None) -> Tensor:
    """`x` above 0, and `exp(x) - 1` elsewhere."""
    x = typed(features, "elu")
    return select(x < 0, expm1(minimum(x, 0)), x)


def selu(features: Any, name: str | None = None) -> Tensor:
    """`elu`, scaled on each side so that it keeps a mean of 0 and a variance of 1."""
    x = typed(features, "selu")
    return 1.0507009873554805 * select(x < 0, 1.6732632423543772 * expm1(minimum(x, 0)), x)


def gelu(features: Any, approximate: bool = False, name: str | None = None) -> Tensor:
    """`x` times the normal distribution function at `x`, or the usual approximation of that with `tanh`."""
    x = typed(features, "gelu")
    if approximate:
        return 0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + apply(ops.erf, x * math.sqrt(0.5)))


def silu(features: Any, beta: Any = 1.0) -> Tensor:
    """`x * sigmoid(beta * x)`."""
    x = typed(features, "silu")
    return x * sigmoid(x * beta)


def softsign(features: Any, name: str | None = None) -> Tensor:
    """`x / (1 + abs(x))`."""
    x = typed(features, "softsign")
    return x / (1 + abs(x))


def _below_the_peak(op: str, logits: Any, axis: Any) -> tuple[Tensor, int]:
    """The logits less their maximum, which changes no probability and keeps `exp` from overflowing."""
    x = ranked(typed(logits, op), op, "the logits", 1)
    axis = axis_of(x, -1 if axis is None else axis, op)
    return x - apply(ops.stop_gradient, reduce_max(x, axis, keepdims=True)), axis


def softmax(logits: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """`exp(logits)`, scaled to add up to 1 along an axis, which is the last by default."""
    shifted, axis = _below_the_peak("softmax", logits, axis)
    weights = exp(shifted)
    return weights / reduce_sum(weights, axis, keepdims=True)


def log_softmax(logits: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """The logarithm of `softmax`, without underflow."""
    shifted, axis = _below_the_peak("log_softmax", logits, axis)
    return shifted - log(reduce_sum(exp(shifted), axis, keepdims=True))


def bias_add(value: Any, bias: Any, data_format: str | None = None, name: str | None = None) -> Tensor:
    """Add a vector along the channels: the last axis, or the second if `data_format` starts with "NC"."""
    x, bias = unify(value, bias)
    x, bias = ranked(x, "bias_add", "the input", 1), ranked(bias, "bias_add", "the bias", 1, 1)
    channels_first = data_format is not None and data_format.startswith("NC")
    channels, length = dimension(x, 1 if channels_first else -1), dimension(bias, 0)
    expect(channels == length, "bias_add", "a bias of length {} does not fit {} channels", length, channels)
    return x + (bias[(..., *[None] * (arrays.rank(x, "bias_add") - 2))] if channels_first else bias)


def moments(
    x: Any, axes: Any, shift: Any = None, keepdims: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The mean and the variance along axes."""
    x = typed(x, "moments", dtypes.NUMBERS)
    wide = cast(x, accumulator_dtype(x.dtype))
    mean = reduce_mean(wide, axes, keepdims=True)
    variance = reduce_mean(squared_difference(wide, mean), axes, keepdims)
    return cast(mean if keepdims else arrays.reshape(mean, arrays.shape(variance)), x.dtype), cast(variance, x.dtype)


def batch_normalization(
    x: Any, mean: Any, variance: Any, offset: Any, scale: Any, variance_epsilon: Any, name: str | None = None
) -> Tensor:
    """`(x - mean) / sqrt(variance + variance_epsilon) * scale + offset`. `scale` and `offset` may be None."""
    x = typed(x, "batch_normalization")
    factor = rsqrt(as_tensor(variance, hint=x.dtype) + variance_epsilon)
    result = (x - mean) * (factor if scale is None else factor * scale)
    return cast(result if offset is None else result + offset, x.dtype)


def embedding_lookup(params: Any, ids: Any, max_norm: Any = None, name: str | None = None) -> Tensor:
    """The rows of a table at `ids`, each scaled down to a norm of at most `max_norm` if that is given."""
    if isinstance(params, (list, tuple)) and params and isinstance(params[0], TensorLike):
        params = arrays.concat(params)  # The shards of one table.
    ids = as_indices(ids)
    rows = gather(params, ids)
    if max_norm is None:
        return rows
    return clip_by_norm(
        rows, max_norm, range(arrays.rank(ids, "embedding_lookup"), arrays.rank(rows, "embedding_lookup"))
    )
