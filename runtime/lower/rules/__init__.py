"""The loop form of each primitive that has one. The files mirror those of `runtime.ops`.

Read `elementwise` first, then `reductions`, and `control` for If and While.
"""

from autograph.runtime.lower.rules import (
    arguments,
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

__all__ = [
    "arguments",
    "control",
    "effects",
    "elementwise",
    "failures",
    "indexing",
    "linalg",
    "ordering",
    "reductions",
    "structure",
]
