"""Values that cross a call, or go into an op, keep their precision and their dtype."""

import math

from casekit import case, tf

c = tf.constant


@case(expect=[100000001.0, math.exp(-200), math.exp(200)], rtol=1e-12, atol=0)
def python_floats_made_from_float64_come_back_whole():
    def call(function, value):
        return float(tf.function(function)(c(value, tf.float64)))
    total = call(lambda x: float(tf.reduce_sum(x)), [1e8, 1.0])
    return [total, call(lambda x: math.exp(-x), 200.0), call(lambda x: math.exp(x), 200.0)]


@case(expect=0.1, rtol=1e-12, atol=0)
def a_decorated_helper_hands_back_a_python_float():
    step = tf.function(lambda: 0.1)
    return float(tf.function(lambda x: x * step())(c(1.0, tf.float64)))


@case(expect=[3.0, 1], oracle="graph")
def inner_decorated_function_closes_over_a_tensor():
    @tf.function
    def outer(x):
        offset = x * 2
        return tf.function(lambda value: value + offset)(x)
    return [[outer(c(1.0)) for _ in range(4)][-1], outer.experimental_get_tracing_count()]


@case(expect=[0, 0, 0, 1, 2])
def a_list_of_tensors_takes_the_dtype_of_the_tensor_beside_it():
    @tf.function
    def grow(items):
        v = c([0, 0])
        for i in items:
            v = tf.concat((v, [i]), 0)
        return v
    return grow(tf.data.Dataset.range(3))
