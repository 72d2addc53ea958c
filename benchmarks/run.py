#!/usr/bin/env python3
"""Time the workloads on `autograph` and on each peer that is installed, and check that they agree.

Each library has a process of its own. They take turns at short samples, so that a noisy spell falls on all alike.
"""

import argparse
import compileall
import contextlib
import importlib.metadata
import importlib.util
import json
import multiprocessing
import os
import pathlib
import platform
import re
import signal
import statistics
import subprocess
import sys
import tempfile

import inputs
import numpy as np
import report
from goals import OURS, goals
from measure import SLOW_SECONDS

HERE = pathlib.Path(__file__).parent
SAMPLES = 15
LIBRARIES = {  # name: (package, file of workloads, environment)
    OURS: ("autograph", "with_tf_api", {"BENCH_MODULE": "autograph"}),
    "tf": ("tensorflow", "with_tf_api", {"BENCH_MODULE": "tensorflow"}),
    "tf-xla": ("tensorflow", "with_tf_api", {"BENCH_MODULE": "tensorflow", "BENCH_XLA": "1"}),
    "jax": ("jax", "with_jax", {}),
    "numba": ("numba", "with_numba", {}),
}
# These would hold the peers' BLAS to an older CPU's kernels, or keep us off our usual machine code.
UNSET = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "AUTOGRAPH_BACKEND", "AUTOGRAPH_TARGET", "AUTOGRAPH_DEBUG_MEMORY"}
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in UNSET}
ENVIRONMENT |= {"CUDA_VISIBLE_DEVICES": "", "AUTOGRAPH_STRICT": "1"}


def variants_for(library, name):
    """Return the cases, beyond a workload itself, that the goals need from a library."""
    tenfold = {"tenfold": [*inputs.MORE_ITERATIONS, *inputs.MORE_DATA]}
    own = {"other_batch": [*inputs.ALSO_UNKNOWN, *inputs.UNKNOWN_BATCH], "one_thread": ["gelu"], "eager": ["call"]}
    wanted = {OURS: own | tenfold, "tf": {"eager": ["call"]}}.get(library, tenfold)
    return [f"{name}:{variant}" for variant, among in wanted.items() if name in among]


class Child:
    """A library's process. It is stopped between its turns, since the threads of some spin while they wait."""

    def __init__(self, library, cache):
        self.library, (_, module, settings) = library, LIBRARIES[library]
        self.connection, theirs = multiprocessing.Pipe()
        with theirs:
            command = [sys.executable, "-B", HERE / "measure.py", module, str(theirs.fileno())]
            environment = ENVIRONMENT | settings | {"AUTOGRAPH_CACHE_DIR": cache, "TF_CPP_MIN_LOG_LEVEL": "3"}
            self.process = subprocess.Popen(command, env=environment, pass_fds=[theirs.fileno()])
        self.ask()

    def ask(self, *request):
        """Return the answer. A string says what went wrong."""
        try:
            self.process.send_signal(signal.SIGCONT)
            if request:
                self.connection.send(request)
            return self.connection.recv()
        except (EOFError, OSError):
            return f"exit status {self.process.wait()}"
        finally:
            self.process.send_signal(signal.SIGSTOP)

    def close(self):
        self.process.kill()
        self.process.wait()


def agree(a, b):
    return a.shape == b.shape and np.linalg.norm(a - b) <= 2e-3 * np.linalg.norm(b)


class Records:
    """`figures` is `{figure: {case: {library: best value}}}`. `problems` lists failures and wrong answers."""

    def __init__(self):
        self.figures = {"steady": {}, "first": {}, "memory": {}, "host_calls": {}}
        self.problems, self.answers = set(), {}

    def add(self, figure, case, library, value):
        row = self.figures[figure].setdefault(case, {})
        row[library] = min(value, row.get(library, value))

    def start(self, child, case):
        """Return whether the library has the case, and gets it right."""
        outcome, question = child.ask("start", case), case if case.endswith(":tenfold") else case.partition(":")[0]
        if isinstance(outcome, tuple) and not agree(outcome[1], self.answers.setdefault(question, outcome[1])):
            outcome = "wrong result, not timed"
        if isinstance(outcome, str):
            self.problems.add(f"{child.library} {case}: {outcome}")
        for figure, value in outcome[0].items() if isinstance(outcome, tuple) else ():
            self.add(figure, case, child.library, value)
        return isinstance(outcome, tuple)

    def time_in_turn(self, entrants):
        samples = {entrant: [] for entrant in entrants}
        for child, case in entrants * SAMPLES:
            taken = samples[child, case]
            if not taken or not (isinstance(taken[-1], str) or min(taken) > SLOW_SECONDS):
                taken.append(child.ask("sample", case))
        for (child, case), taken in samples.items():
            if isinstance(taken[-1], str):
                self.problems.add(f"{child.library} {case}: {taken[-1]}")
            else:
                self.add("steady", case, child.library, statistics.median(taken))
            child.ask("drop", case)


