"""The next number of one of NumPy's bit generators.

Any of them can be asked through its C interface. The two defaults are also written out, which saves the call, and
used if the state turns out to be theirs. NumPy does not publish its layout, so that is first checked on an instance.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np

from autograph.runtime.cpu.llvm.types import F64, I32, I64, POINTER, U32, U64, Type
from autograph.runtime.cpu.llvm.values import Field, Record, Value

U128 = Type("u", 128)
PCG_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_TWISTER_WORDS = 624


class BitGenerator(Record):
    """NumPy's `bitgen_t`. A subclass has the code of the kind that is expected."""

    state = Field(POINTER)
    next_uint64 = Field(POINTER)
    next_uint32 = Field(POINTER)
    next_double = Field(POINTER)
    kind: ClassVar[str]

    def next(self, type: Type) -> Value:
        """The next U32, U64 or F64."""
        function = self.address.function
        result, done = function.local(type), function.block()
        with function.if_(self.is_as_expected(), likely=True), function.if_(self.is_ready(), likely=True):
            result.value = self.written_out(type)
            function.jump(done)
        source = self.next_double if type is F64 else self.next_uint64 if type is U64 else self.next_uint32
        result.value = function.call(source, type, self.state)
        function.start(done)
        return result.value

    def is_as_expected(self) -> Value:
        function = self.address.function
        kind: Any = type(self)
        function.module.imports[self.kind] = _mark(kind)
        return self.next_uint64 == function.address(self.kind)

    def is_ready(self) -> Value:
        return self.address.function.value(True)

    def written_out(self, type: Type) -> Value:
        raise NotImplementedError

    @staticmethod
    def has_the_layout(model: Any) -> bool:
        raise NotImplementedError


@functools.cache
def _mark(expected: Any) -> int:
    """The `next_uint64` of that kind of generator, or an address that is nobody's if the layout is not ours."""
    model = getattr(np.random, expected.kind)(0)
    model.ctypes.next_uint32(model.ctypes.state)
    return _word(model.ctypes.bit_generator.value + 8) if expected.has_the_layout(model) else 1


def _word(address: int, size: int = 8) -> int:
    return int.from_bytes(ctypes.string_at(address, size), "little")


class _PcgState(Record):
    words = Field(POINTER)  # The state and the increment, of 128 bits each.
    has_half = Field(I32)
    half = Field(U32)


class Pcg64(BitGenerator):
    """O'Neill's PCG XSL RR 128/64, which `default_rng` uses."""

    kind = "PCG64"

    def peek(self) -> tuple[Value, Callable[[], None]]:
        """The next U64, and what emits the step past it."""
        words = _PcgState(self.state).words
        state, increment = (words.load(U64, at).cast(U128) | words.load(U64, at + 1).cast(U128) << 64 for at in (0, 2))
        state = state * PCG_MULTIPLIER + increment
        low, high = state.cast(U64), (state >> 64).cast(U64)

        def advance() -> None:
            words.store(low, 0)
            words.store(high, 1)

        folded = high ^ low
        return words.function.intrinsic("fshr", folded, folded, high >> 58), advance

    def written_out(self, type: Type) -> Value:
        if type is U32:
            return self._half()
        bits, advance = self.peek()
        advance()
        return bits if type is U64 else (bits >> 11).cast(I64).cast(F64) * 2.0**-53

    @contextlib.contextmanager
    def in_registers(self) -> Iterator[Pcg64]:
        """For a loop that makes no call, if the generator `is_as_expected`. A step then need not wait for memory."""
        function, real = self.address.function, _PcgState(self.state)
        local, copy = _LocalPcg64(function.stack(8, 8)), _PcgState(function.stack(_PcgState.size, 8))
        local.state, copy.words = copy.address, function.stack(32, 8)

        def move(source: _PcgState, target: _PcgState) -> None:
            target.has_half, target.half = source.has_half, source.half
            for position in range(4):
                target.words.store(source.words.load(U64, position), position)

        move(real, copy)
        yield local
        move(copy, real)

    def _half(self) -> Value:
        function, state = self.address.function, _PcgState(self.state)
        result = function.local(U32, state.half)
        with function.if_(state.has_half != 0):
            state.has_half = 0
        with function.else_():
            bits = self.written_out(U64)
            result.value, state.half, state.has_half = bits.cast(U32), (bits >> 32).cast(U32), 1
        return result.value

    @staticmethod
    def has_the_layout(model: Any) -> bool:
        address, told = model.ctypes.state_address, model.state
        if _word(address + 8) != 1 | told["uinteger"] << 32:
            return False
        return _word(_word(address), 32) == told["state"]["state"] | told["state"]["inc"] << 128


class _LocalPcg64(Pcg64):
    """A copy of the state on the stack, which LLVM keeps in registers."""

    def next(self, type: Type) -> Value:
        return self.written_out(type)


class Twister(BitGenerator):
    """The Mersenne Twister, which a RandomState uses. Making a new block of words is left to NumPy."""

    kind = "MT19937"

    def is_ready(self) -> Value:
        return self.state.load(U32, _TWISTER_WORDS) < _TWISTER_WORDS - 1

    def written_out(self, type: Type) -> Value:
        words, count = self.state, 1 if type is U32 else 2
        position = words.load(U32, _TWISTER_WORDS)
        first, *rest = [self._tempered(words.load(U32, position + offset)) for offset in range(count)]
        words.store(position + count, _TWISTER_WORDS)
        if type is F64:
            return ((first >> 5).cast(I64) << 26 | (rest[0] >> 6).cast(I64)).cast(F64) * 2.0**-53
        return first.cast(U64) << 32 | rest[0].cast(U64) if rest else first

    @staticmethod
    def _tempered(word: Value) -> Value:
        word ^= word >> 11
        word ^= word << 7 & 0x9D2C5680
        word ^= word << 15 & 0xEFC60000
        return word ^ word >> 18

    @staticmethod
    def has_the_layout(model: Any) -> bool:
        told = model.state["state"]
        expected = told["key"].tobytes() + np.int32(told["pos"]).tobytes()
        return bool(ctypes.string_at(model.ctypes.state_address, len(expected)) == expected)
