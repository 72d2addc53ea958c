"""ONNX rules for arithmetic, logic and casts."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from autograph.export.onnx.registry import maps
from autograph.export.onnx.writer import NotExportableError, OnnxValue, op, require, where
from autograph.runtime import dtypes, ops
from autograph.runtime.graph import Node

_OPERATORS: dict[ops.Primitive, Callable[..., OnnxValue]] = {
    ops.identity: lambda x: x,
    ops.unspecified: lambda x: x,
    ops.stop_gradient: lambda x: x,
    ops.select: where,
    ops.add: lambda x, y: op("StringConcat", x, y) if x.dtype is dtypes.string else x + y,
    ops.subtract: operator.sub,
    ops.multiply: operator.mul,
    ops.divide: operator.truediv,
    ops.negative: operator.neg,
    ops.absolute: abs,
    ops.equal: OnnxValue.equals,
    ops.not_equal: lambda x, y: ~x.equals(y),
    ops.less: operator.lt,
    ops.less_equal: operator.le,
    ops.greater: operator.gt,
    ops.greater_equal: operator.ge,
    **dict.fromkeys([ops.logical_and, ops.bitwise_and], operator.and_),
    **dict.fromkeys([ops.logical_or, ops.bitwise_or], operator.or_),
    **dict.fromkeys([ops.logical_not, ops.invert], operator.invert),
    ops.bitwise_xor: operator.xor,
}
_NAMES: dict[ops.Primitive, str] = {
    ops.maximum: "Max",
    ops.minimum: "Min",
    ops.rint: "Round",
    **{each: each.name for each in (ops.floor, ops.ceil, ops.sqrt, ops.exp, ops.log, ops.sin, ops.cos, ops.tanh)},
}


@maps(*_OPERATORS)
def _operator(node: Node, *operands: OnnxValue) -> OnnxValue:
    return _OPERATORS[node.op](*operands)


@maps(*_NAMES)
def _same_meaning(node: Node, *operands: OnnxValue) -> OnnxValue:
    return op(_NAMES[node.op], *operands)


@maps(ops.sign)
def _sign(node: Node, x: OnnxValue) -> OnnxValue:
    return where(x.is_nan(), x, op("Sign", x)) if x.dtype.is_floating else op("Sign", x)


@maps(ops.power)
def _power(node: Node, x: OnnxValue, y: OnnxValue) -> Any:
    # ONNX Runtime takes integers through floats, and loses their low digits.
    return op("Pow", x, y) if x.dtype.is_floating else NotImplemented


@maps(ops.cast)
def _cast(node: Node, x: OnnxValue) -> OnnxValue:
    dtype = node.attrs["dtype"]
    if not (x.dtype.is_floating and dtype.is_integer):
        return x.cast(dtype)
    x = x.cast(dtypes.promote(x.dtype, dtypes.float32) or x.dtype)
    high, low = x >= float(dtype.max + 1), x <= float(dtype.min)
    inside = where(high | low | x.is_nan(), 0, x).cast(dtype)
    return where(high, dtype.max, where(low, dtype.min, inside))


@maps(ops.bitcast)
def _bitcast(node: Node, x: OnnxValue) -> OnnxValue:
    dtype = node.attrs["dtype"]
    if dtype is not x.dtype and not (dtype.is_integer and x.dtype.is_integer):
        raise NotExportableError("A bitcast to or from a float", "use tf.cast and arithmetic.")
    return x.cast(dtype)


def _truncated(node: Node, x: OnnxValue, y: OnnxValue) -> tuple[OnnxValue, OnnxValue]:
    """The quotient that is rounded towards zero, and its remainder."""
    if x.dtype.is_floating:
        ratio = x / y
        return where(ratio < 0, op("Ceil", ratio), op("Floor", ratio)), op("Mod", x, y, fmod=1)
    divisor = node.inputs[1].constant
    if divisor is not None and not divisor.all():  # ONNX Runtime would not load the model, though this may never run.
        require(x.writer.constant(False, dtypes.bool), "integer division by zero")
        y = y.like(np.ones_like(divisor))
    if x.dtype.is_unsigned or (divisor is not None and not np.any(divisor == -1)):
        quotient = x / y
    else:  # The least integer over -1 would end the process.
        flips = y.equals(-1)
        quotient = where(flips, -x, x / where(flips, 1, y))
    return quotient, x - quotient * y


@maps(ops.truncate_divide, ops.truncate_mod)
def _truncating(node: Node, x: OnnxValue, y: OnnxValue) -> OnnxValue:
    return _truncated(node, x, y)[node.op is ops.truncate_mod]


@maps(ops.floor_divide, ops.floor_mod)
def _flooring(node: Node, x: OnnxValue, y: OnnxValue) -> OnnxValue:
    quotient, remainder = _truncated(node, x, y)
    rounded_up = ~remainder.equals(0) & ((remainder < 0) ^ (y < 0))
    if node.op is ops.floor_mod:
        return where(rounded_up, remainder + y, remainder)
    if x.dtype.is_integer:
        return quotient - rounded_up.cast(x.dtype)
    # Going through the exact remainder makes 1.0 // 0.1 nine, as in Python.
    return where(y.equals(0), quotient, op("Round", (x - remainder) / y - rounded_up.cast(x.dtype)))


@maps(ops.left_shift, ops.right_shift)
def _shift(node: Node, x: OnnxValue, count: OnnxValue) -> OnnxValue:
    bits, known = 8 * x.dtype.size, node.inputs[1].constant
    unsigned = dtypes.uint64 if bits == 64 else dtypes.uint32
    fits = None if known is not None and np.all((known >= 0) & (known < bits)) else (count >= 0) & (count < bits)
    amount = (count if fits is None else where(fits, count, 0)).cast(unsigned)

    def shifted(value: OnnxValue, direction: str) -> OnnxValue:
        result = op("BitShift", value.cast(unsigned), amount, direction=direction).cast(x.dtype)
        return result if fits is None else where(fits, result, 0)

    if node.op is ops.left_shift or x.dtype.is_unsigned:
        return shifted(x, "LEFT" if node.op is ops.left_shift else "RIGHT")
    signs = -(x < 0).cast(x.dtype)  # Flipping a negative number's bits, before and after, shifts ones in.
    return shifted(x ^ signs, "RIGHT") ^ signs
