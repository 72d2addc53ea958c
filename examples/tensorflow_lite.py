"""Take a model with a loop and a branch to a phone: save it, convert it with TensorFlow Lite's converter, and run it.

It needs TensorFlow, for the converter and the interpreter. The answers are checked against NumPy.
"""

import tempfile

import numpy as np
import tensorflow

import autograph as tf

FEATURES, UNITS, MOST_STEPS = 512, 64, 50


class Equilibrium(tf.Module):
    """A layer that is applied again and again, until its output stops changing."""

    def __init__(self, random):
        self.read = tf.Variable(random.normal(0, FEATURES**-0.5, [FEATURES, UNITS]), dtype=tf.float32)
        self.recur = tf.Variable(random.normal(0, 0.4 * UNITS**-0.5, [UNITS, UNITS]), dtype=tf.float32)

    @tf.function(input_signature=[tf.TensorSpec([1, FEATURES])])
    def settle(self, x):
        state, drive = tf.zeros([1, UNITS]), x @ self.read
        for _ in tf.range(MOST_STEPS):
            previous, state = state, tf.tanh(drive + state @ self.recur)
            if tf.reduce_max(tf.abs(state - previous)) < 1e-5:
                break
        return {"state": state}

    def settle_in_numpy(self, x):
        state = np.zeros([1, UNITS])
        for _ in range(MOST_STEPS):
            state = np.tanh(x @ self.read.numpy() + state @ self.recur.numpy())
        return state


def main():
    random = np.random.default_rng(0)
    model, inputs, sizes = Equilibrium(random), random.normal(size=[8, 1, FEATURES]).astype(np.float32), []
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(model, folder, signatures=model.settle)
        for title, optimisations, tolerance in [
            ("float32", [], 1e-4),
            ("8-bit weights", [tensorflow.lite.Optimize.DEFAULT], 0.06),
        ]:
            converter = tensorflow.lite.TFLiteConverter.from_saved_model(folder)
            converter.optimizations = optimisations
            converted = converter.convert()
            run = tensorflow.lite.Interpreter(model_content=converted).get_signature_runner()
            error = max(np.abs(run(x=x)["state"] - model.settle_in_numpy(x)).max() for x in inputs)
            print(f"{title}: {len(converted):,} bytes, and the largest error is {error:.1e}")
            assert error < tolerance
            sizes.append(len(converted))
    assert sizes[1] < sizes[0] / 2  # The converter shrinks the weights that are used outside the loop.


if __name__ == "__main__":
    main()
