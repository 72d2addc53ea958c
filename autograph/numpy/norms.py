"""Norms and condition numbers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from autograph.numpy import linalg, reductions, sizes, ufuncs
from autograph.numpy.errors import require
from autograph.numpy.host import by_numpy
from autograph.numpy.operands import cast, inexact
from autograph.numpy.promotion import rules
from autograph.numpy.registry import implements
from autograph.numpy.sizes import rank
from autograph.runtime import ops
from autograph.runtime.graph import Type
from autograph.tracing import arrays
from autograph.tracing.dispatch import apply
from autograph.tracing.operands import static
from autograph.tracing.tensor import Tensor


def _of_vectors(x: Tensor, order: Any, along: tuple[int, ...]) -> Tensor:
    require(not isinstance(order, str), ValueError, f"Invalid norm order {order!r} for vectors")
    if order is None or order == 2:
        parts = [apply(ops.real, x), apply(ops.imaginary, x)] if x.dtype.is_complex else [x]
        first, *others = (part * part for part in parts)
        return ufuncs.sqrt(reductions.sum(sum(others, first), along))
    if order == math.inf:
        return reductions.max(abs(x), along, initial=0)
    if order == -math.inf:
        return reductions.min(abs(x), along)
    if order in (0, 1):
        return reductions.sum(abs(x) if order else cast(x != 0, x.dtype.real_dtype), along)
    return ufuncs.power_operator(reductions.sum(ufuncs.power_operator(abs(x), order), along), 1 / order)


def _of_matrices(x: Tensor, order: Any, along: tuple[int, ...]) -> Tensor:
    if order in (None, "fro", "f"):
        return _of_vectors(x, 2, along)
    x = sizes.transpose(x, [*(axis for axis in range(rank(x)) if axis not in along), *along])
    if order in (2, -2, "nuc"):
        lengths = linalg.svdvals(x)
    else:
        require(order in (1, -1, math.inf, -math.inf), ValueError, "Invalid norm order for matrices.")
        lengths = reductions.sum(abs(x), -2 if abs(order) == 1 else -1)
    if order == "nuc":
        return reductions.sum(lengths, -1)
    return reductions.max(lengths, -1, initial=0) if order > 0 else reductions.min(lengths, -1)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    x, order = inexact(x), static(ord, "ord")
    along = sizes.as_axes(axis, rank(x))
    is_plain = axis is None and order is None
    require(is_plain or len(along) in (1, 2), ValueError, "Improper number of dimensions to norm.")
    result = (_of_vectors if is_plain or len(along) == 1 else _of_matrices)(x, order, along)
    return reductions.with_axes(result, along, keepdims)


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Tensor:
    along = sizes.as_axes(axis, rank(x := inexact(x)))
    return reductions.with_axes(_of_vectors(x, static(ord, "ord"), along), along, keepdims)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Tensor:
    return norm(x, ord, (-2, -1), keepdims)


@implements(np.linalg.cond)
def cond(x: Any, p: Any = None) -> Tensor:
    order = static(p, "p")
    x = linalg.matrices(x, square=order not in (None, 2, -2))
    require(sizes.count_of(x, (-2, -1)) > 0, LinAlgError, "cond is not defined on empty arrays")
    if order not in (None, 2, -2):  # Our inverse would raise where NumPy's gives infinity.
        return by_numpy(np.linalg.cond, Type(rules().inexact(x.dtype).real_dtype, (x._shape or ())[:-2]), x, p=order)
    s = linalg.svdvals(x)
    ratio = s[..., -1] / s[..., 0] if order == -2 else s[..., 0] / s[..., -1]
    return arrays.select(ratio != ratio, math.inf, ratio)
