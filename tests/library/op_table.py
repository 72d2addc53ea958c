"""The one table of ops: for each public name, a definition in NumPy or SciPy and a way to draw its arguments.

Arrays among the arguments become tensors. A definition takes the same arguments as the op, with floats widened to
double precision unless the row is `exact`.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable

import numpy as np
import scipy.linalg
import scipy.signal
from sampling import ANY, BOOLS, COMPLEX, FLOATS, INEXACT, INTEGERS, LAPACK, NUMBERS, REALS, SIGNED, WIDE_FLOATS
from scipy import special


@dataclasses.dataclass(frozen=True)
class Op:
    name: str
    definition: Callable
    arguments: Callable  # From a Draw to a tuple of arguments, whose last may be a dict of keywords.
    differentiable: bool = True
    exact: bool = False
    slack: float = 1  # How many times the usual rounding error is allowed.
    fixed: tuple = ()  # The positions of arguments whose sizes must be known while tracing.
    ragged: bool = False  # Whether the result's shape depends on the elements.
    view: Callable = lambda tf, result: result  # What of the result is uniquely defined.


TABLE = {}


def op(name, definition, arguments, **notes):
    TABLE[name] = Op(name, definition, arguments, **notes)


def discrete(name, definition, arguments, **notes):
    op(name, definition, arguments, differentiable=False, exact=True, **notes)


def one(dtypes, low=-4, high=4, wild=True, **shape):
    return lambda d: (d.tensor(dtypes, low=low, high=high, wild=wild, **shape),)


def two(dtypes, low=-4, high=4, wild=True, divisor=False):
    def arguments(d):
        shape, dtype = d.shape(), d.dtype(dtypes)
        x, y = (d.array(d.broadcastable(shape), dtype, low, high, wild) for _ in range(2))
        return x, np.where(y == 0, y + 1, y) if divisor and y.dtype.kind in "iu" else y

    return arguments


# Maths on elements.

for name, definition, dtypes, low, high in [
    ("negative", np.negative, SIGNED + INEXACT, -4, 4),
    ("abs", np.abs, NUMBERS, -4, 4),
    ("square", np.square, NUMBERS, -4, 4),
    ("sqrt", np.sqrt, INEXACT, 0.1, 9),
    ("math.rsqrt", lambda x: 1 / np.sqrt(x), INEXACT, 0.1, 9),
    ("math.reciprocal", lambda x: 1 / x, INEXACT, 0.1, 9),
    ("math.reciprocal_no_nan", lambda x: np.where(x == 0, 0, 1 / x), INEXACT, 0.1, 9),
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


op("add", np.add, two(NUMBERS))
op("subtract", np.subtract, two(NUMBERS))
op("multiply", np.multiply, two(NUMBERS))
op("divide", divide, two(NUMBERS, 0.2))
op("pow", lambda x, y: np.power(x, y + np.zeros_like(x)), power_arguments, slack=4)
op("maximum", np.maximum, two(REALS))
op("minimum", np.minimum, two(REALS))
op("atan2", np.arctan2, two(FLOATS))
op("complex", np.vectorize(complex, otypes=[complex]), two(WIDE_FLOATS))
op("math.squared_difference", lambda x, y: (x - y) * np.conj(x - y), two(SIGNED + INEXACT))
op("math.divide_no_nan", lambda x, y: np.where(y == 0, 0, x / y), two(INEXACT, 0.2))
op("math.multiply_no_nan", lambda x, y: np.where(y == 0, 0, x * y), two(INEXACT))
op("math.xlogy", lambda x, y: np.where(x == 0, 0, x * np.log(y)), two(INEXACT, 0.2))
op("math.xlog1py", lambda x, y: np.where(x == 0, 0, x * np.log1p(y)), two(INEXACT, 0.2))
op("math.xdivy", lambda x, y: np.where(x == 0, 0, x / y), two(INEXACT, 0.2))
op("math.floormod", np.remainder, two(REALS, divisor=True), exact=True)
op("truncatemod", np.fmod, two(REALS, divisor=True), exact=True)
op("scalar_mul", np.multiply, lambda d: (2.5, d.tensor(FLOATS)))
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
    REALS,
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


def with_axis(dtypes, **elements):
    return lambda d: (x := d.tensor(dtypes, least_rank=1, **elements), {"axis": d.axis(x)})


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
running("math.cumprod", np.multiply, WIDE_FLOATS + INTEGERS, low=0.9, high=1.1)
running("math.cumulative_logsumexp", np.logaddexp, WIDE_FLOATS, wild=True)

# Making tensors.


def one_hot(indices, depth, on_value, off_value, axis):
    return np.moveaxis(np.where(indices[..., None].astype("int64") == np.arange(depth), on_value, off_value), -1, axis)


def one_hot_arguments(d):
    indices, dtype = d.tensor(("int32", "int64", "uint8"), low=-1, high=6, room=3000), d.dtype(REALS)
    return indices, d.size(most=17), d.array((), dtype), d.array((), dtype), d.integer(-1, indices.ndim)


def range_arguments(d):
    dtype, (start, limit, step) = (
        d.pick(*SIGNED[:2], *WIDE_FLOATS),
        d.pick((0, 9, 1), (3, 70, 4), (20, -13, -2), (5, 5, 1)),
    )
    return tuple(np.array(bound, dtype) for bound in (start, limit, step))


def sequence_mask(lengths, maxlen):
    return np.arange(lengths.max(initial=0) if maxlen is None else maxlen) < lengths[..., None]


def linspace_arguments(d):
    start, stop = two(WIDE_FLOATS, wild=False)(d)
    return start, stop, d.size(1, 9), {"axis": d.pick(0, -1)}


discrete("zeros", np.zeros, lambda d: (d.shape(), d.dtype(ANY)))
discrete("ones", np.ones, lambda d: (d.shape(), d.dtype(ANY)))
op("fill", np.full, lambda d: (d.shape(), d.tensor(ANY, most_rank=0)))
discrete(
    "constant", lambda value, dtype, shape: np.full(shape, value, dtype), lambda d: (3, d.dtype(NUMBERS), d.shape())
)
discrete("range", lambda *bounds: np.arange(*bounds, dtype=bounds[0].dtype), range_arguments, ragged=True)
op("linspace", np.linspace, linspace_arguments)
op(
    "meshgrid",
    np.meshgrid,
    lambda d: (*[d.array((d.size(),), "float64") for _ in range(d.integer(1, 3))], {"indexing": d.pick("xy", "ij")}),
)
discrete("one_hot", one_hot, one_hot_arguments)
discrete(
    "sequence_mask",
    sequence_mask,
    lambda d: (d.tensor(SIGNED[:2], low=0, high=20, room=3000), d.pick(None, 0, 7, 33)),
    ragged=True,
)
discrete(
    "eye",
    lambda rows, columns, batch, dtype: np.broadcast_to(np.eye(rows, columns, dtype=dtype), (*batch, rows, columns)),
    lambda d: (d.size(), d.size(), d.batch(), d.dtype(NUMBERS)),
)

# Layout.


def movable(d, least_rank=1, least=0):
    return d.tensor(ANY, least_rank, least=least, room=20_000)


def concat_arguments(d):
    axis = d.axis(x := movable(d))
    others = [
        np.moveaxis(d.like(x, (d.size(most=17), *np.delete(x.shape, axis))), 0, axis) for _ in range(d.integer(0, 2))
    ]
    return [x, *others], axis


def split_arguments(d):
    axis, count = d.axis(x := movable(d)), d.integer(1, 3)
    first = d.integer(0, x.shape[axis])
    return (np.concatenate([x] * count, axis), count, axis) if d.flag() else (x, [first, -1, 0], axis)


def split(x, parts, axis):
    return np.split(x, parts if isinstance(parts, int) else [parts[0], x.shape[axis]], axis)


def repeat_arguments(d):
    axis = d.axis(x := movable(d))
    counts = d.indices(x.shape[axis], 4)
    return x, d.pick(2, 0, counts, counts.tolist() or 1), axis


def pad_arguments(d):
    mode = d.pick("CONSTANT", "REFLECT", "SYMMETRIC")
    x = d.tensor(REALS, 1, least=int(mode != "CONSTANT"), room=20_000)
    most = [5 if mode == "CONSTANT" else min(5, size - (mode == "REFLECT")) for size in x.shape]
    return x, [[d.integer(0, limit), d.integer(0, limit)] for limit in most], mode, d.pick(0, 3)


def pad(x, paddings, mode, value):
    return np.pad(x, paddings, mode.lower(), **({"constant_values": value} if mode == "CONSTANT" else {}))


def slice_arguments(d):
    x = movable(d)
    begin = [d.integer(0, size) for size in x.shape]
    sizes = [d.integer(-1, size - start) for size, start in zip(x.shape, begin)]
    return x, d.pick(begin, np.array(begin, "int32")), sizes


def block(x, begin, sizes):
    return x[tuple(slice(start, None if size < 0 else start + size) for start, size in zip(begin, sizes))]


op("reshape", np.reshape, lambda d: (x := movable(d, least=1), d.pick([-1], [*x.shape[::-1]], [1, -1, x.shape[0]])))
op("expand_dims", np.expand_dims, lambda d: (x := movable(d, 0), d.integer(-x.ndim - 1, x.ndim)))
op("squeeze", np.squeeze, lambda d: (movable(d, 0)[None, ..., None], d.pick(0, -1, (0, -1), None)), ragged=True)
op("ensure_shape", lambda x, shape: x, lambda d: (x := movable(d, 0), [d.pick(size, None) for size in x.shape]))
op("transpose", np.transpose, lambda d: (x := movable(d), d.pick(None, *itertools.permutations(range(x.ndim)))))
op("broadcast_to", np.broadcast_to, lambda d: (d.array(d.broadcastable(shape := d.shape()), d.dtype(ANY)), shape))
op("concat", np.concatenate, concat_arguments)
op("stack", np.stack, lambda d: ([x := movable(d, 0), d.like(x), x], d.integer(-x.ndim - 1, x.ndim)))
op(
    "unstack",
    lambda x, num, axis: list(np.moveaxis(x, axis, 0)),
    lambda d: (x := d.array((d.size(1, 9), d.size(), 3), d.dtype(ANY)), x.shape[axis := d.pick(0, -1)], axis),
)
op("split", split, split_arguments)
op("tile", np.tile, lambda d: (x := movable(d), [d.integer(0, 3) for _ in x.shape]))
op("repeat", np.repeat, repeat_arguments, ragged=True)
op("pad", pad, pad_arguments)
op("reverse", np.flip, lambda d: (x := movable(d), [axis for axis in range(x.ndim) if d.flag()]))
op(
    "roll",
    lambda x, shift, axis: np.roll(x, int(shift), axis),
    lambda d: (x := movable(d), d.pick(3, -40, np.array(-2), np.array(19)), d.axis(x)),
)
op("slice", block, slice_arguments, ragged=True)

# Gathers, scatters and segments.


def gather_arguments(d):
    x = d.tensor(ANY, 1, least=1, room=3000)
    axis = d.integer(0, x.ndim - 1)
    batch = d.integer(0, axis)
    return x, d.indices(x.shape[:batch] + d.shape(0, 2, room=100), x.shape[axis]), {"axis": axis, "batch_dims": batch}


def gather(x, indices, axis, batch_dims):
    if not batch_dims:
        return np.take(x, indices, axis)
    return np.stack([gather(row, picks, axis - 1, batch_dims - 1) for row, picks in zip(x, indices)])


def coordinates(d, dtypes=ANY):
    x, shape = d.tensor(dtypes, 1, least=1, room=3000), d.shape(1, 2, room=100)
    return x, np.stack([d.indices(shape, size).astype("int32") for size in x.shape[: d.integer(1, x.ndim)]], -1)


def gather_nd(x, indices):
    return x[tuple(np.moveaxis(indices, -1, 0))]


def scatter_arguments(d):
    x, indices = coordinates(d, WIDE_FLOATS + INTEGERS)
    return x, indices, d.like(gather_nd(x, indices))


def scatter(combine, x, indices, updates):
    x = x.copy()
    for place in np.ndindex(indices.shape[:-1]):
        x[tuple(indices[place])] = combine(x[tuple(indices[place])], updates[place])
    return x


def mask_arguments(d):
    x = movable(d)
    axis = d.integer(0, x.ndim - 1)
    return x, d.array(x.shape[axis : d.integer(axis + 1, x.ndim)], "bool"), axis


def where_arguments(d):
    if not d.smooth and d.flag():
        return (d.tensor(BOOLS + WIDE_FLOATS),)
    x, y = two(ANY)(d)
    return d.array(d.broadcastable(np.broadcast_shapes(x.shape, y.shape)), "bool"), x, y


def reverse_sequence(x, lengths, seq_axis, batch_axis):
    return np.stack([np.concatenate([row[:n][::-1], row[n:]]) for row, n in zip(x.swapaxes(0, 1), lengths)], 1)


def stitch_arguments(d):
    x = d.tensor(REALS, 1, least=2, room=300)
    return np.split(d.random.permutation(len(x)).astype("int32"), [1]), np.split(x, [1])


op(
    "dynamic_partition",
    lambda x, labels, count: [x[labels == label] for label in range(count)],
    lambda d: (x := movable(d), d.indices(len(x), 3).astype("int32"), 3),
    ragged=True,
)
op(
    "dynamic_stitch",
    lambda rows, data: np.concatenate(data)[np.argsort(np.concatenate(rows))],
    stitch_arguments,
    ragged=True,
)
op(
    "reverse_sequence",
    reverse_sequence,
    lambda d: (x := d.tensor(REALS, 2, least=1, room=3000), d.indices(x.shape[1], len(x) + 1), 0, 1),
)
discrete(
    "unravel_index",
    lambda x, dims: np.array(np.unravel_index(x, dims), x.dtype),
    lambda d: (d.indices(d.size(), 60), [3, 4, 5]),
)
op("gather", gather, gather_arguments)
op("gather_nd", gather_nd, coordinates, fixed=(1,))
op("boolean_mask", lambda x, mask, axis: x[(*[slice(None)] * axis, mask)], mask_arguments, ragged=True)
op(
    "where",
    lambda mask, *choices: np.where(mask, *choices) if choices else np.argwhere(mask),
    where_arguments,
    ragged=True,
)
op(
    "scatter_nd",
    lambda indices, updates, shape: scatter(np.add, np.zeros(shape, updates.dtype), indices, updates),
    lambda d: (*(drawn := scatter_arguments(d))[1:], drawn[0].shape),
    fixed=(0,),
    slack=10,
)
for name, combine in {
    "update": lambda old, new: new,
    "add": np.add,
    "sub": np.subtract,
    "min": np.minimum,
    "max": np.maximum,
}.items():
    op(f"tensor_scatter_nd_{name}", functools.partial(scatter, combine), scatter_arguments, fixed=(1,), slack=10)


def segments(name, combine, empty, dtypes):
    def unsorted(x, ids, count):
        groups = [x[ids == segment] for segment in range(count)]
        rows = [combine(group, axis=0) if len(group) else np.full(x.shape[1:], empty(x)) for group in groups]
        return np.array(rows, x.dtype).reshape(count, *x.shape[1:])

    def arguments(d):
        x, count = d.tensor(dtypes, 1, room=300, low=0.8 if "prod" in name else -4, high=1.2), d.size(1, 17)
        ids = d.indices(len(x), count)
        return (x, ids - 1, count) if "unsorted" in name else (x, np.sort(ids))

    if "unsorted" in name:
        op(f"math.{name}", unsorted, arguments, slack=10, exact=name[-3:] in ("max", "min"))
    else:
        op(f"math.{name}", lambda x, ids: unsorted(x, ids, ids.max(initial=-1) + 1), arguments, slack=10, ragged=True)


def limits(x):
    return np.finfo(x.dtype) if x.dtype.kind == "f" else np.iinfo(x.dtype)


for prefix in ("segment", "unsorted_segment"):
    segments(f"{prefix}_sum", np.sum, lambda x: 0, WIDE_FLOATS + SIGNED[:2])
    segments(f"{prefix}_prod", np.prod, lambda x: 1, WIDE_FLOATS + SIGNED[:2])
    segments(f"{prefix}_mean", np.mean, lambda x: 0, WIDE_FLOATS)
segments("segment_max", np.max, lambda x: 0, WIDE_FLOATS + SIGNED)
segments("segment_min", np.min, lambda x: 0, WIDE_FLOATS + SIGNED)
segments("unsorted_segment_max", np.max, lambda x: limits(x).min, ("float32", "int32", "int8"))
segments("unsorted_segment_min", np.min, lambda x: limits(x).max, ("float32", "int32", "int8"))
for name in ("max", "min"):  # The filler of an empty segment is too large for numeric gradients.
    TABLE[f"math.unsorted_segment_{name}"] = dataclasses.replace(
        TABLE[f"math.unsorted_segment_{name}"], differentiable=False
    )
segments("unsorted_segment_sqrt_n", lambda x, axis: x.sum(axis) / math.sqrt(len(x)), lambda x: 0, WIDE_FLOATS)


def bincount(values, weights, minlength, maxlength):
    counts = np.bincount(values.ravel(), None if weights is None else weights.ravel(), minlength or 0)
    return counts[:maxlength].astype("int32" if weights is None else weights.dtype)


def bincount_arguments(d):
    values = d.tensor(("int32",) + ("float64",) * d.smooth, low=0, high=12, room=3000).astype("int32")
    weights = d.array(values.shape, d.dtype(WIDE_FLOATS)) if d.smooth or d.flag() else None
    return values, weights, d.pick(None, 0, 5, 20), d.pick(None, 5, 20)


discrete(
    "histogram_fixed_width",
    lambda x, ends, count: np.histogram(np.clip(x, *ends), count, ends)[0].astype("int32"),
    lambda d: (d.tensor(WIDE_FLOATS), [-2.0, 2.0], 8),
)
op("math.bincount", bincount, bincount_arguments, ragged=True, slack=30)
discrete(
    "math.confusion_matrix",
    lambda labels, guesses, count: np.histogram2d(labels, guesses, [range(count + 1)] * 2)[0].astype("int32"),
    lambda d: (d.indices(size := d.size(1), 4), d.indices(size, 4), 4),
)

# Sorting and searching.


def argsort(x, axis=-1, direction="ASCENDING"):
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    return np.argsort(ranks if direction == "ASCENDING" else -ranks, axis, kind="stable").astype("int32")


def sort_arguments(d):
    x, options = with_axis(REALS, wild=True, room=80_000)(d)
    return x, options | {"direction": d.pick("ASCENDING", "DESCENDING")}


def top_k(x, k):
    order = argsort(x, direction="DESCENDING")[..., :k]
    return np.take_along_axis(x, order, -1), order


def searchsorted(table, values, side):
    before = np.less if side == "left" else np.less_equal
    return before(table[..., None, :], values[..., None]).sum(-1, dtype="int32")


def unique(x):
    distinct = list(dict.fromkeys(x.tolist()))
    places = np.array([distinct.index(item) for item in x.tolist()], "int32")
    return np.array(distinct, x.dtype), places, np.bincount(places).astype("int32")


op("sort", lambda x, axis, direction: np.take_along_axis(x, argsort(x, axis, direction), axis), sort_arguments)
discrete("argsort", argsort, sort_arguments)
op("math.top_k", top_k, lambda d: (x := d.tensor(REALS, 1, wild=True), d.integer(0, min(40, x.shape[-1]))))
discrete(
    "math.in_top_k",
    lambda targets, x, k: (top_k(x, k)[1] == targets[:, None]).any(1),
    lambda d: (d.indices(rows := d.size(), 9), d.array((rows, 9), "float32"), 3),
)
discrete(
    "searchsorted",
    searchsorted,
    lambda d: (
        np.sort(x := d.tensor(REALS, 1, room=1000)),
        d.like(x, (*x.shape[:-1], d.size())),
        d.pick("left", "right"),
    ),
)
discrete(
    "unique",
    lambda x: unique(x)[:2],
    one(WIDE_FLOATS + INTEGERS + BOOLS, wild=False, least_rank=1, most_rank=1, room=300),
    ragged=True,
)
discrete("unique_with_counts", unique, one(INTEGERS, least_rank=1, most_rank=1, room=300), ragged=True)
discrete("math.invert_permutation", lambda x: np.argsort(x), lambda d: (d.random.permutation(d.size()),))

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

# Networks.


def logits(d):
    return d.tensor(WIDE_FLOATS, 1, least=1, low=-20, high=20)


def batch_normalization(x, mean, variance, offset, scale, epsilon):
    return (x - mean) / np.sqrt(variance + epsilon) * scale + offset


def sparse_loss(labels, x):
    return -np.take_along_axis(special.log_softmax(x, -1), labels[..., None], -1)[..., 0]


def with_labels(d):
    return d.like(x := logits(d), low=0, high=1), x


def weighted_loss(labels, x, weight=1):
    return -weight * labels * special.log_expit(x) - (1 - labels) * special.log_expit(-x)


op("nn.softmax", special.softmax, lambda d: (x := logits(d), d.axis(x)), slack=10)
op("nn.log_softmax", special.log_softmax, lambda d: (x := logits(d), d.axis(x)), slack=10)
op("nn.bias_add", np.add, lambda d: (x := d.tensor(FLOATS, 2), d.like(x, x.shape[-1:])))
op("nn.moments", lambda x, axes: (x.mean(axes[0]), x.var(axes[0])), lambda d: (x := logits(d), [d.axis(x)]), slack=30)
op(
    "nn.batch_normalization",
    batch_normalization,
    lambda d: (x := logits(d), *[d.like(x, x.shape[-1:], low=0.5) for _ in range(4)], 1e-3),
    slack=10,
)
op(
    "nn.embedding_lookup",
    lambda table, ids: table[ids],
    lambda d: (x := d.tensor(FLOATS, 2, least=1, room=3000), d.indices(d.shape(room=70), len(x))),
)
op("nn.l2_loss", lambda x: (x * x).sum() / 2, one(WIDE_FLOATS), slack=10)
op(
    "nn.softmax_cross_entropy_with_logits",
    lambda labels, x: -(labels * special.log_softmax(x, -1)).sum(-1),
    with_labels,
    slack=30,
)
op(
    "nn.sparse_softmax_cross_entropy_with_logits",
    sparse_loss,
    lambda d: (d.indices((x := logits(d)).shape[:-1], x.shape[-1]), x),
    slack=10,
)
op("nn.sigmoid_cross_entropy_with_logits", weighted_loss, with_labels, slack=10)
op("nn.weighted_cross_entropy_with_logits", weighted_loss, lambda d: (*with_labels(d), 2.5), slack=10)


def taps(shape, sizes, strides, padding, dilations):
    """For each position of the output and each tap that falls inside the input: the two, and the place it reads."""
    reaches = [(size - 1) * dilation + 1 for size, dilation in zip(sizes, dilations)]
    counts = [
        -(-(n if padding == "SAME" else n - reach + 1) // stride) for n, reach, stride in zip(shape, reaches, strides)
    ]
    before = [
        max(0, (count - 1) * stride + reach - n) // 2
        for n, reach, stride, count in zip(shape, reaches, strides, counts)
    ]
    found = [
        (position, tap, tuple(np.multiply(position, strides) + np.multiply(tap, dilations) - before))
        for position in np.ndindex(*counts)
        for tap in np.ndindex(*sizes)
    ]
    return counts, [item for item in found if all(0 <= place < n for place, n in zip(item[2], shape))]


def convolve(x, filters, strides, padding, dilations):
    counts, found = taps(x.shape[1:-1], filters.shape[:-2], strides, padding, dilations)
    result, groups = np.zeros((len(x), *counts, filters.shape[-1])), x.shape[-1] // filters.shape[-2]
    for position, tap, place in found:
        result[:, *position] += x[:, *place] @ scipy.linalg.block_diag(*np.split(filters[tap], groups, 1))
    return result


def depthwise(x, filters, strides, padding, dilations):
    return convolve(x, filters.reshape(*filters.shape[:2], 1, -1), strides[1:3], padding, dilations)


def spread(x, filters, shape, strides, padding, dilations):
    result = np.zeros(shape)
    for position, tap, place in taps(shape[1:-1], filters.shape[:-2], strides, padding, dilations)[1]:
        result[:, *place] += x[:, *position] @ filters[tap].T
    return result


def pool(combine, x, sizes, strides, padding):
    counts, found = taps(x.shape[1:-1], sizes, strides, padding, [1] * len(sizes))
    result = np.zeros((len(x), *counts, x.shape[-1]))
    for position, group in itertools.groupby(found, lambda item: item[0]):
        result[:, *position] = combine([x[:, *place] for _, _, place in group], axis=0)
    return result


def convolution_arguments(d, count, groups=1):
    sizes, steps = [d.integer(1, 3) for _ in range(count)], [d.integer(1, 2) for _ in range(count)]
    strides, dilations = d.pick((steps, [1] * count), ([1] * count, steps))
    x = d.array(
        (d.pick(2, 1, 0), *[d.integer(5, 12 - 2 * count) for _ in sizes], groups * d.size(1, 17)), d.dtype(WIDE_FLOATS)
    )
    filters = d.like(x, (*sizes, x.shape[-1] // groups, groups * d.size(1, 17)), low=-1, high=1)
    return x, filters, strides, d.pick("SAME", "VALID"), {"dilations": dilations}


def depthwise_arguments(d):
    x, filters, strides, *options = convolution_arguments(d, 2)
    return x, filters[..., :2], [1, strides[0], strides[0], 1], *options


def transpose_arguments(d, count):
    x, filters, strides, padding, options = convolution_arguments(d, count)
    return (
        d.like(x, convolve(x, filters, strides, padding, **options).shape),
        filters,
        x.shape,
        strides,
        padding,
        options,
    )


def pool_arguments(d, count):
    sizes = [d.pick(2, 1, 3, 9 if count == 1 else 4) for _ in range(count)]
    x = d.array((d.pick(2, 1), *[size + d.integer(0, 6) for size in sizes], d.size(1, 17)), d.dtype(WIDE_FLOATS))
    return x, sizes, [d.integer(1, 3) for _ in sizes], d.pick("SAME", "VALID")


op("nn.conv1d", convolve, lambda d: convolution_arguments(d, 1), fixed=(1,), slack=30)
op("nn.conv2d", convolve, lambda d: convolution_arguments(d, 2), fixed=(1,), slack=30)
op("nn.conv3d", convolve, lambda d: convolution_arguments(d, 3), fixed=(1,), slack=30)
op("nn.convolution", convolve, lambda d: convolution_arguments(d, 2, groups=2), fixed=(0, 1), slack=30)
op("nn.depthwise_conv2d", depthwise, depthwise_arguments, fixed=(1,), slack=30)
op("nn.conv1d_transpose", spread, lambda d: transpose_arguments(d, 1), fixed=(1,), slack=30)
op("nn.conv2d_transpose", spread, lambda d: transpose_arguments(d, 2), fixed=(1,), slack=30)
for (name, combine), (suffix, count) in itertools.product(
    {"max": np.max, "avg": np.mean}.items(), {"1d": 1, "2d": 2, "": 2}.items()
):
    op(f"nn.{name}_pool{suffix}", functools.partial(pool, combine), functools.partial(pool_arguments, count=count))
