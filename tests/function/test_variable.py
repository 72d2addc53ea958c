"""Variables, eagerly and in graphs, against NumPy."""

import copy
import pickle
import threading

import numpy as np
import pytest

import autograph as tf

START = np.arange(12, dtype=np.float32).reshape(4, 3)
ROWS, VALUES = [2, 0, 2], np.full((3, 3), 2, np.float32)


def rows(method):
    return lambda v: getattr(v, method)(tf.IndexedSlices(VALUES, ROWS))


UPDATES = {
    "assign": (lambda v: v.assign(START * 2), lambda a: np.copyto(a, START * 2)),
    "chained": (lambda v: v.assign_add(START).assign_sub(tf.ones_like(v)), lambda a: np.copyto(a, 2 * a - 1)),
    "row": (lambda v: v[tf.constant(-1)].assign([7, 8, 9]), lambda a: a.__setitem__(-1, [7, 8, 9])),
    "slice": (lambda v: v[::2, 1:].assign(0.0), lambda a: a[::2, 1:].fill(0)),
    "mask": (lambda v: v[v > 5].assign(0.0), lambda a: a.__setitem__(a > 5, 0)),
    "scatter_update": (rows("scatter_update"), lambda a: a.__setitem__(ROWS, VALUES)),
    "scatter_add": (rows("scatter_add"), lambda a: np.add.at(a, ROWS, VALUES)),
    "scatter_sub": (rows("scatter_sub"), lambda a: np.subtract.at(a, ROWS, VALUES)),
    "scatter_mul": (rows("scatter_mul"), lambda a: np.multiply.at(a, ROWS, VALUES)),
    "scatter_min": (rows("scatter_min"), lambda a: np.minimum.at(a, ROWS, VALUES)),
    "scatter_max": (rows("scatter_max"), lambda a: np.maximum.at(a, ROWS, VALUES)),
    "scalar": (lambda v: v.scatter_add(tf.IndexedSlices(1.0, ROWS)), lambda a: np.add.at(a, ROWS, 1)),
    "nd_update": (lambda v: v.scatter_nd_update([[1, 2]], [5]), lambda a: a.__setitem__((1, 2), 5)),
    "nd_add": (lambda v: v.scatter_nd_add([[1], [1]], VALUES[:2]), lambda a: np.add.at(a, [1, 1], 2)),
    "nd_sub": (lambda v: v.scatter_nd_sub([[3, 0]], [1]), lambda a: np.subtract.at(a, (3, 0), 1)),
}


@pytest.mark.parametrize("name", UPDATES)
def test_updates_agree_with_numpy_and_leave_earlier_reads_alone(name, backend):
    update, oracle = UPDATES[name]
    expected = START.copy()
    oracle(expected)

    def run(v):
        before = v.read_value()
        update(v)
        return before

    for call in (run, tf.function(run)):
        v = tf.Variable(START)
        np.testing.assert_array_equal(call(v), START)
        np.testing.assert_array_equal(v, expected)


def test_an_eager_update_of_a_row_copies_nothing_else():
    v = tf.Variable(tf.zeros([1000, 8]))
    v[0].assign(tf.ones([8]))
    address = v._cell.read().ctypes.data
    v[1].assign(v[0] * 2), v.scatter_add(tf.IndexedSlices(tf.ones([1, 8]), [5])), v.scatter_nd_update([[7, 7]], [1.0])
    assert v._cell.read().ctypes.data == address
    assert tf.reduce_sum(v) == 33.0


def test_misuse_is_refused_and_changes_nothing():
    v = tf.Variable([1.0, 2.0], name="w")
    with pytest.raises(RuntimeError, match="assign_add"):
        v += 1
    with pytest.raises(TypeError, match=r"v\[index\].assign"):
        v[0] = 1.0
    with pytest.raises(ValueError, match=r"'w' has shape \(2,\)"):
        v.assign(1.0)
    with pytest.raises(TypeError, match="float32"):
        v.assign(tf.constant([1, 2]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="out of bounds"):
        v.scatter_add(tf.IndexedSlices([1.0, 1.0], [0, 2]))
    assert repr(v) == "<tf.Variable 'w:0' shape=(2,) dtype=float32, numpy=array([1., 2.], dtype=float32)>"


def test_a_shape_can_be_left_open(backend):
    v = tf.Variable(lambda: [1], shape=[None], dtype=tf.int64)
    grow = tf.function(lambda: v.assign(tf.concat([v, v[-1:] + 1], 0)))
    grow(), grow()
    assert (v.numpy().tolist(), v.shape) == ([1, 2, 3], [None])


def test_no_eager_assign_add_is_lost_between_threads():
    v = tf.Variable(tf.zeros([5000], tf.int32))
    threads = [threading.Thread(target=lambda: [v.assign_add(tf.ones_like(v)) for _ in range(200)]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert set(v.numpy()) == {800}


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_copies_are_independent_and_keep_shared_references(duplicate):
    v = tf.Variable([1.0], trainable=False, name="w", shape=[None])
    first, second = duplicate([v, v])
    first[0].assign(5.0)
    assert first is second and (first.name, first.trainable, first.shape) == ("w:0", False, [None])
    assert (v.numpy().tolist(), first.numpy().tolist()) == ([1], [5])


def test_a_part_of_a_variable_has_a_gradient():
    v = tf.Variable([1.0, 2.0])
    with tf.GradientTape() as tape:
        y = v[1] * 3
    assert tf.convert_to_tensor(tape.gradient(y, v)).numpy().tolist() == [0, 3]


def _raise_if_negative(x):
    if x < 0:
        raise ValueError("negative")


@pytest.mark.parametrize(
    "check", [tf.debugging.assert_positive, _raise_if_negative, lambda x: tf.constant([1, 2, 3, 4])[x]]
)
@pytest.mark.parametrize("first", [-9, 2])
def test_a_call_that_has_failed_gives_a_variable_no_initial_value(check, first, request):
    model = tf.Module()
    model.scale = None

    @tf.function
    def scaled(x):
        check(x)
        if model.scale is None:
            model.scale = tf.Variable(x * 2)
        return model.scale * x

    if first < 0:
        request.getfixturevalue("fallback")
        with pytest.warns(tf.errors.FallbackWarning), pytest.raises((ValueError, tf.errors.InvalidArgumentError)):
            scaled(tf.constant(first))
        assert model.scale is None
    assert [int(scaled(tf.constant(x))) for x in (2, 3)] == [8, 12]
