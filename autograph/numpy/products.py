"""Products of vectors, matrices and tensors."""

from __future__ import annotations

import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograph.api import contractions
from autograph.numpy import reductions, sizes, ufuncs
from autograph.numpy.elementwise import Function, widened, with_formula
from autograph.numpy.errors import refuse, require
from autograph.numpy.operands import cast, promote, tensor
from autograph.numpy.promotion import as_dtype
from autograph.numpy.registry import implements
from autograph.numpy.sizes import rank
from autograph.runtime import dtypes, ops
from autograph.tracing import arrays
from autograph.tracing.dispatch import apply
from autograph.tracing.operands import static
from autograph.tracing.tensor import Tensor

_MISALIGNED = "shapes are not aligned: the summed axes have sizes {} and {}"


def _strong(*values: Any) -> list[Tensor]:
    return promote(*map(tensor, values))


def _summing(contract: Function, *factors: Tensor) -> Tensor:
    """A sum of products of one dtype. Bools are counted, and float16 is rounded once."""
    dtype = factors[0].dtype
    return cast(contract(*[cast(x, dtypes.int64) if dtype.is_bool else widened(x) for x in factors]), dtype)


def _along_last(a: Tensor, b: Tensor) -> Tensor:
    """Dot products along the last axis. As a sum, one fuses with its neighbours."""
    sizes.require_equal(sizes.size_of(a, -1), sizes.size_of(b, -1), _MISALIGNED)
    return arrays.reduce(ops.reduce_sum, a * b, -1)


def _matmul(a: Tensor, b: Tensor) -> Tensor:
    if rank(a) == rank(b) == 1:
        return _along_last(a, b)
    left, right = a if rank(a) > 1 else a[None], b if rank(b) > 1 else b[:, None]
    product = apply(ops.matmul, left, right, transpose_a=False, transpose_b=False)
    return product[..., 0, :] if left is not a else product[..., 0] if right is not b else product


def _generalised(name: str, ranks: tuple[int, int], contract: Function) -> Any:
    """A ufunc on whole vectors or matrices, if this version of NumPy has it."""

    def formula(a: Tensor, b: Tensor) -> Tensor:
        require(rank(a) >= ranks[0] and rank(b) >= ranks[1], ValueError, f"{name}: an operand has too few dimensions")
        return _summing(contract, a, b)

    original = getattr(np, name, None)
    return original and implements(original)(with_formula(original, formula))


def _conjugate(x: Tensor) -> Tensor:
    return apply(ops.conjugate, x) if x.dtype.is_complex else x


matmul = _generalised("matmul", (1, 1), _matmul)
matvec = _generalised("matvec", (2, 1), lambda a, b: _matmul(a, b[..., None])[..., 0])
vecmat = _generalised("vecmat", (1, 2), lambda a, b: _matmul(_conjugate(a)[..., None, :], b)[..., 0, :])
_vecdot = _generalised("vecdot", (1, 1), lambda a, b: _along_last(_conjugate(a), b))


@implements(np.vecdot)
def vecdot(x1: Any, x2: Any, /, *, axis: int = -1, dtype: Any = None) -> Tensor:
    a, b = (sizes.move_axis(x, sizes.as_axis(axis, rank(x)), -1) if rank(x) else x for x in map(tensor, (x1, x2)))
    return _vecdot(a, b, dtype=dtype)


@implements(np.dot)
def dot(a: Any, b: Any) -> Tensor:
    a, b = _strong(a, b)
    if not (rank(a) and rank(b)):
        return ufuncs.multiply(a, b)
    return _summing(_matmul, a, b) if rank(b) <= 2 or rank(a) == 1 else _tensordot(a, b, [-1], [-2])


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Tensor:
    a, b = _strong(a, b)
    return _tensordot(a, b, [-1], [-1]) if rank(a) and rank(b) else ufuncs.multiply(a, b)


@implements(np.vdot)
def vdot(a: Any, b: Any, /) -> Tensor:
    return vecdot(sizes.ravel(tensor(a)), sizes.ravel(tensor(b)))


@implements(np.outer)
def outer(a: Any, b: Any) -> Tensor:
    return ufuncs.multiply(sizes.ravel(tensor(a))[:, None], sizes.ravel(tensor(b)))


def _tensordot(a: Tensor, b: Tensor, left: Sequence[int], right: Sequence[int]) -> Tensor:
    require(len(left) == len(right), ValueError, "shape-mismatch for sum")
    left, right = sizes.as_axes(left, rank(a)), sizes.as_axes(right, rank(b))
    for first, second in zip(left, right):
        sizes.require_equal(sizes.size_of(a, first), sizes.size_of(b, second), _MISALIGNED)
    return _summing(lambda x, y: contractions.tensordot(x, y, [list(left), list(right)]), a, b)


@implements(np.tensordot, gives_arrays=True)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Tensor:
    axes = static(axes, "axes")
    left, right = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    a, b = _strong(a, b)
    return _tensordot(a, b, *[list(side) if np.iterable(side) else [side] for side in (left, right)])


