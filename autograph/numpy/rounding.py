"""Rounding to decimals, and comparing within a tolerance."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograph.numpy import reductions, sizes, ufuncs
from autograph.numpy.elementwise import on_parts
from autograph.numpy.errors import require
from autograph.numpy.operands import as_python, cast, constant, is_weak, kind_of, operand, result_type, tensor
from autograph.numpy.registry import implements
from autograph.runtime import dtypes
from autograph.tracing.arrays import select
from autograph.tracing.tensor import Tensor


@implements(np.round, np.around)
def round(a: Any, decimals: Any = 0) -> Tensor:
    """Scale, round and scale back, in the array's own precision. That is not Python's `round`, but it is NumPy's."""
    x, decimals = tensor(a), sizes.as_size(decimals)
    if x.dtype.is_bool:
        require(decimals == 0, TypeError, "bools cannot be rounded to decimals")
        return ufuncs.rint(x)
    if not x.dtype.is_integer:
        return on_parts(lambda part: _rounded(part, decimals), x)
    if not isinstance(decimals, Tensor) and decimals >= 0:
        return x
    return select(decimals >= 0, x, cast(_rounded(cast(x, dtypes.float64), decimals), x.dtype))


def _rounded(x: Tensor, decimals: sizes.Size) -> Tensor:
    if not isinstance(decimals, Tensor) and decimals == 0:
        return ufuncs.rint(x)
    scale = cast(ufuncs.power(constant(10, dtypes.float64), abs(decimals)), x.dtype)
    if isinstance(decimals, Tensor):
        return select(decimals >= 0, ufuncs.rint(x * scale) / scale, ufuncs.rint(x / scale) * scale)
    return ufuncs.rint(x * scale) / scale if decimals > 0 else ufuncs.rint(x / scale) * scale


@implements(np.fix)
def fix(x: Any) -> Tensor:
    return ufuncs.trunc(x)


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Tensor:
    x, y = operand(a), operand(b)
    if not is_weak(y):
        y = cast(y, result_type(y, 1.0))
    elif kind_of(y) is not complex:
        y = y * 1.0
    # Among themselves, Python numbers stay weak.
    relative = rtol * abs(y) if is_weak(rtol) and is_weak(y) else ufuncs.multiply(rtol, abs(y))
    tolerance = atol + relative if is_weak(atol) and is_weak(relative) else ufuncs.add(atol, relative)
    is_near = ufuncs.less_equal(abs(ufuncs.subtract(x, y)), tolerance) & ufuncs.isfinite(y) | ufuncs.equal(x, y)
    return is_near | (ufuncs.isnan(x) & ufuncs.isnan(y)) if equal_nan else is_near


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return as_python(reductions.all(isclose(a, b, rtol, atol, equal_nan)))
