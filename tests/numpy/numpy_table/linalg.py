"""`np.linalg`."""

import itertools

import numpy as np

from numpy_table.rows import COMPLEX, SIGNED, WIDE_FLOATS, call, row

la = np.linalg
USUAL = SIGNED + WIDE_FLOATS * 2 + COMPLEX


def matrices(d, among=USUAL, batch=(0, 1)):
    """Now and then, what `np.linalg` refuses."""
    return d.array("float16" if d.flag(0.03) else among, d.shape(1 if d.flag(0.03) else 2 + d.randint(*batch)))


def square(d, among=USUAL, batch=(0, 1)):
    """Matrices that are far from singular, and now and then exactly so, or not square."""
    if d.flag(0.1):
        return np.zeros_like(matrices(d, among, batch), d.dtype(among))
    size = d.size()
    x = d.array(among, (*d.shape(batch), size, size), low=-3, high=3)
    return x + 20 * np.eye(size, dtype=x.dtype)


def solve_call(d):
    a = square(d)
    return call(a, d.array(USUAL, d.one_of(a.shape[-1:], (*d.stretchable(a.shape[:-2]), a.shape[-1], d.size()))))


def lstsq_call(d):
    a = matrices(d, batch=(0, 0))
    return call(a, d.array(USUAL, d.one_of(a.shape[:1], (len(a), d.size(1)))), **d.some(rcond=d.late(0.1)))


def power_call(d):
    x = square(d)
    return call(x, d.late(d.randint(-3 if x.dtype.kind in "fc" and x.dtype != "float16" else 0, 6)))


def chain_call(d):
    widths = d.shape((2, 6), 1)
    shapes = list(itertools.pairwise(widths))
    shapes[0], shapes[-1] = shapes[0][d.flag(0.3) :], shapes[-1][: 2 - d.flag(0.3)]
    return call([d.array(dtype, shape) for dtype in [d.dtype(USUAL)] for shape in shapes])


def operator_of(d, rows, columns):
    return (d.array("float64", (6, 6), low=-1, high=1) + 9 * np.eye(6)).reshape(rows + columns)


def order(d, among=(None, 0, 1, -1, 2, -2, 3, 0.5, np.inf, -np.inf, "fro", "nuc")):
    return d.choice(among)


row(la.solve, solve_call, slack=64)
row([la.inv, la.det, la.slogdet], lambda d: call(square(d)), slack=128)
row(la.cholesky, lambda d: call(square(d), **d.some(upper=True)), slack=64)
row(la.qr, lambda d: call(matrices(d), **d.some(mode=d.one_of("complete", "r"))))
row(la.svd, lambda d: call(matrices(d), d.flag(), d.flag()))
row(la.svd, lambda d: call(square(d, WIDE_FLOATS), compute_uv=False, hermitian=True), label="hermitian")
row(la.svdvals, lambda d: call(matrices(d)))
row([la.eigh, la.eigvalsh], lambda d: call(square(d), d.one_of("L", "L", "U", "x")))
row([la.eig, la.eigvals], lambda d: call(d.array(COMPLEX, (*d.shape((0, 1)), *[d.size()] * 2))))
row(la.pinv, lambda d: call(d.array(WIDE_FLOATS + COMPLEX, rank=(1, 3)), **d.some(rcond=d.late(0.2))), slack=256)
row(la.matrix_rank, lambda d: call(matrices(d), **d.one_of({}, {"tol": d.late(2.5)}, {"rtol": 0.3})))
row(la.lstsq, lstsq_call)
row(la.matrix_power, power_call, slack=64)
row(la.multi_dot, chain_call, slack=256)
row(la.tensorinv, lambda d: call(operator_of(d, (2, 3), d.one_of((6,), (3, 2))), d.one_of(2, 2, 1, 0)), slack=64)
row(la.tensorsolve, lambda d: call(operator_of(d, (2, 3), (3, 2)), d.array(shape=d.one_of((2, 3), (2,)))), slack=64)
row(la.norm, lambda d: call(x := d.array(USUAL), order(d), d.axes(x) or None, d.flag()), slack=32)
row(
    la.vector_norm,
    lambda d: call(x := d.array(USUAL), ord=order(d), axis=d.axes(x) or None, keepdims=d.flag()),
    slack=32,
)
row(la.matrix_norm, lambda d: call(matrices(d), ord=order(d), keepdims=d.flag()), slack=32)
row(la.cond, lambda d: call(square(d), order(d, (None, 2, -2, 1, np.inf, "fro"))))
row([la.matmul, la.vecdot], lambda d: call(d.array(shape=(3, 3)), d.array(shape=d.one_of((3,), (3, 3), (2,)))))
row(la.tensordot, lambda d: call(d.array(shape=(2, 3)), d.array(shape=(3, 2)), axes=d.randint(0, 2)))
row(la.outer, lambda d: call(d.array(rank=1), d.array(rank=d.one_of(1, 1, 2))))
row(la.cross, lambda d: call(d.array(USUAL, (d.size(), 3)), d.array(USUAL, (d.one_of(3, 3, 2),))))
row(la.trace, lambda d: call(matrices(d), **d.some(offset=1)))
