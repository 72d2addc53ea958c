"""Shadow copies: a kernel that may be abandoned writes to a copy, which is committed only once it has succeeded.

Each iteration copies just its own *slab* of a buffer: the elements at the positions that all its accesses share.
"""

from __future__ import annotations

from typing import NamedTuple

from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Buffer
from autograph.runtime.loops.scalar import Expression
from autograph.runtime.loops.statements import Allocate, Block, For, Store, walk
from autograph.runtime.lower.passes.iteration_space import IterationSpace, Unsuitable


class Shadowed(NamedTuple):
    """An iteration that leaves a buffer alone."""

    allocation: Allocate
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
    copy = Buffer(whole.dtype).shaped([extent, *[whole.shape[axis] for axis in free]])

    def over_the_slab(statement: Store) -> Block:
        block: Block = [statement]
        for axis in reversed(free):
            block = [For(free[axis], whole.shape[axis], block)]
        return block

    def redirected(root: Expression) -> Expression:
        done: dict[Expression, Expression] = {}
        for x in scalar.walk([root], lambda x: bool(x.arrays)):
            operands = [done.get(operand, operand) for operand in x.operands]
            done[x] = copy[[index, *[operands[axis] for axis in free]]] if x in ours else scalar.rebuild(x, operands)
        return done.get(root, root)

    real, spare = whole[[(shared | free)[axis] for axis in range(len(whole.shape))]], copy[[index, *free.values()]]
    body = [*over_the_slab(Store(spare, real)), *[each.rewritten(redirected) for each in body]]
    return Shadowed(Allocate(copy), body, over_the_slab(Store(real, spare)), scalar.product(copy.shape[1:]))
