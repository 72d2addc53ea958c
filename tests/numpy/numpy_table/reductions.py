import numpy as np

from numpy_table.rows import ALL, BOOLS, COMPLEX, INTEGERS, REALS, SIGNED, WIDE_FLOATS, call, row

# NumPy rounds each step of some float16 reductions, which the table's tolerance is not meant for.
STEADY = BOOLS + INTEGERS + WIDE_FLOATS + COMPLEX


def reduction(d, among=ALL, special=False, **options):
    x = d.array(among, rank=(d.flag(0.9), 3), special=special)
    mask = {"where": d.array("bool", d.stretchable(x.shape))} if x.ndim and d.flag(0.25) else {}
    return call(x, **d.some(axis=d.axes(x), keepdims=True, **options), **mask)


def total(d):
    among, dtypes = d.one_of((STEADY, COMPLEX[1:]), (BOOLS + INTEGERS, BOOLS + INTEGERS + WIDE_FLOATS[1:]))
    return reduction(d, among, dtype=d.dtype(dtypes), initial=d.late(2))


def along(d, among=ALL, special=False, **options):
    return call(x := d.array(among, special=special), axis=d.axis(x), **d.some(**options))


row([np.sum, np.prod], total, slack=64)
row([np.sum, np.mean], lambda d: reduction(d, "float16"), slack=16, label="float16")
row([np.all, np.any], reduction)
row([np.max, np.min, np.amax, np.amin], lambda d: reduction(d, REALS, special=True, initial=d.late(1)))
row([np.max, np.min], lambda d: along(d, COMPLEX, keepdims=True), label="complex")
row([np.argmax, np.argmin], lambda d: along(d, special=True, keepdims=True))
row([np.ptp, np.count_nonzero], lambda d: call(x := d.array(), d.axes(x), **d.some(keepdims=True)))
row(np.mean, lambda d: reduction(d, STEADY))
row(np.mean, lambda d: reduction(d, SIGNED, dtype=d.dtype(SIGNED[2:] + WIDE_FLOATS)), label="dtype")
row([np.var, np.std], lambda d: reduction(d, STEADY, ddof=d.late(d.one_of(1, 1, 0.5))), slack=32)
row(
    [np.var, np.std], lambda d: reduction(d, WIDE_FLOATS[1:], dtype="float32", mean=0.5, correction=1), 32, label="more"
)
row([np.cumsum, np.cumprod], lambda d: along(d, STEADY), slack=64)
row([np.cumsum, np.cumprod], lambda d: along(d, INTEGERS, dtype=d.dtype(BOOLS + INTEGERS)), label="dtype")
if hasattr(np, "cumulative_sum"):
    row([np.cumulative_sum, np.cumulative_prod], lambda d: along(d, STEADY, include_initial=True), slack=64)

GAPPY = WIDE_FLOATS * 3 + SIGNED[:1]
row([np.nansum, np.nanprod, np.nanmax, np.nanmin], lambda d: reduction(d, GAPPY, True, initial=d.late(2)), slack=64)
row([np.nanargmax, np.nanargmin], lambda d: along(d, GAPPY, True, keepdims=True))
row([np.nancumsum, np.nancumprod], lambda d: along(d, GAPPY, True), slack=64)
row(np.nanmean, lambda d: reduction(d, GAPPY, True), slack=32)
row([np.nanvar, np.nanstd], lambda d: reduction(d, GAPPY, True, ddof=d.late(1)), slack=32)
