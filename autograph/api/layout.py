"""Ops that move elements without changing them: joining, splitting, repeating, padding and turning."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from autograph.api.arguments import (
    Size,
    at_least,
    axis_list,
    axis_of,
    expect,
    known_sizes,
    one_of,
    one_size,
    ranked,
    size_list,
)
from autograph.api.elementwise import conj
from autograph.runtime import dtypes, ops, shapes
from autograph.tracing import arrays
from autograph.tracing.arrays import along, dimension, dimensions
from autograph.tracing.dispatch import apply, static_value
from autograph.tracing.errors import UnstageableError, explain
from autograph.tracing.operands import as_tensor, has_axes, has_dynamic_length, static
from autograph.tracing.tensor import Tensor

_BACKWARDS = slice(None, None, -1)


def squeeze(input: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """Drop the given axes, which must have size 1, or else all that have."""
    x = as_tensor(input)
    axes = [] if axis is None else [axis_of(x, item, "squeeze") for item in axis_list(axis)]
    if not axes:
        if shapes.is_static(x._shape):
            return arrays.reshape(x, [size for size in x._shape if size != 1])
        sizes = arrays.shape(x)
        return arrays.reshape(x, sizes[sizes != 1])
    for position in axes:
        size = dimension(x, position)
        expect(size == 1, "squeeze", f"axis {position} has size {{}}, not 1", size)
    if shapes.is_static(x._shape):
        return arrays.reshape(x, [size for position, size in enumerate(x._shape) if position not in axes])
    for position in sorted(set(axes), key=abs, reverse=True):  # Those nearer to their end of the shape stay put.
        x = x[along(position, 0)]
    return x


def transpose(a: Any, perm: Any = None, conjugate: bool = False, name: str | None = "transpose") -> Tensor:
    """Put the axes in the order `perm`, or reverse them."""
    axes = None if perm is None else axis_list(perm)
    result = arrays.transpose(as_tensor(a), axes and [axis + len(axes) if axis < 0 else axis for axis in axes])
    return conj(result) if conjugate else result


def move_axis(x: Tensor, source: int, destination: int, op: str) -> Tensor:
    if source == destination:
        return x
    order = list(range(arrays.rank(x, op)))
    order.insert(axis_of(x, destination, op), order.pop(axis_of(x, source, op)))
    return x if order == sorted(order) else arrays.transpose(x, order)


def concat(values: Any, axis: Any, name: str | None = "concat") -> Tensor:
    """Join tensors along an axis that they have."""
    (axis,) = axis_list(axis)
    if not isinstance(values, (list, tuple)):
        return as_tensor(values)
    if has_dynamic_length(values):
        from autograph.tracing.staging.sequences import concatenated

        return concatenated(values, axis)
    expect(len(values) > 0, "concat", "there must be at least one tensor")
    return arrays.concat(values, axis)


def stack(values: Any, axis: Any = 0, name: str | None = "stack") -> Tensor:
    """Join tensors of one shape along a new axis."""
    (axis,) = axis_list(axis)
    if isinstance(values, (list, tuple)) and values and not has_dynamic_length(values):
        return arrays.stack(values, axis)
    return move_axis(as_tensor(values), 0, axis, "stack")


def unstack(value: Any, num: int | None = None, axis: int = 0, name: str | None = "unstack") -> list[Tensor]:
    """The list of a tensor's slices along an axis. `num` is needed if that axis has an unknown size."""
    x = as_tensor(value)
    axis = axis_of(x, axis, "unstack")
    size = dimension(x, axis)
    if num is None and not isinstance(size, int):
        summary = f"unstack: the size of axis {axis} of shape {x.shape} is unknown."
        raise UnstageableError(explain(summary, "The list's length is needed while tracing.", "pass it as `num`."))
    if num is not None:
        expect(size == num, "unstack", f"axis {axis} has size {{}}, but `num` is {num}", size)
    return [x[along(axis, position)] for position in range(size if num is None else num)]


