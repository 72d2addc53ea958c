"""Guards: conditions on a call's sizes and integer arguments, which a program may rely on if it tests them first.

A guard is taken only if a proof needs it, and only if it holds in every *example*: a call that the program is being
compiled for. A later call that fails one raises `GuardFailed` before it has done anything, and gets another program.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from autograph.runtime import dtypes
from autograph.runtime.loops import scalar
from autograph.runtime.loops.polynomials import Interval, Polynomial
from autograph.runtime.loops.scalar import INDEX, TRUE, Expression
from autograph.runtime.loops.statements import Check

_LARGE = 2**31  # Sums and products of numbers below this stay clear of overflow.


class GuardFailed(Exception):
    """The program was compiled for other calls than this one."""


def guard(holds: Expression) -> Check:
    return Check(holds, (), GuardFailed)


class Guards:
    """The guards that have been taken so far. They are in terms of *parameters*, symbols that each example gives."""

    def __init__(self, examples: Sequence[Mapping[Expression, Expression]] = ()) -> None:
        self.examples = examples
        self.parameters = frozenset(examples[0] if examples else ())
        self.tests: dict[Expression, None] = {}  # In order: the later ones count on the earlier to rule out overflow.
        self.inequalities: list[Polynomial] = []  # Those that the tests show not to be negative.
        self.bounds: dict[Expression, list[Polynomial]] = {}  # The same, by their newest atoms, if linear in those.
        self._intervals: dict[Expression, Interval | None] = {}

    def interval(self, atom: Expression) -> Interval | None:
        """Bounds that are far from overflow, if the atom can be tested on entry and keeps within them."""
        if atom not in self._intervals:
            large = min(_LARGE, (atom.dtype.max + 1) // 2)
            low = 0 if atom.dtype.is_unsigned or scalar.is_size(atom) else -large
            is_wide = atom.dtype.size >= 4 and atom.symbols <= self.parameters and _cannot_trap(atom)
            taken = is_wide and self._take(scalar.cast(scalar.cast(atom, INDEX) - low, dtypes.uint64) < large - low)
            self._intervals[atom] = (low, large - 1) if taken else None
        return self._intervals[atom]

    def require(self, inequality: Polynomial) -> bool:
        """Make sure that a polynomial of parameters is not negative, if the examples allow."""
        if not self._holds(test := inequality.expression() >= 0):
            return False
        intervals = {atom: self.interval(atom) if atom.dtype.size >= 4 else None for atom in inequality.atoms}
        if None in intervals.values():
            return False
        least, most = inequality.interval(intervals.__getitem__)  # type: ignore[arg-type]
        if least < INDEX.min or most > INDEX.max:
            return False
        self.inequalities.append(inequality)
        if inequality.split(inequality.newest)[0].value is not None:
            self.bounds.setdefault(inequality.newest, []).append(inequality)
        return self._take(test)

    def _holds(self, test: Expression) -> bool:
        return bool(self.examples) and all(scalar.substitute(test, example) is TRUE for example in self.examples)

    def _take(self, test: Expression) -> bool:
        if holds := self._holds(test):
            self.tests[test] = None
        return holds


def _cannot_trap(x: Expression) -> bool:
    """On entry, no check has yet ruled out a divisor of 0."""
    return all((part.operands[1].value or 0) > 0 for part in scalar.walk([x]) if part.op in ("div", "rem"))
