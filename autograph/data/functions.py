"""The functions that Map applies to each item: a look-up in tensors, or a traced Python function."""

from __future__ import annotations

import dataclasses
import functools
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar

import numpy as np

from autograph.data.executors import Executor
from autograph.data.numbers import Leaf, tensor
from autograph.data.parts import Part
from autograph.runtime import ops
from autograph.runtime.executable import Executable
from autograph.runtime.graph import Graph, Type, Value
from autograph.runtime.pickling import pickled_as
from autograph.tracing import arrays, context, regions
from autograph.tracing.dispatch import apply
from autograph.tracing.gradients import surgery
from autograph.tracing.tensor import EagerTensor, Tensor

_COMPARED_BY_VALUE = 64  # Elements. Larger constants are compared by identity.


class ItemFunction(Part):
    """A function from the leaves of one item to those of another."""

    def __call__(self, item: Sequence[Leaf]) -> list[Leaf]:
        raise NotImplementedError

    def result_types(self, types: Sequence[Type]) -> list[Type]:
        """The types of the function's results, for an item of these types."""
        raise NotImplementedError

    def batched(self, types: Sequence[Type]) -> ItemFunction:
        """The function that does this to each row of a batch of these types."""
        raise NotImplementedError


@pickled_as("Lookup")
@dataclasses.dataclass(frozen=True, eq=False)
class Lookup(ItemFunction):
    """Result `i` is the rows of `rows[i]` at leaf `keys[i]`, or that leaf itself if there is no table.

    It lets the stages before it shuffle and batch positions, so that each element is moved once.
    """

    rows: tuple[Tensor | None, ...]
    keys: tuple[int, ...]
    tables: ClassVar = ("rows",)

    def __call__(self, item: Sequence[Leaf]) -> list[Leaf]:
        pairs = zip(self.rows, [item[key] for key in self.keys])
        return [leaf if table is None else _rows(table, leaf) for table, leaf in pairs]

    def result_types(self, types: Sequence[Type]) -> list[Type]:
        return [
            types[key]
            if table is None
            else ops.gather.infer(Value(table.dtype, table._shape), Value(*types[key]), axis=0)
            for table, key in zip(self.rows, self.keys)
        ]

    def batched(self, types: Sequence[Type]) -> Lookup:
        return self


def _rows(table: Tensor, positions: Leaf) -> Tensor:
    if context.is_tracing():
        return apply(ops.gather, table, tensor(positions), axis=0)
    # The positions were counted from the table's length, so Gather's checks would only double the cost.
    return EagerTensor(np.asarray(table._array)[positions if type(positions) is int else np.asarray(positions), ...])


@pickled_as("Recipe")
class ClosedGraph:
    """A graph without captures. Equal graphs share one, so that building a pipeline again compiles nothing again."""

    _known: ClassVar[weakref.WeakValueDictionary[Hashable, ClosedGraph]] = weakref.WeakValueDictionary()

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.is_pure = all(node.is_pure() for node in graph.nodes)

    @classmethod
    def of(cls, graph: Graph) -> ClosedGraph:
        """Intern a graph: give the ClosedGraph of an equal one, if there is one."""
        return cls._known.setdefault(_fingerprint(graph, {}), cls(graph))

    @functools.cached_property
    def executable(self) -> Executable:
        """The graph, compiled for eager iteration."""
        return Executable(self.graph)

    def __getstate__(self) -> dict[str, Any]:
        return {"graph": self.graph, "is_pure": self.is_pure}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.graph, self.is_pure = state["graph"], state["is_pure"]  # A pickle of 0.1.0 may have `executable` too.


def _fingerprint(graph: Graph, names: dict[Value, int]) -> Hashable:
    def named(values: Sequence[Value]) -> Hashable:
        return tuple((names.setdefault(value, len(names)), value.type) for value in values)

    def attribute(value: Any) -> Hashable:
        if isinstance(value, Graph):
            return _fingerprint(value, names)
        if isinstance(value, np.ndarray) and value.size <= _COMPARED_BY_VALUE:
            return tuple(value.flat) if value.dtype.hasobject else value.tobytes()
        return value if isinstance(value, Hashable) else id(value)

    return named(graph.inputs), *[
        (node.op, node.location, named(node.inputs + node.outputs), *node.attrs, *map(attribute, node.attrs.values()))
        for node in graph.nodes
    ], named(graph.outputs)  # fmt: skip


@pickled_as("Traced")
@dataclasses.dataclass(frozen=True, eq=False)
class TracedFunction(ItemFunction):
    """A Python function, traced once. `captures` are the tensors of an outer trace that it uses."""

    closed: ClosedGraph
    captures: tuple[Tensor, ...]

    @classmethod
    def of(cls, function: Callable[[list[Tensor]], Sequence[Leaf]], types: Sequence[Type]) -> TracedFunction:
        """Trace a function of leaves, inside the current trace if there is one."""
        if context.is_tracing():
            graph = regions.subgraph()
            inside = context.recording(graph)
        else:
            trace = context.Trace()
            graph, inside = trace.graph, context.running(trace)
        with inside:
            results = function([regions.placeholder(*kind) for kind in types])
            regions.set_outputs(graph, [tensor(leaf) for leaf in results])
        captures = tuple(surgery.close(graph))
        return cls(ClosedGraph.of(graph), captures)

    def __call__(self, item: Sequence[Leaf]) -> list[Leaf]:
        operands = [*map(tensor, item), *self.captures]
        if context.is_tracing():
            return apply(ops.call, *operands, body=self.closed.graph)
        return [EagerTensor(array) for array in self.closed.executable.run(*[x._array for x in operands])]

    def __setstate__(self, state: dict[str, Any]) -> None:
        # In the pickles of 0.1.0, `closed` is called `recipe`.
        vars(self).update(closed=state.get("closed") or state["recipe"], captures=state["captures"])

    def is_repeatable(self) -> bool:
        return self.closed.is_pure

    def result_types(self, types: Sequence[Type]) -> list[Type]:
        return [value.type for value in self.closed.graph.outputs]

    def batched(self, types: Sequence[Type]) -> TracedFunction:
        def each_row(batch: list[Tensor]) -> list[Tensor]:
            executor, length = Executor(), arrays.dimension(batch[0], 0)
            row, results = executor.number(), executor.buffer(self.result_types(types), ragged=False)

            def step() -> Any:
                results.put(row.value, self([apply(ops.gather, column, row.value, axis=0) for column in batch]))
                row.value += 1
                return row.value < length

            executor.loop(True, step)
            rows = (batch[0]._shape or ())[:1]
            return [arrays.ensure_shape(x, x._shape and rows + x._shape[1:]) for x in results.stack()]

        return TracedFunction.of(each_row, types)
