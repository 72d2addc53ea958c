"""Arithmetic is NumPy's to the last bit, unless `fast_math` says that it need not be."""

import math
import os
import pickle
import random
import re
from fractions import Fraction

import numpy as np
import pytest

import autograph as tf
from autograph.runtime.cpu.llvm import target
from autograph.runtime.lower.passes import fission

numbers = np.random.default_rng(0)
needs_fma = pytest.mark.skipif(not target.current().has_fma, reason="this CPU cannot fuse")

FORMS = ["({} + {})", "({} - {})", "({} * {})", "({} * {} + {})", "({} - {} * {})", "({} / {})", "(-{})"]
FORMS += ["lib.sqrt(abs({}))", "(1 / lib.sqrt(abs({})))", "lib.square({})", "({} / 3)", "({} / 4)", "(0.1 * {} * 0.7)"]
FORMS += ["({} + 1e3 - 1e3)", "lib.where({} > {}, a, b)"]


def formula(chooser, depth):
    if depth == 0:
        return chooser.choice("abc")
    form = chooser.choice(FORMS)
    return form.format(*[formula(chooser, chooser.randrange(depth)) for _ in range(form.count("{}"))])


def assert_same_bits(got, expected, note=""):
    got, expected = np.asarray(got), np.asarray(expected)
    np.testing.assert_array_equal(got, expected, note, strict=True)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(expected[got == 0]), note)


def check_random_formulas(seed):
    chooser, numbers = random.Random(seed), np.random.default_rng(seed)
    text = f"lambda a, b, c: [{', '.join(formula(chooser, 4) for _ in range(4))}]"
    dtype, shape = ["float16", "float32", "float64"][seed % 3], chooser.choice([(), (3,), (7, 5), (1003,)])
    arrays = [numbers.standard_normal(each).astype(dtype) for each in (shape, shape, shape[1:])]
    specs = [tf.TensorSpec([None] * x.ndim if seed % 2 else x.shape, dtype) for x in arrays]
    with np.errstate(all="ignore"):
        expected = eval(text, {"lib": np})(*arrays)
    for pair in zip(tf.function(eval(text, {"lib": tf}), specs, autograph=False)(*arrays), expected, strict=True):
        assert_same_bits(*pair, text)


@pytest.mark.parametrize("seed", range(int(os.environ.get("AUTOGRAPH_TEST_FORMULAS", 30))))
def test_random_formulas_give_the_bits_that_numpy_does(seed, backend):
    check_random_formulas(seed)


def dot(x, y):
    total = 0.0
    for i in tf.range(len(x)):
        total += x[i] * y[i]
    return total


def two_terms_or_one(x, y):
    total = 0.0
    for i in tf.range(len(x)):
        total -= tf.sqrt(abs(x[i]))
        if y[i] > 0:
            total = y[i] / x[i] + total
    return total


def compensated(x, y):
    total, lost = 0.0, 0.0
    for item in x * y:
        following = total + (item - lost)
        total, lost = following, (following - total) - (item - lost)
    return total


def through_a_table(x, y):
    total = 0.0
    for item in x:
        total += tf.sqrt(abs(y[tf.cast(item, tf.int32)]))
    return total


def row_by_row(x, y):
    totals = tf.zeros([30])
    for i in tf.range(30):
        total = 0.0
        for j in tf.range(10):
            total += x[i + j] * y[j]
        totals = totals.at[i].set(total)
    return totals


def builtin_sums(x, y):
    return sum(x, y[0]) + sum(tf.reshape(y, [-1, 3])) + sum(item * 3 for item in x)


def product_added_in_place(x, y):
    left, right = (tf.round(8 * tf.reshape(tf.tile(each, [40]), [40, -1])) for each in (x, y))
    total = x[:40, None] * y[:40]
    for _ in tf.range(3):
        total += tf.matmul(left, right, transpose_b=True)  # Its own sums are of whole numbers, and so are exact.
        left = -left
    return total


def repeated_updates(x, y):
    return x + tf.scatter_nd(tf.range(len(y))[:, None] % 2, tf.round(8 * y), x.shape)


SUMS = [dot, two_terms_or_one, compensated, through_a_table, row_by_row, builtin_sums]
SUMS += [product_added_in_place, repeated_updates]


def check_order(function):
    x, y = (tf.constant(numbers.standard_normal(600), tf.float32) for _ in range(2))
    assert_same_bits(tf.function(function)(x, y), function(x, y))


@pytest.mark.parametrize("function", SUMS)
def test_sums_keep_the_order_written(function, backend, monkeypatch):
    monkeypatch.setattr(fission, "STRIP", 256)
    check_order(function)


@pytest.mark.parametrize("length", [0, 1, 17, 18, fission.STRIP + 1, fission.STRIP + 2, 3 * fission.STRIP + 40])
def test_slow_terms_are_computed_in_a_kernel_and_added_in_order(length):
    def roots(x):
        total = 0.0
        for item in x:
            total += tf.sqrt(item)
        return total

    concrete = tf.function(roots).get_concrete_function(tf.TensorSpec([None]))
    assert re.search(r"for all .*\n(.*\n){0,2}.*sqrt", concrete.compiler_ir("loops"))
    x = numbers.random(length, np.float32)
    assert_same_bits(concrete(x), np.cumsum(np.sqrt(np.append(np.float32(0), x)))[-1])


