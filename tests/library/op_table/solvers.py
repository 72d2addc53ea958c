"""What solvers need: more factorisations, functions of matrices, special functions and transforms."""

import numpy as np
import scipy.fft
import scipy.linalg
from sampling import COMPLEX, FLOATS, LAPACK, REALS, WIDE_FLOATS
from scipy import special

from op_table.algebra import factorisation, signal, system, window
from op_table.rows import discrete, one, op


def for_each(function):
    return lambda x: np.reshape([function(item) for item in x.reshape(-1, *x.shape[-2:])], x.shape).astype(x.dtype)


def packed_lu(x):
    factors, orders = np.empty_like(x), np.empty(x.shape[:-1], "int32")
    for item in np.ndindex(x.shape[:-2]):
        rows, lower, upper = scipy.linalg.lu(x[item], p_indices=True)
        factors[item], orders[item] = np.tril(lower, -1) + upper, np.argsort(rows)
    return factors, orders


def lu_solve(factors, order, b):
    lower = np.tril(factors, -1) + np.eye(factors.shape[-1])
    return np.linalg.solve(lower @ np.triu(factors), np.take_along_axis(b, order[..., None], -2))


def lu_solve_arguments(d):
    a, b = system(lambda d: d.matrix())(d)
    return *packed_lu(a), b


def tridiagonal(diagonals, diagonals_format):
    if diagonals_format == "matrix":
        return np.tril(np.triu(diagonals, -1), 1)
    upper, main, lower = np.moveaxis(diagonals, -2, 0) if diagonals_format == "compact" else diagonals
    size = main.shape[-1]
    return sum(x[..., None] * np.eye(size, k=k) for x, k in ((upper, 1), (main, 0), (lower, -1)))


def tridiagonal_arguments(d):
    """Rows 0 and 1 of every four of a dominant diagonal are swapped, which leaves it well conditioned."""
    size, form = d.size(1, 33), d.pick("compact", "sequence", "matrix")
    rows = d.array((*d.batch(), 3, size), d.dtype(LAPACK), -0.5, 0.5)
    places = np.arange(size)
    first = (places % 4 == 0) & (places + 1 < size)
    second = np.roll(first, 1)
    rows += 6 * np.stack([first, ~(first | second), second])
    diagonals = list(np.moveaxis(rows, -2, 0)) if form == "sequence" else rows
    diagonals = tridiagonal(rows, "compact").astype(rows.dtype) if form == "matrix" else diagonals
    return diagonals, d.like(rows, (*rows.shape[:-2], size, d.size(1, 9))), form


def similar_to_diagonal(d, dtypes=LAPACK):
    """Its eigenvalues differ in size, and have positive real parts."""
    vectors = d.matrix(dtypes)
    values = np.linspace(3, 0.5, vectors.shape[-1]) * (np.exp(1j) if vectors.dtype.kind == "c" else 1)
    return (vectors * values @ np.linalg.inv(vectors)).astype(vectors.dtype)


def eig(x):
    values, vectors = np.linalg.eig(x + 0j)
    order = np.argsort(abs(values))
    return np.take_along_axis(values, order, -1), abs(np.take_along_axis(vectors, order[..., None, :], -1)) ** 2 + 0j


factorisation(
    "lu", packed_lu, lambda d: (d.matrix(WIDE_FLOATS),)
)  # For complex numbers, LAPACK pivots by another norm.
factorisation("lu_solve", lu_solve, lu_solve_arguments)
factorisation("tridiagonal_solve", lambda x, b, form: np.linalg.solve(tridiagonal(x, form), b), tridiagonal_arguments)
factorisation("tridiagonal_matmul", lambda x, b, form: tridiagonal(x, form) @ b, tridiagonal_arguments)
factorisation(
    "eig", eig, lambda d: (similar_to_diagonal(d),), view=lambda tf, pair: (pair[0], pair[1] * tf.math.conj(pair[1]))
)
factorisation("eigvals", lambda x: eig(x)[0], lambda d: (similar_to_diagonal(d),))
factorisation("sqrtm", for_each(scipy.linalg.sqrtm), lambda d: (similar_to_diagonal(d),))
factorisation("logm", for_each(scipy.linalg.logm), lambda d: (similar_to_diagonal(d, COMPLEX),))
op(
    "linalg.tensor_diag_part",
    lambda x: np.einsum("ii->i" if x.ndim == 2 else "ijij->ij", x),
    lambda d: (d.array(d.shape(1, 2, room=17) * 2, d.dtype(WIDE_FLOATS)),),
)