@implements(np.einsum)
def einsum(*operands: Any, dtype: Any = None, casting: Any = "safe", optimize: Any = False) -> Tensor:
    equation, *values = operands if isinstance(operands[0], str) else _with_equation(operands)
    factors = _strong(*values)
    if dtype is not None:
        factors = [cast(x, as_dtype(dtype)) for x in map(tensor, values)]
        if not all(np.can_cast(tensor(value).dtype.dtype, factors[0].dtype.dtype, casting) for value in values):
            raise TypeError(f"einsum: an operand could not be cast to {factors[0].dtype.name} by the rule {casting!r}")
    sources, arrow, target = equation.replace(" ", "").partition("->")
    terms = sources.split(",")
    require(len(terms) == len(factors), ValueError, f"einsum: {equation!r} takes {len(terms)} operands")
    if len(terms) == 1 and _only_moves(terms[0], target if arrow else None):
        refuse("An np.einsum that gives a view of its operand")
    return _summing(lambda *tensors: contractions.einsum(equation, *tensors), *_stretched(terms, factors))


def _with_equation(operands: Sequence[Any]) -> list[Any]:
    """The usual arguments, for those that alternate between operands and lists of labels."""
    letters = string.ascii_uppercase + string.ascii_lowercase
    paired = len(operands) // 2 * 2
    terms = [
        "".join("..." if label is ... else letters[label] for label in labels)
        for labels in [*operands[1:paired:2], *operands[paired:]]
    ]
    return [
        ",".join(terms[: paired // 2]) + "".join(f"->{term}" for term in terms[paired // 2 :]),
        *operands[:paired:2],
    ]


def _only_moves(source: str, target: str | None) -> bool:
    labels = source.replace(".", "")
    return len(set(labels)) == len(labels) if target is None else set(labels) <= set(target)


def _stretched(terms: Sequence[str], factors: Sequence[Tensor]) -> list[Tensor]:
    """The operands with one size for each letter, since an axis of size 1 is broadcast against another operand's."""
    shapes, places = [sizes.shape_of(x) for x in factors], []
    common: dict[str, sizes.Size] = {}
    for term, shape in zip(terms, shapes):
        before, dots, after = term.partition("...")
        spare = len(shape) - len(before + after)
        require(spare == 0 or (spare > 0 and dots), ValueError, f"einsum: {term!r} does not fit rank {len(shape)}")
        places.append([*enumerate(before), *enumerate(after, len(before) + spare)])
        own: dict[str, Any] = {}
        for axis, label in places[-1]:
            sizes.require_equal(own.setdefault(label, shape[axis]), shape[axis], _MISALIGNED)
        for label, size in own.items():
            common[label] = sizes.broadcast_shapes([common.get(label, 1)], [size])[0]
    results = []
    for x, shape, labelled in zip(factors, shapes, places):
        wanted = list(shape)
        for axis, label in labelled:
            wanted[axis] = common[label]
        results.append(x if all(a is b for a, b in zip(wanted, shape)) else sizes.broadcast_to(x, wanted))
    return results


@implements(np.kron)
def kron(a: Any, b: Any) -> Tensor:
    a, b = _strong(a, b)
    if not (rank(a) and rank(b)):
        return ufuncs.multiply(a, b)
    ndim = max(rank(a), rank(b))
    a, b = sizes.with_rank(a, ndim), sizes.with_rank(b, ndim)
    blocks = ufuncs.multiply(a[(slice(None), None) * ndim], b[(None, slice(None)) * ndim])
    return sizes.reshape(blocks, [sizes.product(pair) for pair in zip(sizes.shape_of(a), sizes.shape_of(b))])


@implements(np.cross, gives_arrays=True)
def cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Any = None) -> Tensor:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = _strong(a, b)
    require(rank(a) and rank(b), ValueError, "At least one array has zero dimension")
    (a0, a1, *a2), (b0, b1, *b2) = _components(a, axisa), _components(b, axisb)
    last = ufuncs.subtract(ufuncs.multiply(a0, b1), ufuncs.multiply(a1, b0))
    if not (a2 or b2):
        return last
    first = a1 * b2[0] - a2[0] * b1 if a2 and b2 else a1 * b2[0] if b2 else -(a2[0] * b1)
    second = a2[0] * b0 - a0 * b2[0] if a2 and b2 else -(a0 * b2[0]) if b2 else a2[0] * b0
    return arrays.stack([first, second, last], sizes.as_axis(axisc, rank(last) + 1))


def _components(x: Tensor, axis: int) -> list[Tensor]:
    axis = sizes.as_axis(axis, rank(x))
    length = sizes.size_of(x, axis)
    if isinstance(length, Tensor):
        refuse("A cross product of vectors whose length is not known until the run")
    require(length in (2, 3), ValueError, "incompatible dimensions for cross product (dimension must be 2 or 3)")
    return [x[arrays.along(axis, position)] for position in range(length)]


@implements(np.trace)
def trace(a: Any, offset: Any = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Tensor:
    x, offset = tensor(a), sizes.as_size(offset)
    require(rank(x) >= 2, ValueError, "diag requires an array of at least two dimensions")
    axes = sizes.as_axes((axis1, axis2), rank(x))
    x = sizes.transpose(x, [*[axis for axis in range(rank(x)) if axis not in axes], *axes])
    row, column = sizes.greatest(-offset, 0), sizes.greatest(offset, 0)
    steps = arrays.arange(sizes.least(sizes.size_of(x, -2) - row, sizes.size_of(x, -1) - column))
    return reductions.sum(apply(ops.gather, x, steps + row, steps + column, axis=rank(x) - 2), -1, dtype)
