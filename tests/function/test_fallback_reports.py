"""A staging error quotes the user's line, and gives the true cause."""

import collections
import dataclasses
import datetime
import enum
import fractions
import json

import numpy as np
import pytest

import autograph as tf

c = tf.constant


class Colour(enum.Flag):
    RED, GREEN = 1, 2


@dataclasses.dataclass(order=True)
class Score:
    value: object


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.median(x),
        lambda x: (Colour.RED | Colour(int(x[1]))).value + hash(int(x[0])),
        lambda x: collections.Counter([int(x[0])])[3],
        lambda x: Score(x[0]) < Score(x[1]),
        lambda x: fractions.Fraction(int(x[0]), 2).numerator,
        lambda x: datetime.timedelta(seconds=int(x[0])).seconds if x[0] > 0 else 0,
        lambda x: len(float(x[0]).hex()),
        lambda x: range(int(x[0])).index(1),
        lambda x: len(tf.unstack(x[: x[2]])),
    ],
)
def test_the_line_is_never_one_inside_a_library(function, fallback):
    with pytest.warns(tf.errors.FallbackWarning) as found:
        assert int(tf.function(function)(c([3, 1, 2]))) == int(function(c([3, 1, 2])))
    (warning,) = found
    assert (warning.filename, warning.lineno) == (__file__, function.__code__.co_firstlineno)
    assert str(warning.message).count("File ") == str(warning.message).count(__file__) == 1
    assert "source" not in str(warning.message).replace(__file__, "")


def test_a_result_that_cannot_be_staged_is_blamed_on_the_function_and_not_its_callers(fallback):
    def doubles(x):
        for item in x:
            yield item * 2

    staged = tf.function(doubles)
    with pytest.warns(tf.errors.FallbackWarning) as found:
        assert list(map(int, staged(c([1, 2])))) == [2, 4]
        assert list(map(int, staged(c([3])))) == [6]
    assert [warning.lineno for warning in found] == [doubles.__code__.co_firstlineno]


def test_recursion_is_blamed_on_the_function_that_recurses():
    def unless_zero(x, then):
        return x if x == 0 else then()

    def countdown(x):
        return (x - 1) + countdown(x - 1) if x > 0 else x

    def caller(x):
        return unless_zero(x, lambda: countdown(x))

    with pytest.raises(tf.errors.UnstageableError, match="`countdown` calls itself"):
        tf.function(caller)(c(3))


def test_depth_without_recursion_is_not_called_recursion():
    def show(x):
        if x > 0:
            x += len(json.loads("[" * 100_000))
        return x

    with pytest.raises(tf.errors.StagingError, match="too deeply") as caught:
        tf.function(show)(c(3))
    assert "calls itself" not in str(caught.value)


def test_explain_shows_where_and_why(fallback):
    def middle(x):
        doubled = x * 2
        return np.median(doubled)

    report = str(tf.explain(middle, c([1.0, 2.0])))
    assert report.startswith("middle runs in Python")
    assert "return np.median(doubled)  <- falls back here" in report
    assert "Fix:" in report
    with pytest.raises(tf.errors.SymbolicValueError):
        tf.explain(tf.function(middle, strict=True), c([1.0, 2.0]))
