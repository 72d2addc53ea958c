"""Products, matrices, factorisations and signals."""

import numpy as np
import scipy.linalg
import scipy.signal
from sampling import ANY, COMPLEX, INEXACT, LAPACK, REALS, SIGNED, WIDE_FLOATS

from op_table.rows import discrete, one, op, with_axis

# Products and matrices.

PRODUCTS = INEXACT + SIGNED[:2]


def matmul_arguments(d):
    batch, dtype, flips = d.batch(), d.dtype(PRODUCTS), (d.flag(), d.flag())
    rows, inner, columns = (d.size(most=70 if batch else 257) for _ in range(3))
    a, b = (d.array(d.broadcastable(batch) + sizes, dtype, -2, 2) for sizes in ((rows, inner), (inner, columns)))
    return a.mT if flips[0] else a, b.mT if flips[1] else b, *flips


def einsum_arguments(d):
    equation = d.pick(
        *"ij,jk->ik bij,bjk->bik ij,kj ii ii->i ij->ji i,i i,j->ij ij,ij->i ij,j->i ijk->j ij,jk,kl->il".split(),
        *"...ij,jk->...ki ...i,...i->... abc,cbd->da aij,bjk->abki i,ij,j-> iij,jk->ik ,ij->ij bhqd,bhkd->bhqk".split(),
    )
    sizes, dtype = (
        {letter: d.size(most=17) for letter in sorted(set(equation) - set(".,->"))},
        d.dtype(LAPACK + SIGNED[:1]),
    )
    batch, inputs = d.batch(), equation.split("->")[0].split(",")
    shapes = [
        (d.broadcastable(batch) if "." in term else ()) + tuple(map(sizes.get, term.strip("."))) for term in inputs
    ]
    return equation, *[d.array(shape, dtype, -2, 2) for shape in shapes]


def tensordot_arguments(d):
    i, j, k, n = (d.size(most=17) for _ in range(4))
    axes, shape = d.pick((1, (k, n)), (2, (j, k, n)), (0, (n,)), ([[0, 2], [1, 0]], (k, i, n)), ([-2, 1], (n, j)))
    return (a := d.array((i, j, k), d.dtype(LAPACK))), d.like(a, shape), axes


def matrices(d, dtypes=REALS, least=0):
    return d.array((*d.batch(), d.size(least, 33), d.size(least, 33)), d.dtype(dtypes))


def diagonal_of(x, d):
    return d.integer(1 - x.shape[-2], x.shape[-1] - 1)


def set_diag(x, values, k):
    x, places = x.copy(), np.arange(values.shape[-1])
    x[..., places + max(-k, 0), places + max(k, 0)] = values
    return x


def set_diag_arguments(d):
    k = diagonal_of(x := matrices(d, least=1), d)
    return x, d.like(np.diagonal(x, k, -2, -1)), {"k": k}


def band_part(x, lower, upper):
    return np.tril(np.triu(x, -lower if lower >= 0 else -999), upper if upper >= 0 else 999)


def norm_arguments(d):
    x, is_matrix = d.tensor(LAPACK, 2, least=1, room=300), d.flag()
    order = d.pick("euclidean", 1, 2, np.inf, "fro" if is_matrix else 2.5)
    return x, order, d.pick((0, 1), (-1, 0)) if is_matrix else d.pick(None, d.axis(x)), d.flag()


def norm(x, order="euclidean", axis=None, keepdims=False):
    result = np.linalg.norm(x.ravel() if axis is None else x, None if order == "euclidean" else order, axis, keepdims)
    return np.reshape(result, (1,) * x.ndim if keepdims and axis is None else np.shape(result)).astype(x.dtype)


def global_norm(xs):
    return np.sqrt(sum((x * x).sum() for x in xs))


def several(d):
    return [x := d.tensor(WIDE_FLOATS, least=1, room=300), d.like(x, d.shape(room=300))]


