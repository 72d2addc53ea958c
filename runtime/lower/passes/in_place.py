"""Write a loop's next state over its old one, where it would be written to a new buffer and swapped in."""

from __future__ import annotations

from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Buffer
from autograph.runtime.loops.statements import Allocate, Block, For, Let, Program, Statement, Store, Swap


def run(program: Program) -> Block:
    return _between_kernels(program.body)


def _between_kernels(block: Block) -> Block:
    block = [each if isinstance(each, For) else each.with_blocks(_between_kernels) for each in block]
    for swap in [each for each in block if isinstance(each, Swap)]:
        block = _overwrite(block, swap) or block
    return block


def _touches(statement: Statement, buffer: Buffer) -> bool:
    return any(each.home is buffer for each in statement.footprint.reads | statement.footprint.writes)


def _overwrite(block: Block, swap: Swap) -> Block | None:
    old, new, end = swap.first, swap.second, block.index(swap)
    users = [position for position, each in enumerate(block) if _touches(each, new)]
    allocation = block[users[0]]
    if not (
        isinstance(allocation, Allocate) and allocation.keep is scalar.ZERO and users[-1] == end and len(users) > 2
    ):
        return None
    first = users[1]
    if any(_touches(each, old) for each in block[first + 1 : end]):
        return None
    if not _touches(block[first], old):
        replacement = [allocation, block[first]]
    elif (kernel := _storing_last(block[first], old, allocation)) is not None:
        replacement = [kernel]  # The old buffer has the room already.
    else:
        return None
    new.overwrites = old
    return block[: users[0]] + block[users[0] + 1 : first] + replacement + block[first + 1 : end] + block[end + 1 :]


def _storing_last(loop: Statement, old: Buffer, allocation: Allocate) -> For | None:
    """The kernel with each new element stored after the last load of the old one, if it loads no other of them."""
    if not isinstance(loop, For) or loop.serial:
        return None
    new = allocation.array.buffer
    users = [each for each in loop.body if _touches(each, old)]
    stores = [each for each in loop.body if isinstance(each, Store) and each.target.detail.buffer is new]
    if not stores:
        inner = _storing_last(users[0], old, allocation) if len(users) == 1 else None
        earlier = loop.body[: loop.body.index(users[0])] if users else []
        if inner is None or any(_touches(each, new) for each in earlier):
            return None
        return loop.changed(body=[inner if each is users[0] else each for each in loop.body])
    store = stores[0]
    if store.target.detail is not allocation.array or any(
        _touches(each, new) for each in loop.body if each is not store
    ):
        return None
    accesses = [access for each in users for access in each.accesses if access.detail.buffer.home is old]
    alike = all(x.detail.shape == allocation.array.shape and x.operands == store.target.operands for x in accesses)
    if not alike or any(old is buffer.home for buffer in loop.footprint.writes):
        return None
    value = scalar.symbol(store.value.dtype)
    body = [Let(value, store.value) if each is store else each for each in loop.body]
    return loop.changed(body=[*body, store.changed(value=value)])
