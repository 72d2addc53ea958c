"""Primitives that NumPy has no routine for, so that their definitions take a step of Python for each row."""

from __future__ import annotations

import functools
from typing import Any

from autograph.api.function import function
from autograph.runtime import ops
from autograph.tracing.context import state
from autograph.tracing.dispatch import apply
from autograph.tracing.specs import TensorSpec
from autograph.tracing.tensor import Tensor

_MOST_STEPS = 64


def apply_stepwise(op: ops.Primitive, steps: Any, *operands: Tensor) -> Any:
    """Apply the op. Eagerly, more than a few steps are run in machine code, which is compiled once for all sizes."""
    if state.graph is not None or steps <= _MOST_STEPS:
        return apply(op, *operands)
    specs = [TensorSpec([1 if size == 1 else None for size in x._shape or ()], x.dtype) for x in operands]
    return _compiled(op, *specs)(*operands)


@functools.cache
def _compiled(op: ops.Primitive, *specs: TensorSpec) -> Any:
    return function(lambda *operands: apply(op, *operands), specs, autograph=False)
