"""How many threads compiled code may use. Importing this does not load LLVM."""

from __future__ import annotations

import ctypes
import functools
import math
import operator
import os

MOST_THREADS = 256

_requested = 0
_count = ctypes.c_int64(1)
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_count))  # A daemon thread may read it while modules are torn down.


def set_thread_count(count: int) -> None:
    """Use `count` threads from the next call on. With 0, use as many as the process has CPUs for."""
    global _requested
    if operator.index(count) < 0:
        raise ValueError(f"The number of threads must be positive, or 0 to choose automatically, not {count}.")
    _requested = operator.index(count)
    get_thread_count()


def get_thread_count() -> int:
    """Return the number of threads in force, after looking at the process's affinity again."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    _count.value = min(_requested or min(cpus, cpu_quota()), MOST_THREADS)
    return _count.value


def count_address() -> int:
    """Return the address of the int64 from which compiled code reads the count."""
    get_thread_count()
    return ctypes.addressof(_count)


@functools.cache
def cpu_quota(membership: str = "/proc/self/cgroup", mount: str = "/sys/fs/cgroup") -> int:
    """Return the CPUs' worth of time that the process's control groups allow, rounded up."""
    quota = MOST_THREADS
    for line in _read(membership).splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        # Version 2 names no controllers. In both versions the limit of any enclosing group applies too.
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        names = group.split("/")
        for depth in range(1, len(names) + 1):
            words = " ".join(_read(os.path.join(mount, controllers, *names[:depth], file)) for file in files).split()
            if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):
                quota = min(quota, math.ceil(int(words[0]) / int(words[1])))
    return quota


def _read(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="surrogateescape") as file:
            return file.read()
    except OSError:
        return ""


os.register_at_fork(after_in_child=get_thread_count)
