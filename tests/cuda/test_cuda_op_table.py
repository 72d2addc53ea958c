"""Every op of the table on the GPU: in a function, eagerly, and differentiated twice."""

import contextlib
import zlib

import pytest
import test_op_table as shared
from op_table import TABLE

import autograph as tf


def some(names, stride):
    return [name for name in names if shared.EXHAUSTIVE or zlib.crc32(name[::-1].encode()) % stride == 0]


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("name", "path"), [(name, "cuda") for name in TABLE] + [(name, "eager") for name in some(TABLE, 4)]
)
def test_values(gpu, name, path, monkeypatch):
    monkeypatch.setattr(type(gpu), "_is_small_and_at_hand", lambda self, array: False)  # The examples are small.
    with tf.device("GPU:0") if path == "eager" else contextlib.nullcontext():
        shared.test_values_match_the_definition(TABLE[name], path, shared.EXHAUSTIVE or 2)


@pytest.mark.sampled
@pytest.mark.parametrize("name", some(shared.DIFFERENTIABLE, 8))
def test_derivatives(gpu, name):
    shared.test_two_derivatives_match_finite_differences(TABLE[name], "cuda", shared.EXHAUSTIVE or 2)