# Special functions.


def within(*ranges):
    def arguments(d):
        shape, dtype = d.shape(room=300), d.dtype(WIDE_FLOATS)
        return tuple(d.array(d.broadcastable(shape), dtype, low, high) for low, high in ranges)

    return arguments


for name in ("i0", "i0e", "i1", "i1e"):
    op(
        f"math.bessel_{name}",
        getattr(special, name),
        one(FLOATS if "e" in name else WIDE_FLOATS, -25, 25, False),
        slack=4,
    )
op("math.erfcinv", special.erfcinv, within((0.001, 1.999)), slack=4)
op("math.igamma", special.gammainc, within((0.1, 30), (0.1, 30)), slack=10)
op("math.igammac", special.gammaincc, within((0.1, 30), (0.1, 30)), slack=10)
op("math.betainc", special.betainc, within((0.1, 30), (0.1, 30), (0.01, 0.99)), slack=30)
op("math.zeta", special.zeta, within((1.2, 6), (0.5, 9)), slack=4)
op("math.polygamma", special.polygamma, lambda d: (d.integer(0, 4), *within((0.5, 9))(d)), slack=4)


def nearly_sorted(d):
    x = d.tensor(REALS, room=9)
    return (np.sort(x, None).reshape(x.shape) if d.flag() else x,)


discrete("math.is_non_decreasing", lambda x: (x.ravel()[1:] >= x.ravel()[:-1]).all(), nearly_sorted)
discrete("math.is_strictly_increasing", lambda x: (x.ravel()[1:] > x.ravel()[:-1]).all(), nearly_sorted)

# Signals.


def in_a_box(transform):
    return lambda x, lengths=None: transform(x, lengths, (-3, -2, -1))


def box(dtypes):
    return lambda d: (*signal(dtypes, 3)(d), d.pick(None, [d.size(2, 9) for _ in range(3)]))


def over_axes(dtypes):
    def arguments(d):
        (x,), axes = signal(dtypes, 2)(d), d.pick(None, [0], [-1, 0], [0, 1])
        lengths = [d.size(2, 9) for _ in axes] if axes and d.flag() else None
        return x, lengths, axes, d.pick(None, "ortho", "forward")

    return arguments


def cosine_arguments(d):
    (x,), kind = signal(WIDE_FLOATS, 1)(d), d.integer(1, 4)
    return x, kind, d.pick(None, d.size(2, 33)), d.axis(x), None if kind == 1 else d.pick(None, "ortho")


def overlap_and_add(frames, step):
    *batch, count, size = frames.shape
    total = np.zeros((*batch, (count - 1) * step + size))
    for position in range(count):
        total[..., position * step : position * step + size] += frames[..., position, :]
    return total


op("signal.fft3d", in_a_box(np.fft.fftn), signal(COMPLEX, 3), slack=30)
op("signal.ifft3d", in_a_box(np.fft.ifftn), signal(COMPLEX, 3), slack=30)
op("signal.rfft3d", in_a_box(np.fft.rfftn), box(WIDE_FLOATS), slack=30)
op("signal.irfft3d", in_a_box(np.fft.irfftn), box(COMPLEX), slack=30)
op("signal.fftnd", np.fft.fftn, over_axes(COMPLEX), slack=30)
op("signal.ifftnd", np.fft.ifftn, over_axes(COMPLEX), slack=30)
op("signal.rfftnd", np.fft.rfftn, over_axes(WIDE_FLOATS), slack=30)
op("signal.irfftnd", np.fft.irfftn, over_axes(COMPLEX), slack=30)
op("signal.dct", scipy.fft.dct, cosine_arguments, slack=30)
op("signal.idct", lambda *given: scipy.fft.idct(*given[:-1], given[-1] or "forward"), cosine_arguments, slack=30)
op("signal.overlap_and_add", overlap_and_add, lambda d: (*signal(WIDE_FLOATS, 2)(d), d.integer(1, 5)), slack=10)
op(
    "signal.inverse_stft",
    lambda x, size, step: overlap_and_add(np.fft.irfft(x)[..., :size] * window("hann")(size, True, "float64"), step),
    lambda d: (d.array((2, 4, 5), d.dtype(COMPLEX)), 6, 4),
    slack=30,
)
