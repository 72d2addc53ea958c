"""Restoring a checkpoint by following its edges through live objects, and waiting for those that do not exist yet.

Nothing tells us when a list is appended to. So a Variable that is made while a restore is waiting has its cell watched:
just before each of its first uses, the restore looks again at the objects that were incomplete.
"""

from __future__ import annotations

import collections
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from autograph.api import module
from autograph.api.optimizers import Optimizer
from autograph.data.iterators import POSITION, Iterator, TracedIterator
from autograph.export import files, protos, tracking
from autograph.export.bundle import Bundle
from autograph.export.checks import UnsupportedError, check_version, pick, reading, require
from autograph.export.tracking import OBJECT_GRAPH_KEY, TRAINED, VALUE, State, cell_of
from autograph.runtime import dtypes, shapes
from autograph.runtime.cells import Cell
from autograph.runtime.graph import Type
from autograph.tracing import variable
from autograph.tracing.errors import UnstageableError, explain

_MOST_USES = 1000  # After so many, a Variable that has found no place in the checkpoint runs at full speed again.


class SavedCheckpoint(NamedTuple):
    """A checkpoint, read and checked."""

    children: list[dict[str, int]]
    keys: dict[int, str]  # Of the nodes that hold something. It is in `arrays` if it is a Variable's value.
    arrays: dict[int, np.ndarray]
    index_file: bytes
    is_ours: bool

    @classmethod
    def read(cls, prefix: str) -> SavedCheckpoint:
        """The checkpoint whose files have this prefix."""
        bundle = Bundle(prefix)
        tensors = bundle.read()
        if OBJECT_GRAPH_KEY not in tensors:
            raise UnsupportedError(
                f"{prefix} was written by TensorFlow 1, by name. Fix: read it with tf.train.load_variable."
            )
        with reading(prefix):
            graph = protos.parse("TrackableObjectGraph", tensors[OBJECT_GRAPH_KEY].item())
            check_version(graph.format_version or 1, prefix)
            saved = cls([], {}, {}, bundle.index, bool(graph.format_version))
            require(graph.nodes, "it has no objects")
            for number, node in enumerate(graph.nodes):
                saved.children.append(children_of(node, graph.nodes))
                for attribute in node.attributes:
                    saved.keys[number] = key = attribute.checkpoint_key
                    require(key in bundle.entries or attribute.name != VALUE, f"it lacks the tensor {key!r}")
                    if attribute.name == VALUE and key in tensors:
                        saved.arrays[number] = tensors[key]
        return saved


def children_of(node: Any, nodes: Any) -> dict[str, int]:
    """The numbers of a message's children, by name."""
    for child in node.children:
        pick(nodes, child.node_id, "object")
    return {child.local_name: child.node_id for child in node.children}


