"""Maths on each element. Operands broadcast, and are promoted to one dtype.

A choice between two formulas also guards the input of each, since a gradient flows into both.
"""

from __future__ import annotations

import functools
import math
from typing import Any

from autograph.api.arguments import expect, expect_dtype, expect_same_sizes, typed
from autograph.runtime import dtypes, ops, shapes
from autograph.tracing import arithmetic, arrays
from autograph.tracing.arithmetic import apply_binary, apply_unary
from autograph.tracing.arrays import select
from autograph.tracing.dispatch import apply
from autograph.tracing.operands import as_tensor, has_dynamic_length, unify
from autograph.tracing.tensor import Tensor


def sign(x: Any, name: str | None = None) -> Tensor:
    """-1, 0 or 1; for a complex number, `x / abs(x)`."""
    return apply_unary(ops.sign, x)


def floor(x: Any, name: str | None = None) -> Tensor:
    """The greatest whole number that is at most `x`."""
    return apply_unary(ops.floor, x)


def ceil(x: Any, name: str | None = None) -> Tensor:
    """The least whole number that is at least `x`."""
    return apply_unary(ops.ceil, x)


def rint(x: Any, name: str | None = None) -> Tensor:
    """The nearest whole number. Halves go to the even one."""
    return apply_unary(ops.rint, x)


def sqrt(x: Any, name: str | None = None) -> Tensor:
    """The square root."""
    return apply_unary(ops.sqrt, x)


def exp(x: Any, name: str | None = None) -> Tensor:
    """`e ** x`."""
    return apply_unary(ops.exp, x)


def expm1(x: Any, name: str | None = None) -> Tensor:
    """`exp(x) - 1`, accurate near 0."""
    return apply_unary(ops.expm1, x)


def log(x: Any, name: str | None = None) -> Tensor:
    """The natural logarithm."""
    return apply_unary(ops.log, x)


def log1p(x: Any, name: str | None = None) -> Tensor:
    """`log(1 + x)`, accurate near 0."""
    return apply_unary(ops.log1p, x)


def sigmoid(x: Any, name: str | None = None) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    return apply_unary(ops.sigmoid, x)


def sin(x: Any, name: str | None = None) -> Tensor:
    """The sine."""
    return apply_unary(ops.sin, x)


def cos(x: Any, name: str | None = None) -> Tensor:
    """The cosine."""
    return apply_unary(ops.cos, x)


def tan(x: Any, name: str | None = None) -> Tensor:
    """The tangent."""
    return apply_unary(ops.tan, x)


def asin(x: Any, name: str | None = None) -> Tensor:
    """The inverse sine."""
    return apply_unary(ops.asin, x)


def acos(x: Any, name: str | None = None) -> Tensor:
    """The inverse cosine."""
    return apply_unary(ops.acos, x)


def atan(x: Any, name: str | None = None) -> Tensor:
    """The inverse tangent."""
    return apply_unary(ops.atan, x)


def sinh(x: Any, name: str | None = None) -> Tensor:
    """The hyperbolic sine."""
    return apply_unary(ops.sinh, x)


def cosh(x: Any, name: str | None = None) -> Tensor:
    """The hyperbolic cosine."""
    return apply_unary(ops.cosh, x)


def tanh(x: Any, name: str | None = None) -> Tensor:
    """The hyperbolic tangent."""
    return apply_unary(ops.tanh, x)


def asinh(x: Any, name: str | None = None) -> Tensor:
    """The inverse hyperbolic sine."""
    return apply_unary(ops.asinh, x)


def acosh(x: Any, name: str | None = None) -> Tensor:
    """The inverse hyperbolic cosine."""
    return apply_unary(ops.acosh, x)


def atanh(x: Any, name: str | None = None) -> Tensor:
    """The inverse hyperbolic tangent."""
    return apply_unary(ops.atanh, x)


def erf(x: Any, name: str | None = None) -> Tensor:
    """The error function."""
    return apply_unary(ops.erf, x)


def erfc(x: Any, name: str | None = None) -> Tensor:
    """`1 - erf(x)`, accurate for large `x`."""
    return apply_unary(ops.erfc, x)


def lgamma(x: Any, name: str | None = None) -> Tensor:
    """The logarithm of the size of the gamma function."""
    return apply_unary(ops.lgamma, x)


