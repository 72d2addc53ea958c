"""Functions that combine the elements along axes, and running totals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograph.numpy import sizes, ufuncs
from autograph.numpy.elementwise import Function, on_parts, parts, widened
from autograph.numpy.errors import refuse, require
from autograph.numpy.operands import assigned, cast, constant, tensor
from autograph.numpy.promotion import as_dtype, rules
from autograph.numpy.registry import implements
from autograph.numpy.sizes import rank
from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.ops.reductions import neutral
from autograph.tracing import arrays
from autograph.tracing.arrays import select
from autograph.tracing.dispatch import apply
from autograph.tracing.tensor import Tensor

_SHORT_SUM = 1024  # Shared among the lanes of vectors, so many terms round about as often as in pairs.
_ON_BOOLS = {"add": ops.reduce_any, "max": ops.reduce_any, "mul": ops.reduce_all, "min": ops.reduce_all}


def reduced_axes(x: Tensor, axis: Any) -> tuple[int, ...]:
    """The axes that a ufunc reduces. It lets a scalar have an axis 0."""
    return () if rank(x) == 0 and type(axis) is int and axis in (0, -1) else sizes.as_axes(axis, rank(x))


def masked(x: Tensor, where: Any, filling: Any) -> Tensor:
    """The tensor with another value wherever a reduction's `where` is false."""
    return x if where is True else select(mask_for(x, where), x, filling)


def mask_for(x: Tensor, where: Any) -> Tensor:
    mask = tensor(where)
    if not mask.dtype.is_bool:
        raise TypeError(f"Cannot cast array data from {mask.dtype.name} to bool according to the rule 'safe'")
    return sizes.broadcast_to(mask, sizes.shape_of(x))


def _reduce(op: ops.Reduction, x: Tensor, axes: Sequence[int], keepdims: bool, where: Any = True) -> Tensor:
    op = _ON_BOOLS.get(op.combine, op) if x.dtype.is_bool else op
    if where is not True:
        x = masked(x, where, constant(neutral(op.combine, x.dtype), x.dtype))
    if not axes:
        return x
    terms = shapes.size(tuple(x._shape[axis] for axis in axes if x._shape))
    is_long_sum = op is ops.reduce_sum and (terms is None or terms > _SHORT_SUM)
    working = cast(x, rules().long_sum(x.dtype)) if is_long_sum else x
    return cast(apply(op, working, axes=tuple(axes), keepdims=bool(keepdims)), x.dtype)


def _accumulated(a: Any, dtype: Any) -> Tensor:
    x = tensor(a)
    return cast(x, rules().accumulator(x.dtype) if dtype is None else as_dtype(dtype))


