"""Sites: the nodes that may fail at run time, with what each would raise and what Python's state is when it does."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FunctionType
from typing import Any, TypeVar

import numpy as np

from autograph.runtime import ops, shapes
from autograph.runtime.errors import BoundsError, InvalidArgumentError, LinAlgError, ShapeError
from autograph.runtime.graph import Graph, Node
from autograph.runtime.ops.failures import Trial, decisive_operands
from autograph.runtime.ops.primitive import zeros
from autograph.runtime.transforms import copy_graph
from autograph.tracing.composite import Composite
from autograph.tracing.context import state
from autograph.tracing.dispatch import apply
from autograph.tracing.places import Place, is_library
from autograph.tracing.staging import closures, provenance
from autograph.tracing.staging.dynamic_lists import DynamicList
from autograph.tracing.staging.failures import Failure
from autograph.tracing.staging.structures import Carried, flatten_node, is_atomic
from autograph.tracing.tensor import GraphTensor, Tensor
from autograph.tracing.unwinding.caught import INTERRUPTION, OVERFLOW, Kind
from autograph.tracing.weak import NO_ROOM

Changes = Mapping[Place, Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])


def always_runs(function: _Function) -> _Function:
    """Mark a callback of ours that tidies up after those before it, and so is not skipped when one of them fails."""
    vars(function)["is_cleanup"] = True
    return function


def is_cleanup(node: Node) -> bool:
    return node.op is ops.callback and getattr(node.attrs["function"], "is_cleanup", False)


def kind_of(node: Node) -> Kind | None:
    """What a node without subgraphs may raise, if anything."""
    op = node.op
    if op.regions or not op.can_fail(node):
        return None
    if op is ops.callback:
        is_harmless = node.attrs["label"] == "print" or node.attrs.get("catches") or is_cleanup(node)
        return None if is_harmless else Kind(BaseException, is_exact=False)
    if op is ops.check:
        return None if node.inputs[0].constant is not None and node.inputs[0].constant else _kind_of_assertion(node)
    operands = [*node.inputs, node.attrs["cell"]] if "cell" in node.attrs else node.inputs
    is_static = all(shapes.is_static(x.shape) for x in operands)
    if not decisive_operands(node):
        takes_index = "index" in node.attrs  # It may be beyond the sizes.
        return None if is_static else Kind(InvalidArgumentError if takes_index else ShapeError, is_exact=False)
    only = _only_error_of(node) if is_static else None
    return Kind(only or InvalidArgumentError, is_exact=only is not None)


def _only_error_of(node: Node) -> type[Exception] | None:
    """The class of error that the elements of a node's operands can cause, if there is just one."""
    op = node.op.update if isinstance(node.op, ops.UpdateVariable) else node.op
    if isinstance(op, ops.Elementwise) and op.refuses:
        return type(op.refuses.error())
    if op is ops.strided_slice:
        has_open_step = any(isinstance(item, ops.Span) and item.step is ops.OPERAND for item in node.attrs["index"])
        return None if has_open_step else BoundsError
    return {ops.gather: BoundsError, ops.scatter: BoundsError, ops.solve: LinAlgError}.get(op)


def _kind_of_assertion(node: Node) -> Kind:
    error = node.attrs["error"]
    if isinstance(error, (Kind, Failure)):
        return error if isinstance(error, Kind) else OVERFLOW if error.is_unforeseen else Kind(error.kind)
    made = error(*[zeros([size or 0 for size in x.shape or ()], x.dtype) for x in node.inputs[1:]])
    return OVERFLOW if type(made) is OverflowError and NO_ROOM in str(made) else Kind(type(made))


def fails(node: Node) -> Tensor:
    """Add the test of whether a node, which is no callback, is about to fail."""
    if node.op is ops.check:
        return apply(ops.logical_not, GraphTensor(node.inputs[0]))
    return tried(ops.probe, node)


def tried(op: ops.Primitive, node: Node) -> Tensor:
    """Add a Probe or a Catch for a node."""
    decisive, attrs, real = decisive_operands(node), dict(node.attrs), node.op
    operands = [(GraphTensor(value), position in decisive) for position, value in enumerate(node.inputs)]
    if isinstance(real, ops.UpdateVariable):
        operands.insert(0, (apply(ops.read_variable, cell=attrs.pop("cell")), False))
        real = real.update
    measured = tuple(None if is_decisive else x.dtype for x, is_decisive in operands)
    given = [x if is_decisive else apply(ops.shape, x) for x, is_decisive in operands]
    return apply(op, *given, trial=Trial(real, tuple(attrs.items()), measured, node.location))


