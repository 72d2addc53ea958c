"""Calculus, signals, Fourier transforms, polynomials, and questions about arrays."""

import numpy as np
from numpy.polynomial import polynomial, polyutils

from numpy_table.rows import ALL, COMPLEX, FLOATS, INTEGERS, REALS, SIGNED, WIDE_FLOATS, call, row

DOUBLES = ("int32", "int64", "float64")


def diff_call(d):
    x = d.array(special=True)
    return call(x, d.one_of(1, 1, 2, 3, -1), d.axis(x, none=False), **d.some(prepend=d.operand(rank=0), append=x))


def trapezoid_call(d):
    axis = d.axis(y := d.array(rank=(1, 3)), none=False)
    x = d.array(REALS, d.one_of(y.shape, y.shape[axis:][:1] or (2,)))
    return call(y, axis=axis, **d.some(x=x, dx=d.late(0.25)))


def gradient_call(d):
    x = d.array(DOUBLES + ("float32", "complex128"), rank=(1, 3), least=d.one_of(2, 3, 3))
    along = d.sample(range(x.ndim), d.randint(1, x.ndim))

    def spacing(size):
        return d.one_of(d.late(0.5), d.late(2), np.arange(size) * 2, d.array("float64", (size,), low=0.5).cumsum())

    spacings = d.one_of([], [d.late(0.1)], [spacing(x.shape[axis]) for axis in along])
    return call(x, *spacings, axis=tuple(along), edge_order=d.randint(1, 2))


def interp_call(d):
    knots = np.sort(d.array(REALS, rank=1))
    values = d.array(d.one_of(REALS, REALS, ALL), knots.shape, special=d.flag(0.3))
    ends = d.some(left=d.late(-9), right=d.late(9.5), period=d.one_of(None, None, 5))
    return call(d.one_of(d.operand(REALS, special=True), knots), knots, values, **ends)


def unwrap_call(d):
    x = d.array(SIGNED + WIDE_FLOATS, rank=(1, 2), low=-20, high=20)
    return call(x, axis=d.axis(x, none=False), **d.some(discont=d.late(5.0), period=d.late(d.one_of(4, 5, 2.5))))


row(np.diff, diff_call)
row(np.ediff1d, lambda d: call(d.array(), **d.some(to_end=d.operand(), to_begin=d.operand(INTEGERS))))
row(np.trapezoid, trapezoid_call, slack=32)
row(np.gradient, gradient_call, slack=64)
row(np.interp, interp_call)
row(np.unwrap, unwrap_call)


def filter_call(d):
    operands = [d.array(shape=(d.size(most=12),), special=special) for special in (False, d.flag(0.2))]
    operands[1] = operands[1] if operands[0].dtype.kind != "c" else np.nan_to_num(operands[1], posinf=1, neginf=1)
    return call(*operands, **d.some(mode=d.one_of("full", "same", "same", "valid")))


row([np.convolve, np.correlate], filter_call)
row([np.hanning, np.hamming, np.blackman, np.bartlett], lambda d: call(d.late(d.randint(-1, 9))))
row(np.kaiser, lambda d: call(d.late(d.randint(0, 9)), d.late(d.uniform(0, 9))), slack=64)
row([np.i0, np.sinc], lambda d: call(d.operand()))


def transform_call(d):
    x = d.array(INTEGERS + WIDE_FLOATS + COMPLEX, rank=(1, 3), least=1)
    norm = d.one_of("ortho", "forward", "backward")
    return call(x, **d.some(n=d.late(d.size(most=8)), axis=d.randrange(-x.ndim, x.ndim), norm=norm))


def several_axes_call(d, among):
    x = d.array(among, rank=(2, 3), least=2)
    along = d.sample(range(x.ndim), d.randint(1, x.ndim))
    lengths = [d.late(d.one_of(-1, 2, 3, 6)) for _ in along]
    return call(x, **d.one_of({}, {"axes": along}, {"axes": along, "s": lengths}), **d.some(norm="ortho"))


fft = np.fft
row([fft.fft, fft.ifft, fft.rfft, fft.irfft, fft.hfft, fft.ihfft], transform_call, slack=32)
row([fft.fft2, fft.ifft2, fft.fftn, fft.ifftn], lambda d: several_axes_call(d, DOUBLES + COMPLEX), slack=32)
row([fft.rfft2, fft.rfftn], lambda d: several_axes_call(d, INTEGERS + WIDE_FLOATS), slack=32)
row([fft.irfft2, fft.irfftn], lambda d: several_axes_call(d, COMPLEX), slack=32)
row([fft.fftfreq, fft.rfftfreq], lambda d: call(d.late(d.size(most=9)), **d.some(d=d.operand(DOUBLES, (), low=1))))
row([fft.fftshift, fft.ifftshift], lambda d: call(x := d.array(rank=(1, 3)), d.axes(x) or None))


def coefficients(d, among=INTEGERS + WIDE_FLOATS + COMPLEX):
    x = d.array(among, rank=1, least=1)
    return np.where(d.array("bool", x.shape) & d.array("bool", x.shape), np.zeros((), x.dtype), x)


def fit_call(d):
    x = np.arange(count := d.randint(4, 7)).astype(d.dtype(DOUBLES + ("float32",)))
    y = d.array(WIDE_FLOATS + ("complex128",), d.one_of((count,), (count, 2)))
    return call(x, y, d.late(d.randint(-1, 2)), **d.some(w=d.array(WIDE_FLOATS, (count,), low=1)))


row(np.polyval, lambda d: call(coefficients(d), d.operand(high=2, low=-2)), slack=32)
row(polynomial.polyval, lambda d: call(d.operand(high=2, low=-2), d.array(rank=(0, 2), least=1)), slack=32)
row([np.polyadd, np.polysub, np.polymul, np.polydiv], lambda d: call(coefficients(d), coefficients(d)))
row(np.polyder, lambda d: call(coefficients(d), d.randint(-1, 3)))
row(np.polyint, lambda d: call(coefficients(d), d.randint(-1, 3), **d.some(k=d.one_of(2, [1.0, 2.0, 3.0]))))
row(np.polyfit, fit_call)
row(polyutils.trimseq, lambda d: call(coefficients(d)))
row(polyutils.as_series, lambda d: call([coefficients(d), d.operand(rank=(0, 1))], d.flag()))
row(
    [polynomial.polyadd, polynomial.polysub, polynomial.polymul, polynomial.polydiv],
    lambda d: call(coefficients(d), coefficients(d)),
)
row([polynomial.polyder, polynomial.polyint], lambda d: call(coefficients(d), d.randint(0, 3), **d.some(scl=2)))


def comparison_call(d):
    x = d.array(special=True)
    return x, d.one_of(x, x, x[None], np.broadcast_to(x, (2, *x.shape)), d.array(shape=x.shape), d.operand())


row(np.array_equal, lambda d: call(*comparison_call(d), d.flag()))
row(np.array_equiv, lambda d: call(*comparison_call(d)))
row([np.iscomplex, np.isreal], lambda d: call(d.array(rank=(1, 2))))
row([np.isposinf, np.isneginf, np.asarray_chkfinite], lambda d: call(d.operand(special=True)))
row(np.angle, lambda d: call(d.operand(special=True), d.flag()))
row(
    np.nan_to_num, lambda d: call(d.operand(FLOATS + ALL, special=True), **d.some(nan=d.late(2), posinf=9.5, neginf=-3))
)
