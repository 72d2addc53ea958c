"""From a graph to a loop program."""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType

from autograph.runtime.graph import Graph
from autograph.runtime.loops.statements import InputAxis, Program
from autograph.runtime.lower import rules as rules  # Importing them registers them.
from autograph.runtime.lower.lowering import Lowering, Options
from autograph.runtime.lower.passes import (
    band,
    carry,
    collapse,
    fuse,
    hoist,
    in_place,
    interchange,
    overlap,
    privatise,
    prune,
    recurrences,
    regroup,
    vectorise,
)

# Those before `collapse` rely on each index staying within its axis.
PASSES: tuple[ModuleType, ...] = (prune, fuse, recurrences, prune, privatise, band, privatise, in_place, vectorise)
PASSES += (collapse, interchange, carry, regroup, overlap, hoist)
_FOR_THE_CPU = (vectorise, carry, regroup, overlap, hoist)


def lower(graph: Graph, options: Options | None = None, equal: Sequence[tuple[InputAxis, InputAxis]] = ()) -> Program:
    """`equal` pairs unknown sizes of inputs, which the caller has found to be the same."""
    program = Lowering(options).program(graph, equal)
    for step in PASSES:
        if program.for_cpu or step not in _FOR_THE_CPU:
            program.body = step.run(program)
    return program
