"""Registers: the mutable variables of one pass over a pipeline."""

from __future__ import annotations

from collections.abc import Sequence

from autograph.data.numbers import Leaf, tensor
from autograph.runtime import dtypes, ops
from autograph.runtime.cells import Cell
from autograph.runtime.graph import Type
from autograph.tracing import arrays
from autograph.tracing.dispatch import apply, static_value
from autograph.tracing.tensor import EagerTensor, GraphTensor, Tensor

NUMBER, FLAG = Type(dtypes.int64, ()), Type(dtypes.bool, ())


def blank(kind: Type) -> Tensor:
    """A tensor of zeros of a type, with 0 for each unknown size."""
    return arrays.zeros([size or 0 for size in kind.shape or ()], kind.dtype)


def plain(value: Tensor) -> Leaf:
    """A Number or a Flag as a Python value, if it is known."""
    is_known = isinstance(value, EagerTensor) or (isinstance(value, GraphTensor) and value._value.constant is not None)
    if is_known and (value.dtype, value._shape) in (NUMBER, FLAG) and (array := static_value(value)) is not None:
        return array.item()
    return value


class Register:
    """Holds a leaf of one type."""

    def __init__(self, kind: Type, value: Leaf) -> None:
        self.type = kind
        self.value = value


class CellRegister(Register):
    """A register that is read and written as a Variable is."""

    def __init__(self, cell: Cell) -> None:
        self.type = Type(cell.dtype, cell.shape)
        self._cell = cell

    @property
    def value(self) -> Leaf:
        """The cell's value."""
        return plain(apply(ops.read_variable, cell=self._cell))

    @value.setter
    def value(self, leaf: Leaf) -> None:
        apply(ops.assign_variable, tensor(leaf), cell=self._cell)


def load(registers: Sequence[Register]) -> list[Leaf]:
    """The item that some registers hold."""
    return [register.value for register in registers]


def store(registers: Sequence[Register], item: Sequence[Leaf]) -> None:
    """Put an item in some registers."""
    for register, leaf in zip(registers, item, strict=True):
        register.value = leaf
