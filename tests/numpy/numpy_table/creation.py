import numpy as np

from numpy_table.rows import COMPLEX, REALS, SIGNED, WIDE_FLOATS, call, row

row(np.array, lambda d: call(d.operand(REALS), **d.some(dtype=d.dtype(), ndmin=d.randint(0, 3))))
row(np.array, lambda d: call([d.operand(shape=shape) for shape in [d.shape((0, 2), 1)] * 3]), label="nested")
row(np.copy, lambda d: call(d.operand()))
row(np.astype, lambda d: call(d.array(low=-300, high=300), d.dtype()))


def sizes(d):
    shape = tuple(d.late(size - d.flag(0.02)) for size in d.shape())
    return shape[0] if len(shape) == 1 else shape


def zeroed(result):
    return np.zeros_like(result)


row([np.zeros, np.ones], lambda d: call(sizes(d), **d.some(dtype=d.one_of(d.dtype(), int, float, bool))))
row(np.empty, lambda d: call(sizes(d), **d.some(dtype=d.dtype())), view=zeroed)
row(np.full, lambda d: call(sizes(d), d.operand(REALS, rank=d.flag(0.1), high=200), **d.some(dtype=d.dtype())))
row([np.zeros_like, np.ones_like], lambda d: call(d.operand(), **d.some(dtype=d.dtype(), shape=sizes(d))))
row(np.empty_like, lambda d: call(d.operand(), **d.some(dtype=d.dtype())), view=zeroed)
row(np.full_like, lambda d: call(d.operand(), d.operand(REALS, rank=0), **d.some(dtype=d.dtype())))
row(np.eye, lambda d: call(d.late(d.size()), **d.some(M=d.late(d.size()), k=d.late(d.randint(-3, 3)), dtype=d.dtype())))
row(np.identity, lambda d: call(d.late(d.size()), **d.some(dtype=d.dtype())))


def ranges(d):
    among = d.one_of(SIGNED, SIGNED + WIDE_FLOATS)
    bounds = [d.operand(among, ()) for _ in range(d.randint(1, 3))]
    return call(*bounds, **d.some(dtype=d.dtype(SIGNED[2:] + WIDE_FLOATS)))


def spaces(d):
    options = d.some(endpoint=False, retstep=True, dtype=d.dtype(WIDE_FLOATS + SIGNED), axis=-1)
    ends = [
        d.operand(SIGNED + WIDE_FLOATS + COMPLEX[1:] * ("dtype" not in options), d.one_of((), (), (3,)))
        for _ in range(2)
    ]
    return call(*ends, d.late(d.randint(2 if "retstep" in options else -1, 9)), **options)


row(np.arange, ranges)
row(np.linspace, spaces)
row(np.result_type, lambda d: call(d.operand(rank=0), d.one_of(d.dtype(), d.array())))
row([np.ndim, np.shape, np.iscomplexobj, np.isrealobj], lambda d: call(d.operand()))
row(np.size, lambda d: call(x := d.array(rank=(1, 3)), d.axis(x)))
row(np.broadcast_shapes, lambda d: call(shape := d.shape(), [d.late(size) for size in d.stretchable(shape)]))
