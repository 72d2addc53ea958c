"""Arithmetic on Python floats that a tensor decides is Python's, to the last bit."""

import math

from casekit import case, tf

c = tf.constant


@case(rtol=0, atol=0)
def python_floats_are_not_fused():
    """Python's floats have Python's arithmetic, even when a tensor decides them."""
    @tf.function
    def f(flag):
        rate = 0.1 if flag else 0.2
        return math.ceil(rate * 30 - 3), int(rate * 10 - 1 == 0)
    return f(c(True))


@case(expect=[0.0, 0.0], atol=0)
def spread_of_one_python_number():
    """`float(x)` is a Python float, and one number has no spread."""
    @tf.function
    def spread(xs):
        total, squares, n = 0.0, 0.0, 0
        for x in xs:
            v = float(x) / 10
            total, squares, n = total + v, squares + v * v, n + 1
        return math.sqrt(squares / n - (total / n) * (total / n))
    return [spread(c([1.0])), spread(c([7.0]))]
