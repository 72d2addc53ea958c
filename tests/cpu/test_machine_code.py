"""Whole functions as machine code, against NumPy."""

import importlib
import pathlib
import re

import numpy as np
import pytest

import autograph as tf
from autograph.runtime.cpu.llvm import jit, target

random = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return random.standard_normal(shape).astype(dtype)


@pytest.fixture
def threads():
    yield tf.config.threading.set_intra_op_parallelism_threads
    tf.config.threading.set_intra_op_parallelism_threads(0)


@pytest.fixture
def workloads(monkeypatch):
    monkeypatch.setenv("BENCH_MODULE", "autograph")
    monkeypatch.syspath_prepend(pathlib.Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module("with_tf_api"), importlib.import_module("inputs")


def gelu(x):
    return 0.5 * x * (1.0 + tf.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def test_every_workload_is_right_and_makes_no_host_call(workloads, monkeypatch):
    module, inputs = workloads
    fewer_iterations = {"collatz": (np.int64(60),), "ode": (np.array([2.0, 0.0]), np.float64(1.0))}
    fewer_iterations["dtw"] = normal(20), normal(30)
    for name in inputs.INPUTS:
        arguments = fewer_iterations.get(name) or inputs.arguments(name)
        monkeypatch.setenv("AUTOGRAPH_BACKEND", "cpu")
        concrete = tf.function(getattr(module, name)).get_concrete_function(*arguments)
        got = concrete(*arguments).numpy()
        assert concrete.host_calls() == [], name
        monkeypatch.setenv("AUTOGRAPH_BACKEND", "interpreter")
        wanted = tf.function(getattr(module, name))(*arguments).numpy()
        assert np.linalg.norm(got - wanted) <= 1e-4 * np.linalg.norm(wanted), name


def test_gelu_uses_the_widest_vectors_and_the_pool():
    assembly = tf.function(gelu).get_concrete_function(tf.TensorSpec([2_000_000])).compiler_ir("asm")
    cpu = target.current()
    register = {16: "xmm", 32: "ymm", 64: "zmm"}[cpu.vector_bytes] if cpu.is_x86 else r"\.4s"
    assert re.search(rf"mul.*{register}", assembly)
    assert "parallel" in assembly and "tanh" not in assembly


@pytest.mark.parametrize(("name", "register"), [("aarch64", r"v\d+\.4s"), ("avx512", "zmm"), ("sse2", "xmm")])
def test_other_targets_compile(name, register, monkeypatch):
    def mixed(x, w):
        while tf.reduce_max(x) < 10:
            x = gelu(x @ w) + tf.gather(x, tf.argsort(x[:, 0]))
        return x

    monkeypatch.setenv("AUTOGRAPH_TARGET", name)
    concrete = tf.function(mixed).get_concrete_function(tf.TensorSpec([None, 40]), tf.TensorSpec([40, 40]))
    assert re.search(register, concrete.compiler_ir("asm"))
    if not target.current().runnable:  # The library's routines are compiled too, before this is raised.
        with pytest.raises(jit.NotRunnableError):
            concrete(tf.ones([3, 40]), tf.ones([40, 40]))


def test_small_work_never_calls_the_pool():
    assert "parallel" not in tf.function(gelu).get_concrete_function(tf.TensorSpec([1000])).compiler_ir("llvm")


def test_sums_do_not_depend_on_the_thread_count(threads):
    totals, x = tf.function(lambda x: [tf.reduce_sum(x, axis) for axis in (None, 0, 1)]), normal(1001, 1003)
    results = []
    for count in (1, 2, 5):
        threads(count)
        results.append([total.numpy().tobytes() for total in totals(x)])
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.float16])
def test_one_compiled_loop_serves_every_length(dtype):
    @tf.function(input_signature=[tf.TensorSpec([None], dtype)])
    def tail(x):
        return x * 2 + 1, tf.reduce_max(x), tf.reduce_sum(tf.cast(x > 0, tf.int32))

    for length in range(1, 140):
        x = (normal(length) * 9).astype(dtype)
        for got, wanted in zip(tail(x), (x * 2 + 1, x.max(), (x > 0).sum())):
            np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("known", [True, False], ids=["static", "unknown"])
@pytest.mark.parametrize("flips", [(False, False), (True, False), (False, True)])
@pytest.mark.parametrize(
    ("batch", "m", "k", "n"), [((), 97, 901, 131), ((3,), 13, 50, 7), ((), 1, 300, 2000), ((), 500, 30, 1)]
)
def test_products_of_any_shape(batch, m, k, n, flips, known):
    a, b = normal(*batch, m, k, dtype=np.float64), normal(*batch, k, n, dtype=np.float64)
    operands = [np.ascontiguousarray(x.mT if flip else x) for x, flip in zip((a, b), flips)]
    specs = [tf.TensorSpec(x.shape if known else [None] * x.ndim, x.dtype) for x in operands]
    product = tf.function(lambda a, b: tf.abs(tf.matmul(a, b, *flips)), input_signature=specs)
    np.testing.assert_allclose(product(*operands), np.abs(a @ b), atol=1e-10)


