"""The two sorts behind `np.sort` and `np.argsort`, at the lengths where machine code changes its method."""

import numpy as np
import pytest

import autograph as tf
from autograph.runtime import ops
from autograph.runtime.lower.rules.ordering import _comparators
from autograph.tracing.dispatch import apply


def both_sorts(x):
    return apply(ops.sort, x), apply(ops.unstable_argsort, x)


def samples(shape, dtype):
    """Rows without ties, and rows with ties, both zeros and NaN."""
    random = np.random.default_rng(0)
    distinct = random.permutation(int(np.prod(shape))).reshape(shape)
    choices = [-0.0, 0.0, 1.0, -2.0, np.inf, np.nan] if np.dtype(dtype).kind == "f" else [0, 1, 5]
    return distinct.astype(dtype), random.choice(choices, shape).astype(dtype)


def check(function, x):
    ordered, order = function(tf.constant(x))
    np.testing.assert_array_equal(ordered, np.sort(x))
    np.testing.assert_array_equal(order, np.argsort(x))


@pytest.mark.parametrize(
    "shape, dtype", [((9,), "float64"), ((40, 5), "float16"), ((2, 12), "int8"), ((30,), "float32"), ((2000,), "int64")]
)
def test_sorts_of_a_fixed_shape_are_numpys(shape, dtype):
    function = tf.function(both_sorts)
    for x in samples(shape, dtype):
        check(function, x)


def test_sorts_of_an_open_shape_are_numpys():
    function = tf.function(both_sorts, input_signature=[tf.TensorSpec([None, None], tf.float64)])
    for shape in (0, 3), (3, 0), (1, 1), (3, 40), (2, 200), (2, 700):
        for x in samples(shape, "float64"):
            check(function, x)


@pytest.mark.parametrize("length", range(26))
def test_a_network_sorts_rows_of_zeros_and_ones(length):
    """A network that sorts all such rows sorts anything. Those of more than 14 are a sample."""
    patterns = np.arange(2**length) if length <= 14 else np.random.default_rng(0).integers(2**length, size=2**14)
    columns = [patterns >> position & 1 for position in range(length)]
    for low, high in _comparators(length):
        columns[low], columns[high] = columns[low] & columns[high], columns[low] | columns[high]
    assert (np.diff(columns, axis=0) >= 0).all()


def test_the_gradient_of_a_sort_goes_back_to_where_each_element_was():
    x, weights = tf.constant([[3.0, 1.0, 2.0], [0.0, 5.0, -1.0]]), tf.constant([10.0, 20.0, 30.0])
    with tf.GradientTape() as tape:
        tape.watch(x)
        total = tf.reduce_sum(apply(ops.sort, x) * weights)
    assert tape.gradient(total, x).numpy().tolist() == [[30, 10, 20], [20, 30, 10]]
