import os
import time

import numpy as np
import pytest

import autograph as tf

pytestmark = pytest.mark.usefixtures("cluster")
WORKER = "/job:worker/task:1"


def held_bytes():
    return tf.config.experimental.get_memory_info(WORKER)["current"]


def test_ops_and_functions_run_on_the_worker():
    step = tf.function(lambda x: (tf.reduce_sum(x), tf.numpy_function(lambda: np.int64(os.getpid()), [], tf.int64)))
    with tf.device(WORKER):
        x = tf.constant([[1.0, 2.0], [3.0, 4.0]])
        product = tf.matmul(x, x, transpose_b=True)[1:, ::-1]
        total, process = step(product)
    assert product.device == total.device == (total + 1).device == "/job:worker/replica:0/task:1/device:CPU:0"
    assert (product.numpy().tolist(), float(total)) == ([[25, 11]], 36)
    assert int(process) != os.getpid()


def test_variables_and_gradients():
    with tf.device(WORKER):
        w = tf.Variable([1.0, 2.0])
        w.assign_add([1.0, 1.0])
        tf.function(lambda: w.assign(w * 2))()
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(w * w)
    assert "task:1" in w.device and tape.gradient(loss, w).numpy().tolist() == [8, 12]
    w[0].assign(0.0)
    assert w.numpy().tolist() == [0, 6]


def test_results_stay_until_read_and_are_freed_when_dropped():
    with tf.device(WORKER):
        large = tf.range(1_000_000) * 2
    assert large._array._fetched is None and held_bytes() >= 4_000_000
    assert large.numpy()[-1] == 1_999_998
    del large
    deadline = time.monotonic() + 20
    while held_bytes() > 1000 and time.monotonic() < deadline:
        time.sleep(0.05)
    assert held_bytes() <= 1000


def test_errors_keep_their_types():
    def divide(x):
        return 1 // int(x)

    with tf.device(WORKER):
        with pytest.raises(tf.errors.InvalidArgumentError, match="out of bounds"):
            tf.gather(tf.range(3), 5)
        with pytest.raises(ZeroDivisionError, match="(?s)On the worker.*in divide"):
            tf.function(lambda x: tf.numpy_function(divide, [x], tf.int64))(tf.constant(0))
