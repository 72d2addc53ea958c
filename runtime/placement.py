"""Which device runs an op or a call, and when: names, scopes, the settings, and the choice."""

from __future__ import annotations

import contextlib
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from autograph.runtime import dtypes, numerics, ops
from autograph.runtime.cuda import discovery
from autograph.runtime.devices import (
    CPU,
    LOCAL_TASK,
    Device,
    DeviceArray,
    DeviceError,
    catch_up,
    device_of,
    placement_active,
    resolved,
    result_types,
    thread,
)
from autograph.runtime.errors import Location, ResourceExhaustedError
from autograph.runtime.graph import Graph

if TYPE_CHECKING:
    from autograph.runtime.executable import Executable

_NAME = re.compile(
    r"(?:/?job:(\w+))?(?:/?replica:(\d+))?(?:/?task:(\d+))?(?:/?(?:device:)?([cgt]pu)(?::(?:(\d+)|\*))?)?", re.I
)
_DLPACK_GPUS = (2, 13)  # CUDA's own memory, and managed memory.


class Spec(NamedTuple):
    """The parts of a device's name. Those that it leaves out are None."""

    job: str | None
    replica: int | None
    task: int | None
    kind: str | None
    number: int | None

    @classmethod
    def parse(cls, name: object) -> Spec:
        """Take a name apart."""
        if not (isinstance(name, str) and (match := _NAME.fullmatch(name))):
            raise ValueError(f'{name!r} is not a device name such as "/CPU:0" or "GPU:0"')
        job, replica, task, kind, number = match.groups()
        replica, task, number = (None if part is None else int(part) for part in (replica, task, number))
        return cls(job, replica, task, kind and kind.upper(), number)


class _Settings:
    soft = True
    logging = False
    visible_gpus: list[int] | None = None  # The physical number of GPU:0, GPU:1 and so on. None is all of them.


settings = _Settings()

resolvers: list[Callable[[Spec], Device | None]] = []
"""Each gives the device that a name with a job of another machine stands for, or None if it does not know the job."""


def set_logging(enabled: bool) -> None:
    """Say on stderr where each op and call runs, or stop."""
    settings.logging = enabled
    (placement_active.add if enabled else placement_active.discard)("logging")


def visible_gpus() -> list[int]:
    """The physical numbers of the GPUs that may be used."""
    chosen = settings.visible_gpus
    return [] if chosen == [] else [number for number in discovery.usable_gpus() if not chosen or number in chosen]


def find(name: str) -> Device:
    """The device with a name. If there is none, the error says what is missing."""
    spec, reason = Spec.parse(name), "there is no such device"
    number = spec.number or 0
    if spec.job not in (None, "localhost") or spec.task:
        if device := next(filter(None, (resolver(spec) for resolver in resolvers)), None):
            return device
        reason = "no cluster with that job and task is connected"
    elif spec.kind in (None, "CPU") and number == 0:
        return CPU
    elif spec.kind == "TPU":
        reason = "TPUs are not supported"
    elif spec.kind == "GPU":
        if number < len(visible := visible_gpus()):
            return discovery.gpu(visible[number], number)
        reason = discovery.what_is_missing() or f"{len(visible)} of {len(discovery.usable_gpus())} GPUs are visible"
    raise DeviceError(f"Cannot use the device {name!r}: {reason}.")


def find_or_fall_back(name: str) -> Device:
    """The device with a name or, under soft placement, the nearest that there is."""
    try:
        return find(name)
    except DeviceError:
        if not settings.soft:
            raise
        return find("GPU:0") if Spec.parse(name).kind == "GPU" and visible_gpus() else CPU


@contextlib.contextmanager
def scope(device: Device | None) -> Iterator[None]:
    """Send this thread's work to a device, or with None, leave the choice open."""
    outer, token = thread.scope, object()
    try:
        thread.scope = device
        if device not in (None, CPU):
            placement_active.add(token)
        yield
    finally:
        thread.scope = outer
        placement_active.discard(token)


def place(array: Any) -> Any:
    """A new tensor's array, on the device of the current scope."""
    return array if thread.scope is None or array.dtype.hasobject else thread.scope.put(array)


