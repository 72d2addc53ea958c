"""Medians, quantiles, weighted means and covariances."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autograph.numpy import axes, products, reductions, selection, sizes, ufuncs
from autograph.numpy.elementwise import on_parts
from autograph.numpy.errors import refuse, require
from autograph.numpy.grids import diag
from autograph.numpy.host import by_numpy, host_call
from autograph.numpy.operands import cast, inexact, is_weak, result_type, tensor
from autograph.numpy.promotion import as_dtype, rules
from autograph.numpy.registry import implements
from autograph.numpy.sizes import Size, rank
from autograph.numpy.sorting import in_order
from autograph.runtime import dtypes, ops
from autograph.runtime.dtypes import DType
from autograph.runtime.graph import Type
from autograph.tracing import arrays
from autograph.tracing.dispatch import apply
from autograph.tracing.regions import either
from autograph.tracing.tensor import Tensor


class _Ranking:
    """Sorted rows, and how many elements of each count. A row that is empty, or spoilt by a NaN, gives NaN."""

    def __init__(self, x: Tensor, along: tuple[int, ...], skips_nan: bool) -> None:
        rows = in_order(axes.as_rows(x, along))
        length = sizes.size_of(rows, -1)
        self.count: Size = length
        self._rows = rows
        self._has_rows = skips_nan and x.dtype.is_floating and rank(rows) > 1
        self._is_spoilt: Any = length == 0
        if x.dtype.is_floating and skips_nan:
            self.count = reductions.sum(~ufuncs.isnan(rows), -1, keepdims=self._has_rows)
        elif x.dtype.is_floating:
            self._is_spoilt = ~reductions.any(~ufuncs.isnan(rows[..., -1:]), -1, keepdims=True)

    def at(self, positions: Tensor) -> Tensor:
        """From each row, the elements at a vector of positions. Each row may have its own, if it has its own count."""
        positions = sizes.greatest(sizes.least(positions, self.count - 1), 0)
        pick = axes.pick_in_rows if self._has_rows else axes.pick
        shape = axes.resized(self._rows, sizes.size_of(positions, -1))
        is_filled = sizes.size_of(self._rows, -1) > 0
        return either(is_filled, lambda: pick(self._rows, positions), lambda: arrays.zeros(shape, self._rows.dtype))

    def finished(self, result: Tensor) -> Tensor:
        if self._is_spoilt is False or not result.dtype.is_floating:
            return result
        return arrays.select(self._is_spoilt, math.nan, result)


def _median(original: Any, skips_nan: bool) -> None:
    @implements(original)
    def function(a: Any, axis: Any = None, *, overwrite_input: bool = False, keepdims: bool = False) -> Tensor:
        x = tensor(a)
        along, dtype = sizes.as_axes(axis, rank(x)), rules().inexact(x.dtype)
        if x.dtype.is_complex:
            kind = Type(dtype, tuple(size for each, size in enumerate(x._shape or ()) if each not in along))
            return reductions.with_axes(by_numpy(original, kind, x, axis=along), along, keepdims)
        ranking = _Ranking(x, along, skips_nan)
        count = ranking.count
        middle = cast(ranking.at((count - tensor([1, 0])) // 2), ops.accumulator_dtype(dtype))
        low, high = middle[..., :1], middle[..., 1:]
        result = ranking.finished(cast(arrays.select(count % 2 == 1, low, (low + high) / 2), dtype))
        return reductions.with_axes(result[..., 0], along, keepdims)


_median(np.median, skips_nan=False)
_median(np.nanmedian, skips_nan=True)

_ROUNDINGS = {"lower": ops.floor, "higher": ops.ceil, "nearest": ops.rint}


def _quantile(original: Any, whole: int, skips_nan: bool) -> None:
    @implements(original)
    def function(
        a: Any,
        q: Any,
        axis: Any = None,
        *,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Tensor:
        x, given = tensor(a), tensor(q)
        require(not x.dtype.is_complex, TypeError, "a must be an array of real numbers")
        along = sizes.as_axes(axis, rank(x))
        if skips_nan and rank(given) > 1 and axis is not None:  # NumPy then puts the axes in an order of its own.
            refuse(f"np.{original.__name__} of a matrix of quantiles")
        # The dtype depends on the method, the kind of `q` and NumPy's version, but not on any value.
        sample = np.zeros((1,) * rank(given), given.dtype.dtype)
        dtype = as_dtype(
            original(np.zeros(1, x.dtype.dtype), sample.item() if is_weak(q) else sample, method=method).dtype
        )
        shares = given if whole == 1 else ufuncs.divide(given, whole)
        is_valid = reductions.all(ufuncs.greater_equal(shares, 0) & ufuncs.less_equal(shares, 1))
        require(is_valid, ValueError, f"{original.__name__}s must be in the range [0, {whole}]")
        if method in ("linear", "midpoint", *_ROUNDINGS):
            ranking = _Ranking(x, along, skips_nan)
            if not (skips_nan and dtype.is_floating):
                require(sizes.count_of(x, along) > 0, IndexError, "an empty array has no quantiles")
            result = ranking.finished(_interpolated(ranking, sizes.ravel(shares), method, dtype))
        else:
            rows = axes.as_rows(x, along)
            kind = Type(dtype, (*sizes.ravel(given)._shape, *rows._shape[:-1]))  # type: ignore[index, misc]

            def compute(rows: np.ndarray, q: np.ndarray) -> Any:
                return original(rows, q, -1, method=method).astype(dtype.dtype)

            (found,) = host_call(f"np.{original.__name__}", compute, [rows, sizes.ravel(given)], [kind])
            result = sizes.move_axis(found, 0, -1)
        result = sizes.move_axis(reductions.with_axes(result, along, keepdims), -1, 0)
        return sizes.reshape(result, sizes.shape_of(given) + sizes.shape_of(result)[1:])


def _interpolated(ranking: _Ranking, shares: Tensor, method: str, dtype: DType) -> Tensor:
    shares = inexact(shares)
    exact = axes.number(ranking.count - 1, shares.dtype) * shares
    if method in _ROUNDINGS or not dtype.is_floating:
        return cast(ranking.at(cast(apply(_ROUNDINGS.get(method, ops.floor), exact), dtypes.int64)), dtype)
    below = apply(ops.floor, exact)
    weight = cast(exact - below if method == "linear" else 0.5 * cast(exact != below, exact.dtype), dtype)
    low, high = (ranking.at(cast(below, dtypes.int64) + step) for step in (0, 1))
    gap, low, high = (cast(each, dtype) for each in (ufuncs.subtract(high, low), low, high))
    return arrays.select(weight >= 0.5, high - gap * (1 - weight), low + gap * weight)


_quantile(np.quantile, 1, skips_nan=False)
_quantile(np.nanquantile, 1, skips_nan=True)
_quantile(np.percentile, 100, skips_nan=False)
_quantile(np.nanpercentile, 100, skips_nan=True)


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False) -> Any:
    x = tensor(a)
    along = sizes.as_axes(axis, rank(x))
    if weights is None:
        mean = reductions.mean(x, along, keepdims=keepdims)
        require(sizes.count_of(mean) > 0, ZeroDivisionError, "division by zero")
        total = axes.number(sizes.count_of(x, along), mean.dtype)
    else:
        weights = _fitted_weights(tensor(weights), x, None if axis is None else along)
        dtype = result_type(inexact(x), weights)
        total = reductions.sum(weights, along, dtype, keepdims=keepdims)
        require(reductions.all(total != 0), ZeroDivisionError, "Weights sum to zero, can't be normalized")
        mean = reductions.sum(cast(x, dtype) * cast(weights, dtype), along, keepdims=keepdims) / total
    return (mean, sizes.broadcast_to(total, sizes.shape_of(mean))) if returned else mean


def _fitted_weights(weights: Tensor, x: Tensor, along: tuple[int, ...] | None) -> Tensor:
    """Weights have the array's shape, or that of the axes to be averaged."""
    is_turned = along is not None and len(along) == rank(x) and list(along) != sorted(along)
    if is_turned and rank(weights) == rank(x):  # Their sizes would decide which of the two they have.
        refuse("An average with weights for all the axes, when those are given in another order,")
    if along is None or rank(weights) == rank(x):
        sizes.require_same_shape(
            x, weights, "the shapes of a and weights differ", TypeError if along is None else ValueError
        )
        return weights
    message = "Shape of weights must be consistent with shape of a along specified axis"
    require(rank(weights) == len(along), ValueError, message)
    for size, axis in zip(sizes.shape_of(weights), along):
        sizes.require_equal(size, sizes.size_of(x, axis), message + ": {} is not {}")
    return sizes.transpose(weights, np.argsort(along).tolist())[
        tuple(slice(None) if axis in along else None for axis in range(rank(x)))
    ]


