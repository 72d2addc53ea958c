"""`vmap` and `vectorized_map` against a Python loop over the items."""

import collections
import pickle
import re

import numpy as np
import pytest

import autograph as tf

RANDOM = np.random.default_rng(0)
ROWS, MATRIX = RANDOM.normal(size=(5, 40)), RANDOM.normal(size=(40, 40)) / 7
WEIGHTS = tf.constant(MATRIX)
Pair = collections.namedtuple("Pair", "left right")


def layer(x):
    return tf.tanh(tf.linalg.matvec(WEIGHTS, x))


def looped(function, *arrays):
    results = [function(*map(tf.constant, item)) for item in zip(*arrays)]
    return tf.nest.map_structure(lambda *leaves: np.stack(leaves), *results)


def assert_same(got, expected):
    tf.nest.assert_same_structure(got, expected)
    for x, y in zip(tf.nest.flatten(got), tf.nest.flatten(expected)):
        np.testing.assert_allclose(np.array(x), np.array(y), rtol=1e-9, atol=1e-12, strict=True)


def graph_of(function, *arrays):
    compiled = tf.function(lambda *tensors: tf.vmap(function)(*tensors))
    return compiled.get_concrete_function(*map(tf.constant, arrays)).compiler_ir("graph")


# Arguments and results.


def test_axes_may_be_anywhere_and_nested():
    def function(pair, scale, *, shift):
        return {"sum": pair.left["x"] + pair.right * scale + shift, "outer": pair.right[:, None] * pair.left["y"]}

    x, y, right, shift = ROWS, ROWS[0, :3], ROWS.T * 2, ROWS[:, 0]
    mapped = tf.vmap(function, in_axes=(Pair({"x": 0, "y": None}, -1), None), out_axes={"sum": 1, "outer": -2})
    got = mapped(Pair({"x": x, "y": y}, right), 3.0, shift=shift)
    items = [function(Pair({"x": x[i], "y": y}, right[:, i]), 3.0, shift=shift[i]) for i in range(5)]
    assert type(got["sum"]) is np.ndarray
    assert_same(got, {key: np.stack([item[key] for item in items], axis) for key, axis in [("sum", 1), ("outer", -2)]})


def test_shared_arguments_may_be_anything_and_shared_results_are_repeated_or_kept():
    def function(x, name, w, nothing):
        return getattr(np, name)(x), w * 2, w * 2, 1, nothing

    got = tf.vmap(function, (0, None, None, 0), (0, 0, None, 0, 0))(ROWS, "sum", MATRIX[0], None)
    assert got[-1] is None
    assert_same(got[:-1], (ROWS.sum(1), np.tile(MATRIX[0] * 2, (5, 1)), MATRIX[0] * 2, np.ones(5, int)))


def test_axis_size_serves_when_nothing_is_mapped():
    assert_same(tf.vmap(lambda w: w + 1, None, axis_size=2)(ROWS[0]), np.stack([ROWS[0] + 1] * 2))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: tf.vmap(np.add)(ROWS, MATRIX), ValueError, "sizes 5 and 40"),
        (lambda: tf.vmap(np.add, (0,))(ROWS, ROWS), ValueError, "in_axes has"),
        (lambda: tf.vmap(np.add)(ROWS, 1.0), ValueError, "give it None"),
        (lambda: tf.vmap(np.sin, 2)(ROWS), ValueError, "axis 2"),
        (lambda: tf.vmap(np.sin, None)(ROWS), ValueError, "axis_size"),
        (lambda: tf.vmap(np.sin, out_axes=None)(ROWS), ValueError, "depends on the mapped"),
        (lambda: tf.vmap(np.sin, out_axes=2)(ROWS), ValueError, "out_axes is 2"),
        (lambda: tf.vmap(np.sin, 0.5), TypeError, "in_axes must be"),
        (lambda: tf.vmap(3), TypeError, "can be called"),
    ],
)
def test_misuse_is_explained(call, error, words):
    with pytest.raises(error, match=words):
        call()


def smoothed(u, rate):
    for _ in range(3):
        u[1:-1] += rate * (u[2:] - 2 * u[1:-1] + u[:-2])
    return u if u[0] > 0 else -u


