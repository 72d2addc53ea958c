"""The methods that every ufunc has. Each takes NumPy's ufunc and ours, and then the method's own parameters.

Those that no primitive covers are loops, which take the elements in NumPy's order.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograph.numpy import indexing, nan_reductions, reductions, sizes, ufuncs
from autograph.numpy.elementwise import Function
from autograph.numpy.errors import refuse, require
from autograph.numpy.operands import assigned, cast, tensor
from autograph.numpy.promotion import as_dtype, rules
from autograph.numpy.sizes import Size, rank
from autograph.runtime import dtypes, ops
from autograph.runtime.dtypes import DType
from autograph.runtime.ops.primitive import QUIET
from autograph.tracing import arrays, regions
from autograph.tracing.arrays import select
from autograph.tracing.dispatch import apply
from autograph.tracing.tensor import Tensor

_REDUCTIONS: dict[np.ufunc, Function] = {
    **{np.add: reductions.sum, np.multiply: reductions.prod, np.maximum: reductions.max, np.minimum: reductions.min},
    **{np.fmax: nan_reductions.nanmax, np.fmin: nan_reductions.nanmin},
}
_TRUTHS: dict[np.ufunc, Function] = {np.logical_and: reductions.all, np.logical_or: reductions.any}
_RUNNING: dict[np.ufunc, Function] = {np.add: reductions.cumsum, np.multiply: reductions.cumprod}
_COMBINERS = {np.add: "add", np.subtract: "add", np.multiply: "multiply", np.maximum: "max", np.minimum: "min"}


def _working_dtype(ufunc: np.ufunc, x: Tensor, dtype: Any) -> DType:
    """The dtype in which a ufunc reduces. NumPy is asked, and raises if the ufunc cannot."""
    if dtype is None and ufunc in _RUNNING:
        return rules().accumulator(x.dtype)
    wanted = None if dtype is None else as_dtype(dtype).dtype
    return as_dtype(QUIET.copy().run(ufunc.reduce, np.ones(1, x.dtype.dtype), 0, wanted).dtype)


def _for_each(start: int, stop: Size, step: Callable[..., Sequence[Tensor]], *state: Tensor) -> Sequence[Tensor]:
    """`for i in range(start, stop): state = step(i, *state)`."""
    first = sizes.size_tensor(start)
    return regions.iterate(lambda i, *_: i < stop, lambda i, *now: (i + 1, *step(i, *now)), first, *state)[1:]


def reduce(
    ufunc: np.ufunc,
    ours: Function,
    /,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = np._NoValue,
    where: Any = True,
) -> Tensor:
    x = tensor(array)
    x, axes = cast(x, _working_dtype(ufunc, x, dtype)), reductions.reduced_axes(x, axis)
    if initial is None:
        refuse("A reduction with `initial=None`")
    initial = None if initial is np._NoValue else initial
    if ufunc in _REDUCTIONS:
        options = {"dtype": x.dtype} if ufunc in _RUNNING else {}
        return _REDUCTIONS[ufunc](x, axes, keepdims=keepdims, initial=initial, where=where, **options)
    if ufunc in _TRUTHS and initial is None:
        return _TRUTHS[ufunc](x, axes, keepdims=keepdims, where=where)
    if len(axes) > 1:
        ufunc.reduce(np.ones((1, 1), x.dtype.dtype), None)  # It raises if the order matters.
    rows = reductions.merged(x, axes)
    mask = None if where is True else reductions.merged(reductions.mask_for(x, where), axes)
    count, start = sizes.size_of(rows, 0), 0
    if initial is not None or ufunc.identity is not None:
        first = tensor(ufunc.reduce(np.ones(0, x.dtype.dtype), 0, x.dtype.dtype)) if initial is None else initial
        first = sizes.broadcast_to(assigned(first, x.dtype), sizes.shape_of(rows)[1:])
    else:
        message = f"reduction operation {ufunc.__name__} has no identity, so it needs elements and no where mask"
        require(mask is None and count > 0, ValueError, message)
        first, start = rows[0], 1

    def step(i: Tensor, total: Tensor) -> tuple[Tensor]:
        combined = cast(ours(total, rows[i]), x.dtype)
        return (combined if mask is None else select(mask[i], combined, total),)

    return reductions.with_axes(_for_each(start, count, step, first)[0], axes, keepdims)


def _along(method: str, ufunc: np.ufunc, array: Any, axis: Any, dtype: Any) -> tuple[Tensor, int]:
    x = tensor(array)
    require(rank(x) > 0, TypeError, f"cannot {method} on a scalar")
    axes = sizes.as_axes(axis, rank(x))
    require(len(axes) == 1, ValueError, f"{method} does not allow multiple axes")
    return cast(x, _working_dtype(ufunc, x, dtype)), axes[0]


def accumulate(ufunc: np.ufunc, ours: Function, /, array: Any, axis: Any = 0, dtype: Any = None) -> Tensor:
    x, axis = _along("accumulate", ufunc, array, axis, dtype)
    if ufunc in _RUNNING:
        return _RUNNING[ufunc](x, axis, x.dtype)

    def step(i: Tensor, totals: Tensor) -> tuple[Tensor]:
        previous, here = arrays.along(axis, i - 1), arrays.along(axis, i)
        return (totals.at[here].set(cast(ours(totals[previous], x[here]), x.dtype)),)

    return _for_each(1, sizes.size_of(x, axis), step, x)[0]


def reduceat(ufunc: np.ufunc, ours: Function, /, array: Any, indices: Any, axis: Any = 0, dtype: Any = None) -> Tensor:
    (x, axis), starts = _along("reduceat", ufunc, array, axis, dtype), tensor(indices)
    require(starts.dtype.is_integer or starts._shape == (0,), TypeError, "the indices of reduceat must be integers")
    require(rank(starts) == 1, ValueError, "the indices of reduceat must have one dimension")
    starts = cast(starts, dtypes.int64)
    firsts = apply(ops.gather, x, starts, axis=axis)
    stops = arrays.concat([starts, sizes.size_tensor(sizes.size_of(x, axis))[None]])

    def step(i: Tensor, totals: Tensor) -> tuple[Tensor]:
        # A segment that would be empty has its first element all the same.
        segment = x[arrays.along(axis, slice(starts[i], ufuncs.maximum(stops[i + 1], starts[i] + 1)))]
        return (totals.at[arrays.along(axis, i)].set(reduce(ufunc, ours, segment, axis, x.dtype)),)

    return _for_each(0, sizes.size_of(starts, 0), step, firsts)[0]


def outer(ufunc: np.ufunc, ours: Function, A: Any, B: Any, /, *, dtype: Any = None) -> Any:
    require(ufunc.nin == 2, ValueError, "outer product only supported for binary functions")
    a, b = tensor(A), tensor(B)
    return ours(a[(..., *[None] * rank(b))], b, dtype=dtype)


def at(ufunc: np.ufunc, ours: Function, a: Any, indices: Any, b: Any = None, /) -> Tensor:
    require(ufunc.nout == 1, ValueError, "Only single output ufuncs supported at this time")
    require(ufunc.nin == 1 + (b is not None), ValueError, f"{ufunc.__name__}.at takes {ufunc.nin} operands")
    x, others = tensor(a), [] if b is None else [tensor(b)]
    stays = x.dtype in dtypes.NUMBERS and rules().result_type(x.dtype, *[each.dtype for each in others]) is x.dtype
    if ufunc in _COMBINERS and stays and not (x.dtype.is_complex and ufunc in (np.maximum, np.minimum)):
        value = cast(others[0], x.dtype)
        return indexing.setitem(x, indices, -value if ufunc is np.subtract else value, _COMBINERS[ufunc])
    shape = sizes.shape_of(x)
    picked = indexing.getitem(sizes.reshape(arrays.arange(sizes.product(shape)), shape), indices)
    places = sizes.ravel(picked)
    others = [sizes.ravel(sizes.stretch(each, sizes.shape_of(picked))) for each in others]

    def step(i: Tensor, flat: Tensor) -> tuple[Tensor]:
        return (flat.at[places[i]].set(cast(ours(flat[places[i]], *[each[i] for each in others]), x.dtype)),)

    return sizes.reshape(_for_each(0, sizes.size_of(places, 0), step, sizes.ravel(x))[0], shape)


METHODS = {method.__name__: method for method in (reduce, accumulate, reduceat, outer, at)}
