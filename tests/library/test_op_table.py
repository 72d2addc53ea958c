"""Every op of the table against its definition and against numeric gradients: eagerly, interpreted and compiled.

`AUTOGRAPH_TEST_EXAMPLES=100 pytest tests/library/test_op_table.py` is the long run.
"""

import functools
import os
import warnings
import zlib
from unittest import mock

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st
from op_table import TABLE
from sampling import EXHAUSTIVE, Draw

import autograph as tf

SYMMETRIC = ("linalg.cholesky", "linalg.logdet", "linalg.eigh", "linalg.eigvalsh")
STEP = 1e-6


def cases(names, quick):
    """For each path, the ops and the number of examples. A quick run takes every `stride`th op."""
    return [
        pytest.param(TABLE[name], path, EXHAUSTIVE or examples, id=f"{name}-{path}")
        for name in names
        for path, (stride, examples) in quick.items()
        if EXHAUSTIVE or zlib.crc32(name.encode()) % stride == 0
    ]


def for_examples(count, check):
    settings = hypothesis.settings(
        max_examples=count,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
        report_multiple_bugs=False,
        phases=[hypothesis.Phase.generate],  # Shrinking would compile hundreds of programs.
    )
    settings(hypothesis.given(st.data())(check))()


class Call:
    """An op with drawn arguments, as a function of the arrays among them."""

    def __init__(self, op, draw):
        self.op, self.draw = op, draw
        drawn = op.arguments(draw)
        self.arguments = (drawn[:-1], drawn[-1]) if isinstance(drawn[-1], dict) else (drawn, {})
        self.arrays = [leaf for leaf in tf.nest.flatten(self.arguments) if isinstance(leaf, np.ndarray)]
        hypothesis.note(f"{op.name}{tf.nest.map_structure(brief, self.arguments)}")

    def filled(self, operands):
        remaining = iter(operands)
        return tf.nest.map_structure(
            lambda leaf: next(remaining) if isinstance(leaf, np.ndarray) else leaf, self.arguments
        )

    def __call__(self, *tensors):
        args, kwargs = self.filled(tensors)
        return tf.nest.flatten(
            self.op.view(tf, functools.reduce(getattr, self.op.name.split("."), tf)(*args, **kwargs))
        )

    def expected(self):
        floats = [] if self.op.exact else [array.dtype for array in self.arrays if array.dtype.kind in "fc"]
        args, kwargs = self.filled(
            x.astype(np.result_type(x, "float64")) if x.dtype in floats else x for x in self.arrays
        )
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            results = [np.asarray(result) for result in tf.nest.flatten(self.op.definition(*args, **kwargs))]
            narrow = np.finfo(floats[0]).dtype if floats else None
            targets = {"f": narrow, "c": np.result_type(narrow, "complex64")} if floats else {}
            return [result.astype(targets.get(result.dtype.kind, result.dtype)) for result in results]

    def specs(self):
        """Types for the arrays, in which some sizes may be unknown."""
        fixed = [leaf for position in self.op.fixed for leaf in tf.nest.flatten(self.arguments[0][position])]
        hides = self.draw.pick(lambda: False, lambda: True, self.draw.flag)
        shapes = [
            x.shape if any(x is y for y in fixed) else [None if hides() else n for n in x.shape] for x in self.arrays
        ]
        hypothesis.note(f"signature: {shapes}")
        return [tf.TensorSpec(shape, x.dtype) for shape, x in zip(shapes, self.arrays)]


def brief(leaf):
    if not isinstance(leaf, np.ndarray):
        return leaf
    return f"{leaf.dtype}{list(leaf.shape)}" + (f" {leaf.tolist()}" if leaf.size <= 9 else "")


def run(function, call, path):
    """The function's results on one path. What tracing knew of their shapes must be true, and all that can be known."""
    tensors = [tf.constant(array) for array in call.arrays]
    if path == "eager":
        return function(*tensors)
    specs = call.specs()
    with mock.patch.dict(os.environ, AUTOGRAPH_BACKEND=path):
        concrete = tf.function(lambda *tensors: function(*tensors), autograph=False).get_concrete_function(*specs)
        results = concrete(*tensors)
    for traced, result in zip(concrete.structured_outputs, results):
        assert traced.shape.is_compatible_with(result.shape)
        if not call.op.ragged and all(spec.shape.is_fully_defined() for spec in specs):
            assert traced.shape == result.shape
    return results


def assert_close(got, expected, slack):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind not in "fc" or slack == 0:
        np.testing.assert_array_equal(got, expected)
        return
    tolerance = min(8 * slack * float(np.finfo(expected.dtype).eps), 0.05)
    scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=1)) if slack > 1 else 1
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance * scale)


