"""Lowering: from a graph to a loop program.

Read `lazy_tensor` first, which is how ops fuse; then `lowering`, the walk over the graph. `rules/` has the loop form of
each op, `phis` joins the values of branches and loops, and `passes/` improves the finished program.
"""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType

from autograph.runtime.graph import Graph
from autograph.runtime.loops.statements import InputAxis, Program
from autograph.runtime.lower import rules as rules  # Importing them registers them.
from autograph.runtime.lower.lowering import Lowering, Options
from autograph.runtime.lower.passes import (
    collapse,
    dce,
    fuse,
    in_place,
    interchange,
    licm,
    overlap,
    parallelise,
    privatise,
    recurrences,
    regroup,
    scalar_replacement,
    tile,
)

# Those before `collapse` rely on each index staying within its axis.
PASSES: tuple[ModuleType, ...] = (dce, fuse, recurrences, dce, privatise, tile, privatise, in_place, parallelise)
PASSES += (collapse, interchange, scalar_replacement, regroup, overlap, licm)
_FOR_THE_CPU = (parallelise, scalar_replacement, regroup, overlap, licm)


def lower(graph: Graph, options: Options | None = None, equal: Sequence[tuple[InputAxis, InputAxis]] = ()) -> Program:
    """`equal` pairs unknown sizes of inputs, which the caller has found to be the same."""
    program = Lowering(options).program(graph, equal)
    for step in PASSES:
        if program.for_cpu or step not in _FOR_THE_CPU:
            program.body = step.run(program)
    return program
