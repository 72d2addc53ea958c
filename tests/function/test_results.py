"""What a call gives back: tensors from the outermost one, and between decorated functions the values themselves."""

import dataclasses
import math

import numpy as np
import pytest

import autograph as tf

THIRD = 1 / 3


def summed(x):
    total = 0.0
    for item in x:
        total += float(item)
    return total


def lagged(x):
    older, newer = 0.0, 0.0
    for item in x:
        older, newer = newer, float(item)
    return older


def handled(x):
    try:
        first = float(x[0])
        return first + float(x[int(x[1]) * 5])
    except tf.errors.InvalidArgumentError:
        return first


FLOATS = {
    "float": lambda x: float(x[0]),
    "math": lambda x: math.exp(-x[0]),
    "on_the_host": lambda x: math.lgamma(float(x[0])),
    "arithmetic": lambda x: 1 - float(x[0]) / 7,
    "by_way_of_an_int": lambda x: int(x[0] * 100) / 7,
    "branch": lambda x: float(x[0]) if x[0] > 0 else 0.0,
    "optional": lambda x: float(x[0]) if x[0] > 0 else None,
    "loop": summed,
    "handled": handled,
    "second_iteration": lagged,
    "growing_list": lambda x: [float(item) for item in x if item > 0][-2],
    "returned_list": lambda x: [float(item) for item in x if item > 0],
    "from_a_callee": lambda x: tf.function(lambda y: float(y[0]))(x),
    "through_a_callee": lambda x: tf.function(lambda number: number / 7)(float(x[0])),
}


@pytest.mark.parametrize("dtype", [tf.float32, tf.float64])
@pytest.mark.parametrize("name", FLOATS)
def test_a_python_float_is_as_wide_as_the_data_that_went_into_it(name, dtype, backend):
    x = tf.constant([THIRD, 2.0], dtype)
    got = tf.nest.flatten(tf.function(FLOATS[name])(x))[0]
    tf.config.run_functions_eagerly(True)
    try:
        expected = tf.nest.flatten(FLOATS[name](x))[0]
    finally:
        tf.config.run_functions_eagerly(False)
    assert got.dtype == dtype
    assert float(got) == pytest.approx(expected, rel=1e-14 if dtype == tf.float64 else 1e-7)


def test_float64_data_that_only_chooses_or_counts_does_not_widen_a_float():
    @tf.function
    def f(x):
        iterations, total = 0.0, 0.0
        for item in x:
            iterations, total = iterations + 1, total + float(item)
        halve = tf.function(lambda number: number / 2)
        return 0.5 if float(x[0]) > 0 else 1.5, halve(iterations), halve(total)

    assert [each.dtype for each in f(tf.constant([THIRD], tf.float64))] == [tf.float32, tf.float32, tf.float64]


def test_a_float_that_python_takes_from_an_outside_tensor_is_whole():
    third = tf.constant(THIRD, tf.float64)
    assert float(tf.function(lambda: third.numpy().item() / 2)()) == THIRD / 2


@pytest.mark.parametrize(
    "function",
    [lambda x: 1e300, lambda x: math.exp(x), lambda x: math.exp(x) if x > 0 else None, lambda x: int(x) ** 5],
)
def test_a_number_that_does_not_fit_is_an_error(function, backend):
    with pytest.raises(OverflowError, match=r"does not fit in (float|int)32"):
        tf.function(function)(tf.constant(200.0))


@pytest.mark.parametrize("function", [lambda x: -1e-60, lambda x: math.exp(-x)])
def test_a_float_that_would_become_zero_is_an_error(function, backend):
    with pytest.raises(OverflowError, match="does not fit in float32"):
        tf.function(function)(tf.constant(200.0))


def test_zero_and_the_smallest_floats_fit(backend):
    results = tf.function(lambda x: (0.0, 1e-44, float(x) * 0, float(x) * 1e-44))(tf.constant(1.0))
    assert [each.numpy() for each in results] == [0, np.float32(1e-44), 0, np.float32(1e-44)]


