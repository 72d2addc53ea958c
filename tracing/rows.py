"""Sequences of tensors whose length may depend on the run, kept in plain tensors.

They are immutable, but each step is an op that machine code does in place, in time proportional to the item. Being made
of ordinary ops, they need no gradient rules, lowering or export of their own. Positions count from the front only.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Hashable, Sequence
from typing import Any, Self

from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.dtypes import DType
from autograph.runtime.errors import ShapeError
from autograph.runtime.pickling import pickled_as
from autograph.runtime.shapes import Dimensions, Shape
from autograph.tracing import arithmetic, arrays
from autograph.tracing.composite import Composite
from autograph.tracing.dispatch import apply
from autograph.tracing.messages import error_like, parse
from autograph.tracing.tensor import Tensor

_RAGGED = error_like(ShapeError, [parse("items of different shapes cannot be joined: {}", "{}", 1, "format")])


def as_one(items: Tensor) -> Tensor:
    """Stacked items as a tensor of its own. To a tape, it uses them all."""
    return apply(ops.identity, items)


def _resize(x: Tensor, shape: Any) -> Tensor:
    return apply(ops.resize, x, arrays.sizes(shape))


def _prepend(length: Any, shape: Tensor) -> Tensor:
    return arrays.concat([arrays.sizes([length]), shape])


@pickled_as("Rows")
@dataclasses.dataclass(frozen=True, eq=False)
class Rows(Composite):
    """Items of one shape, along the first axis of `data`. A size that is not yet known is 0 until the first write."""

    data: Tensor

    @classmethod
    def blank(cls, dtype: DType, item_shape: Shape, length: Any = 0) -> Self:
        """`length` items of zeros."""
        return cls(arrays.zeros([length, *[size or 0 for size in ((0,) if item_shape is None else item_shape)]], dtype))

    @property
    def item_shape(self) -> Shape:
        return self.data._shape and self.data._shape[1:]

    @property
    def length(self) -> Any:
        """An int if it is known, or else an int64 scalar."""
        return arrays.dimension(self.data, 0)

    def resized(self, length: Any) -> Self:
        """Drop items from the end, or add items of zeros."""
        return type(self)(_resize(self.data, _prepend(length, arrays.shape(self.data)[1:])))

    def read(self, position: Any) -> Tensor:
        return apply(ops.gather, self.data, arrays.integers(position, "positions"), axis=0)

    def items(self) -> list[Tensor | None]:
        """The items, for a length that is known."""
        return [self.read(position) for position in range(self.length)]

    def gather(self, positions: Tensor) -> Self:
        return type(self)(self.read(positions))

    def write(self, position: Any, item: Tensor, length: Any = None) -> Self:
        """Replace an item, after growing to `length` items if that is given."""
        return self._scatter(arrays.integers(position, "positions"), item, 0, length)

    def scatter(self, positions: Tensor, items: Rows, length: Any = None) -> Self:
        """Replace several items, after growing to `length` items if that is given."""
        return self._scatter(positions, items.data, 1, length)

    def _scatter(self, positions: Tensor, updates: Tensor, leading: int, length: Any) -> Self:
        data, item_shape = self.data, updates._shape and updates._shape[leading:]
        fits = shapes.is_static(item_shape) and item_shape == self.item_shape
        if length is not None or not fits:
            sizes = arrays.shape(updates)[leading:] if leading else arrays.shape(updates)
            if not fits:
                if shapes.size(self.item_shape) and not shapes.compatible(item_shape, self.item_shape):
                    raise ShapeError(f"an item of shape {item_shape} cannot join items of shape {self.item_shape}")
                if not (shapes.size(item_shape) or shapes.size(data._shape) == 0):  # Resize would drop the others.
                    holds = arrays.reduce(ops.reduce_all, sizes > 0) | (arrays.size(data) == 0)
                    arrays.require(holds, "an empty item cannot join items that are not empty")
            data = _resize(data, _prepend(self.length if length is None else length, sizes))
        return type(self)(apply(ops.scatter, data, updates, positions, axis=0, combine="set"))

    def push(self, item: Tensor) -> Self:
        length = self.length
        return self.write(length, item, length + 1)

    def extend(self, items: Rows) -> Self:
        """Add items of the same shape at the end."""
        start = arrays.integers(self.length)
        data, index = self.resized(start + items.length).data, (ops.Span(ops.OPERAND),)
        return type(self)(apply(ops.slice_update, data, items.data, start, index=index, combine="set"))

    def pop(self) -> tuple[Self, Tensor]:
        last = self.length - 1
        item = self.read(last)
        return self.resized(last), item

    def stack(self) -> Tensor:
        return self.data

    def concat(self) -> Tensor:
        length, rows, *rest = arrays.dimensions(self.data, "concat")
        return arrays.reshape(self.data, [length * rows, *rest])

    def _decompose(self) -> tuple[Hashable, list[Tensor]]:
        return None, [self.data]

    def _recompose(self, tensors: Sequence[Tensor]) -> Self:
        return type(self)(*tensors)


@pickled_as("RaggedRows")
@dataclasses.dataclass(frozen=True, eq=False)
class RaggedRows(Composite):
    """Items of one rank. Each has a row of `table`, which holds where it starts in `flat` and then its sizes.

    Starts count from 1, so that a row of zeros stands for an item that was never written.
    """

    item_shape: Dimensions
    flat: Tensor
    table: Rows

    @classmethod
    def blank(cls, dtype: DType, item_shape: Dimensions, length: Any = 0) -> Self:
        """`length` items with no elements."""
        return cls(item_shape, arrays.zeros([0], dtype), Rows.blank(dtypes.int64, (1 + len(item_shape),), length))

    @classmethod
    def of(cls, rows: Rows, item_shape: Dimensions) -> Self:
        """The same items, with room for others of a more general shape."""
        length, *sizes = arrays.dimensions(rows.data)
        return cls._laid_out(item_shape, rows.data, arrays.arange(length) * math.prod(sizes), sizes)

    @classmethod
    def split(cls, whole: Tensor, lengths: Tensor) -> Self:
        """Pieces of a tensor, cut along its first axis."""
        rows, *sizes = arrays.dimensions(whole, "split")
        fit = arrays.reduce(ops.reduce_all, lengths >= 0) & (arrays.reduce(ops.reduce_sum, lengths) == rows)
        arrays.require(fit, "pieces of lengths {} do not make up {} rows", lengths, rows)
        starts = (apply(ops.cumsum, lengths, axis=0) - lengths) * math.prod(sizes)
        return cls._laid_out((None, *(whole._shape or ())[1:]), whole, starts, [lengths, *sizes])

    @classmethod
    def holding(cls, dtype: DType, item_shape: Dimensions, items: Sequence[Tensor | None]) -> Self:
        """Items whose shapes are known, with None for one that was never written."""
        table, parts, start = [], [arrays.zeros([0], dtype)], 1
        for item in items:
            table.append([0] * (1 + len(item_shape)) if item is None else [start, *arrays.dimensions(item)])
            if item is not None:
                parts.append(arrays.reshape(item, [-1]))
                start += arrays.size(item)
        return cls(item_shape, arrays.concat(parts), Rows(arrays.integers(table)))

    @classmethod
    def _laid_out(cls, item_shape: Dimensions, elements: Tensor, starts: Tensor, sizes: Sequence[Any]) -> Self:
        columns = [starts + 1, *[arrays.broadcast_like(arrays.integers(size), starts) for size in sizes]]
        return cls(item_shape, arrays.reshape(elements, [-1]), Rows(arrays.stack(columns, axis=1)))

    @property
    def length(self) -> Any:
        """An int if it is known, or else an int64 scalar."""
        return self.table.length

    def resized(self, length: Any) -> Self:
        return dataclasses.replace(self, table=self.table.resized(length))

    def _entry(self, position: Any) -> tuple[Tensor, list[Any]]:
        row = self.table.read(position)
        return row[0] - 1, [row[1 + axis] if size is None else size for axis, size in enumerate(self.item_shape)]

    def read(self, position: Any) -> Tensor:
        start, sizes = self._entry(position)
        return arrays.reshape(self.flat[start : start + math.prod(sizes)], sizes)

    def items(self) -> list[Tensor | None]:
        """The items, with None for one that was never written. For eager tensors only."""
        return [self.read(position) if start else None for position, start in enumerate(self.table.data.numpy()[:, 0])]

    def gather(self, positions: Tensor) -> Self:
        """Some of the items. They may share their room, so they are for reading only."""
        return dataclasses.replace(self, table=self.table.gather(positions))

    def write(self, position: Any, item: Tensor, length: Any = None) -> Self:
        """Replace an item, after growing to `length` items if that is given. It takes the old one's room if it fits."""
        grown = self if length is None else self.resized(length)
        row, end = grown.table.read(position), arrays.dimension(self.flat, 0)
        fits = (arrays.reduce(ops.reduce_prod, row[1:]) >= arrays.integers(arrays.size(item))) & (row[0] > 0)
        return grown._place(position, item, arrays.select(fits, row[0] - 1, end))

    def scatter(self, positions: Tensor, items: Rows | RaggedRows, length: Any = None) -> Self:
        """Replace several items, after growing to `length` items if that is given."""
        items = RaggedRows.of(items, self.item_shape) if isinstance(items, Rows) else items
        shift = arrays.integers([arrays.dimension(self.flat, 0), *[0] * len(self.item_shape)])
        table = self.table.scatter(positions, Rows(items.table.data + shift), length)
        return type(self)(self.item_shape, arrays.concat([self.flat, items.flat]), table)

    def push(self, item: Tensor) -> Self:
        length = self.length
        return self.resized(length + 1)._place(length, item, arrays.integers(arrays.dimension(self.flat, 0)))

    def _place(self, position: Any, item: Tensor, start: Tensor) -> Self:
        sizes = arrays.dimensions(arrays.ensure_shape(item, self.item_shape))
        stop = start + math.prod(sizes)
        flat = _resize(self.flat, [arithmetic.maximum(stop, arrays.dimension(self.flat, 0))])
        index = (ops.Span(ops.OPERAND, ops.OPERAND),)
        flat = apply(ops.slice_update, flat, arrays.reshape(item, [-1]), start, stop, index=index, combine="set")
        return type(self)(self.item_shape, flat, self.table.write(position, arrays.sizes([start + 1, *sizes])))

    def pop(self) -> tuple[Self, Tensor]:
        last = self.length - 1
        item, (start, sizes), end = self.read(last), self._entry(last), arrays.dimension(self.flat, 0)
        flat = _resize(self.flat, [arrays.select(start + math.prod(sizes) == end, start, end)])
        return type(self)(self.item_shape, flat, self.table.resized(last)), item

    def _common_sizes(self, first_axis: int) -> list[Any]:
        """The sizes from an axis on, which all the items that were written must share."""
        columns = self.table.data[:, 1 + first_axis :]
        most = arithmetic.maximum(arrays.reduce(ops.reduce_max, columns, 0), 0)
        same = arrays.reduce(ops.reduce_all, (columns == most) | (self.table.data[:, :1] == 0))
        apply(ops.check, same, self.table.data[:, 1:], error=_RAGGED)
        return [most[axis] if size is None else size for axis, size in enumerate(self.item_shape[first_axis:])]

    def stack(self) -> Tensor:
        sizes, starts = self._common_sizes(0), self.table.data[:, :1]
        places = arrays.select(starts > 0, starts - 1 + arrays.arange(math.prod(sizes)), 0)
        elements = arrays.select(starts > 0, apply(ops.gather, self.flat, places, axis=0), arrays.zero(self.flat.dtype))
        return arrays.reshape(elements, [self.length, *sizes])

    def concat(self) -> Tensor:
        shapes.require_rank(self.item_shape, "each item", 1)
        sizes, starts, counts = self._common_sizes(1), self.table.data[:, 0] - 1, self.table.data[:, 1]
        ends, rows = apply(ops.cumsum, counts, axis=0), arrays.arange(arrays.reduce(ops.reduce_sum, counts))
        owners = apply(ops.search_sorted, ends, rows, side="right")
        width = math.prod(sizes)
        shifts = apply(ops.gather, starts - (ends - counts) * width, owners, axis=0)
        places = (shifts + rows * width)[:, None] + arrays.arange(width)
        return arrays.reshape(apply(ops.gather, self.flat, places, axis=0), [arrays.dimension(rows, 0), *sizes])

    def _decompose(self) -> tuple[Hashable, list[Tensor]]:
        return self.item_shape, [self.flat, self.table.data]

    def _recompose(self, tensors: Sequence[Tensor]) -> Self:
        return type(self)(self.item_shape, tensors[0], Rows(tensors[1]))

    def _align(self, other: Self) -> Self:
        item_shape = shapes.join(self.item_shape, other.item_shape)
        return self if item_shape is None else dataclasses.replace(self, item_shape=item_shape)
