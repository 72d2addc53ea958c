"""Ops that read or update some of a tensor's elements."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograph.runtime import dtypes, errors, shapes
from autograph.runtime.errors import ShapeError
from autograph.runtime.graph import Node, Type, Value
from autograph.runtime.ops import elementwise
from autograph.runtime.ops.partial import known_integers
from autograph.runtime.ops.primitive import Primitive, common_dtype, require_integers
from autograph.runtime.pickling import pickled_as
from autograph.runtime.shapes import Shape, describe


@pickled_as("_Operand")
class _Operand(enum.Enum):
    OPERAND = "?"

    def __repr__(self) -> str:
        return "?"


OPERAND = _Operand.OPERAND  # In an index, stands for the op's next scalar operand.


@pickled_as("Span")
class Span(NamedTuple):
    """A slice that can be hashed. Each part is an int, None or OPERAND."""

    start: Any = None
    stop: Any = None
    step: Any = None

    def __repr__(self) -> str:
        return ":".join("" if part is None else repr(part) for part in self).removesuffix(":")


Index = tuple[Any, ...]  # Of ints, OPERAND, Spans, None (a new axis) and at most one Ellipsis, as in NumPy.

# How an update meets the element that was there. Among equal indices of a "set", the last wins.
COMBINERS = {
    "set": None,
    "add": elementwise.add,
    "multiply": elementwise.multiply,
    "min": elementwise.minimum,
    "max": elementwise.maximum,
}
_UFUNCS = {"add": np.add, "multiply": np.multiply, "min": np.minimum, "max": np.maximum}


def resolve(index: Index, operands: Iterable[Any], rank: int) -> list[Any]:
    """Put the operands in their places, and make the index cover every axis with no Ellipsis."""
    remaining = iter(operands)
    uncovered = rank - sum(item is not None and item is not ... for item in index)
    if uncovered < 0:
        raise ShapeError(f"a tensor of rank {rank} cannot take {rank - uncovered} indices")
    items: list[Any] = []
    for item in index if ... in index else (*index, ...):
        if item is ...:
            items += [Span()] * uncovered
        elif isinstance(item, Span):
            items.append(Span(*[next(remaining) if part is OPERAND else part for part in item]))
        else:
            items.append(next(remaining) if item is OPERAND else item)
    return items


def _sliced_shape(shape: Shape, index: Index, scalars: Sequence[Value]) -> Shape:
    for scalar in scalars:
        require_integers(scalar, "indices and slice bounds", rank=0)
    if shape is None:
        return None
    sizes, result = iter(shape), []
    # Operands that are constants count as unknown, since the kernel look-up does not tell them apart.
    for item in resolve(index, [OPERAND] * len(scalars), len(shape)):
        size = 1 if item is None else next(sizes)
        if item is None:
            result.append(size)
        elif isinstance(item, Span):
            if item.step == 0:
                raise errors.zero_step()
            result.append(None if size is None or OPERAND in item else len(range(size)[slice(*item)]))
        elif item is not OPERAND and size is not None and not -size <= item < size:
            raise errors.bad_index(item, size)
    return tuple(result)


def _view(x: np.ndarray, index: Index, scalars: Sequence[np.ndarray]) -> np.ndarray:
    items = resolve(index, map(int, scalars), x.ndim)
    for item, size in zip((item for item in items if item is not None), x.shape):
        if isinstance(item, Span):
            if item.step == 0:
                raise errors.zero_step()
        elif not -size <= item < size:
            raise errors.bad_index(item, size)
    return x[(*[slice(*item) if isinstance(item, Span) else item for item in items], ...)]


def _index_can_fail(shape: Shape, index: Index) -> bool:
    if shape is None:
        return True
    items = [item for item in resolve(index, [OPERAND] * (3 * len(index)), len(shape)) if item is not None]
    return any(
        item.step is OPERAND if isinstance(item, Span) else item is OPERAND or size is None
        for item, size in zip(items, shape)
    )


class StridedSlice(Primitive):
    """NumPy's basic indexing: `x[index]`."""

    arity = 1
    attributes = ("index",)

    def infer(self, x: Value, *scalars: Value, index: Index) -> Type:
        return Type(x.dtype, _sliced_shape(x.shape, index, scalars))

    def numpy(self, x: np.ndarray, *scalars: np.ndarray, index: Index) -> Any:
        view = _view(x, index, scalars)
        # A small view would keep all of `x` alive, and stop a Variable from being updated in place.
        return view.copy() if 2 * view.size <= x.size else view

    def can_fail(self, node: Node) -> bool:
        return _index_can_fail(node.inputs[0].shape, node.attrs["index"])


