"""Value-range analysis: remove the checks, wrap-arounds and clamps whose outcomes can be proved.

    for i in range(n):                                  guard n <= size
        check 0 <= (i < 0 ? i + size : i) < size   ->   for i in range(n):
        total += x[i < 0 ? i + size : i]                    total += x[i]

Facts come from loops' tests, branches, earlier checks, and guards. Sizes that turn out to be equal become one
expression, so that later passes can fuse their loops.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from autograph.runtime.loops import scalar
from autograph.runtime.loops.facts import Facts, sides_of
from autograph.runtime.loops.guards import Guards, guard
from autograph.runtime.loops.memory import Array
from autograph.runtime.loops.polynomials import Polynomial, expanded
from autograph.runtime.loops.scalar import FALSE, INDEX, ONE, TRUE, Expression
from autograph.runtime.loops.statements import (
    Allocate,
    Block,
    Check,
    Dot,
    Example,
    For,
    Host,
    If,
    Let,
    Program,
    Statement,
    While,
    walk,
)
from autograph.runtime.lower.passes.invariants import Invariants
from autograph.runtime.lower.passes.ssa import SSA

_LONGEST_ROW = 2**56  # No address space is larger.


def run(program: Program) -> Block:
    ssa = SSA(program)
    examples = [dict(_parameters(program, ssa, example)) for example in program.examples]
    analysis = _Analysis(ssa, Facts(guards := Guards(examples)))
    for array in program.inputs:
        if isinstance(array, Array):
            analysis.note_sizes(array)
    body = _Simplifier(analysis).block(program.body)
    loads = {unknown: array[()] for array, unknown in ssa.arguments.items()}
    return [*[guard(scalar.substitute(test, loads)) for test in guards.tests], *body]


def _parameters(program: Program, ssa: SSA, example: Example) -> Iterator[tuple[Expression, Expression]]:
    for array, given in zip(program.inputs, example):
        if isinstance(array, Array) and not isinstance(given, int):
            yield from ((size, scalar.constant(x)) for size, x in zip(array.shape, given) if size.op == "symbol")
        elif array in ssa.arguments:
            yield ssa.arguments[array], scalar.constant(given, array.buffer.dtype)


class _Analysis:
    """Walks a program, with the facts that hold at each point."""

    def __init__(self, ssa: SSA, facts: Facts) -> None:
        self.ssa, self.facts = ssa, facts
        self.invariants: dict[While, Invariants] = {}
        self.dropped = False  # Whether a guess has been found wrong, after others may have been proved from it.

    def note_sizes(self, array: Array) -> None:
        for size in array.shape:
            if size.op == "symbol":
                self.facts.assume(_natural(self.ssa.meaning(size), _LONGEST_ROW if len(array.shape) == 1 else None))

    def note(self, statement: Statement) -> None:
        """Learn what holds once a statement is over."""
        match statement:
            case Let(symbol, value) if value.arrays and scalar.is_size(symbol):
                self.facts.assume(_natural(self.ssa.meaning(symbol)))
            case Check(holds):
                self.facts.assume(self.ssa.meaning(holds))
            case Host(results=results):
                for array in results:
                    self.note_sizes(array)
            case If(test, then, otherwise) if _raises(then) or _raises(otherwise):
                self.facts.assume(self.ssa.meaning(test), not _raises(then))
            case While() if statement in self.invariants:
                for invariant in self.invariants[statement].always:
                    self.facts.assume(invariant)

    @contextlib.contextmanager
    def given(self, *tests: Expression) -> Iterator[None]:
        outer, self.facts = self.facts, self.facts.copy()
        for test in tests:
            self.facts.assume(test)
        yield
        self.facts = outer

    def inside(self, loop: While) -> contextlib.AbstractContextManager[None]:
        invariants = self.invariants[loop]
        return self.given(*invariants.always, *invariants.tested, invariants.loop.test)

    def find_invariants(self, loop: While) -> None:
        """For a whole nest of loops at once, so that the work does not multiply with each level."""
        self.dropped = loop not in self.invariants
        while self.dropped:
            self.dropped = False
            with self.given():
                self._try([loop])

    def _try(self, block: Block) -> None:
        for each in block:
            if isinstance(each, While):
                loop = self.ssa.loops[each]
                invariants = self.invariants[each] = self.invariants.get(each) or Invariants(loop)
                invariants.drop_broken(self.facts, loop.starts)
                with self.inside(each):
                    self._try(each.body)
                    self.dropped |= invariants.drop_broken(self.facts, loop.following)
            elif isinstance(each, If):
                test = self.ssa.meaning(each.test)
                for side, outcome in (each.then, test), (each.otherwise, ~test):
                    if any(isinstance(inner, While) for inner in walk(side)):
                        with self.given(outcome):
                            self._try(side)
            self.note(each)


def _natural(size: Expression, most: int | None = None) -> Expression:
    """`0 <= size`, in a form that is not folded away on the strength of the symbol's name."""
    return (size > -1) & (TRUE if most is None else size <= most)


