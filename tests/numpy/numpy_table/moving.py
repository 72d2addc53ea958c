"""Joining, rearranging, picking and updating; coordinates, diagonals and triangles."""

import numpy as np

from numpy_table.rows import ALL, BOOLS, FLOATS, INTEGERS, REALS, SIGNED, call, row


def parts(d, axis=None, rank=(0, 3)):
    """Arrays that fit side by side, nearly always; or one array, whose rows stand for them."""
    shape = d.shape(rank)
    if d.flag(0.15):
        return d.array(shape=(d.size(), *shape))

    def another():
        sizes = [d.size() if at == axis else size + d.flag(0.02) for at, size in enumerate(shape)]
        return d.operand(shape=tuple(sizes))

    return [another() for _ in range(d.size(most=3))]


def casting(d):
    return d.some(dtype=d.dtype(REALS), casting=d.one_of("safe", "same_kind")) if d.flag(0.3) else {}


def concatenate_call(d):
    axis = d.one_of(0, 0, 1, 2, None)
    return call(parts(d, axis, (0, 3)), axis, **({} if axis else casting(d)))


def block_call(d):
    heights, widths = d.shape(2), d.shape(2)
    rows = [[d.array(shape=(height, width)) for width in widths] for height in heights]
    return call(d.one_of(rows, rows[0], [d.array(rank=1), d.late(2)], rows[0][0], [rows[0], rows[1][0]]))


row(np.concatenate, concatenate_call)
row(np.stack, lambda d: call(parts(d), d.randint(-2, 2)))
row(np.hstack, lambda d: call(parts(d, 1), **casting(d)))
row([getattr(np, name) for name in ("vstack", "row_stack") if hasattr(np, name)], lambda d: call(parts(d, 0)))
row(np.dstack, lambda d: call(parts(d, 2)))
row(np.column_stack, lambda d: call(parts(d, 1)))
row(np.append, lambda d: call(x := d.array(), d.operand(shape=d.one_of(x.shape, ())), d.axis(x)))
row(np.block, block_call)


def roll_call(d):
    x = d.array(rank=(1, 3))
    shift = d.one_of(d.late(d.randint(-7, 7)), np.int8(3), (d.late(1), -2))
    return call(x, shift, d.axes(x) or None)


def repeat_call(d):
    axis = d.axis(x := d.array())
    length = x.size if axis in (None, x.ndim) else x.shape[axis]
    return call(x, d.operand(SIGNED, d.one_of((), (1,), (length,), (length,)), low=-d.flag(0.1), high=3), axis)


def counts(d, least=0):
    each = [d.late(d.randint(least, 3)) for _ in range(d.randint(0, 3))]
    return each[0] if each and d.flag(0.3) else tuple(each)


def places(d, size, beyond=0):
    """Positions for `np.insert` and `np.delete`."""
    low, high = -size - d.flag(0.05), max(size - 1 + beyond + d.flag(0.05), -size)
    many = d.array("int64", rank=1, low=low, high=high)
    return d.one_of(d.late(d.randint(low, high)), many, many.tolist(), slice(d.late(1), None, d.one_of(1, 2, -1)))


def delete_call(d):
    axis = d.axis(x := d.array())
    size = x.size if axis in (None, x.ndim) else x.shape[axis]
    return call(x, d.array(BOOLS, (size + d.flag(0.1),)) if d.flag(0.2) else places(d, size), axis)


def insert_call(d):
    axis = d.axis(x := d.array())
    size = x.size if axis in (None, x.ndim) else x.shape[axis]
    at = places(d, size, beyond=1)
    shape = d.one_of((), (), np.shape(at), d.stretchable(x.shape))
    return call(x, at, d.operand(x.dtype.name, shape), axis)


def pad_call(d):
    x = d.array(rank=(1, 3))
    widths = d.operand(SIGNED, d.one_of((), (2,), (x.ndim, 2), (x.ndim, 1)), low=-d.flag(0.05), high=d.one_of(2, 9))
    mode = d.one_of("constant", "constant", "edge", "wrap", "reflect", "symmetric", "maximum", "linear_ramp")
    values = d.operand(x.dtype.name, d.one_of((), (2,), (x.ndim, 2)))
    options = {"constant": {"constant_values": values}, "reflect": {"reflect_type": "odd"}}.get(mode, {})
    return call(x, widths, mode, **d.some(**options))


row(np.roll, roll_call)
row(np.repeat, repeat_call)
row(np.tile, lambda d: call(d.operand(), counts(d)))
row(np.resize, lambda d: call(d.operand(), counts(d, -d.flag(0.1))))
row(np.delete, delete_call)
row(np.insert, insert_call)
row(np.pad, pad_call)


def sparse(d, **options):
    x = d.array(special=True, **options)
    return np.where(d.array(BOOLS, x.shape), x, np.zeros((), x.dtype))


def mode(d):
    return d.some(mode=d.one_of("raise", "wrap", "clip"))


def along_call(d):
    axis = d.axis(x := d.array(least=1))
    shape = [d.size()] if axis in (None, x.ndim) else [d.one_of(1, size, size) for size in x.shape]
    if axis not in (None, x.ndim):
        shape[axis] = d.size()
    return x, d.array(d.one_of(INTEGERS, INTEGERS, REALS), tuple(shape), low=-1, high=d.randint(0, 2)), axis


