"""Time one library's cases in this process. `run.py` starts it as `measure.py MODULE RESULTS CASE...`.

A case is a workload's name, or `name:variant` for one of these:

    tenfold      ten times the data or the trips
    other_batch  an unknown first dimension where the workload has a fixed one, and the reverse
    one_thread   with threads turned off
    eager        undecorated
    once         the first call alone
"""

import importlib
import os
import pathlib
import pickle
import re
import statistics
import sys
import time

import inputs
import numpy as np

SAMPLE_SECONDS, SAMPLES, SLOW_SECONDS = 0.03, 7, 0.2


def seconds_per_call(run, calls):
    start = time.perf_counter()
    for _ in range(calls):
        run()
    return (time.perf_counter() - start) / calls


def steady_seconds(run):
    once = seconds_per_call(run, 1)
    if once > SLOW_SECONDS:
        return once
    calls = max(1, int(SAMPLE_SECONDS / min(once, seconds_per_call(run, 2))))
    return statistics.median(seconds_per_call(run, calls) for _ in range(SAMPLES))


def peak_megabytes(reset=False):
    """Return the peak of resident memory since the last reset, or NaN where the system does not say.

    Pages of shared libraries are left out: some compilers are loaded on import, and others on their first use.
    """
    try:
        if reset:
            pathlib.Path("/proc/self/clear_refs").write_text("5")
        status = pathlib.Path("/proc/self/status").read_text()
    except OSError:
        return float("nan")
    peak, libraries = (int(re.search(rf"{field}:\s*(\d+)", status)[1]) for field in ("VmHWM", "RssFile"))
    return (peak - libraries) / 1024


def measure(workloads, name, variant):
    options = {}
    if hasattr(workloads, "tf"):
        unknown_batch = (name in inputs.UNKNOWN_BATCH) != (variant == "other_batch")
        options = {"unknown_batch": unknown_batch, "eager": variant == "eager"}
    is_ours = os.environ.get("BENCH_MODULE") == "autograph"
    if is_ours:
        workloads.tf.config.threading.set_intra_op_parallelism_threads(1 if variant == "one_thread" else 0)
    run = workloads.prepare(getattr(workloads, name), inputs.arguments(name, variant == "tenfold"), **options)

    before = peak_megabytes(reset=True)
    figures = {"first": seconds_per_call(run, 1)}
    if variant != "once":
        figures |= {"steady": steady_seconds(run), "memory": peak_megabytes() - before}
    if is_ours and not variant:
        figures["host_calls"] = len(run.concrete().host_calls())
    result = np.asarray(workloads.fetch(run()))
    # A tenfold result is too large to send whole.
    return figures, np.array(result.ravel()[::11] if variant == "tenfold" else result)


def main(module, destination, *cases):
    workloads, results = importlib.import_module(module), {}
    for case in cases:
        name, _, variant = case.partition(":")
        if hasattr(workloads, name):
            try:
                results[case] = measure(workloads, name, variant)
            except Exception as error:
                results[case] = f"{type(error).__name__}: {str(error)[:300]}"
    pathlib.Path(destination).write_bytes(pickle.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
