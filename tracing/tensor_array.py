"""TensorArray: a list of tensors that can be indexed by a tensor, and carried by a loop."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Sequence
from typing import Any, Self

from autograph.runtime import dtypes, errors, locks, ops, shapes
from autograph.runtime.dtypes import DType
from autograph.runtime.errors import InvalidArgumentError, ShapeError
from autograph.runtime.pickling import pickled_as
from autograph.runtime.shapes import Shape, describe
from autograph.tracing import arithmetic, arrays
from autograph.tracing.composite import Composite
from autograph.tracing.context import copying, is_tracing
from autograph.tracing.dispatch import apply
from autograph.tracing.operands import as_tensor
from autograph.tracing.rows import RaggedRows, Rows, as_one
from autograph.tracing.tensor import Tensor
from autograph.tracing.tensor_shape import TensorShape

_UNEQUAL = "an item of shape {} cannot join items of shape {}; for a TensorArray of both, pass infer_shape=False"
_NO_SHAPE = "a TensorArray was read before anything was written to it; give it an element_shape to read zeros"
_lock = locks.reentrant()


class TensorArray(Composite):
    """An immutable list of tensors of one dtype: `write` and its like return the new list. Unwritten items are zeros.

    With `dynamic_size`, writing past the end makes it longer. With `infer_shape=False`, the items' sizes may differ.
    """

    def __init__(
        self,
        dtype: Any,
        size: Any = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        tensor_array_name: str | None = None,
        *,
        infer_shape: bool = True,
        element_shape: Any = None,
        colocate_with_first_write_call: bool = True,
        name: str | None = None,
    ) -> None:
        if size is None:
            raise ValueError("a TensorArray needs a size; for one that grows, pass size=0 and dynamic_size=True")
        self._dtype = dtypes.as_dtype(dtype)
        self._dynamic_size, self._infer_shape = bool(dynamic_size), bool(infer_shape)
        self._declared = TensorShape(element_shape)._sizes
        # While it is blank, nothing says what an item looks like, and the storage holds only the length.
        self._blank = self._declared is None
        self._item_shape = self._declared  # For an ItemList. The other kinds of storage know their own.
        self._storage: Rows | RaggedRows | ItemList = self._zeros(
            self._declared, arrays.one_size(size, "size of a TensorArray")
        )

    @property
    def dtype(self) -> DType:
        """The type of the items' elements."""
        return self._dtype

    @property
    def dynamic_size(self) -> bool:
        """Whether writing past the end makes the array longer."""
        return self._dynamic_size

    @property
    def element_shape(self) -> TensorShape:
        """What is known of the shape of every item."""
        if self._blank or isinstance(self._storage, ItemList):
            return TensorShape(self._item_shape)
        return TensorShape(self._storage.item_shape)

    def size(self, name: str | None = None) -> Tensor:
        """The number of items, as an int32 scalar."""
        return arrays.cast(self._storage.length, dtypes.int32)

    @copying()
    def read(self, index: Any, name: str | None = None) -> Tensor:
        """The item at a position, counted from the front."""
        position = arrays.one_size(index, "index of a TensorArray")
        if isinstance(self._storage, ItemList) and isinstance(position, int):
            item = self._storage.read(position)
            return self._unwritten() if item is None else item
        return self._read_blank() if self._blank else self._packed().read(position)

    def write(self, index: Any, value: Any, name: str | None = None) -> Self:
        """The array with the item at a position replaced."""
        position, item = arrays.one_size(index, "index of a TensorArray"), as_tensor(value, self._dtype)
        item = arrays.ensure_shape(item, self._declared)
        if not is_tracing():
            return self._write_now(position, item)
        storage = self._shaped(item._shape)
        if isinstance(storage, Rows):
            _require_same_shape(item, storage)
        length = self._grown_to(position + 1) if self._dynamic_size else None
        with copying():
            return self._with(storage.write(position, item, length))

    def stack(self, name: str | None = None) -> Tensor:
        """The items along a new first axis."""
        if self._blank:
            arrays.require(self._storage.length == 0, _NO_SHAPE)
            return arrays.zeros([0], self._dtype)
        return as_one(self._packed().stack())

    def concat(self, name: str | None = None) -> Tensor:
        """The items joined along their first axis."""
        shapes.require_rank(self.element_shape._sizes, "each item to concatenate", 1)
        return self.stack() if self._blank else self._packed().concat()

    def gather(self, indices: Any, name: str | None = None) -> Tensor:
        """The items at a vector of positions, along a new first axis."""
        positions = _vector(indices, "indices")
        if isinstance(self._storage, ItemList) and not is_tracing() and len(positions):
            return arrays.stack([self.read(position) for position in positions])
        if self._blank:
            return self._read_blank()
        with copying():
            chosen = self._packed().gather(positions)
        return as_one(chosen.stack())

    def unstack(self, value: Any, name: str | None = None) -> Self:
        """The array with the rows of a tensor as its first items."""
        rows = self._rows(value)
        return self._with_first(RaggedRows.of(rows, ragged) if (ragged := self._ragged(rows.item_shape)) else rows)

    def scatter(self, indices: Any, value: Any, name: str | None = None) -> Self:
        """The array with the rows of a tensor written at a vector of positions."""
        positions, rows = _vector(indices, "indices"), self._rows(value)
        length = self._grown_to(arithmetic.maximum(arrays.reduce(ops.reduce_max, positions), -1) + 1)
        return self._with(self._shaped(rows.item_shape).scatter(positions, rows, length))

    def split(self, value: Any, lengths: Any, name: str | None = None) -> Self:
        """The array with pieces of a tensor, cut along its first axis to these lengths, as its first items."""
        whole = as_tensor(value, self._dtype)
        shapes.require_rank(whole._shape, "the tensor to split", 1)
        pieces = RaggedRows.split(whole, _vector(lengths, "lengths"))
        shapes.merge(self._declared, pieces.item_shape)
        if ragged := self._ragged(pieces.item_shape):
            return self._with_first(RaggedRows(ragged, pieces.flat, pieces.table))
        return self.unstack(pieces.stack())

    def identity(self) -> Self:
        """This array."""
        return self

    def mark_used(self) -> None:
        """Do nothing: TensorFlow needs it to silence a warning."""

    def close(self, name: str | None = None) -> None:
        """Do nothing: the memory is freed when the array is no longer used."""

    def __repr__(self) -> str:
        return f"<tf.TensorArray dtype={self._dtype.name} element_shape={self.element_shape}>"

    def _with(self, storage: Rows | RaggedRows | ItemList, item_shape: Shape = None) -> Self:
        result = copy.copy(self)
        result._storage, result._item_shape, result._blank = storage, item_shape, False
        return result

    def _ragged(self, item_shape: Shape) -> Shape:
        """The shape that ragged storage would have for such items, or None if plain rows will do."""
        if self._infer_shape or not item_shape or shapes.is_static(self._declared):
            return None
        return self._declared or (None,) * len(item_shape)

    def _zeros(self, item_shape: Shape, length: Any) -> Rows | RaggedRows:
        if ragged := self._ragged(item_shape):
            return RaggedRows.blank(self._dtype, ragged, length)
        return Rows.blank(self._dtype, item_shape, length)

    def _shaped(self, item_shape: Shape) -> Any:
        """Storage that can take items of this shape."""
        return self._zeros(item_shape, self._storage.length) if self._blank else self._packed()

    def _grown_to(self, length: Any) -> Any:
        return arithmetic.maximum(arrays.integers(length), self._storage.length) if self._dynamic_size else None

    def _rows(self, value: Any) -> Rows:
        tensor = as_tensor(value, self._dtype)
        shapes.require_rank(tensor._shape, "the tensor of items", 1)
        return Rows(tensor if self._declared is None else arrays.ensure_shape(tensor, (None, *self._declared)))

    def _with_first(self, items: Rows | RaggedRows) -> Self:
        count, length = items.length, self._storage.length
        if not self._dynamic_size:
            arrays.require(count <= length, "{} items do not fit in a TensorArray of size {}", count, length)
        if isinstance(count, int) and isinstance(length, int) and count >= length:
            return self._with(items)
        grown = self._grown_to(count)
        if self._blank:
            return self._with(items.resized(length if grown is None else grown))
        return self._with(self._shaped(items.item_shape).scatter(arrays.arange(count), items, grown))

    def _read_blank(self) -> Tensor:
        """A loop's first trace may read what only later iterations write. Not even its rank is known yet."""
        arrays.require(False, _NO_SHAPE)
        return arrays.zeros(apply(ops.nonzero, as_tensor([False])), self._dtype)

    def _unwritten(self) -> Tensor:
        if self._blank:
            raise InvalidArgumentError(_NO_SHAPE)
        sizes = self._ragged(self._item_shape) or self._item_shape
        return arrays.zeros([size or 0 for size in ((0,) if sizes is None else sizes)], self._dtype)

    def _write_now(self, position: int, item: Tensor) -> Self:
        storage, known = self._storage, self.element_shape._sizes
        if not isinstance(storage, ItemList):
            if isinstance(storage, Rows) and not shapes.size(known):  # Its sizes are placeholders until a write.
                storage, known = ItemList([None] * storage.length), item._shape
            else:
                storage = ItemList(storage.items())
        if self._infer_shape and not shapes.compatible(known, item._shape):
            raise ShapeError(_UNEQUAL.format(item.shape, describe(known)))
        return self._with(storage.write(position, item, self._dynamic_size), shapes.join(known, item._shape))

    def _packed(self) -> Rows | RaggedRows:
        """The storage as tensors."""
        if not isinstance(self._storage, ItemList):
            return self._storage
        if self._item_shape is None:
            raise ShapeError("the items of this TensorArray differ in rank, so they cannot be joined")
        items = self._storage.items()
        if ragged := self._ragged(self._item_shape):
            return RaggedRows.holding(self._dtype, ragged, items)
        zeros = self._unwritten() if any(item is None for item in items) else None
        return Rows(arrays.stack([zeros if item is None else item for item in items]))

    def _decompose(self) -> tuple[Hashable, list[Tensor]]:
        layout, tensors = self._packed()._decompose()
        return (self._dtype, self._dynamic_size, self._infer_shape, self._declared, self._blank, layout), tensors

    def _recompose(self, tensors: Sequence[Tensor]) -> Self:
        ragged = None if len(tensors) == 1 else self._ragged(self.element_shape._sizes)
        result = self._with(RaggedRows(ragged, tensors[0], Rows(tensors[1])) if ragged else Rows(tensors[0]))
        result._blank = self._blank
        return result

    def _align(self, other: Self) -> Self:
        result = self
        if self._blank and not other._blank:
            result = self._with(self._zeros(other.element_shape._sizes, self._storage.length))
        if self._declared != other._declared:
            result = copy.copy(result)
            result._declared = shapes.join(self._declared, other._declared)
            if isinstance(result._storage, RaggedRows) and (ragged := result._ragged(result._storage.item_shape)):
                result._storage = RaggedRows(ragged, result._storage.flat, result._storage.table)
        return result


