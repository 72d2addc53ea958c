"""How an array would lie in NumPy's memory. That decides whether reshaping it gives a view or a copy.

Sizes that only the run knows are symbols here, so that rows of any length are seen to follow one another. A question
that would take their values has the answer None.
"""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from autograph.tracing.ndarrays import positions
from autograph.tracing.ndarrays.array import TracedArray
from autograph.tracing.ndarrays.lenses import Retyped, Strided, is_elementwise
from autograph.tracing.ndarrays.positions import Known, Position, Sizes
from autograph.tracing.ndarrays.views import WHOLE, Reshape, View, Window
from autograph.tracing.weak import LENGTH_BITS, WeakScalar


class Product(NamedTuple):
    """A number times some symbols. Each is a value of the graph, or a view and an axis of it, for that size."""

    number: int
    symbols: Counter[Any] = Counter()  # noqa: RUF012

    @classmethod
    def of(cls, number: Position) -> Product:
        return cls(number) if type(number) is int else cls(1, Counter([number._value]))

    def times(self, other: Product) -> Product:
        number = self.number * other.number
        return Product(number, self.symbols + other.symbols) if number else Product(0)

    def value(self, root: Sizes) -> Position:
        factors = (
            each[0].sizes(root)(each[1]) if type(each) is tuple else WeakScalar(each, LENGTH_BITS)
            for each in self.symbols.elements()
        )
        return functools.reduce(positions.multiply, factors, self.number)


class Axis(NamedTuple):
    size: Product
    stride: Product  # In bytes.


_ONE = Product(1)


def axes_of(array: TracedArray) -> list[Axis] | None:
    """The size and the stride of each axis, if they are known."""
    storage = array._storage
    return _axes(array._view, storage.value.dtype.size) if storage.is_laid_out else None


def _axes(view: View, itemsize: int) -> list[Axis] | None:
    sizes = [
        Product(1, Counter([(view, axis)])) if size is None else Product(size) for axis, size in enumerate(view.shape)
    ]
    if view.base is None:
        return _packed(sizes, Product(itemsize))
    below, lens = _axes(view.base, itemsize), view.lens
    if below is None or is_elementwise(lens):
        return below
    if type(lens) is Window:
        return [_picked(lens, source, below, size) for source, size in zip(lens.order, sizes)]
    if type(lens) is Reshape:
        return _reshaped(below, sizes, Product(itemsize))
    if type(lens) is Retyped:
        return [*below[:-1], Axis(sizes[-1], Product(lens.dtype.size))]
    assert type(lens) is Strided
    strides = [_sum([Product.of(step).times(x.stride) for step, x in zip(line.steps, below)]) for line in lens.lines]
    return None if None in strides else list(map(Axis, sizes, strides))  # type: ignore[arg-type]


def _packed(sizes: Sequence[Product], innermost: Product) -> list[Axis]:
    return [
        Axis(size, functools.reduce(Product.times, sizes[axis + 1 :], innermost)) for axis, size in enumerate(sizes)
    ]


def _picked(window: Window, source: int | None, below: list[Axis], size: Product) -> Axis:
    if source is None:
        return Axis(_ONE, Product(0))
    if (pick := window.picks[source]) is WHOLE:
        return below[source]
    return Axis(size, below[source].stride.times(Product.of(1 if pick.step is None else pick.step)))


def _sum(terms: list[Product]) -> Product | None:
    first, *others = [term for term in terms if term.number] or [Product(0)]
    if any(term.symbols != first.symbols for term in others):
        return None
    return first._replace(number=first.number + sum(term.number for term in others))


def _runs(axes: Sequence[Axis]) -> list[Axis]:
    """The axes, with those that are known to follow one another in memory made into one."""
    runs: list[Axis] = []
    for size, stride in (axis for axis in axes if axis.size != _ONE):
        if runs and runs[-1].stride == stride.times(size):
            size = size.times(runs.pop().size)
        runs.append(Axis(size, stride))
    return runs


def _reshaped(below: Sequence[Axis], sizes: Sequence[Product], item: Product) -> list[Axis] | None:
    """The axes of a view in another shape, if that only splits the runs."""
    outermost, *inner = _runs(below) or [Axis(_ONE, item)]
    left, found = list(sizes), list[Axis]()
    for run in reversed(inner):
        taken: list[Product] = []
        while functools.reduce(Product.times, taken, _ONE) != run.size:
            if not left:
                return None
            taken.insert(0, left.pop())
        found = _packed(taken, run.stride) + found
    return _packed(left, outermost.stride) + found


def _is_certain(axes: Sequence[Axis]) -> bool:
    return not any(size.symbols or stride.symbols for size, stride in axes if size != _ONE)


def _is_trivial(shape: Known) -> bool:
    return 0 in shape or all(size == 1 for size in shape)


def is_contiguous(array: TracedArray) -> bool | None:
    """Whether the elements lie in C's order, without gaps."""
    if _is_trivial(array._shape):
        return True
    if (axes := axes_of(array)) is None:
        return None
    return [run.stride for run in _runs(axes)] == [Product(array._dtype.size)] or (False if _is_certain(axes) else None)


def can_be_viewed_as(array: TracedArray, shape: Known) -> bool | None:
    """Whether NumPy can give the array another shape, of as many elements, without copying it."""
    if _is_trivial(array._shape):
        return True
    if (axes := axes_of(array)) is None:
        return None
    if None not in array._shape and shape.count(None) == 1 and (rest := math.prod(filter(None, shape))):
        shape = tuple(math.prod(array._shape) // rest if size is None else size for size in shape)  # type: ignore[arg-type]
    sizes = [Product(1, Counter([object()])) if size is None else Product(size) for size in shape]
    return _reshaped(axes, sizes, _ONE) is not None or (False if _is_certain(axes) and None not in shape else None)


def stride_order(array: TracedArray) -> tuple[int, ...] | None:
    """The axes from the one with the longest stride to the one with the shortest, if that is known."""
    if not array._storage.is_laid_out:
        return None
    order = _stride_order(array._view)
    return None if order is None else tuple(order)


def _stride_order(view: View) -> list[int] | None:
    plain = list(range(len(view.shape)))
    if view.base is None or len(plain) < 2:
        return plain
    below, lens = _stride_order(view.base), view.lens
    if below is None or type(lens) is Strided:
        return None
    if type(lens) is Reshape:
        return plain if below == sorted(below) else None
    if type(lens) is not Window:
        return below
    order = [lens.order.index(axis) for axis in below if axis in lens.order]
    return plain if order == sorted(order) else None if None in lens.order else order
