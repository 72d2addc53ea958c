"""Making tensors, and moving their elements."""

import itertools

import numpy as np
from sampling import ANY, NUMBERS, REALS, SIGNED, WIDE_FLOATS

from op_table.rows import discrete, movable, op, two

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
