"""Batching rules: how an op is applied to all the items at once.

A rule is used only if some operand is mapped, all ranks are known, and the operands that hold sizes are shared.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.graph import Node
from autograph.runtime.ops.indexing import OPERAND, Index, Span
from autograph.runtime.shapes import Shape
from autograph.tracing import arrays
from autograph.tracing.dispatch import apply
from autograph.tracing.indexing import from_the_front
from autograph.tracing.tensor import Tensor


class Batched(NamedTuple):
    """A value of every item. If it is mapped, the tensor has a row for each. If not, they share the tensor."""

    tensor: Tensor
    is_mapped: bool

    @property
    def rank(self) -> int:
        """That of one item."""
        return arrays.rank(self.tensor, "batching") - self.is_mapped

    def stacked(self, count: Any) -> Tensor:
        """With a row for each of `count` items."""
        if self.is_mapped:
            return self.tensor
        rows = arrays.broadcast_to(self.tensor, with_batch(count, arrays.shape(self.tensor)))
        return arrays.ensure_shape(rows, batch_shape(count, self.tensor._shape))

    def aligned(self, rank: int) -> Tensor:
        """Ready to be broadcast against others, for items of a rank."""
        return self.tensor[:, *[None] * (rank - self.rank)] if self.is_mapped and rank > self.rank else self.tensor


class Rule(NamedTuple):
    """`function(node, count, *operands)` gives the results, stacked. `applies` is told which operands are mapped."""

    function: Callable[..., Any]
    applies: Callable[[Node, Sequence[bool]], bool]


RULES: dict[Any, Rule] = {}  # By op, or by the class of a family.


def batches(*keys: Any, when: Callable[[Node, Sequence[bool]], bool] = lambda node, mapped: True) -> Any:
    """Make a function the rule of some ops, or of some classes of them."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        RULES.update(dict.fromkeys(keys, Rule(function, when)))
        return function

    return register


def rule_for(node: Node, mapped: Sequence[bool]) -> Rule | None:
    """None if the node has to be run for one item at a time."""
    rule = next((RULES[key] for key in (node.op, *type(node.op).__mro__) if key in RULES), None)
    if rule is None or any(mapped[position] for position in node.op.sized_by):
        return None
    is_ranked = all(x.shape is not None and len(x.shape) < shapes.MAX_RANK for x in (*node.inputs, *node.outputs))
    return rule if is_ranked and rule.applies(node, mapped) else None


def batch_shape(count: Any, item: Shape) -> Shape:
    """What is known of the shape of `count` items."""
    return None if item is None else (count if isinstance(count, int) else None, *item)


def with_batch(count: Any, sizes: Tensor) -> Tensor:
    """The shape of `count` items of a shape."""
    return arrays.concat([arrays.sizes([count]), arrays.integers(sizes)])


def moved(x: Tensor, source: int, destination: int) -> Tensor:
    """A tensor with one axis in another place."""
    if source == destination:
        return x
    order = list(range(arrays.rank(x, "batching")))
    order.insert(shapes.normalize_axis(destination, len(order)), order.pop(shapes.normalize_axis(source, len(order))))
    return arrays.transpose(x, order)


def _again(node: Node, *operands: Tensor, **attrs: Any) -> Any:
    return apply(node.op, *operands, **node.attrs | attrs)


def _shifted(axis: int) -> int:
    return axis + (axis >= 0)


def _result_rank(node: Node) -> int:
    return len(node.output.shape or ())


def _only_first(node: Node, mapped: Sequence[bool]) -> bool:
    return not any(mapped[1:])


# Elements, and axes.


@batches(ops.Elementwise)
def elementwise(node: Node, count: Any, *operands: Batched) -> Tensor:
    return _again(node, *[x.aligned(_result_rank(node)) for x in operands])


@batches(ops.ArgExtreme, ops.Cumulative, ops.windows, ops.overlap_add)
def along_an_axis(node: Node, count: Any, x: Batched, *sizes: Batched) -> Tensor:
    return _again(node, x.tensor, *[size.tensor for size in sizes], axis=_shifted(node.attrs["axis"]))


@batches(ops.Reduction)
def reduction(node: Node, count: Any, x: Batched) -> Tensor:
    return _again(node, x.tensor, axes=tuple(map(_shifted, shapes.normalize_axes(node.attrs["axes"], x.rank))))


@batches(ops.pack, ops.concat)
def joined(node: Node, count: Any, *parts: Batched) -> Tensor:
    return _again(node, *[x.stacked(count) for x in parts], axis=_shifted(node.attrs["axis"]))


@batches(ops.transpose)
def transpose(node: Node, count: Any, x: Batched) -> Tensor:
    return arrays.transpose(x.tensor, [0, *map(_shifted, node.attrs["perm"] or reversed(range(x.rank)))])


