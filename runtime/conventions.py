"""Calling conventions: how a *direct call* takes Python's own objects to machine code, with no Python in between."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np


class Parameter(NamedTuple):
    """What one argument must be. An array must also be C-contiguous and aligned, and not another of the arguments."""

    kind: type  # Exactly ndarray, int, float, complex, or a NumPy scalar's. With `object`, the caller has tested it.
    dtype: np.dtype
    shape: tuple[int | None, ...] = ()
    is_writeable: bool = True
    is_written: bool = False  # It may then overlap no other.
    bits: int = 63  # The longest that an int may be.
    input: int = 0  # Its position among the graph's inputs.


class Lookup(enum.IntEnum):
    """Ways in which a direct call can look at Python's state."""

    ATTRIBUTE = enum.auto()  # getattr(holder, key)
    ITEM = enum.auto()  # holder.get(key), of a dict. What is absent is NotImplemented.
    CALL = enum.auto()  # holder()
    TRUTH = enum.auto()  # bool(holder)


class Probe(NamedTuple):
    """A direct call goes ahead only if a lookup finds this very object."""

    lookup: Lookup
    holder: Any
    key: Any
    expected: Any


class Convention(NamedTuple):
    """A direct call gives a tuple of the outputs, or for arguments that do not fit, what `otherwise` makes of them."""

    parameters: Sequence[Parameter]
    results: Sequence[type]  # ndarray, np.generic, or a class of Python's numbers.
    retried: tuple[type[Exception], ...] = ()  # What the code may raise, with no harm done, to count as a misfit too.
    otherwise: Callable[..., Any] = lambda *arguments: NotImplemented
    probes: Sequence[Probe] = ()
    unpacks: bool = False  # Whether it gives None for no outputs, and one as it is.