def test_a_transposed_weight_is_packed_again_when_the_outer_loop_changes_it():
    def nested(x, w):
        for _ in tf.range(3):
            for _ in tf.range(2):
                x = tf.tanh(tf.matmul(x, w, transpose_b=True))
            w = w * 0.5 + 0.01
        return x

    x, w = tf.constant(normal(20, 40)), tf.constant(normal(40, 40) / 6)
    np.testing.assert_allclose(tf.function(nested)(x, w), nested(x, w), atol=1e-5)


@pytest.mark.parametrize("shape", [(301, 257), (5, 130, 200), (1000, 3)])
def test_transposes(shape):
    x = normal(*shape)
    np.testing.assert_array_equal(tf.function(tf.linalg.matrix_transpose)(x), x.mT)


def test_either_of_two_unknown_sizes_may_be_one():
    add = tf.function(lambda x, y: x + y, input_signature=[tf.TensorSpec([None])] * 2)
    for lengths in [(40, 40), (1, 40), (40, 1), (1, 1), (0, 1)]:
        x, y = map(normal, lengths)
        np.testing.assert_array_equal(add(x, y), x + y)


@pytest.mark.parametrize("length", [1, 40])
def test_extremes_keep_nan_and_signed_zero(length):
    values = np.float32([0.0, -0.0, np.nan, 1.0, -np.inf])
    extremes = tf.function(lambda x, y: [tf.maximum(x, y), tf.minimum(x, y), tf.maximum(x, 0.0), tf.minimum(1.0, x)])
    for x, y in ((np.full(length, a), np.full(length, b)) for a in values for b in values):
        for got, wanted in zip(extremes(x, y), extremes.python_function(x, y)):
            assert repr(got.numpy().tolist()) == repr(wanted.numpy().tolist())


@pytest.mark.parametrize("length", [1, 3, 40])
def test_a_sum_of_negative_zeros_is_positive(length):
    assert not np.signbit(tf.function(tf.reduce_sum)(np.full(length, -0.0)).numpy())


def test_a_host_call_is_listed_and_the_loop_around_it_stays_compiled():
    def power_iteration(x):
        for _ in tf.range(3):
            x = x / tf.linalg.qr(x).r[0, 0] + 0.1
        return x

    x = tf.constant(np.diag(np.arange(1.0, 7.0)))
    concrete = tf.function(power_iteration).get_concrete_function(x)
    (call,) = concrete.host_calls()
    assert call.name == "Qr" and call.location.file == __file__
    assert "while" in concrete.compiler_ir("loops")
    np.testing.assert_allclose(concrete(x), power_iteration(x))


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda x, n: x[n], "index 700 is out of bounds for an axis of size 500"),
        (lambda x, n: tf.gather(x, tf.range(n)), "index 699 is out of bounds for an axis of size 500"),
        (lambda x, n: x // (x + n - 1100), "integer division by zero"),
        (lambda x, n: x[: n - 2] + tf.range(498 + n - 2)[: n - 2], "shapes (500,) and (698,) cannot be broadcast"),
    ],
    ids=["index", "gather", "divisor", "shapes"],
)
def test_failures_name_the_line_and_leave_the_function_usable(fault, words, backend):
    compiled, x = tf.function(fault), tf.range(500)
    with pytest.raises(tf.errors.InvalidArgumentError) as failure:
        compiled(x, tf.constant(700))
    assert words in str(failure.value)
    assert f'File "{__file__}", line {fault.__code__.co_firstlineno}' in str(failure.value)
    np.testing.assert_array_equal(compiled(x, tf.constant(7)), fault(x, tf.constant(7)))


# Faults that the generator of graphs found.


def agrees_with_eager(function, *arrays):
    tensors = [tf.constant(array) for array in arrays]
    for got, wanted in zip(tf.function(function)(*tensors), function(*tensors), strict=True):
        np.testing.assert_array_equal(got, wanted)


def test_a_branch_does_not_overwrite_what_it_hands_on():
    def branch(x, row):
        y = x * 2
        if row > 0:
            changed = y.at[row].set(7.0)
            return y, changed
        return x, x

    agrees_with_eager(branch, normal(30, 30), 3)


def test_state_that_changes_places_through_a_branch():
    def rotate(a, b, fallback, order):
        for iteration in tf.range(3):
            mixed = tf.gather(b, order)
            a, b = b, fallback if iteration % 2 == 1 else mixed
        return a, b

    agrees_with_eager(rotate, normal(40), normal(40), normal(40), random.permutation(40))


