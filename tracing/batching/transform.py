"""The transform itself: the nodes of one item's graph are added to the current graph, for all the items."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.graph import Graph, Node, Value
from autograph.runtime.ops.failures import decisive_operands
from autograph.runtime.transforms import copy_graph, copy_node, inline, substitute
from autograph.tracing import arrays, context, regions
from autograph.tracing.batching import loops
from autograph.tracing.batching.loops import blank, rows_of, with_rows
from autograph.tracing.batching.plan import Kind, Plan, assumed_size
from autograph.tracing.batching.rules import Batched, batch_shape
from autograph.tracing.batching.streams import without_streams
from autograph.tracing.context import current_trace, recording, state
from autograph.tracing.dispatch import apply, value_of
from autograph.tracing.operands import as_tensor
from autograph.tracing.tensor import GraphTensor, Tensor

_MOST_ELEMENTS = 1 << 23  # Of one intermediate result, for all the items that are batched together.
_ASSUMED_COUNT = 1024

Values = dict[Value, Value]  # From those of the item's graph, to what stands for them.


def mapped(function: Callable[[list[Tensor]], Sequence[Tensor]], tensors: Sequence[Tensor]) -> list[Tensor]:
    """In a trace, one of our own functions of tensors on each row of some tensors, with its results stacked."""
    with recording(body := regions.subgraph()):
        regions.set_outputs(body, function(items_of(tensors)))
    count = arrays.dimension(tensors[0], 0)
    return [x.stacked(count) for x in batch(body, count, [Batched(x, True) for x in tensors])]


def items_of(tensors: Sequence[Tensor]) -> list[Tensor]:
    """New inputs of the current graph, for a row of each tensor."""
    return [regions.placeholder(x.dtype, x._shape and x._shape[1:]) for x in tensors]


def batch(body: Graph, count: Any, operands: Sequence[Batched], must_loop: bool = False) -> list[Batched]:
    """A graph's results for each of `count` items: those of a loop, but that another item's error may come first."""
    body, operands = flattened(body), list(operands)
    if found := without_streams(body):
        body, counting, cells = found

        def step(position: Tensor, *states: Tensor) -> tuple[list[Tensor], Sequence[Tensor]]:
            item = [rows_of(x.tensor, position) if x.is_mapped else x.tensor for x in operands]
            return _copy(counting.nodes, _bound(counting.inputs, [*item, *states]), counting.outputs), states

        last, starts = loops.scan(count, step, *[apply(ops.read_variable, cell=cell) for cell in cells])
        for cell, value in zip(cells, last):
            apply(ops.assign_variable, value, cell=cell)
        operands += [Batched(start, True) for start in starts]
    plan = Plan(body, [value for value, x in zip(body.inputs, operands) if x.is_mapped])
    whole = _Batch(plan, count, _bound(body.inputs, [x.tensor for x in operands]))
    if (isinstance(count, int) and count > 0) or not any(_needs_an_item(node, plan) for node in body.walk()):
        return whole.run_all(body, must_loop)
    with recording(some := regions.subgraph()):
        results = whole.run_all(body, must_loop)
    with recording(none := regions.subgraph()):
        empty = [_for_no_items(value, x.is_mapped, count) for value, x in zip(body.outputs, results)]
    joined = regions.add_if(as_tensor(count > 0), some, [x.tensor for x in results], none, empty)
    return [x._replace(tensor=tensor) for x, tensor in zip(results, joined)]


def _needs_an_item(node: Node, plan: Plan) -> bool:
    """Whether it may go wrong in a batch of no items, for the sake of a value or of a loop that no item reaches."""
    may_refuse = node.op.can_fail(node) and bool(decisive_operands(node)) and not node.op.sized_by
    return may_refuse or node.op is ops.loop or plan.takes_turns or plan.diverges(node) or plan.needs_loop(node)


def _for_no_items(value: Value, is_mapped: bool, count: Any) -> Tensor:
    if is_mapped:
        return blank(count, value.type)
    return arrays.zeros([size or 0 for size in value.shape or ()], value.dtype)


def flattened(body: Graph) -> Graph:
    """A copy in which each call has been replaced by its nodes, unless it is a mark or has its own gradient."""
    replacements: Values = {}

    def flatten(graph: Graph) -> None:
        pending, graph.nodes = graph.nodes[::-1], []
        while pending:
            if (node := pending.pop()).op is ops.call and "gradient" not in node.attrs and not ops.is_mark(node):
                nodes, results = inline(node, graph)
                replacements.update(zip(node.outputs, results))
                pending += reversed(nodes)
                continue
            graph.nodes.append(node)
            for inner in node.subgraphs if node.op is not ops.call else ():
                flatten(inner)

    def last(value: Value) -> Value:
        return last(replacements[value]) if value in replacements else value

    flatten(copy := copy_graph(body, body.parent))
    substitute(copy, {value: last(value) for value in replacements})
    return copy


def _bound(values: Sequence[Value], tensors: Sequence[Tensor]) -> Values:
    return dict(zip(values, map(value_of, tensors), strict=True))


def _copy(nodes: Sequence[Node], values: Values, wanted: Sequence[Value] = ()) -> list[Tensor]:
    """Add nodes as they are, and note their results among the values."""
    assert state.graph is not None
    for node in nodes:
        state.graph.nodes.append(copy := copy_node(node, state.graph, values))
        for listener in current_trace().listeners:
            for inner in copy.walk():
                listener.added(inner)
    return [GraphTensor(values.get(value, value)) for value in wanted]


def _operands(node: Node) -> list[Value]:
    return [*node.inputs, *node.captures()]


@contextlib.contextmanager
def _in_place_of(node: Node) -> Iterator[None]:
    """The nodes that are added in here get another's line, arithmetic and device."""
    assert state.graph is not None
    start = len(state.graph.nodes)
    with context.changed(location=node.location or state.location, fast_math=node.fast_math):
        yield
    for new in state.graph.nodes[start:]:
        new.device, new.is_copy = node.device, node.is_copy


