"""Changing dtypes, and asking about dtypes and shapes."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from autograph.numpy import sizes
from autograph.numpy.errors import require
from autograph.numpy.operands import as_python, cast, kind_of, operand, tensor
from autograph.numpy.promotion import as_dtype, rules
from autograph.numpy.registry import implements
from autograph.tracing.tensor import Tensor
from autograph.tracing.weak import LENGTH_BITS


@implements(np.astype, gives_arrays=True)
def astype(x: Any, dtype: Any, /, *, casting: Any = "unsafe", copy: bool = True) -> Tensor:
    x, dtype = tensor(x), as_dtype(dtype)
    if casting != "unsafe" and not np.can_cast(x.dtype.dtype, dtype.dtype, casting):
        raise TypeError(f"Cannot cast array data from {x.dtype.name} to {dtype.name} according to the rule {casting!r}")
    return cast(x, dtype)


@implements(np.result_type)
def result_type(*arrays_and_dtypes: Any) -> np.dtype:
    """A dtype counts as an array of it does."""
    kinds = [
        as_dtype(each) if isinstance(each, (type, str, np.dtype)) else kind_of(operand(each))
        for each in arrays_and_dtypes
    ]
    return rules().result_type(*kinds).dtype


@implements(np.ndim)
def ndim(a: Any) -> int:
    return sizes.rank(tensor(a))


@implements(np.shape)
def shape(a: Any) -> tuple[Any, ...]:
    return tuple(map(_as_python, sizes.shape_of(tensor(a))))


@implements(np.size)
def size(a: Any, axis: Any = None) -> Any:
    x = tensor(a)
    return _as_python(sizes.count_of(x, sizes.as_axes(axis, sizes.rank(x))))


@implements(np.broadcast_shapes)
def broadcast_shapes(*args: Any) -> tuple[Any, ...]:
    shapes = [sizes.as_shape(each) for each in args]
    for length in itertools.chain(*shapes):
        require(length >= 0, ValueError, "negative dimensions are not allowed")
    return tuple(map(_as_python, sizes.broadcast_shapes(*shapes)))


def _as_python(size: sizes.Size) -> Any:
    return as_python(size, LENGTH_BITS)


@implements(np.iscomplexobj)
def iscomplexobj(x: Any) -> bool:
    return tensor(x).dtype.is_complex


@implements(np.isrealobj)
def isrealobj(x: Any) -> bool:
    return not iscomplexobj(x)
