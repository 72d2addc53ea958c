"""Ops that combine elements along axes. `axis=None` means all of them, and `keepdims` leaves them with size 1."""

from __future__ import annotations

import math
from typing import Any

from autograph.api.arguments import Size, at_least, axis_list, axis_of, typed
from autograph.api.elementwise import exp, is_finite, log, real, root, squared_difference, truncatediv
from autograph.api.layout import squeeze
from autograph.runtime import dtypes, ops
from autograph.runtime.ops.reductions import accumulator_dtype, neutral
from autograph.tracing import arrays
from autograph.tracing.arrays import along, cast
from autograph.tracing.dispatch import apply
from autograph.tracing.operands import as_tensor
from autograph.tracing.tensor import Tensor


def reduce_sum(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None) -> Tensor:
    """The sum along axes. Integers keep their dtype, and wrap."""
    return arrays.reduce(ops.reduce_sum, as_tensor(input_tensor), axis, keepdims)


def reduce_prod(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None) -> Tensor:
    """The product along axes."""
    return arrays.reduce(ops.reduce_prod, as_tensor(input_tensor), axis, keepdims)


def reduce_max(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None) -> Tensor:
    """The greatest element along axes, or NaN if there is one."""
    return arrays.reduce(ops.reduce_max, as_tensor(input_tensor), axis, keepdims)


def reduce_min(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None) -> Tensor:
    """The least element along axes, or NaN if there is one."""
    return arrays.reduce(ops.reduce_min, as_tensor(input_tensor), axis, keepdims)


def reduce_all(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None) -> Tensor:
    """Whether all the bools along axes are true."""
    return arrays.reduce(ops.reduce_all, as_tensor(input_tensor, hint=dtypes.bool), axis, keepdims)  # `[]` is bool.


def reduce_any(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None) -> Tensor:
    """Whether any bool along axes is true."""
    return arrays.reduce(ops.reduce_any, as_tensor(input_tensor, hint=dtypes.bool), axis, keepdims)  # `[]` is bool.


def _count(x: Tensor, axis: Any) -> Size:
    if axis is None:
        return arrays.size(x)
    first, *others = [arrays.dimension(x, item) for item in axis_list(axis)] or [1]
    return math.prod(others, start=first)


def reduce_mean(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None) -> Tensor:
    """The mean along axes. That of integers is rounded towards zero."""
    x = typed(input_tensor, "reduce_mean", dtypes.NUMBERS)
    wide = dtypes.int64 if x.dtype.is_integer and x.dtype.size < 8 else accumulator_dtype(x.dtype)
    total, count = reduce_sum(cast(x, wide), axis, keepdims), _count(x, axis)
    mean = truncatediv(total, cast(at_least(count, 1), wide)) if wide.is_integer else total / cast(count, wide)
    return cast(mean, x.dtype)


def reduce_variance(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None) -> Tensor:
    """The mean squared distance from the mean, along axes."""
    x = typed(input_tensor, "reduce_variance", dtypes.INEXACT)
    return reduce_mean(real(squared_difference(x, reduce_mean(x, axis, keepdims=True))), axis, keepdims)


def reduce_std(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None) -> Tensor:
    """The square root of the variance along axes."""
    return root(reduce_variance(typed(input_tensor, "reduce_std", dtypes.INEXACT), axis, keepdims))


def reduce_logsumexp(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None) -> Tensor:
    """`log(reduce_sum(exp(x)))`, without overflow."""
    x = typed(input_tensor, "reduce_logsumexp")
    peak = apply(ops.stop_gradient, reduce_max(x, axis, keepdims=axis is not None))
    peak = arrays.select(is_finite(peak), peak, 0)
    total = log(reduce_sum(exp(x - peak), axis, keepdims))
    return total + (peak if keepdims or axis is None or not axis_list(axis) else squeeze(peak, axis))


def count_nonzero(
    input: Any, axis: Any = None, keepdims: bool | None = None, dtype: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    """How many elements along axes are not zero, false or empty."""
    x = as_tensor(input)
    return cast(reduce_sum(cast(x != arrays.zero(x.dtype), dtypes.int64), axis, bool(keepdims)), dtype)


def zero_fraction(value: Any, name: str | None = None) -> Tensor:
    """The share of the elements that are zero, as a float32 scalar."""
    x = as_tensor(value)
    return cast(reduce_mean(cast(x == arrays.zero(x.dtype), dtypes.float64)), dtypes.float32)


def argmax(input: Any, axis: Any = None, output_type: Any = dtypes.int64, name: str | None = None) -> Tensor:
    """The first position of the greatest element along an axis, which is 0 by default. NaN counts as greatest."""
    (axis,) = axis_list(0 if axis is None else axis)
    return cast(apply(ops.argmax, as_tensor(input), axis=axis), output_type)


def argmin(input: Any, axis: Any = None, output_type: Any = dtypes.int64, name: str | None = None) -> Tensor:
    """The first position of the least element along an axis, which is 0 by default. NaN counts as least."""
    (axis,) = axis_list(0 if axis is None else axis)
    return cast(apply(ops.argmin, as_tensor(input), axis=axis), output_type)


def _scan(op: ops.Cumulative, combine: str, x: Any, axis: Any, exclusive: bool, reverse: bool) -> Tensor:
    x = typed(x, op.name, op.accepts)
    axis = axis_of(x, axis, op.name)
    backwards = along(axis, slice(None, None, -1))
    x = x[backwards] if reverse else x
    result = apply(op, x[along(axis, slice(-1))] if exclusive else x, axis=axis)
    if exclusive:
        first = arrays.broadcast_like(as_tensor(neutral(combine, x.dtype), x.dtype), x[along(axis, slice(1))])
        result = arrays.concat([first, result], axis)
    return result[backwards] if reverse else result


def cumsum(x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None) -> Tensor:
    """Running sums along an axis. `exclusive` leaves each one's own element out, and `reverse` starts from the end."""
    return _scan(ops.cumsum, "add", x, axis, exclusive, reverse)


def cumprod(x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None) -> Tensor:
    """Running products along an axis, with the options of `cumsum`."""
    return _scan(ops.cumprod, "mul", x, axis, exclusive, reverse)


def cumulative_logsumexp(
    x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
) -> Tensor:
    """Running values of `reduce_logsumexp` along an axis, with the options of `cumsum`."""
    return _scan(ops.cumulative_logsumexp, "max", x, axis, exclusive, reverse)
