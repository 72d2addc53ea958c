"""Identities of arithmetic and logic. Each one holds to the last bit, and for NaN, the infinities and both zeros."""

from __future__ import annotations

import math

import numpy as np

from autograph.runtime import dtypes, ops
from autograph.runtime.graph import Node, Value
from autograph.runtime.loops import formulas
from autograph.runtime.optimize.analysis import lacks_negative_zero, never_stretches, scalar, uniform
from autograph.runtime.optimize.options import Switch
from autograph.runtime.optimize.rules import literal, rewrites

_ROUNDED_ONCE = (1, 2, -1, 0.5)  # The powers of a float that are at most one operation.


def _is_real(node: Node) -> bool:
    """Complex numbers obey few identities: even `z * 1` makes NaN of an infinite part."""
    return node.output.dtype.is_floating or node.output.dtype.is_integer


def _either_way(node: Node) -> tuple[list[Value], list[Value]]:
    return node.inputs, node.inputs[::-1]


@rewrites(ops.Elementwise, switch=Switch.ARITHMETIC)
def use_scalar_for_filling(node: Node) -> Value | None:
    """Replace an operand that repeats one number with that number, if another operand gives the shape."""
    for position, value in enumerate(node.inputs):
        if value.shape != () and (filling := uniform(value)) is not None:
            others = node.inputs[:position] + node.inputs[position + 1 :]
            if any(never_stretches(value, other) for other in others):
                others.insert(position, ops.constant(value=filling))
                return node.op(*others, **node.attrs)
    return None


def _adds_nothing(number: float | None, x: Value) -> bool:
    # -0 + 0 is 0, so it is the negative zero that is neutral.
    return number == 0 and (math.copysign(1, number) < 0 or lacks_negative_zero(x))


@rewrites(ops.add, switch=Switch.ARITHMETIC)
def simplify_sum(node: Node) -> Value | None:
    """`x + 0` is `x`, and `x + -y` is `x - y`."""
    for x, y in _either_way(node) if _is_real(node) else ():
        if _adds_nothing(scalar(y), x):
            return x
        if y.producer is not None and y.producer.op is ops.negative:
            return ops.subtract(x, *y.producer.inputs)
    return None


@rewrites(ops.subtract, switch=Switch.ARITHMETIC)
def simplify_difference(node: Node) -> Value | None:
    """`x - 0` is `x`, `x - -y` is `x + y`, and for integers `(x + y) - y` is `x`."""
    x, y = node.inputs
    if not _is_real(node):
        return None
    if scalar(y) == 0 and _adds_nothing(-scalar(y), x):
        return x
    if y.producer is not None and y.producer.op is ops.negative:
        return ops.add(x, *y.producer.inputs)
    if x.dtype.is_integer and y.shape == () and x.producer is not None and x.producer.op is ops.add:
        return next((a for a, b in _either_way(x.producer) if b is y), None)
    return None


@rewrites(ops.multiply, switch=Switch.ARITHMETIC)
def simplify_product(node: Node) -> Value | None:
    """`x * 1` is `x`, and `x * -1` is `-x`. Only an integer times zero is zero."""
    for x, y in _either_way(node) if _is_real(node) else ():
        match scalar(y):
            case 1:
                return x
            case -1:
                return ops.negative(x)
            case 0 if x.dtype.is_integer:
                return _filled_like(x, y)
    return None


def _filled_like(model: Value, filling: Value) -> Value:
    return filling if model.shape == () else ops.broadcast_to(filling, ops.shape(model))


@rewrites(ops.divide, switch=Switch.ARITHMETIC)
def multiply_by_exact_reciprocal(node: Node) -> Value | None:
    """Dividing by a power of two is multiplying by one."""
    x, divisor = node.inputs[0], scalar(node.inputs[1])
    if divisor is None or not x.dtype.is_floating or abs(math.frexp(divisor)[0]) != 0.5:
        return None
    limits = np.finfo(x.dtype.dtype)
    fits = float(limits.tiny) <= abs(1 / divisor) <= float(limits.max)
    return ops.multiply(x, literal(1 / divisor, x.dtype)) if fits else None