def select_call(d):
    shape, count = d.shape(), d.size(most=3)
    conditions = [d.array(BOOLS, d.stretchable(shape)) for _ in range(count)]
    return call(
        conditions,
        [d.operand(SIGNED + FLOATS, d.stretchable(shape)) for _ in range(count)],
        **d.some(default=d.late(1.5)),
    )


def choose_call(d):
    shape, count = d.shape(), d.randint(1, 3)
    choices = [d.operand(shape=d.stretchable(shape), low=0) for _ in range(count)]
    positions = d.array(SIGNED + BOOLS, d.stretchable(shape), low=-d.flag(0.2), high=count - d.flag(0.8))
    return call(positions, d.one_of(choices, d.array(shape=(count, *shape))), **mode(d))


row([np.nonzero, np.flatnonzero, np.argwhere], lambda d: call(sparse(d)))
row(np.take, lambda d: call(x := d.array(least=1), d.operand(SIGNED + BOOLS, low=-2, high=2), d.axis(x), **mode(d)))
row(np.take_along_axis, lambda d: call(*along_call(d)))
row(np.compress, lambda d: call(sparse(d, rank=1), x := d.array(least=1), d.axis(x)))
row(np.extract, lambda d: call(mask := sparse(d), d.array(shape=mask.shape)))
row(np.select, select_call)
row(np.choose, choose_call)
row(np.trim_zeros, lambda d: call(sparse(d, rank=(1, 2)), d.one_of("fb", "f", "B", "x")))


def copyto_call(d):
    x = d.array()
    options = d.some(casting=d.one_of("safe", "same_kind", "no"), where=d.operand(BOOLS, d.stretchable(x.shape)))
    return call(x, d.operand(shape=d.stretchable(x.shape)), **options)


def put_call(d):
    x = d.array(least=1)
    return call(x, d.operand(SIGNED, low=-2, high=3), d.operand(x.dtype.name), **mode(d))


def mask_call(d):
    x = d.array(REALS)
    shape, among = d.one_of((x.shape, x.dtype.name), (x.shape, REALS), (None, x.dtype.name))
    return call(x, sparse(d, shape=shape), d.operand(among, low=0, rank=(int(among is REALS), 3)))


def put_along_call(d):
    x, positions, axis = along_call(d)
    return call(x, positions, d.operand(x.dtype.name, d.stretchable(positions.shape)), axis)


def fill_call(d):
    x = d.array(shape=d.one_of(d.shape(2), (d.size(most=9), 2), (d.size(),) * 3, d.shape()))
    return call(x, d.operand(x.dtype.name, rank=(0, 1)), d.flag())


row(np.copyto, copyto_call)
row(np.put, put_call)
row(np.ndarray.put, put_call, label="method")
row([np.putmask, np.place], mask_call)
row(np.put_along_axis, put_along_call)
row(np.fill_diagonal, fill_call)


def size(d):
    return d.late(d.size())


def offset(d):
    return d.late(d.randint(-3, 3))


def ravel_call(d):
    shape, own = d.shape((1, 3), 1), d.shape((0, 2))
    return call(
        [d.operand(SIGNED, own, low=-d.flag(0.1), high=size - d.flag(0.9)) for size in shape],
        shape,
        **mode(d),
        **d.some(order="F"),
    )


def unravel_call(d):
    shape = [d.late(size) for size in d.shape((1, 3), 2)]
    return call(d.operand(SIGNED, low=-d.flag(0.1), high=4, least=1), shape, **d.some(order="F"))


def vectors(d, among=ALL):
    return [d.array(among, rank=1) for _ in range(d.randint(1, 3))]


row(np.meshgrid, lambda d: call(*vectors(d), **d.some(indexing="ij", sparse=True)), view=tuple)
row(np.indices, lambda d: call([size(d) for _ in d.shape()], **d.some(dtype=d.dtype(INTEGERS + FLOATS), sparse=True)))
row(np.ix_, lambda d: call(*vectors(d, SIGNED + BOOLS)))
row(np.unravel_index, unravel_call)
row(np.ravel_multi_index, ravel_call)
row(np.tri, lambda d: call(size(d), **d.some(M=size(d), k=offset(d), dtype=d.dtype())))
row([np.tril, np.triu, np.diag, np.diagflat], lambda d: call(d.array(special=True), **d.some(k=offset(d))))
row([np.tril_indices, np.triu_indices], lambda d: call(size(d), **d.some(k=offset(d), m=size(d))))
row([np.tril_indices_from, np.triu_indices_from], lambda d: call(d.array(rank=d.one_of(2, 2, 1)), offset(d)))
row(np.diag_indices, lambda d: call(size(d), d.randint(1, 3)))
row(np.diag_indices_from, lambda d: call(d.array(shape=d.one_of((d.size(),) * d.randint(1, 3), d.shape()))))
row(np.vander, lambda d: call(d.array(rank=d.one_of(1, 1, 2)), **d.some(N=size(d), increasing=True)))


def ends(d, low):
    shape = d.shape((0, 1), 1)
    return [d.operand(("int64", "float64"), d.one_of(shape, ()), low=low, high=4) for _ in range(2)]


row(np.logspace, lambda d: call(*ends(d, -2), size(d), d.flag(), **d.some(base=d.late(2.0), axis=-1)), slack=32)
row(np.geomspace, lambda d: call(*ends(d, d.one_of(0, 1, -3)), size(d), d.flag(), **d.some(axis=-1)), slack=32)
