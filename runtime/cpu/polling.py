"""Interrupt polling: which loops of a kernel count their work, so that Ctrl-C can stop a long one from inside."""

from __future__ import annotations

import math

from autograph.runtime.loops.memory import Role, stride
from autograph.runtime.loops.scalar import ZERO, is_flag, upper_bound
from autograph.runtime.loops.statements import Dot, For, Statement, While, walk

WORK_BETWEEN_POLLS = 1 << 22  # In the units of `costs.work`: at most a few milliseconds.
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