def split(
    value: Any, num_or_size_splits: Any, axis: Any = 0, num: int | None = None, name: str | None = "split"
) -> list[Tensor]:
    """Cut a tensor into a number of equal parts, or into parts of the given sizes, of which one may be -1."""
    x = as_tensor(value)
    axis = axis_of(x, axis, "split")
    total = dimension(x, axis)
    if isinstance(num_or_size_splits, (list, tuple)) or has_axes(num_or_size_splits):
        sizes = size_list(num_or_size_splits, "sizes", num)
        rest = total - sum(sizes) - 1
        sizes = [
            (rest if size == -1 else size) if isinstance(size, int) else arrays.select(size == -1, rest, size)
            for size in sizes
        ]
        for size in sizes:
            expect(size >= 0, "split", "the sizes do not fit an axis of size {}: one part would have {}", total, size)
        expect(sum(sizes) == total, "split", "the sizes add up to {}, but the axis has size {}", sum(sizes), total)
    else:
        count = static(num_or_size_splits, "the number of parts")
        expect(count > 0 and total % count == 0, "split", f"an axis of size {{}} has no {count} equal parts", total)
        sizes = [total // count] * count
    return [span(x, axis, start, size) for start, size in zip(itertools.accumulate(sizes, initial=0), sizes)]


def span(x: Tensor, axis: int, start: Size, size: Size) -> Tensor:
    """`size` slices from `start` on. The caller has checked that they exist, so a known size stays known."""
    part = x[along(axis, slice(start, start + size))]
    if part._shape is None or not isinstance(size, int):
        return part
    return arrays.ensure_shape(part, shapes.replace_axis(part._shape, axis, size))


def tile(input: Any, multiples: Any, name: str | None = None) -> Tensor:
    """Repeat the whole tensor `multiples[i]` times along each axis `i`."""
    x = as_tensor(input)
    counts = size_list(multiples, "multiples", x._rank)
    x = ranked(x, "tile", f"a tensor with {len(counts)} multiples", len(counts), len(counts))
    pairs = list(zip(counts, dimensions(x)))
    copies = arrays.broadcast_to(x[(None, slice(None)) * len(pairs)], [size for pair in pairs for size in pair])
    return arrays.reshape(copies, [count * size for count, size in pairs])


def repeat(input: Any, repeats: Any, axis: int | None = None, name: str | None = None) -> Tensor:
    """Repeat each slice along an axis, all alike or each its own number of times. With no axis, flatten first."""
    x = as_tensor(input)
    x = arrays.reshape(x, [-1]) if axis is None or x._shape == () else x
    axis, sizes = axis_of(x, axis or 0, "repeat"), tuple(dimensions(x, "repeat"))
    counts = ranked(arrays.integers(repeats, "repeats"), "repeat", "the repeats", 0, 1)
    if shapes.size(counts._shape) == 1:
        count = one_size(arrays.reshape(counts, []), "repeats")
        copies = arrays.broadcast_to(x[along(axis + 1, None)], shapes.replace_axis(sizes, axis, sizes[axis], count))
        return arrays.reshape(copies, shapes.replace_axis(sizes, axis, sizes[axis] * count))
    counts = arrays.broadcast_to(counts, [sizes[axis]])
    known = static_value(counts)
    valid = arrays.reduce(ops.reduce_all, counts >= 0) if known is None else bool((known >= 0).all())
    expect(valid, "repeat", "the repeats {} must not be negative", counts if known is None else known)
    most = 2**62 // at_least(sizes[axis], 1)  # So that their sum cannot overflow.
    small = arrays.reduce(ops.reduce_all, counts <= most) if known is None else bool((known <= most).all())
    expect(small, "repeat", "the repeats {} are too large", counts if known is None else known)
    if known is not None:
        return apply(ops.gather, x, as_tensor(np.repeat(np.arange(len(known)), known)), axis=axis)
    positions = arrays.arange(arrays.reduce(ops.reduce_sum, counts))
    sources = apply(ops.search_sorted, apply(ops.cumsum, counts, axis=0), positions, side="right")
    return apply(ops.gather, x, sources, axis=axis)


def pad(
    tensor: Any, paddings: Any, mode: str = "CONSTANT", constant_values: Any = 0, name: str | None = None
) -> Tensor:
    """Add `paddings[i] = [before, after]` elements to each axis: a constant, or a REFLECT or SYMMETRIC mirror image."""
    x, amounts = as_tensor(tensor), arrays.integers(paddings, "paddings")
    amounts = arrays.reshape(amounts, [0, 2]) if amounts._shape == (0,) else amounts
    if one_of(mode.upper(), ("CONSTANT", "REFLECT", "SYMMETRIC"), "pad", "mode") == "CONSTANT":
        is_default = type(constant_values) is int and constant_values == 0
        return apply(ops.pad, x, amounts, arrays.zero(x.dtype) if is_default else as_tensor(constant_values, x.dtype))
    edge = int(mode.upper() == "REFLECT")  # How many elements at the edge are not mirrored.
    sizes = dimensions(x, "pad")
    for axis, (size, row) in enumerate(zip(sizes, arrays.ensure_shape(amounts, [len(sizes), 2]))):
        before, after = size_list(row, "paddings")
        most = at_least(size - edge, 0)
        fits = (before >= 0) & (after >= 0) & (before <= most) & (after <= most)
        expect(fits, "pad", f"{mode} cannot add {{}} and {{}} to an axis of size {{}}", before, after, size)
        if known_sizes([before, after]) != [0, 0]:
            head, tail = span(x, axis, edge, before), span(x, axis, most - after, after)
            x = arrays.concat([head[along(axis, _BACKWARDS)], x, tail[along(axis, _BACKWARDS)]], axis)
    return x


def reverse(tensor: Any, axis: Any, name: str | None = None) -> Tensor:
    """Reverse the order of the elements along each of the given axes."""
    x = as_tensor(tensor)
    axes = [axis_of(x, item, "reverse") for item in axis_list(axis)]
    expect(len(set(axes)) == len(axes), "reverse", f"axes {axes} name an axis twice")
    for position in axes:
        x = x[along(position, _BACKWARDS)]
    return x


def roll(input: Any, shift: Any, axis: Any, name: str | None = None) -> Tensor:
    """Move the elements `shift` places along an axis, wrapping around. Both may be lists."""
    x, shifts, axes = as_tensor(input), size_list(shift, "shifts"), axis_list(axis)
    expect(len(shifts) == len(axes), "roll", f"there are {len(shifts)} shifts for {len(axes)} axes")
    for amount, position in zip(shifts, axes):
        position = axis_of(x, position, "roll")
        size = dimension(x, position)
        period = at_least(size, 1)
        cut = -(amount % period) % period  # Negating first would overflow for the least integer.
        if isinstance(cut, int):
            x = arrays.concat([x[along(position, slice(cut, None))], x[along(position, slice(cut))]], position)
        else:  # Slices at a cut that the run chooses would forget the size of the axis.
            sources = arrays.arange(size) + cut
            x = apply(ops.gather, x, arrays.select(sources < size, sources, sources - size), axis=position)
    return x


def bitcast(input: Any, type: Any, name: str | None = None) -> Tensor:
    """The same bytes as another dtype. A narrower one adds a last axis, and a wider one consumes it."""
    x, target = as_tensor(input), dtypes.as_dtype(type)
    if x.dtype.size == target.size or not {x.dtype, target} <= set(dtypes.REALS):
        return x if x.dtype is target else apply(ops.bitcast, x, dtype=target)
    source_bits, target_bits = (dtypes.as_dtype(f"uint{8 * dtype.size}") for dtype in (x.dtype, target))
    narrow, wide = sorted((source_bits, target_bits), key=lambda dtype: dtype.size)
    shifts = as_tensor(list(range(0, 8 * wide.size, 8 * narrow.size)), wide)  # Little-endian.
    bits = bitcast(x, source_bits)
    if source_bits is wide:
        return bitcast(arrays.cast(bits[..., None] >> shifts, narrow), target)
    size = dimension(ranked(x, "bitcast", "the input", 1), -1)
    expect(size == len(shifts), "bitcast", f"{target.name} needs a last axis of {len(shifts)}, not {{}}", size)
    return bitcast(arrays.reduce(ops.reduce_sum, arrays.cast(bits, wide) << shifts, -1), target)
