"""Polynomials with integer coefficients, in which sizes and positions are compared."""

from __future__ import annotations

import math
from collections.abc import Callable

from autograph.runtime.loops import scalar
from autograph.runtime.loops.scalar import INDEX, ZERO, Expression

Monomial = tuple[Expression, ...]  # Its factors, oldest first.
Interval = tuple[int, int]  # The least value and the greatest.
_MOST_TERMS, _HIGHEST_DEGREE = 12, 3


class Polynomial:
    """A sum of products of *atoms*: integer expressions that it does not look into. Its arithmetic never wraps."""

    __slots__ = ("terms",)

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms  # No coefficient is 0.

    @staticmethod
    def of(x: Expression | int) -> Polynomial:
        """A number, or one atom."""
        number = x if isinstance(x, int) else x.value
        return Polynomial({(x,): 1} if number is None else {(): number} if number else {})  # type: ignore[dict-item]

    def plus(self, other: Polynomial | int, times: int = 1) -> Polynomial:
        terms = self.terms.copy()
        for monomial, coefficient in [((), other)] if isinstance(other, int) else other.terms.items():
            if total := terms.pop(monomial, 0) + coefficient * times:
                terms[monomial] = total
        return Polynomial(terms)

    __add__ = plus

    def __sub__(self, other: Polynomial | int) -> Polynomial:
        return self.plus(other, -1)

    def __neg__(self) -> Polynomial:
        return self * -1

    def __mul__(self, other: Polynomial | int) -> Polynomial:
        if isinstance(other, int):
            return self if other == 1 else Polynomial({key: x * other for key, x in self.terms.items() if other})
        total = Polynomial({})
        for factors, coefficient in self.terms.items():
            products = {tuple(sorted(factors + more, key=lambda x: x.serial)): x for more, x in other.terms.items()}
            total = total.plus(Polynomial(products) if factors else other, coefficient)
        return total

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

    @property
    def atoms(self) -> list[Expression]:
        return list(dict.fromkeys(atom for monomial in self.terms for atom in monomial))

    @property
    def newest(self) -> Expression:
        """Its atom that has the newest symbol. Of several, it is one that is no part of another."""
        return max(self.atoms, key=_age)

    def split(self, atom: Expression) -> tuple[Polynomial, Polynomial]:
        """The quotient and the remainder: `self == quotient * atom + remainder`."""
        quotient, remainder = {}, {}
        for monomial, coefficient in self.terms.items():
            if atom in monomial:
                place = monomial.index(atom)
                quotient[monomial[:place] + monomial[place + 1 :]] = coefficient
            else:
                remainder[monomial] = coefficient
        return Polynomial(quotient), Polynomial(remainder)

    def reduced(self) -> Polynomial:
        """One with no common factor, which is negative for the same integers."""
        common = math.gcd(*[coefficient for monomial, coefficient in self.terms.items() if monomial])
        return self if common < 2 else Polynomial({key: x // common for key, x in self.terms.items() if x // common})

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


def _age(atom: Expression) -> tuple[int, int, int]:
    return max([symbol.serial for symbol in atom.symbols], default=-1), atom.depth, atom.serial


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
