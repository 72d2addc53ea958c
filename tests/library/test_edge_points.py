"""Values and gradients of composed ops where a careless formula would overflow, or pick the wrong side of a kink."""

import numpy as np
import pytest
from scipy import special

import autograph as tf

INF = float("inf")


def pooled(size):
    return lambda x: tf.nn.max_pool1d(x[None, :, None], size, size, "VALID")


GRADIENTS = {
    "relu": (tf.nn.relu, [-1, 0, 1], [0, 0, 1]),
    "relu6": (tf.nn.relu6, [0, 3, 6], [0, 1, 0]),
    "leaky_relu": (tf.nn.leaky_relu, [-1, 0, 1], [0.2, 0.2, 1]),
    "elu": (tf.nn.elu, [-200, 0, 200], [0, 1, 1]),
    "softplus": (tf.nn.softplus, [-200, 0, 200], [0, 0.5, 1]),
    "log_sigmoid": (tf.math.log_sigmoid, [-200, 0, 200], [1, 0.5, 0]),
    "sigmoid loss": (lambda x: tf.nn.sigmoid_cross_entropy_with_logits([1, 1, 1], x), [-200, 0, 200], [-1, -0.5, 0]),
    "masked softmax loss": (
        lambda x: tf.nn.softmax_cross_entropy_with_logits([1, 0, 0], x),
        [0, 0, -INF],
        [-0.5, 0.5, 0],
    ),
    "logsumexp": (tf.reduce_logsumexp, [200, 200, -INF], [0.5, 0.5, 0]),
    "clip": (lambda x: tf.clip_by_value(x, 0, 1), [-1, 0, 1, 2], [0, 1, 1, 0]),
    "norm": (tf.norm, [0, 0], [0, 0]),
    "norm of order 3": (lambda x: tf.norm(x, 3), [0, 0], [0, 0]),
    "std": (tf.math.reduce_std, [2, 2], [0, 0]),
    "clip_by_norm": (lambda x: tf.clip_by_norm(x, 1.0), [0, 0], [1, 1]),
    "clip_by_global_norm": (lambda x: tf.clip_by_global_norm([x], 1.0)[0][0], [0, 0], [1, 1]),
    "divide_no_nan": (lambda x: tf.math.divide_no_nan(1.0, x), [0, 2], [0, -0.25]),
    "multiply_no_nan": (lambda x: tf.math.multiply_no_nan([INF, 3], x), [0, 0], [0, 3]),
    "xlogy": (lambda x: tf.math.xlogy(x, x), [0, 1], [0, 1]),
    "xlogy in x": (lambda x: tf.math.xlogy(x, [0.5, 0.0, -1.0, INF]), [0, 0, 0, 0], [np.log(0.5), 0, 0, 0]),
    "xlog1py in x": (lambda x: tf.math.xlog1py(x, [2.0, -1.0]), [0, 0], [np.log(3), 0]),
    "clip_by_norm with no limit": (lambda x: tf.clip_by_norm(x, INF), [3, 4], [1, 1]),
    "nextafter": (lambda x: tf.math.nextafter(x, [[0.0], [2.0]]), [0, 1], [2, 2]),
    "nextafter in its target": (lambda x: tf.math.nextafter(1.0, x), [0, 1, 2], [0, 0, 0]),
    "erfinv": (tf.math.erfinv, [0], [np.sqrt(np.pi) / 2]),
    "digamma": (tf.math.digamma, [-0.5, 0.5, 1], special.polygamma(1, [0.5, 0.5, 1]) + [4, 0, 0]),
    "small max_pool": (pooled(3), [1, 5, 5], [0, 1, 0]),
    "large max_pool": (pooled(10), [1] + [5] * 9, [0, 1] + [0] * 8),
    "segment_max": (lambda x: tf.math.unsorted_segment_max(x, [0, 0, 1, -1], 2), [1, 2, 3, 4], [0, 1, 1, 0]),
    "segment_min": (lambda x: tf.math.unsorted_segment_min(x, [0, 0, 1, -1], 2), [1, 2, 3, 4], [1, 0, 1, 0]),
}