@rewrites(ops.floor_divide, ops.truncate_divide, switch=Switch.ARITHMETIC)
def drop_division_by_one(node: Node) -> Value | None:
    """An integer `// 1` is itself."""
    x, divisor = node.inputs
    return x if x.dtype.is_integer and scalar(divisor) == 1 else None


@rewrites(ops.power, switch=Switch.ARITHMETIC)
def expand_small_power(node: Node) -> Value | None:
    """Compute a power with multiplies and a square root: if that rounds only once, or under `fast_math`."""
    x, exponent = node.inputs[0], scalar(node.inputs[1])
    if exponent is None or not _is_real(node):
        return None
    if exponent == 0:
        return _filled_like(x, literal(1, x.dtype))
    if x.dtype.is_integer:
        return _repeated_product(x, exponent)
    count, may_round_often = formulas.factors_in_power(exponent), node.fast_math and x.dtype is not dtypes.float16
    if count is None or not (exponent in _ROUNDED_ONCE or may_round_often):
        return None
    base = x if exponent % 1 == 0 else _half_power(x)
    # Inverting first keeps a product that is out of range from spoiling a result that is not.
    return _repeated_product(base if exponent > 0 else ops.divide(literal(1, x.dtype), base), count)


def _half_power(x: Value) -> Value:
    """`pow(x, 0.5)`, which unlike the square root is 0 at -0, and infinite at minus infinity."""
    at_minus_infinity = ops.equal(x, literal(-math.inf, x.dtype))
    return ops.select(at_minus_infinity, literal(math.inf, x.dtype), ops.absolute(ops.sqrt(x)))


def _repeated_product(x: Value, count: int) -> Value:
    if count == 1:
        return x
    half = _repeated_product(x, count // 2)
    square = ops.multiply(half, half)
    return ops.multiply(square, x) if count % 2 else square


@rewrites(ops.negative, ops.logical_not, ops.invert, ops.conjugate, switch=Switch.ARITHMETIC)
def cancel_involution(node: Node) -> Value | None:
    """An op that is its own inverse, done twice, does nothing."""
    inner = node.inputs[0].producer
    return inner.inputs[0] if inner is not None and inner.op is node.op else None


@rewrites(ops.cast, switch=Switch.ARITHMETIC)
def merge_casts(node: Node) -> Value | None:
    """Skip a cast to the same dtype, and a widening within one kind that is followed by another cast."""
    (x,), dtype = node.inputs, node.output.dtype
    if x.dtype is dtype:
        return x
    match x.producer:
        case Node(op=ops.cast, inputs=[source]) if np.can_cast(source.dtype.dtype, x.dtype.dtype):
            if source.dtype.is_bool or dtypes.kind_order(source.dtype) == dtypes.kind_order(x.dtype):
                return ops.cast(source, dtype=dtype)
    return None


def _negates(a: Value, b: Value) -> bool:
    return a.producer is not None and a.producer.op is ops.logical_not and a.producer.inputs[0] is b


@rewrites(ops.logical_and, ops.logical_or, switch=Switch.ARITHMETIC)
def simplify_logic(node: Node) -> Value | None:
    """`and` or `or` with a constant, with the same operand, or with its negation."""
    neutral = node.op is ops.logical_and
    for x, y in _either_way(node):
        if x is y or scalar(y) is neutral:
            return x
        if scalar(y) is not None or _negates(y, x):
            return _filled_like(x, literal(not neutral, dtypes.bool))
    return None


@rewrites(ops.select, switch=Switch.ARITHMETIC)
def simplify_select(node: Node) -> Value | None:
    """A select with a constant or negated condition, between equals, or between bools of which one is constant."""
    condition, x, y = node.inputs
    if x is y and never_stretches(condition, x):
        return x
    if (holds := scalar(condition)) is not None:
        taken, other = (x, y) if holds else (y, x)
        return taken if never_stretches(other, taken) else None
    if condition.producer is not None and condition.producer.op is ops.logical_not:
        return ops.select(condition.producer.inputs[0], y, x)
    if not x.dtype.is_bool:
        return None
    if x is condition or scalar(x) is True:
        return ops.logical_or(condition, y)
    if y is condition or scalar(y) is False:
        return ops.logical_and(condition, x)
    if scalar(x) is False:
        return ops.logical_and(ops.logical_not(condition), y)
    return ops.logical_or(ops.logical_not(condition), x) if scalar(y) is True else None
