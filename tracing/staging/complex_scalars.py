"""Python's arithmetic on complex numbers that depend on a tensor, with the exceptions that it raises.

It is written on the parts, since NumPy rounds its products, quotients and powers differently.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from autograph.runtime import dtypes, ops
from autograph.tracing import arrays
from autograph.tracing.dispatch import apply, from_array
from autograph.tracing.staging.failures import check
from autograph.tracing.tensor import Tensor
from autograph.tracing.weak import WeakScalar, weak

Parts = tuple[Tensor, Tensor]

_MOST_FACTORS = 100  # Python multiplies out whole powers up to this.


def parts(number: Any) -> Parts:
    """The real and the imaginary part of any Python number, as ordinary tensors."""
    real, imag = (
        part._as_dtype(dtypes.float64) if isinstance(part, WeakScalar) else from_array(np.array(float(part)))
        for part in (number.real, number.imag)
    )
    return real, imag


def from_parts(real: Tensor, imag: Tensor) -> WeakScalar:
    return weak(apply(ops.make_complex, real, imag))


def has_infinity(z: Parts) -> Tensor:
    return (abs(z[0]) == math.inf) | (abs(z[1]) == math.inf)


def is_zero(z: Parts) -> Tensor:
    return (z[0] == 0) & (z[1] == 0)


def choose(test: Any, then: Parts, otherwise: Parts) -> Parts:
    if isinstance(test, bool):
        return then if test else otherwise
    return arrays.select(test, then[0], otherwise[0]), arrays.select(test, then[1], otherwise[1])


def _error_of(function: Callable[..., Any], *arguments: Any) -> ArithmeticError:
    """What Python raises. Its words differ from one version to the next."""
    try:
        function(*arguments)
    except ArithmeticError as error:
        return type(error)(*error.args)
    raise AssertionError(f"{function} takes {arguments}")


def length(z: Parts) -> Tensor:
    return apply(ops.absolute, apply(ops.make_complex, *z))


def absolute(number: Any, too_large: ArithmeticError | None = None) -> WeakScalar:
    size = length(z := parts(number))
    check(weak((size != math.inf) | has_infinity(z)), too_large or _error_of(abs, 1.7e308 + 1.7e308j))
    return weak(size)


def _product(a: Parts, b: Parts) -> Parts:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def quotient(a: Parts, b: Parts) -> Parts:
    """Smith's method."""
    is_flat = abs(b[0]) >= abs(b[1])
    (larger, smaller), (first, second) = (choose(is_flat, z, (z[1], z[0])) for z in (b, a))
    ratio = smaller / larger
    below = larger + smaller * ratio
    imag = arrays.select(is_flat, second - first * ratio, first * ratio - second)
    return (first + second * ratio) / below, imag / below


def _divide(x: Any, y: Any) -> WeakScalar:
    check(y != 0, _error_of(operator.truediv, 1j, 0))
    return from_parts(*quotient(parts(x), parts(y)))


def _power(x: Any, y: Any) -> WeakScalar:
    base = parts(x)
    if isinstance(y, WeakScalar):
        real, imag = parts(y)
        is_whole = (imag == 0) & (apply(ops.floor, real) == real) & (abs(real) <= _MOST_FACTORS)
        (whole, fails), (other, also_fails) = _whole_power(base, weak(arrays.cast(real, dtypes.int8))), _polar(base, y)
        result, fails = choose(is_whole, whole, other), arrays.select(is_whole, fails, also_fails)
    elif y.imag == 0 and y.real % 1 == 0 and abs(y.real) <= _MOST_FACTORS:
        result, fails = _whole_power(base, int(y.real))
    else:
        result, fails = _polar(base, y)
    check(weak(~fails), _error_of(pow, 0j, -1))
    check(weak(~has_infinity(result)), _error_of(pow, 1e200 + 0j, 2.5))
    return from_parts(*result)


def _whole_power(base: Parts, count: Any) -> tuple[Parts, Tensor]:
    """The power, by squaring; and whether it divides by zero."""
    result = one = parts(1)
    for bit in range((_MOST_FACTORS if isinstance(count, WeakScalar) else count).bit_length()):
        base = _product(base, base) if bit else base
        result = choose(abs(count) >> bit & 1 == 1, _product(result, base), result)
    return choose(count < 0, quotient(one, result), result), is_zero(choose(count < 0, result, one))


def _polar(base: Parts, exponent: Any) -> tuple[Parts, Tensor]:
    """The power, by way of a length and an angle; and whether it has no value."""
    (real, imag), size, angle = parts(exponent), length(base), apply(ops.atan2, base[1], base[0])
    grown, turned = size**real, angle * real
    grown = arrays.select(imag == 0, grown, grown / apply(ops.exp, angle * imag))
    turned = arrays.select(imag == 0, turned, turned + imag * apply(ops.log, size))
    result = choose(is_zero(base), parts(0), (grown * apply(ops.cos, turned), grown * apply(ops.sin, turned)))
    return result, arrays.select(is_zero(base), (imag != 0) | (real < 0), abs(turned) == math.inf)


def _by_parts(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Any, Any], WeakScalar]:
    return lambda x, y: from_parts(*map(function, parts(x), parts(y)))


BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "add": _by_parts(operator.add),
    "sub": _by_parts(operator.sub),
    "mul": lambda x, y: from_parts(*_product(parts(x), parts(y))),
    "truediv": _divide,
    "pow": _power,
    "eq": lambda x, y: (x.real == y.real) & (x.imag == y.imag),
    "ne": lambda x, y: (x.real != y.real) | (x.imag != y.imag),
}
"""The operators that take a complex operand, by the names of their methods."""
