"""Accumulators: the registers that a counted loop only adds terms to, at any depth, which no iteration need wait for.

Minima, maxima, `and` and `or` count as sums too. Each iteration starts its own sum from nothing. Most of those can then
be combined in any order, by a reduction. Minima and maxima of floats are combined in order, since that decides between
the two zeros. A sum of floats that is not `fast` cannot even be regrouped: only its terms are computed ahead.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

from autograph.runtime import dtypes, ops
from autograph.runtime.loops import scalar
from autograph.runtime.loops.lanes import depends_on
from autograph.runtime.loops.scalar import INDEX, Expression
from autograph.runtime.loops.statements import Block, Check, Let, Reduce, Statement, Store, walk
from autograph.runtime.lower.passes.counted_loops import scratch
from autograph.runtime.lower.passes.iteration_space import IterationSpace, Unsuitable

_ROOM = 1 << 61  # For a sum that must not overflow: what it may start from, and what all its terms may come to.


class Separated(NamedTuple):
    """An iteration, with a sum of its own in place of the register's."""

    steps: Block
    after: Block  # What adds a reduction to the register, once all the iterations are over.
    is_stricter: bool  # Whether a check may now fail where the loop would not.


def separate(steps: Block, register: Expression, space: IterationSpace) -> Separated:
    """Rewrite the steps of an iteration, of which one reads the register and one writes it, if it is an accumulator."""
    read = next(each for each in steps if isinstance(each, Let) and each.value is register)
    write = next(each for each in steps if isinstance(each, Store) and each.target is register)
    old, dtype = read.symbol, register.dtype
    try:
        chain = _Chain([each for each in steps if each not in (read, write)], old, write.value, space)
    except Unsuitable:
        return Separated(steps, [], False)
    op, kept = chain.op, chain.comparison
    neutral = scalar.constant(-0.0 if dtype.is_floating and op == "add" else ops.neutral(op, dtype), dtype)

    def from_nothing(x: Expression) -> Expression:
        return scalar.transform(x, lambda part: old in part.symbols, lambda part: _without(old, part, op, neutral))

    if chain.is_ordered_sum:
        if any(old in each.footprint.uses for each in chain.steps):
            return Separated(steps, [], False)
        terms = {scalar.symbol(dtype): term for term in _terms(chain.new, old, neutral)}
        total = scalar.combined("add", [old, *terms])
        return Separated([*chain.steps, *map(Let, terms, terms.values()), read, Store(register, total)], [], False)
    own, part = [each.rewritten(from_nothing) for each in chain.steps], scalar.symbol(dtype)
    if dtype.is_floating and op != "add":
        wins = kept and scalar.binary(kept, *((old, part) if op == "max" else (part, old)))
        best = scalar.select(wins, part, old) if isinstance(wins, Expression) else scalar.binary(op, old, part)
        return Separated([*own, Let(part, from_nothing(chain.new)), read, Store(register, best)], [], False)
    if chain.may_overflow:
        space.conditions.append(_is_within(register, scalar.constant(_ROOM)))
    reduction = Reduce(part, op, neutral, from_nothing(chain.new))
    return Separated([*own, reduction], [Store(register, scalar.binary(op, register, part))], chain.may_overflow)


