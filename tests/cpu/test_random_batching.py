"""Batching against a loop, on random graphs: alone, twice, and with a gradient on either side.

AUTOGRAPH_TEST_GRAPHS sets how many graphs.
"""

import contextlib
import os
import random

import numpy as np
import pytest
from graph_generator import Generator

from autograph.runtime import dtypes, ops
from autograph.runtime.errors import OpError, ShapeError
from autograph.runtime.executable import Executable
from autograph.runtime.interpreter import interpret
from autograph.tracing import arrays, context, regions
from autograph.tracing.batching import plan, transform
from autograph.tracing.batching.rules import Batched
from autograph.tracing.dispatch import apply
from autograph.tracing.gradients.tape import GradientTape

GRAPHS = int(os.environ.get("AUTOGRAPH_TEST_GRAPHS", 20))
FOUND_FAULTS = (303,)


def traced(function, types):
    with context.running(trace := context.Trace()):
        regions.set_outputs(trace.graph, function([regions.placeholder(*each) for each in types]))
    return trace.graph


def batched(graph, mapped, count):
    """A `count` of None is left to the run."""

    def function(tensors):
        size = arrays.dimension(tensors[mapped.index(True)], 0)
        return [x.stacked(size) for x in transform.batch(graph, size, list(map(Batched, tensors, mapped)))]

    return traced(function, [(x.dtype, (count,) * each + x.shape) for x, each in zip(graph.inputs, mapped)])


def differentiated(graph):
    def function(tensors):
        with GradientTape() as tape:
            tape.watch(tensors)
            results = apply(ops.call, *tensors, body=graph)
            total = sum(arrays.reduce(ops.reduce_sum, arrays.cast(x * x, dtypes.float64)) for x in results)
        return tape.gradient(total, tensors, unconnected_gradients="zero")

    return traced(function, [x.type for x in graph.inputs])


def looped(run, mapped, count):
    def function(*arguments):
        items = []
        for i in range(count):
            items.append(run(*[np.array(x[i]) if each else x for x, each in zip(arguments, mapped)]))
            if [x.shape for x in items[-1]] != [x.shape for x in items[0]]:
                raise OpError("ragged")
        return [np.stack(column) for column in zip(*items)]

    return function


def on_interpreter(graph):
    return lambda *arguments: interpret(graph, arguments)


def more(case, arguments, mapped, count):
    return [
        np.stack([x, *[case.array(x.shape) for _ in range(count - 1)]]) if each else x
        for x, each in zip(arguments, mapped)
    ]


def assert_agree(case, run, oracle, tolerance=0):
    """Which item's error comes first is left open."""
    got, expected = case.outcome(run), case.outcome(oracle)
    assert (got[0].dtype.kind == "U") == (expected[0].dtype.kind == "U"), (got[0], expected[0])
    failed = expected[0].dtype.kind == "U"
    for x, y in zip(got[failed:], expected[failed:], strict=True):
        np.testing.assert_allclose(x, y, rtol=tolerance, atol=tolerance * np.abs(y).max(initial=0), strict=True)
    return not failed


class SmallGenerator(Generator):
    def array(self, shape=None):
        self.sizes = [size if size < 50 else 6 for size in self.sizes]
        return super().array(shape)


@pytest.mark.parametrize("seed", sorted({*range(GRAPHS), *FOUND_FAULTS}))
def test_batching_agrees_with_a_loop(seed, monkeypatch):
    case = SmallGenerator(chooser := random.Random(seed))
    if chooser.random() < 0.7:  # As if it held a large product.
        monkeypatch.setattr(plan.Plan, "_gains", lambda *_: True)
    if chooser.random() < 0.3:
        monkeypatch.setattr(transform, "_MOST_ELEMENTS", 50)

    def choose_mapped():
        certain = chooser.randrange(len(case.arguments))
        return [at == certain or chooser.random() < 0.5 for at in range(len(case.arguments))]

    graph, mapped, count = case.trace.graph, choose_mapped(), chooser.choice([1, 3, 4])
    known = chooser.choice([count, count, None])
    once, loop = batched(graph, mapped, known), looped(on_interpreter(graph), mapped, count)
    case.arguments = more(case, case.arguments, mapped, count)
    succeeds = assert_agree(case, Executable(once).run if seed % 4 == 0 else on_interpreter(once), loop)

    gradient = None
    if succeeds and np.dtype(case.dtype).kind in "fc" and not case.cells:
        with contextlib.suppress(ShapeError):  # Tapes refuse a branch whose result cannot fit what follows it.
            gradient = differentiated(graph)
    if gradient is not None:
        each = looped(on_interpreter(gradient), mapped, count)
        summed = lambda *arguments: [x if is_mapped else x.sum(0) for x, is_mapped in zip(each(*arguments), mapped)]
        assert_agree(case, on_interpreter(batched(gradient, mapped, known)), each, 1e-4)
        assert_agree(case, on_interpreter(differentiated(once)), summed, 1e-4)

    outer = choose_mapped()
    case.arguments = more(case, case.arguments, outer, 2)
    assert_agree(case, on_interpreter(batched(once, outer, 2)), looped(loop, outer, 2))
