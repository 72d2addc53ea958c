"""`jit` beside the rest: calls from and to a tf.function, ConcreteFunctions, saving and inspection."""

import pickle
import types

import numpy as np
import pytest

import autograph as tf
from autograph import cli

START = np.linspace(0, 1, 6) ** 2
AXES = np.array([1, 0])


@tf.jit
def smooth(u, steps):
    for _ in range(steps):
        u[1:-1] += 0.25 * (u[2:] - 2 * u[1:-1] + u[:-2])


@tf.jit
def relaxed(rate, steps):
    u = START * 1.0
    for _ in range(steps):
        u[1:-1] += rate * (u[2:] - 2 * u[1:-1] + u[:-2])
    return u, float(u.sum())


def smoothed(u, steps):
    u = np.array(u)
    smooth.python_function(u, steps)
    return u


def assert_tensors(got, expected):
    for mine, theirs in zip(tf.nest.flatten(got), tf.nest.flatten(expected), strict=True):
        assert isinstance(mine, tf.Tensor)
        np.testing.assert_allclose(mine.numpy(), np.asarray(theirs), rtol=1e-13, strict=True)


def test_a_tf_function_gets_tensors_from_code_that_starts_from_a_global_array(backend, monkeypatch):
    outer = tf.function(lambda rate, steps: relaxed(rate, steps))
    for start in (START, START + 1):
        monkeypatch.setitem(globals(), "START", start)
        assert_tensors(outer(tf.constant(0.2, tf.float64), tf.constant(3)), relaxed.python_function(0.2, 3))
        assert START is start


def test_a_change_to_such_an_array_is_seen():
    table = np.ones(3)
    inner = tf.jit(lambda x: (table * 1.0)[[0, 1]] * x[0])
    outer = tf.function(lambda x: inner(np.abs(x)))
    for _ in range(3):
        table[0] += 1
        assert_tensors(outer(-START[::-1]), table[:2])


def test_a_global_array_whose_values_python_needs_is_left_real():
    @tf.jit
    def reordered(x):
        return {"columns": x.T, "rows": x}[["rows", "columns"][int(AXES[0])] + ""[: AXES[1]]] * len(set(AXES.tolist()))

    x = np.arange(6.0).reshape(2, 3)
    assert_tensors(tf.function(lambda x: reordered(x))(tf.constant(x)), x.T * 2)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eagerly", "traced"])
def test_tensors_are_arrays_to_it_and_a_tape_follows_them(wrap):
    @tf.jit
    def energy(u):
        u = u[[0, 2, 4, 5]]
        smooth(u, 2)
        return (u * u).sum()

    def with_gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = energy(x)
        return y, tape.gradient(y, x)

    assert_tensors(wrap(with_gradient)(tf.constant(START)), tf.value_and_grad(energy)(START))
    assert_tensors(wrap(lambda x: energy(x))(tf.constant(START)), energy(START))


def test_a_write_to_a_tensor_is_an_error(fallback):
    @tf.jit
    def clear_one(a, b, first):
        chosen = a if first > 0 else b
        chosen[0] = 0

    x = tf.constant(START)
    with pytest.raises(tf.errors.MutationError, match=r"cannot change a tensor(.|\n)*u\[1:-1\] \+="):
        tf.function(lambda x: smooth(x, 2))(x)
    with pytest.raises(tf.errors.MutationError, match="cannot change a tensor"):
        tf.function(lambda x: clear_one(x, x + 1, x[1]))(x)
    with pytest.raises(ValueError, match="cannot change a tensor"):
        smooth(x, 2)
    np.testing.assert_array_equal(x, START)


def test_what_a_loop_that_always_runs_has_made_is_not_the_argument():
    @tf.jit
    def advanced(u):
        for _ in range(1000):
            u = u + 1
        u[0] = 0
        return u

    assert_tensors(tf.function(lambda x: advanced(x))(tf.constant(START)), advanced.python_function(START))
    assert_tensors(advanced.get_concrete_function(START)(START), advanced.python_function(START))


def test_a_write_to_a_real_array_makes_the_tf_function_fall_back(fallback):
    @tf.function
    def outer(x):
        u = START.copy()
        smooth(u, 2)
        return x + u

    with pytest.warns(tf.errors.FallbackWarning):
        assert_tensors(outer(tf.constant(START)), START + smoothed(START, 2))


