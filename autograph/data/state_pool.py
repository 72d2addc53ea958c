"""A pool of cells for dataset state that outlives a call, such as an iterator's position.

Graphs refer to cells by identity. So that a new iterator need not mean a new trace, the cells of one that has been
dropped are recycled for the next one that needs the same types.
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
    """Cells of static types. Traces' keys refer to a Storage, so it must not keep its PooledState alive."""

    def __init__(self, types: Sequence[Type]) -> None:
        self.types = list(types)
        blanks = [zeros([size or 0 for size in shape or ()], dtype) for dtype, shape in types]
        self.cells = [Cell(blank, dtype, shape, "dataset state") for blank, (dtype, shape) in zip(blanks, types)]
        self.pooled: Callable[[], PooledState | None] = lambda: None
        self.is_traced_for = False
        self.owner_graph = weakref.ref(state.trace.graph) if state.trace else None  # Each run of that resets the cells.
        self.moved: Callable[[], PooledState | None] = lambda: None
        self.moved_at: object = None


_MOVED = -1
_free_list: deque[Storage] = deque(maxlen=8)
_lately_traced_for: weakref.WeakSet[Storage] = weakref.WeakSet()


class PooledState:
    """The right to use a Storage. Dropping this object returns the storage to the pool."""

    def __init__(self, storage: Storage, recycles: bool) -> None:
        self.storage = storage
        self._recycles = recycles

    @classmethod
    def new(cls, types: Sequence[Type]) -> PooledState:
        """Allocate cells that nobody else uses. They may hold anything."""
        pooled = cls((not is_tracing() and _take_from_pool(list(types))) or Storage(types), recycles=not is_tracing())
        pooled.storage.pooled = weakref.ref(pooled)
        return pooled

    @classmethod
    def of(cls, storage: Storage) -> PooledState:
        """The state of a pipeline that is rebuilt from its leaves. In a trace, it stands for the caller's."""
        if is_tracing():
            storage.is_traced_for = True
            _lately_traced_for.add(storage)
        return (not is_tracing() and storage.pooled()) or cls(storage, recycles=False)

    @classmethod
    def after_a_call(cls, storage: Storage) -> PooledState:
        """The state of a counter in a call's result. One that the graph owns is copied, as the next run resets it."""
        if storage.owner_graph is None or any(graph is storage.owner_graph() for graph in _open_graphs()):
            return cls.of(storage)
        counter = CellRegister(*storage.cells)
        # Two results of one call may share it.
        is_same_call = storage.moved_at == _calls_so_far() and (is_tracing() or counter.value == _MOVED)
        if not (is_same_call and (pooled := storage.moved())):
            pooled = cls.new(storage.types)
            CellRegister(*pooled.cells).value = counter.value
            storage.moved, storage.moved_at = weakref.ref(pooled), _calls_so_far()
            counter.value = _MOVED
        return pooled

    def note_use(self) -> None:
        """In a trace, stop the cells from being recycled, since its graph may use them for ever."""
        self._recycles = self._recycles and not is_tracing()

    @property
    def cells(self) -> list[Cell]:
        """The storage's cells. Asking for them counts as a use."""
        self.note_use()
        return self.storage.cells

    def __del__(self, free_list: deque[Storage] = _free_list) -> None:  # The module may be gone by now.
        if self._recycles:
            free_list.append(self.storage)


def _open_graphs() -> Iterator[Graph]:
    graph = state.graph
    while graph is not None:
        yield graph
        graph = graph.parent


def _calls_so_far() -> object:
    return state.graph and (weakref.ref(state.graph), sum(node.op is ops.call for node in state.graph.nodes))


def _take_from_pool(types: list[Type]) -> Storage | None:
    """Take free storage of these types, preferring some for which there are traces already."""

    def fitting(storages: Iterable[Storage]) -> list[Storage]:
        return sorted((each for each in list(storages) if each.types == types), key=lambda each: each.is_traced_for)

    # What a trace leaves for the collector may hold a dropped iterator. Other cells would mean one more such trace.
    if fitting(_lately_traced_for) and not any(each.is_traced_for for each in fitting(_free_list)):
        _lately_traced_for.clear()
        gc.collect()
    for storage in reversed(fitting(_free_list)):
        with contextlib.suppress(ValueError):  # Another thread was quicker.
            _free_list.remove(storage)
            return storage
    return None
