"""The counts and flags of a pipeline: Python values where they are known, and scalar tensors where they are not.

Python's arithmetic works on both, and on Python values it is a hundred times quicker than an eager op.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from autograph.runtime import dtypes, ops
from autograph.tracing import arithmetic, arrays
from autograph.tracing.dispatch import apply, from_array
from autograph.tracing.tensor import Tensor

Number = Any  # An int, or an int64 scalar.
Flag = Any  # A bool, or a bool scalar.
Leaf = Any  # One tensor of an item. A Number or a Flag stands for its scalar.

ENDLESS = 2**62  # A count that is never reached, and that can be added to without overflow.
HUGE = ENDLESS // 2  # A count that is at least this came from ENDLESS.

_DRAWN_AT_ONCE = 1024
_BLOCKS_SEARCHED = 4096


def tensor(leaf: Leaf) -> Tensor:
    """The tensor that a leaf stands for."""
    return leaf if isinstance(leaf, Tensor) else from_array(np.array(leaf, bool if type(leaf) is bool else np.int64))


def negated(flag: Flag) -> Flag:
    """`not flag`."""
    return not flag if type(flag) is bool else ~flag


def where(flag: Flag, a: Number, b: Number) -> Number:
    """`a if flag else b`."""
    return (a if flag else b) if type(flag) is bool else arrays.select(flag, tensor(a), tensor(b))


def least(a: Number, b: Number) -> Number:
    """`min(a, b)`."""
    return min(a, b) if type(a) is type(b) is int else arithmetic.minimum(a, b)


def greatest(a: Number, b: Number) -> Number:
    """`max(a, b)`."""
    return max(a, b) if type(a) is type(b) is int else arithmetic.maximum(a, b)


def product(a: Number, b: Number) -> Number:
    """`a * b` for counts, or ENDLESS if that would be HUGE."""
    return where((a > 0) & (b > 0) & (b >= HUGE // greatest(a, 1)), ENDLESS, a * b)


def random_bits(key: Number, counter: Number) -> Number:
    """63 bits that depend on the key and the counter alone."""
    if type(key) is type(counter) is int:
        block, offset = divmod(counter, _DRAWN_AT_ONCE)
        return _block_of_bits(key, block)[offset]
    bits = apply(ops.threefry, *[arrays.cast(tensor(part), dtypes.uint64) for part in (key, counter)])
    return arrays.cast(bits >> 1, dtypes.int64)


def counter_of(key: int, bits: int) -> int | None:
    """The counter for which `random_bits` gives these bits, if it is among the first few million."""
    for block in range(_BLOCKS_SEARCHED):
        if bits in (drawn := _block_of_bits(key, block)):
            return block * _DRAWN_AT_ONCE + drawn.index(bits)
    return None


@functools.lru_cache(maxsize=16)
def _block_of_bits(key: int, block: int) -> list[int]:
    counters = np.arange(_DRAWN_AT_ONCE) + block * _DRAWN_AT_ONCE
    (bits,) = ops.threefry.run([np.array(key).astype(np.uint64), counters.astype(np.uint64)], {})
    return (bits >> 1).tolist()
