"""The examples that take a model elsewhere. Each checks its own answers."""

import pathlib
import shutil
import subprocess
import sys

import pytest

EXAMPLES = pathlib.Path(__file__).parents[2] / "examples"


def output_of(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_train_export_and_serve():
    assert "Version 2" in output_of(sys.executable, EXAMPLES / "train_export_serve.py")


def test_tensorflow_lite_with_and_without_quantisation():
    printed = output_of(sys.executable, EXAMPLES / "tensorflow_lite.py")
    assert "float32: " in printed and "8-bit weights: " in printed


@pytest.mark.skipif(not (shutil.which("node") and shutil.which("npm")), reason="Node.js is not installed")
def test_onnxruntime_web(tmp_path):
    folder = shutil.copytree(EXAMPLES / "web", tmp_path / "web", ignore=shutil.ignore_patterns("node_modules"))
    output_of("npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline", cwd=folder)
    output_of(sys.executable, "export.py", cwd=folder)
    assert "From 27: 111 steps, up to 9232" in output_of("node", "run.mjs", cwd=folder)
