"""LLVM IR for the statements that may stand inside a kernel. This is where loops become vector code."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from autograph.runtime.cpu import widths
from autograph.runtime.cpu.expressions import Expressions, Lanes, type_of
from autograph.runtime.cpu.llvm.types import I32
from autograph.runtime.cpu.llvm.values import Local, Value
from autograph.runtime.loops import costs, lanes, scalar
from autograph.runtime.loops.statements import Allocate, Block, For, If, Let, Statement, Store, Total, While, walk

Accumulators = dict[scalar.Expression, Local]  # By the symbol of their Total.


class Statements(Expressions):
    def block(self, block: Block, totals: Accumulators | None = None) -> None:
        for statement in block:
            if isinstance(statement, Total):
                assert totals is not None
                self._accumulate(statement, totals[statement.symbol])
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
            case While(test, body):
                with self.scope(), self.function.while_(lambda: self.evaluate(test)):
                    # A poll between a branch and the test that it decides would keep LLVM from joining the two.
                    branches = any(isinstance(each, If) for each in body)
                    self.block([] if branches else body)
                    self.on_trip(statement)
                    self.block(body if branches else [])
            case For():
                results = self.loop(statement, self.function.value(0), self.evaluate(statement.extent))
                for total, result in zip(statement.totals, results):
                    self.define(total.symbol, result)
            case _:
                raise TypeError(f"{type(statement).__name__} cannot stand here")

    def on_trip(self, loop: While) -> None:
        """A chance to do something on each trip of a While."""

    def trips(self, loop: For, start: Value, stop: Value, step: int = 1) -> AbstractContextManager[Value]:
        """The machine's loop for some trips of a For."""
        return self.function.loop(start, stop, step)

    def _accumulate(self, total: Total, accumulator: Local) -> None:
        value = self.evaluate(total.value)
        if self.lanes is not None and self.lanes.mask is not None and total in self.lanes.totals:
            value = self.lanes.mask.select(value, self.evaluate(total.neutral))
        elif total.combine == "add" and total.value.is_fusable:
            a, b = map(self.evaluate, total.value.operands)
            accumulator.value = a.multiply_add(b, accumulator.value)
            return
        accumulator.value = self.combine(total.combine, *self.function.unify(accumulator.value, value))

    def _accumulators(self, loop: For, width: int) -> Accumulators:
        local = self.function.local
        return {each.symbol: local(type_of(each.symbol.dtype, width), each.neutral.value) for each in loop.totals}

    def loop(self, loop: For, start: Value, stop: Value, whole: bool = True) -> list[Value]:
        """Run some trips of a loop, or the `whole` of it, and give its totals over them."""
        if self.lanes is None and (chosen := widths.choose(loop)) is not None:
            return self._vector_loop(loop, start, stop, chosen, whole)
        totals = self._accumulators(loop, self.lanes.width if self.lanes else 1)
        if whole and costs.is_short(loop) and not any(each.regions for each in loop.body):
            for trip in map(scalar.constant, range(loop.extent.value)):
                with self.scope():
                    self.block(loop.rewritten(lambda x: scalar.substitute(x, {loop.index: trip})).body, totals)  # noqa: B023
        else:
            self._scalar_trips(loop, start, stop, totals)
        return [accumulator.value for accumulator in totals.values()]

    def _scalar_trips(self, loop: For, start: Value, stop: Value, totals: Accumulators) -> None:
        with self.trips(loop, start, stop) as index, self.scope():
            self.define(loop.index, index)
            self.block(loop.body, totals)

    def _vector_loop(self, loop: For, start: Value, stop: Value, chosen: widths.Widths, whole: bool) -> list[Value]:
        """`start` is a multiple of the widest step, and so is `stop` unless it is the loop's end."""
        function, results = self.function, [self.evaluate(total.neutral) for total in loop.totals]

        @contextmanager
        def phase(width: int) -> Iterator[Accumulators]:
            totals = self._accumulators(loop, width)
            yield totals
            for position, total in enumerate(loop.totals):
                folded = totals[total.symbol].value.reduce(lambda a, b: self.combine(total.combine, a, b))  # noqa: B023
                first = results[position] is self.evaluate(total.neutral)
                results[position] = folded if first else self.combine(total.combine, results[position], folded)

        def steps(begin: Value, end: Value, width: int, masked: bool = False) -> None:
            is_main = width == chosen.widest and not masked
            trips = self.trips(loop, begin, end, width) if is_main else function.loop(begin, end, width)
            with phase(width) as totals, trips as first:
                self._lanes(loop, first, width, (end - first).cast(I32) if masked else width, totals)

        extent = loop.extent.value
        covered = stop & -chosen.widest if extent is None or not whole else function.value(extent & -chosen.widest)
        if extent is None or extent >= chosen.widest:
            steps(start, covered, chosen.widest)
        if not chosen.exact:
            if chosen.maskable:
                steps(covered, stop, chosen.register, masked=True)
            else:
                with phase(1) as totals:
                    self._scalar_trips(loop, covered, stop, totals)
            return results
        rest, width = chosen.last_step(extent)
        if extent % chosen.widest > rest:
            steps(covered, stop & -chosen.register, chosen.register)
        if rest:
            with phase(width) as totals, function.if_(stop == extent):
                self._lanes(loop, function.value(extent - rest), width, rest, totals)
        return results

    def _lanes(self, loop: For, first: Value, width: int, count: int | Value, totals: Accumulators) -> None:
        """Run `count` trips in a vector of that width."""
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
                self.lanes = Lanes(loop.index, scalar.symbol(name="i"), width, mask, known, private, loop.totals)
                self.define(self.lanes.first, first)
            self.block(loop.body, totals)
            self.lanes = None
