"""Handles: how a graph carries an exception that exists only in the run. Each is an int64, and 0 stands for none."""

from __future__ import annotations

import collections
import itertools
from typing import Any

from autograph.runtime.errors import ResourceExhaustedError

_EXCEPTIONS_KEPT = 4096
_handles = itertools.count(1)
_exceptions: collections.OrderedDict[int, BaseException] = collections.OrderedDict()


def handle_for(error: BaseException) -> int:
    """A number by which a graph can carry an exception."""
    _exceptions[handle := next(_handles)] = error
    while len(_exceptions) > _EXCEPTIONS_KEPT:
        _exceptions.popitem(last=False)
    return handle


def exception_of(handle: Any) -> BaseException:
    """The exception that a handle stands for."""
    if (error := _exceptions.get(int(handle))) is None:
        raise ResourceExhaustedError(f"a call can keep only its last {_EXCEPTIONS_KEPT} caught exceptions")
    return error
