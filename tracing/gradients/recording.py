"""Turning ops into steps: as they run eagerly, or by reading the nodes of a graph."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Collection, Iterable, MutableMapping, Sequence
from typing import Any

from autograph.runtime import numerics, ops
from autograph.runtime.cells import Cell
from autograph.runtime.graph import Graph, Node
from autograph.runtime.pickling import pickled_as
from autograph.tracing.context import state, user_location
from autograph.tracing.gradients.rules import rule_for
from autograph.tracing.gradients.steps import Key, Paths, Region, Step, Stored, is_inexact, key_of
from autograph.tracing.tensor import GraphTensor, Tensor, TensorLike


@pickled_as("Recording")
class Recording:
    """The steps that depend on what is watched. What they give is watched in its turn."""

    def __init__(self, watches_variables: bool, orders: int = 1, persistent: bool = False) -> None:
        self.watches_variables = watches_variables
        self.orders = orders  # How many times it adds to those that the recorded ops may be differentiated.
        self.persistent = persistent  # Then it may be asked to differentiate its own gradients, any number of times.
        self.steps: list[Step] = []
        self.watched: MutableMapping[Key, Any] = {}  # Holding a tensor keeps its id unique.
        self.hidden: set[Key] = set()  # What is watched, and has uses of which there are no steps.

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"hidden": set()} | state)  # The pickles of 0.1.0 lack it.

    def watch(self, x: Any) -> None:
        if is_inexact(x):
            self.watched[key_of(x)] = x

    def access(self, cell: Cell) -> None:
        """Note that a Variable is read."""
        if self.watches_variables and cell not in self.watched and getattr(cell.owner(), "trainable", False):
            self.watch(cell.owner())

    def variables(self) -> list[Any]:
        return [x for key, x in self.watched.items() if isinstance(key, Cell)]

    def spy(self) -> Recording:
        """A recording that watches all that this one does, for a function that a graph calls back."""
        spy = Recording(self.watches_variables, orders=0)
        spy.watched = collections.ChainMap({}, self.watched)
        return spy

    def note_hidden(self, spy: Recording, results: Sequence[Tensor], known: Collection[Key]) -> None:
        """Note what such a function's results depend on, other than the `known` that the graph accounts for."""
        for key in Paths(spy.steps).before(map(key_of, results)).difference(known):
            if isinstance(key, Cell):
                self.access(key)
            if key in self.watched:
                self.hidden.add(key)

    def record(self, op: ops.Primitive, inputs: Sequence[Any], attrs: dict[str, Any], outputs: Sequence[Tensor]) -> Any:
        if op is ops.read_variable:
            self.access(attrs["cell"])
            inputs = [Stored(attrs["cell"])]
        for x in inputs:
            if key_of(x) in self.watched:
                return self._add(Step(op, inputs, attrs, outputs, rule_for(op, attrs)))
        return None

    def add(self, step: Step) -> None:
        """Record a step that has a rule of its own. Other recordings may be given the same one."""
        if any(key_of(x) in self.watched for x in step.inputs):
            self._add(dataclasses.replace(step))

    def _add(self, step: Step) -> Step | None:
        results = [output for output in step.outputs if is_inexact(output)]
        if not results or step.op is ops.stop_gradient:
            return None
        step.keys = self._keys(step.inputs)
        if numerics.is_checking():  # Otherwise an eager op's line is not worth the time that it takes to find.
            step.location = user_location()
        if "gradient" in step.attrs:
            step.keys = [key if used else None for key, used in zip(step.keys, step.attrs["gradient"].differentiable)]
        for result in results:
            self.watched[key_of(result)] = result
        if step.rule is not None:
            self.steps.append(step)
        return step

    def _keys(self, tensors: Iterable[Any]) -> list[Key | None]:
        return [self._key(x) if key_of(x) in self.watched else None for x in tensors]

    def _key(self, x: Any) -> Key | None:
        """What is to have the gradient of this use of something that is watched."""
        return key_of(x)


def is_watched(value: Any) -> bool:
    """Whether a tape that is open outside any trace would follow an op on a value. For a Variable, it may."""
    if not isinstance(value, Tensor):
        return isinstance(value, TensorLike) and bool(state.tapes)
    return any(key_of(value) in tape.watched for tape in state.tapes if isinstance(tape, Recording))


class GraphRecording(Recording):
    """A recording that is made afterwards, from nodes. The calls among them must have been inlined."""

    position: tuple[Node | None, Graph]  # The node that is being read, or None at the end of the graph.

    def read(self, graph: Graph, start: int = 0) -> None:
        if start == 0:
            self.passed(graph)
        for node in graph.nodes[start:]:
            self.position = node, graph
            if node.op is ops.branch or node.op is ops.loop:
                self._read_regions(node)
            elif (is_recorded := self.records(node)) is not False:
                step = self.record(node.op, _tensors(node.inputs), node.attrs, _tensors(node.outputs))
                if step is not None:
                    step.location, step.is_recorded, step.is_copy = node.location, is_recorded, node.is_copy
            self.passed(node)
        self.position = None, graph

    def records(self, node: Node) -> Any:
        """Whether a node is recorded: a bool, or a bool scalar if that depends on the run."""
        return True

    def passed(self, mark: Graph | Node) -> None:
        """Called at the start of each graph, and after each node."""

    def _read_regions(self, node: Node) -> None:
        inputs, outputs = _tensors(node.inputs), _tensors(node.outputs)
        keys, is_recorded, regions = self._keys(inputs), self.records(node) is not False, self._regions(node)
        # Choosing between tensors is no op in Python, so a tape follows that even while it is not listening.
        if is_recorded or any(region.steps or any(key is not None for key in region.exits) for region in regions):
            self.steps.append(Step(node.op, inputs, node.attrs, outputs, None, keys, node.location, node, regions))
            for output in outputs:
                self.watch(output)

    def _regions(self, node: Node) -> list[Region]:
        return [self._region(node, graph) for graph in node.subgraphs]

    def _region(self, node: Node, graph: Graph) -> Region:
        outer, self.steps = self.steps, []
        for placeholder in _tensors(graph.inputs):
            self.watch(placeholder)
        self.read(graph)
        region = Region(graph, self.steps, self._keys(_tensors(graph.outputs[node.op is ops.loop :])))
        self.steps = outer
        return region


def _tensors(values: Iterable[Any]) -> list[Tensor]:
    return [GraphTensor(value) for value in values]


def open_recordings() -> list[Recording]:
    """The recordings that this thread's eager ops go to now."""
    return [tape for tape in state.tapes if isinstance(tape, Recording)]
