"""`recompute_grad` and `enable_check_numerics` against TensorFlow's."""

import numpy as np
import onnxruntime
import pytest
import tensorflow

import autograph

compiled_or_not = pytest.mark.parametrize("is_compiled", [False, True], ids=["eager", "compiled"])


@compiled_or_not
def test_recomputed_layers_have_the_same_gradients(is_compiled):
    def gradients(tf):
        weights = tf.Variable([[0.5, -0.2], [0.1, 0.3]])
        layer = tf.recompute_grad(lambda x, scale=1.0: tf.tanh(tf.sin(x @ weights)) * scale)

        def step(x):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = layer(layer(x))
            return tape.gradient(y, [x, weights])

        return (tf.function(step) if is_compiled else step)(tf.constant([[1.0, 2.0]]))

    for ours, theirs in zip(gradients(autograph), gradients(tensorflow), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5)


@compiled_or_not
@pytest.mark.parametrize("tf", [autograph, tensorflow], ids=["ours", "theirs"])
@pytest.mark.parametrize(("name", "x"), [("Log", 0.0), ("Sqrt", -1.0), ("Exp", 100.0)])
def test_the_same_op_is_named(name, x, tf, is_compiled):
    def function(x):
        return getattr(tf.math, name.lower())(x * 2) + 1

    tf.debugging.enable_check_numerics()
    try:
        with pytest.raises(tf.errors.InvalidArgumentError, match=rf'op "{name}"|^{name} made'):
            (tf.function(function, autograph=False) if is_compiled else function)(tf.constant([1.0, x]))
    finally:
        tf.debugging.disable_check_numerics()


def test_a_recomputed_gradient_can_be_exported(tmp_path):
    tf, x = autograph, np.float32([0.5, 2.0])

    @tf.recompute_grad
    def block(x):
        for _ in tf.range(3):
            x = tf.sin(x)
        return tf.exp(x)

    module = tf.Module()
    module.f = tf.function(lambda x: tf.grad(lambda x: tf.reduce_sum(block(x) ** 2))(x), [tf.TensorSpec([2], name="x")])
    tf.saved_model.save(module, tmp_path / "model")
    tf.onnx.export(module.f, tmp_path / "model.onnx")
    np.testing.assert_allclose(tensorflow.saved_model.load(str(tmp_path / "model")).f(x), module.f(x), rtol=1e-5)
    (found,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"x": x})
    np.testing.assert_allclose(found, module.f(x), rtol=1e-5)
