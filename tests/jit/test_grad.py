"""`grad` and `value_and_grad`, against finite differences of the plain function."""

import collections
import copy
import math
import pickle
import types

import numpy as np
import pytest

import autograph as tf

START = np.linspace(0.1, 1, 6) ** 2
Point = collections.namedtuple("Point", "x y")


def numerically(function, args, position):
    x = np.array(args[position], float)

    def at(index, step):
        moved, others = x.copy(), copy.deepcopy(list(args))
        moved[index] += step
        others[position] = moved if x.ndim else float(moved)
        return float(function(*others))

    return np.reshape([(at(index, 1e-6) - at(index, -1e-6)) / 2e-6 for index in np.ndindex(x.shape)], x.shape)


def in_place_slices(u, rate):
    for _ in range(4):
        u[1:-1] += rate * (u[2:] - 2 * u[1:-1] + u[:-2]) * u[1:-1]
    return (u * u).sum()


def scalar_loops(u, rate):
    total = 0.0
    for i in range(1, len(u)):
        u[i] = math.sin(u[i - 1] * rate) + math.sqrt(float(u[i]))
        total += math.exp(-rate * i) * u[i]
    return total


def extremes_and_joins(u, rate):
    best, v = 0.0, u * rate
    while v.sum() < 9:
        u, v = v, u + v
        best = max(best, min(v[1], v[2] - rate, 0.9))
    chosen = u if best > 0.3 else v[::-1]
    return best + abs(chosen[0] - rate) + max(chosen) if rate > 0 else 0


def lists_and_masks(u, rate):
    found = []
    for x in u:
        if x > 0.2:
            found.append(x * rate)
    u[u > 0.5] *= rate
    return np.array(found).max() + np.sort(u)[[0, 4]].sum() + sum(found)


def from_a_global(u, rate):
    v = START * 1.0
    for i in range(3):
        v[1:] += rate * v[:-1] * START[i]
    return v @ u


def rarer_maths(u, rate):
    return math.log10(u[2]) * math.hypot(rate, u[1]) + math.copysign(rate, -1) + u[3] ** rate + rate % 0.3


PROGRAMS = [in_place_slices, scalar_loops, extremes_and_joins, lists_and_masks, from_a_global, rarer_maths]


