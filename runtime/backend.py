"""The interface of a back end. There are three: `interpreter`, `cpu.backend` and `cuda.backend`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from autograph.runtime.graph import Graph, Node

if TYPE_CHECKING:
    from autograph.runtime.loops.statements import Block, Program

Run = Callable[..., Sequence[Any]]  # From the arrays of a graph's inputs to those of its outputs.
Pass = Callable[["Program"], "Block"]  # It gives the program's new body.


class Backend:
    """Turns an optimised graph into something that runs."""

    passes: Sequence[Pass] = ()
    """What `lower` runs on its loop program, in order."""

    def compile(self, graph: Graph) -> Run:
        """The graph as a function of arrays."""
        raise NotImplementedError

    def text(self, graph: Graph, stage: str) -> str:
        """What the graph has become at one of this back end's stages, for people to read."""
        raise NotImplementedError

    # What lowering asks.

    sees_host_memory = True
    """Whether running code can see a flag that another thread sets."""

    has_float16_products = False
    """Whether a Dot can load float16, and sum in float32."""

    joins_lazily = False
    """Whether it is cheaper to choose each element of a join from its part than to copy the parts together."""

    def prefers_host_call(self, node: Node) -> bool:
        """Whether it has a routine for the node that beats the op's loop form."""
        return False
