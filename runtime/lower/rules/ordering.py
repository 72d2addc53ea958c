"""Sorting and searching, as procedures on each row."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from autograph.runtime import dtypes, ops
from autograph.runtime.loops import scalar
from autograph.runtime.loops.scalar import INDEX, ZERO, Expression
from autograph.runtime.lower import host
from autograph.runtime.lower.lazy_tensor import Indices, LazyTensor, is_tiny
from autograph.runtime.lower.lowering import Lowering, lowers

_FEW = 12  # Up to this many results for each byte of a key, insertion beats dealing into buckets.
_DIGITS = 256
_LONGEST_NETWORK = 25
# With rows this long, and this many elements in all, NumPy's vectorised sort repays a host call.
_LONG_ROW, _MANY = 64, 1024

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
    count = code.integer(wanted.element)
    code.require((count >= 0) & (count <= x.shape[-1]))
    return _stable_order(code, x, count, descending)


def _stable_order(code: Lowering, x: LazyTensor, count: Expression, descending: bool = False) -> LazyTensor:
    order = code.allocate(INDEX, (*x.shape[:-1], count))
    few = _FEW * _sort_key(x.element).dtype.size
    with code.kernel(x.shape[:-1]) as row:

        def key(position: Expression) -> Expression:
            return ~_sort_key(x[[*row, position]]) if descending else _sort_key(x[[*row, position]])

        for sort, suits in (_insertion_sort, (count > 0) & (count <= few)), (_radix_sort, count > few):
            if suits is not scalar.FALSE:
                with code.if_(suits):
                    sort(code, key, x.shape[-1], lambda position: order[[*row, position]], count)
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


def _is_large(x: LazyTensor) -> Expression:
    return (x.shape[-1] >= _LONG_ROW) & (x.size >= _MANY)


def _reordered(x: LazyTensor, order: LazyTensor) -> LazyTensor:
    return x.moved(x.shape, lambda at: [*at[:-1], order[at]])


@lowers(ops.sort, ops.unstable_argsort)
def sort(code: Lowering, x: LazyTensor) -> Any:
    """Small sorts are done here, and large ones by NumPy. So are those whose result shows how NumPy orders ties."""
    node, length = code.node, x.shape[-1]
    if _is_large(x) is scalar.TRUE:
        return NotImplemented
    if node.op is ops.sort and length.op == "constant" and length.value <= _LONGEST_NETWORK:
        return _sort_by_network(code, x)
    x = code.reusable(x)
    result = LazyTensor.view(code.allocate(node.output.dtype, x.shape))
    needs_numpy = _is_large(x)
    if node.op is ops.unstable_argsort:
        needs_numpy = code.register(dtypes.bool, needs_numpy)
    with code.if_(~needs_numpy):
        order = _stable_order(code, x, length)
        code.write(result, _reordered(x, order) if node.op is ops.sort else order)
        if node.op is ops.unstable_argsort:
            code.store(needs_numpy, _has_ties(code, _reordered(x, order)))
    host.call_if(code, needs_numpy, [x], [result])
    return result


def _has_ties(code: Lowering, ordered: LazyTensor) -> Expression:
    def equals_next(at: Indices) -> Expression:
        return scalar.equal(_sort_key(ordered[at]), _sort_key(ordered[[*at[:-1], at[-1] + 1]]))

    pairs = (*ordered.shape[:-1], scalar.maximum(ordered.shape[-1] - 1, 0))
    return code.reduce("or", pairs, equals_next, dtypes.bool)


def _sort_by_network(code: Lowering, x: LazyTensor) -> LazyTensor:
    """A sorting network has no branches, so a row stays in registers, and several rows can share a vector."""

    def in_order(row: Indices) -> list[Expression]:
        items = [code.let(x[[*row, scalar.constant(position)]]) for position in range(x.shape[-1].value)]
        for low, high in _comparators(len(items)):
            a, b = items[low], items[high]
            wide_a, wide_b = (scalar.cast(item, ops.accumulator_dtype(x.dtype)) for item in (a, b))
            swaps = code.let((wide_b < wide_a) | scalar.not_equal(wide_a, wide_a))
            items[low], items[high] = code.let(scalar.select(swaps, b, a)), code.let(scalar.select(swaps, a, b))
        return items

    if x.rank == 1 and is_tiny(x.shape):
        return LazyTensor.listing(x.shape, in_order([]), x.dtype)
    result = code.allocate(x.dtype, x.shape)
    with code.nest(x.shape[:-1]) as row:
        for position, item in enumerate(in_order(row)):
            code.store(result[[*row, scalar.constant(position)]], item)
    return LazyTensor.view(result)


def _comparators(length: int) -> Iterator[tuple[int, int]]:
    """The pairs of positions that Batcher's odd-even merge sort puts in order, in turn."""
    for level in range((length - 1).bit_length()):
        run = 1 << level  # Sorted runs of this length are merged in pairs.
        for gap in (run >> shift for shift in range(level + 1)):
            for low in range(gap % run, length - gap):
                if (low - gap % run) // gap % 2 == 0 and low // (2 * run) == (low + gap) // (2 * run):
                    yield low, low + gap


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
    # Only the loop below is serial. The copy stays as it is, for an update through the same mask.
    mask = code.known["mask", code.node.output] = LazyTensor.view(code.copy(mask))
    found, count = code.allocate(INDEX, mask.shape), code.allocate(INDEX, [1])
    with code.kernel([]):
        so_far = code.register(INDEX, 0)
        with code.loop(mask.shape[0], serial=True) as position:
            code.store(found[so_far], position)  # The next one overwrites it, unless it counts.
            code.store(so_far, so_far + scalar.cast(mask[[position]], INDEX))
        code.store(count[0], so_far)
    size = scalar.minimum(scalar.maximum(code.let(count[0]), 0), mask.shape[0])  # For the analysis of ranges to see.
    return LazyTensor.view(found.buffer.shaped([code.let(size, "size")]))
