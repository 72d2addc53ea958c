"""ConcreteFunctions: their signatures, their calls, and their graphs as users see them."""

import dataclasses
import gc

import pytest

import autograph as tf
from autograph.runtime import ops
from autograph.runtime.graph import Graph, building
from autograph.tracing.concrete.function import ConcreteFunction
from autograph.tracing.concrete.schema import message

ONE = tf.constant(1.0)
SCALAR = tf.TensorSpec([])


class Box:
    def __init__(self, **fields):
        vars(self).update(fields)


@pytest.fixture
def affine():
    function = tf.function(lambda x, w: tf.matmul(x, w) + 1.0)
    return function, function.get_concrete_function(tf.TensorSpec([None, 3]), tf.TensorSpec([3, 2], name="weights"))


def test_operations_have_tensorflows_names(affine):
    _, concrete = affine
    operations = concrete.graph.get_operations()
    assert [op.type for op in operations] == ["Placeholder", "Placeholder", "MatMul", "Const", "AddV2", "Identity"]
    assert [op.name for op in operations] == ["x", "weights", "MatMul", "Const", "add", "Identity"]
    assert repr(concrete.outputs[0]) == 'Tensor("Identity:0", shape=(None, 2), dtype=float32)'
    assert concrete.graph.get_tensor_by_name("add:0").op.inputs[0].op is operations[2]


def test_specs_print_as_tensorflows_do(affine):
    _, concrete = affine
    assert repr(concrete.structured_input_signature) == (
        "((TensorSpec(shape=(None, 3), dtype=tf.float32, name='x'), "
        "TensorSpec(shape=(3, 2), dtype=tf.float32, name='weights')), {})"
    )
    assert str(tf.TensorSpec(None, "int8")) == "TensorSpec(shape=<unknown>, dtype=tf.int8, name=None)"
    assert concrete.function_type.return_annotation == tf.TensorSpec([None, 2])
    assert "w (POSITIONAL_OR_KEYWORD): TensorSpec(shape=(3, 2)" in str(concrete)


def test_a_misfit_names_the_argument_and_both_specs_while_the_function_retraces(backend, affine):
    function, concrete = affine
    for _ in range(2):
        assert concrete(tf.ones([4, 3]), weights=[[1, 1]] * 3).numpy().tolist() == [[4, 4]] * 4
        assert concrete(tf.ones([1, 3]), tf.ones([3, 2])).shape == (1, 2)
    with pytest.raises(TypeError, match=r"`x`.*shape=\(None, 3\).*shape=\(4, 5\)"):
        concrete(tf.ones([4, 5]), tf.ones([3, 2]))
    assert function.experimental_get_tracing_count() == 1
    assert function(tf.ones([4, 5]), tf.ones([5, 2])).shape == (4, 2)


def test_tensors_inside_a_dataclass_and_python_values_are_checked():
    @dataclasses.dataclass
    class State:
        x: object
        mode: str

    concrete = tf.function(lambda state, k=ONE * 2: state.x * k).get_concrete_function(State(SCALAR, "a"))
    assert concrete(State(ONE, "a")) == 2.0
    with pytest.raises(TypeError, match=r"`state.x`.*float32.*int32"):
        concrete(State(tf.constant(1), "a"))
    with pytest.raises(TypeError, match=r"`state.mode`.*'a'.*'b'"):
        concrete(State(ONE, "b"))


def test_python_state_that_is_only_read_is_frozen_and_variables_are_not(backend):
    box = Box(k=2.0, t=tf.constant(3.0), v=tf.Variable(1.0), calls=0)

    @tf.function
    def f(x):
        box.calls += 1
        return x * box.k * box.t * box.v

    concrete = f.get_concrete_function(SCALAR)
    assert f.get_concrete_function(SCALAR) is concrete
    box.v.assign(10.0)
    box.k, box.t, box.v = 0.0, ONE, None
    gc.collect()
    with tf.GradientTape() as tape:
        y = concrete(ONE)
    assert (y, tape.gradient(y, concrete.variables[0]), box.calls) == (60.0, 6.0, 1)
    assert (len(concrete.inputs), concrete.captured_inputs, len(concrete.outputs)) == (2, [3.0], 1)


def test_variables_are_built_when_only_a_signature_is_given():
    class Layer(tf.Module):
        built = False

        @tf.function
        def __call__(self, x):
            if not self.built:
                self.built, self.w = True, tf.Variable(tf.zeros(x.shape[1:]))
                self.w.assign_add(tf.ones_like(self.w))
            return x + self.w

    concrete = Layer().__call__.get_concrete_function(tf.TensorSpec([None, 2]))
    assert [concrete(tf.ones([1, 2])).numpy().tolist() for _ in range(2)] == [[[2, 2]]] * 2
    assert concrete.structured_input_signature == ((tf.TensorSpec([None, 2], name="x"),), {})


