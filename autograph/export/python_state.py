"""The check that a function carries no Python state from call to call, for which a file has no place.

A write does no harm if the call after it would be traced to the same computation, as with a scratch attribute or a
cache of constants. So that call is traced, with something in each written place that refuses to be used.
"""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from autograph.export.checks import UnsupportedError
from autograph.export.unwinding import LEFT_OUT
from autograph.runtime.cells import Cell
from autograph.runtime.errors import OpError
from autograph.runtime.graph import Graph, Value
from autograph.runtime.interpreter import run_node
from autograph.tracing import context
from autograph.tracing.concrete.function import ConcreteFunction
from autograph.tracing.concrete.state import PythonState, holding, writes_of
from autograph.tracing.errors import MutationError
from autograph.tracing.function.cache import Cache, Match
from autograph.tracing.function.outputs import Copied, Order
from autograph.tracing.function.trace_types import Container, Leaf, Leaves, Literal, Outside
from autograph.tracing.function.traced import Traced
from autograph.tracing.places import Contents, Place
from autograph.tracing.staging.alternatives import Unusable
from autograph.tracing.tensor import EagerTensor

_SIMPLE = (Leaf, Literal, Container, Copied, Outside)


class _ReadError(MutationError):
    """The trace has used what an earlier call left in a place, which is the argument."""


def require_stateless(functions: Iterable[ConcreteFunction]) -> None:
    """Raise if one of the functions depends on what an earlier call of any of them writes. Warn of unread writes."""
    states = {concrete: concrete._state for concrete in functions if concrete._state is not None}
    every = (pair for state in states.values() for pair in state.writes.items())
    labels = {place: write.label for place, write in every if type(place) is not Order}
    for concrete, state in states.items():
        read_back = [place for place in labels if place in state.read]
        if read_back and (place := _carried(concrete, state, read_back)):
            raise UnsupportedError(
                f"{concrete.name}() cannot be saved, since it reads `{labels[place]}`, which is carried from call to "
                "call in Python. Every call of the saved function would see the value that it has now.\n"
                "Fix: keep it in a tf.Variable."
            )
    if unread := [label for place, label in labels.items() if not any(place in each.read for each in states.values())]:
        names = ", ".join(f"`{label}`" for label in unread)
        warnings.warn(f"The saved functions will not write to {names}. Fix: use a tf.Variable.", stacklevel=4)


def _carried(concrete: ConcreteFunction, state: PythonState, places: list[Place]) -> Place | None:
    """One of the places, if what the last call left in them matters."""
    known = _constants(concrete._traced, concrete._found)
    caches = dict(_constant_writes(concrete, state, known))
    filled = {place: caches[place] for place in places if isinstance(place, Contents) and place in caches}
    if lists := [place for place in places if isinstance(place, Contents) and place not in filled]:
        return lists[0]
    while True:
        try:
            match = _next_call(concrete, state, {place: Unusable(_ReadError(place)) for place in places} | filled)
            break
        except _ReadError as error:
            if (place := error.args[0]) not in caches or place in filled:
                return place
            filled[place] = caches[place]
    again = writes_of(match).keys() - [place for place in writes_of(match) if type(place) is Order]
    if moving := [place for place in filled if place in again]:
        return moving[0]
    later = _computation(match.traced, _constants(match.traced, match.found))
    is_same = again <= {*state.writes, *places} and later == _computation(concrete._traced, known)
    flags = (place for place, value in filled.items() if type(value) is bool)
    return None if is_same else next(flags, [*filled, *places][0])


def _next_call(concrete: ConcreteFunction, state: PythonState, values: Mapping[Place, Any]) -> Match:
    source, signature = state.source, concrete._signature
    cache = Cache(source.tracer.fresh(), source.parameters, None, False, source.has_instance)
    with context.running(None), holding({**state.frozen, **values}):
        return cache.concrete(signature.args, signature.kwargs)


def _constants(traced: Traced, found: Iterable[Any]) -> dict[Value, np.ndarray]:
    """The values of a graph that no argument and no Variable goes into."""
    graph = traced.program.graph
    known = {value: np.asarray(tensor._array) for value, tensor in zip(graph.inputs[len(traced.types) :], found)}
    for node in graph.nodes:
        if node.is_pure() and all(value in known for value in (*node.inputs, *node.captures())):
            with contextlib.suppress(OpError):
                known.update(zip(node.outputs, run_node(node, known)))
    return known


def _constant_writes(
    concrete: ConcreteFunction, state: PythonState, known: Mapping[Value, np.ndarray]
) -> Iterable[tuple[Place, Any]]:
    """The places in which a call leaves the same whatever its arguments, each with that."""
    for place, write in state.writes.items():
        values = [concrete._graph.outputs[position] for position in write.outputs]
        if all(value in known for value in values) and all(isinstance(at, _SIMPLE) for _, at in write.value.walk("")):
            left = write.value.unflatten(Leaves([EagerTensor(known[value]) for value in values], concrete._outside))
            yield place, place.read() + left if write.appends else left


def _computation(traced: Traced, known: Mapping[Value, np.ndarray]) -> Hashable:
    """What a trace does for its result and its effects, however it came by its constants."""
    names: dict[Value, int] = {}

    def name(value: Value) -> Hashable:
        return attribute(known[value]) if value in known else names.setdefault(value, len(names))

    def attribute(thing: Any) -> Hashable:
        if isinstance(thing, Graph):
            return steps(thing, thing.inputs, thing.outputs)
        if isinstance(thing, np.ndarray):
            return thing.dtype, thing.shape, tuple(thing.flat) if thing.dtype.hasobject else thing.tobytes()
        return thing if isinstance(thing, (Cell, tuple, str, int, float)) else type(thing).__name__

    def steps(graph: Graph, inputs: list[Value], outputs: list[Value]) -> Hashable:
        needed, found = set(outputs), [tuple(map(name, (*inputs, *outputs)))]
        for node in reversed(graph.nodes):
            has_effects = any(inner.op.has_effects and inner.op not in LEFT_OUT for inner in node.walk())
            if has_effects or any(value in needed and value not in known for value in node.outputs):
                needed.update(node.inputs, node.captures())
                found.append((node.op, *map(name, node.outputs + node.inputs), *map(attribute, node.attrs.values())))
        return tuple(found)

    graph = traced.program.graph
    plain = [repr(part.value) for _, part in traced.result.walk("") if isinstance(part, Literal)]
    return steps(graph, graph.inputs[: len(traced.types)], graph.outputs[: traced.result_count]), *plain
