"""The sorts behind `np.sort` and `np.argsort`, in TensorFlow and in ONNX Runtime."""

import numpy as np
import pytest
import tensorflow
from onnx_runner import exported

import autograph as tf
from autograph.runtime import ops
from autograph.tracing.dispatch import apply

pytestmark = pytest.mark.filterwarnings("ignore:ONNX")


@pytest.mark.parametrize("shape", [(7,), (2, 3, 4)])
def test_exported_sorts_are_stable(shape, tmp_path):
    x = np.random.default_rng(0).choice([1.0, -2.0, 0.5, np.nan], shape)
    module = tf.Module()
    module.run = tf.function(
        lambda x: (apply(ops.sort, x), apply(ops.unstable_argsort, x)), [tf.TensorSpec([None] * x.ndim, x.dtype)]
    )
    tf.saved_model.save(module, tmp_path / "saved")
    in_tensorflow = tensorflow.saved_model.load(str(tmp_path / "saved")).run(tensorflow.constant(x))
    in_onnx = exported(module.run.get_concrete_function(), tmp_path).run(None, {"x": x})
    for ordered, order in in_tensorflow, in_onnx:
        np.testing.assert_array_equal(ordered, np.sort(x))
        np.testing.assert_array_equal(order, np.argsort(x, kind="stable"))
