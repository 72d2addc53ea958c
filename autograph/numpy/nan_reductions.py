"""The reductions and running totals that leave out NaN."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autograph.numpy import reductions, ufuncs
from autograph.numpy.elementwise import Function
from autograph.numpy.errors import refuse, require
from autograph.numpy.operands import tensor
from autograph.numpy.promotion import as_dtype
from autograph.numpy.registry import implements
from autograph.runtime import dtypes
from autograph.tracing.arrays import select
from autograph.tracing.tensor import Tensor


def _filled(a: Any, filling: float) -> Tensor:
    x = tensor(a)
    return select(ufuncs.isnan(x), filling, x) if x.dtype in dtypes.INEXACT else x


def _total(original: Any, plain: Function, neutral: int) -> Function:
    @implements(original)
    def function(
        a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> Tensor:
        return plain(_filled(a, neutral), axis, dtype, keepdims=keepdims, initial=initial, where=where)

    return function


nansum = _total(np.nansum, reductions.sum, 0)
nanprod = _total(np.nanprod, reductions.prod, 1)


@implements(np.nancumsum)
def nancumsum(a: Any, axis: Any = None, dtype: Any = None) -> Tensor:
    return reductions.cumsum(_filled(a, 0), axis, dtype)


@implements(np.nancumprod)
def nancumprod(a: Any, axis: Any = None, dtype: Any = None) -> Tensor:
    return reductions.cumprod(_filled(a, 1), axis, dtype)


def _extreme(original: Any, plain: Function, combine: Function, neutral: float) -> Function:
    @implements(original)
    def function(a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True) -> Tensor:
        x = tensor(a)
        if x.dtype not in dtypes.INEXACT:
            return plain(x, axis, keepdims=keepdims, initial=initial, where=where)
        if x.dtype.is_complex:
            refuse(f"np.{original.__name__} of complex numbers")
        best = plain(
            _filled(x, neutral), axis, keepdims=keepdims, initial=None if initial is None else neutral, where=where
        )
        best = select(reductions.all(ufuncs.isnan(x), axis, keepdims=keepdims, where=where), math.nan, best)
        return best if initial is None else combine(best, tensor(initial, x.dtype))

    return function


nanmax = _extreme(np.nanmax, reductions.max, ufuncs.fmax, -math.inf)
nanmin = _extreme(np.nanmin, reductions.min, ufuncs.fmin, math.inf)


def _argument(original: Any, plain: Function, neutral: float) -> Function:
    @implements(original)
    def function(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
        x = tensor(a)
        if x.dtype in dtypes.INEXACT:
            require(~reductions.any(reductions.all(ufuncs.isnan(x), axis)), ValueError, "All-NaN slice encountered")
        return plain(_filled(x, neutral), axis, keepdims=keepdims)

    return function


nanargmax = _argument(np.nanargmax, reductions.argmax, -math.inf)
nanargmin = _argument(np.nanargmin, reductions.argmin, math.inf)


def _present(x: Tensor, dtype: Any, where: Any) -> Any:
    """A reduction's `where`, without the NaNs."""
    if x.dtype not in dtypes.INEXACT:
        return where
    if dtype is not None and as_dtype(dtype) not in dtypes.INEXACT:
        raise TypeError("If a is inexact, then dtype must be inexact")
    return reductions.masked(~ufuncs.isnan(x), where, False)


@implements(np.nanmean)
def nanmean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True) -> Tensor:
    x = tensor(a)
    axis = reductions.reduced_axes(x, axis) if x.dtype in dtypes.INEXACT else axis
    return reductions.mean(x, axis, dtype, keepdims=keepdims, where=_present(x, dtype, where))


def _variance(x: Tensor, axis: Any, dtype: Any, ddof: Any, keepdims: bool, where: Any, centre: Any) -> Tensor:
    if x.dtype not in dtypes.INEXACT:
        return reductions.variance(x, axis, dtype, ddof, keepdims, where, centre)[0]
    if dtype is not None or centre is not None:  # NumPy then rounds the deviations to the array's own dtype.
        refuse("np.nanvar with a dtype or a mean")
    axes, present = reductions.reduced_axes(x, axis), _present(x, dtype, where)
    result, freedom = reductions.variance(x, axes, None, ddof, keepdims, present, None)
    return select(freedom > 0, result, math.nan)


nanvar = reductions.spread(np.nanvar, _variance)
nanstd = reductions.spread(np.nanstd, lambda *arguments: ufuncs.sqrt(_variance(*arguments)))