def test_an_initial_value_that_needs_a_missing_argument_is_refused():
    box = Box(v=None)

    @tf.function
    def f(x):
        if box.v is None:
            box.v = tf.Variable(x * 2)

    with pytest.raises(ValueError, match="depends on an argument that has no value yet"):
        f.get_concrete_function(SCALAR)
    assert box.v is None


def test_it_can_be_called_in_a_trace_with_a_less_known_shape(backend):
    concrete = tf.function(lambda x: x * 2).get_concrete_function(tf.TensorSpec([2]))
    outer = tf.function(lambda x: concrete(x), input_signature=[tf.TensorSpec([None])])
    assert outer([1.0, 2.0]).numpy().tolist() == [2, 4]
    with pytest.raises(tf.errors.InvalidArgumentError):
        outer([1.0])


def test_results_that_the_run_decides_can_be_described():
    concrete = tf.function(lambda x: {"a": x if x > 0 else None, "b": x}).get_concrete_function(SCALAR)
    assert (concrete(-ONE)["a"], concrete(ONE)["a"]) == (None, 1.0)
    assert concrete.structured_outputs["b"].shape == [] and "Output Type" in str(concrete)


def test_composites_can_be_described():
    items = tf.TensorArray(tf.float32, 1).write(0, 1.0)
    concrete = tf.function(lambda items: items.write(0, 2.0)).get_concrete_function(items)
    assert concrete(items).read(0) == 2.0
    assert isinstance(concrete.structured_input_signature[0][0], tf.TensorArray) and "TensorArray" in str(concrete)


def test_it_can_be_made_from_a_graph_and_its_structures(backend):
    with building(Graph()) as graph:
        x, a, b, captured = (graph.add_input(tf.float32, ()) for _ in range(4))
        graph.outputs = [ops.subtract(a, b), ops.multiply(x, captured)]
    signature = ([SCALAR], {"b": SCALAR, "a": SCALAR})
    concrete = ConcreteFunction(graph, signature, {"y": [SCALAR], "d": SCALAR}, "made", [ONE * 10])
    for _ in range(2):
        assert concrete(ONE, b=ONE, a=ONE * 5) == {"y": [10.0], "d": 4.0}
    with pytest.raises(ValueError, match="does not describe the outputs"):
        ConcreteFunction(graph, signature, SCALAR, "made", [ONE])


def test_the_graph_def_holds_branches_and_loops_in_its_library():
    limit = tf.Variable(1)

    @tf.function
    def collatz(n, odd_factor):
        while n > limit:
            n = n // 2 if n % 2 == 0 else odd_factor * n + 1
        return n, tf.constant(["é"])

    written = collatz.get_concrete_function(tf.constant(1), tf.constant(3)).graph.as_graph_def()
    parsed = message("GraphDef").FromString(written.SerializeToString())
    functions = {each.signature.name: each for each in parsed.library.function}
    (loop,) = [node for node in parsed.node if node.op == "While"]
    body = functions[loop.attr["body"].func.name]
    (branch,) = [node for node in body.node_def if node.op == "If"]
    assert "FloorDiv" in [node.op for node in functions[branch.attr["then_branch"].func.name].node_def]
    assert len(loop.input) == len(body.signature.input_arg) == len(body.signature.output_arg)
    assert ["é".encode()] in [list(node.attr["value"].tensor.string_val) for node in parsed.node if node.op == "Const"]
    for nodes, arguments in [
        (parsed.node, []),
        *((each.node_def, each.signature.input_arg) for each in functions.values()),
    ]:
        names = [each.name for each in (*arguments, *nodes)]
        assert len(set(names)) == len(names)
        assert {name.split(":")[0] for node in nodes for name in node.input} <= set(names)


def test_tensors_have_names_while_they_are_traced():
    seen = []
    tf.function(lambda x: seen.extend([x.name, (x * x).op.type]), autograph=False)(tf.ones([1]))
    assert seen == ["x:0", "Mul"]


def test_host_calls_and_stages_can_be_listed():
    concrete = tf.function(lambda x: tf.numpy_function(abs, [x * 1.0], tf.float32)).get_concrete_function(SCALAR)
    assert [call.location.file for call in concrete.host_calls()] == [__file__]
    assert "Mul" in concrete.compiler_ir("graph") and "Mul" not in concrete.compiler_ir("optimized")
