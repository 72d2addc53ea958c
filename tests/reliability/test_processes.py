"""Threads, forks and the end of the process."""

import gc
import importlib
import multiprocessing
import os
import threading
import time
import warnings

import numpy as np
import pytest
from isolation import in_threads, isolated

import autograph as tf
from autograph.runtime import cancellation


@tf.function
def heavy(x):
    return tf.reduce_sum(tf.tanh(x @ x))


def heavy_of(size):
    return float(heavy(tf.ones([size, size])))


def forked(check):
    """Whether `check()` holds in a forked child."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Forking beside threads is the point.
        child = os.fork()
    if not child:
        status = 1
        try:
            status = 0 if check() else 2
        finally:
            os._exit(status)
    return os.waitpid(child, 0)[1] == 0


def in_background(work):
    threading.Thread(target=work, daemon=True).start()


@isolated
def test_callbacks_call_back_in_from_eight_threads():
    first, second = tf.Variable(0), tf.Variable(0)

    def crossing(mine, other):
        inner = tf.function(lambda: other.assign_add(1))

        @tf.function
        def outer():
            mine.assign_add(1)
            tf.py_function(inner, [], tf.int32)
            mine.assign_add(1)

        return outer

    functions = crossing(first, second), crossing(second, first)
    in_threads(8, lambda number: [functions[number % 2]() for _ in range(100)])
    assert first.numpy() == second.numpy() == 4 * 100 * 3


@isolated
def test_a_callback_may_wait_for_a_thread_that_calls_the_same_function():
    total = tf.Variable(0)

    @tf.function
    def visit(depth):
        total.assign_add(1)
        if depth > 0:
            tf.py_function(lambda depth: in_threads(2, lambda _: visit(depth - 1)) and None, [depth], [])

    visit(tf.constant(2))
    assert total.numpy() == 7


@isolated
def test_two_threads_are_inside_machine_code_at_once():
    """The first call can end only if Python runs meanwhile, and completes a second call."""
    spin = tf.function(lambda n: tf.reduce_sum(tf.sin(tf.cast(tf.range(n), tf.float32))))
    spin(tf.constant(1, tf.int64))
    in_background(lambda: spin(tf.constant(10**15, tf.int64)))
    time.sleep(0.1)
    assert heavy_of(300) == 300 * 300


@isolated
def test_a_child_forked_while_a_thread_writes_a_variable_can_use_it():
    total = tf.Variable(0.0)

    @tf.function
    def add(n):
        for _ in tf.range(n):
            total.assign(tf.sin(total) + 1.0)

    add(tf.constant(1, tf.int64))
    in_background(lambda: add(tf.constant(10**15, tf.int64)))
    time.sleep(0.2)

    def check():
        total.assign(0.0)
        add(tf.constant(1, tf.int64))
        return total.numpy() == 1.0

    assert forked(check)


@isolated(AUTOGRAPH_CACHE_DIR="")
def test_forking_while_a_thread_traces_and_compiles():
    def compile_for_ever():
        for factor in range(10**9):
            tf.function(lambda x: tf.tanh(x) * float(factor))(tf.ones([100]))

    assert heavy_of(300) == 300 * 300
    in_background(compile_for_ever)
    for size in range(20, 28):
        time.sleep(0.013)
        assert forked(lambda: heavy_of(size) == size * size)


@pytest.mark.parametrize("method", ["fork", "spawn"])
@isolated
def test_a_pool_of_processes_after_use(method):
    import test_processes  # By a name that the workers can import too.

    assert test_processes.heavy_of(300) == 300 * 300
    with multiprocessing.get_context(method).Pool(2) as pool:
        results = pool.map(test_processes.heavy, [tf.ones([300, 300]), tf.ones([40, 40])])
    assert [each.numpy() for each in results] == [300 * 300, 40 * 40]


@isolated
def test_exit_is_clean_while_daemon_threads_are_inside_long_kernels():
    tf.config.threading.set_intra_op_parallelism_threads(2)
    spin = tf.function(lambda n: tf.reduce_sum(tf.sin(tf.cast(tf.range(n), tf.float32))))
    assert spin(tf.constant(1, tf.int64)) == 0
    for _ in range(3):
        in_background(lambda: spin(tf.constant(10**15, tf.int64)))
    time.sleep(0.3)


@isolated
def test_large_programs_run_on_threads_with_small_stacks():
    @tf.function
    def wide(x, weights):
        parts = [tf.nn.softmax(x * float(scale)) @ weights for scale in range(40)]
        return tf.add_n([tf.sort(part) for part in parts[::10]] + parts)

    x, weights = tf.random.normal([4, 60]), tf.random.normal([60, 60])
    (result,) = in_threads(1, lambda _: wide(x, weights), stack_bytes=256 << 10)
    np.testing.assert_allclose(result, wide.python_function(x, weights), rtol=1e-3, atol=1e-3)


@isolated
def test_a_memory_profiler_may_look_at_every_object_during_a_call():
    def count_items():
        return sum(len([*each]) for each in gc.get_objects() if type(each) is tuple)

    count, doubled = tf.function(lambda x: (tf.py_function(count_items, [], tf.int32), x * 2))(tf.ones([999]))
    assert count > 0 and doubled[-1] == 2


@isolated(PYTHONMALLOC="debug")
def test_machine_code_outlives_the_reloading_of_a_module_that_it_calls():
    assert heavy_of(300) == 300**2
    importlib.reload(cancellation)
    assert heavy_of(300) == 300**2
