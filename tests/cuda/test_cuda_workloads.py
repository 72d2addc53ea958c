"""The benchmark's workloads at small sizes, against the interpreter."""

import importlib
import os
import pathlib
import re
import subprocess
import sys

import gpu as gpu_benchmark
import inputs
import numpy as np
import pytest

import autograph as tf
from autograph.runtime.cuda import plan

ROOT = pathlib.Path(__file__).parents[2]

# How to shrink each workload's own arguments.
SMALLER = {
    "collatz": lambda limit: [np.int64(60)],
    "ode": lambda y, end: [y, np.float64(3)],
    "dtw": lambda a, b: [a[:20], b[:17]],
    "gru": lambda xs, w, u: [xs[:6], w, u],
    "cg": lambda b: [b[:12, :12]],
    "mandelbrot": lambda cr, ci, limit: [cr[::9, ::9], ci[::9, ::9], np.int32(70)],
    "gru_grad": lambda xs, w, u: [xs[:3, :5], w, u],
    "train": lambda xs, ys, w1, w2: [xs[:2, :9], ys[:2, :9], w1, w2],
    "gelu": lambda x: [x[:30_001]],
    "softmax": lambda x: [x[:37]],
    "matmul": lambda a, b: [a[:70, :50], b[:50, :130]],
    "call": lambda x: [x],
    "kalman": lambda readings, *others: [readings[:7], *others],
    "viterbi": lambda symbols, *others: [symbols[:12], *others],
    "components": lambda edges, parent: [edges[:50] % 60, parent[:60]],
    "nbody": lambda x, v, mass, steps: [x[:41], v[:41], mass[:41], np.int32(3)],
    "sinkhorn": lambda cost, steps: [cost[:61, :43], np.int32(3)],
    "kmeans": lambda points, centres, steps: [points[:301], centres, np.int32(3)],
    "lstm_grad": lambda xs, w, b: [xs[:3], w, b],
    "attention": lambda *qkv: [x[:2, :37] for x in qkv],
    "convolution": lambda images, *others: [images[:2, :9, :9], *others],
    "mlp": lambda x, *others: [x[:35], *others],
}


@pytest.mark.sampled
@pytest.mark.parametrize("small_work", [plan.small_work, 30], ids=["as_small", "as_large"])
@pytest.mark.parametrize("name", inputs.INPUTS)
def test_workload(gpu, name, small_work, monkeypatch):
    monkeypatch.setenv("BENCH_MODULE", "autograph")
    monkeypatch.setattr(plan, "small_work", small_work)
    workloads, arguments = importlib.import_module("with_tf_api"), SMALLER[name](*inputs.arguments(name))
    results = tf.nest.flatten(workloads.prepare(getattr(workloads, name), arguments, name in inputs.UNKNOWN_BATCH)())
    assert {result.device for result in results} == {gpu.name}
    monkeypatch.setenv("AUTOGRAPH_BACKEND", "interpreter")
    for got, wanted in zip(results, tf.nest.flatten(workloads.prepare(getattr(workloads, name), arguments)())):
        np.testing.assert_allclose(got.numpy(), wanted.numpy(), rtol=1e-3, atol=1e-4, strict=True)


@pytest.mark.parametrize("name", gpu_benchmark.WORKLOADS)
def test_workload_of_the_gpu_benchmark(gpu, name):
    (workload, shapes), rng, sizes = (
        gpu_benchmark.WORKLOADS[name],
        np.random.default_rng(0),
        {1: 1, 64: 8, 1 << 26: 999},
    )
    arrays = [rng.standard_normal([sizes.get(size, 20) for size in shape], np.float32) for shape in shapes]
    result, _ = gpu_benchmark.measure(gpu_benchmark.with_autograph(), workload, arrays, rounds=1)
    np.testing.assert_allclose(result, gpu_benchmark.prepared(gpu_benchmark.library(np), workload)(*arrays), atol=1e-3)


@pytest.mark.emulated
@pytest.mark.parametrize("target", ["test-gpu", "bench-gpu"])
def test_given_a_python_the_targets_for_a_gpu_install_nothing(target):
    def commands(*settings):
        command = ["make", "--dry-run", "--always-make", target, *settings]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout

    ready = commands("GPU_PYTHON=/opt/python")
    assert "pip install" in commands() and "/opt/python" in ready and "venv" not in ready


@pytest.mark.emulated
@pytest.mark.parametrize("command", [["benchmarks/gpu.py"], ["-m", "pytest", "tests/cuda/test_kernels.py"]])
def test_without_a_gpu_the_commands_that_need_one_say_so_and_fail(command):
    environment = os.environ | {"AUTOGRAPH_TEST_GPU": "1", "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([sys.executable, *command], cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode != 0 and re.search("no NVIDIA driver|found no GPU", done.stdout + done.stderr)
