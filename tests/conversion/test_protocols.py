"""Python's protocols, where a tensor decides what the user's special methods give."""

import collections
import contextlib
import functools
import itertools
import string

import pytest
from oracle import agrees, refused

import autograph as tf

INTS = [3, 1, 4], [0, 0, 0]


def test_object_that_iterates_over_a_dynamic_list():
    class Stack:
        def __init__(self, items):
            self.items = items

        def __iter__(self):
            return iter(self.items)

    @agrees(*INTS)
    def totals(x):
        stack = Stack([value for value in x if value > 1])
        return [value * 2 for value in stack], sum(stack), list(enumerate(stack)), max(stack, default=0)


def test_iterator_that_a_tensor_ends_is_refused():
    class Countdown:
        def __init__(self, left):
            self.left = left

        def __iter__(self):
            return self

        def __next__(self):
            if self.left <= 0:
                raise StopIteration
            self.left -= 1
            return self.left

    refused(tf.errors.UnstageableError, "`__next__`")(lambda n: list(Countdown(n)))


def test_loop_that_only_an_index_error_ends_is_refused():
    class Squares:
        def __init__(self, count):
            self.count = count

        def __getitem__(self, position):
            return range(self.count)[position] ** 2

    refused(tf.errors.UnstageableError, "IndexError")(lambda n: [square for square in Squares(n)])


def test_endless_iterator_beside_a_tensor_loop_is_refused():
    refused(tf.errors.UnstageableError, "endless")(lambda n: list(zip(range(n), itertools.cycle([1, -1]))))


def test_inequality_and_float_follow_the_users_methods():
    class Amount:
        def __init__(self, value):
            self.value = value

        def __eq__(self, other):
            return self.value == other.value

        def __float__(self):
            return float(self.value)

    agrees(1, 2)(lambda x: (Amount(x) != Amount(1), float(Amount(x)) + 0.5))


def test_exception_and_context_that_a_tensor_chose():
    @agrees(0, 1, 2)
    def chosen(x):
        problem = ValueError("one") if x == 1 else KeyError("two") if x == 2 else None
        with contextlib.nullcontext(5) if x > 0 else contextlib.nullcontext(7) as value:
            if problem:
                raise problem
            return value


def test_dispatch_and_templates_see_a_python_int():
    @functools.singledispatch
    def kind(value):
        return 0

    kind.register(int, lambda value: 1)
    agrees(3)(lambda x: (kind(int(x)), kind(x), string.Template("<$n>").substitute(n=int(x))))


@pytest.mark.parametrize("kind", [collections.UserDict, collections.ChainMap])
def test_key_that_a_tensor_adds_to_a_wrapped_dict_is_refused(kind):
    @refused(tf.errors.MutationError, kind.__name__)
    def count(x):
        table = kind()
        if x > 0:
            table["a"] = 1
        return len(table)


def test_growing_a_wrapped_list_is_refused():
    @refused(tf.errors.MutationError, "UserList")
    def count(n):
        items = collections.UserList()
        for item in range(n):
            items.append(item)
        return len(items)


def test_a_list_is_extended_by_a_range_or_a_generator_that_a_variable_holds():
    @agrees(0, 3)
    def extended(n):
        items, numbers, squares = [1], range(n), (i * i for i in range(n))
        items += numbers
        items += squares
        return items


@pytest.mark.parametrize("by_slice", [False, True])
def test_keys_that_only_some_paths_add_are_not_added_to_a_list(by_slice):
    @refused(tf.errors.SymbolicValueError, "adding its items")
    def keys(n):
        table, items = {1: 2}, [0]
        if n > 1:
            table[5] = 3
        if by_slice:
            items[1:] = table
        else:
            items += table
        return items
