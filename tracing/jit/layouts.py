"""Describing real arrays as windows on a *root*: a C-contiguous array over the same memory, which a graph can take."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograph.tracing.ndarrays.positions import Run
from autograph.tracing.ndarrays.views import WHOLE, Window


class Layout(NamedTuple):
    """Where some arrays that may overlap lie."""

    root: np.ndarray
    windows: Sequence[Window]
    is_copy: bool = False  # Whether no root would do, so that this one has to be copied back.


def layout_of(arrays: Sequence[np.ndarray]) -> Layout | None:
    """None if there are several, and they are not windows on one root."""
    first = arrays[0]
    if len(arrays) == 1 and first.flags.aligned:
        order = list(range(first.ndim)) if first.flags.c_contiguous else _order_in_memory(first)
        if (root := first.transpose(order)).flags.c_contiguous:
            return Layout(root, [Window((WHOLE,) * first.ndim, tuple(map(order.index, range(first.ndim))))])
    owner = _owner(first)
    if owner is not None and all(each.dtype == first.dtype and each.flags.aligned and each.size for each in arrays):
        for pitches in _pitches(owner, arrays):
            if found := _on_a_grid(arrays, owner, pitches):
                return found
    return Layout(np.array(first, order="C"), [Window.whole(first.ndim)], True) if len(arrays) == 1 else None


def _order_in_memory(array: np.ndarray) -> list[int]:
    return sorted(range(array.ndim), key=array.strides.__getitem__, reverse=True)


def _owner(array: np.ndarray) -> np.ndarray | None:
    """The contiguous array of which this is a view, with its axes in their order in memory."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    array = array.transpose(_order_in_memory(array))
    return array if array.flags.c_contiguous and array.size else None


def _pitches(owner: np.ndarray, arrays: Sequence[np.ndarray]) -> Iterator[list[int]]:
    """Guesses at the distances in bytes between a root's rows, between the rows of those, and so on to its elements."""
    item = arrays[0].itemsize
    own = {abs(step) for each in arrays for step, size in zip(each.strides, each.shape) if size > 1}
    outer = {step for step, size in zip(owner.strides, owner.shape) if size > 1}
    for steps in (sorted(own)[1:], outer, own):
        pitches = sorted({*steps, item}, reverse=True)
        if pitches[-1] == item and all(larger % smaller == 0 for larger, smaller in itertools.pairwise(pitches)):
            yield pitches


def _on_a_grid(arrays: Sequence[np.ndarray], owner: np.ndarray, pitches: list[int]) -> Layout | None:
    sizes = [owner.nbytes // pitches[0], *(larger // smaller for larger, smaller in itertools.pairwise(pitches))]
    windows = [_window(each, each.ctypes.data - owner.ctypes.data, pitches, sizes) for each in arrays]
    if None in windows:
        return None
    found: list[Any] = windows
    # Only the rows in use are taken, so that the root is the same whichever rows they are.
    rows = [row for window in found for row in _ends(window.picks[0])]
    low, count = min(rows), max(rows) - min(rows) + 1
    root = np.ndarray((count, *sizes[1:]), arrays[0].dtype, owner.reshape(-1).view(np.uint8), low * pitches[0])

    def moved(window: Window) -> Window:
        first, *others = window.picks
        first = first._replace(start=first.start - low) if type(first) is Run else first - low
        picks = (WHOLE if pick == (0, 1, size) else pick for pick, size in zip((first, *others), root.shape))
        return Window(tuple(picks), window.order)

    return Layout(root, [moved(window) for window in found])


def _window(array: np.ndarray, offset: int, pitches: list[int], sizes: list[int]) -> Window | None:
    picks: list[Any] = []
    for pitch in pitches:
        picks.append(offset // pitch)
        offset %= pitch
    order: list[int | None] = []
    for step, length in zip(array.strides, array.shape):
        axis = next((axis for axis, pitch in enumerate(pitches) if step % pitch == 0), None)
        if length > 1:
            if step == 0 or axis is None or axis in order:
                return None
            picks[axis] = Run(picks[axis], step // pitches[axis], length)
        order.append(axis if length > 1 else None)
    fits = offset == 0 and all(0 <= end < size for pick, size in zip(picks, sizes) for end in _ends(pick))
    return Window(tuple(picks), tuple(order)) if fits else None


def _ends(pick: Any) -> tuple[int, ...]:
    return (pick.start, pick.at(pick.length - 1)) if type(pick) is Run else (pick,)


def numbers_of(layout: Layout) -> list[int]:
    """The positions in its windows."""
    picks = (pick for window in layout.windows for pick in window.picks if pick is not WHOLE)
    return [number for pick in picks for number in (pick if type(pick) is Run else [pick])]


def with_numbers(windows: Sequence[Window], numbers: Sequence[Any]) -> list[Window]:
    """The windows with other positions."""
    given = iter(numbers)

    def replaced(pick: Any) -> Any:
        return pick if pick is WHOLE else Run(*(next(given) for _ in pick)) if type(pick) is Run else next(given)

    return [Window(tuple(map(replaced, window.picks)), window.order) for window in windows]


def outline_of(layout: Layout) -> tuple[Any, ...]:
    """All that a layout says, but for its sizes and positions."""
    kinds = tuple((tuple(map(type, window.picks)), window.order) for window in layout.windows)
    return layout.root.dtype, layout.is_copy, kinds


def outline_of_whole(dtype: np.dtype, order: Iterable[int]) -> tuple[Any, ...]:
    """That of one array which is all of its root, with the root's axes in some order."""
    axes = tuple(order)
    return outline_of(Layout(np.empty((), dtype), [Window((WHOLE,) * len(axes), axes)]))
