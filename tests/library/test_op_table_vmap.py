"""Every op of the table under `vmap`, against a loop over the items. AUTOGRAPH_TEST_EXAMPLES makes it a long run."""

import os
from unittest import mock

import numpy as np
import pytest
from op_table import TABLE
from sampling import Draw
from test_op_table import Call, assert_close, cases, for_examples

import autograph as tf


def variants(x, varies_integers):
    """Three arrays that an op is likely to take in place of this one."""
    if x.dtype.kind in "fc":
        with np.errstate(all="ignore"):
            return np.stack([x, x * x.dtype.type(0.875), x * x.dtype.type(0.75)])
    return np.stack([x, np.flip(x), np.roll(x, 1)] if varies_integers else [x] * 3)


def looped(call, arrays, axes):
    items = [[x if axis is None else x[i] for x, axis in zip(arrays, axes)] for i in range(3)]
    return [np.stack(column) for column in zip(*[call(*map(tf.constant, item)) for item in items])]


@pytest.mark.parametrize(("op", "path", "examples"), cases(TABLE, {"interpreter": (6, 2), "cpu": (36, 2)}))
def test_vmap_matches_a_loop(op, path, examples):
    def check(data):
        call = Call(op, draw := Draw(data))
        if not call.arrays:
            return
        axes = [draw.pick(0, None) for _ in call.arrays]
        for varies_integers in (True, False):  # Other sizes and counts may be refused, or give other shapes.
            arrays = [x if axis is None else variants(x, varies_integers) for x, axis in zip(call.arrays, axes)]
            try:
                expected = looped(call, arrays, axes)
                break
            except (tf.errors.OpError, ValueError):
                expected = None
        if expected is None:
            assert op.ragged
            return
        count = draw.pick(3, None)
        specs = [
            spec if axis is None else tf.TensorSpec([count, *spec.shape.as_list()], spec.dtype)
            for spec, axis in zip(call.specs(), axes)
        ]
        mapped = tf.vmap(tf.autograph.experimental.do_not_convert(lambda *tensors: call(*tensors)), axes, axis_size=3)
        with mock.patch.dict(os.environ, AUTOGRAPH_BACKEND=path):
            concrete = tf.function(lambda *tensors: mapped(*tensors), autograph=False).get_concrete_function(*specs)
            results = concrete(*map(tf.constant, arrays))
        for got, wanted in zip(results, expected, strict=True):
            assert_close(np.array(got), wanted, op.slack or any(x.dtype.kind == "c" for x in arrays))

    for_examples(examples, check)
