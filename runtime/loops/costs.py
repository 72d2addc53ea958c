"""Rough costs, from which passes and back ends choose what to fuse, vectorise and run on threads."""

from __future__ import annotations

from runtime.loops import scalar
from runtime.loops.memory import stride
from runtime.loops.scalar import ONE, ZERO, Expression
from runtime.loops.statements import Block, Dot, For, Let, Statement, Store, Total, While, walk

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


def can_run_in_lanes(loop: For) -> bool:
    """Whether its trips can run in lockstep: all that it holds takes the same path in each."""
    varying = {loop.index}
    for each in walk([loop]):
        if not isinstance(each, (For, Let, Store, Total)):
            return False
        if isinstance(each, For) and (each.serial or each.extent.arrays or not varying.isdisjoint(each.extent.symbols)):
            return False
        varying.update(each.defines())
    return True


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
