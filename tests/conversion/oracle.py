"""Plain Python as the oracle for decorated functions."""

import contextlib
import dataclasses
import io
import re

import numpy as np
import pytest

import autograph as tf
from autograph.tracing.errors import STAGING_ERRORS


def plain(value):
    """A result as Python lists and numbers."""
    if dataclasses.is_dataclass(value):
        return plain(vars(value))
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    value = value.numpy() if hasattr(value, "numpy") else value
    value = value.tolist() if isinstance(value, (np.ndarray, np.generic)) else value
    if isinstance(value, list):
        return plain(value)
    if isinstance(value, float):
        return "nan" if value != value else float(f"{value:.5g}")
    return value.decode() if isinstance(value, bytes) else value


def outcome(function, arguments):
    """What a call gives or raises, and what it prints."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            result = plain(function(*arguments))
        except STAGING_ERRORS:
            raise
        except Exception as error:
            result = type(error)
    return result, re.sub(r"tf\.Tensor\((.*?), shape=.*?dtype=\w+\)", r"\1", output.getvalue())


def tensors(case):
    return [tf.constant(value) for value in (case if isinstance(case, tuple) else (case,))]


def agrees(*cases, signature=None):
    """A decorator that checks at once that a function does the same decorated, for each tuple of tensors' values."""

    def check(function):
        staged = tf.function(function, input_signature=signature)
        outcomes = [outcome(function, tensors(case)) for case in cases]
        got = [outcome(staged, tensors(case)) for case in cases]
        assert got == outcomes, f"\n{got}\n{outcomes}"
        assert not all(isinstance(result, type) for result, _ in outcomes), f"every case raises: {outcomes}"
        return staged

    return check


def refused(kind, *words, case=1):
    """A decorator that checks at once that a function is refused, with these words and the user's file and a fix."""

    def check(function):
        with pytest.raises(kind) as caught:
            tf.function(function)(*tensors(case))
        for word in (*words, function.__code__.co_filename, "Fix: "):
            assert word in str(caught.value), caught.value

    return check


def op_names(function, *arguments):
    """The ops of the traced graph, at any depth, other than constants."""
    text = tf.function(function).get_concrete_function(*arguments).compiler_ir("graph")
    return [name for name in re.findall(r"^ +(?:.* = )?([A-Z]\w*)\(", text, re.M) if name != "Const"]
