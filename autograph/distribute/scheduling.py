"""Handing calls to the workers of a ParameterServerStrategy. Each is a Ray task, run again if its worker is lost."""

from __future__ import annotations

import concurrent.futures
import contextlib
import queue
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from autograph.distribute import calls, cluster, randomness, servers, transport
from autograph.distribute.calls import Call
from autograph.distribute.servers import Address, ParameterServerStrategy
from autograph.distribute.transport import Outcome, PayloadRef
from autograph.runtime.cpu.library.thread_count import set_thread_count
from autograph.runtime.errors import CancelledError, UnavailableError
from autograph.tracing import tree
from autograph.tracing.tensor import Tensor

_MOST_QUEUED = 1024


class RemoteValue:
    """The result of a scheduled call, which may not have run yet."""

    def __init__(self) -> None:
        self._future: concurrent.futures.Future[Any] = concurrent.futures.Future()

    def get(self) -> Any:
        """Wait for the result, as tensors."""
        return self._future.result()

    def fetch(self) -> Any:
        """Wait for the result, as NumPy values."""
        return tree.replace(lambda leaf: leaf.numpy() if isinstance(leaf, Tensor) else leaf, self.get())


class PerWorkerValues:
    """A value for each worker. As an argument of a scheduled call, it stands for that of the worker which runs it."""

    def __init__(self, values: Sequence[Any]) -> None:
        self._values = tuple(values)

    def __iter__(self) -> Any:
        return PerWorkerValues([iter(value) for value in self._values])

    def __next__(self) -> Any:
        raise TypeError("Only a worker can advance its iterator. Fix: pass it to `schedule`, and call `next` there.")


class _Job:
    """A scheduled call, as each worker would make it."""

    def __init__(self, strategy: ParameterServerStrategy, choices: Sequence[Call]) -> None:
        self.choices, self.value = choices, RemoteValue()
        payload = choices[0].payload
        self._streams = randomness.reserve(payload.written, 1)
        variables = [cell for cell in payload.cells if cell.owner() is not None and cell not in self._streams]
        # Other state, such as an iterator's position, goes out with the call and comes back with its result.
        carried = set(payload.written).difference(variables, self._streams)
        if len(choices) > 1 and not carried.isdisjoint(choices[1].payload.cells):
            raise ValueError("Workers cannot share an iterator. Fix: use `iter(create_per_worker_dataset(...))`.")
        self._served = {cell: strategy._serve(cell) for cell in variables}
        self._written = [served for cell, served in self._served.items() if cell in payload.written]
        for cell in self._served.values():
            cell.address()
        for cell in self._written:
            cell.note_writer(1)

    def run(self, worker: int, running: set[Any]) -> Any:
        call = self.choices[worker]
        payload, sources = call.payload, list[Any]()
        for cell in payload.cells:
            if cell in self._served:
                sources.append(self._served[cell].address()._replace(adds=cell in payload.only_added_to))
            else:
                sources.append(calls.outgoing(self._streams[cell][0] if cell in self._streams else cell.read()))
        written = [payload.cells.index(cell) for cell in payload.written]
        task = cluster.remote(_run).remote(payload.ref(), [calls.outgoing(x) for x in call.arrays], sources, written)
        running.add(task)
        try:
            outputs, carried = payload.unwrap(transport.receive(task, "A worker, and each that replaced it,"))
        finally:
            running.discard(task)
        for slot, array in carried.items():
            if payload.cells[slot] not in self._streams:
                payload.cells[slot].write(transport.owned(array))
        return call.result(outputs)

    def end(self) -> None:
        for cell in self._written:
            cell.note_writer(-1)


def _run(payload_ref: PayloadRef, arrays: Sequence[Any], sources: Sequence[Any], written: Sequence[int]) -> Outcome:
    """Pull the Variables, run the graph, and push what it changed. Gives the outputs, and the carried state."""

    def work() -> tuple[list[np.ndarray], dict[int, np.ndarray]]:
        program, pulled = transport.compiled(payload_ref), servers.pull([x for x in sources if isinstance(x, Address)])
        before = [pulled[x.key] if isinstance(x, Address) else calls.incoming(x) for x in sources]
        outputs, values = program.run([calls.incoming(array) for array in arrays], before)
        after = dict(zip(written, values))
        served = [slot for slot in written if isinstance(sources[slot], Address)]
        servers.push([(sources[slot], before[slot], after.pop(slot)) for slot in served])
        return outputs, after

    set_thread_count(1)
    return transport.attempt(work)


