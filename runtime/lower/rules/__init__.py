"""The loop form of each primitive that has one. The files mirror those of `runtime.ops`."""

from autograph.runtime.lower.rules import (
    control,
    effects,
    elementwise,
    failures,
    indexing,
    linalg,
    ordering,
    reductions,
    structure,
)

__all__ = ["control", "effects", "elementwise", "failures", "indexing", "linalg", "ordering", "reductions", "structure"]
