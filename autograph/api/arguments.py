"""Reading and checking the arguments of composed ops, so that an error names the op that the user called."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from autograph.runtime import dtypes, shapes
from autograph.runtime.dtypes import DType
from autograph.runtime.errors import DTypeError, ShapeError
from autograph.tracing import arrays
from autograph.tracing.arrays import axis_list as axis_list
from autograph.tracing.arrays import one_size as one_size
from autograph.tracing.operands import as_tensor
from autograph.tracing.tensor import Tensor
from autograph.tracing.tensor_shape import TensorShape

Size = Any  # An int where it is known while tracing, or else an int64 scalar tensor.


def expect(holds: Any, op: str, message: str, *data: Any) -> None:
    """Raise unless `holds`: at once if it is a Python bool, or else in the run. `data` fill the message's `{}`."""
    if holds is False:
        known = [item if not isinstance(item, Tensor) else "?" for item in data]
        raise ShapeError(message.format(*known))._blame(op)
    arrays.require(holds, f"{op}: {message}", *data)


def expect_same_sizes(op: str, role: str, first: Sequence[Size], second: Sequence[Size]) -> None:
    """For ops whose composition would quietly broadcast what must be equal."""
    holds: Any = len(first) == len(second)
    for a, b in zip(first, second):
        if holds is not False and a is not b:
            equal = a == b
            holds = equal if holds is True or equal is False else holds if equal is True else holds & equal
    patterns = [shapes.describe([0] * len(sizes)).replace("0", "{}") for sizes in (first, second)]
    expect(holds, op, f"{role} must be equal, but are {patterns[0]} and {patterns[1]}", *first, *second)


def expect_dtype(dtype: DType, op: str, accepts: Sequence[DType]) -> DType:
    if dtype not in accepts:
        names = ", ".join(accepted.name for accepted in accepts)
        raise DTypeError(f"dtype {dtype.name} is not supported; use tf.cast to get one of {names}")._blame(op)
    return dtype


def typed(value: Any, op: str, accepts: Sequence[DType] = dtypes.FLOATS) -> Tensor:
    """The value as a tensor of one of these dtypes."""
    x = as_tensor(value)
    expect_dtype(x.dtype, op, accepts)
    return x


def ranked(value: Any, op: str, role: str, least: int, most: int = shapes.MAX_RANK) -> Tensor:
    """The value as a tensor whose rank is within bounds. If they leave one choice, an unknown rank becomes known."""
    x = as_tensor(value)
    try:
        shapes.require_rank(x._shape, role, least, most)
    except ShapeError as error:
        raise error._blame(op) from None
    return arrays.ensure_shape(x, [None] * least) if least == most else x


def axis_of(x: Tensor, axis: Any, op: str, extra: int = 0) -> int:
    """An axis of `x`, counted from the front if its rank is known. `extra` counts axes that are about to be added."""
    (position,) = axis_list(axis)
    if x._shape is None:
        return position
    try:
        return shapes.normalize_axis(position, len(x._shape) + extra)
    except ShapeError as error:
        raise error._blame(op) from None


def size_list(value: Any, role: str, count: int | None = None) -> list[Size]:
    """The entries of a vector of integers. `count` is their number, in case the vector's length is not known."""
    value = value._operand() if isinstance(value, TensorShape) else value
    if isinstance(value, (list, tuple)) and not any(item is None for item in value):
        return [one_size(item, role) for item in value]
    vector = arrays.sizes(value)
    if count is not None and not shapes.is_static(vector._shape):
        vector = arrays.ensure_shape(vector, [count])
    return [one_size(item, role) for item in vector]


def at_least(size: Size, least: Size) -> Size:
    both_known = isinstance(size, int) and isinstance(least, int)
    return max(size, least) if both_known else arrays.select(size > least, arrays.integers(size), least)


def known_sizes(sizes: Sequence[Size]) -> list[int | None]:
    """The static shape that goes with these sizes."""
    return [size if isinstance(size, int) else None for size in sizes]


def one_of(value: Any, choices: Collection[Any], op: str, role: str) -> Any:
    if value not in choices:
        raise ValueError(f"{op}: {role} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value
