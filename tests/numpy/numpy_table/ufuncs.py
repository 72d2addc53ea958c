import numpy as np

from autograph.numpy import FUNCTIONS
from numpy_table.rows import ALL, BOOLS, FLOATS, INTEGERS, REALS, call, row

UFUNCS = [each for each in FUNCTIONS if isinstance(each, np.ufunc) and each.signature is None]
COMPARISONS = [np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal]
POWERS = [np.power, np.float_power]


def accepted(ufunc):
    """The dtypes that a ufunc's first operand may have, mostly."""
    kinds = {np.dtype(types[0]).kind for types in ufunc.types}
    return ALL if "c" in kinds else REALS if "f" in kinds else BOOLS + INTEGERS


def operands(ufunc):
    def draw(d):
        shape, among = d.shape(), ALL if d.flag(0.05) else accepted(ufunc)
        # The limits of complex powers depend on the C library.
        special = ufunc not in POWERS
        found = [d.operand(among, d.stretchable(shape), special=special) for _ in range(ufunc.nin)]
        if ufunc is np.ldexp:
            found[1] = d.operand(INTEGERS[1:4], shape, low=-1200 if d.flag() else -9, high=d.one_of(9, 1200))
        return call(*found, **({"dtype": d.dtype(FLOATS)} if ufunc not in COMPARISONS and d.flag(0.05) else {}))

    return draw


for each in UFUNCS:
    row(each, operands(each), slack=64 if each in POWERS else 8)


def far_apart(d):
    """Integers of any two types, which may not fit each other's."""
    number = d.one_of(-1, 0, 255, 256, 2**31, -(2**63), 2**63 - 1)
    other = d.one_of(d.late(number), d.one_of(2**63, 2**70, -(2**70)), d.array(INTEGERS, (4,), special=True))
    return call(*d.sample([d.array(INTEGERS, (4,), special=True), other], 2))


row([*COMPARISONS, np.add], far_apart, label="far_apart")
row(np.power, lambda d: call(d.array(FLOATS, special=True), d.one_of(0, 1, 2, 3, -1, 0.5, 2.0, 1.5)), label="constant")
row(
    np.where,
    lambda d: call(d.operand(shape=(shape := d.shape())), *[d.operand(ALL, d.stretchable(shape)) for _ in range(2)]),
)
row(np.where, lambda d: call(d.array(low=0, high=1)), label="alone")


def bounds(d):
    x = d.array(REALS, special=True)
    options = [None, d.late(d.randint(-300, 300)), *[d.operand(REALS, d.stretchable(x.shape)) for _ in range(3)]]
    return call(x, *d.sample(options, 2))


row(np.clip, bounds)


def nearly_equal(d):
    x = d.array(special=True)
    y = d.one_of(x, x * (1 + 1e-6), x + 1e-3, d.operand(rank=0))
    return call(x, y, **d.some(rtol=d.late(1e-2), atol=d.late(1.5), equal_nan=True))


row([np.isclose, np.allclose], nearly_equal)
row([np.round, np.around], lambda d: call(d.operand(low=-99, high=99), **d.some(decimals=d.late(d.randint(-2, 3)))), 0)
row(np.fix, lambda d: call(d.operand(FLOATS, special=True)))
