"""Code written for Numba, with only the outermost decorator changed. Numba's own result is the oracle."""

import subprocess
import sys

import numba
import numpy as np
import pytest
from numba import boolean, float32, float64, int32, njit, prange, uint8, vectorize
from numba.extending import register_jitable

import autograph

X = np.linspace(-3, 9, 24).reshape(4, 6)


@njit(nogil=True)
def clamp(x, low=0.0, high=5.0):
    return low if x < low else min(x, high)


@register_jitable
def halved(x):
    return x / 2


@numba.jit(nopython=True)
def accumulate(row):
    for j in range(1, len(row)):
        row[j] += halved(clamp(row[j - 1], high=4.0))


@njit("int32(float32, int64)")
def scaled(x, factor):
    return x * factor


@njit(["float32(float32[:])", "int64(float64[:])"])
def first(row):
    return row[0]


@vectorize
def larger(a, b):
    return a if a > b else b


@vectorize(["int32(int32, int32)", "float32(float64, float64)"])
def distance(a, b):
    if a < b:
        return b - a
    return a - b


def parallel_rows(x):
    total = 0.0
    for i in prange(len(x)):
        for j in numba.prange(1, x.shape[1], 1):
            total += x[i, j] * j
    return total


def callees(x):
    for i in range(len(x)):
        accumulate(x[i])
    return clamp(x[3, 5])


def signatures(x):
    return scaled(x[2, 3], 3), scaled(0.1, 2.9), first(x[2]), first(x[2].astype(np.float32))


def vectorized(x):
    counts = (x * 3).astype(np.int32)
    return larger(x, x[1] * 2), larger(x[0, 0], 2.0), distance(x, 0.1), distance(counts, counts[2]), larger(x[:0], 1.0)


def scalar_types(x):
    counts = np.zeros(len(x), dtype=numba.int64)
    for i in range(len(x)):
        counts[i] = int32(x[i, 0]) + uint8(i + 254) + boolean(x[i, 1] > 0)
    return counts, np.ones(2, float32), x.astype(numba.float32), float32(x[1, 1]), float64(len(x)), numba.intp(2.5)


@pytest.mark.parametrize("function", [parallel_rows, callees, signatures, vectorized, scalar_types])
def test_changing_the_decorator_is_enough(function):
    ours, theirs = X.copy(), X.copy()
    results = autograph.jit(function)(ours), njit(function)(theirs)
    for got, expected in zip(*[each if type(each) is tuple else (each,) for each in results], strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-14, strict=isinstance(expected, np.ndarray))
    np.testing.assert_array_equal(ours, theirs)


def test_what_a_callee_reads_is_guarded():
    @njit
    def shifted(x):
        return x + offset

    compiled = autograph.jit(lambda x: shifted(x))
    for offset in (1.0, 2.0):
        assert compiled(1.0) == 1.0 + offset


def test_numba_is_not_imported():
    program = "import sys, autograph; autograph.jit(lambda x: abs(x))(1.0); sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
