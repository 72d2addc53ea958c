"""Maths on elements, and reductions."""

import functools

import numpy as np
from sampling import ANY, BOOLS, COMPLEX, FLOATS, INEXACT, INTEGERS, NUMBERS, REALS, SIGNED, WIDE_FLOATS
from scipy import special

from op_table.rows import discrete, one, op, two, with_axis

# Maths on elements.

for name, definition, dtypes, low, high in [
    ("negative", np.negative, SIGNED + INEXACT, -4, 4),
    ("abs", np.abs, NUMBERS, -4, 4),
    ("square", np.square, NUMBERS, -4, 4),
    ("sqrt", np.sqrt, INEXACT, 0.1, 9),
    ("math.reciprocal", lambda x: 1 / x, INEXACT, 0.1, 9),
    ("math.reciprocal_no_nan", lambda x: np.where(x == 0, 0, 1 / x), INEXACT, 0.1, 9),
]:
    op(name, definition, one(dtypes, low, high), slack=0)

for name, definition, dtypes, low, high in [
    ("math.rsqrt", lambda x: 1 / np.sqrt(x), INEXACT, 0.1, 9),
    ("exp", np.exp, INEXACT, -4, 4),
    ("math.expm1", np.expm1, INEXACT, -2, 2),
    ("math.log", np.log, INEXACT, 0.1, 9),
    ("math.log1p", np.log1p, INEXACT, -0.9, 9),
    ("sin", np.sin, INEXACT, -9, 9),
    ("cos", np.cos, INEXACT, -9, 9),
    ("tan", np.tan, INEXACT, -1.4, 1.4),
    ("asin", np.arcsin, INEXACT, -0.9, 0.9),
    ("acos", np.arccos, INEXACT, -0.9, 0.9),
    ("atan", np.arctan, INEXACT, 0.2, 4),
    ("sinh", np.sinh, INEXACT, -4, 4),
    ("cosh", np.cosh, INEXACT, -4, 4),
    ("tanh", np.tanh, INEXACT, -4, 4),
    ("asinh", np.arcsinh, INEXACT, 0.2, 4),
    ("acosh", np.arccosh, INEXACT, 1.1, 9),
    ("atanh", np.arctanh, INEXACT, -0.9, 0.9),
    ("sigmoid", lambda x: 1 / (1 + np.exp(-x)), INEXACT, -9, 9),
    ("math.softplus", lambda x: np.logaddexp(0, x), FLOATS, -30, 30),
    ("math.log_sigmoid", special.log_expit, FLOATS, -30, 30),
    ("math.erf", special.erf, FLOATS, -4, 4),
    ("math.erfc", special.erfc, FLOATS, -4, 4),
    ("math.erfinv", special.erfinv, FLOATS, -0.99, 0.99),
    ("math.ndtri", special.ndtri, WIDE_FLOATS, 0.01, 0.99),
    ("math.lgamma", lambda x: np.where(np.isinf(x), np.inf, special.gammaln(x)), FLOATS, 0.1, 9),
    ("math.digamma", lambda x: special.digamma(x + 0), FLOATS, 0.1, 9),
    ("math.real", np.real, INEXACT, -4, 4),
    ("math.imag", np.imag, COMPLEX, -4, 4),
    ("math.conj", np.conj, INEXACT, -4, 4),
    ("math.angle", np.angle, COMPLEX, -4, 4),
    ("identity", lambda x: x, ANY, -4, 4),
    ("nn.relu", lambda x: np.maximum(x, 0), REALS, -4, 4),
    ("nn.relu6", lambda x: np.clip(x, 0, 6), FLOATS, -4, 9),
    ("nn.leaky_relu", lambda x: np.where(x > 0, x, 0.2 * x), FLOATS, -4, 4),
    ("nn.elu", lambda x: np.where(x > 0, x, np.expm1(x)), FLOATS, -4, 4),
    ("nn.selu", lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)), FLOATS, -4, 4),
    ("nn.gelu", lambda x: x * special.ndtr(x), FLOATS, -4, 4),
    ("nn.silu", lambda x: x * special.expit(x), FLOATS, -4, 4),
    ("nn.softsign", lambda x: x / (1 + abs(x)), FLOATS, -4, 4),
]:
    op(name, definition, one(dtypes, low, high))

