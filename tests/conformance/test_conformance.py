"""The conformance cases on both back ends and undecorated, judged by `cases/run.py`.

A case's right value is what TensorFlow gives for it, and is recorded in the JSON file beside it.
"""

import contextlib
import faulthandler
import importlib.util
import json
import pathlib
import sys

import pytest

from autograph.runtime.optimize import options

CASES = pathlib.Path(__file__).parent / "cases"

# These raise the error that they name. Other cases marked `or_refuses` must give the right value.
STAY_ERRORS = {"a_handler_sets_an_attribute_that_ends_the_loop", "branches_disagree_on_dtype"}

# These give the right value, with a FallbackWarning. Every other case runs in strict mode, so it must be compiled.
FALL_BACK = {
    "python_random_numbers",
    "generator_dataset_counts_what_it_gave",
    "stop_file_appears_between_calls",
    "dataset_map_draws_from_numpy",
    "generator_with_send_kept_between_calls",
    "outside_generator_computes_with_tensors",
    "worker_thread_updates_a_variable",
    "pool_workers_read_the_members_weights",
    "function_without_a_source_file",
    "generator_with_a_tensor_loop",
    "recursion_on_a_tensor",
    "generator_wraps_a_dataset",
}


def import_beside_the_cases(name, filename):
    spec = importlib.util.spec_from_file_location(name, CASES / filename)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


casekit = import_beside_the_cases("casekit", "casekit.py")
runner = import_beside_the_cases("conformance_runner", "run.py")


def runs():
    for path in sorted(CASES.glob("*/*.py")):
        for name, case in vars(runner.load(path)).items():
            if isinstance(case, casekit.Case):
                label = f"{path.parent.name}/{path.stem}::{name}"
                has_python_meaning = case.oracle == "eager" and not case.refuses
                for mode in ["interpreter", "cpu"] + ["undecorated"] * has_python_meaning:
                    yield pytest.param(path, name, mode, id=f"{label}-{mode}")


@pytest.fixture
def fresh_configuration(monkeypatch):
    """Undo what a case configures, and end the process if it hangs in machine code."""
    monkeypatch.setattr(options, "_chosen", {})
    faulthandler.dump_traceback_later(runner.CASE_SECONDS, exit=True, file=sys.__stderr__)
    yield casekit.tf.config
    faulthandler.cancel_dump_traceback_later()
    casekit.tf.config.run_functions_eagerly(False)


@pytest.mark.parametrize(("path", "name", "mode"), list(runs()))
def test_case(path, name, mode, fresh_configuration, monkeypatch):
    if mode == "undecorated":
        fresh_configuration.run_functions_eagerly(True)
    else:
        monkeypatch.setenv("AUTOGRAPH_BACKEND", mode)
    check(path, name, monkeypatch, is_decorated=mode != "undecorated")


def check(path, name, monkeypatch, is_decorated=True):
    if name in FALL_BACK | STAY_ERRORS:
        monkeypatch.delenv("AUTOGRAPH_STRICT")
    case = getattr(runner.load(path), name)  # Loaded afresh, since some cases change their module's globals.

    def recorded():
        return json.loads(path.with_suffix(".json").read_text())[name]

    warns = is_decorated and name in FALL_BACK
    with pytest.warns(casekit.tf.errors.FallbackWarning) if warns else contextlib.nullcontext():
        verdict, detail = runner.judge(case, recorded, casekit, verbose=True)
    assert verdict == ("refused" if is_decorated and name in STAY_ERRORS else "ok"), f"{verdict} {detail}"
