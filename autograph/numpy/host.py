"""Calls of NumPy itself from a graph: for rare functions, and for results that show which algorithm NumPy uses."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from autograph.numpy import ufunc_loops
from autograph.runtime import ops
from autograph.runtime.graph import Type
from autograph.runtime.ops.primitive import QUIET
from autograph.tracing.dispatch import apply
from autograph.tracing.gradients.custom import custom_gradient
from autograph.tracing.gradients.steps import is_inexact
from autograph.tracing.tensor import Tensor


def host_call(
    name: str, function: Callable[..., Any], operands: Sequence[Tensor], types: Sequence[Type]
) -> list[Tensor]:
    """Call a pure function on the operands' arrays. It gives one array, or a tuple of them, of the stated types.

    A tape that needs the gradient of a result raises, so that it is never taken for zero.
    """

    def run(*arrays: np.ndarray) -> Sequence[np.ndarray]:
        result = QUIET.copy().run(function, *arrays)
        return result if isinstance(result, (tuple, list)) else [result]

    def call(*tensors: Tensor) -> list[Tensor]:
        directly = ufunc_loops.call(function, tensors, types)
        return directly or apply(ops.callback, *tensors, function=run, types=tuple(types), label=name)

    def no_gradient(*upstream: Tensor) -> NoReturn:
        raise NotImplementedError(f"{name} is computed by NumPy, and has no gradient.")

    if any(map(is_inexact, operands)) and any(dtype.is_floating or dtype.is_complex for dtype, _ in types):
        return custom_gradient(lambda *tensors: (call(*tensors), no_gradient))(*operands)
    return call(*operands)
