"""Lists, dicts and objects under tensor control flow."""

import collections
import copy
import dataclasses
import functools
import itertools
import types

import numpy as np
import pytest
from oracle import agrees, op_names, refused

import autograph as tf

VECTOR = [tf.TensorSpec([None], tf.int32)]


def test_dynamic_list_is_returned_as_a_list(backend):
    @agrees(0, 1, 4)
    def squares(n):
        found = []
        for i in tf.range(n):
            found.append(i * i)
        return found

    assert type(squares(tf.constant(2))) is list


def test_dynamic_list_is_indexed_sliced_and_iterated(backend):
    @agrees(0, 1, 5)
    def f(n):
        items = [7]
        for i in range(n):
            items.append(items[-1] + items[i // 2])
        total = 0
        for position, item in enumerate(reversed(items)):
            total += position * item
        return total, items[1:], items[::-2], items[:n], len(items), items[n - 1], items + [1] + items


def test_list_methods():
    @agrees([3, 1, 2], [5, 5, 0], [-1, -1, -1], [4, 9, 9])
    def f(xs):
        items = [x for x in xs if x >= 0]
        items.extend([4, 5])
        items.insert(xs[2], 8)
        copy = items.copy()
        items.reverse()
        items.remove(5)
        del items[0]
        items[1:] = [6, 7]
        copy.sort(reverse=True)
        return items, copy, copy.index(4), copy.count(5), copy.pop(1), 9 in copy, copy == items, copy != copy[:]


@pytest.mark.parametrize("index", [-4, -3, 2, 3])
def test_bad_index_raises_what_python_raises(index):
    @agrees((index, 3), (0, 1), (0, 0))
    def f(position, n):
        return [i for i in range(n)][position]


def test_pop_from_an_empty_list():
    @agrees(0, 1)
    def f(n):
        return [i for i in tf.range(n)].pop()


def test_items_may_be_tuples_of_differing_shapes(backend):
    @agrees(1, 3)
    def f(n):
        history = []
        for i in tf.range(n):
            history.append((i, tf.range(i + 1)))
        counts, ranges = zip(*history)
        return tf.stack(counts), tf.concat(ranges, 0), history[-1][1]


def test_lists_of_lists():
    @agrees(1, 3)
    def f(n):
        rows = []
        for i in range(n):
            rows.append([i * j for j in range(n)])
        return tf.stack(rows), rows[-1][-1], rows


def test_concat_and_stack_along_other_axes():
    @agrees(1, 3)
    def f(n):
        blocks = [tf.fill([2, 1], i) for i in tf.range(n)]
        wider = [tf.fill([2, i + 1], i) for i in tf.range(n)]
        return tf.stack(blocks, axis=-1), tf.concat(wider, axis=1), tf.reduce_sum(blocks), tf.add_n(blocks)


def test_concat_and_stack_of_python_lists_beside_tensors():
    @agrees(1, 3)
    def f(n):
        pieces = [tf.range(i + 1, dtype=tf.int64) for i in range(n)]
        pairs = [tf.ones([2], tf.float64) for _ in range(n)]
        ragged = [list(range(i + 1)) for i in range(n)]
        joined = tf.concat([[7, 8], *pieces, [9]], 0), tf.concat(ragged, 0), tf.concat([[1], [2, 3]] * int(n), 0)
        return joined, tf.stack([*pairs, [0.1, 2]])


def test_gradient_flows_through_a_dynamic_list(backend):
    @agrees((1.5, 1), (0.5, 4))
    def f(x, n):
        with tf.GradientTape() as tape:
            tape.watch(x)
            powers = [x]
            for _ in tf.range(n):
                powers.append(powers[-1] * x)
            total = tf.reduce_sum(tf.stack(powers) ** 2) + powers[1]
        return tape.gradient(total, x)


def test_appending_grows_one_buffer_in_place():
    def f(n):
        items = []
        for i in tf.range(n):
            items.append(i)
        return tf.stack(items)

    names = op_names(f, tf.constant(3))
    assert (names.count("While"), names.count("Resize"), names.count("GatherV2")) == (1, 1, 0)


def test_list_repeated_a_number_of_times_that_a_tensor_decides(backend):
    @agrees(2, 3, 20)
    def sieve(n):
        is_prime = [True] * (int(n) + 1)
        for i in range(2, n + 1):
            if is_prime[i]:
                for multiple in range(i * i, n + 1, i):
                    is_prime[multiple] = False
        return [i for i in range(2, n + 1) if is_prime[i]]


def test_table_of_lists_is_written_at_tensor_indices():
    @agrees((0, 1), (1, -1), (2, 0))
    def f(i, j):
        table = [[0, 0], [0, 0]]
        table[i][j] += 5
        return table


def test_tensor_index_chooses_between_objects():
    @agrees(0, 1, 2, 3)
    def f(i):
        return [tf.sin, tf.cos, lambda x: x * 2][i](1.0), "abc"[i], np.array([1.0, 2.0, 4.0])[i % 3], range(5, 9)[i]


def test_tensor_chooses_which_list_to_change():
    @agrees([1, 2, 3, 6], [1, 1, 1, 1])
    def f(xs):
        evens, odds = [], []
        for x in xs:
            bucket = evens if x % 2 == 0 else odds
            bucket.append(x)
        return evens, odds


def test_buffers_swap_in_a_loop():
    @agrees(0, 1, 4)
    def f(n):
        first, second = [1, 2], [0, 0]
        old, new = first, second
        for _ in tf.range(n):
            new[0], new[1] = old[1], old[0] + old[1]
            old, new = new, old
        return first, second, old[1]


def test_starred_unpacking():
    @agrees([1], [1, 2], [1, 2, 3, 4], signature=VECTOR)
    def f(xs):
        first, *middle, last = [x * 2 for x in xs]
        head, *tail = xs
        return first, middle, last, head, tail


def test_unpacking_checks_the_length():
    @agrees([1], [1, 2], [1, 2, 3], signature=VECTOR)
    def f(xs):
        a, b = xs
        return a - b


def test_keys_that_may_be_missing():
    @agrees(0, 1, 2)
    def f(x):
        entries = {"a": 1}
        if x > 0:
            entries["b"] = x
        if x > 1:
            del entries["a"]
        summary = len(entries), "a" in entries, sum(entries.values()), [key for key in entries], bool(entries)
        return summary, entries.setdefault("b", 9), entries.pop("a", -1), {**entries}, entries["b"]


def test_missing_key_raises_in_the_run():
    @agrees(0, 1)
    def f(x):
        entries = {"b": 2} if x > 0 else {}
        return entries["b"]


def test_key_that_depends_on_a_tensor():
    @agrees(0, 1, 2, 5)
    def f(n):
        key, counts = int(n), {0: 10, 1: 20, 5: 0}
        if key in counts:
            counts[key] += 1
        return counts, counts.get(key, -1), counts[key]


def test_defaultdict_and_counter():
    @agrees([1, -1, 2], [-1, -1, -1])
    def f(xs):
        groups, tally = collections.defaultdict(list), collections.Counter()
        for x in xs:
            sign = "plus" if x > 0 else "minus"
            groups[sign].append(x)
            tally[sign] += 1
        return len(groups["plus"]), tally["plus"], tally["minus"]


def test_objects_of_every_layout():
    class Slotted:
        __slots__ = ("count",)

    class Inheriting:
        count = 5

    Pair = collections.namedtuple("Pair", "low high")

    @agrees(0, 3)
    def f(n):
        things, pair = [Slotted(), Inheriting(), types.SimpleNamespace(count=1)], Pair(0, 1)
        things[0].count = 0
        ring = collections.deque([0, 0], maxlen=2)
        for i in tf.range(n):
            for thing in things:
                thing.count += i
            pair = pair._replace(low=pair.high, high=pair.low + pair.high)
            ring.append(i)
        return [thing.count for thing in things], pair, list(ring)


def test_attribute_that_may_be_missing():
    class Holder:
        pass

    @agrees(0, 1, 2)
    def f(x):
        holder = Holder()
        if x > 0:
            holder.value = x
        if x < 2:
            return hasattr(holder, "value"), getattr(holder, "value", -1), holder.value + 0
        return True, 0, 0


def test_object_replaced_and_changed_in_one_loop():
    @dataclasses.dataclass
    class State:
        value: object
        steps: int = 0

    @agrees(0, 1, 5)
    def f(n):
        state = State(n)
        for i in tf.range(n):
            state.steps += 1
            if i % 2 == 0:
                state = State(state.value * 2, state.steps)
        return state


def test_linked_objects_are_walked_by_a_tensor():
    class Node:
        def __init__(self, value, following):
            self.value, self.following = value, following

    @agrees(0, 2, 9)
    def f(n):
        head = node = Node(1, Node(2, Node(3, None)))
        while node is not None and n > 0:
            node.value *= 10
            node, n = node.following, n - 1
        return head.value, head.following.following.value, node is None


def test_changing_a_copy_whose_original_has_another_name_is_refused():
    @refused(tf.errors.MutationError, "a list", "chosen = original if x > 0 else [2]")
    def f(x):
        original = [1]
        chosen = original if x > 0 else [2]
        chosen[0] = 5
        return original


def test_changing_the_original_of_a_copy_is_refused():
    @refused(tf.errors.MutationError, "`original`")
    def f(x):
        original = [1]
        chosen = original if x > 0 else [2]
        original[0] = 5
        return chosen


def test_changing_an_item_of_a_dynamic_list_reaches_the_list():
    @agrees(1, 3)
    def f(n):
        records = [{"value": i} for i in tf.range(n)]
        records[0]["value"] = 5
        return records


@pytest.mark.parametrize("size", [3, 100_000])
def test_changing_an_array_is_refused_and_undone(size):
    table = np.zeros(size)

    @refused(tf.errors.MutationError, "`table`")
    def f(x):
        if x > 0:
            table[1] = 1

    assert not table.any()


def test_changing_a_set_is_refused():
    @refused(tf.errors.MutationError, "`seen`")
    def f(x):
        seen = set()
        if x > 0:
            seen.add(1)
        return len(seen)


def test_dynamic_list_is_not_handed_to_a_library():
    @refused(TypeError, "`permutations`")
    def f(n):
        return list(itertools.permutations([i for i in range(n)]))


def test_advancing_an_older_iterator_is_refused():
    @refused(tf.errors.MutationError, "iterator")
    def f(n):
        numbers, total = iter([1, 2, 3]), 0
        for _ in tf.range(n):
            total += next(numbers)
        return total


def test_iterator_that_a_tensor_stopped_is_not_read_again():
    @refused(tf.errors.MutationError, "iterator")
    def f(x):
        numbers = iter([1, 2, 3])
        for number in numbers:
            if number > x:
                break
        return list(numbers)


@pytest.mark.parametrize("first", [[1], [1, 2]])
def test_a_loop_over_a_list_sees_what_a_tensor_adds_to_it(first):
    @agrees(0, 2, 7)
    def f(x):
        queue = list(first)
        for item in queue:
            if item < x:
                queue.append(item + 2)
        return queue


@pytest.mark.parametrize("first", [[1], [1, 2]])
def test_an_iterator_over_a_list_that_a_tensor_lengthens_is_refused(first):
    @refused(tf.errors.MutationError, "looping over that list")
    def f(x):
        queue = list(first)
        for position, item in enumerate(queue):
            if item < x:
                queue.append(position + 9)
        return queue


def test_caches_filled_on_one_path_are_filled_on_the_other_when_read():
    class Square:
        def __init__(self, side):
            self.side = side

        @functools.cached_property
        def area(self):
            return self.side * self.side

    @agrees(0, 3)
    def f(x):
        square = Square(x)
        first = square.area + copy.copy(square).side if x > 0 else 0
        return first, square.area, copy.copy(square).side


def test_spreading_follows_keys_and_lengths_that_a_tensor_decides():
    @agrees(0, 2)
    def f(n):
        entries = {"a": 1}
        if n > 0:
            entries["b"] = 2
        return [*entries], [*range(n), 9], list(reversed(entries)), (*(i for i in (0, 1) if i < n),)


def test_dynamic_list_and_optional_value_are_passed_to_a_decorated_function():
    @tf.function
    def inner(items, extra):
        items.append((0, 0))
        return len(items) + (1 if extra is None else extra)

    @agrees(0, 2)
    def f(n):
        items = [(i, i) for i in tf.range(n)]
        return inner(items, n if n else None), items


@pytest.mark.parametrize("maxlen", [None, 1, 3])
def test_deque_as_a_queue_and_as_a_window(maxlen):
    @agrees(0, 2, 9)
    def f(start):
        queue, total = collections.deque([start], maxlen), 0
        while queue:
            item = queue.popleft()
            total = total * 2 % 101 + item + sum(queue) + (queue[-1] if queue else len(queue))
            if item < 4:
                queue.extend([item + 1, item + 3])
                queue.appendleft(item + 4)
                queue[0] += 1
        return total


def test_sorting_algorithm_on_a_list_of_unknown_length(backend):
    @agrees([3, 1, 2, 0], [1], signature=VECTOR)
    def insertion_sort(xs):
        items = list(xs)
        for i in range(1, len(items)):
            moving, j = items[i], i - 1
            while j >= 0 and items[j] > moving:
                items[j + 1] = items[j]
                j -= 1
            items[j + 1] = moving
        return items


def test_rows_of_unknown_length_unpack_and_dataclasses_compare():
    @dataclasses.dataclass
    class Point:
        x: object
        y: object

    @agrees([[1, 2], [3, 3]], [[1, 2, 3]], signature=[tf.TensorSpec([None, None], tf.int32)])
    def f(rows):
        count = 0
        for x, y in rows:
            count += Point(x, y) == Point(y, x)
        return count


def test_deque_of_dynamic_length_is_stacked_as_a_list_is(backend):
    @agrees(1, 4)
    def f(n):
        rows = collections.deque()
        for i in tf.range(n):
            rows.append(tf.stack([i, i * i]))
        return tf.stack(rows), tf.concat(rows, 0), tf.add_n(rows)
