"""Interrupt polling: which loops count their work, and how often, so that Ctrl-C can stop a long one from inside."""

from __future__ import annotations

import math
from typing import NamedTuple

from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Role, stride
from autograph.runtime.loops.scalar import INDEX, ZERO, Expression, is_flag, upper_bound
from autograph.runtime.loops.statements import Block, Dot, For, Let, Statement, Store, While, walk
from autograph.runtime.lower.passes.inductions import inductions, only_stores

WORK_BETWEEN_POLLS = 1 << 22  # In the units of `costs.work`: at most a few milliseconds.
_STRIP = 1 << 12  # Iterations.
_LONG = 1 << 27
_ITERATIONS_OF_A_WHILE = 64  # Of one that an op's rule wrote, which is a search or a bounded number of steps.


def long_loops(kernel: For) -> set[Statement]:
    """The loops that should count. There are none in a kernel that is certain to end soon.

    Nor are there in one that writes to a Variable, which must not be left half updated.
    """
    if any(buffer.home.role is Role.VARIABLE for buffer in kernel.footprint.writes):
        return set()
    sizes = [size.value for access in kernel.accesses for size in access.detail.shape]
    has_users_loops = any(isinstance(each, While) and each.is_users for each in walk(kernel.body))
    longest_axis = math.inf if None in sizes or has_users_loops else max(sizes, default=0)
    found: set[Statement] = set()

    def most_work(statement: Statement) -> float:
        work = statement.own_weight + sum(most_work(each) for block in statement.blocks() for each in block)
        if isinstance(statement, While):
            if not statement.is_users:
                return work * _ITERATIONS_OF_A_WHILE
            if (work := work * (math.inf if statement.max_iterations is None else statement.max_iterations)) > _LONG:
                found.add(statement)
        if isinstance(statement, (For, Dot)):
            unknown = longest_axis if statement.extent.symbols.isdisjoint(kernel.footprint.uses) else math.inf
            work *= unknown if (iterations := upper_bound(statement.extent)) is None else iterations
        if isinstance(statement, For) and work > _LONG and (statement is kernel or not _is_one_row(statement)):
            found.add(statement)
        return work

    most_work(kernel)
    return found


def _is_one_row(loop: For) -> bool:
    """Whether it is one quick pass over memory, whose size bounds its time. The loop around it counts for it."""
    steps = (stride(access, loop.index) for access in loop.accesses)
    is_quick = not loop.serial and not any(isinstance(each, (For, While, Dot)) for each in walk(loop.body))
    # A step that is a flag is 0 for an operand that turns out to be broadcast.
    return is_quick and any(step is not None and step is not ZERO and not is_flag(step) for step in steps)


class Strip(NamedTuple):
    """Some iterations of a While, which count their work all at once."""

    before: Block
    iterations: Expression  # The most that there are.
    loop: While
    after: Block  # It leaves the test as the whole loop would have it.


def strip_of(loop: While) -> Strip | None:
    """For an innermost loop that steps towards a limit. A count in each iteration would cost it much of its speed."""
    store = only_stores(loop).get(loop.test)
    if store is None or any(isinstance(each, (For, While)) for each in walk(loop.body)):
        return None
    test = next((x.value for x in loop.body if isinstance(x, Let) and x.symbol is store.value), store.value)
    for register, name, following in inductions(loop) if test.op in ("lt", "le") else ():
        rises, step, dtype = following is test.operands[0], (following - name).value or 0, name.dtype
        limit, reach = test.operands[rises], step * _STRIP
        is_fixed = following in test.operands and not limit.arrays and limit.symbols <= loop.footprint.uses
        if is_fixed and 0 < (reach if rises else -reach) < dtype.max:
            start, stop = scalar.symbol(dtype), scalar.symbol(dtype)
            nearer, end = (scalar.minimum, dtype.max) if rises else (scalar.maximum, dtype.min)
            before: Block = [Let(start, register), Let(stop, nearer(limit, nearer(start, end - reach) + reach))]
            distance = scalar.cast(stop - start if rises else start - stop, INDEX)
            iterations = scalar.minimum(scalar.maximum(distance >> (abs(step).bit_length() - 1), 1), 2 * _STRIP)
            order = 1 if rises else -1
            sooner = store.changed(value=scalar.rebuild(test, [following, stop][::order]))
            inner = loop.changed(body=[sooner if each is store else each for each in loop.body])
            return Strip(
                before, iterations, inner, [Store(loop.test, scalar.rebuild(test, [register, limit][::order]))]
            )
    return None
