"""The rarer lenses: those that show an element twice, or show it as another dtype. See `views` for what a lens is."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from autograph.runtime import dtypes, ops
from autograph.runtime.dtypes import DType
from autograph.tracing import arrays
from autograph.tracing.dispatch import apply
from autograph.tracing.errors import MutationError, explain, unmissable
from autograph.tracing.ndarrays import positions
from autograph.tracing.ndarrays.positions import Known, Position, Run, Sizes, is_known
from autograph.tracing.tensor import Tensor


def _unwritable(what: str, reason: str) -> Exception:
    return unmissable(MutationError(explain(f"The function writes to {what}.", reason, "write to the array itself.")))


class Line(NamedTuple):
    """One axis of a Strided lens."""

    length: Position
    steps: tuple[Position, ...]
    """How far one place along it moves along each axis below."""


class Strided(NamedTuple):
    """Axes that each run along any number of those below: diagonals, broadcasts and sliding windows."""

    starts: tuple[Position, ...]
    lines: tuple[Line, ...]

    def known_shape(self, below: Known) -> Known:
        return tuple(line.length if type(line.length) is int else None for line in self.lines)

    def size(self, axis: int, below: Sizes) -> Position:
        return self.lines[axis].length

    def get(self, x: Tensor, below: Sizes) -> Tensor:
        picked = apply(ops.gather, x, *map(self._positions, range(len(self.starts))), axis=0) if self.starts else x
        return arrays.broadcast_to(picked, [line.length for line in self.lines])

    def _positions(self, below: int) -> Tensor:
        terms = [] if is_known(self.starts[below], 0) else [arrays.integers(self.starts[below])]
        for axis, (length, steps) in enumerate(self.lines):
            if not is_known(step := steps[below], 0):
                counted = arrays.arange(length)[(..., *[None] * (len(self.lines) - axis - 1))]
                terms.append(counted if is_known(step, 1) else counted * arrays.integers(step))
        return functools.reduce(operator.add, terms) if terms else arrays.integers(0)

    def put(self, x: Tensor, value: Tensor, below: Sizes) -> Tensor:
        raise _unwritable("a view with strides of its own", "Its elements may overlap, and then the order would show.")

    def of(self, array: np.ndarray) -> np.ndarray:
        strides = [sum(map(operator.mul, line.steps, array.strides)) for line in self.lines]
        corner: Any = (*[slice(start, None) for start in self.starts], ...)
        return np.lib.stride_tricks.as_strided(array[corner], [line.length for line in self.lines], strides)

    def indexed(self, key: Sequence[Any]) -> Strided:
        """The lens for a key with an index or a slice for each axis, and None for each new one."""
        starts, lines, given = self.starts, [], iter(self.lines)
        for item in key:
            if item is None:
                lines.append(Line(1, (0,) * len(starts)))
                continue
            length, steps = next(given)
            if type(item) is slice:
                first, step, length = Run.of(item, length)
                lines.append(Line(length, tuple(_scaled(step, each) for each in steps)))
            else:
                positions.require_index(item, length)
                first = positions.from_the_front(item, length)
            starts = tuple(positions.add(start, _scaled(first, each)) for start, each in zip(starts, steps))
        return Strided(starts, tuple(lines))


def _scaled(number: Position, step: Position) -> Position:
    return 0 if is_known(step, 0) or is_known(number, 0) else positions.multiply(number, step)


class Part(NamedTuple):
    """The real or the imaginary part of each complex number."""

    dtype: DType
    name: str

    def known_shape(self, below: Known) -> Known:
        return below

    def size(self, axis: int, below: Sizes) -> Position:
        return below(axis)

    def get(self, x: Tensor, below: Sizes) -> Tensor:
        return apply(ops.real if self.name == "real" else ops.imaginary, x)

    def put(self, x: Tensor, value: Tensor, below: Sizes) -> Tensor:
        parts = (value, apply(ops.imaginary, x)) if self.name == "real" else (apply(ops.real, x), value)
        return apply(ops.make_complex, *parts)

    def of(self, array: np.ndarray) -> np.ndarray:
        return getattr(array, self.name)


class Retyped(NamedTuple):
    """The same bytes as another dtype. If that has another size, the last axis changes its length."""

    dtype: DType
    source: DType
    ndim: int

    def known_shape(self, below: Known) -> Known:
        if not below or below[-1] is None:
            return below
        return (*below[:-1], below[-1] * self.source.size // self.dtype.size)

    def size(self, axis: int, below: Sizes) -> Position:
        if axis != self.ndim - 1 or is_elementwise(self):
            return below(axis)
        return positions.divide(positions.multiply(below(axis), self.source.size), self.dtype.size)

    def get(self, x: Tensor, below: Sizes) -> Tensor:
        return _reinterpreted(x, self.dtype)

    def put(self, x: Tensor, value: Tensor, below: Sizes) -> Tensor:
        if x.dtype.is_bool or value.dtype.is_bool:
            raise _unwritable("a view between bools and numbers", "A graph's bools have no bits but 0 and 1.")
        return _reinterpreted(value, x.dtype)

    def of(self, array: np.ndarray) -> np.ndarray:
        return array.view(self.dtype.dtype)


def _reinterpreted(x: Tensor, dtype: DType) -> Tensor:
    """What `x.view(dtype)` shows on a little-endian machine."""
    if x.dtype is dtype:
        return x
    if x.dtype.is_bool:
        return _reinterpreted(arrays.cast(x, dtypes.uint8), dtype)
    if dtype.is_bool:
        return _reinterpreted(x, dtypes.uint8) != 0
    if x.dtype.size == dtype.size and not (x.dtype.is_complex or dtype.is_complex):
        return apply(ops.bitcast, x, dtype=dtype)
    if x._shape == ():  # Complex numbers are taken apart along an axis.
        return _reinterpreted(x[None], dtype)[0]
    *batch, length = arrays.dimensions(x)
    if x.dtype.is_complex:
        pairs = arrays.stack([apply(ops.real, x), apply(ops.imaginary, x)], -1)
        return _reinterpreted(arrays.reshape(pairs, [*batch, 2 * length]), dtype)
    if dtype.is_complex:
        parts = _reinterpreted(x, dtype.real_dtype)
        return apply(ops.make_complex, parts[..., ::2], parts[..., 1::2])
    narrow, wide = (dtypes.as_dtype(f"uint{8 * size}") for size in sorted([x.dtype.size, dtype.size]))
    count = wide.size // narrow.size
    shifts = arrays.cast(arrays.arange(count) * (8 * narrow.size), wide)
    if x.dtype.size > dtype.size:
        pieces = arrays.cast(_reinterpreted(x, wide)[..., None] >> shifts, narrow)
        return _reinterpreted(arrays.reshape(pieces, [*batch, length * count]), dtype)
    pieces = arrays.cast(arrays.reshape(_reinterpreted(x, narrow), [*batch, length // count, count]), wide)
    return _reinterpreted(arrays.reduce(ops.reduce_sum, pieces << shifts, -1), dtype)


def is_elementwise(lens: Any) -> bool:
    """Whether a lens gives one element for each. It stays last in a view, so a write touches only its own."""
    return type(lens) is Part or (type(lens) is Retyped and lens.dtype.size == lens.source.size)
