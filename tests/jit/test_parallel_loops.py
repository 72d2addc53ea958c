"""Loops that Numba's users would mark `prange` run on threads by themselves, and do what plain NumPy does."""

import concurrent.futures
import copy
import math
import signal

import numpy as np
import pytest

import autograph
from autograph.runtime.cpu import widths
from autograph.runtime.cpu.backend import CpuBackend
from autograph.runtime.loops.statements import kernels
from autograph.runtime.lower import lower

numbers = np.random.default_rng(0)


@pytest.fixture
def threaded(monkeypatch):
    """The lines, counted from a function's `def`, of the loops that have been compiled for threads."""
    lines, load = set(), CpuBackend.load

    def noting(backend, program):
        lines.update(each.location.line for each in kernels(program.body) if each.work is not None)
        return load(backend, program)

    monkeypatch.setenv("AUTOGRAPH_BACKEND", "cpu")
    monkeypatch.setattr(CpuBackend, "load", noting)
    return lambda function: {line - function.__code__.co_firstlineno for line in lines}


def outcome(function, arguments):
    arguments = copy.deepcopy(arguments)
    try:
        result = function(*arguments)
    except (IndexError, ValueError) as error:
        result = isinstance(error, IndexError)
    return result, arguments


def escape_times(counts, limit):
    total = 0
    for i in range(counts.shape[0]):
        for j in range(counts.shape[1]):
            x, y, n = 0.0, 0.0, 0
            while n < limit and x * x + y * y < 4:
                x, y, n = x * x - y * y + j / 20 - 2, 2 * x * y + i / 20 - 1, n + 1
            counts[i, j] = n
            total += n * j
    return total


def scale_rows(a):
    """Nothing can fail, and nothing runs for long."""
    for i in range(a.shape[0]):
        for j in range(1, a.shape[1]):
            a[i, j] += a[i, j - 1] / 2


def close_pairs(x):
    count, widest = 0, 0.0
    for i in range(len(x)):
        for j in range(i):
            if abs(x[i] - x[j]) < 0.1:
                count += 1
            widest = max(widest, x[i] - x[j])
    return count, widest


def best_row(a):
    best, at, total = np.inf, -1, 0.0
    for i in range(len(a)):
        cost = 0.0
        for j in range(a.shape[1]):
            cost = cost / 2 + a[i, j]
        total += cost
        if cost < best:
            best, at = cost, i
    return best, at, total


def sparse_product(starts, columns, x, y):
    """Its checks depend on data."""
    for i in range(len(y)):
        for k in range(starts[i], starts[i + 1]):
            y[i] += x[columns[k]]


def distances(words, target):
    """Rows of its own, which have a run-time size and swap names."""
    found = np.zeros(len(words), np.int64)
    for w in range(len(words)):
        above, row = np.arange(len(target) + 1), np.zeros(len(target) + 1, np.int64)
        for i in range(words.shape[1]):
            row[0] = i + 1
            for j in range(len(target)):
                row[j + 1] = min(above[j] + (words[w, i] != target[j]), above[j + 1] + 1, row[j] + 1)
            above, row = row, above
        found[w] = above[-1]
    return found


def positive_runs(x, lengths):
    """A temporary whose size differs from one iteration to the next."""
    found = np.zeros(len(lengths))
    for i in range(len(lengths)):
        part = x[i : i + lengths[i]]
        found[i] = np.cumsum(part[part > 0])[-1]
    return found


def follow_links(links):
    """The path depends on what the loop has written."""
    found = links.copy()
    for i in range(len(found)):
        for _ in range(50):
            found[i] = links[found[i]]
    return found


def eliminate(a, k):
    """The row that all iterations read is not among those that they write."""
    for i in range(k + 1, len(a)):
        for j in range(a.shape[1]):
            a[i, j] = a[i, j] / 2 - a[k, j]


def few_long_rows(a):
    """There are only three iterations."""
    for i in range(3):
        for j in range(1, a.shape[1]):
            a[i, j] = (a[i, j - 1] * 31 + a[i, j]) % 1009


def every_other_row(a):
    """It counts down in twos, and may raise."""
    for i in range(len(a) - 2, -1, -2):
        if a[i, 0] < 0:
            raise ValueError(f"row {a[i, :2]}")
        for j in range(1, a.shape[1]):
            a[i, j] = (a[i, j - 1] * 3 + a[i + 1, j]) % 7 + (a[i, j] * 5 + j) % 11 // 2


def numbered_rows(a, totals):
    """There are two counters."""
    for i, row in enumerate(a, 1):
        for x in row:
            if x > 0.99:
                break
            totals[i] += x


def products(a, b):
    found = np.empty_like(a)
    for i in range(len(a)):
        found[i] = a[i] @ a[i].T @ b
    return found


