"""NumPy code that changes its arguments, and its gradient, in TensorFlow and in ONNX Runtime."""

import numpy as np
import pytest
import tensorflow
from onnx_runner import exported

import autograph as tf

pytestmark = pytest.mark.filterwarnings("ignore:ONNX")

WEIGHTS = np.array([0.25, 0.5, 0.25])


def smooth(u, steps):
    weights = WEIGHTS * 1.0
    weights[1] -= 1
    for _ in range(steps):
        u[1:-1] += weights[0] * u[2:] + weights[1] * u[1:-1] + weights[2] * u[:-2]
    peak = 0.0
    for i in range(len(u)):
        if u[i] > peak:
            peak = u[i]
    return peak * u[[0, 2]].sum()


def in_place(u, steps):
    u = u.copy()
    return smooth(u, steps), u


@pytest.mark.parametrize(
    ("function", "oracle"), [(tf.jit(smooth), in_place), (tf.value_and_grad(smooth),) * 2], ids=["jit", "gradient"]
)
def test_exports_agree_with_numpy(function, oracle, tmp_path):
    module = tf.Module()
    module.run = function.get_concrete_function(
        tf.TensorSpec([None], tf.float64, "u"), tf.TensorSpec([], tf.int64, "n")
    )
    tf.saved_model.save(module, tmp_path / "saved", signatures=module.run)
    loaded, session = tensorflow.saved_model.load(str(tmp_path / "saved")), exported(module.run, tmp_path)
    for size, steps in [(7, 3), (4, 0)]:
        u = np.random.default_rng(size).random(size)
        served = loaded.signatures["serving_default"](u=tensorflow.constant(u), n=tensorflow.constant(steps, "int64"))
        for results in (served["output_0"], served["output_1"]), session.run(None, {"u": u, "n": np.array(steps)}):
            for got, expected in zip(results, oracle(u, steps), strict=True):
                np.testing.assert_allclose(got, expected, rtol=1e-12)
