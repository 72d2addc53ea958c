"""Polynomials as vectors of coefficients: `np.polyval`'s put the highest first, and `np.polynomial`'s the lowest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.polynomial import polynomial, polyutils

from autograph.numpy import axes, sizes, ufuncs
from autograph.numpy.errors import refuse, require
from autograph.numpy.host import by_numpy, host_call
from autograph.numpy.operands import cast, inexact, is_weak, operand, promote, result_type, tensor
from autograph.numpy.picking import trimmed
from autograph.numpy.registry import implements
from autograph.numpy.signals import convolve
from autograph.numpy.sizes import rank
from autograph.runtime import shapes
from autograph.runtime.graph import Type
from autograph.tracing import arrays
from autograph.tracing.operands import static
from autograph.tracing.regions import iterate
from autograph.tracing.tensor import Tensor, TensorLike

_MOST_UNROLLED = 32


def _horner(total: Tensor, coefficients: Tensor, x: Any) -> Tensor:
    """Go on from a total with the coefficients along the first axis, highest first."""
    count, dtype = sizes.size_of(coefficients, 0), result_type(total, coefficients, x)
    if isinstance(count, int) and count <= _MOST_UNROLLED:
        for at in range(count):
            total = ufuncs.add(ufuncs.multiply(total, x), coefficients[at])
        return total

    def step(at: Tensor, total: Tensor) -> tuple[Tensor, Tensor]:
        return at + 1, ufuncs.add(ufuncs.multiply(total, x), coefficients[at])

    shape = sizes.broadcast_shapes(sizes.shape_of(total), sizes.shape_of(coefficients)[1:])
    return iterate(lambda at, _: at < count, step, tensor(0), sizes.broadcast_to(cast(total, dtype), shape))[1]


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Tensor:
    coefficients, x = tensor(p), tensor(x)
    require(rank(coefficients) > 0, TypeError, "iteration over a 0-d array")
    return _horner(arrays.zeros_like(x), coefficients, x)


@implements(polynomial.polyval)
def evaluate(x: Any, c: Any) -> Tensor:
    coefficients, x = sizes.with_rank(inexact(c), 1), operand(x)
    coefficients = coefficients[(..., *[None] * rank(tensor(x)))]
    zeros = x * 0 if is_weak(x) else ufuncs.multiply(x, 0)
    return _horner(ufuncs.add(coefficients[-1], zeros), axes.reverse(coefficients[:-1], 0), x)


def _vectors(*values: Any) -> list[Tensor]:
    found = [sizes.with_rank(tensor(each), 1) for each in values]
    if any(rank(x) > 1 for x in found):
        refuse("A polynomial whose coefficients are not a vector")
    return found


def _aligned(pair: Sequence[Tensor], at_the_front: bool) -> list[Tensor]:
    """Two vectors, of which the shorter is extended with zeros."""
    length = sizes.greatest(*[sizes.size_of(x, 0) for x in pair])
    missing = [length - sizes.size_of(x, 0) for x in pair]
    return [axes.padded(x, *((count, 0) if at_the_front else (0, count))) for x, count in zip(pair, missing)]


@implements(np.polyadd)
def polyadd(a1: Any, a2: Any) -> Tensor:
    return ufuncs.add(*_aligned(_vectors(a1, a2), at_the_front=True))


@implements(np.polysub)
def polysub(a1: Any, a2: Any) -> Tensor:
    return ufuncs.subtract(*_aligned(_vectors(a1, a2), at_the_front=True))


@implements(np.polymul)
def polymul(a1: Any, a2: Any) -> Tensor:
    def without_leading_zeros(x: Tensor) -> Tensor:
        return axes.reverse(_trimmed(axes.padded(axes.reverse(x), 0, 1)))

    return convolve(*map(without_leading_zeros, _vectors(a1, a2)))


@implements(np.polyder)
def polyder(p: Any, m: Any = 1) -> Tensor:
    (x,), order = _vectors(p), int(static(m, "m"))
    require(order >= 0, ValueError, "Order of derivative must be positive (see polyint)")
    for _ in range(order):
        x = ufuncs.multiply(x[:-1], axes.reverse(arrays.arange(sizes.size_of(x, 0))[1:]))
    return x


@implements(np.polyint)
def polyint(p: Any, m: Any = 1, k: Any = None) -> Tensor:
    (x,), order = _vectors(p), int(static(m, "m"))
    require(order >= 0, ValueError, "Order of integral must be positive (see polyder)")
    (constants,) = _vectors(0.0 if k is None else k)
    if constants._shape == (1,) and order > 1:
        constants = ufuncs.multiply(constants, np.ones(order))
    require(sizes.size_of(constants, 0) >= order, ValueError, "k must be a scalar, or have m elements.")
    for at in range(order):
        raised = ufuncs.divide(x, axes.reverse(arrays.arange(sizes.size_of(x, 0)) + 1))
        x = axes.join(promote(raised, constants[at : at + 1]))
    return x


@implements(np.polydiv)
def polydiv(u: Any, v: Any) -> tuple[Tensor, ...]:
    u, v = _vectors(u, v)
    return tuple(host_call("np.polydiv", np.polydiv, [u, v], [Type(result_type(inexact(u), inexact(v)), (None,))] * 2))


@implements(np.polyfit)
def polyfit(x: Any, y: Any, deg: Any, *, w: Any = None) -> Tensor:
    x, y, degree = tensor(x), tensor(y), sizes.as_size(deg)
    operands = [x, y, sizes.size_tensor(degree), *([] if w is None else [tensor(w)])]
    dtype = result_type(tensor(0.0), *operands)
    result = Type(dtype, (degree + 1 if isinstance(degree, int) and degree >= 0 else None, *(y._shape or ())[1:]))

    def function(x: np.ndarray, y: np.ndarray, degree: Any, weights: np.ndarray | None = None) -> Any:
        return np.polyfit(x, y, degree, w=weights)

    return host_call("np.polyfit", function, operands, [result])[0]


def _trimmed(x: Tensor) -> Tensor:
    """A vector without the zeros at its end, though with its first element."""
    return x[: sizes.greatest(trimmed(x, "b")[0].stop, 1)]


@implements(polyutils.trimseq)
def trimseq(seq: Any) -> Tensor:
    if not isinstance(seq, (TensorLike, np.ndarray)) or rank(x := tensor(seq)) != 1:
        refuse("trimseq of anything but a vector")
    return _trimmed(x)


@implements(polyutils.as_series)
def as_series(alist: Any, trim: bool = True) -> list[Tensor]:
    series = [sizes.with_rank(tensor(each), 1) for each in alist]
    for x in series:
        require(sizes.count_of(x) > 0, ValueError, "Coefficient array is empty")
        require(rank(x) == 1, ValueError, "Coefficient array is not 1-d")
        require(not x.dtype.is_bool, ValueError, "Coefficient arrays have no common type")
    return promote(*[inexact(_trimmed(x) if trim else x) for x in series])


def _of_two_series(original: Any, combine: Callable[[Tensor, Tensor], Tensor]) -> None:
    implements(original)(lambda c1, c2: _trimmed(combine(*as_series([c1, c2]))))


_of_two_series(polynomial.polyadd, lambda a, b: ufuncs.add(*_aligned([a, b], at_the_front=False)))
_of_two_series(polynomial.polysub, lambda a, b: ufuncs.subtract(*_aligned([a, b], at_the_front=False)))
_of_two_series(polynomial.polymul, convolve)


@implements(polynomial.polydiv)
def divide(c1: Any, c2: Any) -> tuple[Tensor, ...]:
    a, b = as_series([c1, c2])
    return tuple(
        host_call("np.polynomial.polynomial.polydiv", polynomial.polydiv, [a, b], [Type(a.dtype, (None,))] * 2)
    )


def _by_numpy_along(original: Any, c: Any, axis: Any, **options: Any) -> Tensor:
    x = sizes.with_rank(inexact(c), 1)
    axis = sizes.as_axis(axis, rank(x))
    given = {name: static(value, name) for name, value in options.items()}
    return by_numpy(original, Type(x.dtype, shapes.replace_axis(x._shape or (), axis, None)), x, axis=axis, **given)


@implements(polynomial.polyder)
def derivative(c: Any, m: Any = 1, scl: Any = 1, axis: Any = 0) -> Tensor:
    return _by_numpy_along(polynomial.polyder, c, axis, m=m, scl=scl)


@implements(polynomial.polyint)
def integral(c: Any, m: Any = 1, k: Any = (), lbnd: Any = 0, scl: Any = 1, axis: Any = 0) -> Tensor:
    return _by_numpy_along(polynomial.polyint, c, axis, m=m, k=k, lbnd=lbnd, scl=scl)
