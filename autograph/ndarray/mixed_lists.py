"""Dynamic lists with numbers of two types, such as Python's ints and int32s. The data decides their array's dtype."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograph.numpy.operands import cast
from autograph.numpy.promotion import as_dtype
from autograph.runtime import ops
from autograph.runtime.dtypes import DType
from autograph.tracing import arrays
from autograph.tracing.ndarrays.joining import Scalar
from autograph.tracing.rows import Rows
from autograph.tracing.staging import sequences
from autograph.tracing.staging.abstract_values import AbstractValue, Number, Structure, Union
from autograph.tracing.staging.alternatives import OneOf
from autograph.tracing.staging.dynamic_lists import DynamicList
from autograph.tracing.weak import weak


def by_dtype(items: Any) -> OneOf | None:
    """The list with one mixture promoted as NumPy would, for each dtype that can come of it. None if it has none."""
    dynamic = sequences.as_dynamic_list(items)
    fields = _fields(dynamic.item_type)
    if (at := next((at for at, field in enumerate(fields) if _is_mixture(field)), None)) is None:
        return None
    start = sum(len(field.types()) for field in fields[:at])
    columns: Any = dynamic.columns
    is_first, first, second = (column.data for column in columns[start : start + 3])

    def promoted(dtype: DType) -> Any:
        column = Rows(arrays.select(is_first, cast(first, dtype), cast(second, dtype)))
        item_type = _replaced(dynamic.item_type, iter([*fields[:at], Scalar(dtype), *fields[at + 1 :]]))
        return type(items)([DynamicList(item_type, dynamic.length, [*columns[:start], column, *columns[start + 3 :]])])

    has_first, has_second = (weak(arrays.reduce(ops.reduce_any, flags)) for flags in (is_first, ~is_first))
    conditions = {as_dtype(np.result_type(first.dtype.dtype, second.dtype.dtype)): has_first & has_second}
    for dtype, holds in (first.dtype, has_first & (has_second ^ True)), (second.dtype, has_first ^ True):
        conditions[dtype] = conditions.get(dtype, False) | holds
    return OneOf([(holds, promoted(dtype)) for dtype, holds in conditions.items()])


def _is_mixture(field: AbstractValue) -> bool:
    options = field.options if isinstance(field, Union) else ()
    return len(options) == 2 and all(isinstance(each, (Scalar, Number)) for each in options)


def _fields(item: AbstractValue) -> list[AbstractValue]:
    return [field for part in item.parts() for field in _fields(part)] if isinstance(item, Structure) else [item]


def _replaced(item: AbstractValue, fields: Any) -> AbstractValue:
    if not isinstance(item, Structure):
        return next(fields)
    return item.with_parts([_replaced(part, fields) for part in item.parts()])
