"""Primitives that NumPy has no routine for, so that their definitions take a step of Python for every few rows."""

from __future__ import annotations

import functools
from typing import Any

from autograph.api.function import function
from autograph.runtime import ops
from autograph.runtime.graph import Value
from autograph.tracing.context import state
from autograph.tracing.dispatch import apply
from autograph.tracing.specs import TensorSpec
from autograph.tracing.tensor import Tensor

_MOST_STEPS = 64


def apply_stepwise(op: ops.Primitive, steps: Any, *operands: Tensor, **attrs: Any) -> Any:
    """Apply the op. Eagerly, more than a few steps are run in machine code, which is compiled once for all sizes."""
    if state.graph is not None or steps <= _MOST_STEPS:
        return apply(op, *operands, **attrs)
    op.result_types([Value(x.dtype, x._shape) for x in operands], attrs)  # The graph would blame its first caller.
    specs = [TensorSpec([1 if size == 1 else None for size in x._shape or ()], x.dtype) for x in operands]
    return _compiled(op, *specs, **attrs)(*operands)


@functools.cache
def _compiled(op: ops.Primitive, *specs: TensorSpec, **attrs: Any) -> Any:
    return function(lambda *operands: apply(op, *operands, **attrs), specs, autograph=False)
