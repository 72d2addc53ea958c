"""Buffer assignment: each owned buffer lives on the stack, or in a slot shared with those needed at other times.

A slot keeps its memory until the program ends, so a loop allocates only on its first iterations, or when it outgrows
them.
"""

from __future__ import annotations

import heapq
import itertools
from typing import NamedTuple

from autograph.runtime.loops.memory import Array, Buffer, Role
from autograph.runtime.loops.scalar import ZERO
from autograph.runtime.loops.statements import Allocate, Block, For, Host, Program, Statement, Swap, While

_LARGEST_ON_STACK = 1024
_STACK_BUDGET = 64 << 10


class Layout(NamedTuple):
    """Where each owned buffer of a program lives."""

    stack: dict[Buffer, int]  # Bytes.
    slots: dict[Buffer, int]  # Numbers.
    slot_count: int


class _Survey:
    """Numbers the statements outside kernels in order, and notes the span over which each buffer is needed."""

    def __init__(self, program: Program) -> None:
        self.clock = itertools.count()
        self.spans: dict[Buffer, list[int]] = {}
        self.sizes: dict[Buffer, int | None] = {}  # In bytes; None if the buffer changes size or hands.
        self.block(program.body)
        end = next(self.clock)
        for output in program.outputs:
            if isinstance(output, Array) and output.buffer.role is Role.OWNED:
                self.spans.setdefault(output.buffer.home, [0, end])[1] = end
                self.sizes[output.buffer.home] = None

    def block(self, block: Block) -> None:
        for statement in block:
            start = next(self.clock)
            self.note(statement, start)
            for inner in () if isinstance(statement, For) else statement.blocks():
                self.block(inner)
            if isinstance(statement, While):  # What comes into a loop must outlast its last iteration.
                end = next(self.clock)
                for buffer in statement.footprint.reads | statement.footprint.writes:
                    if (span := self.spans.get(buffer.home)) and span[0] < start:
                        span[1] = end

    def note(self, statement: Statement, time: int) -> None:
        footprint = statement.footprint if isinstance(statement, For) else statement.own_footprint
        for array in statement.writes() if isinstance(statement, (Allocate, Host, Swap)) else ():
            size = array.size.value if isinstance(statement, Allocate) and statement.keep is ZERO else None
            size = size and size * array.buffer.dtype.size
            self.sizes[array.buffer.home] = size if self.sizes.get(array.buffer.home, size) == size else None
            self.spans.setdefault(array.buffer.home, [time, time])
        for buffer in footprint.reads | footprint.writes:
            if buffer.home in self.spans:
                self.spans[buffer.home][1] = time


def lay_out(program: Program) -> Layout:
    survey, budget = _Survey(program), _STACK_BUDGET
    stack: dict[Buffer, int] = {}
    slots: dict[Buffer, int] = {}
    busy: list[tuple[int, int]] = []  # A heap of when a slot comes free, and its number.
    free: list[int] = []
    for buffer, (first, last) in survey.spans.items():
        size = survey.sizes[buffer]
        # LLVM keeps a register's few bytes out of memory, so they take nothing from the budget.
        if size is not None and (size <= 8 or size <= min(_LARGEST_ON_STACK, budget)):
            stack[buffer], budget = size, budget - (0 if size <= 8 else size + 64)
            continue
        while busy and busy[0][0] < first:
            free.append(heapq.heappop(busy)[1])
        slots[buffer] = free.pop() if free else len(busy)  # The latest to come free is likeliest to be in cache.
        heapq.heappush(busy, (last, slots[buffer]))
    return Layout(stack, slots, len(busy) + len(free))
