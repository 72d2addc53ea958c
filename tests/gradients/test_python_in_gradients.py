"""Gradients that depend on Python: custom gradient functions that read its state, and py_function."""

import gc
import weakref

import numpy as np
import pytest

import autograph as tf

X = tf.constant(1.5)
CALLS = [(X, tf.constant(n)) for n in range(3)]


class Reversal(tf.Module):
    """Scales the gradient by a setting, and by the input that it last saw."""

    def __init__(self):
        self.scale, self.options, self.calls, self.last = 2.0, {"sign": -1.0, "unused": 0}, 0, None

    def __call__(self, x):
        self.last = x * 2

        @tf.custom_gradient
        def reversed_(x):
            return tf.identity(x), lambda upstream: upstream * self.scale * self.options["sign"] * self.last

        y = reversed_(x)
        self.calls += 1
        self.options["unused"] += 1
        return y

    compiled = tf.function(__call__)


def slope_after(change, layer, call):
    with tf.GradientTape() as tape:
        tape.watch(X)
        y = call(X)
    change(layer)
    return tape.gradient(y, X)


CHANGES = {
    r"self\.scale": lambda layer: setattr(layer, "scale", 5.0),
    "sign": lambda layer: layer.options.update(sign=1.0),
    r"self\.last": lambda layer: layer.compiled(X + 1),
}


@pytest.mark.parametrize("name", CHANGES)
def test_state_that_changes_after_a_call_is_not_missed(name):
    layer = Reversal()
    with pytest.raises(NotImplementedError, match=f"reads `.*{name}.*`, which has changed"):
        slope_after(CHANGES[name], layer, layer.compiled)


@pytest.mark.parametrize("name", CHANGES)
@pytest.mark.parametrize("is_nested", [False, True])
def test_state_that_changes_later_in_the_function_is_read_late(name, is_nested, fallback):
    def f(layer):
        return slope_after(CHANGES[name], layer, layer.compiled if is_nested else layer)

    expected = slope_after(CHANGES[name], plain := Reversal(), plain)
    with pytest.warns(tf.errors.FallbackWarning, match="has changed"):
        assert tf.function(f)(Reversal()).numpy() == expected.numpy()


def test_state_may_change_between_steps_and_where_the_gradient_does_not_read_it():
    layer = Reversal()
    inside = tf.function(lambda: slope_after(lambda layer: None, layer, layer))
    for scale in (2.0, 2.0, 3.0, 4.0):
        layer.scale = scale
        assert slope_after(lambda layer: setattr(layer, "calls", 0), layer, layer.compiled).numpy() == -3 * scale
        assert inside().numpy() == -3 * scale


def test_a_custom_gradient_does_not_keep_its_instance_alive():
    layer = Reversal()
    layer.compiled(X)
    alive = weakref.ref(layer)
    del layer
    gc.collect()
    assert alive() is None


def rebound_after_a_branch(x, n):
    factor = 2.0
    scaled = tf.custom_gradient(lambda x: (x + 0, lambda upstream: upstream * factor))
    if n > 0:
        x = scaled(x)
    factor = 5.0
    return x


def rebound_on_each_iteration(x, n):
    for i in tf.range(n):
        factor = tf.cast(i + 2, x.dtype)
        x = tf.custom_gradient(lambda x: (x + 0, lambda upstream: upstream * factor))(x)
    return x


@pytest.mark.parametrize("program", [rebound_after_a_branch, rebound_on_each_iteration])
def test_a_variable_of_the_closure_is_read_late(program, agree, oracle, fallback):
    with pytest.warns(tf.errors.FallbackWarning, match="`factor`, which has changed"):
        agree(oracle.slope(program), CALLS)
    with pytest.raises(NotImplementedError, match="`factor`, which has changed"):
        oracle.slope(tf.function(program))(*CALLS[2])


def test_a_closure_that_a_branch_makes_stays_compiled(agree, oracle):
    def f(x, n):
        if n > 0:
            factor, shift = 2.0, x * x
            x = tf.custom_gradient(lambda x: (x + 0, lambda upstream: upstream * factor + shift))(x)
        return x

    agree(oracle.slope(f), CALLS)
    agree(oracle.slope(f), CALLS, oracle.slope(tf.function(f)))


def test_python_runs_a_gradient_function_with_effects_in_a_loop(oracle, fallback):
    seen = []
    noted = tf.custom_gradient(lambda x: (x + 0, lambda upstream: seen.append(1) or 2 * upstream))

    def f(x, n):
        for _ in tf.range(n):
            x = noted(x)
        return x

    with pytest.warns(tf.errors.FallbackWarning, match="cannot change `seen`"):
        assert tf.function(oracle.slope(f))(X, tf.constant(3)).numpy() == 8
    assert len(seen) == 3


@pytest.mark.parametrize("passes_a_float", [True, False])
def test_a_py_function_gives_gradients_to_the_variables_that_it_uses(passes_a_float, agree, backend):
    model = tf.Module()
    model.w, model.table, model.unused = tf.Variable(3.0), tf.Variable([1.0, 2.0]), tf.Variable(0.0)

    def inner(n, x=2.0):
        return x * model.w * (tf.gather(model.table, 1) if n > 1 else 1.0)

    def forward(x, n):
        return model.w * tf.py_function(inner, [n, x] if passes_a_float else [n], tf.float32)

    def slopes(function, x, n):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x, n)
        return tape.gradient(y, [x, *model.variables])

    compiled = tf.function(forward)
    agree(lambda x, n: slopes(forward, x, n), CALLS)
    agree(lambda x, n: slopes(forward, x, n), CALLS, lambda x, n: slopes(compiled, x, n))


@pytest.mark.parametrize(
    "make",
    [lambda w: lambda x: x * w, lambda w: lambda x, w=w: x * w, lambda w: (lambda held: lambda x: x * held[0])([w])],
    ids=["closure", "default", "list"],
)
@pytest.mark.parametrize("decorate", [lambda function: function, tf.function], ids=["inline", "callee"])
def test_a_watched_tensor_that_a_py_function_closes_over_has_its_gradient(make, decorate, fallback):
    w = X + 1
    inner = make(w)
    forward = decorate(lambda x: tf.py_function(inner, [x], tf.float32))

    @tf.function
    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(w)
            y = forward(x) + w
        return tape.gradient(y, w)

    with pytest.warns(tf.errors.FallbackWarning, match="other than through `inp`"):
        assert float(slope(X)) == 2.5


@pytest.mark.parametrize("hidden", ["tensor", "variable"])
def test_what_a_py_function_uses_unseen_is_refused_as_a_source(hidden):
    made, captured = [], X + 1

    def inner(x):
        made.append(made[0] if made else tf.Variable(3.0))
        return x * made[0] * captured

    with tf.GradientTape(persistent=True) as tape:
        tape.watch([X, captured])
        y = tf.function(lambda x: tf.py_function(inner, [x], tf.float32))(x := X + 0)
    np.testing.assert_allclose(tape.gradient(y, x), 7.5)
    with pytest.raises(NotImplementedError, match="used by a py_function"):
        tape.gradient(y, captured if hidden == "tensor" else made[0])
