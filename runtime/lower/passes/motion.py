"""Code motion: moving statements past each other, to bring loops together."""

from __future__ import annotations

from collections.abc import Callable

from autograph.runtime.loops.memory import Buffer, Role
from autograph.runtime.loops.statements import Block, Check, For, Host, Statement

Merge = Callable[[For, For], For | None]
_WINDOW = 40  # How many statements back a loop looks for a partner.


def gather(block: Block, merge: Merge) -> Block:
    """Wherever two loops can be brought together, replace them with what `merge` makes of them, if anything."""
    result: Block = []
    for statement in block:
        _append(result, statement, merge)
    return result


def _append(block: Block, loop: Statement, merge: Merge) -> None:
    """Add a statement to a block; if it is a loop, as part of an earlier one if that can be done."""
    if not isinstance(loop, For):
        block.append(loop)
        return
    # Going back, gather what the loop must follow. An earlier loop that one of those must follow is out of reach.
    awaited: Block = []
    for position in range(len(block) - 1, max(len(block) - _WINDOW, 0) - 1, -1):
        earlier = block[position]
        if isinstance(earlier, Host) or (earlier.regions and not isinstance(earlier, For)):
            break
        blocked = any(_follows(other, earlier) for other in reversed(awaited))
        if not blocked and isinstance(earlier, For) and (merged := merge(earlier, loop)):
            before: Block = []
            after: Block = []
            for between in block[position + 1 :]:
                (after if any(_follows(between, other) for other in (earlier, *after)) else before).append(between)
            block[position:] = before
            _append(block, merged, merge)
            block += after
            return
        if blocked or _follows(loop, earlier):
            awaited.append(earlier)
    block.append(loop)


def _follows(later: Statement, earlier: Statement) -> bool:
    """Whether two statements must keep their order."""
    first, second = earlier.footprint, later.footprint
    if isinstance(earlier, Check) or not first.defines.isdisjoint(second.uses):
        return True
    if isinstance(later, Check) and any(buffer.role is Role.VARIABLE for buffer in first.writes):
        return True
    return not (
        first.writes.isdisjoint(second.reads)
        and first.writes.isdisjoint(second.writes)
        and first.reads.isdisjoint(second.writes)
    )


def contested(earlier: Statement, later: Statement) -> frozenset[Buffer]:
    """The buffers that one writes and the other uses."""
    first, second = earlier.footprint, later.footprint
    return first.writes & (second.reads | second.writes) | first.reads & second.writes