def truncatediv(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x / y`, rounded towards zero."""
    return apply_binary(ops.truncate_divide, x, y)


def truncatemod(x: Any, y: Any, name: str | None = None) -> Tensor:
    """The remainder of `truncatediv`, with the sign of `x`."""
    return apply_binary(ops.truncate_mod, x, y)


def bitwise_and(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x & y` for integers."""
    return apply_binary(ops.bitwise_and, x, y)


def bitwise_or(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x | y` for integers."""
    return apply_binary(ops.bitwise_or, x, y)


def bitwise_xor(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x ^ y` for integers."""
    return apply_binary(ops.bitwise_xor, x, y)


def invert(x: Any, name: str | None = None) -> Tensor:
    """`~x` for integers."""
    return apply_unary(ops.invert, x)


def atan2(y: Any, x: Any, name: str | None = None) -> Tensor:
    """The angle of the point `(x, y)`, between -pi and pi."""
    return apply(ops.atan2, *unify(y, x))


def nextafter(x1: Any, x2: Any, name: str | None = None) -> Tensor:
    """The float32 or float64 next to `x1`, in the direction of `x2`. Its gradient is 1 for `x1` and 0 for `x2`."""
    return apply_binary(ops.next_after, x1, x2)


def logical_xor(x: Any, y: Any, name: str | None = "LogicalXor") -> Tensor:
    """`x ^ y` for bools."""
    return typed(x, "logical_xor", dtypes.BOOLS) ^ typed(y, "logical_xor", dtypes.BOOLS)


def round(x: Any, name: str | None = None) -> Tensor:
    """The nearest whole number. Halves go to the even one."""
    x = as_tensor(x)
    return x if x.dtype.is_integer else rint(x)


def square(x: Any, name: str | None = None) -> Tensor:
    """`x * x`."""
    x = typed(x, "square", dtypes.NUMBERS)
    return x * x


def squared_difference(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`conj(x - y) * (x - y)`."""
    difference = arithmetic.subtract(x, y)
    return conj(difference) * difference


def reciprocal(x: Any, name: str | None = None) -> Tensor:
    """`1 / x`."""
    return apply(ops.reciprocal, typed(x, "reciprocal", dtypes.INEXACT))


def rsqrt(x: Any, name: str | None = None) -> Tensor:
    """`1 / sqrt(x)`."""
    return apply(ops.rsqrt, typed(x, "rsqrt", dtypes.INEXACT))


def root(x: Tensor) -> Tensor:
    """The square root of a sum of squares. Its gradient at 0 is 0, where that of `sqrt` would turn into NaN."""
    is_zero = x == 0
    return select(is_zero, 0, sqrt(select(is_zero, 1, x)))


def add_n(inputs: Any, name: str | None = None) -> Tensor:
    """The sum of a list of tensors of one shape."""
    if has_dynamic_length(inputs):
        return arrays.reduce(ops.reduce_sum, inputs, 0)
    inputs = list(inputs)
    expect(len(inputs) > 0, "add_n", "there must be at least one tensor")
    first, *others = unify(*inputs)
    for other in others:
        are_equal = shapes.is_static(first._shape) and first._shape == other._shape
        if not (are_equal or first._shape is None or other._shape is None):
            expect_same_sizes("add_n", "the shapes", arrays.dimensions(first), arrays.dimensions(other))
    return functools.reduce(arithmetic.add, others, first)


def scalar_mul(scalar: Any, x: Any, name: str | None = None) -> Tensor:
    """`scalar * x`."""
    return arithmetic.multiply(scalar, x)


def divide_no_nan(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x / y`, but 0 wherever `y` is 0."""
    x, y = unify(x, y)
    is_zero = y == 0
    return select(is_zero, 0, x / select(is_zero, 1, y))


def reciprocal_no_nan(x: Any, name: str | None = None) -> Tensor:
    """`1 / x`, but 0 wherever `x` is 0."""
    return divide_no_nan(1, x)


def multiply_no_nan(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x * y`, but 0 wherever `y` is 0, even if `x` is NaN or infinite."""
    x, y = unify(x, y)
    return select((y == 0) & ~(abs(x) < math.inf), 0, x) * y


def xlogy(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x * log(y)`, but 0 wherever `x` is 0."""
    x, y = unify(x, y)
    return _times(x, log(select((x == 0) & ~_has_logarithm(y), 1, y)))


def xlog1py(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x * log1p(y)`, but 0 wherever `x` is 0."""
    x, y = unify(x, y)
    return _times(x, log1p(select((x == 0) & ~_has_logarithm(1 + y), 0, y)))


def _has_logarithm(y: Tensor) -> Tensor:
    """Where it has a finite one, that is the gradient with respect to `x`, at 0 too."""
    return (y != 0 if y.dtype.is_complex else y > 0) & (abs(y) < math.inf)


def _times(x: Tensor, y: Tensor) -> Tensor:
    return x * y + 0  # Adding turns -0.0 into 0.0.


def xdivy(x: Any, y: Any, name: str | None = None) -> Tensor:
    """`x / y`, but 0 wherever `x` is 0."""
    x, y = unify(x, y)
    return x / select((x == 0) & ~(abs(y) > 0), 1, y)


def softplus(features: Any, name: str | None = None) -> Tensor:
    """`log(1 + exp(x))`, without overflow."""
    x = typed(features, "softplus")
    is_positive = x > 0  # With `maximum` and `abs`, the gradient at 0 would be wrong.
    return select(is_positive, x, 0) + log1p(exp(select(is_positive, -x, x)))


def log_sigmoid(x: Any, name: str | None = None) -> Tensor:
    """`log(sigmoid(x))`, without overflow."""
    return -softplus(-typed(x, "log_sigmoid"))


def is_nan(x: Any, name: str | None = None) -> Tensor:
    """Whether each element is NaN."""
    x = typed(x, "is_nan")
    return x != x


def is_inf(x: Any, name: str | None = None) -> Tensor:
    """Whether each element is infinite."""
    return abs(typed(x, "is_inf")) == math.inf


def is_finite(x: Any, name: str | None = None) -> Tensor:
    """Whether each element is neither infinite nor NaN."""
    return abs(typed(x, "is_finite")) < math.inf


def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any, name: str | None = None) -> Tensor:
    """Each element, moved into the range between the bounds."""
    return arithmetic.maximum(arithmetic.minimum(t, clip_value_max), clip_value_min)


def saturate_cast(value: Any, dtype: Any, name: str | None = None) -> Tensor:
    """Convert to another dtype. Values beyond its range become its least or greatest."""
    x, dtype = typed(value, "saturate_cast", dtypes.REALS), dtypes.as_dtype(dtype)
    expect_dtype(dtype, "saturate_cast", dtypes.REALS)
    if (x.dtype.is_floating and dtype.is_integer) or (
        float(x.dtype.min) >= float(dtype.min) and float(x.dtype.max) <= float(dtype.max)
    ):
        return arrays.cast(x, dtype)
    number = int if x.dtype.is_integer else float
    least, greatest = max(number(x.dtype.min), number(dtype.min)), min(number(x.dtype.max), number(dtype.max))
    return arrays.cast(clip_by_value(x, least, greatest), dtype)


def polyval(coeffs: Any, x: Any, name: str | None = None) -> Tensor:
    """The polynomial at `x`, given a list of coefficients with the highest power's first."""
    if not isinstance(coeffs, (list, tuple)):
        raise ValueError(f"polyval: the coefficients must be a list, not {type(coeffs).__name__}")
    if not coeffs:
        return arrays.zeros_like(x)
    x, *terms = unify(x, *coeffs)
    value = functools.reduce(lambda total, term: total * x + term, terms)
    return value if len(terms) > 1 else value + arrays.zeros_like(x)


def complex(real: Any, imag: Any, name: str | None = None) -> Tensor:
    """The complex numbers with these parts."""
    return apply(ops.make_complex, *unify(real, imag))


def real(input: Any, name: str | None = None) -> Tensor:
    """The real part."""
    x = as_tensor(input)
    return apply(ops.real, x) if x.dtype.is_complex else x


def imag(input: Any, name: str | None = None) -> Tensor:
    """The imaginary part."""
    x = as_tensor(input)
    return apply(ops.imaginary, x) if x.dtype.is_complex else arrays.zeros_like(x)


def conj(x: Any, name: str | None = None) -> Tensor:
    """The complex conjugate."""
    x = as_tensor(x)
    return apply(ops.conjugate, x) if x.dtype.is_complex else x


def angle(input: Any, name: str | None = None) -> Tensor:
    """The argument of a complex number, between -pi and pi."""
    x = typed(input, "angle", dtypes.INEXACT)
    return atan2(imag(x), real(x)) if x.dtype.is_complex else select(x < 0, math.pi, arrays.zero(x.dtype))
