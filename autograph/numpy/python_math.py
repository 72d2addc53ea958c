"""The functions of `math` that scalar NumPy code calls in its loops, and that would otherwise be host calls.

They take and give Python numbers, and raise as `math` does.
"""

from __future__ import annotations

import math
from typing import Any

from autograph.numpy import elementary, floats, sizes, ufuncs
from autograph.numpy.elementwise import Function, calling
from autograph.numpy.errors import require
from autograph.numpy.operands import as_python, cast, constant, tensor
from autograph.numpy.registry import implements
from autograph.runtime import dtypes, ops
from autograph.tracing.tensor import Tensor

_FACTORIALS = [math.factorial(n) for n in range(21)]  # Those that fit in int64.


def _real(value: Any) -> Tensor:
    x = tensor(value)
    require(x._shape == () and not x.dtype.is_complex, TypeError, "must be real number")
    return cast(x, dtypes.float64)


def _in_range(result: Tensor, x: Tensor) -> Any:
    require(ufuncs.isfinite(result) | ~ufuncs.isfinite(x), OverflowError, "math range error")
    return as_python(result)


def _with_poles(original: Any, formula: Function, at_minus_infinity: bool) -> None:
    @implements(original)
    def function(value: Any, /) -> Any:
        x = _real(value)
        is_pole = (x <= 0) & (ufuncs.floor(x) == x) & ((x > -math.inf) | at_minus_infinity)
        require(~is_pole, ValueError, "math domain error")
        return _in_range(formula(x), x)


_with_poles(math.gamma, calling(ops.gamma), at_minus_infinity=True)
_with_poles(math.lgamma, calling(ops.lgamma), at_minus_infinity=False)


@implements(math.exp2)
def exp2(x: Any, /) -> Any:
    return _in_range(elementary.exp2(x := _real(x)), x)


@implements(math.cbrt)
def cbrt(x: Any, /) -> Any:
    return as_python(elementary.cbrt(_real(x)))


@implements(math.ldexp)
def ldexp(x: Any, i: Any, /) -> Any:
    return _in_range(floats.ldexp(x := _real(x), sizes.size_tensor(sizes.as_size(i))), x)


@implements(math.frexp)
def frexp(x: Any, /) -> tuple[Any, ...]:
    return tuple(map(as_python, floats.frexp(_real(x))))


@implements(math.modf)
def modf(x: Any, /) -> tuple[Any, ...]:
    return tuple(map(as_python, floats.modf(_real(x))))


@implements(math.nextafter)
def nextafter(x: Any, y: Any, /) -> Any:
    return as_python(floats.nextafter(_real(x), _real(y)))


@implements(math.factorial)
def factorial(n: Any, /) -> Any:
    n = sizes.as_size(n)
    require(n >= 0, ValueError, "factorial() not defined for negative values")
    require(n < len(_FACTORIALS), OverflowError, "the factorial of {} does not fit in int64; use math.gamma", n)
    return as_python(constant(_FACTORIALS, dtypes.int64)[n])
