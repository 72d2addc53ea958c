"""Gradients of the ops that rearrange elements. Each is the rearrangement that undoes it."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograph.runtime import ops
from autograph.tracing import arithmetic, arrays, indexing
from autograph.tracing.dispatch import apply
from autograph.tracing.errors import SymbolicValueError
from autograph.tracing.gradients.rules.common import total, unbroadcast
from autograph.tracing.gradients.rules.registry import gradient
from autograph.tracing.gradients.steps import Step
from autograph.tracing.tensor import Tensor


@gradient(ops.reshape, ops.resize, linear=True)
def reshape_gradient(step: Step, upstream: Tensor) -> list[Tensor]:
    return [apply(step.op, upstream, arrays.shape(step.inputs[0]))]


@gradient(ops.broadcast_to, linear=True)
def broadcast_gradient(step: Step, upstream: Tensor) -> list[Tensor]:
    return [unbroadcast(upstream, step.inputs[0], [step.output._shape])]


@gradient(ops.transpose, linear=True)
def transpose_gradient(step: Step, upstream: Tensor) -> list[Tensor]:
    perm = step.attrs["perm"]
    return [arrays.transpose(upstream, None if perm is None else np.argsort(perm).tolist())]


@gradient(ops.pack, linear=True)
def pack_gradient(step: Step, upstream: Tensor) -> list[Tensor | None]:
    axis = step.attrs["axis"]
    return [upstream[arrays.along(axis, position)] if wanted else None for position, wanted in enumerate(step.wanted)]


@gradient(ops.concat, linear=True)
def concat_gradient(step: Step, upstream: Tensor) -> list[Tensor | None]:
    axis, start, parts = step.attrs["axis"], 0, []
    for x, wanted in zip(step.inputs, step.wanted):
        stop = start + arrays.dimension(x, axis)
        parts.append(upstream[arrays.along(axis, slice(start, stop))] if wanted else None)
        start = stop
    return parts


@gradient(ops.pad, linear=True)
def pad_gradient(step: Step, upstream: Tensor) -> list[Tensor | None]:
    x, paddings, _ = step.inputs
    spans = []
    for axis in range(arrays.rank(step.output, "the gradient of pad")):
        before = arrays.integers(paddings[axis, 0])
        spans.append(slice(before, before + arrays.dimension(x, axis)))
    inside, for_fill = upstream[tuple(spans)], None
    if step.wanted[2]:
        for_fill = total(indexing.Indexer(upstream, tuple(spans)).set(arrays.zero(x.dtype)))
    return [inside, None, for_fill]


@gradient(ops.arange)
def range_gradient(step: Step, upstream: Tensor) -> list[Any]:
    positions = arrays.cast(arrays.arange(arrays.dimension(upstream, 0)), upstream.dtype)
    return [total(upstream), None, total(upstream * positions)]


@gradient(ops.windows, linear=True)
def windows_gradient(step: Step, upstream: Tensor) -> list[Tensor]:
    (x,), attrs = step.inputs, step.attrs
    axis = attrs["axis"] if attrs["axis"] >= 0 else attrs["axis"] + arrays.rank(x, "the gradient of a window")
    length = arrays.integers(arrays.dimension(x, axis))
    return [apply(ops.overlap_add, upstream, length, axis=axis, stride=attrs["stride"], dilation=attrs["dilation"])]


@gradient(ops.overlap_add, linear=True)
def overlap_add_gradient(step: Step, upstream: Tensor) -> list[Tensor]:
    x, attrs, axis = step.inputs[0], step.attrs, step.attrs["axis"]
    positions, taps = arrays.dimension(x, axis), arrays.dimension(x, axis + 1)
    if not isinstance(taps, int):
        raise SymbolicValueError("This gradient needs the size of the window. Fix: state it with tf.ensure_shape.")
    # Taps that fell beyond the end were dropped, so they read zeros.
    reach = positions * attrs["stride"] + (taps - 1) * attrs["dilation"]
    missing = reach - arrays.dimension(upstream, axis)
    rank = arrays.rank(upstream, "the gradient of a window")
    amounts = [[0, arithmetic.maximum(arrays.integers(missing), 0) if each == axis else 0] for each in range(rank)]
    padded = apply(ops.pad, upstream, arrays.integers(amounts), arrays.zero(x.dtype))
    return [apply(ops.windows, padded, size=taps, **attrs)[arrays.along(axis, slice(positions))]]
