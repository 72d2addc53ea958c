"""Stopping a running call from outside. Loops poll for it where they poll for Ctrl-C, so it costs them nothing more."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator

from autograph.runtime import interrupts
from autograph.runtime.errors import CancelledError


class _Current(threading.local):
    event: threading.Event | None = None
    watch: Callable[[], None] | None = None  # Raises if the running call has been overtaken by a change.


current = _Current()


@contextlib.contextmanager
def cancelled_by(event: threading.Event) -> Iterator[None]:
    """Make this thread's calls raise CancelledError soon after the event is set. Their writes until then stay."""
    outer, current.event = current.event, event
    try:
        check()
        yield
    finally:
        current.event = outer


def check() -> None:
    """Raise if this thread's call has been cancelled, or must not go on. A loop with cleanup raises it itself."""
    if interrupts.is_waiting():
        return
    try:
        if current.event is not None and current.event.is_set():
            raise CancelledError("the call was cancelled")
        if current.watch is not None:
            current.watch()
    except Exception as error:
        if not interrupts.hold(error):
            raise
