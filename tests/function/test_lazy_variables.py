"""Variables that are created by a call."""

import collections
import functools

import numpy as np
import pytest
from scenarios import ONE, Box, scenario

import autograph as tf


@scenario
def test_first_call_takes_another_path(decorate):
    box, builds = Box(mean=None), tf.Variable(0)

    @decorate
    def f(x):
        builds.assign(builds * 2 + 1)
        if box.mean is None:
            box.mean, box.first = tf.Variable(x * tf.cast(builds, tf.float32)), x * 3
            builds.assign_add(10)
            return x
        return box.mean.assign_add(x) + box.first

    yield [f(ONE * step) for step in (2, 3, 4)], builds


@scenario
def test_variable_built_inside_tensor_loops(decorate):
    box, builds, rng = Box(w=None, built=False, names=[]), tf.Variable(0), np.random.default_rng(0)

    def layer(x):
        if not box.built:
            box.built = True
            box.names.append("w")
            box.w, box.first = tf.Variable(x * rng.normal()), x + 1
            builds.assign_add(1)
        return x + box.w + box.first

    @decorate
    def f(x, n):
        for _ in tf.range(n):
            for _ in tf.range(2):
                x = layer(x * 2)
        return x

    yield [f(ONE * 2, tf.constant(n)) for n in (2, 1)], builds, box.names, rng.normal()


@scenario
def test_variables_without_a_branch_around_them(decorate):
    class Layer:
        @functools.cached_property
        def w(self):
            return tf.Variable(2.0)

    for steps in (range, tf.range):
        layer, table = Layer(), collections.defaultdict(lambda: tf.Variable(0.0))

        @decorate
        def f(x):
            for _ in steps(2):
                x = table["sum"].assign_add(x * layer.w) + 0
            return x

        yield f(ONE), f(ONE), table["sum"]


@scenario
def test_variables_under_init_scope(decorate):
    box = Box(v=None)

    @decorate
    def f(x):
        for _ in tf.range(2):
            if box.v is None:
                with tf.init_scope():
                    box.v = tf.Variable(1.0)
            box.v.assign_add(x)
        return box.v + 0

    yield f(ONE), f(ONE)


@scenario
def test_variables_kept_in_an_argument(decorate):
    for steps in (range, tf.range):

        @decorate
        def f(x, slots):
            for _ in steps(2):
                if "m" not in slots:
                    slots["m"] = tf.Variable(x)
                slots["m"].assign_add(x)
            return slots["m"] + 0

        first, second = {}, {}
        yield f(ONE, first), f(ONE, first), f(ONE * 2, second), first, second


@scenario
def test_variables_rebuilt_after_a_reset(decorate):
    box = Box(v=None)
    inner = decorate(lambda x: (box.v if box.v is not None else build(x)).assign_add(x) + 0)

    def build(x):
        box.v = tf.Variable(x)
        return box.v

    outer = decorate(lambda x: inner(x * 2) + inner(x))
    for _ in range(3):
        yield outer(ONE), outer(ONE)
        box.v = None


@scenario
def test_random_initial_values(decorate):
    for steps in (range, tf.range):
        generator, layers = tf.random.Generator.from_seed(1), [Box(w=None), Box(w=None)]

        @decorate
        def f(x):
            for _ in steps(2):
                for layer in layers:
                    if layer.w is None:
                        layer.w = tf.Variable(generator.normal([2]))
                    x = x * layer.w
            return x

        yield f(ONE * [1, 1]), f(ONE * [1, 2]), generator.normal([2])


@pytest.mark.parametrize("concrete", [False, True])
def test_an_initialiser_fills_containers_that_the_same_call_made(concrete):
    class Gain(tf.Module):
        def __call__(self, x):
            if not hasattr(self, "stages"):
                self.stages, self.parts = set(), {"gains": []}
            if "weights" not in self.stages:
                self.parts["gains"].append(tf.Variable(2.0))
                self.stages.add("weights")
            return x * self.parts["gains"][0]

    gain = Gain()
    staged = tf.function(gain).get_concrete_function(tf.TensorSpec([])) if concrete else tf.function(gain)
    assert [staged(ONE), staged(ONE)] == [2.0, 2.0]
    assert gain.stages == {"weights"} and len(gain.variables) == 1


def first_positive(box, x):
    for _ in tf.range(3):
        x += 1
        if x > 0:
            if box.kept is None:
                box.kept = tf.Variable(x)


def running_total(box, x):
    for _ in tf.range(3):
        x += 1
        if box.kept is None:
            box.kept = tf.Variable(x)
        else:
            box.kept.assign_add(x)


@pytest.mark.parametrize("program", [first_positive, running_total])
def test_an_initialiser_that_one_iteration_must_run_is_left_to_python_for_that_call(program, fallback):
    plain, box, staged = Box(kept=None), Box(kept=None), tf.function(program)
    with pytest.warns(tf.errors.FallbackWarning, match="tf.Variable"):
        staged(box, -2 * ONE)
    program(plain, -2 * ONE)
    assert box.kept == plain.kept