def run_round(records, libraries, names, quick, fast_math):
    with contextlib.ExitStack() as stack:
        cache = stack.enter_context(tempfile.TemporaryDirectory())

        def launch(library):
            return stack.enter_context(contextlib.closing(Child(library, cache)))

        children = list(map(launch, sorted(libraries, key=OURS.__eq__)))  # Peers first: one of them sets the answer.
        warm = launch(OURS) if OURS in libraries and not quick else None
        entrants = {}
        for name in names:  # All before any variant, whose compiled parts a later first call could reuse.
            print("compiling", name, file=sys.stderr)
            entrants[name] = [(child, name) for child in children if records.start(child, name)]
            if warm:
                records.start(warm, f"{name}:once")
        for name in names:
            print("timing", name, file=sys.stderr)
            variants = [] if quick else [(each, case) for each in children for case in variants_for(each.library, name)]
            variants += [(each, f"{name}:fast_math") for each in children if fast_math and each.library == OURS]
            variants = [entrant for entrant in variants if records.start(*entrant)]
            records.time_in_turn(sorted(entrants[name] + variants, key=lambda entrant: entrant[0].library))


def import_seconds():
    """Time each import in fresh processes, in turn, and return the best."""
    best = {}
    for package in ["numpy", "autograph"] * 7:
        source = f"import time; start = time.perf_counter(); import {package}; print(time.perf_counter() - start)"
        seconds = float(subprocess.check_output([sys.executable, "-c", source], env=ENVIRONMENT))
        best[package] = min(seconds, best.get(package, seconds))
    return best


def write_bytecode():
    """Do what installing does, so that a checkout is not timed on parsing its own source."""
    for package in ("autograph", "autograph.tracing", "autograph.runtime"):
        compileall.compile_dir(importlib.util.find_spec(package).submodule_search_locations[0], quiet=2)


def describe_machine(libraries):
    information = pathlib.Path("/proc/cpuinfo")
    text = information.read_text() if information.exists() else ""
    model = re.search(r"model name\s*: (.*)", text)
    vectors = [name for flag, name in [("avx512f", "AVX-512"), ("avx2", "AVX2")] if f" {flag}" in text][:1]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    packages = dict.fromkeys(["numpy", *[LIBRARIES[library][0] for library in libraries if library != OURS]])
    hardware = [model[1] if model else platform.machine(), *vectors, f"{cores} cores", platform.system()]
    software = [f"Python {platform.python_version()}", *[f"{p} {importlib.metadata.version(p)}" for p in packages]]
    return f"{', '.join(hardware)}; {', '.join(software)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(inputs.INPUTS), metavar="WORKLOAD")
    parser.add_argument("--libraries", default=",".join(LIBRARIES), help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=2, help="the best counts; default: %(default)s")
    parser.add_argument("--quick", action="store_true", help="time only the workloads, not their variants")
    parser.add_argument(
        "--fast-math", action=argparse.BooleanOptionalAction, default=True, help="also time ours with fast_math=True"
    )
    parser.add_argument("--strict", action="store_true", help="fail if a goal is missed")
    parser.add_argument("--json", type=pathlib.Path, help="where to write every figure, for report.py")
    options = parser.parse_args()
    for given, known in [(options.names, inputs.INPUTS), (options.libraries.split(","), LIBRARIES)]:
        if unknown := [name for name in given if name not in known]:
            parser.error(f"{', '.join(unknown)} is not among {', '.join(known)}")

    libraries = [name for name in options.libraries.split(",") if importlib.util.find_spec(LIBRARIES[name][0])]
    if OURS in libraries:
        write_bytecode()
    records = Records()
    for _ in range(options.rounds):
        run_round(records, libraries, options.names, options.quick, options.fast_math)
    problems = sorted(records.problems)
    results = records.figures | {"libraries": libraries, "problems": problems, "machine": describe_machine(libraries)}
    results["import"] = import_seconds() if OURS in libraries and not options.quick else {}
    if options.json:
        options.json.write_text(json.dumps(results, indent=1) + "\n")
    print(report.tables(results))
    return bool(problems) or (options.strict and not all(goal.met for goal in goals(results)))


if __name__ == "__main__":
    sys.exit(main())
