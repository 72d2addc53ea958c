"""Reductions and running totals."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.dtypes import DType
from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Sizes, stride
from autograph.runtime.loops.scalar import INDEX, ONE, ZERO, Expression
from autograph.runtime.loops.statements import If
from autograph.runtime.lower.builder import is_unrolled, written_out
from autograph.runtime.lower.lazy_tensor import Indices, LazyTensor, is_tiny, positions
from autograph.runtime.lower.lowering import Lowering, lowers
from autograph.runtime.lower.rules.structure import reshaped

_TILE = 32  # Rows that a reduction down the columns reads side by side; the prefetcher follows no more.
_FITS_IN_CACHE = 1 << 15  # Elements.


def reduce(code: Lowering, x: LazyTensor, axes: Sequence[int], combine: str) -> LazyTensor:
    """Combine along sorted axes, which keep a size of 1."""
    shape = tuple(ONE if axis in axes else size for axis, size in enumerate(x.shape))
    extents = tuple(x.shape[axis] for axis in axes)

    def element(at: Indices) -> Expression:
        def term(inner: Indices) -> Expression:
            return x[[inner[axes.index(axis)] if axis in axes else index for axis, index in enumerate(at)]]

        if is_tiny(x.shape):
            return written_out(combine, [term(inner) for inner in positions(extents)], x.dtype)
        return code.reduce(combine, extents, term, x.dtype)

    if is_tiny(x.shape) and is_tiny(shape):
        return LazyTensor.listing(shape, [element(at) for at in positions(shape)], x.dtype)
    if is_unrolled(extents):
        return LazyTensor.of(shape, element, (x.cost + 1) * scalar.product(extents).value)
    if combine == "mul" and x.dtype.is_complex:
        return _multiply_in_order(code, x, axes, shape)
    if (axis := _axis_to_tile(x, axes)) is not None:
        return _reduce_in_tiles(code, x, axes, combine, axis)
    return code.tabulate(shape, element, x.dtype)


def _multiply_in_order(code: Lowering, x: LazyTensor, axes: Sequence[int], shape: Sizes) -> LazyTensor:
    """Each part of a complex product depends on both, and a `Reduce` combines only one number."""
    result = code.allocate(x.dtype, shape)
    with code.kernel(shape) as at:
        total = code.register(x.dtype, 1)
        with code.nest([x.shape[axis] for axis in axes], serial=True) as inner:
            moving = dict(zip(axes, inner))
            code.store(total, total * x[[moving.get(axis, index) for axis, index in enumerate(at)]])
        code.store(result[at], total)
    return LazyTensor.view(result)


def _axis_to_tile(x: LazyTensor, axes: Sequence[int]) -> int | None:
    """The long axis of a large reduction whose result runs along the rows in memory."""
    wide = [axis for axis, size in enumerate(x.shape) if size is not ONE]
    axis, along = next(axis for axis in wide if axis in axes), _contiguous_axis(x, wide)
    if along in axes or (scalar.product(x.shape[min(axis, along) :]).value or math.inf) <= _FITS_IN_CACHE:
        return None
    return None if x.shape[axis].op == "constant" and x.shape[axis].value <= 2 * _TILE else axis


def _contiguous_axis(x: LazyTensor, wide: Sequence[int]) -> int:
    """The one along which all operands of full size lie in memory, as a transpose's first does; or else the last."""
    indices = {x.axes[axis] for axis in wide}
    loads = [part for part in scalar.walk([x.element]) if part.op == "load" and indices <= part.symbols]
    found = (axis for axis in wide if loads and all(stride(load, x.axes[axis]) is ONE for load in loads))
    return next(found, wide[-1])


