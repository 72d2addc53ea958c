"""`tf.config`: how functions are run, on which devices and with how many threads."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import NamedTuple

from runtime.cpu.library import thread_count
from tracing.function.polymorphic import switch


def run_functions_eagerly(run_eagerly: bool) -> None:
    """While this is on, decorated functions run as plain Python, on every thread. It is meant for debugging."""
    switch.eager = bool(run_eagerly)


def functions_run_eagerly() -> bool:
    """Whether `run_functions_eagerly` is on."""
    return switch.eager


class PhysicalDevice(NamedTuple):
    """A device of this machine."""

    name: str
    device_type: str


class LogicalDevice(NamedTuple):
    """A device as `tf.device` names it."""

    name: str
    device_type: str


_CPU = PhysicalDevice("/physical_device:CPU:0", "CPU")
_threads = {"intra_op": 0, "inter_op": 0}


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The devices of one type, such as "CPU" or "GPU", or all of them."""
    return [_CPU] if device_type in (None, _CPU.device_type) else []


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    """The visible devices, under the names that `tf.device` takes."""
    visible = get_visible_devices(device_type)
    return [LogicalDevice(name.replace("physical_", ""), kind) for name, kind in visible]


def get_visible_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The devices that functions may run on. The CPU is always one."""
    return list_physical_devices(device_type)


def set_visible_devices(devices: PhysicalDevice | Iterable[PhysicalDevice], device_type: str | None = None) -> None:
    """Choose the devices of one type that functions may run on. `set_visible_devices([], "GPU")` leaves the CPU."""
    for device in [devices] if isinstance(devices, PhysicalDevice) else devices:
        _require_known(device)


def set_memory_growth(device: PhysicalDevice, enable: bool) -> None:
    """Accepted for any device. Memory is always taken as it is needed."""
    _require_known(device)


def get_memory_growth(device: PhysicalDevice) -> bool:
    """True, since memory is always taken as it is needed."""
    _require_known(device)
    return True


def _require_known(device: PhysicalDevice) -> None:
    if device not in list_physical_devices():
        raise ValueError(f"{device!r} is not one of the devices that tf.config.list_physical_devices() gives.")


def set_intra_op_parallelism_threads(num_threads: int) -> None:
    """Use this many threads from the next call on. With 0, use one for each CPU that the process may use."""
    thread_count.set_thread_count(num_threads)
    _threads["intra_op"] = operator.index(num_threads)


def get_intra_op_parallelism_threads() -> int:
    """The number that was set, or 0 if it is chosen automatically."""
    return _threads["intra_op"]


def set_inter_op_parallelism_threads(num_threads: int) -> None:
    """Record a number of threads. One pool does all the work, and `set_intra_op_parallelism_threads` sizes it."""
    if operator.index(num_threads) < 0:
        raise ValueError(f"The number of threads must be positive, or 0 to choose automatically, not {num_threads}.")
    _threads["inter_op"] = operator.index(num_threads)


def get_inter_op_parallelism_threads() -> int:
    """The number that was set, or 0."""
    return _threads["inter_op"]
