"""The graph optimiser: constant folding, algebraic rules, CSE, LICM and DCE.

Read `driver` first, then `rewriter`, the one pass that applies the rules; `rules` says what a rule is. The rules are
imported on first use, so that `options` costs nothing to import.
"""

from __future__ import annotations

from collections.abc import Sequence

from autograph.runtime import stack
from autograph.runtime.graph import Graph
from autograph.runtime.shapes import Shape


def optimize(graph: Graph, input_shapes: Sequence[Shape] | None = None) -> Graph:
    """A new graph with the same results, effects and failures. It shares no node, value or subgraph with any other.

    `input_shapes` says more of the inputs than their types do, such as the ranks of one call.
    """
    from autograph.runtime.optimize.driver import run_to_fixed_point

    with stack.room():
        return run_to_fixed_point(graph, input_shapes)
