"""Stopping a running call from another thread. Loops look where they look for Ctrl-C, so it costs them nothing more."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

from runtime.errors import CancelledError


class _Current(threading.local):
    event: threading.Event | None = None


_current = _Current()


@contextlib.contextmanager
def cancelled_by(event: threading.Event) -> Iterator[None]:
    """Make this thread's calls raise CancelledError soon after the event is set. Their writes until then stay."""
    outer, _current.event = _current.event, event
    try:
        check()
        yield
    finally:
        _current.event = outer


def check() -> None:
    """Raise if this thread's call has been cancelled."""
    if _current.event is not None and _current.event.is_set():
        raise CancelledError("the call was cancelled")
