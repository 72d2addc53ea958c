"""A running loop sees the Variable that another thread, or a signal handler, sets in order to stop it."""

import contextlib
import signal
import threading

import pytest

import autograph as tf
from autograph.runtime import cancellation

FOREVER = tf.constant(10**15, tf.int64)


@contextlib.contextmanager
def soon(action):
    """Have another thread act during the block. A loop that misses it is cancelled, and so fails the test."""
    give_up = threading.Event()
    timers = [threading.Timer(0.03, action), threading.Timer(20, give_up.set)]
    for timer in timers:
        timer.daemon = True
        timer.start()
    try:
        with cancellation.cancelled_by(give_up):
            yield
    finally:
        for timer in timers:
            timer.cancel()


def by_break(stop, n):
    iterations = tf.constant(0, tf.int64)
    for _ in range(n):
        if stop:
            break
        iterations += 1
    return iterations


def by_the_test(stop, n):
    iterations = tf.constant(0, tf.int64)
    while iterations < n and not stop:
        iterations += 1
    return iterations


def by_comparison(stop, n):
    iterations = tf.constant(0, tf.int64)
    while iterations < n and tf.cast(stop, tf.float32) < 0.5:
        iterations += 1
    return iterations


def by_return_from_an_inner_loop(stop, n):
    for outer in range(n):
        for _ in range(n):
            if stop:
                return tf.cast(outer, tf.int64)
    return n


def after_resetting_it(stop, n):
    stop.assign(tf.cast(0, stop.dtype))
    return by_break(stop, n)


def through_a_decorated_function(stop, n):
    iterations, is_over = tf.constant(0, tf.int64), tf.function(lambda: tf.cast(stop, tf.bool))
    while iterations < n and not is_over():
        iterations += 1
    return iterations


LOOPS = by_break, by_the_test, by_comparison, by_return_from_an_inner_loop, after_resetting_it


@pytest.mark.parametrize(
    ("loop", "unset"),
    [*((loop, False) for loop in LOOPS), (after_resetting_it, 0), (through_a_decorated_function, 0.0)],
)
def test_a_thread_stops_the_loop(loop, unset, backend):
    stop, staged = tf.Variable(unset), tf.function(loop)
    assert staged(stop, tf.constant(3, tf.int64)) == 3
    with soon(lambda: stop.assign(type(unset)(1))):
        assert staged(stop, FOREVER) < FOREVER
    assert stop.numpy() == 1
    assert not staged.get_concrete_function(stop, FOREVER).host_calls()


def test_the_loop_may_set_its_own_flag_too_and_may_raise(backend):
    stop, weights = tf.Variable(False), tf.Variable(tf.ones([64]))

    @tf.function
    def train(n):
        for step in range(n):
            weights.assign(tf.sin(weights) + 1)
            if step == n - 2:
                stop.assign(True)
            if stop:
                raise InterruptedError("asked to stop")

    with pytest.raises(InterruptedError):
        train(tf.constant(5, tf.int64))
    stop.assign(False)
    with soon(lambda: stop.assign(True)), pytest.raises(InterruptedError):
        train(FOREVER)


def test_a_signal_handler_stops_the_loop(backend):
    stop, staged = tf.Variable(False), tf.function(by_break)
    staged(stop, tf.constant(3, tf.int64))
    previous = signal.signal(signal.SIGUSR1, lambda *_: stop.assign(True))
    try:
        with soon(lambda: signal.raise_signal(signal.SIGUSR1)):
            assert staged(stop, FOREVER) < FOREVER
    finally:
        signal.signal(signal.SIGUSR1, previous)


def test_a_value_that_was_read_before_the_call_stays_as_it_was(backend):
    stop, staged = tf.Variable(False), tf.function(by_break)
    staged(stop, tf.constant(3, tf.int64))
    before = stop.read_value()
    with soon(lambda: stop.assign(True)):
        staged(stop, FOREVER)
    assert not before


def test_calls_that_count_in_a_tested_variable_still_take_turns(backend):
    steps = tf.Variable(0)

    @tf.function
    def advance():
        end = steps + 200
        while steps < end:
            steps.assign_add(1)

    threads = [threading.Thread(target=lambda: [advance() for _ in range(5)]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert steps.numpy() == 4000


def test_the_gradient_of_a_stopped_loop_covers_the_iterations_that_ran(backend):
    stop = tf.Variable(False)

    @tf.function
    def total_and_slope(x, n):
        with tf.GradientTape() as tape:
            tape.watch(x)
            total = tf.constant(0.0, tf.float64)
            for _ in range(n):
                if stop:
                    break
                total += x * tf.cast(tf.reduce_max(tf.sin(tf.range(5e4) * tf.cast(total, tf.float32))) < 2, tf.float64)
        return total, tape.gradient(total, x)

    one = tf.constant(1.0, tf.float64)
    stop.assign(True)
    total_and_slope(one, FOREVER)  # So large a count has a program of its own, which must be compiled by now.
    stop.assign(False)
    with soon(lambda: stop.assign(True)):
        total, slope = total_and_slope(one, FOREVER)
    assert total == slope


def test_cleanup_runs_when_a_flag_stops_a_loop_over_a_dataset(backend):
    stop, closed = tf.Variable(False), tf.Variable(0)

    @tf.function
    def train(n):
        try:
            for _ in tf.data.Dataset.range(n):
                if stop:
                    return True
            return False
        finally:
            closed.assign_add(1)

    assert not train(tf.constant(3, tf.int64))
    with soon(lambda: stop.assign(True)):
        assert train(FOREVER)
    assert closed == 2