op("matmul", lambda a, b, flip_a, flip_b: (a.mT if flip_a else a) @ (b.mT if flip_b else b), matmul_arguments, slack=30)
op(
    "linalg.matvec",
    lambda a, b: (a * b[..., None, :]).sum(-1, dtype=a.dtype),
    lambda d: (a := matrices(d, PRODUCTS), d.like(a, a.shape[-1:])),
    slack=30,
)
op("einsum", np.einsum, einsum_arguments, slack=100)
op("tensordot", np.tensordot, tensordot_arguments, slack=100)
op("linalg.matrix_transpose", lambda x: x.mT, lambda d: (matrices(d, ANY),))
op("linalg.adjoint", lambda x: x.mT.conj(), lambda d: (matrices(d, INEXACT),))
op(
    "linalg.cross",
    np.cross,
    lambda d: (a := d.array((*d.batch(), 3), d.dtype(WIDE_FLOATS + SIGNED)), d.like(a)),
    slack=10,
)
op(
    "linalg.diag_part",
    lambda x, k: np.diagonal(x, k, -2, -1),
    lambda d: (x := matrices(d, least=1), {"k": diagonal_of(x, d)}),
)
op("linalg.set_diag", set_diag, set_diag_arguments)
op(
    "linalg.diag",
    lambda x, k: set_diag(np.zeros(x.shape[:-1] + (x.shape[-1] + abs(k),) * 2, x.dtype), x, k),
    lambda d: (d.tensor(REALS, 1, room=70), {"k": d.integer(-2, 2)}),
)
op(
    "linalg.tensor_diag",
    lambda x: np.diag(x.ravel()).reshape(x.shape * 2),
    one(WIDE_FLOATS, least_rank=1, most_rank=2, room=70),
)
op("linalg.band_part", band_part, lambda d: (matrices(d, least=2), d.integer(-1, 2), d.integer(-1, 2)))
op("linalg.trace", lambda x: np.trace(x, 0, -2, -1, x.dtype), lambda d: (matrices(d),), slack=10)
op("norm", norm, norm_arguments, slack=10)
op(
    "linalg.normalize",
    lambda x, axis: (x / (n := norm(x, axis=axis, keepdims=True)), n),
    with_axis(WIDE_FLOATS, least=1, room=300),
    slack=10,
)
op(
    "math.l2_normalize",
    lambda x, axis: x / norm(x, axis=axis, keepdims=True),
    with_axis(LAPACK, least=1, room=300),
    slack=10,
)
op("linalg.global_norm", global_norm, lambda d: (several(d),), slack=10)
op("clip_by_norm", lambda x, most: x * min(1, most / norm(x)), lambda d: (several(d)[0], d.pick(0.5, 100.0)), slack=10)
op(
    "clip_by_global_norm",
    lambda xs, most: ([x * min(1, most / global_norm(xs)) for x in xs], global_norm(xs)),
    lambda d: (several(d), d.pick(0.5, 100.0)),
    slack=10,
)

# Factorisations.


def system(matrix):
    return lambda d: (a := matrix(d), d.like(a, (*a.shape[:-1], d.size(1, 9))))


def triangular_solve(a, b, lower, adjoint):
    a = np.tril(a) if lower else np.triu(a)
    return np.linalg.solve(a.mT.conj() if adjoint else a, b)


def factorisation(name, definition, arguments, **notes):
    op(f"linalg.{name}", definition, arguments, slack=100, **notes)


