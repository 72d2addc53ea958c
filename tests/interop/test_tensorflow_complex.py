"""Gradients through complex numbers follow TensorFlow's convention, in machine code."""

import numpy as np
import pytest
import tensorflow

import autograph

Z = np.array([[0.3 + 0.4j, -0.7 + 0.2j], [0.5 - 0.6j, -0.1 - 0.8j]])
UNARY = "abs angle conj real imag sqrt rsqrt exp expm1 log log1p sigmoid reciprocal sin cos tan sinh cosh tanh"


def iterate(tf, z):
    w = z
    for _ in tf.range(3):
        w = w * w + z
    return w


PROGRAMS = {
    **{name: lambda tf, z, name=name: getattr(tf.math, name)(z) for name in [*UNARY.split(), "asinh", "atanh"]},
    "quotient": lambda tf, z: z[0] / z,
    "power": lambda tf, z: z ** z[0],
    "product": lambda tf, z: tf.matmul(z, z, adjoint_b=True) + tf.reduce_prod(z, 0) + tf.cumsum(z),
    "solve": lambda tf, z: tf.linalg.solve(z, z * z),
    "parts": lambda tf, z: tf.complex(tf.math.imag(z), tf.abs(z)) * z,
    "loop": iterate,
}


def gradient(tf, program, z):
    with tf.GradientTape() as tape:
        tape.watch(z)
        result = tf.cast(program(tf, z), tf.complex128) * (Z + 2j)
    return tape.gradient(result, z)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_gradient_is_tensorflows(name):
    ours = autograph.function(lambda z: gradient(autograph, PROGRAMS[name], z))(autograph.constant(Z))
    np.testing.assert_allclose(ours, gradient(tensorflow, PROGRAMS[name], tensorflow.constant(Z)), rtol=1e-10)
