"""The CPU as a back end: its passes, and the way from a graph to loaded machine code."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from autograph.runtime import stack
from autograph.runtime.backend import Backend, Run
from autograph.runtime.cpu import native
from autograph.runtime.cpu.llvm import compiler
from autograph.runtime.cpu.program import generate
from autograph.runtime.graph import Graph
from autograph.runtime.locks import compiling
from autograph.runtime.loops.statements import Program
from autograph.runtime.loops.text import show
from autograph.runtime.lower import lower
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


class CpuBackend(Backend):
    """Compiles through LLVM. Its stages are "loops", "llvm" and "asm"."""

    passes = (
        dce.run,
        fuse.run,
        recurrences.run,
        dce.run,
        privatise.run,
        tile.run,
        privatise.run,
        in_place.run,
        parallelise.run,
        collapse.run,  # Those before it rely on each index staying within its axis.
        interchange.run,
        scalar_replacement.run,
        regroup.run,
        overlap.run,
        licm.run,
    )

    def compile(self, graph: Graph) -> Run:
        general = lower(graph, self)
        if not general.alike:
            return self.load(general)
        # Allowing for one of two unknown sizes being 1 keeps loops from fusing, so that is compiled only if needed.
        pairs = general.alike
        usual = functools.cache(lambda: self.load(lower(graph, self, equal=pairs)))
        other = functools.cache(lambda: self.load(general))

        def run(*arrays: np.ndarray) -> Sequence[np.ndarray]:
            for (first, its_axis), (second, axis) in pairs:
                if arrays[first].shape[its_axis] != arrays[second].shape[axis]:
                    return other()(*arrays)
            return usual()(*arrays)

        return run

    def load(self, program: Program) -> Run:
        """Make machine code of a loop program, and load it into this process."""
        with compiling, stack.room():
            return native.load(program)

    def text(self, graph: Graph, stage: str) -> str:
        with compiling:
            program = lower(graph, self)
            if stage == "loops":
                return show(program)
            module, _ = generate(program)
        return compiler.optimised_ir(module) if stage == "llvm" else compiler.assembly(module)