class _Chain:
    """Follows a register's old value through an iteration. `steps` and `new` have no names for what is made of it."""

    def __init__(self, steps: Block, old: Expression, new: Expression, space: IterationSpace) -> None:
        self._space, self._own, self._reached = space, scratch(steps), _reached_from(old, steps)
        self._names: dict[Expression, Expression] = {}
        self._links: set[Expression] = set()
        self._ways: set[tuple[str, str]] = set()
        self.may_overflow = self.is_ordered_sum = False
        self.steps, self.new = self._block(steps), self._expanded(new)
        self._require_sum(self.new)
        if len(self._ways) != 1:
            raise Unsuitable
        ((self.op, self.comparison),) = self._ways

    def _expanded(self, x: Expression) -> Expression:
        return scalar.substitute(x, self._names)

    def _block(self, block: Block) -> Block:
        result: Block = []
        for each in block:
            if isinstance(each, Let) and each.symbol in self._reached and not each.value.arrays:
                self._names[each.symbol] = self._expanded(each.value)
            else:
                result.append(self._statement(each.with_expressions(self._expanded)).with_blocks(self._block))
        return result

    def _statement(self, statement: Statement) -> Statement:
        match statement:
            case Let(symbol, value) if symbol in self._reached:
                self._names.pop(symbol, None)
                self._require_sum(value)
            case Store(target, value) if target.detail.buffer in self._reached:
                if target.detail.shape or target.detail.buffer not in self._own:
                    raise Unsuitable
                self._require_sum(value)
            case Check(holds) if depends_on(holds, self._reached):
                statement, self.may_overflow = statement.changed(holds=self._without_overflow(holds)), True
                if any(depends_on(x, self._reached) for x in (*statement.values, *statement.usually)):
                    raise Unsuitable
            case _ if not self._reached.isdisjoint(statement.own_footprint.uses | statement.own_footprint.reads):
                raise Unsuitable
        return statement

    def _without_overflow(self, holds: Expression) -> Expression:
        """A stricter test than that of a Python int's sum, which compares the values before and after a term.

        If the sum of each iteration stays small, so does that of all, and then the term's sign tells as much.
        """
        share = scalar.constant(_ROOM) // scalar.maximum(self._space.count, 1)
        for test in scalar.walk([holds], lambda x: depends_on(x, self._reached)):
            for total, before in itertools.permutations(test.operands) if test.op == "lt" else ():
                if total.dtype is INDEX and total.op in ("add", "sub") and before in total.operands:
                    self._require_sum(total)
                    self._require_sum(before)
                    term = total.operands[total.operands[0] is before]
                    sign = term < 0 if (total is test.operands[0]) == (total.op == "add") else term > 0
                    rest = _replaced(holds, test, sign)
                    if not depends_on(rest, self._reached):
                        return rest & _is_within(total, share)
        raise Unsuitable

    def _require_sum(self, root: Expression) -> None:
        """Whichever path is taken, the value must be the old one, combined with terms that know nothing of it."""
        pending = [root]
        while pending:
            if (x := pending.pop()) in self._links:
                continue
            self._links.add(x)
            carriers = [operand for operand in x.operands if depends_on(operand, self._reached)]
            if not x.operands and depends_on(x, self._reached):
                continue
            if x.op == "select" and carriers == list(x.operands[1:]):
                pending += carriers
            elif x.op == "select" and _keeps_unless_beaten(x) and carriers == list(x.operands[::2]):
                test, _, best = x.operands
                self._ways.add(("max" if test.operands[0] is best else "min", test.op))
                pending.append(best)
            elif len(carriers) == 1 and (op := _combining(x, carriers[0])):
                self._ways.add((op, ""))
                self.is_ordered_sum |= op == "add" and x.dtype.is_floating and not x.is_fast
                pending += carriers
            else:
                raise Unsuitable


def _reached_from(old: Expression, steps: Block) -> set[object]:
    """The symbols and the buffers whose values are computed from a symbol's."""
    reached: set[object] = {old}
    assignments, count = [each for each in walk(steps) if isinstance(each, (Let, Store))], 0
    while count < (count := len(reached)):
        for each in assignments:
            if depends_on(each.value, reached):
                reached.add(each.symbol if isinstance(each, Let) else each.target.detail.buffer)
    return reached


def _combining(x: Expression, carrier: Expression) -> str | None:
    if x.op == "sub":
        return "add" if carrier is x.operands[0] else None
    return x.op if x.op in (("and", "or") if x.dtype.is_bool else ("add", "min", "max")) else None


def _keeps_unless_beaten(select: Expression) -> bool:
    """Whether it is `x if x > best else best`, or the like, which is what Python's `max(best, x)` does."""
    test, *sides = select.operands
    return select.dtype.is_floating and test.op in ("lt", "le") and set(test.operands) == set(sides)


def _replaced(root: Expression, part: Expression, by: Expression) -> Expression:
    return scalar.transform(root, lambda x: x.dtype.is_bool, lambda x: by if x is part else x)


def _is_within(x: Expression, bound: Expression) -> Expression:
    return scalar.cast(x + bound, dtypes.uint64) < scalar.cast(bound * 2, dtypes.uint64)


def _without(old: Expression, x: Expression, op: str, neutral: Expression) -> Expression:
    """One link of a chain that starts from nothing. A product that is left bare can be fused with the reduction."""
    if x.op == op and neutral in x.operands:
        return x.operands[x.operands[0] is neutral]
    return neutral if x is old else x


def _terms(new: Expression, old: Expression, neutral: Expression) -> list[Expression]:
    """What a chain of sums and selects adds to `old`, in order."""
    terms: dict[Expression, list[Expression]] = {old: []}
    for x in scalar.walk([new], lambda x: x is not old and old in x.symbols):
        carriers = [operand for operand in x.operands if old in operand.symbols]
        if x.op == "select":
            pairs = itertools.zip_longest(*[terms[side] for side in carriers], fillvalue=neutral)
            terms[x] = [scalar.select(x.operands[0], *pair) for pair in pairs]
        else:
            other = x.operands[x.operands[0] is carriers[0]]
            terms[x] = [*terms[carriers[0]], -other if x.op == "sub" else other]
    return terms[new]
