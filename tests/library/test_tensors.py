"""Tensors: conversion, promotion, operators, subscripts, text, and meeting other libraries."""

import copy
import operator
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_strategies

import autograph as tf
from autograph.runtime import ops


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (1, "int32"),
        (2**40, "int64"),
        (1.0, "float32"),
        ([], "float32"),
        (1j, "complex128"),
        (True, "bool"),
        ([1, 2.5], "float32"),
        (range(3), "int32"),
        (np.float64(1), "float64"),
        ([np.arange(2)], "int32"),
        ([np.float16(1), 2.0], "float16"),
        (2**63, "uint64"),
        (np.ones(2, ">f4"), "float32"),
        (tf.TensorShape([2, 3]), "int32"),
        ([tf.constant(1, tf.int8), 2], "int8"),
        ([b"a", b"b\0"], "string"),
    ],
)
def test_default_dtypes(value, dtype):
    x = tf.constant(value)
    assert x.dtype == dtype and tf.is_tensor(x) and not tf.is_tensor(value)
    assert x.numpy().tolist() == np.array(value, object).tolist()


@pytest.mark.parametrize(
    ("value", "dtype", "error"),
    [
        (1.5, tf.int32, TypeError),
        (300, tf.uint8, OverflowError),
        (2**70, None, OverflowError),
        ([[1], [2, 3]], None, ValueError),
        (None, None, TypeError),
        ("1", tf.float32, TypeError),
        (tf.constant(1), tf.int64, TypeError),
    ],
)
def test_values_that_do_not_fit_are_refused(value, dtype, error):
    with pytest.raises(error):
        tf.convert_to_tensor(value, dtype)


def test_python_floats_reach_float64_without_rounding():
    assert tf.constant(0.1, tf.float64).numpy() == tf.cast(0.1, tf.float64).numpy() == 0.1
    assert (tf.ones([], tf.float64) * 0.1).numpy() == 0.1


def test_dtypes_have_many_spellings():
    assert tf.float32 == np.float32 == tf.as_dtype(float) == tf.dtypes.as_dtype("float32") == tf.float32.as_numpy_dtype
    assert isinstance(tf.bool, tf.DType) and tf.as_dtype(bool) is tf.bool and tf.as_dtype(str) is tf.string
    assert (tf.uint16.name, tf.uint16.size, tf.int16.min, tf.uint32.max) == ("uint16", 2, -(2**15), 2**32 - 1)
    assert tf.float16.is_floating and tf.uint64.is_integer and tf.complex64.is_complex and not tf.complex128.is_floating


@pytest.mark.parametrize(
    ("first", "second", "result"),
    [
        ("uint8", 1, "uint8"),
        ("int8", 0.5, "float32"),
        ("float16", 0.5, "float16"),
        ("float32", 1j, "complex64"),
        ("float32", np.ones(1), "float32"),
        ("int32", np.ones(1), "float64"),
        ("float64", [1, 2], "float64"),
        ("int32", tf.ones([1], tf.int64), "int64"),
        ("int64", tf.ones([1], tf.float16), "float16"),
        ("uint8", tf.ones([1], tf.int8), "int16"),
        ("bool", tf.ones([1]), "float32"),
    ],
)
def test_promotion_is_the_same_on_either_side_and_in_a_graph(first, second, result):
    def both_sides(x):
        return x + second, second * x

    x = tf.ones([1], first)
    traced = tf.function(both_sides).get_concrete_function(x).structured_outputs
    assert [y.dtype.name for y in (*both_sides(x), *traced)] == [result] * 4


OPERATORS = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift lt le gt ge eq ne"


