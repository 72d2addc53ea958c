"""Sorting, searching, sets, order statistics and histograms."""

import numpy as np

from numpy_table.rows import ALL, FLOATS, INTEGERS, REALS, WIDE_FLOATS, call, row

NUMBERS = INTEGERS + FLOATS


def tied(d, among=ALL, **options):
    """An array in which many elements are equal, even if they are floats."""
    x = d.array(among, special=d.flag(), **options)
    return np.array(np.round(x / 2), x.dtype) if x.dtype.kind in "fc" and d.flag() else x


def vector(d, among=ALL, most=12):
    return tied(d, among, shape=(d.size(most=most),))


def sort_call(d):
    x = tied(d, shape=d.shape(most=7))
    return call(x, d.axis(x), **d.one_of({}, {}, {"stable": True}, {"kind": d.one_of("mergesort", "heapsort", "x")}))


def partition_call(d):
    x = tied(d, rank=(1, 2))
    return call(x, d.one_of(d.late(d.randint(-2, 3)), [0, -1]), d.axis(x))


def search_call(d):
    table = vector(d)
    options = d.some(side=d.one_of("left", "right", "right", "up"))
    if d.flag(0.3):
        return call(table, tied(d), sorter=np.argsort(table), **options)
    return call(np.sort(table), d.operand(special=True), **options)


def digitize_call(d):
    bins = d.array(NUMBERS, rank=1)
    return call(d.operand(special=True), d.one_of(np.sort(bins), np.sort(bins)[::-1], bins), d.flag())


def lexsort_call(d):
    keys = [tied(d, shape=shape) for shape in [d.shape((0, 2), most=8)] * d.randint(1, 3)]
    return call(keys, **d.some(axis=0))


row([np.sort, np.argsort], sort_call)
row(np.ndarray.sort, sort_call, label="in_place")
row(np.sort_complex, lambda d: call(tied(d)))
row(np.lexsort, lexsort_call)
row([np.partition, np.argpartition], partition_call)
row(np.ndarray.partition, partition_call, label="in_place")
row(np.searchsorted, search_call)
row(np.digitize, digitize_call)


def unique_call(d):
    x = tied(d)
    return call(x, d.flag(), d.flag(), d.flag(), d.axis(x) if d.flag(0.2) else None, equal_nan=d.flag())


def two_sets(d):
    assume = d.flag(0.3)
    return [np.unique(x)[::-1] if assume else x for x in (tied(d), vector(d))] + [assume]


def isin_call(d):
    among = d.one_of(ALL, INTEGERS)
    x = tied(d, tuple(name for name in among if name != "uint64"))
    return call(x, vector(d, d.one_of(x.dtype.name, "int16", "float32"), most=20), invert=d.flag())


row(np.unique, unique_call)
row([np.unique_values, np.unique_all, np.unique_counts, np.unique_inverse], lambda d: call(tied(d)))
row(np.union1d, lambda d: call(tied(d), d.operand()))
row(np.intersect1d, lambda d: call(*two_sets(d), d.flag()))
row(np.setxor1d, lambda d: call(*two_sets(d)))
row(np.setdiff1d, lambda d: call(*isin_call(d)[0]))
row(np.isin, isin_call)


def median_call(d):
    x = d.array(rank=(1, 3), special=d.flag(0.4))
    return call(x, d.axes(x) or None, **d.some(keepdims=True))


def quantile_call(d, whole, most_axes):
    x = d.array(d.one_of(NUMBERS, NUMBERS, ALL), rank=(1, 3), least=1)
    if x.dtype == np.float64:  # In a narrower one, NumPy's dtype depends on whether the first slice is all NaN.
        x[d.array("bool", x.shape) & d.array("bool", x.shape)] = np.nan
    q = d.operand(WIDE_FLOATS, rank=(0, most_axes), least=1, low=0, high=whole * d.one_of(1, 1, 1, 1.2))
    method = d.one_of("linear", "lower", "higher", "midpoint", "nearest", "hazen", "inverted_cdf")
    q = d.one_of(q, q, d.late(whole), d.late(whole / 2), [0, whole])
    return call(x, q, d.axes(x) or None, **d.some(method=method, keepdims=True))


