"""Gathers, scatters, segments, sorting and searching."""

import dataclasses
import functools
import math

import numpy as np
from sampling import ANY, BOOLS, INTEGERS, REALS, SIGNED, WIDE_FLOATS

from op_table.rows import TABLE, discrete, movable, one, op, two, with_axis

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
