"""The types of LLVM values. Unlike LLVM's own, integers know their sign, so that operators can pick the instruction."""

from __future__ import annotations

import struct

import numpy as np
from numpy.typing import DTypeLike

_FLOAT_NAMES = {16: "half", 32: "float", 64: "double"}
_TYPES: dict[tuple[str, int, int], Type] = {}


class Type:
    """A scalar or a vector of any length. Types are interned: compare them with `is`.

    `kind` is NumPy's letter (b, i, u, f), p for a pointer, or v for void. `bits` is the width of one lane.
    """

    __slots__ = ("bits", "kind", "lanes", "suffix", "text")
    kind: str
    bits: int
    lanes: int
    text: str
    suffix: str  # How the type is spelled in the name of an intrinsic.

    def __new__(cls, kind: str, bits: int, lanes: int = 1) -> Type:
        """Return the one type with this description."""
        if known := _TYPES.get((kind, bits, lanes)):
            return known
        self = super().__new__(cls)
        self.kind, self.bits, self.lanes = kind, bits, lanes
        text = _FLOAT_NAMES[bits] if kind == "f" else {"p": "ptr", "v": "void"}.get(kind, f"i{bits}")
        suffix = {"f": f"f{bits}", "p": "p0"}.get(kind, text)
        self.text, self.suffix = (text, suffix) if lanes == 1 else (f"<{lanes} x {text}>", f"v{lanes}{suffix}")
        return _TYPES.setdefault((kind, bits, lanes), self)

    @staticmethod
    def of(dtype: DTypeLike, lanes: int = 1) -> Type:
        """Return the type that holds `lanes` elements of a NumPy dtype."""
        dtype = np.dtype(dtype)
        if dtype.kind not in "biuf" or dtype.itemsize > 8:
            raise TypeError(f"Machine code has no type for {dtype}.")
        return Type(dtype.kind, 1 if dtype.kind == "b" else 8 * dtype.itemsize, lanes)

    def with_lanes(self, lanes: int) -> Type:
        """Return a vector of this type's elements, or the scalar for one lane."""
        return Type(self.kind, self.bits, lanes)

    def with_kind(self, kind: str) -> Type:
        """Return the type of the same width and lanes whose elements are of another kind."""
        return Type(kind, 1 if kind == "b" else self.bits, self.lanes)

    @property
    def scalar(self) -> Type:
        """The type of one lane."""
        return Type(self.kind, self.bits)

    @property
    def stored(self) -> Type:
        """The type as it lies in memory, where a bool takes a byte."""
        return Type("u", 8, self.lanes) if self.kind == "b" else self

    @property
    def itemsize(self) -> int:
        """The bytes that one lane takes in memory."""
        return (self.bits + 7) // 8

    def literal(self, number: float) -> str:
        """Spell a number as a constant of this type, in every lane. Integers wrap, and floats round to nearest."""
        if self.lanes > 1:
            return f"splat ({self.scalar.text} {self.scalar.literal(number)})"
        if self.kind == "f":
            if self.bits < 64:
                with np.errstate(over="ignore"):
                    number = float(np.float32(number) if self.bits == 32 else np.float16(number))
            return "0x" + struct.pack(">d", number).hex()
        if self.kind == "b":
            return "true" if number else "false"
        if number != int(number):
            raise TypeError(f"{number} is not a value of {self}.")
        if self.kind == "p":
            return f"inttoptr (i64 {int(number)} to ptr)" if number else "null"
        half = 1 << self.bits - 1
        return str((int(number) + half) % (2 * half) - half)

    def __repr__(self) -> str:
        return f"{self.kind}{self.bits}" + (f"x{self.lanes}" if self.lanes > 1 else "")


VOID, BOOL, POINTER = Type("v", 0), Type("b", 1), Type("p", 64)
I8, I16, I32, I64 = Type("i", 8), Type("i", 16), Type("i", 32), Type("i", 64)
U8, U16, U32, U64 = Type("u", 8), Type("u", 16), Type("u", 32), Type("u", 64)
F16, F32, F64 = Type("f", 16), Type("f", 32), Type("f", 64)
