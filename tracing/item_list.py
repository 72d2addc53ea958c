"""The items of a TensorArray while ops run eagerly."""

from __future__ import annotations

from autograph.runtime import errors, locks
from autograph.runtime.pickling import pickled_as
from autograph.tracing.tensor import Tensor

_lock = locks.reentrant()


@pickled_as("ItemList")
class ItemList:
    """An immutable list of tensors, with None for those not yet written. Writing costs the same at any length.

    A write hands the underlying list to the new version, and leaves the old one a note of how to get its items back.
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
