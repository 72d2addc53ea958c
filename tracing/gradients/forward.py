"""The forward pass over a traced graph: after each node go the nodes that compute its tangents.

An If gets more results, and a While more state. So nothing is saved for later, and no effect happens twice.
"""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from autograph.runtime import ops, shapes
from autograph.runtime.graph import Graph, Node, Value
from autograph.tracing import arrays, context
from autograph.tracing.batching.transform import mapped
from autograph.tracing.context import current_trace, state
from autograph.tracing.dispatch import value_of
from autograph.tracing.gradients.cotangents import masked
from autograph.tracing.gradients.residuals import add_result
from autograph.tracing.gradients.rules import PASS_THROUGH, registered
from autograph.tracing.gradients.steps import Key, Paths, Step, key_of, owner_of
from autograph.tracing.gradients.surgery import inserting
from autograph.tracing.gradients.tangents import Tangent, tangents_of
from autograph.tracing.tensor import GraphTensor, Tensor, TensorLike


def push_forward(
    steps: Sequence[Step], seeds: dict[Key, Tensor], targets: Sequence[TensorLike], directions: Any = None
) -> list[Tangent]:
    """The targets' tangents, from those of some sources, which the graph must have before it uses the sources.

    With a number of `directions`, every tangent has one more axis, in front, with a row for each. The seeds must then
    be the columns of the identity matrix, in order.
    """
    paths = Paths(steps)
    forward = _Forward(paths.after(seeds) & paths.before(map(key_of, targets)), dict(seeds), directions)
    if directions is not None and len(seeds) == 1:
        forward.unit.update(seeds)
    forward.run(steps)
    return [forward.tangents.get(key_of(target)) for target in targets]


def forward_jacobians(
    steps: Sequence[Step], sources: Sequence[TensorLike], targets: Sequence[TensorLike]
) -> list[list[Tensor]]:
    """For each target, its Jacobian for each source. One pass carries a direction for each element of the sources."""
    with _just_after(sources):
        bounds = list(itertools.accumulate(map(arrays.size, sources), initial=0))
        count, seeds = bounds[-1], {}
        for x, start in zip(sources, bounds):
            columns = arrays.arange(count)[:, None] == arrays.arange(arrays.size(x)) + start
            seed = arrays.reshape(arrays.cast(columns, x.dtype), _joined([count], arrays.shape(x)))
            seeds[key_of(x)] = arrays.ensure_shape(seed, _tangent_shape(x._shape, count))

    def blocks(y: TensorLike, tangent: Tangent) -> Iterator[Tensor]:
        rows = arrays.reshape(zero_tangent(y, count) if tangent is None else tangent, [count, arrays.size(y)])
        for x, (start, stop) in zip(sources, itertools.pairwise(bounds)):
            block = arrays.reshape(arrays.transpose(rows[start:stop]), _joined(arrays.shape(y), arrays.shape(x)))
            yield block if y._shape is None or x._shape is None else arrays.ensure_shape(block, y._shape + x._shape)

    return [list(blocks(*each)) for each in zip(targets, push_forward(steps, seeds, targets, count))]


def _joined(first: Any, second: Any) -> Tensor:
    return arrays.concat([arrays.sizes(first), arrays.sizes(second)])


def _just_after(sources: Sequence[TensorLike]) -> contextlib.AbstractContextManager[None]:
    """Send ops to the first place that has all of some sources, which belong to one graph."""
    values = [key for key in map(key_of, sources) if isinstance(key, Value)]
    graph = values[0].graph if values else current_trace().graph
    assert graph is not None
    return inserting(graph, max((graph.nodes.index(x.producer) + 1 for x in values if x.producer), default=0))


def zero_tangent(x: TensorLike, directions: Any = None) -> Tensor:
    """Zeros, to stand for a tangent of None."""
    sizes = arrays.shape(x) if directions is None else _joined([directions], arrays.shape(x))
    return arrays.ensure_shape(arrays.zeros(sizes, x.dtype), _tangent_shape(x._shape, directions))


def _tangent_shape(shape: shapes.Shape, directions: Any) -> shapes.Shape:
    if directions is None or shape is None:
        return shape
    return (directions if isinstance(directions, int) else None, *shape)