class _Queue:
    """Jobs, and a thread for each worker that takes the next one. After a failure the rest are cancelled."""

    def __init__(self, workers: int) -> None:
        self.jobs: queue.Queue[_Job | None] = queue.Queue(_MOST_QUEUED + workers)
        self.running: set[Any] = set()
        self.failures: list[BaseException] = []
        for worker in range(workers):
            threading.Thread(target=self._serve, args=[worker], name="autograph-coordinator", daemon=True).start()

    def _serve(self, worker: int) -> None:
        while (job := self.jobs.get()) is not None:
            self._do(job, worker)
            del job
            self.jobs.task_done()
        self.jobs.put(None)  # For the next thread.

    def _do(self, job: _Job, worker: int) -> None:
        try:
            try:
                if self.failures:
                    raise CancelledError("the call was cancelled, since an earlier one failed. Fix: schedule it again.")
                result = job.run(worker, self.running)
            finally:
                job.end()
        except BaseException as error:
            self.failures.append(error)
            job.value._future.set_exception(error)
        else:
            job.value._future.set_result(result)

    def wait(self) -> None:
        """Wait for every job, and raise the first failure. Ctrl-C cancels them."""
        try:
            self.jobs.join()
        except KeyboardInterrupt:
            self.failures.append(CancelledError("the scheduled calls were interrupted"))
            for task in list(self.running):
                cluster.connected().cancel(task)
            self.jobs.join()
            self.failures.clear()
            raise
        failures, self.failures = self.failures, []
        if failures:
            raise failures[0]


class ClusterCoordinator:
    """Runs calls on whichever worker of a ParameterServerStrategy is free. A failure is raised once, by the next
    `schedule`, `join` or `done`, and the calls that had not begun by then are cancelled.
    """

    def __init__(self, strategy: ParameterServerStrategy) -> None:
        if not isinstance(strategy, ParameterServerStrategy):
            raise ValueError(f"A ClusterCoordinator needs a ParameterServerStrategy, not {strategy!r:.80}.")
        self.strategy = strategy
        self._queue = _Queue(strategy._num_workers)
        weakref.finalize(self, self._queue.jobs.put, None).atexit = False

    def schedule(
        self, fn: Callable[..., Any], args: Sequence[Any] | None = None, kwargs: Mapping[str, Any] | None = None
    ) -> RemoteValue:
        """Queue a call of a decorated function, and return at once unless a thousand are waiting."""
        if self._queue.failures:
            self.join()
        function, given = calls.decorated(fn, "ClusterCoordinator.schedule"), (tuple(args or ()), dict(kwargs or {}))
        leaves, workers = tree.leaves(given), self.strategy._num_workers
        if any(isinstance(leaf, RemoteValue) for leaf in leaves):
            raise ValueError("A RemoteValue cannot be an argument. Fix: pass what its `get` gives.")

        def call(worker: int) -> Call:
            own = tree.replace(lambda leaf: leaf._values[worker] if isinstance(leaf, PerWorkerValues) else leaf, given)
            return Call(function, *own)

        with self.strategy.scope():
            differs = any(isinstance(leaf, PerWorkerValues) for leaf in leaves)
            choices = [call(worker) for worker in range(workers)] if differs else [call(0)] * workers
        self._queue.jobs.put(job := _Job(self.strategy, choices))
        return job.value

    def join(self) -> None:
        """Wait until every scheduled call has ended."""
        try:
            self._queue.wait()
        except UnavailableError:
            for server in self.strategy._servers:  # Only a worker has seen the loss so far.
                with contextlib.suppress(UnavailableError):
                    server.receive(0, server.members().actors[0].held_bytes.remote())
            raise

    def done(self) -> bool:
        """Whether every scheduled call has ended."""
        if self._queue.failures:
            self.join()
        return not self._queue.jobs.unfinished_tasks

    def fetch(self, val: Any) -> Any:
        """A nest with the NumPy values of its RemoteValues in their places."""
        return tree.replace(lambda leaf: leaf.fetch() if isinstance(leaf, RemoteValue) else leaf, val)

    def create_per_worker_dataset(self, dataset_fn: Any) -> PerWorkerValues:
        """A dataset for each worker, from a function of no arguments or from one dataset. Pass its `iter` to calls."""
        make = getattr(dataset_fn, "python_function", dataset_fn) if callable(dataset_fn) else lambda: dataset_fn
        return PerWorkerValues([make() for _ in range(self.strategy._num_workers)])