def squared_norm(x):
    return tf.reduce_sum(layer(x) ** 2)


@pytest.mark.parametrize("outer", [lambda f: f, tf.function, tf.jit], ids=["plain", "function", "jit"])
@pytest.mark.parametrize("inner", [lambda f: f, tf.jit], ids=["plain", "jit"])
def test_numpy_code_is_mapped_anywhere_and_leaves_its_arguments(outer, inner):
    rows, function = ROWS.copy(), inner(smoothed)
    got = outer(lambda rows: tf.vmap(function, (0, None))(rows, 0.25))(rows)
    assert_same(got, np.stack([smoothed(row.copy(), 0.25) for row in ROWS]))
    assert_same(rows, ROWS)


@pytest.mark.parametrize("outer", [lambda f: f, tf.function], ids=["plain", "function"])
@pytest.mark.parametrize("inner", [lambda f: f, tf.function], ids=["plain", "function"])
def test_tensors_give_tensors(outer, inner):
    function = inner(squared_norm)
    got = outer(lambda rows: tf.vmap(function)(rows))(tf.constant(ROWS))
    assert tf.is_tensor(got)
    assert_same(got, looped(squared_norm, ROWS))


def test_strings_are_mapped():
    assert tf.vmap(lambda text: text + "!")(tf.constant(["a", "b"])).numpy().tolist() == [b"a!", b"b!"]


@pytest.mark.parametrize("given", [np.array, tf.constant])
@pytest.mark.parametrize("outer", [lambda f: f, tf.function, tf.jit], ids=["plain", "function", "jit"])
def test_what_cannot_be_compiled_is_a_python_loop(given, outer, fallback):
    def function(x, w):
        return x * len(repr(float(x[0]))), w

    with pytest.warns(tf.errors.FallbackWarning):
        got = outer(lambda x, w: tf.vmap(function, (1, None), (1, None))(x, w))(given(ROWS), given(MATRIX))
    assert_same(got, (ROWS * [len(repr(x)) for x in ROWS[0].tolist()], MATRIX))


def test_it_can_be_pickled():
    assert_same(pickle.loads(pickle.dumps(tf.vmap(squared_norm, 1)))(ROWS.T), looped(squared_norm, ROWS))


# With other transforms.


def test_it_nests_with_itself():
    table = tf.vmap(tf.vmap(lambda a, b: np.abs(a - b).max() + a @ b, (None, 0)), (0, None))(ROWS, MATRIX)
    assert_same(table, np.abs(ROWS[:, None] - MATRIX).max(-1) + ROWS @ MATRIX.T)


def halved_until_small(x):
    while tf.reduce_sum(x * x) > 6:
        x = layer(x) * 0.5 + x * 0.5
    return tf.reduce_sum(x)


def root_where_it_exists(x):
    if x[0] > 0:
        return tf.sqrt(x[0]) * squared_norm(x)
    return tf.sqrt(-x[0]) + tf.reduce_sum(layer(-x))


def three_layers(x):
    for _ in tf.range(3):
        x = layer(x)
    return tf.reduce_sum(x)


def sum_of_positives(x):
    y = layer(x)
    return tf.reduce_sum(layer(x * tf.reduce_mean(y[y > 0])))


def from_its_peak(x):
    y = layer(x)
    return y[tf.argmax(x)] + tf.reduce_sum(y.at[tf.argmin(x)].set(0.0)[tf.argmax(y) :])


def scanned(x):
    return tf.reduce_sum(tf.scan(lambda h, step: layer(h) + step, x[:4], x))


@tf.custom_gradient
def clipped(x):
    return x, lambda upstream: tf.clip_by_value(upstream * tf.abs(x), -0.1, 0.1)


def clipped_inside(x):
    return squared_norm(clipped(x))


PROGRAMS = [halved_until_small, root_where_it_exists, three_layers, sum_of_positives, from_its_peak, scanned]


def gradient_of(function):
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        return tape.gradient(y, x)

    return gradient


