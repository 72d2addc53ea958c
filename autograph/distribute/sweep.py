"""Sweeps: one function over many inputs, as Ray tasks. Ray places them, and runs again those whose worker is lost."""

from __future__ import annotations

import functools
import itertools
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import Any

import numpy as np

from autograph.api.function import function as decorate
from autograph.distribute import calls, cluster, randomness, transport
from autograph.distribute.calls import Call
from autograph.distribute.transport import Outcome, PayloadRef
from autograph.runtime.cpu.library.thread_count import set_thread_count
from autograph.tracing.errors import StagingError
from autograph.tracing.function.polymorphic import Function
from autograph.tracing.weak import weak

_BATCH_SECONDS = 0.25  # A task costs some milliseconds, and the last one keeps the other workers waiting.
_LARGEST_BATCH, _BATCH_BYTES = 1024, 1 << 26
_RETRIES = 3


def map(
    function: Callable[..., Any],
    inputs: Iterable[Any],
    *more_inputs: Iterable[Any],
    workers: int | None = None,
    progress: bool | None = None,
    address: str | None = None,
) -> list[Any]:
    """`[function(x) for x in inputs]`, computed on a cluster. More iterables, of the same length, give more arguments.

    At most `workers` batches of items are in flight, each on one thread: by default, one more than there are CPUs.
    `progress` says whether to draw a bar on standard error, which by default is done if that is a terminal.
    """
    prepare = _Preparer(calls.decorated(function, "tf.distribute.map"))
    workers = workers if workers is None else cluster.positive(workers, "workers")
    sizes = {len(each) for each in (inputs, *more_inputs) if isinstance(each, (Sequence, np.ndarray))}
    total = min(sizes, default=_length(inputs))
    items = (prepare(item) for item in zip(inputs, *more_inputs, strict=True))
    cluster.connect(address)
    with _Bar(total, sys.stderr.isatty() if progress is None else progress) as bar:
        return list(_results(items, total, workers, bar))


def _length(inputs: Any) -> int | None:
    try:
        return len(inputs) if isinstance(inputs, Sized) else None
    except TypeError:  # A dataset that does not know.
        return None


class _Preparer:
    """Makes Calls. Python numbers share one trace, in which they are what a loop's counter would be, if they can."""

    def __init__(self, function: Function[..., Any]) -> None:
        def on_numbers(item: tuple[Any, ...], are_numbers: tuple[bool, ...]) -> Any:
            return function(*[weak(each) if is_number else each for each, is_number in zip(item, are_numbers)])

        on_numbers.__name__ = function.__name__
        self._function = function
        self._on_numbers = None if function.input_signature is not None else decorate(on_numbers, autograph=False)

    def __call__(self, item: tuple[Any, ...]) -> Call:
        call = self._call(item)
        if written := [cell.name for cell in call.payload.written if not randomness.is_stream(cell)]:
            raise ValueError(
                f"`{self._function.__name__}` changes the Variables {written}, but the calls of a sweep are "
                "independent.\nFix: return the values, or use a ClusterCoordinator."
            )
        return call

    def _call(self, item: tuple[Any, ...]) -> Call:
        are_numbers = tuple(type(each) is float or (type(each) is int and abs(each) < 2**63) for each in item)
        if self._on_numbers is not None and any(are_numbers):
            arrays = tuple(np.array(each) if is_number else each for each, is_number in zip(item, are_numbers))
            try:
                return Call(self._on_numbers, (arrays, are_numbers), {})
            except (StagingError, TypeError, ValueError):  # It needs the value, as a shape or a key, say.
                self._on_numbers = None
        return Call(self._function, item, {})


def _results(items: Iterator[Call], total: int | None, workers: int | None, bar: _Bar) -> Iterator[Any]:
    ray, task = cluster.connected(), cluster.remote(_run_batch).options(max_retries=_RETRIES)
    in_flight: dict[Any, tuple[int, list[Call]]] = {}
    finished: dict[int, Iterable[tuple[Call, Outcome]]] = {}
    sent = delivered = taken = 0
    size, more = 1, True
    try:
        while more or in_flight:
            limit = workers or sum(cluster.nodes().values()) + 1
            # Results wait for those before them, so a slow item must not let the rest pile up without end.
            while more and len(in_flight) < limit and len(finished) < 64 * limit:
                fair = size if total is None else max(1, (total - taken) // (2 * limit))
                if more := bool(batch := _take(items, min(size, fair))):
                    in_flight[task.remote([_packed(call) for call in batch])] = sent, batch
                    sent, taken = sent + 1, taken + len(batch)
            for reference in ray.wait(list(in_flight))[0] if in_flight else ():
                outcomes, seconds = transport.receive(reference, f"A worker of the sweep, {_RETRIES + 1} times over,")
                number, batch = in_flight.pop(reference)
                finished[number] = zip(batch, outcomes)
                more &= outcomes[-1].error is None
                size = max(1, min(int(_BATCH_SECONDS * len(batch) / seconds), 4 * size, _LARGEST_BATCH))
                bar.advance(len(batch))
            while delivered in finished:
                yield from (call.result(call.payload.unwrap(outcome)) for call, outcome in finished.pop(delivered))
                delivered += 1
    finally:
        for reference in in_flight:
            ray.cancel(reference)


def _take(items: Iterator[Call], count: int) -> list[Call]:
    batch, room = [], _BATCH_BYTES
    seen: set[int] = set()
    for call in itertools.islice(items, count):
        batch.append(call)
        room -= sum(array.nbytes for array in call.arrays if id(array) not in seen)
        seen.update(id(array) for array in call.arrays)
        if room < 0:
            break
    return batch


def _packed(call: Call) -> tuple[PayloadRef, list[Any], list[Any]]:
    streams = randomness.reserve(call.payload.written, 1)
    variables = [streams[cell][0] if cell in streams else cell.read() for cell in call.payload.cells]
    return call.payload.ref(), [calls.outgoing(x) for x in call.arrays], [calls.outgoing(x) for x in variables]


def _run_batch(batch: Sequence[tuple[PayloadRef, list[Any], list[Any]]]) -> tuple[list[Outcome], float]:
    """The outcome of each call up to the first that fails, and how long they took."""
    set_thread_count(1)
    outcomes, start = [], time.perf_counter()
    for payload_ref, arrays, variables in batch:
        outcomes.append(transport.attempt(functools.partial(_run_item, payload_ref, arrays, variables)))
        if outcomes[-1].error is not None:
            break
    return outcomes, time.perf_counter() - start


def _run_item(payload_ref: PayloadRef, arrays: list[Any], variables: list[Any]) -> list[np.ndarray]:
    return transport.compiled(payload_ref).run(
        [calls.incoming(x) for x in arrays], [calls.incoming(x) for x in variables]
    )[0]


class _Bar:
    """A progress bar, on one line of standard error."""

    _WIDTH = 30

    def __init__(self, total: int | None, is_shown: bool) -> None:
        self._total, self._is_shown, self._done, self._start = total, is_shown, 0, time.monotonic()

    def __enter__(self) -> _Bar:
        self.advance(0)
        return self

    def advance(self, count: int) -> None:
        self._done += count
        filled = self._WIDTH * self._done // (self._total or 1)
        text = f"[{'#' * filled:.<{self._WIDTH}}] {self._done}/{self._total}" if self._total else f"{self._done} done"
        if self._is_shown:
            print(f"\r{text} {time.monotonic() - self._start:.0f} s", end="", file=sys.stderr, flush=True)

    def __exit__(self, *exception: object) -> None:
        if self._is_shown:
            print(file=sys.stderr)
