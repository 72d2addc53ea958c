"""Sorting and searching, as procedures on each row."""

from __future__ import annotations

from collections.abc import Callable

from autograph.runtime import dtypes, ops
from autograph.runtime.loops import scalar
from autograph.runtime.loops.scalar import INDEX, ZERO, Expression
from autograph.runtime.lower.lazy_tensor import LazyTensor
from autograph.runtime.lower.lowering import Lowering, lowers

_FEW = 12  # Up to this many results for each byte of a key, insertion beats dealing into buckets.
_DIGITS = 256

Row = Callable[[Expression], Expression]  # The element at a position.


def _sort_key(x: Expression) -> Expression:
    """An integer that orders as `x` does, with both zeros equal and NaN last."""
    if not x.dtype.is_floating:
        return x
    x = scalar.cast(x, ops.accumulator_dtype(x.dtype))
    dtype = dtypes.int64 if x.dtype.size == 8 else dtypes.int32
    magnitude = scalar.bitcast(abs(x), dtype)
    return scalar.select(scalar.not_equal(x, x), dtype.max, scalar.select(x < 0, -magnitude, magnitude))


@lowers(ops.argsort)
def argsort(code: Lowering, x: LazyTensor, wanted: LazyTensor, *, descending: bool) -> LazyTensor:
    count, length = code.integer(wanted.element), x.shape[-1]
    code.require((count >= 0) & (count <= length))
    order = code.allocate(INDEX, (*x.shape[:-1], count))
    few = _FEW * _sort_key(x.element).dtype.size
    with code.kernel(x.shape[:-1]) as row:

        def key(position: Expression) -> Expression:
            return ~_sort_key(x[[*row, position]]) if descending else _sort_key(x[[*row, position]])

        for sort, suits in (_insertion_sort, (count > 0) & (count <= few)), (_radix_sort, count > few):
            if suits is not scalar.FALSE:
                with code.if_(suits):
                    sort(code, key, length, lambda position: order[[*row, position]], count)
    return LazyTensor.view(order)


def _insertion_sort(code: Lowering, key: Row, length: Expression, order: Row, count: Expression) -> None:
    """Keep the least `count` keys so far in order. Most elements of a long row cost one comparison."""
    keys = code.allocate(key(ZERO).dtype, [count])
    with code.loop(count, serial=True) as position:
        code.store(keys[position], key(position))
    with code.loop(length, serial=True) as position:
        new = code.let(key(position))
        with code.if_((position < count) | (new < keys[count - 1])):
            place = code.register(INDEX, scalar.minimum(position, count - 1))
            with code.while_((place > 0) & (new < keys[scalar.maximum(place - 1, 0)])):
                code.store(keys[place], keys[place - 1])
                code.store(order(place), order(place - 1))
                code.store(place, place - 1)
            code.store(keys[place], new)
            code.store(order(place), position)


def _radix_sort(code: Lowering, key: Row, length: Expression, order: Row, count: Expression) -> None:
    """Deal the keys by each byte in turn, lowest first, from one half of the scratch arrays to the other."""
    dtype = key(ZERO).dtype
    unsigned = dtypes.as_dtype(f"uint{8 * dtype.size}")
    keys, origins = code.allocate(unsigned, [2, length]), code.allocate(INDEX, [2, length])
    places = code.allocate(INDEX, [_DIGITS])
    with code.loop(length) as position:
        code.store(keys[0, position], scalar.bitcast(key(position) ^ dtype.min, unsigned))
        code.store(origins[0, position], position)
    with code.loop(dtype.size, serial=True) as byte:
        side = byte & 1

        def place_for(value: Expression) -> Expression:
            return places[code.let(scalar.cast(value >> scalar.cast(8 * byte, unsigned), INDEX) & (_DIGITS - 1))]

        with code.loop(_DIGITS) as digit:
            code.store(places[digit], 0)
        with code.loop(length, serial=True) as position:
            tally = place_for(keys[side, position])
            code.store(tally, tally + 1)
        so_far = code.register(INDEX, 0)
        with code.loop(_DIGITS, serial=True) as digit:
            start = code.let(so_far)
            code.store(so_far, start + places[digit])
            code.store(places[digit], start)
        with code.loop(length, serial=True) as position:
            value = code.let(keys[side, position])
            next_free = place_for(value)
            target = code.let(next_free)
            code.store(next_free, target + 1)
            code.store(keys[1 - side, target], value)
            code.store(origins[1 - side, target], origins[side, position])
    with code.loop(count) as position:
        code.store(order(position), origins[dtype.size & 1, position])


@lowers(ops.search_sorted)
def search_sorted(code: Lowering, table: LazyTensor, values: LazyTensor, *, side: str) -> LazyTensor:
    code.require(scalar.every(map(scalar.equal, table.shape[:-1], values.shape[:-1])))
    table, result = code.reusable(table), code.allocate(INDEX, values.shape)
    with code.kernel(values.shape) as at:
        key = code.let(_sort_key(values[at]))
        low, high = code.register(INDEX, 0), code.register(INDEX, table.shape[-1])
        with code.while_(low < high):
            middle = code.let((low + high) >> 1)
            entry = _sort_key(table[[*at[:-1], middle]])
            beyond = code.let(entry < key if side == "left" else entry <= key)
            code.store(low, scalar.select(beyond, middle + 1, low))
            code.store(high, scalar.select(beyond, high, middle))
        code.store(result[at], low)
    return LazyTensor.view(result)


@lowers(ops.nonzero)
def nonzero(code: Lowering, mask: LazyTensor) -> LazyTensor:
    found, count = code.allocate(INDEX, mask.shape), code.allocate(INDEX, [1])
    with code.kernel([]):
        so_far = code.register(INDEX, 0)
        with code.loop(mask.shape[0], serial=True) as position:
            code.store(found[so_far], position)  # The next one overwrites it, unless it counts.
            code.store(so_far, so_far + scalar.cast(mask[[position]], INDEX))
        code.store(count[0], so_far)
    return LazyTensor.view(found.buffer.shaped([code.let(count[0], "size")]))