class Restoration:
    """One call of `restore`. It lasts until every value has found its Variable, or nothing is left to find one in."""

    def __init__(self, prefix: str, root: Any) -> None:
        self.prefix = prefix
        self.saved = files.read_settled(Path(f"{prefix}.index"), lambda: SavedCheckpoint.read(prefix))
        self.unused = dict(self.saved.keys)
        self.restored: weakref.WeakKeyDictionary[Cell, int] = weakref.WeakKeyDictionary()
        self._owners: dict[int, Callable[[], Any]] = {}  # A weak reference to the Variable that each value went to.
        self._incomplete: list[tuple[Callable[[], Any], int]] = []
        with _lock:
            met = self._match([(root, 0)])
            for older in _waiting:  # What it would have put in these objects is out of date.
                older._incomplete = [pair for pair in older._incomplete if id(pair[0]()) not in met]
            _waiting.append(self)
            _prune()

    def look_again(self) -> None:
        """Restore whatever has appeared."""
        self._match([(holder, number) for reference, number in self._incomplete if (holder := reference()) is not None])

    def _match(self, starts: list[tuple[Any, int]]) -> set[int]:
        """Follow the edges from some objects. Nothing is assigned unless all that is found fits."""
        queue = collections.deque((value, number, (value, number)) for value, number in starts)
        optimizers: collections.deque[Any] = collections.deque()  # They come last, since they refer to the others.
        met: dict[int, Any] = {}
        found: dict[int, State] = {}
        iterators: list[tuple[Iterator, int]] = []
        incomplete = {}
        while queue or optimizers:
            is_last = not queue
            value, number, holder = (queue or optimizers).popleft()
            if isinstance(value, Optimizer) and not is_last:
                optimizers.append((value, number, holder))
            elif id(value) not in met:
                met[id(value)] = value
                if isinstance(value, State) and number in self.saved.arrays and cell_of(value) not in self.restored:
                    found.setdefault(number, value)
                if isinstance(value, Iterator):
                    iterators.append((value, number))
                holder = (value, number) if isinstance(value, tracking.HOLDERS) else holder
                parts = self._slots(value, number, found) if isinstance(value, Optimizer) else tracking.parts(value)
                for name, child in self.saved.children[number].items():
                    if tracking.is_trackable(parts.get(name)):
                        queue.append((parts[name], child, holder))
                    else:
                        incomplete[id(holder[0])] = holder
        for iterator, number in iterators:
            self._check_iterator(iterator, number)
        for number, state in found.items():
            self._check(number, cell_of(state))
        for number, state in found.items():
            self._assign(number, state)
        for iterator, number in iterators:
            saved = self.saved.children[number]
            if saved.get(POSITION) in found:
                self.restored.update(dict.fromkeys(iterator._infer_cells(saved.keys()), number))
        self._incomplete = [
            (weakref.ref(holder), number) for holder, number in incomplete.values() if hasattr(holder, "__weakref__")
        ]
        return set(met)

    def _slots(self, optimizer: Optimizer, number: int, found: dict[int, State]) -> dict[str, Any]:
        """An optimiser's parts, with each slot made now, and put where the checkpoint has that of its Variable."""
        edges = self.saved.children[number]
        saved = self.saved.children[edges[TRAINED]] if TRAINED in edges else {}
        owners = {
            name: found[node] if node in found else self._owners.get(node, lambda: None)()
            for name, node in saved.items()
        }
        known = {name: owner for name, owner in owners.items() if isinstance(owner, variable.Variable)}
        optimizer.build(known.values())
        positions = {id(owner): name for name, owner in known.items()}
        names = [
            positions.get(id(each), None if str(own) in known else str(own))
            for own, each in enumerate(optimizer._slots.trained)
        ]
        lists = {TRAINED: optimizer._slots.trained, **tracking.slot_lists(optimizer)}
        placed = {label: {name: slot for name, slot in zip(names, slots) if name} for label, slots in lists.items()}
        return {**vars(optimizer), **placed}

    def _check_iterator(self, iterator: Iterator, number: int) -> None:
        saved = self.saved.children[number]
        if saved.get(POSITION) not in self.saved.arrays:
            return
        path = path_of(self.saved.keys[saved[POSITION]]).rpartition("/")[0]
        if isinstance(iterator, TracedIterator):
            raise UnstageableError(
                explain(
                    f"This function makes the iterator `{path}`, whose position a checkpoint is waiting to restore.",
                    "The position of an iterator that a graph makes does not exist until the graph runs.",
                    "make the iterator outside the function.",
                )
            )
        if not iterator._fits(saved.keys()):
            raise ValueError(f"The checkpoint {self.prefix} has an iterator over another pipeline for {path}.")

    def _check(self, number: int, cell: Cell) -> None:
        array = self.saved.arrays[number]
        kind = Type(dtypes.FROM_NUMPY[array.dtype], array.shape)
        if kind.dtype is not cell.dtype or not shapes.covers(cell.shape, kind.shape):
            raise ValueError(
                f"The checkpoint {self.prefix} has a value of type {kind} and shape {array.shape} "
                f"for {path_of(self.saved.keys[number])}, but the Variable {cell.name!r} "
                f"is of type {Type(cell.dtype, cell.shape)} and shape {shapes.describe(cell.shape)}."
            )

    def _assign(self, number: int, state: State) -> None:
        _stop_watching(cell_of(state))
        tracking.assign(state, self.saved.arrays.pop(number))
        self.restored[cell_of(state)], self._owners[number] = number, weakref.ref(state)
        del self.unused[number]


def path_of(key: str) -> str:
    """The object path in a bundle's key."""
    return key.partition("/.ATTRIBUTES/")[0]


_lock = threading.RLock()
_waiting: list[Restoration] = []
_looking = False


def look_again() -> None:
    """Restore whatever has appeared since the waiting restores last looked."""
    global _looking
    with _lock:
        if _looking:
            return
        _looking = True
        try:
            for restoration in list(_waiting):
                restoration.look_again()
        finally:
            _looking = False
            _prune()


def _prune() -> None:
    _waiting[:] = [
        each for each in _waiting if each.saved.arrays and any(holder() is not None for holder, _ in each._incomplete)
    ]
    variable.creation_hooks[:] = [_watch] if _waiting else []
    module.attribute_hooks[:] = [_attached] if _waiting else []


def _attached(value: Any) -> None:
    if tracking.is_trackable(value):
        look_again()


class _WatchedCell(Cell):
    """What a cell's class is while it is watched, so that other cells pay nothing."""

    uses = 0

    def _before_use(self) -> None:
        self.uses += 1
        look_again()
        if not _waiting or self.uses > _MOST_USES:
            _stop_watching(self)

    def read(self) -> np.ndarray:
        self._before_use()
        return Cell.read(self)

    def held(self) -> Any:
        self._before_use()
        return Cell.held(self)

    def write(self, array: Any) -> None:
        self._before_use()
        Cell.write(self, array)

    def exclusive(self) -> np.ndarray:
        self._before_use()
        return Cell.exclusive(self)


def _watch(cell: Cell) -> None:
    if type(cell) is Cell:
        cell.__class__ = _WatchedCell


def _stop_watching(cell: Cell) -> None:
    cell.__class__ = Cell if type(cell) is _WatchedCell else type(cell)
