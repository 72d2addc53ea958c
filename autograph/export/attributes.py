"""The attrs of nodes as JSON, and back. Files outlive the code, so a codec may be added, and never changed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from autograph.export.checks import require, typed
from autograph.runtime import dtypes, shapes
from autograph.runtime.dtypes import DType
from autograph.runtime.ops.indexing import OPERAND, Index, Span
from autograph.runtime.shapes import Shape

_DTYPES = {dtype.name: dtype for dtype in dtypes.ALL}
_OPERAND, _ELLIPSIS = "?", "..."
_FARTHEST = 2**63 - 1


def decode_dtype(name: Any) -> DType:
    """The dtype of a name."""
    require(name in _DTYPES, f"it has the unknown dtype {name!r:.40}")
    return _DTYPES[name]


def decode_shape(sizes: Any) -> Shape:
    """The shape that a list of sizes and nulls, or null, stands for."""
    if sizes is None:
        return None
    fits = len(typed(sizes, list)) <= shapes.MAX_RANK and all(size is None or typed(size, int) >= 0 for size in sizes)
    require(fits, f"it has the shape {sizes!r:.80}")
    return tuple(sizes)


def operands_in(index: Index) -> int:
    """How many scalar operands an index takes."""
    return sum(item.count(OPERAND) if isinstance(item, Span) else item is OPERAND for item in index)


def _encode_index(item: Any) -> Any:
    if isinstance(item, tuple):
        return [_encode_index(part) for part in item]
    if isinstance(item, int):
        return max(-_FARTHEST, min(item, _FARTHEST))
    return _OPERAND if item is OPERAND else _ELLIPSIS if item is ... else None


def _decode_index(items: Any) -> Index:
    def position(item: Any) -> Any:
        return OPERAND if item == _OPERAND else None if item is None else typed(item, int)

    require(typed(items, list).count(_ELLIPSIS) <= 1, "an index has two ellipses")
    return tuple(
        Span(*map(position, item)) if type(item) is list else ... if item == _ELLIPSIS else position(item)
        for item in items
    )


def _one_of(*choices: str) -> Callable[[Any], str]:
    def decode(choice: Any) -> str:
        require(choice in choices, f"it has {choice!r:.40} in the place of one of {choices}")
        return choice

    return decode


class Codec(NamedTuple):
    """How an attr becomes JSON, and the reverse."""

    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]


_INTEGER = Codec(int, lambda value: typed(value, int))
_FLAG = Codec(bool, lambda value: typed(value, bool))
_AXES = Codec(
    lambda axes: None if axes is None else [int(axis) for axis in axes],
    lambda axes: None if axes is None else tuple(typed(axis, int) for axis in typed(axes, list)),
)

# The attrs that are plain data. The others refer to tables.
CODECS = {
    **dict.fromkeys(["axis", "size", "stride", "dilation"], _INTEGER),
    **dict.fromkeys(
        ["keepdims", "full_matrices", "transpose_a", "transpose_b", "lower", "inverse", "descending"], _FLAG
    ),
    **dict.fromkeys(["axes", "perm"], _AXES),
    "dtype": Codec(lambda dtype: dtype.name, decode_dtype),
    "shape": Codec(lambda shape: shape, decode_shape),
    "index": Codec(_encode_index, _decode_index),
    "combine": Codec(str, _one_of("set", "add", "multiply", "min", "max")),
    "side": Codec(str, _one_of("left", "right")),
    "vectors": Codec(str, _one_of("lapack", "any", "none")),
    "label": Codec(str, lambda label: typed(label, str)),
}
