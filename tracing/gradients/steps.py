"""Steps: the ops that ran on watched tensors, and the paths between them. A backward pass works from these."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from autograph.runtime import ops
from autograph.runtime.cells import Cell
from autograph.runtime.dtypes import DType
from autograph.runtime.errors import Location
from autograph.runtime.graph import Graph, Node, Value
from autograph.runtime.shapes import Shape
from autograph.tracing.dispatch import apply
from autograph.tracing.tensor import EagerTensor, GraphTensor, Tensor, TensorLike

Key = Hashable  # What has a gradient: an eager tensor's id, a graph's Value, or a Variable's Cell.


class Stored(TensorLike):
    """A Variable as a graph knows it. Its gradient is the sum of those of its reads."""

    def __init__(self, cell: Cell) -> None:
        self._cell = cell

    @property
    def dtype(self) -> DType:
        return self._cell.dtype

    @property
    def _shape(self) -> Shape:
        return self._cell.shape

    def _as_tensor(self) -> Tensor:
        return apply(ops.read_variable, cell=self._cell)


def key_of(x: Any) -> Key:
    """The key under which a tensor's or a Variable's gradient is kept."""
    if isinstance(x, EagerTensor):
        return id(x)
    return x._value if isinstance(x, GraphTensor) else x._cell


def owner_of(key: Key) -> TensorLike:
    """The tensor or Variable that has this key in a graph."""
    assert isinstance(key, (Value, Cell))
    return GraphTensor(key) if isinstance(key, Value) else Stored(key)


def is_inexact(x: TensorLike | Value | Cell) -> bool:
    dtype = x.dtype
    return dtype.is_floating or dtype.is_complex


class Rule(NamedTuple):
    """`function(step, *upstreams)` gives a gradient, or None, for each input. An upstream that is absent is None."""

    function: Callable[..., Sequence[Any]]
    linear: bool = False  # It only moves and adds elements, so zeros give zeros whatever the forward values were.
    # `forward(step, *tangents)` gives the results' tangents. If it is None or gives None, `function` is transposed.
    forward: Callable[..., Sequence[Tensor] | None] | None = None


class Region(NamedTuple):
    """One subgraph of an If or a While, with its steps."""

    graph: Graph
    steps: list[Step]
    exits: list[Key | None]  # For each result of the If or While, the key of what this graph gives, if it is watched.


class Inside(NamedTuple):
    """What is known of the graph of a compiled call."""

    paths: Paths
    results: Sequence[Value]
    lists: Collection[Key]  # The values whose gradients have `uses`.


@dataclasses.dataclass(slots=True, eq=False)
class Step:
    """One op that ran, or that will run."""

    op: ops.Primitive
    inputs: Sequence[Any]
    attrs: dict[str, Any]
    outputs: Sequence[Tensor]
    rule: Rule | None  # None for an If or a While.
    keys: Sequence[Key | None] = ()  # For each input, its key if it was watched.
    location: Location | None = None
    node: Node | None = None
    regions: Sequence[Region] = ()
    inside: Inside | None = None
    is_recorded: Any = True  # Whether the tape recorded it: a bool scalar, if that depends on the run.
    is_copy: bool = False  # As for a node.
    upstream_uses: Sequence[Tensor | None] = ()  # For each output, its gradient's `uses` in the running backward pass.
    wanted: Sequence[bool] = ()  # For each input, whether the running backward pass needs its gradient.

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    @property
    def is_move(self) -> bool:
        """Whether it stands for no op of the user's, and only moves elements."""
        return (self.is_copy or self.op is ops.ensure_shape) and self.rule is not None and self.rule.linear

    def edges(self, deep: bool = True) -> Iterator[tuple[Key | None, Key]]:
        """Each way that a change can pass from one tensor to another. Unless `deep`, inner steps are left out."""
        if not self.regions:
            results = [key_of(output) for output in self.outputs if is_inexact(output)]
            yield from ((key, result) for key in self.keys for result in results)
            return
        yield from self.inner_edges(deep)
        if self.op is ops.loop:
            state = self.regions[0].graph.inputs
            yield from zip(self.keys[1:], state)
            yield from zip(state, map(key_of, self.outputs))

    def inner_edges(self, deep: bool = True) -> Iterator[tuple[Key | None, Key]]:
        for graph, steps, exits in self.regions:
            for step in steps if deep else ():
                yield from step.edges()
            yield from zip(exits, graph.inputs if self.op is ops.loop else map(key_of, self.outputs))


class Paths:
    """Which tensors depend on which. A loop is a cycle here, so nesting needs no fixed points."""

    def __init__(self, steps: Iterable[Step], deep: bool = True) -> None:
        self._after: dict[Key, list[Key]] = collections.defaultdict(list)
        self._before: dict[Key, list[Key]] = collections.defaultdict(list)
        for step in steps:
            for start, end in step.edges(deep):
                if start is not None:
                    self._after[start].append(end)
                    self._before[end].append(start)

    def after(self, sources: Iterable[Key]) -> set[Key]:
        return _reachable(sources, self._after)

    def before(self, targets: Iterable[Key]) -> set[Key]:
        return _reachable(targets, self._before)

    def just_after(self, key: Key) -> set[Key]:
        return set(self._after.get(key, ()))

    def just_before(self, key: Key) -> set[Key]:
        return set(self._before.get(key, ()))


def _reachable(starts: Iterable[Key], neighbours: dict[Key, list[Key]]) -> set[Key]:
    found = set(starts)
    pending = list(found)
    while pending:
        for key in neighbours.get(pending.pop(), ()):
            if key not in found:
                found.add(key)
                pending.append(key)
    return found
