"""Memory on a GPU, and the arrays that lie in it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from autograph.runtime.devices import DeviceArray

if TYPE_CHECKING:
    from autograph.runtime.cuda.gpu import Gpu

SMALL = 1024  # Bytes. The host keeps its copy of an array that is no larger.
_DLPACK_CUDA = 2


class Usage:
    """How many bytes a GPU's allocations hold."""

    current = peak = 0


class Allocation:
    """Bytes that stay for as long as `owner` does. Those with no `usage` belong to another library."""

    def __init__(self, address: int, size: int, owner: Any, usage: Usage | None = None) -> None:
        self.address, self.size, self.owner, self.usage = address, size, owner, usage
        if usage is not None:
            usage.current += size
            usage.peak = max(usage.peak, usage.current)

    def __del__(self) -> None:
        if self.usage is not None:
            self.usage.current -= self.size


NOTHING = Allocation(0, 0, None)


class GpuArray(DeviceArray):
    """A C-contiguous array on a GPU. A small one may so far be only on the `host`, and have no `memory`."""

    device: Gpu

    def __init__(
        self,
        gpu: Gpu,
        dtype: np.dtype,
        shape: tuple[int, ...],
        memory: Allocation | None,
        host: np.ndarray | None = None,
    ) -> None:
        super().__init__(gpu, dtype, shape)
        self.memory, self.host = memory, host

    def fetch(self) -> np.ndarray:
        """The elements, once the kernels that make them have finished."""
        if self.host is not None:
            return self.host
        assert self.memory is not None
        array = np.empty(self.shape, self.dtype)
        with self.device.driver.current():
            self.device.driver.download(array, self.memory.address)
        if array.nbytes <= SMALL and self.memory.usage is not None:
            self.host = array
        return array

    def as_cupy(self) -> Any:
        """A CuPy array of the same memory."""
        memory = self.device.memory_of(self)
        return self.device.driver.view(memory.address, self.dtype, self.shape, memory)

    def share(self, copy: bool | None = None, **options: Any) -> Any:
        """A DLPack capsule."""
        with self.device.driver.current():
            if copy:  # CuPy's own export copies only to the CPU.
                return self.as_cupy().copy().__dlpack__(**options)
            return self.as_cupy().__dlpack__(copy=copy, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self.device.number
