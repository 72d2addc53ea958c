"""One pass (an epoch) over a pipeline, made by Python, by a loop in a graph, or by each in turn."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from autograph.api.generators import streams
from autograph.data.buffers import ListBuffer
from autograph.data.executors import CellExecutor, Executor
from autograph.data.functions import TracedFunction
from autograph.data.host_sources import Generated, Lookahead, Resumed, generators_in, handle
from autograph.data.numbers import HUGE, Flag, Leaf, tensor
from autograph.data.parts import Part
from autograph.data.ranges import Range
from autograph.data.registers import NUMBER
from autograph.data.stage import Map, Stage
from autograph.data.state_pool import PooledState
from autograph.data.structure import Structure
from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.graph import Node, Type
from autograph.tracing import context
from autograph.tracing.dispatch import apply, from_array
from autograph.tracing.errors import UnstageableError, explain
from autograph.tracing.staging.cursors import Cursor
from autograph.tracing.tensor import Tensor

_LARGEST_CELL = 2**24  # Elements. A buffer that may need more stays a Python list, which grows as it fills.


class Pass:
    """A pass in progress: a stage, with its state in an executor."""

    def __init__(self, stage: Stage, executor: Executor) -> None:
        self.stage, self.executor, self._state = stage, executor, stage.allocate(executor)

    @classmethod
    def begun(cls, stage: Stage) -> Pass:
        """A new pass, before its first item."""
        begun = cls(stage, Executor())
        stage.open(begun.executor, begun._state)
        return begun

    def poll(self) -> Flag:
        """Whether there is another item."""
        return self.stage.poll(self.executor, self._state)

    def next(self) -> list[Leaf]:
        """The item that `poll` promised."""
        return self.stage.next(self.executor, self._state)

    def __iter__(self) -> Iterator[list[Leaf]]:
        while self.poll():
            yield self.next()


def without_gradients(item: Sequence[Leaf]) -> list[Tensor]:
    """An item's tensors. As in TensorFlow, no gradient flows back through a pipeline."""
    cuts = context.is_tracing() or context.state.tapes
    tensors = map(tensor, item)
    return [apply(ops.stop_gradient, x) if cuts and x.dtype in dtypes.INEXACT else x for x in tensors]


class PassCursor(Cursor):
    """A new pass, whose registers are the state of a loop in the graph."""

    def __init__(self, stage: Stage, structure: Structure) -> None:
        self._stage, self._structure = stage, structure

    def start(self) -> Any:
        self._pass = Pass.begun(self._stage)
        return tuple(self._pass.executor.save())

    def poll(self, state: Any) -> tuple[Any, Any]:
        self._pass.executor.restore(state)
        return tensor(self._pass.poll()), tuple(self._pass.executor.save())

    def next(self, state: Any) -> tuple[Any, Any]:
        self._pass.executor.restore(state)
        return self._structure.pack(without_gradients(self._pass.next())), tuple(self._pass.executor.save())


@dataclasses.dataclass(frozen=True, eq=False)
class SharedPass(Part):
    """A pass that Python began, in a form that graphs can advance too.

    Its state moves to cells if it has a fixed size, and otherwise stays in Python, behind host calls.
    """

    stage: Stage
    pooled: PooledState | None
    register_count: int

    @classmethod
    def of(cls, begun: Pass) -> SharedPass:
        """Take over a pass. It must not be used again."""
        arrays = _state_as_arrays(begun.executor)
        if arrays is None:
            source = from_array(handle(Lookahead(begun), generators_in(begun.stage)))
            return cls(Resumed(tuple(begun.stage.types()), source), None, 0)
        pooled = PooledState.new([Type(dtypes.FROM_NUMPY[array.dtype], array.shape) for array in arrays])
        for cell, array in zip(pooled.cells, arrays):
            cell.write(array)
        return cls(begun.stage, pooled, len(begun.executor.registers))

    def resume(self) -> Pass:
        """The pass, for Python or for the graph that is being traced."""
        cells = [] if self.pooled is None else self.pooled.cells
        return Pass(self.stage, CellExecutor(cells[: self.register_count], cells[self.register_count :]))


def _state_as_arrays(executor: Executor) -> list[np.ndarray] | None:
    if not all(_has_fixed_size(register.type) for register in executor.registers):
        return None
    arrays = [value._array for value in executor.save()]
    for buffer in executor.buffers:
        assert isinstance(buffer, ListBuffer)
        if buffer.capacity is None or not all(map(_has_fixed_size, buffer.types)):
            return None
        capacity = 1 << (buffer.capacity() - 1).bit_length()  # Rounded up, so that more pipelines share a layout.
        if any(capacity * (shapes.size(kind.shape) or 1) > _LARGEST_CELL for kind in buffer.types):
            return None
        tables = [np.zeros([capacity, *[n or 0 for n in shape or ()]], dtype.dtype) for dtype, shape in buffer.types]
        for table, rows in zip(tables, buffer.stack()):
            table[: len(buffer.items)] = rows._array
        arrays += tables
    return arrays


def _has_fixed_size(kind: Type) -> bool:
    return shapes.is_static(kind.shape) and kind.dtype is not dtypes.string


def cached(stage: Stage) -> Stage:
    """A stage that gives the items of one pass every time."""
    length = stage.length()
    if stage.is_repeatable() or (type(length) is int and length >= HUGE):
        return stage
    return _cached_in_graph(stage) if context.is_tracing() else _cached_in_python(stage)


def _cached_in_python(stage: Stage) -> Stage:
    complete: list[list[list[Leaf]]] = []

    def items() -> Iterator[list[Leaf]]:
        seen = []
        for item in complete[0] if complete else Pass.begun(stage):
            seen.append(item)
            yield item
        complete[:] = complete or [seen]

    return Generated.of(items, stage.types(), count=stage.length())


def _cached_in_graph(stage: Stage) -> Stage:
    """The graph makes the whole pass here and now, which is sooner and further than Python might go."""
    assert context.state.graph is not None
    nodes, start = context.state.graph.nodes, len(context.state.graph.nodes)
    begun = Pass.begun(stage)
    executor = begun.executor
    items, count = executor.buffer(stage.types()), executor.number()

    def keep() -> Flag:
        items.put(count.value, begun.next())
        count.value += 1
        return True

    executor.loop(True, lambda: executor.when(begun.poll(), keep))
    if any(_has_visible_effect(inner) for node in nodes[start:] for inner in node.walk()):
        raise UnstageableError(
            explain(
                "This function caches a dataset that calls Python, prints or changes a Variable.",
                "A graph fills the cache all at once, but those effects belong to the items as they are taken.",
                "build the dataset outside the function.",
            )
        )
    return Map(Range(count.value), TracedFunction.of(lambda position: items.get(*position), [NUMBER]))


def _has_visible_effect(node: Node) -> bool:
    """Whether users could tell when a node ran. Counting a shuffle's passes and unseeded draws do not show."""
    owner = node.attrs["cell"].owner() if node.op.has_effects and "cell" in node.attrs else None
    return node.op is ops.callback or not (owner is None or owner is streams.unseeded.state)
