"""The order of the passes, and the fixed point."""

from __future__ import annotations

import importlib
from collections.abc import Sequence

from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.graph import Graph, Value, building
from autograph.runtime.ops.primitive import zeros
from autograph.runtime.optimize import branches, loops, options, rotation
from autograph.runtime.optimize.options import Switch
from autograph.runtime.optimize.rewriter import CopyRegion, NeverReturns, Rewriter
from autograph.runtime.optimize.rules import literal
from autograph.runtime.shapes import Shape
from autograph.runtime.transforms import Liveness, eliminate_dead_code

# Importing a module registers its rules. For one op, they are tried in this order.
for _rules in ("folding", "structure", "arithmetic", "remapping", "images", "precision"):
    importlib.import_module(f"{__package__}.{_rules}")

_REGIONS: dict[ops.Primitive, CopyRegion] = {
    ops.branch: branches.copy_branch,
    ops.loop: loops.copy_loop,
    ops.call: branches.copy_call,
}
_MOST_PASSES = 6  # Graphs without regions take one pass, and most others two. Stopping early is always safe.


def run_to_fixed_point(graph: Graph, input_shapes: Sequence[Shape] | None) -> Graph:
    """Rewrite and eliminate dead code, until no region changes."""
    switches = options.switched_on()
    known = [value.shape for value in graph.inputs]
    if input_shapes is not None:
        known = [shapes.merge(*pair) for pair in zip(known, input_shapes, strict=True)]
    for count in range(_MOST_PASSES):
        rewriter = Rewriter(switches, _REGIONS, first_pass=count == 0)
        graph = _copy(rewriter, graph, known)
        unsettled = rewriter.unsettled
        if Switch.DEPENDENCIES in switches:
            liveness = Liveness(graph, rewriter.fallible)
            unsettled |= loops.assume_another_iteration(liveness)
            unsettled |= eliminate_dead_code(graph, liveness)
        if Switch.BRANCHES in switches:
            unsettled |= branches.merge_neighbours(graph, rewriter.fallible)
        if Switch.LOOPS in switches and count < _MOST_PASSES - 2:  # The copies need passes of their own.
            unsettled |= rotation.unroll_rotations(graph)
        if not unsettled:
            break
    return graph


def _copy(rewriter: Rewriter, source: Graph, input_shapes: Sequence[Shape]) -> Graph:
    graph = rewriter.scope.graph
    for value, shape in zip(source.inputs, input_shapes):
        rewriter.renamed[value] = graph.add_input(value.dtype, shape)
    rewriter.overwritten.update(rewriter.results(ops.overwritten_by(source.walk())))
    try:
        with building(Graph()):  # Where rules leave their nodes for the rewriter to collect.
            rewriter.copy(source.nodes)
        graph.outputs = rewriter.results(source.outputs)
    except NeverReturns:
        with building(graph):
            graph.outputs = [_stand_in(value) for value in source.outputs]
    return graph


def _stand_in(result: Value) -> Value:
    """A result for a graph that always raises."""
    sizes = literal([size or 0 for size in result.shape or ()], dtypes.int64)
    return ops.broadcast_to(ops.constant(value=zeros((), result.dtype)), sizes)
