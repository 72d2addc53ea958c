"""Views: which elements of its storage an array has, and in what arrangement.

A view is a chain of *lenses*, each of which can get a tensor out of another, and put it back changed. Subscripts and
transposes compose into one lens, so that writing an element through any number of them updates just that element.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from autograph.runtime import ops
from autograph.tracing import arrays, indexing
from autograph.tracing.dispatch import apply
from autograph.tracing.ndarrays import positions
from autograph.tracing.ndarrays.lenses import Line, Strided, is_elementwise
from autograph.tracing.ndarrays.positions import Known as Known
from autograph.tracing.ndarrays.positions import Position, Run, Sizes, from_the_front, require_index
from autograph.tracing.tensor import Tensor

WHOLE = slice(None)


class Lens(Protocol):
    """One step of a view. It is a named tuple of plain values and positions, so that a call can return it."""

    def known_shape(self, below: Known) -> Known:
        """The sizes that are known while tracing, given those of what it looks at."""

    def size(self, axis: int, below: Sizes) -> Position:
        """One of the other sizes."""

    def get(self, x: Tensor, below: Sizes) -> Tensor:
        """What it shows of a tensor."""

    def put(self, x: Tensor, value: Tensor, below: Sizes) -> Tensor:
        """The tensor with that part replaced by a value of just its shape."""

    def of(self, array: np.ndarray) -> np.ndarray:
        """The same view of a real array, once the positions are known."""


class Window(NamedTuple):
    """Basic indexing, and then a transpose."""

    picks: tuple[Any, ...]
    """For each axis below: an index that exists, a slice as the user gave it, or a Run."""
    order: tuple[int | None, ...]
    """For each axis of the view, the axis below that it runs along. None is a new axis of size 1."""

    @classmethod
    def whole(cls, ndim: int) -> Window:
        return cls((WHOLE,) * ndim, tuple(range(ndim)))

    def known_shape(self, below: Known) -> Known:
        return tuple(1 if axis is None else known_run(self.picks[axis], below[axis]).length for axis in self.order)

    def size(self, axis: int, below: Sizes) -> Position:
        source = self.order[axis]
        return 1 if source is None else self.run(source, below).length

    def run(self, axis: int, below: Sizes) -> Run:
        """What it takes of an axis below that it keeps."""
        pick = self.picks[axis]
        return pick if type(pick) is Run else Run.of(pick, below(axis))

    def get(self, x: Tensor, below: Sizes) -> Tensor:
        if not all(pick is WHOLE for pick in self.picks):
            index, scalars = indexing.parse(self._key(below))
            x = apply(ops.strided_slice, x, *scalars, index=index)
        if (permutation := self.permutation) != sorted(permutation):
            x = arrays.transpose(x, permutation)
        return x[self._new_axes(None)] if None in self.order else x

    def put(self, x: Tensor, value: Tensor, below: Sizes) -> Tensor:
        value = value[self._new_axes(0)] if None in self.order else value
        if (permutation := self.permutation) != sorted(permutation):
            value = arrays.transpose(value, np.argsort(permutation).tolist())
        if all(pick is WHOLE for pick in self.picks):
            return arrays.ensure_shape(value, x._shape)
        index, scalars = indexing.parse(self._key(below))
        return apply(ops.slice_update, x, value, *scalars, index=index, combine="set")

    def of(self, array: np.ndarray) -> np.ndarray:
        picked = array[(*self._key(array.shape.__getitem__), ...)]
        return picked.transpose(self.permutation)[(*self._new_axes(None), ...)]

    @property
    def permutation(self) -> list[int]:
        """The transpose that follows the indexing."""
        kept = [axis for axis in self.order if axis is not None]
        return [sorted(kept).index(axis) for axis in kept]

    @property
    def is_block(self) -> bool:
        """Whether it takes elements that follow one another."""
        kept = [axis for axis in self.order if axis is not None]
        if kept != list(range(len(self.picks) - len(kept), len(self.picks))):
            return False
        first, *others = [self.picks[axis] for axis in kept] or [WHOLE]
        return (first.step is None or positions.is_known(first.step, 1)) and all(pick is WHOLE for pick in others)

    def _key(self, below: Sizes) -> tuple[Any, ...]:
        return tuple(
            pick.as_slice(lambda axis=axis: below(axis)) if type(pick) is Run else pick  # type: ignore[misc]
            for axis, pick in enumerate(self.picks)
        )

    def _new_axes(self, key: Any) -> tuple[Any, ...]:
        return tuple(key if axis is None else WHOLE for axis in self.order)

    def indexed(self, key: Sequence[Any], below: Sizes) -> Window | None:
        """The window for a key that covers each axis. None if that takes anything but all of a new axis.

        An index along an axis that was whole is not checked.
        """
        picks, order, axes = list(self.picks), list[int | None](), iter(self.order)
        for item in key:
            axis = None if item is None else next(axes)
            if item is None or item is WHOLE:
                order.append(axis)
            elif axis is None:
                if type(item) is not int or item not in (0, -1):
                    return None
            else:
                picks[axis] = item if picks[axis] is WHOLE else _within(self.run(axis, below), item)
                order += [axis] * (type(item) is slice)
        return Window(tuple(picks), tuple(order))


def _within(run: Run, item: Any) -> Any:
    if type(item) is slice:
        return run.then(Run.of(item, run.length))
    require_index(item, run.length)
    return run.at(from_the_front(item, run.length))


def _only_position(pick: slice | Run, size: int | None) -> Position:
    """The one position of a pick whose length is known to be 1."""
    return (pick if type(pick) is Run else known_run(pick, size)).start


def known_run(pick: slice | Run, size: int | None) -> Run:
    """A pick as a Run, with None for what only the run knows. It adds no node."""
    if type(pick) is Run:
        return Run(*(part if type(part) is int else None for part in pick))
    assert type(pick) is slice
    if size is not None and all(part is None or type(part) is int for part in (pick.start, pick.stop, pick.step)):
        return Run.of(pick, size)
    step = 1 if pick.step is None else pick.step if type(pick.step) is int else None
    return Run(0 if pick.start is None and step is not None and step > 0 else None, step, None)


class Reshape(NamedTuple):
    """The same elements, in C's order, in another shape."""

    sizes: tuple[Position, ...]

    def known_shape(self, below: Known) -> Known:
        return tuple(size if type(size) is int else None for size in self.sizes)

    def size(self, axis: int, below: Sizes) -> Position:
        return self.sizes[axis]

    def get(self, x: Tensor, below: Sizes) -> Tensor:
        return arrays.reshape(x, list(self.sizes))

    def put(self, x: Tensor, value: Tensor, below: Sizes) -> Tensor:
        return arrays.reshape(value, [below(axis) for axis in range(arrays.rank(x, "a view"))])

    def of(self, array: np.ndarray) -> np.ndarray:
        return array.reshape(self.sizes)

    def below(self, indices: Sequence[Position], below: Sizes, ndim: int) -> list[Position]:
        """Where the element at some indices is, among so many axes below."""
        flat, found = 0, list[Position]()
        for index, size in zip(indices, self.sizes):
            require_index(index, size)
            flat = positions.add(positions.multiply(flat, size), from_the_front(index, size))
        for size in map(below, range(ndim - 1, 0, -1)):
            outer = positions.divide(flat, positions.greatest(size, 1))
            flat, found = outer, [positions.subtract(flat, positions.multiply(outer, size)), *found]
        return [flat, *found][:ndim]


