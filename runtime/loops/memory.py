"""Buffers, the arrays that give them shapes, and the arithmetic of their addresses."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Iterable, Sequence

from autograph.runtime.dtypes import DType
from autograph.runtime.loops import scalar
from autograph.runtime.loops.scalar import ONE, ZERO, Expression, Operand

Sizes = tuple[Expression, ...]
_serials = itertools.count()


class Role(enum.Enum):
    """Whose a buffer's memory is, which decides what the program may do with it."""

    OWNED = "owned"  # The program allocates it, and may overwrite it or swap it with another.
    INPUT = "input"  # An argument or a constant, which is only read.
    VARIABLE = "variable"  # A Variable's array, or an argument that is changed in place. Writes to it are effects.
    RESULT = "result"  # A small result that the caller provides.


class Buffer:
    """Consecutive elements in memory."""

    def __init__(self, dtype: DType, role: Role = Role.OWNED) -> None:
        self.dtype = dtype
        self.role = role
        self.serial = next(_serials)
        self.overwrites: Buffer | None = None  # One that is no longer needed, and whose memory it takes over.
        self._arrays: dict[tuple[Sizes, DType], Array] = {}

    @property
    def home(self) -> Buffer:
        """The buffer whose memory it uses."""
        return self if self.overwrites is None else self.overwrites.home

    def shaped(self, shape: Iterable[Expression], dtype: DType | None = None) -> Array:
        key = tuple(shape), dtype or self.dtype
        if key not in self._arrays:
            self._arrays[key] = Array(self, *key)
        return self._arrays[key]

    def __repr__(self) -> str:
        return f"{self.role.value}{self.home.serial}"


class Array:
    """The first elements of a buffer, in row-major order. Subscripting it gives a load, or the target of a store."""

    def __init__(self, buffer: Buffer, shape: Sizes, dtype: DType) -> None:
        self.buffer = buffer
        self.dtype = dtype  # The buffer's, unless this is the `parts` of complex numbers.
        self.shape = shape
        self.size = scalar.product(shape)
        self.symbols = frozenset().union(*[size.symbols for size in shape])
        # Every pass asks for these again, which would be a third of the time that lowering takes.
        self.addresses: dict[Expression, Expression] = {}
        self.steps: dict[tuple[Expression, Expression], Expression | None] = {}

    def __getitem__(self, indices: Operand | Sequence[Operand]) -> Expression:
        indices = indices if isinstance(indices, Sequence) else [indices]
        return scalar.make("load", self.dtype, *map(scalar.lift, indices), detail=self)

    @property
    def parts(self) -> Array:
        """Complex elements as real ones, with one more axis for the real and the imaginary part."""
        return self.buffer.shaped([*self.shape, scalar.constant(2)], self.dtype.real_dtype)

    def __repr__(self) -> str:
        return repr(self.buffer)


def strides(shape: Sizes) -> Sizes:
    return tuple(scalar.product(shape[axis + 1 :]) for axis in range(len(shape)))


def flat_position(indices: Sequence[Expression], shape: Sizes) -> Expression:
    return sum((index * stride for index, stride in zip(indices, strides(shape))), ZERO)


def address(load: Expression) -> Expression:
    """How many elements into its buffer a load reads."""
    array: Array = load.detail
    if load not in array.addresses:
        array.addresses[load] = flat_position(load.operands, array.shape)
    return array.addresses[load]


def slope(x: Expression, index: Expression) -> Expression | None:
    """How much `x` grows with each step of `index`, or None if that is not the same for every step."""
    if index not in x.symbols:
        return ZERO
    if x is index:
        return ONE
    if x.op not in ("add", "sub", "mul"):
        return None
    left, right = x.operands
    first, second = slope(left, index), slope(right, index)
    if first is None or second is None:
        return None
    if x.op != "mul":
        return scalar.binary(x.op, first, second)
    if index in left.symbols and index in right.symbols:
        return None
    return scalar.product([first, right] if index in left.symbols else [left, second])


def stride(load: Expression, index: Expression) -> Expression | None:
    """How many elements a load moves with each step of `index`, or None if it jumps about."""
    array: Array = load.detail
    if (load, index) not in array.steps:
        array.steps[load, index] = slope(address(load), index) if index in load.symbols else ZERO
    return array.steps[load, index]
