"""From a graph to a loop program."""

from __future__ import annotations

from runtime.graph import Graph
from runtime.loops.statements import Program
from runtime.lower import rules as rules  # Importing them registers them.
from runtime.lower.lowering import Lowering
from runtime.lower.passes import collapse, fuse, hoist, in_place, interchange, privatise, prune


def lower(graph: Graph) -> Program:
    program = Lowering().program(graph)
    for step in (prune.run, fuse.run, prune.run, privatise.run, in_place.run, collapse.run, interchange.run, hoist.run):
        program.body = step(program)
    return program
