"""The table from ops to their gradient rules."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from autograph.runtime import ops
from autograph.tracing.gradients.steps import Rule

RuleFunction = Callable[..., Sequence[Any]]

# For an op that gives its operand back. The gradient is handed on as it is, so that a sparse one stays sparse.
PASS_THROUGH = Rule(lambda step, upstream: [upstream], linear=True)

# By op or, for the updates, by how they combine elements.
RULES: dict[Any, Rule] = dict.fromkeys([ops.identity, ops.ensure_shape, ops.read_variable], PASS_THROUGH)
registered: dict[str, Rule] = {}  # Users' rules by op type, which come before ours.


def gradient(*primitives: ops.Primitive | str, linear: bool = False) -> Callable[[RuleFunction], RuleFunction]:
    """Make `function(step, *upstreams)` the rule of some ops. It may leave out the gradients of trailing inputs."""

    def register(function: RuleFunction) -> RuleFunction:
        RULES.update(dict.fromkeys(primitives, Rule(function, linear)))
        return function

    return register


def rule_for(op: ops.Primitive, attrs: dict[str, Any]) -> Rule | None:
    """None for an op that has no gradient, such as Floor."""
    if "gradient" in attrs:
        return Rule(attrs["gradient"])
    return registered.get(op.name) or RULES.get(attrs["combine"] if isinstance(op, ops.Update) else op)