def _may_gain(statement: Statement) -> bool:
    """Whether it checks, divides or has an open size. Finding a loop's invariants takes longer than lowering it."""
    if isinstance(statement, Check) or any(map(scalar.is_size, statement.own_footprint.uses)):
        return True
    return any(x.op in ("div", "rem") and x.dtype.is_integer for x in scalar.walk(statement.expressions()))


def _raises(block: Block) -> bool:
    return any((isinstance(x, Check) and x.holds is FALSE) or (isinstance(x, Host) and x.raises) for x in block)


class _Simplifier:
    """Rewrites a program by what the analysis knows at each point."""

    def __init__(self, analysis: _Analysis) -> None:
        self.analysis, self.meaning = analysis, analysis.ssa.meaning
        self.aliases: dict[Expression, Expression] = {}  # For symbols.
        self.sizes: dict[Polynomial | Expression, Expression] = {}  # The one form of each, by value and as written.
        self.changing: set[Expression] = set()  # The symbols that are defined in loops.
        self.depth = 0  # Of Whiles.

    @property
    def facts(self) -> Facts:
        return self.analysis.facts

    def block(self, block: Block) -> Block:
        outer, self.sizes = self.sizes, self.sizes.copy()
        result: Block = []
        for each in block:
            result += self._statement(each)
            self.analysis.note(each)
            self.changing.update(each.defines() if self.depth else ())
        self.sizes = outer
        return result

    def _statement(self, statement: Statement) -> Block:
        match statement:
            case Let(symbol, value) if scalar.is_size(symbol) and not value.arrays:
                return [self._name_size(symbol, value)]
            case Let(symbol, value):
                value = self.expression(value)
                if not (value.operands or value.arrays):
                    self.aliases[symbol] = value
                elif scalar.is_size(symbol):
                    self.size(symbol)
                return [statement if value is statement.value else Let(symbol, value)]
            case Check():
                return self._check(statement)
            case If():
                return self._branch(statement)
            case While() if not any(map(_may_gain, walk(statement.body))):
                return [statement]
            case While():
                if not self.depth:
                    self.facts.budget.refill()
                self.analysis.find_invariants(statement)
                self.depth += 1
                with self.analysis.inside(statement):
                    body = self.block(statement.body)
                self.depth -= 1
                return [statement.changed(body=body)]
            case For():
                outer = statement.footprint.uses
                return [_Kernel(self, outer).statement(statement) if outer else statement]
            case Allocate(array, keep):
                return [statement.changed(array=self._array(array), keep=self.expression(keep))]
        return [statement.with_expressions(self.expression) if statement.operands else statement]

    def _check(self, check: Check) -> Block:
        holds = self.meaning(check.holds)
        if check.usually:  # Whether the index wraps round may be settled, even if its check is not.
            self.expression(check.usually[1], may_guard=True)
        if self.facts.proves(holds, may_guard=True):
            return []
        check = check.with_expressions(self.expression)
        return [check if check.usually and check.usually[1].op == "select" else check.changed(usually=())]

    def _branch(self, branch: If) -> Block:
        test, sides = self.meaning(branch.test), []
        known = self.facts.decide(test)
        for side, outcome in (branch.then, True), (branch.otherwise, False):
            with self.analysis.given(test if outcome else ~test):
                sides.append(self.block(side if known in (None, outcome) else []))
        if known is not None:
            return sides[not known]
        return [branch.changed(test=self.expression(branch.test), then=sides[0], otherwise=sides[1])]

    # Expressions.

    def expression(self, root: Expression, may_guard: bool = False) -> Expression:
        """Guards are for positions and sizes. On users' own tests, they would fail as often as those change."""
        done: dict[Expression, Expression] = {}
        for x in scalar.walk([root], lambda x: x.op != "constant" and not self._is_done(x, done)):
            operands = _with_harmless_divisor(x, [done.get(operand, operand) for operand in x.operands])
            done[x] = self._decided(x, operands, may_guard)
        return done.get(root, root)

    def _is_done(self, x: Expression, done: dict[Expression, Expression]) -> bool:
        if x.op == "symbol":
            done[x] = self.aliases.get(x, x)
        elif x.op == "load" and x not in done:
            done[x] = self._array(x.detail)[[self.expression(index, may_guard=True) for index in x.operands]]
        return x in done

    def _decided(self, x: Expression, operands: list[Expression], may_guard: bool) -> Expression:
        result = x if operands == list(x.operands) else scalar.rebuild(x, operands)
        if x.arrays or result.op == "constant" or not x.operands[-1].dtype.is_integer:
            return result
        if x.op in ("lt", "le", "eq", "ne"):
            outcome = self.facts.decide(self.meaning(x), may_guard)
            return result if outcome is None else TRUE if outcome else FALSE
        if x.op == "rem" and result.op == "rem":
            return self._remainder(x, result)
        if x.op in ("min", "max", "select") and result.op == x.op:
            is_shift = x.operands[1].op in ("shl", "shr")  # Then the test is of the count, and is not the user's.
            outcome = self.facts.decide(self.meaning(sides_of(x)[0]), may_guard if x.op != "select" else is_shift)
            return result if outcome is None else operands[-2 if outcome else -1]
        return result

    def _remainder(self, original: Expression, remainder: Expression) -> Expression:
        """One that wraps round at most once, as `(i + 1) % n` does, needs no division."""
        (a, b), holds = remainder.operands, self.facts.is_nonnegative
        dividend, divisor = (self.facts.value(self.meaning(operand)) for operand in original.operands)
        if not (holds(divisor - 1) and holds(divisor * 2 - dividend - 1) and holds(dividend + divisor)):
            return remainder
        below = a if a.dtype.is_unsigned or holds(dividend + divisor - 1) else scalar.select(scalar.equal(a, -b), 0, a)
        return below if holds(divisor - dividend - 1) else scalar.select(a < b, below, a - b)

    # Sizes.

    def size(self, size: Expression) -> Expression:
        if size.op != "constant" and not size.arrays and size not in self.sizes:
            self.sizes[size] = self._one_form(size, size)
        return self.sizes.get(size, size)

    def _name_size(self, symbol: Expression, value: Expression) -> Let:
        """The Let stays, for the shapes in which a host call or a result names it."""
        simpler = expanded(self.expression(value, may_guard=True))
        is_fixed = all(atom.op == "symbol" and atom not in self.changing for atom in simpler.atoms)
        form = self._one_form(value, symbol, None if is_fixed else symbol)
        if form is not symbol:
            self.aliases[symbol] = form
        return Let(symbol, simpler.expression())

    def _one_form(self, size: Expression, original: Expression, name: Expression | None = None) -> Expression:
        """Loops of no iterations or of one are left as they were, since later passes do not expect such constants."""
        simpler = expanded(self.expression(size, may_guard=True))
        value = self.facts.value(self.meaning(size))
        if (known := simpler.value if value.value is None else value.value) is not None:
            return scalar.constant(known) if known > 1 else original
        return self.sizes.setdefault(value, simpler.expression() if name is None else name)

    def _array(self, array: Array) -> Array:
        return array.buffer.shaped(map(self.size, array.shape), array.dtype) if array.symbols else array


