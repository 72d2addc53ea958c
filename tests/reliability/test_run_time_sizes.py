"""Random chains of ops whose sizes, steps and bounds arrive as tensors, against eager mode, between guard pages.

Their axes are long enough for vectors, or of size 1. AUTOGRAPH_TEST_CHAINS sets how many there are.
"""

import os
import random

import numpy as np
import pytest
from isolation import isolated

import autograph as tf

SHAPES = [[[1, 17, 64, 333]], [[1, 3, 40, 200], [1, 1, 3, 19, 130]], [[1, 2, 17], [1, 3, 33], [1, 4, 18]]]
DTYPES = [tf.uint8, tf.int16, tf.int32, tf.int64, tf.float64]  # In these, the order of a sum does not matter.
CHAINS_A_PROCESS = 25


def some_axis(choose, x):
    return choose(range(len(x.shape)))


def some_key(choose, x, k):
    parts = [slice(None), slice(k), slice(k, None), slice(-k, None), slice(None, None, k), slice(None, None, -k)]
    return (choose(parts), *[choose([*parts, 0, -1, slice(None, None, 2)]) for _ in x.shape[1:]])


def sliced(choose, x, k):
    return x[some_key(choose, x, k)]


def updated(choose, x, k):
    key = some_key(choose, x, k)
    counted = tf.reshape(tf.cast(tf.range(tf.size(x[key])), x.dtype), tf.shape(x[key]))
    return choose([x.at[key].set, x.at[key].add])(choose([counted, x[key][::-1] + 1]))


def gathered(choose, x, k):
    axis, dtype = some_axis(choose, x), choose([tf.int32, tf.int64])
    return tf.gather(x, tf.range(0, tf.shape(x, dtype)[axis], tf.cast(k, dtype), dtype=dtype), axis=axis)


def split(choose, x, k):
    return tf.reshape(tf.pad(tf.reshape(x, [-1]), [[0, -tf.size(x) % k]]), choose([[-1, k], [k, -1]]))


def widened(choose, x, k):
    return tf.reshape(x, [-1, 1]) + tf.cast(tf.range(k), x.dtype)


def transposed(choose, x, k):
    return tf.transpose(x)


def reduced(choose, x, k):
    return choose([tf.reduce_sum, lambda *a, **b: x - tf.reduce_sum(*a, **b)])(x, some_axis(choose, x), keepdims=True)


def accumulated(choose, x, k):
    return tf.cumsum(x % 5, some_axis(choose, x), reverse=choose([False, True]))


def ordered(choose, x, k):
    return tf.sort(x, some_axis(choose, x))


def segmented(choose, x, k):
    return tf.math.unsorted_segment_sum(x, tf.range(tf.shape(x)[0]) % k, k)


def multiplied(choose, x, k):
    rows, depth = tf.cast(x % 5, tf.float64)[..., None, :], tf.shape(x)[-1]
    return (rows @ tf.reshape(tf.cast(tf.range(depth * k) % 3, tf.float64), [depth, k]))[..., 0, :]


def looped(choose, x, k):
    def iteration(count, y):
        return count + 1, tf.cond(count % 2 == 0, lambda: tf.roll(y, count, 0), lambda: y[::-1] + y) % 7

    return tf.while_loop(lambda count, y: count < k, iteration, (0, x))[1]


STEPS = [sliced, updated, gathered, split, widened, transposed, reduced, accumulated, ordered, segmented]
STEPS += [updated, multiplied, looped]


def outcome(function, *arguments):
    try:
        result = function(*arguments).numpy()
    except tf.errors.InvalidArgumentError:
        return "refused"
    return result.shape, result.tolist()


def check_chain(seed):
    def chain(x, *counts):
        choose = random.Random(seed).choice
        for _ in range(choose([1, 2, 3, 4])):
            x = choose(STEPS)(choose, x, tf.cast(choose(counts), tf.int32))
        return x + 1

    choose = random.Random(f"arguments {seed}").choice
    shape, count_dtype = [choose(sizes) for sizes in choose(SHAPES)], choose([tf.uint8, tf.int32, tf.int64])
    x = tf.constant(np.random.default_rng(seed).integers(0, 7, shape), choose(DTYPES))
    declared = tf.TensorSpec([choose([size, size, None]) for size in shape], x.dtype)
    compiled = tf.function(chain, [declared, *[tf.TensorSpec([], count_dtype)] * 2])
    for least in (0, 1, 1):
        counts = [tf.constant(choose([least, 1, 2, 3, 17]), count_dtype) for _ in range(2)]
        assert outcome(compiled, x, *counts) == outcome(chain, x, *counts), f"seed {seed}"


@pytest.mark.parametrize("first", range(0, int(os.environ.get("AUTOGRAPH_TEST_CHAINS", 25)), CHAINS_A_PROCESS))
@isolated(AUTOGRAPH_DEBUG_MEMORY="1")
def test_machine_code_agrees_with_eager_mode(first):
    for seed in range(first, first + CHAINS_A_PROCESS):
        check_chain(seed)
