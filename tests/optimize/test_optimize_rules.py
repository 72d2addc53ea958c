"""Each rule leaves the graph that it promises, and the results that the original gives."""

import numpy as np
import pytest
from random_graphs import BOOL, FLOAT, INT, assert_same, assert_well_formed, constant, subgraph, tolerance_for

from autograph.runtime import dtypes, ops
from autograph.runtime.cells import Cell
from autograph.runtime.errors import InvalidArgumentError, Location
from autograph.runtime.graph import Graph, building
from autograph.runtime.interpreter import interpret
from autograph.runtime.ops.indexing import OPERAND
from autograph.runtime.optimize import optimize, options

AWKWARD = np.array([0.0, -0.0, 1.5, -2.0, np.inf, -np.inf, np.nan, 1e-200, 1e200])
MATRIX = np.arange(6.0).reshape(2, 3)


@pytest.fixture(autouse=True)
def default_options(monkeypatch):
    monkeypatch.setattr(options, "_chosen", {})


def graph_of(function, *arguments, shapes=None):
    with building(Graph()) as graph:
        arrays = [np.asarray(argument) for argument in arguments]
        shapes = shapes or [array.shape for array in arrays]
        results = function(*[graph.add_input(dtypes.as_dtype(a.dtype), shape) for a, shape in zip(arrays, shapes)])
        graph.outputs = results if isinstance(results, list) else [results]
    return graph


def checked(function, *arguments, shapes=None):
    """The optimised graph of a function, which gives the same results as the original for these arguments."""
    graph = graph_of(function, *arguments, shapes=shapes)
    optimised, arrays = optimize(graph), [np.asarray(argument) for argument in arguments]
    assert_well_formed(optimised)
    assert_same(interpret(optimised, arrays), interpret(graph, arrays), tolerance_for(graph))
    return optimised


def names(nodes):
    return [node.op.name for node in nodes if node.op is not ops.constant]


def only(graph, op):
    (node,) = [node for node in graph.walk() if node.op is op]
    return node


def branch(test, then, otherwise):
    sides = {}
    for name, side in zip(ops.branch.regions, (then, otherwise)):
        with subgraph() as sides[name]:
            sides[name].outputs = side()
    return ops.branch(test, **sides)


def loop(count, step, *state):
    """`state = step(iteration, *state)`, `count` times."""
    with subgraph() as body:
        iteration = body.add_input(INT, ())
        results = step(iteration, *[body.add_input(*value.type) for value in state])
        following = ops.add(iteration, constant(1))
        body.outputs = [ops.less(following, count), following, *results]
    return ops.loop(ops.less(constant(0), count), constant(0), *state, body=body)[1:]


def called(function, *arguments):
    return ops.call(*arguments, body=graph_of(function, *[np.zeros(value.shape) for value in arguments]))


SWITCHED = {
    "constant_folding": lambda x: ops.multiply(x, ops.add(constant(2.0), constant(3.0))),
    "arithmetic_optimization": lambda x: ops.power(ops.multiply(x, constant(1.0)), constant(2.0)),
    "shape_optimization": lambda x: ops.reshape(x, ops.shape(ops.exp(x))),
    "remapping": lambda x: ops.matmul(ops.transpose(x, perm=None), x, transpose_a=False, transpose_b=False),
    "dependency_optimization": lambda x: [ops.exp(x), ops.identity(x)][1],
    "loop_optimization": lambda x: loop(constant(3), lambda _, total: [ops.add(total, ops.exp(x))], x),
    "function_optimization": lambda x: called(ops.exp, x),
    "layout_optimizer": lambda x: ops.transpose(
        ops.negative(ops.transpose(ops.strided_slice(x, index=(None,)), perm=(0, 2, 1))), perm=(0, 2, 1)
    ),
    "branch_optimization": lambda x: branch(
        ops.less(corner := ops.strided_slice(x, index=(0, 1)), constant(2.0)),
        lambda: [ops.negative(corner)],
        lambda: [corner],
    ),
    "common_subgraph_elimination": lambda x: ops.add(ops.exp(x), ops.exp(x)),
}


