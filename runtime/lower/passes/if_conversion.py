"""If-conversion: compute both sides of a kernel's branches and select, so that its iterations can run in lanes.

    if x[i] < 0:
        y[i] = a[i]       ->      y[i] = select(x[i] < 0, a[i], y[i])

What a side touches must then exist on every iteration, which becomes a condition that is tested before the loop.

As a pass, it converts the small branches of scalar code that the graph's optimiser left because they may fail, as
`n = 3 * n + 1` may overflow. Their checks are made whichever side is taken, and count only for that side.
"""

from __future__ import annotations

from autograph.runtime.loops import lanes, scalar
from autograph.runtime.loops.memory import Array, Role
from autograph.runtime.loops.scalar import Expression
from autograph.runtime.loops.statements import Allocate, Block, Check, For, If, Let, Program, Statement, Store, walk
from autograph.runtime.lower.passes.forwarding import may_change
from autograph.runtime.lower.passes.iteration_space import IterationSpace, Unsuitable

_HEAVIEST_WASTED = 80  # Of a side that may be rare, where the other does nothing.
_HEAVIEST_SCALAR = 20  # Of a branch that costs less to compute both ways than to mispredict.


def run(program: Program) -> Block:
    def between_kernels(block: Block) -> Block:
        block = [each if isinstance(each, For) else each.with_blocks(between_kernels) for each in block]
        return [new for each in block for new in (_predicated(each) if isinstance(each, If) else [each])]

    return between_kernels(program.body)


def _predicated(branch: If) -> Block:
    inside, sides = [*branch.then, *branch.otherwise], [(branch.then, ~branch.test), (branch.otherwise, branch.test)]
    # Given `holds | is_idle`, LLVM might test the second first, which is the very branch that is hard to predict.
    checks = [
        If(~each.holds, [each.changed(holds=is_idle)], [], likely=False)
        for side, is_idle in sides
        for each in side
        if isinstance(each, Check)
    ]
    if any(each.test is scalar.TRUE for each in checks):  # A side that always raises is rare.
        return [branch]
    if not checks or branch.weight > _HEAVIEST_SCALAR or branch.footprint.reads or not all(map(_is_quick, inside)):
        return [branch]
    targets = [{each.target for each in side if isinstance(each, Store)} for side, _ in sides]
    if not targets[0] or targets[0] != targets[1]:
        return [branch]
    steps = _flattened([branch.with_blocks(lambda side: [x for x in side if not isinstance(x, Check)])], set())
    return [*steps[: -len(targets[0])], *checks, *steps[-len(targets[0]) :]]


def _is_quick(statement: Statement) -> bool:
    if isinstance(statement, Store):
        is_simple = not statement.target.operands and statement.target.detail.buffer.role is Role.OWNED
    else:
        is_simple = isinstance(statement, Let) or (isinstance(statement, Check) and not statement.usually)
    return is_simple and not any(x.op in ("div", "rem", "maths") for x in scalar.walk(statement.expressions()))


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
            value = scalar.transform(each.value, lambda x: bool(x.arrays), current)
            result.append(Let(name := scalar.symbol(value.dtype), value))
            stored[each.target] = name
        else:
            raise Unsuitable
    return stored
