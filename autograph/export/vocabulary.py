"""The words of our graph format: each op's name, how many operands it takes, and its attrs.

Files outlive the code, so nothing here is derived from a primitive's own name. Entries may be added, and never changed.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from autograph.export.checks import require, typed
from autograph.runtime import dtypes, ops, shapes
from autograph.runtime.dtypes import DType
from autograph.runtime.ops.indexing import OPERAND, Index, Span
from autograph.runtime.shapes import Shape


class Word(NamedTuple):
    """An op of the format."""

    op: ops.Primitive
    operands: int
    attrs: str = ""
    takes_more: bool = False


def _alike(operands: int, attrs: str = "", **primitives: ops.Primitive) -> dict[str, Word]:
    return {name: Word(op, operands, attrs) for name, op in primitives.items()}


# fmt: off
WORDS: dict[str, Word] = {
    **_alike(
        1, identity=ops.identity, stop_gradient=ops.stop_gradient, negative=ops.negative, abs=ops.absolute,
        sign=ops.sign, floor=ops.floor, ceil=ops.ceil, rint=ops.rint, sqrt=ops.sqrt, exp=ops.exp, expm1=ops.expm1,
        log=ops.log, log1p=ops.log1p, sigmoid=ops.sigmoid, sin=ops.sin, cos=ops.cos, tan=ops.tan, asin=ops.asin,
        acos=ops.acos, atan=ops.atan, sinh=ops.sinh, cosh=ops.cosh, tanh=ops.tanh, asinh=ops.asinh, acosh=ops.acosh,
        atanh=ops.atanh, erf=ops.erf, erfc=ops.erfc, lgamma=ops.lgamma, logical_not=ops.logical_not, invert=ops.invert,
        real=ops.real, imag=ops.imaginary, conj=ops.conjugate, shape=ops.shape, nonzero=ops.nonzero,
        cholesky=ops.cholesky, det=ops.determinant, slogdet=ops.log_determinant, eigh=ops.eigh, rsqrt=ops.rsqrt,
        reciprocal=ops.reciprocal,
    ),
    **_alike(
        2, add=ops.add, subtract=ops.subtract, multiply=ops.multiply, divide=ops.divide, floor_divide=ops.floor_divide,
        floor_mod=ops.floor_mod, truncate_divide=ops.truncate_divide, truncate_mod=ops.truncate_mod, power=ops.power,
        maximum=ops.maximum, minimum=ops.minimum, atan2=ops.atan2, equal=ops.equal, not_equal=ops.not_equal,
        less=ops.less, less_equal=ops.less_equal, greater=ops.greater, greater_equal=ops.greater_equal,
        logical_and=ops.logical_and, logical_or=ops.logical_or, bitwise_and=ops.bitwise_and, bitwise_or=ops.bitwise_or,
        bitwise_xor=ops.bitwise_xor, left_shift=ops.left_shift, right_shift=ops.right_shift, complex=ops.make_complex,
        threefry=ops.threefry, reshape=ops.reshape, resize=ops.resize, broadcast_to=ops.broadcast_to,
        sum_to_shape=ops.sum_to_shape, solve=ops.solve,
    ),
    **_alike(3, select=ops.select, pad=ops.pad, range=ops.arange),
    **_alike(1, "dtype", cast=ops.cast, bitcast=ops.bitcast),
    **_alike(
        1, "axes keepdims", sum=ops.reduce_sum, prod=ops.reduce_prod, max=ops.reduce_max, min=ops.reduce_min,
        all=ops.reduce_all, any=ops.reduce_any,
    ),
    **_alike(
        1, "axis", argmax=ops.argmax, argmin=ops.argmin, cumsum=ops.cumsum, cumprod=ops.cumprod,
        cumulative_logsumexp=ops.cumulative_logsumexp,
    ),
    **_alike(1, "full_matrices", qr=ops.qr, svd=ops.svd),
    "constant": Word(ops.constant, 0, "value"),
    "ensure_shape": Word(ops.ensure_shape, 1, "shape"),
    "transpose": Word(ops.transpose, 1, "perm"),
    "stack": Word(ops.pack, 1, "axis", takes_more=True),
    "concat": Word(ops.concat, 1, "axis", takes_more=True),
    "windows": Word(ops.windows, 1, "axis size stride dilation"),
    "overlap_add": Word(ops.overlap_add, 2, "axis stride dilation"),
    "slice": Word(ops.strided_slice, 1, "index"),
    "slice_update": Word(ops.slice_update, 2, "index combine"),
    "gather": Word(ops.gather, 2, "axis", takes_more=True),
    "scatter": Word(ops.scatter, 3, "axis combine", takes_more=True),
    "matmul": Word(ops.matmul, 2, "transpose_a transpose_b"),
    "triangular_solve": Word(ops.triangular_solve, 2, "lower"),
    "fft": Word(ops.fourier, 1, "inverse"),
    "argsort": Word(ops.argsort, 2, "descending"),
    "search_sorted": Word(ops.search_sorted, 2, "side"),
    "read_variable": Word(ops.read_variable, 0, "cell"),
    "assign_variable": Word(ops.assign_variable, 1, "cell"),
    "slice_update_variable": Word(ops.slice_update_variable, 1, "cell index combine"),
    "scatter_variable": Word(ops.scatter_variable, 2, "cell axis combine", takes_more=True),
    "assert": Word(ops.check, 1, "error", takes_more=True),
    "callback": Word(ops.callback, 0, "function label", takes_more=True),
    "if": Word(ops.branch, 1, "then otherwise"),
    "while": Word(ops.loop, 1, "body", takes_more=True),
    "call": Word(ops.call, 0, "body", takes_more=True),
}
# fmt: on
NAMES = {word.op: name for name, word in WORDS.items()}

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
    def decode(word: Any) -> str:
        require(word in choices, f"it has {word!r:.40} in the place of one of {choices}")
        return word

    return decode


class Spelling(NamedTuple):
    """How an attr becomes JSON, and the reverse."""

    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]


_INTEGER = Spelling(int, lambda value: typed(value, int))
_FLAG = Spelling(bool, lambda value: typed(value, bool))
_AXES = Spelling(
    lambda axes: None if axes is None else [int(axis) for axis in axes],
    lambda axes: None if axes is None else tuple(typed(axis, int) for axis in typed(axes, list)),
)

# The attrs that are plain data. The others refer to tables.
SPELLINGS = {
    **dict.fromkeys(["axis", "size", "stride", "dilation"], _INTEGER),
    **dict.fromkeys(
        ["keepdims", "full_matrices", "transpose_a", "transpose_b", "lower", "inverse", "descending"], _FLAG
    ),
    **dict.fromkeys(["axes", "perm"], _AXES),
    "dtype": Spelling(lambda dtype: dtype.name, decode_dtype),
    "shape": Spelling(lambda shape: shape, decode_shape),
    "index": Spelling(_encode_index, _decode_index),
    "combine": Spelling(str, _one_of("set", "add", "multiply", "min", "max")),
    "side": Spelling(str, _one_of("left", "right")),
    "label": Spelling(str, lambda label: typed(label, str)),
}