def _variables(x: Tensor, rowvar: bool, is_second: bool) -> Tensor:
    """A matrix with a row for each variable."""
    require(rank(x) <= 2, ValueError, "an array of observations has more than 2 dimensions")
    if rowvar or rank(x) < 2:
        return sizes.with_rank(x, 2)
    if is_second and not isinstance(sizes.size_of(x, 0), int):
        refuse("np.cov of a second matrix with an unknown number of rows, and rowvar=False,")
    return x if is_second and sizes.size_of(x, 0) == 1 else arrays.transpose(x)


def _observation_weights(given: Any, name: str, count: Size) -> Tensor:
    weights = tensor(given, dtypes.float64)
    if name == "fweights":
        require(reductions.all(weights == ufuncs.rint(weights)), TypeError, "fweights must be integer")
    require(rank(weights) == 1, RuntimeError, f"cannot handle multidimensional {name}")
    sizes.require_equal(count, sizes.size_of(weights, 0), f"there are {{}} samples, but {{}} {name}", RuntimeError)
    require(~reductions.any(weights < 0), ValueError, f"{name} cannot be negative")
    return weights


def _covariances(
    m: Any, y: Any, rowvar: bool, ddof: Size, dtype: Any, fweights: Any = None, aweights: Any = None
) -> Tensor:
    given = [tensor(each) for each in ([m] if y is None else [m, y])]
    dtype = result_type(*given, tensor(0.0)) if dtype is None else as_dtype(dtype)
    if dtype not in dtypes.INEXACT:
        refuse(f"A covariance of dtype {dtype.name}")
    x = axes.join([_variables(cast(each, dtype), rowvar, at > 0) for at, each in enumerate(given)], 0)
    count = sizes.size_of(x, 1)
    counts = None if fweights is None else _observation_weights(fweights, "fweights", count)
    trust = None if aweights is None else _observation_weights(aweights, "aweights", count)
    weights = trust if counts is None else counts if trust is None else counts * trust
    if weights is None:
        x = weighted = x - reductions.mean(x, 1, keepdims=True)
        freedom = axes.number(count - ddof)
    else:
        x = cast(ufuncs.subtract(x, average(x, 1, weights, keepdims=True)), dtype)
        weighted, total = ufuncs.multiply(x, weights), reductions.sum(weights)
        freedom = total - axes.number(ddof) * (1 if trust is None else reductions.sum(weights * trust) / total)
    sums = products.matmul(x, arrays.transpose(ufuncs.conjugate(weighted)))
    return cast(ufuncs.multiply(sums, 1 / ufuncs.maximum(freedom, 0.0)), sums.dtype)


def _squeezed(matrix: Tensor) -> Tensor:
    """NumPy gives one variable's result with no axes. So the rank depends on their number, which must be known."""
    count = sizes.size_of(matrix, 0)
    if isinstance(count, int):
        return matrix[0, 0] if count == 1 else matrix
    refuse("A covariance of an unknown number of variables")


@implements(np.cov, gives_arrays=True)
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Tensor:
    ddof = int(not bias) if ddof is None else sizes.as_size(tensor(ddof, dtypes.int64))
    return _squeezed(_covariances(m, y, rowvar, ddof, dtype, fweights, aweights))


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Tensor:
    matrix = _squeezed(_covariances(x, y, rowvar, 1, dtype))
    if rank(matrix) == 0:
        return matrix / matrix
    spreads = ufuncs.sqrt(cast(diag(matrix), matrix.dtype.real_dtype))
    return on_parts(lambda part: selection.clip(part / spreads[:, None] / spreads, -1, 1), matrix)