for name, definition, dtypes in [
    ("sign", np.sign, NUMBERS),
    ("floor", np.floor, FLOATS),
    ("math.ceil", np.ceil, FLOATS),
    ("math.rint", np.rint, FLOATS),
    ("round", np.round, FLOATS + SIGNED),
    ("math.is_nan", np.isnan, FLOATS),
    ("math.is_inf", np.isinf, FLOATS),
    ("math.is_finite", np.isfinite, FLOATS),
    ("logical_not", np.logical_not, BOOLS),
    ("bitwise.invert", np.invert, INTEGERS),
    ("stop_gradient", lambda x: x, ANY),
    ("convert_to_tensor", lambda x: x, ANY),
    ("zeros_like", np.zeros_like, ANY),
    ("ones_like", np.ones_like, ANY),
    ("shape", lambda x: np.array(x.shape, "int32"), ANY),
    ("size", lambda x: np.int32(x.size), ANY),
    ("rank", lambda x: np.int32(x.ndim), ANY),
]:
    discrete(name, definition, one(dtypes))


def divide(x, y):
    if x.dtype.kind in "iu":
        x, y = (operand.astype("float64" if x.itemsize >= 4 else "float32") for operand in (x, y))
    return x / y


def power_arguments(d):
    x, y = two(NUMBERS, 0.2, 3)(d)
    return x, np.array(y % 5) if y.dtype.kind in "iu" else y


op("add", np.add, two(NUMBERS), slack=0)
op("subtract", np.subtract, two(NUMBERS), slack=0)
op("multiply", np.multiply, two(NUMBERS), slack=0)
op("divide", divide, two(NUMBERS, 0.2), slack=0)
op("pow", lambda x, y: np.power(x, y + np.zeros_like(x)), power_arguments, slack=4)
op("maximum", np.maximum, two(REALS), slack=0)
op("minimum", np.minimum, two(REALS), slack=0)
op("atan2", np.arctan2, two(FLOATS))
op("math.nextafter", np.nextafter, two(WIDE_FLOATS), exact=True)
op("complex", np.vectorize(complex, otypes=[complex]), two(WIDE_FLOATS))
op("math.squared_difference", lambda x, y: (x - y) * np.conj(x - y), two(SIGNED + INEXACT))
op("math.divide_no_nan", lambda x, y: np.where(y == 0, 0, x / y), two(INEXACT, 0.2), slack=0)
op("math.multiply_no_nan", lambda x, y: np.where(y == 0, 0, x * y), two(INEXACT), slack=0)
op("math.xlogy", lambda x, y: np.where(x == 0, 0, x * np.log(y)), two(INEXACT, 0.2))
op("math.xlog1py", lambda x, y: np.where(x == 0, 0, x * np.log1p(y)), two(INEXACT, 0.2))
op("math.xdivy", lambda x, y: np.where(x == 0, 0, x / y), two(INEXACT, 0.2), slack=0)
op("math.floormod", np.remainder, two(REALS, divisor=True), exact=True)
op("truncatemod", np.fmod, two(REALS, divisor=True), exact=True)
op("scalar_mul", np.multiply, lambda d: (2.5, d.tensor(FLOATS)), slack=0)
op("add_n", lambda xs: functools.reduce(np.add, xs), lambda d: ([x := d.tensor(NUMBERS), d.like(x), d.like(x)],))
op("math.polyval", np.polyval, lambda d: ([0.5, d.like(x := d.tensor(FLOATS, low=-2, high=2), ()), -1.0], x))
op("clip_by_value", np.clip, lambda d: (x := d.tensor(REALS, wild=True), d.like(x, high=1), d.like(x, (), low=2)))
op(
    "math.lbeta",
    lambda x: special.gammaln(x).sum(-1) - special.gammaln(x.sum(-1)),
    one(WIDE_FLOATS, 0.2, 4, False, least_rank=1, least=2),
    slack=20,
)
discrete("math.floordiv", np.floor_divide, two(REALS, divisor=True))
discrete(
    "truncatediv",
    lambda x, y: np.trunc(x / y) if x.dtype.kind == "f" else x // y + ((x % y != 0) & ((x < 0) != (y < 0))),
    two(REALS, divisor=True),
)
for name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"):
    discrete(name, getattr(np, name), two(ANY if name in ("equal", "not_equal") else REALS))
for name in ("logical_and", "logical_or", "logical_xor"):
    discrete(f"math.{name}", getattr(np, name), two(BOOLS))
for name in ("bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"):
    discrete(f"bitwise.{name}", getattr(np, name), two(INTEGERS, -2, 40))


def saturated(x, dtype):
    if np.dtype(dtype).kind == "f":
        return np.clip(x.astype("float64"), np.finfo(dtype).min, np.finfo(dtype).max).astype(dtype)
    limits = np.iinfo(dtype)
    items = [0 if item != item else int(min(max(item, limits.min), limits.max)) for item in x.ravel().tolist()]
    return np.array(items, dtype).reshape(x.shape)


