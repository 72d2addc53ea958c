"""Asynchronous eager mode."""

import inspect
import threading

import numpy as np
import pytest

import autograph as tf
from autograph.runtime import devices


@pytest.fixture(autouse=True)
def asynchronous():
    tf.config.experimental.set_synchronous_execution(False)
    yield
    tf.config.experimental.set_synchronous_execution(True)


@pytest.fixture
def gate():
    """Holds the queue up until it is set."""
    event = threading.Event()
    devices.thread.queue.submit(lambda: event.wait(30) and (), devices.CPU, (), None)
    yield event
    event.set()


def test_ops_and_calls_return_before_they_run_and_run_in_order(backend, gate):
    v = tf.Variable(1.0)
    double = tf.function(lambda x: v.assign(v * 2) + x)
    v.assign_add(2.0)
    first = double(tf.ones([3]) * 10)
    v.assign_sub(1.0)
    second = double(first)
    assert (second.shape, second.dtype, float(v._cell.stored)) == ([3], tf.float32, 1.0)
    gate.set()
    assert (second.numpy().tolist(), first.numpy().tolist(), v.numpy()) == ([26] * 3, [16] * 3, 10)


def test_an_error_waits_for_a_read_and_names_its_own_line():
    line, bad = inspect.currentframe().f_lineno, tf.gather(tf.range(3), [7])
    later = tf.range(3) + 1
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"(?s)index 7 is out of bounds.*line {line},"):
        later.numpy()
    assert (tf.range(3) + 1).numpy().tolist() == [1, 2, 3]
    with pytest.raises(tf.errors.InvalidArgumentError):
        bad.numpy()


def test_an_error_in_a_call_waits_for_sync_and_stops_what_follows(backend):
    @tf.function
    def divide(a, b):
        return a // b

    v = tf.Variable(0)
    v.assign_add(1)
    divide(tf.constant(1), tf.constant(0))
    v.assign_add(10)
    with pytest.raises(tf.errors.InvalidArgumentError, match="(?s)division by zero.*return a // b"):
        tf.test.experimental.sync_devices()
    tf.test.experimental.sync_devices()
    assert v.numpy() == 1


def test_leaving_the_mode_raises_what_has_not_been_seen():
    tf.constant(1) // tf.constant(0)
    with pytest.raises(tf.errors.InvalidArgumentError, match="division by zero"):
        tf.config.experimental.set_synchronous_execution(True)
    assert tf.config.experimental.get_synchronous_execution()


def test_the_mode_belongs_to_one_thread():
    x, seen = tf.range(4) * 2, []
    thread = threading.Thread(target=lambda: seen.extend([tf.config.experimental.get_synchronous_execution(), x + 1]))
    thread.start()
    thread.join()
    assert seen[0] and seen[1].numpy().tolist() == [1, 3, 5, 7]
    assert not tf.config.experimental.get_synchronous_execution()


def test_shapes_that_depend_on_data_are_waited_for():
    x = tf.boolean_mask(tf.range(5), tf.range(5) % 2 == 0)
    assert (x.shape, (x + 1).numpy().tolist()) == ([3], [1, 3, 5])


def test_training_gives_what_it_does_synchronously():
    def train():
        w, optimiser = tf.Variable([0.5, -1.0]), tf.optimizers.Adam(0.1)
        generator, loss_of = tf.random.Generator.from_seed(1), tf.function(lambda x: tf.reduce_sum((x * w) ** 2))
        for _ in range(150):  # More than the queue holds.
            with tf.GradientTape() as tape:
                loss = loss_of(generator.normal([2])) + w[0]
            optimiser.apply_gradients([(tape.gradient(loss, w), w)])
        return w.numpy()

    queued = train()
    tf.config.experimental.set_synchronous_execution(True)
    np.testing.assert_array_equal(queued, train())


def test_python_that_a_function_calls_is_not_deferred():
    seen = []
    tf.function(lambda x: tf.py_function(lambda x: seen.append(int(x)), [x], []))(tf.constant(1) + 1)
    assert seen == [2]
