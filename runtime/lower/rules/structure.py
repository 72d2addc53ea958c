"""Ops that rearrange elements. Most are index arithmetic; those that join tensors are copies."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.dtypes import DType
from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Buffer, Role, Sizes, flat_position
from autograph.runtime.loops.scalar import INDEX, ONE, ZERO, Expression
from autograph.runtime.loops.statements import Allocate
from autograph.runtime.lower.lazy_tensor import TINY, Indices, LazyTensor, is_tiny, positions
from autograph.runtime.lower.lowering import Lowering, lowers
from autograph.runtime.lower.rules import elementwise

_MOST_CHOSEN = 4  # Parts of a join. Each element tests for all of them.


@lowers(ops.constant)
def constant(code: Lowering, *, value: np.ndarray) -> LazyTensor:
    dtype, shape = dtypes.FROM_NUMPY[value.dtype], tuple(map(scalar.constant, value.shape))
    if value.size <= TINY or (dtype.is_integer and value.shape[1:] == (2,) and len(value) <= TINY):  # Or paddings.
        return LazyTensor.listing(shape, [scalar.constant(item, dtype) for item in value.ravel().tolist()], dtype)
    array = Buffer(dtype, Role.INPUT).shaped(shape)
    code.constants[array] = value
    return LazyTensor.view(array)


@lowers(ops.shape)
def shape_of(code: Lowering, x: LazyTensor) -> LazyTensor:
    return LazyTensor.listing((scalar.constant(x.rank),), x.shape, INDEX)


@lowers(ops.ensure_shape)
def ensure_shape(code: Lowering, x: LazyTensor, *, shape: shapes.Shape) -> LazyTensor:
    code.require(
        scalar.every(scalar.equal(size, known) for size, known in zip(x.shape, shape or ()) if known is not None)
    )
    return x


@lowers(ops.reshape)
def reshape(code: Lowering, x: LazyTensor, vector: LazyTensor) -> LazyTensor:
    asked = [code.integer(element) for element in vector.elements()]
    free = [scalar.FALSE if scalar.is_size(size) else scalar.equal(size, -1) for size in asked]
    others = code.countable([scalar.select(is_free, 1, size) for is_free, size in zip(free, asked)])
    count = sum((scalar.cast(is_free, INDEX) for is_free in free), ZERO)
    code.require(scalar.every(size >= 0 for size in others) & (count <= 1))
    missing = ONE if count is ZERO else _exact_quotient(code, x, others)
    shape = tuple(scalar.select(is_free, missing, size) for is_free, size in zip(free, asked))
    code.require(scalar.equal(scalar.product(shape), x.size))
    return reshaped(code, x, shape)


def _exact_quotient(code: Lowering, x: LazyTensor, others: Sizes) -> Expression:
    """What -1 stands for, by cancelling factors where that can be done, so that a batch size keeps its symbol."""
    factors, divisor, divisors = scalar.factors(x.size), scalar.product(others), []
    for factor in scalar.factors(divisor):
        if factor in factors:
            factors.remove(factor)
        else:
            divisors.append(factor)
    constants = scalar.product(factor for factor in factors if factor.op == "constant").value
    remaining = scalar.product(divisors)
    # A size that cancels may be 0. Whole axes are then left out, which comes to the same only if they are the same.
    old, new = (Counter(size for size in sizes if size.op != "constant") for sizes in (x.shape, others))
    cancels = divisor is not ZERO and (not new or new == old)
    if cancels and remaining.op == "constant" and remaining.value and constants % remaining.value == 0:
        symbols = [factor for factor in factors if factor.op != "constant"]
        return scalar.product([*symbols, scalar.constant(constants // remaining.value)])
    whole, part = (scalar.product(scalar.maximum(size, 1) for size in sizes) for sizes in (x.shape, others))
    return code.let(scalar.select(scalar.equal(divisor, 0), whole, x.size) // part, "size")


def reshaped(code: Lowering, x: LazyTensor, shape: Sizes) -> LazyTensor:
    if x.is_uniform:
        return LazyTensor(shape, x.element, x.cost)
    if is_tiny(x.shape):
        return LazyTensor.listing(shape, code.settled(x).elements(), x.dtype)
    if (groups := _split_axes(x.shape, shape)) is not None:
        return x.moved(shape, lambda at: [flat_position(at[group], shape[group]) for group in groups])
    start = x.start()
    if start is None or start is ZERO:
        return LazyTensor.view(code.in_memory(x).buffer.shaped(shape))
    whole = x.element.detail
    return LazyTensor.of(shape, lambda at: whole.buffer.shaped([whole.size])[start + flat_position(at, shape)])


def _split_axes(old: Sizes, new: Sizes) -> list[slice] | None:
    """For each old axis, the new ones that it is split into; None if some axes are merged."""
    groups, start = [], 0
    for size in old:
        stop = next((stop for stop in range(start, len(new) + 1) if scalar.product(new[start:stop]) is size), None)
        if stop is None:
            return None
        groups.append(slice(start, stop))
        start = stop
    return groups if all(size is ONE for size in new[start:]) else None


@lowers(ops.resize)
def resize(code: Lowering, x: LazyTensor, vector: LazyTensor) -> LazyTensor:
    shape = code.sizes(vector)
    size, same_items = scalar.product(shape), x.shape[1:] == shape[1:]
    if not same_items:
        alike = scalar.every(map(scalar.equal, x.shape[1:], shape[1:])) if x.rank == len(shape) else scalar.FALSE
        code.require(alike | scalar.equal(x.size, 0) | scalar.equal(size, 0))
    growth = scalar.product([shape[0] - x.shape[0], *shape[1:]]) if same_items else size - x.size
    if growth.op == "constant" and growth.value <= 0 and same_items:
        return x.moved(shape, lambda at: at)
    if x.size is ZERO:
        return LazyTensor(shape, scalar.constant(0, x.dtype))
    buffer = code.writable(x).buffer
    code.emit(Allocate(buffer.shaped(shape), scalar.minimum(x.size, size), code.location))
    added = LazyTensor.of([code.let(scalar.maximum(growth, 0))], lambda at: buffer.shaped([size])[x.size + at[0]])
    code.write(added, LazyTensor(added.shape, scalar.constant(0, x.dtype)))
    return LazyTensor.view(buffer.shaped(shape))


@lowers(ops.broadcast_to)
def broadcast_to(code: Lowering, x: LazyTensor, vector: LazyTensor) -> LazyTensor:
    shape = code.sizes(vector)
    pairs = zip(reversed(x.shape), reversed(shape))
    code.require(scalar.every(scalar.equal(size, full) | scalar.equal(size, 1) for size, full in pairs))
    return elementwise.broadcast(code, x, shape)


@lowers(ops.transpose)
def transpose(code: Lowering, x: LazyTensor, *, perm: Sequence[int] | None) -> LazyTensor:
    order = list(reversed(range(x.rank)) if perm is None else perm)
    return x.moved([x.shape[axis] for axis in order], lambda at: [at[order.index(axis)] for axis in range(x.rank)])


def assemble(code: Lowering, shape: Sizes, dtype: DType, parts: Sequence[tuple[Indices, LazyTensor]]) -> LazyTensor:
    """A tensor made of parts, each at its offsets. Where they overlap, later ones win."""
    if is_tiny(shape) and all(size.op == "constant" for offsets, x in parts for size in (*offsets, *x.shape)):
        elements = {_shifted(at, offsets): x[at] for offsets, x in parts for at in positions(x.shape)}
        return LazyTensor.listing(shape, [elements[tuple(at)] for at in positions(shape)], dtype)
    if code.backend.joins_lazily and (chosen := _chosen(shape, parts)) is not None:
        return chosen
    result = LazyTensor.view(code.allocate(dtype, shape))
    for offsets, x in parts:
        code.write(_region(result, offsets, x.shape), x)
    return result


def _chosen(shape: Sizes, parts: Sequence[tuple[Indices, LazyTensor]]) -> LazyTensor | None:
    """The same with no copy, if the parts are a few views that are known not to be empty where they are joined."""
    joined = [axis for axis, size in enumerate(shape) if any(x.shape[axis] is not size for _, x in parts)]
    if len(parts) > _MOST_CHOSEN or not all(not x.cost and (x.is_strided or x.is_uniform) for _, x in parts):
        return None
    if not all(x.shape[axis].value and offsets[axis].op == "constant" for offsets, x in parts for axis in joined):
        return None

    def element(at: Indices) -> Expression:
        result = None
        for offsets, x in parts:
            inside, own = scalar.TRUE, list(at)
            for axis in joined:  # Both sides of a choice may be evaluated, so each index is kept in range.
                start, length = offsets[axis], x.shape[axis]
                if start is not ZERO:
                    inside, own[axis] = inside & (at[axis] >= start), scalar.maximum(at[axis] - start, 0)
                if start + length is not shape[axis]:
                    inside, own[axis] = inside & (at[axis] < start + length), scalar.minimum(own[axis], length - 1)
            result = x[own] if result is None else scalar.select(inside, x[own], result)
        assert result is not None
        return result

    return LazyTensor.of(shape, element)


@lowers(ops.concat)
def concat(code: Lowering, *parts: LazyTensor, axis: int) -> LazyTensor:
    axis, shape = axis % parts[0].rank, list(parts[0].shape)
    for part in parts:
        shape = [
            old if other == axis else code.same(old, new) for other, (old, new) in enumerate(zip(shape, part.shape))
        ]
    *starts, shape[axis] = itertools.accumulate(
        [part.shape[axis] for part in parts], lambda a, b: code.let(a + b), initial=ZERO
    )
    parts = tuple(
        part.moved(shapes.replace_axis(tuple(shape), axis, part.shape[axis]), lambda at: at) for part in parts
    )
    placed = [(shapes.replace_axis((ZERO,) * len(shape), axis, start), part) for start, part in zip(starts, parts)]
    grows = parts[0].shape[axis].op != "constant" and all(size is ONE for size in shape[:axis])
    if not (grows and (first := code.release(parts[0])) and not any(first.buffer in x.buffers for x in parts[1:])):
        return assemble(code, code.countable(shape), parts[0].dtype, placed)
    # Appending to a tensor that is not needed again takes amortised time, as a cache or a log in a loop should.
    result = first.buffer.shaped(code.countable(shape))
    code.emit(Allocate(result, first.size, code.location))
    for offsets, part in placed[1:]:
        code.write(_region(LazyTensor.view(result), offsets, part.shape), part)
    return LazyTensor.view(result)


def _shifted(at: Indices, offsets: Indices) -> Sizes:
    return tuple(index + offset for index, offset in zip(at, offsets))


def _region(x: LazyTensor, offsets: Indices, shape: Sizes) -> LazyTensor:
    return x.moved(shape, lambda at: _shifted(at, offsets))


@lowers(ops.pack)
def pack(code: Lowering, *items: LazyTensor, axis: int) -> LazyTensor:
    axis %= items[0].rank + 1
    rows = [x.moved((*x.shape[:axis], ONE, *x.shape[axis:]), lambda at: [*at[:axis], *at[axis + 1 :]]) for x in items]
    return concat(code, *rows, axis=axis)


@lowers(ops.pad)
def pad(code: Lowering, x: LazyTensor, paddings: LazyTensor, fill: LazyTensor) -> LazyTensor:
    amounts = [code.integer(amount) for amount in paddings.elements()]
    code.require(scalar.every((amount >= 0) & (amount < 2**60) for amount in amounts))
    shape = code.countable(
        [size + (before + after) for size, before, after in zip(x.shape, amounts[::2], amounts[1::2])]
    )
    return assemble(code, shape, x.dtype, [([ZERO] * x.rank, LazyTensor(shape, fill.element)), (amounts[::2], x)])


@lowers(ops.arange)
def arange(code: Lowering, *bounds: LazyTensor) -> LazyTensor:
    start, limit, step = (bound.element for bound in bounds)
    code.require(scalar.not_equal(step, 0))
    (known,) = code.node.output.shape or (None,)
    if known is not None:
        length = scalar.constant(known)
    elif start.value == 0 and step.value == 1 and step.dtype.is_integer:
        length = scalar.maximum(code.integer(limit), 0)
    elif step.dtype.is_integer:
        first, last, stride = (scalar.cast(scalar.cast(x, INDEX), dtypes.uint64) for x in (start, limit, step))
        rising = step > 0
        steps = (scalar.select(rising, last - first, first - last) - 1) // scalar.select(rising, stride, -stride)
        count = scalar.select(scalar.select(rising, start < limit, start > limit), steps + 1, 0)
        length = code.let(code.integer(count), "size")
    else:
        count = scalar.maths("ceil")(scalar.cast((limit - start) / step, dtypes.float64))
        code.require(abs(count) < 2.0**62)
        length = code.let(scalar.maximum(scalar.cast(count, INDEX), 0), "size")
    return LazyTensor.of(code.countable([length]), lambda at: start + scalar.cast(at[0], step.dtype) * step)


@lowers(ops.windows)
def windows(code: Lowering, x: LazyTensor, *, axis: int, size: int, stride: int, dilation: int) -> LazyTensor:
    axis %= x.rank
    count = scalar.maximum(x.shape[axis] - (size - 1) * dilation + (stride - 1), 0) // stride
    shape = code.countable(shapes.replace_axis(x.shape, axis, code.let(count), scalar.constant(size)))
    source = code.reusable(x) if stride < size * dilation else x
    return source.moved(shape, lambda at: [*at[:axis], at[axis] * stride + at[axis + 1] * dilation, *at[axis + 2 :]])


@lowers(ops.overlap_add)
def overlap_add(code: Lowering, x: LazyTensor, length: LazyTensor, *, axis: int, stride: int, dilation: int) -> Any:
    (size,) = code.sizes(length)
    shape, (count, taps) = code.countable((*x.shape[:axis], size, *x.shape[axis + 2 :])), x.shape[axis : axis + 2]
    wide = ops.accumulator_dtype(x.dtype)
    total = LazyTensor.view(code.copy(LazyTensor(shape, scalar.constant(0, wide))))
    with code.kernel(shape[:axis]) as before, code.loop(taps, serial=True) as tap:
        inside = code.let(scalar.minimum(count, scalar.maximum(size - tap * dilation + (stride - 1), 0) // stride))
        with code.loop(inside) as position, code.nest(shape[axis + 1 :]) as after:
            target = total[[*before, position * stride + tap * dilation, *after]]
            code.store(target, target + scalar.cast(x[[*before, position, tap, *after]], wide))
    return total.cast(x.dtype)
