"""The function that runs a whole program: its control flow, its memory, its failures, and its calls of kernels."""

from __future__ import annotations

from collections.abc import Sequence

from runtime import errors
from runtime.cpu import slots
from runtime.cpu.expressions import type_of
from runtime.cpu.kernels import MOST_CHUNKS, Kernel
from runtime.cpu.library import bridge, memory, threads
from runtime.cpu.llvm.builder import Function, Module
from runtime.cpu.llvm.types import I32, I64, POINTER
from runtime.cpu.llvm.values import Local, Value
from runtime.cpu.products import Product
from runtime.cpu.statements import Statements
from runtime.errors import Location
from runtime.loops import scalar
from runtime.loops.memory import Array, Buffer, Role, address, stride
from runtime.loops.scalar import ONE, ZERO, Expression
from runtime.loops.statements import Allocate, Check, For, Host, Let, Program, Statement, Store, Swap, While, walk

Site = Check | Host  # What the program may call Python for.

_WORK_BETWEEN_POLLS = 1 << 20  # About 50 microseconds, in the units of `costs.work`.
_SCALAR_WORK = 4  # Of one instruction outside a kernel.
_LARGEST_PLAIN_COPY = 1 << 18  # Elements. More are worth the threads.
_HEAVIEST_OPTIMISED = 4000  # LLVM's passes are worse than linear in the length of a function.


def ports(program: Program) -> tuple[list[bridge.Port], list[bridge.Port]]:
    def port(array: Array) -> bridge.Port:
        fixed = tuple(size.value for size in array.shape) if array.buffer.role is Role.RESULT else None
        return bridge.Port(array.buffer.dtype.dtype, len(array.shape), fixed)

    return [port(each) for each in _arrays([*program.inputs, *program.variables])], list(
        map(port, _arrays(program.outputs))
    )


def _arrays(places: Sequence[object]) -> list[Array]:
    return [place for place in places if isinstance(place, Array)]


def generate(program: Program) -> tuple[Module, list[Site]]:
    """A module that exports `run`, and the statement behind each number that it may pass to the host."""
    main = Main(program)
    return main.function.module, main.sites


