"""The checks that readers make of a file, with the format's version, its limits, and the errors of export."""

from __future__ import annotations

import contextlib
import os
import struct
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from autograph.runtime.errors import DataLossError, Location, NotFoundError, OpError, ResourceExhaustedError
from autograph.runtime.pickling import pickled_as

FORMAT_VERSION = 1

# A few bytes can describe functions that each call the one before twice, so the limits apply with calls inlined.
MOST_NODES = 5_000_000
DEEPEST = 120

T = TypeVar("T")


@pickled_as("DamagedError")
class DamagedError(DataLossError, ValueError):
    """A file is cut short, altered, or at odds with itself."""


@pickled_as("MissingError")
class MissingError(NotFoundError, FileNotFoundError):
    """A file does not exist. TensorFlow raises one base class for a checkpoint and the other for a model."""


@pickled_as("UnsupportedError")
class UnsupportedError(ValueError, NotImplementedError):
    """Something sound that the format cannot hold, or that this release cannot read."""


def cannot_save(what: str, location: Location | None, fix: str) -> UnsupportedError:
    """The error for a node that cannot be saved."""
    where = f"\n\n{location}\n" if location else ""
    return UnsupportedError(f"{what} cannot be saved.{where}\nFix: {fix}")


def require(holds: Any, complaint: str) -> None:
    """Refuse what is being read, unless a condition holds."""
    if not holds:
        raise DamagedError(complaint)


def pick(items: Sequence[T], position: Any, role: str) -> T:
    """The item that a file refers to by its position."""
    require(
        type(position) is int and 0 <= position < len(items),
        f"it refers to {role} {position!r:.40}, which is not there",
    )
    return items[position]


def typed(value: Any, kind: type[T]) -> T:
    """A value from a file, which must be of exactly this type."""
    if type(value) is not kind or (isinstance(value, int) and not -(2**63) <= value < 2**63):
        raise DamagedError(f"it has {value!r:.40} in the place of a {kind.__name__}")
    return value


def check_version(version: Any, source: str) -> None:
    """Refuse what a later release wrote in a way that this one does not know."""
    require(typed(version, int) >= 1, "it has no format version")
    if version > FORMAT_VERSION:
        raise UnsupportedError(
            f"{source} has format version {version}, and this release reads up to {FORMAT_VERSION}.\n"
            "Fix: upgrade autograph."
        )


def check_room(size: int, source: str) -> None:
    """Refuse to read more than the machine could hold."""
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if size > memory:
        raise ResourceExhaustedError(f"{source} needs {size:,} bytes, and this machine has {memory:,}.")


@contextlib.contextmanager
def reading(source: str) -> Iterator[None]:
    """Blame a file for whatever goes wrong in making sense of it. Type rules do much of the checking."""
    try:
        yield
    except (UnsupportedError, MissingError, ResourceExhaustedError):
        raise
    except DamagedError as error:
        if error.__suppress_context__:  # A file inside this one has been named.
            raise
        raise DamagedError(f"{source} is damaged: {error}.") from None
    except (
        OpError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        ArithmeticError,
        RuntimeError,
        StopIteration,
        struct.error,
    ) as error:
        raise DamagedError(f"{source} is damaged: it does not make sense ({type(error).__name__}: {error}).") from error
