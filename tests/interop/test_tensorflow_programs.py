"""The conformance programs, with their functions saved by one library and run by the other."""

import json
import os
import pathlib
import subprocess
import sys

import pytest
import tensorflow
import travel

# A tape outside the function differentiates twice, which the harness can carry only within one library.
NEEDS_TWO_TAPES = {"kepler_second_derivative"}
HOLD_DATASETS_OR_GRADIENTS = ("gradients", "training")


@pytest.mark.parametrize("name", [name for name in travel.PROGRAMS if name not in NEEDS_TWO_TAPES])
def test_tensorflow_runs_what_we_save(name, tmp_path):
    assert travel.judge(name, travel.through_saved_model(tmp_path, tensorflow)) == ("ok", "")


def test_we_run_what_tensorflow_saves(tmp_path):
    script = pathlib.Path(__file__).with_name("programs_from_tensorflow.py")
    environment = {**os.environ, "CONFORMANCE_LIBRARY": "tensorflow", "PYTHONPATH": os.path.dirname(travel.__file__)}
    names = [name for name, path in travel.PROGRAMS.items() if path.stem not in HOLD_DATASETS_OR_GRADIENTS]
    names.remove("lbfgs_logistic_regression")  # It holds a gradient, and a list that TensorFlow's trace never fills.
    subprocess.run([sys.executable, script, tmp_path, *names], env=environment, check=True, timeout=900)
    verdicts = json.loads((tmp_path / "verdicts.json").read_text())
    assert {name: verdict for name, verdict in verdicts.items() if verdict not in ("ok", "TensorFlow cannot")} == {}
    assert list(verdicts.values()).count("ok") >= 17  # TensorFlow cannot trace the others.
