"""The loop forms of transforms and factorisations against NumPy and SciPy, at the sizes where they change method."""

import numpy as np
import pytest
import scipy.linalg

import autograph as tf

normal = np.random.default_rng(0).standard_normal


@pytest.fixture(autouse=True)
def machine_code(monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_BACKEND", "cpu")


def compiled(function, *arrays, unknown=()):
    """The results as arrays. No host call may have made them."""
    shapes = [[None if axis in unknown else size for axis, size in enumerate(x.shape)] for x in arrays]
    concrete = tf.function(function).get_concrete_function(*map(tf.TensorSpec, shapes, [x.dtype for x in arrays]))
    results = concrete(*map(tf.constant, arrays))
    assert not concrete.host_calls()
    return tf.nest.map_structure(np.array, results)


def assert_close(got, wanted, slack=50):
    assert got.shape == wanted.shape
    np.testing.assert_allclose(got, wanted, rtol=0, atol=slack * np.finfo(got.dtype).eps * np.abs(wanted).max())


@pytest.mark.parametrize(
    ("shape", "dtype", "unknown"),
    [
        ((2,), "float64", ()),
        ((2, 4), "float32", ()),
        ((11, 96), "float64", (0,)),
        ((3, 17, 15), "float32", ()),
        ((2 * 7 * 11 * 13,), "float64", ()),
        ((9, 5000), "float32", ()),
    ],
)
def test_real_transforms(shape, dtype, unknown):
    x = normal(shape).astype(dtype)
    spectrum = (np.fft.rfft(x) + 1j).astype(np.result_type(dtype, 1j))  # The inverse must ignore the ends' `1j`.
    got = compiled(lambda x, z: (tf.signal.rfft(x), tf.signal.irfft(z, shape[-1:])), x, spectrum, unknown=unknown)
    assert_close(got[0], np.fft.rfft(x))
    assert_close(got[1], np.fft.irfft(spectrum, shape[-1]))


def test_a_nan_spoils_only_its_own_signal():
    z = normal((9, 16)) + 1j * normal((9, 16))
    z[3, 5] = np.nan
    got = compiled(tf.signal.ifft, z)
    assert np.isnan(got[3]).all()
    assert_close(np.delete(got, 3, 0), np.fft.ifft(np.delete(z, 3, 0)))


def test_transforms_in_a_loop_under_jit():
    def diffuse(u, damping, steps):
        for _ in range(steps):
            u = np.fft.irfft2(damping * np.fft.rfft2(u - 0.01 * u**3))
        return u

    u, damping, fast = normal((12, 20)), np.exp(-abs(normal((12, 11)))), tf.jit(diffuse)
    assert_close(fast(u, damping, 3), diffuse(u, damping, 3))
    assert not fast.get_concrete_function(u, damping, 3).host_calls()


def awkward_matrices(rows, columns, dtype):
    limits, plain = np.finfo(dtype), normal((30, rows, columns))
    graded = plain[0] * np.logspace(0, -30, columns)
    special = [0 * plain[0], np.eye(rows, columns), -np.eye(rows, columns)[::-1], np.ones((rows, columns)), graded]
    return np.array([*plain, *special, plain[1] * (limits.max / 64), plain[2] * (limits.tiny * 64)], dtype)


def assert_orthonormal(vectors):
    assert_close(vectors.mT @ vectors, np.broadcast_to(np.eye(vectors.shape[-1]), (vectors.mT @ vectors).shape))


@pytest.mark.parametrize(("rows", "columns", "dtype"), [(3, 3, "float32"), (2, 5, "float64"), (9, 7, "float32")])
def test_small_singular_value_decompositions(rows, columns, dtype):
    x = awkward_matrices(rows, columns, dtype)
    s, u, v = compiled(tf.linalg.svd, x, unknown=(0,))
    for item, matrix in enumerate(x):
        assert_close(s[item], np.linalg.svdvals(matrix))
        assert_close(u[item] * s[item] @ v[item].T, matrix)
    assert_orthonormal(u)
    assert_orthonormal(v)
    assert_close(v[:30], tf.linalg.svd(x[:30])[2].numpy(), slack=1000)  # LAPACK's, with the same signs.


@pytest.mark.parametrize(("size", "dtype"), [(1, "float32"), (4, "float32"), (11, "float64")])
def test_small_eigenproblems_read_the_lower_triangle(size, dtype):
    x = awkward_matrices(size, size, dtype)
    values, vectors = compiled(tf.linalg.eigh, np.where(np.tri(size), x, np.nan))
    for item, matrix in enumerate(np.tril(x) + np.tril(x, -1).mT):
        assert_close(values[item], np.linalg.eigvalsh(matrix))
        assert_close(vectors[item] * values[item] @ vectors[item].T, matrix)
    assert_orthonormal(vectors)
    assert_close(vectors[:30], tf.linalg.eigh(x[:30])[1].numpy(), slack=1000)


def test_a_matrix_that_is_not_finite_gives_nan_and_changes_no_other():
    def both(x):
        return *tf.linalg.svd(x), *tf.linalg.eigh(x)

    x = normal((5, 3, 3))
    spoilt = x.copy()
    spoilt[1, 2, 0], spoilt[3, 1, 1] = np.nan, -np.inf
    for got, eager, clean in zip(compiled(both, spoilt), both(spoilt), compiled(both, x)):
        assert np.isnan(got[1::2]).all() and np.isnan(eager.numpy()[1::2]).all()
        np.testing.assert_array_equal(got[::2], clean[::2])


@pytest.mark.parametrize(
    ("batch", "size", "columns", "unknown"),
    [((), 97, 1, ()), ((2,), 144, 37, ()), ((), 50, 3, (0, 1)), ((), 0, 2, (0, 1))],
)
def test_large_factorisations(batch, size, columns, unknown):
    def everything(x, definite, b):
        solutions = [tf.linalg.triangular_solve(definite, b, lower, adjoint=not lower) for lower in (True, False)]
        upper = tf.linalg.triangular_solve(definite, b, lower=False)
        return *tf.linalg.lu(x), tf.linalg.cholesky(definite), *solutions, upper

    x, b = normal((*batch, size, size)), normal((*batch, size, columns))
    definite = x @ x.mT + size * np.eye(size)
    factors, order, root, *solutions = compiled(everything, x, definite, b, unknown=unknown)
    lower = np.tril(factors, -1) + np.eye(size)
    assert (abs(lower) <= 1).all()
    np.testing.assert_allclose(lower @ np.triu(factors), np.take_along_axis(x, order[..., None], -2), atol=1e-12)
    np.testing.assert_allclose(root, np.linalg.cholesky(definite), atol=1e-12)
    for triangle, solution in zip((np.tril, np.tril, np.triu), solutions):
        np.testing.assert_allclose(triangle(definite) @ solution, b, atol=1e-12)


def test_a_large_factorisation_reads_one_triangle_and_fails_alone():
    x = np.where(np.tri(70), np.stack([np.eye(70) * 4 + 0.01] * 2), np.nan)
    x[1, 60, 60] = -1
    root, solution = compiled(lambda x: (tf.linalg.cholesky(x), tf.linalg.triangular_solve(x, tf.ones_like(x))), x)
    assert_close(root[0], np.linalg.cholesky(np.eye(70) * 4 + 0.01))
    assert np.isnan(root[1]).all() and np.isfinite(solution).all()


@pytest.mark.parametrize(("batch", "size", "columns"), [((), 300, 1), ((19,), 40, 1), ((2,), 1, 3), ((), 40, 35)])
def test_tridiagonal_solves_pivot(batch, size, columns):
    diagonals, b = normal((*batch, 3, size)), normal((*batch, size, columns))
    diagonals[..., 1, :-1:3] = 0
    diagonals[..., 0, -1] = diagonals[..., 2, 0] = np.nan
    got = compiled(tf.linalg.tridiagonal_solve, diagonals, b, unknown=(len(batch),) * (size == 300))
    eager = tf.linalg.tridiagonal_solve(diagonals, b).numpy()
    for item in np.ndindex(batch):
        upper, main, lower = np.nan_to_num(diagonals[item])
        wanted = scipy.linalg.solve_banded((1, 1), [np.roll(upper, 1), main, np.roll(lower, -1)], b[item])
        assert_close(got[item], wanted, slack=1e5)
        assert_close(eager[item], wanted, slack=1e5)


def test_solvers_run_inside_a_loop_over_rows():
    def each(matrices):
        def one(x):
            solved = tf.linalg.tridiagonal_solve(x[:3] + [[0.0], [9.0], [0.0]], x[3])
            return tf.linalg.eigvalsh(x) + solved + tf.signal.irfft(tf.signal.rfft(x[0]) ** 2) + tf.linalg.lu(x)[0][3]

        return tf.map_fn(one, matrices)

    x = normal((200, 4, 4))
    assert_close(compiled(each, x)[::40], each(tf.constant(x[::40])).numpy())


def test_a_long_eager_solve_has_a_gradient():
    diagonals, b = normal((3, 200)) + np.array([[0], [5], [0]]), normal(200)
    matrix = np.diag(diagonals[0, :-1], 1) + np.diag(diagonals[1]) + np.diag(diagonals[2, 1:], -1)
    with tf.GradientTape() as tape:
        tape.watch(side := tf.constant(b))
        solution = tf.linalg.tridiagonal_solve(diagonals, side)
    assert_close(solution.numpy(), np.linalg.solve(matrix, b))
    assert_close(tape.gradient(solution, side).numpy(), np.linalg.solve(matrix.T, np.ones(200)))


@pytest.mark.parametrize("unit", [0, 1j])
def test_the_gradient_of_a_large_cholesky_factor(unit):
    x, change, weights = normal((3, 257, 257)) + unit * normal((3, 257, 257))
    definite, change = x @ x.T.conj() + 257 * np.eye(257), change + change.T.conj()
    ahead, behind = (np.sum(np.linalg.cholesky(definite + step * change) * weights).real for step in (1e-4, -1e-4))
    slope = tf.grad(lambda a: tf.math.real(tf.reduce_sum(tf.linalg.cholesky(a) * weights)))(definite)
    assert np.sum(slope * change) == pytest.approx((ahead - behind) / 2e-4, rel=1e-6)
