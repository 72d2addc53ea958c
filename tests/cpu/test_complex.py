"""Complex numbers in machine code, against NumPy: on branch cuts, at zeros, infinities and NaN, and near overflow."""

import itertools
import re

import numpy as np
import pytest

import autograph as tf

DTYPES = [np.complex64, np.complex128]
FUNCTIONS = {
    **{"abs": np.abs, "sign": np.sign, "angle": np.angle, "conj": np.conj, "negative": np.negative},
    **{"sqrt": np.sqrt, "exp": np.exp, "expm1": np.expm1, "log": np.log, "log1p": np.log1p},
    **{"sin": np.sin, "cos": np.cos, "tan": np.tan, "sinh": np.sinh, "cosh": np.cosh, "tanh": np.tanh},
    **{"asin": np.arcsin, "acos": np.arccos, "atan": np.arctan},
    **{"asinh": np.arcsinh, "acosh": np.arccosh, "atanh": np.arctanh, "reciprocal": lambda z: 1 / z},
}


def compiled(function, *arrays):
    """The function's results, from machine code alone."""
    concrete = tf.function(function).get_concrete_function(*arrays)
    assert "host" not in concrete.compiler_ir("loops")
    return tf.nest.map_structure(np.asarray, concrete(*arrays))


def grid(sizes, dtype):
    """Every number whose parts have these sizes, with both signs."""
    parts = [sign * size for size in sizes for sign in (1, -1)]
    return np.array([complex(*pair) for pair in itertools.product(parts, parts)], dtype)


def edges(dtype):
    limits = np.finfo(dtype)
    tiny, largest, eps = float(limits.tiny), float(limits.max), float(limits.eps)
    small = [0.0, float(limits.smallest_subnormal), tiny, tiny**0.5 / 3, tiny**0.5 * 3, eps, 1e-3]
    middling = [0.6, 0.8, 1 - eps, 1.0, 1 + eps, np.pi / 2, 2.0, np.pi, 19.0, 21.0]
    exponents = [factor * np.log(largest) for factor in (0.6, 0.999, 1.003, 1.5, 2.03, 3)]
    large = [1 / eps, largest**0.5 / 3, largest**0.5 * 3, largest / 5, largest, np.inf, np.nan]
    return grid(small + middling + exponents + large, dtype)


def normal(dtype, *shape):
    random = np.random.default_rng(shape)
    return np.array(random.normal(size=shape) + 1j * random.normal(size=shape), dtype)


def assert_agrees(got, expected, *operands, ulps=6, slack=0.0):
    """Each part by itself, with the sign of a zero. C leaves that sign open where there is no angle to take it from."""
    assert got.dtype == expected.dtype
    limits = np.finfo(got.dtype)
    has_signs = np.logical_and.reduce([np.isfinite(x) for x in operands])
    for ours, theirs in ((got.real, expected.real), (got.imag, expected.imag)):
        with np.errstate(all="ignore"):
            error = ulps * (limits.eps * (abs(theirs) + slack) + limits.smallest_subnormal)
            close = (ours == theirs) | (np.isfinite(theirs) & (abs(ours - theirs) <= error))
            close |= ~has_signs & np.isnan(expected) & (abs(ours) == abs(theirs))
        close &= (np.signbit(ours) == np.signbit(theirs)) | ~has_signs | (slack > 0)
        wrong = ~(close | (np.isnan(ours) & np.isnan(theirs)))
        assert not wrong.any(), (wrong.sum(), list(zip(*[x[wrong][:6].tolist() for x in (*operands, got, expected)])))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_agrees_with_numpy_everywhere(name, dtype):
    z = np.concatenate([edges(dtype), 3 * normal(dtype, 500)])
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[name](z)
    # NumPy's formulas for these two cancel, so only its error beside 1 is small.
    assert_agrees(compiled(getattr(tf.math, name), z), expected, z, slack=float(name in ("expm1", "log1p")))


@pytest.mark.parametrize("dtype", DTYPES)
def test_division_is_numpys_to_the_bit(dtype):
    limits = np.finfo(dtype)
    z = grid([0.0, float(limits.tiny), 0.7, 3.0, float(limits.max) / 2, np.inf, np.nan], dtype)
    a, b = np.repeat(z, len(z)), np.tile(z, len(z))
    with np.errstate(all="ignore"):
        assert_agrees(compiled(tf.divide, a, b), a / b, a, b, ulps=0)


