"""What the table of NumPy's functions does not try: its coverage, lists that grow, gradients and handlers."""

import operator

import numpy as np
import pytest

import autograph as tf
from autograph.ndarray.calls import ON_ARRAYS
from autograph.numpy import function_for

# The functions that Numba 0.68 compiles for numeric dtypes, other than ufuncs and those of `np.random`.
NUMBAS = """
    all allclose amax amin angle any append arange argmax argmin argpartition argsort argwhere around array array_equal
    array_split asarray asarray_chkfinite ascontiguousarray asfortranarray atleast_1d atleast_2d atleast_3d average
    bartlett bincount blackman broadcast_arrays broadcast_shapes broadcast_to clip column_stack concat concatenate
    convolve copy corrcoef correlate count_nonzero cov cross cumprod cumsum delete diag diagflat diff digitize dot
    dsplit dstack ediff1d empty empty_like expand_dims extract eye fill_diagonal flatnonzero flip fliplr flipud
    frombuffer full full_like geomspace hamming hanning histogram hsplit hstack identity imag indices insert interp
    intersect1d isclose iscomplex iscomplexobj isin isneginf isposinf isreal isrealobj isscalar kaiser kron linspace
    logspace max mean median min moveaxis nan_to_num nanargmax nanargmin nancumprod nancumsum nanmax nanmean nanmedian
    nanmin nanpercentile nanprod nanquantile nanstd nansum nanvar ndenumerate ndindex nditer nonzero ones ones_like
    outer partition percentile permute_dims prod ptp quantile ravel real repeat reshape resize roll roots rot90 round
    searchsorted select setdiff1d setxor1d shape sinc size sort split stack std sum swapaxes take take_along_axis trace
    transpose trapezoid tri tril tril_indices tril_indices_from trim_zeros triu triu_indices triu_indices_from union1d
    unique unwrap vander var vdot vsplit vstack where zeros zeros_like
    linalg.cholesky linalg.cond linalg.det linalg.eig linalg.eigh linalg.eigvals linalg.eigvalsh linalg.inv linalg.lstsq
    linalg.matrix_power linalg.matrix_rank linalg.norm linalg.pinv linalg.qr linalg.slogdet linalg.solve linalg.svd
    polynomial.polynomial.polyadd polynomial.polynomial.polydiv polynomial.polynomial.polyint
    polynomial.polynomial.polymul polynomial.polynomial.polysub polynomial.polynomial.polyval
    polynomial.polyutils.as_series polynomial.polyutils.trimseq
    lib.stride_tricks.as_strided lib.stride_tricks.sliding_window_view
"""


@pytest.fixture(autouse=True)
def on_the_interpreter(monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_BACKEND", "interpreter")


def test_every_function_that_numba_has_is_here():
    functions = {name: operator.attrgetter(name)(np) for name in NUMBAS.split()}
    missing = [name for name, function in functions.items() if not (function in ON_ARRAYS or function_for(function))]
    assert not missing


def assert_same(got, expected):
    assert type(got) is type(expected)
    for ours, theirs in zip(got, expected, strict=True) if isinstance(expected, tuple) else [(got, expected)]:
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, strict=True)


@pytest.mark.parametrize("dtype", ["int64", "float32", "complex128"])
@pytest.mark.parametrize(
    "program",
    [
        lambda a: np.linalg.eig(a),
        lambda a: np.abs(np.linalg.eigvals(a)).max(),
        lambda a: np.sort(np.linalg.eigvals(a).real),
        lambda a: np.roots(a.ravel()[1:]) * 2,
    ],
)
def test_a_dtype_that_the_data_chooses(program, dtype):
    compiled = tf.jit(program)
    for rows in [[2, 1], [3, 1]], [[0, -1], [1, -1]], [[0, 1], [0, 0]]:
        assert_same(compiled(np.array(rows, dtype)), program(np.array(rows, dtype)))
    assert compiled.experimental_get_tracing_count() == 1


@pytest.mark.parametrize(
    "program",
    [
        lambda a, n: np.r_[a[0], n, [1, 2], 0.5],
        lambda a, n: np.r_[0:n, a[0, 0], 0 : 1 : n * 1j],
        lambda a, n: np.r_[a, a[:1]],
        lambda a, n: np.c_[a, a[:, n], np.ones(len(a), np.int8)],
        lambda a, n: np.mgrid[0:n, -1:5:2],
        lambda a, n: np.mgrid[0 : 1 : n * 1j, 1:2:0.3, -1:1:3j],
        lambda a, n: np.mgrid[n:7],
        lambda a, n: np.ogrid[:n, 2:1],
        lambda a, n: np.fromfunction(lambda i, j: i * a[0, 0] + j, (n, 2)),
        lambda a, n: np.fromiter((x * n for x in a[0] if x > n), np.int32),
    ],
)
def test_an_array_from_a_subscript_or_from_code(program):
    compiled, a = tf.jit(program), np.arange(12, dtype=np.float32).reshape(3, 4)
    for n in 1, 3:
        assert_same(compiled(a, n), program(a, n))
    assert compiled.experimental_get_tracing_count() == 1


