"""`complex` and the functions of `cmath`, on Python numbers of which some depend on a tensor."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable
from typing import Any

from autograph.runtime import ops
from autograph.tracing import arithmetic, arrays
from autograph.tracing.dispatch import apply
from autograph.tracing.staging import complex_scalars
from autograph.tracing.staging.complex_scalars import Parts, choose, from_parts, has_infinity, is_zero, length, parts
from autograph.tracing.staging.failures import check
from autograph.tracing.tensor import Tensor
from autograph.tracing.weak import WeakScalar, python_type, weak


def _complex(real: Any = 0.0, imag: Any = None) -> WeakScalar:
    if imag is None:
        return from_parts(*parts(real))
    (a, b), (c, d) = parts(real), parts(imag)
    # A real argument adds nothing, which keeps the sign of the other's zero.
    return from_parts(a - d if python_type(imag) is complex else a, c + b if python_type(real) is complex else c)


def _is_finite(z: Parts) -> Tensor:
    return (abs(z[0]) < math.inf) & (abs(z[1]) < math.inf)


def _require_domain(outside: Tensor) -> None:
    check(weak(~outside), ValueError("math domain error"))


def _function(op: ops.Primitive, outside: Callable[..., Tensor] | None = None, overflows: bool = False) -> Any:
    """`outside` tests the two parts of the argument."""

    def function(number: Any) -> WeakScalar:
        z = parts(number)
        if outside:
            _require_domain(outside(*z))
        result = weak(apply(op, apply(ops.make_complex, *z)))
        if overflows:
            check(weak(~(_is_finite(z) & has_infinity(parts(result)))), OverflowError("math range error"))
        return result

    return function


def _turns_for_ever(size: Tensor, angle: Tensor) -> Tensor:
    return (abs(angle) == math.inf) & (size == size)


def _as_in_c99(function: Callable[[Any], WeakScalar], angle: int) -> Callable[[Any], WeakScalar]:
    """Where one part is NaN and the other is zero, later standards know a part of the result. Python does not."""

    def older(number: Any) -> WeakScalar:
        z = parts(number)
        is_unknown = (z[angle] != z[angle]) & (z[1 - angle] == 0)
        return from_parts(*choose(is_unknown, parts(complex(math.nan, math.nan)), parts(function(number))))

    return older


_natural_log = _function(ops.log, lambda x, y: is_zero((x, y)))


def _log(number: Any, base: Any = None) -> WeakScalar:
    if base is None:
        return _natural_log(number)
    above, below = parts(_natural_log(number)), parts(_natural_log(base))
    _require_domain(is_zero(below))
    return from_parts(*complex_scalars.quotient(above, below))


def _phase(number: Any) -> WeakScalar:
    return weak(apply(ops.atan2, *reversed(parts(number))))


def _rect(radius: Any, phase: Any) -> WeakScalar:
    if complex in (python_type(radius), python_type(phase)):
        raise TypeError("must be real number, not complex")
    size, angle = parts(radius)[0], parts(phase)[0]
    _require_domain(_turns_for_ever(size, angle) & (size != 0))
    is_finite, (x, y) = abs(angle) < math.inf, (size * apply(op, angle) for op in (ops.cos, ops.sin))
    level = size, angle * arrays.select(size == size, arithmetic.minimum(arithmetic.maximum(size, -1.0), 1.0), 0.0)
    lost = arrays.select(abs(size) == math.inf, abs(size), x), y
    return from_parts(*choose(angle == 0, level, choose(is_finite, (x, y), choose(size == 0, parts(0), lost))))


def _isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> WeakScalar:
    check(((rel_tol < 0) | (abs_tol < 0)) ^ True, ValueError("tolerances must be non-negative"))
    x, y = parts(a), parts(b)
    tolerance = arithmetic.maximum(rel_tol * arithmetic.maximum(length(x), length(y)), abs_tol)
    is_near = (length(parts(a - b)) <= tolerance) & ~(has_infinity(x) | has_infinity(y))
    return weak(((x[0] == y[0]) & (x[1] == y[1])) | is_near)


STAND_INS: dict[Any, Callable[..., Any]] = {
    complex: _complex,
    cmath.sqrt: _function(ops.sqrt),
    cmath.exp: _function(ops.exp, lambda x, y: _turns_for_ever(x, y) & (x != -math.inf), overflows=True),
    cmath.log: _log,
    cmath.log10: lambda z: from_parts(*[part / math.log(10) for part in parts(_natural_log(z))]),
    cmath.sinh: _function(ops.sinh, _turns_for_ever, overflows=True),
    cmath.cosh: _function(ops.cosh, _turns_for_ever, overflows=True),
    cmath.tanh: _as_in_c99(_function(ops.tanh, lambda x, y: (abs(y) == math.inf) & (abs(x) < math.inf)), angle=1),
    cmath.sin: _function(ops.sin, lambda x, y: _turns_for_ever(y, x), overflows=True),
    cmath.cos: _function(ops.cos, lambda x, y: _turns_for_ever(y, x), overflows=True),
    cmath.tan: _as_in_c99(_function(ops.tan, lambda x, y: (abs(x) == math.inf) & (abs(y) < math.inf)), angle=0),
    cmath.asin: _function(ops.asin),
    cmath.acos: _function(ops.acos),
    cmath.atan: _function(ops.atan, lambda x, y: (x == 0) & (abs(y) == 1)),
    cmath.asinh: _function(ops.asinh),
    cmath.acosh: _as_in_c99(_function(ops.acosh), angle=1),
    cmath.atanh: _function(ops.atanh, lambda x, y: (y == 0) & (abs(x) == 1)),
    cmath.phase: _phase,
    cmath.polar: lambda z: (complex_scalars.absolute(z, OverflowError("math range error")), _phase(z)),
    cmath.rect: _rect,
    cmath.isnan: lambda z: z != z,
    cmath.isinf: lambda z: weak(has_infinity(parts(z))),
    cmath.isfinite: lambda z: weak(_is_finite(parts(z))),
    cmath.isclose: _isclose,
}
