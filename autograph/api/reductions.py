"""Ops that combine elements along axes. `axis=None` means all of them, and `keepdims` leaves them with size 1."""

from __future__ import annotations

import math
from typing import Any, Protocol

from autograph.api.arguments import Size, at_least, axis_list, axis_of, typed
from autograph.api.elementwise import exp, is_finite, log, real, root, squared_difference, truncatediv
from autograph.api.layout import squeeze
from autograph.runtime import dtypes, ops
from autograph.runtime.ops.reductions import accumulator_dtype, neutral
from autograph.tracing import arrays
from autograph.tracing.arrays import along, cast
from autograph.tracing.dispatch import apply
from autograph.tracing.docstrings import adopt_docstrings
from autograph.tracing.operands import as_tensor
from autograph.tracing.tensor import Tensor


class Reducer(Protocol):
    def __call__(
        self, input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
    ) -> Tensor: ...


def _reducer(op: ops.Reduction) -> Reducer:
    hint = dtypes.bool if op.accepts == dtypes.BOOLS else None  # For an empty list.

    def function(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None) -> Tensor:
        return arrays.reduce(op, as_tensor(input_tensor, hint=hint), axis, keepdims)

    return function


reduce_sum = _reducer(ops.reduce_sum)
"""The sum along axes. Integers keep their dtype, and wrap."""
reduce_prod = _reducer(ops.reduce_prod)
"""The product along axes."""
reduce_max = _reducer(ops.reduce_max)
"""The greatest element along axes, or NaN if there is one."""
reduce_min = _reducer(ops.reduce_min)
"""The least element along axes, or NaN if there is one."""
reduce_all = _reducer(ops.reduce_all)
"""Whether all the bools along axes are true."""
reduce_any = _reducer(ops.reduce_any)
"""Whether any bool along axes is true."""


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


class Scanner(Protocol):
    def __call__(
        self, x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
    ) -> Tensor: ...


def _scanner(op: ops.Cumulative, combine: str) -> Scanner:
    def function(
        x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
    ) -> Tensor:
        x = typed(x, op.name, op.accepts)
        axis = axis_of(x, axis, op.name)
        backwards = along(axis, slice(None, None, -1))
        x = x[backwards] if reverse else x
        result = apply(op, x[along(axis, slice(-1))] if exclusive else x, axis=axis)
        if exclusive:
            first = arrays.broadcast_like(as_tensor(neutral(combine, x.dtype), x.dtype), x[along(axis, slice(1))])
            result = arrays.concat([first, result], axis)
        return result[backwards] if reverse else result

    return function


cumsum = _scanner(ops.cumsum, "add")
"""Running sums along an axis. `exclusive` leaves each one's own element out, and `reverse` starts from the end."""
cumprod = _scanner(ops.cumprod, "mul")
"""Running products along an axis, with the options of `cumsum`."""
cumulative_logsumexp = _scanner(ops.cumulative_logsumexp, "max")
"""Running values of `reduce_logsumexp` along an axis, with the options of `cumsum`."""


adopt_docstrings(__name__)
