#!/usr/bin/env python3
"""The peak memory of a process that differentiates 2,000 steps on a 256 x 256 grid, with and without blocks of 40.

The status is 1 if the gradients differ, or if the blocks need 200 MB.
"""

import resource
import sys
import timeit

import numpy as np
from run import in_a_new_process


def measure(is_recomputed):
    import autograph as tf

    def forty_steps(u, k):
        for _ in tf.range(40):
            around = tf.roll(u, 1, 0) + tf.roll(u, -1, 0) + tf.roll(u, 1, 1) + tf.roll(u, -1, 1)
            u += k * (around - 4 * u) + 0.001 * tf.tanh(u) * (1 - u * u)
        return u

    block = tf.recompute_grad(forty_steps) if is_recomputed else forty_steps

    def loss(k, u):
        for _ in tf.range(50):
            u = block(u, k)
        return tf.reduce_sum(u * u)

    arguments = tf.constant(0.1), tf.constant(np.random.default_rng(0).random([256, 256], np.float32))
    gradient = float(tf.grad(loss)(*arguments))
    seconds = timeit.timeit(lambda: tf.grad(loss)(*arguments), number=1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return gradient, peak / 1e6, seconds


if __name__ == "__main__":
    saved, recomputed = (in_a_new_process(measure, is_recomputed) for is_recomputed in (False, True))
    for name, (gradient, megabytes, seconds) in {"saved": saved, "recomputed": recomputed}.items():
        print(f"{name:>10}: {megabytes:5.0f} MB, {seconds:.2f} s, gradient {gradient:.6g}")
    sys.exit(not (np.isclose(saved[0], recomputed[0], rtol=1e-4) and recomputed[1] < 200))
