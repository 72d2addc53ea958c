"""Speculation: running a loop that has checks as a kernel, which cannot fail.

An iteration that meets a failing check gives up, and says so. The loop that the kernel came from then runs from its
start, and raises the first error in order.
"""

from __future__ import annotations

from autograph.runtime import dtypes
from autograph.runtime.loops import lanes, scalar
from autograph.runtime.loops.memory import Buffer
from autograph.runtime.loops.scalar import FALSE, TRUE, Expression
from autograph.runtime.loops.statements import (
    Allocate,
    Block,
    Check,
    Host,
    If,
    Let,
    Reduce,
    Statement,
    Store,
    Swap,
    While,
    walk,
)

_GIVING_UP = Check(FALSE, (), AssertionError)


def has_checks(block: Block) -> bool:
    return any(isinstance(each, Check) for each in walk(block))


def without_rare_calls(block: Block) -> Block:
    """The block with a check that fails in place of each call of Python that raises, or is unlikely to be reached."""
    result: Block = []
    for each in block:
        if isinstance(each, Host) and each.raises:
            each = _GIVING_UP
        elif isinstance(each, If) and each.likely is False and any(isinstance(x, Host) for x in walk(each.then)):
            each = each.changed(then=[_GIVING_UP])
        result.append(each.with_blocks(without_rare_calls))
    return result


def fails_alike_again(body: Block, written: set[Buffer]) -> bool:
    """Whether no check, and no choice of path, depends on what an earlier attempt may have written."""
    inside = list(walk(body))
    buffers = {x.detail.buffer for each in body for x in each.accesses}
    spoiled: set[object] = set(written)
    count = -1
    while count < (count := len(spoiled)):
        spoiled |= {each for buffer in buffers if spoiled & {buffer, buffer.home} for each in (buffer, buffer.home)}
        for each in inside:
            if isinstance(each, Swap) and spoiled & each.footprint.writes:
                spoiled |= each.footprint.writes
            elif any(lanes.depends_on(x, spoiled) for x in each.expressions()):
                if not isinstance(each, (Let, Store, Reduce)):
                    return False
                spoiled.add(each.target.detail.buffer if isinstance(each, Store) else each.symbol)
    return True


def speculate(body: Block, succeeded: Expression) -> Block:
    """A kernel's body with no checks. Afterwards, the symbol `succeeded` says whether all of them held."""
    fine = _register(dtypes.bool)
    # What a reduction adds is worked out under the tests, and the reduction itself must stand outside them.
    terms = {each: _register(each.symbol.dtype) for each in body if isinstance(each, Reduce)}
    first = [(fine, TRUE), *[(term, reduction.neutral) for reduction, term in terms.items()]]
    steps = [Store(terms[each], each.value) if isinstance(each, Reduce) else each for each in body]
    return [
        *[each for register, value in first for each in (Allocate(register.detail), Store(register, value))],
        *until_a_failure(steps, fine),
        *[reduction.changed(value=term) for reduction, term in terms.items()],
        Reduce(succeeded, "and", TRUE, fine),
    ]


def speculate_past_failures(body: Block, succeeded: Expression) -> Block:
    """Like `speculate`, for a body with no branches that comes to no harm by going on. It can run in vectors."""
    tests = {each: scalar.symbol(dtypes.bool) for each in body if isinstance(each, Check)}
    steps = [Let(tests[each], each.holds) if isinstance(each, Check) else each for each in body]
    return [*steps, Reduce(succeeded, "and", TRUE, scalar.every(tests.values()))]


def _register(dtype: dtypes.DType) -> Expression:
    return Buffer(dtype).shaped(())[()]


def until_a_failure(block: Block, fine: Expression) -> Block:
    """A block that, where a check would fail, clears the register `fine` and skips the rest."""
    position = next((position for position, each in enumerate(block) if has_checks([each])), None)
    if position is None:
        return block
    checking: Statement = block[position]
    rest = until_a_failure(block[position + 1 :], fine)
    if isinstance(checking, Check):
        return [*block[:position], If(checking.holds, rest, [Store(fine, FALSE)], likely=True)]
    checking = checking.with_blocks(lambda inner: until_a_failure(inner, fine))
    if isinstance(checking, While):
        checking = checking.changed(test=scalar.every([checking.test, fine]))
    return [*block[:position], checking, If(fine, rest, [], likely=True)]