@pytest.mark.parametrize("name", OPERATORS.split())
def test_operators_agree_with_numpy(name):
    function, x, y = getattr(operator, name), np.array([[-7], [3]], "int32"), np.array([1, 2, 3], "int32")
    for a, b in [(x, y), (x, 2), (5, y)]:
        tensors = [tf.constant(item) if isinstance(item, np.ndarray) else item for item in (a, b)]
        with tf.GradientTape():  # A tape closes the short path.
            long_way = function(*tensors)
        for result in (function(*tensors), long_way):
            np.testing.assert_array_equal(result.numpy(), function(a, b), strict=True)
    assert isinstance(function(x, tf.constant(y)), tf.Tensor)


def test_python_protocols():
    x = tf.constant([3, -4])
    assert (len(x), [int(item) for item in x], list(range(x[0])), float(x[1]), complex(x[0])) == (
        2,
        [3, -4],
        [0, 1, 2],
        -4,
        3,
    )
    assert [y.numpy().tolist() for y in (-x, +x, abs(x), ~x, *divmod(x, 2))] == [
        [-3, 4],
        [3, -4],
        [3, 4],
        [-4, 3],
        [1, -2],
        [1, 0],
    ]
    assert (x == None, x != None, x == "text", x.ndim, x.get_shape()) == (False, True, False, 1, [2])  # noqa: E711
    assert {x.ref(): 1}[x.ref()] == 1 and x.ref().deref() is x and x.ref() != tf.identity(x).ref()
    for error, misuse in [(TypeError, hash), (ValueError, bool), (TypeError, int), (TypeError, lambda x: len(x[0]))]:
        with pytest.raises(error):
            misuse(x)


def test_round_gives_a_tensor_of_the_same_dtype(backend):
    def rounded(x):
        return round(x[0]), round(x, 1), round(tf.cast(x * 10, tf.int32), -1)

    for function in (rounded, tf.function(rounded)):
        results = function(tf.constant([2.5, -1.26], tf.float64))
        assert [result.numpy().tolist() for result in results] == [2, [2.5, -1.3], [20, -10]]
        assert [result.dtype for result in results] == [tf.float64, tf.float64, tf.int32]


def test_tensors_never_change():
    source = np.arange(3.0)
    x = alias = tf.constant(source)
    source[0], x.numpy()[1], np.asarray(x)[2] = 9, 9, 9
    assert not np.shares_memory(np.from_dlpack(x), np.asarray(x, copy=False))
    x += 1
    assert alias.numpy().tolist() == [0, 1, 2]
    with pytest.raises(TypeError, match=r"x\.at\[index\]\.set"):
        x[0] = 1
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(x, copy=False)[0] = 1


def test_the_type_rule_runs_once_for_each_kind_of_call(monkeypatch):
    calls, rule = [], ops.transpose.infer
    monkeypatch.setattr(ops.transpose, "infer", lambda *args, **attrs: calls.append(1) or rule(*args, **attrs))
    for _ in range(3):
        assert tf.transpose(tf.zeros([13, 1, 11], tf.uint16)).shape == (11, 1, 13)
    assert len(calls) == 1


CUBE = np.arange(24, dtype="float32").reshape(2, 3, 4)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    numpy_strategies.basic_indices(CUBE.shape, allow_newaxis=True),
    st.sampled_from(["set", "add", "multiply", "min", "max"]),
)
def test_subscripts_and_updates_agree_with_numpy(key, method):
    np.testing.assert_array_equal(tf.constant(CUBE)[key].numpy(), CUBE[key], strict=True)
    combine = {
        "set": lambda old, new: new,
        "add": np.add,
        "multiply": np.multiply,
        "min": np.minimum,
        "max": np.maximum,
    }
    expected = CUBE.copy()
    expected[key] = combine[method](expected[key], 7)
    np.testing.assert_array_equal(getattr(tf.constant(CUBE).at[key], method)(7).numpy(), expected)