def test_infinity_and_nan_fit(backend):
    results = tf.function(lambda x: (math.inf, float(x) * 2, float(x) * 0))(tf.constant(math.inf))
    np.testing.assert_equal([float(each) for each in results], [math.inf, math.inf, math.nan])


def test_nothing_is_converted_between_decorated_functions(backend):
    weight, table = tf.Variable(1.0), np.arange(3.0)

    @tf.function
    def inner(x, array, scalar):
        array[0] = 5.0
        return 0.1, 2**40, "label", int(x) * 2**32, weight, array, scalar, (0.1 if x > 0 else None)

    @tf.function
    def outer(x):
        mine = table.copy()
        tenth, large, text, staged, variable, array, scalar, optional = inner(x, mine, np.float16(2))
        variable.assign_add(1.0)
        kinds = type(tenth), type(large), type(text), type(staged), type(scalar), type(optional)
        return kinds == (float, int, str, int, np.float16, float), array is mine, mine[0], staged >> 32, optional == 0.1

    for call in (1, 2):
        assert [each.numpy() for each in outer(tf.constant(3))] == [True, True, 5.0, 3, True]
        assert float(weight) == 1 + call


def test_a_function_is_traced_for_each_level_only_if_its_result_differs():
    plain, tenth = tf.function(lambda x: x + 1), tf.function(lambda x: 0.1)
    x = tf.constant(1.0, tf.float64)
    assert tenth(x).dtype == tf.float32
    assert float(tf.function(lambda y: plain(y) * tenth(y) * tenth(y))(plain(x) - 1)) == 2 * 0.1 * 0.1
    assert tenth(x).dtype == tf.float32
    assert (plain.experimental_get_tracing_count(), tenth.experimental_get_tracing_count()) == (1, 2)


@dataclasses.dataclass
class Totals:
    count: int = 0


@pytest.mark.parametrize("make", [lambda: [1], lambda: {"n": 1}, Totals], ids=["list", "dict", "dataclass"])
def test_a_container_that_is_older_than_the_call_comes_back_itself(make):
    held = {"first": make(), "second": make()}
    same = tf.function(lambda container: container)
    chosen = tf.function(lambda x: held["first"] if x > 0 else held["second"] if x < 0 else None)
    nested = tf.function(lambda container: (same(container), [same(held["first"])]))
    for _ in range(3):
        given, held["first"] = make(), make()
        assert same(given) is given
        assert chosen(tf.constant(1)) is held["first"]
        assert chosen(tf.constant(-1)) is held["second"]
        assert chosen(tf.constant(0)) is None
        assert nested(given)[0] is given
        assert nested(given)[1][0] is held["first"]
    assert nested.experimental_get_tracing_count() == 1


def test_a_new_container_that_is_stored_and_returned_is_one_object():
    kept = {}

    @tf.function
    def f(x):
        kept["outputs"] = outputs = [x, x + 1]
        return outputs

    assert all(f(tf.constant(value)) is kept["outputs"] for value in (1, 2, 3))


def test_a_function_that_returns_its_argument_can_be_saved(tmp_path):
    @tf.function
    def enrich(row):
        row["double"] = row["x"] * 2
        return row

    row = {"x": tf.constant(2.0)}
    assert enrich(row) is row
    with pytest.warns(UserWarning, match="will not write to `row"):
        tf.saved_model.save(enrich, tmp_path / "enrich")
    assert float(tf.saved_model.load(tmp_path / "enrich")({"x": tf.constant(4.0)})["double"]) == 8.0


def test_an_inner_function_that_closes_over_a_tensor_does_not_retrace_its_caller():
    scale = [1.0]

    @tf.function
    def outer(x):
        @tf.function
        def shifted(value):
            return value * scale[0] + offset

        offset = x * 2
        return shifted(shifted(x))

    assert [float(outer(tf.constant(x))) for x in (1.0, 2.0, 3.0)] == [5.0, 10.0, 15.0]
    assert outer.experimental_get_tracing_count() == 1
    scale[0] = 0.0
    assert float(outer(tf.constant(1.0))) == 2.0
