"""Names whose array, or whose kind of number, a branch or a loop decides."""

import numpy as np
import pytest
from numpy_oracle import agrees, assert_same

import autograph
from autograph.errors import FallbackWarning

A, B = np.arange(5.0), np.arange(5.0) ** 2
TRIPS = [(A, B, count) for count in (0, 1, 2, 5)]


def rebinds(a, b, count):
    x = a
    for _ in range(count):
        x = x * 0.5 + a
    return x


def swaps_new_arrays(a, b, count):
    u, v = a.copy(), np.zeros_like(a)
    for _ in range(count):
        for i in range(1, len(u)):
            v[i] = u[i] + u[i - 1]
        u, v = v, u
    return u


def keeps_the_last_and_the_best(a, b, count):
    last, best = a, b
    for i in range(count):
        last, a = a, a + last
        if i % 2:
            best = a
    return last + best


def shrinks(a, b, count):
    for _ in range(count):
        a[0] += 10
        a = a[1:]
    return a


def filters(a, b, count):
    order = np.arange(len(a))[::-1]
    for _ in range(count):
        order = order[1:][b[order[1:]] != 4]
    return order


def starts_as_a_row(a, b, count):
    x = np.outer(a, b)[1]
    for _ in range(count):
        x[0] = 1
        x = x + b
    return x


def collects(a, b, count):
    history = [a]
    for _ in range(count):
        a = a + b
        history.append(a)
    return np.array(history), history


@pytest.mark.parametrize(
    "function", [rebinds, swaps_new_arrays, keeps_the_last_and_the_best, shrinks, filters, starts_as_a_row, collects]
)
def test_the_usual_patterns_need_no_choice_at_run_time(function, backend):
    assert not agrees(function, *TRIPS)._cache.tracer.kept_apart


def swaps_arguments(u, v, count):
    for _ in range(count):
        v[1:] = u[1:] + u[:-1]
        u, v = v, u
    return u


def writes_before_it_rebinds(a, b, count):
    for _ in range(count):
        a[0] += 1
        a = a + 1
    return a


def chooses_a_target(a, b, count):
    target = a[::-1] if count % 2 else b
    for i in range(5):
        target[i] += a[i]
    return target


def reads_the_old_name(a, b, count):
    first = x = a + 1
    for _ in range(count):
        x += first
        x = x * 2
    return first, x


def may_copy(a, b, count):
    if count > 1:
        a = a.copy()
    a += b
    return a


def starts_as_a_number(a, b, count):
    total = 0.0
    for _ in range(count):
        total += a
    return total


@pytest.mark.parametrize(
    "function",
    [swaps_arguments, writes_before_it_rebinds, chooses_a_target, reads_the_old_name, may_copy, starts_as_a_number],
)
def test_a_write_reaches_the_array_that_the_run_has_chosen(function, backend):
    agrees(function, *TRIPS)


@pytest.mark.parametrize("function", [rebinds, swaps_arguments, may_copy, lambda a, b, count: None if count else a])
def test_an_argument_that_comes_back_is_itself(function, backend):
    compiled = autograph.jit(function)
    for count in range(3):
        ours, theirs = (A.copy(), B.copy()), (A.copy(), B.copy())
        got, expected = compiled(*ours, count), function(*theirs, count)
        assert [got is each for each in ours] == [expected is each for each in theirs]


def test_a_list_sees_later_writes_to_its_items(fallback):
    def history(a, count):
        states = []
        for _ in range(count):
            a += 1
            states.append(a)
        return np.array(states)

    with pytest.warns(FallbackWarning, match="in a list"):
        agrees(history, (A, 300))


def test_a_loop_that_cannot_be_staged_after_all_runs_once(backend):
    def both_names(a):
        x = y = np.zeros(2)
        for _ in range(3):
            a += 1
            x[0] += y[1] + 1
            x = y = x + 1
        return x

    agrees(both_names, (A,))


BYTES = np.array([200, 100, 0], np.uint8)


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    "function",
    [
        lambda i: (BYTES[i] if i else 0) - 1,
        lambda i: (A.astype(np.int32)[i] if i else 2**31 - 1) + 1,
        lambda i: min(1000, BYTES[i]) if i else 1000,
        lambda i: (A.astype(np.float32)[i] if i else 0.1) * A[3],
        lambda i: ~(A[i] > 0 if i else False),
        lambda i: sum(BYTES[: i + 1]),
    ],
)
def test_a_join_changes_no_numbers_value(function, backend):
    agrees(function, (0,), (1,), (2,))


def test_an_accumulator_takes_the_type_of_its_terms(backend):
    def total(a):
        result = 0
        for x in a:
            result += x
        return result

    for dtype in (np.int32, np.int64, np.float32, np.float64, np.complex128):
        assert_same(autograph.jit(total)(A.astype(dtype)), total(A.astype(dtype)))


def test_a_view_that_the_run_has_not_chosen_is_not_read(backend):
    def row(m, n):
        if n == 5:
            return m[0] + 1
        chosen = m.copy() if n else m
        m += 1
        return chosen[-n]

    agrees(row, *[(np.outer(A, B)[:size], n) for size in (3, 4) for n in (0, 1, 5)])


def test_a_handler_sees_an_array_as_it_was_at_the_failure(backend):
    def attempt(a, n):
        x, y = a + 1, a + 2
        try:
            if n % 2:
                x, y = y, x
            a[n] = 0
            x[:] = -1
            y[:] = -2
        except IndexError:
            return x + 0
        return x + y

    agrees(attempt, *[(A, n) for n in (0, 1, 8, 9)])