@pytest.mark.parametrize("dtype", DTYPES)
def test_powers_agree_with_numpy(dtype):
    z, exponents = grid([0.0, 0.75, 1.0, np.inf, np.nan], dtype), [0, 1, 2, 3, 4, -1, -3, 7, 0.5, -2.5, 1 + 2j, -1j]
    a, b = np.tile(z, len(exponents)), np.repeat(np.array(exponents, dtype), len(z))
    with np.errstate(all="ignore"):
        expected = np.power(a, b)
        slack = np.nan_to_num(abs(expected), posinf=0)
    assert_agrees(compiled(tf.pow, a, b), expected, a, b, ulps=16, slack=slack)
    constant = compiled(lambda z: tf.concat([z**exponent for exponent in exponents], 0), z)
    assert_agrees(constant, expected, a, b, ulps=16, slack=slack)


def test_a_product_rounds_each_step_as_python_does():
    a, b = normal(np.complex128, 2, 100)
    assert compiled(tf.multiply, a, b).tolist() == [x * y for x, y in zip(a.tolist(), b.tolist())]


def test_bits_are_those_of_the_interleaved_parts():
    z = normal(np.complex64, 20)
    np.testing.assert_array_equal(compiled(lambda z: tf.bitcast(z, tf.int64), z), z.view(np.int64))
    np.testing.assert_array_equal(compiled(lambda bits: tf.bitcast(bits, tf.complex64), z.view(np.int64)), z)


@pytest.mark.parametrize("shape", [(3,), (40, 3), (3, 40)])
def test_products_along_axes(shape):
    z = normal(np.complex128, *shape)
    got = compiled(lambda z: [tf.reduce_prod(z), tf.reduce_prod(z, 0), tf.math.cumprod(z, -1)], z)
    for ours, theirs in zip(got, [z.prod(), z.prod(0), z.cumprod(-1)]):
        np.testing.assert_allclose(ours, theirs, rtol=1e-13)


@pytest.mark.parametrize("size", [2, 5, 40])
def test_matrices(size):
    a, b = normal(np.complex128, 2, 3, size, size)
    definite = a @ a.mT.conj() + np.eye(size)

    def algebra(a, b, definite):
        product = tf.matmul(a, b, adjoint_b=True)
        return [product, tf.linalg.solve(a, b), tf.linalg.det(a), tf.linalg.cholesky(definite)]

    expected = [a @ b.mT.conj(), np.linalg.solve(a, b), np.linalg.det(a), np.linalg.cholesky(definite)]
    for ours, theirs in zip(compiled(algebra, a, b, definite), expected):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("rows", "columns"), [(1, 130), (130, 1), (33, 17)])
def test_large_products_of_any_shape(rows, columns, dtype):
    a, b = normal(dtype, 2, rows, 70), normal(dtype, 70, columns)
    squares = tf.function(lambda a: tf.matmul(a, a, adjoint_b=True), input_signature=[tf.TensorSpec([None] * 3, dtype)])
    np.testing.assert_allclose(squares(a), a @ a.mT.conj(), atol=1000 * np.finfo(dtype).eps)
    signature = [tf.TensorSpec([None] * x.ndim, dtype) for x in (a, b)]
    for got in (compiled(tf.matmul, a, b), tf.function(lambda a, b: a @ b, input_signature=signature)(a, b)):
        np.testing.assert_allclose(got, a @ b, atol=300 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", DTYPES)
def test_arithmetic_runs_in_vectors_beside_other_kinds_of_access(dtype):
    """Lanes take pairs in an order of their own, which plain, strided and gathered elements and the index follow."""
    a, b = normal(dtype, 2, 203)
    x, places = np.arange(406, dtype=a.real.dtype), np.arange(203) * 7 % 203

    def mixed(a, b, x, places):
        weights = x[:203] + x[::2] + tf.gather(x, places) + tf.range(203, dtype=x.dtype)
        return a * b + a, weights * tf.math.real(a - b)

    weights = x[:203] + x[::2] + x[places] + x[:203]
    for got, expected in zip(compiled(mixed, a, b, x, places), [a * b + a, weights * (a - b).real]):
        np.testing.assert_allclose(got, expected, rtol=1e-5)
    assert re.search(r"fmul <\d+ x ", tf.function(tf.multiply).get_concrete_function(a, b).compiler_ir("llvm"))


def test_an_element_is_read_whole_before_it_is_overwritten():
    z = normal(np.complex128, 50)
    state = tf.Variable(z)

    def turn(steps):
        for _ in tf.range(steps):
            state.assign(state * 1j)

    compiled(turn, np.int32(3))
    np.testing.assert_array_equal(state.numpy(), z * -1j)


def test_an_assertion_reports_a_complex_number():
    checked = tf.function(lambda z: tf.debugging.Assert(tf.abs(z) < 1, [z]))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"3.*4"):
        checked(tf.constant(3 + 4j))
