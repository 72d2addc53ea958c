"""The arguments of each workload, as NumPy values. Every library gets the same ones."""

import numpy as np

rng = np.random.default_rng(0)


def normal(*shape, scale=1.0):
    return (scale * rng.standard_normal(shape)).astype(np.float32)


def gru_weights(width):
    return normal(width, 3 * width, scale=width**-0.5), normal(width, 3 * width, scale=width**-0.5)


def clusters(count, centres, width):
    return normal(centres, width, scale=3.0)[rng.integers(0, centres, count)] + normal(count, width)


FIRST = {
    "collatz": lambda: (np.int64(3000),),
    "ode": lambda: (np.array([2.0, 0.0]), np.float64(60.0)),
    "dtw": lambda: (normal(200), normal(200)),
    "gru": lambda: (normal(500, 1, 32), *gru_weights(32)),
    "cg": lambda: (normal(96, 96).astype(np.float64),),
    "mandelbrot": lambda: (*np.meshgrid(np.linspace(-2, 0.6, 384), np.linspace(-1.2, 1.2, 384)), np.int32(60)),
    "gru_grad": lambda: (normal(100, 16, 64), *gru_weights(64)),
    "train": lambda: (
        normal(40, 64, 256),
        np.eye(10, dtype=np.float32)[rng.integers(0, 10, (40, 64))],
        normal(256, 128, scale=0.06),
        normal(128, 10, scale=0.09),
    ),
    "gelu": lambda: (normal(2_000_000),),
    "softmax": lambda: (normal(2048, 1024),),
    "matmul": lambda: (normal(768, 768), normal(768, 768, scale=0.04)),
    "call": lambda: (normal(4),),
}

# Other kinds of program, with odd sizes, to show that speed does not depend on the first set's shapes.
SECOND = {
    "kalman": lambda: (
        rng.standard_normal((700, 3)),
        0.98 * np.linalg.qr(rng.standard_normal((7, 7)))[0],
        rng.standard_normal((3, 7)),
    ),
    "viterbi": lambda: (rng.integers(0, 101, 999, np.int32), normal(45, 45), normal(101, 45)),
    "components": lambda: (rng.integers(0, 3001, (4001, 2), np.int32), np.arange(3001, dtype=np.int32)),
    "nbody": lambda: (normal(501, 3), normal(501, 3, scale=0.1), np.abs(normal(501, scale=0.01)), np.int32(10)),
    "sinkhorn": lambda: (np.abs(rng.standard_normal((601, 403))), np.int32(25)),
    "kmeans": lambda: (points := clusters(20011, 13, 7), points[:13], np.int32(10)),
    "lstm_grad": lambda: (normal(60, 13, 27), normal(77, 200, scale=0.11), normal(200, scale=0.1)),
    "attention": lambda: (normal(12, 197, 64), normal(12, 197, 64), normal(12, 197, 64)),
    "convolution": lambda: (normal(8, 33, 33, 16), normal(3, 3, 16, 40, scale=0.08), normal(40)),
    "mlp": lambda: (normal(4099, 100), normal(100, 300, scale=0.1), normal(300), normal(300, 10, scale=0.06)),
}
INPUTS = FIRST | SECOND

WITH_GRADIENTS = {"gru_grad", "train", "lstm_grad"}
UNKNOWN_BATCH = {"mlp"}  # Where the library allows it, compiled without knowing the first argument's first dimension.
ALSO_UNKNOWN = ["gelu", "softmax", "matmul", "attention"]  # Timed both ways.

# The positions of the arguments to multiply by ten, or to repeat ten times over, for ten times the work.
MORE_ITERATIONS = {"ode": [1], "nbody": [3], "sinkhorn": [1]}
MORE_DATA = {"dtw": [0], "gru": [0], "gru_grad": [0], "train": [0, 1], "gelu": [0], "softmax": [0], "mlp": [0]}


def arguments(name, tenfold=False):
    """Return the workload's arguments, the same on every call."""
    rng.bit_generator.state = np.random.default_rng(0).bit_generator.state
    values = list(INPUTS[name]())
    for position in (MORE_ITERATIONS | MORE_DATA)[name] if tenfold else []:
        value = values[position]
        values[position] = value * 10 if name in MORE_ITERATIONS else np.concatenate([value] * 10)
    return values