row([np.median, np.nanmedian], median_call)
row(np.quantile, lambda d: quantile_call(d, 1, 2), slack=32)
row(np.nanquantile, lambda d: quantile_call(d, 1, 1), slack=32)
row(np.percentile, lambda d: quantile_call(d, 100, 2), slack=32)
row(np.nanpercentile, lambda d: quantile_call(d, 100, 1), slack=32)


def average_call(d):
    x = d.array(least=1)
    axis = d.axes(x) or None
    axis = tuple(sorted(axis)) if np.size(axis) == x.ndim > 1 else axis
    fitted = x.shape if axis is None or axis == x.ndim else tuple(np.take(x.shape, np.ravel(axis)))
    weights = d.array(REALS, d.one_of(x.shape, fitted), low=0)
    return call(x, axis, d.one_of(None, weights, weights), d.flag(), keepdims=d.flag())


def observations(d):
    shape = d.shape((1, 2), least=2)
    return [d.array(INTEGERS + WIDE_FLOATS + ("complex128",), shape) for _ in range(d.randint(1, 2))]


def cov_call(d):
    given, rowvar = observations(d), d.flag()
    count = given[0].shape[-1 if rowvar else 0]
    weights = d.some(fweights=d.array("int64", (count,), low=1), aweights=d.array("float64", (count,), low=0.5))
    return call(*given, rowvar=rowvar, **weights, **d.some(bias=True, ddof=d.randint(0, 1), dtype=None))


row(np.average, average_call, slack=32)
row(np.cov, cov_call, slack=64, opens=False)
row(np.corrcoef, lambda d: call(*observations(d), rowvar=d.flag()), slack=64, opens=False)


def bincount_call(d):
    x = d.array(d.one_of(INTEGERS, REALS), rank=1, low=-d.flag(0.1))
    weights = d.array(ALL, (len(x) + d.flag(0.05),)) if len(x) else None
    return call(x, **d.some(weights=weights, minlength=d.late(d.randint(-1, 9))))


def bins_for(d):
    return d.one_of(d.late(d.randint(0, 7)), d.randint(1, 12), np.sort(d.array(NUMBERS, (d.randint(3, 6),))))


def range_for(d):
    return d.one_of((-3, 3), (d.late(-2.5), d.late(4.0)), (1, 1), (np.float32(0), 5), (2, 1))


def histogram_call(d):
    x = tied(d, ("bool",) + INTEGERS[:3] + WIDE_FLOATS)
    return call(x, bins_for(d), **d.some(range=range_for(d), weights=d.array(("int64", "float64"), x.shape, low=1)))


def joint_options(d, count, ndim):
    bins = d.one_of(d.randint(1, 4), [bins_for(d) for _ in range(ndim)])
    ranges, weights = [d.one_of(None, range_for(d)) for _ in range(ndim)], d.array(REALS, (count,), low=1)
    return d.some(bins=bins, range=ranges, density=True, weights=weights)


def histogram2d_call(d):
    count = d.size(most=12)
    return call(*[d.array(("int64", "float64"), (count,)) for _ in range(2)], **joint_options(d, count, 2))


def histogramdd_call(d):
    shape = d.size(most=12), d.randint(1, 3)
    return call(d.array(("int64", "float64"), shape), **joint_options(d, *shape))


row(np.bincount, bincount_call)
row([np.histogram, np.histogram_bin_edges], histogram_call)
row(np.histogram, lambda d: call(d.array("float64"), bins_for(d), density=True), label="density")
row(np.histogram2d, histogram2d_call, opens=False)
row(np.histogramdd, histogramdd_call, opens=False)
