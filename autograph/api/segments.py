"""Reductions over the rows that share an id. Each is a scatter."""

from __future__ import annotations

from typing import Any

from autograph.api.arguments import Size, at_least, expect, expect_same_sizes, one_of, one_size, ranked, typed
from autograph.api.elementwise import clip_by_value, sqrt, truncatediv
from autograph.api.reductions import reduce_all, reduce_max
from autograph.api.selection import as_indices, scatter_nd
from autograph.runtime import dtypes, ops
from autograph.runtime.ops.indexing import COMBINERS
from autograph.runtime.ops.reductions import neutral
from autograph.tracing import arithmetic, arrays
from autograph.tracing.arrays import cast, dimensions, select
from autograph.tracing.dispatch import apply
from autograph.tracing.operands import as_tensor
from autograph.tracing.tensor import Tensor


def _combined(op: str, data: Any, ids: Any, count: Any, combine: str, start: Any) -> Tensor:
    x, ids = typed(data, op, getattr(COMBINERS[combine], "accepts", ())), typed(as_indices(ids), op, dtypes.INTEGERS)
    sizes, depth = dimensions(x, op), arrays.rank(ids, op)
    expect_same_sizes(op, "the shape of the ids and the first sizes of the data", dimensions(ids), sizes[:depth])
    is_dropped = ids < 0  # Such a row goes to segment 0, as elements that change nothing.
    harmless = neutral("mul" if combine == "multiply" else combine, x.dtype)
    rows = select(is_dropped[(..., *[None] * (len(sizes) - depth))], harmless, x)
    count = room = one_size(count, "number of segments")
    if not (isinstance(count, int) and count > 0):  # Dropped rows need a segment 0 even if the result has none.
        fits = (count > 0) | (reduce_all(is_dropped) & (count == 0))
        expect(fits, op, "{} segments are too few for the ids {}", count, ids)
        room = at_least(count, 1)
    initial = arrays.broadcast_to(as_tensor(start, x.dtype), [room, *sizes[depth:]])
    totals = apply(ops.scatter, initial, rows, select(is_dropped, 0, ids), axis=0, combine=combine)
    return totals if room is count else totals[:count]


def _populations(ids: Any, totals: Tensor) -> Tensor:
    """How many rows each segment has, shaped to broadcast against the totals."""
    ones = arrays.broadcast_like(arrays.integers(1), as_indices(ids))
    counts = unsorted_segment_sum(ones, ids, arrays.dimension(totals, 0))
    return counts[(..., *[None] * (len(dimensions(totals)) - 1))]


def unsorted_segment_sum(data: Any, segment_ids: Any, num_segments: Any, name: str | None = None) -> Tensor:
    """The sum of the rows with each id. Rows with a negative id are dropped."""
    return _combined("unsorted_segment_sum", data, segment_ids, num_segments, "add", 0)


def unsorted_segment_prod(data: Any, segment_ids: Any, num_segments: Any, name: str | None = None) -> Tensor:
    """The product of the rows with each id. Rows with a negative id are dropped."""
    return _combined("unsorted_segment_prod", data, segment_ids, num_segments, "multiply", 1)


def unsorted_segment_max(data: Any, segment_ids: Any, num_segments: Any, name: str | None = None) -> Tensor:
    """The maximum of the rows with each id, or the dtype's least finite value if there are none."""
    x = typed(data, "unsorted_segment_max", dtypes.REALS)
    return _combined("unsorted_segment_max", x, segment_ids, num_segments, "max", x.dtype.min)


def unsorted_segment_min(data: Any, segment_ids: Any, num_segments: Any, name: str | None = None) -> Tensor:
    """The minimum of the rows with each id, or the dtype's greatest finite value if there are none."""
    x = typed(data, "unsorted_segment_min", dtypes.REALS)
    return _combined("unsorted_segment_min", x, segment_ids, num_segments, "min", x.dtype.max)


def unsorted_segment_mean(data: Any, segment_ids: Any, num_segments: Any, name: str | None = None) -> Tensor:
    """The mean of the rows with each id, or 0 if there are none."""
    totals = _combined("unsorted_segment_mean", data, segment_ids, num_segments, "add", 0)
    return totals / arithmetic.maximum(_populations(segment_ids, totals), 1)


def unsorted_segment_sqrt_n(data: Any, segment_ids: Any, num_segments: Any, name: str | None = None) -> Tensor:
    """The sum of the rows with each id, over the square root of their number."""
    totals = unsorted_segment_sum(typed(data, "unsorted_segment_sqrt_n"), segment_ids, num_segments)
    return totals / sqrt(cast(arithmetic.maximum(_populations(segment_ids, totals), 1), totals.dtype))


