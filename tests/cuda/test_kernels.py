"""Each form of kernel, against NumPy."""

import numpy as np
import pytest

import autograph as tf
from autograph.runtime.cuda import driver, plan, products, routines

rng = np.random.default_rng(0)


def whole(*shape, dtype=np.float32):
    """Small whole numbers, whose sums are exact in any order."""
    return rng.integers(-3, 4, shape).astype(dtype)


@pytest.fixture(autouse=True)
def as_if_large(monkeypatch):
    monkeypatch.setattr(plan, "small_work", 30)


def check(function, arguments, expected, construct="", unknown=False):
    specs = [tf.TensorSpec([None] * x.ndim if unknown else x.shape, x.dtype) for x in arguments]
    concrete = tf.function(function).get_concrete_function(*specs)
    assert construct in concrete.compiler_ir("cuda").partition('extern "C"')[2]
    for got, wanted in zip(tf.nest.flatten(concrete(*arguments)), tf.nest.flatten(expected), strict=True):
        np.testing.assert_array_equal(got.numpy(), wanted)


def test_a_chain_of_maps_is_one_launch(gpu, calls):
    x = whole(100, 70)
    check(lambda x: tf.maximum(x * 2 + x[0], 1) - tf.abs(x), [x], np.maximum(x * 2 + x[0], 1) - abs(x))
    assert calls["launch"] == 1


@pytest.mark.parametrize(
    ("shape", "axis", "construct"),
    [
        ((300_001,), None, "block_reduce"),
        ((2050, 70), 1, "__launch_bounds__(32)"),
        ((3, 999), 1, "block_reduce"),
        ((99, 2050), 0, ""),
        ((61, 301), 0, "block_reduce<256, 8>"),
        ((35, 8201), 0, "block_reduce<256, 32>"),
    ],
    ids=["blocks", "a_warp_a_row", "a_block_a_row", "a_thread_a_column", "8_columns_a_block", "32_columns_a_block"],
)
def test_reductions(gpu, shape, axis, construct):
    x = whole(*shape)
    check(lambda x: (tf.reduce_sum(x, axis), tf.reduce_max(x, axis)), [x], (x.sum(axis), x.max(axis)), construct)


def test_a_vector_times_a_matrix_reads_along_the_rows(gpu):
    x, w = whole(1, 60), whole(60, 2051)
    check(lambda x, w: tf.abs(x @ w), [x, w], abs(x @ w), "block_reduce<256, 8>")


def test_a_total_over_a_few_long_rows_is_shared_among_blocks(gpu):
    x, w = whole(2, 5000), whole(5000)
    check(lambda x, w: tf.reduce_sum(x * w), [x, w], np.sum(x * w), "gridDim.x * 256")


@pytest.mark.parametrize("unknown_rows", [False, True])
def test_rolls_pads_and_joins_of_views_are_not_stored(gpu, unknown_rows, calls):
    def stencil(xp, x, join):
        rolled = xp.roll(x, 1, 1) + 2 * xp.roll(x, -3, 1) + xp.pad(x[:, 2:-1], [[0, 0], [1, 2]], constant_values=5)
        return rolled - join([x[:, :1], x[:, 5:9], x[:, 5:][:, ::-1]], 1)

    x, specs = whole(50, 40), [tf.TensorSpec([None if unknown_rows else 50, 40])]
    result = tf.function(lambda x: stencil(tf, x, tf.concat), input_signature=specs)(x)
    assert calls["launch"] == 1
    np.testing.assert_array_equal(result, stencil(np, x, np.concatenate))


def test_many_totals_in_one_kernel_fit_its_shared_memory(gpu, monkeypatch):
    monkeypatch.setattr(plan, "small_work", 1 << 18)
    parts = [whole(64 + extra, dtype=np.float64) for extra in range(200)]  # With 256 bytes each, they would not.
    check(lambda *parts: tf.add_n([tf.reduce_sum(x) for x in parts]), parts, sum(map(np.sum, parts)), "block_reduce")


def test_extremes_keep_nan_and_signed_zero(gpu):
    x = np.zeros((3, 300), np.float32)
    x[0, 77], x[1, 200] = np.nan, -0.0
    least, most = tf.function(lambda x: (tf.reduce_min(x, 1), tf.reduce_max(x, 1)))(x)
    assert [str(float(y)) for y in [*least.numpy(), *most.numpy()]] == ["nan", "-0.0", "0.0", "nan", "0.0", "0.0"]


