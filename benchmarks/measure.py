"""Time one library's cases in this process. `run.py` starts it as `measure.py MODULE SOCKET`, and sends it requests.

A case is a workload's name, or `name:variant` for one of these:

    tenfold      ten times the data or the iterations
    other_batch  an unknown first dimension where the workload has a fixed one, and the reverse
    one_thread   with threads turned off
    fast_math    with `fast_math=True`
    eager        undecorated
    once         the first call alone
"""

import importlib
import os
import pathlib
import re
import sys
import time
from multiprocessing.connection import Connection

import inputs
import numpy as np

WARMING_SECONDS, SAMPLE_SECONDS, SLOW_SECONDS = 0.015, 0.02, 0.2


def seconds_per_call(run, at_least=0.0):
    """Call it until that many seconds have passed, looking at the clock ever more seldom."""
    start, calls = time.perf_counter(), 0
    while True:
        for _ in range(batch := calls // 4 + 1):
            run()
        calls += batch
        if (elapsed := time.perf_counter() - start) >= at_least:
            return elapsed / calls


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


class Cases:
    def __init__(self, module):
        self.workloads, self.runs = importlib.import_module(module), {}
        self.is_ours = os.environ.get("BENCH_MODULE") == "autograph"

    def start(self, case):
        """Make a case's first calls. Return its figures and its result, or None if the library has no such workload."""
        workloads, (name, _, variant) = self.workloads, case.partition(":")
        if not hasattr(workloads, name):
            return None
        options = {}
        if hasattr(workloads, "tf"):
            unknown_batch = (name in inputs.UNKNOWN_BATCH) != (variant == "other_batch")
            options = {"unknown_batch": unknown_batch, "eager": variant == "eager", "fast_math": variant == "fast_math"}
        arguments = inputs.arguments(name, variant == "tenfold")
        run = self.runs[case] = workloads.prepare(getattr(workloads, name), arguments, **options)
        self.set_threads(case)
        before = peak_megabytes(reset=True)
        figures = {"first": seconds_per_call(run)}
        if variant != "once":
            seconds_per_call(run, 5 * SAMPLE_SECONDS)
            figures["memory"] = peak_megabytes() - before
        if self.is_ours and not variant:
            figures["host_calls"] = len(run.concrete().host_calls())
        result = np.asarray(workloads.fetch(run()))
        # A tenfold result is too large to send whole.
        return figures, np.array(result.ravel()[::11] if variant == "tenfold" else result)

    def sample(self, case):
        """Return the seconds for a call, once the caches and the threads have woken."""
        self.set_threads(case)
        warming = seconds_per_call(self.runs[case], WARMING_SECONDS)
        return warming if warming > SLOW_SECONDS else seconds_per_call(self.runs[case], SAMPLE_SECONDS)

    def drop(self, case):
        del self.runs[case]

    def set_threads(self, case):
        if self.is_ours:
            self.workloads.tf.config.threading.set_intra_op_parallelism_threads(int(case.endswith(":one_thread")))


def main(module, descriptor):
    """Answer each `(method, case)` with what the method returns, or with the text of its failure."""
    cases, connection = Cases(module), Connection(int(descriptor))
    connection.send(None)
    while True:
        method, case = connection.recv()
        try:
            connection.send(getattr(cases, method)(case))
        except Exception as error:
            connection.send(f"{type(error).__name__}: {str(error)[:300]}")


if __name__ == "__main__":
    main(*sys.argv[1:])