class Main(Statements):
    def __init__(self, program: Program) -> None:
        statements = list(walk(program.body))
        super().__init__(function := Module().function("run", I32, POINTER, POINTER))
        weight = sum(each.weight for each in program.body) - sum(each.weight for each in _kernels(program.body))
        function.thorough = weight < _HEAVIEST_OPTIMISED and any(isinstance(each, While) for each in statements)
        function.module.quick = weight > 4 * _HEAVIEST_OPTIMISED and not any(
            isinstance(each, While) for each in statements
        )
        self.call, words = function.parameters
        self.sites: list[Site] = []
        self.kernels: dict[str, Function] = {}  # By their text, since an unrolled loop repeats them.
        self.loops: list[While] = []
        self.packed_flags: dict[While, Local] = {}
        self.exit, self.failure = function.block(), function.block()
        self.status, self.budget = function.local(I32, 1), function.local(I64, _WORK_BETWEEN_POLLS)
        # One area carries whatever goes to a kernel or to Python. Its first word is the number of a site.
        self.words = function.stack(8 * max(map(_words_needed, statements), default=0) + 16)

        self.layout = slots.lay_out(program)
        self.slot_count = self.layout.slot_count
        room = self.slot_count + sum(isinstance(each, For) and each.dot is not None for each in _kernels(program.body))
        self.table = function.stack(room * memory.Slot.size, 16)
        function.clear(self.table, room * memory.Slot.size)
        # Each slot's pointer is also kept in a local. The table is open to stores, so LLVM would keep loading from it.
        self.data = [function.local(POINTER, 0) for _ in range(room)]
        self.pointers |= {
            buffer: function.stack(size, 64 if size >= 64 else 8) for buffer, size in self.layout.stack.items()
        }

        offsets = iter(bridge.word_offsets(*ports(program)))
        self._receive(program, [words.at(next(offsets), I64) for _ in _arrays([*program.inputs, *program.variables])])
        results = {array: words.at(next(offsets), I64) for array in _arrays(program.outputs)}
        self.pointers |= {
            each.buffer: place.load(POINTER) for each, place in results.items() if each.buffer.role is Role.RESULT
        }
        self.block(program.body)
        self._deliver({array: place for array, place in results.items() if array.buffer.role is Role.OWNED})
        self._leave()

    def _receive(self, program: Program, places: list[Value]) -> None:
        for array, place in zip(_arrays([*program.inputs, *program.variables]), places):
            self.pointers[array.buffer] = place.load(POINTER)
            self._define_sizes(array, place)
        for number, (array, value) in enumerate(program.constants.items()):
            self.function.module.imports[f"constant_{number}"] = value.ctypes.data
            self.pointers[array.buffer] = self.function.address(f"constant_{number}")

    def _define_sizes(self, array: Array, place: Value) -> None:
        for axis, size in enumerate(array.shape, 1):
            if size.op == "symbol":
                self.define(size, place.load(I64, axis))

    def _deliver(self, results: dict[Array, Value]) -> None:
        for array, place in results.items():
            self.function.copy(place, self._slot(array.buffer), memory.Slot.size)
            self.function.clear(self._slot(array.buffer), memory.Slot.size)
            for axis, size in enumerate(array.shape, 2):
                place.store(self.evaluate(size), axis)
        self.status.value = 0
        self.function.jump(self.exit)

    def _leave(self) -> None:
        """Every path ends here, which frees what was not handed to the caller."""
        function = self.function
        function.start(self.failure)
        bridge.host_call(self.call, self.words.load(I64), self.words.at(1, I64))
        function.start(self.exit)
        if self.slot_count:
            with function.loop(0, self.slot_count) as number:
                memory.release(self.table.at(number * memory.Slot.size))
        function.return_(self.status.value)

    # Memory.

    def _slot(self, buffer: Buffer) -> Value:
        return self.table.at(self.layout.slots[buffer.home] * memory.Slot.size)

    def pointer(self, buffer: Buffer) -> Value:
        number = self.layout.slots.get(buffer.home)
        return self.pointers[buffer.home] if number is None else self.data[number].value

    def _reload(self, buffer: Buffer) -> None:
        self.data[self.layout.slots[buffer.home]].value = memory.Slot(self._slot(buffer)).data
        self.forget_memory()

    def _allocate(self, array: Array, keep: Expression, location: Location | None) -> None:
        if array.buffer.home in self.layout.stack:
            return
        slot, size = self._slot(array.buffer), array.size * array.buffer.dtype.size
        with self.function.if_(memory.Slot(slot).capacity < self.evaluate(size), likely=not self.loops), self.scope():
            reserved = memory.reserve(slot, self.evaluate(size), self.evaluate(keep * array.buffer.dtype.size))
            self._fail_unless(reserved, _out_of_memory(size, location))
            self._reload(array.buffer)

    def _swap(self, first: Buffer, second: Buffer) -> None:
        places = self._slot(first), self._slot(second)
        for place, contents in zip(reversed(places), [place.load(I64.with_lanes(2)) for place in places]):
            place.store(contents)
        one, other = (self.data[self.layout.slots[buffer.home]] for buffer in (first, second))
        one.value, other.value = other.value, one.value
        self.forget_memory()

    # Statements.

    def statement(self, statement: Statement) -> None:
        match statement:
            case Allocate(array, keep, location):
                self._allocate(array, keep, location)
            case Swap(first, second):
                self._swap(first, second)
            case Check(holds):
                self._fail_unless(self.evaluate(holds), statement)
            case Host():
                self._call_host(statement)
            case For():
                if not self._copy_or_clear(statement):
                    self._launch(statement)
            case While():
                self.packed_flags[statement] = self.function.local(I64, 0)
                self.loops.append(statement)
                super().statement(statement)
                self.loops.pop()
            case _:
                super().statement(statement)

    def _site(self, statement: Site) -> int:
        self.sites.append(statement)
        return len(self.sites) - 1

    def _fail_unless(self, holds: Value, check: Check) -> None:
        with self.function.if_(~holds, likely=False), self.scope():
            self.words.store(self._site(check))
            for place, value in enumerate(check.values, 1):
                self.words.at(place, I64).store(self.evaluate(value))
            self.function.jump(self.failure)

    def _call_host(self, call: Host) -> None:
        """The words are each argument's data and sizes, then each result's slot and room for its sizes."""
        place, places = self.words, []
        for array in call.arguments:
            for offset, word in enumerate([self.pointer(array.buffer), *map(self.evaluate, array.shape)]):
                place.store(word, offset)
            place = place.at(1 + len(array.shape), I64)
        for array in call.results:
            place.store(self._slot(array.buffer))
            places.append(place)
            place = place.at(1 + len(array.shape), I64)
        self.function.jump_if(bridge.host_call(self.call, self._site(call), self.words), self.exit, likely=False)
        self.forget_memory()
        for array, place in zip(call.results, places):
            self._define_sizes(array, place)
            self._reload(array.buffer)

    def end_trip(self, loop: While) -> None:
        self._spend(scalar.constant(_SCALAR_WORK * loop.weight))

    def _spend(self, work: Expression) -> None:
        """Count work towards the next poll, which lets go of the GIL and looks for Ctrl-C."""
        self.budget.value -= self.evaluate(work)
        with self.function.if_(self.budget.value < 0, likely=False):
            self.budget.value = _WORK_BETWEEN_POLLS
            self.function.jump_if(bridge.poll(self.call), self.exit, likely=False)

    # Kernels.

    def _copy_or_clear(self, loop: For) -> bool:
        """Leave the simplest kernels to memcpy and memset, which need no compiling."""
        match loop.body:
            case [Let(symbol, source), Store(target, value)] if value is symbol and source.op == "load":
                accesses = [target, source]
            case [Store(target, value)] if value.op == "constant" and str(value.value) in ("0", "0.0", "False"):
                accesses = [target]
            case _:
                return False
        if (loop.extent.value or 0) > _LARGEST_PLAIN_COPY or any(stride(x, loop.index) is not ONE for x in accesses):
            return False
        starts = [self.evaluate(scalar.substitute(address(x), {loop.index: ZERO})) for x in accesses]
        pointers = [self.pointer(x.detail.buffer).at(start, type_of(x.dtype)) for x, start in zip(accesses, starts)]
        size = self.evaluate(scalar.maximum(loop.extent, 0) * target.dtype.size)
        if loop.extent.op != "constant" or loop.extent.value > 256:
            self._spend(loop.extent)
        if len(pointers) == 1:
            self.function.clear(pointers[0], size)
        else:
            self.function.copy(
                pointers[0], pointers[1], size, may_overlap=source.detail.buffer.home is target.detail.buffer.home
            )
        self.forget_memory()
        return True

    def _launch(self, loop: For) -> None:
        function, kernel = self.function, Product(loop) if loop.dot else Kernel(loop)
        if isinstance(kernel, Product) and kernel.packs:
            self._pack_once(kernel)
        work = kernel.work()
        size = kernel.chunk_size(work)
        if work.op != "constant" or work.value > (_WORK_BETWEEN_POLLS >> (8 if self.loops else 1)):
            self._spend(work)
        code = self._only_copy(kernel.define(function.module, chunked=size is not None))
        arguments = [*map(self.evaluate, kernel.symbols), *map(self.pointer, kernel.buffers)]
        for place, argument in enumerate(arguments, 1):
            self.words.at(place, I64).store(argument)
        if size is None:
            chunks, status = function.value(1), function.call(code, I32, self.words, 0, 0)
        else:
            self.words.store(self.evaluate(size))
            chunks = self.evaluate(scalar.maximum((kernel.trips + (size - 1)) // size, 1))
            status = threads.parallel(code, self.words, chunks, threads.thread_count(function))
        if kernel.allocates:
            self._fail_unless(status == 0, _out_of_memory(scalar.constant(0), loop.location))
        self.forget_memory()
        self._gather_totals(kernel, None if size is None else chunks)

    def _only_copy(self, kernel: Function) -> Function:
        first = self.kernels.setdefault(str(kernel).partition("\n")[2], kernel)
        if first is not kernel:
            del kernel.module.functions[kernel.name]
        return first

    def _gather_totals(self, kernel: Kernel, chunks: Value | None) -> None:
        totals = kernel.loop.totals
        for place, total in enumerate(totals, kernel.first_total):
            element = type_of(total.symbol.dtype)
            result = self.function.local(element, self.words.at(place, I64).load(element))
            if chunks is not None:
                with self.function.loop(1, chunks) as chunk:
                    part = self.words.at(chunk * len(totals) + place, I64).load(element)
                    result.value = self.combine(total.combine, result.value, part)
            self.define(total.symbol, result.value)

    def _pack_once(self, product: Product) -> None:
        """Pack a right operand on its first use in the outermost loop that does not change it, if there is one."""
        dot = product.dot
        symbols = dot.right.symbols | dot.right.detail.symbols | dot.extent.symbols | product.columns.extent.symbols
        symbols -= {dot.index, product.columns.index}
        for loop in self.loops:
            changed = {buffer.home for buffer in loop.footprint.writes}
            if symbols <= loop.footprint.uses and changed.isdisjoint(each.buffer.home for each in dot.right.arrays):
                break
        else:
            return
        if self.slot_count - self.layout.slot_count >= 63:  # Each has a bit of the flags.
            return
        flags, bit = self.packed_flags[loop], 1 << self.slot_count - self.layout.slot_count
        panels = product.pack_beforehand()
        self.layout.slots[panels.buffer], self.slot_count = self.slot_count, self.slot_count + 1
        with self.function.if_(flags.value & bit == 0, likely=False), self.scope():
            self._allocate(panels, ZERO, product.loop.location)
            product.pack(self, panels)
            flags.value |= bit


def _kernels(block: list[Statement]) -> list[For]:
    inner = (_kernels(body) if not isinstance(each, For) else [] for each in block for body in each.blocks())
    return [each for each in block if isinstance(each, For)] + [kernel for found in inner for kernel in found]


def _words_needed(statement: Statement) -> int:
    match statement:
        case Check(_, values):
            return len(values)
        case Host(_, arguments, results):
            return sum(1 + len(array.shape) for array in (*arguments, *results))
        case For():
            uses, _, reads, writes = statement.footprint
            return 2 + len(uses) + len(reads | writes) + MOST_CHUNKS * len(statement.totals)
    return 0


def _out_of_memory(size: Expression, location: Location | None) -> Check:
    def error(size: int) -> errors.OpError:
        return errors.out_of_memory(size)._blame(location=location)

    return Check(scalar.FALSE, (size,), error)
