"""Printing, assertions and calls back into Python happen on every call, in program order."""

import contextlib
import io
import sys

import numpy as np
import pytest

import autograph as tf


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (tf.constant([1.0, 0.1, 1 / 3, np.nan]), "[1 0.1 0.333333343 nan]"),
        (tf.range(10), "[0 1 2 ... 7 8 9]"),
        (tf.reshape(tf.range(4), [2, 1, 2]), "[[[0 1]]\n\n [[2 3]]]"),
        (tf.constant([True, False]), "[1 0]"),
        (tf.constant("text"), "text"),
        (tf.constant(["a", "{}"]), '["a" "{}"]'),
        ({"b": [tf.ones([2]), None], "a": "word"}, "{'a': 'word', 'b': [[1 1], None]}"),
        (tf.Variable(2.5), "2.5"),
        (1.0, "1.0"),
    ],
)
def test_print_writes_as_tensorflow_does(value, text, backend, capsys):
    tf.print("value", value)
    tf.function(lambda value: tf.print("value", value))(value)
    assert capsys.readouterr() == ("", f"value {text}\n" * 2)


def test_effects_keep_their_order_in_loops_and_follow_a_redirected_stream(backend):
    total = tf.Variable(0)

    @tf.function
    def count(n):
        for i in tf.range(n):
            tf.print(total, end=" ", output_stream=sys.stdout)
            total.assign_add(i + 1)
            tf.py_function(lambda: print("then", total.numpy(), end=" "), [], [])
            tf.print(f"of {n}", tf.range(i), sep=":", summarize=-1, output_stream=sys.stdout)

    count(tf.constant(0))
    with contextlib.redirect_stdout(io.StringIO()) as output:
        count(tf.constant(2))
    assert output.getvalue() == "0 then 1 of 2:[]\n1 then 3 of 2:[0]\n"


def test_print_appends_to_a_file_or_calls_a_logger(tmp_path):
    lines = []
    for stream in (f"file://{tmp_path}/log", f"file://{tmp_path}/log", lines.append):
        tf.print(tf.constant(1), output_stream=stream)
    assert ((tmp_path / "log").read_text(), lines) == ("1\n1\n", ["1"])


ASSERTIONS = {
    "Assert": (lambda x: tf.debugging.Assert(x > 0, ["x {} is", x]), "assertion failed: x {} is -1"),
    "f-string": (
        lambda x: tf.debugging.assert_positive(x, f"at {x:.1f}"),
        "at -1.0 Condition x > 0 did not hold: x = -1",
    ),
    "equal": (lambda x: tf.debugging.assert_equal(x, [1, 1], "oops"), "oops Condition x == y did not hold: x = -1"),
    "none_equal": (lambda x: tf.debugging.assert_none_equal(x, -1), "x != y"),
    "near": (lambda x: tf.debugging.assert_near(x, 1.001, atol=0.01), "atol = 0.01"),
    "less": (lambda x: tf.debugging.assert_less(-1, x), "x < y"),
    "less_equal": (lambda x: tf.debugging.assert_less_equal(1, x), "x <= y"),
    "greater": (lambda x: tf.debugging.assert_greater(x, -1), "x > y"),
    "greater_equal": (lambda x: tf.debugging.assert_greater_equal(x, 1), "x >= y"),
    "positive": (lambda x: tf.debugging.assert_positive(x + 1), "x > 0"),
    "non_negative": (lambda x: tf.debugging.assert_non_negative(x - 1), "x >= 0"),
    "negative": (lambda x: tf.debugging.assert_negative(-1 - x), "x < 0"),
    "non_positive": (lambda x: tf.debugging.assert_non_positive(1 - x), "x <= 0"),
    "finite": (lambda x: tf.debugging.assert_all_finite(1 / (x + 1), "ratio"), "ratio : Tensor had NaN or Inf"),
    "numerics": (lambda x: tf.debugging.check_numerics(tf.sqrt(x), "root"), "root : Tensor had NaN or Inf"),
    "rank": (lambda x: tf.debugging.assert_rank(x, tf.cast(1 - x, tf.int32)), "must have rank 2"),
}


@pytest.mark.parametrize("name", ASSERTIONS)
def test_assertions_pass_at_one_and_fail_at_minus_one(name, backend):
    check, words = ASSERTIONS[name]
    before, after = tf.Variable(0), tf.Variable(0)

    def checked(x):
        before.assign_add(1)
        check(x)
        after.assign_add(1)

    for function in (checked, tf.function(checked)):
        function(tf.constant(1.0))
        with pytest.raises(tf.errors.InvalidArgumentError) as caught:
            function(tf.constant(-1.0))
        assert words in str(caught.value)
    assert (before.numpy(), after.numpy()) == (4, 2)


def test_what_is_known_while_tracing_fails_then():
    tf.debugging.assert_rank_at_least([[1]], 1)
    tf.debugging.assert_type([1], tf.int32)
    with pytest.raises(ValueError, match=r"rank 2, but has shape \(None,\)"):
        tf.function(lambda x: tf.debugging.assert_rank(x, 2)).get_concrete_function(tf.TensorSpec([None]))
    with pytest.raises(TypeError, match="must be float32, but is int32"):
        tf.debugging.assert_type([1], tf.float32)


def test_numpy_function_owns_its_arguments_and_gives_up_its_results(backend):
    kept = []

    def spoil(x):
        x += 1
        kept.append(x)
        return x, x.size

    @tf.function
    def call(x):
        doubled = 2 * x
        return doubled, *tf.numpy_function(spoil, [doubled], [tf.TensorSpec([2]), tf.int64])

    doubled, spoiled, size = call(tf.ones([2]))
    kept[0][:] = 0
    assert (doubled.numpy().tolist(), spoiled.numpy().tolist(), size.numpy()) == ([2, 2], [3, 3], 2)


@pytest.mark.parametrize("wrap", [tf.py_function, tf.numpy_function])
def test_a_callbacks_errors_and_broken_promises_reach_the_caller(wrap, backend):
    @wrap(Tout=tf.int32)
    def look_up(key):
        return {1: 5, 2: 0.5}[int(key)]

    for function in (look_up, tf.function(lambda key: look_up(key))):
        with pytest.raises(KeyError):
            function(tf.constant(0))
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"declared to give int32.* but gave float32"):
            function(tf.constant(2))
        assert function(tf.constant(1)).numpy() == 5


def test_py_function_is_differentiated_without_running_again(backend):
    seen = []

    def power(x, n):
        seen.append(int(n))
        return x ** float(n)

    @tf.function
    def repeated(x):
        for n in tf.range(2, 4):
            x = tf.ensure_shape(tf.py_function(power, [x, n], tf.float32), [])
        return x

    x = tf.constant(2.0)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = repeated(x)
    assert (y.numpy(), tape.gradient(y, x).numpy(), seen) == (2**6, 6 * 2**5, [2, 3])


def test_py_function_says_which_gradients_it_cannot_give(backend):
    weight = tf.Variable(3.0)

    @tf.function
    def derivative(x, second):
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = tf.py_function(lambda x: weight * x * x, [x], tf.float32)
            slope = inner.gradient(y, x)
        return outer.gradient(slope, x) if second else slope

    assert derivative(tf.constant(2.0), False).numpy() == 12
    with pytest.raises(tf.errors.UnstageableError, match="only once"):
        derivative(tf.constant(2.0), True)
