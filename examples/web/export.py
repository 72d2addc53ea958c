"""Export a function with a loop, a branch and a growing list to ONNX, for `run.mjs` to run in JavaScript.

python examples/web/export.py orbit.onnx
npm install --prefix examples/web
node examples/web/run.mjs orbit.onnx
"""

import sys

import autograph as tf


@tf.function(input_signature=[tf.TensorSpec([], tf.int32, "start"), tf.TensorSpec([None], tf.float32, "levels")])
def orbit(n, levels):
    """The Collatz sequence from a number, and the share of it that lies above each level."""
    path = [n]
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        path.append(n)
    path = tf.stack(path)
    above = tf.cast(path, tf.float32)[:, None] > levels
    return {"path": path, "shares": tf.reduce_mean(tf.cast(above, tf.float32), axis=0)}


if __name__ == "__main__":
    tf.onnx.export(orbit.get_concrete_function(), sys.argv[1] if len(sys.argv) > 1 else "orbit.onnx")
