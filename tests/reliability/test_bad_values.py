"""Indices, sizes and divisors that arrive at run time. Guard pages turn any stray access into a crash."""

import itertools

import numpy as np
import pytest
from isolation import in_threads, isolated

import autograph as tf

LEAST, MOST = -(2**63), 2**63 - 1
EDGES = [LEAST, LEAST + 1, -(2**32), -41, -40, -2, -1, 0, 1, 2, 39, 40, 41, 2**40, 2**62, MOST - 1, MOST]
STAGING_ERRORS = (tf.errors.InvalidArgumentError, MemoryError, ValueError)


def many(i):
    return tf.concat([tf.zeros([39], tf.int64), [i]], 0)


def stored(x, i):
    return tf.TensorArray(x.dtype, 40, element_shape=[3]).unstack(x).write(tf.cast(i, tf.int32), x[0]).stack()


INDEXING = [
    lambda x, i: x[i],
    lambda x, i: x[i:],
    lambda x, i: x[:i],
    lambda x, i: x[::i],
    lambda x, i: x[i::-1],
    lambda x, i: x[-i:i:i],
    lambda x, i: tf.gather(x, many(i)),
    lambda x, i: tf.gather(x, many(i)[:, None], batch_dims=1),
    lambda x, i: tf.gather_nd(x, tf.stack([many(i), many(i)], 1)),
    lambda x, i: tf.slice(x, [i, 0], [2, 3]),
    lambda x, i: tf.slice(x, [1, 0], [i, 3]),
    lambda x, i: tf.tensor_scatter_nd_update(x, [[i]], x[:1]),
    lambda x, i: tf.tensor_scatter_nd_add(x, many(i)[:, None], x),
    lambda x, i: tf.math.unsorted_segment_sum(x, many(i), 40),
    lambda x, i: tf.math.segment_sum(x, many(i)),
    lambda x, i: tf.one_hot(many(i), 40),
    lambda x, i: tf.roll(x, i, 0),
    lambda x, i: tf.math.top_k(x[:, 0], i).values,
    lambda x, i: tf.nn.sparse_softmax_cross_entropy_with_logits(many(i), x),
    lambda x, i: many(tf.constant(LEAST, tf.int64)) // many(i)[::-1][0],
    lambda x, i: (many(i) + LEAST) % (many(i + 1) - 1),
    lambda x, i: many(i) ** many(i),
    stored,
]
SIZES = [
    lambda x, i: tf.fill([i], 1.0),
    lambda x, i: tf.zeros([i, i]),
    lambda x, i: tf.reshape(x, [i, -1]),
    lambda x, i: tf.reshape(x[:0], [0, i, i]),
    lambda x, i: tf.broadcast_to(x[0], [i, 3]),
    lambda x, i: tf.tile(x, [i, 1]),
    lambda x, i: tf.tile(x, [i, i]),
    lambda x, i: tf.repeat(x, i, axis=0),
    lambda x, i: tf.repeat(x[:4], [i, i, i, i], axis=0),
    lambda x, i: tf.pad(x, [[i, i], [0, 0]]),
    lambda x, i: tf.range(i),
    lambda x, i: tf.range(-i, i, 3),
    lambda x, i: tf.eye(i),
    lambda x, i: tf.linspace(0.0, 1.0, i),
    lambda x, i: tf.math.unsorted_segment_sum(x, many(i * 0), i),
    lambda x, i: tf.one_hot([0, 1], i),
    lambda x, i: tf.sequence_mask([1, 2], i),
    lambda x, i: tf.concat(tf.split(x, [i, -1]), 0),
    lambda x, i: tf.random.stateless_uniform([i], [1, 2]),
    lambda x, i: tf.reduce_sum(tf.zeros([i * 0, i, i]), 0),
    lambda x, i: tf.reduce_sum(tf.zeros([0, i, i]), 0),
    lambda x, i: tf.zeros([i, i * 0]) @ tf.zeros([i * 0, i]),
]


def outcome(function, *arguments):
    try:
        return function(*arguments).numpy()
    except STAGING_ERRORS as error:
        return error


