"""Ops that sort and search. NaN comes after every number, and positions are int64."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograph.runtime import dtypes, shapes
from autograph.runtime.errors import ShapeError
from autograph.runtime.graph import Node, Type, Value
from autograph.runtime.ops.partial import known_integers
from autograph.runtime.ops.primitive import Primitive, common_dtype, require_integers
from autograph.runtime.shapes import describe


class ArgSort(Primitive):
    """The positions of the first `count` elements in sorted order along the last axis. Ties go to the lower one."""

    arity = 2
    attributes = ("descending",)
    sized_by = (1,)

    def infer(self, x: Value, count: Value, *, descending: bool) -> Type:
        common_dtype([x], dtypes.REALS)
        require_integers(count, "the count", rank=0)
        shapes.require_rank(x.shape, "the tensor to sort", 1)
        (wanted,) = known_integers(count) or (None,)
        length = x.shape[-1] if x.shape else None
        if wanted is not None and (wanted < 0 or (length is not None and wanted > length)):
            raise ShapeError(f"cannot take {wanted} elements along the last axis of shape {describe(x.shape)}")
        return Type(dtypes.int64, x.shape and x.shape[:-1] + (wanted,))

    def numpy(self, x: np.ndarray, count: np.ndarray, *, descending: bool) -> Any:
        if descending:  # Reversing both the input and the order keeps ties in their places.
            return x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1][..., : int(count)]
        return np.argsort(x, kind="stable")[..., : int(count)]


class Sort(Primitive):
    """The elements in order along the last axis. The two zeros are equal, and may come in either order."""

    arity = 1

    def infer(self, x: Value) -> Type:
        shapes.require_rank(x.shape, "the tensor to sort", 1)
        return Type(common_dtype([x], dtypes.REALS), x.shape)

    def numpy(self, x: np.ndarray) -> Any:
        return np.sort(x)

    def can_fail(self, node: Node) -> bool:
        return node.inputs[0].shape is None


class UnstableArgSort(Sort):
    """The positions of a Sort's elements. Ties are as NumPy leaves them on this processor; exports keep their order."""

    def infer(self, x: Value) -> Type:
        return Type(dtypes.int64, super().infer(x).shape)

    def numpy(self, x: np.ndarray) -> Any:
        return np.argsort(x)


class SearchSorted(Primitive):
    """Where values would be inserted along the last axis. `side` is "left" or "right". The other axes must agree."""

    arity = 2
    attributes = ("side",)

    def infer(self, table: Value, values: Value, *, side: str) -> Type:
        common_dtype([table, values], dtypes.REALS)
        shapes.require_rank(table.shape, "the sorted sequence", 1)
        shapes.require_rank(values.shape, "the values", 1)
        if table.shape and values.shape and not shapes.compatible(table.shape[:-1], values.shape[:-1]):
            raise ShapeError(f"shapes {describe(table.shape)} and {describe(values.shape)} may differ only at the end")
        return Type(dtypes.int64, values.shape)

    def numpy(self, table: np.ndarray, values: np.ndarray, *, side: Any) -> Any:
        result = np.empty(values.shape, np.int64)
        for row in np.ndindex(values.shape[:-1]):
            result[row] = np.searchsorted(table[row], values[row], side)
        return result


class Nonzero(Primitive):
    """The positions at which a vector of bools is true."""

    arity = 1

    def infer(self, mask: Value) -> Type:
        common_dtype([mask], dtypes.BOOLS)
        shapes.require_rank(mask.shape, "the mask", 1, 1)
        return Type(dtypes.int64, (None,))

    def numpy(self, mask: np.ndarray) -> Any:
        return np.flatnonzero(mask)

    def can_fail(self, node: Node) -> bool:
        return node.inputs[0].shape is None


argsort = ArgSort("ArgSort", "argsort")
sort = Sort("Sort", "sort")
unstable_argsort = UnstableArgSort("UnstableArgSort", "unstable_argsort")
search_sorted = SearchSorted("SearchSorted", "search_sorted")
nonzero = Nonzero("Nonzero", "nonzero")
