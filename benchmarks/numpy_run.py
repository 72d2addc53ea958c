#!/usr/bin/env python3
"""Time unchanged NumPy code under `autograph.jit`, beside plain NumPy, Numba, parallel Numba and JAX.

Every result, and every argument afterwards, is checked against plain NumPy's. Each library has a process of its own.
They take turns, and the best time counts. The status is 1 if an answer of ours is wrong or a goal is missed.
"""

import argparse
import concurrent.futures
import contextlib
import functools
import inspect
import math
import multiprocessing
import os
import re
import statistics
import sys
import tempfile
import time
import timeit
import warnings

import numpy as np
from numpy_workloads import WORKLOADS

OURS, PLAIN = "autograph", "numpy"
PEERS = (PLAIN, "numba", "parallel", "jax")
SLOW_SECONDS, TURN_SECONDS, RESTING_SECONDS = 0.5, 0.03, 0.02  # Idle threads spin for a while after a turn.


def total(x):
    return np.sum(x)


def doubled(x):
    return 2 * x


def put(x, position, value):
    x[position] = value


TINY_CALLS = {
    "sum of 4": (total, lambda: (np.ones(4),)),
    "new array of 4": (doubled, lambda: (np.ones(4),)),
    "write 1 of 10": (put, lambda: (np.ones(10), 3, 2.0)),
    "write 1 of 1e6": (put, lambda: (np.ones(1_000_000), 3, 2.0)),
}


# In a library's process.


def decorated(library, function, prange=None):
    """The function as a library runs it, or None if it has no version."""
    if library == OURS:
        import autograph

        return autograph.jit(function, strict=True)
    if library == "jax":
        import numpy_with_jax

        return getattr(numpy_with_jax, function.__name__, None)
    if library == PLAIN:
        return function
    import numba

    warnings.simplefilter("ignore", numba.NumbaWarning)
    if library == "parallel" and prange:
        source = re.sub(rf"for {prange} in range", f"for {prange} in prange", inspect.getsource(function))
        exec(source[source.index("def ") :], names := function.__globals__ | {"prange": numba.prange})
        function = names[function.__name__]
    return numba.njit(function, parallel=library == "parallel")


@functools.cache
def version_of(library, name):
    return decorated(library, WORKLOADS[name].function, WORKLOADS[name].prange)


def call(library, name):
    """The seconds for one call, and its results followed by its arguments. JAX is not charged for converting arrays."""
    function, arguments = version_of(library, name), WORKLOADS[name].inputs()
    if library == "jax":
        import jax

        arguments = jax.block_until_ready([jax.device_put(x) if isinstance(x, np.ndarray) else x for x in arguments])
    start = time.perf_counter()
    result = function(*arguments)
    if library == "jax":
        result, changed = jax.block_until_ready(result)
        arguments = [changed.get(position, x) for position, x in enumerate(arguments)]
    return time.perf_counter() - start, [*(result if isinstance(result, tuple) else [result]), *arguments]


def first_call(library, name):
    """What `call` gives, or else why there is nothing to give."""
    try:
        if version_of(library, name) is None:
            return "no version"
        seconds, values = call(library, name)
    except Exception as error:
        return f"{type(error).__name__}: {' '.join(str(error).split())[:100]}"
    return seconds, [None if value is None else np.asarray(value) for value in values]


def turn(library, name):
    times = []
    while sum(times) < TURN_SECONDS and len(times) < 5:
        times.append(call(library, name)[0])
    return min(times)


@functools.cache
def tiny_timer(library, name):
    function, inputs = TINY_CALLS[name]
    arguments = {f"x{position}": value for position, value in enumerate(inputs())}
    return timeit.Timer(f"f({', '.join(arguments)})", globals={"f": decorated(library, function), **arguments})


def tiny_turn(library, name):
    return min(tiny_timer(library, name).repeat(50, 200)) / 200


# In the main one.


def agree(found, expected, strays):
    """`strays` is the share of elements that may differ, as they do where a peer's fused arithmetic flips a test."""

    def close(a, b):
        if a is None or b is None:
            return a is b
        tolerance = 1e-4 if b.dtype == np.float32 else 1e-7
        return a.shape == b.shape and np.mean(~np.isclose(a, b, rtol=tolerance, equal_nan=True)) <= strays

    return len(found) == len(expected) and all(map(close, found, expected))