def differ_by_ones(first: Known, second: Known) -> bool:
    """Whether two shapes of as many elements are the same, but for axes of size 1."""
    old, new = ([size for size in shape if size != 1] for shape in (first, second))
    return old == new and old.count(None) <= 1 and 0 not in old


class View:
    """A lens over another view, or with no lens, all of a storage. Its methods are given the storage's sizes."""

    __slots__ = ("base", "lens", "shape")

    def __init__(self, shape: Known, base: View | None = None, lens: Any = None) -> None:
        self.shape, self.base, self.lens = shape, base, lens

    def through(self, lens: Lens) -> View:
        return View(lens.known_shape(self.shape), self, lens)

    @property
    def lenses(self) -> tuple[Lens, ...]:
        return () if self.base is None else (*self.base.lenses, self.lens)

    def last_window(self) -> tuple[View, Window]:
        """The view as a window on another, which may be itself."""
        if self.base is not None and type(self.lens) is Window:
            return self.base, self.lens
        return self, Window.whole(len(self.shape))

    def sizes(self, root: Sizes) -> Sizes:
        def size(axis: int) -> Position:
            if (known := self.shape[axis]) is not None:
                return known
            return root(axis) if self.base is None else self.lens.size(axis, self.base.sizes(root))

        return size

    def get(self, whole: Tensor, root: Sizes) -> Tensor:
        if self.base is None:
            return whole
        return arrays.ensure_shape(self.lens.get(self.base.get(whole, root), self.base.sizes(root)), self.shape)

    def put(self, whole: Tensor, value: Tensor, root: Sizes) -> Tensor:
        if self.base is None:
            return arrays.ensure_shape(value, self.shape)
        return self.base.put(whole, self.lens.put(self.base.get(whole, root), value, self.base.sizes(root)), root)

    def indexed(self, key: Sequence[Any], root: Sizes) -> View:
        """The view for a key with an index or a slice for each axis, and None for each new one."""
        if self.base is not None and is_elementwise(self.lens):
            return self.base.indexed(key, root).through(self.lens)
        if self.base is not None and type(self.lens) is Strided:
            return self.base.through(self.lens.indexed(key))
        base, window = self.last_window()
        if (composed := window.indexed(key, base.sizes(root))) is None:
            base, composed = self, Window.whole(len(self.shape)).indexed(key, self.sizes(root))
        assert composed is not None
        if not composed.order and type(base.lens) is Reshape and base.base is not None and base.base._has_gaps:
            # Reshaping what has gaps copies it, which is too much for one element.
            below = base.base
            return below.indexed(base.lens.below(composed.picks, below.sizes(root), len(below.shape)), root)
        return base.through(composed)

    @property
    def _has_gaps(self) -> bool:
        return not all(type(lens) is Reshape or (type(lens) is Window and lens.is_block) for lens in self.lenses)

    def reshaped(self, sizes: Sequence[Position]) -> View:
        """The view in another shape, of as many elements."""
        if self.base is not None and is_elementwise(self.lens):
            return self.base.reshaped(sizes).through(self.lens)
        if self.base is not None and type(self.lens) is Reshape:
            return self.base.reshaped(sizes)
        lens = Reshape(tuple(sizes))
        if not differ_by_ones(self.shape, lens.known_shape(self.shape)):
            return self.through(lens)
        # As a window, it composes with subscripts, and can be joined.
        axes = iter(axis for axis, size in enumerate(self.shape) if size != 1)
        return self.transposed([None if positions.is_known(size, 1) else next(axes) for size in sizes])

    def transposed(self, axes: Sequence[int | None]) -> View:
        """The view with its axes in another order. None is a new one, and those that are left out have size 1."""
        if self.base is not None and is_elementwise(self.lens):
            return self.base.transposed(axes).through(self.lens)
        if self.base is not None and type(self.lens) is Strided:
            new = Line(1, (0,) * len(self.lens.starts))
            lines = tuple(new if axis is None else self.lens.lines[axis] for axis in axes)
            return self.base.through(self.lens._replace(lines=lines))
        base, window = self.last_window()
        order = tuple(None if axis is None else window.order[axis] for axis in axes)
        picks = tuple(
            _only_position(pick, size) if axis in window.order and axis not in order else pick
            for axis, (pick, size) in enumerate(zip(window.picks, base.shape))
        )
        return base.through(Window(picks, order))
