"""Programs that are run undecorated and then decorated, and must observe the same."""

import collections
import copy
import functools
import inspect
import os
import warnings

import numpy as np

import autograph as tf

ONE = tf.constant(1.0)


def scenario(program, may_fall_back=False):
    """Make a test of a generator of observations. It is given the decorator to use, and a folder if it takes one."""

    def test(tmp_path, monkeypatch):
        monkeypatch.setenv("AUTOGRAPH_BACKEND", os.environ.get("AUTOGRAPH_BACKEND", "interpreter"))
        monkeypatch.setenv("AUTOGRAPH_STRICT", "0" if may_fall_back else "1")
        extra = [tmp_path] * (len(inspect.signature(program).parameters) - 1)
        expected = [plain(observation) for observation in program(lambda function: function, *extra)]
        with warnings.catch_warnings(record=True, action="always") as caught:
            observed = [plain(observation) for observation in program(tf.function, *extra)]
        for step, (ours, pythons) in enumerate(zip(observed, expected, strict=True)):
            assert ours == pythons, f"Observation {step} is {ours}, but undecorated it is {pythons}"
        assert may_fall_back == any(each.category is tf.errors.FallbackWarning for each in caught)

    return test


def scenario_in_python(program):
    """The same, for a program of which some function has no graph form, and so falls back."""
    return scenario(program, may_fall_back=True)


def plain(value):
    if tf.is_tensor(value) or isinstance(value, (np.ndarray, np.generic)):
        return plain(np.asarray(value).tolist())
    if isinstance(value, dict):
        return [(key, plain(item)) for key, item in value.items()]
    if isinstance(value, (list, tuple, collections.deque)):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return round(value, 4)
    return value.decode() if isinstance(value, bytes) else copy.copy(value)


class Box:
    def __init__(self, **fields):
        vars(self).update(fields)


def after_each(call, *changes):
    """Call twice, so that the quick path is taken too, at first and after each change."""
    for change in (lambda: None, *changes):
        change()
        yield call(), call()


def setter(holder, name, *values):
    return [functools.partial(setattr, holder, name, value) for value in values]
