"""What the table of functions does not show: gradients, accuracy at the extremes, and other rules of promotion."""

import math

import numpy as np
import pytest
from scipy import special

import autograph as tf
from autograph.numpy import function_for, promotion, ufuncs
from autograph.numpy.indexing import getitem, setitem

POINT = np.array([[0.3, 0.8, 0.55], [0.7, 0.15, 0.45], [0.9, 0.35, 0.6]])


def ours(original):
    return function_for(original).function


UNARY = "exp2 log2 log10 cbrt degrees square reciprocal std var mean ptp nanstd nanmax cumprod trace"
BINARY = "hypot logaddexp logaddexp2 fmax copysign float_power dot inner outer kron cross vdot"
SMOOTH = {
    **{name: ours(getattr(np, name)) for name in UNARY.split()},
    **{name: lambda x, name=name: ours(getattr(np, name))(x, x[::-1, ::-1] + 0.01) for name in BINARY.split()},
    **{name: ours(getattr(special, name)) for name in ("logit", "entr", "ndtr", "gammaln", "log_expit")},
    "xlogy": lambda x: ours(special.xlogy)(x - 0.3, x),
    "frexp": lambda x: ours(np.frexp)(x)[0],
    "modf": lambda x: ours(np.modf)(x * 7)[0],
    "clip": lambda x: ours(np.clip)(x, 0.4, x[0] + 0.01),
    "linspace": lambda x: ours(np.linspace)(x[0], x[1], 4),
    "einsum": lambda x: ours(np.einsum)("ii,ij->j", x, x),
    "accumulate": ours(np.maximum.accumulate),
    "reduceat": lambda x: ours(np.multiply.reduceat)(x, [0, 2, 1]),
    "at": lambda x: ours(np.divide.at)(x, [0, 0], x[1]),
    "subscripts": lambda x: setitem(x, ([0, 0], slice(1, None)), getitem(x, (x[0] > 0.4, slice(2))) ** 2),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_a_gradient_matches_finite_differences(name, monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_BACKEND", "interpreter")

    def loss(x):
        return tf.reduce_sum(tf.sin(SMOOTH[name](x) / 4))

    @tf.function(autograph=False)
    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            total = loss(x)
        return tape.gradient(total, x)

    step = 1e-6 * np.random.default_rng(0).normal(size=POINT.shape)
    change = (loss(tf.constant(POINT + step)) - loss(tf.constant(POINT - step))).numpy() / 2
    assert np.sum(slope(tf.constant(POINT)).numpy() * step) == pytest.approx(change, rel=1e-5, abs=1e-14)


def test_a_long_sum_of_float32_is_as_accurate_as_numpys():
    x = np.full(3_000_000, 0.1, np.float32)
    total, mean = tf.jit(lambda x: (np.sum(x), np.mean(x)))(x)
    assert total == pytest.approx(x.sum(), rel=3e-7) and mean == pytest.approx(x.mean(), rel=3e-7)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_composed_functions_hold_over_the_whole_range(dtype, backend):
    random = np.random.default_rng(0)
    x, y = np.frombuffer(random.bytes(4000 * np.dtype(dtype).itemsize), dtype).reshape(2, -1).copy()
    x[:200] = np.finfo(dtype).smallest_subnormal * np.arange(-100, 100)
    y[:400] = x[:400][::-1]
    exponents = random.integers(-2200, 2200, len(x)) // (1 if dtype == "float64" else 7)

    def program(x, y, exponents):
        exact = *np.frexp(x), *np.modf(x), np.ldexp(x, exponents), np.spacing(x), np.fmod(x, y), x % y
        return exact, (np.hypot(x, y), np.cbrt(x), np.log2(x), np.log10(x))

    with np.errstate(all="ignore"):
        (exact, close), expected = tf.jit(program)(x, y, exponents), program(x, y, exponents)
    for got, wanted in zip(exact, expected[0]):
        np.testing.assert_array_equal(got, wanted, strict=True)
    limits = np.finfo(dtype)
    for got, wanted in zip(close, expected[1]):
        np.testing.assert_allclose(got, wanted, rtol=4 * limits.eps, atol=limits.smallest_subnormal)


def test_roots_and_logarithms_of_whole_powers_are_exact(backend):
    @tf.jit
    def program(n):
        return np.cbrt(n**3), np.log2(np.exp2(n)), np.log10(10.0**n), np.hypot(3 * n, 4 * n) / 5

    n = np.arange(1, 200)
    for result in program(n):
        np.testing.assert_array_equal(result, n)


def test_scalar_code_calls_no_python():
    @tf.jit
    def program(x, n):
        total = 0.0
        for i in range(1, n):
            v = x[i]
            total += math.gamma(v) + math.lgamma(v) + math.log2(v) + math.log10(v) + math.cbrt(v) + math.exp2(v)
            total += math.copysign(i, -v) + math.fmod(i, v) + math.isqrt(i) + math.factorial(i) + math.hypot(i, v)
            total += math.ldexp(*math.frexp(v)) + math.modf(v)[0] + special.expit(v) + np.gcd(i, 6) + np.round(v, 1)
        return total

    assert program(POINT.ravel(), 9) == pytest.approx(program.__wrapped__(POINT.ravel(), 9), rel=1e-13)
    (traced,) = program._cache.traces
    assert "PyFunc" not in traced.program.executable.text("optimized")


@pytest.mark.parametrize("root", [0, 1, 94906266, 2**31, 3037000499])
def test_isqrt_is_exact_beside_a_square(root):
    numbers = [n for n in (root**2 - 1, root**2, root**2 + 1, 2**63 - 1) if n >= 0]
    assert list(map(tf.jit(lambda n: math.isqrt(n)), numbers)) == list(map(math.isqrt, numbers))


def test_promotion_is_a_parameter():
    class Narrow(promotion.Rules):
        """Python's numbers have 32 bits, and sums keep their dtype."""

        def default(self, kind):
            return {int: tf.int32, float: tf.float32, complex: tf.complex64}[kind]

        def accumulator(self, dtype):
            return dtype

    def dtypes():
        small = tf.constant([1, 2], tf.int8)
        results = ours(np.zeros)(2), ours(np.arange)(3), ours(np.sum)(small), ours(np.mean)(small), ufuncs.sqrt(2.0)
        return [x.dtype.name for x in results]

    with promotion.using(Narrow()):
        assert dtypes() == ["float32", "int32", "int8", "float32", "float32"]
    assert dtypes() == ["float64", "int64", "int64", "float64", "float64"]


@pytest.mark.parametrize(
    "program",
    [lambda x: np.where(x > 0.5, x, None), lambda x: x.astype(str), lambda x: np.frompyfunc(abs, 1, 1)(x)],
    ids=["none", "text", "objects"],
)
def test_what_has_no_dtype_of_ours_is_refused(program):
    with pytest.raises(tf.errors.StagingError):
        tf.jit(program)(POINT)


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float32", "complex128"])
def test_the_power_operator_takes_numpys_short_cuts(dtype):
    def program(x):
        return x**2, x**0.5, x**2.0, x**-1.0, x[0] ** 2

    with np.errstate(all="ignore"):
        x = np.array([3, -0.0, 2, -np.inf if "float" in dtype else -1]).astype(dtype)
        x = x + 1j if dtype == "complex128" else x
        for got, wanted in zip(tf.jit(program)(x), program(x)):
            np.testing.assert_allclose(got, wanted, rtol=1e-3 if dtype == "float16" else 1e-6, strict=True)


def test_a_division_of_integers_needs_no_check_of_the_divisor():
    x, y = np.arange(-20, 20), np.arange(40) % 5 - 2
    program = tf.jit(lambda x, y: x // y + x % y)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(program(x, y), program.__wrapped__(x, y))
    (traced,) = program._cache.traces
    assert "check" not in traced.program.executable.text("loops")