@pytest.mark.parametrize("shape", [(1,), (3, 257), (1000,)])
def test_scans(gpu, shape):
    x, signs = whole(*shape), rng.choice([-1, 1], shape)

    def function(x, signs):
        return tf.cumsum(x, -1), tf.math.cumprod(signs, -1), tf.where(x > 0)

    check(function, [x, signs], (x.cumsum(-1), signs.cumprod(-1), np.argwhere(x > 0)), "block_scan", unknown=True)


def test_a_scan_down_the_columns_has_a_thread_for_each(gpu):
    x = whole(9, 700)
    check(lambda x: tf.cumsum(x), [x], x.cumsum(0), "gridDim.x")


@pytest.mark.parametrize(
    ("name", "combine", "dtype", "construct"),
    [
        ("add", np.add.at, np.float32, "atomic_add"),
        ("add", np.add.at, np.int64, "atomic_add"),
        ("add", np.add.at, np.int8, ""),
        ("max", np.maximum.at, np.float64, "atomic_combine"),
        ("update", np.ndarray.__setitem__, np.float16, "atomic_combine"),
    ],
)
def test_scatters_with_repeated_indices(gpu, name, combine, dtype, construct):
    x, indices, updates = whole(40, 5, dtype=dtype), rng.integers(0, 30, 600), whole(600, 5, dtype=dtype)
    combine(expected := x.copy(), indices, updates)

    def function(x, indices, updates):
        return getattr(tf, f"tensor_scatter_nd_{name}")(x, indices[:, None], updates), tf.gather(x, indices)

    check(function, [x, indices, updates], (expected, x[indices]), construct)