@pytest.mark.parametrize("function", [*PROGRAMS, clipped_inside])
def test_programs_and_their_gradients_in_either_order(function, backend):
    def everything(rows):
        total = tf.grad(lambda rows: tf.reduce_sum(tf.vmap(function)(rows)))
        return tf.vmap(function)(rows), total(rows), tf.vmap(tf.grad(function))(rows)

    gradients = looped(gradient_of(function), ROWS)
    assert_same(tf.function(everything)(tf.constant(ROWS)), (looped(function, ROWS), gradients, gradients))


@pytest.mark.parametrize("function", PROGRAMS)
def test_a_shared_matrix_makes_one_product_whatever_the_control_flow(function):
    products = [line for line in graph_of(function, ROWS).splitlines() if "MatMul" in line]
    assert products and all("[5, 40]" in line or "[?, 40]" in line for line in products)


@pytest.mark.parametrize("function", PROGRAMS)
@pytest.mark.parametrize("width", [40, None])
def test_sizes_may_be_unknown_and_there_may_be_no_items(function, width, monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_BACKEND", "interpreter")
    mapped = tf.function(lambda x: tf.vectorized_map(function, x), [tf.TensorSpec([None, width], tf.float64)])
    for count in (5, 1, 0):
        assert_same(mapped(ROWS[:count]), looped(function, ROWS)[:count])


def bare_root(x):
    """Unlike that of `tf.sqrt`, its gradient makes NaN of a zero where x is negative."""
    return tf.exp(tf.math.log(x) / 2)


def root_on_one_side(x):
    root = bare_root(x[0])
    return root * squared_norm(x) if x[0] > 0 else squared_norm(x)


def root_in_a_loop_that_may_not_run(x):
    root, total = bare_root(x[0]), squared_norm(x)
    for _ in tf.range(2 * tf.cast(x[0] > 0, tf.int32)):
        total += root
    return total


def root_that_a_loop_overwrites(x):
    y = bare_root(x[0])
    for _ in tf.range(tf.cast(x[0] < 0, tf.int32)):
        y = squared_norm(x)
    return y


def root_from_a_list(x):
    roots = tf.TensorArray(tf.float64, 2).write(0, bare_root(x[0])).write(1, bare_root(-x[0]))
    return roots.read(tf.cast(x[0] < 0, tf.int32)) * squared_norm(x)


def root_in_another_result(x):
    root = bare_root(x[0])
    return (root if x[0] > 0 else squared_norm(x)), root


def slope_of_a_root(x):
    return tf.reduce_sum(gradient_of(root_on_one_side)(x))


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    "function",
    [
        root_on_one_side,
        root_in_a_loop_that_may_not_run,
        root_that_a_loop_overwrites,
        root_from_a_list,
        root_in_another_result,
        slope_of_a_root,
    ],
)
def test_a_value_that_an_item_leaves_unused_does_not_spoil_its_gradient(function, monkeypatch):
    def total(rows):
        return tf.reduce_sum(tf.nest.flatten(tf.vectorized_map(function, rows))[0])

    monkeypatch.setenv("AUTOGRAPH_BACKEND", "interpreter")
    expected = looped(gradient_of(lambda x: tf.nest.flatten(function(x))[0]), ROWS)
    assert np.isfinite(expected).all() and ROWS[:, 0].min() < 0 < ROWS[:, 0].max()
    assert_same(tf.function(gradient_of(total))(tf.constant(ROWS)), expected)
    assert_same(gradient_of(tf.function(total))(tf.constant(ROWS)), expected)


def test_a_users_gradient_of_a_shared_value_is_applied_for_each_item():
    def loss(w):
        return tf.reduce_sum(tf.vectorized_map(lambda x: tf.reduce_sum(clipped(w) * x), tf.constant(ROWS)))

    assert_same(tf.function(gradient_of(loss))(WEIGHTS[0]), gradient_of(loss)(WEIGHTS[0]))


def test_variables_that_are_read_inside_get_gradients():
    w = tf.Variable(MATRIX)

    def step(rows):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.vectorized_map(lambda x: tf.tanh(tf.linalg.matvec(w, x)), rows))
        return tape.gradient(loss, w)

    assert_same(tf.function(step)(tf.constant(ROWS)), step(tf.constant(ROWS)))


