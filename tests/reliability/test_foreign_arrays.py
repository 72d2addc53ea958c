"""Arrays that callers pass in and get back: whatever their layout, and whatever callers do to them later."""

import contextlib
import pickle

import numpy as np
import pytest

import autograph as tf

CLEAN = np.arange(240, dtype=np.float32).reshape(12, 20)


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


LAYOUTS = {
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "column_major": np.asfortranarray,
    "unaligned_and_read_only": unaligned,
    "byte_swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "broadcast": lambda x: np.broadcast_to(x[:1], x.shape),
    "empty": lambda x: x[:0],
    "subclass": lambda x: x.view(np.recarray),
}


def mix(x):
    return tf.cumsum(x, axis=1) + tf.reduce_sum(x @ tf.transpose(x))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_way_in_takes_every_layout(layout, backend):
    given = LAYOUTS[layout](CLEAN % 7)
    expected = np.cumsum(given, axis=1) + np.sum(given @ given.T)
    general = tf.function(mix, input_signature=[tf.TensorSpec([None, 20])])
    variable = tf.Variable(np.zeros(given.shape, np.float32))
    variable.assign(given)
    results = [
        mix(tf.constant(given)),
        general(given),
        general(given),
        general.get_concrete_function()(given),
        general(variable),
        general(tf.Variable(given)),
        tf.function(lambda: mix(given))(),
        tf.function(lambda: general(tf.numpy_function(lambda: given, [], tf.float32)))(),
    ]
    for result in results:
        np.testing.assert_array_equal(result, expected)


def test_a_bool_whose_byte_is_neither_0_nor_1_is_true(backend):
    flags = np.array([0, 1, 2, 255] * 20, np.uint8).view(bool)
    function = tf.function(lambda x: (tf.cast(x, tf.int32), ~x, tf.where(x, 1, 0), x & tf.ones_like(x)))
    for result, expected in zip(function(flags), ([0, 1, 1, 1], [1, 0, 0, 0], [0, 1, 1, 1], [0, 1, 1, 1])):
        assert result.numpy().astype(int).tolist() == expected * 20


def scribble(array):
    with contextlib.suppress(ValueError):  # Being read-only is as good as being a copy.
        array[...] = -1


WAYS_IN = {
    "constant": tf.constant,
    "convert": tf.convert_to_tensor,
    "variable": tf.Variable,
    "assign": lambda x: (v := tf.Variable(tf.zeros(x.shape))).assign(x) is None or v,
    "identity": tf.identity,
    "reshape": lambda x: tf.reshape(x, x.shape),
    "cast": lambda x: tf.cast(x, tf.float32),
    "returned": lambda x: tf.function(lambda x: x)(x),
    "returned_again": lambda x: [f(x) for f in [tf.function(lambda x: x[:])] * 3][-1],
    "assigned_inside": lambda x: tf.function((v := tf.Variable(tf.zeros(x.shape))).assign)(x) is None or v,
    "callback": lambda x: tf.numpy_function(lambda: x, [], tf.float32),
    "callback_inside": lambda x: tf.function(lambda: tf.numpy_function(lambda: x, [], tf.float32))(),
    "tensor_array": lambda x: tf.TensorArray(tf.float32, 1).write(0, x).read(0),
    "dataset": lambda x: next(iter(tf.data.Dataset.from_tensors(x))),
    "read_only_view": lambda x: tf.constant(np.broadcast_to(x, x.shape)),
}


@pytest.mark.parametrize("way", WAYS_IN)
def test_changing_an_array_that_went_in_changes_no_tensor(way, backend):
    array = CLEAN.copy()
    tensor = WAYS_IN[way](array)
    array[...] = -1
    np.testing.assert_array_equal(tensor, CLEAN)


WAYS_OUT = {
    "numpy": lambda x: x.numpy(),
    "asarray": np.asarray,
    "array": np.array,
    "slice": lambda x: x[1:].numpy(),
    "pickle": lambda x: pickle.loads(pickle.dumps(x, 5)).numpy(),
    "callback": lambda x: tf.function(lambda x: tf.numpy_function(scribble, [x], []))(x) or CLEAN.copy(),
}


@pytest.mark.parametrize("way", WAYS_OUT)
def test_changing_an_array_that_came_out_changes_no_tensor(way, backend):
    constant = tf.function(lambda: tf.constant(CLEAN))
    for tensor in (tf.constant(CLEAN), tf.Variable(CLEAN), tf.function(lambda x: x + 0.5 - 0.5)(CLEAN), constant()):
        scribble(WAYS_OUT[way](tensor))
        np.testing.assert_array_equal(tensor, CLEAN)
    np.testing.assert_array_equal(constant(), CLEAN)


def test_later_calls_change_no_earlier_result(backend):
    state = tf.Variable(CLEAN)

    @tf.function
    def step(x):
        before = state.read_value()
        state.assign_add(tf.ones_like(x))
        for _ in tf.range(3):
            x += 1.0
        return x, before, state.read_value()

    x, results = tf.constant(CLEAN), []
    for _ in range(5):
        x, *states = step(x)
        results.append((x, np.asarray(x)[1:], *states))
    for calls, (x, view, before, after) in enumerate(results, 1):
        np.testing.assert_array_equal([x - 3 * calls, before - (calls - 1), after - calls], [CLEAN] * 3)
        np.testing.assert_array_equal(view, CLEAN[1:] + 3 * calls)
