"""What a join must not lose: whether an attribute is set, the order of keys, which value is a Variable, and sizes."""

import collections
import functools
import itertools
import types

import numpy as np
import pytest
from oracle import agrees, plain, refused

import autograph as tf
from autograph.tracing import regions
from autograph.tracing.staging import loops


def with_default():
    class Settings:
        level = 1

    return Settings


@pytest.mark.parametrize("nested", [False, True], ids=["directly", "in_a_decorated_callee"])
def test_attribute_stays_unset_on_the_path_that_does_not_set_it(nested, backend):
    def history(decorate):
        Settings = with_default()
        settings = Settings()

        def raise_level(n):
            for _ in tf.range(n):
                settings.level += 1

        inner = decorate(raise_level) if nested else raise_level

        @decorate
        def level_after(n):
            inner(n)
            return settings.level * 10

        seen = []
        for n in (0, 0, 2, 0, 1):
            seen.append(plain([level_after(tf.constant(n)), vars(settings)]))
            Settings.level += 5
        return seen

    assert history(tf.function) == history(lambda function: function)


def test_attribute_set_to_its_default_after_the_join_is_set():
    settings = with_default()()

    @tf.function
    def reset(x):
        if x > 0:
            settings.level = 1
        settings.level = 1

    reset(tf.constant(0))
    assert vars(settings) == {"level": 1}


def test_changing_a_default_that_may_be_hidden_is_refused():
    Settings = with_default()
    settings = Settings()

    @refused(tf.errors.MutationError, "`settings.level`")
    def change_both(x):
        if x > 0:
            settings.level = 2
        Settings.level = 3
        return settings.level


def test_keys_come_in_the_order_that_the_run_added_them(backend):
    def count(codes):
        counts = {"total": 0}
        for code in codes:
            name = "low" if code == 0 else "middle" if code == 1 else "high"
            counts[name] = counts.get(name, 0) + 1
        counts["end"] = 7
        digits = 0
        for name, number in counts.items():
            digits = digits * 10 + len(name) + number
        return counts, {name: 2 * number for name, number in counts.copy().items()}, digits

    staged = tf.function(count)
    for codes in map(tf.constant, itertools.product(range(3), repeat=3)):
        assert repr(plain(staged(codes))) == repr(plain(count(codes)))


def test_order_of_an_outside_dict_follows_the_run():
    def history(decorate):
        recent = collections.OrderedDict(a=1, b=2, c=3)

        @decorate
        def touch(x):
            if x > 0:
                recent.move_to_end("a")
            if x > 1:
                recent["b"] = recent.pop("b")

        return [(touch(tf.constant(x)), list(recent)) for x in (0, 1, 2, 0, 1, 1, 2)]

    assert history(tf.function) == history(lambda function: function)


def test_key_that_is_set_again_goes_last_only_if_it_was_missing():
    @agrees(0, 1)
    def values(x):
        found = {}
        if x > 0:
            found["a"] = 1
        found["b"] = 2
        found["a"] = 3
        return list(found.values())


def test_variable_beside_a_tensor_is_read_where_it_is_used(backend):
    weight = tf.Variable(0.0)

    @agrees(0, 1, 3)
    def chosen(n):
        weight.assign(1.0)
        first = weight if n > 0 else tf.constant(5.0)
        second = weight
        for _ in tf.range(n):
            weight.assign_add(1.0)
            second = second * 2
        weight.assign_add(10.0)
        return first + 0, second + 0


def test_gradient_reaches_a_variable_that_starts_a_loop():
    weight = tf.Variable(3.0)

    @agrees(0, 2)
    def slope(n):
        with tf.GradientTape() as tape:
            x = weight
            for _ in tf.range(n):
                x = x * x
            y = 2 * x
        return tape.gradient(y, weight)


