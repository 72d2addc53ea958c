"""Lazy tensors: a shape, and an expression for one element. Nothing is computed until some loop asks for an element.

An op builds its expression from those of its operands, so elementwise chains and views fuse with no pass to do it.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence

from autograph.runtime import shapes
from autograph.runtime.dtypes import DType
from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Array, Buffer, Sizes, address, flat_position, stride, strides
from autograph.runtime.loops.scalar import ONE, ZERO, Expression

Indices = Sequence[Expression]

TINY = 9  # A tensor of at most this many elements lives in registers, so a 3 x 3 matrix does.
_QUICK = frozenset({"add", "sub", "mul", "neg", "abs", "cast", "lt", "le", "eq", "ne", "real", "imag", "complex"})
_AXES = tuple(scalar.symbol(name="i") for _ in range(shapes.MAX_RANK + 1))


def is_tiny(shape: Sizes) -> bool:
    return all(size.op == "constant" for size in shape) and 0 <= scalar.product(shape).value <= TINY


def positions(shape: Sizes) -> Iterator[Indices]:
    """Every index of a static shape, in order."""
    if ZERO not in shape:
        yield from itertools.product(*[map(scalar.constant, range(size.value)) for size in shape])


@dataclasses.dataclass(frozen=True, eq=False)
class LazyTensor:
    """A tensor that need not be in memory. Subscripting it gives the expression for that element."""

    shape: Sizes
    element: Expression  # In terms of `axes`.
    cost: int = 0  # The ops that an element takes. It is 0 for a constant, or for a view of memory or registers.

    @classmethod
    def of(cls, shape: Sequence[Expression], element: Callable[[Indices], Expression], cost: int = 0) -> LazyTensor:
        return cls(tuple(shape), element(_axes(shape)), cost)

    @classmethod
    def view(cls, array: Array) -> LazyTensor:
        return cls.of(array.shape, array.__getitem__)

    @classmethod
    def listing(cls, shape: Sizes, elements: Sequence[Expression], dtype: DType) -> LazyTensor:
        """The tensor with these elements, in order."""
        return cls.of(shape, lambda at: scalar.pick(flat_position(at, shape), elements or [scalar.constant(0, dtype)]))

    @property
    def dtype(self) -> DType:
        return self.element.dtype

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def axes(self) -> Indices:
        return _axes(self.shape)

    @property
    def size(self) -> Expression:
        return scalar.product(self.shape)

    @functools.cached_property
    def buffers(self) -> frozenset[Buffer]:
        return frozenset(array.buffer for array in self.element.arrays)

    @property
    def is_uniform(self) -> bool:
        return self.element.symbols.isdisjoint(_AXES)

    @property
    def is_cheap(self) -> bool:
        """Whether computing an element again costs no more than loading a stored copy would."""
        if self.cost != 1:
            return not self.cost
        axes, parts = (
            {axis for axis in self.axes if axis is not ZERO},
            list(scalar.walk([self.element], lambda x: bool(x.arrays))),
        )
        loads = [x for x in parts if x.op == "load" and axes <= x.symbols]
        plain = all(x.op in _QUICK or (x.op == "load" and not any(index.arrays for index in x.operands)) for x in parts)
        # A product might be fused with an add in only one of its uses, and then `y - max(y)` would not reach 0.
        return plain and not self.element.is_fusable and bool(parts) and len(loads) <= 1

    @property
    def is_strided(self) -> bool:
        """Whether it is memory, read with a fixed step along each axis."""
        return self.element.op == "load" and all(stride(self.element, axis) is not None for axis in self.axes)

    def __getitem__(self, indices: Indices) -> Expression:
        return scalar.substitute(self.element, dict(zip(_AXES, indices)))

    def elements(self) -> list[Expression]:
        """All of them in order, for a static shape."""
        return [self[at] for at in positions(self.shape)]

    def moved(self, shape: Sequence[Expression], source: Callable[[Indices], Indices]) -> LazyTensor:
        """Another arrangement of these elements: `source` says where each comes from."""
        return LazyTensor.of(shape, lambda at: self[source(at)], self.cost)

    def cast(self, dtype: DType) -> LazyTensor:
        return self if dtype is self.dtype else LazyTensor(self.shape, scalar.cast(self.element, dtype), self.cost + 1)

    def start(self) -> Expression | None:
        """Where its elements begin in their buffer, if they lie there one after another."""
        if self.element.op != "load":
            return None
        steps = zip(self.axes, strides(self.shape))
        if all(axis is ZERO or stride(self.element, axis) is step for axis, step in steps):
            return scalar.substitute(address(self.element), dict.fromkeys(_AXES[: self.rank], ZERO))
        return None

    def array(self) -> Array | None:
        """The array that it is, if it is the first elements of a buffer."""
        return self.element.detail.buffer.shaped(self.shape) if self.start() is ZERO else None


def _axes(shape: Sequence[Expression]) -> Indices:
    return [ZERO if size is ONE else axis for axis, size in zip(_AXES, shape)]
