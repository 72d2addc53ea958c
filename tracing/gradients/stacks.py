"""The residuals of a loop: a row for each iteration, on stacks that are more state of its While."""

from __future__ import annotations

import contextlib
from collections.abc import Collection
from typing import Any

from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.graph import Graph, Node, Value
from autograph.runtime.shapes import Shape
from autograph.runtime.transforms import induction
from autograph.tracing import arithmetic, arrays, regions
from autograph.tracing.context import copying, recording
from autograph.tracing.dispatch import apply, from_array, static_value, value_of
from autograph.tracing.gradients.residuals import Residuals, add_result, dependents, known_integer, stand_in
from autograph.tracing.gradients.surgery import inserting
from autograph.tracing.rows import RaggedRows, Rows
from autograph.tracing.tensor import GraphTensor, Tensor


class LoopResiduals(Residuals):
    """Saves a loop's residuals. The backward body's first input must be the number of the iteration that it undoes."""

    def __init__(self, node: Node, costly: Collection[Value]) -> None:
        super().__init__(node.attrs["body"], costly)
        self.node = node
        with self._before():
            start, self._planned = arrays.zero(dtypes.int64), self._planned_iterations()
        self._count = self._add_state(start, ())
        with recording(self.forward):
            self._next_count = self._count + 1
        counted = self._close_state(self._next_count)
        self.iterations = counted if self._planned is None else self._planned

    @property
    def has_run(self) -> Tensor | bool:
        """Whether the loop makes any iteration."""
        go = self.node.inputs[0]
        # Looking at a tensor from outside the function would tie the trace to its value.
        operands = go.producer.inputs if go.producer and not go.producer.subgraphs else [go]
        is_written_out = all(x.producer is not None and x.producer.op is ops.constant for x in operands)
        is_certain = value_of(self.iterations).constant or (is_written_out and static_value(GraphTensor(go)))
        return bool(is_certain) or GraphTensor(go)

    @property
    def changing(self) -> set[Value]:
        """The state that iterations do not just hand on."""
        return {value for value, result in zip(self.forward.inputs, self.forward.outputs[1:]) if result is not value}

    def detach(self, backward: Graph) -> None:
        self._iteration = GraphTensor(backward.inputs[0])
        # If an iteration may leave what was saved unused, then to a higher order the stacks are lists.
        is_choosy = any(node.subgraphs or node.op is ops.stop_gradient for node in backward.nodes)
        self._moving = copying if is_choosy else contextlib.nullcontext
        super().detach(backward)

    def _repeatable(self, needed: set[Value]) -> set[Value]:
        self._varying = dependents(self.forward, self.changing)  # Only now does the body have all its nodes.
        return super()._repeatable(needed)

    def is_cheap(self, node: Node) -> bool:
        # What is the same in every iteration leaves the backward loop, as it leaves the forward one.
        return super().is_cheap(node) or (not node.op.multiple_results and node.output not in self._varying)

    def is_given(self, value: Value) -> bool:
        if value.producer is not None:
            return False
        return self._stride(value) is not None or not (value in self._varying or self._initial(value) in self.costly)

    def save(self, value: Value) -> Tensor:
        if value.producer is None and value not in self._varying:
            return GraphTensor(self._initial(value))
        if (stride := self._stride(value)) is not None:
            step = GraphTensor(stride) if stride.graph is not self.forward else from_array(known_integer(stride))
            return GraphTensor(self._initial(value)) + arrays.cast(self._iteration, value.dtype) * step
        if value not in self._varying:
            with self._before():
                start = stand_in(value)
            self._add_state(start, value.shape)
            return self._close_state(GraphTensor(value))
        if (written := self._from_own_array(value)) is not None:
            return written
        if value.shape is not None:
            return self._stacked(GraphTensor(value))
        with recording(self.forward):
            elements, sizes = arrays.reshape(GraphTensor(value), [-1]), arrays.shape(GraphTensor(value))
        return arrays.reshape(self._stacked(elements), self._stacked(sizes))

    def _initial(self, value: Value) -> Value:
        return self.node.inputs[1 + self.forward.inputs.index(value)]

    def _next(self, value: Value) -> Value:
        return self.forward.outputs[1 + self.forward.inputs.index(value)]

    def _stride(self, value: Value) -> Value | None:
        """For an induction variable of the loop, what each iteration adds to it."""
        found = induction(value, self._next(value)) if value in self.forward.inputs else None
        if found is None or found.update.op is not ops.add:
            return None
        stride = found.step
        return stride if stride.graph is not self.forward or known_integer(stride) is not None else None

    def _counts_up(self, value: Value) -> bool:
        stride = self._stride(value)
        return stride is not None and known_integer(stride) == 1

    def _planned_iterations(self) -> Tensor | None:
        """For a loop that only counts up to a limit, the number of iterations.

        Its stacks can then be made at their size.
        """
        test = self.forward.outputs[0].producer
        if test is None or test.op is not ops.less:
            return None
        following, limit = test.inputs
        counters = [value for value in self.forward.inputs if self._next(value) is following and self._counts_up(value)]
        known = known_integer(limit)
        if not counters or following.dtype.is_unsigned or (known is None and limit.graph is self.forward):
            return None
        end = arrays.integers(GraphTensor(limit) if known is None else known)
        distance = end - arrays.integers(GraphTensor(self._initial(counters[0])))
        iterations = arrays.select(GraphTensor(self.node.inputs[0]), arithmetic.maximum(distance, 1), 0)
        return iterations if (fixed := static_value(iterations)) is None else from_array(fixed)

    def _from_own_array(self, value: Value) -> Tensor | None:
        """The value, if the loop already writes it to the next row of some state, as after an earlier gradient."""
        for before, after, result in zip(self.forward.inputs, self.forward.outputs[1:], self.node.outputs):
            match after.producer:
                case Node(op=ops.scatter, inputs=[array, item, row], attrs={"axis": 0, "combine": "set"}):
                    if item is value and self._counts_up(row) and self._keeps_rows(before, array, row):
                        return Rows(GraphTensor(result)).read(self.save(row))
        return None

    def _keeps_rows(self, before: Value, array: Value, row: Value) -> bool:
        """Whether an array is some state as it came, or that state resized to end at a row."""
        match array.producer:
            case Node(op=ops.resize, inputs=[resized, Value(producer=Node(op=ops.concat, inputs=[length, *_]))]):
                packed = length.producer
                return resized is before and bool(
                    packed and packed.op is ops.pack and packed.inputs == [self._next(row)]
                )
        return array is before

    def _stacked(self, item: Tensor) -> Tensor:
        assert item._shape is not None
        ragged = not shapes.is_static(item._shape)
        planned = self._planned is not None and not ragged
        with self._before():
            blank: Any = (RaggedRows if ragged else Rows).blank(item.dtype, item._shape, 0)
            if planned:  # The loop writes every row, so they need no zeros first.
                filling = arrays.zero(item.dtype)
                filling = filling if item.dtype is dtypes.string else apply(ops.unspecified, filling)
                blank = Rows(arrays.broadcast_to(filling, [self._planned, *item._shape]))
        parts = blank._decompose()[1]
        stack = blank._recompose([self._add_state(x, x._shape if planned else (None, *x._shape[1:])) for x in parts])
        with recording(self.forward), self._moving():
            stack = (
                stack.push(item) if ragged else stack.write(self._count, item, None if planned else self._next_count)
            )
        filled = blank._recompose([self._close_state(part) for part in stack._decompose()[1]])
        with self._moving():
            return filled.read(self._iteration)

    def _before(self) -> contextlib.AbstractContextManager[None]:
        home = self.forward.parent
        assert home is not None
        return inserting(home, home.nodes.index(self.node))

    def _add_state(self, initial: Any, shape: Shape) -> GraphTensor:
        self.node.inputs.append(initial._value)
        with recording(self.forward):
            return regions.placeholder(initial.dtype, shape)

    def _close_state(self, result: Tensor) -> GraphTensor:
        """Give the oldest state that has none its next value, and get its last."""
        slot = self.forward.inputs[len(self.node.outputs)]
        with recording(self.forward):
            self.forward.outputs.append(value_of(arrays.ensure_shape(result, slot.shape)))
        return add_result(self.node, self.forward.parent, slot, slot.shape)
