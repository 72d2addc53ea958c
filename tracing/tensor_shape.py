"""Shapes as users see them."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from autograph.runtime import shapes
from autograph.runtime.errors import ShapeError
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

    if TYPE_CHECKING:
        # These add ops for what only the run knows. `staging.sizes` installs them.
        @staticmethod
        def _of_vector(sizes: Any) -> TensorShape: ...
        def _symbolic_rank(self) -> Any: ...
        def _symbolic_num_elements(self, vector: Any) -> Any: ...
        def _symbolic_concatenate(self, rest: TensorShape) -> TensorShape: ...
        def _symbolic_item(self, key: Any) -> Any: ...
        def _agrees_with(self, other: TensorShape) -> Any: ...
        def _require(self, holds: Any, error: Exception) -> None: ...

    @property
    def rank(self) -> Any:
        """The number of axes, or None if it is unknown."""
        return self._symbolic_rank() if self._sizes is None else len(self._sizes)

    ndims = rank

    def as_list(self) -> list[Any]:
        """The sizes, with None for each unknown one."""
        return self._listed("as_list()")

    def num_elements(self) -> Any:
        """The number of elements, or None unless every size is known."""
        if (vector := self._measure_all()) is not None:
            return self._symbolic_num_elements(vector)
        sizes = [None] if self._sizes is None else self.as_list()
        return None if any(size is None for size in sizes) else math.prod(sizes)

    def concatenate(self, other: Any) -> TensorShape:
        """This shape's axes followed by those of `other`."""
        rest = TensorShape(other)
        if self._sizes is not None and rest._sizes is not None:
            return TensorShape([*self, *rest])
        if not (is_whole(self) and is_whole(rest)):
            return TensorShape(None)
        return self._symbolic_concatenate(rest)

    def is_fully_defined(self) -> bool:
        """Whether every size is known before the graph runs."""
        return shapes.is_static(self._sizes)

    def is_compatible_with(self, other: Any) -> Any:
        """Whether some tensor could have both shapes."""
        other = TensorShape(other)
        if not shapes.compatible(self._sizes, other._sizes):
            return False
        return self._agrees_with(other) if self and other else True

    def merge_with(self, other: Any) -> TensorShape:
        """What is known of a tensor that has both shapes."""
        other = TensorShape(other)
        merged = shapes.merge(self._sizes, other._sizes)
        self._require(self.is_compatible_with(other), ShapeError(f"shapes {self} and {other} are not compatible"))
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
            self._require(self.rank == rank, ValueError(f"shape {self} must have rank {rank}"))
        return TensorShape([self[axis] for axis in range(rank)]) if self._sizes is None else self

    def with_rank_at_least(self, rank: int) -> TensorShape:
        """This shape, which must be able to have the rank or a higher one."""
        if self:
            self._require(self.rank >= rank, ValueError(f"shape {self} must have rank at least {rank}"))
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
        is_late = self._sizes is None or any(map(_is_graph_tensor, bounds))
        if is_late and is_whole(self):
            return self._symbolic_item(key)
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
    """Whether a value is a shape with sizes that are not known now, but can all be had at run time."""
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


def _is_graph_tensor(value: Any) -> bool:
    return value is not None and type(value) is not int and hasattr(type(value), "_if_in_sight")


def _unknown() -> None:
    return None
