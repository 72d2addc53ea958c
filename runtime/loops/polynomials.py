"""Polynomials with integer coefficients, in which sizes and positions are compared."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable

from autograph.runtime.loops import scalar
from autograph.runtime.loops.scalar import INDEX, ZERO, Expression

Monomial = tuple[Expression, ...]  # Its factors, oldest first.
Interval = tuple[int, int]  # The least value and the greatest.
_MOST_TERMS, _HIGHEST_DEGREE = 12, 3


class Polynomial:
    """A sum of products of *atoms*: integer expressions that it does not look into. Its arithmetic never wraps."""

    def __init__(self, terms: Iterable[tuple[Monomial, int]]) -> None:
        totals: dict[Monomial, int] = {}
        for monomial, coefficient in terms:
            totals[monomial] = totals.get(monomial, 0) + coefficient
        self.terms = {monomial: coefficient for monomial, coefficient in totals.items() if coefficient}

    @staticmethod
    def of(x: Polynomial | Expression | int) -> Polynomial:
        """A number, or one atom."""
        if isinstance(x, Expression):
            return Polynomial([((), x.value) if x.op == "constant" else ((x,), 1)])
        return x if isinstance(x, Polynomial) else Polynomial([((), x)])

    def __add__(self, other: Polynomial | int) -> Polynomial:
        return Polynomial([*self.terms.items(), *Polynomial.of(other).terms.items()])

    def __sub__(self, other: Polynomial | int) -> Polynomial:
        return self + other * -1

    def __neg__(self) -> Polynomial:
        return self * -1

    def __mul__(self, other: Polynomial | int) -> Polynomial:
        if isinstance(other, int):
            return Polynomial([(monomial, coefficient * other) for monomial, coefficient in self.terms.items()])
        pairs = ((first + second, a * b) for first, a in self.terms.items() for second, b in other.terms.items())
        return Polynomial([(tuple(sorted(atoms, key=lambda x: x.serial)), product) for atoms, product in pairs])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __repr__(self) -> str:
        return repr(self.expression())

    @property
    def value(self) -> int | None:
        """The value of a constant, or None."""
        return None if any(self.terms) else self.terms.get((), 0)

    @property
    def is_small(self) -> bool:
        return len(self.terms) <= _MOST_TERMS and all(len(monomial) <= _HIGHEST_DEGREE for monomial in self.terms)

    @functools.cached_property
    def atoms(self) -> list[Expression]:
        return list(dict.fromkeys(atom for monomial in self.terms for atom in monomial))

    def split(self, atom: Expression) -> tuple[Polynomial, Polynomial]:
        """The quotient and the remainder: `self == quotient * atom + remainder`."""
        quotient, remainder = [], []
        for monomial, coefficient in self.terms.items():
            if atom in monomial:
                place = monomial.index(atom)
                quotient.append((monomial[:place] + monomial[place + 1 :], coefficient))
            else:
                remainder.append((monomial, coefficient))
        return Polynomial(quotient), Polynomial(remainder)

    def reduced(self) -> Polynomial:
        """One with no common factor, which is negative for the same integers."""
        common = math.gcd(*[coefficient for monomial, coefficient in self.terms.items() if monomial])
        return self if common < 2 else Polynomial([(monomial, x // common) for monomial, x in self.terms.items()])

    def interval(self, of_atom: Callable[[Expression], Interval]) -> Interval:
        least = most = 0
        for monomial, coefficient in self.terms.items():
            low = high = coefficient
            for atom in monomial:
                a, b = of_atom(atom)
                corners = low * a, low * b, high * a, high * b
                low, high = min(corners), max(corners)
            least, most = least + low, most + high
        return least, most

    def expression(self) -> Expression:
        """Its value in int64. Equal polynomials give one expression, with the constant outermost."""
        total = ZERO
        for monomial in sorted(self.terms, key=lambda x: (not x, self.terms[x] < 0, [atom.serial for atom in x])):
            coefficient, factors = self.terms[monomial], [scalar.cast(atom, INDEX) for atom in monomial]
            term = scalar.product([*factors, scalar.constant(abs(coefficient))])
            total = total + term if coefficient > 0 else total - term
        return total


def combination(x: Expression, operand: Callable[[Expression], Polynomial]) -> Polynomial | None:
    """What a sum, difference or product would be if it did not wrap, given a polynomial for each operand."""
    if x.op == "shl" and x.operands[1].op == "constant" and 0 <= x.operands[1].value < 8 * x.dtype.size:
        return operand(x.operands[0]) * (1 << x.operands[1].value)
    if x.op not in ("add", "sub", "mul"):
        return None
    a, b = map(operand, x.operands)
    result = a + b if x.op == "add" else a - b if x.op == "sub" else a * b
    return result if result.is_small else None


def expanded(x: Expression) -> Polynomial:
    """An integer expression multiplied out. The two are equal but for wrapping, so they are in the dtype of `x`."""
    done: dict[Expression, Polynomial] = {}
    for part in scalar.walk([x], lambda part: part.op in ("add", "sub", "mul", "shl")):
        done[part] = combination(part, lambda operand: done.get(operand) or Polynomial.of(operand)) or Polynomial.of(
            part
        )
    return done.get(x) or Polynomial.of(x)
