"""Functions of the standard library, written again in plain Python so that they can be converted like the user's.

They run only when their arguments hold tensors or dynamic lists, which the real ones, written in C, cannot take.
"""

from __future__ import annotations

import bisect
import heapq
import itertools
import math
import operator
import statistics
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from autograph.operators.comparisons import ordered
from autograph.operators.comprehensions import While, generator
from autograph.operators.materialised import Materialised, is_generator

Key = Callable[[Any], Any] | None


def _precedes(first: Any, second: Any) -> Any:
    return ordered(first, "<", second)


def _rise(heap: list[Any], hole: int, item: Any, top: int = 0) -> None:
    while hole > top and _precedes(item, heap[(hole - 1) // 2]):
        heap[hole] = heap[(hole - 1) // 2]
        hole = (hole - 1) // 2
    heap[hole] = item


def _refill(heap: list[Any], top: int, item: Any) -> None:
    """The hole sinks to a leaf before the item rises, which leaves equal items where Python would leave them."""
    hole = top
    while 2 * hole + 1 < len(heap):
        child = 2 * hole + 1
        if child + 1 < len(heap) and not _precedes(heap[child], heap[child + 1]):
            child += 1
        heap[hole] = heap[child]
        hole = child
    _rise(heap, hole, item, top)


def _heappush(heap: list[Any], item: Any) -> None:
    heap.append(item)
    _rise(heap, len(heap) - 1, item)


def _heapreplace(heap: list[Any], item: Any) -> Any:
    least = heap[0]
    _refill(heap, 0, item)
    return least


def _heappop(heap: list[Any]) -> Any:
    last = heap.pop()
    return _heapreplace(heap, last) if heap else last


def _heappushpop(heap: list[Any], item: Any) -> Any:
    return _heapreplace(heap, item) if heap and _precedes(heap[0], item) else item


def _heapify(heap: list[Any]) -> None:
    for top in reversed(range(len(heap) // 2)):
        _refill(heap, top, heap[top])


def _nsmallest(n: int, iterable: Iterable[Any], key: Key = None) -> list[Any]:
    return sorted(iterable, key=key)[: max(n, 0)]


def _nlargest(n: int, iterable: Iterable[Any], key: Key = None) -> list[Any]:
    return sorted(iterable, key=key, reverse=True)[: max(n, 0)]


def _boundary(items: Any, item: Any, low: int, high: int | None, key: Key, passes_equals: bool) -> int:
    high = len(items) if high is None else high
    while low < high:
        middle = (low + high) // 2
        other = items[middle] if key is None else key(items[middle])
        if (not _precedes(item, other)) if passes_equals else _precedes(other, item):
            low = middle + 1
        else:
            high = middle
    return low


def _bisect_left(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Key = None) -> int:
    return _boundary(a, x, lo, hi, key, False)


def _bisect_right(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Key = None) -> int:
    return _boundary(a, x, lo, hi, key, True)


def _insort_left(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Key = None) -> None:
    a.insert(_boundary(a, x if key is None else key(x), lo, hi, key, False), x)


def _insort_right(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Key = None) -> None:
    a.insert(_boundary(a, x if key is None else key(x), lo, hi, key, True), x)


def sorted_by_comparing(items: list[Any], keys: list[Any], reverse: bool) -> list[Any]:
    """`sorted`, for keys that only their own `<` can order."""
    order: list[int] = []
    for position in range(len(items)):
        key = keys[position]
        passed = sum(not (_precedes(keys[each], key) if reverse else _precedes(key, keys[each])) for each in order)
        order.insert(passed, position)
    return [items[order[position]] for position in range(len(items))]


def _gcd(*integers: Any) -> int:
    result = 0
    for integer in integers:
        other = abs(operator.index(integer))
        while other:
            result, other = other, result % other
    return result


def _lcm(*integers: Any) -> int:
    result = 1
    for integer in integers:
        result = result // max(_gcd(result, integer), 1) * abs(operator.index(integer))
    return result


def _prod(iterable: Iterable[Any], /, *, start: Any = 1) -> Any:
    for factor in iterable:
        start = start * factor
    return start


def _hypot(*coordinates: Any) -> float:
    sizes = [abs(float(coordinate)) for coordinate in coordinates]
    if any(math.isinf(size) for size in sizes):
        return math.inf
    largest = max(sizes)  # A power of two keeps the squares in range, and rounds nothing.
    scale = 2.0**-600 if largest > 1e140 else 2.0**600 if largest < 1e-140 else 1.0
    return math.sqrt(sum((size * scale) ** 2 for size in sizes)) / scale


def _dist(p: Any, q: Any) -> float:
    return _hypot(*[float(a) - float(b) for a, b in zip(p, q, strict=True)])


def _median(data: Iterable[Any]) -> Any:
    items = sorted(data)
    if not items:
        raise statistics.StatisticsError("no median for empty data")
    middle = len(items) // 2
    return items[middle] if len(items) % 2 else (items[middle - 1] + items[middle]) / 2


def _repeat(object: Any, times: Any) -> Iterator[Any]:
    return (object for _ in range(times))


def _takewhile(predicate: Any, iterable: Iterable[Any]) -> Iterator[Any]:
    return generator(While(iterable, lambda item: predicate(item), lambda item: item))


def _dropwhile(predicate: Any, iterable: Iterable[Any]) -> Iterator[Any]:
    has_begun = False
    return (item for item in iterable if (has_begun := has_begun or not predicate(item)))


def _filterfalse(predicate: Any, iterable: Iterable[Any]) -> Iterator[Any]:
    return (item for item in iterable if not (predicate or bool)(item))


def _compress(data: Iterable[Any], selectors: Iterable[Any]) -> Iterator[Any]:
    return (item for item, is_wanted in zip(data, selectors) if is_wanted)


def _accumulate(iterable: Iterable[Any], func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    total, combine = None, func or operator.add
    items = iterable if initial is None else _chain([initial], iterable)
    return ((total := item if total is None else combine(total, item)) for item in items)


def _chain(*iterables: Iterable[Any]) -> Iterator[Any]:
    return _from_iterable(iterables)


def _from_iterable(iterables: Iterable[Iterable[Any]]) -> Iterator[Any]:
    return (item for iterable in iterables for item in iterable)


def _starmap(function: Any, iterable: Iterable[Any]) -> Iterator[Any]:
    return (function(*arguments) for arguments in iterable)


def _pairwise(iterable: Iterable[Any]) -> Iterator[Any]:
    last = None
    pairs = (((last, item), (last := item))[0] for item in iterable)
    return (pair for position, pair in enumerate(pairs) if position)


def _islice(iterable: Iterable[Any], *bounds: Any) -> Iterator[Any]:
    span = slice(*bounds)
    start, step = span.start or 0, 1 if span.step is None else span.step
    if start < 0 or step < 1 or (span.stop is not None and span.stop < 0):
        raise ValueError("The bounds for islice() must not be negative, and its step must be positive.")
    numbered = enumerate(iterable) if span.stop is None else zip(range(max(start, span.stop)), iterable)
    return (item for position, item in numbered if position >= start and (position - start) % step == 0)


def _zip_longest(*iterables: Iterable[Any], fillvalue: Any = None) -> Iterator[Any]:
    materialised = [Materialised(each) if is_generator(each) else None for each in iterables]
    lists = [made.items if made else list(each) for made, each in zip(materialised, iterables)]
    checks = [made.checked if made else (lambda item: item) for made in materialised]
    longest = max(len(items) for items in lists)
    return (
        tuple(check(items[at]) if at < len(items) else fillvalue for check, items in zip(checks, lists))
        for at in range(longest)
    )


def _combinations(iterable: Iterable[Any], r: int) -> Iterator[Any]:
    items = list(iterable)
    if r == 0:
        return iter([()])
    return ((items[at], *rest) for at in range(len(items)) for rest in _combinations(items[at + 1 :], r - 1))


OF_TENSORS: dict[Any, Callable[..., Any]] = {
    bisect.bisect_left: _bisect_left,
    bisect.bisect_right: _bisect_right,
    bisect.insort_left: _insort_left,
    bisect.insort_right: _insort_right,
    heapq.heapify: _heapify,
    heapq.heappop: _heappop,
    heapq.heappush: _heappush,
    heapq.heappushpop: _heappushpop,
    heapq.heapreplace: _heapreplace,
    heapq.nlargest: _nlargest,
    heapq.nsmallest: _nsmallest,
    itertools.compress: _compress,
    itertools.dropwhile: _dropwhile,
    itertools.filterfalse: _filterfalse,
    itertools.takewhile: _takewhile,
    math.dist: _dist,
    math.gcd: _gcd,
    math.hypot: _hypot,
    math.lcm: _lcm,
    math.prod: _prod,
    statistics.median: _median,
}
"""These look at values, so they stand in whenever there is a tensor among the arguments."""

OF_UNKNOWN_LENGTHS: dict[Any, Callable[..., Any]] = {
    itertools.accumulate: _accumulate,
    itertools.chain: _chain,
    itertools.chain.from_iterable: _from_iterable,
    itertools.combinations: _combinations,
    itertools.islice: _islice,
    itertools.pairwise: _pairwise,
    itertools.repeat: _repeat,
    itertools.starmap: _starmap,
    itertools.zip_longest: _zip_longest,
}
"""These only move items about, so they stand in only where a tensor decides how many there are."""
