"""The loop form of each primitive that has one. The files mirror those of `runtime.ops`; linear algebra has several.

Read `elementwise` first, then `reductions`, and `control` for If and While.
"""

from autograph.runtime.lower.rules import (
    arguments,
    control,
    effects,
    elementwise,
    elimination,
    failures,
    indexing,
    jacobi,
    linalg,
    ordering,
    reductions,
    signals,
    structure,
    tridiagonal,
)

__all__ = [
    "arguments",
    "control",
    "effects",
    "elementwise",
    "elimination",
    "failures",
    "indexing",
    "jacobi",
    "linalg",
    "ordering",
    "reductions",
    "signals",
    "structure",
    "tridiagonal",
]