def agree_on_every_edge(subjects, *arguments):
    """Machine code gives what eager mode gives, or fails where it fails and names a line of this file."""
    wrong = []
    for subject in subjects:
        function = tf.function(subject)
        for edge in EDGES:
            expected, got = (outcome(each, *arguments, tf.constant(edge, tf.int64)) for each in (subject, function))
            if isinstance(got, Exception):
                right = isinstance(expected, Exception) and __file__ in str(got)
            else:
                right = np.shape(expected) == got.shape and (not got.size or np.allclose(got, expected, atol=1e-5))
            if not right:
                wrong.append(f"line {subject.__code__.co_firstlineno}, {edge}: {got!r:.150} for {expected!r:.150}")
    assert not wrong, "\n".join(wrong)


@isolated(AUTOGRAPH_DEBUG_MEMORY="1")
def test_bad_indices_and_divisors_on_another_thread():
    in_threads(1, lambda _: agree_on_every_edge(INDEXING, tf.reshape(tf.range(120.0), [40, 3])))


@isolated(AUTOGRAPH_DEBUG_MEMORY="1")
def test_sizes_that_are_negative_overflow_or_exceed_memory():
    agree_on_every_edge(SIZES, tf.reshape(tf.range(120.0), [40, 3]))


@isolated
def test_huge_constants_are_not_folded():
    corner = tf.function(lambda: (tf.ones([10**6, 10**6]) * 2 + tf.range(1e6))[5, 7])
    assert corner() == 9
    for make in (lambda: tf.ones([10**6, 10**6]), lambda: tf.range(10**12), lambda: tf.eye(10**6) + 1):
        with pytest.raises(MemoryError):
            tf.function(make)()
    for shape in ([2**32, 2**32], [0, 2**32, 2**32], [2**64]):
        with pytest.raises((*STAGING_ERRORS, OverflowError)):
            tf.function(lambda: tf.reduce_sum(tf.zeros(shape), 0))()


@isolated
def test_more_elements_than_an_int32_can_count():
    count = 2**31 + 1000

    @tf.function
    def make(n):
        return tf.pad(tf.constant([3, 9, 5], tf.uint8), [[n - 3, 0]])

    @tf.function
    def look(x):
        rows = tf.reshape(x, [-1, 8])
        picked = tf.gather(x, tf.constant([count - 1] * 20, tf.int64))
        return x[-2], x[count - 3], x[::-1][0], picked[19], rows[-1, -2], tf.reduce_max(x), tf.size(x, tf.int64)

    x = make(tf.constant(count, tf.int64))
    assert [each.numpy() for each in look(x)] == [9, 3, 5, 5, 9, 9, count]
    lazy = tf.function(lambda n: tf.reduce_sum(tf.range(n)))
    assert lazy(tf.constant(count, tf.int64)) == count * (count - 1) // 2
    for narrow in (tf.size, tf.shape, tf.function(tf.size), tf.function(tf.shape, [tf.TensorSpec([None], tf.uint8)])):
        with pytest.raises((OverflowError, tf.errors.InvalidArgumentError), match="does not fit in int32"):
            narrow(x)


