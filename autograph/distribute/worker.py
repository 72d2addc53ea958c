"""Worker, the one kind of Ray actor. It holds arrays under the driver's keys, and runs ops and graphs on them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograph.distribute import collectives, transport
from autograph.distribute.transport import Outcome, PayloadRef
from autograph.export.attributes import CODECS
from autograph.runtime import cancellation, ops
from autograph.runtime.cpu.library.thread_count import set_thread_count


class Operand(NamedTuple):
    """An array for a worker: sent now, or held under a key, or sent now and to be held from now on."""

    key: int | None
    array: np.ndarray | None = None


class Worker:
    """An actor that is a replica, a remote device or a parameter server. Ray calls it on several threads."""

    def __init__(self, threads: int) -> None:
        set_thread_count(threads)
        self._arrays: dict[int, np.ndarray] = {}
        self._communicator = collectives.Communicator()
        self._busy = threading.Lock()
        self._running, self._cancelled = (-1, threading.Event()), -1

    def rendezvous(self, rank: int, peers: Sequence[Any], name: str, use_gloo: bool) -> None:
        """Connect to the other replicas."""
        self._communicator.rendezvous(rank, peers, name, use_gloo)

    def has_gloo(self) -> bool:
        """Whether Ray's collectives work here."""
        return collectives.has_gloo()

    def deliver(self, key: tuple[int, int, int], part: Any) -> None:
        """Take a message from another replica."""
        self._communicator.deliver(key, part)

    def limit(self, step: int, exchanges: int) -> None:
        """Let a step wait for no more than so many exchanges. With -1, stop it altogether."""
        self._communicator.limit(step, exchanges)
        if exchanges < 0:
            self._cancelled = max(self._cancelled, step)
            if (running := self._running)[0] == step:
                running[1].set()

    def free(self, keys: Sequence[int]) -> None:
        """Drop arrays."""
        for key in keys:
            self._arrays.pop(key, None)

    def held_bytes(self) -> int:
        """The total size of the worker's arrays."""
        return sum(array.nbytes for array in list(self._arrays.values()))

    def fetch(self, keys: Sequence[int]) -> list[np.ndarray]:
        """The arrays under some keys."""
        return [self._arrays[key] for key in keys]

    def update(self, changes: Sequence[tuple[int, np.ndarray, bool]]) -> None:
        """Replace arrays, or where the flag is set, add to them."""
        with self._busy:
            for key, array, adds in changes:
                self._arrays[key] = np.asarray(self._arrays[key] + array) if adds else transport.owned(array)

    def run_op(
        self, step: int, freed: Sequence[int], name: str, attrs: Any, operands: Sequence[Operand], key: int
    ) -> tuple[Outcome, int]:
        """Run one op, and hold its results under the keys from `key` on."""

        def work() -> Any:
            decoded = {attr: CODECS[attr].decode(data) for attr, data in attrs.items()}
            return self._hold(ops.BY_SAVED_NAME[name].run(self._resolve(operands), decoded), key)

        return self._step(step, freed, work)

    def run_graph(
        self,
        step: int,
        freed: Sequence[int],
        payload_ref: PayloadRef,
        operands: Sequence[Operand],
        variables: Sequence[Operand],
        key: int,
        holds_outputs: bool,
    ) -> tuple[Outcome, int]:
        """Run a graph. Hold the Variables' new values under the keys from `key` on, then maybe the outputs."""

        def work() -> Any:
            outputs, written = transport.compiled(payload_ref).run(self._resolve(operands), self._resolve(variables))
            return self._hold(outputs, key + len(written)) if holds_outputs else outputs, self._hold(written, key)

        return self._step(step, freed, work)

    def _step(self, step: int, freed: Sequence[int], work: Callable[[], Any]) -> tuple[Outcome, int]:
        def cancellable() -> Any:
            with cancellation.cancelled_by(stop):
                return work()

        self.free(freed)
        with self._busy, self._communicator.stepping(step):
            _, stop = self._running = step, threading.Event()
            if self._cancelled >= step:
                stop.set()
            return transport.attempt(cancellable), self._communicator.exchanges

    def _resolve(self, operands: Sequence[Operand]) -> list[np.ndarray]:
        arrays = [self._arrays[key or 0] if array is None else transport.owned(array) for key, array in operands]
        self._arrays.update((key, array) for (key, _), array in zip(operands, arrays) if key is not None)
        return arrays

    def _hold(self, arrays: Sequence[np.ndarray], key: int) -> list[tuple[np.dtype, tuple[int, ...]]]:
        self._arrays.update(enumerate(arrays, key))
        return [(array.dtype, array.shape) for array in arrays]
