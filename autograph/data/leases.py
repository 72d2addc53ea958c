"""State that outlives a call, such as an iterator's position.

It lives in cells, which graphs name. So that a new iterator need not mean a new trace, the cells of one that has been
dropped pass to the next one that needs the same types.
"""

from __future__ import annotations

import contextlib
import gc
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence

from autograph.data.registers import CellRegister
from autograph.runtime import ops
from autograph.runtime.cells import Cell
from autograph.runtime.graph import Graph, Type
from autograph.runtime.ops.primitive import zeros
from autograph.tracing.context import is_tracing, state


class Storage:
    """Cells of static types. It is part of a layout, and so must not keep its lease alive."""

    def __init__(self, types: Sequence[Type]) -> None:
        self.types = list(types)
        blanks = [zeros([size or 0 for size in shape or ()], dtype) for dtype, shape in types]
        self.cells = [Cell(blank, dtype, shape, "dataset state") for blank, (dtype, shape) in zip(blanks, types)]
        self.lease: Callable[[], Lease | None] = lambda: None
        self.is_traced_for = False
        self.maker = weakref.ref(state.trace.graph) if state.trace else None  # It starts afresh on each run of that.
        self.moved: Callable[[], Lease | None] = lambda: None
        self.moved_at: object = None


_MOVED = -1
_vacant: deque[Storage] = deque(maxlen=8)
_lately_traced_for: weakref.WeakSet[Storage] = weakref.WeakSet()


class Lease:
    """The use of some storage, which is handed on when the lease is dropped."""

    def __init__(self, storage: Storage, hands_on: bool) -> None:
        self.storage = storage
        self._hands_on = hands_on

    @classmethod
    def new(cls, types: Sequence[Type]) -> Lease:
        """A lease on cells that nobody else uses. They may hold anything."""
        lease = cls((not is_tracing() and _claim(list(types))) or Storage(types), hands_on=not is_tracing())
        lease.storage.lease = weakref.ref(lease)
        return lease

    @classmethod
    def of(cls, storage: Storage) -> Lease:
        """The lease for an object that is rebuilt from its layout. In a trace, it stands for the caller's."""
        if is_tracing():
            storage.is_traced_for = True
            _lately_traced_for.add(storage)
        return (not is_tracing() and storage.lease()) or cls(storage, hands_on=False)

    @classmethod
    def after_a_call(cls, storage: Storage) -> Lease:
        """The lease for a counter that is in a result. A graph's own moves out, as the next run starts it again."""
        if storage.maker is None or any(graph is storage.maker() for graph in _open_graphs()):
            return cls.of(storage)
        counter = CellRegister(*storage.cells)
        # Two results of one call may share it.
        is_same_call = storage.moved_at == _calls_so_far() and (is_tracing() or counter.value == _MOVED)
        if not (is_same_call and (lease := storage.moved())):
            lease = cls.new(storage.types)
            CellRegister(*lease.cells).value = counter.value
            storage.moved, storage.moved_at = weakref.ref(lease), _calls_so_far()
            counter.value = _MOVED
        return lease

    def note_use(self) -> None:
        """Once a trace has captured the cells, its graph may use them for ever."""
        self._hands_on = self._hands_on and not is_tracing()

    @property
    def cells(self) -> list[Cell]:
        """The cells, for use."""
        self.note_use()
        return self.storage.cells

    def __del__(self, vacant: deque[Storage] = _vacant) -> None:  # The module may be gone by now.
        if self._hands_on:
            vacant.append(self.storage)


def _open_graphs() -> Iterator[Graph]:
    graph = state.graph
    while graph is not None:
        yield graph
        graph = graph.parent


def _calls_so_far() -> object:
    return state.graph and (weakref.ref(state.graph), sum(node.op is ops.call for node in state.graph.nodes))


def _claim(types: list[Type]) -> Storage | None:
    """Vacant storage, and if possible some for which there are traces."""

    def fitting(storages: Iterable[Storage]) -> list[Storage]:
        return sorted((each for each in list(storages) if each.types == types), key=lambda each: each.is_traced_for)

    # What a trace leaves for the collector may hold a dropped iterator. Other cells would mean one more such trace.
    if fitting(_lately_traced_for) and not any(each.is_traced_for for each in fitting(_vacant)):
        _lately_traced_for.clear()
        gc.collect()
    for storage in reversed(fitting(_vacant)):
        with contextlib.suppress(ValueError):  # Another thread was quicker.
            _vacant.remove(storage)
            return storage
    return None
