"""Vectorisation's cost model: which loop of a nest should run its iterations in the lanes of vectors.

Any loop can, if its iterations take the same path: the loops inside it then run in every lane at once. So a sum down
the columns, or a chain over rows of three, needs nothing of its own. A While that only computes may also end
sooner in some lanes than in others. Those are *masked*, and store nothing, until it has ended in all.
"""

from __future__ import annotations

import math
import weakref

from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Buffer, stride
from autograph.runtime.loops.scalar import ONE, ZERO, Expression, is_flag
from autograph.runtime.loops.statements import Allocate, Block, For, Let, Reduce, Statement, Store, While, walk

WIDEST_SHUFFLED_STRIDE = 4  # A load with a short stride is a wider load and a shuffle.
_NOMINAL_BYTES = 32  # Of a vector. The choice hardly depends on it.
_UNKNOWN_ITERATIONS = 256
_LARGEST_PRIVATE = 128  # Elements of an array that each lane has its own of.
_FOLDING_LANES = 12  # The cycles that it takes to combine the lanes of a reduction.
_WAITING = 2  # How many times more iterations a While makes for its slowest lane than for most.

_choices: weakref.WeakKeyDictionary[For, tuple[float, bool]] = weakref.WeakKeyDictionary()


def varying(loop: For) -> set[object]:
    """The symbols and the buffers that a loop's iterations give values which may differ from iteration to iteration."""
    found: set[object] = {loop.index}
    inside = [each for each in walk(loop.body) if isinstance(each, (Let, Store, Reduce, While))]
    while True:
        count = len(found)
        for each in inside:
            if isinstance(each, While):
                if depends_on(each.test, found):
                    found.update(x.target.detail.buffer for x in walk(each.body) if isinstance(x, Store))
            elif isinstance(each, Reduce) or depends_on(each.value, found):
                found.add(each.target.detail.buffer if isinstance(each, Store) else each.symbol)
        if len(found) == count:
            return found


def depends_on(x: Expression, things: set[object]) -> bool:
    return not (things.isdisjoint(x.symbols) and things.isdisjoint(array.buffer for array in x.arrays))


def _can_run_in_lanes(loop: For, differing: set[object]) -> bool:
    private: set[Buffer] = set()
    for each in walk([loop]):
        if isinstance(each, Allocate) and (each.array.size.value or math.inf) <= _LARGEST_PRIVATE:
            if each.keep is not ZERO:
                return False
            private.add(each.array.buffer)
        elif isinstance(each, While) or (isinstance(each, For) and not each.serial):
            if each is not loop and depends_on(each.expressions()[0], differing) and not _can_be_masked(each, private):
                return False
        elif not isinstance(each, (Let, Store, Reduce)):
            return False
    if any(buffer.overwrites and buffer.home in private for buffer in loop.footprint.writes):
        return False
    indices = (index for access in loop.accesses if access.detail.buffer in private for index in access.operands)
    return not any(depends_on(index, differing) for index in indices)


def _can_be_masked(loop: Statement, private: set[Buffer]) -> bool:
    """Whether it is a While whose body is harmless in a lane that has left it, or has never entered."""
    if not isinstance(loop, While):
        return False
    inside = list(walk(loop.body))
    own = private | {each.array.buffer for each in inside if isinstance(each, Allocate)}
    parts = scalar.walk(x for each in inside for x in each.expressions())
    if any(isinstance(each, While) for each in inside) or any(map(_is_hard_for_lanes, parts)):
        return False
    shared = [x for x in loop.accesses if x.detail.buffer not in own]
    return all(x.detail.shape == () for x in shared) and own >= set(loop.footprint.writes)


def _is_hard_for_lanes(x: Expression) -> bool:
    """Integer division may trap, and most processors have no vector instructions for the others."""
    return x.dtype.is_integer and (x.op in ("div", "rem") or (x.op in ("mul", "shr") and x.dtype.size == 8))


