"""The functions that ONNX lacks, or that ONNX Runtime has only for float32, to the precision of float64."""

from __future__ import annotations

import math
from collections.abc import Callable

from autograph.export.onnx.registry import maps
from autograph.export.onnx.writer import OnnxValue, op, where
from autograph.runtime import dtypes, ops
from autograph.runtime.graph import Node

_HUGE = 1e9  # From here on, x * x + 1 is x * x.
_ERF_SWITCH = 1.5  # Where the series and the continued fraction each need about this many terms:
_SERIES_TERMS, _FRACTION_TERMS = 26, 45
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
_STIRLING_FROM = 10


def _is_negative(x: OnnxValue) -> OnnxValue:
    return (x < 0) | (1 / x < 0)


def _signed_like(x: OnnxValue, size: OnnxValue) -> OnnxValue:
    return where(x < 0, -size, size)


def _sigmoid(x: OnnxValue) -> OnnxValue:
    return 1 / (1 + op("Exp", -x))  # The runtime's own is zero below -18, which a logarithm would make infinite.


def _expm1(x: OnnxValue) -> OnnxValue:
    return op("Tanh", x * 0.5) * (op("Exp", x) + 1)


def _logarithm(x: OnnxValue, base: int) -> OnnxValue:
    """Exact at whole powers of the base, where the quotient alone may fall short."""
    quotient = op("Log", x) / math.log(base)
    whole = op("Round", quotient)
    return where(op("Pow", x.like(base), whole).equals(x), whole, quotient)


def _log1p(x: OnnxValue) -> OnnxValue:
    rounded = 1 + x  # The quotient makes up for this rounding.
    return where(rounded.equals(1) | x.equals(math.inf), x, op("Log", rounded) * (x / (rounded - 1)))


def _cosh(x: OnnxValue) -> OnnxValue:
    root = op("Exp", abs(x) * 0.5)  # Its square may overflow where half of that does not.
    return 0.5 * root * root + 0.5 / root / root


def _atan2(y: OnnxValue, x: OnnxValue) -> OnnxValue:
    rise, run = abs(y), abs(x)
    steep = rise > run
    slope = where(rise.equals(run), (rise > 0).cast(x.dtype), where(steep, run / rise, rise / run))
    angle = op("Atan", slope.cast(dtypes.float32)).cast(x.dtype)
    if x.dtype is dtypes.float64:  # Adding the tangent of the error leaves only its cube.
        sine, cosine = op("Sin", angle), op("Cos", angle)
        angle += (slope * cosine - sine) / (cosine + slope * sine)
    angle = where(steep, math.pi / 2 - angle, angle)
    angle = where(_is_negative(x), math.pi - angle, angle)
    return where(_is_negative(y), -angle, angle)


def _other_leg(x: OnnxValue) -> OnnxValue:
    return op("Sqrt", (1 - x) * (1 + x))


def _asinh(x: OnnxValue) -> OnnxValue:
    size = abs(x)
    modest = _log1p(size + size * size / (1 + op("Sqrt", 1 + size * size)))
    return _signed_like(x, where(size > _HUGE, op("Log", size) + math.log(2), modest))


def _acosh(x: OnnxValue) -> OnnxValue:
    modest = _log1p(x - 1 + op("Sqrt", x - 1) * op("Sqrt", x + 1))
    return where(x > _HUGE, op("Log", x) + math.log(2), modest)


def _error_functions(x: OnnxValue) -> tuple[OnnxValue, OnnxValue]:
    """erf and erfc: a series of positive terms near zero, and a continued fraction in the tails."""
    size = op("Min", abs(x), 30)
    square = size * size
    scale = op("Exp", -square) * size * (2 / math.sqrt(math.pi))
    series = fraction = x.like(0)
    for term in range(_SERIES_TERMS, 0, -1):
        series = (1 + series) * square * (2 / (2 * term + 1))
    for term in range(_FRACTION_TERMS, 0, -1):
        fraction = (term * (term - 0.5)) / (square + (2 * term + 0.5) - fraction)
    near, inner, tail = size < _ERF_SWITCH, scale * (1 + series), 0.5 * scale / (square + 0.5 - fraction)
    rest = where(near, 1 - inner, tail)
    return _signed_like(x, where(near, inner, 1 - tail)), where(x < 0, 2 - rest, rest)


def _lgamma(x: OnnxValue) -> OnnxValue:
    """Stirling's series, after the reflection formula and the recurrence have made the argument large."""
    positive = where(x < 0, 1 - x, x)
    small, product = positive < _STIRLING_FROM, positive
    for step in range(1, _STIRLING_FROM):
        product *= positive + step
    large, series = where(small, positive + _STIRLING_FROM, positive), x.like(0)
    for coefficient in reversed(_STIRLING):
        series = series / (large * large) + coefficient
    result = (large - 0.5) * (op("Log", large) - 1) + (math.log(2 * math.pi) - 1) / 2 + series / large
    result = where(x.equals(1) | x.equals(2), 0, where(small, result - op("Log", product), result))
    reflected = op("Log", math.pi / abs(op("Sin", math.pi * (x - op("Round", x))))) - result
    return where(abs(x).equals(math.inf), math.inf, where(x < 0, reflected, result))


# Those that ONNX Runtime has for float32, under the primitive's name.
def _gamma(x: OnnxValue) -> OnnxValue:
    size = op("Exp", _lgamma(x))
    return where(x < 0, op("Sign", op("Sin", math.pi * x)) * size, size)


_FOR_FLOAT64: dict[ops.Primitive, Callable[..., OnnxValue]] = {
    ops.tan: lambda x: op("Sin", x) / op("Cos", x),
    ops.asin: lambda x: _atan2(x, _other_leg(x)),
    ops.acos: lambda x: _atan2(_other_leg(x), x),
    ops.atan: lambda x: _atan2(x, x.like(1)),
    ops.sinh: lambda x: op("Tanh", x) * _cosh(x),
    ops.cosh: _cosh,
    ops.asinh: _asinh,
    ops.acosh: _acosh,
    ops.atanh: lambda x: _signed_like(x, 0.5 * _log1p(2 * abs(x) / (1 - abs(x)))),
    ops.erf: lambda x: _error_functions(x)[0],
}
_FOR_ALL: dict[ops.Primitive, Callable[..., OnnxValue]] = {
    ops.sigmoid: _sigmoid,
    ops.reciprocal: lambda x: 1 / x,
    ops.rsqrt: lambda x: 1 / op("Sqrt", x),
    ops.expm1: _expm1,
    ops.log1p: _log1p,
    ops.log2: lambda x: _logarithm(x, 2),
    ops.log10: lambda x: _logarithm(x, 10),
    ops.atan2: _atan2,
    ops.erfc: lambda x: _error_functions(x.cast(dtypes.float64))[1].cast(x.dtype),
    ops.gamma: lambda x: _gamma(x.cast(dtypes.float64)).cast(x.dtype),
    ops.lgamma: lambda x: _lgamma(x.cast(dtypes.float64)).cast(x.dtype),
}


@maps(*_FOR_FLOAT64)
def _native_in_float32(node: Node, x: OnnxValue) -> OnnxValue:
    return _FOR_FLOAT64[node.op](x) if x.dtype is dtypes.float64 else op(node.op.name, x)


@maps(*_FOR_ALL)
def _spelled_out(node: Node, *operands: OnnxValue) -> OnnxValue:
    return _FOR_ALL[node.op](*operands)
