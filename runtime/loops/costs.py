"""Rough costs, from which back ends choose what to unroll and what to run on threads."""

from __future__ import annotations

from autograph.runtime.loops import scalar
from autograph.runtime.loops.scalar import ZERO, Expression
from autograph.runtime.loops.statements import Block, Dot, For, While, walk

SHORT = 4  # A loop of at most this many iterations is worth unrolling.
GRAIN = 150_000  # The work of the least chunk worth another thread's while: a few microseconds of vector code.
SCALAR_SLOWDOWN = 6  # Of a loop that does not run in vectors.
MULTIPLICATIONS_IN_A_UNIT = 2  # Tiles keep the multipliers full, as other loops do not.
_ITERATIONS_OF_A_WHILE = 16


def work(block: Block) -> Expression:
    """About how many scalar operations running the block takes, in terms of symbols from outside it."""
    total, inside = ZERO, {symbol for each in walk(block) for symbol in (*each.defines(), *each.binds())}
    for each in block:
        own = sum(map(work, each.blocks()), scalar.constant(each.own_weight))
        if not inside.isdisjoint(own.symbols):
            own = scalar.constant(each.weight * _ITERATIONS_OF_A_WHILE)
        if isinstance(each, Dot):
            own += scalar.lift(_iterations(each.extent, inside)) // MULTIPLICATIONS_IN_A_UNIT
        elif isinstance(each, (For, While)):
            own = own * (_ITERATIONS_OF_A_WHILE if isinstance(each, While) else _iterations(each.extent, inside))
        total += own
    return total


def _iterations(extent: Expression, unknown: set[Expression]) -> Expression | int:
    if (bound := scalar.upper_bound(extent)) is not None:
        return bound
    return extent if unknown.isdisjoint(extent.symbols) and not extent.arrays else _ITERATIONS_OF_A_WHILE


def is_short(loop: For) -> bool:
    return loop.extent.op == "constant" and loop.extent.value <= SHORT
