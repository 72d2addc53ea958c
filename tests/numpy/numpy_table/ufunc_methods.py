import numpy as np
from scipy import special

from numpy_table.indexing import subscripted
from numpy_table.reductions import STEADY, along, reduction
from numpy_table.rows import BOOLS, INTEGERS, REALS, WIDE_FLOATS, call, row

ORDERED = BOOLS + INTEGERS + WIDE_FLOATS
OPERANDS = {
    **{np.add: STEADY, np.multiply: STEADY, np.maximum: REALS, np.fmin: REALS, np.logical_or: REALS},
    **{np.subtract: STEADY[1:], np.bitwise_and: BOOLS + INTEGERS, np.gcd: INTEGERS, np.logaddexp: WIDE_FLOATS},
    **{np.logical_xor: BOOLS, np.divide: ORDERED[3:], special.agm: WIDE_FLOATS[1:]},
}


def segments(d, among):
    x = d.array(among, rank=(1, 2), least=1)
    axis = d.randrange(x.ndim)
    return call(x, d.array("int64", rank=1, low=-d.flag(0.05), high=x.shape[axis] - 1), axis)


def updates(d, among):
    x, index, shape = subscripted(d, among)
    return call(x, index, d.operand(d.one_of(x.dtype.name, among), d.one_of((), shape or ())))


for ufunc, among in OPERANDS.items():
    row(ufunc.reduce, lambda d, among=among: reduction(d, among, initial=d.late(1)), slack=64)
    row(ufunc.accumulate, lambda d, among=among: along(d, among), slack=64)
for ufunc in (np.add, np.maximum, np.subtract):
    row(ufunc.reduceat, lambda d: segments(d, ORDERED[1:]), slack=64)
for ufunc in (np.add, np.subtract, np.multiply, np.minimum, np.bitwise_or):
    row(ufunc.at, lambda d, among=OPERANDS.get(ufunc, INTEGERS[:4]): updates(d, among[1:4] + among[-3:]), slack=64)
row(np.negative.at, lambda d: call(*subscripted(d, ORDERED[1:])[:2]))
row([np.subtract.outer, np.less.outer, np.divmod.outer], lambda d: call(d.operand(ORDERED[1:]), d.operand(ORDERED)))

# SciPy's: those that are compiled, and then some that are host calls.
NAMES = "erf erfc erfinv gammaln expit log_expit logit ndtr entr xlogy xlog1py expm1 log1p exp2 cbrt j0 beta sici"
for ufunc in map(special.__dict__.get, NAMES.split()):

    def draw(d, count=ufunc.nin):
        shape, reach = d.shape(), d.one_of(1, 6)
        return call(*[d.operand(REALS, shape, low=-reach, high=reach, special=True) for _ in range(count)])

    row(ufunc, draw, slack=32, label="scipy")
row(special.erf, lambda d: call(d.array("complex128")), label="complex")
