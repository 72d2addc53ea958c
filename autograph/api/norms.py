"""Norms, and scaling tensors by them."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable
from typing import Any

from autograph.api.arguments import axis_list, axis_of, expect, typed
from autograph.api.elementwise import conj, real, root, rsqrt
from autograph.api.layout import squeeze
from autograph.api.reductions import reduce_max, reduce_sum
from autograph.runtime import dtypes, ops
from autograph.tracing import arithmetic, arrays
from autograph.tracing.arrays import cast, select
from autograph.tracing.dispatch import apply
from autograph.tracing.indexed_slices import IndexedSlices
from autograph.tracing.operands import as_tensor
from autograph.tracing.staging.alternatives import split, unless_none
from autograph.tracing.tensor import Tensor


def _sum_of_squares(x: Tensor, axis: Any = None, keepdims: bool = False) -> Tensor:
    return reduce_sum(real(x * conj(x)), axis, keepdims)


def norm(
    tensor: Any, ord: Any = "euclidean", axis: Any = None, keepdims: bool | None = None, name: str | None = None
) -> Tensor:
    """The norm of the vectors along one axis, of the matrices on a pair of axes, or of all elements as one vector.

    `ord` is "euclidean" or a positive number; for matrices it is "euclidean", "fro", 1, 2 or infinity.
    """
    x = typed(tensor, "norm", dtypes.INEXACT)
    axes = None if axis is None else [axis_of(x, item, "norm") for item in axis_list(axis)]
    expect(axes is None or 0 < len(set(axes)) == len(axes) <= 2, "norm", f"{axes} is not one axis or a pair of axes")
    is_matrix = axes is not None and len(axes) == 2
    if ord == "euclidean" or ord == ("fro" if is_matrix else 2):
        result = root(_sum_of_squares(x, axes, bool(keepdims)))
    elif isinstance(ord, str) or not (ord in (1, 2, math.inf) if is_matrix else ord > 0):
        raise ValueError(f"norm: {ord!r} is not the order of a {'matrix' if is_matrix else 'vector'} norm")
    elif axes is not None and is_matrix:
        result = _operator_norm(x, ord, *axes)
        result = result if keepdims else squeeze(result, axes)
    elif ord in (1, math.inf):
        result = (reduce_sum if ord == 1 else reduce_max)(abs(x), axes, bool(keepdims))
    else:
        total = reduce_sum(abs(x) ** ord, axes, bool(keepdims))
        result = select(total == 0, 0, select(total == 0, 1, total) ** (1 / ord))
    return cast(result, x.dtype)


def _operator_norm(x: Tensor, order: float, rows: int, columns: int) -> Tensor:
    if order != 2:
        summed, greatest = (rows, columns) if order == 1 else (columns, rows)
        return reduce_max(reduce_sum(abs(x), summed, keepdims=True), greatest, keepdims=True)
    axes = range(arrays.rank(x, "norm"))
    matrices = arrays.transpose(x, [*(axis for axis in axes if axis not in (rows, columns)), rows, columns])
    greatest_values = reduce_max(apply(ops.svd, matrices, full_matrices=False, vectors="none")[0], -1)
    return greatest_values[tuple(None if axis in (rows, columns) else slice(None) for axis in axes)]


def reduce_euclidean_norm(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The square root of the sum of squares along axes."""
    x = typed(input_tensor, "reduce_euclidean_norm", dtypes.INEXACT)
    return cast(root(_sum_of_squares(x, axis, keepdims)), x.dtype)


def normalize(tensor: Any, ord: Any = "euclidean", axis: Any = None, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The tensor divided by its `norm`, and that norm."""
    x = as_tensor(tensor)
    length = norm(x, ord, axis, keepdims=True)
    return x / length, length


def l2_normalize(x: Any, axis: Any = None, epsilon: Any = 1e-12, name: str | None = None, dim: Any = None) -> Tensor:
    """Scale to a Euclidean norm of 1 along axes. A squared norm below `epsilon` counts as that."""
    x = typed(x, "l2_normalize", dtypes.INEXACT)
    return x * rsqrt(arithmetic.maximum(_sum_of_squares(x, dim if axis is None else axis, keepdims=True), epsilon))


def _values(item: Any) -> Tensor:
    return item.values if isinstance(item, IndexedSlices) else as_tensor(item)


def _with_values(item: Any, values: Tensor) -> Any:
    return IndexedSlices(values, item.indices, item.dense_shape) if isinstance(item, IndexedSlices) else values


def clip_by_norm(t: Any, clip_norm: Any, axes: Any = None, name: str | None = None) -> Any:
    """Scale a tensor down, if need be, so that its Euclidean norm along `axes` is at most `clip_norm`."""
    x = typed(_values(t), "clip_by_norm")
    length = root(_sum_of_squares(x, axes, keepdims=True))
    fits = length < clip_norm
    return _with_values(t, x * select(fits, 1, cast(clip_norm, x.dtype)) / select(fits, 1, length))


def _squared_norm(item: Any) -> Any:
    return 0.0 if item is None else _sum_of_squares(typed(_values(item), "global_norm"))


def global_norm(t_list: Iterable[Any], name: str | None = None) -> Tensor:
    """The Euclidean norm of the elements of several tensors together. None is skipped."""
    squares = [split(item, _squared_norm) for item in t_list if item is not None]
    return root(as_tensor(functools.reduce(arithmetic.add, squares))) if squares else arrays.zero(dtypes.float32)


def clip_by_global_norm(
    t_list: Iterable[Any], clip_norm: Any, use_norm: Any = None, name: str | None = None
) -> tuple[list[Any], Tensor]:
    """The tensors, scaled down together to a `global_norm` of at most `clip_norm`; and the norm that they had."""
    items = list(t_list)
    length = global_norm(items) if use_norm is None else as_tensor(use_norm)
    exceeds = length > clip_norm
    # The difference makes everything NaN if the norm is not finite, as a sign of trouble.
    scale = select(exceeds, cast(clip_norm, length.dtype), 1) / select(exceeds, length, 1) + (length - length)

    def scaled(item: Any) -> Any:
        return _with_values(item, _values(item) * cast(scale, _values(item).dtype))

    return [unless_none(item, scaled) for item in items], length
