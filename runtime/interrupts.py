"""Deferred interrupts: Ctrl-C in a loop that has cleanup to run waits until the graph polls for it and raises it.

That happens on the next iteration. The same goes for whatever another signal's handler raises, and for a cancellation.
A second one does not wait.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` makes an enum of each answer, which is ten times slower.
import contextlib
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

_SIGNALS = [int(number) for number in signal.valid_signals()]

waiting = np.zeros((), np.int64)
"""How many threads have an exception waiting. Machine code calls `take` only if this is not 0."""

_holders: set[int] = set()


class _Thread(threading.local):
    max_delay: float | None = None  # For how many seconds an exception may wait, or None if it is raised at once.
    error: BaseException | None = None
    since = 0.0


_thread = _Thread()


def hold(error: BaseException) -> bool:
    """Keep an exception for the graph to `take`, if it is going to."""
    if _thread.max_delay is None or take() is not None:
        return False
    _thread.error, _thread.since = error, time.monotonic()
    _holders.add(threading.get_ident())
    waiting[()] = len(_holders)
    return True


def take() -> BaseException | None:
    """The exception that is waiting, which then no longer is."""
    if (error := _thread.error) is not None:
        _thread.error = None
        _holders.discard(threading.get_ident())
        waiting[()] = len(_holders)
    return error


def is_waiting() -> bool:
    """Whether an exception is waiting. One that has waited too long is raised: the running loop never polls."""
    if _thread.error is not None and time.monotonic() - _thread.since > (_thread.max_delay or 0):
        raise take() or KeyboardInterrupt
    return _thread.error is not None


@contextlib.contextmanager
def waiting_for(max_delay: float | None) -> Iterator[None]:
    """Say for how long exceptions may wait. With None they do not, as Python code that the graph calls expects."""
    outer = _thread.max_delay
    try:
        _thread.max_delay = max_delay
        yield
    finally:
        _thread.max_delay = outer


def deferring(run: Callable[..., Any], always_polls: bool) -> Callable[..., Any]:
    """`run`, during which what signal handlers raise is held for the graph."""

    def call(*arguments: Any) -> Any:
        is_main = threading.current_thread() is threading.main_thread()
        found = zip(_SIGNALS, map(_signal.getsignal, _SIGNALS)) if is_main else ()
        handlers = {number: _Holding(handler) for number, handler in found if callable(handler)}
        try:
            for number, handler in handlers.items():
                _signal.signal(number, handler)
            with waiting_for(math.inf if always_polls else 1.0):
                return run(*arguments)
        finally:
            for number, handler in handlers.items():
                if _signal.getsignal(number) is handler:
                    _signal.signal(number, handler.original)
            if (error := take()) is not None:
                raise error

    return call


class _Holding:
    """A signal's handler, wrapped so that what it raises waits for the graph."""

    def __init__(self, original: Callable[..., Any]) -> None:
        self.original = original

    def __call__(self, *arguments: Any) -> None:
        try:
            self.original(*arguments)
        except BaseException as error:
            if not hold(error):
                raise