def adopt(value: Any) -> Any:
    """Another library's array on a GPU, sharing its memory through DLPack; or None if the value is no such thing."""
    if not hasattr(type(value), "__dlpack_device__"):
        return None
    kind, physical = value.__dlpack_device__()
    if kind not in _DLPACK_GPUS:
        return None
    if physical not in visible_gpus():
        raise DeviceError(
            f"Cannot use an array on GPU {physical}: {discovery.what_is_missing() or 'it is not visible'}."
        )
    return discovery.gpu(physical, visible_gpus().index(physical)).adopt(value)


def _holder(arrays: Sequence[Any]) -> Device | None:
    """The device of the first array that is not on the CPU."""
    return next((each.device for each in arrays if isinstance(each, DeviceArray) and each.device is not CPU), None)


def _log(name: str, device: Device) -> None:
    if settings.logging:
        print(f"Executing op {name} in device {device.name}", file=sys.stderr)


def run_op(
    op: ops.Primitive, arrays: Sequence[Any], attrs: dict[str, Any], location: Callable[[], Location | None]
) -> Sequence[Any]:
    """Run an eager op in the scope's device or else its operands', or queue it."""
    cell = attrs.get("cell")
    device = thread.scope or _holder(arrays) or (device_of(cell.stored) if cell else CPU)
    if not (op is ops.read_variable or device.can_run(op, arrays, attrs)):
        if thread.scope is not None and not settings.soft and not op.calls_user_code:
            kinds = ", ".join(dtypes.FROM_NUMPY[array.dtype].name for array in arrays)
            raise DeviceError(f"{device.name} cannot run it on {kinds}, and soft placement is off")._blame(op.name)
        device = CPU
    _log(op.name, device)
    line = location() if (is_checked := numerics.is_checking()) else None

    def work() -> Sequence[Any]:
        if op is ops.read_variable and cell is not None:
            return [cell.held()]
        results = device.run_op(op, operands := [resolved(array) for array in arrays], attrs)
        if is_checked:
            numerics.check(op, attrs, results, operands, line)
        return results

    if thread.queue is None or op is ops.callback:
        catch_up()
        try:
            return work()
        except ResourceExhaustedError as error:
            raise error._blame(op.name, location()) from None
    return thread.queue.submit(work, device, result_types(op, arrays, attrs), location())


def run_function(executable: Executable, arrays: Sequence[Any]) -> Sequence[Any]:
    """Run a graph where it was asked to, or else where its tensors are; or queue it."""
    device = (
        (None if executable.requested is CPU else executable.requested)
        or thread.scope
        or _holder([*arrays, *[cell.stored for cell in executable.variables]])
        or CPU
    )
    if executable.changes_arguments and not device.name.startswith(LOCAL_TASK):
        device = CPU  # Another process would change its own copies.
    _log(executable.name, device)
    if numerics.is_checking():
        executable = executable.checked

    def work() -> Sequence[Any]:
        return device.run_function(executable, [resolved(array) for array in arrays])

    # Python that the graph calls, and its writes to arguments, would otherwise race with its caller.
    if thread.queue is None or executable.calls_python or executable.changes_arguments:
        catch_up()
        return work()
    return thread.queue.submit(work, device, [value.type for value in executable.graph.outputs], None)


def requested(graph: Graph) -> Device | None:
    """The device that scopes inside a function, or inside those that it calls, ask for. Any other beats the CPU."""
    names = dict.fromkeys(node.device for node in graph.walk() if node.device)
    return min(map(find_or_fall_back, names), key=lambda device: device is CPU, default=None)


def in_order(change: Callable[[], None], location: Callable[[], Location | None]) -> None:
    """Run several eager ops that give no result, or queue them as one piece of work."""
    if thread.queue is None:
        change()
    else:
        thread.queue.submit(scope(thread.scope)(change), CPU, (), location())


@contextlib.contextmanager
def at_once() -> Iterator[None]:
    """Finish what is queued, and queue nothing for a while. A thread must not wait for its queue under a lock."""
    catch_up()
    paused, thread.queue = thread.queue, None
    try:
        yield
    finally:
        thread.queue = paused


def synchronize() -> None:
    """Wait for this thread's queued work and for every GPU."""
    catch_up()
    for device in discovery.opened.values():
        device.synchronize()