def test_subscripts_with_tensors_in_a_graph(backend):
    def subscripts(x, i):
        return x[i], x[0, -i, tf.newaxis], x[:, i:, :: i + 1], x[1, 0, 2::-i], x[..., i, i], x[x > 20]

    compiled = tf.function(subscripts, input_signature=[tf.TensorSpec([None, 3, None]), tf.TensorSpec([], tf.int32)])
    for got, expected in zip(compiled(CUBE, 1), subscripts(CUBE, 1), strict=True):
        np.testing.assert_array_equal(got.numpy(), expected, strict=True)


def test_updates_at_tensors_of_positions(backend):
    def update(x, rows):
        return x.at[rows].add(1), x.at[:, rows, :].set(0), x.at[rows, rows].max(5), x.at[x > 20].set(-1)

    rows, expected = np.array([0, -1, 0]), [CUBE.copy() for _ in range(4)]
    np.add.at(expected[0], rows, 1)
    np.maximum.at(expected[2], (rows, rows), 5)
    expected[1][:, rows], expected[3][CUBE > 20] = 0, -1
    np.testing.assert_array_equal(tf.function(update)(tf.constant(CUBE), tf.constant(rows)), expected)


def test_a_list_is_one_index_for_each_axis():
    assert tf.constant(CUBE)[[1, 2]].numpy().tolist() == CUBE[1, 2].tolist()
    with pytest.raises(TypeError, match=r"tf\.gather"):
        tf.constant(CUBE)[np.array([0, 1])]


def test_strings(backend):
    def greet(names, i):
        return "hello " + names[i], names == "zoë", tf.gather(names, [1, 1])

    greeting, matches, twice = tf.function(greet)(tf.constant(["al", "zoë"]), tf.constant(1))
    assert greeting.numpy().decode() == "hello zoë"
    assert (matches.numpy().tolist(), twice.numpy().tolist()) == ([False, True], ["zoë".encode()] * 2)


def test_lists_that_grow_in_a_graph_are_accepted_as_tensors(backend):
    def collect(n):
        rows, numbers = [], []
        for i in tf.range(n):
            rows.append(tf.fill([2], i))
            numbers.append(0.1)
        return (
            tf.stack(rows, 1),
            tf.concat(rows, 0),
            tf.add_n(rows),
            tf.reduce_max(rows),
            tf.constant(numbers, tf.float64),
        )

    for got, expected in zip(tf.function(collect)(tf.constant(3)), collect(tf.constant(3))):
        np.testing.assert_array_equal(got.numpy(), expected.numpy(), strict=True)


def test_text():
    assert str(tf.constant([1.0, 2.0])) == "tf.Tensor([1. 2.], shape=(2,), dtype=float32)"
    assert repr(tf.constant(1)) == "<tf.Tensor: shape=(), dtype=int32, numpy=1>"
    assert f"{tf.constant(1.234):.2f} {tf.ones([2, 3]).shape}" == "1.23 (2, 3)"


def test_shapes():
    shape = tf.TensorShape([None, 3])
    assert (shape.rank, shape.ndims, shape[0], shape[1:], shape.as_list()) == (2, 2, None, (3,), [None, 3])
    assert shape.concatenate([2]) == [None, 3, 2] and [2] + shape == (2, None, 3)
    assert (shape.num_elements(), shape[1:].num_elements(), shape.is_fully_defined()) == (None, 3, False)
    assert [shape.is_compatible_with(other) for other in ([5, 3], [5, 4], None)] == [True, False, True]
    assert tf.broadcast_static_shape(shape, [4, 1, 1]) == [4, None, 3]
    assert tf.broadcast_dynamic_shape([2, 1], [3]).numpy().tolist() == [2, 3]


def test_ops_on_a_tensor_of_unknown_rank(backend):
    def measure(x):
        assert tf.get_static_value(tf.size(x)) is None
        free = tf.rank(x), tf.nn.softmax(x), tf.reduce_mean(x, -1), tf.cumsum(x, -1, True), tf.squeeze(x[:1], 0)
        x.set_shape([2, 3, 4])
        assert tf.get_static_value(tf.size(x)) == 24
        return free

    expected = 3, tf.nn.softmax(CUBE), CUBE.mean(-1), CUBE.cumsum(-1) - CUBE, CUBE[0]
    for got, wanted in zip(tf.function(measure, input_signature=[tf.TensorSpec(None)])(CUBE), expected):
        np.testing.assert_allclose(got, wanted, rtol=1e-5)


