"""NumPy's functions, as TensorFlow and ONNX Runtime compute them from our exports."""

import math

import numpy as np
import pytest
import tensorflow
from onnx_runner import exported

import autograph as tf
from autograph.numpy import function_for
from autograph.numpy.indexing import getitem, setitem
from autograph.runtime import ops
from autograph.tracing.dispatch import apply

X = np.array([[0.3, -1.5, 8.0], [1000.0, 2.0**29, 0.001], [-2.25, 5.0, 0.5]])
UNARY = "log2 log10 exp2 cbrt trunc isfinite std nanmean nanmax argmin cumsum round trace"
ROUTINES = "sort argsort median unique argwhere diff triu diag hstack nan_to_num"
BINARY = "hypot logaddexp fmax remainder isclose dot kron heaviside"


def program(x):
    def call(original, *args):
        return function_for(original).function(*args)

    small = call(np.clip, x, -9, 9)
    whole = call(np.astype, small, int)
    results = [call(getattr(np, name), x) for name in f"{UNARY} {ROUTINES}".split()]
    results += [call(getattr(np, name), small, x[::-1]) for name in BINARY.split()]
    results += [call(np.floor_divide, whole, whole[0]), call(np.power, whole, abs(whole)), call(np.gcd, whole, 6)]
    results += [call(np.maximum.accumulate, x), call(np.add.at, x, [0, 0], small[1]), apply(ops.gamma, small + 0.1)]
    results += [call(np.convolve, x[:, 0], x[0]), call(np.percentile, x, 30.0, 0), call(np.roll, x, 1, 0)]
    results += [call(np.isin, whole, call(np.tile, whole[:, 0], 2)), call(np.pad, x, 2, "reflect")]
    results += [*call(np.histogram, small, 4), call(np.interp, small, [0, 1, 4], x[0]), call(np.linalg.inv, small)]
    return [*results, setitem(x, (slice(1, None), [-1, 0]), getitem(x, x == 5.0))]


def in_onnx(function, path):
    return exported(function.get_concrete_function(), path).run(None, {"x": X})


def in_tensorflow(function, path):
    module = tf.Module()
    module.run = function
    tf.saved_model.save(module, path, signatures={})
    return [each.numpy() for each in tensorflow.saved_model.load(str(path)).run(tensorflow.constant(X))]


@pytest.mark.filterwarnings("ignore:ONNX")
@pytest.mark.parametrize("run", [in_onnx, in_tensorflow])
def test_an_export_computes_what_we_do(run, tmp_path):
    got = run(tf.function(program, input_signature=[tf.TensorSpec([None, 3], tf.float64)]), tmp_path)
    for position, (theirs, ours) in enumerate(zip(got, program(tf.constant(X)), strict=True)):
        np.testing.assert_allclose(theirs, ours.numpy(), rtol=1e-11, err_msg=f"result {position}", strict=True)
    assert (got[0][1, 1], got[1][1, 0]) == (29, math.log10(1000))