def compare(ask, name, libraries, rounds):
    """The seconds of each library that is right, for its first call and for its best."""
    outcomes = {library: ask(first_call, library, name) for library in libraries}
    first = {}
    for library, outcome in outcomes.items():
        if not isinstance(outcome, str) and agree(outcome[1], outcomes[PLAIN][1], 0 if library == OURS else 1e-3):
            first[library] = outcome[0]
        elif library == OURS or not isinstance(outcome, str):
            print(f"{name}, {library}: {outcome if isinstance(outcome, str) else 'wrong answer'}")
    best = dict(first)
    for _ in range(rounds):
        for library in first.keys() - ({PLAIN} if first[PLAIN] > SLOW_SECONDS else set()):
            best[library] = min(best[library], ask(turn, library, name))
    return first, best


def report_workloads(ask, names, peers, rounds):
    """Print a row for each, and give the goals."""
    libraries, leads, behind_numpy = (OURS, *peers), [], []
    print(f"{'ms':18}{''.join(f'{each:>11}' for each in libraries)}{'best/ours':>11}{'first, s':>10}{'numba':>7}")
    for name in names:
        first, best = compare(ask, name, libraries, rounds)
        ours = best.get(OURS, math.inf)
        leads.append(min(best.get(peer, math.inf) for peer in peers) / ours)
        behind_numpy.append(ours / best[PLAIN])
        times = "".join(f"{best[each] * 1e3:11.3f}" if each in best else f"{'-':>11}" for each in libraries)
        firsts = f"{first.get(OURS, math.nan):10.2f}{first.get('numba', math.nan):7.2f}"
        print(f"{name:18}{times}{leads[-1]:11.2f}{firsts}", flush=True)
    lead = statistics.geometric_mean(leads) if all(leads) else 0.0
    return [
        (f"Geometric mean of {lead:.2f} times the best peer's speed; the goal is 1.5", lead >= 1.5),
        (f"At worst {max(behind_numpy):.2f} times NumPy's time; the goal is 1.1", max(behind_numpy) <= 1.1),
    ]


def report_tiny_calls(ask, rounds):
    print(f"\n{'ns':18}{OURS:>11}{'numba':>11}")
    times = {}
    for name in TINY_CALLS:
        turns = [[ask(tiny_turn, library, name) for library in (OURS, "numba")] for _ in range(rounds)]
        ours, theirs = times[name] = np.min(turns, axis=0)
        print(f"{name:18}{ours * 1e9:11.0f}{theirs * 1e9:11.0f}")
    worst, growth = max(a / b for a, b in times.values()), times["write 1 of 1e6"][0] / times["write 1 of 10"][0]
    return [
        (f"A tiny call takes at worst {worst:.2f} times Numba's time; the goal is 2", worst <= 2),
        (
            f"Writing one element of a million takes {growth:.2f} times as long as of ten; the goal is 1.2",
            growth <= 1.2,
        ),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of: tiny, {', '.join(WORKLOADS)}")
    parser.add_argument("--peers", nargs="*", choices=PEERS[1:], default=PEERS[1:], help="beside plain NumPy")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    names = options.names or [*WORKLOADS, "tiny"]
    with contextlib.ExitStack() as stack:
        os.environ["AUTOGRAPH_CACHE_DIR"] = stack.enter_context(tempfile.TemporaryDirectory())

        @functools.cache
        def process_of(library):
            return stack.enter_context(concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))

        def ask(function, library, name):
            time.sleep(RESTING_SECONDS)
            return process_of(library).submit(function, library, name).result()

        workloads = [name for name in names if name != "tiny"]
        goals = report_workloads(ask, workloads, (PLAIN, *options.peers), options.rounds) if workloads else []
        goals += report_tiny_calls(ask, options.rounds) if "tiny" in names else []
    print("", *(f"{'met' if is_met else 'MISSED':8}{text}" for text, is_met in goals), sep="\n")
    return not all(is_met for _, is_met in goals)


if __name__ == "__main__":
    sys.exit(main())
