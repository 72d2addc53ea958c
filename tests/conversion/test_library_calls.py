"""The standard library, NumPy's functions of numbers and `tf.nest`, given tensors and dynamic lists."""

import bisect
import dataclasses
import heapq
import itertools
import json
import math
import operator
import statistics

import numpy as np
import pytest
from oracle import agrees, refused

import autograph as tf

FLOATS = [3.0, -1.0, 2.0, 5.0], [0.0, 0.0, 1.0, -4.0], [-1.0, -2.0, -3.0, -4.0]
INTS = [3, 1, 4, 1, 5], [2, 7, 1, 8, 2], [0, 0, 0, 0, 0]


def test_heap_has_pythons_own_layout(backend):
    @agrees(*INTS)
    def heaps(x):
        queue, whole = [], list(x)
        for position, value in enumerate(x):
            heapq.heappush(queue, (value, -position))
        heapq.heapify(whole)
        popped = heapq.heappop(queue), heapq.heappushpop(whole, x[2]), heapq.heapreplace(whole, x[0])
        return queue, whole, popped, heapq.nlargest(2, queue), heapq.nsmallest(2, x)


def test_bisection():
    @agrees(*INTS)
    def search(x):
        ordered = []
        for value in x:
            bisect.insort(ordered, value)
        return ordered, bisect.bisect_left(ordered, x[1]), bisect.bisect([0, 2, 4], x[0])


@pytest.mark.parametrize(
    "use",
    [
        itertools.accumulate,
        itertools.pairwise,
        lambda items: itertools.accumulate(items, max, initial=2.5),
        lambda items: itertools.chain(items, [1.0], items),
        lambda items: itertools.chain.from_iterable([item, -item] for item in items),
        lambda items: itertools.islice(items, 1, 3),
        lambda items: itertools.takewhile(lambda item: item >= 0, items),
        lambda items: itertools.dropwhile(lambda item: item >= 0, items),
        lambda items: itertools.filterfalse(None, items),
        lambda items: itertools.compress("abcd", items),
        lambda items: itertools.combinations(items, 2),
        lambda items: itertools.repeat(1.0, len(items)),
        lambda items: map(operator.mul, items, items),
        lambda items: itertools.zip_longest(items, items[1:], fillvalue=9.0),
    ],
)
def test_itertools_on_a_dynamic_list(use):
    agrees(*FLOATS)(lambda x: list(use([value for value in x if value > -2])))


def test_math_of_several_floats(backend):
    @agrees(*FLOATS)
    def measures(x):
        sums = math.fsum(x), math.fsum(value * value for value in x), math.prod(x), math.dist(x[:2], x[2:])
        return sums, math.hypot(x[0], x[1]), math.copysign(1, x[0]), math.log2(abs(x[3])), math.degrees(x[0])


def test_math_of_ints(backend):
    @agrees((12, 8), (0, 5), (-4, 6), (3, -1))
    def measures(a, b):
        k = int(a)
        bits = k.bit_length(), k.bit_count(), bin(k), pow(k, 5, 7)
        return math.gcd(a, b), math.lcm(a, b), math.isqrt(abs(a)), math.factorial(b), bits


def test_statistics_and_numpy_of_python_numbers():
    @agrees(*FLOATS)
    def summary(x):
        kept = [float(value) for value in x if value > -3]
        print(json.dumps({"first": kept[0]}))
        return statistics.median(kept), np.mean(kept), np.clip(kept[0], 0.1, 0.3), np.isnan(kept[0])


def test_nest_and_norms_take_a_dynamic_list():
    @agrees(*FLOATS)
    def summary(x):
        steps, arrays = [], [x]
        for position, value in enumerate(x):
            if value > -2:
                steps.append({"at": position, "value": value})
                arrays.append(x * value)
        doubled = tf.nest.map_structure(lambda leaf: leaf * 2, steps)
        stacked = tf.nest.map_structure(lambda *leaves: tf.stack(leaves), *steps)
        packed = tf.nest.pack_sequence_as(arrays, tf.nest.flatten(arrays))
        return doubled, stacked, packed, tf.linalg.global_norm(arrays), tf.clip_by_global_norm(arrays, 1.0)


def test_sorting_objects_asks_their_own_comparison():
    class Reversed:
        def __init__(self, value):
            self.value = value

        def __lt__(self, other):
            return self.value > other.value

    @dataclasses.dataclass(order=True)
    class Entry:
        label: int = dataclasses.field(compare=False)
        score: int

    @agrees(*INTS)
    def order(x):
        entries = [Entry(position, x[position]) for position in range(5)]
        backwards = sorted(Reversed(x[position]) for position in range(5))
        return [each.value for each in backwards], [each.label for each in sorted(entries)], max(entries).label


def test_returned_generator_gives_its_items():
    doubled = tf.function(lambda x: (value * 2 for value in x if value > 0))
    assert [[int(item) for item in doubled(tf.constant(x))] for x in ([1, -1, 3], [0, 5, 0])] == [[2, 6], [10]]


def test_returned_generator_that_reads_a_variable_is_refused():
    scale = tf.Variable(2)
    refused(tf.errors.UnstageableError, "return a list", case=[1, 2])(lambda x: (value * scale for value in x))


@pytest.mark.parametrize(
    "read",
    [
        lambda items, x: itertools.takewhile(lambda item: item < 6, items),
        lambda items, x: itertools.islice(items, 1, 4, 2),
        lambda items, x: itertools.pairwise(items),
        lambda items, x: zip(x[:3], items),
        lambda items, x: zip(items, [7, 8]),
    ],
    ids=["takewhile", "islice", "pairwise", "zip_second", "zip_first"],
)
def test_items_of_a_generator_are_made_only_when_they_are_asked_for(read):
    @agrees([3, 1, 4, 1, 5], [9, 0, 0, 0, 0])
    def lazily(x):
        taken, made = [], []

        def make(value):
            made.append(value)
            return value + len(taken)

        for item in read((make(value) for value in x), x):
            taken.append(item)
        return taken, made


def test_tensor_ends_an_endless_iterator():
    @agrees(0, 4)
    def ended(n):
        below = list(itertools.takewhile(lambda item: item < n, itertools.count()))
        return below, [a + b for a, b in zip(range(n), itertools.repeat(n))], list(itertools.islice(below, int(n) - 1))


def test_python_generator_with_effects_beside_a_tensors_range_is_refused():
    @refused(tf.errors.UnstageableError, "has effects")
    def counted(n):
        log = []
        pairs = list(zip(range(n), (log.append(item) for item in range(4))))
        return len(pairs), len(log)


def test_generator_that_is_zipped_with_itself_is_refused():
    refused(tf.errors.SymbolicValueError, "twice", case=[1, 2])(lambda x: list(zip(*[(item for item in x)] * 2)))


def test_median_of_ints_is_an_index():
    agrees([2, 0, 1])(lambda x: [10, 20, 30][statistics.median([int(item) for item in x])])
