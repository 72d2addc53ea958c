"""Kernels of one block, which run a part of the program itself: its scalars, checks, branches and whole loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from autograph.runtime.cuda.expressions import type_name
from autograph.runtime.cuda.kernels import Kernel, threads_for, wide_loops
from autograph.runtime.cuda.layout import ERROR, RESUME, Failure, Layout
from autograph.runtime.cuda.patterns import work_in_one_block
from autograph.runtime.loops.scalar import Expression
from autograph.runtime.loops.statements import Allocate, Block, Check, For, Host, Statement, Swap, While, kernels, walk

budget = 1 << 22
"""About how many instructions a thread runs before its loop pauses for Ctrl-C: some tens of milliseconds."""


class Procedure(Kernel):
    """A kernel of one block. `needed` says which of the symbols that it defines are used afterwards."""

    def __init__(
        self, layout: Layout, block: Block, guard: Expression | None, needed: Callable[[Expression], bool]
    ) -> None:
        wide = wide_loops(block, layout.registers)
        super().__init__(layout, threads_for(wide) if wide else 1, guard)
        self.allocations: list[Allocate] = []  # For the host to make beforehand.
        self.swapped: dict[int, int] = {}  # For each slot whose memory may change hands, the word for its address.
        self._in_kernel = False
        self._loops: list[While] = []
        self._labels: list[str] = []
        self._leaving: dict[int, str] = {}  # What to put in words of the frame at the end.
        self.is_loop = self.jumped_over = isinstance(block[0], While)
        with self.perhaps(f"if ({self.guard})" if self.guard else ""):
            for statement in block:
                self.statement(statement)
                for symbol in filter(needed, statement.defines()):
                    self._give(symbol)
                    self.line(f"if (threadIdx.x == 0) frame[{layout.word(symbol)}] = to_word({self.names[symbol]});")
        self._finish(block)

    def _give(self, x: Expression) -> None:
        self.outputs.append(x)
        if x.op == "symbol":
            self.layout.results.add(x)

    def _finish(self, block: Block) -> None:
        changed = {buffer for each in block for buffer in each.footprint.writes} & self.registers
        local = {each.array.buffer for each in walk(block) if isinstance(each, Allocate)}
        for buffer in sorted(changed - local, key=lambda buffer: buffer.serial):
            self._give(register := buffer.shaped(())[()])
            self._leaving[self.layout.word(register)] = self.name(register)
        if self.is_loop:
            self._leaving[RESUME] = "stop"
            self.header += [f"i64 budget = {self.parameter.add(str(budget))};", "int stop = 0;"]
            point = self.parameter.add("run.resume_point")
            self.header += [f"if ({point} == {number}) goto {label};" for number, label in enumerate(self._labels, 2)]
            self.line("leave:;")
        if self._leaving:
            self.barrier()  # Another thread may not have read the old words yet.
            self._put(self._leaving)

    def _put(self, words: dict[int, str]) -> None:
        with self.one_thread():
            for word, text in words.items():
                self.line(f"frame[{word}] = to_word({text});")

    def statement(self, statement: Statement) -> None:
        match statement:
            case _ if self._in_kernel:
                super().statement(statement)
            case For():
                self._in_kernel = True
                super().statement(statement)
                self._in_kernel = False
            case Allocate(array):
                self.allocations.append(statement)
                if array.buffer in self.registers:
                    super().statement(statement)
            case Swap(first, second):
                self.barrier()
                self.line(f"exchange({self.pointer(first)}, {self.pointer(second)});")
                for buffer in (first, second):
                    slot = self.layout.slot(buffer)
                    self.swapped[slot] = self.layout.word(("address", slot))
                    self._leaving[self.swapped[slot]] = self.pointer(buffer)
            case Check(holds, values):
                self.touch(statement)
                with self.perhaps(f"if (!{self.text(holds)})"):
                    self._fail(statement, [self.text(value) for value in values])
            case Host(_, arguments):
                places = [[self.pointer(each.buffer), *map(self.text, each.shape)] for each in arguments]
                self._fail(statement, [text for place in places for text in place])
            case While():
                self._loops.append(statement)
                super().statement(statement)
                self._loops.pop()
            case _:
                super().statement(statement)

    def _fail(self, statement: Check | Host, numbers: Sequence[str]) -> None:
        words = [self.layout.word(("reported", place)) for place in range(len(numbers))]
        self.layout.failures.append(Failure(statement, words))
        self.can_fail = True
        self.barrier()  # A thread that had yet to start would see the error, and leave its share undone.
        self._put({**dict(zip(words, numbers)), ERROR: str(len(self.layout.failures))})
        self.line("return;")

    def end_iteration(self, loop: While) -> None:
        """Pause once the budget is spent. The outermost loop goes on from its start, and any other from a label."""
        if self._in_kernel:
            return
        inner = list(kernels(loop.body))
        serial = sum(each.weight for each in loop.body) - sum(each.weight for each in inner)
        with self.perhaps(f"if ((budget -= {1 + serial + (work_in_one_block([*inner]) or 0) // self.threads}) < 0)"):
            nested = len(self._loops) > 1
            saved = {self.layout.word(("saved", place)): x for place, x in enumerate(self.in_scope)} if nested else {}
            if nested:
                self._labels.append(self.fresh("resume"))
                self.barrier()
                self._put({word: self.names[x] for word, x in saved.items()})
            self.line(f"stop = {len(self._labels) + 1 if nested else 1};")
            self.line("goto leave;")
            if nested:
                self.line(f"{self._labels[-1]}:;")
            for word, x in saved.items():
                self.line(f"{self.names[x]} = from_word<{type_name(x.dtype)}>(frame[{word}]);")
