"""One thread can stop another's call."""

import concurrent.futures
import threading

import pytest

import autograph as tf
from autograph.runtime import cancellation
from autograph.runtime.errors import CancelledError


def test_an_endless_loop_is_cancelled_and_lets_go_of_its_variables(backend):
    iterations, stop, started = tf.Variable(0, dtype=tf.int64), threading.Event(), threading.Event()

    @tf.function
    def spin(n):
        tf.py_function(started.set, [], [])
        while n != 1:
            n = n // 2
            iterations.assign_add(1)
        return n

    def endless():
        with cancellation.cancelled_by(stop):
            spin(tf.constant(0))

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        running = pool.submit(endless)
        assert started.wait(60)
        threading.Timer(0.05, stop.set).start()
        with pytest.raises(CancelledError):
            running.result(60)
        iterations.assign(0)
        assert pool.submit(spin, tf.constant(8)).result(60) == 1  # The thread is no longer under the event.
    assert iterations.numpy() == 3
