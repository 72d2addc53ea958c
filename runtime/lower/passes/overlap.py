"""Run heavy kernels that are serial, such as sorts and scatters, beside each other when they are independent.

They become the iterations of one parallel loop, each under an `If`, so back ends need nothing new.
"""

from __future__ import annotations

from autograph.runtime.loops import costs, scalar
from autograph.runtime.loops.statements import Block, For, If, Program
from autograph.runtime.lower.passes.motion import contested, gather

_TASK = scalar.symbol(name="i")


def run(program: Program) -> Block:
    return _between_kernels(program.body)


def _between_kernels(block: Block) -> Block:
    return gather([each if isinstance(each, For) else each.with_blocks(_between_kernels) for each in block], _together)


def _tasks(loop: For) -> list[For]:
    if loop.index is _TASK:
        return [task for each in loop.body for task in each.blocks()[0] if isinstance(task, For)]
    # The code for threads is not worth compiling on the chance that an unknown size is large.
    return [loop] if loop.serial and not loop.reductions and (costs.work([loop]).value or 0) >= costs.GRAIN else []


def _together(first: For, second: For) -> For | None:
    if not (_tasks(second) and _tasks(first)) or contested(first, second):
        return None
    tasks = _tasks(first) + _tasks(second)
    body: Block = [If(scalar.equal(_TASK, number), [task], []) for number, task in enumerate(tasks)]
    return For(_TASK, scalar.constant(len(tasks)), body, location=first.location)
