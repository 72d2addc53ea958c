"""Lowering: from a graph to a loop program.

Read `lazy_tensor` first, which is how ops fuse; then `lowering`, the walk over the graph. `rules/` has the loop form of
each op, `phis` joins the values of branches and loops, and `passes/` improves the finished program.
"""

from __future__ import annotations

from collections.abc import Sequence

from autograph.runtime import stack
from autograph.runtime.backend import Backend
from autograph.runtime.graph import Graph
from autograph.runtime.locks import compiling
from autograph.runtime.loops.statements import Example, Program
from autograph.runtime.lower import rules as rules  # Importing them registers them.
from autograph.runtime.lower.examples import equal_axes, guard_equal_axes
from autograph.runtime.lower.lowering import Lowering
from autograph.runtime.lower.passes import split_complex


def lower(graph: Graph, backend: Backend, examples: Sequence[Example] = ()) -> Program:
    """The graph as a loop program, after a back end's passes.

    Given `examples`, it may start with guards that those calls pass, and that others need not.
    """
    with compiling, stack.room():
        program = Lowering(backend).program(graph, equal := equal_axes(graph, examples))
        program.examples = examples
        values = [*graph.inputs, *(value for node in graph.walk() for value in (*node.inputs, *node.outputs))]
        if any(value.dtype.is_complex for value in values):
            program.body = split_complex.run(program)
        for run_pass in backend.passes:
            program.body = run_pass(program)
        guard_equal_axes(program, equal)
    return program
