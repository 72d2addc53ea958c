"""Lists of items, for batching and shuffling. Changing one item costs that item, wherever the list is kept."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from autograph.data.numbers import Leaf, Number, greatest, tensor
from autograph.data.registers import NUMBER, Register, load, plain, store
from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.cells import Cell
from autograph.runtime.graph import Type
from autograph.tracing import arrays
from autograph.tracing.dispatch import apply, from_array
from autograph.tracing.rows import RaggedRows, Rows
from autograph.tracing.tensor import Tensor

RowsPlace = tuple[int, tuple[Type, ...]]  # How many of an executor's registers came before a buffer, and its types.


class Buffer:
    """A list that only grows."""

    capacity: Callable[[], Number] | None = None  # The most items that it can come to hold.
    place: RowsPlace

    def get(self, position: Number) -> list[Leaf]:
        """The item at a position."""
        raise NotImplementedError

    def put(self, position: Number, item: Sequence[Leaf]) -> None:
        """Replace an item, or add one at the end."""
        raise NotImplementedError

    def replace(self, position: Number, item: Sequence[Leaf]) -> None:
        """`put`, where there is known to be an item."""
        self.put(position, item)

    def stack(self) -> list[Tensor]:
        """All the items as one batch. There is at least one."""
        raise NotImplementedError


class ListBuffer(Buffer):
    """A buffer in a Python list, for eager iteration."""

    def __init__(self, types: Sequence[Type]) -> None:
        self.types = types
        self.items: list[list[Leaf]] = []

    def get(self, position: Number) -> list[Leaf]:
        return self.items[position]

    def put(self, position: Number, item: Sequence[Leaf]) -> None:
        self.items[position : position + 1] = [list(item)]

    def stack(self) -> list[Tensor]:
        return [
            from_array(np.array(column, np.int64))
            if all(type(leaf) is int for leaf in column)
            else apply(ops.pack, *map(tensor, column), axis=0)
            for column in zip(*self.items)
        ]


class CellBuffer(Buffer):
    """A buffer that Python and graphs share: a cell for each leaf, with a row for each item that there can be."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        self._cells = cells

    def get(self, position: Number) -> list[Leaf]:
        tables = [apply(ops.read_variable, cell=cell) for cell in self._cells]
        return [plain(apply(ops.gather, table, tensor(position), axis=0)) for table in tables]

    def put(self, position: Number, item: Sequence[Leaf]) -> None:
        for cell, leaf in zip(self._cells, item):
            apply(ops.scatter_variable, tensor(leaf), tensor(position), cell=cell, axis=0, combine="set")


class RowsBuffer(Buffer):
    """A buffer in a graph, whose rows are kept in registers."""

    def __init__(self, types: Sequence[Type], register: Callable[[Type], Register], ragged: bool) -> None:
        self._columns = [
            _AnyRankColumn(kind, register) if ragged and kind.shape is None else _Column(kind, register, ragged)
            for kind in types
        ]

    def get(self, position: Number) -> list[Leaf]:
        return [column.get(tensor(position)) for column in self._columns]

    def put(self, position: Number, item: Sequence[Leaf]) -> None:
        for column, leaf in zip(self._columns, item, strict=True):
            column.put(tensor(position), tensor(leaf), may_grow=True)

    def replace(self, position: Number, item: Sequence[Leaf]) -> None:
        for column, leaf in zip(self._columns, item, strict=True):
            column.put(tensor(position), tensor(leaf), may_grow=False)

    def stack(self) -> list[Tensor]:
        return [column.rows().stack() for column in self._columns]

    def items(self) -> list[list[Leaf]]:
        """All the items, once the registers hold eager tensors."""
        return [list(item) for item in zip(*[column.items() for column in self._columns])]


class _Column:
    """One leaf of each item."""

    def __init__(self, kind: Type, register: Callable[[Type], Register], ragged: bool) -> None:
        dtype, shape = kind
        self._empty: Rows | RaggedRows
        if ragged and shape is not None and not shapes.is_static(shape):
            self._empty = RaggedRows.blank(dtype, shape)
            types = [Type(dtype, (None,)), Type(dtypes.int64, (None, 1 + len(shape)))]
        else:
            self._empty = Rows.blank(dtype, shape)
            types = [Type(dtype, None if shape is None else (None, *shape))]
        self._registers = [register(kind) for kind in types]
        store(self._registers, self._empty._decompose()[1])

    def rows(self) -> Rows | RaggedRows:
        return self._empty._recompose(load(self._registers))

    def get(self, position: Tensor) -> Tensor:
        return self.rows().read(position)

    def items(self) -> list[Leaf]:
        rows = self.rows()
        if isinstance(rows, Rows) and (rows.data.dtype, rows.item_shape) == NUMBER:
            return rows.data.numpy().tolist()  # Positions, of which a shuffle may hold millions.
        return [plain(self.get(tensor(position))) for position in range(rows.length)]

    def put(self, position: Tensor, leaf: Tensor, may_grow: bool) -> None:
        rows = self.rows()
        length = greatest(rows.length, position + 1) if may_grow else None
        store(self._registers, rows.write(position, leaf, length)._decompose()[1])


class _AnyRankColumn(_Column):
    """Leaves of unknown rank, each kept as its elements and its sizes."""

    def __init__(self, kind: Type, register: Callable[[Type], Register]) -> None:
        super().__init__(Type(kind.dtype, (None,)), register, ragged=True)
        self._sizes = _Column(Type(dtypes.int64, (None,)), register, ragged=True)

    def get(self, position: Tensor) -> Tensor:
        return arrays.reshape(super().get(position), self._sizes.get(position))

    def put(self, position: Tensor, leaf: Tensor, may_grow: bool) -> None:
        super().put(position, arrays.reshape(leaf, [-1]), may_grow)
        self._sizes.put(position, arrays.shape(leaf), may_grow)
