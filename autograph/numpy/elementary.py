"""The ufuncs for exponentials, logarithms, roots and trigonometry."""

from __future__ import annotations

import math

import numpy as np

from autograph.numpy import ufuncs
from autograph.numpy.elementwise import Function, on_parts, primitive, ufunc
from autograph.numpy.operands import cast, constant
from autograph.runtime import dtypes, ops
from autograph.tracing.arrays import select
from autograph.tracing.dispatch import apply
from autograph.tracing.tensor import Tensor

exp = primitive(np.exp, ops.exp)
expm1 = primitive(np.expm1, ops.expm1)
log = primitive(np.log, ops.log)
log1p = primitive(np.log1p, ops.log1p)
log2 = primitive(np.log2, ops.log2, c=lambda z: on_parts(lambda part: part / math.log(2), log(z)))
log10 = primitive(np.log10, ops.log10, c=lambda z: on_parts(lambda part: part / math.log(10), log(z)))
sin = primitive(np.sin, ops.sin)
cos = primitive(np.cos, ops.cos)
tan = primitive(np.tan, ops.tan)
arcsin = primitive(np.arcsin, ops.asin)
arccos = primitive(np.arccos, ops.acos)
arctan = primitive(np.arctan, ops.atan)
arctan2 = primitive(np.arctan2, ops.atan2)
sinh = primitive(np.sinh, ops.sinh)
cosh = primitive(np.cosh, ops.cosh)
tanh = primitive(np.tanh, ops.tanh)
arcsinh = primitive(np.arcsinh, ops.asinh)
arccosh = primitive(np.arccosh, ops.acosh)
arctanh = primitive(np.arctanh, ops.atanh)
radians = ufunc(np.radians, np.deg2rad, widens=True)(lambda x: x * (math.pi / 180))
degrees = ufunc(np.degrees, np.rad2deg, widens=True)(lambda x: x * (180 / math.pi))


@ufunc(np.exp2)
def exp2(x: Tensor) -> Tensor:
    if x.dtype.is_complex:
        return exp(on_parts(lambda part: part * math.log(2), x))
    return apply(ops.power, constant(2, x.dtype), x)


@ufunc(np.cbrt, widens=True)
def cbrt(x: Tensor) -> Tensor:
    """A third is not a float, so a power is only a first guess. One step of Newton's method makes cubes exact."""
    is_ordinary = (x != 0) & ufuncs.isfinite(x)
    size = cast(abs(select(is_ordinary, x, 1)), dtypes.float64)
    root = size ** (1 / 3)
    root = cast(root - (root - size / (root * root)) / 3, x.dtype)
    return select(is_ordinary, select(x < 0, -root, root), x)


@ufunc(np.hypot, widens=True)
def hypot(x: Tensor, y: Tensor) -> Tensor:
    a, b = abs(cast(x, dtypes.float64)), abs(cast(y, dtypes.float64))
    if x.dtype is dtypes.float64:  # Scaling by a power of two is exact, and keeps the squares in range.
        larger, one = ufuncs.maximum(a, b), constant(1, a.dtype)
        is_huge, is_tiny = larger > 2.0**500, larger < 2.0**-500
        down, up = (select(is_huge, 2.0**-power, select(is_tiny, 2.0**power, one)) for power in (600, -600))
        length = ufuncs.sqrt(ufuncs.square(a * down) + ufuncs.square(b * down)) * up
    else:
        length = ufuncs.sqrt(a * a + b * b)
    return select((a == math.inf) | (b == math.inf), math.inf, length)


def _log_of_sum(original: np.ufunc, excess: Function) -> Function:
    def formula(x: Tensor, y: Tensor) -> Tensor:
        is_first = x >= y
        larger, smaller = select(is_first, x, y), select(is_first, y, x)
        # Equal infinities would give NaN.
        return larger + excess(select((x == y) & ufuncs.isinf(x), 0, smaller - larger))

    return ufunc(original, widens=True)(formula)


logaddexp = _log_of_sum(np.logaddexp, lambda gap: log1p(exp(gap)))
logaddexp2 = _log_of_sum(np.logaddexp2, lambda gap: log1p(exp2(gap)) * math.log2(math.e))
