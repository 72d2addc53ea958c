"""Distinct elements, and vectors as sets."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograph.numpy import axes, reductions, sizes, ufuncs
from autograph.numpy.errors import refuse
from autograph.numpy.host import by_numpy, host_call
from autograph.numpy.joining import concatenate
from autograph.numpy.operands import cast, promote, tensor
from autograph.numpy.registry import implements
from autograph.numpy.sizes import rank
from autograph.numpy.sorting import argsort, in_order, places_in
from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.graph import Type
from autograph.tracing import arrays
from autograph.tracing.dispatch import apply
from autograph.tracing.regions import either
from autograph.tracing.tensor import Tensor

_FEW = 8  # With up to this many candidates, comparing with each beats searching.
_SPARSEST_TABLE = 6  # The most entries in a table of integers, for each element of the operands.


def _starts_run(ordered: Tensor, equal_nan: bool) -> Tensor:
    """For each element of a sorted vector, whether it differs from the one before."""
    differs = ordered[1:] != ordered[:-1]
    if equal_nan and ordered.dtype.is_floating:
        differs &= ~ufuncs.isnan(ordered[:-1])
    return axes.join([arrays.broadcast_like(tensor(True), ordered[:1]), differs])


@implements(np.unique, gives_arrays=True)
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
    *,
    equal_nan: bool = True,
) -> Any:
    x, wanted = tensor(ar), (bool(return_index), bool(return_inverse), bool(return_counts))
    if axis is not None or x.dtype.is_complex:
        results = _unique_by_numpy(x, wanted, None if axis is None else sizes.as_axis(axis, rank(x)), equal_nan)
        return tuple(results) if any(wanted) else results[0]
    flat = sizes.ravel(x)
    # The inverse shows the order of NaNs that are not equal, which without `return_index` is an unstable sort's.
    is_stable = return_index or equal_nan or not x.dtype.is_floating
    order = argsort(flat, stable=is_stable) if return_index or return_inverse else None
    ordered = in_order(flat) if order is None else axes.pick(flat, order)
    starts = apply(ops.nonzero, is_start := _starts_run(ordered, equal_nan))
    results = [axes.pick(ordered, starts)]
    if order is not None and return_index:
        results.append(axes.pick(order, starts))
    if order is not None and return_inverse:
        runs = reductions.cumsum(is_start) - 1
        inverse = apply(ops.scatter, arrays.zeros_like(order), runs, order, axis=0, combine="set")
        results.append(sizes.reshape(inverse, sizes.shape_of(x)))
    if return_counts:
        bounds = axes.join([starts, arrays.shape(flat)])
        results.append(bounds[1:] - bounds[:-1])
    return tuple(results) if any(wanted) else results[0]


def _unique_by_numpy(x: Tensor, wanted: tuple[bool, ...], axis: int | None, equal_nan: bool) -> list[Tensor]:
    def function(array: np.ndarray) -> Any:
        return np.unique(array, *wanted, axis, equal_nan=equal_nan)  # type: ignore[call-overload]

    values = (None,) if axis is None else shapes.replace_axis(x._shape or (), axis, None)
    others = (None,), x._shape if axis is None else (None,), (None,)
    types = [Type(dtypes.int64, shape) for shape, is_wanted in zip(others, wanted) if is_wanted]
    return host_call("np.unique", function, [x], [Type(x.dtype, values), *types])


@implements(np.unique_values)
def unique_values(x: Any) -> Tensor:
    """In the order of NumPy's hash table."""
    x = tensor(x)
    return by_numpy(np.unique_values, Type(x.dtype, (None,)), x)


def _with_fields(original: Any, *wanted: bool) -> None:
    @implements(original, gives_arrays=True)
    def function(x: Any) -> Any:
        named = type(original(np.empty(0)))  # Its class is not public.
        return named(*unique(x, *wanted, equal_nan=False))


_with_fields(np.unique_all, True, True, True)
_with_fields(np.unique_inverse, False, True, False)
_with_fields(np.unique_counts, False, False, True)


def _as_set(value: Any, assume_unique: bool) -> Tensor:
    return sizes.ravel(tensor(value)) if assume_unique else unique(value)


@implements(np.union1d)
def union1d(ar1: Any, ar2: Any) -> Tensor:
    return unique(concatenate([ar1, ar2], axis=None))


@implements(np.intersect1d)
def intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False) -> Any:
    if not return_indices:
        ordered = in_order(concatenate([_as_set(ar1, assume_unique), _as_set(ar2, assume_unique)]))
        return ordered[:-1][ordered[1:] == ordered[:-1]]
    (first, origins), (second, others) = (
        (_as_set(each, True), None) if assume_unique else unique(each, return_index=True) for each in (ar1, ar2)
    )
    both = concatenate([first, second])
    ordered = axes.pick(both, order := argsort(both, stable=True))
    repeats = apply(ops.nonzero, ordered[1:] == ordered[:-1])
    left, right = axes.pick(order, repeats), axes.pick(order, repeats + 1) - sizes.size_of(first, 0)
    if origins is not None and others is not None:
        left, right = axes.pick(origins, left), axes.pick(others, right)
    return axes.pick(ordered, repeats), left, right


@implements(np.setxor1d)
def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Tensor:
    ordered = in_order(concatenate([_as_set(ar1, assume_unique), _as_set(ar2, assume_unique)]))
    bounds = axes.padded(_starts_run(ordered, equal_nan=False), 0, 1, filling=True)
    return ordered[bounds[1:] & bounds[:-1]]


@implements(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Tensor:
    x = _as_set(ar1, assume_unique)
    return x[isin(x, ar2, invert=True)]


@implements(np.isin, gives_arrays=True)
def isin(element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> Tensor:
    x, candidates = tensor(element), sizes.ravel(tensor(test_elements))
    count = sizes.size_of(candidates, 0)
    if isinstance(count, int) and count <= _FEW:
        found = reductions.any(ufuncs.equal(x[..., None], candidates), -1)
    else:
        are_integers = x.dtype.is_integer and candidates.dtype.is_integer
        x, candidates = promote(x, candidates)
        if are_integers and x.dtype.is_floating:
            refuse("np.isin of signed integers and uint64")
        found = (_by_table if are_integers and x.dtype is not dtypes.uint64 else _by_search)(x, candidates)
    return ~found if invert else found


def _by_search(x: Tensor, candidates: Tensor) -> Tensor:
    table, count = in_order(candidates), sizes.size_of(candidates, 0)
    places = places_in(table, x, "left")
    return (places < count) & (axes.pick(axes.padded(table, 0, 1), places) == x)


def _by_table(x: Tensor, candidates: Tensor) -> Tensor:
    """Integers that lie close together are looked up in a table, whose last entry stands for all that lie outside."""
    x, candidates = cast(x, dtypes.int64), cast(candidates, dtypes.int64)
    least, most = (arrays.reduce(op, candidates) for op in (ops.reduce_min, ops.reduce_max))
    reach = most - least  # It may wrap round, and is then negative.
    room = _SPARSEST_TABLE * (sizes.count_of(x) + sizes.count_of(candidates))

    def look_up() -> Tensor:
        empty, marks = arrays.zeros([reach + 2], dtypes.bool), arrays.broadcast_like(tensor(True), candidates)
        table = apply(ops.scatter, empty, marks, candidates - least, axis=0, combine="set")
        return axes.pick(table, arrays.select((x >= least) & (x <= most), x - least, reach + 1))

    return either((least <= most) & (reach >= 0) & (reach < room), look_up, lambda: _by_search(x, candidates))
