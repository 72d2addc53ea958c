"""`np.random` on the CUDA back end, where each draw is a host step."""

import numpy as np

import autograph


def test_draws_between_kernels_are_numpys(gpu):
    def walk(generator, seed, n):
        own, x = np.random.default_rng(seed), np.zeros(50)
        for i in range(n):
            x = x / 2 + generator.normal(0.0, 2.0, 50) * own.integers(i + 1)
            if own.random() < 0.5:
                x += generator.binomial(3, 0.5)
        return x

    ours, theirs = np.random.default_rng(0), np.random.default_rng(0)
    np.testing.assert_array_equal(autograph.jit(walk)(ours, 3, 9), walk(theirs, 3, 9))
    assert ours.bit_generator.state == theirs.bit_generator.state
