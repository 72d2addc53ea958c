"""The examples that deploy a model, which check their own answers; and serving one that TensorFlow saved."""

import pathlib
import shutil
import subprocess
import sys

import pytest
import tensorflow

from autograph.serving import protocol, signatures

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


def test_a_model_that_tensorflow_saved_is_served(tmp_path):
    model = tensorflow.Module()
    model.scale = tensorflow.Variable(2.0)
    specs = [tensorflow.TensorSpec([None], name=name) for name in ("Second", "first")]
    model.combine = tensorflow.function(lambda a, b: a * model.scale + b, input_signature=specs)
    tensorflow.saved_model.save(model, tmp_path, signatures=model.combine)
    body = b'{"instances": [{"Second": 1, "first": 10}, {"Second": 2, "first": 20}]}'
    assert protocol.predict(signatures.load(tmp_path), body) == {"predictions": [12, 24]}
