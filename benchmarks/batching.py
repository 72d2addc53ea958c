"""Time `vmap` as a loop and as batched ops, beside what its cost rule chooses. It prints docs/transforms.md's table."""

import time
from unittest import mock

import numpy as np

import autograph as tf
from autograph.tracing.batching.plan import Plan

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return tf.constant(RANDOM.normal(size=shape), tf.float32)


def root(a):
    x = a
    while abs(x * x - a) > 1e-3:
        x = (x + a / x) / 2
    return x


def contraction(size):
    weights = normal(size, size) / (2 * size**0.5)

    def until_small(y):
        while tf.reduce_sum(y * y) > 1e-6 * size:
            y = tf.tanh(tf.linalg.matvec(weights, y))
        return y

    return until_small


def ode(y):
    for _ in tf.range(100):
        y += 1e-4 * tf.sin(y) * y * y
    return y


def mapped(function):
    return tf.function(lambda items: tf.vectorized_map(function, items))


def gradient(function):
    return tf.grad(lambda items: tf.reduce_sum(tf.vectorized_map(function, items)))


def milliseconds(function, items):
    times = []
    for _ in range(10):
        start = time.thread_time()
        function(items)
        times.append(time.thread_time() - start)
    return 1e3 * min(times)


def main():
    tf.config.threading.set_intra_op_parallelism_threads(1)
    cases = [
        ("Newton's method for a square root", mapped, root, abs(normal(50_000)) * 10 + 1),
        *[(f"`y = tanh(w @ y)` until small, size {n}", mapped, contraction(n), normal(1000, n)) for n in (8, 16, 256)],
        ("100 steps of a scalar ODE", mapped, ode, normal(40_000)),
        ("The gradient of that", gradient, ode, normal(40_000)),
    ]
    print("| For each item | Items | Loop | Batched | `vmap` |\n|---|---|---|---|---|")
    for name, compiled, function, items in cases:
        times = []
        for rule in (lambda *_: True, lambda *_: False, Plan.prefers_loop):
            with mock.patch.object(Plan, "prefers_loop", rule):
                times.append(f"{milliseconds(compiled(function), items):.2f}")
        print(f"| {name} | {len(items):,} | {' | '.join(times)} |")


if __name__ == "__main__":
    main()
