"""Numbers in NumPy code do not show that tensors stand for them, even where the data decides their type."""

import operator
import sys

import numpy as np
import pytest
from numpy_oracle import agrees, traces

pytestmark = pytest.mark.usefixtures("backend")


def test_a_python_float_that_becomes_a_float32():
    def average(x, weight):
        level = 0.1
        for value in x:
            level = weight * value + (1 - weight) * level
        return level

    agrees(average, (np.float32([1, 2, 4]), 0.3), (np.float32([5]), 0.5))


@pytest.mark.parametrize("operation", [operator.sub, operator.floordiv, operator.lt, divmod])
def test_a_python_number_on_the_left_of_a_choice(operation):
    def function(x, number):
        return operation(number, x[0] if x[0] > 0 else number)

    agrees(function, (np.int32([3]), 7))


def test_a_choice_within_a_list():
    def function(x):
        chosen = x[0] if x[0] > 0 else 0.1
        return np.array([chosen, chosen])

    agrees(function, (np.float32([3]),), (np.float32([-3]),))


def test_asking_whether_it_is_an_array():
    def kind(value):
        try:
            return value.shape, value.dtype
        except AttributeError:
            pass
        try:
            return value[0]
        except TypeError:
            return None

    def function(x, number):
        names = ("__len__", "__iter__", "__index__", "numpy", "ndim")
        return [([hasattr(each, name) for name in names], kind(each)) for each in (x[0], number)]

    agrees(function, (np.float32([3]), 2), (np.uint8([3]), 2.5))


def test_a_numpy_integer_repeats_a_list():
    agrees(lambda x: ([0] * x.max(), x[0] * (1, 2)), (np.int32([1, 3]),), (np.int32([2, 0]),))


def stores(a, n):
    a[0] = n


def adds(a, n):
    return a + n


def truncates(a, n):
    return int(np.exp(np.float64(n) * 10))


@pytest.mark.parametrize("action", [stores, adds, truncates])
def test_a_handler_catches_the_overflows_that_numpy_has(action):
    def function(a, n):
        try:
            action(a, n)
        except OverflowError:
            return True
        return False

    with np.errstate(over="ignore"):
        agrees(function, (np.zeros(2, np.uint8), 3), (np.zeros(2, np.uint8), 300))


def test_an_array_of_a_list_of_pythons_and_numpys_numbers():
    def runs(x):
        found, last = [], -1
        for value in x:
            if value != last:
                found.append((last, value))
            last = value
        return np.array(found), np.array([max(value, 0.5) for value in x])

    agrees(runs, (np.uint8([0, 0, 200, 3]),), (np.uint8([7, 1]),))


def test_a_small_step_past_the_largest_int_does_not_wrap_round():
    def fewest_coins(coin, amount):
        fewest = [0] + [sys.maxsize] * amount
        for total in range(coin, amount + 1):
            fewest[total] = min(fewest[total], fewest[total - coin] + 1)
        return fewest[amount]

    with pytest.raises(OverflowError):
        agrees(fewest_coins, (1, 4))(2, 5)


@pytest.mark.parametrize("kind", [int, float, np.float32])
def test_long_lists_of_numbers_share_a_trace(kind):
    def function(numbers):
        numbers[1] += numbers[-1]
        numbers.append(max(numbers))
        return np.array(numbers)

    assert traces(agrees(function, *(([*map(kind, range(first, 3 * first))],) for first in (20, 150, 151)))) == 1


def test_nested_comprehensions_make_an_array():
    def table(x, n):
        return np.array([[value * k for value in x] for k in range(n)])

    agrees(table, (np.float32([1, 2]), 3), (np.float32([1, 2, 5]), 1))
    with pytest.raises(ValueError):
        agrees(lambda n: np.array([[1 for _ in range(k)] for k in range(n)]))(3)


def test_the_indices_of_a_diagonal_are_one_array():
    def function(n):
        rows, columns = np.diag_indices(n)
        rows += 1
        return columns

    agrees(function, (3,))