def _sorted(op: str, combine: str, data: Any, segment_ids: Any) -> Tensor:
    x, ids = typed(data, op, dtypes.NUMBERS), ranked(as_indices(segment_ids), op, "the ids", 1, 1)
    in_order = reduce_all(ids[:1] >= 0) & reduce_all(ids[:-1] <= ids[1:])
    expect(in_order, op, "the ids must be sorted and not negative, but are {}", ids)
    start = neutral("mul" if combine == "multiply" else combine, x.dtype)
    result = _combined(op, x, ids, _past_the_greatest(ids), combine, start)
    return select(_populations(ids, result) > 0, result, 0) if combine in ("max", "min") else result


def segment_sum(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
    """The sum of the rows with each id. The ids are sorted, and the last one sets the number of segments."""
    return _sorted("segment_sum", "add", data, segment_ids)


def segment_prod(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
    """The product of the rows with each id. The ids are sorted."""
    return _sorted("segment_prod", "multiply", data, segment_ids)


def segment_max(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
    """The maximum of the rows with each id, or 0 if there are none. The ids are sorted."""
    return _sorted("segment_max", "max", data, segment_ids)


def segment_min(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
    """The minimum of the rows with each id, or 0 if there are none. The ids are sorted."""
    return _sorted("segment_min", "min", data, segment_ids)


def segment_mean(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
    """The mean of the rows with each id, or 0 if there are none. The ids are sorted."""
    totals = segment_sum(data, segment_ids)
    counts = arithmetic.maximum(_populations(segment_ids, totals), 1)
    return cast(truncatediv(totals, counts), totals.dtype) if totals.dtype.is_integer else totals / counts


def _past_the_greatest(ids: Tensor) -> Size:
    return one_size(arithmetic.maximum(reduce_max(cast(ids, dtypes.int64)), -1) + 1, "number of segments")


def bincount(
    arr: Any,
    weights: Any = None,
    minlength: Any = None,
    maxlength: Any = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
    axis: int | None = None,
    binary_output: bool = False,
) -> Tensor:
    """How often each integer occurs, or the sum of its weights. With `axis=-1`, each row is counted by itself."""
    values = cast(arr, dtypes.int64)
    if weights is not None and binary_output:
        raise ValueError("bincount: give `weights` or `binary_output`, but not both")
    expect(reduce_all(values >= 0), "bincount", "the values must not be negative, but are {}", values)
    least, most = (None if bound is None else one_size(bound, "length") for bound in (minlength, maxlength))
    if isinstance(least, int) and isinstance(most, int) and least >= most:
        length: Size = most
    else:
        length = at_least(_past_the_greatest(values), 0 if least is None else least)
        length = length if most is None else -at_least(-length, -most)
    amounts = arrays.broadcast_like(as_tensor(1, dtype), values) if weights is None else as_tensor(weights)
    shape, bins = [length], values
    if one_of(axis, (None, 0, -1), "bincount", "axis") == -1 and values._rank != 1:
        rows = arrays.dimension(ranked(values, "bincount", "the values", 2, 2), 0)
        shape, bins = [rows, length], values + arrays.arange(rows)[:, None] * length
    size = shape[0] * length if len(shape) > 1 else length
    counts = _combined("bincount", amounts, select(values < length, bins, -1), size, "add", 0)
    counts = arrays.reshape(counts, shape)
    return cast(counts > 0, dtype) if binary_output else counts


def histogram_fixed_width(
    values: Any, value_range: Any, nbins: Any = 100, dtype: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    """How many values fall in each of `nbins` equal parts of a range. The end bins also take what is outside."""
    x, count = cast(values, dtypes.float64), one_size(nbins, "number of bins")
    low, high = arrays.ensure_shape(cast(value_range, dtypes.float64), [2])
    expect(low < high, "histogram_fixed_width", "the range from {} to {} is empty", low, high)
    bins = cast((x - low) / ((high - low) / count), dtypes.int64)
    return bincount(clip_by_value(bins, 0, count - 1), minlength=count, maxlength=count, dtype=dtype)


def confusion_matrix(
    labels: Any,
    predictions: Any,
    num_classes: Any = None,
    weights: Any = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """How often each label, by row, met each prediction, by column."""
    pairs = arrays.stack([cast(labels, dtypes.int64), cast(predictions, dtypes.int64)], -1)
    count = _past_the_greatest(pairs) if num_classes is None else num_classes
    amounts = arrays.broadcast_like(cast(1 if weights is None else weights, dtype), pairs[..., 0])
    return scatter_nd(pairs, amounts, [count, count])
