"""The storage of a Variable."""

from __future__ import annotations

import contextlib
import itertools
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from autograph.runtime import locks, shapes
from autograph.runtime.arrays import aligned_copy
from autograph.runtime.devices import catch_up, placement_active, resolved
from autograph.runtime.dtypes import DType
from autograph.runtime.errors import ShapeError
from autograph.runtime.shapes import Shape

_serial_numbers = itertools.count()


class Cell:
    """A mutable array that hands out immutable ones: it is changed in place only while nobody else holds it."""

    is_stream = False  # Whether it is the state of a stream of random numbers.

    def __init__(self, array: np.ndarray, dtype: DType, shape: Shape, name: str) -> None:
        self.dtype = dtype
        self.shape = shape
        self.name = name
        self.owner: Callable[[], Any] = lambda: None  # A weak reference to the Variable.
        self.lock = locks.reentrant()
        self.order = next(_serial_numbers)  # Cells are locked in this order, so that writers cannot deadlock.
        # How many running native calls hold the array's address. They hold the lock, but for a stop flag.
        self.pins = 0
        self._array = array
        self._allocated_here = False

    @property
    def stored(self) -> Any:
        """The array or the DeviceArray, to be looked at and not kept."""
        return self._array

    def read(self) -> np.ndarray:
        if placement_active:
            return np.asarray(self.held())
        with self.lock:
            return self._array.copy() if self.pins else self._array

    def held(self) -> Any:
        """The value, on whichever device it is."""
        catch_up()
        with self.lock:
            return self._array.copy() if self.pins else self._array

    def write(self, array: Any) -> None:
        if placement_active:
            catch_up()
            array = resolved(array)
        if not shapes.compatible(self.shape, array.shape):
            raise self.mismatch(array.shape)
        with self.lock:
            if self.pins:
                self._array[...] = array
            else:
                self._array, self._allocated_here = array, False

    def exclusive(self) -> np.ndarray:
        """The array, for the holder of the lock to change in place."""
        if not (self.pins or (self._allocated_here and self._is_unshared())):
            self._array, self._allocated_here = aligned_copy(self._array), True
        return self._array

    def mismatch(self, shape: Shape) -> ShapeError:
        wanted, given = shapes.describe(self.shape), shapes.describe(shape)
        return ShapeError(f"variable {self.name!r} has shape {wanted}, and cannot take a value of shape {given}")

    def _is_unshared(self) -> bool:
        # One reference is ours and one is getrefcount's. A view refers to the array or to the array's base.
        # A weak reference means that a GPU has a copy, which must not go stale.
        alone = sys.getrefcount(self._array) == 2 and not weakref.getweakrefcount(self._array)
        return alone and (self._array.base is None or sys.getrefcount(self._array.base) == 2)

    def __repr__(self) -> str:
        return f"<variable {self.name!r}>"


class _Held(threading.local):
    def __init__(self) -> None:
        self.locks: list[Locks] = []


_held = _Held()


class Locks:
    """The locks of the Variables that a call writes, as a context manager."""

    def __init__(self, cells: Iterable[Cell]) -> None:
        self._locks = [cell.lock for cell in sorted(cells, key=lambda cell: cell.order)]

    def __enter__(self) -> None:
        for count, lock in enumerate(self._locks):
            try:
                lock.acquire()
            except BaseException:  # Ctrl-C, while waiting.
                self._release(self._locks[:count])
                raise
        _held.locks.append(self)

    def __exit__(self, *exception: object) -> None:
        if _held.locks and _held.locks[-1] is self:
            _held.locks.pop()
            self._release(self._locks)

    def abandon(self) -> None:
        """Give back whatever is still held, after a Ctrl-C that may have cut `__enter__` or `__exit__` short."""
        _held.locks = [each for each in _held.locks if each is not self]
        for lock in set(self._locks).difference(*[outer._locks for outer in _held.locks]):
            with contextlib.suppress(RuntimeError):  # This thread does not hold it.
                lock.release()

    @staticmethod
    def _release(taken: list[threading.RLock]) -> None:
        for lock in taken:
            lock.release()


@contextlib.contextmanager
def unlocked() -> Iterator[None]:
    """Let go of the running call's locks. Users' code may want others, in any order, or wait for another thread."""
    held = _held.locks[-1:]
    for each in held:
        each.__exit__()
    try:
        yield
    finally:
        for each in held:
            each.__enter__()
