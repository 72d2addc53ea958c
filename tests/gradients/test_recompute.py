"""`recompute_grad` changes no result, repeats no effect, and saves less."""

import tracemalloc

import numpy as np
import pytest

import autograph as tf
from autograph.runtime import ops

X = np.array([0.3, -0.7, 1.1])


def plain(function):
    return function


def straight(wrap):
    block = wrap(lambda x, scale: {"y": tf.sin(tf.tanh(x) * x) * scale, "same": x, "count": 3})
    return lambda x: block(block(x, 2.0)["y"], scale=x)["y"] * block(x, 1.0)["same"]


def nested_in_loops(wrap):
    @wrap
    def inner(u, x):
        for _ in tf.range(2):
            u = tf.sin(u * x) if tf.reduce_sum(u) > 0.5 else tf.tanh(u + x)
        return u

    @wrap
    def outer(u, x):
        u = inner(tf.cos(u), x)
        while tf.reduce_sum(u * u) < 9.0:
            u = 2 * u + tf.exp(inner(u, x))
        return u / 5

    def function(x):
        u = x
        for _ in tf.range(2):
            u = outer(u, x)
        return u

    return function


def closing_over_its_source(wrap):
    def function(x):
        rate, kept = tf.exp(x), []

        @wrap
        def block():
            kept.append(tf.sin(rate * x))
            return tf.cos(kept[0] * rate)

        return block() * kept[0]

    return function


def with_a_custom_gradient_and_a_callee(wrap):
    @tf.custom_gradient
    def cube(x):
        return x * x * x, lambda upstream: 3 * upstream * x * x

    callee = tf.function(lambda x: tf.tanh(tf.sin(x) * x))
    return wrap(lambda x: tf.sin(cube(callee(tf.exp(x)))))


