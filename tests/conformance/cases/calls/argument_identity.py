"""An argument that is looked up by its identity is found."""

import dataclasses

from casekit import case, tf

c = tf.constant


@case
def dataclass_argument_is_also_a_dict_key():
    @dataclasses.dataclass(eq=False)
    class Layer:
        w: object
    a, b = Layer(c(1.0)), Layer(c(1.0))
    gains = {a: 2.0, b: 3.0}
    f = tf.function(lambda layer: layer.w * gains.get(layer, 0.0))
    return f(a), f(b)


@case(expect=[1.0, 2.0, 3.0])
def dataclass_argument_keys_its_own_slot():
    @dataclasses.dataclass(eq=False)
    class Param:
        value: object
    momentum, p = {}, Param(c(0.0))
    @tf.function
    def push(param, g):
        momentum[param] = momentum.get(param, 0.0) + g
        return momentum[param]
    return [push(p, c(1.0)) for _ in range(3)]


@case(expect=[2.0, 3.0])
def tensor_argument_looked_up_by_ref():
    a, b = c(1.0), c(1.0)
    gains = {a.ref(): 2.0, b.ref(): 3.0}
    f = tf.function(lambda x: x * gains.get(x.ref(), 0.0))
    return [f(a), f(b)]