@pytest.mark.parametrize(
    "join, item",
    [
        (np.concatenate, lambda a, i: a[i, : i + 1] * 2),
        (np.hstack, lambda a, i: a[:, : i + 1] * 2),
        (np.hstack, lambda a, i: a[i, i]),
        (np.vstack, lambda a, i: a[i]),
        (np.vstack, lambda a, i: a[: i + 1]),
        (np.column_stack, lambda a, i: a[i] + 1),
        (np.dstack, lambda a, i: a * i),
        (lambda items: np.stack(items, -1), lambda a, i: a * i),
        (np.median, lambda a, i: a[i, 0]),
    ],
)
def test_joining_a_list_that_a_loop_has_grown(join, item):
    def program(a, count):
        items = []
        for i in range(count):
            items.append(item(a, i))
        return join(items)

    compiled, a = tf.jit(program), np.arange(12.0).reshape(3, 4)
    for count in 3, 1:
        np.testing.assert_array_equal(compiled(a, count), program(a, count), strict=True)
    assert compiled.experimental_get_tracing_count() == 1


@pytest.mark.parametrize("function", [np.linalg.inv, np.linalg.cholesky, lambda a: np.linalg.svd(a / a).S])
def test_a_failed_factorisation_can_be_caught(function):
    @tf.jit
    def program(a):
        try:
            return function(a).sum()
        except np.linalg.LinAlgError:
            return np.float64(-1)

    assert program(np.zeros((2, 2))) == -1
    assert program(np.eye(2) + 1) == pytest.approx(function(np.eye(2) + 1).sum())


def positive(a):
    return a @ a.T + np.eye(len(a))


DIFFERENTIABLE = {
    "sort": lambda a: np.sort(a, 0),
    "partition": lambda a: np.partition(a, 1),
    "median": lambda a: np.median(a, 0) + np.percentile(a, 30.0) + np.nanquantile(a, 0.7, axis=0),
    "unique": lambda a: np.unique(a),
    "moves": lambda a: np.pad(np.roll(np.repeat(a, [1, 0, 2], 0), 1), 2, "reflect"),
    "weighted": lambda a: np.bincount([0, 1, 0, 3], a[0]) + np.average(a, 0, a[:, 0]) + np.cov(a).sum(),
    "calculus": lambda a: (
        np.gradient(a[0], a[1].cumsum()) + np.interp(a[1] * 3, a[2].cumsum(), a[0]) + np.trapezoid(a[0])
    ),
    "signals": lambda a: np.convolve(a[0], a[1, :2], "same") + np.polyval(a[2], a[0]) + np.sinc(a[1]),
    "fourier": lambda a: np.fft.irfft(np.fft.rfft(a, 5) ** 2, 5).sum() + np.abs(np.fft.fft2(a)),
    "solving": lambda a: np.linalg.solve(positive(a), a) + np.linalg.lstsq(a.T, a[0] ** 2)[0][:, None],
    "triangles": lambda a: np.linalg.cholesky(positive(a)) + np.linalg.eigvalsh(a[:, :3], "U"),
    "norms": lambda a: np.linalg.norm(a, 2) + np.linalg.norm(a, axis=0) + np.linalg.pinv(a).T,
    "views": lambda a: np.lib.stride_tricks.sliding_window_view(a.ravel(), 3)[:3] * np.diag(a),
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_a_gradient_agrees_with_differences(name):
    def loss(a):
        result = np.ravel(DIFFERENTIABLE[name](a))
        return (result * np.cos(np.arange(result.size))).sum()

    a = np.random.default_rng(0).uniform(0.2, 1, (3, 4))
    steps = 1e-6 * np.eye(a.size).reshape(-1, *a.shape)
    expected = np.reshape([(loss(a + step) - loss(a - step)) / 2e-6 for step in steps], a.shape)
    np.testing.assert_allclose(tf.grad(loss)(a), expected, rtol=1e-5, atol=1e-6)


def test_a_gradient_that_is_missing_is_not_taken_for_zero():
    with pytest.raises(NotImplementedError, match="no gradient"):
        tf.grad(lambda a: np.linalg.eigh(a, "U").eigenvalues.sum())(np.eye(3))
