"""Counting how many elements fall in each bin."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from autograph.numpy import axes, creation, reductions, sizes, ufuncs
from autograph.numpy.conversion import astype
from autograph.numpy.errors import refuse, require
from autograph.numpy.operands import cast, operand, promote, result_type, tensor
from autograph.numpy.picking import as_positions
from autograph.numpy.promotion import rules
from autograph.numpy.registry import implements
from autograph.numpy.sizes import Size, rank
from autograph.numpy.sorting import places_in
from autograph.runtime import dtypes, ops
from autograph.tracing import arrays
from autograph.tracing.dispatch import apply
from autograph.tracing.tensor import Tensor


def _tallies(bins: Tensor, weights: Tensor | None, count: Size) -> Tensor:
    amounts = arrays.broadcast_like(tensor(1), bins) if weights is None else weights
    return apply(ops.scatter, arrays.zeros([count], amounts.dtype), amounts, bins, axis=0, combine="add")


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Tensor:
    bins, least = as_positions(x), sizes.as_size(minlength)
    require(rank(bins) == 1, ValueError, "bincount needs a 1-dimensional array")
    require(least >= 0, ValueError, "'minlength' must not be negative")
    lowest, highest = (arrays.reduce(op, bins) for op in (ops.reduce_min, ops.reduce_max))  # In one pass.
    require(lowest >= 0, ValueError, "'list' argument must have no negative elements")
    if weights is not None and bins._shape != (0,):
        weights = astype(weights, dtypes.float64, casting="safe")
        sizes.require_same_shape(bins, weights, "The weights and list don't have the same length.")
    else:
        weights = None
    return _tallies(bins, weights, sizes.greatest(highest, least - 1) + 1)


def _outer_edges(x: Tensor, bounds: Any) -> tuple[Tensor, Tensor]:
    """The first and the last edge of even bins, in the dtype in which NumPy spaces those between."""
    if bounds is None:
        dtype, is_empty = rules().inexact(x.dtype), sizes.size_of(x, 0) == 0
        least, most = (cast(arrays.reduce(op, x), dtype) for op in (ops.reduce_min, ops.reduce_max))
        first, last = arrays.select(is_empty, 0.0, least), arrays.select(is_empty, 1.0, most)
    else:
        low, high = map(operand, bounds)
        first, last = (tensor(each, result_type(low, high, 0.0)) for each in (low, high))
        require(~(first > last), ValueError, "max must be larger than min in range parameter.")
    is_finite = ufuncs.isfinite(first) & ufuncs.isfinite(last)
    require(is_finite, ValueError, "the range of [{}, {}] is not finite", first, last)
    margin = 0.5 * cast(first == last, first.dtype)
    return first - margin, last + margin


def _samples(a: Any, weights: Any) -> tuple[Tensor, Tensor | None]:
    x, weights = tensor(a), None if weights is None else tensor(weights)
    if x.dtype.is_complex or (weights is not None and weights.dtype.is_bool):
        refuse("A histogram of complex numbers, or with weights that are bools,")
    if weights is not None:
        sizes.require_same_shape(x, weights, "weights should have the same shape as a.")
    return sizes.ravel(cast(x, dtypes.uint8) if x.dtype.is_bool else x), None if weights is None else sizes.ravel(
        weights
    )


def _is_count(bins: Any) -> bool:
    if isinstance(bins, str):
        refuse("A histogram that chooses its number of bins")
    return rank(tensor(bins)) == 0


def _bin_count(bins: Any) -> Size:
    require((count := sizes.as_size(bins)) >= 1, ValueError, "`bins` must be positive, when an integer")
    return count


def _given_edges(bins: Any) -> Tensor:
    require(rank(edges := tensor(bins)) == 1, ValueError, "`bins` must be 1d, when an array")
    falls = reductions.any(ufuncs.greater(edges[:-1], edges[1:]))
    require(~falls, ValueError, "`bins` must increase monotonically, when an array")
    return edges


@implements(np.histogram_bin_edges)
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Tensor:
    x, _ = _samples(a, weights)
    if not _is_count(bins):
        return _given_edges(bins)
    dtype = rules().inexact(result_type(x, *(() if range is None else range)))
    edges = cast(creation.linspace(*_outer_edges(x, range), _bin_count(bins) + 1), dtype)
    require(reductions.all(edges[:-1] < edges[1:]), ValueError, "Too many bins for data range.")
    return edges


def _even_bins(x: Tensor, edges: Tensor) -> Tensor:
    """Scaling finds each bin but for rounding, which a look at its edges then corrects."""
    count, x = sizes.size_of(edges, 0) - 1, cast(x, edges.dtype)
    wide, first, last = (cast(each, dtypes.float64) for each in (x, edges[0], edges[-1]))
    scaled = arrays.cast((wide - first) / (last - first) * axes.number(count), dtypes.int64)
    guess = sizes.greatest(sizes.least(scaled, count - 1), 0)
    is_below, is_above = x < axes.pick(edges, guess), (x >= axes.pick(edges, guess + 1)) & (guess < count - 1)
    found = guess - cast(is_below, dtypes.int64) + cast(is_above, dtypes.int64)
    return arrays.select((x >= edges[0]) & (x <= edges[-1]), found, count)


def _any_bins(x: Tensor, edges: Tensor) -> Tensor:
    """The bin of each element, or for one that has none, the number of bins. The last bin holds both its edges."""
    x, edges = promote(x, edges)
    found = places_in(edges[:-1], x, "right") - 1
    is_inside = (found >= 0) & reductions.all(ufuncs.less_equal(x[:, None], edges[-1:]), 1)
    return arrays.select(is_inside, found, sizes.size_of(edges[:-1], 0))


@implements(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Tensor, Tensor]:
    (x, weights), edges = _samples(a, weights), histogram_bin_edges(a, bins, range)
    found = (_even_bins if _is_count(bins) else _any_bins)(x, edges)
    amounts = weights if weights is None or weights.dtype.is_integer else promote(weights, tensor(0.0))[0]
    counts = _tallies(found, amounts, sizes.size_of(edges[:-1], 0) + 1)[:-1]
    counts = counts if weights is None else cast(counts, weights.dtype)
    if density:
        widths = cast(ufuncs.subtract(edges[1:], edges[:-1]), dtypes.float64)
        counts = ufuncs.divide(ufuncs.divide(counts, widths), reductions.sum(counts))
    return counts, edges


def _joint_histogram(
    columns: list[Tensor], bins: Any, bounds: Any, density: Any, weights: Any
) -> tuple[Tensor, list[Tensor]]:
    require(len(bins) == len(columns), ValueError, "The dimension of bins must be equal to that of the sample.")
    bounds = [None] * len(columns) if bounds is None else list(bounds)
    require(len(bounds) == len(columns), ValueError, "range argument must have one entry per dimension")
    edges = [
        creation.linspace(*_outer_edges(x, limits), _bin_count(each) + 1) if _is_count(each) else _given_edges(each)
        for x, each, limits in zip([_samples(x, None)[0] for x in columns], bins, bounds)
    ]
    shape, flat = [sizes.size_of(each, 0) for each in edges], sizes.size_tensor(0)  # With a bin for what lies outside.
    for x, own, size in zip(columns, edges, shape):
        flat = flat * size + _any_bins(x, own)
    if weights is not None:
        weights = astype(weights, dtypes.float64, casting="safe")
        sizes.require_same_shape(flat, weights, "The weights and list don't have the same length.")
    counts = sizes.reshape(cast(_tallies(flat, weights, sizes.product(shape)), dtypes.float64), shape)
    counts = counts[(slice(-1),) * len(shape)]
    if density:
        widths = [axes.on_axis(ufuncs.subtract(x[1:], x[:-1]), axis, len(edges)) for axis, x in enumerate(edges)]
        counts = functools.reduce(ufuncs.divide, [*widths, reductions.sum(counts)], counts)
    return counts, edges


def _for_each_axis(bins: Any, count: int) -> list[Any]:
    return list(bins) if isinstance(bins, (list, tuple)) or not _is_count(bins) else [bins] * count


@implements(np.histogramdd)
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Tensor, list[Tensor]]:
    x = tensor(sample)
    is_by_rows = rank(x) == 2 and not isinstance(sample, (list, tuple))
    columns = list(arrays.transpose(x) if is_by_rows else sizes.with_rank(x, 2))
    return _joint_histogram(columns, _for_each_axis(bins, len(columns)), range, density, weights)


@implements(np.histogram2d)
def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Tensor, ...]:
    columns = promote(tensor(x), tensor(y))
    require(rank(columns[0]) == 1, ValueError, "x and y must be 1-dimensional")
    sizes.require_same_shape(columns[0], columns[1], "x and y must have the same length.")
    each = _for_each_axis(bins, 2)
    counts, edges = _joint_histogram(columns, each if len(each) <= 2 else [bins] * 2, range, density, weights)
    return counts, *edges
