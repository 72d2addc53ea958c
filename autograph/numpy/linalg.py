"""`np.linalg`: solving and factorising. As in NumPy, the work is done in double precision."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from autograph.numpy import axes, creation, products, reductions, sizes, ufuncs
from autograph.numpy.errors import refuse, require
from autograph.numpy.host import host_call
from autograph.numpy.operands import cast, result_type, tensor
from autograph.numpy.registry import implements
from autograph.numpy.selection import where
from autograph.numpy.sizes import Size, rank
from autograph.numpy.sorting import in_order
from autograph.runtime import dtypes, ops
from autograph.runtime.dtypes import DType
from autograph.runtime.graph import Type
from autograph.tracing import arrays
from autograph.tracing.dispatch import apply
from autograph.tracing.regions import either, iterate
from autograph.tracing.tensor import Tensor

_ONE = np.ones((1, 1))
# The named tuples that NumPy gives, whose classes are not public.
_NAMED: list[Any] = [type(getattr(np.linalg, name)(_ONE)) for name in ("eig", "eigh", "qr", "slogdet", "svd")]
_Eig, _Eigh, _Qr, _Slogdet, _Svd = _NAMED


def matrices(a: Any, square: bool = False) -> Tensor:
    x = tensor(a)
    require(rank(x) >= 2, LinAlgError, "{}-dimensional array given. Array must be at least two-dimensional", rank(x))
    if square:
        message = "Last 2 dimensions of the array must be square, not {} by {}"
        sizes.require_equal(sizes.size_of(x, -2), sizes.size_of(x, -1), message, LinAlgError)
    return x


def _result_dtype(*operands: Tensor) -> DType:
    require(all(x.dtype is not dtypes.float16 for x in operands), TypeError, "float16 is unsupported in linalg")
    return result_type(*[x if x.dtype in dtypes.INEXACT else tensor(0.0) for x in operands])


def _double(x: Tensor, dtype: DType) -> Tensor:
    return cast(x, dtypes.complex128 if dtype.is_complex else dtypes.float64)


def _computed(op: ops.Primitive, x: Tensor, **attrs: Any) -> list[Tensor]:
    dtype = _result_dtype(x)
    results = apply(op, _double(x, dtype), **attrs)
    results = results if op.multiple_results else [results]
    return [cast(each, dtype if each.dtype.is_complex else dtype.real_dtype) for each in results]


def adjoint(x: Tensor) -> Tensor:
    turned = sizes.move_axis(x, -1, -2)
    return ufuncs.conjugate(turned) if x.dtype.is_complex else turned


def _identity_like(x: Tensor) -> Tensor:
    return sizes.broadcast_to(creation.eye(sizes.size_of(x, -1), dtype=x.dtype), sizes.shape_of(x))


def _has_nan(x: Tensor) -> Tensor:
    return reductions.any(ufuncs.isnan(x), (-2, -1))


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Tensor:
    a, b = matrices(a, square=True), tensor(b)
    require(rank(b) > 0, ValueError, "solve: the right side does not have enough dimensions")
    dtype, sides = _result_dtype(a, b), b[:, None] if rank(b) == 1 else b
    batch = sizes.broadcast_shapes(sizes.shape_of(a)[:-2], sizes.shape_of(sides)[:-2])
    system = [_double(sizes.broadcast_to(x, batch + sizes.shape_of(x)[-2:]) if batch else x, dtype) for x in (a, sides)]
    solution = cast(apply(ops.solve, *system), dtype)
    return solution[..., 0] if rank(b) == 1 else solution


@implements(np.linalg.inv)
def inv(a: Any) -> Tensor:
    dtype = _result_dtype(x := matrices(a, square=True))
    return cast(apply(ops.solve, x := _double(x, dtype), _identity_like(x)), dtype)


@implements(np.linalg.det)
def det(a: Any) -> Tensor:
    return _computed(ops.determinant, matrices(a, square=True))[0]


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    sign, logarithm = _computed(ops.log_determinant, matrices(a, square=True))
    return _Slogdet(sign, cast(logarithm, sign.dtype.real_dtype))


def _from_lower(x: Tensor) -> Tensor:
    """The self-adjoint matrix that a lower triangle stands for. The gradient then goes only to what NumPy reads."""
    positions = arrays.arange(sizes.size_of(x, -1))
    return arrays.select(positions <= positions[:, None], x, adjoint(x))


@implements(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: bool = False) -> Tensor:
    x = matrices(a, square=True)
    (factor,) = _computed(ops.cholesky, x := _from_lower(adjoint(x) if upper else x))
    require(reductions.all(~_has_nan(factor) | _has_nan(x)), LinAlgError, "Matrix is not positive definite")
    return adjoint(factor) if upper else factor


@implements(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        refuse(f"np.linalg.qr in the mode {mode!r}")
    q, r = _computed(ops.qr, matrices(a), full_matrices=mode == "complete")
    return r if mode == "r" else _Qr(q, r)


def _values_type(x: Tensor) -> Type:
    *batch, rows, columns = x._shape or ()
    return Type(_result_dtype(x).real_dtype, (*batch, None if rows is None or columns is None else min(rows, columns)))


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    x = matrices(a)
    if hermitian:
        if compute_uv:
            refuse("np.linalg.svd of a Hermitian matrix")
        return axes.reverse(in_order(abs(eigvalsh(x))))
    if not compute_uv:
        return svdvals(x)
    return _svd(x, full_matrices=bool(full_matrices))


def _svd(x: Tensor, **attrs: Any) -> Any:
    require(~reductions.any(ufuncs.isnan(x)), LinAlgError, "SVD did not converge")
    s, *sides = _computed(ops.svd, x, **attrs)
    return _Svd(sides[0], s, adjoint(sides[1])) if sides else s


@implements(np.linalg.svdvals)
def svdvals(x: Any, /) -> Tensor:
    return _svd(matrices(x), full_matrices=False, vectors="none")


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> Any:
    require(UPLO.upper() in ("L", "U"), ValueError, "UPLO argument must be 'L' or 'U'")
    x = matrices(a, square=True)
    if UPLO.upper() == "U":  # LAPACK then chooses other signs for the vectors.
        types = [_values_type(x), Type(_result_dtype(x), x._shape)]
        return _Eigh(*host_call("np.linalg.eigh", lambda x: np.linalg.eigh(x, "U"), [x], types))
    values, vectors = _computed(ops.eigh, x)
    gave_up = reductions.all(ufuncs.isnan(vectors), (-2, -1)) & (sizes.size_of(x, -1) > 2)
    require(~reductions.any(gave_up), LinAlgError, "Eigenvalues did not converge")
    return _Eigh(cast(values, values.dtype.real_dtype), vectors)


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Tensor:
    require(UPLO.upper() in ("L", "U"), ValueError, "UPLO argument must be 'L' or 'U'")
    x = matrices(a, square=True)
    (values,) = _computed(ops.eigh, x if UPLO.upper() == "L" else adjoint(x), vectors="none")
    gave_up = reductions.any(ufuncs.isnan(values)) & (sizes.size_of(x, -1) > 2)
    require(~gave_up, LinAlgError, "Eigenvalues did not converge")
    return cast(values, values.dtype.real_dtype)


def _complex_matrices(a: Any, name: str) -> Tensor:
    if not (x := matrices(a, square=True)).dtype.is_complex:
        refuse(f"np.linalg.{name} of a real matrix, whose result is real or complex by its data,")
    require(reductions.all(ufuncs.isfinite(x)), LinAlgError, "Array must not contain infs or NaNs")
    return x


@implements(np.linalg.eig)
def eig(a: Any) -> Any:
    return _Eig(*_computed(ops.eig, _complex_matrices(a, "eig"), vectors="lapack"))


@implements(np.linalg.eigvals)
def eigvals(a: Any) -> Tensor:
    return _computed(ops.eig, _complex_matrices(a, "eigvals"), vectors="none")[0]


def _longer_side(x: Tensor) -> Size:
    return sizes.greatest(sizes.size_of(x, -2), sizes.size_of(x, -1))


def _rounding_error(x: Tensor, dtype: DType) -> Tensor:
    return axes.number(_longer_side(x), dtype) * arrays.epsilon(dtype)


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = ...) -> Tensor:
    x = matrices(a)
    require(rcond is None or rtol is ..., ValueError, "`rtol` and `rcond` can't be both set.")
    if rcond is None:
        rcond = 1e-15 if rtol is ... else _rounding_error(x, _result_dtype(x).real_dtype) if rtol is None else rtol
    u, s, vh = _svd(_from_lower(x) if hermitian else x, full_matrices=False, vectors="any")
    is_kept = ufuncs.greater(s, ufuncs.multiply(tensor(rcond)[..., None], s[..., :1]))
    inverse = where(is_kept, 1 / where(is_kept, s, 1), 0)
    return products.matmul(adjoint(vh), ufuncs.multiply(inverse[..., None], adjoint(u)))


@implements(np.linalg.matrix_rank)
def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    require(tol is None or rtol is None, ValueError, "`tol` and `rtol` can't be both set.")
    if rank(x := tensor(A)) < 2:
        return sizes.as_python(cast(reductions.any(x), dtypes.int64))
    s = svd(x, compute_uv=False, hermitian=hermitian)
    if tol is None:
        relative = _rounding_error(x, s.dtype) if rtol is None else tensor(rtol)[..., None]
        return reductions.count_nonzero(ufuncs.greater(s, ufuncs.multiply(s[..., :1], relative)), -1)
    return reductions.count_nonzero(ufuncs.greater(s, tensor(tol)[..., None]), -1)


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Tensor, ...]:
    a, b = tensor(a), tensor(b)
    require(rank(a) == 2 and rank(b) in (1, 2), LinAlgError, "lstsq needs a matrix, and a vector or a matrix")
    dtype, cutoff = _result_dtype(a, b), [] if rcond is None else [tensor(rcond)]
    types = [Type(dtype, (a._shape or ())[1:] + (b._shape or ())[1:]), Type(dtype.real_dtype, (None,))]
    types += [Type(dtypes.int32, ()), Type(dtype.real_dtype, _values_type(a).shape)]

    def equivalent(a: Tensor, b: Tensor, cutoff: Tensor | None = None) -> Tensor:
        a, b = _double(a, dtype), _double(b, dtype)
        relative = (
            _rounding_error(a, dtypes.float64)
            if cutoff is None
            else ufuncs.maximum(cutoff, arrays.epsilon(a.dtype) / 2)
        )
        return cast(products.matmul(pinv(a, relative), b), dtype)

    return tuple(host_call("np.linalg.lstsq", np.linalg.lstsq, [a, b, *cutoff], types, equivalent))


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Tensor:
    x, exponent = matrices(a, square=True), sizes.as_size(n)
    if isinstance(exponent, int):
        x = inv(x) if exponent < 0 else x
        squares = list(
            itertools.accumulate(range(abs(exponent).bit_length() - 1), lambda z, _: products.matmul(z, z), initial=x)
        )
        factors = [z for bit, z in enumerate(squares) if abs(exponent) >> bit & 1]
        return functools.reduce(products.matmul, factors) if factors else _identity_like(x)
    if x.dtype not in dtypes.INEXACT:
        # The inverse would be of floats, and a result has one dtype.
        require(exponent >= 0, NotImplementedError, "convert a matrix to floats before taking a negative power of it")
    elif x.dtype is not dtypes.float16:
        x = either(exponent < 0, lambda: inv(x), lambda: x)

    def step(result: Tensor, square: Tensor, left: Tensor, is_first: Tensor) -> tuple[Tensor, ...]:
        is_odd = left & 1 == 1
        result = either(
            is_odd, lambda: arrays.select(is_first, square, products.matmul(result, square)), lambda: result
        )
        return (
            result,
            either(left > 1, lambda: products.matmul(square, square), lambda: square),
            left >> 1,
            is_first & ~is_odd,
        )

    return iterate(
        lambda result, square, left, is_first: left > 0, step, _identity_like(x), x, abs(exponent), tensor(True)
    )[0]


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Tensor:
    factors = [tensor(each) for each in arrays]
    require(len(factors) >= 2, ValueError, "Expecting at least two arrays.")
    if len(factors) == 2:
        return products.dot(*factors)
    starts_flat, ends_flat = rank(factors[0]) == 1, rank(factors[-1]) == 1
    factors[0], factors[-1] = (
        factors[0][None] if starts_flat else factors[0],
        factors[-1][:, None] if ends_flat else factors[-1],
    )
    require(all(rank(x) == 2 for x in factors), LinAlgError, "Array must be two-dimensional")
    product = _cheapest_product(factors)
    return product[0 if starts_flat else slice(None), 0 if ends_flat else slice(None)]


def _cheapest_product(factors: Sequence[Tensor]) -> Tensor:
    """A chain's product, bracketed to need the fewest multiplications. A size that is not known is taken as large."""
    known = [(factors[0]._shape or ())[0], *[(x._shape or ())[1] for x in factors]]
    widths = [1000 if size is None else size for size in known]

    @functools.cache
    def best(start: int, stop: int) -> tuple[int, int]:
        """The cost, and where to split."""
        costs = (
            (best(start, cut)[0] + best(cut, stop)[0] + widths[start] * widths[cut] * widths[stop], cut)
            for cut in range(start + 1, stop)
        )
        return min(costs, default=(0, start))

    def product(start: int, stop: int) -> Tensor:
        cut = best(start, stop)[1]
        return factors[start] if cut == start else products.dot(product(start, cut), product(cut, stop))

    return product(0, len(factors))


