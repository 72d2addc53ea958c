"""Where a value is kept when it may have come by more than one path: after a branch, or at the top of a loop."""

from __future__ import annotations

from collections.abc import Sequence

from autograph.runtime import shapes
from autograph.runtime.graph import Value
from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Array, Buffer
from autograph.runtime.loops.scalar import INDEX, Expression
from autograph.runtime.loops.statements import Swap
from autograph.runtime.lower import host
from autograph.runtime.lower.formula import TINY, Formula
from autograph.runtime.lower.lowering import Lowering, is_opaque
from autograph.runtime.lower.scopes import Lowered, Opaque

Parcel = Array | Lowered  # A value that is ready to cross: an array that nothing else reads, or else tiny or opaque.


def parcels(code: Lowering, slots: Sequence[Value], values: Sequence[Lowered]) -> list[Parcel]:
    taken: set[Buffer] = set()

    def parcel(slot: Value, x: Lowered) -> Parcel:
        if is_opaque(slot) or isinstance(x, Opaque):
            return x
        tiny = shapes.is_static(slot.shape) and (shapes.size(slot.shape) or 0) <= TINY
        return code.settled(x) if tiny else code.movable(x, taken)

    return list(map(parcel, slots, values))


class InRegisters:
    def __init__(self, code: Lowering, slot: Value) -> None:
        self.code, self.slot = code, slot
        self.registers = [code.register(slot.dtype) for _ in range(shapes.size(slot.shape) or 0)]

    def read(self) -> Lowered:
        shape = tuple(map(scalar.constant, self.slot.shape or ()))
        return Formula.listing(shape, [self.code.let(register) for register in self.registers], self.slot.dtype)


class InBuffer:
    def __init__(self, code: Lowering, buffer: Buffer, fixed: Sequence[Expression | None]) -> None:
        self.code, self.buffer = code, buffer
        self.fixed = fixed  # For each axis, its size if that is the same by every path.
        self.registers = {axis: code.register(INDEX) for axis, size in enumerate(fixed) if size is None}

    def read(self) -> Lowered:
        sizes = [self.code.let(self.registers[axis], "size") if x is None else x for axis, x in enumerate(self.fixed)]
        return Formula.view(self.buffer.shaped(sizes))


class OnHost(Opaque):
    def read(self) -> Lowered:
        return self


Meeting = InRegisters | InBuffer | OnHost


def unbuffered(code: Lowering, slot: Value) -> Meeting:
    """The place for a value whose parcels are not arrays."""
    code.uses_objects |= is_opaque(slot)
    return OnHost() if is_opaque(slot) else InRegisters(code, slot)


def deliver(code: Lowering, meetings: Sequence[Meeting], arriving: Sequence[Parcel]) -> None:
    """Put each parcel in its meeting place, all at once: one's place may be where another now is."""
    objects: dict[OnHost, Lowered] = {}
    sources: dict[Buffer, Buffer] = {}
    for meeting, parcel in zip(meetings, arriving, strict=True):
        match meeting, parcel:
            case (OnHost() as place, Formula() | Opaque() as value):
                objects[place] = value
            case (InRegisters(registers=registers), Formula() as tiny):
                for register, element in zip(registers, tiny.elements()):
                    code.store(register, element)
            case (InBuffer() as buffered, Array() as array):
                sources[buffered.buffer] = array.buffer
                for axis, register in buffered.registers.items():
                    code.store(register, array.shape[axis])
    host.assign(code, list(objects), list(objects.values()))
    while sources:
        target, source = sources.popitem()
        if target is not source:
            code.emit(Swap(target, source))
            sources = {other: source if where is target else where for other, where in sources.items()}
