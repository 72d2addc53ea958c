"""What a device is, and what stands for an array that one holds. `runtime.placement` chooses among them."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autograph.runtime import dtypes
from autograph.runtime.errors import InvalidArgumentError
from autograph.runtime.graph import Type, Value
from autograph.runtime.pickling import pickled_as

if TYPE_CHECKING:
    from autograph.runtime.executable import Executable
    from autograph.runtime.ops.primitive import Primitive
    from autograph.runtime.queueing import Queue

LOCAL_TASK = "/job:localhost/replica:0/task:0"

placement_active: set[object] = set()
"""True if placement has anything to decide. It is a set of the reasons, such as arrays on a GPU, scopes and queues.

While it is empty, callers skip placement, and work runs at once on the CPU.
"""


@pickled_as("DeviceError")
class DeviceError(InvalidArgumentError, RuntimeError):
    """A device is not there, or cannot do what it was asked to. TensorFlow raises either base class for that."""


class Device:
    """Somewhere that ops run. This one is the CPU; a subclass takes arrays from anywhere, and gives DeviceArrays."""

    def __init__(self, name: str) -> None:
        self.name = name

    def put(self, array: Any) -> Any:
        """The array, as this device holds it."""
        return np.asarray(array)

    def can_run(self, op: Primitive, arrays: Sequence[Any], attrs: dict[str, Any]) -> bool:
        """Whether it has a form of the op for these operands."""
        return True

    def run_op(self, op: Primitive, arrays: Sequence[Any], attrs: dict[str, Any]) -> Sequence[Any]:
        """The results of one eager op."""
        return op.run([np.asarray(array) for array in arrays], attrs)

    def run_function(self, executable: Executable, arrays: Sequence[Any]) -> Sequence[Any]:
        """The outputs of a graph."""
        return executable.on_cpu(*map(np.asarray, arrays))

    def synchronize(self) -> None:
        """Wait until all that it was given to do is done."""

    def memory_info(self) -> dict[str, int]:
        """The bytes in use now and at most. For the CPU, those are the whole process's."""
        if not os.path.exists("/proc/self/status"):
            raise ValueError(f"The memory of {self.name} can be measured only on Linux.")
        with open("/proc/self/status") as status:
            fields = dict(line.split(":", 1) for line in status)
        current, peak = (1024 * int(fields[name].split()[0]) for name in ("VmRSS", "VmHWM"))
        return {"current": current, "peak": max(current, peak)}

    def reset_peak(self) -> None:
        """Measure the peak from now on."""
        raise ValueError(f"The peak of {self.name} is the process's, and cannot be reset.")

    def __repr__(self) -> str:
        return self.name


CPU = Device(f"{LOCAL_TASK}/device:CPU:0")


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    """An immutable array that is on another device, or not computed yet.

    A tensor or a Variable may hold one in place of a NumPy array. Its type is at hand. Any other use of it as an array
    fetches the elements, so code that knows nothing of devices stays right.
    """

    def __init__(self, device: Device, dtype: np.dtype, shape: tuple[int, ...] | None) -> None:
        self.device, self.dtype, self._shape = device, dtype, shape
        placement_active.add(id(self))

    def __del__(self, forget: Any = placement_active.discard) -> None:  # Bound early, since globals go first at exit.
        forget(id(self))

    def fetch(self) -> np.ndarray:
        """The elements, which the caller must not change."""
        raise NotImplementedError

    def resolved(self) -> Any:
        """The array, or the DeviceArray, that this is once it has been computed."""
        return self

    def __dlpack_device__(self) -> tuple[int, int]:
        held = self.resolved()
        return np.empty(0).__dlpack_device__() if held is self else held.__dlpack_device__()

    @property
    def shape(self) -> tuple[int, ...]:
        """The sizes. Those that depend on data have to be waited for."""
        return self.resolved().shape if self._shape is None else self._shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The bytes that the elements take."""
        return self.size * self.dtype.itemsize

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.fetch(), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if any(isinstance(target, DeviceArray) for target in options.get("out", ())):
            return NotImplemented
        return getattr(ufunc, method)(*[x.fetch() if isinstance(x, DeviceArray) else x for x in operands], **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(self.fetch(), name)

    def __getitem__(self, key: Any) -> Any:
        return self.fetch()[key]

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.fetch())

    def __bool__(self) -> bool:
        return bool(self.fetch())

    def __int__(self) -> int:
        return int(self.fetch())

    def __float__(self) -> float:
        return float(self.fetch())

    def __index__(self) -> int:
        return self.fetch().__index__()

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (self.fetch(),)

    def __str__(self) -> str:
        return str(self.fetch())

    def __repr__(self) -> str:
        return repr(self.fetch())


def device_of(array: Any) -> Device:
    """The device that holds an array."""
    return array.device if isinstance(array, DeviceArray) else CPU


def resolved(array: Any) -> Any:
    """The array, once it has been computed."""
    return array.resolved() if isinstance(array, DeviceArray) else array


def result_types(op: Primitive, arrays: Sequence[Any], attrs: dict[str, Any]) -> list[Type]:
    """Apply an op's type rule to arrays, fetching only the operands that it has to read."""
    values = [Value(dtypes.FROM_NUMPY[array.dtype], array.shape) for array in arrays]
    for position in op.sized_by:
        values[position].constant = np.asarray(arrays[position])
    return op.result_types(values, attrs)


class _Thread(threading.local):
    scope: Device | None = None  # What the innermost `tf.device` asks for.
    queue: Queue | None = None  # In asynchronous mode.


thread = _Thread()


def catch_up() -> None:
    """Wait for the work that this thread has queued, and raise its error if it had one."""
    if thread.queue is not None:
        thread.queue.drain()


def _stop_queueing() -> None:
    placement_active.discard(id(thread.queue))
    thread.queue = None


os.register_at_fork(after_in_child=_stop_queueing)  # The worker does not exist there.
