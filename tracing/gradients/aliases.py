"""Alias analysis for tapes: values of a graph that are one tensor in some runs, as after `b = a if c else -a`.

Undecorated, a tape that watches `a` then watches `b`, and both have the gradient of all their uses. So the graph is
made to carry a tag beside each such value, which says what tensor it is in this run.
"""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Collection, Iterator

import numpy as np

from autograph.runtime import dtypes, ops
from autograph.runtime.graph import Graph, Node, Value
from autograph.tracing.context import state, user_location
from autograph.tracing.dispatch import from_array, value_of
from autograph.tracing.gradients.errors import tape_error
from autograph.tracing.gradients.residuals import add_result
from autograph.tracing.gradients.steps import is_inexact
from autograph.tracing.gradients.surgery import inserting
from autograph.tracing.tensor import GraphTensor, Tensor

_differentiated: weakref.WeakKeyDictionary[Graph, set[int]] = weakref.WeakKeyDictionary()


def differentiated_inputs(graph: Graph) -> set[int]:
    """The positions of the inputs that a tape inside took as sources. To it, each is a tensor of its own."""
    calls = (node for node in graph.walk() if node.op is ops.call)
    passed = {node.inputs[position] for node in calls for position in differentiated_inputs(node.attrs["body"])}
    return _differentiated.get(graph, set()) | {at for at, value in enumerate(graph.inputs) if value in passed}