# What is a loop, and what is not.


def test_small_bodies_with_their_own_control_flow_stay_one_loop():
    def root(a):
        x = a
        while abs(x * x - a) > 1e-12:
            x = (x + a / x) / 2
        return x + 1

    squares = np.abs(ROWS[0])
    assert "Nonzero" not in graph_of(root, squares)
    assert_same(tf.vmap(root)(squares), np.sqrt(squares) + 1)


def test_factorisations_are_batched():
    def function(m, b):
        return tf.linalg.svd(m, compute_uv=False), tf.linalg.solve(WEIGHTS, b[:, None]), tf.linalg.det(m)

    matrices = RANDOM.normal(size=(5, 3, 3))
    assert "While" not in graph_of(function, matrices, ROWS)
    assert_same(tf.vmap(function)(matrices, ROWS), looped(function, matrices, ROWS))


def test_large_intermediates_are_made_a_chunk_at_a_time(monkeypatch):
    def function(x):
        return tf.reduce_sum(tf.sin(x[:, None] * x), 0)

    monkeypatch.setattr("autograph.tracing.batching.transform._MOST_ELEMENTS", 3200)
    graph = graph_of(function, ROWS)
    assert "[2, 40, 40]" in graph and "[5, 40, 40]" not in graph
    total = tf.function(lambda rows: tf.reduce_sum(tf.vectorized_map(function, rows) ** 2))
    assert_same(gradient_of(total)(tf.constant(ROWS)), gradient_of(total.python_function)(tf.constant(ROWS)))


def test_a_jacobian_is_one_backward_pass():
    @tf.function
    def jacobian(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x)
        return tape.jacobian(y, x)

    x = tf.constant(ROWS[0])
    assert "While" not in jacobian.get_concrete_function(x).compiler_ir("graph")
    assert_same(jacobian(x), (1 - np.tanh(MATRIX @ ROWS[0]) ** 2)[:, None] * MATRIX)


# Errors.


