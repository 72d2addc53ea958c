"""An installed package is the user's code, but only the part of it that runs is followed."""

import importlib
import sys

import pytest
from scenarios import ONE, after_each, scenario, setter

import autograph as tf
from autograph.tracing.places import Snapshot

PACKAGE = """
import autograph as tf

def new_weight(value):
    return tf.Variable(value)

class Layer:
    weight = None

    def __call__(self, x):
        if self.weight is None:
            self.built, self.weight = True, new_weight(x)
        return x * self.weight

class Settings:
    def __init__(self):
        self.values = {"k": 1.0}

    def __getattr__(self, name):
        return lookup(self, name)

def lookup(settings, name):
    return settings.values[name] * BIAS

settings, BIAS, calls, REGISTRY = Settings(), 1.0, 0, [Settings()]

class Model:
    def __call__(self, x):
        global calls
        if x > 0:
            calls += 1
        return x * settings.k

    def __neg__(self):
        global calls
        calls += 10

    def save(self):
        return REGISTRY
"""


def install(folder):
    (site := folder / "site-packages").mkdir(exist_ok=True)
    (site / "installed_under_test.py").write_text(PACKAGE)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        importlib.import_module("installed_under_test")
    return sys.modules.pop("installed_under_test")


@scenario
def test_state_of_the_code_that_runs_is_followed(decorate, tmp_path):
    package = install(tmp_path)
    model = package.Model()

    @decorate
    def f(x):
        if x > 5:
            -model
        return model(x)

    changes = [lambda: package.settings.values.update(k=2.0), *setter(package, "BIAS", 3.0)]
    yield from after_each(lambda: (f(ONE), f(-ONE), f(ONE * 9), package.calls), *changes)


@scenario
def test_variable_that_a_helper_builds_in_a_tensor_loop(decorate, tmp_path):
    layer = install(tmp_path).Layer()

    @decorate
    def f(x, n):
        for _ in tf.range(n):
            x = layer(x)
        return x

    yield f(ONE * 2, tf.constant(2)), f(ONE, tf.constant(1)), layer.built


def test_state_of_the_code_that_has_not_run_is_not_reached(tmp_path):
    package = install(tmp_path)
    snapshot = Snapshot({"model": package.Model()})
    snapshot.include_globals(package.Model.__call__)
    assert snapshot.holds(package.settings)
    assert not snapshot.holds(package.REGISTRY)


def test_state_of_the_code_that_has_not_run_is_not_guarded(tmp_path):
    package = install(tmp_path)
    model = package.Model()
    f = tf.function(lambda x, saving=False: model.save() if saving else x * package.settings.k)
    f(ONE)
    package.REGISTRY = []
    f(ONE)
    assert f.experimental_get_tracing_count() == 1
