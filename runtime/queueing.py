"""Asynchronous eager mode: a thread hands its ops and calls, in order, to a worker of its own."""

from __future__ import annotations

import atexit
import contextlib
import queue
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from autograph.runtime import cancellation, shapes
from autograph.runtime.devices import Device, DeviceArray, placement_active, thread
from autograph.runtime.errors import Location, OpError
from autograph.runtime.graph import Type

_LONGEST = 256  # Tasks that may wait. Each keeps its operands alive.


class _Task:
    """One queued op or call, and its results or its error once it has run."""

    def __init__(
        self, work: Callable[[], Any], location: Location | None, failures: list[BaseException], stop: threading.Event
    ) -> None:
        self.work: Callable[[], Any] | None = work
        self.location, self.stop = location, stop
        self.failures = failures  # The queue's: the error that nobody has seen yet, if there is one.
        self.results: Sequence[Any] = ()
        self.error: BaseException | None = None
        self.done = threading.Event()

    def run(self) -> None:
        work, self.work = self.work, None
        try:
            if self.failures:  # A synchronous program would not have come this far.
                self.error = self.failures[0]
            elif work is not None:
                with cancellation.cancelled_by(self.stop):
                    self.results = work()
        except BaseException as error:
            self.error = error._blame(location=self.location) if isinstance(error, OpError) else error
            if not self.stop.is_set():  # Or the caller has had KeyboardInterrupt in its place.
                self.failures.append(error)
        finally:
            self.done.set()


def _serve(tasks: queue.Queue[_Task | None]) -> None:
    while (task := tasks.get()) is not None:
        task.run()
        del task


class Queue:
    """Work that runs in order. After a failure the rest is skipped, until the error has been raised to the caller."""

    def __init__(self) -> None:
        self._tasks: queue.Queue[_Task | None] = queue.Queue(_LONGEST)
        self._failures: list[BaseException] = []
        self._last, self._stop = threading.Event(), threading.Event()
        self._last.set()
        threading.Thread(target=_serve, args=[self._tasks], name="autograph-queue", daemon=True).start()
        weakref.finalize(self, _close, self._tasks, id(self)).atexit = False
        placement_active.add(id(self))

    def submit(
        self, work: Callable[[], Any], device: Device, types: Sequence[Type], location: Location | None
    ) -> list[Any]:
        """Queue work that will give arrays of these types."""
        task = _Task(work, location, self._failures, self._stop)
        with self._interruptible():
            self._tasks.put(task)
        self._last = task.done
        return [Pending(task, position, device, each) for position, each in enumerate(types)]

    def drain(self) -> None:
        """Wait for all of it, and raise the error that nobody has seen."""
        with self._interruptible():
            self._last.wait()
        if self._failures:
            raise self._failures.pop()

    def cancel(self) -> None:
        """Stop what is under way, and skip what is waiting. Work that is queued later runs as usual."""
        self._stop.set()
        self._stop = threading.Event()

    @contextlib.contextmanager
    def _interruptible(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            self.cancel()
            raise


def _close(tasks: queue.Queue[_Task | None], token: int) -> None:
    placement_active.discard(token)
    tasks.put(None)


class Pending(DeviceArray):
    """A result of queued work."""

    def __init__(self, task: _Task, position: int, device: Device, kind: Type) -> None:
        super().__init__(device, kind.dtype.dtype, kind.shape if shapes.is_static(kind.shape) else None)
        self._task, self._position = task, position

    def resolved(self) -> Any:
        """The result, when it is there. If the work failed or was skipped, this raises the error."""
        task, own = self._task, thread.queue
        with own._interruptible() if own is not None else contextlib.nullcontext():
            task.done.wait()
        if task.error is None:
            return task.results[self._position]
        if own is not None and task.failures is own._failures and task.error in task.failures:
            own.drain()
        raise task.error

    def fetch(self) -> np.ndarray:
        """The elements, when they are there."""
        return np.asarray(self.resolved())


def set_asynchronous(enable: bool) -> None:
    """Start queueing this thread's work, or finish what is queued and stop."""
    finished = thread.queue
    thread.queue = (finished or Queue()) if enable else None
    if finished is not None and not enable:
        placement_active.discard(id(finished))
        finished.drain()


@atexit.register
def _finish() -> None:
    if thread.queue is not None and isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
        thread.queue.cancel()
    set_asynchronous(False)
