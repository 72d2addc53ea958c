"""Rough costs, from which passes and back ends choose what to fuse, vectorise and run on threads."""

from __future__ import annotations

from runtime.loops import scalar
from runtime.loops.memory import stride
from runtime.loops.scalar import ONE, ZERO, Expression
from runtime.loops.statements import Allocate, Block, Dot, For, Let, Statement, Store, Total, While, walk

SHORT = 4  # A loop of at most this many trips is worth unrolling, and not worth vectorising.
_TRIPS_OF_A_WHILE = 16


def work(block: Block) -> Expression:
    """About how many scalar operations running the block takes, in terms of symbols from outside it."""
    total, inside = ZERO, {symbol for each in walk(block) for symbol in (*each.defines(), *each.binds())}
    for each in block:
        own = sum(map(work, each.blocks()), scalar.constant(each.own_weight))
        if isinstance(each, (For, Dot, While)):
            known = not isinstance(each, While) and inside.isdisjoint(each.extent.symbols) and not each.extent.arrays
            own = own if inside.isdisjoint(own.symbols) else scalar.constant(each.weight * _TRIPS_OF_A_WHILE)
            own = own * (each.extent if known else _TRIPS_OF_A_WHILE)  # type: ignore[union-attr]
        total += own
    return total


def is_short(loop: For) -> bool:
    return loop.extent.op == "constant" and loop.extent.value <= SHORT


def inner_loops(loop: For) -> list[For]:
    return [each for each in loop.body if isinstance(each, For)]


def varying(loop: For) -> set[object]:
    """The symbols and the private arrays that may hold different values in different trips of a loop."""
    found: set[object] = {loop.index}
    inside = [each for each in walk(loop.body) if isinstance(each, (Let, Store, Total))]
    while True:
        count = len(found)
        for each in inside:
            if isinstance(each, Total) or not found.isdisjoint(each.value.symbols | each.value.arrays):
                found.add(each.target.detail if isinstance(each, Store) else each.symbol)
        if len(found) == count:
            return found


def can_run_in_lanes(loop: For) -> bool:
    """Whether its trips can run in lockstep: all that it holds takes the same path in each."""
    bounds = []
    for each in walk([loop]):
        if isinstance(each, (For, While)) and not getattr(each, "serial", False):
            bounds += each.expressions()
        elif not isinstance(each, (Let, Store, Total)) and not (isinstance(each, Allocate) and not each.array.shape):
            return False
    return len(bounds) == 1 or varying(loop).isdisjoint(part for x in bounds[1:] for part in x.symbols | x.arrays)


def jumps(statement: Statement, index: Expression) -> int:
    """How many of its accesses are not to one element, or to consecutive ones, in consecutive trips."""
    steps = [stride(access, index) for access in statement.accesses]
    return sum(step is None or not (step in (ZERO, ONE) or step.op == "cast") for step in steps)  # A cast is 0 or 1.


def _jumps_in_innermost(loop: For) -> int:
    inner = inner_loops(loop)
    if not inner:
        return len(loop.accesses) if is_short(loop) else jumps(loop, loop.index)
    return sum(min(jumps(each, each.index) + _penalty(each), _jumps_in_innermost(each)) for each in inner)


def _penalty(loop: For) -> int:
    return len(loop.accesses) if is_short(loop) else 0


def suits_lanes(loop: For) -> bool:
    """Whether this loop, and not one inside it, is the one to vectorise."""
    if not can_run_in_lanes(loop):
        return False
    inner = inner_loops(loop)
    if not inner:
        return True
    if all(is_short(each) for each in walk(loop.body) if isinstance(each, For)):
        return not is_short(loop) or loop.extent.value > max(each.extent.value for each in inner)
    return sum(jumps(each, loop.index) for each in inner) < _jumps_in_innermost(loop)