@dataclasses.dataclass
class _Batch:
    """Some items, of which there is at least one wherever `_needs_an_item` says so."""

    plan: Plan
    count: Any
    values: Values

    def of(self, value: Value) -> Batched:
        return Batched(GraphTensor(self.values.get(value, value)), self.plan.is_mapped(value))

    def fitted(self, value: Value, slot: Value) -> Tensor:
        """A value, as it must be to stand in a slot that may be mapped though it is not."""
        if not self.plan.is_mapped(slot):
            return self.of(value).tensor
        return arrays.ensure_shape(self.of(value).stacked(self.count), batch_shape(self.count, slot.shape))

    def rows(self, wanted: Sequence[Value], positions: Tensor) -> Values:
        """The values, with only some rows of those that are wanted."""
        chosen = [value for value in dict.fromkeys(wanted) if self.plan.is_mapped(value) and value in self.values]
        return self.values | _bound(chosen, [rows_of(self.of(value).tensor, positions) for value in chosen])

    def part(self, wanted: Sequence[Value], positions: Tensor) -> _Batch:
        """The batch of some of the items."""
        return _Batch(self.plan, arrays.dimension(positions, 0), self.rows(wanted, positions))

    def run_all(self, body: Graph, must_loop: bool) -> list[Batched]:
        """Run the outermost graph: in a loop, in chunks that bound the memory, or at once."""
        results = list(dict.fromkeys(value for value in body.outputs if value not in body.inputs))
        if must_loop or self.plan.prefers_loop(body.nodes):
            self.run(body, is_looped=lambda node: True)
        elif most := self._chunk_size(body):

            def step(size: Any, positions: Tensor) -> list[Tensor]:
                (chunk := _Batch(self.plan, size, self.rows(body.inputs, positions))).run(body)
                return [chunk.of(value).tensor for value in results]

            self.values |= _bound(results, loops.in_chunks(self.count, most, step))
        else:
            self.run(body)
        return [self.of(value) for value in body.outputs]

    def _chunk_size(self, body: Graph) -> int | None:
        """How many items to take at once, if all of them would need far more memory than a loop does."""
        if not all(self.plan.is_mapped(value) and shapes.is_static(value.shape) for value in body.outputs):
            return None
        inner = [value for node in body.walk() for value in node.outputs if self.plan.is_mapped(value)]
        largest = max(map(assumed_size, inner), default=0)
        ends = sum(assumed_size(value) for value in (*body.inputs, *body.outputs) if self.plan.is_mapped(value))
        count = self.count if isinstance(self.count, int) else _ASSUMED_COUNT
        return max(_MOST_ELEMENTS // largest, 1) if largest * count > _MOST_ELEMENTS and largest > 4 * ends else None

    def run(self, graph: Graph, is_looped: Callable[[Node], bool] | None = None) -> None:
        """Add a graph's nodes. Those that need a loop wait, so that one loop holds all uses of a ragged value."""
        plan, waiting, awaited, reach = self.plan, list[Node](), set[Value](), -1
        last_use = {value: position for position, node in enumerate(graph.nodes) for value in _operands(node)}
        last_use |= dict.fromkeys(graph.outputs, len(graph.nodes))

        def flush(position: int) -> None:
            if waiting:
                wanted = [value for node in waiting for value in node.outputs if last_use.get(value, -1) >= position]
                self._one_by_one(waiting, wanted)
            waiting.clear()
            awaited.clear()

        for position, node in enumerate(graph.nodes):
            is_shared = plan.kind_of_node(node) is Kind.SHARED and not (is_looped and ops.is_mark(node))
            if is_shared and awaited.isdisjoint(_operands(node)) and not (plan.takes_turns and _is_ordered(node)):
                _copy([node], self.values)
            elif position <= reach or (is_looped or self._is_looped)(node):
                waiting.append(node)
                awaited.update(node.outputs)
                reach = max([reach, *(last_use.get(x, -1) for x in node.outputs if plan.kind(x) is Kind.RAGGED)])
            else:
                flush(position)
                _copy([node], self.values) if is_shared else self._at_once(node)
        flush(len(graph.nodes))

    def _is_looped(self, node: Node) -> bool:
        return self.plan.needs_loop(node) or (bool(node.op.regions) and self.plan.prefers_loop([node]))

    def _one_by_one(self, nodes: Sequence[Node], wanted: Sequence[Value]) -> None:
        used = [value for node in nodes for value in _operands(node)]
        with context.changed(location=state.location or context.user_location() or nodes[0].location):
            _, tables = loops.scan(self.count, lambda position: ([], _copy(nodes, self.rows(used, position), wanted)))
        self.values |= _bound(wanted, [x if self.plan.is_mapped(value) else x[0] for value, x in zip(wanted, tables)])

    def _at_once(self, node: Node) -> None:
        with _in_place_of(node):
            if node.op is ops.branch:
                results = self._split_branch(node) if self.plan.diverges(node) else self._branch(node)
            elif node.op is ops.loop:
                results = self._shrinking_loop(node) if self.plan.diverges(node) else self._loop(node)
            elif node.op is ops.call:
                results = self._custom_call(node)
            else:
                rule = self.plan.rule(node)
                assert rule is not None
                result = rule.function(node, self.count, *map(self.of, node.inputs))
                results = result if node.op.multiple_results else [result]
            for value, x in zip(node.outputs, results, strict=True):
                shape = batch_shape(self.count, value.shape) if self.plan.is_mapped(value) else value.shape
                self.values[value] = value_of(arrays.ensure_shape(x, shape))

    def _branch(self, node: Node) -> list[Tensor]:
        sides: list[Any] = []
        for side in node.subgraphs:
            with recording(graph := regions.subgraph()):
                self.run(side)
                sides += [graph, list(map(self.fitted, side.outputs, node.outputs))]
        return regions.add_if(self.of(node.inputs[0]).tensor, *sides)

    def _loop(self, node: Node) -> list[Tensor]:
        body = node.attrs["body"]
        initial = list(map(self.fitted, node.inputs[1:], body.inputs))
        with recording(graph := regions.subgraph()):
            self.values |= _bound(body.inputs, [self._placeholder(slot) for slot in body.inputs])
            self.run(body)
            results = list(map(self.fitted, body.outputs[1:], body.inputs))
        go, go_again = (self.of(test).tensor for test in (node.inputs[0], body.outputs[0]))
        return regions.add_while(go, initial, graph, go_again, results)

    def _placeholder(self, slot: Value) -> Tensor:
        shape = batch_shape(self.count, slot.shape) if self.plan.is_mapped(slot) else slot.shape
        return regions.placeholder(slot.dtype, shape)

    def _split_branch(self, node: Node) -> list[Tensor]:
        """Each side runs on just the items that take it, so no other item can fail there, or spoil a gradient."""
        test, results = self.of(node.inputs[0]).tensor, [blank(self.count, value.type) for value in node.outputs]
        for side, takes_it in zip(node.subgraphs, (test, ~test)):
            positions = apply(ops.nonzero, takes_it)
            with recording(some := regions.subgraph()):
                (part := self.part(side.captures(), positions)).run(side)
                rows = map(part.fitted, side.outputs, node.outputs)
                filled = [with_rows(table, positions, each) for table, each in zip(results, rows)]
            results = regions.add_if(arrays.dimension(positions, 0) > 0, some, filled, regions.subgraph(), results)
        return results

    def _shrinking_loop(self, node: Node) -> list[Tensor]:
        """Each iteration runs on just the items that are still going."""
        body = node.attrs["body"]
        going = apply(ops.nonzero, self.of(node.inputs[0]).stacked(self.count))
        initial = [going, *map(self.fitted, node.inputs[1:], body.inputs)]
        with recording(graph := regions.subgraph()):
            positions, tables = regions.placeholder(dtypes.int64, (None,)), list(map(self._placeholder, body.inputs))
            self.values |= _bound(body.inputs, tables)
            (part := self.part([*body.inputs, *body.captures()], positions)).run(body)
            rows = map(part.fitted, body.outputs[1:], body.inputs)
            tables = [with_rows(table, positions, each) for table, each in zip(tables, rows)]
            left = rows_of(positions, apply(ops.nonzero, part.of(body.outputs[0]).stacked(part.count)))
            go_again = arrays.dimension(left, 0) > 0
        return regions.add_while(arrays.dimension(going, 0) > 0, initial, graph, go_again, [left, *tables])[1:]

    def _custom_call(self, node: Node) -> list[Tensor]:
        """The call's gradient is batched too. That of a shared operand is the sum of the items' gradients."""
        note, operands = node.attrs["gradient"], list(map(self.of, node.inputs))
        operands[0] = Batched(operands[0].stacked(self.count), True)  # So that the body can count the items.
        with recording(body := Graph()):
            given = [x._replace(tensor=regions.placeholder(x.tensor.dtype, x.tensor._shape)) for x in operands]
            regions.set_outputs(body, results := _stacked_results(node.attrs["body"], given))
        if note.failure is None:
            with recording(backward := Graph()):
                residuals = operands[len(operands) - (len(note.backward.inputs) - len(results)) :]
                given = [*[Batched(x, True) for x in results], *residuals]
                given = [x._replace(tensor=regions.placeholder(x.tensor.dtype, x.tensor._shape)) for x in given]
                found = iter(_stacked_results(note.backward, given))
                sources = [x for x, is_differentiable in zip(operands, note.differentiable) if is_differentiable]
                totals = [g if x.is_mapped else arrays.reduce(ops.reduce_sum, g, 0) for x, g in zip(sources, found)]
                regions.set_outputs(backward, [*totals, *[arrays.reduce(ops.reduce_any, exists) for exists in found]])
            note = dataclasses.replace(note, backward=backward)
        return apply(ops.call, *[x.tensor for x in operands], **node.attrs | {"body": body, "gradient": note})


def _stacked_results(graph: Graph, operands: Sequence[Batched]) -> list[Tensor]:
    count = arrays.dimension(operands[0].tensor, 0)
    return [x.stacked(count) for x in batch(graph, count, operands)]


def _is_ordered(node: Node) -> bool:
    return not node.is_pure() or node.can_fail()
