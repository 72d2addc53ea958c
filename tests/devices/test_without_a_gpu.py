"""Devices on a machine that has only its CPU."""

import subprocess
import sys

import pytest

import autograph as tf
from autograph.runtime import devices, placement
from autograph.runtime.cuda import discovery

CPU = "/job:localhost/replica:0/task:0/device:CPU:0"


@pytest.fixture(autouse=True)
def no_driver(monkeypatch):
    monkeypatch.setattr(placement, "settings", type(placement.settings)())
    monkeypatch.setattr(discovery, "has_driver", lambda: False)
    discovery._survey.cache_clear()
    yield
    discovery._survey.cache_clear()
    placement.set_logging(False)


@pytest.mark.parametrize("name", ["GPU:0", "/gpu:1", "/device:GPU:*", "/CPU:0", "cpu", "TPU:0", CPU, "", None])
def test_everything_runs_on_the_cpu(name):
    before = set(devices.placement_active)
    with tf.device(name):
        x, v = tf.constant([1.0, 2.0]), tf.Variable(3.0)
        y = tf.function(lambda x: x * v)(x + 1)
        assert devices.placement_active <= before  # So calls and ops keep to their quick paths.
    assert (y.numpy().tolist(), x.device, y.device, v.device) == ([6, 9], CPU, CPU, CPU)


@pytest.mark.parametrize("name", ["GPU0", "/device:XPU:0", "GPU:-1", "CPU:0 ", 0])
def test_a_bad_name_is_refused(name):
    with pytest.raises(ValueError, match="not a device name"):
        tf.device(name)


@pytest.mark.parametrize(
    ("installed", "has_driver", "words"),
    [
        (False, True, r"CuPy is not installed.*\[cuda\]"),
        (True, False, "no NVIDIA driver"),
        (False, False, "CuPy.*driver"),
    ],
)
def test_a_strict_request_says_what_is_missing(installed, has_driver, words, monkeypatch):
    monkeypatch.setattr(discovery, "_is_installed", lambda module: installed)
    monkeypatch.setattr(discovery, "has_driver", lambda: has_driver)
    tf.config.set_soft_device_placement(False)
    assert not tf.config.get_soft_device_placement()
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"'GPU:0'.*{words}"), tf.device("GPU:0"):
        pass


def test_only_the_cpu_is_listed():
    tf.config.set_visible_devices([], "GPU")
    assert tf.config.list_physical_devices() == tf.config.get_visible_devices() == [("/physical_device:CPU:0", "CPU")]
    assert tf.config.list_logical_devices() == [("/device:CPU:0", "CPU")]
    assert (tf.config.list_physical_devices("GPU"), tf.test.gpu_device_name()) == ([], "")
    with pytest.raises(ValueError, match="not one of the devices"):
        tf.config.set_visible_devices([tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")])


def test_placement_is_logged_even_for_a_function_that_has_been_called(capsys):
    @tf.function
    def double(x):
        return 2 * x

    x = double(double(tf.constant(1.0)))
    tf.debugging.set_log_device_placement(True)
    double(x + x)
    tf.debugging.set_log_device_placement(False)
    double(x + x)
    assert capsys.readouterr().err.splitlines() == [f"Executing op {op} in device {CPU}" for op in ("AddV2", "double")]


def test_memory_is_reported_for_the_cpu_and_refused_for_an_absent_gpu():
    info = tf.config.experimental.get_memory_info("CPU:0")
    assert 0 < info["current"] <= info["peak"]
    with pytest.raises(ValueError, match="no NVIDIA driver"):
        tf.config.experimental.get_memory_info("GPU:0")


def test_cuda_source_needs_neither_a_gpu_nor_cupy():
    program = """if True:
        import sys
        import autograph as tf
        function = tf.function(lambda x: tf.nn.softmax(x @ x), autograph=False)
        concrete = function.get_concrete_function(tf.ones([512, 512]))
        concrete(tf.ones([512, 512]))
        source = concrete.compiler_ir("cuda")
        assert "__global__" in source and "__syncthreads" in source and "#include" not in source
        assert "cupy" not in sys.modules and "cuda" not in sys.modules
    """
    hidden = "from autograph.runtime.cuda import discovery; discovery.has_driver = lambda: False\n"
    subprocess.run([sys.executable, "-c", hidden + program], check=True, timeout=120)


@pytest.mark.parametrize(
    ("stage", "word"),
    [
        ("graph", "Tanh"),
        ("optimized", "Tanh"),
        ("loops", "for all"),
        ("llvm", "define"),
        ("asm", "ret"),
        ("cuda", "tanhf("),
    ],
)
def test_each_stage_has_its_text(stage, word):
    assert word in tf.function(lambda x: tf.tanh(x)).get_concrete_function(tf.TensorSpec([None])).compiler_ir(stage)


def test_users_text_stays_out_of_cuda_source():
    def checked(x):
        tf.debugging.assert_positive(x, message='"; */ injected\n')
        return x * tf.cast(tf.size(tf.constant(["injected"])), x.dtype)

    assert "injected" not in tf.function(checked).get_concrete_function(tf.ones([20])).compiler_ir("cuda")
