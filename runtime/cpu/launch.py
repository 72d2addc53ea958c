"""Calling kernels from the program's main function, on one thread or on the pool."""

from __future__ import annotations

from autograph.runtime.cpu.expressions import type_of
from autograph.runtime.cpu.frame import WORK_BETWEEN_POLLS, Frame
from autograph.runtime.cpu.kernels import Kernel
from autograph.runtime.cpu.library import bridge, threads
from autograph.runtime.cpu.llvm.builder import Function
from autograph.runtime.cpu.llvm.types import BOOL, I32, I64
from autograph.runtime.cpu.llvm.values import Local, Value
from autograph.runtime.cpu.products import Product
from autograph.runtime.dtypes import DType
from autograph.runtime.loops import scalar
from autograph.runtime.loops.costs import GRAIN
from autograph.runtime.loops.memory import Buffer, address, stride
from autograph.runtime.loops.scalar import ONE, ZERO, Expression
from autograph.runtime.loops.statements import Allocate, Block, For, Let, Store, While, kernels

_LARGEST_PLAIN_COPY = 1 << 18  # Elements. More are worth the threads.


class Launcher:
    """Defines the function of each kernel, and emits the call of it."""

    def __init__(self, frame: Frame) -> None:
        self.frame, self.function = frame, frame.function
        self._defined: dict[str, Function] = {}  # By their text, since an unrolled loop repeats them.
        self._packed: dict[For, Local] = {}  # Whether a product has packed its operand since its loop began.
        self._strips: dict[DType, Buffer] = {}  # What products' threads pack their strips in.

    def enter(self, loop: While) -> None:
        """Before a loop, find the products whose right operand it does not change, and no loop around it has found."""
        for product in products_in(loop.body):
            if product not in self._packed and _keeps_right_operand(loop, product):
                self._packed[product] = self.function.local(BOOL, False)

    def launch(self, loop: For) -> None:
        frame, function = self.frame, self.function
        if accesses := _plain_copy(loop):
            self._copy_or_clear(loop, *accesses)
            return
        products = list(map(Product, products_in([loop])))
        for product in products:
            is_repeated = product.loop in self._packed or not loop.dot
            if is_repeated and product.gains_from_packing and _keeps_right_operand(loop, product.loop):
                self._pack_once(product, self._packed.get(product.loop) or function.local(BOOL, False))
        kernel = products[0] if loop.dot else Kernel(loop, products)
        work = kernel.work()
        count = kernel.chunks(work)
        if count is not ONE:
            frame.define(allowed := scalar.symbol(), threads.thread_count(function))
            if isinstance(kernel, Product) and kernel.packs_strips:
                self._lend_strips(kernel, scalar.minimum(allowed, count))
        self.spend(work)
        code = self._only_copy(kernel.define(function.module, chunked=count is not ONE))
        arguments = [*map(frame.evaluate, kernel.symbols), *map(frame.pointer, kernel.buffers)]
        for place, argument in enumerate(arguments + [frame.call] * bool(kernel.long_loops), 1):
            frame.words.at(place, I64).store(argument)
        if count is ONE:
            chunks, status = None, function.call(code, I32, frame.words, 0, 0)
        else:
            chunks, status = self._share(kernel, code, work, count, allowed)
        if kernel.long_loops:
            frame.leave_if(bridge.has_stopped(frame.call))
        if kernel.allocates:
            frame.require_memory(
                status == 0, sum((x.size * x.buffer.dtype.size for x in kernel.scratch), ONE), loop.location
            )
        frame.forget_memory()
        self._gather_reductions(kernel, chunks)

    def _share(
        self, kernel: Kernel, code: Function, work: Expression, count: Expression, allowed: Expression
    ) -> tuple[Value, Value]:
        """Run a kernel's chunks, and give their number and the status. A short slice's kernel is just called."""
        frame, function = self.frame, self.function
        chunks, status = function.local(I64, 1), function.local(I32)
        with function.if_(frame.evaluate(work < 2 * GRAIN)):
            frame.words.store(1)
            status.value = function.call(code, I32, frame.words, 0, 0)
        with function.else_(), frame.scope():
            chunks.value = frame.evaluate(count)
            frame.words.store(chunks.value)
            idle = (bridge.must_stop_routine(function), frame.call) if kernel.long_loops else None
            status.value = threads.parallel(code, frame.words, chunks.value, frame.evaluate(allowed), idle)
        return chunks.value, status.value

    def spend(self, work: Expression) -> None:
        """Count work that is about to be done, unless it is little. A loop's own count covers its small kernels."""
        if work.op != "constant" or work.value > WORK_BETWEEN_POLLS >> (8 if self.frame.loops else 2):
            self.frame.spend(work)

    def _copy_or_clear(self, loop: For, *accesses: Expression) -> None:
        """Leave the simplest kernels to memcpy and memset, which need no compiling."""
        frame, dtype = self.frame, accesses[0].dtype
        starts = [frame.evaluate(scalar.substitute(address(x), {loop.index: ZERO})) for x in accesses]
        pointers = [frame.pointer(x.detail.buffer).at(start, type_of(dtype)) for x, start in zip(accesses, starts)]
        size = frame.evaluate(scalar.maximum(loop.extent, 0) * dtype.size)
        self.spend(loop.extent)
        if len(pointers) == 1:
            self.function.clear(pointers[0], size)
        else:
            same = len({x.detail.buffer.home for x in accesses}) == 1
            self.function.copy(pointers[0], pointers[1], size, may_overlap=same)
        frame.forget_memory()

    def _only_copy(self, kernel: Function) -> Function:
        first = self._defined.setdefault(str(kernel).partition("\n")[2], kernel)
        if first is not kernel:
            del kernel.module.functions[kernel.name]
        return first

    def _gather_reductions(self, kernel: Kernel, chunks: Value | None) -> None:
        frame, reductions = self.frame, kernel.loop.reductions
        for place, reduction in enumerate(reductions, kernel.first_reduction):
            element = type_of(reduction.symbol.dtype)
            result = self.function.local(element, frame.words.at(place, I64).load(element))
            if chunks is not None:
                with self.function.loop(1, chunks) as chunk:
                    part = frame.words.at(chunk * len(reductions) + place, I64).load(element)
                    result.value = frame.combine(reduction.combine, result.value, part)
            frame.define(reduction.symbol, result.value)

    def _lend_strips(self, product: Product, users: Expression) -> None:
        frame, dtype, contents = self.frame, product.dtype, Buffer(scalar.INDEX)
        if dtype not in self._strips:
            self._strips[dtype] = Buffer(dtype)
            frame.add_slot(self._strips[dtype])
        frame.allocate(
            Allocate(self._strips[dtype].shaped([users, product.panels.size]), location=product.loop.location)
        )
        product.pack_for_each_thread(self._strips[dtype], contents)
        frame.pointers[contents] = frame.words.at(product.first_reduction, I64)  # A product has no reductions.
        self.function.clear(frame.pointers[contents], frame.evaluate(users * 8))

    def _pack_once(self, product: Product, packed: Local) -> None:
        """On the first use, and not before the loop: only by then have the operand's indices been checked."""
        product.pack_beforehand()
        self.frame.add_slot(product.panels.buffer)
        with self.function.if_(~packed.value, likely=False), self.frame.scope():
            self.frame.allocate(Allocate(product.panels, location=product.loop.location))
            product.pack(self.frame)
            packed.value = True


def products_in(block: Block) -> list[For]:
    return [product for each in kernels(block) for product in ([each] if each.dot else products_in(each.body))]


def _plain_copy(loop: For) -> list[Expression]:
    """The target and the source of a kernel that only copies, or the target of one that only clears."""
    match loop.body:
        case [Let(symbol, source), Store(target, value)] if value is symbol and source.op == "load":
            accesses = [target, source]
        case [Store(target, value)] if str(value.value) in ("0", "0.0", "False"):  # Not -0.0.
            accesses = [target]
        case _:
            return []
    small = (loop.extent.value or 0) <= _LARGEST_PLAIN_COPY
    return accesses if small and not loop.serial and all(stride(x, loop.index) is ONE for x in accesses) else []


def _keeps_right_operand(loop: While | For, product: For) -> bool:
    dot, columns = product.dot, product.nest[-1]
    assert dot is not None
    symbols = dot.right.symbols | dot.right.detail.symbols | dot.extent.symbols | columns.extent.symbols
    changed = {buffer.home for buffer in loop.footprint.writes}
    fixed = symbols - {dot.index, columns.index} <= loop.footprint.uses
    return fixed and changed.isdisjoint(array.buffer.home for array in dot.right.arrays)