def test_a_loop_does_not_take_the_buffer_of_a_value_from_outside():
    def reset(x, n):
        outside, state = x[:n] * 2, x * 3
        for _ in tf.range(2):
            state = tf.ensure_shape(outside, [40])
        return (state,)

    agrees_with_eager(reset, normal(40), 40)


@pytest.mark.parametrize("rows", [0, 1, 95, 96, 1000])
def test_layers_on_an_unknown_batch(rows):
    specs = [tf.TensorSpec(shape) for shape in ([None, 21], [21, 50], [9, 50])]
    layers = tf.function(lambda x, a, b: tf.matmul(tf.nn.relu(x @ a), b, transpose_b=True), input_signature=specs)
    x, a, b = normal(rows, 21), normal(21, 50), normal(9, 50)
    np.testing.assert_allclose(layers(x, a, b), np.maximum(x @ a, 0) @ b.T, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_threads_keep_their_own_strips_of_each_product(count, threads):
    threads(count)
    a, b, c = normal(2, 300, 400), normal(2, 400, 410), normal(400, 290)
    first, second = tf.function(lambda a, b, c: (a @ b, a @ c))(a, b, c)
    np.testing.assert_allclose(first, a @ b, atol=1e-3)
    np.testing.assert_allclose(second, a @ c, atol=1e-3)


@pytest.mark.parametrize("length", [11, 21, 45, 61, 100])
@pytest.mark.parametrize("step", [1, 2, 3, -4, 7])
def test_the_last_vector_touches_only_the_elements_that_exist(length, step):
    def update(x, y, order):
        part = x[::step] // y
        return x.at[::step].set(part + tf.gather(y, order)), tf.reduce_min(part)

    x, y = (random.integers(50, 999, length * abs(step)), random.integers(1, 9, length))
    order, wanted = random.permutation(length), x.copy()
    wanted[::step] = x[::step] // y + y[order]
    got, least = tf.function(update)(x, y, order)
    np.testing.assert_array_equal(got, wanted)
    assert least == (x[::step] // y).min()


def test_an_index_in_a_loop_may_count_from_either_end():
    @tf.function
    def follow(links, at):
        for _ in tf.range(4):
            at = links[at]
        return at

    links = np.int32([-1, 7, -3, 2, -2])
    assert follow(links, tf.constant(0)).numpy() == links[links[links[links[0]]]]
    for start in (1, -6):
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"index (7|-6)"):
            follow(links, tf.constant(start))


def test_a_padded_vector_of_scattered_bytes_compiles():
    x, y = random.integers(0, 4, (48, 40), np.int8), random.integers(0, 2, (40, 300), np.int8)
    got = tf.function(lambda x, y: tf.matmul(x + x, y, transpose_b=True))(x, y.T.copy())
    np.testing.assert_array_equal(got, (x + x) @ y)


def test_a_slice_of_an_empty_axis_with_a_computed_end():
    doubled = tf.function(lambda x, end: 2 * x[..., :end] + 1)
    assert doubled(normal(40, 0), tf.constant(3)).shape == (40, 0)


def test_a_product_with_a_merged_transpose_fails_in_the_same_words():
    product = tf.function(lambda a, b: tf.transpose(a) @ b, input_signature=[tf.TensorSpec([None, None])] * 2)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"shapes \(3, 2\) and \(4, 5\)"):
        product(normal(2, 3), normal(4, 5))


def test_two_reshapes_of_an_empty_tensor_are_not_merged():
    def subject(x):
        return tf.reshape(tf.reshape(x, [-1, 7]), [-1, 0])

    assert tf.function(subject)(normal(0)).shape == subject(normal(0)).shape == (7, 0)


def test_a_failure_that_the_optimiser_foresees_names_the_sizes_of_the_run():
    @tf.function(input_signature=[tf.TensorSpec([2, None]), tf.TensorSpec([None, 5])])
    def subject(x, y):
        if tf.rank(x) + tf.shape(x)[0] < 0:
            x = y
        return tf.concat([x, tf.ones([1, 3])], axis=1)

    with pytest.raises(tf.errors.InvalidArgumentError, match=r"\(2, 4\) and \(1, 3\)"):
        subject(normal(2, 4), normal(1, 5))


@pytest.mark.parametrize(("indices", "named"), [([5, 0, 7], 7), ([9, -2], -2)])
def test_of_a_few_bad_indices_the_error_names_the_same_as_eagerly(indices, named):
    for gather in (tf.gather, tf.function(tf.gather)):
        with pytest.raises(tf.errors.InvalidArgumentError, match=f"index {named} "):
            gather(normal(3), tf.constant(indices))
