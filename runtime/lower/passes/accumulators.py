"""Accumulators: the registers that a counted loop only adds terms to, which a kernel can turn into reductions.

Minima, maxima, `and` and `or` count as sums too. Most can be combined in any order. A sum of floats that is not `fast`
cannot: the kernel stores its terms, and a plain loop then adds them in the order that the iterations would have.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

from autograph.runtime import ops
from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Buffer
from autograph.runtime.loops.scalar import INDEX, ZERO, Expression
from autograph.runtime.loops.statements import Allocate, Block, Let, Reduce, Store, While
from autograph.runtime.lower.passes.counted_loops import CountedLoop

STRIP = 1 << 14  # Iterations whose terms are stored at once: enough for threads, and few enough for the cache.


class Parts(NamedTuple):
    """The statements that go before a kernel, at the end of its body, and after it."""

    before: Block
    inside: Block
    after: Block


class Accumulator(NamedTuple):
    """A register into which each iteration combines some terms by one operation."""

    register: Expression
    op: str
    neutral: Expression
    terms: list[Expression]  # Of one iteration, in order.
    is_ordered: bool

    def parts(self, index: Expression, iterations: Expression) -> Parts:
        """For a kernel with that index. If the sum is ordered, it has at most a `STRIP` of iterations."""
        register, dtype = self.register, self.register.dtype
        if not self.is_ordered:
            reduction = Reduce(scalar.symbol(dtype), self.op, self.neutral, scalar.combined(self.op, self.terms))
            return Parts([], [reduction], [Store(register, scalar.binary(self.op, register, reduction.symbol))])
        rows = [Buffer(dtype).shaped([scalar.constant(STRIP)]) for _ in self.terms]
        count = Buffer(INDEX).shaped(())[()]
        add = Store(register, scalar.combined("add", [register, *[row[count] for row in rows]]))
        adding = While(count < iterations, [add, Store(count, count + 1)], max_iterations=STRIP)
        stores: Block = [Store(row[index], term) for row, term in zip(rows, self.terms)]
        return Parts([*map(Allocate, rows)], stores, [Allocate(count.detail), Store(count, ZERO), adding])


def find(counted: CountedLoop) -> tuple[list[Accumulator], set[Expression]] | None:
    """If all of a loop's state but its counter is sums: those, and the names that it gives to their running values."""
    running = {old: old for old in counted.state.values() if old is not counted.counter}
    for each in counted.body:
        if isinstance(each, Let) and not each.value.symbols.isdisjoint(running):
            if each.value.arrays:  # It would be read after later stores.
                return None
            running[each.symbol] = scalar.substitute(each.value, running)
    found = [
        _as_accumulator(register, old, scalar.substitute(counted.following[register], running))
        for register, old in counted.state.items()
        if old is not counted.counter
    ]
    return None if None in found else (list(filter(None, found)), set(running))


def _as_accumulator(register: Expression, old: Expression, new: Expression) -> Accumulator | None:
    dtype, chain = old.dtype, list(scalar.walk([new], lambda x: x is not old and old in x.symbols))
    is_ordered = dtype.is_floating and not all(x.is_fast or x.op == "select" for x in chain)
    # A kernel's minimum does not tell the two zeros apart, and its sum of nothing must leave -0 as it is.
    for op in ["add"] if dtype.is_floating else ["and", "or"] if dtype.is_bool else ["add", "min", "max"]:
        neutral = scalar.constant(-0.0 if dtype.is_floating else ops.neutral(op, dtype), dtype)
        if (terms := _terms(chain, old, op, neutral).get(new)) is not None:
            return Accumulator(register, op, neutral, terms or [neutral], is_ordered)
    return None


def _terms(
    chain: list[Expression], old: Expression, op: str, neutral: Expression
) -> dict[Expression, list[Expression]]:
    """What each link of a chain has combined with `old` by `op`, if that is all that they do with it."""
    terms: dict[Expression, list[Expression]] = {old: []}
    for x in chain:
        using = [operand for operand in x.operands if old in operand.symbols]
        subtracts = op == "add" and x.op == "sub" and using[0] is x.operands[0]
        if x.op == "select" and using == list(x.operands[1:]):
            pairs = itertools.zip_longest(*[terms[side] for side in using], fillvalue=neutral)
            terms[x] = [scalar.select(x.operands[0], *pair) for pair in pairs]
        elif len(using) == 1 and (x.op == op or subtracts):
            other = x.operands[x.operands[0] is using[0]]
            terms[x] = [*terms[using[0]], -other if subtracts else other]
        else:
            return {}
    return terms
