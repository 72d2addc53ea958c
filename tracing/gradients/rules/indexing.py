"""Gradients of reads and updates of some elements. Each costs those elements, and not the whole tensor."""

from __future__ import annotations

from typing import Any

from autograph.runtime import dtypes, ops, shapes
from autograph.tracing import arithmetic, arrays
from autograph.tracing.dispatch import apply
from autograph.tracing.gradients.cotangents import Patch
from autograph.tracing.gradients.rules.common import conjugate
from autograph.tracing.gradients.rules.registry import gradient
from autograph.tracing.gradients.steps import Step
from autograph.tracing.tensor import Tensor


@gradient(ops.strided_slice, ops.gather, linear=True)
def read_gradient(step: Step, upstream: Tensor) -> list[Any]:
    index = step.attrs.get("index")
    if index is not None and all(item in _WHOLE_AXES for item in index):
        return [arrays.reshape(upstream, arrays.shape(step.inputs[0]))]
    return [Patch(ops.scatter if index is None else ops.slice_update, upstream, step.inputs[1:], step.attrs)]


_WHOLE_AXES = (None, ..., ops.Span())


@gradient(ops.sort)
def sort_gradient(step: Step, upstream: Tensor) -> list[Any]:
    *batch, length = arrays.dimensions(step.inputs[0], "the gradient of a sort")
    rows = [arrays.arange(size)[(..., *[None] * (len(batch) - axis))] for axis, size in enumerate(batch)]
    order = apply(ops.argsort, step.inputs[0], arrays.integers(length), descending=False)
    return [Patch(ops.scatter, upstream, [*rows, order], {"axis": 0})]


def _patch(step: Step) -> Patch:
    """The update that the step made."""
    assert isinstance(step.op, ops.Update)
    attrs = {name: attr for name, attr in step.attrs.items() if name != "combine"}
    return Patch(step.op, step.inputs[1], step.inputs[2:], attrs)


@gradient("add", linear=True)
def add_gradient(step: Step, upstream: Tensor) -> list[Tensor | None]:
    return [upstream, _patch(step).read(upstream) if step.wanted[1] else None]


@gradient("set", linear=True)
def set_gradient(step: Step, upstream: Tensor) -> list[Tensor | None]:
    patch, for_x, for_updates = _patch(step), None, None
    if step.wanted[1]:
        for_updates = patch.read(upstream)
        if step.op is ops.scatter and not all(shapes.size(index._shape) in (0, 1) for index in patch.indices):
            for_updates = arrays.select(_is_last(patch, step.inputs[0]), for_updates, 0)
    if step.wanted[0]:
        for_x = patch._replace(values=arrays.zeros_like(patch.values)).written(upstream, "set")
    return [for_x, for_updates]


def _is_last(patch: Patch, x: Tensor) -> Tensor:
    """For each update of a scatter, whether no later one has the same index."""
    axis, rank = patch.attrs["axis"], arrays.rank(x, "the gradient of a scatter")
    axis, places = axis % rank, arrays.zero(dtypes.int64)
    for offset, index in enumerate(patch.indices):
        places = places * arrays.dimension(x, axis + offset) + arrays.integers(index)
    flat = arrays.reshape(places, [-1])
    order = apply(ops.argsort, flat, arrays.integers(arrays.size(flat)), descending=False)
    ordered = apply(ops.gather, flat, order, axis=0)
    ends_a_run = ordered != arrays.concat([ordered, arrays.integers([-1])])[1:]
    is_last = apply(ops.scatter, ends_a_run, ends_a_run, order, axis=0, combine="set")
    trailing = [None] * (rank - axis - len(patch.indices))
    return arrays.reshape(is_last, arrays.shape(places))[(..., *trailing)]


@gradient("min", "max")
def extreme_gradient(step: Step, upstream: Tensor) -> list[Tensor | None]:
    """The old element and the updates that equal the result share its gradient equally."""
    patch, x = _patch(step), step.inputs[0]
    kept = arrays.cast(x == step.output, x.dtype)
    won = arrays.cast(patch.values == patch.read(step.output), x.dtype)
    share = upstream / arithmetic.maximum(patch._replace(values=won).written(kept, "add"), 1)
    return [kept * share, won * patch.read(share)]


@gradient("multiply")
def product_gradient(step: Step, upstream: Tensor) -> list[Tensor | None]:
    patch, x = _patch(step), step.inputs[0]
    factors = conjugate(patch.values)
    is_zero = factors == 0
    nonzero = arrays.select(is_zero, 1, factors)
    # The product of the others is the whole product over this factor, unless this factor is the only zero.
    zeros = patch._replace(values=arrays.cast(is_zero, dtypes.int32)).written(arrays.zeros_like(x, dtypes.int32), "add")
    rest = patch._replace(values=nonzero).written(conjugate(x), "multiply")
    for_zero = arrays.select(patch.read(zeros) == 1, patch.read(rest), 0)
    others = arrays.select(is_zero, for_zero, patch.read(conjugate(step.output)) / nonzero)
    return [patch._replace(values=factors).written(upstream, "multiply"), patch.read(upstream) * others]
