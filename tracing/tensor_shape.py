"""Shapes as users see them."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

from autograph import tracing
from autograph.runtime import ops, shapes
from autograph.runtime.errors import ShapeError
from autograph.runtime.ops.partial import known_integers
from autograph.runtime.shapes import Shape
from autograph.tracing.context import is_tracing
from autograph.tracing.errors import SymbolicValueError, no_value


class TensorShape:
    """A shape that may be partly known: any dimension may be None, and so may the whole.

    In a decorated function, a tensor's shape gives the run's value for a size or a rank that is not known yet.
    """

    __slots__ = ("_measure_all", "_measures", "_sizes")
    _sizes: Shape
    # Measuring adds ops, so it waits until a size is asked for. Outside the tensor's graph it gives None.
    _measures: tuple[Callable[[], Any], ...]  # For each axis, a way to get the run's size.
    _measure_all: Callable[[], Any]  # If the rank is unknown, a way to get the vector of the run's sizes.

    def __init__(self, dims: Any) -> None:
        self._sizes, self._measures, self._measure_all = None, (), _unknown
        if isinstance(dims, TensorShape):
            self._sizes, self._measures, self._measure_all = dims._sizes, dims._measures, dims._measure_all
        elif dims is not None:
            sizes = list(dims) if hasattr(dims, "__iter__") and getattr(dims, "ndim", 1) != 0 else [dims]
            self._sizes = tuple(None if size is None or _is_staged(size) else operator.index(size) for size in sizes)
            if any(map(_is_staged, sizes)):
                self._measures = tuple(size._if_in_sight if _is_staged(size) else _unknown for size in sizes)
            if any(size is not None and size < 0 for size in self._sizes):
                raise ValueError(f"shape {self} has a negative size; write None for a size that is unknown")

    @classmethod
    def _of_vector(cls, sizes: Any) -> TensorShape:
        """The shape whose sizes are the elements of a tensor."""
        if not is_tracing():
            return cls(sizes.numpy())
        if (known := known_integers(tracing.dispatch.value_of(sizes))) is not None:
            return cls([_number(sizes[axis]) if size is None else size for axis, size in enumerate(known)])
        made, wide = cls(None), tracing.dispatch.value_of(tracing.arrays.integers(sizes))
        made._measure_all = tracing.tensor.GraphTensor(wide)._if_in_sight
        return made

    @property
    def rank(self) -> Any:
        """The number of axes, or None if it is unknown."""
        if self._sizes is not None:
            return len(self._sizes)
        vector = self._measure_all()
        return None if vector is None else tracing.staging.cursors.length_of(vector)

    ndims = rank

    def as_list(self) -> list[Any]:
        """The sizes, with None for each unknown one."""
        return self._listed("as_list()")

    def num_elements(self) -> Any:
        """The number of elements, or None unless every size is known."""
        if (vector := self._measure_all()) is not None:
            return _number(tracing.arrays.reduce(ops.reduce_prod, vector))
        sizes = [None] if self._sizes is None else self.as_list()
        return None if any(size is None for size in sizes) else math.prod(sizes)

    def concatenate(self, other: Any) -> TensorShape:
        """This shape's axes followed by those of `other`."""
        rest = TensorShape(other)
        if self._sizes is not None and rest._sizes is not None:
            return TensorShape([*self, *rest])
        if not (is_whole(self) and is_whole(rest)):
            return TensorShape(None)
        return self._of_vector(tracing.arrays.concat([_vector(self), _vector(rest)]))

    def is_fully_defined(self) -> bool:
        """Whether every size is known before the graph runs."""
        return shapes.is_static(self._sizes)

    def is_compatible_with(self, other: Any) -> Any:
        """Whether some tensor could have both shapes."""
        other = TensorShape(other)
        if not shapes.compatible(self._sizes, other._sizes):
            return False
        if not (self and other):
            return True
        if self._sizes is None or other._sizes is None:
            return (self.rank == other.rank) & _agree(_vector(self), _vector(other))
        same = [a == b for a, b in zip(self, other) if a is not None and b is not None]
        return tracing.staging.all_of(same)

    def merge_with(self, other: Any) -> TensorShape:
        """What is known of a tensor that has both shapes."""
        other = TensorShape(other)
        merged = shapes.merge(self._sizes, other._sizes)
        _require(self.is_compatible_with(other), ShapeError(f"shapes {self} and {other} are not compatible"))
        if merged is None:
            return self or other
        either = [(size, self[axis], other[axis]) if size is None else (size,) for axis, size in enumerate(merged)]
        return TensorShape([next((size for size in sizes if size is not None), None) for sizes in either])

    def assert_is_compatible_with(self, other: Any) -> None:
        """Raise ValueError unless some tensor could have both shapes."""
        self.merge_with(other)

    def with_rank(self, rank: int) -> TensorShape:
        """This shape, which must be able to have the rank."""
        if self:
            _require(self.rank == rank, ValueError(f"shape {self} must have rank {rank}"))
        return TensorShape([self[axis] for axis in range(rank)]) if self._sizes is None else self

    def with_rank_at_least(self, rank: int) -> TensorShape:
        """This shape, which must be able to have the rank or a higher one."""
        if self:
            _require(self.rank >= rank, ValueError(f"shape {self} must have rank at least {rank}"))
        return self

    def assert_has_rank(self, rank: int) -> None:
        """Raise ValueError unless the shape may have the rank."""
        self.with_rank(rank)

    def _listed(self, use: str) -> list[Any]:
        if self._sizes is not None:
            return [self[axis] for axis in range(len(self._sizes))]
        staging_error = SymbolicValueError if self else ValueError
        raise staging_error(f"{use} needs a shape of known rank. Fix: state it with tf.ensure_shape.")

    def _operand(self) -> Any:
        """The sizes as an op can take them: in a list, or in a vector if only the run knows how many there are."""
        vector = self._measure_all()
        return self._listed("An op") if vector is None else vector

    __add__ = concatenate

    def __radd__(self, other: Any) -> TensorShape:
        return TensorShape(other).concatenate(self)

    def __getitem__(self, key: Any) -> Any:
        bounds = (key.start, key.stop, key.step) if isinstance(key, slice) else (key,)
        is_late = self._sizes is None or any(isinstance(each, tracing.tensor.GraphTensor) for each in bounds)
        if is_late and is_whole(self):
            if isinstance(key, slice):
                return self._of_vector(_vector(self)[key])
            _require((-self.rank <= key) & (key < self.rank), IndexError("tuple index out of range"))
            return _number(_vector(self)[key])
        if self._sizes is None:
            return self if isinstance(key, slice) else None
        if isinstance(key, slice):
            part = TensorShape(self._sizes[key])
            part._measures = self._measures[key]
            return part
        return self._measures[key]() if self._measures and self._sizes[key] is None else self._sizes[key]

    def __len__(self) -> Any:
        if (rank := self.rank) is None:
            raise ValueError("len() needs a shape of known rank. Fix: state it with tf.ensure_shape.")
        return rank

    def __iter__(self) -> Iterator[Any]:
        return iter(self._listed("Iteration"))

    def __bool__(self) -> bool:
        return self._sizes is not None or is_measured(self)

    def __eq__(self, other: object) -> Any:
        try:
            other = TensorShape(other)
        except (TypeError, ValueError):
            return NotImplemented
        return self.is_compatible_with(other) if is_whole(self) and is_whole(other) else self._sizes == other._sizes

    def __ne__(self, other: object) -> Any:
        same = self.__eq__(other)
        return same if same is NotImplemented else same ^ True

    def __hash__(self) -> int:
        if is_measured(self):
            raise no_value(self, "a set, or a dict's key,")
        return hash(self._sizes)

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorShape, (self._sizes,)

    def __copy__(self, memo: Any = None) -> TensorShape:
        return self

    __deepcopy__ = __copy__

    def __str__(self) -> str:
        return shapes.describe(self._sizes)

    def __repr__(self) -> str:
        return f"TensorShape({None if self._sizes is None else list(self._sizes)})"