def wrapped(number, dtype):
    span = np.iinfo(dtype)
    return (number - span.min) % (span.max - span.min + 1) + span.min


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64, np.uint64])
def test_what_c_leaves_undefined_has_the_documented_value(dtype, backend):
    span = np.iinfo(dtype)
    numbers = {wrapped(each, dtype) for each in (span.min, span.max, -1, 1, 5, span.bits - 1, span.bits, 100)} - {0}
    pairs = list(itertools.product(sorted(numbers), repeat=2))
    floats = [np.nan, np.inf, -np.inf, 1e30, -1e30, -0.9, 7.9]

    def subject(a, b, x):
        return a // b, a % b, tf.bitwise.left_shift(a, b), tf.bitwise.right_shift(a, b), tf.cast(x, a.dtype)

    expected = [
        [wrapped(a // b, dtype) for a, b in pairs],
        [a % b for a, b in pairs],
        [wrapped(a << b, dtype) if 0 <= b < span.bits else 0 for a, b in pairs],
        [a >> (b if 0 <= b < span.bits else span.bits) for a, b in pairs],
        [0, span.max, span.min, span.max, span.min, 0, 7],
    ]
    arguments = *np.array(pairs, dtype).T, np.array(floats, np.float32)
    folded = tf.function(lambda: subject(*map(tf.constant, arguments)))
    for results in (subject(*map(tf.constant, arguments)), tf.function(subject)(*arguments), folded()):
        assert [each.numpy().tolist() for each in results] == expected
    one_by_one = tf.function(subject)
    for place, (a, b) in enumerate(pairs):
        results = one_by_one(dtype(a), dtype(b), np.float32("nan"))
        assert [each.numpy() for each in results] == [row[place] for row in expected[:4]] + [0]


STRIDED = {
    "a_range_of_indices": lambda x, k: tf.gather(x, tf.range(0, 300, tf.cast(k, tf.int64), dtype=tf.int64)) + 1,
    "sums_of_rows": lambda x, k: tf.reduce_sum(tf.cumsum(tf.broadcast_to(x[:, None], [300, k])), 1),
    "a_column": lambda x, k: tf.cumsum(tf.broadcast_to(x[:, None], [300, k]))[:, 0] + 1,
}


@pytest.mark.parametrize("dtype", [tf.uint8, tf.int32, tf.int64])
@pytest.mark.parametrize("name", STRIDED)
def test_a_stride_that_arrives_as_a_narrow_integer(name, dtype):
    arguments = tf.range(300), tf.constant(3, dtype)
    np.testing.assert_array_equal(tf.function(STRIDED[name])(*arguments), STRIDED[name](*arguments))


@pytest.mark.parametrize("declared", [[None, None], [None, 0], None])
def test_an_axis_too_long_for_an_int32_shape_is_refused(declared, backend):
    with pytest.raises(tf.errors.InvalidArgumentError, match="2147483653 does not fit in int32"):
        tf.function(tf.shape, [tf.TensorSpec(declared)])(tf.zeros([2**31 + 5, 0]))


@pytest.mark.parametrize("asked", [lambda b, t: [b, -1], lambda b, t: [b * t, -1], lambda b, t: [t, b, -1, 2]])
@pytest.mark.parametrize("dtype", [tf.int32, tf.int64])
def test_minus_one_beside_a_size_that_turns_out_to_be_zero(asked, dtype):
    def reshape(x):
        return tf.reshape(x, asked(tf.shape(x, dtype)[0], tf.shape(x, dtype)[1]))

    compiled = tf.function(reshape, [tf.TensorSpec([None, None, 4])])
    for b, t in itertools.product([0, 3], repeat=2):
        assert compiled(tf.zeros([b, t, 4])).shape == reshape(tf.zeros([b, t, 4])).shape


@pytest.mark.parametrize("shape", [(2, 3), (5, 100)])
@pytest.mark.parametrize("function", [tf.nn.softmax, tf.nn.log_softmax, tf.reduce_logsumexp])
def test_a_product_with_two_uses_is_rounded_alike_in_both(function, shape):
    def sharpened(logits, scale):
        return function(logits * scale)

    arguments = tf.random.stateless_normal(shape, [1, 2]), tf.constant(3.7e11)
    np.testing.assert_allclose(tf.function(sharpened)(*arguments), sharpened(*arguments), rtol=1e-6)


@isolated(AUTOGRAPH_DEBUG_MEMORY="1")
def test_updating_a_slice_of_an_axis_of_size_one():
    @tf.function(input_signature=[tf.TensorSpec([400, 1], tf.int32), *[tf.TensorSpec([], tf.int32)] * 2])
    def update(x, row, count):
        return x.at[row, :count].set(tf.range(count) - 7)

    for row, count in itertools.product([5, 399], [0, 1]):
        expected = np.arange(400)[:, None]
        expected[row, :count] = -7
        np.testing.assert_array_equal(update(tf.range(400)[:, None], row, count), expected)