def cast(x, dtype):
    x = x.real if np.dtype(dtype).kind in "iuf" else x
    return saturated(x, dtype) if x.dtype.kind == "f" and np.dtype(dtype).kind in "iu" else x.astype(dtype)


def bitcast_arguments(d):
    source, target = np.dtype(d.dtype(INTEGERS + WIDE_FLOATS)), np.dtype(d.dtype(INTEGERS))
    extra = (target.itemsize // source.itemsize,) * (target.itemsize > source.itemsize)
    return d.array(d.shape(room=3000) + extra, source), target.name


def bitcast(x, dtype):
    ratio = x.itemsize / np.dtype(dtype).itemsize
    return x.ravel().view(dtype).reshape(x.shape[:-1] if ratio < 1 else x.shape + (int(ratio),) * (ratio > 1))


discrete("cast", cast, lambda d: (d.tensor(ANY, low=-100, high=100, wild=True), d.dtype(ANY)))
discrete("saturate_cast", saturated, lambda d: (d.tensor(REALS, low=-100, high=100, wild=True), d.dtype(INTEGERS)))
discrete("bitcast", bitcast, bitcast_arguments)

# Reductions.


def reduction(name, definition, dtypes, elements=(), **notes):
    def arguments(d):
        x = d.tensor(dtypes, **dict(elements) | ({"least": 1} if d.smooth else {}))
        x = x if x.size < 300 or x.dtype != "float16" else x.astype("float32")  # The totals would overflow.
        return x, {"axis": d.axes(x), "keepdims": d.flag()}

    def along(x, axis, keepdims):
        return definition(x, axis=tuple(axis) if isinstance(axis, list) else axis, keepdims=keepdims)

    op(name, along, arguments, **notes)


def extreme(x, sign):
    return sign * np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).max if sign > 0 else np.iinfo(x.dtype).min


def mean(x, **axes):
    return x.mean(**axes) if x.dtype.kind in "fc" else np.nan_to_num(x.mean(**axes)).astype(x.dtype)


WILD = {"wild": True}
reduction("reduce_sum", lambda x, **axes: x.sum(dtype=x.dtype, **axes), NUMBERS, WILD, slack=30)
reduction(
    "reduce_prod",
    lambda x, **axes: x.prod(dtype=x.dtype, **axes),
    REALS + ("complex128",),
    {"low": 0.8, "high": 1.2, "room": 300},
    slack=10,
)
reduction("reduce_max", lambda x, **axes: x.max(initial=extreme(x, -1), **axes), REALS, WILD)
reduction("reduce_min", lambda x, **axes: x.min(initial=extreme(x, 1), **axes), REALS, WILD)
reduction("reduce_all", np.all, BOOLS, differentiable=False)
reduction("reduce_any", np.any, BOOLS, differentiable=False)
reduction("reduce_mean", mean, REALS, {"low": -100, "high": 100}, slack=30)
reduction("reduce_logsumexp", lambda x, **axes: np.log(np.exp(x).sum(**axes)), FLOATS, WILD, slack=10)
reduction("math.reduce_variance", np.var, INEXACT, {"least": 1}, slack=10)
reduction("math.reduce_std", np.std, INEXACT, {"least": 1}, slack=10)
reduction("math.reduce_euclidean_norm", lambda x, **axes: np.sqrt((x * x.conj()).sum(**axes)), INEXACT, slack=10)
reduction("math.count_nonzero", lambda x, **axes: (x != 0).sum(**axes), ANY, WILD, differentiable=False)
discrete("math.zero_fraction", lambda x: np.float32((x == 0).mean()), one(REALS, least=1))


def running(name, ufunc, dtypes, **elements):
    def definition(x, axis, exclusive, reverse):
        rows = np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
        rows = np.concatenate([np.full((1, *rows.shape[1:]), ufunc.identity, x.dtype), rows])
        totals = ufunc.accumulate(rows, dtype=x.dtype)[slice(-1) if exclusive else slice(1, None)]
        return np.moveaxis(totals[:: -1 if reverse else 1], 0, axis)

    def arguments(d):
        x, options = with_axis(dtypes, room=3000, **elements)(d)
        return x, options | {"exclusive": d.flag() and not (d.smooth and ufunc is np.logaddexp), "reverse": d.flag()}

    op(name, definition, arguments, slack=30)


discrete("argmax", np.argmax, with_axis(REALS, least=1, wild=True))
discrete("argmin", np.argmin, with_axis(REALS, least=1, wild=True))
running("cumsum", np.add, NUMBERS, wild=True)
running("math.cumprod", np.multiply, WIDE_FLOATS + INTEGERS + ("complex128",), low=0.9, high=1.1)
running("math.cumulative_logsumexp", np.logaddexp, WIDE_FLOATS, wild=True)
