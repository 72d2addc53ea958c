"""Locks that survive a `fork`, after which the child has only the thread that forked."""

from __future__ import annotations

import functools
import os
import sys
import threading
import weakref
from collections.abc import Iterator
from typing import Any

_locks: weakref.WeakSet[Any] = weakref.WeakSet()


def reentrant() -> threading.RLock:
    """A lock that a forked child finds free, unless the forking thread itself held it."""
    lock = threading.RLock()
    _locks.add(lock)
    return lock


def _locks_of_cached_properties() -> Iterator[Any]:
    """Until Python 3.12, each `cached_property` of a class has a lock, which it holds while it computes."""
    for name, module in list(sys.modules.items()) if sys.version_info < (3, 12) else ():
        if name.partition(".")[0] == "autograph":
            for owner in (each for each in vars(module).values() if isinstance(each, type)):
                yield from (vars(x)["lock"] for x in vars(owner).values() if type(x) is functools.cached_property)


def _free_orphans() -> None:
    for lock in (*_locks, *_locks_of_cached_properties()):
        if lock.acquire(blocking=False):
            lock.release()
        else:
            lock._at_fork_reinit()


# Held while lowering, whose expressions are interned in one table, and while LLVM is in use. Neither could go on in a
# child from where another thread had got to, so a fork waits. With two locks, it could take them in the wrong order.
compiling = threading.RLock()
os.register_at_fork(before=compiling.acquire, after_in_parent=compiling.release, after_in_child=compiling.release)
os.register_at_fork(after_in_child=_free_orphans)
