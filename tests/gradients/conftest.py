"""Oracles for gradients."""

import numpy as np
import pytest

import autograph as tf


def slope(function):
    """The gradient of a function's sum, as a function of the same tensor."""

    def gradient(x, *rest):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x, *rest)
        return tape.gradient(y, x, unconnected_gradients="zero")

    return gradient


def mixed(function):
    """A real scalar that depends on every element of a function's result, each in its own way."""

    def scalar(x, *rest):
        y = tf.reshape(function(x, *rest), [-1])
        weights = tf.cos(tf.cast(tf.range(tf.size(y)), tf.float64) + 0.5)
        return tf.reduce_sum(tf.math.real(y) * weights + tf.math.imag(y) * (1 - weights))

    return scalar


def differences(function, x, *rest, step=1e-6):
    """The gradient of a scalar function by central differences."""
    x = np.asarray(x)
    result = np.zeros_like(x)
    for position in np.ndindex(x.shape):
        for direction in (1, 1j) if x.dtype.kind == "c" else (1,):
            change = np.zeros_like(x)
            change[position] = step * direction
            above, below = (float(function(tf.constant(x + sign * change), *rest)) for sign in (1, -1))
            result[position] += direction * (above - below) / (2 * step)
    return result


class Oracle:
    slope = staticmethod(slope)
    mixed = staticmethod(mixed)
    differences = staticmethod(differences)

    @staticmethod
    def check(function, x, *rest, orders=2, **options):
        """Each order's eager gradient must match differences, and that in a graph must match the eager one."""
        x = tf.constant(np.asarray(x, complex if np.iscomplexobj(x) else float))
        inside, outside = function, tf.function(function, **options)
        for _ in range(orders):
            numeric = differences(mixed(function), x, *rest)
            function, inside, outside = (slope(mixed(each)) for each in (function, inside, outside))
            expected = function(x, *rest)
            np.testing.assert_allclose(expected, numeric, rtol=1e-5, atol=1e-6, equal_nan=False)
            for compiled in (tf.function(inside, **options), outside):
                np.testing.assert_allclose(compiled(x, *rest), expected, rtol=1e-8, atol=1e-10)


@pytest.fixture(autouse=True)
def interpreter_unless_asked(monkeypatch):
    """Gradients are graphs like any other, so only the tests that ask for a back end pay for compiling."""
    monkeypatch.setenv("AUTOGRAPH_BACKEND", "interpreter")


@pytest.fixture(scope="session")
def oracle():
    return Oracle


def _assert_alike(found, expected, arguments):
    found, expected = tf.nest.flatten(found), tf.nest.flatten(expected)
    assert [each is None for each in found] == [each is None for each in expected], arguments
    for ours, pythons in zip(found, expected):
        if ours is not None:
            np.testing.assert_allclose(tf.convert_to_tensor(ours), tf.convert_to_tensor(pythons), rtol=1e-5)


@pytest.fixture
def agree():
    """Checks that a function gives the same tensors and the same Nones, decorated or not."""

    def check(function, calls, decorated=None):
        decorated = decorated or tf.function(function)
        for arguments in calls:
            _assert_alike(decorated(*arguments), function(*arguments), arguments)

    return check
