"""Array privatisation: shrink a buffer that only one loop uses, a slice for each iteration, to one slice."""

from __future__ import annotations

from collections import Counter

from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Array, Buffer
from autograph.runtime.loops.scalar import Expression
from autograph.runtime.loops.statements import Allocate, Block, For, Program
from autograph.runtime.lower.passes.fuse import axis_of


def run(program: Program) -> Block:
    users = Counter(output.buffer for output in program.outputs if isinstance(output, Array))
    _count_users(program.body, users)
    return _between_kernels(program.body, users)


def _count_users(block: Block, users: Counter[Buffer]) -> None:
    for statement in block:
        footprint = statement.footprint if isinstance(statement, For) else statement.own_footprint
        users.update(footprint.reads | footprint.writes)
        for inner in () if isinstance(statement, For) else statement.blocks():
            _count_users(inner, users)


def _between_kernels(block: Block, users: Counter[Buffer]) -> Block:
    block = [
        each if isinstance(each, For) else each.with_blocks(lambda x: _between_kernels(x, users)) for each in block
    ]
    return _sink(block, users)


def _sink(block: Block, users: Counter[Buffer]) -> Block:
    """Move each allocation whose only other user is a loop of this block into that loop."""
    candidates = {
        each.array.buffer: each for each in block if isinstance(each, Allocate) and users[each.array.buffer] == 2
    }
    result: Block = []
    sunk: set[Allocate] = set()
    for each in block:
        if isinstance(each, For) and not (each.serial or each.dot or each.footprint.writes.isdisjoint(candidates)):
            for buffer in sorted(each.footprint.writes & candidates.keys(), key=lambda buffer: buffer.serial):
                if (axis := axis_of(each.index, buffer, each.accesses)) is not None:
                    each = _with_scratch(each, buffer, axis)
                    sunk.add(candidates[buffer])
            each = each.changed(body=_sink(each.body, _users_in(each.body)))
        result.append(each)
    return [each for each in result if each not in sunk]


def _users_in(block: Block) -> Counter[Buffer]:
    return Counter(buffer for each in block for buffer in each.footprint.reads | each.footprint.writes)


def _with_scratch(loop: For, buffer: Buffer, axis: int) -> For:
    arrays = [access.detail for access in loop.accesses if access.detail.buffer is buffer]
    own = Buffer(arrays[0].dtype)
    slices = {whole: own.shaped(whole.shape[:axis] + whole.shape[axis + 1 :]) for whole in arrays}

    def shrink(x: Expression) -> Expression:
        return (
            slices[x.detail][x.operands[:axis] + x.operands[axis + 1 :]] if x.op == "load" and x.detail in slices else x
        )

    loop = loop.rewritten(lambda x: scalar.transform(x, lambda part: not part.arrays.isdisjoint(slices), shrink))
    return loop.changed(body=[Allocate(slices[arrays[0]], location=loop.location), *loop.body])
