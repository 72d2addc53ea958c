"""Loops, branches, errors and Variables: what they give, and how often the host launches and waits."""

import signal
import threading

import numpy as np
import pytest

import autograph as tf
from autograph.runtime import cancellation
from autograph.runtime.cuda import plan, procedures
from autograph.runtime.errors import CancelledError


@pytest.fixture(params=["small", "large"])
def size(request, monkeypatch):
    """Whether the tensors count as small enough for one block."""
    monkeypatch.setattr(plan, "small_work", plan.small_work if request.param == "small" else 30)
    return request.param


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(plan, "small_work", 30)


def relax(x, tolerance):
    iterations = tf.constant(0)
    while tf.reduce_max(x) - tf.reduce_min(x) > tolerance:
        x = (x + tf.roll(x, 1, 0) + x[::-1]) / 3
        if tf.reduce_sum(x) > 100:
            x = tf.roll(x, 3, 0) / 2
        iterations += 1
    return x, iterations


def test_a_small_loop_is_one_kernel(gpu, calls):
    function, x = tf.function(relax), tf.range(100.0)
    results = function(x, tf.constant(0.5))
    assert calls["launch"] <= 3 and calls["download"] <= 2  # Before the loop, the loop, and after it.
    expected, iterations = relax(x, 0.5)
    assert results[1].numpy() == iterations.numpy() >= 5
    np.testing.assert_allclose(results[0], expected, rtol=1e-5)


def test_a_large_loop_waits_at_most_once_an_iteration_and_stops_allocating(gpu, large, calls):
    function, x, counts = tf.function(relax), tf.range(100.0), []
    function(x, tf.constant(1.0))
    for tolerance in (0.5, 0.1):
        calls.clear()
        results = function(x, tf.constant(tolerance))
        counts.append(calls.copy())
        expected, iterations = relax(x, tolerance)
        assert results[1].numpy() == iterations.numpy() and counts[-1]["download"] <= iterations.numpy() + 2
        np.testing.assert_allclose(results[0], expected, rtol=1e-5)
    assert counts[1]["launch"] > counts[0]["launch"] and counts[1]["allocate"] == counts[0]["allocate"]


def rotate(a, b, c, limit):
    """Its state is in three buffers that change places, and a branch swaps one of them too."""
    steps = tf.constant(0)
    while tf.reduce_max(a) < limit:
        a, b, c = tf.maximum(b[::-1], a) + 1, c, a[::-1] + b % 2
        if tf.reduce_sum(a) % 3 == 0:
            c = tf.roll(c, 1, 0)
        steps += 1
    return a, b, c, steps


def test_iterations_that_are_launched_ahead_change_nothing(gpu, large):
    function, state = tf.function(rotate), [tf.range(50) % period for period in (2, 3, 5)]
    for limit in [*range(14), *range(14, 80, 11)]:
        np.testing.assert_equal(*[[x.numpy() for x in each(*state, tf.constant(limit))] for each in (function, rotate)])


def test_a_long_loop_is_replayed_as_a_graph(gpu, large, calls):
    total = tf.Variable(tf.zeros([50], tf.int32))

    @tf.function
    def climb(x, limit):
        while tf.reduce_max(x) < limit:
            x = tf.roll(x, 1, 0) + 1
            total.assign_add(x)
        return x

    result = climb(tf.range(50), tf.constant(449))
    assert calls["capture"] == 1 < calls["replay"] and calls["launch"] < 200 and calls["download"] < 25
    np.testing.assert_array_equal(result, np.roll(np.arange(50), 400) + 400)
    np.testing.assert_array_equal(total.numpy(), sum(np.roll(np.arange(50), n) + n for n in range(1, 401)))


def test_a_loops_counter_takes_no_launch_of_its_own(gpu, large):
    @tf.function
    def halve(x):
        count = 0
        while tf.reduce_max(x) > 1:
            x, count = x[::-1] / 2, count + 1
        return count

    kernels = halve.get_concrete_function(tf.range(50.0)).compiler_ir("cuda").split('extern "C"')[1:]
    assert sum("if (r_0)" in kernel or "if (!r_0)" in kernel for kernel in kernels) == 2  # The map, and the test.
    assert halve(tf.range(50.0)).numpy() == 6


