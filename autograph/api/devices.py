"""Devices: which there are, which to use, their memory, and whether ops wait for their results."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from autograph.runtime import devices, placement
from autograph.runtime.cuda import discovery
from autograph.runtime.pickling import pickled_as
from autograph.tracing.context import state


class PhysicalDevice(NamedTuple):
    """A device of this machine."""

    name: str
    device_type: str


class LogicalDevice(NamedTuple):
    """A device as `tf.device` names it."""

    name: str
    device_type: str


_CPU = PhysicalDevice("/physical_device:CPU:0", "CPU")


def device(device_name: str | LogicalDevice | None) -> contextlib.AbstractContextManager[None]:
    """Run ops and decorated functions on a device, such as "/CPU:0" or "GPU:0". None leaves the choice open.

    Inside a decorated function, it places the ops of its block, and the rest follow the first GPU that is named.
    """
    name = device_name.name if isinstance(device_name, LogicalDevice) else device_name
    if name is not None:
        placement.Spec.parse(name)
    return _Scope(name)


@pickled_as("_Scope")
class _Scope:
    """The context of `tf.device`. It can be entered again, as TensorFlow's can."""

    def __init__(self, name: str | None) -> None:
        self._name = name
        self._open: list[contextlib.AbstractContextManager[None]] = []

    def __enter__(self) -> None:
        self._open.append(_using(self._name))
        self._open[-1].__enter__()

    def __exit__(self, *exception: object) -> None:
        self._open.pop().__exit__(None, None, None)


@contextlib.contextmanager
def _using(name: str | None) -> Iterator[None]:
    if name and "worker" in name:
        importlib.import_module("autograph.distribute.remote")  # It tells placement of that job.
    chosen = placement.find_or_fall_back(name) if name else None
    graph = state.graph
    start = len(graph.nodes) if graph else 0
    with placement.scope(chosen):
        yield
    for node in graph.nodes[start:] if graph else ():
        if node.device is None:  # An inner scope has the last word.
            node.device = chosen.name if chosen else ""


def _gpus(numbers: Iterable[int]) -> list[PhysicalDevice]:
    return [PhysicalDevice(f"/physical_device:GPU:{number}", "GPU") for number in numbers]


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The devices of one type, such as "CPU" or "GPU", or all of them."""
    gpus = _gpus(discovery.usable_gpus()) if device_type in (None, "GPU") else []
    return [_CPU, *gpus] if device_type in (None, "CPU") else gpus


def get_visible_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The devices that functions may run on. The CPU is always one."""
    gpus = _gpus(placement.visible_gpus()) if device_type in (None, "GPU") else []
    return [_CPU, *gpus] if device_type in (None, "CPU") else gpus


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    """The visible devices, under the names that `tf.device` takes."""
    kinds = [each.device_type for each in get_visible_devices(device_type)]
    return [LogicalDevice(f"/device:{kind}:{kinds[:place].count(kind)}", kind) for place, kind in enumerate(kinds)]


def set_visible_devices(devices: PhysicalDevice | Iterable[PhysicalDevice], device_type: str | None = None) -> None:
    """Choose the devices of one type, or of all, that may be used. `set_visible_devices([], "GPU")` leaves the CPU."""
    chosen = [devices] if isinstance(devices, PhysicalDevice) else list(devices)
    for each in chosen:
        _require_known(each)
        if device_type not in (None, each.device_type):
            raise ValueError(f"{each!r} is not a device of type {device_type!r}.")
    if device_type in (None, "GPU"):
        numbers = [
            number for number, gpu in zip(discovery.usable_gpus(), list_physical_devices("GPU")) if gpu in chosen
        ]
        if discovery.opened and numbers != placement.visible_gpus():
            raise RuntimeError("The visible devices cannot change once a GPU has been used. Fix: choose them first.")
        placement.settings.visible_gpus = numbers


def _require_known(device: PhysicalDevice) -> None:
    if device not in list_physical_devices():
        raise ValueError(f"{device!r} is not one of the devices that tf.config.list_physical_devices() gives.")


def set_soft_device_placement(enabled: bool) -> None:
    """Choose whether work that a requested device cannot do runs elsewhere, which is the default, or is an error."""
    placement.settings.soft = bool(enabled)


def get_soft_device_placement() -> bool:
    """Whether `set_soft_device_placement` is on."""
    return placement.settings.soft


def set_log_device_placement(enabled: bool) -> None:
    """Choose whether each eager op, and each call of a decorated function, names its device on stderr."""
    placement.set_logging(bool(enabled))


def get_log_device_placement() -> bool:
    """Whether `set_log_device_placement` is on."""
    return placement.settings.logging


def set_memory_growth(device: PhysicalDevice, enable: bool) -> None:
    """Accepted for any device. Memory is always taken as it is needed."""
    _require_known(device)


def get_memory_growth(device: PhysicalDevice) -> bool:
    """True, since memory is always taken as it is needed."""
    _require_known(device)
    return True


def get_memory_info(device: str) -> dict[str, int]:
    """The `current` and `peak` bytes of a GPU's tensors and buffers, or for the CPU, of the whole process."""
    return _named(device).memory_info()


def reset_memory_stats(device: str) -> None:
    """Start a GPU's peak again from what is in use now."""
    _named(device).reset_peak()


def _named(name: str) -> devices.Device:
    try:
        found = placement.find(name)
    except devices.DeviceError as error:
        raise ValueError(str(error)) from None
    devices.catch_up()
    return found


def set_synchronous_execution(enable: bool | None) -> None:
    """With False, this thread's eager ops and calls are queued in order, and an error waits for the next read."""
    from autograph.runtime import queueing

    queueing.set_asynchronous(enable is not None and not enable)


def get_synchronous_execution() -> bool:
    """Whether this thread's ops are done by the time that they return."""
    return devices.thread.queue is None


def sync_devices() -> None:
    """Wait for all that this thread has queued and for every GPU, and raise any error that has not been seen."""
    placement.synchronize()


def gpu_device_name() -> str:
    """The name of the first visible GPU, or an empty string."""
    return next((gpu.name for gpu in list_logical_devices("GPU")), "")
