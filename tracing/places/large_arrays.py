"""Large NumPy arrays as places. One is read whole, and only to tell whether it has changed."""

from __future__ import annotations

import weakref
from typing import Any, ClassVar

import numpy as np

from autograph.tracing.places.foreign import is_foreign
from autograph.tracing.places.place import Contents

_SMALL_ARRAY_BYTES = 1 << 14


class ArrayImage:
    """A copy of an array. Those that are alike are shared, so that one copy serves all snapshots and guards."""

    __slots__ = ("__weakref__", "contents", "dtype", "shape")
    _latest: ClassVar[weakref.WeakValueDictionary[int, ArrayImage]] = weakref.WeakValueDictionary()

    def __init__(self, array: np.ndarray) -> None:
        self.dtype, self.shape = array.dtype, array.shape
        self.contents: Any = array.tolist() if array.dtype.hasobject else array.tobytes()

    @classmethod
    def of(cls, array: np.ndarray) -> ArrayImage:
        image = cls._latest.get(id(array))
        if image is None or not image.matches(array):
            image = cls._latest[id(array)] = cls(array)
        return image

    def matches(self, array: np.ndarray) -> bool:
        """Whether an array has this dtype, shape and bits."""
        if array.dtype != self.dtype or array.shape != self.shape:
            return False
        if self.dtype.hasobject:
            return bool(array.tolist() == self.contents)
        # `startswith` takes any buffer, so the array is compared where it lies.
        is_buffer = array.flags.c_contiguous and self.dtype.kind in "biufc"
        return bool(self.contents.startswith(array if is_buffer else array.tobytes()))


class LargeArray(Contents):
    """The contents of a large array, which are read as an ArrayImage."""

    __slots__ = ()

    def read(self) -> ArrayImage:
        return ArrayImage.of(self.holder if type(self.holder) is np.ndarray else np.asarray(self.holder))

    def write(self, value: Any) -> None:
        if self.holder.flags.writeable and self.holder.shape == value.shape:
            np.asarray(self.holder)[...] = np.frombuffer(value.contents, value.dtype).reshape(value.shape)

    def same(self, first: Any, second: Any) -> bool:
        return first is second or first.contents == second.contents


def is_large_array(thing: Any) -> bool:
    """Whether the object is an array that can change, and is too large to copy for every snapshot."""
    is_array = issubclass(type(thing), np.ndarray) and not is_foreign(thing)
    return is_array and thing.flags.writeable and thing.nbytes > _SMALL_ARRAY_BYTES