def step(access: Expression, loop: For, differing: set[object]) -> Expression | None:
    """How far apart the lanes' elements are, or None if each has to be found by itself."""
    irregular = any(depends_on(index, differing - {loop.index}) for index in access.operands)
    return None if irregular else stride(access, loop.index)


def is_plain(distance: Expression | None) -> bool:
    """Whether lanes that far apart are one element or consecutive ones."""
    return distance is not None and (distance in (ZERO, ONE) or is_flag(distance))


def column_of(access: Expression) -> int | None:
    """Which element of a row of two or four an access takes, if that is fixed. A complex number's parts are a row."""
    shape = access.detail.shape
    width = shape[-1].value if shape else None
    return access.operands[-1].value if width in (2, 4) and access.operands[-1].value in range(width) else None


def walks_rows(access: Expression, distance: Expression | None) -> bool:
    """Whether lanes that far apart take one column of such rows, which lie one after another."""
    return column_of(access) is not None and distance is access.detail.shape[-1]


def stored_rows(block: Block) -> dict[Statement, list[Store]]:
    """The stores that follow each other to fill such a row, and so can be done as one. Each leads to all of its row."""
    rows: dict[Statement, list[Store]] = {}
    for position, first in enumerate(block):
        if isinstance(first, Store) and column_of(first.target) == 0:
            array, leading = first.target.detail, first.target.operands[:-1]
            targets = [array[[*leading, column]] for column in range(array.shape[-1].value)]
            row = [each for each in block[position : position + len(targets)] if isinstance(each, Store)]
            read = {buffer.home for each in row for buffer in each.footprint.reads}
            if [each.target for each in row] == targets and array.buffer.home not in read:
                rows |= dict.fromkeys(row, row)
    return rows


def suits_lanes(loop: For) -> bool:
    """Whether this loop, and not one inside it or none, is the one to vectorise."""
    return _choose(loop)[1]


def _iterations(statement: Statement) -> int:
    known = scalar.upper_bound(statement.extent) if isinstance(statement, For) else None
    return _UNKNOWN_ITERATIONS if known is None else max(known, 1)


def _choose(loop: For) -> tuple[float, bool]:
    """About how many cycles the loop takes at best, and whether that is in lanes."""
    if loop not in _choices:
        inside = (_choose(each)[0] if isinstance(each, For) else _scalar_cycles(each) for each in loop.body)
        best, differing = (_iterations(loop) * (1 + sum(inside)), False), varying(loop)
        sizes = [x.dtype.size for x in loop.accesses] + [x.symbol.dtype.size for x in loop.reductions]
        if sizes and _can_run_in_lanes(loop, differing):
            width = min(_NOMINAL_BYTES // max(sizes), _iterations(loop))
            cycles = math.ceil(_iterations(loop) / width) * _vector_cycles(loop.body, loop, differing, width)
            best = min(best, (cycles + _FOLDING_LANES * len(loop.reductions), True))
        _choices[loop] = best
    return _choices[loop]


def _scalar_cycles(statement: Statement) -> float:
    if isinstance(statement, While):
        return _UNKNOWN_ITERATIONS * statement.weight / 2
    return statement.weight / 2 + 2 * isinstance(statement, Reduce)  # Each step of a reduction waits for the last.


def _vector_cycles(block: Block, loop: For, differing: set[object], width: int) -> float:
    cycles, rows = 0.5, stored_rows(block)
    for each in block:
        if each.regions:
            waits = _WAITING if isinstance(each, While) and depends_on(each.test, differing) else 1
            cycles += waits * _iterations(each) * _vector_cycles(each.blocks()[0], loop, differing, width)
            continue
        cycles += each.weight / 2
        for access in each.accesses:
            distance, stored = step(access, loop, differing), isinstance(each, Store) and access is each.target
            if walks_rows(access, distance) and (each in rows or not stored):
                cycles += 0.5
            elif not is_plain(distance):
                near = distance is not None and abs(distance.value or math.inf) <= WIDEST_SHUFFLED_STRIDE
                cycles += width * (1.5 if stored or distance is None else 0.5 if near else 1)
    return cycles
