"""Python's complex numbers, where a tensor decides them, against plain Python."""

import cmath
import itertools
import math
import operator

import numpy as np
import pytest

import autograph as tf

PARTS = [0.0, -0.0, 1.0, -1.0, 0.3, -2.5, 800.0, 1e-9, 1.7e308, math.inf, -math.inf, math.nan]
EDGES = [complex(*pair) for pair in itertools.product(PARTS, PARTS)]
FEW = [0j, complex(-0.0, 2), 1 + 0j, -3 + 0j, 0.3 - 0.7j, -2.5 + 1e-3j, 1e200 + 1j, complex(math.inf, 1), cmath.nanj]


def outcome(function, *arguments):
    try:
        return np.array(function(*arguments))
    except (ArithmeticError, ValueError) as error:
        return type(error), error.args


def assert_agrees(function, cases, tolerance=0.0):
    """Call a function on Python numbers that come from tensors. With no tolerance, the signs of zeros count too."""
    kinds = [type(number) for number in cases[0]]

    @tf.function
    def staged(*tensors):
        return complex(function(*[kind(tensor) for kind, tensor in zip(kinds, tensors)]))

    for case in cases:
        got, expected = outcome(staged, *map(np.array, case)), outcome(function, *case)
        if isinstance(expected, tuple) or isinstance(got, tuple):
            assert repr(got) == repr(expected), case
        elif not tolerance:
            assert repr(complex(got)) == repr(complex(expected)), case
        else:
            # Python and C choose different signs for an infinity beside a NaN.
            sides = [np.array([x.real, x.imag], float) for x in (got, expected)]
            sides = list(map(np.abs, sides)) if np.isnan(expected) else sides
            scale = abs(sides[1]).max() if np.isfinite(expected) else 0
            np.testing.assert_allclose(*sides, rtol=tolerance, atol=tolerance * scale + 1e-320, err_msg=str(case))


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "eq", "ne"])
def test_arithmetic_is_pythons_to_the_bit(name, backend):
    function, reals = getattr(operator, name), [0.0, -0.0, 1.0, -2.5, math.inf]
    assert_agrees(function, list(itertools.product(FEW, FEW)))
    assert_agrees(function, list(itertools.product(reals, FEW)))
    assert_agrees(function, list(itertools.product(FEW, [0, 1, -3])))
    assert_agrees(lambda x: function(2 - 1j, x), [(x,) for x in reals])


@pytest.mark.parametrize("exponent", [0, 1, 2, 5, -1, -2, 100, 3.0])
def test_a_whole_power_is_pythons_to_the_bit(exponent):
    assert_agrees(lambda z: z**exponent, [(z,) for z in FEW])


def test_any_power(backend):
    assert_agrees(operator.pow, list(itertools.product(FEW, [0, 1, 2, 7, -1, -3, 100])))
    assert_agrees(operator.pow, list(itertools.product(FEW, [0j, 2 + 0j, 0.5 + 0j, -1.5 + 0j, 1 + 2j])), 1e-12)
    assert_agrees(lambda z: z**0.5 + 2**z, [(z,) for z in FEW[:6]], 1e-14)


def test_parts_and_signs():
    for function in (lambda z: z.real, lambda z: z.imag, lambda z: z.conjugate(), operator.neg, lambda z: not z):
        assert_agrees(function, [(z,) for z in FEW])
    assert_agrees(complex, list(itertools.product([0.0, -0.0, math.inf], repeat=2)))
    assert_agrees(complex, list(itertools.product(FEW, FEW)))
    assert_agrees(abs, [(z,) for z in EDGES], 1e-15)


NAMES = "sqrt exp log log10 sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh phase isnan isinf isfinite"


@pytest.mark.parametrize("name", NAMES.split())
def test_cmath(name):
    assert_agrees(getattr(cmath, name), [(z,) for z in EDGES], 1e-14)


def test_cmath_of_two_numbers():
    assert_agrees(cmath.rect, list(itertools.product(PARTS, PARTS)), 1e-15)
    assert_agrees(lambda z: complex(*cmath.polar(z)), [(z,) for z in EDGES], 1e-15)
    assert_agrees(cmath.log, list(itertools.product(FEW[1:6], FEW[1:6])), 1e-14)
    assert_agrees(cmath.isclose, [(a, b * (1 + 1e-10)) for a in FEW for b in FEW])


@pytest.mark.parametrize(
    "function",
    [float, int, round, math.sqrt, math.floor, range, lambda z: z < 1, lambda z: 1.5 // z, lambda z: round(z, 1)],
)
def test_what_python_refuses_is_refused(function):
    with pytest.raises(TypeError):
        function(1j)
    with pytest.raises(TypeError):
        tf.function(lambda z: function(complex(z)))(tf.constant(1j))


def test_beside_a_tensor_it_takes_the_tensors_precision():
    turned = tf.function(lambda x, angle: x * cmath.exp(1j * float(angle)))(tf.ones([2]), tf.constant(1.0))
    assert turned.dtype == tf.complex64
    np.testing.assert_allclose(turned, [cmath.exp(1j)] * 2, rtol=1e-6)


def test_a_mandelbrot_loop(backend):
    def escape(x, y):
        z, c, steps = 0j, complex(x, y), 0
        while abs(z) <= 2 and abs(c) and steps < 200:
            z = z * z + c
            steps += 1
        return steps, z

    staged = tf.function(escape)
    for point in [(-0.75, 0.1), (0.3, 0.5), (1.0, 1.0), (0.0, 0.0)]:
        steps, z = staged(*map(tf.constant, np.array(point)))
        assert (int(steps), complex(z), z.dtype) == (*escape(*point), tf.complex128)
    assert staged.experimental_get_tracing_count() == 1


def test_a_float_and_a_complex_number_join_as_a_complex_one(backend):
    def series(count):
        total, terms = 0.5, [1.0]
        for k in range(count):
            total += 1j**k if k % 3 else k
            terms.append(total)
        return total + sum(terms)

    for count in (0, 1, 7):
        assert complex(tf.function(series)(tf.constant(count))) == series(count)


def test_state_that_is_kept_between_calls():
    class Oscillator:
        def __init__(self):
            self.phasor = 1 + 0j

        def step(self, angle):
            self.phasor *= complex(1, angle)

    plain, compiled = Oscillator(), Oscillator()
    step = tf.function(compiled.step)
    for angle in np.linspace(0.1, 1, 12):
        plain.step(float(angle))
        step(tf.constant(angle))
    assert type(compiled.phasor) is complex and compiled.phasor == plain.phasor
    assert step.experimental_get_tracing_count() < 5
