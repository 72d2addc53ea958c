"""LLVM IR for the statements that may stand inside a kernel. This is where loops become vector code."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from autograph.runtime.cpu import polling, widths
from autograph.runtime.cpu.expressions import Expressions, Lanes, type_of
from autograph.runtime.cpu.llvm.types import I32
from autograph.runtime.cpu.llvm.values import Local, Value
from autograph.runtime.loops import costs, lanes, scalar
from autograph.runtime.loops.statements import Allocate, Block, For, If, Let, Reduce, Statement, Store, While, walk

_LIGHT = 32  # The weight of a loop.

Accumulators = dict[scalar.Expression, Local]  # By the symbol of their Reduce.


class Statements(Expressions):
    """Emits blocks of statements, with each loop in vectors if that suits it."""

    def block(self, block: Block, accumulators: Accumulators | None = None) -> None:
        rows = lanes.stored_rows(block) if self.lanes else {}
        for statement in block:
            if (row := rows.get(statement)) and self.has_whole_rows(row[0].target):
                if statement is row[0]:
                    self.store_rows(row[0].target, [self.evaluate(each.value) for each in row])
            elif isinstance(statement, Reduce):
                assert accumulators is not None
                self._accumulate(statement, accumulators[statement.symbol])
            else:
                self.statement(statement)

    def statement(self, statement: Statement) -> None:
        match statement:
            case Let(symbol, value):
                self.define(symbol, self.evaluate(value))
            case Store(target, value):
                self.store(target, self.evaluate(value))
            case If(test, then, otherwise, likely):
                with self.function.if_(self.evaluate(test), likely), self.scope():
                    self.block(then)
                if otherwise:
                    with self.function.else_(), self.scope():
                        self.block(otherwise)
            case While(test) if self.lanes is not None and self._varies(test):
                self._masked_while(statement, self.lanes)
            case While():
                self._while(statement)
            case For():
                results = self.loop(statement, self.function.value(0), self.evaluate(statement.extent))
                for reduction, result in zip(statement.reductions, results):
                    self.define(reduction.symbol, result)
            case _:
                raise TypeError(f"{type(statement).__name__} cannot stand here")

    def _while(self, loop: While) -> None:
        function, polls = self.function, self.polls_in(loop)
        with self.scope(), function.if_(self.evaluate(loop.test)), self.scope(), function.while_() as end:
            if strip := polling.strip_of(loop) if polls else None:
                self.block(strip.before)
                self.count_iterations(loop, strip.iterations)
                self._unrolled(strip.loop)
            self.block(strip.after if strip else loop.body)
            function.jump_if(~self.evaluate(loop.test), end)
            if polls and not strip:  # Only on the way back, which many a search never takes.
                self.count_iterations(loop, scalar.ONE)

    def _unrolled(self, loop: While) -> None:
        """A light body is written out a few times, since the jump back would take as long as it does."""
        with self.scope(), self.function.while_(lambda: self.evaluate(loop.test)) as end:
            for copy in range(costs.SHORT if loop.weight <= _LIGHT else 1):
                with self.scope():
                    if copy:
                        self.function.jump_if(~self.evaluate(loop.test), end, likely=False)
                    self.block(loop.body)

    def _masked_while(self, loop: While, outer: Lanes) -> None:
        def any_going() -> Value:
            test = self.evaluate(loop.test).splat(outer.width)
            going = test if outer.mask is None else outer.mask.select(test, False)
            self.lanes = outer._replace(going=going)
            return going.any()

        with self.scope(), self.function.while_(any_going):
            self.block(loop.body)
            if self.polls_in(loop):
                self.count_iterations(loop, scalar.constant(outer.width))
        self.lanes = outer

    def polls_in(self, loop: While) -> bool:
        """Whether a While counts its work towards the next poll for an interrupt."""
        return False

    def count_iterations(self, loop: While, iterations: scalar.Expression) -> None:
        raise NotImplementedError

    def iterations(self, loop: For, start: Value, stop: Value, step: int = 1) -> AbstractContextManager[Value]:
        """The machine's loop for some iterations of a For."""
        return self.function.loop(start, stop, step)

    def _accumulate(self, reduction: Reduce, accumulator: Local) -> None:
        value = self.evaluate(reduction.value)
        if self.lanes is not None and self.lanes.mask is not None and reduction in self.lanes.reductions:
            value = self.lanes.mask.select(value, self.evaluate(reduction.neutral))
        elif reduction.combine == "add" and reduction.value.is_fusable:
            a, b = map(self.evaluate, reduction.value.operands)
            accumulator.value = a.multiply_add(b, accumulator.value)
            return
        accumulator.value = self.combine(reduction.combine, *self.function.unify(accumulator.value, value))

    def _accumulators(self, loop: For, width: int) -> Accumulators:
        local = self.function.local
        return {each.symbol: local(type_of(each.symbol.dtype, width), each.neutral.value) for each in loop.reductions}

    def loop(self, loop: For, start: Value, stop: Value, whole: bool = True) -> list[Value]:
        """Run some iterations of a loop, or the `whole` of it, and give its reductions over them."""
        if self.lanes is None and (chosen := widths.choose(loop)) is not None:
            return self._vector_loop(loop, start, stop, chosen, whole)
        accumulators = self._accumulators(loop, self.lanes.width if self.lanes else 1)
        if whole and costs.is_short(loop) and not any(each.regions for each in loop.body):
            for index in map(scalar.constant, range(loop.extent.value)):
                with self.scope():
                    unrolled = loop.rewritten(lambda x: scalar.substitute(x, {loop.index: index}))  # noqa: B023
                    self.block(unrolled.body, accumulators)
        else:
            self._scalar_iterations(loop, start, stop, accumulators)
        return [accumulator.value for accumulator in accumulators.values()]

    def _scalar_iterations(self, loop: For, start: Value, stop: Value, accumulators: Accumulators) -> None:
        with self.iterations(loop, start, stop) as index, self.scope():
            self.define(loop.index, index)
            self.block(loop.body, accumulators)

    def _vector_loop(self, loop: For, start: Value, stop: Value, chosen: widths.Widths, whole: bool) -> list[Value]:
        """`start` is a multiple of the widest step, and so is `stop` unless it is the loop's end."""
        function, results = self.function, [self.evaluate(reduction.neutral) for reduction in loop.reductions]

        @contextmanager
        def phase(width: int) -> Iterator[Accumulators]:
            accumulators = self._accumulators(loop, width)
            yield accumulators
            for position, reduction in enumerate(loop.reductions):
                folded = accumulators[reduction.symbol].value.reduce(lambda a, b: self.combine(reduction.combine, a, b))  # noqa: B023
                first = results[position] is self.evaluate(reduction.neutral)
                results[position] = folded if first else self.combine(reduction.combine, results[position], folded)

        def steps(begin: Value, end: Value, width: int, masked: bool = False) -> None:
            is_main = width == chosen.widest and not masked
            iterations = self.iterations(loop, begin, end, width) if is_main else function.loop(begin, end, width)
            with phase(width) as accumulators, iterations as first:
                self._lanes(loop, first, width, (end - first).cast(I32) if masked else width, accumulators)

        extent = loop.extent.value
        covered = stop & -chosen.widest if extent is None or not whole else function.value(extent & -chosen.widest)
        if extent is None or extent >= chosen.widest:
            steps(start, covered, chosen.widest)
        if not chosen.exact:
            if chosen.maskable:
                steps(covered, stop, chosen.register, masked=True)
            else:
                with phase(1) as accumulators:
                    self._scalar_iterations(loop, covered, stop, accumulators)
            return results
        rest, width = chosen.last_step(extent)
        if extent % chosen.widest > rest:
            steps(covered, stop & -chosen.register, chosen.register)
        if rest:
            with phase(width) as accumulators, function.if_(stop == extent):
                self._lanes(loop, function.value(extent - rest), width, rest, accumulators)
        return results

    def _lanes(self, loop: For, first: Value, width: int, count: int | Value, accumulators: Accumulators) -> None:
        """Run `count` iterations in a vector of that width."""
        known = count if isinstance(count, int) else None
        mask = None if known == width else self.function.iota(I32.with_lanes(width)) < count
        with self.scope():
            if width == 1:
                self.define(loop.index, first)
            else:
                arrays = [each.array for each in walk(loop.body) if isinstance(each, Allocate)]
                differing = lanes.varying(loop) if arrays else set()
                private = {
                    array.buffer: self.function.stack(array.size.value * width * array.buffer.dtype.size)
                    for array in arrays
                    if array.buffer in differing
                }
                order = widths.lane_order(loop, width) if mask is None else list(range(width))
                start = scalar.symbol(name="i")
                self.lanes = Lanes(loop.index, start, width, mask, known, private, loop.reductions, order)
                self.define(self.lanes.first, first)
            self.block(loop.body, accumulators)
            self.lanes = None