def test_jit_code_calls_a_tf_function_as_plain_numpy_does(backend):
    weights = tf.Variable([1.0, 2.0, 3.0, 4.0, 5.0, 6.0])

    @tf.function
    def layer(x, scale):
        x += 1
        return {"y": tf.nn.relu(x * weights - START) * scale, "rows": x[[0, 1]], "count": len(x)}

    def outer(u, steps):
        for step in range(steps):
            result = layer(u, step)
            u[:] = result["y"].numpy() / 8
        result = layer(u, 2)
        rows = np.asarray(result["rows"]).copy()
        rows[0] = -1
        return result["y"], result["count"], rows

    mine, theirs = START.copy(), START.copy()
    got, expected = tf.jit(outer)(mine, 3), outer(theirs, 3)
    assert list(map(type, got)) == list(map(type, expected))
    for a, b in zip((*got, mine), (*expected, theirs)):
        np.testing.assert_allclose(np.asarray(a), np.asarray(b), rtol=1e-6, strict=True)


def test_a_container_that_had_to_be_copied_is_not_changed_unnoticed(fallback):
    @tf.function
    def advance(state):
        state["steps"] = 1

    @tf.jit
    def outer(u):
        state = {"u": u, "steps": 0}
        advance(state)
        return state["steps"]

    with pytest.warns(tf.errors.FallbackWarning):
        assert outer(START) == 1


@pytest.mark.parametrize("described", [START, tf.TensorSpec([None], tf.float64)], ids=["array", "spec"])
def test_a_concrete_function_gives_the_written_arguments_and_changes_nothing(described):
    concrete = smooth.get_concrete_function(described, tf.TensorSpec([], tf.int64))
    u = START.copy()
    for steps in (3, 0):
        assert_tensors(concrete(u, steps), smoothed(START, steps))
    np.testing.assert_array_equal(u, START)
    assert "Argument" not in concrete.compiler_ir("graph")


def test_written_arguments_come_after_the_results():
    @tf.jit
    def fill(a, source, b):
        b[0] = a[1] = source[2]
        return len(a), 0.1

    got = fill.get_concrete_function(START, START, START)(np.zeros(6), START, np.ones(6))
    a, b = np.zeros(6), np.ones(6)
    assert_tensors(got, (*fill.python_function(a, START, b), a, b))


class Rod(tf.Module):
    def __init__(self):
        self.profile = START + 1

    @tf.jit
    def heated(self, amount):
        u = self.profile * 1.0
        u[1:3] += amount
        return u


def test_methods_and_concrete_functions_are_saved(tmp_path):
    rod, scalar = Rod(), tf.TensorSpec([], tf.float64)
    rod.heated.get_concrete_function(scalar)
    rod.smooth = smooth.get_concrete_function(tf.TensorSpec([None], tf.float64), 2)
    tf.saved_model.save(rod, tmp_path, signatures=rod.smooth)
    loaded = tf.saved_model.load(tmp_path)
    assert_tensors(loaded.heated(0.5), rod.heated(0.5))
    assert_tensors(loaded.signatures["serving_default"](u=tf.constant(START)), [smoothed(START, 2)])


def test_saving_says_that_calls_alone_leave_no_trace(tmp_path):
    rod = Rod()
    rod.heated(0.5)
    with pytest.warns(UserWarning, match="get_concrete_function"):
        tf.saved_model.save(rod, tmp_path)


def test_explain_shows_the_loop_and_changes_nothing():
    u = START.copy()
    assert "staged loop" in str(tf.explain(smooth, u, 3))
    np.testing.assert_array_equal(u, START)


def test_explain_says_that_a_global_array_is_an_input():
    assert "START: an array of the same dtype and layout" in str(tf.explain(relaxed, 0.2, 3))


def test_profile_makes_the_writes_once():
    u = START.copy()
    assert tf.profile(smooth, u, 3).lines
    np.testing.assert_array_equal(u, smoothed(START, 3))


def test_the_commands_take_a_jit_function(capsys):
    cli.main(["explain", f"{__file__}:smooth", "float64[?]", "3"])
    assert "staged loop" in capsys.readouterr().out
    assert "ag.for_stmt" in tf.to_code(smooth)


def test_run_functions_eagerly_runs_the_python():
    seen = types.SimpleNamespace()
    tf.config.run_functions_eagerly(True)
    try:
        tf.jit(lambda u: setattr(seen, "text", repr(u)))(START)
    finally:
        tf.config.run_functions_eagerly(False)
    assert seen.text == repr(START)


def test_it_is_pickled():
    assert pickle.loads(pickle.dumps(smooth)) is smooth
    assert pickle.loads(pickle.dumps(tf.jit(smoothed, fast_math=True)))(START, 0).tolist() == START.tolist()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(Rod().heated))(1.0), Rod().heated(1.0))