def _reduce_in_tiles(code: Lowering, x: LazyTensor, axes: Sequence[int], combine: str, axis: int) -> LazyTensor:
    """Reduce each tile of rows, and then the tiles. Memory is read in order, and the tiles can go to threads."""
    rows, others = x.shape[axis], [other for other in axes if other != axis]
    tiles = code.let((rows + (_TILE - 1)) // _TILE)
    kept = tuple(ONE if other in axes else size for other, size in enumerate(x.shape))

    def tile(at: Indices) -> Expression:
        def term(inner: Indices) -> Expression:
            indices = dict(zip([axis, *others], [at[0] * _TILE + inner[0], *inner[1:]]))
            return x[[indices.get(other, index) for other, index in enumerate(at[1:])]]

        whole = rows.op == "constant" and rows.value % _TILE == 0
        height = scalar.constant(_TILE) if whole else scalar.minimum(rows - at[0] * _TILE, _TILE)
        return code.reduce(combine, (height, *[x.shape[other] for other in others]), term, x.dtype)

    partial = code.tabulate((tiles, *kept), tile, x.dtype)
    return code.tabulate(
        kept, lambda at: code.reduce(combine, (tiles,), lambda i: partial[[*i, *at]], x.dtype), x.dtype
    )


def _without(x: LazyTensor, axes: Sequence[int]) -> LazyTensor:
    """Drop axes of size 1."""
    kept = [axis for axis in range(x.rank) if axis not in axes]
    return x.moved(
        [x.shape[axis] for axis in kept],
        lambda at: [at[kept.index(axis)] if axis in kept else ZERO for axis in range(x.rank)],
    )


@lowers(*[op for op in ops.REGISTRY.values() if isinstance(op, ops.Reduction)])
def reduction(code: Lowering, x: LazyTensor, *, axes: tuple[int, ...] | None, keepdims: bool) -> LazyTensor:
    op, axes = code.node.op, shapes.normalize_axes(axes, x.rank)
    assert isinstance(op, ops.Reduction)
    result = reduce(code, x.cast(ops.accumulator_dtype(x.dtype)), axes, op.combine).cast(x.dtype)
    if op.combine in ("min", "max") and x.dtype.is_integer and len(axes) == x.rank and not result.buffers:
        code.known[op.combine, code.node.inputs[0]] = result.element  # For the check of a gather's indices.
    return result if keepdims else _without(result, axes)


@lowers(ops.argmax, ops.argmin)
def position_of_extreme(code: Lowering, x: LazyTensor, *, axis: int) -> LazyTensor:
    """Find the extreme, and then the least position that holds it. Both passes run in vectors."""
    op, axis = code.node.op, axis % x.rank
    assert isinstance(op, ops.ArgExtreme)
    length = x.shape[axis]
    code.require(length > 0)
    x = code.reusable(x.cast(dtypes.uint8 if x.dtype.is_bool else ops.accumulator_dtype(x.dtype)), affordable=1)
    best = code.reusable(reduce(code, x, [axis], op.combine))
    dtype = dtypes.int32 if length.op == "constant" and length.value < 2**31 and x.dtype.size < 8 else INDEX

    def candidate(at: Indices) -> Expression:
        found = scalar.equal(x[at], best[at]) | scalar.not_equal(x[at], x[at])
        return scalar.select(found, scalar.cast(at[axis], dtype), scalar.cast(length - 1, dtype))

    return _without(reduce(code, LazyTensor.of(x.shape, candidate, x.cost + 1), [axis], "min"), [axis]).cast(INDEX)


@lowers(ops.sum_to_shape)
def sum_to_shape(code: Lowering, x: LazyTensor, vector: LazyTensor) -> LazyTensor:
    shape = code.sizes(vector)
    full: Sizes = (ONE,) * (x.rank - len(shape)) + shape
    code.require(scalar.every(scalar.equal(size, 1) | scalar.equal(size, old) for size, old in zip(full, x.shape)))
    certain = [axis for axis, size in enumerate(full) if size is ONE]
    summed = reduce(code, x.cast(ops.accumulator_dtype(x.dtype)), certain, "add")
    if summed.shape != full:
        summed = _sum_where_stretched(code, summed, full)
    return reshaped(code, summed.cast(x.dtype), shape)


def _sum_where_stretched(code: Lowering, x: LazyTensor, shape: Sizes) -> LazyTensor:
    result = code.allocate(x.dtype, shape)
    with code.block() as unstretched:
        code.write(LazyTensor.view(result), x)
    with code.block() as otherwise, code.kernel([]), code.nest(shape, serial=True) as at:
        extents = tuple(scalar.select(scalar.equal(size, old), 1, old) for size, old in zip(shape, x.shape))
        total = code.reduce("add", extents, lambda inner: x[[a + b for a, b in zip(at, inner)]], x.dtype)
        code.store(result[at], total)
    code.emit(If(scalar.every(map(scalar.equal, shape, x.shape)), unstretched, otherwise, likely=True))
    return LazyTensor.view(result)


@lowers(ops.cumsum, ops.cumprod, ops.cumulative_logsumexp)
def cumulative(code: Lowering, x: LazyTensor, *, axis: int) -> LazyTensor:
    op, axis = code.node.op, axis % x.rank
    assert isinstance(op, ops.Cumulative)
    return _running_totals(code, x.cast(ops.accumulator_dtype(x.dtype)), axis, op.element, x.dtype)


def _running_totals(
    code: Lowering, x: LazyTensor, axis: int, combine: Callable[[Expression, Expression], Expression], dtype: DType
) -> LazyTensor:
    result, trailing = code.allocate(x.dtype, x.shape), x.shape[axis + 1 :]
    with code.kernel(x.shape[:axis]) as before:
        # With nothing to vectorise across, the total waits in a register and not in memory.
        total = code.register(x.dtype, 0) if all(size is ONE for size in trailing) else None
        with code.loop(x.shape[axis], serial=True) as step, code.nest(trailing) as after:
            at = [*before, step, *after]
            earlier = result[[*before, scalar.maximum(step - 1, 0), *after]] if total is None else total
            value = code.let(scalar.select(scalar.equal(step, 0), x[at], combine(earlier, x[at])))
            code.store(result[at], value)
            if total is not None:
                code.store(total, value)
    return LazyTensor.view(result).cast(dtype)
