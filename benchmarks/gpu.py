"""Time the CUDA back end, in two tables.

The first has the workloads of `gpu_workloads.py`, beside CuPy, and beside JAX and PyTorch if they are installed and see
the GPU. The second has the CPU benchmark's, which are small and mostly loops, on the CPU, on the GPU, and by JAX there.
"""

import argparse
import functools
import importlib
import os
import sys
import tempfile
import time
from types import SimpleNamespace

import inputs
import numpy as np
from gpu_workloads import WORKLOADS, Loop

import autograph as tf

_PATIENCE = 1.0  # Seconds, after which a workload is not called again.


def library(module, **differences):
    names = {name: getattr(module, name, None) for name in ("tanh", "exp", "amax", "sum", "roll")}
    return SimpleNamespace(**names | {"compile": lambda function: function, "while_loop": None} | differences)


def prepared(xp, workload):
    """The workload as a function of arrays. A library with no loop of its own compiles one iteration."""
    if not isinstance(workload, Loop):
        return xp.compile(functools.partial(workload, xp))

    def staged(*arguments):
        return xp.while_loop(
            lambda count, state: (count < workload.most) & workload.test(xp, *state),
            lambda count, state: (count + 1, workload.step(xp, *state)),
            workload.start(xp, *arguments),
        )[0]

    if xp.while_loop:
        return xp.compile(staged)

    @xp.compile
    def iteration(*state):
        state = workload.step(xp, *state)
        return state, workload.test(xp, *state)

    def in_python(*arguments):
        state = workload.start(xp, *arguments)
        count, going = 0, workload.test(xp, *state)
        while count < workload.most and going:
            count, (state, going) = count + 1, iteration(*state)
        return state[0]

    return in_python


def with_autograph():
    def put(array):
        with tf.device("GPU:0"):
            return tf.constant(array)

    def while_loop(test, step, state):
        return tf.while_loop(test, step, (tf.constant(0), state))[1]

    names = {"amax": tf.reduce_max, "sum": tf.reduce_sum, "while_loop": while_loop, "compile": tf.function}
    return library(tf, **names, put=put, wait=lambda _: tf.test.experimental.sync_devices(), fetch=np.array)


def with_cupy():
    cupy = importlib.import_module("cupy")
    return library(cupy, put=cupy.asarray, wait=lambda _: cupy.cuda.Device().synchronize(), fetch=cupy.asnumpy)


def with_jax():
    jax = importlib.import_module("jax")
    device = jax.devices("gpu")[0]
    jax.config.update("jax_default_matmul_precision", "highest")  # The others do not round to TF32.

    def while_loop(test, step, state):
        return jax.lax.while_loop(lambda both: test(*both), lambda both: step(*both), (0, state))[1]

    names = {"while_loop": while_loop, "compile": jax.jit, "wait": jax.block_until_ready}
    return library(jax.numpy, **names, put=lambda array: jax.device_put(array, device), fetch=np.array)


def with_torch(compiled=False):
    torch = importlib.import_module("torch")
    if not torch.cuda.is_available():
        raise RuntimeError("it sees no GPU")

    def compile_afresh(function):
        torch.compiler.reset()  # The workloads share code, which it would recompile only so many times.
        return torch.compile(function, dynamic=False, fullgraph=True)

    names = {"wait": lambda _: torch.cuda.synchronize(), "fetch": lambda x: x.cpu().numpy()}
    names |= {"compile": compile_afresh} if compiled else {}
    return library(torch, **names, put=lambda array: torch.from_numpy(array).cuda())


def timed(call, wait, rounds):
    """The result, the milliseconds of the first call, and the median of those of the others."""
    times = []
    while len(times) <= rounds and sum(times[1:]) < _PATIENCE:
        start = time.perf_counter()
        wait(result := call())
        times.append(time.perf_counter() - start)
    return result, 1000 * times[0], 1000 * float(np.median(times[1:]))


def measure(xp, workload, arrays, rounds):
    result, _, later = timed(functools.partial(prepared(xp, workload), *map(xp.put, arrays)), xp.wait, rounds)
    return xp.fetch(result), later


def print_row(name, cells):
    print(f"{name:14}", *[f"{cell:>13{'' if isinstance(cell, str) else '.3f'}}" for cell in cells], flush=True)


def agree(result, expected):
    return result.shape == expected.shape and np.allclose(result, expected, rtol=0, atol=1e-3 * np.abs(expected).max())


def large_table(libraries, names, rounds):
    """Print it, and yield any disagreement."""
    print_row("ms", libraries)
    for name in names:
        workload, shapes = WORKLOADS[name]
        arrays = [np.random.default_rng(seed).standard_normal(shape, np.float32) for seed, shape in enumerate(shapes)]
        results, times = zip(*[measure(xp, workload, arrays, rounds) for xp in libraries.values()])
        print_row(name, times)
        for other, result in zip(libraries, results):
            if not agree(result, results[1]):
                yield f"{other} and CuPy disagree on {name}."


def small_table(libraries, names, rounds):
    """Print it, and yield any disagreement."""
    os.environ["BENCH_MODULE"] = "autograph"
    ours, theirs = importlib.import_module("with_tf_api"), "JAX" in libraries and importlib.import_module("with_jax")
    print_row("ms", ["CPU first", "CPU", "GPU first", "GPU"] + ["JAX"] * bool(theirs))
    for name in names:
        results, times = [], []
        for device in ("CPU:0", "GPU:0"):
            with tf.device(device):
                call = ours.prepare(getattr(ours, name), inputs.arguments(name))
            result, *own = timed(call, libraries["autograph"].wait, rounds)
            results, times = [*results, result.numpy()], times + own
        if not agree(*results):
            yield f"The CPU and the GPU disagree on {name}."
        if theirs:
            times.append(timed(theirs.prepare(getattr(theirs, name), inputs.arguments(name)), id, rounds)[2])
        print_row(name, times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--large", nargs="*", choices=WORKLOADS, default=WORKLOADS, help="the first table's rows")
    parser.add_argument("--small", nargs="*", choices=inputs.INPUTS, default=inputs.INPUTS, help="the second's")
    options = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Or JAX would leave the others no memory.
    os.environ["AUTOGRAPH_STRICT"] = "1"
    tf.config.set_soft_device_placement(False)
    try:
        with tf.device("GPU:0"):
            libraries = {"autograph": with_autograph(), "CuPy": with_cupy()}
    except tf.errors.InvalidArgumentError as error:
        sys.exit(f"Nothing was timed. {error}")
    for name, load in {"JAX": with_jax, "PyTorch": with_torch, "torch.compile": lambda: with_torch(True)}.items():
        try:
            libraries[name] = load()
        except (ImportError, RuntimeError) as error:
            print(f"{name} is left out: {error}")
    with tempfile.TemporaryDirectory() as os.environ["AUTOGRAPH_CACHE_DIR"]:  # So that each first call compiles.
        wrong = [*large_table(libraries, options.large, options.rounds)]
        wrong += small_table(libraries, options.small, options.rounds)
    sys.exit("\n".join(wrong) or None)


if __name__ == "__main__":
    main()
