"""The error for a gradient that a tape can give only if it has seen each op run."""

from __future__ import annotations

from autograph.runtime.errors import Location
from autograph.runtime.pickling import pickled_as
from autograph.tracing.context import is_tracing
from autograph.tracing.errors import UnstageableError, explain


@pickled_as("TapeError")
class TapeError(UnstageableError):
    """A gradient cannot be put into a graph. In Python too, compiling loops and callees would hide their ops."""

    compiles_parts = False


def tape_error(summary: str, reason: str, fix: str, location: Location | None = None) -> Exception:
    """A TapeError in a trace, where the function can still fall back. Outside one it has run already, so it cannot."""
    return (TapeError if is_tracing() else NotImplementedError)(explain(summary, reason, fix, location))
