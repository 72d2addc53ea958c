"""Tridiagonal solves. Each row waits for the one before, so vectors are filled with systems, or with right sides."""

from __future__ import annotations

from autograph.runtime import ops
from autograph.runtime.loops import scalar
from autograph.runtime.loops.scalar import ONE, ZERO, Expression, select
from autograph.runtime.lower.lazy_tensor import LazyTensor
from autograph.runtime.lower.lowering import Lowering, lowers
from autograph.runtime.lower.rules.blocks import less_product
from autograph.runtime.lower.rules.groups import VECTOR_BYTES, groups


@lowers(ops.tridiagonal_solve)
def tridiagonal_solve(
    code: Lowering, lower: LazyTensor, main: LazyTensor, upper: LazyTensor, b: LazyTensor
) -> LazyTensor:
    """Each right side is a system of its own: eliminating again in another lane costs nothing."""
    shape = b.shape[:-1]
    for diagonal in (lower, main, upper):
        shape = tuple(map(code.same, shape, diagonal.shape))
    *batch, size = shape
    columns, dtype, zero = b.shape[-1], b.dtype, scalar.constant(0, b.dtype)
    lower, main, upper = (x if columns is ONE else code.reusable(x) for x in (lower, main, upper))
    result = code.allocate(dtype, (*shape, columns))
    widest = 2 * VECTOR_BYTES // dtype.real_dtype.size if code.backend.sees_host_memory else 1
    with code.if_(size > 0), groups(code, (*batch, columns), widest) as group:

        def row(i: Expression, lane: Expression) -> list[Expression]:
            *at, column = group.item(lane)
            last = select(i + 1 < size, upper[[*at, i]], zero)
            return [code.let(x) for x in (lower[[*at, i]], main[[*at, i]], last, b[[*at, i, column]])]

        # The rows of the upper factor, over their diagonal elements: two more elements, and the right side.
        near, far, side = (code.allocate(dtype, (size, group.width)) for _ in range(3))
        carried = [code.allocate(dtype, (group.width,)) for _ in range(3)]

        def carry(lane: Expression, values: list[Expression]) -> None:
            for array, value in zip(carried, values):
                code.store(array[lane], value)

        with code.loop(group.size) as lane:
            carry(lane, row(ZERO, lane)[1:])
        with code.loop(size - 1, serial=True) as i, code.loop(group.size) as lane:
            first, second, right = (code.let(array[lane]) for array in carried)
            pairs = list(zip([first, second, zero, right], row(i + 1, lane)))
            swaps = code.let(abs(pairs[0][1]) > abs(first))
            pivot, *top = (code.let(select(swaps, below, current)) for current, below in pairs)
            factor, *bottom = (code.let(select(swaps, current, below)) for current, below in pairs)
            top = [code.let(x / pivot) for x in top]
            for array, x in zip((near, far, side), top):
                code.store(array[i, lane], x)
            carry(lane, [less_product(x, factor, y) for x, y in zip(bottom, top)])

        def deliver(i: Expression, lane: Expression, solved: Expression, previous: Expression) -> None:
            *at, column = group.item(lane)
            code.store(result[[*at, i, column]], solved)
            carry(lane, [solved, previous])

        with code.loop(group.size) as lane:
            deliver(size - 1, lane, code.let(carried[2][lane] / carried[0][lane]), zero)
        with code.loop(size - 1, serial=True) as step, code.loop(group.size) as lane:
            i, (first, second) = size - 2 - step, (code.let(array[lane]) for array in carried[:2])
            rest = less_product(side[i, lane], far[i, lane], second)
            deliver(i, lane, code.let(less_product(rest, near[i, lane], first)), first)
    return LazyTensor.view(result)
