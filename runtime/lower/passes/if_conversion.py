"""If-conversion: compute both sides of a kernel's branches and select, so that its iterations can run in lanes.

    if x[i] < 0:
        y[i] = a[i]       ->      y[i] = select(x[i] < 0, a[i], y[i])

What a side touches must then exist on every iteration, which becomes a condition that is tested before the loop.
"""

from __future__ import annotations

from autograph.runtime.loops import lanes, scalar
from autograph.runtime.loops.memory import Array, Role
from autograph.runtime.loops.scalar import Expression
from autograph.runtime.loops.statements import Allocate, Block, For, If, Let, Program, Store, walk
from autograph.runtime.lower.passes.forwarding import may_change
from autograph.runtime.lower.passes.iteration_space import IterationSpace, Unsuitable

_HEAVIEST_WASTED = 80  # Of a side that may be rare, where the other does nothing.


def whole_arrays(program: Program) -> set[Array]:
    """Those that have memory for all their elements. Any other is a reshape, which a branch may be there to allow."""
    allocated = [each.array for each in walk(program.body) if isinstance(each, Allocate)]
    return {x for x in (*program.inputs, *program.constants, *program.variables, *allocated) if isinstance(x, Array)}


def convert(body: Block, space: IterationSpace, whole: set[Array]) -> Block:
    """A body with no branches. It raises Unsuitable if there can be none."""
    certain = {access for each in body if not each.regions for access in each.accesses}
    inside = [access for each in body if each.regions for access in each.accesses]
    require_harmless(body, [x for x in inside if x not in certain], space, whole)
    result = _flattened(body, certain)
    if not lanes.suits_lanes(For(space.number, space.count, result)):
        raise Unsuitable
    return result


def require_harmless(body: Block, accesses: list[Expression], space: IterationSpace, whole: set[Array]) -> None:
    """See that a body can do its arithmetic, and make these accesses, whatever its branches and checks would say."""
    for access in dict.fromkeys(x for x in accesses if x.operands):
        if access.detail not in whole:
            raise Unsuitable
        for position, size in zip(access.operands, access.detail.shape):
            if not (space.is_fixed(size) and (position in space.moving or space.is_fixed(position))):
                raise Unsuitable
            space.require_below(position, size)
    parts = scalar.walk([*accesses, *[x for each in walk(body) for x in each.expressions()]])
    if any(x.op in ("div", "rem") and x.dtype.is_integer and x.operands[1].op != "constant" for x in parts):
        raise Unsuitable  # A test may be all that keeps the divisor from being 0.


def _flattened(block: Block, certain: set[Expression]) -> Block:
    result: Block = []
    for each in block:
        if not isinstance(each, If):
            result.append(each)
            continue
        result.append(Let(test := scalar.symbol(each.test.dtype), each.test))
        first, second = (_without_stores(_flattened(side, certain), result) for side in each.blocks())
        if not (first and second) and each.weight > _HEAVIEST_WASTED:
            raise Unsuitable
        stores = [Store(x, scalar.select(test, first.get(x, x), second.get(x, x))) for x in first | second]
        for store in stores:
            # Another thread may be writing an element of the caller's that the loop would never have touched.
            is_private = store.target.detail.buffer.home.role is Role.OWNED or store.target in certain
            if (store.value.arrays and not is_private) or any(
                may_change(x, store.target) for x in stores if x is not store
            ):
                raise Unsuitable
        result += stores
    return result


def _without_stores(side: Block, result: Block) -> dict[Expression, Expression]:
    """Add a side's arithmetic to `result`, and give the value that it leaves in each place."""
    stored: dict[Expression, Expression] = {}

    def current(x: Expression) -> Expression:
        if x.op == "load" and x not in stored and any(may_change(Store(*each), x) for each in stored.items()):
            raise Unsuitable
        return stored.get(x, x)

    for each in side:
        if isinstance(each, Allocate) and not each.array.shape:
            result.append(each)
        elif isinstance(each, Let):
            result.append(Let(each.symbol, scalar.transform(each.value, lambda x: bool(x.arrays), current)))
        elif isinstance(each, Store) and not any(index.arrays for index in each.target.operands):
            result.append(
                Let(
                    name := scalar.symbol(each.value.dtype),
                    scalar.transform(each.value, lambda x: bool(x.arrays), current),
                )
            )
            stored[each.target] = name
        else:
            raise Unsuitable
    return stored