def test_a_failure_in_a_replayed_iteration_stops_the_loop_there(gpu, large, calls):
    count = tf.Variable(tf.zeros([50], tf.int32))

    @tf.function
    def climb(x):
        while tf.reduce_max(x) >= 0:
            tf.debugging.assert_less(x, 150, message="too large")
            x = x[::-1] + 1
            count.assign_add(tf.ones_like(x))

    with pytest.raises(tf.errors.InvalidArgumentError, match="too large"):
        climb(tf.range(50))
    assert calls["replay"] and set(count.numpy()) == {101}


def test_a_loop_that_the_host_counts_does_not_wait(gpu, large, calls):
    @tf.function
    def iterate(x, count):
        for step in tf.range(count):
            x = x / tf.reduce_max(x) + tf.cast(step, tf.float32)
            tf.debugging.assert_positive(x)
        return x

    result = iterate(tf.range(1.0, 101.0), tf.constant(40))
    assert calls["download"] == 1  # For the error word, at the end.
    np.testing.assert_allclose(result, iterate.python_function(tf.range(1.0, 101.0), 40), rtol=1e-5)


def with_an_inner_loop(x):
    scale = tf.reduce_max(x)
    while scale > 1:
        scale /= 2
    return x * scale


def with_a_shape_from_data(x):
    return x + tf.reduce_sum(tf.boolean_mask(x, x > 50)) / 1e6


def with_a_host_call(x):
    return x * tf.py_function(lambda most: most / most, [tf.reduce_max(x)], tf.TensorSpec([]))


@pytest.mark.parametrize("step", [with_an_inner_loop, with_a_shape_from_data, with_a_host_call])
def test_what_the_host_must_be_told_adds_one_wait_an_iteration(gpu, step, calls, monkeypatch):
    @tf.function
    def shrink(x, limit):
        iterations = 0
        while tf.reduce_max(x) > limit:
            x, iterations = step(x) / 2, iterations + 1
        return iterations

    monkeypatch.setattr(plan, "small_work", 30)
    counts = []
    for limit in (1.0, 1e-3):
        calls.clear()
        iterations = shrink(tf.range(100.0), tf.constant(limit))
        counts.append((calls["download"], iterations.numpy()))
    waits, iterations = np.subtract(counts[1], counts[0])
    assert 0 < waits <= 2 * iterations


def test_a_size_may_come_from_a_float(gpu, size):
    def function(x):
        ones = tf.ones([tf.cast(tf.sqrt(tf.reduce_max(x)), tf.int32), 30])
        return ones * x[:30], tf.py_function(tf.reduce_sum, [ones], tf.TensorSpec([])), ones @ tf.transpose(ones)

    x = tf.range(200.0)
    np.testing.assert_equal(*[[y.numpy() for y in each(x)] for each in (tf.function(function), function)])


@pytest.mark.parametrize("budget", [1, 300])
def test_nested_loops_resume_where_they_paused(gpu, budget, calls, monkeypatch):
    def nested(x, y, count):
        for outer in tf.range(count):
            scale, left = tf.reduce_sum(x) % 7, outer
            while left > 0:
                x, y, left = y[::-1] + scale, x, left - 1
            x += scale
        return x, y

    monkeypatch.setattr(procedures, "budget", budget)
    arguments = tf.range(70), tf.range(70) * 2, tf.constant(6)
    results = tf.function(nested)(*arguments)
    assert calls["launch"] > 3
    np.testing.assert_array_equal(results, nested(*arguments))


def test_ctrl_c_stops_an_endless_loop(gpu, size, monkeypatch):
    @tf.function
    def spin(x, limit):
        while tf.reduce_sum(x) < limit:
            x = tf.minimum(x + 1, 9)
        return x

    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(procedures, "budget", 1 << 14)
    assert spin(tf.zeros([40]), tf.constant(80.0)).numpy()[0] == 2
    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            spin(tf.zeros([40]), tf.constant(1e9))
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert spin(tf.zeros([40]), tf.constant(120.0)).numpy()[0] == 3


def test_an_endless_loop_can_be_cancelled(gpu, size, monkeypatch):
    @tf.function
    def spin(x):
        while tf.reduce_sum(x) >= 0:
            x = tf.minimum(x + 1, 9)
        return x

    monkeypatch.setattr(procedures, "budget", 1 << 14)
    assert spin(tf.fill([40], -1.0)).numpy()[0] == -1  # So that it is running, and not compiling, when it is stopped.
    x = tf.zeros([40])
    with pytest.raises(CancelledError), cancellation.cancelled_by(event := threading.Event()):
        threading.Timer(0.2, event.set).start()
        spin(x)


