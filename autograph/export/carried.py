"""Refusing to export functions that carry Python state from call to call, for which a file has no place."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from autograph.export.checks import UnsupportedError
from runtime.graph import Value
from tracing import arrays, context
from tracing.concrete.function import ConcreteFunction
from tracing.concrete.state import PythonState, holding, writes_of
from tracing.function.cache import Cache
from tracing.function.layouts import Constant, Container, Leaf, Outside, Parts
from tracing.function.recipes import Copied, Order, Write
from tracing.places import ABSENT, Contents, Place
from tracing.staging.alternatives import Unusable
from tracing.staging.errors import MutationError

_SIMPLE = (Leaf, Constant, Container, Copied, Outside)


def require_stateless(functions: Iterable[ConcreteFunction]) -> None:
    """Raise if one of the functions reads what an earlier call of any of them writes. Warn of the other writes."""
    states = {concrete: concrete._state for concrete in functions if concrete._state is not None}
    writes = {
        place: write for state in states.values() for place, write in state.writes.items() if type(place) is not Order
    }
    for concrete, state in states.items():
        doubtful = {place: write for place, write in writes.items() if place in state.read}
        if doubtful and (label := _carried(concrete, state, doubtful)):
            raise UnsupportedError(
                f"{concrete.name}() cannot be saved, since it reads `{label}`, which is carried from call to call in "
                "Python. Every call of the saved function would see the value that it has now.\n"
                "Fix: keep it in a tf.Variable."
            )
    unread = [write.label for place, write in writes.items() if not any(place in each.read for each in states.values())]
    if unread:
        message = (
            f"The saved functions will not write to `{'`, `'.join(unread)}`. Fix: return it, or use a tf.Variable."
        )
        warnings.warn(message, stacklevel=4)


def _carried(concrete: ConcreteFunction, state: PythonState, writes: Mapping[Place, Write]) -> str | None:
    """The label of a place whose old value matters. To find out, the function is traced with those values spoiled."""
    caches = _caches(concrete, state)
    labels = {place: write.label for place, write in writes.items() if place not in caches}
    if lists := [label for place, label in labels.items() if isinstance(place, Contents)]:
        return lists[0]
    spoiled = {place: Unusable(_ReadError(label)) for place, label in labels.items()}
    source, signature = state.source, concrete._signature
    cache = Cache(source.tracer.fresh(), source.parameters, None, False, source.has_instance)
    try:
        with context.running(None), holding({**spoiled, **caches}):
            match = cache.concrete(signature.args, signature.kwargs)
    except _ReadError as error:
        return error.args[0]
    if refilled := [write.label for place, write in writes_of(match).items() if place in caches]:
        return refilled[0]
    # Asking whether an attribute or a key exists reads no value, but shows in the branches that are taken.
    asks = match.traced.outcomes != concrete._traced.outcomes and not caches
    return next((label for place, label in labels.items() if asks and place.read() is ABSENT), None)


class _ReadError(MutationError):
    """The trace has used what an earlier call left in a place. Its argument is the label."""


def _caches(concrete: ConcreteFunction, state: PythonState) -> dict[Place, Any]:
    """If the function fills empty places with constants, what it leaves in those and in the flags that go with them.

    The saved graph works them out again on every call. Zeros stand for their tensors.
    """
    graph, varying, found = concrete._graph, _varying(concrete), dict[Place, Any]()
    for place, write in state.writes.items():
        values = [graph.outputs[position] for position in write.outputs]
        is_simple = all(isinstance(part, _SIMPLE) for _, part in write.value.walk(""))
        if is_simple and varying.isdisjoint(values) and not isinstance(place, (Contents, Order)):
            zeros = [arrays.zeros([size or 0 for size in value.shape or ()], value.dtype) for value in values]
            found[place] = write.value.build(Parts(zeros, concrete._outside))
    before = [place.read() for place, value in found.items() if type(value) is not bool]
    return found if any(each is None or each is ABSENT for each in before) else {}


def _varying(concrete: ConcreteFunction) -> set[Value]:
    """The values that may differ from one call to the next."""
    varying = set(concrete._graph.inputs[: len(concrete._traced.types)])
    for node in concrete._graph.nodes:
        if not (node.is_pure() and varying.isdisjoint([*node.inputs, *node.captures()])):
            varying.update(node.outputs)
    return varying
