"""ForwardAccumulator, `tf.gradients`, `tf.hessians` and `tf.grad_pass_through` give what TensorFlow's do."""

import numpy as np
import pytest
import tensorflow

import autograph

X, V = np.array([[1.3, 0.4], [-0.7, 0.9]]), np.array([[0.5, -1.0], [2.0, 0.25]])


def iterate(tf, x):
    y = x
    for _ in tf.range(3):
        y = tf.sin(y) * x if y[0, 0] > 1.27 else y * y - x
    return y


def doubled_gradient(tf, x):
    @tf.custom_gradient
    def function(y):
        # Where the body has a tangent of its own, TensorFlow keeps that, and ignores the gradient function.
        return tf.floor(3 * y), lambda upstream: 2 * tf.transpose(upstream) * y

    return function(x * x)


def through_complex_numbers(tf, x):
    z = tf.complex(x, x * x)
    return tf.abs(tf.exp(z) * tf.math.conj(z)) + tf.math.imag(tf.matmul(z, z, adjoint_a=True))


PROGRAMS = {
    "algebra": lambda tf, x: tf.linalg.solve(x, tf.tanh(x) @ x) * tf.linalg.det(x),
    "cholesky": lambda tf, x: tf.linalg.cholesky(x @ tf.transpose(x)),
    "ties": lambda tf, x: tf.maximum(x, tf.constant(X)) * tf.reduce_max(tf.concat([x, x[:1]], 0)),
    "stopped": lambda tf, x: x * x * tf.stop_gradient(x),
    "passed_through": lambda tf, x: tf.grad_pass_through(tf.round)(x * 3) ** 2,
    "custom": doubled_gradient,
    "complex": through_complex_numbers,
    "loop": iterate,
}


def accumulated(tf, program, x):
    with tf.autodiff.ForwardAccumulator(x, tf.constant(V)) as accumulator:
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = program(tf, x)
            total = tf.reduce_sum(y * y)
        gradient = tape.gradient(total, x)
    return accumulator.jvp([y, gradient])


@pytest.mark.parametrize("name", PROGRAMS)
def test_tangents_and_hessian_vector_products(name):
    def ours(x):
        return accumulated(autograph, PROGRAMS[name], x)

    expected = accumulated(tensorflow, PROGRAMS[name], tensorflow.constant(X))
    for function in (ours, autograph.function(ours)):
        np.testing.assert_allclose(function(autograph.constant(X)), expected, rtol=1e-9, atol=1e-12)


def symbolic(tf, program, x):
    inner = x * 1.0
    y = program(tf, inner) + x * x
    return [
        *tf.gradients(y, x, grad_ys=tf.constant(V)),
        *tf.gradients([y, inner], [x, inner], stop_gradients=[inner]),
        *tf.gradients(inner, y, unconnected_gradients="zero"),
        *tf.hessians(y, x),
    ]


@pytest.mark.parametrize("name", [name for name in PROGRAMS if name != "loop"])
def test_gradients_and_hessians(name):
    found, expected = (
        tf.function(lambda x, tf=tf: symbolic(tf, PROGRAMS[name], x), autograph=False)(tf.constant(X))
        for tf in (autograph, tensorflow)
    )
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-12, strict=True)


def test_what_each_of_two_nested_accumulators_sees():
    def tangents(tf):
        weight, other = tf.constant(X), tf.constant(V)
        with tf.autodiff.ForwardAccumulator(weight, other) as outer:
            with tf.autodiff.ForwardAccumulator(weight, other * other) as inner:
                y = weight**3
        first = inner.jvp(y)
        return [first, outer.jvp(first), inner.jvp(outer.jvp(y)), outer.jvp(other), outer.jvp(weight)]

    for ours, theirs in zip(tangents(autograph), tangents(tensorflow)):
        assert (ours is None) == (theirs is None)
        if ours is not None:
            np.testing.assert_allclose(ours, theirs)


def test_a_jacobian_in_forward_mode_runs_in_tensorflow(tmp_path):
    module = autograph.Module()
    jacobian = autograph.jacfwd(lambda x: iterate(autograph, x))
    module.jacobian = autograph.function(
        lambda x: jacobian(x), input_signature=[autograph.TensorSpec([2, 2], "float64")]
    )
    autograph.saved_model.save(module, str(tmp_path))
    (found,) = (
        tensorflow.saved_model.load(str(tmp_path)).signatures["serving_default"](x=tensorflow.constant(X)).values()
    )
    np.testing.assert_allclose(found, autograph.jacrev(iterate, argnums=1)(autograph, autograph.constant(X)))
