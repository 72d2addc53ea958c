"""Each of our NumPy functions against NumPy's own: values, dtypes, kinds of result and classes of error.

AUTOGRAPH_NUMPY_EXAMPLES sets how many calls each row draws. AUTOGRAPH_NUMPY_COMPILED is the share of them that
run in machine code. They take turns among AUTOGRAPH_NUMPY_MODES: through `jit`, and on tensors with open sizes,
eagerly, and with fixed sizes.
"""

import copy
import inspect
import os
import warnings

import numpy as np
import pytest
from numpy_table.rows import ROWS, Draw, Early, Late

import autograph as tf
from autograph.numpy import FUNCTIONS, function_for
from autograph.tracing.weak import WeakScalar, weak

EXAMPLES = int(os.environ.get("AUTOGRAPH_NUMPY_EXAMPLES", "4"))
COMPILED = float(os.environ.get("AUTOGRAPH_NUMPY_COMPILED", "0.04"))
MODES = os.environ.get("AUTOGRAPH_NUMPY_MODES", "jit,open,eager,fixed").split(",")
ERRORS = (np.linalg.LinAlgError, np.exceptions.AxisError, IndexError, OverflowError, ZeroDivisionError)
ERRORS += (TypeError, ValueError)


def mapped(function, value):
    if isinstance(value, dict):
        return {name: mapped(function, item) for name, item in value.items()}
    if isinstance(value, slice):
        return slice(*mapped(function, (value.start, value.stop, value.step)))
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(mapped(function, item) for item in value)
    return function(value)


def is_input(leaf):
    return isinstance(leaf, (np.ndarray, np.generic, Late))


def plain(leaf):
    return copy.copy(leaf.value if isinstance(leaf, (Late, Early)) else leaf)


def by_numpy(function, arguments):
    args, kwargs = mapped(plain, arguments)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        result = function(*args, **kwargs)
    row = function_for(function)
    return inspect.signature(row.function).bind(*args, **kwargs).arguments[row.writes] if row.writes else result


def as_numpy_gives(row, leaf, is_weak=False):
    if not isinstance(leaf, tf.Tensor):
        return leaf
    return leaf.numpy().item() if is_weak else np.asarray(leaf) if row.gives_arrays or row.writes else leaf.numpy()


def eagerly(function, arguments):
    row = function_for(function)
    args, kwargs = mapped(lambda x: tf.constant(x) if isinstance(x, (np.ndarray, np.generic)) else plain(x), arguments)
    return mapped(lambda leaf: as_numpy_gives(row, leaf), row.function(*args, **kwargs))


def traced(function, arguments, is_open):
    row, inputs, results = function_for(function), [], []
    mapped(lambda leaf: is_input(leaf) and inputs.append(np.asarray(plain(leaf))), arguments)

    def body(*tensors):
        remaining, outputs = iter(tensors), []

        def staged(leaf):
            return (
                weak(next(remaining)) if isinstance(leaf, Late) else next(remaining) if is_input(leaf) else plain(leaf)
            )

        args, kwargs = mapped(staged, arguments)
        results.append(row.function(*args, **kwargs))
        mapped(lambda leaf: isinstance(leaf, tf.Tensor) and outputs.append(leaf), results[-1])
        return [tf.convert_to_tensor(leaf, leaf.dtype) for leaf in outputs]

    specs = [tf.TensorSpec([None] * x.ndim if is_open else x.shape, x.dtype) for x in inputs]
    computed = iter(tf.function(body, autograph=False).get_concrete_function(*specs)(*map(tf.constant, inputs)))

    def finished(leaf):
        return (
            as_numpy_gives(row, next(computed), isinstance(leaf, WeakScalar)) if isinstance(leaf, tf.Tensor) else leaf
        )

    return mapped(finished, results[-1])


def through_jit(function, arguments):
    """Every number and array among the arguments is an argument of the decorated function."""

    @tf.jit
    def program(args, kwargs):
        return function(*args, **kwargs)

    args, kwargs = mapped(plain, arguments)
    with warnings.catch_warnings(action="ignore"):
        result = program(args, kwargs)
    if written := function_for(function).writes:
        assert result is None
        return inspect.signature(function_for(function).function).bind(*args, **kwargs).arguments[written]
    return result


def assert_same(got, expected, slack):
    if isinstance(expected, (list, tuple)):
        assert isinstance(got, list if isinstance(expected, list) else tuple) and len(got) == len(expected)
        for ours, theirs in zip(got, expected):
            assert_same(ours, theirs, slack)
        return
    if not isinstance(expected, (np.ndarray, np.generic, float, complex)):
        assert type(got) is type(expected) and got == expected
        return
    assert isinstance(got, np.ndarray) == isinstance(expected, np.ndarray), "one is a scalar, and one an array"
    assert isinstance(got, np.generic) == isinstance(expected, np.generic), "one is a Python number"
    got, expected = np.asarray(got), np.asarray(expected)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind not in "fc":
        np.testing.assert_array_equal(got, expected)
        return
    tolerance = slack * float(np.finfo(expected.dtype).eps)
    scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=1))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance * scale)


RUNNERS = {
    "jit": lambda row, arguments: through_jit(row.function, arguments),
    "open": lambda row, arguments: traced(row.function, arguments, row.opens),
    "eager": lambda row, arguments: eagerly(row.function, arguments),
    "fixed": lambda row, arguments: traced(row.function, arguments, False),
}


def check(row, arguments, run):
    try:
        expected = by_numpy(row.function, arguments)
    except ERRORS as error:
        with pytest.raises(next(kind for kind in ERRORS if isinstance(error, kind))):
            run()
        return False
    view = row.view or (lambda result: result)
    assert_same(view(run()), view(expected), row.slack)
    return True


@pytest.mark.parametrize("name", ROWS)
def test_a_function_agrees_with_numpy(name, monkeypatch):
    row, answered, seed = ROWS[name], 0, 0
    while seed < EXAMPLES or not answered:
        assert seed < EXAMPLES + 30, "NumPy refuses every call that the row draws"
        draw = Draw(f"{name} {seed}")
        arguments, mode = row.draw(draw), MODES[seed % len(MODES)]
        backend = "cpu" if draw.flag(COMPILED) else "interpreter"
        monkeypatch.setenv("AUTOGRAPH_BACKEND", backend)
        try:
            answered += check(row, arguments, lambda: RUNNERS[mode](row, arguments))
        except BaseException as error:
            error.add_note(f"Example {seed}, {mode}, on the {backend}: {arguments}")
            raise
        seed += 1


def test_every_function_has_a_row():
    """But for those of `np.random`, which have a table of their own."""
    tested = {row.function for row in ROWS.values()}
    tested |= {each for each in FUNCTIONS if str(getattr(each, "__module__", "")).startswith("numpy.random")}
    assert not [function for function in FUNCTIONS if function not in tested]
