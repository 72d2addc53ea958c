"""Executors, which give a pipeline's stages registers, buffers, branches and loops, in Python or in a graph.

Stages are plain imperative code over an executor. In a graph, its branches and loops carry all its registers, and the
optimiser drops those that they leave alone. So nothing has to be found by snapshots, or by tracing a body twice, as in
`staging`, whose branch and loop take five to seven times as long to trace a pipeline with nested loops.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from autograph.data.buffers import Buffer, CellBuffer, ListBuffer, RowsBuffer, RowsPlace
from autograph.data.numbers import Flag, Leaf, Number, tensor
from autograph.data.registers import FLAG, NUMBER, CellRegister, Register, blank, plain
from autograph.data.state_pool import PooledState
from autograph.runtime.cells import Cell
from autograph.runtime.graph import Graph, Type
from autograph.tracing import regions
from autograph.tracing.context import is_tracing, recording
from autograph.tracing.tensor import Tensor


class Counter(NamedTuple):
    """The count of a seeded shuffle's passes, which all iterators over it share, and the key of the present pass."""

    pooled: PooledState
    seed: Number
    key: Register


class Executor:
    """The registers and buffers of one pass over a pipeline, and the control flow that carries them."""

    def __init__(self) -> None:
        self.registers: list[Register] = []
        self.buffers: list[Buffer] = []
        self.counters: list[Counter] = []

    def register(self, kind: Type) -> Register:
        """A new register. Whatever it is given must fit its type."""
        self.registers.append(Register(kind, 0 if kind == NUMBER else False if kind == FLAG else blank(kind)))
        return self.registers[-1]

    def number(self) -> Register:
        """A new register that holds 0."""
        return self.register(NUMBER)

    def flag(self) -> Register:
        """A new register that holds False."""
        return self.register(FLAG)

    def buffer(self, types: Sequence[Type], ragged: bool = True) -> Buffer:
        """A new list of items. Unless it is `ragged`, they must all have one shape."""
        start = len(self.registers)
        self.buffers.append(RowsBuffer(types, self.register, ragged) if is_tracing() else ListBuffer(types))
        self.buffers[-1].place = start, tuple(types)
        return self.buffers[-1]

    @contextlib.contextmanager
    def scratch(self) -> Iterator[None]:
        """Forget the registers and buffers that are made inside the block."""
        registers, buffers = len(self.registers), len(self.buffers)
        try:
            yield
        finally:
            del self.registers[registers:], self.buffers[buffers:]

    def save(self) -> list[Tensor]:
        """The registers' values, as tensors."""
        return [tensor(register.value) for register in self.registers]

    def restore(self, values: Sequence[Leaf]) -> None:
        """Fill the registers."""
        for register, value in zip(self.registers, values, strict=True):
            register.value = value

    def resume_from(self, values: Sequence[Tensor], places: Sequence[RowsPlace]) -> None:
        """Continue in Python from the values that a graph's executor saved, whose buffers were at `places`."""
        rest = list(values)
        for buffer, (start, types) in reversed(list(zip(self.buffers, places, strict=True))):
            assert isinstance(buffer, ListBuffer)
            holder = Executor()
            rows = RowsBuffer(types, holder.register, ragged=True)
            span = slice(start, start + len(holder.registers))
            holder.restore(rest[span])
            buffer.items, rest[span] = rows.items(), []
        self.restore([plain(value) for value in rest])

    def branch(self, test: Flag, then: Callable[[], list[Leaf]], otherwise: Callable[[], list[Leaf]]) -> list[Leaf]:
        """`then() if test else otherwise()`."""
        if type(test) is bool:
            return then() if test else otherwise()
        before = [register.value for register in self.registers]
        sides: list[tuple[Graph, list[Leaf]]] = []
        for side in (then, otherwise):
            with recording(graph := regions.subgraph()):
                results = side()
            sides.append((graph, [*[register.value for register in self.registers], *results]))
            self.restore(before)
        (first, values), (second, others) = sides
        differing = [slot for slot, pair in enumerate(zip(values, others)) if pair[0] is not pair[1]]
        a, b = ([tensor(results[slot]) for slot in differing] for results in (values, others))
        for slot, joined in zip(differing, regions.add_if(test, first, a, second, b)):
            values[slot] = joined
        self.restore(values[: len(before)])
        return values[len(before) :]

    def when(self, test: Flag, body: Callable[[], Flag | None]) -> Flag:
        """`test and body()`. A body that returns nothing counts as false."""
        if type(test) is bool:
            return test and _or_false(body())
        return self.branch(test, lambda: [_or_false(body())], lambda: [False])[0]

    def loop(self, go: Flag, body: Callable[[], Flag]) -> None:
        """`while go: go = body()`."""
        if go is False or not is_tracing():
            while go:
                go = body()
            return
        before = [register.value for register in self.registers]
        with recording(graph := regions.subgraph()):
            variables = [regions.placeholder(*register.type) for register in self.registers]
            self.restore(variables)
            again, results = tensor(body()), self.save()
        finals = regions.add_while(tensor(go), [tensor(value) for value in before], graph, again, results)
        kept = [result is variable for result, variable in zip(results, variables)]
        self.restore([old if is_kept else new for is_kept, old, new in zip(kept, before, finals)])


def _or_false(flag: Flag | None) -> Flag:
    return False if flag is None else flag


class CellExecutor(Executor):
    """An executor whose state is in cells, so that Python and any number of graphs can take turns to advance it.

    Only the registers and buffers that are made first are cells: scratch ones are ordinary.
    """

    def __init__(self, registers: Sequence[Cell], buffers: Sequence[Cell]) -> None:
        super().__init__()
        self._for_registers, self._for_buffers = list(registers), list(buffers)

    def register(self, kind: Type) -> Register:
        return CellRegister(self._for_registers.pop(0)) if self._for_registers else super().register(kind)

    def buffer(self, types: Sequence[Type], ragged: bool = True) -> Buffer:
        if not self._for_buffers:
            return super().buffer(types, ragged)
        return CellBuffer([self._for_buffers.pop(0) for _ in types])
