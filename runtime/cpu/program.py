"""The function that runs a whole program, `i32 run(call, words)`: its control flow and scalars, between the kernels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from autograph.runtime.cpu import foreign, slots
from autograph.runtime.cpu.expressions import type_of
from autograph.runtime.cpu.frame import Frame, Site
from autograph.runtime.cpu.kernels import MOST_CHUNKS
from autograph.runtime.cpu.launch import Launcher, products_in
from autograph.runtime.cpu.library import bridge, clock, maths, memory
from autograph.runtime.cpu.llvm.builder import Function, Module
from autograph.runtime.cpu.llvm.types import I8, I32, I64, POINTER
from autograph.runtime.cpu.llvm.values import Value
from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Array, Role
from autograph.runtime.loops.scalar import Expression
from autograph.runtime.loops.statements import (
    Allocate,
    Block,
    Call,
    Check,
    Fetch,
    For,
    Host,
    Program,
    Statement,
    Tick,
    While,
    kernels,
    walk,
)

_SCALAR_WORK = 4  # Of one instruction outside a kernel.
_BRIEF = 1 << 25  # Work of a few milliseconds.
_WEIGHT_OF_A_LAUNCH = 10
_HEAVIEST_STRAIGHT, _HEAVIEST_THOROUGH, _HEAVIEST_LOOPING = 2000, 4000, 20000
_MOST_INLINED = 8  # Uses of one maths function in loops.


def generate(program: Program) -> tuple[Module, list[Site]]:
    """A module that exports `run`, and the statement behind each number that it may pass to the host."""
    weight = sum(each.weight for each in program.body) - sum(each.weight for each in kernels(program.body))
    weight += _WEIGHT_OF_A_LAUNCH * len(list(kernels(program.body)))
    has_loops = any(isinstance(each, While) for each in walk(program.body))
    # LLVM is worse than linear in the length of a function, and code that runs once gains little from it.
    plain = weight > (_HEAVIEST_LOOPING if has_loops else _HEAVIEST_STRAIGHT)
    function = Module().function("run", I32, POINTER, POINTER, attributes="optnone noinline" * plain)
    function.thorough = has_loops and weight < _HEAVIEST_THOROUGH
    main = _Main(function, program)
    return function.module, main.sites


def ports(program: Program) -> tuple[list[bridge.Port], list[bridge.Port]]:
    def port(array: Array) -> bridge.Port:
        fixed = tuple(size.value for size in array.shape) if array.buffer.role is Role.RESULT else None
        return bridge.Port(array.buffer.dtype.dtype, len(array.shape), fixed)

    return list(map(port, _arguments(program))), list(map(port, _arrays(program.outputs)))


def _arrays(places: Sequence[object]) -> list[Array]:
    return [place for place in places if isinstance(place, Array)]


def _arguments(program: Program) -> list[Array]:
    return _arrays([*program.inputs, *program.variables])


class _Main(Frame):
    """Emits the body of `run`."""

    def __init__(self, function: Function, program: Program) -> None:
        products = len(products_in(program.body))
        super().__init__(function, slots.lay_out(program), products, max(map(_words, walk(program.body)), default=0))
        self.launcher = Launcher(self)
        self.inlined: Counter[str] = Counter()
        offsets = iter(bridge.word_offsets(*ports(program)))
        arguments, results = (
            {array: function.parameters[1].at(next(offsets), I64) for array in arrays}
            for arrays in (_arguments(program), _arrays(program.outputs))
        )
        for array, place in (arguments | results).items():
            if array.buffer.role is not Role.OWNED:
                self.pointers[array.buffer] = place.load(POINTER)
                self.define_sizes(array, place)
        for number, (array, value) in enumerate(program.constants.items()):
            function.module.imports[f"constant_{number}"] = value.ctypes.data
            self.pointers[array.buffer] = function.address(f"constant_{number}")
        self.block(program.body)
        for array, place in results.items():
            if array.buffer.role is Role.OWNED:
                self._hand_over(array, place)
        self.leave()

    def _hand_over(self, array: Array, place: Value) -> None:
        self.function.copy(place, self.slot(array.buffer), memory.Slot.size)
        self.function.clear(self.slot(array.buffer), memory.Slot.size)
        for axis, size in enumerate(array.shape, 2):
            place.store(self.evaluate(size), axis)

    def statement(self, statement: Statement) -> None:
        match statement:
            case Allocate():
                self.allocate(statement, is_likely=not self.loops)
            case Check(usually=(quick, result, value)) if not self.has_evaluated(result):
                self._check_quickly(statement, quick, result, value)
            case Check(holds):
                self.fail_unless(self.evaluate(holds), statement)
            case Host():
                self.call_host(statement)
            case Call():
                foreign.call(self, statement)
            case Fetch(symbol, source):
                self._fetch(symbol, self.pointer(source.buffer))
            case Tick():
                self._tick(statement)
            case For():
                self.launcher.launch(statement)
            case While():
                self.launcher.enter(statement)
                if not self.loops and _is_brief(statement):  # So that it lets go of the GIL, if it is worth that.
                    self.launcher.spend(scalar.constant(_work([statement])))
                self.loops.append(statement)
                super().statement(statement)
                self.loops.pop()
            case _:
                super().statement(statement)

    def _check_quickly(self, check: Check, quick: Expression, result: Expression, value: Expression) -> None:
        """A load through an index that may count from the end then waits for a branch, and not for arithmetic."""
        known = self.function.local(type_of(result.dtype), self.evaluate(value))
        with self.function.if_(~self.evaluate(quick), likely=False), self.scope():
            self.fail_unless(self.evaluate(check.holds), check)
            known.value = self.evaluate(result)
        self.define(result, known.value)

    def _fetch(self, symbol: Expression, pointer: Value) -> None:
        if symbol.dtype.is_bool:  # An atomic load takes whole bytes.
            self.define(symbol, pointer.atomic_load(I8, "monotonic") != 0)
        else:
            self.define(symbol, pointer.atomic_load(type_of(symbol.dtype), "monotonic"))

    def _tick(self, tick: Tick) -> None:
        self.function.module.imports["timings"] = tick.timings.ctypes.data
        timings, now = self.function.address("timings"), clock.nanoseconds(self.function)
        row = timings.at(2 * tick.row, I64)
        row.store(row.load(I64) + (now - timings.load(I64)))
        row.store(row.load(I64, 1) + 1, 1)
        timings.store(now)

    def maths(self, name: str, operands: list[Value]) -> Value:
        """Only the first few uses in loops are written out. The rest share one copy."""
        module, types = self.function.module, [operand.type for operand in operands]
        self.inlined[name] += bool(self.loops)
        if self.loops and self.inlined[name] <= _MOST_INLINED:
            return maths.call(name, *operands)
        if (shared := f"{name}_{types[0]}") not in module.functions:
            function = module.function(shared, types[0], *types, export=False, attributes="memory(none)")
            function.return_(maths.call(name, *function.parameters))
        return self.function.call(module.functions[shared], types[0], *operands)

    def polls_in(self, loop: While) -> bool:
        return not _is_brief(loop)

    def count_iterations(self, loop: While, iterations: Expression) -> None:
        self.spend(iterations * _work(loop.body))


def _is_brief(loop: While) -> bool:
    """Whether it ends too soon to need a poll, which would cost a short loop a fifth of its speed."""
    return loop.max_iterations is not None and loop.max_iterations * _work(loop.body) < _BRIEF


def _work(block: Block) -> int:
    """About what a block does outside kernels, with as many iterations of each loop as it can be known to take."""
    inside = (sum(map(_work, each.blocks())) * (getattr(each, "max_iterations", None) or 1) for each in block)
    return _SCALAR_WORK * sum(each.own_weight for each in block) + min(sum(inside), _BRIEF)


def _words(statement: Statement) -> int:
    """How many a statement passes to Python or to a kernel."""
    match statement:
        case Check(_, values):
            return len(values)
        case Host(_, arguments, results):
            return sum(1 + len(array.shape) for array in (*arguments, *results))
        case For():
            uses, _, reads, writes = statement.footprint
            lent, for_each_chunk = 2 * len(products_in([statement])), len(statement.reductions) + bool(statement.dot)
            return 3 + len(uses) + len(reads | writes) + lent + MOST_CHUNKS * for_each_chunk
    return 1