def test_builtin_sum_of_python_floats_is_as_exact_as_this_pythons(backend):
    def totals(x):
        grown = [float(item) for item in x if item != 0]
        fixed = [float(x[0]), 1, float(x[1]), 0.1, float(x[2])]
        found = sum(grown), sum(fixed), sum(float(item) for item in x if item < 5), sum([0.1] * 10, float(x[1]))
        return [tf.cast(0, tf.float64) + each for each in (*found, sum(item for item in [*fixed, x[0], 0.3]))]

    staged = tf.function(totals)
    for x in ([1e16, 1.0, -1e16, 0.1], [0.1, 0.2, 0.3, 0.0], [np.inf, 1.0, 1e308, 1e308], [0.0, 0.0, 0.0, 0.0]):
        assert_same_bits(staged(np.array(x)), totals(tf.constant(x, tf.float64)))


@pytest.mark.parametrize("scale", [1.0, 2.0**-1040, 2.0**1000])
def test_hypot_is_exact_where_the_squares_are(scale, backend):
    staged = tf.function(lambda x: math.hypot(float(x[0]), float(x[1])) == float(x[2]))
    sides = [(m * m - n * n, 2 * m * n, m * m + n * n) for m in range(2, 12) for n in range(m)]
    assert all(staged(np.array(each) * scale) for each in sides)


def test_builtin_sum_of_unknown_rows_has_the_shape_of_one(backend):
    concrete = tf.function(lambda x: sum(x)).get_concrete_function(tf.TensorSpec([None, 3]))
    assert concrete.structured_outputs.shape == [3]
    assert concrete(tf.zeros([0, 3])).numpy().tolist() == [0, 0, 0]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("exponent", [3, 4, 5, -2, -5, 1.5, 2.5, -0.5, -2.5])
def test_small_powers_are_within_one_ulp(exponent, dtype):
    limits = np.finfo(dtype)
    sizes = np.array([0, limits.smallest_subnormal, limits.tiny, 1, 4, limits.max, np.inf, np.nan], dtype)
    x = np.concatenate([sizes, -sizes, np.frombuffer(numbers.bytes(40_000), dtype), numbers.random(5000, dtype) * 9])
    concrete = tf.function(lambda x: x**exponent).get_concrete_function(x)
    assert "pow" not in concrete.compiler_ir("loops")
    with np.errstate(all="ignore"):
        expected = np.power(x.astype(np.longdouble), np.full(len(x), exponent, np.longdouble)).astype(dtype)
    got, ordinary = concrete(x).numpy(), np.isfinite(expected) & (expected != 0)
    np.testing.assert_array_max_ulp(got[ordinary], expected[ordinary], 1)
    assert_same_bits(got[:16][~ordinary[:16]], expected[:16][~ordinary[:16]])


# With one rounding, this is what the rounding of the product loses. With two it is 0.
X = np.full(20, 0.1, np.float32)
SQUARE = X * X
LOST = float(Fraction(float(X[0])) ** 2 - Fraction(float(SQUARE[0])))


def residue(x, square):
    return x * x - square


def lost(result):
    (value,) = set(np.ravel(result).tolist())
    return value


@needs_fma
@pytest.mark.parametrize("size", [1, 20])
def test_only_fast_math_fuses_though_both_share_a_cache(size):
    results = [tf.function(residue, fast_math=fast)(X[:size], SQUARE[:size]) for fast in (False, True, False)]
    assert list(map(lost, results)) == [0, LOST, 0]


@needs_fma
@pytest.mark.parametrize("outer", [False, True])
def test_a_decorated_callee_keeps_its_choice_and_any_other_takes_the_callers(outer):
    exact, fast = tf.function(residue), tf.function(residue, fast_math=True)
    caller = tf.function(lambda *both: [each(*both) for each in (exact, fast, residue)], fast_math=outer)
    assert list(map(lost, caller(X, SQUARE))) == [0, LOST, LOST * outer]


@pytest.mark.parametrize("outer", [False, True])
def test_nothing_fuses_across_an_exact_function(outer):
    square = tf.function(lambda x: x * x, fast_math=not outer)
    assert lost(tf.function(lambda x, y: square(x) - y, fast_math=outer)(X, SQUARE)) == 0


@needs_fma
@pytest.mark.parametrize("caller", ["eager", "exact", "fast"])
@pytest.mark.parametrize("fast", [False, True])
def test_a_gradient_is_as_exact_as_its_function(fast, caller):
    @tf.function(fast_math=fast)
    def forward(w, x):
        return tf.stack([w * x, w])

    def slope(w, x, square):
        with tf.GradientTape() as tape:
            tape.watch(w)
            result = forward(w, x)
        return tape.gradient(result, w, output_gradients=tf.stack([x, -square]))  # That is the residue.

    run = slope if caller == "eager" else tf.function(slope, fast_math=caller == "fast")
    assert lost(run(tf.ones(20), tf.constant(X), tf.constant(SQUARE))) == LOST * fast


@needs_fma
@pytest.mark.parametrize("fast", [False, True])
def test_saving_and_pickling_keep_the_choice(fast, tmp_path):
    module = tf.Module()
    module.residue = tf.function(residue, [tf.TensorSpec([None])] * 2, fast_math=fast)
    tf.saved_model.save(module, str(tmp_path))
    for copy in (tf.saved_model.load(str(tmp_path)).residue, pickle.loads(pickle.dumps(module.residue))):
        assert lost(copy(X, SQUARE)) == LOST * fast
        assert lost(tf.function(lambda *both: copy(*both), fast_math=not fast)(X, SQUARE)) == LOST * fast


def test_fast_math_lets_a_loop_add_in_any_order():
    x = np.arange(100, dtype=np.float32)
    exact, fast = (tf.function(dot, fast_math=each).get_concrete_function(x, x) for each in (False, True))
    assert "reduce add" in fast.compiler_ir("loops") and "reduce add" not in exact.compiler_ir("loops")
    assert fast(x, x) == x @ x