@pytest.mark.parametrize("switch", [switch.value for switch in options.Switch])
def test_each_switch_changes_the_graph_and_not_the_result(switch):
    on = checked(SWITCHED[switch], MATRIX)
    options.set_experimental_options({switch: False})
    assert names(checked(SWITCHED[switch], MATRIX).walk()) != names(on.walk())


@pytest.mark.parametrize("switch", SWITCHED)
def test_disabling_the_optimiser_leaves_every_node(switch):
    options.set_experimental_options({"disable_meta_optimizer": True})
    assert names(checked(SWITCHED[switch], MATRIX).walk()) == names(graph_of(SWITCHED[switch], MATRIX).walk())


def test_options_are_read_back_and_checked():
    options.set_experimental_options({"remapping": False, "min_graph_nodes": -1, "layout_optimizer": True})
    options.set_experimental_options({"layout_optimizer": None})
    with pytest.raises(ValueError, match="'constant_foldng' is not an option.*constant_folding"):
        options.set_experimental_options({"remapping": True, "constant_foldng": True})
    with pytest.raises(TypeError, match="must be True or False"):
        options.set_experimental_options({"remapping": "off"})
    assert options.get_experimental_options() == {
        "disable_model_pruning": False,
        "disable_meta_optimizer": False,
        "remapping": False,
        "min_graph_nodes": -1,
    }


@pytest.mark.parametrize(
    ("op", "number", "left"),
    [
        (ops.add, 0.0, ["AddV2"]),
        (ops.add, -0.0, []),
        (ops.subtract, 0.0, []),
        (ops.subtract, -0.0, ["Sub"]),
        (ops.multiply, 0.0, ["Mul"]),
        (ops.multiply, -1.0, ["Neg"]),
        (ops.divide, 4.0, ["Mul"]),
        (ops.divide, 3.0, ["RealDiv"]),
        (ops.divide, 2.0**-1074, ["RealDiv"]),
        (ops.power, 2.0, ["Mul"]),
        (ops.power, -1.0, ["RealDiv"]),
        (ops.power, 2.2, ["Pow"]),
        (ops.power, 40.0, ["Pow"]),
    ],
)
def test_identities_are_used_only_where_they_keep_special_values(op, number, left):
    assert names(checked(lambda x: op(x, constant(number)), AWKWARD).nodes) == left


@pytest.mark.parametrize("exponent", [0, 0.5, 2, -1, 1.5, 2.5, 3, 4, -0.5, -1.5, -2, -3])
def test_a_small_power_is_expanded_if_that_rounds_once_or_under_fast_math(exponent):
    graph = graph_of(lambda x: ops.power(x, constant(exponent, FLOAT)), AWKWARD)
    assert ("Pow" not in names(optimize(graph).nodes)) == (exponent in (0, 0.5, 2, -1))
    only(graph, ops.power).fast_math = True
    optimised = optimize(graph)
    assert "Pow" not in names(optimised.nodes)
    (got,), (wanted,) = interpret(optimised, [AWKWARD]), interpret(graph, [AWKWARD])
    np.testing.assert_allclose(got, wanted, rtol=1e-15)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(wanted[got == 0]))


def test_nothing_large_is_folded():
    def huge():
        ones = ops.broadcast_to(constant(1.0), constant([10**6, 10**6]))
        return [ops.exp(ops.add(ones, ones)), ops.arange(constant(0), constant(10**12), constant(1))]

    graph = optimize(graph_of(huge))
    assert names(graph.nodes) == ["BroadcastTo", "Range"]
    assert max(node.output.constant.size for node in graph.nodes if node.op is ops.constant) == 2