class Update(Primitive):
    """An op whose result is its first operand with some elements changed."""

    def change(self, x: np.ndarray, *operands: Any, **attrs: Any) -> None:
        """Make the change in place. On failure, nothing has been changed."""
        raise NotImplementedError

    def numpy(self, x: np.ndarray, *operands: np.ndarray, **attrs: Any) -> Any:
        result = x.copy()
        self.change(result, *operands, **attrs)
        return result

    def updated_type(self, x: Value, updates: Value, region: Shape, combine: str) -> Type:
        combiner = COMBINERS[combine]
        common_dtype([x, updates], combiner.accepts if combiner else dtypes.ALL)
        if not shapes.compatible(region, updates.shape):
            raise update_mismatch(updates.shape, region)
        return x.type


def update_mismatch(updates: Shape, region: Shape) -> ShapeError:
    return ShapeError(f"updates of shape {describe(updates)} do not fit a region of shape {describe(region)}")


class SliceUpdate(Update):
    """`x[index] = updates`, or `+=` and so on. The updates have exactly the shape of `x[index]`."""

    arity = 2
    attributes = ("index", "combine")

    def infer(self, x: Value, updates: Value, *scalars: Value, index: Index, combine: str) -> Type:
        return self.updated_type(x, updates, _sliced_shape(x.shape, index, scalars), combine)

    def change(self, x: np.ndarray, updates: np.ndarray, *scalars: np.ndarray, index: Index, combine: str) -> None:
        view = _view(x, index, scalars)
        if view.shape != updates.shape:
            raise update_mismatch(updates.shape, view.shape)
        view[...] = updates if combine == "set" else _UFUNCS[combine](view, updates)

    def can_fail(self, node: Node) -> bool:
        x, index = node.inputs[0], node.attrs["index"]
        known = shapes.is_static(_sliced_shape(x.shape, index, node.inputs[2:])) and shapes.is_static(
            node.inputs[1].shape
        )
        return not known or _index_can_fail(x.shape, index)


def _gathered_shape(shape: Shape, indices: Sequence[Value], axis: int) -> Shape:
    for index in indices:
        require_integers(index, "indices")
    middle = shapes.broadcast(*[index.shape for index in indices])
    if shape is None or middle is None:
        return None
    axis = shapes.normalize_axis(axis, len(shape))
    shapes.require_rank(shape, "the indexed tensor", axis + len(indices))
    return shape[:axis] + middle + shape[axis + len(indices) :]


def _subscript(x: np.ndarray, indices: Sequence[np.ndarray], axis: int) -> tuple[Any, ...]:
    axis %= x.ndim
    for index, size in zip(indices, x.shape[axis:]):
        if index.size and not 0 <= index.min() <= index.max() < size:
            raise errors.bad_index(int(index.min() if index.min() < 0 else index.max()), size)
    return (*[slice(None)] * axis, *indices, ...)


def _may_be_out_of_bounds(x: Value, indices: Sequence[Value], axis: int) -> bool:
    for index, size in zip(indices, x.shape[axis:] if x.shape else [None]):
        known = known_integers(index) if (shapes.size(index.shape) or 0) <= shapes.MAX_RANK else None
        if size is None or not shapes.is_static(known) or not all(0 <= item < size for item in known):
            return True
    return False


class Gather(Primitive):
    """NumPy's advanced indexing, with index tensors on adjacent axes from `axis` on. No index may be negative."""

    arity = 2
    variadic = True
    attributes = ("axis",)

    def infer(self, x: Value, *indices: Value, axis: int) -> Type:
        return Type(x.dtype, _gathered_shape(x.shape, indices, axis))

    def numpy(self, x: np.ndarray, *indices: np.ndarray, axis: int) -> Any:
        result = x[_subscript(x, indices, axis)]
        return result.copy() if np.may_share_memory(result, x) else result

    def can_fail(self, node: Node) -> bool:
        return _may_be_out_of_bounds(node.inputs[0], node.inputs[1:], node.attrs["axis"])


class Scatter(Update):
    """Update the elements that a Gather would read. The updates have exactly the shape of its result."""

    arity = 3
    variadic = True
    attributes = ("axis", "combine")

    def infer(self, x: Value, updates: Value, *indices: Value, axis: int, combine: str) -> Type:
        return self.updated_type(x, updates, _gathered_shape(x.shape, indices, axis), combine)

    def change(self, x: np.ndarray, updates: np.ndarray, *indices: np.ndarray, axis: int, combine: str) -> None:
        subscript = _subscript(x, indices, axis)
        if combine == "set":
            x[subscript] = updates
        else:
            _UFUNCS[combine].at(x, subscript, updates)

    def can_fail(self, node: Node) -> bool:
        return super().can_fail(node) or _may_be_out_of_bounds(node.inputs[0], node.inputs[2:], node.attrs["axis"])


strided_slice = StridedSlice("StridedSlice", "slice")
slice_update = SliceUpdate("TensorStridedSliceUpdate", "slice_update")
gather = Gather("GatherV2", "gather")
scatter = Scatter("TensorScatterUpdate", "scatter")
