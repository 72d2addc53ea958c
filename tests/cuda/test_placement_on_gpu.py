"""Where ops and calls run, what is copied, and the memory that it takes."""

import gc
import inspect
import os

import numpy as np
import pytest

import autograph as tf
from autograph.runtime import executable
from autograph.runtime.cuda import discovery, driver, nvrtc

CPU, GPU = (f"/job:localhost/replica:0/task:0/device:{kind}:0" for kind in ("CPU", "GPU"))
X = np.arange(1000, dtype=np.float32)

pytestmark = pytest.mark.usefixtures("machine")


def on_gpu(value, name="GPU:0"):
    with tf.device(name):
        return tf.constant(value)


def test_eager_ops_follow_their_inputs_unless_a_scope_says_otherwise():
    x = on_gpu(X)
    y = x + tf.constant(X)
    with tf.device("CPU:0"):
        z = y * 2
    assert (x.device, y.device, z.device, (z + 1).device) == (GPU, GPU, CPU, CPU)
    np.testing.assert_array_equal(z, 4 * X)


def test_an_eager_op_is_compiled_once_for_all_sizes(calls):
    for size in (300, 500, 1000):
        np.testing.assert_array_equal(-on_gpu(X[:size]), -X[:size])
    assert calls["load"] == 1


def test_tensors_stay_on_the_gpu_between_calls(calls):
    step, x, offset = tf.function(lambda x, offset: x * 2 + offset), on_gpu(X), tf.constant(X)
    for _ in range(5):
        x = step(x, offset)
    assert (x.device, calls["upload"], calls["download"]) == (GPU, 2, 0)
    np.testing.assert_array_equal(x, 63 * X)


def test_the_gpus_copy_of_a_variable_does_not_go_stale():
    v = tf.Variable(X)
    read, bump = tf.function(lambda x: x + v), tf.function(lambda: [v.assign_add(tf.ones([1000])), None][1])
    for count in range(1, 4):
        bump()
        np.testing.assert_array_equal(read(on_gpu(X)), 2 * X + count)
    assert v.device == CPU


def test_a_variable_moves_to_the_device_that_writes_it():
    with tf.device("GPU:0"):
        v = tf.Variable(X)
    v.assign_add(X)
    v[3].assign(-1.0)
    assert (v.device, (v + 1).device) == (GPU, GPU)
    with tf.device("CPU:0"):
        tf.function(lambda: v.assign_add(X))()
    assert (v.device, v.numpy()[:5].tolist()) == (CPU, [0, 3, 6, 2, 12])


def test_a_tape_differentiates_eager_ops_and_calls_on_the_gpu():
    x = on_gpu(X / 1000)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.reduce_sum(tf.function(tf.square)(x)) + x[5]
    gradient = tape.gradient(y, x)
    assert gradient.device == GPU
    np.testing.assert_allclose(gradient, X / 500 + (X == 5), rtol=1e-6)


@pytest.mark.parametrize("unknown", [False, True])
def test_large_work_stays_on_the_cpu_unless_a_gpu_is_asked_for(unknown):
    function = tf.function(lambda x: x @ x, input_signature=[tf.TensorSpec([None, None])] if unknown else None)
    assert [function(tf.ones([700, 700])).device for _ in range(3)] == [CPU] * 3
    assert not discovery.opened and not discovery._survey.cache_info().currsize  # Nor has CUDA been started.


def test_a_scope_inside_a_function_places_it_and_its_callers():
    @tf.function
    def inner(x):
        with tf.device("GPU:0"):
            return x + 1

    assert inner(X).device == tf.function(lambda x: inner(x) * 2)(X).device == GPU


def test_a_block_that_names_the_cpu_keeps_its_table_there(calls):
    table = tf.Variable(np.outer(X, X[:300]))

    @tf.function
    def step(rows, x):
        with tf.device("CPU:0"):
            picked = tf.gather(table, rows) + 1
            table[0, 1].assign(7.0)
        return picked @ x

    x = on_gpu(np.ones((300, 2), np.float32))
    result = step(tf.constant([1, 0]), x)
    assert (result.device, table.device, table.numpy()[0, 1]) == (GPU, CPU, 7)
    assert tf.config.experimental.get_memory_info("GPU:0")["peak"] < table.numpy().nbytes / 10
    np.testing.assert_array_equal(result, [[X[:300].sum() + 300] * 2, [300] * 2])


