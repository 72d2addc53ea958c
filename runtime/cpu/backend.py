"""The CPU as a back end: its passes, and the way from a graph to loaded machine code."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from autograph.runtime import stack
from autograph.runtime.backend import Backend, Run
from autograph.runtime.cpu import native
from autograph.runtime.cpu.llvm import compiler
from autograph.runtime.cpu.program import generate
from autograph.runtime.graph import Graph
from autograph.runtime.locks import compiling
from autograph.runtime.loops.guards import GuardFailed
from autograph.runtime.loops.statements import Example, Program
from autograph.runtime.loops.text import show
from autograph.runtime.lower import lower
from autograph.runtime.lower.examples import example_of, has_parameters
from autograph.runtime.lower.passes import (
    collapse,
    dce,
    distribute,
    forwarding,
    fuse,
    if_conversion,
    in_place,
    interchange,
    licm,
    overlap,
    parallelise,
    privatise,
    ranges,
    recurrences,
    regroup,
    scalar_replacement,
    tile,
)

_MOST_SPECIALISED = 4  # Programs with guards, for one graph. The next has none.


class CpuBackend(Backend):
    """Compiles through LLVM. Its stages are "loops", "llvm" and "asm"."""

    passes = (
        dce.run,
        ranges.run,
        forwarding.run,
        dce.run,
        if_conversion.run,
        fuse.run,
        recurrences.run,
        dce.run,
        privatise.run,
        tile.run,
        privatise.run,
        distribute.run,
        in_place.run,
        parallelise.run,
        scalar_replacement.run,
        collapse.run,  # Those before it rely on each index staying within its axis.
        interchange.run,
        regroup.run,
        overlap.run,
        licm.run,
    )

    def compile(self, graph: Graph) -> Run:
        return _specialising(self, graph) if has_parameters(graph) else self.load(lower(graph, self))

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


def _specialising(backend: CpuBackend, graph: Graph) -> Run:
    """Compile for the first call. For one that fails every program's guards, compile for all such calls so far."""
    versions: list[Run] = []
    examples: list[Example] = []

    def add_version(example: Example) -> None:
        served = [*examples, example] if len(versions) < _MOST_SPECIALISED else []
        versions.append(backend.load(lower(graph, backend, served)))
        examples.append(example)

    def run(*arrays: np.ndarray) -> Sequence[np.ndarray]:
        tried = 0
        while True:
            if tried == len(versions):
                with compiling:
                    if tried == len(versions):  # Or another thread has just added one.
                        add_version(example_of(arrays))
            try:
                results = versions[tried](*arrays)
            except GuardFailed:
                tried += 1
            else:
                vars(run)["by_convention"] = getattr(versions[tried], "by_convention", None)
                return results

    return run
