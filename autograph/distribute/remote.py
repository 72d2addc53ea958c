"""Workers as devices, under names such as "/job:worker/task:1"."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograph.distribute import cluster, randomness, transport
from autograph.distribute.transport import Payload
from autograph.distribute.worker_group import WorkerGroup
from autograph.export.attributes import CODECS
from autograph.runtime import cells, ops, placement
from autograph.runtime.devices import Device, DeviceArray, device_of, result_types
from autograph.runtime.executable import Executable


class _Unsent(DeviceArray):
    """An array that belongs on a worker. It goes along with the first work that uses it."""

    def __init__(self, device: Device, array: np.ndarray) -> None:
        super().__init__(device, array.dtype, array.shape)
        self._array = array

    def fetch(self) -> np.ndarray:
        return self._array


class RemoteDevice(Device):
    """A task of the job "worker". Tasks go round the cluster's nodes, and each starts when it is first used."""

    def __init__(self, task: int) -> None:
        super().__init__(f"/job:worker/replica:0/task:{task}/device:CPU:0")
        self.group = WorkerGroup([f"/job:worker/task:{task}"], cluster.rotation(task), self)

    def put(self, array: Any) -> Any:
        return array if device_of(array) is self else _Unsent(self, np.asarray(array))

    def can_run(self, op: ops.Primitive, arrays: Sequence[Any], attrs: dict[str, Any]) -> bool:
        return op is ops.assign_variable or (op.saved_name is not None and attrs.keys() <= CODECS.keys())

    def run_op(self, op: ops.Primitive, arrays: Sequence[Any], attrs: dict[str, Any]) -> Sequence[Any]:
        if op is ops.assign_variable:
            result_types(op, arrays, attrs)
            attrs["cell"].write(self.put(arrays[0]))
            return ()
        assert op.saved_name is not None
        return self.group.run_op(
            op.saved_name, {name: CODECS[name].encode(attr) for name, attr in attrs.items()}, arrays
        )

    def run_function(self, executable: Executable, arrays: Sequence[Any]) -> Sequence[Any]:
        if self not in executable.compiled:
            executable.compiled[self] = Payload(executable.graph)
        payload = executable.compiled[self]
        with cells.Locks(payload.written):
            (outputs,), written = self.group.run_graph(payload, [arrays])
            for cell, value in zip(payload.written, written):
                # Later draws on the driver would otherwise follow the generator's state to this worker.
                cell.write(np.asarray(value) if randomness.is_stream(cell) else value)
        return outputs

    def memory_info(self) -> dict[str, int]:
        """The bytes of the tensors that the worker holds. No peak is kept."""
        held = transport.receive(self.group.members().actors[0].held_bytes.remote(), self.name)
        return {"current": held, "peak": held}


_devices: dict[int, RemoteDevice] = {}


def resolve(spec: placement.Spec) -> Device | None:
    """The device for a name in the job "worker". A worker chooses between its own CPU and GPU."""
    if spec.job != "worker" or spec.replica:
        return None
    cluster.connect()
    return _devices.setdefault(spec.task or 0, RemoteDevice(spec.task or 0))


placement.resolvers.append(resolve)
