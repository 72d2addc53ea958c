"""Questions about whole arrays and about kinds of number, and replacing those that are not finite."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autograph.numpy import elementary, reductions, sizes, ufuncs
from autograph.numpy.elementwise import on_parts
from autograph.numpy.errors import require
from autograph.numpy.operands import is_weak, tensor
from autograph.numpy.registry import implements
from autograph.runtime import dtypes, ops
from autograph.tracing import arrays
from autograph.tracing.dispatch import apply
from autograph.tracing.regions import either
from autograph.tracing.tensor import Tensor


def _answer(fits: Any, compare: Any) -> Any:
    """A Python bool: false if the shapes do not fit, and otherwise whether a comparison holds everywhere."""
    return sizes.as_python(either(fits, lambda: reductions.all(compare()), lambda: tensor(False)))


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    a, b = tensor(a1), tensor(a2)

    def compare() -> Tensor:
        return ufuncs.equal(a, b) | (ufuncs.isnan(a) & ufuncs.isnan(b)) if equal_nan else ufuncs.equal(a, b)

    return _answer(sizes.have_same_shape(a, b), compare)


@implements(np.array_equiv)
def array_equiv(a1: Any, a2: Any) -> Any:
    a, b = tensor(a1), tensor(a2)
    pairs = zip(reversed(sizes.shape_of(a)), reversed(sizes.shape_of(b)))
    return _answer(sizes.every((m == n) | (m == 1) | (n == 1) for m, n in pairs), lambda: ufuncs.equal(a, b))


@implements(np.iscomplex)
def iscomplex(x: Any) -> Tensor:
    x = tensor(x)
    return apply(ops.imaginary, x) != 0 if x.dtype.is_complex else arrays.zeros_like(x, dtypes.bool)


@implements(np.isreal)
def isreal(x: Any) -> Any:
    if is_weak(x):  # A Python number answers with a Python bool.
        return x.imag == 0
    return ~iscomplex(x)


def _real(x: Any) -> Tensor:
    x = tensor(x)
    require(not x.dtype.is_complex, TypeError, "This operation is ambiguous for complex values.")
    return x


@implements(np.isposinf)
def isposinf(x: Any) -> Tensor:
    return ufuncs.equal(_real(x), math.inf)


@implements(np.isneginf)
def isneginf(x: Any) -> Tensor:
    return ufuncs.equal(_real(x), -math.inf)


@implements(np.angle)
def angle(z: Any, deg: bool = False) -> Tensor:
    z = tensor(z)
    real, imaginary = (apply(ops.real, z), apply(ops.imaginary, z)) if z.dtype.is_complex else (z, 0)
    radians = elementary.arctan2(imaginary, real)
    return radians * (180 / math.pi) if deg else radians


@implements(np.nan_to_num)
def nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Tensor:
    def replaced(part: Tensor) -> Tensor:
        largest = float(np.finfo(part.dtype.dtype).max)
        tests = part != part, part == math.inf, part == -math.inf
        for test, new in zip(
            tests, (nan, largest if posinf is None else posinf, -largest if neginf is None else neginf)
        ):
            part = arrays.select(test, sizes.stretch(tensor(new, part.dtype), sizes.shape_of(part)), part)
        return part

    x = tensor(x)
    return on_parts(replaced, x) if x.dtype in dtypes.INEXACT else x


@implements(np.asarray_chkfinite, gives_arrays=True)
def asarray_chkfinite(a: Any, dtype: Any = None) -> Tensor:
    x = tensor(a, dtype)
    require(reductions.all(ufuncs.isfinite(x)), ValueError, "array must not contain infs or NaNs")
    return x
