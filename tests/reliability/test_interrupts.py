"""Ctrl-C: in compiled loops, inside single kernels, and at any moment of tracing and compiling."""

import contextlib
import itertools
import os
import random
import signal
import sys
import threading

import numpy as np
import pytest
from isolation import in_threads, interrupted, isolated

import autograph as tf
from autograph.runtime import cancellation, errors
from autograph.tracing.places import Snapshot


def count(n):
    return tf.constant(n, tf.int64)


def ramp(n):
    return tf.cast(tf.range(n), tf.float32)


def endless_scalars(n):
    total = count(0)
    while total != n:
        total = (total + 1) % 1000
    return total


def one_endless_iteration(n):
    longest = count(0)
    for start in tf.range(count(5000)):
        steps = count(0)
        while steps != tf.where(start == 4000, n, start % 7):
            steps = (steps + 1) % 1000
        longest = tf.maximum(longest, steps)
    return longest


def one_long_iteration(n):
    lengths, most = tf.where(tf.range(500) == 400, tf.minimum(n, 10**12), 3), 0.0
    for i in tf.range(500):
        total = 0.0
        for j in tf.range(lengths[i]):
            total += tf.sin(tf.cast(j, tf.float32))
        most += total
    return most


def endless_vectors(n):
    x = tf.ones([500_000])
    for _ in tf.range(n):
        x = tf.tanh(x)
    return x[0]


def one_long_sum(n):
    return tf.reduce_sum(tf.sin(ramp(n)))


def two_long_rows(n):
    return tf.reduce_sum(tf.sin(tf.cast(tf.range(count(2))[:, None] + tf.range(n), tf.float32)), axis=1)


def all_pairs(n):
    x = ramp(tf.minimum(n, 3_000_000))
    return tf.reduce_max(tf.abs(x[:, None] - x[None, :]), axis=1)[0]


