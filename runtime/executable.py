"""A graph made ready to run: optimised, and handed to a back end."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autograph.runtime import cells, flags, interrupts, ops, placement, shapes, stack
from autograph.runtime.cuda import discovery
from autograph.runtime.devices import CPU, Device, placement_active
from autograph.runtime.graph import Graph
from autograph.runtime.interpreter import interpret
from autograph.runtime.locks import compiling
from autograph.runtime.optimize import optimize
from autograph.runtime.shapes import Shape

if TYPE_CHECKING:
    from autograph.runtime.loops.statements import HostCall, InputAxis, Program

BACKENDS = ("cpu", "interpreter", "cuda")
STAGES = ("graph", "optimized", "loops", "llvm", "asm", "cuda")
Run = Callable[..., Sequence[np.ndarray]]


def chosen_backend() -> str:
    name = os.environ.get("AUTOGRAPH_BACKEND") or BACKENDS[0]
    if name not in BACKENDS:
        raise ValueError(f"AUTOGRAPH_BACKEND is {name!r}. Set it to one of: {', '.join(BACKENDS)}.")
    return name


class Executable:
    """`run(*arrays)` gives a graph's outputs. The caller has checked the arrays against the types of its inputs."""

    def __init__(self, graph: Graph, name: str = "function") -> None:
        self.graph = graph
        self.name = name
        self.backend = chosen_backend()
        self.compiled: dict[Device, Any] = {}  # Whatever other devices than the CPU have made of the graph.
        self._gains: dict[tuple[Any, ...], bool] = {}

    @functools.cached_property
    def optimized(self) -> Graph:
        return optimize(self.graph)

    def run(self, *arrays: Any) -> Sequence[Any]:
        """Run it on the device that placement chooses. Arguments and results may be DeviceArrays."""
        return placement.run_function(self, arrays) if placement_active or self.may_leave_cpu else self.on_cpu(*arrays)

    @functools.cached_property
    def on_cpu(self) -> Run:
        """What `run` comes to for NumPy arrays, unless `placement_active` or it `may_leave_cpu`."""
        with compiling:  # So that threads which come together compile it once.
            return vars(self).get("on_cpu") or vars(self).setdefault("on_cpu", self.prepared(self._prepare))

    def prepared(self, prepare: Callable[[Graph], Run]) -> Run:
        """What `prepare` makes of the optimised graph: now, or if ranks are unknown, for those of each call."""
        run = self._for_any_ranks(prepare)
        if not any(node.op is ops.interrupt for node in self.graph.walk()):
            return run
        return interrupts.deferring(run, _always_polls(self.graph))

    def _for_any_ranks(self, prepare: Callable[[Graph], Run]) -> Run:
        if all(value.shape is not None for value in self.graph.inputs):
            return prepare(self.optimized)
        by_ranks: dict[tuple[int, ...], Run] = {}

        def run(*arrays: np.ndarray) -> Sequence[np.ndarray]:
            ranks = tuple(array.ndim for array in arrays)
            if ranks not in by_ranks:
                by_ranks[ranks] = prepare(optimize(self.graph, self._shapes(ranks)))
            return by_ranks[ranks](*arrays)

        return run

    def _shapes(self, ranks: Sequence[int]) -> list[Shape]:
        return [(None,) * rank if value.shape is None else value.shape for value, rank in zip(self.graph.inputs, ranks)]

    def _prepare(self, graph: Graph) -> Run:
        if self.backend == "interpreter":
            return functools.partial(_interpret, graph, cells.Locks(flags.locked_by(graph)))
        general = _lower(graph)
        if not general.alike:
            return self._load(general)
        # Allowing for one of two unknown sizes being 1 keeps loops from fusing, so that is compiled only if needed.
        pairs = general.alike
        usual = functools.cache(lambda: self._load(_lower(graph, pairs)))
        other = functools.cache(lambda: self._load(general))

        def run(*arrays: np.ndarray) -> Sequence[np.ndarray]:
            for (first, its_axis), (second, axis) in pairs:
                if arrays[first].shape[its_axis] != arrays[second].shape[axis]:
                    return other()(*arrays)
            return usual()(*arrays)

        return run

    def _load(self, program: Program) -> Run:
        from autograph.runtime.cpu import native

        with compiling, stack.room():
            return native.load(program)

    # What placement asks.

    @functools.cached_property
    def requested(self) -> Device | None:
        """The device that the function itself asks for."""
        return placement.find("GPU:0") if self.backend == "cuda" else placement.requested(self.graph)

    @functools.cached_property
    def variables(self) -> list[cells.Cell]:
        """The Variables that it uses."""
        return self.graph.cells()

    @functools.cached_property
    def calls_python(self) -> bool:
        """Whether it prints, or calls users' code."""
        return any(node.op is ops.callback for node in self.graph.walk())

    @functools.cached_property
    def may_leave_cpu(self) -> bool:
        """Whether a call may belong elsewhere, though its arguments and the scope say nothing."""
        if self.requested is not None or not discovery.may_have_gpu():
            return self.requested not in (None, CPU)
        inputs = self.graph.inputs
        return not all(shapes.is_static(value.shape) for value in inputs) or self.gains_from_gpu(inputs)

    def gains_from_gpu(self, arrays: Sequence[Any]) -> bool:
        """Whether there may be a GPU, and enough parallel work for arguments of these shapes."""
        if self.backend == "interpreter" or not discovery.may_have_gpu():
            return False
        key = tuple(tuple(size.bit_length() for size in array.shape) for array in arrays)
        if key not in self._gains:
            from autograph.runtime.cuda.estimate import gains

            known = all(array.shape == value.shape for array, value in zip(arrays, self.graph.inputs))
            graph = self.optimized if known else optimize(self.graph, [array.shape for array in arrays])
            with compiling, stack.room():
                self._gains[key] = gains(graph)
        return self._gains[key]

    def host_calls(self) -> list[HostCall]:
        """The ops that the machine code leaves to Python."""
        return _lower(self.optimized).host_calls

    def text(self, stage: str) -> str:
        """The function at one of the compiler's `STAGES`."""
        if stage not in STAGES:
            raise ValueError(f"There is no stage called {stage!r}. Ask for one of: {', '.join(STAGES)}.")
        if stage in ("graph", "optimized"):
            return str(self.graph if stage == "graph" else self.optimized)
        if stage == "cuda":
            from autograph.runtime.cuda.plan import plan_of

            with compiling, stack.room():
                return plan_of(self.optimized).source
        from autograph.runtime.loops.text import show

        with compiling:
            program = _lower(self.optimized)
            if stage == "loops":
                return show(program)
            from autograph.runtime.cpu.llvm import compiler
            from autograph.runtime.cpu.program import generate

            module, _ = generate(program)
        return compiler.optimised_ir(module) if stage == "llvm" else compiler.assembly(module)


def _always_polls(graph: Graph) -> bool:
    """Whether each outermost loop of a graph looks for a waiting interrupt."""
    return all(
        any(inner.op is ops.interrupt and inner.attrs["is_handled"] for inner in node.attrs["body"].nodes)
        if node.op is ops.loop
        else all(map(_always_polls, node.subgraphs))
        for node in graph.nodes
    )


def _lower(graph: Graph, equal: Sequence[tuple[InputAxis, InputAxis]] = ()) -> Program:
    from autograph.runtime.lower import lower

    with compiling, stack.room():
        return lower(graph, equal=equal)


def _interpret(graph: Graph, locks: cells.Locks, *arrays: np.ndarray) -> Sequence[np.ndarray]:
    try:
        with locks:
            return interpret(graph, arrays)
    except KeyboardInterrupt:
        locks.abandon()
        raise
