"""A call whose Python numbers outgrow 64 bits, or change their type, runs again in Python if that does no harm."""

import math
import warnings

import numpy as np
import pytest

import autograph
from autograph.errors import FallbackWarning

pytestmark = pytest.mark.usefixtures("backend", "fallback")


def product_up_to(n):
    product = 1
    for factor in range(2, n + 1):
        product *= factor
    return product


def guarded_root(x):
    try:
        return x**0.5
    except ValueError:
        return -1.0


OUTGROWN = {
    "product": (product_up_to, 10, 30),
    "factorial": (lambda n: math.factorial(n), 10, 30),
    "shift": (lambda n: 1 << n, 10, 70),
    "conversion": (lambda x: int(x), 2.5, 1e30),
    "negative power": (lambda n: 2 ** (n - 3), 5, 1),
    "complex power": (guarded_root, 4.0, -4.0),
}


@pytest.mark.parametrize("name", OUTGROWN)
def test_only_the_call_that_outgrows_them_runs_in_python(name):
    function, small, large = OUTGROWN[name]
    compiled = autograph.jit(function)
    with warnings.catch_warnings(action="error"):
        assert compiled(small) == compiled(small) == function(small)
    with pytest.warns(FallbackWarning, match="outgrown"):
        assert compiled(large) == function(large)
    assert compiled(small) == function(small)
    with pytest.raises((OverflowError, ValueError)):
        autograph.jit(function, strict=True)(large)


def test_a_constant_that_is_too_wide_is_left_to_python():
    def generate(seed, x):
        for i in range(len(x)):
            seed = (seed * 6364136223846793005 + 1) % 2**64
            x[i] = seed >> 40

    found, expected = np.zeros((2, 300))
    generate(1, expected)
    with warnings.catch_warnings(action="ignore", category=FallbackWarning):
        autograph.jit(generate)(1, found)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("effect", ["argument", "state", "draw"])
def test_a_call_with_effects_is_not_made_twice(effect):
    counts, x, generator, twin = {"calls": 0}, np.zeros(1), np.random.default_rng(0), np.random.default_rng(0)

    @autograph.jit
    def function(x, n):
        if effect == "argument":
            x[0] += 1
        elif effect == "state":
            counts["calls"] += 1
        else:
            generator.random()
        return product_up_to(n)

    function(x, 3)
    with pytest.raises(OverflowError):
        function(x, 30)
    assert x[0] + counts["calls"] <= 2
    assert generator.random() == twin.random(3)[2 * (effect == "draw")]


def test_an_error_that_python_raises_too_is_no_reason_to_fall_back():
    compiled = autograph.jit(lambda x: math.exp(x) + math.sqrt(x))
    compiled(1.0)
    for x, kind in (1e9, OverflowError), (-1.0, ValueError):
        with warnings.catch_warnings(action="error"), pytest.raises(kind):
            compiled(x)


def test_recursion_in_python_is_not_traced_at_each_level():
    @autograph.jit
    def depth(x):
        return 0 if x[0] <= 0 else 1 + depth(x - 1)

    with pytest.warns(FallbackWarning):
        assert depth(np.array([800])) == 800
    count = depth.experimental_get_tracing_count()
    assert (depth(np.array([5])), depth.experimental_get_tracing_count()) == (5, count)
