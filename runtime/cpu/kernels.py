"""A kernel as a function of its own, which runs one chunk of its iterations: `i32 kernel(context, chunk, thread)`.

The context holds a word for the number of chunks, one for each symbol and buffer that the kernel uses, one for the
call, and then the reductions of each chunk. A result other than 0 means that the kernel could not get its scratch
memory, or was interrupted.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from autograph.runtime.cpu import polling, widths
from autograph.runtime.cpu.allocator import Allocator
from autograph.runtime.cpu.expressions import type_of
from autograph.runtime.cpu.library import bridge
from autograph.runtime.cpu.llvm.builder import Function, Module
from autograph.runtime.cpu.llvm.types import I32, I64, POINTER, U64
from autograph.runtime.cpu.llvm.values import Value
from autograph.runtime.errors import Location
from autograph.runtime.loops import costs, scalar
from autograph.runtime.loops.costs import GRAIN
from autograph.runtime.loops.memory import Array, Buffer
from autograph.runtime.loops.scalar import ONE, Expression
from autograph.runtime.loops.statements import Allocate, For, If, Statement, Swap, While, walk

MOST_CHUNKS = 64
_LARGEST_ON_STACK = 16 << 10
_STACK_BUDGET = 64 << 10  # For all the arrays of a kernel. Some threads have small stacks.


class Kernel:
    """A kernel's layout, which its function and its caller agree on. Subclasses may cut the work up in other ways."""

    def __init__(self, loop: For, parts: Sequence[Kernel] = ()) -> None:
        self.loop = loop
        self.parts = {part.loop: part for part in parts}  # Loops inside it that have their own way of running.
        footprint = loop.footprint
        allocated = dict.fromkeys(each.array for each in walk([loop]) if isinstance(each, Allocate))
        self.changing = _changing_buffers(loop)  # They have slots. The other scratch arrays get their memory at once.
        self.scratch = [array for array in allocated if array.buffer.home not in self.changing]
        shared = {x.home for x in footprint.reads | footprint.writes} - {array.buffer.home for array in allocated}
        self.scratch += [array for part in parts for array in part.scratch]
        self.symbols = sorted(footprint.uses, key=lambda symbol: symbol.serial)
        shared.update(buffer for part in parts for buffer in part.borrowed)
        self.buffers = sorted(shared, key=lambda buffer: buffer.serial)
        self.borrowed: list[Buffer] = []  # Those of `buffers` that the caller fills, and the loop knows nothing of.
        self.iterations = loop.extent
        self.long_loops = polling.long_loops(loop)
        self.allocates = False  # Known once it is defined.

    @property
    def first_reduction(self) -> int:
        """Its place in the context, in words."""
        return 2 + len(self.symbols) + len(self.buffers)

    def work(self) -> Expression:
        in_vectors = self.parts or any(isinstance(each, For) and widths.choose(each) for each in walk([self.loop]))
        work = costs.work([self.loop]) if self.loop.work is None else self.loop.work
        return work * (1 if in_vectors else costs.SCALAR_SLOWDOWN)

    @functools.cached_property
    def step(self) -> int:
        """Chunks begin at multiples of this."""
        chosen = widths.choose(self.loop)
        return chosen.widest if chosen else 1

    def chunks(self, work: Expression) -> Expression:
        """How many to cut the iterations into. It follows from shapes alone, and so do sums' roundings.

        It is a power of two if it can be. Kernels of unlike weights then give a thread the same part of the data.
        """
        wanted, most = ONE, ONE if self.loop.serial else (self.iterations + (self.step - 1)) // self.step
        for power in range(1, MOST_CHUNKS.bit_length()):
            wanted = scalar.select(work >= GRAIN << power, scalar.constant(1 << power), wanted)
        return ONE if ONE in (wanted, most) else scalar.maximum(scalar.minimum(wanted, most), 1)

    def define(self, module: Module, chunked: bool) -> Function:
        function = module.function(f"kernel_{len(module.functions)}", I32, POINTER, I64, I64, export=False)
        function.thorough = any(
            isinstance(each, (While, If, Allocate)) and not _is_row(each) for each in walk([self.loop])
        )
        context, chunk, _ = function.parameters
        body = Body(function, self, context.at(self.first_reduction - 1, POINTER))
        for place, symbol in enumerate(self.symbols, 1):
            body.define(symbol, context.at(place, I64).load(type_of(symbol.dtype)))
        for place, buffer in enumerate(self.buffers, 1 + len(self.symbols)):
            body.pointers[buffer] = context.load(POINTER, place)
        for array in self.scratch:
            body.add_scratch(array)
        start, stop = function.value(0), body.evaluate(self.iterations)
        if chunked:
            start, stop = self._chunk(chunk, context.load(I64), stop)
        results = self.run(body, start, stop, not chunked)
        for place, result in enumerate(results):
            context.at(chunk * len(results) + (self.first_reduction + place), I64).store(result)
        body.finish()
        self.allocates = bool(body.slot_count)
        return function

    def _chunk(self, number: Value, chunks: Value, iterations: Value) -> tuple[Value, Value]:
        """Where it starts and stops. The divisions would take as long as all of a short kernel."""
        function = number.function
        start, stop = function.local(I64, 0), function.local(I64, iterations)
        with function.if_(chunks > 1):
            steps = (iterations + (self.step - 1)) // self.step
            share, rest = steps // chunks, steps % chunks
            first, last = ((each * share + each * rest // chunks) * self.step for each in (number, number + 1))
            start.value, stop.value = first, last.minimum(iterations)
        return start.value, stop.value

    def run(self, body: Body, start: Value, stop: Value, whole: bool) -> list[Value]:
        return body.loop(self.loop, start, stop, whole)


def _changing_buffers(kernel: For) -> list[Buffer]:
    """The scratch buffers whose memory may be replaced while a chunk runs."""
    arrays: dict[Buffer, Array] = {}
    changing: list[Buffer] = []
    for each in walk([kernel]):
        if isinstance(each, Swap):
            changing += [each.first.home, each.second.home]
        elif isinstance(each, Allocate):
            array, is_users = each.array, kernel.work is not None  # A size of the user's is checked on the way.
            is_known = array.size.op == "constant" or (not is_users and array.symbols <= kernel.footprint.uses)
            if not is_known or arrays.setdefault(array.buffer.home, array) is not array:
                changing.append(array.buffer.home)
    return list(dict.fromkeys(changing))


def _is_row(statement: Statement) -> bool:
    return isinstance(statement, Allocate) and bool(statement.array.shape)


class Body(Allocator):
    """The inside of a kernel's function."""

    def __init__(self, function: Function, kernel: Kernel, place_of_call: Value) -> None:
        slots = {buffer: number for number, buffer in enumerate(kernel.changing)}
        large = [array for array in kernel.scratch if (array.size.value or math.inf) * array.buffer.dtype.size > 8]
        super().__init__(function, slots, len(slots), len(large))
        self.parts, self.long_loops, self.place_of_call = kernel.parts, kernel.long_loops, place_of_call
        self._changing, self._stack_left = slots, _STACK_BUDGET
        self._budget = function.local(U64, polling.WORK_BETWEEN_POLLS)

    @contextmanager
    def iterations(self, loop: For, start: Value, stop: Value, step: int = 1) -> Iterator[Value]:
        """A long loop counts its work: after each strip of iterations if that is known, or else after each one."""
        function = self.function
        if loop not in self.long_loops:
            with function.loop(start, stop, step) as index:
                yield index
            return
        work = costs.work(loop.body) + 1  # An iteration takes time even if the loops in it are empty.
        if work.op == "constant":
            each = min(max(work.value, 1), polling.WORK_BETWEEN_POLLS)
            strip = max(polling.WORK_BETWEEN_POLLS // (each * step), 1) * step
            with function.loop(start, stop, strip) as first:
                last = (first + strip).minimum(stop)
                with function.loop(first, last, step) as index:
                    yield index
                self.spend((last - first) * each)
            return
        fixed = None if loop.index in work.symbols else self.evaluate(work)
        with function.loop(start, stop, step) as index:
            yield index
            with self.scope():
                self.define(loop.index, index)
                self.spend((self.evaluate(work) if fixed is None else fixed).extract(0))

    def polls_in(self, loop: While) -> bool:
        return loop in self.long_loops

    def count_iterations(self, loop: While, iterations: Expression) -> None:
        self.spend(self.evaluate(iterations * loop.weight))

    def spend(self, work: Value) -> None:
        """Count work towards the next poll for an interrupt. A count that has overflowed is a large one."""
        function = self.function
        self._budget.value -= work.cast(U64)
        with function.if_(self._budget.value > polling.WORK_BETWEEN_POLLS, likely=False):
            self._budget.value = polling.WORK_BETWEEN_POLLS
            with function.if_(bridge.must_stop(self.place_of_call.load(POINTER), function.parameters[2]), likely=False):
                self.finish(status=1)

    def add_scratch(self, array: Array) -> None:
        """Give an array memory for as long as the chunk runs."""
        function, size = self.function, array.size * array.buffer.dtype.size
        if size.op == "constant" and (size.value <= 8 or size.value <= min(_LARGEST_ON_STACK, self._stack_left)):
            self._stack_left -= size.value
            self.pointers[array.buffer] = function.stack(size.value, 64 if array.shape else 8)
            return
        self.add_slot(array.buffer)
        self.allocate(Allocate(array), is_likely=True)

    def require_memory(self, granted: Value, size: Expression, location: Location | None) -> None:
        with self.function.if_(~granted, likely=False):
            self.finish(status=1)

    def statement(self, statement: Statement) -> None:
        if isinstance(statement, For) and (part := self.parts.get(statement)):
            part.run(self, self.function.value(0), self.evaluate(part.iterations), whole=True)
        elif not isinstance(statement, Allocate) or statement.array.buffer.home in self._changing:
            super().statement(statement)

    def finish(self, status: int = 0) -> None:
        self.release_all()
        self.function.return_(status)