def bad_gather(x, n):
    return tf.gather(x, x + n)


def bad_index(x, n):
    return x + x[x[50] + n]


def bad_divisor(x, n):
    return x // (x - 120 + n)


def bad_value(x, n):
    tf.debugging.assert_less(x + n, 150, message="too large")
    return x


def raising(x, n):
    if x[99] + n > 150:
        raise ValueError(f"{x[99] + n} is too large")
    return x


@pytest.mark.parametrize("step", [bad_gather, bad_index, bad_divisor, bad_value, raising])
def test_a_failure_is_the_cpus_and_later_writes_do_not_happen(gpu, size, step, monkeypatch):
    def outcome():
        before, after = tf.Variable(tf.zeros([100], tf.int32)), tf.Variable(tf.zeros([100], tf.int32))

        @tf.function
        def forever(x):
            n = tf.constant(0)
            while n >= 0:
                before.assign_add(x)
                after.assign_add(step(x, n))
                n += 30

        with pytest.raises((tf.errors.InvalidArgumentError, ValueError)) as caught:
            forever(tf.range(100))
        return type(caught.value), str(caught.value), before.numpy().tolist(), after.numpy().tolist()

    on_gpu = outcome()
    monkeypatch.setenv("AUTOGRAPH_BACKEND", "interpreter")
    assert on_gpu == outcome()
    assert step is raising or f"in {step.__name__}" in on_gpu[1]


def test_gradients_of_a_loop_train_a_variable(gpu, size, monkeypatch):
    def train():
        w, optimiser = tf.Variable(tf.eye(20) * 0.9), tf.optimizers.SGD(0.01)

        @tf.function
        def step(x):
            with tf.GradientTape() as tape:
                while tf.norm(x) > 4:
                    x = tf.tanh(x @ w)
                loss = tf.reduce_sum(x)
            optimiser.apply_gradients([(tape.gradient(loss, w), w)])

        for _ in range(2):
            step(tf.reshape(tf.sin(tf.range(240.0)), [12, 20]))
        return w

    trained = train()
    assert trained.device == gpu.name
    monkeypatch.setenv("AUTOGRAPH_BACKEND", "interpreter")
    np.testing.assert_allclose(trained.numpy(), train().numpy(), rtol=1e-4, atol=1e-5)


def test_a_variable_changes_in_place_but_a_tensor_never_does(gpu):
    v = tf.Variable(tf.zeros([500]))
    bump = tf.function(lambda: [v.assign_add(tf.ones([500])), None][1])
    bump()
    address = v._cell.stored.memory.address
    bump()
    assert v._cell.stored.memory.address == address
    for read in (v.read_value, lambda: tf.reshape(v, [2, 250])):
        before, earlier = v.numpy()[0], read()
        bump()
        assert set(earlier.numpy().flat) == {before} and v.numpy()[0] == before + 1


def test_a_callback_sees_and_changes_the_variables_of_the_call(gpu):
    v, seen = tf.Variable(tf.zeros([500])), []

    def meddle():
        seen.append(v.read_value())
        v.assign(tf.fill([500], 10.0))

    @tf.function
    def function():
        v.assign_add(tf.ones([500]))
        tf.py_function(meddle, [], [])
        v.assign_add(tf.ones([500]))

    function()
    assert (seen[0].numpy()[0], v.numpy()[0]) == (1, 11)


def test_a_loop_sees_a_stop_flag_that_a_thread_sets(gpu):
    stop, started = tf.Variable(False), threading.Event()

    @tf.function
    def spin(x):
        stop.assign(False)
        tf.py_function(started.set, [], [])
        for _ in tf.range(2000):
            if stop:
                return x, True
            x = tf.sin(x)
        return x, False

    setter = threading.Thread(target=lambda: started.wait(60) and stop.assign(True))
    setter.start()
    with tf.device("GPU:0"):
        x, stopped = spin(tf.ones([8]))
    setter.join()
    assert stopped and "GPU" in x.device


def test_threads_lose_no_update(gpu):
    v = tf.Variable(tf.zeros([300]))
    bump = tf.function(lambda x: v.assign_add(x / tf.reduce_max(x)))
    threads = [threading.Thread(target=lambda: [bump(tf.ones([300])) for _ in range(20)]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert set(v.numpy()) == {80}
