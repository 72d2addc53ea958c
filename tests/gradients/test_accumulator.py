"""ForwardAccumulator, `tf.gradients` and `tf.hessians`, against tapes and closed forms."""

import itertools
import tracemalloc

import numpy as np
import pytest

import autograph as tf

X, V = tf.constant([0.3, -0.8, 1.1], tf.float64), tf.constant([1.0, 0.5, -2.0], tf.float64)
Accumulator = tf.autodiff.ForwardAccumulator


def wander(x):
    y = x
    for _ in tf.range(3):
        y = tf.sin(y) * x + y[::-1] if y[0] > 0.5 else y * y + x
    return tf.reduce_sum(y * y)


def forward(function):
    def derivative(x):
        with Accumulator(x, V) as accumulator:
            y = function(x)
        return accumulator.jvp(y)

    return derivative


def reverse(function):
    def derivative(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        return tf.reduce_sum(tape.gradient(y, x) * V)

    return derivative


@pytest.mark.parametrize("modes", list(itertools.product([forward, reverse], repeat=3)))
def test_three_orders_agree_in_any_modes_with_the_compiled_function_at_any_depth(modes):
    expected = reverse(reverse(reverse(wander)))(X)
    for depth in range(5):
        function = wander
        for wrap in [*modes[:depth], *[tf.function] * (depth < 4), *modes[depth:]]:
            function = wrap(function)
        np.testing.assert_allclose(function(X), expected, rtol=1e-10)


@pytest.mark.parametrize("outer", [False, True])
@pytest.mark.parametrize("inner", [False, True])
def test_variables_are_primals_and_effects_happen_once(inner, outer):
    weights, calls = tf.Variable(X), tf.Variable(0)

    def model(x):
        for _ in tf.range(2):
            calls.assign_add(1)
            x = x * weights
        return x

    def derivative(x):
        with Accumulator({"w": weights}, {"w": V}) as accumulator:
            y = (tf.function(model) if inner else model)(x)
        return accumulator.jvp([y, weights])

    found, own = (tf.function(derivative) if outer else derivative)(X + 1)
    np.testing.assert_allclose(found, (X + 1) * 2 * X * V)
    np.testing.assert_allclose(own, V)
    assert calls.numpy() == 2


def test_a_tape_differentiates_by_the_tangent_through_a_compiled_call(oracle):
    def along(v):
        with Accumulator(X, v) as accumulator:
            y = tf.function(wander)(X)
        return accumulator.jvp(y)

    np.testing.assert_allclose(oracle.slope(along)(V), oracle.slope(wander)(X))


def test_what_does_not_depend_on_the_primals_has_no_tangent(agree):
    def tangents(x, is_used):
        before = x * 2
        with Accumulator(x, V) as accumulator:
            chosen = x * x if is_used else V * V
            results = [chosen, before * 2, tf.stop_gradient(x), tf.floor(x), tf.argmax(x)]
        after = x * 3
        return accumulator.jvp([*results, after]), accumulator.jvp(after, "zero")

    assert [each is None for each in tangents(X, True)[0]] == [False, True, True, True, True, True]
    agree(tangents, [(X, tf.constant(True)), (X, tf.constant(False))])


def test_a_tape_that_stops_with_the_accumulator_has_seen_the_last_tangent(agree):
    def second(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            with Accumulator(x, V) as accumulator:
                y = tf.exp(x)
        return tape.gradient(accumulator.jvp(y), x)

    np.testing.assert_allclose(second(X), np.exp(X) * V)
    agree(second, [(X,)])


def test_the_tangent_of_a_sparse_gradient(agree):
    table = tf.Variable(X)

    def product(rows):
        with Accumulator(table, V) as accumulator:
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(tf.gather(table, rows) ** 2)
            gradient = tape.gradient(loss, table)
        return accumulator.jvp(gradient)

    np.testing.assert_allclose(tf.convert_to_tensor(product([2, 0, 2])), V * [2, 0, 4])
    agree(product, [(tf.constant([2, 0, 2]),)])


def test_an_accumulator_inside_a_loop(agree):
    def newton(x):
        for _ in tf.range(4):
            with Accumulator(x, tf.ones_like(x)) as accumulator:
                y = x * x - 2
            x -= y / accumulator.jvp(y)
        return x

    agree(newton, [(X,)])


def test_a_primal_with_two_names_in_a_graph_is_refused():
    @tf.function
    def derivative(a, b):
        x = a if a[0] > 0 else b
        with Accumulator(x, V) as accumulator:
            y = x * a
        return accumulator.jvp(y)

    with pytest.raises(tf.errors.UnstageableError, match="another name"):
        derivative(X, V)


@pytest.mark.parametrize("compiled", [False, True])
def test_memory_does_not_grow_with_the_iterations(compiled):
    def iterate(x, count):
        for _ in tf.range(count):
            x = tf.sin(x)
        return x

    def peak(count):
        tracemalloc.start()
        try:
            with Accumulator(x, x) as accumulator:
                y = function(x, tf.constant(count))
            assert accumulator.jvp(y) is not None
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    x, function = tf.ones(20_000, tf.float64), tf.function(iterate) if compiled else iterate
    peak(1)
    assert peak(100) < 1.5 * peak(5)


def test_bad_primals_and_tangents():
    with pytest.raises(ValueError, match="twice"):
        Accumulator([X, X], [V, V])
    with pytest.raises(tf.errors.InvalidArgumentError, match="shape"):
        Accumulator(X, V[:2])
    with pytest.raises(ValueError, match="tf.constant"):
        Accumulator(1.0, 1.0)
    with Accumulator(X, V) as accumulator, pytest.raises(ValueError, match="already"), accumulator:
        pass


@pytest.mark.parametrize("compiled", [False, True])
def test_custom_gradients_are_transposed_or_refused(compiled):
    matrix, store = tf.constant(np.arange(9.0).reshape(3, 3)), tf.Variable(V)

    def tangent(gradient):
        function = tf.custom_gradient(lambda x: (tf.floor(x), gradient))
        return (tf.function(forward(function)) if compiled else forward(function))(X)

    np.testing.assert_allclose(tangent(lambda g: tf.linalg.matvec(matrix, g) / 2), V.numpy() @ matrix.numpy() / 2)
    assert tangent(lambda g: None) is None
    assert tangent(tf.zeros_like) is None
    for gradient in (
        lambda g: tf.clip_by_value(g, -0.5, 0.5),
        lambda g: g * g,
        *[lambda g: g + store.assign(g)] * compiled,
        lambda g: g + tf.ensure_shape(tf.numpy_function(np.negative, [g], tf.float64), [3]),
        lambda g: V,
        *[lambda g: np.roll(g.numpy(), 1) - g.numpy()] * (not compiled),
        *[lambda g: g + np.roll(g.numpy(), 1), lambda g: g / np.linalg.norm(g)] * (not compiled),
        *[lambda g: g - float(tf.reduce_mean(g))] * (not compiled),
    ):
        with pytest.raises(Exception, match="use reverse mode"):
            tangent(gradient)


def test_gradients_and_hessians_read_the_graph():
    weight = tf.Variable(2.0, dtype=tf.float64)

    @tf.function
    def derivatives(x):
        inner = x * weight
        y = inner**3 + x
        return (
            tf.gradients([y, inner], [x, weight, V], grad_ys=[V, None]),
            tf.gradients(y, [x, inner], stop_gradients=inner),
            tf.hessians(y, [inner, weight]),
        )

    (by_x, by_weight, unconnected), stopped, (by_inner, twice_by_weight) = derivatives(X)
    np.testing.assert_allclose(by_x, (24 * X**2 + 1) * V + 2)
    np.testing.assert_allclose(by_weight, np.sum(12 * X**3 * V + X))
    assert unconnected is None
    np.testing.assert_allclose(stopped, [np.ones(3), 12 * X**2])
    np.testing.assert_allclose(by_inner, np.diag(12 * X))
    np.testing.assert_allclose(twice_by_weight, np.sum(12 * X**3))
    with pytest.raises(RuntimeError, match="only inside a tf.function"):
        tf.gradients(X, X)


def test_grad_pass_through_has_the_derivative_of_the_identity_in_both_modes(agree):
    scale = tf.Variable(4.0, dtype=tf.float64)

    def quantised(x):
        return tf.reduce_sum(tf.grad_pass_through(lambda y: tf.round(y * scale) if y[0] > 0 else y)(x) ** 2)

    for mode in (forward, reverse):
        np.testing.assert_allclose(mode(quantised)(X), np.sum(2 * np.round(4 * X) * V))
        agree(mode(quantised), [(X,)])
