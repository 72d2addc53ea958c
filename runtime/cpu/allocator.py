"""A function's slots of memory: the code that fills, exchanges and releases them."""

from __future__ import annotations

from collections.abc import Mapping

from autograph.runtime.cpu.library import memory
from autograph.runtime.cpu.llvm.builder import Function
from autograph.runtime.cpu.llvm.types import I64, POINTER
from autograph.runtime.cpu.llvm.values import Value
from autograph.runtime.cpu.statements import Statements
from autograph.runtime.errors import Location
from autograph.runtime.loops.memory import Buffer
from autograph.runtime.loops.scalar import Expression
from autograph.runtime.loops.statements import Allocate, Statement, Swap


class Allocator(Statements):
    """Emits statements for a function that has `count` slots, and room for some `spare` ones."""

    def __init__(self, function: Function, slots: Mapping[Buffer, int], count: int, spare: int = 0) -> None:
        super().__init__(function)
        self._slots, self.slot_count = dict(slots), count
        if count + spare:
            self._table = function.stack((count + spare) * memory.Slot.size, 16)
            function.clear(self._table, (count + spare) * memory.Slot.size)
        # Each slot's pointer is also kept in a local. Any store might reach the table, for all that LLVM knows.
        self._data = [function.local(POINTER, 0) for _ in range(count + spare)]

    def require_memory(self, granted: Value, size: Expression, location: Location | None) -> None:
        """Leave the function, unless that many bytes were granted."""
        raise NotImplementedError

    def statement(self, statement: Statement) -> None:
        match statement:
            case Allocate():
                self.allocate(statement)
            case Swap(first, second):
                self.swap(first, second)
            case _:
                super().statement(statement)

    def add_slot(self, buffer: Buffer) -> None:
        """Give a buffer one of the spare slots."""
        self._slots[buffer], self.slot_count = self.slot_count, self.slot_count + 1

    def slot(self, buffer: Buffer) -> Value:
        return self._table.at(self._slots[buffer.home] * memory.Slot.size)

    def pointer(self, buffer: Buffer) -> Value:
        number = self._slots.get(buffer.home)
        return self.pointers[buffer.home] if number is None else self._data[number].value

    def reload(self, buffer: Buffer) -> None:
        self._data[self._slots[buffer.home]].value = memory.Slot(self.slot(buffer)).data
        self.forget_memory()

    def allocate(self, allocation: Allocate, is_likely: bool = False) -> None:
        """`is_likely` says that the slot probably has too little room, as it has outside loops."""
        buffer = allocation.array.buffer
        if buffer.home not in self._slots:
            return
        slot, size = self.slot(buffer), allocation.array.size * buffer.dtype.size
        with self.function.if_(memory.Slot(slot).capacity < self.evaluate(size), likely=is_likely), self.scope():
            reserved = memory.reserve(slot, self.evaluate(size), self.evaluate(allocation.keep * buffer.dtype.size))
            self.require_memory(reserved, size, allocation.location)
            self.reload(buffer)

    def swap(self, first: Buffer, second: Buffer) -> None:
        places = self.slot(first), self.slot(second)
        for place, contents in zip(reversed(places), [place.load(I64.with_lanes(2)) for place in places]):
            place.store(contents)
        one, other = (self._data[self._slots[buffer.home]] for buffer in (first, second))
        one.value, other.value = other.value, one.value
        self.forget_memory()

    def release_all(self) -> None:
        if self.slot_count:
            with self.function.loop(0, self.slot_count) as number:
                memory.release(self._table.at(number * memory.Slot.size))
