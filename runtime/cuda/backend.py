"""CUDA as a back end: its passes, and the way from a graph to kernels on a GPU."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from autograph.runtime import stack
from autograph.runtime.backend import Backend, Run
from autograph.runtime.cuda import patterns, routines
from autograph.runtime.cuda.plan import plan_of
from autograph.runtime.cuda.running import Loaded
from autograph.runtime.graph import Graph, Node
from autograph.runtime.locks import compiling
from autograph.runtime.lower import lower
from autograph.runtime.lower.passes import collapse, dce, fuse, in_place, interchange, privatise, recurrences

if TYPE_CHECKING:
    from autograph.runtime.cuda.gpu import Gpu


class CudaBackend(Backend):
    """Compiles through CUDA C. Only `compile` needs a GPU or any CUDA software. Its one stage is "cuda"."""

    passes = (
        dce.run,
        functools.partial(fuse.run, by_batch=False),
        recurrences.run,
        dce.run,
        privatise.run,
        in_place.run,
        collapse.run,  # Those before it rely on each index staying within its axis.
        interchange.run,
        patterns.parallelise_scatters,
    )
    sees_host_memory = False
    has_float16_products = True
    joins_lazily = True

    def __init__(self, gpu: Gpu | None = None) -> None:
        self.gpu = gpu

    def compile(self, graph: Graph) -> Run:
        assert self.gpu is not None
        with compiling, stack.room():
            return Loaded(self.gpu, plan_of(lower(graph, self)))

    def text(self, graph: Graph, stage: str) -> str:
        with compiling, stack.room():
            return plan_of(lower(graph, self)).source

    def prefers_host_call(self, node: Node) -> bool:
        return routines.is_better(node)
