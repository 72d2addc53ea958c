#!/usr/bin/env python3
"""Time derivatives, batching and solvers on `autograph` and on JAX, and check that they agree.

Each library runs in a process of its own, in turn, and the best time counts. The status is 1 if the answers differ.
"""

import argparse
import concurrent.futures
import importlib
import multiprocessing
import os
import statistics
import sys
import tempfile
import timeit

import inputs
import numpy as np

LIBRARIES = {"autograph": "with_tf_api", "jax": "with_jax"}
SAMPLE_SECONDS, SAMPLES = 0.03, 7


def measure(library, names):
    """For each workload, the seconds for a call, those for the first call, and the result."""
    workloads, results = importlib.import_module(LIBRARIES[library]), {}
    for name in names:
        inputs.rng = np.random.default_rng(0)
        run = workloads.prepare(getattr(workloads, name), inputs.INPUTS[name]())
        first = timeit.timeit(run, number=1)
        calls = max(1, int(SAMPLE_SECONDS / timeit.timeit(run, number=1)))
        steady = min(timeit.repeat(run, number=calls, repeat=SAMPLES)) / calls
        results[name] = steady, first, np.array(workloads.fetch(run()))
    return results


def in_a_new_process(function, *arguments):
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(AUTOGRAPH_CACHE_DIR=cache, AUTOGRAPH_STRICT="1", CUDA_VISIBLE_DEVICES="")
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(function, *arguments).result()


def agree(a, b):
    return a.shape == b.shape and np.linalg.norm(a - b) <= 2e-3 * np.linalg.norm(b)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(inputs.INPUTS), metavar="WORKLOAD")
    parser.add_argument("--rounds", type=int, default=2, help="default: %(default)s")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in inputs.INPUTS]:
        parser.error(f"{', '.join(unknown)} is not among {', '.join(inputs.INPUTS)}")
    rounds = [[in_a_new_process(measure, each, options.names) for each in LIBRARIES] for _ in range(options.rounds)]

    print("| Workload | ms | JAX, ms | Speed against JAX | First call, ms | JAX's, ms |\n|---|--:|--:|--:|--:|--:|")
    ratios = []
    for name in options.names:
        if not all(agree(ours[name][2], theirs[name][2]) for ours, theirs in rounds):
            print(f"| `{name}` | The answers differ |")
            continue
        (ours, our_first), (theirs, their_first) = 1e3 * np.min([[x[name][:2] for x in pair] for pair in rounds], 0)
        ratios.append(theirs / ours)
        print(f"| `{name}` | {ours:.2f} | {theirs:.2f} | {ratios[-1]:.2f} | {our_first:.0f} | {their_first:.0f} |")
    if ratios:
        print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}")
    return len(ratios) < len(options.names)


if __name__ == "__main__":
    sys.exit(main())