def with_item(array, index, value):
    array = array.copy()
    array[index] = value
    return array


COLUMNS, STARTS, LINKS = numbers.integers(0, 50, 9000), np.arange(0, 9001, 30), numbers.permutation(500)
X, LENGTHS = numbers.random(400) - 0.1, numbers.integers(20, 90, 300)
TABLE = numbers.integers(0, 9, (100, 200))
CALLS = {
    escape_times: [(np.zeros((40, 60), np.int32), 30)],
    scale_rows: [(numbers.random((100, 300)),), (numbers.random((1, 3)),)],
    close_pairs: [(numbers.random(200),), (with_item(numbers.random(200), 7, np.nan),)],
    best_row: [(numbers.integers(0, 2, (2000, 5)).astype(float),)],
    sparse_product: [(STARTS, each, X[:50], np.ones(300)) for each in (COLUMNS, with_item(COLUMNS, [5000, 8000], 50))],
    distances: [(numbers.integers(0, 3, (40, 12)), numbers.integers(0, 3, size)) for size in (15, 18)],
    positive_runs: [(X, LENGTHS), (X, with_item(LENGTHS, 200, 0))],
    follow_links: [(LINKS,), (with_item(LINKS, 3, 500),)],
    eliminate: [(numbers.random((100, 300)), k) for k in (2, -1, -50)],
    every_other_row: [(TABLE,), (with_item(TABLE, (40, 0), -1),)],
    numbered_rows: [(numbers.random((300, 100)), np.zeros(size)) for size in (301, 200)],
    products: [(numbers.integers(0, 9, (40, 20, 20)).astype(float), TABLE[:20, :20].astype(float))],
    few_long_rows: [(numbers.integers(0, 9, (3, 10_000)),)],
}


@pytest.mark.parametrize("function", CALLS)
def test_the_outer_loop_runs_on_threads_and_agrees_with_numpy(function, threaded):
    compiled = autograph.jit(function)
    for arguments in CALLS[function]:
        np.testing.assert_equal(outcome(compiled, arguments), outcome(function, arguments))
    assert min(threaded(function), default=0) in (2, 3)


def test_a_sum_of_python_ints_still_cannot_overflow_unseen(threaded):
    def total_of(x):
        total = 0
        for i in range(len(x)):
            for j in range(i):
                total += int(x[j])
        return total

    compiled = autograph.jit(total_of)
    for x in np.full(300, 1 << 46), np.array([1 << 54, -(1 << 54)] * 150):
        assert compiled(x) == total_of(x)
    with pytest.raises(OverflowError):
        compiled(np.full(300, 1 << 50))
    assert 2 in threaded(total_of)


def test_ctrl_c_leaves_an_argument_with_only_its_first_iterations_done(threaded):
    def count_down(a):
        """One iteration never ends."""
        for i in range(len(a)):
            while a[i] != 0:
                a[i] = a[i] - 1 if a[i] > 0 else a[i]

    compiled, a = autograph.jit(count_down), np.full(1000, 100)
    compiled(a.copy())
    a[700] = -1
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
        with pytest.raises(KeyboardInterrupt):
            compiled(a)
    finally:
        signal.signal(signal.SIGVTALRM, before)
    done = np.count_nonzero(a == 0)
    assert a.tolist() == [0] * done + with_item(np.full(1000, 100), 700, -1)[done:].tolist()
    assert threaded(count_down) == {2}


def test_threads_that_fill_different_columns_lose_no_writes(threaded):
    def collatz(a):
        """The rows of its root hold the other thread's columns too."""
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                while a[i, j] > 1:
                    a[i, j] = 3 * a[i, j] + 1 if a[i, j] % 2 else a[i, j] // 2

    compiled = autograph.jit(collatz)
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        for _ in range(3):
            a = numbers.integers(2, 1 << 30, (400, 200))
            list(pool.map(compiled, np.hsplit(a, 2)))
            assert (a == 1).all()
    assert threaded(collatz) == {2}


def roots_in_place(x):
    for i in range(len(x)):
        x[i] = math.sqrt(x[i])


def roots_of_a_copy(x):
    roots_in_place(y := x.copy())
    return y


@pytest.mark.parametrize("function", [roots_in_place, roots_of_a_copy])
def test_a_check_that_guards_no_memory_leaves_a_loop_in_vectors(function, threaded):
    compiled, x = autograph.jit(function), numbers.random(40_000)
    for each in x, with_item(x, 0, -1), with_item(x, [20_000, 39_999], -1):
        np.testing.assert_equal(outcome(compiled, (each,)), outcome(function, (each,)))
    (traced,) = compiled._cache.traces
    checking = [x for x in kernels(lower(traced.program.executable.optimized, CpuBackend()).body) if x.reductions]
    assert [widths.choose(each) is not None for each in checking] == [True]
