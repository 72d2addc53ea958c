"""A gradient rule for each primitive that has one. Complex gradients are conjugated, as in TensorFlow.

Read `registry` first. Each other file holds the rules of one family of ops, and `common` their helpers.
"""

from autograph.tracing.gradients.rules import elementwise, indexing, linalg, reductions, structure  # noqa: F401
from autograph.tracing.gradients.rules.registry import PASS_THROUGH, registered, rule_for

__all__ = ["PASS_THROUGH", "registered", "rule_for"]
