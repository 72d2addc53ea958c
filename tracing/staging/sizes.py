"""The sizes that only the run knows: the methods of `TensorShape` that add ops. Importing this module installs them."""

from __future__ import annotations

from typing import Any

from autograph.runtime import ops
from autograph.runtime.ops.partial import known_integers
from autograph.tracing import arithmetic, arrays
from autograph.tracing.context import is_tracing
from autograph.tracing.dispatch import value_of
from autograph.tracing.extensions import method_of
from autograph.tracing.staging.cursors import length_of
from autograph.tracing.staging.failures import check
from autograph.tracing.staging.path_conditions import all_of
from autograph.tracing.tensor import GraphTensor
from autograph.tracing.tensor_shape import TensorShape
from autograph.tracing.weak import LENGTH_BITS, weak


@method_of(GraphTensor)
def _measured(self: GraphTensor, axis: int | None = None) -> Any:
    """The run's size of an axis, or the vector of them all. Outside the tensor's graph it is None."""
    if self._if_in_sight() is None:
        return None
    return arrays.shape(self) if axis is None else length_of(self, axis)


def _of_vector(sizes: Any) -> TensorShape:
    """The shape whose sizes are the elements of a tensor."""
    if not is_tracing():
        return TensorShape(sizes.numpy())
    if (known := known_integers(value_of(sizes))) is not None:
        return TensorShape([_number(sizes[axis]) if size is None else size for axis, size in enumerate(known)])
    made = TensorShape(None)
    made._measure_all = GraphTensor(value_of(arrays.integers(sizes)))._if_in_sight
    return made


TensorShape._of_vector = staticmethod(_of_vector)  # type: ignore[method-assign]


@method_of(TensorShape)
def _symbolic_rank(self: TensorShape) -> Any:
    vector = self._measure_all()
    return None if vector is None else length_of(vector)


@method_of(TensorShape)
def _symbolic_num_elements(self: TensorShape, vector: Any) -> Any:
    return _number(arrays.reduce(ops.reduce_prod, vector))


@method_of(TensorShape)
def _symbolic_concatenate(self: TensorShape, rest: TensorShape) -> TensorShape:
    return _of_vector(arrays.concat([_vector(self), _vector(rest)]))


@method_of(TensorShape)
def _symbolic_item(self: TensorShape, key: Any) -> Any:
    if isinstance(key, slice):
        return _of_vector(_vector(self)[key])
    check((-self.rank <= key) & (key < self.rank), IndexError("tuple index out of range"))
    return _number(_vector(self)[key])


@method_of(TensorShape)
def _agrees_with(self: TensorShape, other: TensorShape) -> Any:
    """Whether two shapes that may be compatible are so at run time."""
    if self._sizes is None or other._sizes is None:
        return (self.rank == other.rank) & _agree(_vector(self), _vector(other))
    return all_of([a == b for a, b in zip(self, other) if a is not None and b is not None])


@method_of(TensorShape)
def _require(self: TensorShape, holds: Any, error: Exception) -> None:
    check(holds, error)


def _number(size: Any) -> Any:
    return weak(size, LENGTH_BITS)


def _vector(shape: TensorShape) -> Any:
    """The sizes as a tensor, with -1 for None."""
    return arrays.integers(shape if shape._sizes is None else [-1 if size is None else size for size in shape])


def _agree(first: Any, second: Any) -> Any:
    """Whether two vectors of sizes are the same as far as both go. A negative size matches any."""
    count = arithmetic.minimum(*(arrays.size(each) for each in (first, second)))
    first, second = first[:count], second[:count]
    return weak(arrays.reduce(ops.reduce_all, (first == second) | (first < 0) | (second < 0)))