factorisation("inv", np.linalg.inv, lambda d: (d.matrix(),))
factorisation("det", np.linalg.det, lambda d: (d.matrix(),))
factorisation("slogdet", lambda x: [part.astype(x.dtype) for part in np.linalg.slogdet(x)], lambda d: (d.matrix(),))
factorisation("logdet", lambda x: np.linalg.slogdet(x)[1].astype(x.dtype), lambda d: (d.positive_definite(),))
factorisation("cholesky", np.linalg.cholesky, lambda d: (d.positive_definite(),))
factorisation(
    "solve",
    lambda a, b, adjoint: np.linalg.solve(a.mT.conj() if adjoint else a, b),
    lambda d: (*system(lambda d: d.matrix())(d), d.flag()),
)
factorisation(
    "triangular_solve", triangular_solve, lambda d: (*system(lambda d: d.positive_definite())(d), d.flag(), d.flag())
)
factorisation(
    "cholesky_solve",
    lambda factor, b: np.linalg.solve(factor @ factor.mT.conj(), b),
    system(lambda d: np.linalg.cholesky(d.positive_definite())),
)
factorisation("pinv", np.linalg.pinv, lambda d: (d.matrix(WIDE_FLOATS, square=False),))
factorisation(
    "lstsq",
    lambda a, b, fast: np.linalg.pinv(a) @ b,
    lambda d: (*system(lambda d: d.matrix(WIDE_FLOATS, square=False))(d), {"fast": d.flag()}),
)
factorisation("expm", lambda x: scipy.linalg.expm(x) if x.size else x, lambda d: (d.matrix() * d.pick(1, 4),))
factorisation("qr", np.linalg.qr, lambda d: (d.matrix(square=False),))
factorisation(
    "svd",
    lambda x: ((usv := np.linalg.svd(x, False))[1], usv[0] @ usv[2]),
    lambda d: (d.matrix(square=False),),
    view=lambda tf, suv: (suv[0], tf.matmul(suv[1], suv[2], adjoint_b=True)),
)
factorisation(
    "eigh",
    lambda x: ((pair := np.linalg.eigh(x))[0].astype(x.dtype), pair[1] * pair[1].conj()),
    lambda d: (d.positive_definite(),),
    view=lambda tf, pair: (pair[0], pair[1] * tf.math.conj(pair[1])),  # A vector has no one phase.
)
factorisation("eigvalsh", lambda x: np.linalg.eigvalsh(x).astype(x.dtype), lambda d: (d.positive_definite(),))
discrete(
    "linalg.matrix_rank",
    lambda x: np.linalg.matrix_rank(x).astype("int32"),
    lambda d: (np.repeat(d.matrix(("float64",)), 2, -1),),
)

# Signals.


def signal(dtypes, rank):
    return lambda d: (d.tensor(dtypes, rank, least=2, room=1000),)


def with_lengths(dtypes, rank):
    return lambda d: (*signal(dtypes, rank)(d), d.pick(None, [d.size(2, 33) for _ in range(rank)]))


def frame(x, length, step, pad_end):
    starts = np.arange(0, x.shape[-1] - (0 if pad_end else length - 1), step)
    return np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, length)])[..., starts[:, None] + np.arange(length)]


def window(name):
    return lambda size, periodic, dtype: scipy.signal.get_window(name, size, periodic and size % 2 == 0).astype(dtype)


op("signal.fft", np.fft.fft, signal(COMPLEX, 1), slack=30)
op("signal.ifft", np.fft.ifft, signal(COMPLEX, 1), slack=30)
op("signal.fft2d", np.fft.fft2, signal(COMPLEX, 2), slack=30)
op("signal.ifft2d", np.fft.ifft2, signal(COMPLEX, 2), slack=30)
op("signal.rfft", lambda x, lengths: np.fft.rfft(x, lengths and lengths[0]), with_lengths(WIDE_FLOATS, 1), slack=30)
op("signal.irfft", lambda x, lengths: np.fft.irfft(x, lengths and lengths[0]), with_lengths(COMPLEX, 1), slack=30)
op("signal.rfft2d", np.fft.rfft2, with_lengths(WIDE_FLOATS, 2), slack=30)
op("signal.irfft2d", np.fft.irfft2, with_lengths(COMPLEX, 2), slack=30)
op("signal.fftshift", np.fft.fftshift, signal(INEXACT, 1))
op("signal.ifftshift", np.fft.ifftshift, signal(INEXACT, 1))
op("signal.frame", frame, lambda d: (*signal(REALS, 1)(d), d.integer(1, 5), d.integer(1, 4), d.flag()))
op(
    "signal.stft",
    lambda x, size, step: np.fft.rfft(frame(x, size, step, False) * window("hann")(size, True, "float64"), 8),
    lambda d: (d.array((2, 20), d.dtype(WIDE_FLOATS)), 6, 4),
    slack=30,
)
discrete("signal.hann_window", window("hann"), lambda d: (d.size(1), d.flag(), d.pick(*WIDE_FLOATS)))
discrete("signal.hamming_window", window("hamming"), lambda d: (d.size(1), d.flag(), d.pick(*WIDE_FLOATS)))
