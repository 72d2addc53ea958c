"""Machine code against the interpreter, on random graphs. AUTOGRAPH_TEST_GRAPHS sets how many."""

import os
import random

import numpy as np
from graph_generator import Generator
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from autograph.runtime.cpu.library.thread_count import set_thread_count
from autograph.runtime.executable import Executable
from autograph.runtime.interpreter import interpret
from autograph.runtime.optimize import options


def compare(seed):
    chooser = random.Random(seed)
    case = Generator(chooser)
    graph, untouched = case.trace.graph, [array.copy() for array in case.arguments + case.initial]
    expected = case.outcome(lambda *arrays: interpret(graph, arrays))
    switches = {each.value: chooser.random() < 0.5 for each in options.Switch} if chooser.random() < 0.5 else {}
    try:
        options.set_experimental_options(switches)
        run = Executable(graph).run
        outcomes = []
        for threads in (1, 3):
            set_thread_count(threads)
            outcomes.append(case.outcome(run))
    finally:
        options.set_experimental_options(dict.fromkeys(switches))
        set_thread_count(0)
    for outcome in outcomes:
        for got, wanted in zip(outcome + case.arguments + case.initial, expected + untouched, strict=True):
            np.testing.assert_array_equal(got, wanted, strict=True)


@settings(
    max_examples=int(os.environ.get("AUTOGRAPH_TEST_GRAPHS", 120)),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.integers(0, 2**32))
def test_machine_code_agrees_with_the_interpreter(seed):
    compare(seed)