def test_a_dead_node_that_can_fail_still_fails():
    graph = optimize(graph_of(lambda n: [ops.floor_divide(constant(1), n), n][1], 0))
    with pytest.raises(InvalidArgumentError, match="division by zero"):
        interpret(graph, [np.array(0)])


def test_a_node_that_can_fail_stays_in_a_loop_that_may_not_run():
    graph = checked(lambda n: loop(n, lambda _, total: [ops.add(total, ops.floor_divide(constant(1), n))], n), 0)
    assert "FloorDiv" in names(only(graph, ops.loop).attrs["body"].nodes)


def test_a_node_that_can_fail_leaves_a_loop_that_must_start_with_it():
    graph = checked(lambda n: loop(constant(3), lambda _, x: [ops.add(x, ops.floor_divide(constant(9), n))], n), 2)
    assert "FloorDiv" in names(graph.nodes)


def test_an_error_that_only_optimising_reveals_waits_for_its_branch():
    def function(flag, x):
        def mistaken():
            with building(ops.primitive.cursor.graph, Location("user.py", 7, "f")):
                return [ops.add(x, constant([1.0, 2.0]))]

        return branch(flag, mistaken, lambda: [ops.exp(x)])

    graph = optimize(graph_of(function, True, MATRIX, shapes=[(), None]), [(), (2, 3)])
    assert names(graph.walk()) == ["If", "Assert", "Exp"]
    assert_same(interpret(graph, [np.array(False), MATRIX]), [np.exp(MATRIX)])
    with pytest.raises(InvalidArgumentError, match=r'(?s)AddV2.*cannot be broadcast.*"user.py", line 7'):
        interpret(graph, [np.array(True), MATRIX])


@pytest.mark.parametrize("disabled", [False, True])
def test_ranks_follow_from_those_of_the_call(disabled):
    def function(x):
        (y,) = loop(constant(2), lambda _, y: [ops.concat(y, y, axis=0)], x)
        return ops.call(y, body=graph_of(lambda y: ops.reshape(y, ops.shape(y)), MATRIX, shapes=[None]))

    options.set_experimental_options({"disable_meta_optimizer": disabled})
    graph = optimize(graph_of(function, MATRIX, shapes=[None]), [(None, None)])
    assert all(value.shape is not None for node in graph.walk() for value in node.outputs)
    assert_same(interpret(graph, [MATRIX]), [np.tile(MATRIX, (4, 1))])


def test_a_loop_carries_only_what_changes_and_is_used():
    def step(_, used, unchanged, feeds_itself, twin):
        following = ops.multiply(ops.add(used, twin), unchanged)
        return [following, unchanged, ops.exp(feeds_itself), following]

    graph = checked(lambda x: loop(constant(3), step, x, x, x, x)[0], 1.5)
    assert len(only(graph, ops.loop).outputs) == 2
    assert "Exp" not in names(graph.walk())


def test_variables_are_read_before_a_loop_only_if_it_cannot_write_them():
    read, written = (Cell(np.ones(100), FLOAT, (100,), name) for name in ("read", "written"))

    def step(_, total):
        ops.assign_variable(ops.add(ops.read_variable(cell=written), total), cell=written)
        return [ops.add(total, ops.read_variable(cell=read))]

    graph = optimize(graph_of(lambda x: loop(constant(3), step, x), np.ones(100)))
    assert only(graph, ops.loop).attrs["body"].cells() == [written]


@pytest.mark.parametrize(("size", "reads"), [(3, 0), (1000, 1)])
def test_a_small_assigned_value_is_forwarded(size, reads):
    cell = Cell(np.zeros(size), FLOAT, (size,), "v")

    def function(x):
        ops.assign_variable(x, cell=cell)
        return ops.add(ops.read_variable(cell=cell), ops.read_variable(cell=cell))

    assert names(checked(function, np.ones(size)).nodes).count("ReadVariableOp") == reads


