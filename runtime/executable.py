"""A graph made ready to run: optimised, and handed to a back end."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autograph.runtime import cells, interrupts, numerics, ops, partition, placement, stack
from autograph.runtime.backend import Backend, Run
from autograph.runtime.conventions import Convention
from autograph.runtime.devices import CPU, Device, placement_active
from autograph.runtime.graph import Graph
from autograph.runtime.interpreter import Interpreter
from autograph.runtime.locks import compiling
from autograph.runtime.optimize import optimize
from autograph.runtime.shapes import Shape

if TYPE_CHECKING:
    from autograph.runtime.loops.statements import HostCall

BACKENDS = ("cpu", "interpreter", "cuda")
_OWNERS = {"optimized": "interpreter", "loops": "cpu", "llvm": "cpu", "asm": "cpu", "cuda": "cuda"}  # Of the stages.
STAGES = ("graph", *_OWNERS)


def chosen_backend() -> str:
    name = os.environ.get("AUTOGRAPH_BACKEND") or BACKENDS[0]
    if name not in BACKENDS:
        raise ValueError(f"AUTOGRAPH_BACKEND is {name!r}. Set it to one of: {', '.join(BACKENDS)}.")
    return name


def _load_backend(name: str) -> Backend:
    """A compiler is imported on first use, which keeps it out of `import autograph`."""
    if name == "cpu":
        from autograph.runtime.cpu.backend import CpuBackend

        return CpuBackend()
    if name == "cuda":
        from autograph.runtime.cuda.backend import CudaBackend

        return CudaBackend()
    return Interpreter()


class Executable:
    """A graph, and what back ends have made of it.

    `run(*arrays)` gives its outputs. The caller has checked the arrays against the types of its inputs.
    """

    def __init__(self, graph: Graph, name: str = "function") -> None:
        self.graph = graph
        self.name = name
        self.backend_name = chosen_backend()
        self.compiled: dict[Device, Any] = {}  # Whatever other devices than the CPU have made of the graph.

    @functools.cached_property
    def optimized(self) -> Graph:
        return optimize(self.graph)

    @functools.cached_property
    def checked(self) -> Executable:
        """What runs in its place while numerics are checked."""
        with stack.room():
            result = Executable(numerics.checked(self.graph), self.name)
        result.checked, result.backend_name = result, self.backend_name
        return result

    def run(self, *arrays: Any) -> Sequence[Any]:
        """Run it on the device that placement chooses. Arguments and results may be DeviceArrays."""
        return placement.run_function(self, arrays) if placement_active or self.may_leave_cpu else self.on_cpu(*arrays)

    @functools.cached_property
    def on_cpu(self) -> Run:
        """What `run` comes to for NumPy arrays, unless `placement_active` or it `may_leave_cpu`."""
        with compiling:  # So that threads which come together compile it once.
            return vars(self).get("on_cpu") or vars(self).setdefault("on_cpu", self._compile(self._host_backend()))

    @property
    def by_convention(self) -> Callable[[Convention], Callable[..., Any]] | None:
        """What makes direct calls of the machine code that ran last, if that needs no Python but `deferring`."""
        run = vars(self).get("on_cpu")
        return None if self.may_leave_cpu else getattr(getattr(run, "__wrapped__", run), "by_convention", None)

    def _host_backend(self) -> Backend:
        return _load_backend("interpreter" if self.backend_name == "interpreter" else "cpu")

    def on_device(self, device: Device, backend: Backend) -> Run:
        """The function as a device's back end has compiled it, which is done once."""
        if device not in self.compiled:
            with compiling, stack.room():
                if device not in self.compiled:
                    self.compiled[device] = self.divided(device)._compile(backend)
        return self.compiled[device]

    def divided(self, home: Device) -> Executable:
        """The function for `home` to run, with host calls for the blocks that ask for other devices."""
        graph = partition.divide(self.graph, home.name, _delegate)
        return self if graph is self.graph else Executable(graph, self.name)

    def _compile(self, backend: Backend) -> Run:
        """Compile the optimised graph: now, or if ranks are unknown, for those of each call."""
        return self.deferring(self._for_any_ranks(backend))

    @functools.cached_property
    def defers_interrupts(self) -> bool:
        """Whether Ctrl-C must wait until the graph polls for it."""
        return any(node.op is ops.interrupt for node in self.graph.walk())

    def deferring(self, run: Callable[..., Any]) -> Callable[..., Any]:
        """Compiled code, wrapped so that it defers interrupts if it should."""
        if not self.defers_interrupts:
            return run
        return functools.update_wrapper(interrupts.deferring(run, _always_polls(self.graph)), run, (), ())

    def _for_any_ranks(self, backend: Backend) -> Run:
        if all(value.shape is not None for value in self.graph.inputs):
            return backend.compile(self.optimized)
        by_ranks: dict[tuple[int, ...], Run] = {}

        def run(*arrays: np.ndarray) -> Sequence[np.ndarray]:
            ranks = tuple(array.ndim for array in arrays)
            if ranks not in by_ranks:
                by_ranks[ranks] = backend.compile(optimize(self.graph, self._shapes(ranks)))
            return by_ranks[ranks](*arrays)

        return run

    def _shapes(self, ranks: Sequence[int]) -> list[Shape]:
        return [(None,) * rank if value.shape is None else value.shape for value, rank in zip(self.graph.inputs, ranks)]

    # What placement asks.

    @functools.cached_property
    def requested(self) -> Device | None:
        """The device that the function itself asks for."""
        return placement.find("GPU:0") if self.backend_name == "cuda" else placement.requested(self.graph)

    @functools.cached_property
    def variables(self) -> list[cells.Cell]:
        """The Variables that it uses."""
        return self.graph.cells()

    @functools.cached_property
    def changes_arguments(self) -> bool:
        """Whether it writes to some of the arrays that it is given."""
        return bool(ops.overwritten_by(self.graph.walk()))

    @functools.cached_property
    def calls_python(self) -> bool:
        """Whether it prints, or calls users' code."""
        return any(node.op is ops.callback for node in self.graph.walk())

    @functools.cached_property
    def may_leave_cpu(self) -> bool:
        """Whether a call belongs elsewhere, though its arguments and the scope say nothing."""
        return self.requested not in (None, CPU)

    def host_calls(self) -> list[HostCall]:
        """The ops that the machine code leaves to Python."""
        from autograph.runtime.lower import lower

        return lower(self.optimized, _load_backend("cpu")).host_calls

    def text(self, stage: str) -> str:
        """The function at one of the compiler's `STAGES`."""
        if stage not in STAGES:
            raise ValueError(f"There is no stage called {stage!r}. Ask for one of: {', '.join(STAGES)}.")
        return str(self.graph) if stage == "graph" else _load_backend(_OWNERS[stage]).text(self.optimized, stage)


def _always_polls(graph: Graph) -> bool:
    """Whether each outermost loop of a graph polls for a deferred interrupt."""
    return all(
        any(inner.op is ops.interrupt and inner.attrs["is_handled"] for inner in node.attrs["body"].nodes)
        if node.op is ops.loop
        else all(map(_always_polls, node.subgraphs))
        for node in graph.nodes
    )


def _delegate(device: str, graph: Graph) -> Run:
    return functools.partial(_call_on, device, Executable(graph))


def _call_on(device: str, executable: Executable, *arrays: Any) -> Sequence[Any]:
    return placement.find_or_fall_back(device).run_function(executable, arrays)
