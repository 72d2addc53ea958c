"""A traced graph, and the three ways to call it: at once, under a tape, or from another trace."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autograph.runtime import ops
from autograph.runtime.executable import Executable
from autograph.runtime.graph import Graph
from autograph.tracing.context import state
from autograph.tracing.dispatch import apply
from autograph.tracing.tensor import EagerTensor, Tensor
from autograph.tracing.weak import WeakScalar


class Program:
    """A graph that is compiled when it is first run."""

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph = graph
        self.name = name
        self.executable = Executable(graph, name)
        self._gradients: dict[Any, Any] = {}
        first = {value: at for at, value in reversed(list(enumerate([*graph.inputs, *graph.outputs])))}
        self.origins = [first[value] for value in graph.outputs]
        """For each output, where the same tensor first comes among the inputs and then the outputs."""

    def call(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """The graph's outputs for tensors that fit its inputs. What it only hands on comes back as the same object."""
        outputs = self._run(tensors)
        every = [*tensors, *outputs]
        return [own if isinstance(every[at], WeakScalar) else every[at] for at, own in zip(self.origins, outputs)]

    def _run(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        if state.graph is not None:
            return list(apply(ops.call, *tensors, body=self.graph, name=self.name))
        if state.tapes:
            from autograph.tracing.gradients.calls import call_under_tapes

            return list(call_under_tapes(self.graph, tensors, self._gradients))
        return [EagerTensor(array) for array in self.executable.run(*[tensor._array for tensor in tensors])]
