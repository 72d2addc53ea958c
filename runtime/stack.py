"""Room to recurse. We put several frames on the stack for each of the user's, and for each level of their nesting."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import sys
import threading
from collections.abc import Iterator

from autograph.runtime import locks

_MOST_FRAMES = 30_000
_BYTES_A_FRAME = 1024  # Of the machine's stack. Python 3.11 does not notice when that runs out, and crashes.
_USUAL_BYTES, _USUAL_LIMIT = 8 << 20, 1000

_lock = locks.reentrant()
_grants: dict[object, int] = {}


@contextlib.contextmanager
def room(may_be_endless: bool = False) -> Iterator[None]:
    """Raise Python's recursion limit for a while. For users' code, only as far as this thread's stack can bear."""
    grant, frames = object(), _MOST_FRAMES
    if may_be_endless:
        bearable = min(_stack_bytes(threading.get_native_id()), _USUAL_BYTES) // _BYTES_A_FRAME
        frames = max(bearable - _USUAL_LIMIT, 0)
    try:
        _set(grant, frames)
        yield
    finally:
        _set(grant, 0)


def _set(grant: object, frames: int) -> None:
    """The limit is shared by all threads, so it has the largest of the grants added to whatever the user has set."""
    with _lock:
        before = max(_grants.values(), default=0)
        _grants.pop(grant, None)
        if frames:
            _grants[grant] = frames
        if change := max(_grants.values(), default=0) - before:
            with contextlib.suppress(ValueError, RecursionError):  # The user has lowered it meanwhile.
                sys.setrecursionlimit(sys.getrecursionlimit() + change)


@functools.lru_cache(maxsize=64)
def _stack_bytes(thread: int) -> int:
    """The size of the running thread's stack. The argument is only the cache's key."""
    system = ctypes.CDLL(None)
    if not hasattr(system, "pthread_getattr_np"):
        return _USUAL_BYTES
    attributes, size = (ctypes.c_uint64 * 32)(), ctypes.c_size_t()
    if system.pthread_getattr_np(ctypes.c_ulong(threading.get_ident()), attributes):
        return _USUAL_BYTES
    system.pthread_attr_getstacksize(attributes, ctypes.byref(size))
    system.pthread_attr_destroy(attributes)
    return size.value
