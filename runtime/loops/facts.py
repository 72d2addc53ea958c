"""What is known of integers at one point of a program, and what follows from that.

A fact is a polynomial that is not negative. It is kept as a bound on its newest atom, in terms of older ones. A proof
replaces the goal's newest atom with one of its bounds, until only a number is left: Fourier-Motzkin elimination, with a
budget. So `i < n` and `n <= size` prove `size - i - 1 >= 0` by way of `size - n >= 0`.

Machine integers wrap. An expression stands for the polynomial of its arithmetic only once that is proved to fit its
dtype, and is otherwise an atom. No expression here reads memory, so no fact goes out of date.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator, Sequence

from autograph.runtime import dtypes
from autograph.runtime.loops.guards import Guards
from autograph.runtime.loops.polynomials import Interval, Polynomial, combination
from autograph.runtime.loops.scalar import FALSE, INDEX, TRUE, Expression

_LONGEST_PROOF = 60  # Steps, with those that lead nowhere.
_STEPS_OF_A_CASE = 8
_MOST_STEPS = 4000  # Of many proofs: a few tenths of a second. Common loops take a few hundred.
_MOST_BOUNDS = 8  # On one atom. The oldest are forgotten.
_FARTHEST_CONSEQUENCE = 3
_CHOICES = ("select", "min", "max")


def implied(test: Expression, outcome: bool = True) -> Iterator[tuple[Expression, bool]]:
    """The test and its outcome, and then each part of it whose outcome follows."""
    seen, pending = set(), [(test, outcome)]
    while pending:
        if (found := pending.pop()) in seen:
            continue
        seen.add(found)
        yield found
        x, outcome = found
        if x.op == ("and" if outcome else "or"):
            pending += [(operand, outcome) for operand in x.operands]
        elif x.op == "xor" and x.operands[1] is TRUE:
            pending.append((x.operands[0], not outcome))
        elif x.op == "select":
            chooser, *sides = x.operands
            ruled_out = FALSE if outcome else TRUE
            if ruled_out in sides:
                is_first = sides[1] is ruled_out
                pending += [(chooser, is_first), (sides[not is_first], outcome)]


def sides_of(choice: Expression) -> tuple[Expression, Expression, Expression]:
    """A select, a minimum or a maximum as a test, the result if that holds, and the result if not."""
    if choice.op == "select":
        test, a, b = choice.operands
        return test, a, b
    a, b = choice.operands
    return (a <= b if choice.op == "min" else b <= a), a, b


class Budget:
    """The steps that proofs may still take. Without them, only what is plain from intervals is proved."""

    def __init__(self) -> None:
        self.refill()

    def refill(self) -> None:
        self.steps = _MOST_STEPS


class Facts:
    """What holds on every path to one point. A block that may not run works on a `copy`."""

    def __init__(self, guards: Guards) -> None:
        self.guards, self.budget = guards, Budget()  # Copies share both.
        self.is_impossible = False  # Whether the facts contradict each other, so that no path comes here.
        self._outcomes: dict[Expression, bool] = {}
        self._values: dict[Expression, Polynomial] = {}
        self._intervals: dict[Expression, Interval] = {}
        self._bounds: dict[Expression, tuple[Polynomial, ...]] = {}

    def copy(self) -> Facts:
        other = copy.copy(self)
        other._outcomes, other._values = self._outcomes.copy(), self._values.copy()
        other._intervals, other._bounds = self._intervals.copy(), self._bounds.copy()
        return other

    def given(self, test: Expression, outcome: bool = True) -> Facts:
        other = self.copy()
        other.assume(test, outcome)
        return other

    # Tests.

    def assume(self, test: Expression, outcome: bool = True) -> None:
        for part, holds in implied(test, outcome):
            self.is_impossible |= self._outcomes.get(part, part.value) is (not holds)
            self._outcomes[part] = holds
            if part.op in ("eq", "ne") and part.operands[0].dtype.is_integer:
                self._assume_equality(self._difference(part), holds is (part.op == "eq"))
            else:
                for inequality in self._inequalities(part, holds) or ():
                    self._add(inequality)

    def _assume_equality(self, difference: Polynomial, is_zero: bool) -> None:
        for each in difference, -difference:
            if is_zero or self.is_nonnegative(each):
                self._add(each if is_zero else each - 1)

    def decide(
        self, test: Expression, may_guard: bool = False, outcomes: Sequence[bool] = (True, False)
    ) -> bool | None:
        """The outcome of a test, if it can be proved. With `may_guard`, guards are taken if there is no other way."""
        hopeful = []
        for outcome in outcomes:
            if (proof := _Proof(may_guard=False)).of_test(self, test, outcome):
                return outcome
            hopeful += [outcome] * (may_guard and proof.needs_guards)
        return next((outcome for outcome in hopeful if _Proof(may_guard=True).of_test(self, test, outcome)), None)

    def proves(self, test: Expression, may_guard: bool = False) -> bool:
        return bool(self.decide(test, may_guard, [True]))

    def _difference(self, comparison: Expression) -> Polynomial:
        a, b = map(self.value, comparison.operands)
        return b - a

    def _inequalities(self, test: Expression, outcome: bool) -> list[Polynomial] | None:
        """Polynomials of which none is negative, just if an ordering of integers has that outcome."""
        if test.op not in ("lt", "le") or not test.operands[0].dtype.is_integer:
            return None
        left, right = test.operands
        is_bounds_check = left.op == "cast" and left.dtype is dtypes.uint64 and left.operands[0].dtype is INDEX
        if outcome and is_bounds_check and self.interval(limit := self.value(right))[1] <= INDEX.max:
            position = self.value(left.operands[0])
            return [position, limit - position - (test.op == "lt")]
        margin = self._difference(test) - (test.op == "lt")
        return [margin if outcome else -margin - 1]

    # Values.

    def value(self, x: Expression) -> Polynomial:
        """A polynomial that equals an integer expression."""
        if x not in self._values:
            found = self._exact(x)
            self._values[x] = Polynomial.of(x) if found is None else found
            if found is None:
                self._introduce(x)
        return self._values[x]

    def interval(self, polynomial: Polynomial) -> Interval:
        return polynomial.interval(self._interval_of)

    def _interval_of(self, atom: Expression) -> Interval:
        return self._intervals.get(atom) or (atom.dtype.min, atom.dtype.max)

    def _exact(self, x: Expression) -> Polynomial | None:
        if x.op == "constant":
            return Polynomial.of(x)
        if x.op in _CHOICES:
            test, a, b = sides_of(x)
            return None if (outcome := self.decide(test)) is None else self.value(a if outcome else b)
        is_conversion = x.op == "cast" and x.operands[0].dtype.is_integer
        if (unwrapped := self.value(x.operands[0]) if is_conversion else combination(x, self.value)) is None:
            return None
        least, most = self.interval(unwrapped)
        fits_below = least >= x.dtype.min or self.is_nonnegative(unwrapped - x.dtype.min)
        fits = fits_below and (most <= x.dtype.max or self.is_nonnegative(-unwrapped + x.dtype.max))
        return unwrapped if fits else None

    def _introduce(self, x: Expression) -> None:
        """Note what an atom's own operation says of it."""
        atom = Polynomial.of(x)
        if x.op == "symbol":
            if x in self.guards.parameters and (interval := self.guards.interval(x)):
                self._intervals[x] = interval
        elif x.op == "cast" and x.operands[0].dtype.is_bool:
            self._intervals[x] = 0, 1
        elif x.op in _CHOICES:
            sides = [self.value(side) for side in sides_of(x)[1:]]
            lows, highs = zip(*map(self.interval, sides))
            self._intervals[x] = max(min(lows), x.dtype.min), min(max(highs), x.dtype.max)
            for side in sides if x.op != "select" else ():
                self._add(side - atom if x.op == "min" else atom - side)
        elif x.op in ("div", "rem", "shr", "and", "or", "xor"):
            for inequality in self._bounds_of(x, atom, *map(self.value, x.operands)):
                self._add(inequality)

    def _bounds_of(self, x: Expression, result: Polynomial, a: Polynomial, b: Polynomial) -> list[Polynomial]:
        if x.op == "and":
            return [bound for mask in (a, b) if self.is_nonnegative(mask) for bound in (result, mask - result)]
        is_natural = self.is_nonnegative(a)
        if x.op in ("or", "xor"):
            return [result, a + b - result] if is_natural and self.is_nonnegative(b) else []
        if x.op != "shr" and not self.is_nonnegative(b - 1):
            return []
        if x.op == "rem":
            return [b - 1 - result, *([result, a - result] if is_natural else [b - 1 + result])]
        if b.value is None or (x.op == "shr" and not 0 <= b.value < 8 * x.dtype.size):
            return [result, a - result] if is_natural else []
        divisor = 1 << b.value if x.op == "shr" else b.value
        remainder = a - result * divisor
        return [-remainder + (divisor - 1), remainder if is_natural or x.op == "shr" else remainder + (divisor - 1)]

    # Inequalities.

    def is_nonnegative(self, goal: Polynomial) -> bool:
        return _Proof(may_guard=False).of_inequality(self, goal)

    def _add(self, fact: Polynomial, distance: int = 0) -> None:
        """Bound the newest atom. With each bound on its other side, that says something of older atoms."""
        fact = fact.reduced()
        least, most = self.interval(fact)
        self.is_impossible |= most < 0
        if least >= 0 or most < 0:
            return
        atom = fact.newest
        quotient, rest = fact.split(atom)
        if (slope := quotient.value) is None or fact in self._bounds.get(atom, ()):
            return
        opposite = self._bounds_on(atom, rising=slope < 0)
        (low, high), reach = self._interval_of(atom), self.interval(rest)[1] // abs(slope)
        self._intervals[atom] = (max(low, -reach), high) if slope > 0 else (low, min(high, reach))
        if rest.value is None:
            self._bounds[atom] = (fact, *self._bounds.get(atom, ()))[:_MOST_BOUNDS]
        for other, its_slope in opposite if distance < _FARTHEST_CONSEQUENCE and self.budget.steps > 0 else ():
            self._add(fact * abs(its_slope) + other * abs(slope), distance + 1)

    def _bounds_on(self, atom: Expression, rising: bool) -> list[tuple[Polynomial, int]]:
        """The facts that rise with an atom and so bound it from below, or else those that fall; and their slopes."""
        low, high = self._interval_of(atom)
        facts = [*self._bounds.get(atom, ()), *self.guards.bounds.get(atom, ())]
        if low > INDEX.min if rising else high < INDEX.max:
            facts.append(Polynomial.of(atom) - low if rising else -Polynomial.of(atom) + high)
        return [(fact, slope) for fact in facts if ((slope := fact.terms[atom,]) > 0) is rising]


