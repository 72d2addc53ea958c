"""Values of Python's library and of NumPy, where they meet a number, a key or a condition that a tensor decides."""

import collections
import contextlib
import io
import sys
import types
import weakref
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from oracle import agrees, refused

import autograph as tf


@pytest.mark.parametrize(
    "other", [Fraction(1), Fraction(1, 2), Decimal("0.5"), Decimal("inf"), np.uint8(1), np.int8(2)]
)
def test_comparing_with_a_number_of_another_type(other):
    @agrees(-1, 0, 1, 2, 400)
    def f(x):
        numbers = int(x), float(x) / 2
        return [(number == other, other != number, number < other, other <= number) for number in numbers]


def test_a_fraction_that_no_float_equals():
    @agrees(1)
    def equal(x):
        return int(x) / 3 == Fraction(1, 3), int(x) / 3 != Fraction(1, 3)

    @refused(tf.errors.SymbolicValueError, "arithmetic with a Fraction")
    def less(x):
        return int(x) / 3 < Fraction(1, 3)


def test_the_special_methods_of_a_number():
    @agrees(0, 1, 3)
    def f(x):
        found = list(filter((1).__ne__, range(x))), list(map((2).__mul__, range(x)))
        return found, (1.5).__rsub__(int(x)), (1).__eq__(float(x)) is NotImplemented, int(x).conjugate()


def test_an_array_with_one_name_is_added_to_in_place():
    @agrees(1, 3)
    def f(x):
        totals = np.ones(2, np.float32)
        before = totals * float(x)
        for step in range(x):
            totals += step
        totals *= float(x)
        return before, totals


@pytest.mark.parametrize("share", [lambda array: array, lambda array: array[1:], lambda array: [array]])
def test_an_array_with_another_name_is_not(share):
    @refused(tf.errors.MutationError, "is changed in place")
    def f(x):
        totals = np.zeros(2)
        other = share(totals)
        totals += int(x)
        return other


def test_nor_is_the_array_of_a_caller():
    def scale(totals, factor):
        totals *= factor

    @refused(tf.errors.MutationError, "`totals` is changed in place")
    def f(x):
        totals = np.ones(2)
        scale(totals, float(x))
        return totals


def test_output_goes_where_the_function_redirects_it(capsys, fallback):
    log = io.StringIO()

    @tf.function
    def f(x):
        with contextlib.redirect_stdout(log):
            print(f"{x}")
            print(f"{x + 1}", file=sys.stdout)
            sys.stdout.write(f"{x + 2}\n")
        print(f"{-x}")

    with pytest.warns(tf.errors.FallbackWarning, match="redirect_stdout"):
        f(tf.constant(1))
    f(tf.constant(5))
    assert (log.getvalue().split(), capsys.readouterr().out.split()) == (list("123567"), ["-1", "-5"])


def test_an_object_is_changed_through_a_weak_proxy():
    class Parent:
        count = 0

    @agrees(0, 2)
    def f(x):
        parent = Parent()
        proxy = weakref.proxy(parent)
        for _ in range(x):
            proxy.count += 1
        return parent.count


def test_a_read_only_view_follows_the_keys():
    @agrees(0, 1)
    def f(x):
        entries = {"a": 1}
        view = types.MappingProxyType(entries)
        if x > 0:
            entries["b"] = 2
        return len(view), "b" in view, sum(len(key) for key in view)


def test_namespaces_are_compared_by_their_fields():
    @agrees(0, 1)
    def equal(x):
        return types.SimpleNamespace(a=int(x)) == types.SimpleNamespace(a=1)

    @refused(tf.errors.SymbolicValueError, "comparing keys")
    def conditional(x):
        space = types.SimpleNamespace()
        if x > 0:
            space.a = 1
        return space == types.SimpleNamespace()


@pytest.mark.parametrize("kind", [dict, collections.OrderedDict, collections.Counter])
def test_comparing_keys_that_a_tensor_decides_is_refused(kind):
    @refused(tf.errors.SymbolicValueError, "comparing keys")
    def f(x):
        entries = kind(a=1)
        if x > 0:
            entries["b"] = 2
        return entries == kind(a=1)


@pytest.mark.parametrize("kind", [bytes, bytearray])
def test_looking_for_a_number_in_bytes_is_refused(kind):
    @refused(tf.errors.SymbolicValueError, "`in`")
    def f(x):
        return int(x) in kind([1, 5])
