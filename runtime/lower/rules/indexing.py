"""Slices and gathers are views. Updates write through them, in place when nothing else needs the old value."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from autograph.runtime import dtypes, errors, ops
from autograph.runtime.graph import Value
from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Array, slope
from autograph.runtime.loops.scalar import INDEX, ONE, ZERO, Expression
from autograph.runtime.lower.lazy_tensor import Indices, LazyTensor, is_tiny, positions
from autograph.runtime.lower.lowering import Lowering, Unreachable, lowers
from autograph.runtime.lower.rules.elementwise import broadcast_shape, stretched

_FARTHEST = 2**62  # A slice's bounds are clamped to this, so that their arithmetic cannot overflow.
_CHEAP_INDEX = 4  # An index is computed once for its check and once for its use, unless it takes more ops than this.

Viewer = Callable[[LazyTensor], LazyTensor]  # Picks some elements from a tensor of the shape that it was made for.


def _clamped(bound: int) -> int:
    return max(-_FARTHEST, min(bound, _FARTHEST))


def _span(code: Lowering, span: ops.Span, size: Expression) -> tuple[Expression, Expression, Expression]:
    """The first position, the count and the step of a slice, by Python's rules."""
    start, stop, step = (_clamped(part) if isinstance(part, int) else part for part in span)
    fixed = not any(isinstance(part, Expression) for part in span)
    if fixed and step in (None, 1) and (start or 0) >= 0 and (stop is None or stop < 0):
        trimmed = _clamped((start or 0) - (stop or 0))  # In this form, x[1:] and x[:-1] are seen to be equally long.
        return scalar.constant(start or 0), scalar.maximum(size - trimmed, 0) if trimmed else size, ONE
    step = scalar.maximum(scalar.lift(1 if step is None else step), -_FARTHEST)
    code.check(scalar.not_equal(step, 0), errors.zero_step)
    falling = step < 0
    lowest, highest = scalar.select(falling, -1, ZERO), scalar.select(falling, size - 1, size)

    def bound(given: Any, default: Expression) -> Expression:
        if given is None:
            return default
        given = scalar.lift(given)
        return scalar.select(given < 0, scalar.maximum(given + size, lowest), scalar.minimum(given, highest))

    first = code.let(bound(start, scalar.select(falling, highest, lowest)))
    last = bound(stop, scalar.select(falling, lowest, highest))
    distance = scalar.maximum(scalar.select(falling, first - last, last - first), 0)
    count = distance if abs(step) is ONE else scalar.select(distance > 0, (distance - 1) // abs(step) + 1, 0)
    return first, count if count is size else code.let(count, "size"), step


def _position(code: Lowering, given: Any, size: Expression) -> Expression:
    index = scalar.constant(_clamped(given)) if isinstance(given, int) else given
    position = index if code.counts_up(index) else scalar.select(index < 0, index + size, index)
    usually = (_is_below(index, size), position, index) if position.op == "select" else ()
    code.check(_is_below(position, size), errors.bad_index, index, size, usually=usually)
    return position


def _is_below(position: Expression, size: Expression) -> Expression:
    """`0 <= position < size`, in one comparison."""
    return scalar.cast(position, dtypes.uint64) < scalar.cast(size, dtypes.uint64)


def _slicer(code: Lowering, shape: Sequence[Expression], scalars: Sequence[LazyTensor], index: ops.Index) -> Viewer:
    sizes, result = iter(shape), list[Expression]()
    sources: list[tuple[Expression, int | None, Expression]] = []  # A start, an axis of the result, and a step.
    for item in ops.resolve(index, [code.integer(x.element) for x in scalars], len(shape)):
        if item is None:
            result.append(ONE)
        elif isinstance(item, ops.Span):
            first, count, step = _span(code, item, next(sizes))
            sources.append((first, len(result), step))
            result.append(count)
        else:
            sources.append((_position(code, item, next(sizes)), None, ZERO))
    return lambda x: x.moved(
        result, lambda at: [first if axis is None else at[axis] * step + first for first, axis, step in sources]
    )


@lowers(ops.strided_slice)
def strided_slice(code: Lowering, x: LazyTensor, *scalars: LazyTensor, index: ops.Index) -> LazyTensor:
    return _slicer(code, x.shape, scalars, index)(x)


def _checked(code: Lowering, index: LazyTensor, size: Expression, source: Value) -> LazyTensor:
    """The indices as int64, once it is certain that all are in range."""
    steps = _steps(index)
    index = code.reusable(index, _CHEAP_INDEX) if steps is None else index
    limit = size if ("below", source, size) in code.known else _limit(code, source)
    if limit is None:
        _check_all(code, index, steps, size, source)
    elif (exceeds := limit > size) is not scalar.FALSE:  # The analysis of ranges will most often rule this out.
        with code.if_(exceeds, likely=False), contextlib.suppress(Unreachable):
            _check_all(code, index, steps, size, source)
    code.known["below", source, size] = True
    return LazyTensor(index.shape, scalar.cast(index.element, INDEX))


def _check_all(
    code: Lowering, index: LazyTensor, steps: list[Expression] | None, size: Expression, source: Value
) -> None:
    if steps is not None:
        _check_corners(code, index, steps, size)
    elif is_tiny(index.shape):
        for element in (elements := index.elements()):
            culprit = _worst(scalar.combined("min", elements), scalar.combined("max", elements))
            code.check(_is_below(scalar.cast(element, INDEX), size), errors.bad_index, culprit, size)
    else:
        for combine in ("min", "max"):
            if (combine, source) not in code.known:
                code.known[combine, source] = code.reduce(combine, index.shape, index.__getitem__, index.dtype)
        least, most = code.known["min", source], code.known["max", source]
        inside = (least > most) | ((least >= 0) & _is_below(scalar.cast(most, INDEX), size))
        code.check(inside, errors.bad_index, _worst(least, most), size)


def _steps(index: LazyTensor) -> list[Expression] | None:
    """How much many indices grow along each axis, if they are evenly spaced, as those of a diagonal or a window are."""
    if is_tiny(index.shape) or index.dtype is not INDEX or index.element.arrays:
        return None
    steps: list[Any] = [ZERO if axis is ZERO else slope(index.element, axis) for axis in index.axes]
    return steps if all(step is not None and step.symbols.isdisjoint(index.axes) for step in steps) else None


def _check_corners(code: Lowering, index: LazyTensor, steps: list[Expression], size: Expression) -> None:
    """Evenly spaced indices have their extremes at the corners. If they overflow on the way, one is out of range."""
    first = least = most = code.let(index[[ZERO] * index.rank])
    distance = scalar.constant(0, dtypes.float64)
    for step, length in zip(steps, index.shape):
        reach = code.let(step * (length - 1))
        least, most = least + scalar.minimum(reach, 0), most + scalar.maximum(reach, 0)
        distance += abs(scalar.cast(step, dtypes.float64)) * scalar.cast(length - 1, dtypes.float64)
    inside = _is_below(first, size) & (distance < float(_FARTHEST)) & (least >= 0) & (most < size)
    code.check(scalar.equal(index.size, 0) | inside, errors.bad_index, _worst(least, most), size)


def _limit(code: Lowering, indices: Value) -> Expression | None:
    """The length of the axis that a search or a sort found them in, if they are some of its results."""
    while (node := indices.producer) is not None and node.op in (ops.strided_slice, ops.gather, ops.reshape):
        indices = node.inputs[0]
    if node is None or node.op not in (ops.nonzero, ops.argsort, ops.unstable_argsort):
        return None
    searched = code.values[node.inputs[0]]
    return searched.shape[-1] if isinstance(searched, LazyTensor) else None


def _worst(least: Expression, most: Expression) -> Expression:
    """The index that an error names, on every back end."""
    return scalar.select(least < 0, least, most)


def _gatherer(code: Lowering, shape: Sequence[Expression], indices: Sequence[LazyTensor], axis: int) -> Viewer:
    middle = broadcast_shape(code, *[index.shape for index in indices])
    sources = code.node.inputs[-len(indices) :]
    indices = [stretched(_checked(code, *each), middle) for each in zip(indices, shape[axis:], sources)]
    result, stop = (*shape[:axis], *middle, *shape[axis + len(indices) :]), axis + len(middle)
    if middle:
        code.countable(result)
    return lambda x: x.moved(result, lambda at: [*at[:axis], *[index[at[axis:stop]] for index in indices], *at[stop:]])


@lowers(ops.gather)
def gather(code: Lowering, x: LazyTensor, *indices: LazyTensor, axis: int) -> LazyTensor:
    picked = _gatherer(code, x.shape, indices, axis % x.rank)
    if all(is_tiny(index.shape) for index in indices):
        return picked(x)
    result = picked(code.reusable(x))
    return LazyTensor(result.shape, result.element, 1)


def _combined(combine: str, old: Expression, new: Expression) -> Expression:
    combiner = ops.COMBINERS[combine]
    if combiner is None:
        return new
    wide = ops.accumulator_dtype(old.dtype)
    return scalar.cast(combiner.element(scalar.cast(old, wide), scalar.cast(new, wide)), old.dtype)


def _require_fit(code: Lowering, updates: LazyTensor, region: LazyTensor) -> None:
    def error(*sizes: int) -> errors.OpError:
        return ops.update_mismatch(sizes[: len(sizes) // 2], sizes[len(sizes) // 2 :])

    code.check(scalar.every(map(scalar.equal, updates.shape, region.shape)), error, *updates.shape, *region.shape)


def update_slice(
    code: Lowering, x: Array, updates: LazyTensor, *scalars: LazyTensor, index: ops.Index, combine: str
) -> None:
    region = _slicer(code, x.shape, scalars, index)(LazyTensor.view(x))
    _require_fit(code, updates, region)
    _update_region(code, region, updates, combine)


def _update_region(code: Lowering, region: LazyTensor, updates: LazyTensor, combine: str) -> None:
    # The two shapes are equal by now, and whichever has a size as a constant gives the better loop.
    shape = tuple(new if new.op == "constant" else old for old, new in zip(region.shape, updates.shape))
    region = region.moved(shape, lambda at: at)
    code.write(region, LazyTensor.of(shape, lambda at: _combined(combine, region[at], updates[at])))


def update_scattered(
    code: Lowering, x: Array, updates: LazyTensor, *indices: LazyTensor, axis: int, combine: str
) -> None:
    axis %= len(x.shape)
    count = max(index.rank for index in indices)
    indices = tuple(code.settled(index) if x.buffer in index.buffers else index for index in indices)
    region = _gatherer(code, x.shape, indices, axis)(LazyTensor.view(x))
    _require_fit(code, updates, region)
    if not axis and len(indices) == 1 and _update_under_mask(code, x, updates, indices[0], combine):
        return
    before, middle, after = region.shape[:axis], region.shape[axis : axis + count], region.shape[axis + count :]
    if all(size is ONE for size in middle):
        _update_region(code, region, updates, combine)
        return
    updates = code.settled(updates) if x.buffer in updates.buffers else updates

    def update(at: Indices) -> None:
        code.store(region[at], _combined(combine, region[at], updates[at]))

    if is_tiny(region.shape):
        for at in positions(region.shape):
            update(at)
    else:  # Indices may repeat, so they are taken in order.
        with code.nest(before) as first, code.nest(middle, serial=True) as second, code.nest(after) as third:
            update([*first, *second, *third])


def _update_under_mask(code: Lowering, x: Array, updates: LazyTensor, positions: LazyTensor, combine: str) -> bool:
    """Make `x[mask] = f(x[mask], y[mask])` a select at every position, if `f` can be computed at every position."""
    mask = code.known.get(("mask", code.node.inputs[-1]))
    if mask is None or mask.shape != x.shape or positions.element.op != "load":
        return False
    (length,), here = mask.shape, scalar.symbol(name="i")
    new = scalar.transform(
        updates.element, lambda part: bool(part.arrays), lambda x: here if x is positions.element else x
    )
    if not new.symbols.isdisjoint(updates.axes):
        return False
    for load in (part for part in scalar.walk([new]) if part.op == "load"):
        moving = [pair for pair in zip(load.operands, load.detail.shape) if here in pair[0].symbols or pair[0].arrays]
        if moving != [(here, length)]:  # Any other element is known to exist only where the mask is true.
            return False
    whole = LazyTensor.view(x)

    def element(at: Indices) -> Expression:
        return scalar.select(mask[at], _combined(combine, whole[at], scalar.substitute(new, {here: at[0]})), whole[at])

    code.write(whole, LazyTensor.of(x.shape, element))
    return True


UPDATES: dict[ops.Primitive, Callable[..., None]] = {ops.slice_update: update_slice, ops.scatter: update_scattered}


@lowers(*UPDATES)
def update_in_place(code: Lowering, x: LazyTensor, *operands: LazyTensor, **attrs: Any) -> LazyTensor:
    array = code.writable(x)
    UPDATES[code.node.op](code, array, *operands, **attrs)
    return LazyTensor.view(array)