def handles_interrupts() -> bool:
    """Whether a `try` or a `with` around the running code has something to do about Ctrl-C."""
    return state.trace is not None and any(listener.takes_interrupts(()) for listener in state.trace.listeners)


def is_handled(kind: type[Exception]) -> bool:
    """Whether a `try` or a `with` around the running code has something to do about an exception."""
    return state.trace is not None and any(listener._wanted(Kind(kind)) for listener in state.trace.listeners[1:])


def are_same(first: Changes, second: Changes) -> bool:
    return first.keys() == second.keys() and all(place.same(first[place], second[place]) for place in first)


class Sites:
    """Notes what has changed in Python's state whenever a node is added that may fail in a `wanted` way."""

    def __init__(self, changes: Callable[[], Changes], is_old: Callable[[Any], bool], wanted: Callable[[Kind], bool]):
        self.states: dict[Node, Changes] = {}
        """By node. That of a call holds for all the nodes inside it."""
        self._changes, self._is_old, self._wanted = changes, is_old, wanted
        self._last: Changes = {}

    def added(self, node: Node) -> None:
        if any(map(self.is_site, node.walk() if node.op is ops.call else [node])):
            self.states[node] = self._now()

    def is_site(self, node: Node) -> bool:
        return (kind := kind_of(node)) is not None and self._wanted(kind)

    def has_changes(self) -> bool:
        return bool(self._changes())

    def takes_interrupts(self, carried: Sequence[Place]) -> bool:
        """Whether Ctrl-C is a site in a loop that changes these places."""
        return self._wanted(INTERRUPTION)

    def poll(self) -> None:
        """Raise any Ctrl-C that is waiting."""
        handle = apply(ops.interrupt, is_handled=handles_interrupts())
        apply(ops.check, handle == 0, handle, error=INTERRUPTION)

    def _now(self) -> Changes:
        """Sites between which nothing has changed share one state."""
        copies: dict[int, Any] = {}
        changes = self._changes()
        now = {place: self._copied(value, copies) for place, value in changes.items()}
        for place in (place for place, value in changes.items() if value is not now[place] and provenance.of(value)):
            provenance.note(now[place], changes[place], True)
        if not are_same(now, self._last):
            self._last = now
        return self._last

    def _copied(self, value: Any, copies: dict[int, Any]) -> Any:
        """The value as it is now. Changes to old objects are among the places, so only new ones need copying."""
        if id(value) in copies:
            return copies[id(value)]
        if isinstance(value, (Tensor, Composite, DynamicList)) or self._is_old(value):
            return value
        if isinstance(value, Carried):
            return copies.setdefault(id(value), value._as_it_is_now(lambda part: self._copied(part, copies)))
        if type(value) is FunctionType and value.__closure__ and not is_library(value):
            node_def, fields = closures.flatten_node(value)
            copies[id(value)] = value
            return closures.unflatten(node_def, {key: self._copied(field, copies) for key, field in fields.items()})
        if is_atomic(value):
            return value
        if isinstance(value, (set, bytearray, np.ndarray)):
            return copies.setdefault(id(value), value.copy())
        if (parts := flatten_node(value)) is None:
            return value
        copies[id(value)] = value  # A reference that leads back to it is left for a join to refuse.
        node_def, fields = parts
        inside = {key: self._copied(field, copies) for key, field in fields.items()}
        if node_def.is_mutable or not all(map(operator.is_, inside.values(), fields.values())):
            copies[id(value)] = node_def.unflatten(inside)
        return copies[id(value)]

    def within(self, nodes: list[Node], inherited: Changes | None = None) -> Iterator[tuple[Node, Changes]]:
        """The sites at any depth among some nodes, each with its state."""
        for node in nodes:
            changes = self.states.get(node, inherited)
            for graph in node.subgraphs:
                yield from self.within(graph.nodes, changes)
            if changes is not None and self.is_site(node):
                yield node, changes

    def own_bodies(self, nodes: list[Node], home: Graph, inherited: Changes | None = None) -> None:
        """Give each call that holds sites a body of its own, which can be changed and can use the values around it."""
        for node in nodes:
            if node.op is ops.call and any(self.within([node], inherited)):
                node.attrs = node.attrs | {"body": copy_graph(node.attrs["body"], home)}
            for graph in node.subgraphs:
                if any(self.within(graph.nodes, changes := self.states.get(node, inherited))):
                    self.own_bodies(graph.nodes, graph, changes)
