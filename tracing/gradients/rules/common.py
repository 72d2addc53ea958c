"""Small functions that the rules of several families use."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autograph.runtime import ops, shapes
from autograph.runtime.shapes import Shape
from autograph.tracing import arrays
from autograph.tracing.dispatch import apply
from autograph.tracing.tensor import Tensor


def conjugate(x: Tensor) -> Tensor:
    return apply(ops.conjugate, x) if x.dtype.is_complex else x


def total(x: Tensor, axis: Any = None, keepdims: bool = False) -> Tensor:
    return arrays.reduce(ops.reduce_sum, x, axis, keepdims)


def flipped(x: Tensor, axis: int) -> Tensor:
    return x[arrays.along(axis, slice(None, None, -1))]


def unbroadcast(gradient: Tensor, x: Tensor, others: Sequence[Shape]) -> Tensor:
    """Sum a gradient over the axes along which `x` was stretched to meet operands of the other shapes."""
    shape = x._shape
    if all(other == () for other in others) or (shapes.is_static(shape) and shape == gradient._shape):
        return gradient
    if shape == ():
        return total(gradient)
    if shape is not None and gradient._shape is not None and None not in others:
        theirs = shapes.broadcast(*others) or ()
        pairs = list(zip(shape[::-1], theirs[::-1]))
        if not any(ours is None and other != 1 for ours, other in pairs):
            stretched = [-1 - axis for axis, (ours, other) in enumerate(pairs) if ours == 1 and other != 1]
            gradient = total(gradient, stretched, keepdims=True) if stretched else gradient
            added = list(range(len(theirs) - len(shape)))
            return total(gradient, added) if added else gradient
    return apply(ops.sum_to_shape, gradient, arrays.shape(x))