class AliasAnalysis:
    """Finds which of the values in the current graph's scope may be the same tensor."""

    def __init__(self) -> None:
        assert state.graph is not None and state.trace is not None
        self._graph, self._trace = state.graph, state.trace
        self._loops: dict[Graph | None, Node] = {}  # By their bodies.
        self._roots: dict[Value, frozenset[Value]] = {}
        self._numbers: dict[Value, int] = {}
        self._tags: dict[Value, Value] = {}

    def may_alias(self, value: Value) -> list[Value]:
        """The other values that may be the same tensor."""
        roots = self._roots_of(value) if self._graph.sees(value) else frozenset()
        joins = (each for each in self._joins() if not roots.isdisjoint(self._roots_of(each)))
        return [each for each in dict.fromkeys([*sorted(roots, key=self._number), *joins]) if each is not value]

    def same(self, first: Value, second: Value) -> Tensor:
        """Whether two values are the same tensor in this run."""
        one, other = (GraphTensor(self._tag(value, self._graph)) for value in (first, second))
        return (one == other) & (one >= 0)

    def require_all_known(self, source: Value, used: Collection[Value]) -> None:
        """Refuse a source that may be one of the used values in a way that tags cannot tell.

        That is when a branch or a loop computes a tensor and leaves it under both names.
        """
        known, location, graph = self._roots_of(source), user_location(), self._trace.graph
        _differentiated.setdefault(graph, set()).update(at for at, value in enumerate(graph.inputs) if value in known)
        if not self._choices(source):
            return
        others = [each for each in used if each is not source and each.dtype is source.dtype and self._graph.sees(each)]

        def check(loop: Node | None = None) -> None:
            self._loops.update({x.attrs["body"]: x for x in (loop.walk() if loop else ()) if x.op is ops.loop})
            if not known.issuperset(self._shared_roots([(source, other) for other in others])):
                raise tape_error(
                    "A source of this gradient is, in some runs, a tensor that the tape also sees by another name.",
                    "A branch or a loop leaves it in two variables, and the graph keeps a copy for each.",
                    "copy one of them with tf.identity.",
                    location,
                )

        check()
        for graph in _outwards(self._graph):  # What a loop hands to its next iteration is known only at its end.
            self._trace.when_closed.setdefault(graph, []).append(check)

    def _shared_roots(self, pairs: list[tuple[Value, Value]]) -> Iterator[Value]:
        """The tensors that both values of a pair may be at once."""
        positions = functools.cache(lambda graph: {node: at for at, node in enumerate(graph.nodes)})

        def moment(value: Value) -> tuple[int, int]:
            return len(list(_outwards(value.graph))), positions(value.graph).get(value.producer, -1)

        seen = set(pairs)
        for pair in pairs:
            earlier, later = sorted(pair, key=moment)
            choices = self._choices(later)
            if earlier is later and not choices:
                yield later
            are_joined_together = earlier.graph is later.graph and earlier.producer is later.producer
            more = set(zip(self._choices(earlier) if are_joined_together else itertools.repeat(earlier), choices))
            pairs += more - seen
            seen |= more

    def _joins(self) -> Iterator[Value]:
        for graph in _outwards(self._graph):
            yield from filter(is_inexact, graph.inputs)
            for node in graph.nodes:
                if node.op is ops.branch or node.op is ops.loop:
                    yield from filter(is_inexact, node.outputs)

    def _choices(self, value: Value) -> list[Value]:
        """What a branch or a loop may hand on as this value."""
        node = value.producer or self._loops.get(value.graph)
        if node is None:  # In a loop that is still being traced, only the first iteration is known.
            is_state = value in self._trace.origins and value.graph is not self._trace.graph
            return [self._trace.origins[value]] if is_state else []
        if node.op is ops.branch:
            return [side.outputs[node.outputs.index(value)] for side in node.subgraphs]
        if node.op is ops.loop:
            body = node.attrs["body"]
            self._loops[body] = node
            slot = (node.outputs if value.producer else body.inputs).index(value)
            return [node.inputs[1 + slot], body.outputs[1 + slot]]
        return node.inputs[:1] if is_renaming(node) else []

    def _roots_of(self, value: Value) -> frozenset[Value]:
        """The tensors in sight that the value may be. One that was computed out of sight has no other name."""
        if value not in self._roots:
            reached, roots = {value: None}, []
            for each in (pending := [value]):
                choices = self._choices(each)
                if not choices and self._graph.sees(each):
                    roots.append(each)
                    self._number(each)
                pending += [choice for choice in choices if choice not in reached]
                reached.update(dict.fromkeys(choices))
            self._roots[value] = frozenset(roots)
        return self._roots[value]

    def _number(self, root: Value) -> int:
        return self._numbers.setdefault(root, len(self._numbers))

    def _tag(self, value: Value, home: Graph) -> Value:
        """The number of the root that a value is in this run, or a negative one, for use in `home`."""
        if value in self._tags:
            return self._tags[value]
        choices, node = self._choices(value), value.producer or self._loops.get(value.graph)
        if not choices:
            with inserting(home, 0):
                return value_of(from_array(np.array(self._numbers.get(value, -1), np.int32)))
        if node is None:
            assert value.graph is not None
            self._tags[value] = Value(dtypes.int32, (), value.graph)
            self._trace.when_closed.setdefault(value.graph, []).append(lambda loop: self._carry_tag(loop, value))
        elif node.op is ops.branch:
            tags = [self._tag(choice, side) for choice, side in zip(choices, node.subgraphs)]
            for side, tag in zip(node.subgraphs, tags):
                side.outputs.append(tag)
            self._tags[value] = add_result(node, value.graph, tags[0], ())._value
        elif node.op is ops.loop:
            self._carry_tag(node, value)
        else:
            return self._tag(choices[0], home)
        return self._tags[value]

    def _carry_tag(self, loop: Node, value: Value) -> None:
        body, outside = loop.attrs["body"], loop.outputs[0].graph
        assert outside is not None
        slot, position = (loop.outputs if value.producer else body.inputs).index(value), len(body.inputs)
        # The slot is made before what fills it, since a loop's state may go round in a cycle.
        carried = self._tags.setdefault(body.inputs[slot], Value(dtypes.int32, (), body))
        self._loops[body] = loop
        body.inputs.append(carried)
        self._tags[loop.outputs[slot]] = add_result(loop, outside, carried, ())._value
        loop.inputs = [*loop.inputs, carried]
        body.outputs.append(carried)
        initial, following = self._tag(loop.inputs[1 + slot], outside), self._tag(body.outputs[1 + slot], body)
        loop.inputs[1 + position], body.outputs[1 + position] = initial, following


def _outwards(graph: Graph | None) -> Iterator[Graph]:
    while graph is not None:
        yield graph
        graph = graph.parent


def is_renaming(node: Node) -> bool:
    """Whether a node stands for no op of Python's, as with the result of an inlined call or with `set_shape`."""
    return node.op in (ops.identity, ops.ensure_shape) and node.is_copy
