"""TensorArray, with a Python list as the oracle."""

import numpy as np
import pytest

import autograph as tf


@pytest.fixture(params=["eager", "interpreter", "cpu"])
def mode(request, monkeypatch):
    if request.param == "eager":
        return lambda function: function
    monkeypatch.setenv("AUTOGRAPH_BACKEND", request.param)
    return tf.function


ROWS = np.arange(8, dtype=np.int32).reshape(4, 2)


def lists(results):
    return [result.numpy().tolist() for result in results]


def test_items_that_were_never_written_are_zeros(mode):
    @mode
    def f(x, i):
        fixed = tf.TensorArray(tf.int32, 3).write(i, x[1])
        growing = tf.TensorArray(tf.int32, 0, dynamic_size=True).write(i, x[1])
        ragged = tf.TensorArray(tf.int32, 3, infer_shape=False).write(i, x[1])
        return fixed.stack(), fixed.read(0), growing.stack(), growing.size(), ragged.stack(), ragged.concat()

    whole = [[0, 0], [2, 3], [0, 0]]
    assert lists(f(tf.constant(ROWS), tf.constant(1))) == [whole, [0, 0], whole[:2], 2, whole, [2, 3]]


@pytest.mark.parametrize("infer_shape", [True, False])
def test_whole_tensors_go_in_and_come_out(mode, infer_shape):
    @mode
    def f(x):
        blank = tf.TensorArray(tf.int32, 4, infer_shape=infer_shape)
        rows = blank.write(3, x[0]).unstack(x[1:])
        return rows.stack(), rows.gather([2, 0]), rows.concat(), blank.scatter([3, 0, 2, 1], x).write(0, x[0]).stack()

    rolled = np.roll(ROWS, -1, 0)
    expected = [rolled, rolled[[2, 0]], rolled.ravel(), ROWS[[0, 3, 2, 0]]]
    assert lists(f(tf.constant(ROWS))) == [each.tolist() for each in expected]


def test_pieces_may_differ_in_length(mode):
    @mode
    def f(x, lengths):
        pieces = tf.TensorArray(tf.int32, 3, infer_shape=False).split(x, lengths)
        return pieces.read(0), pieces.read(1), pieces.concat(), pieces.write(0, x).write(2, x[:1]).concat()

    expected = [ROWS[:1], ROWS[:0], ROWS, ROWS[[0, 1, 2, 3, 0]]]
    assert lists(f(tf.constant(ROWS), tf.constant([1, 0, 3]))) == [each.tolist() for each in expected]


@pytest.mark.parametrize("n", [0, 1, 5])
def test_a_loop_gives_a_blank_array_its_shape(mode, n):
    @mode
    def f(n):
        squares = tf.TensorArray(tf.int32, 0, dynamic_size=True)
        for i in tf.range(n):
            if i != 2:
                squares = squares.write(squares.size(), [i, i * i])
        return squares.stack()

    assert f(tf.constant(n)).numpy().tolist() == [[i, i * i] for i in range(n) if i != 2]


def test_a_loop_may_read_what_earlier_iterations_wrote(mode):
    @mode
    def f(x):
        totals = tf.TensorArray(tf.int32, 4)
        for i in tf.range(4):
            totals = totals.write(i, totals.read(i - 1) + x[i] if i > 0 else x[i])
        return totals.stack()

    np.testing.assert_array_equal(f(tf.constant(ROWS)), ROWS.cumsum(0))


def test_older_versions_keep_their_items(mode):
    @mode
    def f(x):
        first = tf.TensorArray(tf.int32, 1, dynamic_size=True).write(0, x)
        second = first.write(0, x + 1).write(2, x + 2)
        third = first.write(1, x + 3)
        return first.stack(), second.stack(), third.stack()

    assert lists(f(tf.constant(1))) == [[1], [2, 0, 3], [1, 4]]


@pytest.mark.parametrize("infer_shape", [True, False])
def test_an_array_can_be_an_argument_and_a_result(infer_shape, backend):
    append = tf.function(lambda array, x: array.write(array.size(), x))
    array = tf.TensorArray(tf.int32, 0, dynamic_size=True, infer_shape=infer_shape)
    for row in ROWS[:2]:
        array = append(array, row)
        array = array.write(array.size(), -row)
    assert array.stack().numpy().tolist() == [[0, 1], [0, -1], [2, 3], [-2, -3]]


@pytest.mark.parametrize(
    "misuse",
    [
        lambda array, i: array.read(i),
        lambda array, i: array.read(-i),
        lambda array, i: array.write(i, [1.0]).stack(),
        lambda array, i: array.write(1, tf.ones([i])).stack(),
        lambda array, i: array.write(1, tf.ones([i - 2])).stack(),
        lambda array, i: array.write(1, tf.constant([1])).stack(),
        lambda array, i: array.unstack(tf.ones([i + 1, 1])).stack(),
        lambda array, i: array.split(tf.ones([3]), [1, i - 1]).stack(),
        lambda array, i: tf.TensorArray(tf.float32, i).stack(),
        lambda array, i: tf.TensorArray(tf.float32, i).read(0),
        lambda array, i: tf.TensorArray(tf.float32, -i).size(),
    ],
)
def test_misuse_raises(mode, misuse):
    with pytest.raises(tf.errors.InvalidArgumentError):
        mode(lambda i: misuse(tf.TensorArray(tf.float32, 2).write(0, [1.0]), i))(tf.constant(2))


def test_items_of_different_lengths_need_to_be_asked_for(mode):
    def ranges(n, **options):
        array = tf.TensorArray(tf.int32, n, **options)
        for i in tf.range(n):
            array = array.write(i, tf.range(i + 1))
        return array.concat()

    assert mode(ranges)(tf.constant(3), infer_shape=False).numpy().tolist() == [0, 0, 1, 0, 1, 2]
    with pytest.raises(tf.errors.InvalidArgumentError, match="pass infer_shape=False"):
        mode(ranges)(tf.constant(3))


def test_a_function_sees_an_array_that_it_captured_change(backend):
    arrays = [tf.TensorArray(tf.int32, 2).write(0, 1).write(1, 2)]
    read = tf.function(lambda i: arrays[0].read(i))
    assert read(tf.constant(1)).numpy() == 2
    arrays[0] = arrays[0].write(1, 5)
    assert read(tf.constant(1)).numpy() == 5


def test_an_eager_write_copies_no_other_item():
    item = tf.ones([3])
    array = tf.TensorArray(tf.float32, 2).write(0, item).write(1, item + 1)
    assert array.read(0) is item


def test_a_write_of_a_known_shape_is_one_scatter():
    write = tf.function(lambda i, x: tf.TensorArray(tf.float32, 5).write(i, x).stack())
    graph = write.get_concrete_function(tf.TensorSpec([], tf.int64), tf.TensorSpec([3])).graph
    work = {op.type for op in graph.get_operations()} - {"Placeholder", "Const", "Identity"}
    assert work == {"BroadcastTo", "TensorScatterUpdate"}