class _Proof:
    """One search for a proof, which gives up when its steps are spent."""

    def __init__(self, may_guard: bool) -> None:
        self.may_guard = may_guard
        self.steps = _LONGEST_PROOF
        self.needs_guards = False  # Whether it has come to a goal that a guard might settle.

    def of_test(self, facts: Facts, test: Expression, outcome: bool) -> bool:
        if (known := facts._outcomes.get(test, test.value)) is not None or facts.is_impossible:
            return known is outcome or facts.is_impossible
        self.steps -= 1
        if self.steps < 0 or not test.operands:
            return False
        if test.op in ("and", "or"):
            needs_all = outcome is (test.op == "and")
            return (all if needs_all else any)(self.of_test(facts, each, outcome) for each in test.operands)
        if test.op == "select" and facts.budget.steps > 0:
            facts.budget.steps -= _STEPS_OF_A_CASE
            chooser, a, b = test.operands
            return all(self.of_test(facts.given(chooser, x), side, outcome) for x, side in ((True, a), (False, b)))
        if test.op in ("eq", "ne", "xor"):
            return self._of_equality(facts, test, outcome is (test.op == "eq"))
        if test.op in ("lt", "le") and test.operands[0].dtype.is_floating:
            return outcome and _magnitude(facts, test.operands[0]) < (test.operands[1].value or 0)
        goals = facts._inequalities(test, outcome)
        return goals is not None and all(self.of_inequality(facts, goal) for goal in goals)

    def _of_equality(self, facts: Facts, test: Expression, are_equal: bool) -> bool:
        a, b = test.operands
        if a.dtype.is_integer:
            goals = (difference := facts._difference(test)), -difference
            if are_equal:
                return all(self.of_inequality(facts, goal) for goal in goals)
            return any(self.of_inequality(facts, goal - 1) for goal in goals)
        if not a.dtype.is_bool:
            return False
        if are_equal and (first := facts._inequalities(a, True)) and first == facts._inequalities(b, True):
            return True
        return any(self.of_test(facts, b, x) and self.of_test(facts, a, x is are_equal) for x in (False, True))

    def of_inequality(self, facts: Facts, goal: Polynomial) -> bool:
        """Whether a polynomial is certain not to be negative."""
        goal = goal.reduced()
        least, most = facts.interval(goal)
        if least >= 0 or facts.is_impossible or goal in facts.guards.inequalities:
            return True
        self.steps -= 1
        if most < 0 or min(self.steps, facts.budget.steps) < 0 or not goal.is_small:
            return False
        facts.budget.steps -= 1
        atom = goal.newest
        if atom.symbols <= facts.guards.parameters:
            self.needs_guards = True
            if self.may_guard:
                return facts.is_nonnegative(goal) or facts.guards.require(goal)
        quotient, rest = goal.split(atom)
        sign = self._sign(facts, quotient)
        for bound, slope in facts._bounds_on(atom, rising=sign > 0) if sign else ():
            # The goal is an integer, so it is enough for it to be above -1.
            if self.of_inequality(facts, goal * abs(slope) - quotient * sign * bound + (abs(slope) - 1)):
                return True
        return atom.op in _CHOICES and self._by_cases(facts, atom, quotient, rest)

    def _sign(self, facts: Facts, x: Polynomial) -> int:
        """1 or -1, if `x` times that is never negative; or else 0."""
        if x.value is not None:
            return 1 if x.value > 0 else -1
        return next((sign for sign in (1, -1) if self.of_inequality(facts, x * sign)), 0)

    def _by_cases(self, facts: Facts, choice: Expression, quotient: Polynomial, rest: Polynomial) -> bool:
        test, *sides = sides_of(choice)
        self.steps -= _STEPS_OF_A_CASE
        facts.budget.steps -= _STEPS_OF_A_CASE
        for outcome, side in zip((True, False), sides):
            case = facts.given(test, outcome)
            case._assume_equality(case.value(side) - Polynomial.of(choice), is_zero=True)
            if not self.of_inequality(case, quotient * case.value(side) + rest):
                return False
        return True


def _magnitude(facts: Facts, x: Expression) -> float:
    """A bound on a float that is a product of integers, as the test of a product for overflow is."""
    if x.dtype is not dtypes.float64:
        return math.inf
    if x.op == "constant":
        return abs(x.value)
    if x.op == "cast" and x.operands[0].dtype.is_integer:
        return float(max(map(abs, facts.interval(facts.value(x.operands[0])))))
    is_product = x.op in ("abs", "mul") and x.depth < 8
    return math.prod(_magnitude(facts, operand) for operand in x.operands) if is_product else math.inf
