"""The table from ops to their gradient rules."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from autograph.runtime import ops
from autograph.tracing import arrays
from autograph.tracing.dispatch import apply
from autograph.tracing.gradients.steps import Rule, Step, is_inexact
from autograph.tracing.tensor import Tensor

RuleFunction = Callable[..., Sequence[Any]]

# For an op that gives its operand back. The gradient is handed on as it is, so that a sparse one stays sparse.
PASS_THROUGH = Rule(lambda step, upstream: [upstream], linear=True, forward=lambda step, tangent: [tangent])

# By op or, for the updates, by how they combine elements.
RULES: dict[Any, Rule] = dict.fromkeys([ops.identity, ops.ensure_shape, ops.read_variable], PASS_THROUGH)
registered: dict[str, Rule] = {}  # Users' rules by op type, which come before ours.


def on_tangents(step: Step, *tangents: Tensor | None) -> list[Tensor]:
    """The forward rule of an op that is linear in all its floats together: the op itself."""
    operands = [
        (arrays.zeros_like(x) if is_inexact(x) else x) if tangent is None else tangent
        for x, tangent in zip(step.inputs, tangents)
    ]
    results = apply(step.op, *operands, **step.attrs)
    return results if step.op.multiple_results else [results]


def gradient(
    *primitives: ops.Primitive | str, linear: bool = False, forward: Callable[..., Any] | None = None
) -> Callable[[RuleFunction], RuleFunction]:
    """Make `function(step, *upstreams)` the rule of some ops. It may leave out the gradients of trailing inputs.

    Forward mode needs no rule of its own: a `linear` op is applied to the tangents, and other rules are transposed.
    """
    forward = forward or (on_tangents if linear else None)

    def register(function: RuleFunction) -> RuleFunction:
        RULES.update(dict.fromkeys(primitives, Rule(function, linear, forward)))
        return function

    return register


def rule_for(op: ops.Primitive, attrs: dict[str, Any]) -> Rule | None:
    """None for an op that has no gradient, such as Floor."""
    if "gradient" in attrs:
        return Rule(attrs["gradient"])
    return registered.get(op.name) or RULES.get(attrs["combine"] if isinstance(op, ops.Update) else op)