def _total(original: Any, op: ops.Reduction, combine: Function) -> Function:
    @implements(original)
    def function(
        a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> Tensor:
        x = _accumulated(a, dtype)
        result = _reduce(op, x, reduced_axes(x, axis), keepdims, where)
        return result if initial is None else combine(assigned(initial, x.dtype), result)

    return function


sum = _total(np.sum, ops.reduce_sum, ufuncs.add)
prod = _total(np.prod, ops.reduce_prod, ufuncs.multiply)


def _truth(original: Any, op: ops.Reduction) -> Function:
    @implements(original)
    def function(a: Any, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> Tensor:
        x = cast(tensor(a), dtypes.bool)
        return _reduce(op, x, reduced_axes(x, axis), keepdims, where)

    return function


all = _truth(np.all, ops.reduce_all)
any = _truth(np.any, ops.reduce_any)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    return sum(cast(tensor(a), dtypes.bool), axis, keepdims=keepdims)


# Extremes.


def merged(x: Tensor, axes: Sequence[int]) -> Tensor:
    """The tensor with some axes made into one, which comes first."""
    kept = [axis for axis in range(rank(x)) if axis not in axes]
    moved = sizes.transpose(x, [*sorted(axes), *kept])
    return (
        moved
        if len(axes) == 1
        else sizes.reshape(moved, [sizes.count_of(x, axes), *sizes.shape_of(moved)[len(axes) :]])
    )


def with_axes(result: Tensor, axes: Sequence[int], keepdims: bool) -> Tensor:
    """A reduction's result, with an axis of size 1 for each that is gone, if they are to be kept."""
    if not (keepdims and axes):
        return result
    return result[tuple(None if axis in axes else slice(None) for axis in range(rank(result) + len(axes)))]


def _position(op: ops.ArgExtreme, x: Tensor, axis: int) -> Tensor:
    if not x.dtype.is_complex:
        return apply(op, x, axis=axis)
    # The real parts decide, and then the imaginary ones. The first NaN comes before both.
    (real, imaginary), extreme = parts(x), ops.reduce_max if op is ops.argmax else ops.reduce_min
    is_best = real == _reduce(extreme, real, [axis], True)
    is_best &= imaginary == _reduce(extreme, imaginary, [axis], True, is_best)
    return apply(ops.argmax, cast(is_best, dtypes.int8) + 2 * cast(ufuncs.isnan(x), dtypes.int8), axis=axis)


def _argument(original: Any, op: ops.ArgExtreme) -> Function:
    @implements(original)
    def function(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
        x = tensor(a)
        flat, along = sizes.along_axis(x if rank(x) else x[None], axis)
        return with_axes(
            _position(op, flat, along), range(rank(x)) if axis is None or not rank(x) else [along], keepdims
        )

    return function


argmax = _argument(np.argmax, ops.argmax)
argmin = _argument(np.argmin, ops.argmin)


def _extreme(originals: Sequence[Any], op: ops.Reduction, position: ops.ArgExtreme, combine: Function) -> Function:
    name = f"{op.combine}imum"

    @implements(*originals)
    def function(a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True) -> Tensor:
        x = tensor(a)
        axes = reduced_axes(x, axis)
        if initial is None:
            require(where is True, ValueError, f"reduction operation '{name}' needs 'initial' to use a where mask")
            message = f"zero-size array to reduction operation {name} which has no identity"
            require(sizes.count_of(x, axes) > 0, ValueError, message)
        if not x.dtype.is_complex:
            result = _reduce(op, x, axes, keepdims, where)
            return result if initial is None else combine(assigned(initial, x.dtype), result)
        if initial is not None:
            refuse(f"The {name} of complex numbers and an initial value")
        rows = merged(x, axes)
        is_best = (
            _position(position, rows, 0) == arrays.arange(sizes.size_of(rows, 0))[(..., *[None] * (rank(rows) - 1))]
        )
        return with_axes(on_parts(lambda part: _reduce(op, part, [0], False, is_best), rows), axes, keepdims)

    return function


max = _extreme((np.max, np.amax), ops.reduce_max, ops.argmax, ufuncs.maximum)
min = _extreme((np.min, np.amin), ops.reduce_min, ops.argmin, ufuncs.minimum)


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    x = tensor(a)
    return ufuncs.subtract(max(x, axis, keepdims=keepdims), min(x, axis, keepdims=keepdims))


# Moments.


def _count(x: Tensor, axes: Sequence[int], keepdims: bool, where: Any) -> Tensor:
    if where is True:
        return sizes.size_tensor(sizes.count_of(x, axes))
    return sum(mask_for(x, where), axes, dtypes.int64, keepdims=keepdims)


def _divided(total: Tensor, count: Tensor) -> Tensor:
    """In the total's own dtype. A count may be beyond float16."""
    if total.dtype not in dtypes.INEXACT:
        return cast(ufuncs.divide(total, count), total.dtype)
    return cast(on_parts(lambda part: part / cast(count, part.dtype), widened(total)), total.dtype)


@implements(np.mean)
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True) -> Tensor:
    x = tensor(a)
    axes, wanted = sizes.as_axes(axis, rank(x)), rules().inexact(x.dtype) if dtype is None else as_dtype(dtype)
    total = _reduce(ops.reduce_sum, widened(cast(x, wanted)), axes, keepdims, where)
    return cast(_divided(total, _count(x, axes, keepdims, where)), wanted)


def variance(
    x: Tensor, axis: Any, dtype: Any, ddof: Any, keepdims: bool, where: Any, centre: Any
) -> tuple[Tensor, Tensor]:
    """The variance, and the degrees of freedom."""
    axes, wanted = sizes.as_axes(axis, rank(x)), rules().inexact(x.dtype) if dtype is None else as_dtype(dtype)
    if wanted not in dtypes.INEXACT or (x.dtype.is_complex and dtype is not None):
        refuse(f"A variance in {wanted.name}")
    deviation = ufuncs.subtract(x, mean(x, axes, wanted, keepdims=True, where=where) if centre is None else centre)
    deviation = masked(deviation, where, 0)  # Before it is squared, or a NaN that is left out would spoil the gradient.
    squares = ufuncs.add(*map(ufuncs.square, parts(deviation))) if deviation.dtype.is_complex else deviation * deviation
    total = _reduce(ops.reduce_sum, squares if dtype is None else cast(squares, wanted), axes, keepdims)
    freedom = ufuncs.subtract(_count(x, axes, keepdims, where), ddof)
    return _divided(
        total if total.dtype in dtypes.INEXACT else cast(total, wanted), ufuncs.maximum(freedom, 0)
    ), freedom


def spread(original: Any, finish: Function) -> Function:
    """A function with the parameters of `np.var`, from one with those of `variance`."""

    @implements(original)
    def function(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        *,
        ddof: Any = 0,
        keepdims: bool = False,
        where: Any = True,
        mean: Any = None,
        correction: Any = None,
    ) -> Tensor:
        if correction is not None and not (type(ddof) is int and ddof == 0):
            raise ValueError("ddof and correction can't be provided simultaneously.")
        return finish(tensor(a), axis, dtype, ddof if correction is None else correction, keepdims, where, mean)

    return function


var = spread(np.var, lambda *arguments: variance(*arguments)[0])
std = spread(np.std, lambda *arguments: ufuncs.sqrt(variance(*arguments)[0]))


# Running totals.


def _running(original: Any, op: ops.Cumulative) -> Function:
    @implements(original)
    def function(a: Any, axis: Any = None, dtype: Any = None) -> Tensor:
        x, along = sizes.along_axis(sizes.with_rank(_accumulated(a, dtype), 1), axis)
        return cast(apply(op, cast(x, dtypes.int64) if x.dtype.is_bool else x, axis=along), x.dtype)

    return function


cumsum = _running(np.cumsum, ops.cumsum)
cumprod = _running(np.cumprod, ops.cumprod)


def _with_initial(name: str, running: Function, first: int) -> None:
    def function(x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: bool = False) -> Tensor:
        x = sizes.with_rank(tensor(x), 1)
        require(axis is not None or rank(x) == 1, ValueError, "For arrays of more than one dimension, give an axis.")
        result, along = running(x, axis, dtype), sizes.as_axis(axis or 0, rank(x))
        paddings = constant([[include_initial and axis == along, 0] for axis in range(rank(x))], dtypes.int64)
        return apply(ops.pad, result, paddings, constant(first, result.dtype)) if include_initial else result

    if hasattr(np, name):  # Since NumPy 2.1.
        implements(getattr(np, name))(function)


_with_initial("cumulative_sum", cumsum, 0)
_with_initial("cumulative_prod", cumprod, 1)
