"""Every public op, and random graphs, in ONNX Runtime against the interpreter.

AUTOGRAPH_TEST_EXAMPLES and AUTOGRAPH_TEST_GRAPHS make the runs longer.
"""

import os
import random

import numpy as np
import pytest
from onnx_runner import exported, session_for

# isort: split
from graph_generator import DTYPES, Generator
from op_table import TABLE
from sampling import EXHAUSTIVE, Draw
from test_op_table import Call, assert_close, for_examples

import autograph as tf
from autograph.export.onnx import model, registry, translation
from autograph.export.unwinding import LEFT_OUT
from autograph.runtime import ops
from autograph.runtime.errors import OpError
from autograph.runtime.interpreter import interpret

GRAPHS = int(os.environ.get("AUTOGRAPH_TEST_GRAPHS", 60))

pytestmark = pytest.mark.filterwarnings("ignore:ONNX")


def test_every_primitive_has_a_mapping_or_a_refusal():
    mapped = {*registry.RULES, *registry.COMPOSITIONS, *translation.STATEFUL}
    assert not mapped & registry.UNSUPPORTED.keys()
    assert {op.name for op in ops.REGISTRY.values()} == {
        op.name for op in mapped | registry.UNSUPPORTED.keys() | LEFT_OUT | ops.ARGUMENT_OPS
    }


def must_be_refused(graph):
    """What the manual lists."""
    values = [*graph.inputs, *(value for node in graph.walk() for value in node.outputs)]
    return any(value.dtype.is_complex or value.shape is None for value in values) or any(
        node.op in (ops.qr, ops.svd, ops.eigh, ops.lu, ops.tridiagonal_solve, ops.next_after)
        or (node.op is ops.bitcast and (node.inputs[0].dtype.is_floating or node.output.dtype.is_floating))
        for node in graph.walk()
    )


@pytest.mark.parametrize("op", TABLE.values(), ids=TABLE)
def test_op_in_onnx_runtime(op, tmp_path):
    def check(data):
        call = Call(op, Draw(data))
        for array in (array for array in call.arrays if array.dtype.kind == "f"):
            array += 0  # ONNX Runtime does not keep the sign of zero.
        concrete = tf.function(lambda *tensors: call(*tensors), autograph=False).get_concrete_function(*call.specs())
        try:
            session = exported(concrete, tmp_path)
        except NotImplementedError:
            assert must_be_refused(concrete._graph)
            return
        results = session.run(None, {each.name: array for each, array in zip(session.get_inputs(), call.arrays)})
        for got, expected in zip(results, call.expected(), strict=True):
            assert_close(got, expected, 2 * op.slack)

    for_examples(EXHAUSTIVE or 3, check)


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_random_graph_in_onnx_runtime(seed, tmp_path):
    case = Generator(random.Random(seed), [kind for kind in DTYPES if np.dtype(kind).kind != "c"])  # It has none.
    graph = case.trace.graph
    inputs, outputs = (
        [f"{side}_{n}" for n in range(len(values))] for side, values in [("in", graph.inputs), ("out", graph.outputs)]
    )
    model.write(model.translate(graph, "random", inputs, outputs, []), tmp_path / "model.onnx")
    feeds = dict(zip(inputs, case.arguments))
    try:
        expected = interpret(graph, case.arguments) + [cell.read() for cell in graph.cells(written=True)]
    except OpError:
        with pytest.raises(Exception, match="ONNXRuntimeError|InferenceError"):
            session_for(tmp_path / "model.onnx").run(None, feeds)
        return
    for got, wanted in zip(session_for(tmp_path / "model.onnx").run(None, feeds), expected, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)
