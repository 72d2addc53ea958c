#!/usr/bin/env python3
"""Time the workloads on `autograph` and on each peer that is installed, and check that they agree.

Each library runs in a process of its own, in turn, for several rounds; the best round counts.
"""

import argparse
import compileall
import importlib.metadata
import importlib.util
import json
import os
import pathlib
import pickle
import platform
import re
import subprocess
import sys
import tempfile

import inputs
import numpy as np
import report
from goals import OURS, goals

HERE = pathlib.Path(__file__).parent
LIBRARIES = {  # name: (package, file of workloads, environment)
    OURS: ("autograph", "with_tf_api", {"BENCH_MODULE": "autograph"}),
    "tf": ("tensorflow", "with_tf_api", {"BENCH_MODULE": "tensorflow"}),
    "tf-xla": ("tensorflow", "with_tf_api", {"BENCH_MODULE": "tensorflow", "BENCH_XLA": "1"}),
    "jax": ("jax", "with_jax", {}),
    "numba": ("numba", "with_numba", {}),
}
# These would hold the peers' BLAS to an older CPU's kernels.
UNSET = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"}
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in UNSET} | {"CUDA_VISIBLE_DEVICES": ""}


def variants_for(library, names):
    """Return the cases, beyond the workloads themselves, that the goals need from a library."""
    tenfold = {"tenfold": [*inputs.MORE_TRIPS, *inputs.MORE_DATA]}
    own = {"other_batch": [*inputs.ALSO_UNKNOWN, *inputs.UNKNOWN_BATCH], "one_thread": ["gelu"], "eager": ["call"]}
    wanted = {OURS: own | tenfold, "tf": {"eager": ["call"]}}.get(library, tenfold)
    return [f"{name}:{variant}" for variant, among in wanted.items() for name in among if name in names]


def run_cases(library, cases, scratch):
    """Return, for each case that the library has, its figures and result, or the text of its failure."""
    _, module, settings = LIBRARIES[library]
    results = pathlib.Path(scratch, "results")
    environment = ENVIRONMENT | settings | {"AUTOGRAPH_CACHE_DIR": scratch}
    command = [sys.executable, "-B", HERE / "measure.py", module, results, *cases]
    child = subprocess.run(command, env=environment, stderr=subprocess.PIPE, text=True)
    if child.returncode:
        return {"(all)": f"exit status {child.returncode}: {child.stderr[-300:]}"}
    return pickle.loads(results.read_bytes())


def run_library(library, names, quick):
    with tempfile.TemporaryDirectory() as scratch:  # Also the code cache, which is empty at first.
        results = run_cases(library, names + ([] if quick else variants_for(library, names)), scratch)
        if library == OURS and not quick:
            results |= run_cases(library, [f"{name}:once" for name in names], scratch)
        return results


def agree(a, b):
    return a.shape == b.shape and np.linalg.norm(a - b) <= 2e-3 * np.linalg.norm(b)


def collect(libraries, names, rounds, quick):
    """Return `{figure: {case: {library: best value}}}`, and a line for each failure or wrong answer."""
    figures, answers, problems = {"steady": {}, "first": {}, "memory": {}, "host_calls": {}}, {}, set()
    for library in sorted(libraries, key=OURS.__eq__) * rounds:  # Peers first: one of them sets the answer.
        print("running", library, file=sys.stderr)
        for case, outcome in run_library(library, names, quick).items():
            question = case if case.endswith(":tenfold") else case.partition(":")[0]
            if isinstance(outcome, str):
                problems.add(f"{library} {case}: {outcome}")
            elif not agree(outcome[1], answers.setdefault(question, outcome[1])):
                problems.add(f"{library} {case}: wrong result, not timed")
            else:
                for figure, value in outcome[0].items():
                    row = figures[figure].setdefault(case, {})
                    row[library] = min(value, row.get(library, value))
    return figures, sorted(problems)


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
    for package in ("autograph", "tracing", "runtime"):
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
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--quick", action="store_true", help="time only the workloads, not their variants")
    parser.add_argument("--strict", action="store_true", help="fail if a goal is missed")
    parser.add_argument("--json", type=pathlib.Path, help="where to write every figure, for report.py")
    options = parser.parse_args()
    for given, known in [(options.names, inputs.INPUTS), (options.libraries.split(","), LIBRARIES)]:
        if unknown := [name for name in given if name not in known]:
            parser.error(f"{', '.join(unknown)} is not among {', '.join(known)}")

    libraries = [name for name in options.libraries.split(",") if importlib.util.find_spec(LIBRARIES[name][0])]
    if OURS in libraries:
        write_bytecode()
    results, problems = collect(libraries, options.names, options.rounds, options.quick)
    results |= {"libraries": libraries, "problems": problems, "machine": describe_machine(libraries)}
    results["import"] = import_seconds() if OURS in libraries and not options.quick else {}
    if options.json:
        options.json.write_text(json.dumps(results, indent=1) + "\n")
    print(report.tables(results))
    return bool(problems) or (options.strict and not all(goal.met for goal in goals(results)))


if __name__ == "__main__":
    sys.exit(main())
