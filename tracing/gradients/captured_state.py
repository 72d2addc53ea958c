"""The Python state that a custom gradient function captures.

The function is traced with the forward pass, but Python would call it in the backward pass, when the state may have
changed.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from autograph.runtime import ops
from autograph.runtime.graph import Graph, Value
from autograph.tracing.context import state, user_location
from autograph.tracing.gradients.aliases import is_renaming
from autograph.tracing.gradients.errors import tape_error
from autograph.tracing.gradients.steps import Key, key_of
from autograph.tracing.places import ABSENT, Local, Place, Snapshot
from autograph.tracing.places.access_sets import AccessSet
from autograph.tracing.staging.abstract_values import NOTHING
from autograph.tracing.staging.alternatives import Missing, OneOf
from autograph.tracing.staging.flattening import is_staged
from autograph.tracing.staging.structures import is_atomic
from autograph.tracing.tensor import EagerTensor, GraphTensor

_STAGED, _OBJECT = object(), object()


class _Kept(NamedTuple):
    """A captured place that outlives its trace. It must not keep alive an instance whose method was traced."""

    kind: type[Place]
    holder: Callable[[], Any]
    key: Any
    owner_label: str
    value: Any  # A plain one, or else what sort it was.

    @property
    def place(self) -> Place:
        return self.kind(self.holder(), self.key, self.owner_label)


class CapturedState:
    """The places that a function reads, with what they held when it was traced."""

    def __init__(self, snapshot: Snapshot) -> None:
        assert state.trace is not None
        access_set = AccessSet(snapshot)
        self._traced = {place: place.read() for place in access_set.places() if access_set.reads(place)}
        self._graph, self._location = state.graph, user_location()
        self._kept: list[_Kept] = []
        self._changed: list[str] = []  # Before the end of the trace.
        state.trace.at_end.append(self._close)

    def now(self) -> list[Any]:
        """What the places hold, to be compared after a call."""
        return [each.place.read() for each in self._kept]

    def check(self, tensors: Iterable[Any], before: Sequence[Any] | None = None) -> None:
        """Refuse the gradient if a place has changed, since the trace or since a call that began with `before`.

        Where the forward pass stored a tensor, one of its own `tensors` must still be there.
        """
        changed, own = [*self._changed, *self._changed_in_the_trace()], set(map(_origin, tensors))
        for position, each in enumerate(self._kept):
            place, now = each.place, each.place.read()
            if each.value is _STAGED:
                holds = type(now) not in (EagerTensor, GraphTensor) or _origin(now) in own
            else:
                holds = each.value is _OBJECT if before is None else place.same(before[position], now)
            if not (holds or _equal(each.value, now)):
                changed.append(place.label)
        if changed:
            raise tape_error(
                f"A custom gradient function reads `{changed[0]}`, which has changed since the forward pass.",
                "It was compiled with that pass, so it cannot see the new value.",
                "keep that in a tf.Variable, or pass it to the function as an argument.",
                self._location,
            )

    def _changed_in_the_trace(self) -> list[str]:
        captured = ((place, then, place.read()) for place, then in self._traced.items())
        return [place.label for place, then, now in captured if not (place.same(then, now) or self._joined(then, now))]

    def _joined(self, then: Any, now: Any) -> bool:
        """Whether a value has only come out of the branch in which the function was made."""
        if type(now) is OneOf:
            options = [option for _, option in now._choices if type(option) is not Missing]
            return any(self._joined(then, x) for x in options if len(options) == 1 or isinstance(x, GraphTensor))
        node = now._value.producer if isinstance(now, GraphTensor) else None
        if node is None or node.op is not ops.branch:
            return now is NOTHING or _equal(then, now)
        sides = (side for side in node.subgraphs if _is_inside(self._graph, side))
        return any(self._joined(then, GraphTensor(side.outputs[node.outputs.index(now._value)])) for side in sides)

    def _close(self) -> None:
        self._changed = self._changed_in_the_trace()
        for place, value in self._traced.items():
            is_plain = value is ABSENT or is_atomic(value)
            if is_plain or type(place) is not Local or isinstance(value, EagerTensor):
                sort = value if is_plain else _STAGED if is_staged(value) else _OBJECT
                self._kept.append(_Kept(type(place), _reference(place.holder), place.key, place.owner_label, sort))
        self._traced, self._graph = {}, None


def _origin(x: Any) -> Key:
    key = key_of(x)
    while isinstance(key, Value) and key.producer is not None and is_renaming(key.producer):
        key = key.producer.inputs[0]
    return key


def _equal(then: Any, now: Any) -> bool:
    if isinstance(now, GraphTensor):
        if isinstance(then, GraphTensor):
            return then._value is now._value
        known = now._value.constant if now._value.producer else None
        return type(then) in (bool, int, float) and known is not None and known.tolist() == then
    return then is now or (type(then) is type(now) and is_atomic(then) and bool(then == now))


def _is_inside(graph: Graph | None, outer: Graph) -> bool:
    return graph is not None and (graph is outer or _is_inside(graph.parent, outer))


def _reference(holder: Any) -> Callable[[], Any]:
    return weakref.ref(holder) if type(holder).__weakrefoffset__ else lambda: holder
