"""A graph made ready to run: optimised, and handed to a back end."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from runtime import cells
from runtime.graph import Graph
from runtime.interpreter import interpret
from runtime.optimize import optimize
from runtime.shapes import Shape

if TYPE_CHECKING:
    from runtime.loops.statements import HostCall, Program

BACKENDS = ("cpu", "interpreter")
STAGES = ("graph", "optimized", "loops", "llvm", "asm")
Run = Callable[..., Sequence[np.ndarray]]

# Expressions are interned in one table, which two threads must not fill at once. LLVM would serialise them anyway.
_compiling = threading.RLock()
os.register_at_fork(before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release)


def chosen_backend() -> str:
    name = os.environ.get("AUTOGRAPH_BACKEND") or BACKENDS[0]
    if name not in BACKENDS:
        raise ValueError(f"AUTOGRAPH_BACKEND is {name!r}. Set it to one of: {', '.join(BACKENDS)}.")
    return name


class Executable:
    """`run(*arrays)` gives a graph's outputs. The caller has checked the arrays against the types of its inputs."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.backend = chosen_backend()

    @functools.cached_property
    def optimized(self) -> Graph:
        return optimize(self.graph)

    @functools.cached_property
    def run(self) -> Run:
        if all(value.shape is not None for value in self.graph.inputs):
            return self._prepare(self.optimized)
        by_ranks: dict[tuple[int, ...], Run] = {}

        def run(*arrays: np.ndarray) -> Sequence[np.ndarray]:
            ranks = tuple(array.ndim for array in arrays)
            if ranks not in by_ranks:
                by_ranks[ranks] = self._prepare(optimize(self.graph, self._shapes(ranks)))
            return by_ranks[ranks](*arrays)

        return run

    def _shapes(self, ranks: Sequence[int]) -> list[Shape]:
        return [(None,) * rank if value.shape is None else value.shape for value, rank in zip(self.graph.inputs, ranks)]

    def _prepare(self, graph: Graph) -> Run:
        if self.backend == "interpreter":
            return functools.partial(_interpret, graph, cells.Locks(graph.cells(written=True)))
        from runtime.cpu import native

        with _compiling:
            return native.load(_lower(graph))

    def host_calls(self) -> list[HostCall]:
        """The ops that the machine code leaves to Python."""
        return _lower(self.optimized).host_calls

    def text(self, stage: str) -> str:
        """The function at one of the compiler's `STAGES`."""
        if stage not in STAGES:
            raise ValueError(f"There is no stage called {stage!r}. Ask for one of: {', '.join(STAGES)}.")
        if stage in ("graph", "optimized"):
            return str(self.graph if stage == "graph" else self.optimized)
        from runtime.loops.text import show

        with _compiling:
            program = _lower(self.optimized)
            if stage == "loops":
                return show(program)
            from runtime.cpu.llvm import compiler
            from runtime.cpu.program import generate

            module, _ = generate(program)
        return compiler.optimised_ir(module) if stage == "llvm" else compiler.assembly(module)


def _lower(graph: Graph) -> Program:
    from runtime.lower import lower

    with _compiling:
        return lower(graph)


def _interpret(graph: Graph, locks: cells.Locks, *arrays: np.ndarray) -> Sequence[np.ndarray]:
    with locks:
        return interpret(graph, arrays)