def test_blocks_nest_in_loops_in_callees_and_under_a_tape(monkeypatch):
    @tf.function
    def inner(x):
        with tf.device("CPU:0"):
            sizes, y = tf.shape(x), x * x
            with tf.device("GPU:0"):
                y = y + x
            if y[1] > 5:
                y = y / 4
        return tf.reshape(y, sizes)

    def outer(x):
        for _ in tf.range(3):
            x = inner(x)
        return x

    def with_gradient(function, x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        return y, tape.gradient(y, x)

    expected, sent, call = with_gradient(outer, tf.range(4.0)), [], executable._call_on
    monkeypatch.setattr(executable, "_call_on", lambda device, *rest: sent.append(device) or call(device, *rest))
    np.testing.assert_allclose(tf.function(outer)(tf.range(4.0)), expected[0])
    assert sent == [CPU] * 6
    np.testing.assert_allclose(with_gradient(tf.function(outer), tf.range(4.0)), expected)
    assert len(sent) >= 12


def test_an_error_in_a_block_on_another_device_names_its_own_line():
    @tf.function
    def divide(x):
        with tf.device("CPU:0"):
            y = x + 1
            return y // x

    with pytest.raises(tf.errors.InvalidArgumentError, match="(?s)division by zero.*return y // x"):
        divide(on_gpu(np.arange(500)))


@pytest.mark.emulated
def test_a_function_may_use_two_gpus():
    v = tf.Variable(X)

    @tf.function
    def both(x):
        with tf.device("GPU:0"):
            y = x * 2
        with tf.device("GPU:1"):
            v.assign_add(y)
        return y

    assert both(X).device == GPU and v.device.endswith("GPU:1")
    np.testing.assert_array_equal(v.numpy(), 3 * X)


def test_an_op_with_no_gpu_form_runs_on_the_cpu_unless_placement_is_strict():
    with tf.device("GPU:0"):
        assert (tf.constant("a") + "b").device == CPU
        spectrum = tf.function(lambda x: tf.abs(tf.signal.fft(tf.cast(x, tf.complex64))) + 1)(X)
        tf.config.set_soft_device_placement(False)
        with pytest.raises(tf.errors.InvalidArgumentError, match="GPU:0 cannot run it on string"):
            tf.constant("a") + "b"
    assert spectrum.device == GPU
    np.testing.assert_allclose(spectrum, abs(np.fft.fft(X)) + 1, rtol=1e-3)


def test_placement_is_logged(capsys):
    x = on_gpu(X)
    tf.debugging.set_log_device_placement(True)
    tf.negative(x)
    assert capsys.readouterr().err == f"Executing op Neg in device {GPU}\n"


def test_hidden_gpus_are_not_used():
    tf.config.set_visible_devices([], "GPU")
    assert tf.config.list_physical_devices("GPU") and not tf.config.list_logical_devices("GPU")
    assert on_gpu(X).device == tf.function(lambda x: x @ x)(tf.ones([600, 600])).device == CPU


@pytest.mark.emulated
def test_visible_gpus_are_numbered_from_zero_and_then_fixed():
    first, second = tf.config.list_physical_devices("GPU")
    tf.config.set_visible_devices(second, "GPU")
    assert (on_gpu(X).device, on_gpu(X, "GPU:1").device, on_gpu(X).__dlpack_device__()) == (GPU, GPU, (2, 1))
    with pytest.raises(RuntimeError, match="cannot change"):
        tf.config.set_visible_devices(first, "GPU")


@pytest.mark.emulated
def test_operands_are_copied_between_gpus():
    total = on_gpu(X, "GPU:1") + on_gpu(X)
    assert total.device.endswith("GPU:1")
    np.testing.assert_array_equal(total, 2 * X)


def no_nvrtc():
    raise RuntimeError("libnvrtc.so.13 is missing")


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("found", "supported", "words"),
    [
        ([], nvrtc.capabilities, "found no GPU"),
        (["61"], nvrtc.capabilities, r"not for \[61\]"),
        (["90"], no_nvrtc, "libnvrtc"),
    ],
    ids=["none", "too_old", "no_nvrtc"],
)
def test_with_no_gpu_to_use_work_stays_on_the_cpu_and_a_strict_request_says_why(
    found, supported, words, machine, monkeypatch
):
    monkeypatch.setattr(machine, "capabilities", found)
    monkeypatch.setattr(nvrtc, "capabilities", supported)
    assert on_gpu(X).device == tf.function(lambda x: x @ x)(tf.ones([600, 600])).device == CPU
    tf.config.set_soft_device_placement(False)
    with pytest.raises(tf.errors.InvalidArgumentError, match=words):
        on_gpu(X)


@pytest.mark.emulated
def test_a_gpu_that_is_too_old_is_passed_over(machine, monkeypatch):
    monkeypatch.setattr(machine, "capabilities", ["61", "90"])
    tf.config.set_visible_devices(tf.config.list_physical_devices("GPU"), "GPU")
    assert (on_gpu(X).device, on_gpu(X).__dlpack_device__()) == (GPU, (2, 1))


