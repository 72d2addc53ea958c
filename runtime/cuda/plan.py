"""Divide a loop program between the host and the GPU.

The host keeps the scalars that it can compute, which are sizes and counters in the main, and with them it drives the
large loops and launches the large kernels. Whatever else lies between those is gathered into kernels of one block. A
branch on a scalar that only the GPU has is not waited for: both sides' kernels are launched, and test it themselves.
In the same way, iterations of a loop whose test only the GPU has are launched ahead, which `replay` does.
"""

from __future__ import annotations

import contextlib
import functools
import pathlib
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from autograph.runtime import dtypes
from autograph.runtime.cuda import patterns, products, replay, steps
from autograph.runtime.cuda.kernels import Grid, Kernel
from autograph.runtime.cuda.layout import Layout
from autograph.runtime.cuda.procedures import Procedure
from autograph.runtime.cuda.scalars import formless_parts, names_in, suits_host
from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Array, Buffer, Role, address
from autograph.runtime.loops.scalar import Expression
from autograph.runtime.loops.statements import (
    Allocate,
    Block,
    Check,
    For,
    Host,
    If,
    Let,
    Program,
    Reduce,
    Statement,
    Store,
    Swap,
    While,
    walk,
)  # fmt: skip
from autograph.runtime.lower.lazy_tensor import is_tiny

small_work = 1 << 18
"""Scalar operations. One block gets through this many in about the time that another launch would take."""

_SMALL_ARRAY = 1 << 16  # Elements.
_HEAVIEST = 3000  # A longer kernel is slow to compile, and its arguments might not fit.


class Plan(NamedTuple):
    """A program for a GPU."""

    program: Program
    layout: Layout
    source: str
    names: list[str]  # Of the kernels in the source.
    steps: list[steps.Step]
    elements: dict[Expression, tuple[int, int]]  # Symbols that stand for an input's element: which input, and where.


def plan_of(program: Program) -> Plan:
    """Plan a loop program. This needs no GPU, and no CUDA software."""
    elements = _name_elements(program)
    planner = _Planner(program)
    planned = planner.block(program.body)
    planner.learn_sizes([size for output in program.outputs if isinstance(output, Array) for size in output.shape])
    planned += planner.steps
    prelude = pathlib.Path(__file__).with_name("prelude.cuh").read_text()
    names = [steps.kernel_name(number) for number in range(len(planner.kernels))]
    source = "\n".join([prelude, *(f"{kernel.source(name)}\n" for kernel, name in zip(planner.kernels, names))])
    return Plan(program, planner.layout, source, names, planned, elements)


def _name_elements(program: Program) -> dict[Expression, tuple[int, int]]:
    """Make a symbol of each element of a tiny input, so that the host has it and no kernel needs a copy."""
    tiny = {x.buffer: place for place, x in enumerate(program.inputs) if isinstance(x, Array) and is_tiny(x.shape)}
    tiny = {
        buffer: place for buffer, place in tiny.items() if buffer.role is Role.INPUT and not buffer.dtype.is_complex
    }
    symbols: dict[tuple[int, int], Expression] = {}

    def named(x: Expression) -> Expression:
        if x.op != "load" or x.detail.buffer not in tiny or (position := address(x).value) is None:
            return x
        if not 0 <= position < x.detail.size.value:  # It stands after a check that always fails.
            return x
        return symbols.setdefault((tiny[x.detail.buffer], position), scalar.symbol(x.dtype))

    if tiny:
        program.body = [each.rewritten(lambda x: scalar.transform(x, _has_loads, named)) for each in program.body]
    return {symbol: place for place, symbol in symbols.items()}


def _has_loads(x: Expression) -> bool:
    return bool(x.arrays)


def _between_kernels(block: Block) -> Iterator[Statement]:
    for each in block:
        yield each
        for inner in () if isinstance(each, For) else each.blocks():
            yield from _between_kernels(inner)


def _uses(block: Block) -> Counter[Expression]:
    return Counter(symbol for each in walk(block) for symbol in each.own_footprint.uses)


