"""Rough costs, from which back ends choose what to unroll and what to run on threads."""

from __future__ import annotations

from runtime.loops import scalar
from runtime.loops.scalar import ZERO, Expression
from runtime.loops.statements import Block, Dot, For, While, walk

SHORT = 4  # A loop of at most this many trips is worth unrolling.
GRAIN = 150_000  # The work of the least chunk worth another thread's while: a few microseconds of vector code.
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