def guarded(x, i):
    y = layer(x)
    if i < 40:
        assert i != 7, "seven"
        y = layer(y * y[i] + tf.cast(6 // i, tf.float64))
    return y


@pytest.mark.parametrize(
    ("last", "error"), [(7, AssertionError), (-41, IndexError), (0, ZeroDivisionError)], ids=["assert", "index", "zero"]
)
def test_only_items_that_reach_an_op_can_fail_there(last, error, backend):
    fine, bad = np.array([1, 99, -3, 40, 2]), np.array([1, 99, -3, 40, last])
    mapped = tf.function(lambda *tensors: tf.vmap(guarded)(*tensors))
    assert_same(mapped(tf.constant(ROWS), tf.constant(fine)), looped(guarded, ROWS, fine))
    with pytest.raises(Exception) as expected:
        looped(guarded, ROWS, bad)
    with pytest.raises(type(expected.value)):
        mapped(tf.constant(ROWS), tf.constant(bad))


def test_a_shared_op_fails_only_if_some_item_reaches_it(backend):
    def function(x, i):
        return layer(x) * WEIGHTS[i, 0] if x[0] > 100 else layer(x)

    mapped = tf.function(
        tf.vmap(function, (0, None)), [tf.TensorSpec([None, 40], tf.float64), tf.TensorSpec([], tf.int32)]
    )
    assert_same(mapped(ROWS, 99), looped(layer, ROWS))
    with pytest.raises(tf.errors.InvalidArgumentError, match="99"):
        mapped(ROWS + 200, 99)


def test_handlers_work_inside_and_around(backend):
    def solved(m):
        try:
            return tf.linalg.solve(m, tf.ones([2, 1], tf.float64))
        except tf.errors.InvalidArgumentError:
            return tf.zeros([2, 1], tf.float64)

    @tf.function
    def around(matrices):
        try:
            return tf.reduce_sum(tf.vmap(tf.linalg.inv)(matrices)), tf.vmap(lambda m: m[0, 0] if m[0, 1] else m[1, 1])(
                matrices
            )[0]
        except tf.errors.InvalidArgumentError:
            return tf.reduce_sum(tf.vmap(solved)(matrices)), matrices[0, 0, 0]

    assert around(tf.constant([np.eye(2) * 2, np.ones((2, 2))]))[0] == 1
    assert around(tf.constant([np.eye(2) * 2, np.eye(2)]))[0] == 3


@pytest.mark.parametrize("counts", [[1, 2], [0, 2], [2, 0]])
def test_results_of_different_shapes_cannot_be_stacked(counts, backend):
    mapped = tf.vmap(lambda n: tf.range(n))
    assert_same(mapped(tf.constant([2, 2])), np.int32([[0, 1], [0, 1]]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="cannot be stacked"):
        mapped(tf.constant(counts))


# Effects.


def test_effects_happen_for_each_item_in_order(capsys):
    total, seen = tf.Variable(0.0, dtype=tf.float64), []

    def adds(x):
        total.assign_add(x)
        return total * 1

    def prints(x):
        tf.print(x)
        seen.append(x)
        return x

    assert_same(tf.vmap(adds)(tf.constant(ROWS[0])), np.cumsum(ROWS[0]))
    tf.function(lambda x: tf.vectorized_map(prints, x))(tf.range(3))
    assert capsys.readouterr().err.split() == ["0", "1", "2"] and list(map(int, seen)) == [0, 1, 2]


def walk(x):
    for _ in tf.range(3):
        x = layer(x) + tf.random.normal([40], dtype=tf.float64)
    return x + tf.random.uniform([], dtype=tf.float64, seed=3)


def walk_of_its_own_length(x):
    for _ in tf.range(tf.argmax(x) % 3):
        x = layer(x) + tf.random.normal([40], dtype=tf.float64)
    return x


def rejection(x):
    while tf.random.uniform([]) < 0.6:
        x = layer(x)
    return x


@pytest.mark.parametrize("function", [walk, walk_of_its_own_length, rejection])
def test_each_item_draws_the_numbers_that_it_would_in_a_loop(function, backend):
    def draws(mapped):
        tf.random.set_seed(1)
        return mapped(tf.constant(ROWS)), tf.random.uniform([], dtype=tf.float64)

    assert_same(draws(tf.vmap(function)), draws(lambda rows: looped(function, rows.numpy())))
    assert ("[40, 1] = MatMul" in graph_of(function, ROWS)) == (function is rejection)


def test_numpys_own_stream_is_kept():
    def noisy(x, generator):
        return x + generator.normal()

    got = tf.vmap(noisy, (0, None))(ROWS[0], np.random.default_rng(1))
    assert_same(got, ROWS[0] + np.random.default_rng(1).normal(size=40))


@pytest.mark.parametrize("size", [None, 67, 200])
def test_loops_of_different_lengths_share_vectors(size):
    def steps_to_one(n):
        steps, most, pair = tf.constant(0), n, tf.zeros([2], tf.int32)
        while n != 1:  # A lane that did not exist would never get there from 0.
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps, most, pair = steps + 1, tf.maximum(most, n), pair[::-1] + tf.stack([n, 1])
        return steps, most, pair

    def common_divisor(a, b):
        while b != 0:  # A lane that had ended would divide by 0.
            a, b = b, a % b
        return a

    def escape_time(c):
        z, steps = c, tf.constant(0)
        while abs(z) < 2 and steps < 30:
            z, steps = z * z + c, steps + 1
        return steps, z

    numbers, points = np.arange(1, 1 + (size or 53), dtype=np.int32), np.linspace(-2.5, 1, size or 53)
    for function, arrays in [
        (steps_to_one, [numbers]),
        (common_divisor, [numbers, numbers % 7]),
        (escape_time, [points]),
    ]:
        compiled = tf.function(tf.vmap(function), [tf.TensorSpec([size], x.dtype) for x in arrays])
        expected = looped(lambda *item: tf.nest.map_structure(tf.convert_to_tensor, function(*item)), *arrays)
        assert_same(compiled(*arrays), expected)
    assert re.search(r"fmul <\d+ x double>", compiled.get_concrete_function().compiler_ir("llvm"))
