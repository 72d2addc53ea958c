"""Loading and storing the lanes of a vector whose elements lie a fixed step apart."""

from __future__ import annotations

from autograph.runtime.cpu.llvm import target
from autograph.runtime.cpu.llvm.types import BOOL, Type
from autograph.runtime.cpu.llvm.values import Value
from autograph.runtime.loops.lanes import WIDEST_SHUFFLED_STRIDE


def load(first: Value, vector: Type, step: int | Value) -> Value:
    """A short step takes whole vectors and shuffles. Nothing is read beyond the outermost two elements."""
    function, width = first.function, vector.lanes
    if not (isinstance(step, int) and 0 < abs(step) <= WIDEST_SHUFFLED_STRIDE):
        return function.vector([first.load(vector.scalar, step * lane) for lane in range(width)])
    offsets = [lane * step for lane in range(width)]
    last = max(offsets) - width + 1
    result = function.undefined(vector)
    for start in [*range(min(offsets), last, width), last]:
        picks = [width + x - start if start <= x < start + width else lane for lane, x in enumerate(offsets)]
        result = result.shuffle(picks, first.load(vector, start))
    return result


def store(first: Value, value: Value, step: int | Value) -> None:
    """Nothing is written between the elements."""
    is_short = isinstance(step, int) and 0 < step <= WIDEST_SHUFFLED_STRIDE
    if isinstance(step, int) and is_short and target.current().masked_stores_are_cheap(value.type):
        places = range((value.type.lanes - 1) * step + 1)
        mask = first.function.constants(BOOL, [place % step == 0 for place in places])
        first.store(value.shuffle([place // step for place in places]), mask=mask)
    else:
        for lane in range(value.type.lanes):
            first.store(value.extract(lane), step * lane)
