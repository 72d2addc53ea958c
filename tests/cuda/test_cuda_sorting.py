"""The sorts behind `np.sort` and `np.argsort`, on the GPU."""

import numpy as np
import pytest

import autograph as tf
from autograph.runtime import ops
from autograph.tracing.dispatch import apply


@pytest.mark.parametrize("shapes", [[(40, 5)], [(3, 40), (2, 700)]], ids=["network", "open"])
def test_sorts_are_numpys(gpu, shapes):
    spec = tf.TensorSpec(shapes[0] if len(shapes) == 1 else [None, None], tf.float64)
    function = tf.function(lambda x: (apply(ops.sort, x), apply(ops.unstable_argsort, x)), input_signature=[spec])
    for shape in shapes:
        distinct = np.random.default_rng(0).normal(size=shape)
        for x in distinct, np.round(distinct):
            with tf.device("GPU:0"):
                ordered, order = function(tf.constant(x))
            np.testing.assert_array_equal(ordered, np.sort(x))
            np.testing.assert_array_equal(order, np.argsort(x))
