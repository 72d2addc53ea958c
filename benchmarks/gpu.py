"""Time GPU-sized workloads beside CuPy, and beside JAX and PyTorch if they are installed and see the GPU.

Each workload is written once against NumPy's names. `autograph` and JAX compile it; CuPy and PyTorch run it op by op.
"""

import argparse
import importlib
import os
import sys
import time
from types import SimpleNamespace

import numpy as np

import autograph as tf

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Or JAX would leave the others no memory.
os.environ["AUTOGRAPH_STRICT"] = "1"


def gelu(xp, x):
    return 0.5 * x * (1 + xp.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def softmax(xp, x):
    exponentials = xp.exp(x - xp.amax(x, -1)[..., None])
    return exponentials / xp.sum(exponentials, -1)[..., None]


def matmul(xp, a, b):
    return xp.tanh(a @ b / 64)


def attention(xp, queries, keys, values):
    return softmax(xp, queries @ keys / 8) @ values


def recurrence(xp, h, w):
    """A small state and many iterations."""
    return xp.repeat_while(lambda h, iterations: iterations < 2000, lambda h: xp.tanh(h @ w / 16 + 0.1), h)


def diffusion(xp, x):
    """A large state, and a test that depends on it."""

    def smooth(x):
        return (xp.roll(x, 1, 0) + xp.roll(x, -1, 0) + xp.roll(x, 1, 1) + xp.roll(x, -1, 1) + x) / 5

    return xp.repeat_while(lambda x, iterations: (xp.sum(x * x) > 1) & (iterations < 200), smooth, x)


SHAPES = {
    gelu: [(1 << 26,)],
    softmax: [(16384, 4096)],
    matmul: [(4096, 4096)] * 2,
    attention: [(64, 1024, 64), (64, 64, 1024), (64, 1024, 64)],
    recurrence: [(1, 64), (64, 64)],
    diffusion: [(4096, 4096)],
}


def repeat_while(test, step, state):
    iterations = 0
    while test(state, iterations):
        state, iterations = step(state), iterations + 1
    return state


def library(module, **differences):
    names = {name: getattr(module, name, None) for name in ("tanh", "exp", "amax", "sum", "roll")}
    basics = {"repeat_while": repeat_while, "compile": lambda function: function}
    return SimpleNamespace(**names | basics | differences)


def with_autograph():
    def put(array):
        with tf.device("GPU:0"):
            return tf.constant(array)

    def staged_while(test, step, state):
        return tf.while_loop(test, lambda state, iterations: (step(state), iterations + 1), (state, tf.constant(0)))[0]

    names = {"amax": tf.reduce_max, "sum": tf.reduce_sum, "repeat_while": staged_while, "compile": tf.function}
    return library(tf, **names, put=put, wait=lambda _: tf.test.experimental.sync_devices(), fetch=np.array)


def with_cupy():
    cupy = importlib.import_module("cupy")
    return library(cupy, put=cupy.asarray, wait=lambda _: cupy.cuda.Device().synchronize(), fetch=cupy.asnumpy)


def with_jax():
    jax = importlib.import_module("jax")
    device = jax.devices("gpu")[0]
    jax.config.update("jax_default_matmul_precision", "highest")  # The others do not round to TF32.

    def staged_while(test, step, state):
        return jax.lax.while_loop(lambda both: test(*both), lambda both: (step(both[0]), both[1] + 1), (state, 0))[0]

    names = {"repeat_while": staged_while, "compile": jax.jit, "wait": jax.block_until_ready}
    return library(jax.numpy, **names, put=lambda array: jax.device_put(array, device), fetch=np.array)


def with_torch():
    torch = importlib.import_module("torch")
    if not torch.cuda.is_available():
        raise RuntimeError("it sees no GPU")
    names = {"wait": lambda _: torch.cuda.synchronize(), "fetch": lambda x: x.cpu().numpy()}
    return library(torch, **names, put=lambda array: torch.from_numpy(array).cuda())


def measure(xp, workload, arrays, rounds):
    """The result, and the median milliseconds of the calls after the first."""
    function, arguments, times = xp.compile(lambda *given: workload(xp, *given)), [*map(xp.put, arrays)], []
    for _ in range(rounds + 1):
        start = time.perf_counter()
        xp.wait(result := function(*arguments))
        times.append(time.perf_counter() - start)
    return xp.fetch(result), 1000 * float(np.median(times[1:]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    rounds = parser.parse_args().rounds
    tf.config.set_soft_device_placement(False)
    try:
        with tf.device("GPU:0"):
            libraries = {"autograph": with_autograph(), "CuPy": with_cupy()}
    except tf.errors.InvalidArgumentError as error:
        sys.exit(f"Nothing was timed. {error}")
    for name, load in {"JAX": with_jax, "PyTorch": with_torch}.items():
        try:
            libraries[name] = load()
        except (ImportError, RuntimeError) as error:
            print(f"{name} is left out: {error}")
    print(f"{'ms':12}", *[f"{name:>10}" for name in libraries])
    for workload, shapes in SHAPES.items():
        arrays = [np.random.default_rng(seed).standard_normal(shape, np.float32) for seed, shape in enumerate(shapes)]
        results, times = zip(*[measure(xp, workload, arrays, rounds) for xp in libraries.values()])
        for name, result in zip(libraries, results):
            np.testing.assert_allclose(result, results[1], atol=2e-3, err_msg=f"{name} and CuPy disagree")
        print(f"{workload.__name__:12}", *[f"{each:10.3f}" for each in times], flush=True)


if __name__ == "__main__":
    main()
