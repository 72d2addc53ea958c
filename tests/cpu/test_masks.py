"""Updates through a mask, indices that need no check, and arrays that start empty."""

import numpy as np
import pytest

import autograph
from autograph.runtime.cpu.backend import CpuBackend
from autograph.runtime.loops.text import show


@pytest.fixture
def programs(monkeypatch):
    """The loop programs that get compiled, as text."""
    texts, load = [], CpuBackend.load
    monkeypatch.setenv("AUTOGRAPH_BACKEND", "cpu")
    monkeypatch.setattr(CpuBackend, "load", lambda self, program: texts.append(show(program)) or load(self, program))
    return texts


def assert_as_numpy(function, *arguments):
    ours, theirs = ([np.copy(each) for each in arguments] for _ in range(2))
    np.testing.assert_equal((autograph.jit(function)(*ours), ours), (function(*theirs), theirs))


def roots(x, y):
    large = x > 3
    x[large] = np.sqrt(x[large]) + y[large]


def neighbours(x, y):
    at = np.flatnonzero(x > 3)
    x[at] = y[at - 4]


def ranked(x, y):
    large = x > 3
    x[large] = x[large] + np.arange(large.sum())


def mask_changes(x, y):
    large = x > 3
    x[large] -= y[large]
    x[large] *= 2
    large[:5] = False
    x[large] += 1


@pytest.mark.parametrize("subject", [roots, neighbours, ranked, mask_changes])
def test_an_update_through_a_mask_is_a_select_where_that_is_the_same(subject, programs):
    assert_as_numpy(subject, np.arange(40.0) % 7, np.arange(40.0))
    assert ("\n    for i" in programs[-1]) is (subject in (neighbours, ranked))


def test_positions_from_a_mask_or_a_sort_are_checked_only_against_other_lengths(programs):
    def subject(x, y):
        return x[x > 2], y[np.flatnonzero(x)]

    assert_as_numpy(lambda x: x[x > 2], np.arange(40.0) % 7)
    assert "check" not in programs[-1]
    with pytest.raises(IndexError):
        autograph.jit(subject)(np.ones(40), np.ones(39))


def test_an_empty_array_is_not_filled(programs):
    def subject(x):
        first, second = np.empty_like(x), np.empty(len(x), complex)
        first[0] = second[0] = 1
        for i in range(1, len(x)):
            first[i] = first[i - 1] / 2 + x[i]
            second[i] = second[i - 1] * 1j
        return first, second

    assert_as_numpy(subject, np.arange(5000.0))
    assert "for all" not in programs[-1]
