"""Induction variables: the registers of a While whose next values follow from their own and from invariants."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from autograph.runtime.loops.memory import Role
from autograph.runtime.loops.scalar import Expression
from autograph.runtime.loops.statements import Let, Store, While, walk


class Induction(NamedTuple):
    """One such register."""

    register: Expression
    name: Expression  # Of its value at the top of the loop.
    following: Expression


def only_stores(loop: While) -> dict[Expression, Store]:
    """For each register that is written just once in every iteration, that Store."""
    writes = Counter(buffer for each in walk(loop.body) for buffer in each.own_footprint.writes)
    stores = {each.target: each for each in loop.body if isinstance(each, Store) and not each.target.operands}
    return {
        x: each for x, each in stores.items() if writes[x.detail.buffer] == 1 and x.detail.buffer.role is Role.OWNED
    }


def inductions(loop: While) -> list[Induction]:
    stores, found = only_stores(loop), []
    for each in loop.body:
        if isinstance(each, Store):
            stores.pop(each.target, None)
        elif isinstance(each, Let) and each.value in stores and each.symbol.dtype.is_integer:
            following = stores[each.value].value
            if not following.arrays and following.symbols - {each.symbol} <= loop.footprint.uses:
                found.append(Induction(each.value, each.symbol, following))
    return found