def is_measured(value: Any) -> bool:
    """Whether a value is a shape with sizes that are not known now, but can all be had in the run."""
    if type(value) is not TensorShape or not is_tracing():
        return False
    if value._sizes is None:
        return value._measure_all is not _unknown
    measures = [measure for size, measure in zip(value._sizes, value._measures) if size is None]
    return bool(measures) and _unknown not in measures


def is_whole(shape: TensorShape) -> bool:
    """Whether it is the shape of one tensor, and not a pattern with None for any size."""
    return shape.is_fully_defined() or is_measured(shape)


def _is_staged(size: Any) -> bool:
    """Whether a size is a Python int that only the run decides."""
    return hasattr(type(size), "_python_type")


def _unknown() -> None:
    return None


def _number(size: Any) -> Any:
    return tracing.weak.weak(size, tracing.staging.cursors.LENGTH_BITS)


def _vector(shape: TensorShape) -> Any:
    """The sizes as a tensor, with -1 for None."""
    return tracing.arrays.integers(shape if shape._sizes is None else [-1 if size is None else size for size in shape])


def _agree(first: Any, second: Any) -> Any:
    """Whether two vectors of sizes are the same as far as both go. A negative size matches any."""
    count = tracing.arithmetic.minimum(*(tracing.arrays.size(each) for each in (first, second)))
    first, second = first[:count], second[:count]
    return tracing.weak.weak(tracing.arrays.reduce(ops.reduce_all, (first == second) | (first < 0) | (second < 0)))


def _require(holds: Any, error: Exception) -> None:
    tracing.staging.failures.check(holds, error)
