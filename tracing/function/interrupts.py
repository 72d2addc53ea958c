"""Ctrl-C during a trace. Raised at any moment, it could cut short the very code that puts Python's state back."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator
from types import FrameType
from typing import Any

from autograph.tracing.dispatch import apply
from autograph.tracing.source_files import is_ours

_STANDARD_LIBRARY = (os.path.join(os.path.dirname(os.__file__), ""), "<frozen ", "<string>")


@contextlib.contextmanager
def delivered_safely() -> Iterator[None]:
    """Hold an interrupt until the user's code runs, an op is added, or the block ends. A second one is not held."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    handler = _Handler()
    try:
        signal.signal(signal.SIGINT, handler)
        yield
    finally:
        if signal.getsignal(signal.SIGINT) is handler:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if handler.pending:
            handler.deliver()


class _Handler:
    """A SIGINT handler that defers an interrupt which lands in our own code."""

    pending = False
    _hook: Any = None  # Whatever `sys.settrace` had been given.

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if self.pending:
            self.deliver()
        while frame is not None and _is_library(frame):  # It may be working for either side.
            frame = frame.f_back
        if frame is None or not is_ours(frame.f_code.co_filename):
            raise KeyboardInterrupt
        self.pending, self._hook = True, sys.gettrace()
        while frame is not None and not _is_users(frame):
            frame = frame.f_back
        if frame is not None:
            frame.f_trace = self._watch
        sys.settrace(self._watch)

    def _watch(self, frame: FrameType, event: str, argument: Any) -> None:
        if self.pending and event in ("call", "line") and (frame.f_code is apply.__code__ or _is_users(frame)):
            self.deliver()

    def deliver(self) -> None:
        self.pending = False
        sys.settrace(self._hook)
        raise KeyboardInterrupt


def _is_library(frame: FrameType) -> bool:
    name = frame.f_code.co_filename
    return not is_ours(name) and (name.startswith(_STANDARD_LIBRARY) or f"{os.sep}site-packages{os.sep}" in name)


def _is_users(frame: FrameType) -> bool:
    return not (is_ours(frame.f_code.co_filename) or _is_library(frame))