@implements(np.linalg.tensorinv)
def tensorinv(a: Any, ind: int = 2) -> Tensor:
    require(ind > 0, ValueError, "Invalid ind argument.")
    shape = sizes.shape_of(x := tensor(a))
    inverse = inv(sizes.reshape(x, [sizes.product(shape[:ind]), sizes.product(shape[ind:])]))
    return sizes.reshape(inverse, shape[ind:] + shape[:ind])


@implements(np.linalg.tensorsolve)
def tensorsolve(a: Any, b: Any, axes: Any = None) -> Tensor:
    x, b, last = tensor(a), tensor(b), list(axes or ())
    x = sizes.transpose(x, [axis for axis in range(rank(x)) if axis not in last] + last)
    count = sizes.product(shape := sizes.shape_of(x)[rank(b) - rank(x) :])
    message = "Input arrays must satisfy the requirement prod(a.shape[b.ndim:]) == prod(a.shape[:b.ndim])"
    require(sizes.count_of(x) == count * count, LinAlgError, message)
    return sizes.reshape(solve(sizes.reshape(x, [count, count]), sizes.ravel(b)), shape)


# The array API's spellings of products.


@implements(np.linalg.matmul)
def matmul(x1: Any, x2: Any, /) -> Tensor:
    return products.matmul(x1, x2)


@implements(np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Tensor:
    return products.vecdot(x1, x2, axis=axis)


@implements(np.linalg.tensordot, gives_arrays=True)
def tensordot(x1: Any, x2: Any, /, *, axes: Any = 2) -> Tensor:
    return products.tensordot(x1, x2, axes)


@implements(np.linalg.outer)
def outer(x1: Any, x2: Any, /) -> Tensor:
    x1, x2 = tensor(x1), tensor(x2)
    require(rank(x1) == rank(x2) == 1, ValueError, "Input arrays must be one-dimensional")
    return products.outer(x1, x2)


@implements(np.linalg.cross)
def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Tensor:
    def of_three(x: Tensor) -> Tensor:
        along = range(rank(x))[axis]
        sizes.require_equal(sizes.size_of(x, along), 3, "the vectors have {} components, and not {}")
        return sizes.reshape(x, axes.resized(x, 3, along))

    return products.cross(of_three(tensor(x1)), of_three(tensor(x2)), axis=axis)


@implements(np.linalg.trace)
def trace(x: Any, /, *, offset: Any = 0, dtype: Any = None) -> Tensor:
    return products.trace(x, offset, -2, -1, dtype)
