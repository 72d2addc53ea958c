"""The error for a question that a tape can answer only if it has seen each op run."""

from __future__ import annotations

from autograph.runtime.errors import Location
from autograph.tracing.context import is_tracing
from autograph.tracing.errors import UnstageableError, explain


class TapeError(UnstageableError):
    """A gradient has no form in a graph. In Python too, compiling loops and callees would hide their ops."""

    compiles_parts = False


def tape_error(summary: str, reason: str, fix: str, location: Location | None = None) -> Exception:
    """In a trace the function can still run in Python. Outside one, it has run already."""
    return (TapeError if is_tracing() else NotImplementedError)(explain(summary, reason, fix, location))
