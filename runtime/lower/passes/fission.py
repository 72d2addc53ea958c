"""Loop fission: split an iteration into the work that is independent, and the few steps that must wait their turn.

while test:                               for all i:
    d = distance(i)                           distances[i] = distance(i)
    if d < best: best, at = d, i    ->    while test:
                                              if distances[i] < best: best, at = distances[i], i
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Buffer
from autograph.runtime.loops.scalar import INDEX, ZERO, Expression
from autograph.runtime.loops.statements import Allocate, Block, For, Let, Reduce, Statement, Store, While, walk
from autograph.runtime.lower.passes.iteration_space import Unsuitable

STRIP = 1 << 14  # Iterations whose values are stored at once: enough for threads, and few enough for the cache.
_MOST_PASSED = 8


class Halves(NamedTuple):
    """The steps of an iteration. Those `in_order` hold values that those `ahead` have stored in the `rows`."""

    ahead: Block
    in_order: Block
    rows: Block  # Their allocations.


def split(steps: Block, registers: Iterable[Expression], index: Expression) -> Halves:
    """Put off whatever depends on the registers. `index` says which iteration of a strip is running."""
    tied: set[object] = {register.detail.buffer for register in registers}
    waiting, count = set[Statement](), -1
    while count < (count := len(waiting)):
        for each in steps:
            uses, defines, reads, writes = each.footprint
            if not tied.isdisjoint({*uses, *homes(reads | writes)}):
                waiting.add(each)
                tied.update(defines, homes(writes))
    ahead, in_order = ([each for each in steps if (each in waiting) == side] for side in (False, True))
    written = homes(buffer for each in ahead for buffer in each.footprint.writes)
    used = frozenset().union(*[each.footprint.uses for each in in_order])
    passed = [x for each in ahead for x in sorted(each.footprint.defines & used, key=lambda x: x.serial)]
    if (
        len(passed) > _MOST_PASSED
        or any(isinstance(each, (For, While, Reduce)) for each in walk(in_order))
        or any(homes(each.footprint.reads) & written for each in in_order)
    ):
        raise Unsuitable
    cells = {symbol: Buffer(symbol.dtype).shaped([scalar.constant(STRIP)])[index] for symbol in passed}
    return Halves(
        [*ahead, *map(Store, cells.values(), cells)],
        [*map(Let, cells, cells.values()), *in_order],
        [Allocate(cell.detail) for cell in cells.values()],
    )


def serially(index: Expression, extent: Expression, body: Block) -> Block:
    """A plain loop over a strip, which unlike a kernel may fail."""
    done = Buffer(INDEX).shaped(())[()]
    loop = While(done < extent, [Let(index, done), *body, Store(done, index + 1)], max_iterations=STRIP)
    return [Allocate(done.detail), Store(done, ZERO), loop]


def homes(buffers: Iterable[Buffer]) -> set[Buffer]:
    return {buffer.home for buffer in buffers}
