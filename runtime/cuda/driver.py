"""Every call into CuPy, apart from its array routines. All work goes to a device's default stream, in order."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import cupy
import cupyx
import numpy as np
from cupy.cuda import driver, runtime

from autograph.runtime.cuda import nvrtc
from autograph.runtime.dtypes import DType

if TYPE_CHECKING:
    from autograph.runtime.cuda.products import Matrices

_DEFAULT_STREAM = 0
_LARGEST = 1 << 60  # Bytes. CuPy rounds a size up, which must not overflow.
_GRAPHS_KEPT = 16  # For each module.

Launch = tuple[str, int, int, bytes]  # A kernel's name, the blocks, the threads of each, and its parameter.


def capabilities() -> list[int]:
    """Each GPU's compute capability, such as 90."""
    return [int(cupy.cuda.Device(number).compute_capability) for number in range(runtime.getDeviceCount())]


def has_context(number: int) -> bool:
    """Whether anything in this process has started to use a GPU."""
    from cuda.bindings.driver import cuDevicePrimaryCtxGetState

    return bool(cuDevicePrimaryCtxGetState(number)[2])


class Module:
    """Compiled kernels."""

    def __init__(self, binary: bytes, names: Sequence[str]) -> None:
        self._module = cupy.cuda.Module()
        if names:
            self._module.load(binary)
        self._kernels = {name: self._module.get_function(name).ptr for name in names}
        self._graphs: dict[tuple[Launch, ...], Any] = {}

    def launch(self, name: str, blocks: int, threads: int, words: bytes, stream: int = _DEFAULT_STREAM) -> None:
        parameters = ctypes.c_char_p(words)  # The driver takes an array of pointers, and this is an array of one.
        driver.launchKernel(
            self._kernels[name], blocks, 1, 1, threads, 1, 1, 0, stream, ctypes.addressof(parameters), 0
        )

    def capture(self, launches: tuple[Launch, ...]) -> Any:
        """A CUDA graph of the launches. It holds their addresses, which the pool tends to give the next call too."""
        if (graph := self._graphs.get(launches)) is None:
            stream = cupy.cuda.Stream(non_blocking=True)  # So that other threads may use the default one meanwhile.
            stream.begin_capture()
            try:
                for name, blocks, threads, words in launches:
                    self.launch(name, blocks, threads, words, stream.ptr)
            finally:
                graph = stream.end_capture()
            if len(self._graphs) >= _GRAPHS_KEPT:
                self._graphs.clear()
            self._graphs[launches] = graph
        return graph

    def replay(self, graph: Any) -> None:
        graph.launch(cupy.cuda.Stream.null)


class _Current:
    """Makes a GPU and its default stream current, and gives the stream that the caller had.

    CuPy's own context managers would forget a device or a stream that the caller had chosen by `use`.
    """

    def __init__(self, number: int) -> None:
        self._number = number

    def __enter__(self) -> Any:
        self._device = runtime.getDevice()
        runtime.setDevice(self._number)
        self._stream = cupy.cuda.get_current_stream()
        if self._stream.ptr != _DEFAULT_STREAM:
            cupy.cuda.Stream.null.use()
        return self._stream

    def __exit__(self, *error: object) -> None:
        if self._stream.ptr != _DEFAULT_STREAM:
            self._stream.use()
        # Choosing a device makes a context, which would take memory on GPU 0 even if that is hidden.
        if self._device != self._number and has_context(self._device):
            runtime.setDevice(self._device)


