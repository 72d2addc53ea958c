"""Comparing a `jit` function with the undecorated one."""

import copy

import numpy as np

import autograph


def assert_same(got, expected):
    """The same types, dtypes and values, at every depth."""
    assert type(got) is type(expected)
    if isinstance(expected, dict):
        assert list(got) == list(expected)
        assert_same(list(got.values()), list(expected.values()))
    elif isinstance(expected, (list, tuple)):
        assert len(got) == len(expected)
        for pair in zip(got, expected):
            assert_same(*pair)
    elif isinstance(expected, (np.ndarray, np.generic)):
        np.testing.assert_allclose(got, expected, rtol=1e-6 if expected.itemsize < 8 else 1e-13, strict=True)
    else:
        assert got == expected


def agrees(function, *calls, **options):
    """Check the results of some calls, and the arguments afterwards. Gives the decorated function."""
    compiled = autograph.jit(function, **options)
    for arguments in calls:
        ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
        assert_same(compiled(*ours), function(*theirs))
        assert_same(ours, theirs)
    return compiled


def traces(function):
    return function.experimental_get_tracing_count()


def graph_of(function):
    return list(function._cache.traces)[-1].program.graph
