"""Loop distribution: give the long functions that follow a row's reduction a loop of their own, to run in lanes.

for all i:                                  for all i:
    for all j: total = reduce ...    ->         for all j: total = reduce ...
    y[i] = exp(total)                           totals[i] = total
                                            for all i: y[i] = exp(totals[i])
"""

from __future__ import annotations

from autograph.runtime.loops import lanes, scalar
from autograph.runtime.loops.memory import Buffer
from autograph.runtime.loops.statements import Allocate, Block, For, Program, Store, walk

_FEWEST_ROWS = 64
_ONE_INSTRUCTION = frozenset({"sqrt", "floor", "ceil", "trunc", "rint", "copysign"})


def run(program: Program) -> Block:
    return _between_kernels(program.body)


def _between_kernels(block: Block) -> Block:
    return [new for x in block for new in (_split(x) if isinstance(x, For) else [x.with_blocks(_between_kernels)])]


def _split(loop: For) -> Block:
    end = max((position + 1 for position, each in enumerate(loop.body) if each.regions), default=0)
    head, tail = loop.body[:end], loop.changed(body=loop.body[end:])
    if not head or loop.serial or (loop.extent.value or _FEWEST_ROWS) < _FEWEST_ROWS:
        return [loop]
    parts = scalar.walk(x for each in tail.body for x in each.expressions())
    if not any(x.op == "maths" and x.detail not in _ONE_INSTRUCTION for x in parts) or lanes.suits_lanes(loop):
        return [loop]
    scratch = {each.array.buffer for each in walk(loop.body) if isinstance(each, Allocate)}
    passed = sorted(tail.footprint.uses - loop.footprint.uses, key=lambda symbol: symbol.serial)
    if scratch & (tail.footprint.reads | tail.footprint.writes) or any(map(scalar.is_size, passed)):
        return [loop]
    places = {symbol: Buffer(symbol.dtype).shaped([loop.extent])[loop.index] for symbol in passed}
    first = loop.changed(body=[*head, *[Store(place, symbol) for symbol, place in places.items()]])
    allocations = [Allocate(place.detail, location=loop.location) for place in places.values()]
    return [*allocations, first, tail.rewritten(lambda x: scalar.substitute(x, places))]