class _Kernel:
    """Simplifies only what a kernel takes from outside, by what is known there: back ends compute some of it there."""

    def __init__(self, simplifier: _Simplifier, outer: frozenset[Expression]) -> None:
        self.simplifier, self.outer = simplifier, outer
        self.extents: dict[Expression, Expression] = {}  # Of the loops around the statement in hand, by their indices.

    def statement(self, statement: Statement) -> Statement:
        if isinstance(statement, Allocate):
            return statement.changed(array=self._array(statement.array))
        if not isinstance(statement, (For, Dot)):
            result = statement.with_expressions(self._expression)
        else:
            extent = self.extents[statement.index] = self._size(statement.extent)
            result = statement.with_expressions(self._expression).changed(extent=extent)
        return result.with_blocks(lambda block: list(map(self.statement, block)))

    def _is_outer(self, x: Expression) -> bool:
        return x.symbols <= self.outer and not x.arrays

    def _size(self, size: Expression) -> Expression:
        return self.simplifier.size(size) if self._is_outer(size) else size

    def _array(self, array: Array) -> Array:
        return array.buffer.shaped(map(self._size, array.shape), array.dtype)

    def _expression(self, root: Expression) -> Expression:
        done: dict[Expression, Expression] = {}

        def simplified(x: Expression) -> Expression:
            is_position = x.dtype is INDEX
            return done[x] if x in done else self.simplifier.expression(x, is_position) if self._is_outer(x) else x

        for x in scalar.walk([root], lambda x: x.op != "symbol" and not self._is_outer(x)):
            if self._never_stretches(x):
                done[x] = x.operands[0]
            else:
                operands = _with_harmless_divisor(x, list(map(simplified, x.operands)))
                done[x] = self._array(x.detail)[operands] if x.op == "load" else scalar.rebuild(x, operands)
        return simplified(root)

    def _never_stretches(self, x: Expression) -> bool:
        """Whether it is broadcasting's `index * (size != 1)`, in a loop of `size` iterations."""
        if x.op != "mul" or x.operands[0] not in self.extents or not scalar.is_flag(x.operands[1]):
            return False
        (test,) = x.operands[1].operands
        return (
            test.op == "ne" and test.operands[1] is ONE and self._size(test.operands[0]) is self.extents[x.operands[0]]
        )


def _with_harmless_divisor(x: Expression, operands: list[Expression]) -> list[Expression]:
    """A divisor or a shift count stays as it was, since a later pass may compute it where the facts do not hold."""
    can_trap = x.op in ("div", "rem", "shl", "shr") and x.dtype.is_integer
    return [operands[0], x.operands[1]] if can_trap else operands
