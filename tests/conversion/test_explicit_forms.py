"""`cond`, `switch_case`, `while_loop`, `map_fn`, `scan`, `foldl` and loop options, eagerly and in a graph."""

import collections

import numpy as np
import pytest
from oracle import agrees, op_names, plain

import autograph as tf


def test_cond_joins_python_state_like_an_if(backend):
    @agrees(1, -1)
    def f(x):
        log = []
        result = tf.cond(x > 0, lambda: (log.append(1), {"a": 1, "b": x})[1], lambda: {"b": -x, "a": x})
        return result, len(log)


def test_cond_with_a_python_test_makes_no_node():
    assert op_names(lambda x: tf.cond(True, lambda: -x, lambda: 1 / 0), tf.constant(1)) == ["Neg"]


@pytest.mark.parametrize("other", [lambda x: (x, x), lambda x: tf.cast(x, tf.float32), lambda x: [x]])
def test_cond_needs_branches_that_agree(other):
    with pytest.raises(tf.errors.BranchError):
        tf.function(lambda x: tf.cond(x > 0, lambda: x, lambda: other(x)))(tf.constant(1))


def test_switch_case_of_many_branches(backend):
    @agrees(*range(-1, 11))
    def f(index):
        return tf.switch_case(index, [(n, lambda n=n: index * n) for n in reversed(range(9))], default=lambda: -index)


@pytest.mark.parametrize("branches", [[], {1: int}, [(0, int), (0, int)]])
def test_switch_case_needs_branches_numbered_from_zero(branches):
    with pytest.raises(ValueError, match="numbered"):
        tf.switch_case(0, branches)


def test_while_loop_keeps_the_structure_of_its_state(backend):
    Pair = collections.namedtuple("Pair", "low high")

    def f(n):
        def step(i, state):
            return [i + 1, {"pair": (state["pair"].high, sum(state["pair"])), "half": 0.5}]

        return tf.while_loop(lambda i, _: i < n, step, (0, {"pair": Pair(0, 1), "half": tf.constant(1.0, tf.float64)}))

    result = agrees(0, 5)(f)(tf.constant(5))
    assert plain(result) == [5, {"pair": [5, 8], "half": 0.5}]
    assert type(result) is tuple and type(result[1]["pair"]) is Pair and result[1]["half"].dtype == tf.float64


def test_while_loop_of_one_variable_with_a_tensor_limit():
    @agrees(0, 2, 9)
    def f(limit):
        return tf.while_loop(lambda x: x < 20, lambda x: x * 2, [1], maximum_iterations=limit)


@pytest.mark.parametrize("body", [lambda i: (i, i), lambda i: tf.cast(i, tf.float32) + 1])
def test_while_loop_needs_a_body_that_keeps_types(body):
    with pytest.raises(tf.errors.LoopVariableError):
        tf.function(lambda n: tf.while_loop(lambda i: i < 3, body, [n]))(tf.constant(0))


@pytest.mark.parametrize("rows", [0, 1, 3])
def test_map_fn_scan_and_foldl_match_numpy(rows, backend):
    x = np.arange(rows * 2, dtype=np.float32).reshape(rows, 2)

    @tf.function(input_signature=[tf.TensorSpec([None, 2])])
    def f(x):
        mapped = tf.map_fn(lambda row: {"any": tf.reduce_any(row > 2), "twice": row * 2}, x)
        scanned = tf.scan(lambda total, row: total + row, x, initializer=tf.ones([2]), reverse=True)
        return mapped["any"], mapped["twice"], scanned, tf.foldl(lambda total, row: total - row, x, tf.zeros([2]))

    expected = (x > 2).any(1), x * 2, np.cumsum(x[::-1], 0)[::-1] + 1, -x.sum(0)
    for got, wanted in zip(f(x), expected):
        np.testing.assert_array_equal(got.numpy(), wanted, strict=True)


def test_map_fn_runs_its_function_once_for_each_row_and_is_differentiable():
    calls = tf.Variable(0)

    def f(x):
        calls.assign(0)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.map_fn(lambda row: row**2 * tf.cast(calls.assign_add(1), tf.float32), x)
        return tape.gradient(y, x), y.shape.as_list(), calls + 0

    assert plain(agrees([1.0, 3.0])(f)(tf.constant([1.0, 3.0]))) == [[2, 12], [2], 2]


def test_rows_of_different_lengths_are_an_error():
    with pytest.raises(tf.errors.InvalidArgumentError, match="rows"):
        tf.map_fn(lambda pair: pair[0], (tf.ones([2]), tf.ones([3])))


@pytest.mark.parametrize("limit", [0, 3, 50])
@pytest.mark.parametrize("as_tensor", [False, True])
def test_maximum_iterations_belongs_to_its_own_loop(limit, as_tensor):
    @tf.function
    def f(n, limit):
        outer = inner = 0
        for _ in tf.range(n):
            tf.autograph.experimental.set_loop_options(maximum_iterations=limit, parallel_iterations=4)
            outer += 1
            while inner < outer * n:
                inner += 1
        return outer, inner

    iterations = min(limit, 5)
    assert plain(f(tf.constant(5), tf.constant(limit) if as_tensor else limit)) == [iterations, iterations * 5]


def test_features_are_accepted():
    feature = tf.autograph.experimental.Feature
    f = tf.function(lambda x: 1 if x == 2 else 0, experimental_autograph_options=feature.EQUALITY_OPERATORS)
    assert f(tf.constant(2)).numpy() == 1 and len(feature) == 5


def test_case_takes_the_first_true_test(backend):
    f = tf.function(lambda x: tf.case([(x > 5, lambda: x), (x > 0, lambda: 10 * x)], default=lambda: -x))
    assert [int(f(tf.constant(x))) for x in (7, 2, -3)] == [7, 20, 3]


@pytest.mark.parametrize(("x", "complaint"), [(7, "at most one"), (-3, "no default")])
def test_case_needs_exactly_one_true_test_if_it_is_exclusive_and_has_no_default(x, complaint, backend):
    f = tf.function(lambda x: tf.case([(x > 5, lambda: x), (x > 0, lambda: 10 * x)], exclusive=True))
    assert int(f(tf.constant(2))) == 20
    with pytest.raises(tf.errors.InvalidArgumentError, match=complaint):
        f(tf.constant(x))


def test_case_unpacks_a_single_result_unless_it_is_strict():
    pairs = [(True, lambda: [7])]
    assert (tf.case(pairs), tf.case(pairs, strict=True)) == (7, [7])


def test_foldr_starts_from_the_last_row(backend):
    f = tf.function(lambda digits: tf.foldr(lambda total, digit: 10 * total + digit, digits))
    assert int(f(tf.constant([1, 2, 3]))) == 321
