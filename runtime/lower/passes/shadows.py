"""Shadow copies: a kernel that may be abandoned writes to a copy, which is committed only once it has succeeded.

Each iteration copies just its own *slab* of a buffer: the elements at the positions that all its accesses share.
It marks those that it writes, and no others are committed, since another thread may be writing them.
"""

from __future__ import annotations

from typing import NamedTuple

from autograph.runtime import dtypes
from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Buffer
from autograph.runtime.loops.scalar import FALSE, ONE, TRUE, Expression
from autograph.runtime.loops.statements import Allocate, Block, For, If, Statement, Store, walk
from autograph.runtime.lower.passes.iteration_space import IterationSpace, Unsuitable


class Shadowed(NamedTuple):
    """An iteration that leaves a buffer alone."""

    allocations: Block
    body: Block
    commit: Block  # For one iteration.
    slab: Expression  # Its size.


def shadow(body: Block, buffer: Buffer, space: IterationSpace, index: Expression, extent: Expression) -> Shadowed:
    """For independent iterations, of which a kernel runs `extent` by that `index`."""
    targets = [
        each.target for each in walk(body) if isinstance(each, Store) and each.target.detail.buffer.home is buffer
    ]
    # The other loads are known to meet no store.
    accesses = [x for each in body for x in each.accesses if x.detail.buffer.home is buffer]
    ours = {x for x in accesses if x in targets or any(space.move_together(x, target) for target in targets)}
    model, whole = targets[0], targets[0].detail
    shared = {
        axis: position
        for axis, position in enumerate(model.operands)
        if (position in space.moving or space.is_fixed(position)) and all(x.operands[axis] is position for x in ours)
    }
    if space.moving.isdisjoint(shared.values()):
        raise Unsuitable
    for axis, position in shared.items():  # The iteration itself may use them only after a test.
        space.require_below(position, whole.shape[axis])
    free = {axis: scalar.symbol(name="i") for axis in range(len(whole.shape)) if axis not in shared}
    shape = [extent, *[whole.shape[axis] for axis in free]]
    copy, marks = (Buffer(dtype).shaped(shape) for dtype in (whole.dtype, dtypes.bool))

    def over_the_slab(*statements: Statement) -> Block:
        block = list(statements)
        for axis in reversed(free):
            block = [For(free[axis], whole.shape[axis], block)]
        return block

    def redirected(root: Expression) -> Expression:
        done: dict[Expression, Expression] = {}
        for x in scalar.walk([root], lambda x: bool(x.arrays)):
            operands = [done.get(operand, operand) for operand in x.operands]
            done[x] = copy[[index, *[operands[axis] for axis in free]]] if x in ours else scalar.rebuild(x, operands)
        return done.get(root, root)

    def marking(block: Block) -> Block:
        result: Block = []
        for each in block:
            if isinstance(each, Store) and each.target.detail is copy:
                result.append(Store(marks[each.target.operands], TRUE))
            result.append(each.with_blocks(marking))
        return result

    at = [index, *free.values()]
    real = whole[[(shared | free)[axis] for axis in range(len(whole.shape))]]
    is_read = any(read.home is buffer for each in body for read in each.footprint.reads)
    fetch, body = [Store(copy[at], real)] * is_read, [each.rewritten(redirected) for each in body]
    if not free and any(isinstance(each, Store) and each.target.detail is copy for each in body):  # It always writes.
        return Shadowed([Allocate(copy)], [*fetch, *body], [Store(real, copy[at])], ONE)
    body = [*over_the_slab(Store(marks[at], FALSE), *fetch), *marking(body)]
    commit = over_the_slab(If(marks[at], [Store(real, copy[at])], []))
    return Shadowed([Allocate(copy), Allocate(marks)], body, commit, scalar.product(shape[1:]))
