"""Kernels that hold a `Dot`: blocks of the result go to the tiled routines, and then through the epilogue."""

from __future__ import annotations

import math

from autograph.runtime.cpu.expressions import Expressions, type_of
from autograph.runtime.cpu.kernels import Body, Kernel
from autograph.runtime.cpu.library import matmul
from autograph.runtime.cpu.llvm import target
from autograph.runtime.cpu.llvm.types import I64
from autograph.runtime.cpu.llvm.values import Local, Operand, Value
from autograph.runtime.loops import costs, scalar
from autograph.runtime.loops.memory import Array, Buffer, address, stride
from autograph.runtime.loops.scalar import ONE, ZERO, Expression
from autograph.runtime.loops.statements import Dot, For, Let, Store


def _ceiling(size: Expression, step: int) -> Expression:
    return (size + (step - 1)) // step


class Product(Kernel):
    """The kernel of a matrix product. Its iterations are blocks of the result.

    They go down one strip of columns before the next if it has to be packed, so that it is packed once. Otherwise they
    go along the rows, which leaves each thread the rows that it has in other kernels.
    """

    step = 1

    def __init__(self, loop: For) -> None:
        super().__init__(loop)
        *self.batch, self.rows, self.columns = loop.nest
        assert loop.dot is not None
        self.dot: Dot = loop.dot
        self.dtype = self.dot.symbol.dtype
        sizes = (scalar.upper_bound(each.extent) for each in (self.rows, self.columns, self.dot))
        self.plan = matmul.plan(self.dtype.dtype, *sizes)
        self.width = matmul.panel_width(self.dtype.dtype)
        self.bands = _ceiling(self.rows.extent, self.plan.rows)
        self.strips = _ceiling(self.columns.extent, self.plan.columns)
        self.iterations = scalar.product([self.bands, self.strips, *[each.extent for each in self.batch]])
        self.packs = self.plan.pack or stride(self.dot.right, self.columns.index) is not ONE
        self.packs_strips = self.packs  # As it comes to them, unless the caller has packed the whole operand.
        self.by_strips = self.packs
        self.kept: tuple[Buffer, Buffer] | None = None
        self.panels = self._panels(scalar.constant(self.plan.columns))
        self.target, self.adds = self._plain_target()
        self.block = Buffer(self.dtype).shaped(map(scalar.constant, (self.plan.rows, self.plan.columns)))
        self.scratch += [self.panels] * self.packs + [self.block] * (self.target is None)

    @property
    def gains_from_packing(self) -> bool:
        """Whether it would, if that were free. Loads from rows that are not whole vectors straddle cache lines."""
        step, lanes = stride(self.dot.right, self.dot.index), target.current().lanes(type_of(self.dtype))
        return self.packs or (step is not None and step.op == "constant" and step.value % lanes != 0)

    def pack_beforehand(self) -> None:
        """Have the kernel read all of the right operand from `panels`, which the caller fills with `pack`."""
        self.scratch = [array for array in self.scratch if array is not self.panels]
        self.panels, self.packs, self.packs_strips = self._panels(self.columns.extent), True, False
        self.borrowed.append(self.panels.buffer)
        self.buffers.append(self.panels.buffer)

    def pack_for_each_thread(self, strips: Buffer, contents: Buffer) -> None:
        """Keep a thread's strip from one chunk to the next, in the caller's memory, so that chunks can be small.

        `contents` has a word for each thread, which starts at 0, and says what is packed.
        """
        self.scratch.remove(self.panels)
        self.kept = strips, contents
        self.buffers += self.kept

    def _last_packed(self, body: Body) -> Local:
        if self.kept is None:
            return body.function.local(I64, 0)
        strips, contents = map(body.pointer, self.kept)
        thread = body.function.parameters[2]
        body.pointers[self.panels.buffer] = strips.at(thread * body.evaluate(self.panels.size), type_of(self.dtype))
        return Local(contents.at(thread, I64), I64)

    def _panels(self, columns: Expression) -> Array:
        return Buffer(self.dtype).shaped([_ceiling(columns, self.width), self.dot.extent, scalar.constant(self.width)])

    def pack(self, code: Expressions, left: Expression = ZERO, count: Expression | None = None) -> None:
        right, column = self.dot.right, self.columns.index
        source = _pointer(code, right, {self.dot.index: ZERO, column: left})
        steps = _stride(code, right, self.dot.index), _stride(code, right, column)
        sizes = _operand(code, self.dot.extent), _operand(code, self.columns.extent if count is None else count)
        matmul.pack(self.dtype.dtype, source, *steps, *sizes, code.pointer(self.panels.buffer))

    def work(self) -> Expression:
        return costs.work([self.loop])

    def run(self, body: Body, start: Value, stop: Value, whole: bool) -> list[Value]:
        function, plan = body.function, self.plan
        last_packed = self._last_packed(body)
        with function.loop(start, stop) as iteration, body.scope():
            body.define(number := scalar.symbol(name="i"), iteration)
            inner, outer = (self.bands, self.strips) if self.by_strips else (self.strips, self.bands)
            line = number // scalar.maximum(inner, 1)
            item = line // scalar.maximum(outer, 1)
            band, strip = (number - line * inner, line - item * outer)[:: 1 if self.by_strips else -1]
            top, left = band * plan.rows, strip * plan.columns
            for each in reversed(self.batch):
                body.define(each.index, body.evaluate(item % each.extent))
                item = item // each.extent
            height = _extent(self.rows.extent, top, plan.rows)
            length = _extent(self.columns.extent, left, plan.columns)
            if self.packs_strips:
                shared = all(each.index not in self.dot.right.symbols for each in self.batch)
                identity = body.evaluate((left if shared else line) + 1)
                with function.if_(identity != last_packed.value), body.scope():
                    self.pack(body, left, length)
                    last_packed.value = identity
            self._multiply(body, top, left, height, length)
            if self.target is None:
                body.statement(self._epilogue(top, left, height, length))
            if self.loop in body.long_loops:
                body.spend(body.evaluate((self.dot.extent + 1) * (plan.rows * plan.columns)))
        return []

    def _plain_target(self) -> tuple[Expression | None, bool]:
        """Where the product goes, if all that the kernel does is to store it in rows; and whether it is added there."""
        values: dict[Expression, Expression] = {}
        *lets, store = [each for each in self.columns.body if each is not self.dot]
        for each in lets:
            if not isinstance(each, Let):
                return None, False
            values[each.symbol] = scalar.substitute(each.value, values)
        assert isinstance(store, Store)
        place, value, product = store.target, scalar.substitute(store.value, values), self.dot.symbol
        if stride(place, self.columns.index) is not ONE or stride(place, self.rows.index) is None:
            return None, False
        # Each pass of the routine adds its part to the target, which reorders the sum unless there is only one.
        may_add = value.is_fast or (self.dot.extent.value or math.inf) <= matmul.ONE_PASS
        terms = [x for x in value.operands if x is not product] if value.op == "add" and may_add else []
        adds = len(terms) == 1 and terms[0].op == "load" and _location(terms[0]) == _location(place)
        return place if value is product or adds else None, adds

    def _multiply(self, body: Body, top: Expression, left: Expression, height: Expression, length: Expression) -> None:
        dot, row, column = self.dot, self.rows.index, self.columns.index
        corner = {row: top, column: left, dot.index: ZERO}
        a = _pointer(body, dot.left, corner), _stride(body, dot.left, row), _stride(body, dot.left, dot.index)
        sizes = _operand(body, height), _operand(body, length), _operand(body, dot.extent)
        whole = self.rows.extent.value, self.columns.extent.value
        b, c = self._right_operand(body, corner), self._result(body, corner)
        matmul.multiply(self.dtype.dtype, *a, *b, *c, *sizes, self.adds, shape=whole)
        body.forget_memory()

    def _right_operand(self, body: Body, corner: dict[Expression, Expression]) -> tuple[Value, Operand, Operand]:
        """Where a block's strip begins, and its strides between rows and between panels."""
        dot = self.dot
        if not self.packs:
            return _pointer(body, dot.right, corner), _stride(body, dot.right, dot.index), self.width
        first = body.evaluate(ZERO if self.packs_strips else corner[self.columns.index] * dot.extent)
        start = body.pointer(self.panels.buffer).at(first, type_of(self.dtype))
        return start, self.width, _operand(body, dot.extent * self.width)

    def _result(self, body: Body, corner: dict[Expression, Expression]) -> tuple[Value, Operand]:
        if self.target is None:
            return body.pointer(self.block.buffer), self.plan.columns
        return _pointer(body, self.target, corner), _stride(body, self.target, self.rows.index)

    def _epilogue(self, top: Expression, left: Expression, height: Expression, length: Expression) -> For:
        row, column = self.rows.index, self.columns.index
        shifted = self.columns.rewritten(lambda x: scalar.substitute(x, {row: row + top, column: column + left}))
        body = [Let(each.symbol, self.block[row, column]) if isinstance(each, Dot) else each for each in shifted.body]
        return For(row, height, [For(column, length, body)], serial=True)


def _location(access: Expression) -> tuple[Buffer, Expression]:
    return access.detail.buffer.home, address(access)


def _extent(size: Expression, start: Expression, step: int) -> Expression:
    """The size of a block, as a constant if all blocks have it."""
    if size.op == "constant" and (size.value <= step or size.value % step == 0):
        return scalar.constant(min(size.value, step))
    return scalar.minimum(size - start, step)


def _operand(code: Expressions, x: Expression | None) -> Operand:
    """A Python int where possible: the routines then leave out the tiles that cannot be needed."""
    assert x is not None
    return code.evaluate(x) if x.value is None else x.value


def _stride(code: Expressions, access: Expression, index: Expression) -> Operand:
    return _operand(code, stride(access, index))


def _pointer(code: Expressions, access: Expression, at: dict[Expression, Expression]) -> Value:
    position = code.evaluate(scalar.substitute(address(access), at))
    return code.pointer(access.detail.buffer).at(position, type_of(access.dtype))
