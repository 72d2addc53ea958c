"""Mixed precision and the layout of images."""

import numpy as np
import pytest

import autograph as tf
from autograph.runtime.optimize import options

rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def default_options(monkeypatch):
    monkeypatch.setattr(options, "_chosen", {})


def optimised(function, *arguments):
    return tf.function(function).get_concrete_function(*arguments).compiler_ir("optimized")


def rounded(x):
    return x.astype(np.float16).astype(np.float32)


def test_mixed_precision_is_off_by_default():
    assert "float16" not in optimised(lambda a: a @ a, tf.ones([8, 8]))


def test_mixed_precision_rounds_operands_and_sums_in_float32(backend):
    tf.config.optimizer.set_experimental_options({"auto_mixed_precision": True})
    a, b = (rng.uniform(0.5, 1, shape).astype(np.float32) for shape in ((5, 8000), (8000, 6)))
    result = tf.function(lambda a, b: a @ b)(a, b).numpy()
    assert result.dtype == np.float32
    np.testing.assert_array_equal(result, rounded(result))
    np.testing.assert_allclose(result, rounded(a) @ rounded(b), rtol=1e-3)  # A sum in float16 would stop at 2048.


def test_mixed_precision_covers_convolutions_and_leaves_float64():
    tf.config.optimizer.set_experimental_options({"auto_mixed_precision": True})
    text = optimised(lambda x, w: tf.nn.conv2d(x, w, 1, "SAME"), tf.ones([1, 5, 5, 3]), tf.ones([3, 3, 3, 4]))
    assert ["float16" in line for line in text.splitlines() if "MatMul" in line] == [True]
    assert "float16" not in optimised(lambda a: a @ a, tf.ones([8, 8], tf.float64))


def network(layout):
    def layers(x, first, bias, second):
        x = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, first, 1, "SAME", layout), bias, layout))
        x = tf.nn.max_pool2d(x, 2, 2, "VALID", layout)
        y = tf.tanh(tf.nn.conv2d(x, second, 1, "SAME", layout))
        return tf.nn.avg_pool2d(x + y if x.shape.is_fully_defined() else y, 2, 2, "VALID", layout)

    return layers


@pytest.mark.parametrize("batch", [2, None])
def test_transposes_between_layers_cancel(backend, batch):
    x, *weights = (rng.standard_normal(s, np.float32) for s in ((2, 3, 8, 8), (3, 3, 3, 5), (5,), (3, 3, 5, 5)))

    def moves_of_channels():
        lines = optimised(network("NCHW"), tf.TensorSpec([batch, 3, 8, 8]), *weights).splitlines()
        images = [line for line in lines if f"float32[{batch or '?'}, " in line]
        return sum("perm=(0, 3, 1, 2)" in line or "perm=(0, 2, 3, 1)" in line for line in images)

    expected = network("NHWC")(x.transpose(0, 2, 3, 1), *weights).numpy().transpose(0, 3, 1, 2)
    np.testing.assert_allclose(tf.function(network("NCHW"))(x, *weights), expected, rtol=1e-4, atol=1e-4)
    assert moves_of_channels() == 2  # On the way in, and on the way out.
    tf.config.optimizer.set_experimental_options({"layout_optimizer": False})
    assert moves_of_channels() > 2
