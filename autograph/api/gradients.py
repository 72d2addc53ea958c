"""Cutting a gradient off, replacing that of an op, and trading its memory for time."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any

from autograph.api.conversion import converted
from autograph.runtime import ops
from autograph.tracing import arrays, tree
from autograph.tracing.context import is_tracing
from autograph.tracing.dispatch import apply
from autograph.tracing.gradients.custom import checked, custom_gradient
from autograph.tracing.gradients.forgetting import forgetting
from autograph.tracing.gradients.recomputation import marked
from autograph.tracing.gradients.rules import registered
from autograph.tracing.gradients.steps import Rule, Step
from autograph.tracing.operands import as_tensor
from autograph.tracing.tensor import Tensor


def stop_gradient(input: Any, name: str | None = None) -> Tensor:
    """The same values, as a constant to every tape."""
    return apply(ops.stop_gradient, as_tensor(input))


def grad_pass_through(f: Callable[..., Any]) -> Callable[..., Any]:
    """A function with the values of `f` and the derivatives of the identity, as for rounding or quantising."""

    @custom_gradient
    def passed_through(*args: Any, **kwargs: Any) -> Any:
        def gradient(*upstreams: Tensor, variables: Any = None) -> Any:
            return (upstreams, [None] * len(variables)) if variables else upstreams

        return converted(f)(*args, **kwargs) if is_tracing() else f(*args, **kwargs), gradient

    return passed_through


def recompute_grad(f: Callable[..., Any]) -> Callable[..., Any]:
    """A function like `f`, whose intermediate values are computed again for its gradient, and not saved.

    Results and gradients are those of `f`. Its Python and its effects run once, and the second run sees the same
    Variables' values and random numbers as the first.
    """
    if not callable(f):
        raise TypeError(f"recompute_grad needs something that can be called, not {f!r:.80}.")

    @functools.wraps(f, updated=())
    def recomputed(*args: Any, **kwargs: Any) -> Any:
        with marked() if is_tracing() else forgetting():
            return (converted(f) if is_tracing() else f)(*args, **kwargs)

    return recomputed


class _Operation:
    """What a registered gradient function is told of the op."""

    def __init__(self, step: Step) -> None:
        self.type = self.name = step.op.name
        self.inputs, self.outputs = tuple(step.inputs), list(step.outputs)
        self._attrs = step.attrs

    def get_attr(self, name: str) -> Any:
        """One of the op's attributes, such as `transpose_a`."""
        if name not in self._attrs:
            raise ValueError(f"{self.type} has no attribute {name!r}; it has {list(self._attrs)}")
        return self._attrs[name]


class RegisterGradient:
    """A decorator that makes `function(op, *upstreams)` the gradient of every op of a type, such as "Floor".

    The function returns a gradient, or None, for each of `op.inputs`. Gradients that have been traced do not change.
    """

    def __init__(self, op_type: str) -> None:
        if not isinstance(op_type, str):
            raise TypeError(f"op_type must be a string, not {op_type!r:.80}")
        self._op_type = op_type

    def __call__(self, f: Callable[..., Any]) -> Callable[..., Any]:
        op_type, op = self._op_type, ops.REGISTRY.get(self._op_type)
        if op_type in registered:
            raise KeyError(f"A gradient has already been registered for {op_type!r}.")
        if op is not None and op.regions:
            raise ValueError(f"The gradient of {op_type} follows from the ops inside it. Use tf.custom_gradient.")
        if op is None:
            message = f"No op has the type {op_type!r}, so this gradient will never be used. Use tf.custom_gradient."
            warnings.warn(message, stacklevel=2)

        def rule(step: Step, *upstreams: Tensor | None) -> list[Any]:
            filled = [arrays.zeros_like(x) if each is None else each for each, x in zip(upstreams, step.outputs)]
            gradients = tree.leaves(f(_Operation(step), *filled))
            if len(gradients) != len(step.inputs):
                raise ValueError(f"{op_type} has {len(step.inputs)} inputs, but was given {len(gradients)} gradients.")
            return [checked(gradient, x) for gradient, x in zip(gradients, step.inputs)]

        registered[op_type] = Rule(rule)
        return f
