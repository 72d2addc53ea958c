"""Phis: storage for a value that may have come by more than one path, after a branch or at the top of a loop.

Each path assigns its *incoming value* to the phi, and the code after the join reads the phi.
"""

from __future__ import annotations

from collections.abc import Sequence

from autograph.runtime import shapes
from autograph.runtime.graph import Value
from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Array, Buffer
from autograph.runtime.loops.scalar import INDEX, Expression
from autograph.runtime.loops.statements import Swap
from autograph.runtime.lower import host
from autograph.runtime.lower.lazy_tensor import TINY, LazyTensor
from autograph.runtime.lower.lowering import Lowering, is_opaque
from autograph.runtime.lower.scopes import Lowered, Opaque

Incoming = Array | Lowered  # An incoming value: an array that nothing else reads, or else tiny or opaque.


def incoming_values(code: Lowering, slots: Sequence[Value], values: Sequence[Lowered]) -> list[Incoming]:
    """Compute one path's values for a join, so that assigning any of them cannot change another."""
    taken: set[Buffer] = set()

    def prepared(slot: Value, x: Lowered) -> Incoming:
        if is_opaque(slot) or isinstance(x, Opaque):
            return x
        tiny = shapes.is_static(slot.shape) and (shapes.size(slot.shape) or 0) <= TINY
        return code.settled(x) if tiny else code.movable(x, taken)

    return list(map(prepared, slots, values))


class RegisterPhi:
    """The phi of a tiny tensor: a register for each element."""

    def __init__(self, code: Lowering, slot: Value) -> None:
        self.code, self.slot = code, slot
        self.registers = [code.register(slot.dtype) for _ in range(shapes.size(slot.shape) or 0)]

    def read(self) -> Lowered:
        shape = tuple(map(scalar.constant, self.slot.shape or ()))
        return LazyTensor.listing(shape, [self.code.let(register) for register in self.registers], self.slot.dtype)


class BufferPhi:
    """The phi of a larger tensor: a buffer that is swapped with the incoming one, and registers for its sizes."""

    def __init__(self, code: Lowering, buffer: Buffer, fixed: Sequence[Expression | None]) -> None:
        self.code, self.buffer = code, buffer
        self.fixed = fixed  # For each axis, its size if that is the same by every path.
        self.registers = {axis: code.register(INDEX) for axis, size in enumerate(fixed) if size is None}

    def read(self) -> Lowered:
        sizes = [self.code.let(self.registers[axis], "size") if x is None else x for axis, x in enumerate(self.fixed)]
        return LazyTensor.view(self.buffer.shaped(sizes))


class HostPhi(Opaque):
    """The phi of a value that stays on the Python side."""

    def read(self) -> Lowered:
        return self


Phi = RegisterPhi | BufferPhi | HostPhi


def unbuffered_phi(code: Lowering, slot: Value) -> Phi:
    """The phi for a value that is tiny or opaque."""
    code.uses_objects |= is_opaque(slot)
    return HostPhi() if is_opaque(slot) else RegisterPhi(code, slot)


def assign_phis(code: Lowering, phis: Sequence[Phi], values: Sequence[Incoming]) -> None:
    """Assign the values that reach a join. This is a parallel copy, since one phi may feed another."""
    objects: dict[HostPhi, Lowered] = {}
    sources: dict[Buffer, Buffer] = {}
    for phi, incoming in zip(phis, values, strict=True):
        match phi, incoming:
            case (HostPhi() as place, LazyTensor() | Opaque() as value):
                objects[place] = value
            case (RegisterPhi(registers=registers), LazyTensor() as tiny):
                for register, element in zip(registers, tiny.elements()):
                    code.store(register, element)
            case (BufferPhi() as buffered, Array() as array):
                sources[buffered.buffer] = array.buffer
                for axis, register in buffered.registers.items():
                    code.store(register, array.shape[axis])
    host.assign(code, list(objects), list(objects.values()))
    while sources:
        target, source = sources.popitem()
        if target is not source:
            code.emit(Swap(target, source))
            sources = {other: source if where is target else where for other, where in sources.items()}