@pytest.mark.parametrize(
    ("op", "path", "examples"), cases(TABLE, {"eager": (1, 5), "interpreter": (1, 3), "cpu": (3, 2)})
)
def test_values_match_the_definition(op, path, examples):
    def check(data):
        call = Call(op, Draw(data))
        slack = op.slack or any(array.dtype.kind == "c" for array in call.arrays)
        for got, expected in zip(run(call, call, path), call.expected(), strict=True):
            assert_close(np.array(got), expected, slack)

    for_examples(examples, check)


def curved(results):
    """A scalar that depends on each element of the results in its own way, and not linearly."""
    value = tf.zeros([], tf.float64)
    for result in results:
        if result.dtype.is_floating or result.dtype.is_complex:
            flat = tf.reshape(tf.math.real(result) + 0.7 * tf.math.imag(result), [-1])
            value += tf.reduce_sum(tf.asinh(flat + tf.sin(tf.range(tf.size(flat), dtype=tf.float64))))
    return value


def derivatives(call, directions):
    """A function that gives a curved scalar of the op's results, and its first two derivatives along the directions."""
    positions = [position for position, direction in enumerate(directions) if direction is not None]

    def along(tape, target, tensors):
        gradients = tape.gradient(target, [tensors[position] for position in positions], unconnected_gradients="zero")
        products = [tf.convert_to_tensor(g) * directions[position].conj() for g, position in zip(gradients, positions)]
        return sum(tf.reduce_sum(tf.math.real(product)) for product in products)

    def function(*tensors):
        with tf.GradientTape() as outer:
            outer.watch([tensors[position] for position in positions])
            with tf.GradientTape() as inner:
                inner.watch([tensors[position] for position in positions])
                value = curved(call(*tensors))
            first = along(inner, value, tensors)
        return [value, first, along(outer, first, tensors)]

    return function


def forward_derivatives(call, directions):
    """The same three numbers in forward mode. In a trace, the first derivative is a column of a Jacobian as well."""

    def moved(steps, tensors):
        step = steps[1] - 0.5 * steps[0]
        return curved(call(*[x if v is None else x + tf.cast(step, x.dtype) * v for x, v in zip(tensors, directions)]))

    def function(*tensors):
        primals, tangents = zip(*[(x, v) for x, v in zip(tensors, directions) if v is not None])
        with tf.autodiff.ForwardAccumulator(primals, tangents) as outer:
            with tf.autodiff.ForwardAccumulator(primals, tangents) as inner:
                value = curved(call(*tensors))
            first = inner.jvp(value, unconnected_gradients="zero")
        column = first if tf.executing_eagerly() else tf.jacfwd(moved)(tf.zeros(2, tf.float64), tensors)[1]
        return [value, first, outer.jvp(first, unconnected_gradients="zero"), column]

    return function


def smooth_call(op, data):
    """A call away from the points that have no derivative, and a direction for each of its arrays of floats."""
    call = Call(op, draw := Draw(data, smooth=True))
    directions = [draw.like(x, low=-1, high=1) if x.dtype.kind in "fc" else None for x in call.arrays]
    if op.name in SYMMETRIC:
        directions = [direction + direction.mT.conj() for direction in directions]
    return call, directions


def differences(function, call, directions):
    """The derivatives of a function's first two results along the directions."""
    ahead, behind = (
        np.array(function(*[tf.constant(x if v is None else x + step * v) for x, v in zip(call.arrays, directions)]))
        for step in (STEP, -STEP)
    )
    return (ahead - behind)[:2] / (2 * STEP)


DIFFERENTIABLE = [name for name, op in TABLE.items() if op.differentiable]


@pytest.mark.parametrize(
    ("op", "path", "examples"), cases(DIFFERENTIABLE, {"eager": (1, 2), "interpreter": (4, 2), "cpu": (16, 2)})
)
def test_two_derivatives_match_finite_differences(op, path, examples):
    def check(data):
        call, directions = smooth_call(op, data)
        function = derivatives(call, directions)
        found, numeric = np.array(run(function, call, path))[1:], differences(function, call, directions)
        np.testing.assert_allclose(found, numeric, rtol=1e-5, atol=1e-5, equal_nan=False)

    for_examples(examples, check)


@pytest.mark.parametrize(
    ("op", "path", "examples"), cases(DIFFERENTIABLE, {"eager": (3, 2), "interpreter": (11, 1), "cpu": (53, 1)})
)
def test_forward_mode_matches_reverse_mode_and_finite_differences(op, path, examples):
    def check(data):
        call, directions = smooth_call(op, data)
        function = forward_derivatives(call, directions)
        found, reverse = (
            np.array(run(function, call, path)),
            np.array(run(derivatives(call, directions), call, "eager")),
        )
        np.testing.assert_allclose(found, reverse[[0, 1, 2, 1]], rtol=1e-8, atol=1e-8, equal_nan=False)
        np.testing.assert_allclose(found[1:3], differences(function, call, directions), rtol=1e-5, atol=1e-5)

    for_examples(examples, check)
