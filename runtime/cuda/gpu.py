"""A GPU as a device: its memory, its eager ops and its functions."""

from __future__ import annotations

import functools
import gc
import sys
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autograph.runtime import dtypes, errors, ops, shapes
from autograph.runtime.backend import Run
from autograph.runtime.cells import Cell
from autograph.runtime.cuda import discovery
from autograph.runtime.cuda.backend import CudaBackend
from autograph.runtime.cuda.driver import Driver
from autograph.runtime.cuda.memory import NOTHING, SMALL, Allocation, GpuArray, Usage
from autograph.runtime.devices import LOCAL_TASK, Device, resolved, result_types
from autograph.runtime.graph import Graph, Type

if TYPE_CHECKING:
    from autograph.runtime.executable import Executable

_EAGER_OPS_KEPT = 1024
_SAME_ELEMENTS = (ops.identity, ops.stop_gradient, ops.reshape, ops.ensure_shape)


class Gpu(Device):
    """One GPU. CUDA knows it by its `number`, and users by the one in its name."""

    def __init__(self, number: int, logical_number: int) -> None:
        super().__init__(f"{LOCAL_TASK}/device:GPU:{logical_number}")
        self.number = number
        self.driver = Driver(number)
        self._backend = CudaBackend(self)
        self._usage = Usage()
        self._copies: dict[int, tuple[weakref.ref[np.ndarray], Allocation]] = {}  # Of NumPy arrays, by their ids.
        self._eager = functools.lru_cache(_EAGER_OPS_KEPT)(self._compile_op)

    # Memory.

    def allocate(self, size: int) -> Allocation:
        """Memory from the pool. When there is none, all that can be is given back before it is an error."""
        if size <= 0:
            return NOTHING
        for relief in (self._release_pool, self._collect_garbage, None):
            try:
                return Allocation(*self.driver.allocate(size), self._usage)
            except MemoryError:
                if relief is not None:
                    relief()
        raise errors.ResourceExhaustedError(f"cannot allocate {size:,} bytes on {self.name}")

    def _release_pool(self) -> None:
        self._copies.clear()
        self.driver.release_pool()

    def _collect_garbage(self) -> None:
        gc.collect()
        self.driver.release_pool()

    def memory_info(self) -> dict[str, int]:
        return {"current": self._usage.current, "peak": self._usage.peak}

    def reset_peak(self) -> None:
        self._usage.peak = self._usage.current

    def synchronize(self) -> None:
        with self.driver.current():
            self.driver.synchronize()

    def _holds(self, array: Any) -> bool:
        return isinstance(array, GpuArray) and array.device is self

    def fill(self, memory: Allocation, array: Any) -> None:
        """Copy an array, from wherever it is."""
        if self._holds(array) and array.memory is not None:
            self.driver.copy(memory.address, array.memory.address, array.nbytes)
        else:
            self.driver.upload(memory.address, np.asarray(array, array.dtype.newbyteorder("="), "C"))

    def _copy_of(self, array: Any) -> Allocation:
        memory = self.allocate(array.nbytes)
        self.fill(memory, array)
        return memory

    def memory_of(self, array: Any) -> Allocation:
        """Memory that holds the elements. A tensor never changes, so its copy serves for as long as it lives."""
        if self._holds(array := resolved(array)):
            array.memory = array.memory or self._copy_of(array)
            return array.memory
        found = self._copies.get(key := id(array))
        if found is None:
            array = array if isinstance(array, (np.ndarray, GpuArray)) else np.asarray(array)
            copies, key = self._copies, id(array)
            found = copies[key] = weakref.ref(array, lambda _: copies.pop(key, None)), self._copy_of(array)
        return found[1]

    def exclusive(self, cell: Cell) -> Allocation:
        """A Variable's elements, in memory that the holder of its lock may change."""
        array = resolved(cell.stored)
        ours = self._holds(array) and array is cell.stored and bool(array.memory and array.memory.usage)
        # The array is held by the cell and by us, and its memory by the array. getrefcount adds one to each.
        unshared = ours and sys.getrefcount(array) == 3 and sys.getrefcount(array.memory) == 2
        return array.memory if unshared else self._copy_of(array)

    def put(self, array: Any) -> Any:
        if self._holds(array := resolved(array)) or not _is_native(array.dtype):
            return array
        if array.nbytes <= SMALL:
            return GpuArray(self, array.dtype, array.shape, None, np.asarray(array))
        with self.driver.current():
            return GpuArray(self, array.dtype, array.shape, self._copy_of(array))

    def adopt(self, value: Any) -> Any:
        """An array of another library's. Its memory is shared, if its elements lie one after another."""
        view, address = self.driver.adopt(value)
        dtype, memory = dtypes.as_dtype(view.dtype).dtype, Allocation(address, view.nbytes, view)
        self.outlast_kernels(memory, view)  # Its library would reuse the memory on a stream of its own.
        array = GpuArray(self, dtype, view.shape, memory)
        return array if _is_native(dtype) else array.fetch()

    def outlast_kernels(self, user: object, resource: object) -> None:
        """Keep a resource until its user has gone, and the kernels that were launched by then are done."""
        weakref.finalize(user, self._let_go, resource).atexit = False

    def _let_go(self, resource: object) -> None:
        if discovery.opened.get(self.number) is self:  # Not after a fork.
            self.synchronize()

    # Running.

    def run_function(self, executable: Executable, arrays: Sequence[Any]) -> Sequence[Any]:
        return executable.on_device(self, self._backend)(*arrays)

    def can_run(self, op: ops.Primitive, arrays: Sequence[Any], attrs: dict[str, Any]) -> bool:
        kinds = [array.dtype for array in arrays] + [attrs[name].dtype for name in ["dtype"] if name in attrs]
        return not op.calls_user_code and all(map(_is_native, kinds))

    def run_op(self, op: ops.Primitive, arrays: Sequence[Any], attrs: dict[str, Any]) -> Sequence[Any]:
        types = result_types(op, arrays, attrs)
        if "cell" in attrs:
            self._write(op, arrays, **attrs)
            return []
        if op is ops.shape:
            return [self.put(np.array(arrays[0].shape, np.int64))]
        if all(map(self._is_small_and_at_hand, arrays)) and all(map(_is_small, types)):  # Such as sizes and indices.
            return [self.put(result) for result in super().run_op(op, arrays, attrs)]
        if op in _SAME_ELEMENTS and shapes.is_static(shape := types[0].shape):
            with self.driver.current():
                return [GpuArray(self, arrays[0].dtype, shape, self.memory_of(arrays[0]))]
        # One kernel serves all sizes, but those that broadcast and those of an operand that holds a shape.
        kinds = tuple(
            Type(dtypes.FROM_NUMPY[x.dtype], tuple(n if n == 1 or place in op.sized_by else None for n in x.shape))
            for place, x in enumerate(arrays)
        )
        return self._eager(op, kinds, tuple(attrs.items()))(*arrays)

    def _is_small_and_at_hand(self, array: Any) -> bool:
        return array.nbytes <= SMALL and not (self._holds(array) and array.memory)

    def _compile_op(self, op: ops.Primitive, kinds: tuple[Type, ...], attrs: tuple[tuple[str, Any], ...]) -> Run:
        graph = Graph()
        graph.outputs = graph.add(op, [graph.add_input(*kind) for kind in kinds], dict(attrs), None).outputs
        return self._backend.compile(graph)

    def _write(self, op: ops.Primitive, arrays: Sequence[Any], cell: Cell, **attrs: Any) -> None:
        with cell.lock:
            if isinstance(op, ops.UpdateVariable):
                arrays = self.run_op(op.update, [resolved(cell.held()), *arrays], attrs)
            cell.write(self.put(arrays[0]))


def _is_native(dtype: np.dtype) -> bool:
    return dtype.kind in "biufc"


def _is_small(kind: Type) -> bool:
    size = shapes.size(kind.shape)
    return size is not None and size * kind.dtype.size <= SMALL
