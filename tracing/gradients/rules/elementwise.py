"""Gradients of elementwise ops. Each entry takes the upstream gradient, the result, and the operands."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from autograph.runtime import ops
from autograph.tracing import arrays, special
from autograph.tracing.dispatch import apply, static_value
from autograph.tracing.gradients.cotangents import Cotangent, is_mask
from autograph.tracing.gradients.rules.common import conjugate, unbroadcast
from autograph.tracing.gradients.rules.registry import gradient, on_tangents
from autograph.tracing.gradients.steps import Step, key_of
from autograph.tracing.operands import unify
from autograph.tracing.tensor import Tensor

Partial = Callable[..., Tensor]


def _partials(op: ops.Primitive, *partials: Partial | None, linear: bool = False, analytic: bool = False) -> None:
    """Give an op one function for each operand. Those of an analytic op see conjugates, and so give conjugates."""

    def forward(step: Step, *tangents: Tensor | None) -> list[Tensor] | None:
        """The Jacobian is diagonal, so the same functions serve, unless it maps between real and complex numbers."""
        if any(x.dtype is not step.output.dtype for x in step.inputs):
            return on_tangents(step, *tangents) if linear else None
        given = [(partial, tangent) for partial, tangent in zip(partials, tangents) if partial and tangent is not None]
        terms = [partial(tangent, step.output, *step.inputs) for partial, tangent in given]
        total = sum(terms[1:], terms[0]) if terms else arrays.zero(step.output.dtype)
        return [total if len(terms) == len(tangents) else arrays.broadcast_like(total, step.output)]

    @gradient(op, linear=linear, forward=forward)
    def rule(step: Step, upstream: Tensor) -> list[Tensor | None]:
        values = [step.output, *step.inputs]
        values = [conjugate(value) for value in values] if analytic else values
        return [
            _summed(partial(upstream, *values), x, step) if partial and wanted else None
            for partial, x, wanted in zip(partials, step.inputs, step.wanted)
        ]


def _summed(term: Tensor, x: Tensor, step: Step) -> Tensor:
    return unbroadcast(term, x, [other._shape for other in step.inputs if key_of(other) != key_of(x)])


def _analytic(op: ops.Primitive, *partials: Partial) -> None:
    _partials(op, *partials, analytic=True)


def _sqrt(x: Tensor) -> Tensor:
    return apply(ops.sqrt, x)


def _tamed(result: Tensor, upstream: Tensor, is_regular: Tensor) -> Tensor:
    """The result, with 1 where it would turn a gradient of zero into NaN. TensorFlow too passes that on as zero.

    Regular points are left as they are, so that a higher order sees the slope even where this one is zero.
    """
    return arrays.select(is_regular | (upstream != 0), result, 1)


def _bell(x: Tensor) -> Tensor:
    return 2 / math.sqrt(math.pi) * apply(ops.exp, -x * x)


def _power_base(upstream: Tensor, result: Tensor, x: Tensor, y: Tensor) -> Tensor:
    known, exponent = static_value(y), y - 1
    if known is None or not known.all():  # `x ** 0` is flat at 0 too, where `0 * x ** -1` is NaN.
        exponent = arrays.select((y == 0) & (x == 0), 0, exponent)
    return upstream * (y * x**exponent)


def _power_exponent(upstream: Tensor, result: Tensor, x: Tensor, y: Tensor) -> Tensor:
    has_logarithm = x != 0 if x.dtype.is_complex else x > 0
    return upstream * result * apply(ops.log, arrays.select(has_logarithm, x, 1))


def _sign(upstream: Tensor, result: Tensor, x: Tensor) -> Tensor:
    if not x.dtype.is_complex:
        return arrays.zeros_like(upstream)
    along = arrays.cast(apply(ops.real, conjugate(result) * upstream), x.dtype)
    return arrays.select(
        x == 0, 0, (upstream - result * along) / arrays.cast(abs(arrays.select(x == 0, 1, x)), x.dtype)
    )


def _complex(real: Any, imaginary: Any) -> Tensor:
    return apply(ops.make_complex, *unify(real, imaginary))


_partials(ops.add, lambda g, r, x, y: g, lambda g, r, x, y: g, linear=True)
_partials(ops.subtract, lambda g, r, x, y: g, lambda g, r, x, y: -g, linear=True)
_partials(ops.negative, lambda g, r, x: -g, linear=True)
_partials(ops.cast, lambda g, r, x: arrays.cast(g, x.dtype), linear=True)
_analytic(ops.multiply, lambda g, r, x, y: g * y, lambda g, r, x, y: g * x)
_analytic(ops.divide, lambda g, r, x, y: g / y, lambda g, r, x, y: -(g / y) * r)
_analytic(ops.power, _power_base, _power_exponent)
_partials(ops.floor_mod, lambda g, r, x, y: g, lambda g, r, x, y: -g * (x // y))
_partials(ops.truncate_mod, lambda g, r, x, y: g, lambda g, r, x, y: -g * apply(ops.truncate_divide, x, y))
_partials(ops.absolute, lambda g, r, x: arrays.cast(g, x.dtype) * apply(ops.sign, x))
_partials(ops.sign, _sign)
_partials(ops.next_after, lambda g, r, x, y: g, lambda g, r, x, y: arrays.zeros_like(g))

# On a tie, the first operand takes all of the gradient.
for _op, _wins in ((ops.maximum, ops.greater_equal), (ops.minimum, ops.less_equal)):
    _partials(
        _op,
        lambda g, r, x, y, wins=_wins: arrays.select(apply(wins, x, y), g, 0),
        lambda g, r, x, y, wins=_wins: arrays.select(apply(wins, x, y), 0, g),
        linear=True,
    )

_analytic(ops.sqrt, lambda g, r, x: 0.5 * g / _tamed(r, g, abs(r) > 0))
_analytic(ops.rsqrt, lambda g, r, x: -0.5 * g * (r := _tamed(r, g, abs(r) < math.inf)) * r * r)
_analytic(ops.reciprocal, lambda g, r, x: -g * (r := _tamed(r, g, abs(r) < math.inf)) * r)
_analytic(ops.exp, lambda g, r, x: g * r)
_analytic(ops.expm1, lambda g, r, x: g * apply(ops.exp, x))
_analytic(ops.log, lambda g, r, x: g / x)
_analytic(ops.log1p, lambda g, r, x: g / (1 + x))
_analytic(ops.log2, lambda g, r, x: g / (x * math.log(2)))
_analytic(ops.log10, lambda g, r, x: g / (x * math.log(10)))
_analytic(ops.sigmoid, lambda g, r, x: g * r * (1 - r))
_analytic(ops.sin, lambda g, r, x: g * apply(ops.cos, x))
_analytic(ops.cos, lambda g, r, x: -g * apply(ops.sin, x))
_analytic(ops.tan, lambda g, r, x: g * (1 + r * r))
_analytic(ops.asin, lambda g, r, x: g / _sqrt((1 - x) * (1 + x)))
_analytic(ops.acos, lambda g, r, x: -g / _sqrt((1 - x) * (1 + x)))
_analytic(ops.atan, lambda g, r, x: g / (1 + x * x))
_analytic(ops.sinh, lambda g, r, x: g * apply(ops.cosh, x))
_analytic(ops.cosh, lambda g, r, x: g * apply(ops.sinh, x))
_analytic(ops.tanh, lambda g, r, x: g * (1 - r * r))
_analytic(ops.asinh, lambda g, r, x: g / apply(ops.cosh, r))
_analytic(ops.acosh, lambda g, r, x: g / apply(ops.sinh, r))
_analytic(ops.atanh, lambda g, r, x: g / ((1 - x) * (1 + x)))
_partials(ops.atan2, lambda g, r, y, x: g * x / (x * x + y * y), lambda g, r, y, x: -g * y / (x * x + y * y))
_partials(ops.erf, lambda g, r, x: g * _bell(x))
_partials(ops.erfc, lambda g, r, x: -g * _bell(x))
_partials(ops.gamma, lambda g, r, x: g * r * special.digamma(x))
_partials(ops.lgamma, lambda g, r, x: g * special.digamma(x))

_partials(ops.real, lambda g, r, x: _complex(g, 0), linear=True)
_partials(ops.imaginary, lambda g, r, x: _complex(0, g), linear=True)
_partials(ops.conjugate, lambda g, r, x: conjugate(g), linear=True)
_partials(
    ops.make_complex, lambda g, r, x, y: apply(ops.real, g), lambda g, r, x, y: apply(ops.imaginary, g), linear=True
)


@gradient(ops.select, linear=True)
def select_gradient(step: Step, upstream: Tensor) -> list[Any]:
    condition, x, y = step.inputs
    for_x = _summed(arrays.select(condition, upstream, 0), x, step) if step.wanted[1] else None
    for_y = _summed(arrays.select(condition, 0, upstream), y, step) if step.wanted[2] else None
    # What a mask kept out of one backward pass must stay out of the next.
    return [None, Cotangent(x, for_x, live=condition) if is_mask(condition) else for_x, for_y]
