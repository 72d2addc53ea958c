"""Special functions of numbers and of matrices, far from the op table's comfortable arguments."""

import numpy as np
import pytest
import scipy.linalg
from scipy import special

import autograph as tf

EDGES = [0, -1, np.inf, np.nan]


def test_incomplete_gamma_functions_keep_their_digits_in_both_tails():
    a = np.array([0.01, 0.5, 1, 3, 19.5, 21, 300, 1e4])[:, None]
    x = np.hstack([a * [1e-3, 0.29, 0.31, 0.9, 1, 1.1, 1.69, 1.71, 5], a + 1, 0 * a + [1e-20, 600, *EDGES]])
    np.testing.assert_allclose(tf.math.igamma(a, x), special.gammainc(a, x), rtol=1e-10, atol=1e-300)
    np.testing.assert_allclose(tf.math.igammac(a, x), special.gammaincc(a, x), rtol=1e-10, atol=1e-300)


def test_the_slope_by_a_whole_parameter_is_not_cut_short():
    slope = tf.grad(lambda a: tf.math.igammac(a, np.float64(3.5)))(np.float64(2))
    assert slope == pytest.approx(
        (special.gammaincc(2 + 1e-6, 3.5) - special.gammaincc(2 - 1e-6, 3.5)) / 2e-6, rel=1e-8
    )


def test_the_incomplete_beta_function_for_unequal_and_large_parameters():
    sizes = np.array([0.01, 0.5, 2, 25, 4000])
    a, b = sizes[:, None, None], sizes[:, None]
    x = np.concatenate([a / (a + b) * [0.5, 0.99, 1], (a + 1) / (a + b + 2), 0 * a * b + [0.999, 1, 2, *EDGES]], -1)
    np.testing.assert_allclose(tf.math.betainc(a, b, x), special.betainc(a, b, x), rtol=1e-10, atol=1e-300)


def test_zeta_and_polygamma_on_both_sides_of_zero():
    s, q = np.array([1.001, 2, 3, 7.5, 40, 0.5, 1])[:, None], np.array([1e-3, 1, 17, 1e6, -0.3, -2.6, -150.25])
    np.testing.assert_allclose(tf.math.zeta(s, q), special.zeta(s, q), rtol=1e-12)
    n = np.array([0.0, 1, 2, 9])[:, None]
    np.testing.assert_allclose(tf.math.polygamma(n, q), special.polygamma(n, q), rtol=1e-12)
    assert np.isnan(tf.math.polygamma([0.5, -1], 2.0)).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["i0", "i0e", "i1", "i1e"])
def test_bessel_functions_where_their_series_meet(name, dtype):
    x = np.array([0, 1e-20, -3, 8.99, 9.01, -18.99, -19.01, 80, 1e30 if "e" in name else 1, np.nan], dtype)
    wanted = getattr(special, name)(x.astype("float64"))
    np.testing.assert_allclose(getattr(tf.math, f"bessel_{name}")(x), wanted, rtol=8 * np.finfo(dtype).eps)


def test_erfcinv_in_the_far_tail():
    x = np.array([1e-300, 1e-20, 1, 2 - 1e-15, 0, 2, 3, -1])
    np.testing.assert_allclose(tf.math.erfcinv(x), special.erfcinv(x), rtol=1e-14)


ROTATION = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]


@pytest.mark.parametrize("values", [[1e6, 1, 1e-3, 1e-6], [3, 2, 0, 0], [0, 0, 0, 0], [1e200] * 4])
def test_square_roots_of_ill_conditioned_and_singular_matrices(values):
    root = tf.linalg.sqrtm(ROTATION * values @ ROTATION.T)
    np.testing.assert_allclose(root, ROTATION * np.sqrt(values) @ ROTATION.T, atol=2e-7 * max(values) ** 0.5)


@pytest.mark.parametrize("matrix", [[[4, 1], [0, 4]], [[-1, 0], [0, -4]], [[-1, 2], [0, 3j]], [[0, -1], [1, 0]]])
def test_functions_of_defective_matrices_and_on_the_branch_cut(matrix):
    x = np.array(matrix, "complex128")
    np.testing.assert_allclose(tf.linalg.sqrtm(x), scipy.linalg.sqrtm(x), atol=1e-13)
    np.testing.assert_allclose(tf.linalg.logm(x), scipy.linalg.logm(x), atol=1e-13)


def test_a_real_matrix_with_no_real_root_gives_nan_alone():
    roots = tf.linalg.sqrtm(np.array([np.diag([4.0, 9]), np.diag([-1.0, -1]), np.diag([-2.0, 3])])).numpy()
    np.testing.assert_allclose(roots[0], np.diag([2, 3]))
    assert np.isnan(roots[1:]).all()


def test_the_gradient_of_a_root_at_the_identity():
    np.testing.assert_allclose(tf.grad(lambda x: tf.reduce_sum(tf.linalg.sqrtm(x)))(np.eye(2)), np.full((2, 2), 0.5))
