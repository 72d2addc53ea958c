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
from autograph.tracing.gradients.tape import GradientTape
from autograph.tracing.tensor import Tensor


def host_call(
    name: str,
    function: Callable[..., Any],
    operands: Sequence[Tensor],
    types: Sequence[Type],
    equivalent: Callable[..., Tensor] | None = None,
) -> list[Tensor]:
    """Call a pure function on the operands' arrays. It gives one array, or a tuple of them, of the stated types.

    `equivalent` computes the first result from primitives, more slowly, and is used only for its gradient. Without
    one, a tape that needs a gradient raises, so that it is never taken for zero.
    """

    def run(*arrays: np.ndarray) -> Sequence[np.ndarray]:
        result = QUIET.copy().run(function, *arrays)
        return result if isinstance(result, (tuple, list)) else [result]

    def no_gradient(*upstream: Tensor) -> NoReturn:
        raise NotImplementedError(f"{name} is computed by NumPy, and this result of it has no gradient.")

    def gradient(upstream: Tensor) -> Any:
        assert equivalent is not None
        with GradientTape() as tape:
            tape.watch(list(operands))
            result = equivalent(*operands)
        return tape.gradient(result, list(operands), upstream)

    def with_rule(result: Tensor, rule: Callable[..., Any]) -> Tensor:
        if not (is_inexact(result) and any(map(is_inexact, operands))):
            return result
        return custom_gradient(lambda *tensors: (result, rule))(*operands)

    directly = ufunc_loops.call(function, operands, types)
    first, *others = directly or apply(ops.callback, *operands, function=run, types=tuple(types), label=name)
    first = with_rule(first, gradient) if equivalent else with_rule(first, no_gradient)
    return [first, *[with_rule(x, no_gradient) for x in others]]


def by_numpy(
    original: Any,
    result: Type,
    *operands: Tensor,
    equivalent: Callable[..., Tensor] | None = None,
    **options: Any,
) -> Tensor:
    """`original(*operands, **options)`, for a function of NumPy's that has one result."""

    def function(*arrays: np.ndarray) -> Any:
        return original(*arrays, **options)

    return host_call(f"np.{original.__name__}", function, operands, [result], equivalent)[0]