def _require_same_shape(item: Tensor, rows: Rows) -> None:
    """Rows would refuse the item too, but could not say what to do about it."""
    ours, theirs = item._shape, rows.item_shape
    if shapes.size(theirs) and not shapes.compatible(ours, theirs):
        raise ShapeError(_UNEQUAL.format(item.shape, describe(theirs)))
    if ours is not None and theirs is not None and len(ours) == len(theirs) and None in ours + theirs:
        given, held = arrays.shape(item), arrays.shape(rows.data)[1:]
        fits = arrays.reduce(ops.reduce_all, given == held) | (arrays.size(rows.data) == 0)
        arrays.require(fits, _UNEQUAL, given, held)


def _vector(value: Any, role: str) -> Tensor:
    tensor = arrays.integers(value, role)
    shapes.require_rank(tensor._shape, f"the {role}", 1, 1)
    return arrays.ensure_shape(tensor, (None,))


@pickled_as("ItemList")
class ItemList:
    """A TensorArray's items while ops run eagerly: an immutable list, with None for those not yet written.

    Writing costs the same at any length. It hands the underlying list to the new version, and leaves the old one a note
    of how to get its items back.
    """

    def __init__(self, items: list[Tensor | None]) -> None:
        self.length = len(items)
        self._items = items
        self._undo: tuple[ItemList, int, Tensor | None] | None = None  # The next version, and what it replaced.

    def items(self) -> list[Tensor | None]:
        with _lock:
            return self._own().copy()

    def read(self, position: int) -> Tensor | None:
        if not 0 <= position < self.length:
            raise errors.bad_index(position, self.length)
        with _lock:
            return self._own()[position]

    def write(self, position: int, item: Tensor, grow: bool) -> ItemList:
        if position < 0 or (position >= self.length and not grow):
            raise errors.bad_index(position, self.length)
        with _lock:
            items = self._own()
            items += [None] * (position + 1 - self.length)
            successor = ItemList(items)
            self._items, self._undo = [], (successor, position, items[position])
            items[position] = item
        return successor

    def _own(self) -> list[Tensor | None]:
        if self._undo is not None:
            newest, replaced = self, []
            while newest._undo is not None:
                newest, position, item = newest._undo
                replaced.append((position, item))
            items = newest._items.copy()
            for position, item in reversed(replaced):
                items[position] = item
            self._items, self._undo = items[: self.length], None
        return self._items
