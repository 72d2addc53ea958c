"""Checks and choices that machine code makes from sizes at run time: evenly spaced indices, and small matrices."""

import numpy as np
import pytest

import autograph as tf


def factorisations(a, b):
    return tf.linalg.solve(a, b), tf.linalg.det(a), tf.linalg.slogdet(a)[1], tf.linalg.cholesky(a)


def test_matrices_of_an_open_size_are_factorised_whether_small_or_large():
    function = tf.function(factorisations, input_signature=[tf.TensorSpec([2, None, None], tf.float64)] * 2)
    for size in 0, 1, 5, 64, 65:
        half = np.random.default_rng(size).normal(size=(2, size, size)) / 9
        a, b = half @ half.mT + np.eye(size), half[..., :3]
        expected = np.linalg.solve(a, b), np.linalg.det(a), np.linalg.slogdet(a)[1], np.linalg.cholesky(a)
        for ours, theirs in zip(function(a, b), expected):
            np.testing.assert_allclose(ours, theirs, atol=1e-12, strict=True)
    for size in 3, 70:
        with pytest.raises(np.linalg.LinAlgError):
            function(np.zeros((2, size, size)), np.zeros((2, size, 1)))
        for rows, sides in (size + 1, size + 1), (size, size + 1):
            with pytest.raises(ValueError):
                function(np.ones((2, rows, size)), np.ones((2, sides, 1)))


@pytest.mark.parametrize(
    "start, down, across, rows",
    [
        (0, 4, 1, 5),
        (1, 4, 1, 5),
        (19, -4, -1, 5),
        (3, 4, -1, 5),
        (2, 4, -1, 5),
        (99, 1, 1, 0),
        (0, 2**62, 1, 5),  # The last row wraps round to the first.
        (0, 2**62, 1, 1),
    ],
)
def test_evenly_spaced_indices_are_all_checked(start, down, across, rows):
    def picked(x, start, down, across, rows):
        return tf.gather(x, start + down * tf.range(rows)[:, None] + across * tf.range(4, dtype=tf.int64))

    x, indices = np.arange(20.0), start + down * np.arange(rows)[:, None] + across * np.arange(4)
    arguments = x, *(tf.constant(number, tf.int64) for number in (start, down, across, rows))
    if ((indices >= 0) & (indices < 20)).all():
        np.testing.assert_array_equal(tf.function(picked)(*arguments), x[indices])
    else:
        with pytest.raises(tf.errors.InvalidArgumentError, match="out of bounds"):
            tf.function(picked)(*arguments)
