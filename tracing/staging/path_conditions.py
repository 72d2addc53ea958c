"""Path conditions: the bool tensors whose values are known at the point being traced. Also `not`, `and` and `or`.

Inside `if best is not None:` the tensor that says whether `best` is None is known, so using `best` needs no check.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable, Iterator

from autograph.runtime import ops
from autograph.runtime.graph import Value
from autograph.tracing.context import current_trace, state
from autograph.tracing.dispatch import apply, value_of
from autograph.tracing.operands import as_tensor
from autograph.tracing.tensor import GraphTensor, Tensor
from autograph.tracing.weak import WeakScalar, weak

Condition = bool | Tensor
"""A Python bool, or a bool scalar of the graph."""


def _source(value: Value) -> tuple[Value, bool]:
    """The condition that a value negates or repeats, and whether it is negated."""
    negated = False
    while value.producer is not None and value.producer.op is ops.logical_not:
        value, negated = value.producer.inputs[0], not negated
    return value, negated


def assume(condition: Tensor, holds: bool) -> None:
    """Note that the rest of the current graph runs only if the condition has this value."""
    assert state.graph is not None
    value, negated = _source(value_of(condition))
    current_trace().path_conditions.setdefault(state.graph, {})[value] = holds != negated
    # Both halves of a true `and`, or of a false `or`, are known too.
    if value.producer is not None and value.producer.op is (ops.logical_and if holds != negated else ops.logical_or):
        for half in value.producer.inputs:
            assume(GraphTensor(half), holds != negated)


@contextlib.contextmanager
def forgotten() -> Iterator[None]:
    """Drop the path conditions for a while, as when adding nodes before the point at which they were assumed."""
    known, current_trace().path_conditions = current_trace().path_conditions, {}
    try:
        yield
    finally:
        current_trace().path_conditions = known


def decide(condition: Condition) -> Condition:
    """The condition as a Python bool, if what has been traced so far settles it."""
    if not isinstance(condition, GraphTensor):
        return condition
    value, negated = _source(value_of(condition))
    if value.constant is not None and isinstance(condition, WeakScalar):
        return bool(value.constant) != negated
    known, graph = current_trace().path_conditions, state.graph
    while graph is not None:
        if value in known.get(graph, ()):
            return known[graph][value] != negated
        graph = graph.parent
    return condition


def negation(condition: Condition) -> Condition:
    """`not condition`."""
    if isinstance(condition, bool):
        return not condition
    value, negated = _source(value_of(condition))
    return WeakScalar(value) if negated else weak(apply(ops.logical_not, GraphTensor(value)))


def any_of(conditions: Iterable[Condition]) -> Condition:
    """Whether one of the conditions holds. All of them have been computed already."""
    return _combined(conditions, ops.logical_or, True)


def all_of(conditions: Iterable[Condition]) -> Condition:
    """Whether all of the conditions hold. All of them have been computed already."""
    return _combined(conditions, ops.logical_and, False)


def _combined(conditions: Iterable[Condition], op: ops.Primitive, decisive: bool) -> Condition:
    decided = [decide(condition) for condition in conditions]
    if any(condition is decisive for condition in decided):
        return decisive
    tensors = [as_tensor(condition) for condition in decided if not isinstance(condition, bool)]
    return weak(functools.reduce(functools.partial(apply, op), tensors)) if tensors else not decisive
