"""Ops that hold subgraphs. They have no NumPy definition: each back end runs them in its own way."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autograph.runtime import dtypes, shapes
from autograph.runtime.errors import ShapeError
from autograph.runtime.graph import Graph, Node, Type, Value
from autograph.runtime.ops.primitive import Primitive, common_dtype


def _require_test(test: Value) -> None:
    common_dtype([test], dtypes.BOOLS)
    if test.shape != ():
        raise ShapeError(f"the condition must be a scalar, but has shape {shapes.describe(test.shape)}")


def _require_fit(values: Sequence[Value], slots: Sequence[Value]) -> None:
    for value, slot in zip(values, slots, strict=True):
        common_dtype([value, slot])
        if not shapes.covers(slot.shape, value.shape):
            raise ShapeError(f"a value of type {value.type} does not fit a subgraph's input of type {slot.type}")


class _Region(Primitive):
    """An op that runs subgraphs."""

    multiple_results = True

    def can_fail(self, node: Node) -> bool:
        return False  # The nodes inside answer for themselves.


class If(_Region):
    """Run one of two graphs that have no inputs."""

    arity = 1
    attributes = ("then", "otherwise")
    regions = ("then", "otherwise")

    def infer(self, test: Value, *, then: Graph, otherwise: Graph) -> list[Type]:
        _require_test(test)
        pairs = zip(then.outputs, otherwise.outputs, strict=True)
        return [Type(common_dtype([a, b]), shapes.join(a.shape, b.shape)) for a, b in pairs]


class While(_Region):
    """While `go` holds, `go, *state = body(*state)`. The results are the last state.

    Carrying the test in the state leaves one subgraph to optimise and differentiate, and lets the test have effects.
    """

    arity = 1
    variadic = True
    attributes = ("body",)
    regions = ("body",)

    def infer(self, go: Value, *state: Value, body: Graph) -> list[Type]:
        _require_test(go)
        _require_test(body.outputs[0])
        _require_fit(state, body.inputs)
        _require_fit(body.outputs[1:], body.inputs)
        return [value.type for value in body.inputs]

    def can_fail(self, node: Node) -> bool:
        return True  # It may never end.


class Call(_Region):
    """Run a graph on the operands. Other attrs, such as a name or a custom gradient, are for the tracer."""

    arity = 0
    variadic = True
    attributes = ("body",)
    regions = ("body",)

    def infer(self, *arguments: Value, body: Graph, **notes: Any) -> list[Type]:
        _require_fit(arguments, body.inputs)
        return [value.type for value in body.outputs]


branch = If("If", "if")
loop = While("While", "while")
call = Call("PartitionedCall", "call")

# The names of the Calls that recomputation adds. Two marks, which do nothing, enclose the nodes that a backward pass is
# to run again. A barrier hands on its operand, and is never inlined, so that the optimiser cannot merge the two runs.
BLOCK_START, BLOCK_END, BARRIER = "recompute_grad/start", "recompute_grad/end", "recompute_grad/barrier"
# Those of two Calls that take one scalar, such as the status of a `try`. Unless it is 0, the nodes between them run to
# no purpose, and so a NaN that they make is no fault.
SPECULATION_START, SPECULATION_END = "speculation/start", "speculation/end"


def is_mark(node: Node) -> bool:
    return node.op is call and node.attrs.get("name") in (BLOCK_START, BLOCK_END)


def bounds_speculation(node: Node) -> bool:
    return node.op is call and node.attrs.get("name") in (SPECULATION_START, SPECULATION_END)
