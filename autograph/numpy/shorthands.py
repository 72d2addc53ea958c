"""The objects that make an array from a subscript: `np.r_`, `np.c_`, `np.mgrid` and `np.ogrid`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autograph.numpy import axes, creation, sizes, ufuncs
from autograph.numpy.errors import refuse, require
from autograph.numpy.joining import concatenate
from autograph.numpy.operands import cast, operand, result_type, tensor
from autograph.numpy.sizes import Size, rank
from autograph.runtime import dtypes
from autograph.tracing import arrays
from autograph.tracing.tensor import Tensor


def _bounds(span: Any) -> tuple[Any, Any, Any]:
    if type(span) is not slice or span.stop is None:
        refuse("A grid of anything but slices with a stop")
    return (
        operand(0 if span.start is None else span.start),
        operand(span.stop),
        operand(1 if span.step is None else span.step),
    )


def _count(step: Any) -> Size | None:
    """An imaginary step stands for a number of points, the last of which is the stop."""
    if type(step) is complex:
        return int(abs(step))
    return cast(abs(tensor(step)), dtypes.int64) if tensor(step).dtype.is_complex else None


def _numbers(span: slice) -> Tensor:
    start, stop, step = _bounds(span)
    return (
        creation.arange(start, stop, step) if (count := _count(step)) is None else creation.linspace(start, stop, count)
    )


def _side_by_side(key: Any, in_columns: bool) -> Tensor:
    given = key if isinstance(key, tuple) else (key,)
    if any(isinstance(item, str) for item in given):
        refuse("np.r_ or np.c_ with a string")
    items = [_numbers(item) if type(item) is slice else operand(item) for item in given]
    parts = [sizes.with_rank(tensor(item, result_type(*items)), 1) for item in items]
    return concatenate([x[:, None] if rank(x) == 1 else x for x in parts], -1) if in_columns else concatenate(parts)


def _grid(key: Any, is_sparse: bool) -> Any:
    if not isinstance(key, tuple):
        return _numbers(key)
    bounds, points = [_bounds(span) for span in key], []
    dtype = result_type(*[0.0 if tensor(each).dtype.is_complex else each for three in bounds for each in three])
    for start, stop, step in bounds:
        length = ufuncs.subtract(stop, start)
        if (count := _count(step)) is None:
            require(step != 0, ZeroDivisionError, "division by zero")
            is_known = not any(isinstance(each, Tensor) for each in (start, stop, step))
            count = (
                math.ceil((stop - start) / step)
                if is_known
                else cast(ufuncs.ceil(ufuncs.divide(length, step)), dtypes.int64)
            )
            require(is_sparse or count >= 0, ValueError, "negative dimensions are not allowed")
        else:
            step = ufuncs.divide(length, axes.number(sizes.greatest(count - 1, 1)))
        points.append(cast(arrays.arange(count), dtype) * tensor(step, dtype) + tensor(start, dtype))
    spread = [axes.on_axis(x, axis, len(points)) for axis, x in enumerate(points)]
    shape = [sizes.size_of(x, 0) for x in points]
    return tuple(spread) if is_sparse else arrays.stack([sizes.broadcast_to(x, shape) for x in spread])


SHORTHANDS: dict[int, Callable[[Any], Any]] = {
    id(np.r_): lambda key: _side_by_side(key, in_columns=False),
    id(np.c_): lambda key: _side_by_side(key, in_columns=True),
    id(np.mgrid): lambda key: _grid(key, is_sparse=False),
    id(np.ogrid): lambda key: _grid(key, is_sparse=True),
}
"""By the id of each object, what it gives for a subscript."""
