"""Gradients of reductions and running totals."""

from __future__ import annotations

import math

import numpy as np

from autograph.runtime import dtypes, ops, shapes
from autograph.tracing import arithmetic, arrays
from autograph.tracing.context import is_tracing
from autograph.tracing.dispatch import apply
from autograph.tracing.gradients.rules.common import conjugate, flipped, total
from autograph.tracing.gradients.rules.registry import gradient
from autograph.tracing.gradients.steps import Step
from autograph.tracing.tensor import Tensor


def _with_kept_axes(reduced: Tensor, step: Step) -> Tensor:
    """A tensor of the result's shape, made to broadcast against the operand."""
    x, axes = step.inputs[0], step.attrs["axes"]
    if step.attrs["keepdims"] or axes is None:
        return reduced
    if x._shape is not None:
        gone = shapes.normalize_axes(axes, len(x._shape))
        return reduced[tuple(None if axis in gone else slice(None) for axis in range(len(x._shape)))]
    sizes = arrays.shape(x)
    for axis in axes:
        sizes = sizes.at[axis].set(1)
    return arrays.reshape(reduced, sizes)


@gradient(ops.reduce_sum, linear=True)
def sum_gradient(step: Step, upstream: Tensor) -> list[Tensor]:
    return [arrays.broadcast_like(_with_kept_axes(upstream, step), step.inputs[0])]


@gradient(ops.sum_to_shape, linear=True)
def sum_to_shape_gradient(step: Step, upstream: Tensor) -> list[Tensor]:
    return [arrays.broadcast_like(upstream, step.inputs[0])]


@gradient(ops.reduce_max, ops.reduce_min)
def extreme_gradient(step: Step, upstream: Tensor) -> list[Tensor]:
    """Ties share the gradient equally."""
    x, axes = step.inputs[0], step.attrs["axes"]
    # A backward loop may work `x` out again and round it differently, so the saved result might equal no element.
    extreme = apply(step.op, x, axes=axes, keepdims=True) if is_tracing() else _with_kept_axes(step.output, step)
    chosen = arrays.cast(x == extreme, x.dtype)
    return [chosen * (_with_kept_axes(upstream, step) / total(chosen, axes, keepdims=True))]


@gradient(ops.reduce_prod)
def product_gradient(step: Step, upstream: Tensor) -> list[Tensor]:
    """The product of the other factors is that of those before and those after, so zeros need no care."""
    x = step.inputs[0]
    rank = arrays.rank(x, "the gradient of reduce_prod")
    gone = shapes.normalize_axes(step.attrs["axes"], rank)
    order = [*gone, *[axis for axis in range(rank) if axis not in gone]]
    moved = arrays.transpose(conjugate(x), order)
    sizes = arrays.dimensions(moved)
    factors = arrays.reshape(moved, [math.prod(sizes[: len(gone)]), *sizes[len(gone) :]])
    ones = arrays.broadcast_to(arrays.cast(1, x.dtype), [1, *sizes[len(gone) :]])

    def of_earlier(factors: Tensor) -> Tensor:
        return apply(ops.cumprod, arrays.concat([ones, factors])[:-1], axis=0)

    others = arrays.reshape(of_earlier(factors) * of_earlier(factors[::-1])[::-1], sizes)
    return [_with_kept_axes(upstream, step) * arrays.transpose(others, np.argsort(order).tolist())]


def _from_the_end(op: ops.Primitive, x: Tensor, axis: int) -> Tensor:
    return flipped(apply(op, flipped(x, axis), axis=axis), axis)


@gradient(ops.cumsum, linear=True)
def cumsum_gradient(step: Step, upstream: Tensor) -> list[Tensor]:
    return [_from_the_end(ops.cumsum, upstream, step.attrs["axis"])]


@gradient(ops.cumprod)
def cumprod_gradient(step: Step, upstream: Tensor) -> list[Tensor]:
    """Each product is divided by the factor. For the first zero, the products are taken again without it."""
    x, result, axis = conjugate(step.inputs[0]), conjugate(step.output), step.attrs["axis"]
    is_zero = x == 0
    is_first = is_zero & (apply(ops.cumsum, arrays.cast(is_zero, dtypes.int64), axis=axis) == 1)
    without = apply(ops.cumprod, arrays.select(is_first, 1, x), axis=axis)
    divided = _from_the_end(ops.cumsum, upstream * result, axis) / arrays.select(is_zero, 1, x)
    return [arrays.select(is_first, _from_the_end(ops.cumsum, upstream * without, axis), divided)]


@gradient(ops.cumulative_logsumexp)
def cumulative_logsumexp_gradient(step: Step, upstream: Tensor) -> list[Tensor]:
    """The sum of `upstream[j] * exp(x[i] - result[j])` for `j >= i`, taken in logarithms so that nothing overflows."""
    x, axis = step.inputs[0], step.attrs["axis"]
    result = arithmetic.maximum(step.output, x.dtype.min)

    def for_positive(weights: Tensor) -> Tensor:
        return apply(ops.exp, x + _from_the_end(ops.cumulative_logsumexp, apply(ops.log, weights) - result, axis))

    # A difference of two positive weights is smooth in the upstream gradient, as its two signed parts would not be.
    tiny = math.sqrt(np.finfo(x.dtype.dtype).tiny)
    shift = apply(ops.stop_gradient, 2 * abs(upstream) + tiny)
    return [for_positive(upstream + shift) - for_positive(shift)]
