"""The CUDA back end against the interpreter, on random graphs. AUTOGRAPH_TEST_GRAPHS sets how many."""

import os
import random

import numpy as np
import pytest
from graph_generator import Generator

from autograph.runtime.cuda import plan, procedures, products
from autograph.runtime.devices import CPU, Device
from autograph.runtime.executable import Executable
from autograph.runtime.interpreter import interpret


@pytest.mark.sampled
@pytest.mark.parametrize("seed", range(int(os.environ.get("AUTOGRAPH_TEST_GRAPHS", 300))))
def test_kernels_agree_with_the_interpreter(gpu, seed, monkeypatch):
    chooser = random.Random(seed)
    case = Generator(chooser)
    # Small tensors must also take the paths of large ones.
    monkeypatch.setattr(plan, "small_work", chooser.choice([plan.small_work, plan.small_work, 30]))
    monkeypatch.setattr(products, "least_for_cublas", chooser.choice([products.least_for_cublas, 1]))
    monkeypatch.setattr(procedures, "budget", chooser.choice([procedures.budget, 1]))
    graph, untouched = case.trace.graph, [array.copy() for array in case.arguments + case.initial]
    expected = case.outcome(lambda *arrays: interpret(graph, arrays))
    outcome = case.outcome(Executable(graph).run)
    for got, wanted in zip(outcome + case.arguments + case.initial, expected + untouched, strict=True):
        np.testing.assert_array_equal(np.asarray(got), wanted, strict=True)


@pytest.mark.parametrize("seed", range(60))
def test_dividing_a_graph_between_devices_keeps_its_meaning(seed, monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_BACKEND", "interpreter")
    chooser = random.Random(seed)
    case, home = Generator(chooser), Device("/CPU:0")  # Under two names, the CPU counts as two devices.
    graph = case.trace.graph
    for node in graph.walk():
        node.device = chooser.choice([None, home.name, CPU.name, CPU.name])
    expected = case.outcome(lambda *arrays: interpret(graph, arrays))
    for got, wanted in zip(case.outcome(Executable(graph).divided(home).on_cpu), expected, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)