@pytest.mark.parametrize("flag", [False, True])
def test_branches_on_a_flag_merge_with_the_branch_that_set_it(flag):
    def function(test, x):
        x, jumped = branch(test, lambda: [ops.exp(x), constant(True)], lambda: [x, constant(False)])
        return branch(ops.logical_not(jumped), lambda: [ops.sin(x)], lambda: [x])

    node = only(checked(function, flag, MATRIX), ops.branch)
    assert [names(side.nodes) for side in node.subgraphs] == [["Exp"], ["Sin"]]


@pytest.mark.parametrize(("op", "stays"), [(ops.multiply, False), (ops.floor_divide, True), (ops.power, True)])
def test_only_quick_and_safe_sides_become_selects(op, stays):
    graph = checked(lambda test, n: branch(test, lambda: [op(n, n)], lambda: [ops.negative(n)]), False, 0)
    assert ("If" in names(graph.nodes)) == stays


def test_the_flag_of_a_break_is_false_inside_the_loop():
    def function(x):
        with subgraph() as body:
            broke, y = body.add_input(BOOL, ()), body.add_input(FLOAT, ())
            (y,) = branch(broke, lambda: [y], lambda: [ops.exp(y)])
            broke = ops.logical_or(broke, ops.less(constant(10.0), y))
            body.outputs = [ops.logical_not(broke), broke, y]
        return ops.loop(constant(True), constant(False), x, body=body)[1]

    assert names(checked(function, 0.5).walk()) == ["While", "Exp", "Less", "LogicalNot"]


@pytest.mark.parametrize("combine", ["add", "set"])
def test_a_sparse_term_is_added_in_place(combine):
    def function(x):
        zeros = ops.broadcast_to(constant(0.0), constant([500]))

        def step(iteration, total):
            return [ops.add(total, ops.slice_update(zeros, x, iteration, index=(OPERAND,), combine=combine))]

        return loop(constant(3), step, zeros)

    body = only(checked(function, -0.0), ops.loop).attrs["body"]
    assert [node.inputs[0] for node in body.nodes if node.output.shape] == [body.inputs[1]]


def test_a_scatter_at_nested_lists_of_one_position_takes_scalars():
    def function(x, position, value):
        positions = ops.strided_slice(ops.pack(ops.pack(position, axis=0), axis=0), index=(..., 0))
        return ops.scatter(x, ops.pack(value, axis=0), positions, axis=0, combine="set")

    assert names(checked(function, AWKWARD, 2, 7.0).nodes) == ["TensorScatterUpdate"]


def test_shapes_are_taken_without_computing_the_tensor():
    def function(x):
        sizes = ops.shape(ops.exp(ops.add(x, constant(1.0))))
        rows, columns = (ops.strided_slice(sizes, index=(axis,)) for axis in (0, 1))
        return [ops.strided_slice(ops.pack(columns, rows, axis=0), index=(1,)), columns]

    assert names(checked(function, MATRIX, shapes=[(None, 3)]).nodes) == ["Shape", "StridedSlice"]


def test_long_chains_and_deep_nests_take_linear_work(monkeypatch):
    def chain(x):
        for _ in range(2000):
            x = ops.identity(ops.multiply(ops.sin(x), constant(1.0)))
            ops.shape(x)
        return x

    assert names(optimize(graph_of(chain, MATRIX, shapes=[(None, 3)])).nodes) == ["Sin"] * 2000

    def nest(depth, x):
        with subgraph() as body:
            y = body.add_input(FLOAT, (None,))
            body.outputs = [constant(False), nest(depth - 1, y) if depth else ops.concat(y, y, axis=0)]
        return ops.loop(constant(True), x, body=body)[0]

    graph, copies, add = graph_of(lambda x: nest(25, x), np.ones(1)), [], Graph.add
    monkeypatch.setattr(Graph, "add", lambda *arguments: copies.append(None) or add(*arguments))
    assert_same(interpret(optimize(graph), [np.ones(1)]), [np.ones(2)])
    assert len(copies) < 26**2