def with_a_gradient_inside(wrap):
    @wrap
    def block(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.sin(x[0] * x[1:]) * tf.gather(x, [2, 2])
        return tf.tanh(tape.gradient(y, x))

    return block


def catching_a_failure(wrap):
    @wrap
    def block(u):
        for step in tf.range(4):
            try:
                u = tf.sin(u) * u[step] + 1
            except tf.errors.InvalidArgumentError:
                u = tf.cos(u)
        return u

    return block


PROGRAMS = [straight, nested_in_loops, closing_over_its_source]
PROGRAMS += [with_a_custom_gradient_and_a_callee, with_a_gradient_inside, catching_a_failure]


@pytest.mark.parametrize("program", PROGRAMS)
def test_two_orders_match_differences(program, oracle):
    oracle.check(program(tf.recompute_grad), X)


def total(function):
    return lambda x: tf.reduce_sum(function(x))


TRANSFORMS = {
    "jacfwd": tf.jacfwd,
    "jacrev": tf.jacrev,
    "hessian": lambda f: tf.hessian(total(f)),
    "grad of jvp": lambda f: tf.grad(total(lambda x: tf.jvp(f, (x,), (x,))[1])),
    "vmap of grad": lambda f: lambda x: tf.vmap(tf.grad(total(f)))(tf.stack([x, -x])),
    "grad of vmap": lambda f: lambda x: tf.grad(total(tf.vmap(f)))(tf.stack([x, -x])),
    "vjp": lambda f: lambda x: tf.vjp(f, x)[1](x)[0],
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
@pytest.mark.parametrize("program", PROGRAMS[:3])
def test_transforms_give_what_they_would_without_it(program, transform):
    found, expected = (transform(program(wrap))(tf.constant(X)) for wrap in (tf.recompute_grad, plain))
    np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_an_accumulator_follows_the_backward_pass(oracle):
    def curvature(wrap):
        with tf.autodiff.ForwardAccumulator(x := tf.constant(X), tf.ones_like(x)) as accumulator:
            gradient = oracle.slope(straight(wrap))(x)
        return accumulator.jvp(gradient)

    np.testing.assert_allclose(curvature(tf.recompute_grad), curvature(plain), rtol=1e-12)


def noisy_training_step(wrap):
    weight, calls, noise = tf.Variable(X), tf.Variable(0), tf.random.Generator.from_seed(1)
    runs = []

    @wrap
    def block(u):
        runs.append(1)
        u *= noise.normal([3], dtype=tf.float64)
        for step in tf.range(3):
            calls.assign_add(1)
            tf.print("step", step)
            if step != 1:
                u = tf.sin(u * weight + noise.normal([3], dtype=tf.float64))
        return u

    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            for _ in tf.range(2):
                x = block(x)
            u = block(x)
        weight.assign(10 * weight)
        return tape.gradient(u, weight), u, calls + 0, noise.normal([]), len(runs)

    return step


@pytest.mark.parametrize("decorate", [plain, tf.function])
def test_variables_draws_and_effects_are_those_of_one_run(decorate, backend, capsys):
    expected, printed = noisy_training_step(plain)(tf.constant(X)), capsys.readouterr()
    for ours, theirs in zip(decorate(noisy_training_step(tf.recompute_grad))(tf.constant(X)), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-10)
    assert capsys.readouterr() == printed


def count(op, function, *arguments):
    graph = tf.function(function).get_concrete_function(*arguments)._traced.program.executable.optimized
    return sum(node.op is op for node in graph.walk())


def test_a_loop_with_effects_runs_again_without_them():
    ours, theirs = (noisy_training_step(wrap) for wrap in (tf.recompute_grad, plain))
    for op, ratio in [(ops.sin, 2), (ops.callback, 1), (ops.assign_variable, 1)]:
        assert count(op, ours, tf.constant(X)) == ratio * count(op, theirs, tf.constant(X)) > 0


def test_the_optimiser_keeps_the_two_runs_apart(oracle):
    gradient = oracle.slope(lambda x: tf.recompute_grad(lambda x: tf.exp(tf.exp(x)))(x) ** 2)
    assert count(ops.exp, gradient, tf.constant(X)) == 4


def test_a_loop_that_calls_python_is_saved_instead(oracle):
    calls = []

    def draw():
        calls.append(1)
        return np.float64(len(calls))

    @tf.recompute_grad
    def block(x):
        for _ in tf.range(3):
            x *= tf.ensure_shape(tf.numpy_function(draw, [], tf.float64), [])
        return x

    np.testing.assert_array_equal(tf.function(oracle.slope(block))(tf.constant(X)), [6, 6, 6])
    assert len(calls) == 3


def simulation(wrap):
    weights = np.linspace(0.5, 1.0, 8)

    @wrap
    def block(u, rate, steps):
        for step in range(steps):
            u[1:-1] += rate * np.sin(u[2:] - u[:-2]) * weights[step]
        return u.sum()

    def loss(rate, u, steps):
        cost = 0.0
        for _ in range(steps):
            cost += block(u, rate, steps) ** 2
        return cost

    return loss


def test_numpy_code_changes_its_arrays_in_place(backend):
    start, loss = np.linspace(0.0, 2.0, 6), simulation(tf.recompute_grad)
    above, below = (loss(0.1 + change, start.copy(), 4) for change in (1e-6, -1e-6))
    np.testing.assert_allclose(tf.grad(loss)(0.1, start, 4), (above - below) / 2e-6, rtol=1e-6)
    np.testing.assert_allclose(tf.jit(loss)(0.1, start.copy(), 4), loss(0.1, start.copy(), 4), rtol=1e-12)


def test_a_method_sees_changes_to_python_state(oracle):
    class Layer:
        scale = 2.0

        @tf.recompute_grad
        def __call__(self, x):
            return x * x * self.scale

    layer = Layer()
    gradient = tf.function(oracle.slope(layer))
    for layer.scale in (2.0, 5.0):
        np.testing.assert_allclose(gradient(tf.constant(X)), 2 * X * layer.scale)


def test_a_saved_model_keeps_its_blocks(tmp_path, oracle):
    module = tf.Module()
    module.f = tf.function(tf.recompute_grad(lambda x: tf.exp(tf.exp(x))), [tf.TensorSpec([3], tf.float64)])
    tf.saved_model.save(module, tmp_path)
    gradient = oracle.slope(lambda x, f=tf.saved_model.load(tmp_path).f: f(x) ** 2)
    np.testing.assert_allclose(gradient(tf.constant(X)), 2 * np.exp(2 * np.exp(X) + X))
    assert count(ops.exp, gradient, tf.constant(X)) == 4


def layers(x):
    for _ in range(10):
        x = tf.sin(x)
    return x


def steps(x):
    for _ in tf.range(10):
        x = tf.sin(x)
    return x


@pytest.mark.parametrize(
    ("block", "inner", "outer"),
    [(layers, plain, plain), (steps, tf.function, plain), (steps, plain, tf.function)],
    ids=["eager", "a compiled block", "compiled"],
)
def test_it_needs_a_fraction_of_the_memory(block, inner, outer, oracle):
    def peak(wrap):
        def function(x):
            for _ in tf.range(20):
                x = wrapped(x)
            return x

        wrapped, x = wrap(inner(block)), tf.ones([20_000])
        (gradient := outer(oracle.slope(function)))(x)
        tracemalloc.start()
        try:
            gradient(x)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(tf.recompute_grad) < peak(plain) / 3
