"""What a rule is: a named function of one node that returns the replacement, or nothing.

A rule builds by calling primitives, and what it builds is rewritten in turn. It sees a node whose operands are already
in their final form. It may use the operands of their producers, which stay in the graph if they can fail.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from autograph.runtime import ops
from autograph.runtime.dtypes import DType
from autograph.runtime.graph import Node, Value
from autograph.runtime.optimize.options import OptIn, Switch

Rewrite = Callable[[Node], Value | list[Value] | None]
_RewriteT = TypeVar("_RewriteT", bound=Rewrite)


class Rule(NamedTuple):
    """A rewrite, and when to try it."""

    rewrite: Rewrite
    switch: Switch | OptIn
    targets: tuple[ops.Primitive | type[ops.Primitive], ...]
    keeps_failures: bool


_RULES: list[Rule] = []


def rewrites(
    *targets: ops.Primitive | type[ops.Primitive], switch: Switch | OptIn, keeps_failures: bool = False
) -> Callable[[_RewriteT], _RewriteT]:
    """Register a rule for some ops, or classes of ops.

    It is shown a node that can fail only if it `keeps_failures`: its replacement fails whenever the node would.
    """

    def register(rewrite: _RewriteT) -> _RewriteT:
        _RULES.append(Rule(rewrite, switch, targets, keeps_failures))
        return rewrite

    return register


@functools.cache
def rules_for(op: ops.Primitive, switches: frozenset[Switch | OptIn]) -> list[Rule]:
    """The rules to try on an op. Folding comes first, since nothing improves on a constant."""
    kinds = {op, *type(op).__mro__}
    chosen = [rule for rule in _RULES if rule.switch in switches and not kinds.isdisjoint(rule.targets)]
    return sorted(chosen, key=lambda rule: rule.switch is not Switch.FOLDING)


def literal(value: Any, dtype: DType) -> Value:
    """A new constant."""
    return ops.constant(value=np.array(value, dtype.dtype))
