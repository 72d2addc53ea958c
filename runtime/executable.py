"""A graph made ready to run: optimised, and handed to a back end."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence

import numpy as np

from runtime import cells
from runtime.graph import Graph
from runtime.interpreter import interpret

BACKENDS = ("cpu", "interpreter")


def chosen_backend() -> str:
    name = os.environ.get("AUTOGRAPH_BACKEND") or BACKENDS[0]
    if name not in BACKENDS:
        raise ValueError(f"AUTOGRAPH_BACKEND is {name!r}. Set it to one of: {', '.join(BACKENDS)}.")
    return name


class Executable:
    """`run(*arrays)` gives a graph's outputs. The caller has checked the arrays against the types of its inputs."""

    run: Callable[..., Sequence[np.ndarray]]

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.backend = chosen_backend()
        written = graph.cells(written=True)

        def run(*arrays: np.ndarray) -> Sequence[np.ndarray]:
            with cells.locked(written):
                return interpret(graph, arrays)

        self.run = run
