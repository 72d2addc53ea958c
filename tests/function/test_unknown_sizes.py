"""A size or a rank that a signature leaves open is the run's to the function, as it is to the undecorated one."""

import math

import numpy as np
import pytest

import autograph as tf

MATRICES = [(0, 3), (1, 1), (1, 3), (2, 3), (3, 3), (4, 1)]
ANY_RANK = [(), (1,), (3,), (1, 3), (2, 3), (2, 1, 3)]


def outcome(function, *arguments):
    try:
        return [np.asarray(leaf).tolist() for leaf in tf.nest.flatten(function(*arguments))]
    except (IndexError, ValueError) as error:
        assert not isinstance(error, TypeError), error
        return IndexError if isinstance(error, IndexError) else ValueError


def counted(shape):
    return tf.reshape(tf.range(math.prod(shape)), shape)


def checked(x):
    x.shape.assert_is_compatible_with([None, 3])
    return x.shape.merge_with([None, 3]).as_list()


def chosen(x):
    shape = x.shape[1:] if tf.size(x) > 2 else tf.stack([x, x]).shape
    return shape.rank, tf.zeros(shape), shape


WHATEVER_THE_RANK = {
    "equal": lambda x: (x.shape == (1, 3), x.shape != [2, 3], (3, 3) == x.shape, x.shape == ()),
    "equal_to_another": lambda x: x.shape == tf.transpose(x).shape,
    "among": lambda x: x.shape in [(1, 1), (2, 3)],
    "compatible": lambda x: (
        x.shape.is_compatible_with([None, 3]),
        tf.TensorSpec([2, None], tf.int32).is_compatible_with(x),
    ),
    "checked": checked,
    "ensured": lambda x: tf.ensure_shape(x, tf.transpose(x).shape),
    "rank": lambda x: (x.shape.rank, x.shape.ndims, x.ndim, len(x.shape), bool(x.shape)),
    "branch_on_rank": lambda x: x[None] if x.ndim == 1 else x,
    "with_rank": lambda x: x.shape.with_rank(2).as_list(),
    "with_rank_at_least": lambda x: x.shape.with_rank_at_least(2)[1],
    "size": lambda x: (x.shape[0] or 7, x.shape[-1] + 1, x.shape[1] == 3),
    "slice": lambda x: x[: x.shape[0] // 2],
    "elements": lambda x: (x.shape.num_elements(), x.shape[1:].num_elements()),
    "operand": lambda x: (
        tf.ones(x.shape[:-1] + [2], tf.int32),
        tf.convert_to_tensor(x.shape),
        tf.reshape(x, x.shape[::-1]),
    ),
    "broadcast": lambda x: tf.zeros(tf.broadcast_static_shape(x.shape, tf.TensorShape([1, 1]))),
    "loop_over_axes": lambda x: sum(x.shape[axis] * axis for axis in range(x.ndim)),
    "returned": lambda x: x.shape,
    "chosen": chosen,
}
OF_A_KNOWN_RANK = {
    "as_list": lambda x: x.shape.as_list() == [2, 3],
    "unpacked": lambda x: (lambda rows, columns: tf.reshape(x, [columns, rows]))(*x.shape),
    "product": lambda x: (math.prod(x.shape), int(np.prod(x.shape)), max(x.shape), tuple(x.shape) < (2, 3)),
    "dynamic_if_none": lambda x: tf.shape(x)[0] if x.shape[0] is None else x.shape[0],
}


@pytest.mark.parametrize("name", {**WHATEVER_THE_RANK, **OF_A_KNOWN_RANK})
def test_sizes_under_a_signature_are_the_runs(name, backend):
    function = {**WHATEVER_THE_RANK, **OF_A_KNOWN_RANK}[name]
    staged = tf.function(function, input_signature=[tf.TensorSpec([None, None], tf.int32)])
    for x in map(counted, MATRICES):
        assert outcome(staged, x) == outcome(function, x)
    assert staged.experimental_get_tracing_count() == 1


@pytest.mark.parametrize("name", WHATEVER_THE_RANK)
def test_an_unknown_rank_is_the_runs(name, backend):
    function = WHATEVER_THE_RANK[name]
    staged = tf.function(function, input_signature=[tf.TensorSpec(None, tf.int32)])
    for x in map(counted, ANY_RANK[name == "slice" :]):
        assert outcome(staged, x) == outcome(function, x)


@pytest.mark.parametrize("use", [list, hash, tf.TensorShape.as_list])
def test_what_needs_the_rank_now_is_refused(use):
    staged = tf.function(lambda x: use(x.shape), input_signature=[tf.TensorSpec(None)])
    with pytest.raises(tf.errors.SymbolicValueError, match="Fix: "):
        staged(tf.ones([2]))


def test_relaxed_sizes_are_the_runs():
    mean = tf.function(lambda x: tf.reduce_sum(x) / x.shape[0], reduce_retracing=True)
    assert [float(mean(tf.fill([n], 3.0))) for n in (2, 3, 4, 5)] == [3.0] * 4
    assert mean.experimental_get_tracing_count() == 2


def test_a_datasets_function_sees_the_size_of_a_short_batch():
    sizes = tf.data.Dataset.range(7).batch(3).map(lambda batch: 0 if batch.shape[0] == 3 else batch.shape[0])
    assert [int(size) for size in sizes] == [0, 0, 1]


def test_a_check_of_sizes_is_saved(tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([None]), tf.TensorSpec([None])])
    def dot(a, b):
        if a.shape != b.shape:
            raise ValueError(f"{a.shape} is not {b.shape}")
        return tf.reduce_sum(a * b) / a.shape[0]

    with pytest.raises(ValueError, match=r"\(2,\) is not \(1,\)"):
        dot([1.0, 2.0], [3.0])
    tf.saved_model.save(dot, tmp_path / "dot")
    loaded = tf.saved_model.load(tmp_path / "dot")
    assert float(loaded([1.0, 2.0], [3.0, 4.0])) == 5.5
    with pytest.raises(ValueError, match="is not"):
        loaded([1.0, 2.0], [3.0])


def test_printing_a_shape_shows_the_signature_once(capsys):
    @tf.function(input_signature=[tf.TensorSpec([None, 3])])
    def noted(x):
        print("tracing", x.shape, f"{x.shape}")
        return x

    noted(tf.ones([1, 3]))
    noted(tf.ones([2, 3]))
    assert capsys.readouterr().out == "tracing (None, 3) (None, 3)\n"