def test_sizes_that_data_decides_are_the_runs():
    @agrees([1, -1, 2], [-1, -1, -1], [1, 1, 1])
    def sizes(x):
        kept = tf.boolean_mask(x, x > 0)[:, None] * tf.ones([1, 2], tf.int32)
        print(kept.shape, f"{kept.shape}")
        either = kept.shape if x[1] > 0 else kept[1:].shape
        return kept.shape.as_list(), kept.shape.num_elements(), either[0]

    shape = tf.function(lambda x: tf.boolean_mask(x, x > 0).shape)(tf.constant([1, -1, 2]))
    assert shape.as_list() == [2]


def test_python_int_that_a_tensor_decides_does_not_pass_for_a_tensor():
    @agrees(3)
    def kinds(n):
        k = int(n)
        return tf.is_tensor(k), hasattr(k, "dtype"), np.isscalar(k), getattr(k, "shape", -1), np.ndim(k)


def test_nested_loops_trace_each_body_once(monkeypatch):
    graphs = []
    monkeypatch.setattr(loops, "subgraph", lambda: graphs.append(regions.subgraph()) or graphs[-1])

    @agrees(0.5)
    def nested(x):
        for _ in tf.range(2):
            for _ in tf.range(2):
                while x < 100:
                    for _ in tf.range(2):
                        x = x * 2
        return x

    assert len(graphs) == 4


def test_attribute_that_is_copied_to_itself_is_set():
    settings = with_default()()

    @tf.function
    def keep(n):
        for _ in tf.range(n):
            settings.level = settings.level

    keep(tf.constant(0))
    assert vars(settings) == {}
    keep(tf.constant(1))
    assert vars(settings) == {"level": 1}


def test_copying_an_attribute_that_may_be_missing_raises():
    @agrees(0, 1)
    def copy(x):
        first, second = with_default()(), with_default()()
        if x > 0:
            first.extra = x
        second.extra = first.extra
        return 1


def test_list_changed_in_an_inner_loop_keeps_its_identity():
    @agrees([3, 1, 4, 1, 5], [0, 0, 0, 0, 0])
    def components(x):
        parent = list(range(6))

        def find(node):
            while parent[node] != node:
                parent[node] = parent[parent[node]]
                node = parent[node]
            return node

        for a, b in zip(x, x[::-1] // 2):
            parent[find(a)] = find(b)
        return sum(find(node) == node for node in range(6))


def test_merging_a_key_that_may_be_missing_keeps_the_earlier_value():
    @agrees(0, 1)
    def merge(x):
        given = {"b": 1}
        if x > 0:
            given["a"] = 2
        options = {"a": 7}
        options |= given
        return {"a": 9, **given}, {"a": 8} | given, options, sorted(given)


def test_explicit_branches_may_give_keys_in_different_orders():
    agrees(0, 1)(lambda x: tf.cond(x > 0, lambda: {"a": x, "b": x + 1}, lambda: {"b": x, "a": x - 1}))


def test_callables_made_in_a_branch_keep_their_tensors():
    def adder(amount):
        return lambda value: value + amount

    class Scale:
        def __init__(self, factor):
            self.factor = factor

        def apply(self, value):
            return value * self.factor

    @agrees(-2, 0, 3)
    def chosen(x):
        step = adder(x * 2) if x > 0 else Scale(x - 1).apply if x < 0 else functools.partial(max, x + 9)
        return step(5)


def test_following_a_copied_cycle_is_refused():
    def ring(value):
        first = types.SimpleNamespace(value=value)
        first.other = types.SimpleNamespace(value=value + 1, other=first)
        return first

    @agrees(0, 1)
    def neighbour(x):
        return (ring(x * 2) if x > 0 else ring(x - 1)).other.value

    @refused(tf.errors.MutationError, "lead back to it")
    def round_trip(x):
        node = ring(x)
        if x > 0:
            node = ring(x * 2)
        return node.other.other.value


def test_iterating_over_whichever_list_a_tensor_chose():
    @agrees(0, 1, 2)
    def neighbours(node):
        edges = {0: [1, 2], 1: [2], 2: []}
        return list(reversed(edges[int(node)]))