@pytest.mark.parametrize("library", [False, True], ids=["tiles", "cublas"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_products_in_every_layout(gpu, library, dtype, calls, monkeypatch):
    monkeypatch.setattr(products, "least_for_cublas", 1 if library else 1 << 60)
    a, b, c = whole(2, 3, 67, 19, dtype=dtype), whole(19, 70, dtype=dtype), whole(2, 3, 70, 67, dtype=dtype)

    def function(a, b, c):
        flipped = tf.matmul(a, c, transpose_a=True, transpose_b=True)
        return tf.nn.relu(a @ b + b[0]), flipped, c[1, 2, 3:, 5:24] @ b[:, 2:], a[0, 0, ::-1] @ b[:, ::2]

    expected = np.maximum(a @ b + b[0], 0), a.mT @ c.mT, c[1, 2, 3:, 5:24] @ b[:, 2:], a[0, 0, ::-1] @ b[:, ::2]
    check(function, [a, b, c], expected, "left[k]")
    assert calls["multiply"] == 3 * library  # cuBLAS cannot take the strides of the last.


def test_each_product_of_a_batched_chain_is_tiled(gpu, calls, monkeypatch):
    monkeypatch.setattr(products, "least_for_cublas", 1)
    x = whole(9, 20, 20)
    check(lambda x: tf.abs(x @ x) @ x, [x], abs(x @ x) @ x)
    assert calls["multiply"] == 2


@pytest.mark.parametrize(("rows", "construct"), [(40, "sums[1][1]"), (300, "sums[2][2]"), (520, "sums[4][4]")])
def test_tiles_are_as_large_as_still_fills_a_gpu(gpu, rows, construct):
    a, b = whole(rows, 7), whole(7, 1900)
    check(lambda a, b: a @ b, [a, b], a @ b, construct)


def test_a_deep_product_of_few_tiles_goes_to_cublas(gpu, calls):
    a, b = whole(8, 4000), whole(4000, 8)
    check(lambda a, b: a @ b, [a, b], a @ b)
    assert (calls["multiply"], calls["launch"]) == (1, 0)  # And with no epilogue, it writes the result itself.


def test_cublas_waits_for_a_test_or_an_index_that_only_the_gpu_has(gpu, calls, monkeypatch):
    def function(x, stack):
        if tf.reduce_max(x) > 0:
            x = x @ x
        return x @ stack[tf.argmax(stack[:, 0, 0])]

    monkeypatch.setattr(products, "least_for_cublas", 1)
    x, stack = whole(20, 20), whole(30, 20, 20)
    check(function, [x, stack], x @ x @ stack[stack[:, 0, 0].argmax()])
    assert calls["multiply"] == 2


def test_cublas_changes_no_variable_after_a_failure(gpu, calls, monkeypatch):
    v = tf.Variable(tf.zeros([20, 20]))

    @tf.function
    def function(x):
        tf.debugging.assert_positive(x)
        v.assign(x @ x)

    monkeypatch.setattr(products, "least_for_cublas", 1)
    with pytest.raises(tf.errors.InvalidArgumentError):
        function(-tf.ones([20, 20]))
    assert calls["multiply"] == 1 and not v.numpy().any()
    function(tf.ones([20, 20]))
    assert set(v.numpy().flat) == {20}


def refuse(*arguments):
    raise RuntimeError("STATUS_NOT_SUPPORTED")


def test_what_cublas_or_cusolver_refuses_is_done_without_it(gpu, monkeypatch):
    monkeypatch.setattr(products, "least_for_cublas", 1)
    monkeypatch.setattr(driver.Driver, "multiply", refuse)
    monkeypatch.setattr(driver.cupy.linalg, "cholesky", refuse)
    x = whole(70, 70)
    with pytest.warns(RuntimeWarning, match="cuBLAS failed.*NOT_SUPPORTED"):
        check(lambda x: x @ x, [x], x @ x)
    check(tf.linalg.cholesky, [4 * np.eye(70)], 2 * np.eye(70))


def test_random_numbers_are_the_cpus(gpu):
    def draw(seed):
        return tf.random.stateless_uniform([500], seed), tf.random.stateless_uniform([9], seed, 0, 1000, tf.int32)

    check(draw, [np.array([1, 2])], [x.numpy() for x in draw(tf.constant([1, 2], tf.int64))])


def test_what_c_leaves_undefined_has_the_documented_value(gpu):
    def function(x, n):
        return (
            tf.cast(x, tf.int32),
            tf.cast(x, tf.uint64),
            n // (n * 0 - 1),
            tf.bitwise.left_shift(n, n),
            n * n,
            x * 0.5,
        )

    x = np.array([np.nan, np.inf, -np.inf, 3e9, -0.9, 1e-40] * 3, np.float32)
    n = np.array([-(2**31), 2**31 - 1, 33, -1, 5] * 3, np.int32)
    check(function, [x, n], [y.numpy() for y in function(tf.constant(x), tf.constant(n))])


def test_rows_too_long_for_shared_memory_use_a_workspace(gpu):
    x = rng.standard_normal((3, 9000)).astype(np.float32)
    np.testing.assert_allclose(tf.function(tf.nn.softmax)(x), tf.nn.softmax(x), rtol=1e-5)


@pytest.mark.parametrize("name", ["cholesky", "det", "eigvalsh", "inv", "qr", "slogdet", "svd", "sort"])
def test_cupys_routines_keep_their_operands_on_the_gpu(gpu, name, monkeypatch):
    x = rng.standard_normal((70, 70))
    x = x @ x.T / 70 + np.eye(70)
    function = getattr(tf.linalg, name, lambda x: tf.argsort(tf.round(tf.reshape(x, [-1]) * 9), direction="DESCENDING"))
    attempts, attempt = [], routines.attempt
    monkeypatch.setattr(routines, "attempt", lambda *given: attempts.append(attempt(*given)) or attempts[-1])
    for got, wanted in zip(tf.nest.flatten(tf.function(lambda x: function(x))(x)), tf.nest.flatten(function(x))):
        np.testing.assert_allclose(abs(got.numpy()), abs(wanted.numpy()), atol=1e-7)  # A factor's signs are free.
    assert attempts and None not in attempts


def test_a_matrix_that_cupy_cannot_factorise_means_what_it_does_on_the_cpu(gpu):
    assert np.isnan(tf.function(tf.linalg.cholesky)(-np.eye(70)).numpy()).all()
    with pytest.raises(tf.errors.InvalidArgumentError, match="not invertible"):
        tf.function(tf.linalg.inv)(np.zeros((70, 70)))
