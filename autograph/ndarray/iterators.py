"""Going through all of an array's elements: `.flat`, `np.ndindex`, `np.ndenumerate` and `np.nditer`."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograph.ndarray import calls, views
from autograph.ndarray.calls import on_arrays
from autograph.ndarray.memory import as_positions, asarray
from autograph.ndarray.subscripts import is_position
from autograph.ndarray.values import kept_order, operand
from autograph.numpy.errors import refuse, require
from autograph.numpy.indexing import getitem
from autograph.operators import builtins
from autograph.operators.iteration import GraphIterator
from autograph.operators.ranges import StagedRange
from autograph.tracing import arrays
from autograph.tracing.ndarrays import positions, strides
from autograph.tracing.ndarrays.array import TracedArray
from autograph.tracing.ndarrays.positions import Position
from autograph.tracing.tensor import Tensor


class Flat(GraphIterator):
    """Stands for an array's `flat`. It runs through the array in C's order, however that lies in memory."""

    def __init__(self, array: TracedArray) -> None:
        self._vector = array._viewed(array._view.reshaped([array.size]))
        super().__init__(self._vector._cursor(), is_shared=True)

    def _key(self, key: Any) -> Any:
        if not positions.is_known(self._position, 0):  # A subscript sends NumPy's back to the start.
            refuse("A subscript of a `flat` that has been advanced")
        if key is None or isinstance(key, (tuple, bool)):
            refuse("This subscript of `flat`")
        return key

    def __getitem__(self, key: Any) -> Any:
        picked = self._vector[self._key(key)]
        return picked.copy() if type(key) is slice or key is ... else picked

    def __setitem__(self, key: Any, value: Any) -> None:
        if is_position(self._key(key)):
            self._vector[key] = value
        else:  # The values are repeated, and not broadcast.
            places = getitem(arrays.arange(self._vector.size), operand(key))
            calls.call(np.put, self._vector, places, value)

    def __len__(self) -> Position:
        return self._vector.size

    def _as_tensor(self) -> Tensor:
        return self._vector._as_tensor()

    def copy(self) -> TracedArray:
        return self._vector.copy()

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(np.flatiter, name):
            refuse(f"`.flat.{name}`")
        raise AttributeError(f"'numpy.flatiter' object has no attribute {name!r}")

    def __eq__(self, other: Any) -> Any:
        return self._vector == other

    def __ne__(self, other: Any) -> Any:
        return self._vector != other

    __hash__ = GraphIterator.__hash__


@on_arrays(np.ndindex)
def ndindex(*shape: Any) -> Any:
    sizes = as_positions(shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape)
    for size in sizes:
        require(size >= 0, ValueError, "negative dimensions are not allowed")
    return builtins.product_(*map(StagedRange, sizes))


@on_arrays(np.ndenumerate)
def ndenumerate(arr: Any) -> Any:
    a = asarray(arr)
    return builtins.map_(lambda index: (index, a[index]), ndindex(a.shape))


@on_arrays(np.nditer)
def nditer(op: Any, *, order: Any = "K") -> Any:
    """The plain form, whose items are read-only arrays of no axes."""
    operands = views.broadcast_arrays(
        *(given := [asarray(each) for each in (op if type(op) in (list, tuple) else [op])])
    )
    require(operands[0].size > 0, ValueError, "Iteration of zero-sized operands is not enabled")
    axes = {"C": (), "F": range(operands[0].ndim)[::-1], "K": kept_order(given)}.get(order)
    if (
        axes is None
        or (axes and len(axes) != operands[0].ndim)
        or (order == "K" and not all(map(_runs_forwards, given)))
    ):
        refuse("np.nditer in the order of a layout that is not known")
    operands = tuple(a._viewed(a._view.transposed(axes) if axes else a._view, is_writeable=False) for a in operands)

    def item(index: tuple[Position, ...]) -> Any:
        found = tuple(a[(*index, ...)] for a in operands)
        return found[0] if len(found) == 1 else found

    return builtins.map_(item, ndindex(operands[0].shape))


def _runs_forwards(a: TracedArray) -> bool:
    """Whether no stride is negative. Its symbols are then sizes, and not steps."""
    axes = strides.axes_of(a)
    return axes is not None and all(
        stride.number >= 0 and all(type(symbol) is tuple for symbol in stride.symbols) for _, stride in axes
    )
