"""The built-ins and the functions of `math` and `cmath` that turn a scalar into a Python number."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autograph.operators import complex_math
from autograph.runtime import dtypes, ops, shapes
from autograph.tracing import arithmetic, arrays
from autograph.tracing.context import state
from autograph.tracing.dispatch import apply, from_array
from autograph.tracing.staging.failures import check
from autograph.tracing.staging.path_conditions import negation
from autograph.tracing.tensor import Tensor, TensorLike
from autograph.tracing.unwinding.sites import is_handled
from autograph.tracing.weak import WIDEST, WeakScalar, is_number, weak


def number(value: Any) -> Any:
    """A real tensor of one element as a Python number of its own kind. Anything else is left as it is."""
    if isinstance(value, TensorLike) and value.dtype.is_complex:
        raise TypeError("must be real number, not complex")
    return _any_number(value)


def _any_number(value: Any) -> Any:
    if not isinstance(value, TensorLike) or isinstance(value, WeakScalar):
        return value
    tensor = value._as_tensor()
    if shapes.size(tensor._shape) not in (1, None) or tensor.dtype is dtypes.string:
        raise TypeError(f"only a tensor of one number is a Python number, not {tensor.dtype.name} {tensor.shape}")
    if tensor.dtype in dtypes.INEXACT and not (state.numpy or state.differentiates):
        tensor = apply(ops.stop_gradient, tensor)  # No tape follows a Python number.
    return weak(tensor if tensor._shape == () else arrays.reshape(tensor, []))


def _real(value: Any) -> Tensor:
    return arrays.cast(number(value), dtypes.float64)


def _whole(value: Any, rounding: ops.Primitive | None = None) -> Any:
    """A number as an int, rounded towards zero unless another way is given."""
    value = number(value)
    if not value.dtype.is_floating:
        return +value
    check(value == value, ValueError("cannot convert float NaN to integer"))
    if is_handled(OverflowError):  # Otherwise the next check will do.
        check(abs(value) != math.inf, OverflowError("cannot convert float infinity to integer"))
    check(abs(value) < 2.0**WIDEST, OverflowError("cannot convert so large a float to an integer of 64 bits"))
    return weak(arrays.cast(apply(rounding, _real(value)) if rounding else _real(value), dtypes.int64))


def round_(value: Any, ndigits: Any = None) -> Any:
    """`round`. A tensor gives a tensor, as it does eagerly."""
    if not isinstance(value, WeakScalar):
        return round(value, ndigits)
    return _whole(value, ops.rint) if ndigits is None else weak(round(number(value), ndigits))


def _function(op: ops.Primitive, outside: Callable[[Any], Any] | None = None, overflows: bool = False) -> Any:
    def function(value: Any) -> Any:
        x = weak(_real(value))
        if outside:
            check(negation(outside(x)), ValueError("math domain error"))
        result = weak(apply(op, _real(x)))
        if overflows:
            check((abs(result) != math.inf) | (abs(x) == math.inf), OverflowError("math range error"))
        return result

    return function


def _is_infinite(value: Any) -> Any:
    return abs(weak(_real(value))) == math.inf


_natural_log = _function(ops.log, lambda x: x <= 0)


def _log(value: Any, base: Any = None) -> Any:
    logs = [
        _natural_log(each) if isinstance(each, TensorLike) else math.log(each)
        for each in (value, base)
        if each is not None
    ]
    return logs[0] if base is None else logs[0] / logs[1]


def _isqrt(value: Any) -> Any:
    """The root of the nearest float is the answer, or one too many."""
    value = number(value)
    if value.dtype.is_floating:
        raise TypeError("'float' object cannot be interpreted as an integer")
    check(value >= 0, ValueError("isqrt() argument must be nonnegative"))
    root = arrays.cast(apply(ops.sqrt, _real(value)), dtypes.uint64)
    root -= arrays.cast(root * root > value._as_dtype(dtypes.uint64), dtypes.uint64)
    return weak(arrays.cast(root, dtypes.int64), 32)


def _fmod(x: Any, y: Any) -> Any:
    x, y = _real(x), _real(y)
    result = apply(ops.truncate_mod, x, y)
    check(weak((result == result) | (x != x) | (y != y)), ValueError("math domain error"))
    return weak(result)


def _copysign(x: Any, y: Any) -> Any:
    size = abs(_real(x))
    return weak(arrays.select(apply(ops.bitcast, _real(y), dtype=dtypes.int64) < 0, -size, size))


def _isclose(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> Any:
    x, y = _real(a), _real(b)
    tolerance = arithmetic.maximum(rel_tol * arithmetic.maximum(abs(x), abs(y)), abs_tol)
    return weak((x == y) | ((abs(x - y) <= tolerance) & (abs(x - y) < math.inf)))


def special_method(method: Any, other: WeakScalar) -> Any:
    """A method such as `(2).__mul__`, which by itself would not take a number that a tensor decides."""
    if method(other._python_type(1)) is NotImplemented:
        return NotImplemented
    return getattr(weak(from_array(np.array(method.__self__))), method.__name__)(other)


def _of_any_numbers(function: Callable[..., Any]) -> Callable[..., Any]:
    def argument(value: Any) -> Any:
        value = _any_number(value)
        if isinstance(value, str) or value is None:
            raise TypeError(f"must be a number, not {type(value).__name__}")
        return value if is_number(value) else complex(value) if np.iscomplexobj(value) else float(value)

    return lambda *args, **kwargs: function(*map(argument, args), **{k: argument(x) for k, x in kwargs.items()})


OF_SCALARS: dict[Any, Callable[..., Any]] = {
    **{real: _of_any_numbers(ours) for real, ours in complex_math.STAND_INS.items()},
    int: _whole,
    float: lambda value: weak(_real(value)),
    round: round_,
    math.trunc: _whole,
    math.floor: lambda value: _whole(value, ops.floor),
    math.ceil: lambda value: _whole(value, ops.ceil),
    math.fabs: _function(ops.absolute),
    math.sqrt: _function(ops.sqrt, lambda x: x < 0),
    math.exp: _function(ops.exp, overflows=True),
    math.expm1: _function(ops.expm1, overflows=True),
    math.log: _log,
    math.log1p: _function(ops.log1p, lambda x: x <= -1),
    math.log2: _function(ops.log2, lambda x: x <= 0),
    math.log10: _function(ops.log10, lambda x: x <= 0),
    math.isqrt: _isqrt,
    math.fmod: _fmod,
    math.copysign: _copysign,
    math.sin: _function(ops.sin, _is_infinite),
    math.cos: _function(ops.cos, _is_infinite),
    math.tan: _function(ops.tan, _is_infinite),
    math.asin: _function(ops.asin, lambda x: abs(x) > 1),
    math.acos: _function(ops.acos, lambda x: abs(x) > 1),
    math.atan: _function(ops.atan),
    math.atan2: lambda y, x: weak(apply(ops.atan2, _real(y), _real(x))),
    math.sinh: _function(ops.sinh, overflows=True),
    math.cosh: _function(ops.cosh, overflows=True),
    math.tanh: _function(ops.tanh),
    math.asinh: _function(ops.asinh),
    math.acosh: _function(ops.acosh, lambda x: x < 1),
    math.atanh: _function(ops.atanh, lambda x: abs(x) >= 1),
    math.degrees: lambda value: weak(_real(value)) * (180 / math.pi),
    math.radians: lambda value: weak(_real(value)) * (math.pi / 180),
    math.erf: _function(ops.erf),
    math.erfc: _function(ops.erfc),
    math.pow: lambda x, y: weak(_real(x)) ** weak(_real(y)),
    math.isnan: lambda value: weak(_real(value) != _real(value)),
    math.isinf: _is_infinite,
    math.isfinite: lambda value: weak(abs(_real(value)) < math.inf),
    math.isclose: _isclose,
}
"""What stands in for each function when an argument is a tensor."""


def takes_scalars(callee: Any) -> bool:
    """Whether a function takes an array of no axes for its one element."""
    return any(callee is each for each in OF_SCALARS)


def _ufunc(op: ops.Primitive) -> Callable[..., Any]:
    return lambda value: weak(apply(op, value._as_tensor() if value.dtype.is_complex else _real(value)))


OF_PYTHON_NUMBERS: dict[Any, Callable[..., Any]] = {
    np.abs: abs,
    np.ceil: _ufunc(ops.ceil),
    np.cos: _ufunc(ops.cos),
    np.exp: _ufunc(ops.exp),
    np.floor: _ufunc(ops.floor),
    np.isscalar: lambda value: True,
    np.log: _ufunc(ops.log),
    np.ndim: lambda value: 0,
    np.shape: lambda value: (),
    np.sin: _ufunc(ops.sin),
    np.sqrt: _ufunc(ops.sqrt),
    np.tan: _ufunc(ops.tan),
    np.tanh: _ufunc(ops.tanh),
}
"""What stands in for NumPy's common functions of one number, when that is a Python number that depends on a tensor."""