def empty_rows(n):
    return tf.reduce_sum(tf.cumsum(tf.zeros([n, n // 10**16]), axis=1))


def long_sort(n):
    return tf.argsort(tf.sin(ramp(tf.minimum(n, 20_000_000))))[0]


def giant_product(n):
    size = tf.minimum(n, 8_000)
    x = tf.cast(ramp(size)[:, None] < ramp(size), tf.float32)
    return tf.reduce_max(x @ x)


@pytest.mark.parametrize("threads", [1, 2])
@isolated
def test_ctrl_c_stops_loops_and_kernels_that_would_run_for_hours(threads):
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    loops = endless_scalars, one_endless_iteration, one_long_iteration, endless_vectors
    for subject in (*loops, one_long_sum, two_long_rows, all_pairs, empty_rows):
        function = tf.function(subject)
        before = function(count(7))
        with interrupted(0.1):
            function(count(10**15))
        np.testing.assert_array_equal(function(count(7)), before)
        np.testing.assert_allclose(before, subject(count(7)), rtol=1e-5)


@isolated
def test_ctrl_c_stops_kernels_of_static_shape():
    total = tf.function(lambda go: one_long_sum(count(10**15)) if go else 0.0)
    assert total(tf.constant(False)) == 0
    with interrupted(0.1):
        total(tf.constant(True))


@isolated
def test_ctrl_c_stops_a_product_or_a_sort_before_its_end():
    tf.config.threading.set_intra_op_parallelism_threads(2)  # With many more, it could end between two polls.
    for subject in (giant_product, long_sort):
        finished = tf.Variable(0.0)
        function = tf.function(lambda n: finished.assign(tf.cast(subject(n), tf.float32)))
        assert function(count(7)) == 5
        with interrupted(0.5):
            function(count(10**15))
        assert finished.numpy() == 5


@isolated
def test_a_long_kernel_on_another_thread_can_be_cancelled():
    function, stop = tf.function(one_long_sum), threading.Event()
    function(count(7))

    def work(number):
        if number:
            return stop.wait(0.2) or stop.set()
        with pytest.raises(errors.CancelledError), cancellation.cancelled_by(stop):
            function(count(10**15))

    in_threads(2, work)


@isolated
def test_ctrl_c_stops_queued_work():
    @tf.function
    def halve(n):
        while n != 1:
            n = n // 2
        return n

    v = tf.Variable(0)
    assert halve(tf.constant(8)) == 1
    tf.config.experimental.set_synchronous_execution(False)
    waits = [lambda x: x.numpy(), lambda x: tf.test.experimental.sync_devices(), lambda x: [x + 1 for _ in range(999)]]
    for wait in waits:
        endless = halve(tf.constant(0))
        v.assign_add(1)
        with interrupted():
            wait(endless)
        assert (halve(tf.constant(8)).numpy(), v.numpy()) == (1, 0)
        with pytest.raises(errors.CancelledError):
            endless.numpy()


@isolated
def test_an_interrupt_never_leaves_a_variable_half_updated():
    state = tf.Variable(tf.zeros([4_000_000]))

    @tf.function
    def run(n):
        for _ in tf.range(n):
            state.assign(state + 1.0 + tf.math.lgamma(state * 0.0 + 2.0))

    run(count(1))
    with interrupted():
        run(count(10**15))
    assert np.ptp(state.numpy()) == 0


class Model:
    def __init__(self):
        self.weight, self.log, self.calls = tf.Variable(2.0), [], 0

    @property
    def double(self):
        return self.weight * 2 if self.weight > 0 else self.weight

    def step(self, x):
        self.calls += 1
        for _ in tf.range(3):
            if x > 1:
                self.last = x = x / self.double
            else:
                self.last = x
        self.log.append("step")
        return x


def first_call(model, stop_at):
    """Make a first call, with Ctrl-C arriving as the chosen Python function begins. Gives the number that began."""
    seen = 0

    def profile(frame, event, _):
        nonlocal seen
        seen += event == "call"
        if seen == stop_at:
            sys.settrace(None)
            signal.getsignal(signal.SIGINT)(signal.SIGINT, frame)

    function = tf.function(model.step)
    sys.settrace(profile)
    try:
        function(tf.constant(32.0))
    except KeyboardInterrupt:
        seen = None
    finally:
        sys.settrace(None)
    return function, seen


@isolated(AUTOGRAPH_CACHE_DIR="")
def test_ctrl_c_at_any_moment_of_a_first_call_leaves_nothing_behind():
    sys.unraisablehook = lambda _: None  # Python drops an interrupt that lands in a finaliser.
    codes, limit = (Model.step.__code__, Model.double.fget.__code__), sys.getrecursionlimit()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    first_call(Model(), -1)
    _, moments = first_call(Model(), -1)
    for moment in random.Random(0).sample(range(1, moments), int(os.environ.get("AUTOGRAPH_TEST_INTERRUPTS", 20))):
        model = Model()
        function, _ = first_call(model, moment)
        assert (Model.step.__code__, Model.double.fget.__code__) == codes, moment
        assert tf.executing_eagerly() and sys.getrecursionlimit() == limit, moment
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler, moment
        calls = model.calls
        assert type(calls) is int and model.log == ["step"] * calls, moment
        assert "last" not in vars(model) or model.last.numpy() == 0.5, moment
        # From another thread, which a lock that was left held would stop.
        assert in_threads(1, lambda _: function(tf.constant(32.0)).numpy()) == [0.5], moment
        assert model.calls == calls + 1, moment


@isolated
def test_ctrl_c_waits_for_python_state_to_be_put_back():
    restore = Snapshot.restore

    def press(frame, event, _):
        nonlocal left
        if event == "call" and frame.f_code is restore.__code__ and not (left := left - 1):
            signal.getsignal(signal.SIGINT)(signal.SIGINT, frame)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    for turn in itertools.count(1):
        model, left = Model(), turn
        sys.setprofile(press)
        try:
            tf.function(model.step)(tf.constant(32.0))
        except KeyboardInterrupt:
            assert (model.calls, model.log) == (0, []) and "last" not in vars(model) and tf.executing_eagerly()
        else:
            assert left > 0 and turn > 3
            break


@isolated
def test_ctrl_c_stops_a_trace_that_would_never_end():
    def endless(x):
        steps = 0
        while steps >= 0:
            steps = abs(steps) if x is None else steps + 1

    for _ in range(5):
        with interrupted(0.1):
            tf.function(endless)(tf.constant(1))
        assert tf.executing_eagerly() and sys.gettrace() is None


def test_ctrl_c_at_any_moment_of_a_call_leaves_its_variables_free_and_sound(backend):
    first, second = tf.Variable(tf.zeros([20])), tf.Variable(tf.zeros([20]))
    step = tf.function(lambda x: [first.assign_add(x), second.assign_add(x)])
    ones = tf.ones([20])

    def press(frame, event, _):
        nonlocal left
        # Python looks for signals where a function begins and where a call returns.
        if event in ("call", "c_return") and not (left := left - 1):
            raise KeyboardInterrupt

    step(ones), step(ones)
    for turn in itertools.count(1):
        left, hook = turn, sys.getprofile()
        with contextlib.suppress(KeyboardInterrupt):
            sys.setprofile(press)
            step(ones)
            left += 10**6
        sys.setprofile(hook)
        before = second.read_value()
        kept = before.numpy().copy()
        other = threading.Thread(target=step, args=[ones], daemon=True)
        other.start()
        other.join(60)
        assert not other.is_alive(), turn
        np.testing.assert_array_equal([before, second - 1], [kept, kept])
        if left > 0:
            break
