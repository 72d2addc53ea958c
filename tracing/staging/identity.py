"""`is` and `id` on objects that a graph has copied, which are staging errors wherever the copy would show."""

from __future__ import annotations

from typing import Any

from autograph.runtime import ops
from autograph.runtime.graph import Value
from autograph.tracing.context import state
from autograph.tracing.dispatch import value_of
from autograph.tracing.errors import UnstageableError, explain
from autograph.tracing.random_generators import StagedGenerator
from autograph.tracing.staging import item_views
from autograph.tracing.tensor import GraphTensor, Tensor
from autograph.tracing.weak import WeakScalar


def require_distinct(left: Any, right: Any) -> None:
    """Refuse to tell two objects apart if they may be copies of one, or one a copy of the other."""
    if isinstance(left, Tensor) and isinstance(right, Tensor):
        may_be_one = left.dtype is right.dtype and WeakScalar not in (type(left), type(right)) and _overlap(left, right)
    else:
        may_be_one = type(left) is type(right) and item_views.may_be_copied(left) and item_views.may_be_copied(right)
    if may_be_one and left is not right:
        raise _staging_error(
            f"Two objects (each a {_kind(left)}) are compared by identity, and a tensor decides which they are."
        )


def id_(thing: Any) -> int:
    """`id`."""
    if _is_chosen(thing) or item_views.may_be_copied(thing) or isinstance(thing, StagedGenerator):
        raise _staging_error(
            f"The `id` of an object (a {_kind(thing)}) is taken, and a tensor decides which object it is."
        )
    return id(thing)


def _is_chosen(thing: Any) -> bool:
    return isinstance(thing, GraphTensor) and _origins(thing._value) != {thing._value}


def _overlap(left: Tensor, right: Tensor) -> bool:
    if not (_is_chosen(left) or _is_chosen(right)):
        return False
    first, second = _origins(value_of(left)), _origins(value_of(right))
    return first is None or second is None or not first.isdisjoint(second)


def _origins(value: Value) -> set[Value] | None:
    """The values that branches may hand on as this one. None if a loop or a list has carried it."""
    assert state.trace is not None
    origins = {value}
    for each in (pending := [value]):
        node = each.producer
        if node is None:
            if each.graph is not None and each.graph is not state.trace.graph and each in each.graph.inputs:
                return None
        elif node.op is ops.loop or (node.is_copy and node.op not in (ops.identity, ops.ensure_shape)):
            return None
        elif node.op is ops.branch:
            pending += {side.outputs[node.outputs.index(each)] for side in node.subgraphs} - origins
            origins.update(pending)
    return origins


def _kind(thing: Any) -> str:
    return "tensor" if isinstance(thing, Tensor) else type(thing).__name__


def _staging_error(summary: str) -> UnstageableError:
    reason = "The graph carries copies, and keeps no record of which was which."
    return UnstageableError(explain(summary, reason, "keep a flag or a position that says which it is."))