@pytest.mark.parametrize("name", GRADIENTS)
def test_gradient_at_edge_points(name, backend):
    function, points, expected = GRADIENTS[name]

    @tf.function
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        return y, tape.gradient(y, x)

    value, slope = gradient(tf.constant(points, tf.float32))
    assert np.isfinite(value).all()
    np.testing.assert_allclose(slope, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_special_functions_keep_their_digits_to_the_ends_of_their_ranges(dtype):
    epsilon, tiny = np.finfo(dtype).eps, np.finfo(dtype).tiny
    ends = np.geomspace(epsilon, 1, 50)
    for function, oracle, points in [
        (tf.math.erfinv, special.erfinv, [*(1 - ends), *-ends, 1e-30, 1, 2]),
        (tf.math.ndtri, special.ndtri, [*np.geomspace(tiny, 0.4, 50), *(1 - ends), 1]),
        (tf.math.digamma, special.digamma, [*np.geomspace(1e-20, 1e20, 50), -0.25, -100.25, -3, 0]),
    ]:
        points = np.array(points, dtype)
        np.testing.assert_allclose(function(points), oracle(points.astype("float64")), rtol=30 * epsilon)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_nextafter_crosses_zero_and_the_ends_of_each_range_as_in_c(dtype, backend):
    limits = np.finfo(dtype)
    sizes = np.array([0, limits.smallest_subnormal, limits.tiny, 1, 1.5, limits.max, INF, np.nan], dtype)
    points = np.concatenate([sizes, -sizes])
    with np.errstate(all="ignore"):
        expected = np.nextafter(points[:, None], points)
    for result in every_way(tf.math.nextafter, points[:, None], points):
        np.testing.assert_array_equal(result.numpy(), expected, strict=True)
        np.testing.assert_array_equal(np.signbit(result.numpy()[expected == 0]), np.signbit(expected[expected == 0]))


def test_float16_is_averaged_without_overflow():
    assert tf.reduce_mean(tf.fill([5000], tf.constant(100, tf.float16))).numpy() == 100


def test_clipping_keeps_none_and_sparse_gradients():
    rows = tf.IndexedSlices(tf.constant([[3.0]]), tf.constant([1]), tf.constant([2, 1]))
    (nothing, sparse, dense), norm = tf.clip_by_global_norm([None, rows, tf.constant(4.0)], 2.5)
    assert (nothing, sparse.values.numpy().tolist(), dense.numpy(), norm.numpy()) == (None, [[1.5]], 2, 5)


def every_way(function, *arguments):
    """What a function gives eagerly, and compiled for known and for unknown sizes."""
    specs = [tf.TensorSpec([None] * x.ndim, x.dtype) for x in arguments]
    return [each(*arguments) for each in (function, tf.function(function), tf.function(function, specs))]


@pytest.mark.parametrize(("old", "new", "wanted"), [([0, 3, 4], [0, -1], [0, 12]), ([6, 0], [-1, 0, 2], [3, 0, 2])])
def test_reshaping_an_empty_tensor_leaves_out_the_sizes_of_zero(backend, old, new, wanted):
    results = every_way(lambda x: tf.reshape(x, new), tf.zeros(old))
    results += every_way(
        lambda x, shape: tf.reshape(x, tf.ensure_shape(shape, len(new))), tf.zeros(old), tf.constant(new)
    )
    assert [result.shape for result in results] == [wanted] * 6
    with pytest.raises(tf.errors.InvalidArgumentError, match="cannot be reshaped"):
        tf.function(lambda x: tf.reshape(x, new), [tf.TensorSpec([None])])(tf.zeros([2]))


def test_an_empty_batch_can_be_flattened(backend):
    results = every_way(lambda x: tf.reshape(x, [tf.shape(x)[0], -1]), tf.zeros([0, 3, 4]))
    assert [result.shape for result in results] == [[0, 12]] * 3


def test_there_may_be_no_segments_if_every_row_is_dropped(backend):
    for ids in (tf.constant([-1, -1]), tf.zeros([0], tf.int32)):
        rows = tf.ones([len(ids), 3])
        results = every_way(tf.math.unsorted_segment_mean, rows, ids, tf.constant(0))
        results.append(tf.math.unsorted_segment_sum(rows, ids, 0))
        assert [result.shape for result in results] == [[0, 3]] * 4
    with pytest.raises(tf.errors.InvalidArgumentError, match="0 segments are too few"):
        tf.math.unsorted_segment_sum([1.0], [0], 0)


@pytest.mark.parametrize("name", ["fft", "ifft", "irfft", "fft2d", "ifft2d", "irfft2d"])
def test_a_fourier_transform_takes_a_list_of_floats(name):
    values = [[1.0, 2.0, 4.0], [3.0, 0.0, 5.0]]
    wanted = getattr(np.fft, name.removesuffix("d"))(values)
    np.testing.assert_allclose(getattr(tf.signal, name)(values), wanted, atol=1e-5)
