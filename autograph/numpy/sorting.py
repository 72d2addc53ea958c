"""Sorting, and searching what is sorted. NaN comes last. NumPy itself orders complex numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograph.numpy import axes, reductions, sizes
from autograph.numpy.errors import require
from autograph.numpy.host import by_numpy
from autograph.numpy.operands import cast, promote, tensor
from autograph.numpy.registry import implements
from autograph.numpy.sizes import rank
from autograph.runtime import dtypes, ops
from autograph.runtime.graph import Type
from autograph.tracing import arrays
from autograph.tracing.dispatch import apply
from autograph.tracing.operands import static
from autograph.tracing.tensor import Tensor


def _keys(x: Tensor) -> Tensor:
    return cast(x, dtypes.uint8) if x.dtype.is_bool else x


def in_order(x: Tensor) -> Tensor:
    """The tensor sorted along its last axis."""
    return (
        by_numpy(np.sort, Type(x.dtype, x._shape), x)
        if x.dtype.is_complex
        else cast(apply(ops.sort, _keys(x)), x.dtype)
    )


def stable_order(x: Tensor) -> Tensor:
    """The positions that sort the last axis, with ties in their own order."""
    if x.dtype.is_complex:
        return by_numpy(np.argsort, Type(dtypes.int64, x._shape), x, kind="stable")
    return apply(ops.argsort, _keys(x), sizes.size_tensor(sizes.size_of(x, -1)), descending=False)


def _algorithm(kind: Any, stable: Any) -> str:
    np.sort(np.empty(0), kind=kind, stable=stable)  # For its errors.
    letter = "s" if stable else "q" if kind is None else kind[0].lower()
    return {"q": "quicksort", "h": "heapsort"}.get(letter, "stable")


@implements(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
    x, axis = sizes.along_axis(tensor(a), axis)
    rows = sizes.move_axis(x, axis, -1)
    # Only zeros of both signs are equal and yet can be told apart.
    shows_ties = _algorithm(kind, stable) == "stable" and x.dtype in dtypes.INEXACT
    return sizes.move_axis(axes.pick_in_rows(rows, stable_order(rows)) if shows_ties else in_order(rows), -1, axis)


@implements(np.ndarray.sort, writes="a")
def sort_in_place(a: Any, /, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
    return sort(a, sizes.as_axis(axis, rank(tensor(a))), kind, stable=stable)


@implements(np.argsort)
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
    x, axis = sizes.along_axis(sizes.with_rank(tensor(a), 1), axis)
    rows, algorithm = sizes.move_axis(x, axis, -1), _algorithm(kind, stable)
    if algorithm == "stable":
        order = stable_order(rows)
    elif algorithm == "quicksort" and not x.dtype.is_complex:
        order = apply(ops.unstable_argsort, _keys(rows))
    else:
        order = by_numpy(np.argsort, Type(dtypes.int64, rows._shape), rows, kind=algorithm)
    return sizes.move_axis(order, -1, axis)


@implements(np.sort_complex)
def sort_complex(a: Any) -> Tensor:
    x = sort(a)
    return cast(x, dtypes.as_dtype(np.sort_complex(np.empty(0, x.dtype.dtype)).dtype))


@implements(np.lexsort)
def lexsort(keys: Any, axis: Any = -1) -> Tensor:
    columns = [tensor(key) for key in (keys if isinstance(keys, (list, tuple)) else tensor(keys))]
    if not columns:
        raise TypeError("need sequence of keys with len > 0 in lexsort")
    for key in columns[1:]:
        sizes.require_same_shape(columns[0], key, "all keys need to be the same shape")
    if rank(columns[0]) == 0:
        return sizes.size_tensor(0)
    axis = sizes.as_axis(axis, rank(columns[0]))
    first, *others = (sizes.move_axis(key, axis, -1) for key in columns)
    order = stable_order(first)
    for key in others:
        order = axes.pick_in_rows(order, stable_order(axes.pick_in_rows(key, order)))
    return sizes.move_axis(order, -1, axis)


# The order within each side of a partition is whatever NumPy's algorithm leaves.


@implements(np.partition)
def partition(a: Any, kth: Any, axis: Any = -1, kind: str = "introselect") -> Tensor:
    def parted(rows: Tensor, kth: Tensor, **options: Any) -> Tensor:
        return by_numpy(np.partition, Type(rows.dtype, rows._shape), rows, kth, kind=kind, **options)

    def by_rank(rows: Tensor, kth: Tensor) -> Tensor:
        ranks = stable_order(stable_order(parted(apply(ops.stop_gradient, rows), kth)))
        return axes.pick_in_rows(in_order(rows), ranks)

    x, axis = sizes.along_axis(tensor(a), axis)
    return sizes.move_axis(parted(sizes.move_axis(x, axis, -1), tensor(kth), equivalent=by_rank), -1, axis)


@implements(np.ndarray.partition, writes="a")
def partition_in_place(a: Any, /, kth: Any, axis: Any = -1, kind: str = "introselect") -> Tensor:
    return partition(a, kth, sizes.as_axis(axis, rank(tensor(a))), kind)


@implements(np.argpartition)
def argpartition(a: Any, kth: Any, axis: Any = -1, kind: str = "introselect") -> Tensor:
    x, axis = sizes.along_axis(sizes.with_rank(tensor(a), 1), axis)
    return by_numpy(np.argpartition, Type(dtypes.int64, x._shape), x, tensor(kth), axis=axis, kind=kind)


def places_in(table: Tensor, values: Tensor, side: str) -> Tensor:
    """Where values would go in a sorted vector of their dtype."""
    if table.dtype.is_complex:
        return by_numpy(np.searchsorted, Type(dtypes.int64, values._shape), table, values, side=side)
    found = apply(ops.search_sorted, _keys(table), _keys(sizes.ravel(values)), side=side)
    return found if rank(values) == 1 else sizes.reshape(found, sizes.shape_of(values))


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Tensor:
    table, values = promote(tensor(a), tensor(v))
    np.searchsorted([], 0, side := static(side, "side"))  # For its errors.
    require(rank(table) == 1, ValueError, "the sorted array must be 1-dimensional")
    if sorter is not None:
        order = tensor(sorter)
        require(order.dtype.is_integer and rank(order) == 1, TypeError, "sorter must be a vector of integers")
        length, order = sizes.size_of(table, 0), cast(order, dtypes.int64)
        sizes.require_equal(sizes.size_of(order, 0), length, "sorter.size is {}, but must equal a.size, {}")
        require(reductions.all((order >= 0) & (order < length)), ValueError, "Sorter index out of range.")
        table = axes.pick(table, order)
    return places_in(table, values, side)


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Tensor:
    values, edges = promote(tensor(x), tensor(bins))
    require(not values.dtype.is_complex, TypeError, "x may not be complex")
    require(rank(edges) == 1, ValueError, "the bins must be 1-dimensional")
    rises = _rises(cast(edges, dtypes.float64))
    found = places_in(arrays.select(rises, edges, axes.reverse(edges)), values, "left" if right else "right")
    return arrays.select(rises, found, sizes.size_of(edges, 0) - found)


def _rises(edges: Tensor) -> Tensor:
    """Whether edges rise or fall, which the first two that differ decide. It is an error if they do both."""
    length, earlier, later = sizes.size_of(edges, 0), edges[:-1], edges[1:]
    positions = arrays.arange(sizes.size_of(later, 0))
    first_change = reductions.min(arrays.select(earlier != later, positions, length), initial=length)
    rises = reductions.all((positions != first_change) | (earlier < later))
    turns = reductions.any(arrays.select(rises, earlier > later, earlier < later))
    require(~turns, ValueError, "bins must be monotonically increasing or decreasing")
    return rises
