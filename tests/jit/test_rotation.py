"""Arguments that swap names in a loop are changed where they lie, with no test of which is which."""

import numpy as np
import pytest

import autograph
from autograph.runtime import ops


def two(u, v, _, steps):
    for _ in range(steps):
        for i in range(1, len(u) - 1):
            v[i] = 0.5 * (u[i - 1] + u[i + 1])
        u, v = v, u
    return u


def three(before, now, after, steps):
    for step in range(steps):
        after[1:-1] = 2 * now[1:-1] - before[1:-1] + 0.1 * (now[2:] - now[:-2])
        before, now, after = now, after, before
        now[step] = 0  # This fails in the end.
    return now


def with_a_copy(u, *others):
    v = u.copy()
    for _ in range(others[-1]):
        v[1:] = u[:-1] + 1
        u, v = v, u
    return u


def outcome(function, steps):
    arrays = list(map(np.array, np.random.default_rng(steps).random((3, 100))))
    try:
        result = function(*arrays, steps)
    except IndexError:
        result = None
    return result, [result is each for each in arrays], arrays


@pytest.mark.parametrize("function", [two, three, with_a_copy])
def test_each_phase_has_its_own_copy_of_the_body(function, backend):
    compiled = autograph.jit(function)
    for steps in (5, 0, 1, 2, 3, 4, 102):
        np.testing.assert_equal(outcome(compiled, steps), outcome(function, steps))
    (traced,) = compiled._cache.traces
    branches = [node for node in traced.program.executable.optimized.walk() if node.op is ops.branch]
    assert not any(node.attrs["then"].nodes and node.attrs["otherwise"].nodes for node in branches)
