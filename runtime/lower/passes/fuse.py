"""Merge loops over the same range, at every depth, and pass values between them in registers.

This one mechanism gives kernels with several outputs, chains that end in reductions, a matrix product's epilogue, and
softmax a row at a time.
"""

from __future__ import annotations

from collections.abc import Iterable

from runtime.loops import lanes, scalar
from runtime.loops.memory import Buffer, Role
from runtime.loops.scalar import Expression
from runtime.loops.statements import Block, Check, For, Host, Let, Program, Statement, Store, Total

_WINDOW = 48  # How many statements back a loop looks for a partner.
_HEAVIEST = 400  # Beyond this a kernel spills its registers, and is slow to compile.


def run(program: Program) -> Block:
    return _between_kernels(program.body)


def _between_kernels(block: Block) -> Block:
    return [
        _forward(_inside_kernel(each), {}) if isinstance(each, For) else each.with_blocks(_between_kernels)
        for each in _fuse(block)
    ]


def _inside_kernel(statement: Statement) -> Statement:
    return statement.with_blocks(lambda block: [_inside_kernel(each) for each in _fuse(block)])


def _fuse(block: Block) -> Block:
    result: Block = []
    for statement in block:
        _append(result, statement)
    return result


def _append(block: Block, loop: Statement) -> None:
    """Add a statement to a block; if it is a loop, as part of an earlier one if that can be done."""
    window = range(len(block) - 1, max(len(block) - _WINDOW, 0) - 1, -1)
    for position in window if isinstance(loop, For) and not loop.serial else ():
        earlier = block[position]
        if isinstance(earlier, Host) or (earlier.regions and not isinstance(earlier, For)):
            break
        if not (isinstance(earlier, For) and isinstance(loop, For) and earlier.extent is loop.extent):
            continue
        # What lies between goes before the merged loop, unless it has to follow the earlier one.
        before: Block = []
        after: Block = []
        for between in block[position + 1 :]:
            (after if any(_follows(between, other) for other in (earlier, *after)) else before).append(between)
        if not any(_follows(loop, other) for other in after) and (merged := _merge(earlier, loop)):
            block[position:] = before
            _append(block, merged)
            block += after
            return
    block.append(loop)


def _follows(later: Statement, earlier: Statement) -> bool:
    """Whether two statements must keep their order."""
    first, second = earlier.footprint, later.footprint
    if isinstance(earlier, Check) or not first.defines.isdisjoint(second.uses):
        return True
    if isinstance(later, Check) and any(buffer.role is Role.VARIABLE for buffer in first.writes):
        return True
    return bool(_contested(earlier, later))


def _contested(earlier: Statement, later: Statement) -> frozenset[Buffer]:
    first, second = earlier.footprint, later.footprint
    return first.writes & (second.reads | second.writes) | first.reads & second.writes


def _merge(first: For, second: For) -> For | None:
    if first.serial or second.serial or first.index is not second.index or first.extent is not second.extent:
        return None
    if not first.footprint.defines.isdisjoint(second.footprint.uses):
        return None
    contested = _contested(first, second)
    if not all(axis_of(first.index, buffer, first.accesses + second.accesses) is not None for buffer in contested):
        return None
    if first.dot or second.dot:
        return _merge_with_product(first, second) if contested and not (first.dot and second.dot) else None
    if first.weight + second.weight > _HEAVIEST:
        return None
    nested = all(any(each.regions for each in loop.body) for loop in (first, second))
    if nested and not contested and lanes.suits_lanes(first) != lanes.suits_lanes(second):
        return None  # One runs along rows and the other down columns, and they have nothing to hand each other.
    return first.changed(body=first.body + second.body)


def _merge_with_product(first: For, second: For) -> For | None:
    """A product's loops must stay a perfect nest, so the other's have to merge with all of them."""
    if len(first.nest) != len(second.nest):
        return None
    if len(first.nest) > 1:
        inner = _merge(first.nest[1], second.nest[1])
        return inner and first.changed(body=[inner])
    plain = second if first.dot else first
    if all(isinstance(each, (Let, Store)) for each in plain.body):
        return first.changed(body=first.body + second.body)
    return None


def axis_of(index: Expression, buffer: Buffer, accesses: Iterable[Expression]) -> int | None:
    """An axis at which every access to a buffer has just this index, so that no two trips touch one element."""
    relevant = [access for access in accesses if access.detail.buffer is buffer]
    if not relevant or any(access.detail is not relevant[0].detail for access in relevant):
        return None
    axes = range(len(relevant[0].operands))
    return next((axis for axis in axes if all(access.operands[axis] is index for access in relevant)), None)


def _forward(loop: Statement, stored: dict[Expression, Expression]) -> Statement:
    """Replace loads of what the same trip has stored, which `stored` holds so far, with the value."""

    def known(x: Expression) -> Expression:
        arrays = {load.detail for load in stored}
        return scalar.transform(x, lambda part: not arrays.isdisjoint(part.arrays), lambda part: stored.get(part, part))

    if not isinstance(loop, For):
        return loop
    body: Block = []
    for each in loop.body:
        if isinstance(each, Store) and not any(index.arrays for index in each.target.operands):
            value = known(each.value)
            if value.operands or value.arrays:
                body.append(Let(name := scalar.symbol(value.dtype), value))
                value = name
            body.append(each.changed(value=value))
            stored = {load: x for load, x in stored.items() if load.detail.buffer is not each.target.detail.buffer}
            stored[each.target] = value
        elif isinstance(each, (Let, Total)):
            body.append(each.with_expressions(known))
        else:
            stored = {load: x for load, x in stored.items() if load.detail.buffer not in each.footprint.writes}
            body.append(_forward(each, dict(stored)))
    return loop.changed(body=body)