class _Planner:
    """Walks a program, and makes each statement a step of the host's or part of a kernel."""

    def __init__(self, program: Program) -> None:
        self.layout = Layout(program)
        self.kernels: list[Kernel] = []
        self.steps: list[steps.Step] = []
        self.gathered: Block = []  # For the next kernel of one block.
        self.guard: Expression | None = None  # What decides, on the GPU, whether these statements run.
        # The scalars that the host would have to wait for. It is only a forecast: the run waits whenever it must.
        self.away: set[Expression] = set()
        self.sums = functools.cache(Buffer)  # For each dtype, where cuBLAS leaves what an epilogue is to read.
        self.uses = _uses(program.body)
        self.uses.update(symbol for output in program.outputs if isinstance(output, Array) for symbol in output.symbols)

    def block(self, block: Block) -> list[steps.Step]:
        """The steps of a block that the host decides to run."""
        outer, self.steps = self.steps, []
        for statement in block:
            self.statement(statement)
        self.flush()
        planned, self.steps = self.steps, outer
        return planned

    # What can run where.

    def on_host(self, expressions: Iterable[Expression], away: set[Expression] | None = None) -> bool:
        away = self.away if away is None else away
        return all(suits_host(x, self.layout.registers) and away.isdisjoint(names_in(x)) for x in expressions)

    def scalar_defined(self, statement: Statement) -> Expression | None:
        if isinstance(statement, Store) and statement.target.detail.buffer in self.layout.registers:
            return statement.target
        return statement.symbol if isinstance(statement, Let) else None

    def scalars_defined(self, block: Block) -> set[Expression]:
        inside = list(_between_kernels(block))
        stored = (self.scalar_defined(each) for each in inside)
        return {x for x in stored if x is not None}.union(*[each.defines() for each in inside])

    def is_small(self, statement: Statement, in_loop: bool = False) -> bool:
        """Whether one block should run it. Only in a loop may it swap memory, since the host has to be told."""
        for each in _between_kernels([statement]):
            if isinstance(each, For) and (patterns.work_in_one_block([each]) or 2 * small_work) > small_work:
                return False
            if (isinstance(each, Host) and not each.raises) or (isinstance(each, (While, Swap)) and not in_loop):
                return False
        sizes = [each.array.size.value for each in walk([statement]) if isinstance(each, Allocate)]
        return statement.weight <= _HEAVIEST and all(size is not None and size <= _SMALL_ARRAY for size in sizes)

    def can_guard(self, branch: If | While) -> bool:
        """Whether the host can go through its blocks without knowing whether they run."""
        outside = branch.footprint.uses - self.away
        for each in _between_kernels([statement for block in branch.blocks() for statement in block]):
            if isinstance(each, While) or (isinstance(each, Host) and not each.raises):
                return False
            if isinstance(each, For) and products.may_be_large(each) and not self.is_small(each):
                return False  # cuBLAS takes no guard, and gains more than a wait costs.
        needs = [x for each in walk([branch]) if isinstance(each, Allocate) for x in (each.array.size, each.keep)]
        # A size has been checked. Any other integer might ask for more memory than there is.
        return all(x.symbols <= outside and all(map(scalar.is_size, x.symbols)) and not x.arrays for x in needs)

    def away_in(self, loop: While) -> set[Expression]:
        """The scalars that only the GPU comes to have, if the host never waits for it."""
        away, count = set(self.away), -1
        while len(away) > count:
            count = len(away)
            for each in _between_kernels(loop.body):
                if isinstance(each, For):
                    away.update(each.defines())
                elif (x := self.scalar_defined(each)) is not None and not self.on_host([each.value], away):  # type: ignore[attr-defined]
                    away.add(x)
                elif isinstance(each, While) or (isinstance(each, If) and not self.on_host([each.test], away)):
                    away |= self.scalars_defined([each])
        return away

    def for_host(self, x: Expression) -> Expression:
        """The same value in a form that the host can evaluate, once what is gathered has run."""
        if suits_host(x, self.layout.registers):
            return x
        self.gather(Let(named := scalar.symbol(x.dtype), x))
        return named

    def fetched(self, *expressions: Expression) -> list[Expression]:
        """The same values, for the host to evaluate next. It may have to wait for them."""
        result = [self.for_host(x) for x in expressions]
        if not self.on_host(result):
            self.flush()
            self.away.clear()
        return result

    def learn_sizes(self, sizes: list[Expression]) -> None:
        """Let the host evaluate sizes as they stand in shapes, which may be by way of floats."""
        parts = formless_parts(sizes)
        known = self.fetched(*parts, *[size for size in sizes if suits_host(size, self.layout.registers)])
        self.steps += map(steps.assign, parts, known)

    # Statements.

    def statement(self, statement: Statement) -> None:
        target = self.scalar_defined(statement)
        match statement:
            case Let(_, value) | Store(_, value) if target is not None and self.on_host([value]):
                self._assign(statement, target, value)
            case Check(holds, values) if self.guard is None and self.on_host([holds, *values]):
                self.flush()
                self.steps.append(steps.check(statement))
            case Allocate(array, keep) if array.buffer not in self.layout.registers:
                size, kept = self.fetched(array.size, keep)
                # What is there may be for a kernel that is yet to be launched, or for the other side of a branch.
                keeps_all = self.guard is not None or self._is_gathered(array.buffer)
                slot = self.layout.slot(array.buffer)
                self.steps.append(steps.allocate(slot, statement, size, None if keeps_all else kept))
            case Allocate():
                pass
            case Swap(first, second) if self.guard is None:
                self._swap_addresses(first, second)
            case Swap(first, second):
                self._swap_contents(first, second)
            case Host() if self.guard is None:
                self.learn_sizes([size for array in statement.arguments for size in array.shape])
                self.flush()
                self.steps.append(steps.call_host(statement, self.layout))
                self.away -= set(statement.defines())
            case If():
                self._branch(statement)
            case While():
                self._loop(statement)
            case For() if not self.is_small(statement):
                self._kernel(statement)
            case _:
                self.gather(statement)

    def _assign(self, statement: Statement, target: Expression, value: Expression) -> None:
        if target.arrays and (self.guard is not None or self._is_gathered(target.detail.buffer, written=True)):
            self.gather(statement)
            return
        if target.arrays and self._is_gathered(target.detail.buffer):
            self.flush()
        self.steps.append(steps.assign(target, value))
        self.away.discard(target)

    def _is_gathered(self, buffer: Buffer, written: bool = False) -> bool:
        used = (
            each.footprint.writes if written else each.footprint.reads | each.footprint.writes for each in self.gathered
        )
        return any(self.layout.key(other) == self.layout.key(buffer) for buffers in used for other in buffers)

    def _swap_addresses(self, first: Buffer, second: Buffer) -> tuple[int, int]:
        if self._is_gathered(first) or self._is_gathered(second):
            self.flush()
        slots = self.layout.slot(first), self.layout.slot(second)
        self.steps.append(steps.swap(*slots))
        return slots

    def _swap_contents(self, first: Buffer, second: Buffer) -> None:
        self.flush()
        slots = self.layout.slot(first), self.layout.slot(second)
        # The host cannot know whether to swap the addresses, so a kernel swaps the contents.
        dtype = first.dtype.real_dtype
        count, index, old = scalar.symbol(name="size"), scalar.symbol(name="i"), scalar.symbol(dtype)
        one, other = (buffer.shaped([count], dtype)[index] for buffer in (first, second))
        self.steps.append(steps.equalise(slots, count, dtype.size))
        self._kernel(For(index, count, [Let(old, one), Store(one, other), Store(other, old)]))

    def _branch(self, branch: If) -> None:
        known = self.guard is None and self.on_host([branch.test])
        if not known and self.is_small(branch):
            self.gather(branch)
        elif not known and (self.guard is not None or self.can_guard(branch)):
            self._guard_both_sides(branch)
        else:
            (test,) = self.fetched(branch.test)
            self.flush()
            before = set(self.away)
            then = self.block(branch.then)
            after, self.away = self.away, before
            self.steps.append(steps.branch(test, then, self.block(branch.otherwise)))
            self.away |= after

    def _guard_both_sides(self, branch: If) -> None:
        outer, (test, *guards) = self.guard, [scalar.symbol(dtypes.bool) for _ in range(3)]
        self.gather(Let(test, branch.test))
        with self._guarded(None):  # The new guards must be false, and not unwritten, if the outer one is.
            for guard, taken in zip(guards, (test, ~test)):
                self.gather(Let(guard, taken if outer is None else outer & taken))
        for guard, block in zip(guards, branch.blocks()):
            with self._guarded(guard):
                for statement in block:
                    self.statement(statement)

    @contextlib.contextmanager
    def _guarded(self, guard: Expression | None) -> Iterator[None]:
        outer = self.guard
        if guard is not outer:
            self.flush()
        self.guard = guard
        yield
        if guard is not outer:
            self.flush()
        self.guard = outer

    def _loop(self, loop: While) -> None:
        self.flush()
        if self.is_small(loop, in_loop=True):
            self._procedure([loop])
            self.away.clear()
            return
        away = self.away_in(loop)
        if self._suits_replay(loop, away):
            self._replay(loop)
            return
        self.away = away if self.on_host([loop.test], away) else set()
        at_start, test, before = set(self.away), loop.test, []
        if not suits_host(test, self.layout.registers):
            test = scalar.symbol(dtypes.bool)
            before = self.block([Let(test, loop.test)])
        self.away = set(at_start)
        self.steps.append(steps.loop(before, test, self.block(loop.body)))
        self.away = at_start

    def _suits_replay(self, loop: While, away: set[Expression]) -> bool:
        """Whether the host would wait on each iteration, and has no large branch to choose in it."""
        branches = [each for each in _between_kernels(loop.body) if isinstance(each, If)]
        if any(self.on_host([each.test], away) and not self.is_small(each) for each in branches):
            return False
        return not self.on_host([loop.test], away) and self.can_guard(loop)

    def _replay(self, loop: While) -> None:
        going, done = (Buffer(dtype).shaped(())[()] for dtype in (dtypes.bool, scalar.INDEX))
        self.layout.registers.update([going.detail.buffer, done.detail.buffer])
        self.steps += self.block([Store(done, scalar.ZERO), Store(going, loop.test)])
        body = [*loop.body, Store(done, done + 1), Store(going, loop.test)]
        self.away |= self.scalars_defined(body)
        outer, self.steps, first, swaps = self.steps, [], len(self.kernels), []
        with self._guarded(going):
            for each in body:
                if isinstance(each, Swap):  # The host swaps the addresses, and later undoes the swaps that were spare.
                    swaps.append(self._swap_addresses(each.first, each.second))
                else:
                    self.statement(each)
        self.steps = [*outer, replay.Loop(going, done, self.steps, self.kernels[first:], swaps)]
        self.away.clear()

    # Kernels.

    def gather(self, statement: Statement) -> None:
        self.gathered.append(statement)
        self.away |= self.scalars_defined([statement])
        if sum(each.weight for each in self.gathered) > _HEAVIEST or len(self.gathered) > 200:
            self.flush()

    def flush(self) -> None:
        """Launch what has been gathered."""
        if self.gathered:
            block, self.gathered = self.gathered, []
            self._procedure(block)

    def _procedure(self, block: Block) -> None:
        inside = _uses(block)
        kernel = Procedure(self.layout, block, self.guard, lambda x: x not in self.uses or self.uses[x] > inside[x])
        self.kernels.append(kernel)
        self.steps.append(steps.procedure(len(self.kernels) - 1, kernel))

    def _kernel(self, loop: For) -> None:
        self.learn_sizes([each.array.size for each in walk([loop]) if isinstance(each, Allocate)])
        if loop.serial or not all(self._can_follow(each, loop) for each in self.gathered):
            self.flush()
        if loop.serial:
            self.gather(loop)
            self.flush()
            return
        if products.is_product(loop):
            self._product(loop)
            return
        kernel, blocks = Grid(self.layout, loop, self.guard), scalar.symbol(name="size")
        self.steps.append(self._launch(kernel, loop, blocks))
        if loop.reductions:
            index = scalar.symbol(name="i")
            shares = [partial.shaped([blocks])[index] for partial in kernel.partials]
            combined: Block = [
                Reduce(x.symbol, x.combine, x.neutral, share) for x, share in zip(loop.reductions, shares)
            ]
            self.gather(For(index, blocks, combined))

    def _can_follow(self, statement: Statement, loop: For) -> bool:
        """Whether it only names a scalar that a kernel has no use for, and so needs no launch ahead of that."""
        is_scalar = isinstance(statement, Let) and statement.footprint.reads <= self.layout.registers
        return is_scalar and statement.footprint.defines.isdisjoint(loop.footprint.uses)

    def _product(self, loop: For) -> None:
        assert loop.dot is not None
        step = self._launch(products.Product(self.layout, loop, self.guard), loop)
        if products.may_be_large(loop):
            self.learn_sizes([level.extent for level in loop.nest] + [loop.dot.extent])
            places = [self.for_host(x) for x in products.geometry(loop)]
            self.flush()
            rest = products.epilogue(loop, sums := self.sums(loop.dot.symbol.dtype))
            finish = self._launch(Grid(self.layout, rest, None), rest)
            step = products.Cublas(self.layout, loop, places, sums, finish, step)
        self.steps.append(step)

    def _launch(self, kernel: Grid | products.Product, loop: For, blocks: Expression | None = None) -> steps.Step:
        """The step that launches a kernel, and gives the name `blocks` to how many it has."""
        self.kernels.append(kernel)
        count = kernel.count if self.on_host([kernel.count]) else None
        return steps.grid(len(self.kernels) - 1, kernel, count, scalar.symbol() if blocks is None else blocks, loop)