@batches(ops.pad, when=_only_first)
def pad(node: Node, count: Any, x: Batched, paddings: Batched, fill: Batched) -> Tensor:
    none = arrays.zeros([1, 2], paddings.tensor.dtype)
    return _again(node, x.tensor, arrays.concat([none, paddings.tensor]), fill.tensor)


# Shapes.


@batches(ops.shape)
def shape(node: Node, count: Any, x: Batched) -> Tensor:
    """The one result that is shared though its operand is not."""
    return arrays.sizes(arrays.dimensions(x.tensor)[1:])


@batches(ops.ensure_shape)
def ensure_shape(node: Node, count: Any, x: Batched) -> Tensor:
    return arrays.ensure_shape(x.tensor, batch_shape(count, node.output.shape))


def _keeps_length(node: Node, mapped: Sequence[bool]) -> bool:
    """A batch of stacks could not grow in place."""
    before, after = node.inputs[0].shape or (None,), node.output.shape or (None,)
    return before[0] is not None and before[0] == after[0]


@batches(ops.reshape, ops.broadcast_to)
@batches(ops.resize, when=_keeps_length)
def to_shape(node: Node, count: Any, x: Batched, sizes: Batched) -> Tensor:
    wanted = arrays.sizes(list(node.output.shape)) if shapes.is_static(node.output.shape) else sizes.tensor
    operand = x.aligned(_result_rank(node)) if node.op is ops.broadcast_to else x.tensor
    return _again(node, operand, with_batch(count, wanted))


@batches(ops.sum_to_shape)
def sum_to_shape(node: Node, count: Any, x: Batched, sizes: Batched) -> Tensor:
    extra = x.rank - _result_rank(node)
    padded = arrays.concat([arrays.sizes([count, *[1] * extra]), arrays.integers(sizes.tensor)])
    return _again(node, x.tensor, padded)[:, *[0] * extra]


# Subscripts.


def _positions(count: Any, indices: Sequence[Batched]) -> list[Tensor]:
    """Index tensors that begin with the batch's own axis, so that each item gets its own elements."""
    rank = max(index.rank for index in indices)
    return [index.aligned(rank) for index in (Batched(arrays.arange(count), True), *indices)]


@batches(ops.gather)
def gather(node: Node, count: Any, x: Batched, *indices: Batched) -> Tensor:
    axis = shapes.normalize_axis(node.attrs["axis"], x.rank)
    if not any(index.is_mapped for index in indices):
        return _again(node, x.tensor, *[index.tensor for index in indices], axis=axis + 1)
    items, *positions = _positions(count, indices)
    operands = (moved(x.tensor, 0, axis), items) if x.is_mapped else (x.tensor,)
    return moved(_again(node, *operands, *positions, axis=axis), axis, 0)


@batches(ops.scatter)
def scatter(node: Node, count: Any, x: Batched, updates: Batched, *indices: Batched) -> Tensor:
    axis, tensors = shapes.normalize_axis(node.attrs["axis"], x.rank), (x.stacked(count), updates.stacked(count))
    if not any(index.is_mapped for index in indices):
        return _again(node, *tensors, *[index.tensor for index in indices], axis=axis + 1)
    operands = [moved(tensor, 0, axis) for tensor in tensors]
    return moved(_again(node, *operands, *_positions(count, indices), axis=axis), axis, 0)


def _is_position(item: Any) -> bool:
    return item is not None and not isinstance(item, Span)


def _resolved(node: Node, scalars: Sequence[Any]) -> list[Any]:
    return ops.resolve(node.attrs["index"], scalars, len(node.inputs[0].shape or ()))


def _has_shared_spans(node: Node, mapped: Sequence[bool]) -> bool:
    items = _resolved(node, [... if each else OPERAND for each in mapped[node.op.arity :]])
    return not any(isinstance(item, Span) and ... in item for item in items)


def _picked(node: Node, x: Batched, scalars: Sequence[Batched]) -> tuple[Batched, list[Batched], Index, list[Tensor]]:
    """A subscript as a gather at its positions, and then a slice.

    Gives the operand with those axes first, the positions, and the slice's index and operands.
    """
    items = _resolved(node, scalars)
    by_axis = [item for item in items if item is not None]
    axes = [axis for axis, item in enumerate(by_axis) if _is_position(item)]
    positions = []
    for axis in axes:
        item = by_axis[axis] if isinstance(by_axis[axis], Batched) else Batched(by_axis[axis], False)
        positions.append(item._replace(tensor=from_the_front(arrays.integers(item.tensor), x.tensor, axis - x.rank)))
    order = [*axes, *(axis for axis in range(x.rank) if axis not in axes)]
    if order != sorted(order):
        x = x._replace(tensor=arrays.transpose(x.tensor, [0, *map(_shifted, order)] if x.is_mapped else order))
    rest = [item for item in items if not _is_position(item)]
    index = [item and Span(*[OPERAND if isinstance(part, Batched) else part for part in item]) for item in rest]
    return x, positions, tuple(index), [part.tensor for item in rest for part in item or () if type(part) is Batched]


