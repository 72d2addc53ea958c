"""`tf.profile`. The lines that are compared differ a thousandfold in their work, so load cannot reorder them."""

import linecache
import re
import time

import numpy as np
import pytest

import autograph as tf


def slowest(report):
    return linecache.getline(*next(iter(report.lines))).strip()


def test_time_goes_to_the_line_of_the_heavy_kernel(capsys):
    @tf.function
    def f(x, small):
        for _ in tf.range(20):
            x = tf.matmul(x, x) / 256
            small = tf.tanh(small)
        return x, small

    arguments = tf.ones([256, 256]), tf.ones([100])
    report = tf.profile(f, *arguments)
    assert slowest(report) == "x = tf.matmul(x, x) / 256"
    assert min(report.tracing, report.compiling) > 0 and report.running == pytest.approx(sum(report.lines.values()))
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("20 kernels", "tracing", "compiling", "running"))
    assert "20 kernels" in report.to_html()
    assert f.experimental_get_tracing_count() == 0
    for got, expected in zip(report.result, f(*arguments)):
        np.testing.assert_array_equal(got, expected)


def test_a_formula_that_is_computed_late_keeps_its_own_line():
    def f(x, n):
        y = tf.tanh(tf.sin(x))
        n += 1
        return y, n

    assert slowest(tf.profile(f, tf.ones([500_000]), tf.constant(1))) == "y = tf.tanh(tf.sin(x))"


def test_a_backward_loop_is_charged_to_its_forward_lines():
    def loss(rate, u):
        for _ in tf.range(50):
            around = tf.roll(u, 1, 0) + tf.pad(u[:, 1:], [[0, 0], [0, 1]]) + u[0]
            u += rate * around * tf.tanh(u)
        return tf.reduce_sum(u)

    report = tf.profile(tf.function(lambda *args: tf.grad(loss)(*args)), tf.constant(0.001), tf.ones([256, 256]))
    (header,) = [line for line in report.lines if linecache.getline(*line).strip().startswith("for ")]
    assert not re.search(r"\d\d kernels", report._notes[header][0].text)  # None runs in every iteration.
    assert report.lines[header] < max(report.lines.values())


def test_scalar_code_counts_to_its_innermost_loop():
    def f(x, many):
        for _ in tf.range(3):
            for _ in tf.range(many):
                x = tf.sin(x) + 1
        return x

    assert slowest(tf.profile(f, tf.constant(1.0), tf.constant(100_000))) == "for _ in tf.range(many):"


def test_host_calls_are_timed_and_effects_happen_once():
    calls, state = tf.Variable(0), {"last": None}

    def wait(x):
        time.sleep(0.05)
        return x

    def f(x):
        calls.assign_add(1)
        state["last"] = x + 1
        return tf.numpy_function(wait, [x], tf.float32)

    report = tf.profile(f, tf.constant(2.0))
    assert slowest(report).startswith("return tf.numpy_function") and report.running > 0.04
    assert (calls.numpy(), state["last"].numpy(), report.result.numpy()) == (1, 3, 2)


def test_methods_concrete_functions_and_unknown_shapes(backend):
    class Model(tf.Module):
        @tf.function(input_signature=[tf.TensorSpec(None), tf.TensorSpec([None])])
        def add(self, x, y):
            return x + y

    model = Model()
    for function in (model.add, model.add.get_concrete_function()):
        assert tf.profile(function, tf.ones([3]), y=tf.ones([1])).result.numpy().tolist() == [2, 2, 2]


def test_a_failure_is_raised_as_a_call_raises_it():
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.profile(lambda x, i: x[i], tf.ones([3]), tf.constant(5))


def test_ordinary_builds_never_read_the_clock():
    f = tf.function(lambda x: tf.reduce_sum(tf.exp(x)))
    tf.profile(f, tf.ones([1000]))
    assert "clock" not in f.get_concrete_function(tf.ones([1000])).compiler_ir("llvm")


@pytest.mark.parametrize("prints", [False, True])
def test_a_training_step_is_timed_again_unless_it_prints_and_still_happens_once(prints, capsys):
    def trained(call):
        weights, optimizer = tf.Variable(tf.ones([100])), tf.optimizers.SGD(0.1, momentum=0.9)
        noise = tf.random.Generator.from_seed(1)

        def step(verbose):
            optimizer.apply_gradients([(weights + noise.normal([100]), weights)])
            if verbose:
                print("stepped", optimizer.iterations)

        call(step, tf.constant(prints))
        return weights.numpy(), optimizer.iterations.numpy(), noise.normal([]).numpy()

    profiled = trained(tf.profile)
    printed = capsys.readouterr().out
    assert len(re.findall("^stepped", printed, re.MULTILINE)) == prints
    assert ("the mean of" in printed) is not prints
    for got, expected in zip(profiled, trained(lambda step, verbose: step(verbose))):
        np.testing.assert_allclose(got, expected, rtol=1e-5)