def test_a_forked_child_falls_back_to_the_cpu(calls):
    assert on_gpu(X).device == GPU
    if (child := os.fork()) == 0:
        calls.clear()
        tf.test.experimental.sync_devices()
        os._exit(0 if on_gpu(X).device == CPU and "fork" in discovery.what_is_missing() and not calls else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_cupy_arrays_pass_both_ways_without_a_copy(calls):
    x = on_gpu(X)
    theirs = driver.cupy.from_dlpack(x)
    ours = tf.convert_to_tensor(theirs)
    assert theirs.data.ptr == x._array.memory.address == ours._array.memory.address and ours.device == GPU
    del x
    doubled, backwards = tf.function(lambda x: x * 2)(theirs), tf.constant(theirs[::-1])
    assert (calls["upload"], calls["download"]) == (1, 0)
    np.testing.assert_array_equal(driver.cupy.from_dlpack(doubled).get(), 2 * X)
    np.testing.assert_array_equal(backwards, X[::-1])


@pytest.mark.emulated
def test_the_callers_stream_is_waited_for_and_stays_current_with_its_device():
    cuda, theirs = driver.cupy.cuda, driver.cupy.from_dlpack(on_gpu(X))
    (stream := cuda.Stream()).use()
    cuda.runtime.setDevice(1)
    stream.pending.append(lambda: theirs.__setitem__(..., 3))
    assert set(tf.function(lambda x: x * 2)(theirs).numpy()) == {6}
    assert (cuda.get_current_stream(), cuda.runtime.getDevice()) == (stream, 1)


@pytest.mark.emulated
def test_no_context_is_made_on_a_gpu_that_is_not_used(machine):
    tf.config.set_visible_devices(tf.config.list_physical_devices("GPU")[1], "GPU")
    np.testing.assert_array_equal(-on_gpu(X), -X)
    assert machine.contexts == {1}


def test_a_copy_is_exported_on_request():
    x = on_gpu(X)

    class Copying:
        __dlpack_device__ = x.__dlpack_device__

        def __dlpack__(self, **options):
            return x.__dlpack__(**options | {"copy": True})

    theirs = driver.cupy.from_dlpack(Copying())
    np.testing.assert_array_equal(theirs.get(), X)
    theirs[...] = 0
    np.testing.assert_array_equal(x, X)


def test_another_librarys_memory_is_held_until_the_kernels_that_read_it_are_done(calls):
    borrowed = tf.convert_to_tensor(driver.cupy.from_dlpack(on_gpu(X)))
    negated = -borrowed
    gc.collect()
    before = calls["synchronize"]
    del borrowed
    assert calls["synchronize"] == before + 1
    np.testing.assert_array_equal(negated, -X)


def test_a_variable_never_writes_to_a_cupy_array():
    theirs = driver.cupy.from_dlpack(on_gpu(X))
    v = tf.Variable(theirs)
    tf.function(lambda: v.assign_add(v))()
    np.testing.assert_array_equal([theirs.get(), v.numpy()], [X, 2 * X])


def test_queued_ops_run_on_the_gpu():
    tf.config.experimental.set_synchronous_execution(False)
    try:
        x = -on_gpu(X)
        tf.gather(x, [1000])
        with pytest.raises(tf.errors.InvalidArgumentError, match="(?s)index 1000.*tf.gather"):
            tf.test.experimental.sync_devices()
        assert (x.device, x.numpy()[7]) == (GPU, -7)
    finally:
        tf.config.experimental.set_synchronous_execution(True)


def test_memory_is_reported_and_given_back_at_once():
    info = tf.config.experimental.get_memory_info
    x = on_gpu(X)
    assert info("GPU:0") == {"current": X.nbytes, "peak": X.nbytes}
    gc.disable()
    try:
        tf.function(lambda x: tf.cumsum(x) / tf.reduce_sum(x))(x)
        assert info("GPU:0")["current"] == X.nbytes < info("GPU:0")["peak"]
    finally:
        gc.enable()
    tf.config.experimental.reset_memory_stats("GPU:0")
    assert info("GPU:0")["peak"] == X.nbytes


@pytest.mark.emulated
def test_the_pool_and_garbage_are_given_up_before_memory_is_refused(machine, calls, monkeypatch):
    gc.collect()
    monkeypatch.setattr(machine, "cached", 0)
    monkeypatch.setattr(machine, "capacity", 3 << 19)
    megabyte = np.zeros(1 << 20, np.uint8)
    gc.disable()
    try:
        on_gpu(megabyte)
        cycle = [on_gpu(megabyte)]
        assert calls["release_pool"] == 1
        cycle.append(cycle)
        del cycle
        kept = on_gpu(megabyte)
        assert calls["release_pool"] == 3
    finally:
        gc.enable()
    with pytest.raises(tf.errors.ResourceExhaustedError, match="1,048,576 bytes"):
        on_gpu(megabyte)
    assert kept.device == GPU


@pytest.mark.parametrize("decorate", [tf.function, lambda function: function], ids=["function", "eager"])
def test_exhaustion_names_the_size_and_the_line(decorate):
    def outer_sum(x):
        return x[:, None] + x

    line = inspect.getsourcelines(outer_sum)[1] + 1
    with pytest.raises(tf.errors.ResourceExhaustedError, match=f"(?s)4,398,046,511,104 bytes.*GPU:0.*line {line},"):
        decorate(outer_sum)(on_gpu(np.zeros(1 << 20, np.float32)))