class Driver:
    """One GPU. Apart from `load` and `adopt`, the methods must be called while it is `current`."""

    def __init__(self, number: int) -> None:
        self._number, self.array_module = number, cupy
        self._pool = cupy.get_default_memory_pool()  # Shared with users' CuPy arrays. It has a part for each GPU.

    def current(self) -> _Current:
        return _Current(self._number)

    @functools.cached_property
    def blocks_to_fill(self) -> int:
        """How many blocks of 256 threads can be under way at once."""
        return 8 * runtime.deviceGetAttribute(runtime.cudaDevAttrMultiProcessorCount, self._number)

    def load(self, source: str, names: Sequence[str]) -> Module:
        binary = nvrtc.compiled(source, int(cupy.cuda.Device(self._number).compute_capability)) if names else b""
        with self.current():
            return Module(binary, names)

    def allocate(self, size: int) -> tuple[int, int, Any]:
        """The address, the size, and the object that holds the memory. Raises MemoryError if there is none."""
        if size > _LARGEST:
            raise MemoryError
        pointer = self._pool.malloc(size)
        return pointer.ptr, size, pointer

    def release_pool(self) -> None:
        self._pool.free_all_blocks()

    def upload(self, address: int, array: np.ndarray) -> None:
        """This waits for all earlier work. Only the synchronous copy promises to be done with the array on return."""
        if array.size:
            runtime.memcpy(address, array.ctypes.data, array.nbytes, runtime.memcpyHostToDevice)

    def download(self, array: np.ndarray, address: int) -> None:
        """This waits for all earlier work."""
        if array.size:
            runtime.memcpy(array.ctypes.data, address, array.nbytes, runtime.memcpyDeviceToHost)

    def copy(self, target: int, source: int, size: int) -> None:
        if size:
            runtime.memcpyAsync(target, source, size, runtime.memcpyDeviceToDevice, _DEFAULT_STREAM)

    def clear(self, address: int, size: int) -> None:
        runtime.memsetAsync(address, 0, size, _DEFAULT_STREAM)

    def synchronize(self) -> None:
        runtime.streamSynchronize(_DEFAULT_STREAM)

    def multiply(
        self, a: Matrices, b: Matrices, result: int, sizes: tuple[int, int, int, int], operand: DType, total: DType
    ) -> None:
        """A batch of column-major products by cuBLAS. The sizes are the batch, the rows, the columns and the depth."""
        cublas, (batch, rows, columns, depth) = cupy.cuda.cublas, sizes
        kinds = {2: runtime.CUDA_R_16F, 4: runtime.CUDA_R_32F, 8: runtime.CUDA_R_64F}
        one, zero = np.ones(1, total.dtype), np.zeros(1, total.dtype)
        cublas.gemmStridedBatchedEx(
            cupy.cuda.Device(self._number).cublas_handle,
            *[cublas.CUBLAS_OP_T if x.transposed else cublas.CUBLAS_OP_N for x in (a, b)],
            *(rows, columns, depth, one.ctypes.data),
            *[part for x in (a, b) for part in (x.address, kinds[operand.size], x.stride, x.batch_stride)],
            *(zero.ctypes.data, result, kinds[total.size], rows, rows * columns, batch),
            cublas.CUBLAS_COMPUTE_64F if total.size == 8 else cublas.CUBLAS_COMPUTE_32F,
            cublas.CUBLAS_GEMM_DEFAULT,
        )

    def view(self, address: int, dtype: np.dtype, shape: tuple[int, ...], owner: object) -> Any:
        """A CuPy array of our memory, which keeps its owner alive."""
        if 0 in shape:
            return cupy.empty(shape, dtype)
        memory = cupy.cuda.UnownedMemory(address, math.prod(shape) * dtype.itemsize, owner, self._number)
        return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, 0))

    def adopt(self, value: Any) -> tuple[Any, int]:
        """A C-contiguous CuPy array of any DLPack array on this GPU, and its address."""
        with self.current() as callers:
            # DLPack has the producer wait for its current stream, which for CuPy itself is by now the default one.
            if callers.ptr != _DEFAULT_STREAM:
                cupy.cuda.Stream.null.wait_event(callers.record())
            array = cupy.from_dlpack(value)
            if not array.flags.c_contiguous:
                array = array.copy()
                self.synchronize()  # The original may be freed to another stream.
        return array, array.data.ptr

    def strictly(self) -> contextlib.AbstractContextManager[None]:
        """Make CuPy's linear algebra raise NumPy's LinAlgError, where it would give wrong numbers."""
        return cupyx.errstate(linalg="raise")
