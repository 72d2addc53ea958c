"""Run a graph node by node on NumPy. It is the reference that every other path is tested against."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from autograph.runtime import cancellation, cells, flags, ops
from autograph.runtime.backend import Backend, Run
from autograph.runtime.errors import OpError
from autograph.runtime.graph import Graph, Node, Value

Environment = dict[Value, np.ndarray]


class Interpreter(Backend):
    """The back end that compiles nothing. Its one stage is "optimized", the graph that it is given."""

    def compile(self, graph: Graph) -> Run:
        return functools.partial(_run_locked, graph, cells.Locks(flags.locked_by(graph)))

    def text(self, graph: Graph, stage: str) -> str:
        return str(graph)


def _run_locked(graph: Graph, locks: cells.Locks, *arrays: np.ndarray) -> Sequence[np.ndarray]:
    try:
        with locks:
            return interpret(graph, arrays)
    except KeyboardInterrupt:
        locks.abandon()
        raise


def interpret(graph: Graph, arrays: Sequence[np.ndarray], values: Environment | None = None) -> list[np.ndarray]:
    """The graph's outputs for these inputs. `values` holds those of the graphs around it."""
    values = {} if values is None else values
    values.update(zip(graph.inputs, arrays, strict=True))
    for node in graph.nodes:
        values.update(zip(node.outputs, run_node(node, values)))
    return [values[value] for value in graph.outputs]


def run_node(node: Node, values: Environment) -> list[np.ndarray]:
    operands = [values[value] for value in node.inputs]
    if node.op is ops.branch:
        return interpret(node.attrs["then" if operands[0] else "otherwise"], (), values)
    if node.op is ops.call:
        return interpret(node.attrs["body"], operands, values)
    if node.op is ops.loop:
        while operands[0]:
            cancellation.check()
            operands = interpret(node.attrs["body"], operands[1:], values)
        return operands[1:]
    try:
        return node.op.run(operands, node.attrs)
    except OpError as error:
        error._blame(location=node.location)
        raise
