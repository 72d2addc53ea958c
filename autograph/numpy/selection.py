"""Choosing each element from among several arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograph.numpy import ufuncs
from autograph.numpy.indexing import true_positions
from autograph.numpy.operands import kind_of, operand, promote, result_type, tensor
from autograph.numpy.registry import implements
from autograph.numpy.sizes import rank
from autograph.runtime import dtypes, ops
from autograph.tracing.dispatch import apply
from autograph.tracing.tensor import Tensor
from autograph.tracing.weak import WeakScalar, weak


@implements(np.where, gives_arrays=True)
def where(condition: Any, *choices: Any) -> Any:
    condition = tensor(condition, dtypes.bool)
    if not choices:
        if not rank(condition):
            raise ValueError("Calling nonzero on 0d arrays is not allowed.")
        return tuple(true_positions(condition))
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    choices = tuple(map(operand, choices))
    dtype = result_type(*choices)
    return apply(ops.select, condition, *[_wrapping(each, dtype) for each in choices])


def _wrapping(value: Any, dtype: dtypes.DType) -> Tensor:
    """Unlike a ufunc, `np.where` lets a Python int wrap round."""
    if kind_of(value) is int and dtype.is_integer and not (type(value) is int and dtype.min <= value <= dtype.max):
        value = tensor(value)
    return tensor(value, dtype)


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Tensor:
    x, low, high = tensor(a), min if a_min is None else a_min, max if a_max is None else a_max
    if x.dtype.is_integer:
        low, high = _within(low, x.dtype.min, is_low=True), _within(high, x.dtype.max, is_low=False)
    steps = [(step, bound) for step, bound in ((ufuncs.maximum, low), (ufuncs.minimum, high)) if bound is not None]
    x, *bounds = promote(x, *[bound for _, bound in steps])
    for (step, _), bound in zip(steps, bounds):
        x = step(x, bound)
    return x if steps else ufuncs.positive(x)


def _within(bound: Any, limit: int, is_low: bool) -> Any:
    """A Python int that lies beyond the dtype's limit on its own side bounds nothing, and is no error."""
    if type(bound) is int:
        return None if (bound <= limit if is_low else bound >= limit) else bound
    if isinstance(bound, WeakScalar) and bound.dtype.is_integer and -(2**63) < limit < 2**63 - 1:
        return weak((ufuncs.maximum if is_low else ufuncs.minimum)(tensor(bound), limit))
    return bound