@batches(ops.strided_slice, when=_has_shared_spans)
def strided_slice(node: Node, count: Any, x: Batched, *scalars: Batched) -> Tensor:
    tensor, index, bounds = x.tensor, node.attrs["index"], [scalar.tensor for scalar in scalars]
    if any(scalar.is_mapped for scalar in scalars):
        x, positions, index, bounds = _picked(node, x, scalars)
        tensor = apply(ops.gather, x.tensor, *_positions(count, positions)[not x.is_mapped :], axis=0)
    return _again(node, tensor, *bounds, index=(Span(), *index))


def _is_plain_update(node: Node, mapped: Sequence[bool]) -> bool:
    """Whether its index is shared, or is just the positions of a row."""
    return not any(mapped[2:]) or all(item is not ... and _is_position(item) for item in _leading(node))


def _leading(node: Node) -> list[Any]:
    items = _resolved(node, [OPERAND] * len(node.inputs))
    while items and items[-1] == Span():
        items.pop()
    return items


@batches(ops.slice_update, when=_is_plain_update)
def slice_update(node: Node, count: Any, x: Batched, updates: Batched, *scalars: Batched) -> Tensor:
    tensors = x.stacked(count), updates.stacked(count)
    if not any(scalar.is_mapped for scalar in scalars):
        return _again(node, *tensors, *[scalar.tensor for scalar in scalars], index=(Span(), *node.attrs["index"]))
    positions = _positions(count, _picked(node, x, scalars)[1])
    return apply(ops.scatter, *tensors, *positions, axis=0, combine=node.attrs["combine"])


# Ops on the last axes, for each index of the others.


@batches(ops.Sort, ops.argsort, ops.search_sorted, ops.fourier, ops.real_fourier, ops.inverse_real_fourier)
@batches(ops.cholesky, ops.determinant, ops.log_determinant, ops.qr, ops.svd, ops.eigh, ops.eig, ops.lu)
@batches(ops.tridiagonal_solve)
def on_last_axes(node: Node, count: Any, *operands: Batched) -> Any:
    """The batch is one more leading axis."""
    return _again(node, *[x.tensor if at in node.op.sized_by else x.stacked(count) for at, x in enumerate(operands)])


def _on_all_rows(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Apply a function of one matrix to the rows of all the matrices in a tensor."""
    *leading, width = arrays.dimensions(x)
    rows = function(arrays.reshape(x, [math.prod(leading), width]))
    return arrays.reshape(rows, [*leading, arrays.dimension(rows, 1)])


def _swapped(x: Tensor, is_wanted: bool = True) -> Tensor:
    return moved(x, -1, -2) if is_wanted else x


@batches(ops.matmul)
def matmul(node: Node, count: Any, a: Batched, b: Batched) -> Tensor:
    """With one matrix that is shared, all the products are one."""
    flip_a, flip_b = node.attrs["transpose_a"], node.attrs["transpose_b"]
    if not b.is_mapped and b.rank == 2:
        return _on_all_rows(lambda rows: _again(node, rows, b.tensor, transpose_a=False), _swapped(a.tensor, flip_a))
    if not a.is_mapped and a.rank == 2:
        product = functools.partial(_again, node, transpose_a=False, transpose_b=not flip_a)
        return _swapped(_on_all_rows(lambda rows: product(rows, a.tensor), _swapped(b.tensor, not flip_b)))
    return elementwise(node, count, a, b)


@batches(ops.Solve)
def solve(node: Node, count: Any, a: Batched, b: Batched) -> Tensor:
    """A matrix that is shared is factorised once, for all the right sides."""
    if a.is_mapped:
        return on_last_axes(node, count, a, b)
    *leading, _, columns = sizes = arrays.dimensions(beside := moved(b.tensor, 0, -2))
    solved = _again(node, a.tensor, arrays.reshape(beside, [*leading, count * columns]))
    return moved(arrays.reshape(solved, sizes), -2, 0)


@batches(ops.check)
def check(node: Node, count: Any, holds: Batched, *data: Batched) -> list[Tensor]:
    """That of the first item to fail. There is at least one item."""
    first = apply(ops.argmin, holds.tensor, axis=0) if holds.is_mapped else arrays.zero(dtypes.int64)
    return _again(node, *[x.tensor[first] if x.is_mapped else x.tensor for x in (holds, *data)])
