"""CUDA C for statements. The threads of a block run them either *together* or each *alone*.

Together, all threads take the same path and hold the same scalars. They share out the iterations of a parallel loop,
each of which one thread runs alone, and barriers keep their uses of memory in order. A block may be several *teams*,
each of which is together on an iteration of its own.
"""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterable, Iterator

from autograph.runtime.cuda.expressions import Expressions, literal, type_name
from autograph.runtime.cuda.patterns import Atomic, Nest, Scan, as_reduction
from autograph.runtime.loops import costs, scalar
from autograph.runtime.loops.memory import Array, Buffer
from autograph.runtime.loops.scalar import INDEX, Expression
from autograph.runtime.loops.statements import Allocate, Block, Dot, For, If, Let, Reduce, Statement, Store, While


class Statements(Expressions):
    """Prints any nest of the statements that may stand inside a kernel."""

    def __init__(self, threads: int) -> None:
        super().__init__()
        self.threads, self.together = threads, threads > 1
        self._teams = 1
        self._is_first = "threadIdx.x == 0"  # Of its team.
        self.in_scope: list[Expression] = []  # The symbols and registers that have been declared.
        self._read: set[Hashable] = set()  # The memory that some thread has used since the last barrier.
        self._written: set[Hashable] = set()

    def scratch(self, array: Array) -> None:
        """Give an array memory that belongs to the block if its threads are together, or else to the thread."""
        raise NotImplementedError

    def memory_key(self, buffer: Buffer) -> Hashable:
        """What is equal for buffers that may be the same memory."""
        return buffer.home

    def define(self, x: Expression, text: str) -> None:
        self.names[x] = self.declare(x.dtype, text, "r" if x.arrays else x.detail)
        self.in_scope.append(x)

    # Barriers.

    def barrier(self) -> None:
        if self.together:
            self.line("__syncthreads();")
            self._read, self._written = set(), set()

    def _keys(self, buffers: Iterable[Buffer]) -> set[Hashable]:
        return {self.memory_key(buffer) for buffer in buffers if buffer not in self.registers}

    def wait_for(self, statement: Statement, whole: bool = True) -> tuple[set[Hashable], set[Hashable]]:
        """Add a barrier if the statement would race with what has been done. Gives what it reads and writes."""
        footprint = statement.footprint if whole else statement.own_footprint
        reads, writes = self._keys(footprint.reads), self._keys(footprint.writes)
        if self._written & (reads | writes) or self._read & writes:
            self.barrier()
        return reads, writes

    def touch(self, statement: Statement, whole: bool = True) -> None:
        """Get ready to run a statement, or if not the `whole` of it, to evaluate its own expressions."""
        if self.together:
            reads, writes = self.wait_for(statement, whole)
            self._read, self._written = self._read | reads, self._written | writes

    @contextlib.contextmanager
    def perhaps(self, heading: str) -> Iterator[None]:
        """Braces that may not be entered, so that their barriers do not count afterwards."""
        read, written, declared = self._read, self._written, len(self.in_scope)
        with self.braces(heading):
            yield
        self._read, self._written = self._read | read, self._written | written
        del self.in_scope[declared:]

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        saved, self.together, self.jumped_over = (self.together, self.jumped_over), False, False
        yield
        self.together, self.jumped_over = saved

    @contextlib.contextmanager
    def one_thread(self) -> Iterator[None]:
        """For what must be done once."""
        if not self.together:
            yield
            return
        with self.braces(f"if ({self._is_first})"), self.alone():
            yield

    # Statements.

    def block(self, block: Block) -> None:
        for statement in block:
            self.statement(statement)

    def statement(self, statement: Statement) -> None:
        if not (statement.regions or isinstance(statement, (Allocate, Dot))):
            self.touch(statement)
        match statement:
            case Let(symbol, value):
                self.define(symbol, self.text(value))
            case Atomic(target, value, "add"):
                self.line(f"atomic_add(&{self.text(target)}, {self.text(value)});")
            case Atomic(target, value, combine):
                operands = f"&{self.text(target)}, {self.text(value)}, {self.combiner(combine, target.dtype)}"
                self.line(f"atomic_combine<u{8 * target.dtype.size}>({operands});")
            case Store(target, value):
                with contextlib.nullcontext() if target.detail.buffer in self.registers else self.one_thread():
                    self.line(f"{self.text(target)} = {self.text(value)};")
            case Reduce(symbol, combine, _, value):
                self.line(f"{self.names[symbol]} = {self.text(scalar.binary(combine, symbol, value))};")
            case Allocate(array) if array.buffer in self.registers:
                self.define(array[()], literal(scalar.constant(0, array.buffer.dtype)))
            case Allocate(array):
                self.scratch(array)
            case Dot():
                self.statement(as_reduction(statement))
            case If():
                self._branch(statement)
            case While():
                self._while(statement)
            case For():
                self._for(statement)
            case _:
                raise TypeError(f"{type(statement).__name__} cannot stand here")

    def _branch(self, branch: If) -> None:
        self.touch(branch, whole=False)
        before = self._read, self._written
        with self.perhaps(f"if ({self.text(branch.test)})"):
            self.block(branch.then)
        if branch.otherwise:
            read, written = self._read, self._written
            self._read, self._written = before
            with self.perhaps("else"):
                self.block(branch.otherwise)
            self._read, self._written = self._read | read, self._written | written

    def _while(self, loop: While) -> None:
        self.wait_for(loop)
        with self.perhaps("for (;;)"):
            self.touch(loop, whole=False)
            self.line(f"if (!{self.text(loop.test)}) break;")
            self.block(loop.body)
            self.wait_for(loop)
            self.end_iteration(loop)
        self.touch(loop, whole=False)

    def end_iteration(self, loop: While) -> None:
        """A chance to do something on each iteration of a While."""

    def _for(self, loop: For) -> None:
        nest = Nest.of(loop)
        few = costs.is_short(loop) and len(nest.levels) == 1 and any(each.regions for each in loop.body)
        if self.together and (scan := Scan.of(loop, self.registers)):
            self._scan(loop, scan)
        elif not self.together or loop.serial or few:
            self.iterations(Nest([loop], loop.body), "0", "1")
        else:
            member = "threadIdx.x" if self._teams == 1 else f"threadIdx.x / {self._teams}"
            self.share_out(nest, member, str(self.threads // self._teams))

    def iterations(self, nest: Nest, first: str, step: str) -> None:
        """Run every `step`th iteration. The partial reductions are left in their symbols."""
        loop = nest.levels[0]
        for reduction in loop.reductions:
            if reduction.symbol not in self.in_scope:
                self.define(reduction.symbol, literal(reduction.neutral))
        self.wait_for(loop)
        self.touch(loop, whole=False)
        count, iteration = self._simple(nest.iterations), self.fresh("i")
        with self.perhaps(f"for (i64 {iteration} = {first}; {iteration} < {count}; {iteration} += {step})"):
            self.number(nest.levels, iteration)
            self.block(nest.body)
            self.wait_for(loop)

    def in_teams(self, nest: Nest, teams: int) -> None:
        """Give each of a block's teams an iteration. A thread's neighbours are in the neighbouring teams."""
        count, first = self._simple(nest.iterations), self.fresh("first")
        start, step = f"(i64)blockIdx.x * {teams}", f"(i64)gridDim.x * {teams}"
        with self.perhaps(f"for (i64 {first} = {start}; {first} < {count}; {first} += {step})"):
            own = self.declare(INDEX, f"{first} + threadIdx.x % {teams}", "i")
            # A spare team has to reach the barriers too. It repeats the last iteration, and stores nothing.
            self._teams, self._is_first = teams, f"threadIdx.x < {teams} && {own} < {count}"
            self.number(nest.levels, self.declare(INDEX, f"lesser<i64>({own}, {count} - 1)", "i"))
            self.block(nest.body)

    def number(self, levels: list[For], iteration: str) -> None:
        """Define the indices that one number for an iteration of all the loops stands for."""
        for level in reversed(levels[1:]):
            extent = self._simple(level.extent)
            self.names[level.index] = self.declare(INDEX, f"{iteration} % {extent}", "i")
            iteration = self.declare(INDEX, f"{iteration} / {extent}", "i")
        self.names.update({level.index: iteration for level in levels[:1]})

    def _simple(self, x: Expression) -> str:
        """C that is worth evaluating again, and gives the same when it is."""
        return self.declare(x.dtype, self.text(x), "n") if x.operands or x.arrays else self.text(x)

    def share_out(self, nest: Nest, first: str, step: str) -> None:
        """Give each thread some of the iterations, and then all of them the block's reductions."""
        loop = nest.levels[0]
        self.touch(loop)
        for reduction in loop.reductions:
            self.define(reduction.symbol, literal(reduction.neutral))
        with self.braces("") if self.jumped_over else contextlib.nullcontext(), self.alone():
            self.iterations(nest, first, step)
        for reduction in loop.reductions:
            name = self.names[reduction.symbol]
            combiner = self.combiner(reduction.combine, reduction.symbol.dtype)
            self.line(f"{name} = block_reduce<{self.threads}, {self._teams}>({name}, {combiner});")

    def _scan(self, loop: For, scan: Scan) -> None:
        """Take as many iterations at a time as there are threads. The first of them carries on from the last lot."""
        self.touch(loop)
        dtype, register, count = scan.register.dtype, self.name(scan.register), self._simple(loop.extent)
        start, neutral = self.fresh("start"), scalar.constant(1 if scan.combine == "mul" else -0.0, dtype)
        with self.perhaps(f"for (i64 {start} = 0; {start} < {count}; {start} += {self.threads})"), self.alone():
            index = self.names[loop.index] = self.declare(INDEX, f"{start} + threadIdx.x", "i")
            term, running = self.declare(dtype, literal(neutral)), self.fresh("total")
            with self.braces(f"if ({index} < {count})"):
                self.line(f"{term} = threadIdx.x == 0 ? {self.text(scan.following)} : {self.text(scan.term)};")
            self.line(f"{type_name(dtype)} {running};")
            before = self.declare(dtype, f"block_scan({term}, {running}, {self.combiner(scan.combine, dtype)})")
            with self.braces(f"if ({index} < {count})"):
                self.line(f"if (threadIdx.x > 0) {register} = {before};")
                self.block(scan.body)
            self.line(f"{register} = {running};")