@dataclasses.dataclass
class _Forward:
    relevant: Collection[Key]  # Whatever lies on a path from a source to a target.
    tangents: dict[Any, Tensor]
    directions: Any
    unit: set[Key | None] = dataclasses.field(default_factory=set)  # Their tangents are the identity matrix, reshaped.

    def run(self, steps: Sequence[Step]) -> None:
        wanted = {_node_of(step): step for step in steps if any(key_of(x) in self.relevant for x in step.outputs)}
        for graph, nodes in itertools.groupby(wanted, lambda node: node.outputs[0].graph):
            assert graph is not None
            with _interleaved(graph, list(nodes)) as in_turn:
                for node in in_turn:
                    through = self._loop if node.op is ops.loop else self._branch if node.op is ops.branch else self._op
                    with context.changed(location=node.location or state.location, fast_math=node.fast_math):
                        through(node, wanted[node])

    def _op(self, node: Node, step: Step) -> None:
        given = {at: self.tangents[key] for at, key in enumerate(step.keys) if key in self.tangents}
        needed = [key_of(x) in self.relevant for x in step.outputs]
        results: list[Tensor] = []  # Those that have tangents.

        def along_one(tensors: Sequence[Tensor]) -> list[Tensor]:
            operands = dict(zip(given, tensors))
            found = tangents_of(step, [operands.get(position) for position in range(len(step.inputs))], needed)
            results[:] = [x for x, tangent in zip(step.outputs, found) if tangent is not None]
            return [masked(tangent, step.is_recorded) for tangent in found if tangent is not None]

        if not given or (len(given) == 1 and self._from_unit(step, *given)):
            return
        with context.copying() if step.is_copy else contextlib.nullcontext():
            is_direct = self.directions is None or step.rule is PASS_THROUGH
            tangents = along_one([*given.values()]) if is_direct else mapped(along_one, [*given.values()])
            for result, tangent in zip(results, tangents):
                shape = _tangent_shape(result._shape, self.directions)
                self.tangents[key_of(result)] = arrays.ensure_shape(tangent, shape)

    def _from_unit(self, step: Step, position: int) -> bool:
        """The Jacobian of a matrix times the source is that matrix. Gives whether that has served for the step."""
        if step.keys[position] not in self.unit or step.is_recorded is not True or step.op.name in registered:
            return False
        if _only_reshapes(step):
            self.unit.add(key_of(step.output))
        shape = step.output._shape
        if step.op is not ops.matmul or shape is None or len(shape) != 2 or shape[position] != 1:
            return False
        matrix = step.inputs[1 - position]
        is_by_rows = step.attrs["transpose_a"] if position else not step.attrs["transpose_b"]
        rows = arrays.expand_dims(matrix if is_by_rows else arrays.transpose(matrix), 1 + position)
        self.tangents[key_of(step.output)] = arrays.ensure_shape(rows, _tangent_shape(shape, self.directions))
        return True

    def _dense(self, key: Key | None, primal: Value) -> Value:
        """A tangent that is to cross the boundary of a subgraph, where its type must fit as its primal's does."""
        tangent = self.tangents[key] if key in self.tangents else zero_tangent(owner_of(primal), self.directions)
        return value_of(arrays.ensure_shape(tangent, _tangent_shape(primal.shape, self.directions)))

    def _branch(self, node: Node, step: Step) -> None:
        slots = [slot for slot, x in enumerate(step.outputs) if key_of(x) in self.relevant]
        with _set_aside(node):
            ends = []
            for graph, steps, exits in step.regions:
                self.run(steps)
                with context.recording(graph):
                    ends.append([self._dense(exits[slot], graph.outputs[slot]) for slot in slots])
        for region, values in zip(step.regions, ends):
            region.graph.outputs += values
        self._add_results(node, slots)

    def _loop(self, node: Node, step: Step) -> None:
        ((body, steps, exits),) = step.regions
        slots = [slot for slot in range(len(step.outputs)) if body.inputs[slot] in self.relevant]
        primals = [body.inputs[slot] for slot in slots]
        with _set_aside(node):
            node.inputs += [self._dense(step.keys[1 + slot], node.inputs[1 + slot]) for slot in slots]
            carried = [body.add_input(x.dtype, _tangent_shape(x.shape, self.directions)) for x in primals]
            self.tangents.update(zip(primals, map(GraphTensor, carried)))
            first = len(body.outputs)
            body.outputs += carried  # For now, so that an error in the body leaves a whole loop.
            self._add_results(node, slots)
            self.run(steps)
            with context.recording(body):
                body.outputs[first:] = [self._dense(exits[slot], body.outputs[1 + slot]) for slot in slots]

    def _add_results(self, node: Node, slots: Sequence[int]) -> None:
        for x in [node.outputs[slot] for slot in slots]:
            self.tangents[x] = add_result(node, x.graph, x, _tangent_shape(x.shape, self.directions))


def _only_reshapes(step: Step) -> bool:
    if step.op is ops.strided_slice:
        return all(item in (None, ..., ops.Span()) for item in step.attrs["index"])
    return step.op is ops.reshape or step.rule is PASS_THROUGH


def _node_of(step: Step) -> Node:
    result = key_of(step.output)
    assert isinstance(result, Value) and result.producer is not None
    return result.producer


@contextlib.contextmanager
def _interleaved(graph: Graph, nodes: Sequence[Node]) -> Iterator[Iterator[Node]]:
    """Gives each of some nodes in turn, while new ops go to just after it."""
    chosen, start = set(nodes), graph.nodes.index(nodes[0])
    later = iter(graph.nodes[start:])
    del graph.nodes[start:]

    def in_turn() -> Iterator[Node]:
        for node in later:
            graph.nodes.append(node)
            if node in chosen:
                yield node

    try:
        with inserting(graph, start):
            yield in_turn()
    finally:
        graph.nodes += later


@contextlib.contextmanager
def _set_aside(node: Node) -> Iterator[None]:
    """Let new ops go before the current graph's last node."""
    graph = state.graph
    assert graph is not None and graph.nodes[-1] is node
    graph.nodes.pop()
    try:
        yield
    finally:
        graph.nodes.append(node)
