"""Graphs as bytes, and the names that the format has for ops."""

import json
import pathlib
import sys

import numpy as np
import pytest
from models import Halver, TooLarge

import autograph as tf
from autograph.export.decoding import decode, slot_types
from autograph.export.encoding import encode
from autograph.export.functions import closed_graph
from autograph.export.tensorflow.mappings import MAPPINGS
from autograph.export.unwinding import LEFT_OUT
from autograph.runtime import ops
from autograph.runtime.executable import Executable


def outline(graph):
    """All that is in a graph but its Python callables."""
    plain = [
        {name: repr(attr) for name, attr in node.attrs.items() if name not in ("error", "gradient", *node.op.regions)}
        for node in graph.walk()
    ]
    numbers = {}
    edges = [
        [numbers.setdefault(value, len(numbers)) for value in (*node.inputs, *node.outputs)] for node in graph.walk()
    ]
    return (
        [(node.op, node.location, [value.type for value in node.outputs], set(node.attrs)) for node in graph.walk()],
        plain,
        edges,
    )


def test_every_primitive_has_a_saved_name_and_a_mapping_to_tensorflow():
    assert (
        set(ops.REGISTRY.values()) - LEFT_OUT - ops.ARGUMENT_OPS
        == set(ops.BY_SAVED_NAME.values())
        == {*MAPPINGS, ops.constant, ops.call, ops.branch, ops.loop}
    )


def test_released_ops_keep_their_saved_names_operands_and_attrs():
    released = json.loads((pathlib.Path(__file__).with_name("format_1") / "ops.json").read_text())
    now = {name: [op.name, op.arity, op.variadic, list(op.attributes)] for name, op in ops.BY_SAVED_NAME.items()}
    assert {name: now.get(name) for name in released} == released


def test_the_very_same_graph_comes_back():
    graph = closed_graph(Halver().__call__.get_concrete_function())
    data, cells, objects = encode(graph)
    assert outline(decode(data, cells)) == outline(graph)
    assert encode(decode(data, cells)).data == data
    assert slot_types(data) == [(cell.dtype, cell.shape) for cell in cells] and not objects


def test_slots_take_other_variables_of_the_same_types(backend):
    first, second = tf.Variable(1.0), tf.Variable(10.0)
    data, _, _ = encode(closed_graph(tf.function(lambda: first.assign_add(1.0)).get_concrete_function()))
    assert Executable(decode(data, [second._cell])).run()[0] == 11
    assert (first.numpy(), second.numpy()) == (1, 11)
    with pytest.raises(tf.errors.DataLossError, match="needs Variables of the types"):
        decode(data, [tf.Variable(1)._cell])


def test_python_objects_can_be_left_in_slots():
    data, cells, objects = encode(closed_graph(Halver().__call__.get_concrete_function()), keep_python=True)
    with pytest.raises(TooLarge):
        Executable(decode(data, cells, objects)).run(np.full((1, 2), 1e9, np.float32))


class Worded(Exception):
    def __str__(self):
        return "its own words"


def fail(kind, x, count):
    if kind == 0:
        raise KeyError(f"{x} {x!r} {x[0]:6.2f} {count:03d}", 3, None, count)
    if kind == 1:
        raise ValueError("%5.1f%% of %s, " % (x[1], count) + "{} {n}".format(x, n=count))  # noqa: UP031, UP032
    if kind == 2:
        raise Worded()
    assert kind != 3, x
    tf.debugging.assert_none_equal(kind, 4, message="not four")
    if kind == 5:
        count = tf.gather(tf.range(3), kind)
    if kind == 6:
        count = tf.size(tf.boolean_mask(x[: kind - 5], x > 0))
    return count


@pytest.mark.parametrize("kind", range(7))
def test_errors_keep_their_classes_names_words_and_lines(kind):
    @tf.function
    def function(kind, x):
        count = 0
        for _ in tf.range(kind):
            count += 1
        return fail(kind, x, count)

    arrays = np.array(kind, np.int32), np.array([1.5, 2.0], np.float32)
    graph, raised = closed_graph(function.get_concrete_function(*arrays)), []
    for each in (graph, decode(encode(graph).data)):
        with pytest.raises(Exception) as caught:
            Executable(each).run(*arrays)
        error = caught.value
        raised.append(
            (type(error).__name__, type(error).__mro__[-4:-2][-1], str(error), getattr(error, "__notes__", None))
        )
    assert raised[0] == raised[1]
    assert __file__ in str(raised[1])


def test_printed_lines_are_the_same(capsys):
    @tf.function
    def function(x):
        for i in tf.range(2):
            print("step", i, [x], f"{x[i]:.3f}", sep=" | ", end="!\n")
            tf.print("x:", x, {"i": i}, summarize=1, output_stream=sys.stdout)
            tf.print(i)

    x = np.arange(4.0)
    graph, written = closed_graph(function.get_concrete_function(x)), []
    for each in (graph, decode(encode(graph).data)):
        Executable(each).run(x)
        written.append(capsys.readouterr())
    assert written[0] == written[1]
    assert "1.000!" in written[1].out and written[1].err == "0\n1\n"
