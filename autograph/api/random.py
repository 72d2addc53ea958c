"""The random functions: those that draw from the process's own streams, and the stateless ones."""

from __future__ import annotations

from typing import Any

from autograph.api import distributions
from autograph.api.arguments import expect, ranked, typed
from autograph.api.creation import broadcast_dynamic_shape
from autograph.api.distributions import Source, mix
from autograph.api.generators import positions_in, streams
from autograph.runtime import dtypes
from autograph.runtime.dtypes import int64
from autograph.tracing import arrays
from autograph.tracing.arrays import cast
from autograph.tracing.operands import as_tensor
from autograph.tracing.tensor import Tensor, TensorLike


def uniform(
    shape: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Numbers from `minval` up to `maxval`, which is left out. For floats it is 1 by default."""
    return distributions.uniform(streams.source(seed), shape, minval, maxval, dtype)


def normal(
    shape: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Samples of a normal distribution."""
    return distributions.normal(streams.source(seed), shape, mean, stddev, dtype)


def truncated_normal(
    shape: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Samples of a normal distribution that lie within two standard deviations of its mean."""
    return distributions.truncated_normal(streams.source(seed), shape, mean, stddev, dtype)


def categorical(
    logits: Any, num_samples: Any, dtype: Any = None, seed: int | None = None, name: str | None = None
) -> Tensor:
    """For each row of logits, `num_samples` classes drawn with the probabilities of its softmax. They are int64."""
    return distributions.categorical(streams.source(seed), logits, num_samples, int64 if dtype is None else dtype)


def gamma(
    shape: Any,
    alpha: Any,
    beta: Any = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`shape` samples for each shape parameter `alpha` and rate `beta`, whose axes come last. Both have gradients."""
    each = arrays.shape(alpha) if beta is None else broadcast_dynamic_shape(arrays.shape(alpha), arrays.shape(beta))
    return distributions.gamma(streams.source(seed), arrays.concat([arrays.sizes(shape), each]), alpha, beta, dtype)


def poisson(
    shape: Any, lam: Any, dtype: Any = dtypes.float32, seed: int | None = None, name: str | None = None
) -> Tensor:
    """`shape` samples for each rate `lam`, whose axes come last."""
    return distributions.poisson(
        streams.source(seed), arrays.concat([arrays.sizes(shape), arrays.shape(lam)]), lam, dtype
    )


def shuffle(value: Any, seed: int | None = None, name: str | None = None) -> Tensor:
    """The rows of a tensor in random order."""
    return distributions.shuffle(streams.source(seed), value)


def dropout(x: Any, rate: Any, noise_shape: Any = None, seed: int | None = None, name: str | None = None) -> Tensor:
    """Zero each element with probability `rate`, and scale the others up so as to keep the mean."""
    x = typed(x, "dropout")
    rate = ranked(cast(rate, x.dtype), "dropout", "the rate", 0, 0) if isinstance(rate, TensorLike) else float(rate)
    expect((rate >= 0) & (rate < 1), "dropout", "the rate must be at least 0 and below 1, but is {}", rate)
    if isinstance(rate, float) and rate == 0:
        return x
    if noise_shape is None:
        noise_shape = arrays.shape(x)
    elif not isinstance(noise_shape, TensorLike):
        noise_shape = [arrays.dimension(x, axis) if size is None else size for axis, size in enumerate(noise_shape)]
    is_kept = uniform(noise_shape, seed=seed) >= rate
    return arrays.select(arrays.broadcast_like(is_kept, x), x / (1 - rate), 0)


def _stateless(seed: Any) -> Source:
    first, second = arrays.ensure_shape(typed(seed, "seed", dtypes.INTEGERS), [2])
    return lambda shape: mix(mix(first, second), positions_in(shape))


def stateless_uniform(
    shape: Any,
    seed: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
    alg: str = "auto_select",
) -> Tensor:
    """Like `uniform`, but the same for the same `seed`, a pair of integers."""
    return distributions.uniform(_stateless(seed), shape, minval, maxval, dtype)


def stateless_normal(
    shape: Any,
    seed: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
    alg: str = "auto_select",
) -> Tensor:
    """Like `normal`, but the same for the same `seed`, a pair of integers."""
    return distributions.normal(_stateless(seed), shape, mean, stddev, dtype)


def stateless_truncated_normal(
    shape: Any,
    seed: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
    alg: str = "auto_select",
) -> Tensor:
    """Like `truncated_normal`, but the same for the same `seed`, a pair of integers."""
    return distributions.truncated_normal(_stateless(seed), shape, mean, stddev, dtype)


def stateless_categorical(
    logits: Any, num_samples: Any, seed: Any, dtype: Any = int64, name: str | None = None
) -> Tensor:
    """Like `categorical`, but the same for the same `seed`, a pair of integers."""
    return distributions.categorical(_stateless(seed), logits, num_samples, dtype)


def stateless_gamma(
    shape: Any, seed: Any, alpha: Any, beta: Any = None, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """Like `gamma`, but the same for the same `seed`. Here `shape` is the whole shape of the result."""
    return distributions.gamma(_stateless(seed), shape, alpha, beta, dtype)


def stateless_poisson(shape: Any, seed: Any, lam: Any, dtype: Any = dtypes.int32, name: str | None = None) -> Tensor:
    """Like `poisson`, but the same for the same `seed`. Here `shape` is the whole shape of the result."""
    return distributions.poisson(_stateless(seed), shape, lam, dtype)


def split(seed: Any, num: Any = 2, alg: str = "auto_select") -> Tensor:
    """`num` independent seeds for the stateless functions, as the rows of a tensor."""
    return cast(mix(_stateless(seed)([num, 2]), 2**63), as_tensor(seed).dtype)


def fold_in(seed: Any, data: Any, alg: str = "auto_select") -> Tensor:
    """A seed for the stateless functions that depends on `seed` and on an integer, such as the number of a step."""
    return cast(mix(~_stateless(seed)([2]), arrays.integers(data, "data")), as_tensor(seed).dtype)
