"""Arrays that reach their users by way of a list, an exception or a cast, where a copy would hide a write."""

import warnings

import numpy as np
import pytest
from numpy_oracle import agrees

from autograph.errors import FallbackWarning


def rows_that_change_later(a):
    rows = [row for row in a]
    a += 1
    return np.array(rows)


def one_row_many_times(a, count=3):
    rows = [np.zeros(2)] * count
    rows[0][0] = 1
    return np.array(rows)


def its_own_rows(a):
    a[:2] = [a[1], a[0]]


def its_own_rows_sorted(a):
    a[:] = sorted(a, key=lambda row: -row[0])


def through_an_exception(a):
    try:
        if a[0, 0] < 9:
            raise ValueError(a)
    except ValueError as error:
        error.args[0][0] = 7


def through_a_cast(a):
    np.float64(a)[0] = 7


def through_a_pattern(a):
    match a:
        case np.ndarray(T=turned):
            turned[0] = 7


@pytest.mark.parametrize(
    "program",
    [
        *(rows_that_change_later, one_row_many_times, its_own_rows, its_own_rows_sorted),
        *(through_an_exception, through_a_cast, through_a_pattern),
    ],
)
def test_no_write_is_missed(program, fallback):
    """Each may be compiled or left to Python."""
    with warnings.catch_warnings(action="ignore", category=FallbackWarning):
        agrees(program, (np.arange(6.0).reshape(3, 2),))