@pytest.mark.parametrize("decorate", [tf.jit, lambda f: f], ids=["jit", "plain"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_gradients_agree_with_finite_differences(program, decorate, monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_BACKEND", "cpu" if decorate is tf.jit else "interpreter")
    u = START.copy()
    value, gradients = tf.value_and_grad(decorate(program), (0, 1))(u, 0.7)
    np.testing.assert_array_equal(u, START)
    assert value == pytest.approx(program(START.copy(), 0.7), rel=1e-13)
    assert list(map(type, (value, *gradients))) == [np.float64, np.ndarray, np.float64]
    for position, gradient in enumerate(gradients):
        np.testing.assert_allclose(gradient, numerically(program, (START, 0.7), position), rtol=1e-6, atol=1e-8)


def test_it_is_compiled_once_for_all_values_and_counts():
    def power(x, count):
        y = 1.0
        for _ in range(count):
            y *= x
        return y

    assert [tf.grad(power)(x, count) for x, count in [(2.0, 3), (3.0, 2), (0.5, 0)]] == [12, 6, 0]
    assert tf.grad(power).experimental_get_tracing_count() == 1


def test_any_nest_and_aux():
    def loss(scale, parameters, *, offset):
        point = parameters["point"]
        return scale * (point.x * point.y[0]).sum() + offset, {"first": point.x[:2], "offset": offset}

    parameters = {"point": Point(START.astype("f4"), [2.0, None]), "unused": np.ones((2, 2))}
    (value, aux), gradient = tf.value_and_grad(loss, 1, has_aux=True)(3, parameters, offset=1)
    assert value == pytest.approx(6 * START.sum() + 1) and aux["offset"] == 1 and aux["first"].shape == (2,)
    np.testing.assert_array_equal(gradient["point"].x, np.full(6, 6, "f4"), strict=True)
    assert gradient["point"].y == [pytest.approx(3 * START.sum()), None]
    np.testing.assert_array_equal(gradient["unused"], np.zeros((2, 2)), strict=True)
    assert tf.grad(loss, -1, has_aux=True)(3, parameters, offset=1)[1]["offset"] == 1


@pytest.mark.parametrize("convert", [np.asarray, tf.constant])
def test_another_name_for_the_argument_is_a_constant(convert):
    x = convert(START)
    np.testing.assert_allclose(tf.grad(lambda a, b: tf.reduce_sum(a * b * x))(x, x), START**2)
    first, second = tf.grad(lambda a, b: tf.reduce_sum(a * a * b), (0, 1))(x, x)
    np.testing.assert_allclose([first, second], [2 * START**2, START**2])


def test_the_other_arguments_are_left_alone_and_still_alias():
    def through_scratch(x, scratch, view):
        scratch[:] = x * x
        return view.sum()

    scratch = np.zeros(6)
    np.testing.assert_allclose(tf.grad(through_scratch)(START, scratch, scratch[4:]), 2 * START * (np.arange(6) >= 4))
    assert not scratch.any()


def test_it_nests():
    def of_rate(rate):
        return in_place_slices(START.copy(), rate)

    expected = numerically(tf.grad(of_rate), (0.3,), 0)
    assert tf.grad(tf.grad(of_rate))(0.3) == pytest.approx(expected, rel=1e-6)
    assert tf.grad(lambda x: x * tf.grad(lambda y: x + y)(x))(2.0) == 1
    assert tf.grad(tf.grad(tf.grad(math.sin)))(1.0) == pytest.approx(-math.cos(1), rel=1e-14)


@pytest.mark.parametrize(
    ("decorate", "convert"), [(tf.jit, np.array), (tf.function, tf.constant), (tf.function, np.array)]
)
def test_it_is_called_inside_decorated_functions(decorate, convert):
    loss = tf.jit(in_place_slices)

    def descend(u):
        while u[-1] > 0.5:
            u = u - 0.1 * tf.grad(loss)(u, 0.2)
        return u

    np.testing.assert_allclose(decorate(descend)(convert(START)), descend(START), rtol=1e-12)


@pytest.mark.parametrize("convert", [np.asarray, tf.constant])
def test_a_tf_function_with_variables_and_python_numbers(convert):
    weight = tf.Variable(np.float64(3))

    @tf.function
    def loss(x, scale):
        return float(tf.reduce_sum(x * x * weight)) * math.sin(scale)

    loss(convert(START), 0.5)
    gradients = tf.grad(loss, (0, 1))(convert(START), 0.5)
    assert type(gradients[0]) is type(convert(START))
    np.testing.assert_allclose(gradients[0], 6 * START * math.sin(0.5), rtol=1e-14)
    np.testing.assert_allclose(gradients[1], 3 * (START**2).sum() * math.cos(0.5), rtol=1e-14)


def test_tensor_code_that_calls_jit_code_that_starts_from_a_global():
    inner = tf.jit(from_a_global)
    gradient = tf.grad(lambda u: 2 * inner(u, 0.7))(tf.constant(START))
    np.testing.assert_allclose(gradient, 2 * numerically(from_a_global, (START, 0.7), 0), rtol=1e-6)


@pytest.mark.parametrize("convert", [np.asarray, tf.constant])
def test_changes_to_what_the_function_reads_are_seen(convert):
    model = types.SimpleNamespace(scale=2.0, weights=np.ones(6))
    gradient = tf.grad(tf.jit(lambda u: model.scale * (u * model.weights).sum()))
    for _ in range(3):
        np.testing.assert_array_equal(gradient(convert(START)), model.scale * model.weights)
        model.weights[1] += 1
        np.testing.assert_array_equal(gradient(convert(START)), model.scale * model.weights)
        model.scale += 1


def test_explain_shows_the_function_itself():
    assert "u[1:-1] +=" in str(tf.explain(tf.grad(in_place_slices), START, 0.3))


def test_a_complex_argument_has_jaxs_convention():
    assert tf.grad(lambda z: (z * np.conj(z)).real)(np.complex128(3 + 4j)) == 6 - 8j


STATE = types.SimpleNamespace(scratch=np.zeros(6), variable=tf.Variable(START))


def through_a_global(x):
    STATE.scratch[:] = x
    return STATE.scratch.sum()


def through_a_variable(x):
    STATE.variable.assign(x)
    return tf.reduce_sum(STATE.variable)


@pytest.mark.parametrize(
    "program",
    [
        through_a_global,
        through_a_variable,
        lambda x: math.remainder(x[1], 0.3) + x[0],
        lambda x: x[0] + tf.reduce_sum(tf.numpy_function(np.sin, [x], tf.float64)),
        lambda x: float(str(x[1])),
    ],
)
def test_what_no_gradient_follows_is_an_error(program, fallback):
    with pytest.raises((TypeError, NotImplementedError), match=r"gradient|no value"):
        tf.grad(program)(START)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tf.grad(math.sin)(1), "floats, not int64"),
        (lambda: tf.grad(np.sin)(START), "one real number"),
        (lambda: tf.grad(math.sin, 1)(1.0), "argnums=1"),
        (lambda: tf.grad(math.sin, has_aux=True)(1.0), "a pair"),
        (lambda: tf.grad(3), "can be called"),
    ],
)
def test_misuse(call, message):
    with pytest.raises(TypeError, match=message):
        call()


def test_it_is_compiled_even_when_functions_run_eagerly():
    tf.config.run_functions_eagerly(True)
    try:
        assert tf.grad(lambda x: x * x)(3.0) == tf.grad(lambda x: x * x)(tf.constant(3.0)) == 6
    finally:
        tf.config.run_functions_eagerly(False)


def test_it_is_pickled_and_made_concrete():
    gradient = pickle.loads(pickle.dumps(tf.grad(in_place_slices, 1)))
    concrete = gradient.get_concrete_function(tf.TensorSpec([None], tf.float64), tf.TensorSpec([], tf.float64))
    assert float(concrete(START, 0.3)) == pytest.approx(numerically(in_place_slices, (START, 0.3), 1), rel=1e-6)