def test_an_axis_may_be_a_tensor_from_outside(backend):
    options = {"axis": tf.constant(0)}
    total = tf.function(lambda x: tf.reduce_sum(x, options["axis"]))
    for axis in (0, 2):
        options["axis"] = tf.constant(axis)
        np.testing.assert_array_equal(total(CUBE), CUBE.sum(axis))


def test_vectorized_map_stacks_the_results_of_each_row(backend):
    def products(a, b):
        return tf.vectorized_map(lambda pair: {"dot": tf.tensordot(*pair, 1)}, (a, b))["dot"]

    for function in (products, tf.function(products)):
        np.testing.assert_allclose(function(CUBE, CUBE[:1, 0]), CUBE @ CUBE[0, 0])


@pytest.mark.parametrize("align", ["RIGHT_LEFT", "LEFT_RIGHT"])
def test_bands_of_diagonals(align):
    matrix = np.arange(1, 13).reshape(3, 4)
    band = tf.linalg.diag_part(matrix, k=(-1, 2), align=align)
    ends = ([0, 3, 8], [5, 10, 0]) if align == "RIGHT_LEFT" else ([3, 8, 0], [0, 5, 10])
    assert band.numpy().tolist() == [ends[0], [2, 7, 12], [1, 6, 11], ends[1]]
    rebuilt = tf.linalg.diag(band, k=(-1, 2), num_rows=3, num_cols=4, align=align)
    np.testing.assert_array_equal(rebuilt, np.triu(np.tril(matrix, 2), -1))


def test_convolution_with_channels_first_and_explicit_padding():
    images, filters = CUBE[None], CUBE.reshape(2, 2, 2, 3)
    got = tf.nn.conv2d(images, filters, 1, [[0, 0], [0, 0], [1, 0], [0, 2]], "NCHW")
    padded = np.pad(images.transpose(0, 2, 3, 1), [[0, 0], [1, 0], [0, 2], [0, 0]])
    np.testing.assert_allclose(got, tf.transpose(tf.nn.conv2d(padded, filters, 1, "VALID"), [0, 3, 1, 2]))


class Foreign:
    """An array of another library, which speaks only DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def test_dlpack_both_ways():
    source = CUBE.astype("float64")[:, ::2]
    x = tf.convert_to_tensor(Foreign(source))
    for exporter in (x, tf.Variable(x)):
        np.testing.assert_array_equal(np.from_dlpack(exporter), source, strict=True)
    source[...] = 0
    assert x.numpy().any()


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("value", [CUBE, 3, ["a", "b"]], ids=["array", "scalar", "strings"])
def test_tensors_can_be_copied_and_pickled(duplicate, value):
    x = tf.constant(value)
    twin, dtype, shape = duplicate(x), duplicate(x.dtype), duplicate(x.shape)
    assert twin.dtype is dtype is x.dtype and twin.shape == shape and tf.reduce_all(twin == x)


def test_a_list_of_tensors_takes_the_dtype_of_the_tensor_beside_it(backend):
    def joined(items):
        return tf.concat([tf.constant([0]), [item for item in items if item > 0]], 0)

    for function in (joined, tf.function(joined)):
        result = function(tf.constant([1, -1, 2], tf.int64))
        assert (result.dtype, result.numpy().tolist()) == (tf.int32, [0, 1, 2])
        with pytest.raises(OverflowError, match="does not fit in int32"):
            function(tf.constant([1, -1, 2**40], tf.int64))
    assert (tf.constant(1) * [tf.constant(0.5)]).numpy().tolist() == [0.5]
