"""Ufuncs that are not NumPy's own. Any is a typed host call, and some of SciPy's are compiled for real operands."""

from __future__ import annotations

import functools
import math
import sys
from typing import Any

import numpy as np

from autograph.numpy import elementary, ufuncs
from autograph.numpy.elementwise import Function, calling, resolve
from autograph.numpy.host import host_call
from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.graph import Type
from autograph.tracing import special
from autograph.tracing.arrays import select
from autograph.tracing.dispatch import apply
from autograph.tracing.tensor import Tensor


def _times_logarithm(logarithm: Function) -> Function:
    def formula(x: Tensor, y: Tensor) -> Tensor:
        is_zero = (x == 0) & (y == y) & ~ufuncs.isfinite(logarithm(y))
        return x * logarithm(select(is_zero, 1, y))  # Replacing the operand keeps NaN out of the gradient too.

    return formula


def _logit(x: Tensor) -> Tensor:
    """Near a half, the quotient is near 1, and its logarithm would lose digits."""
    is_central = (x > 0.3) & (x < 0.65)
    centred = select(is_central, 2 * (x - 0.5), 0)
    return select(is_central, elementary.log1p(centred) - elementary.log1p(-centred), elementary.log(x / (1 - x)))


def _entropy(x: Tensor) -> Tensor:
    return select(x < 0, -math.inf, select(x == 0, 0, -x * elementary.log(select(x <= 0, 1, x))))


_SPECIAL: dict[str, Function] = {
    "erf": calling(ops.erf),
    "erfc": calling(ops.erfc),
    "erfinv": special.inverse_erf,
    "gammaln": lambda x: select(ufuncs.isinf(x), x, apply(ops.lgamma, x)),
    "expit": calling(ops.sigmoid),
    "log_expit": lambda x: -elementary.logaddexp(0, -x),
    "logit": _logit,
    "ndtr": lambda x: 0.5 * apply(ops.erfc, x * -math.sqrt(0.5)),
    "entr": _entropy,
    "xlogy": _times_logarithm(elementary.log),
    "xlog1py": _times_logarithm(elementary.log1p),
    **{name: getattr(elementary, name) for name in ("expm1", "log1p", "exp2", "cbrt")},
}


def foreign_ufunc(ufunc: np.ufunc) -> Function:
    """Our function for an elementwise ufunc that the table lacks."""
    name = ufunc.__name__
    formula = _SPECIAL.get(name) if getattr(sys.modules.get("scipy.special"), name, None) is ufunc else None

    def function(*operands: Any, dtype: Any = None, casting: str = "same_kind") -> Any:
        tensors, results = resolve(ufunc, operands, dtype, casting)
        if formula and results[0] in dtypes.FLOATS:
            return formula(*tensors)
        shape = shapes.broadcast(*[x._shape for x in tensors])
        call = ufunc if dtype is None else functools.partial(ufunc, dtype=results[0].dtype)
        found = host_call(name, call, tensors, [Type(each, shape) for each in results])
        return found[0] if ufunc.nout == 1 else tuple(found)

    return function
