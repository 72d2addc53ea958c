"""Loop invariants, by guessing and checking: guess many, assume them all, and drop those that an iteration breaks.

What is left when none is dropped holds by induction. This is the Houdini algorithm (Flanagan and Leino, 2001).
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from autograph.runtime.loops import scalar
from autograph.runtime.loops.facts import Facts, implied
from autograph.runtime.loops.polynomials import expanded
from autograph.runtime.loops.scalar import Expression
from autograph.runtime.lower.passes.ssa import Loop

_MOST_PHIS = 16
_MODEST = 2**32  # Such a number can be doubled, or multiplied by a size, with no overflow.


class Invariants:
    """The guesses about one loop that still stand. Each is a test of its phis."""

    def __init__(self, loop: Loop) -> None:
        self.loop = loop
        self.always = list(_bounds(loop))  # At the top of the loop, and so after it too.
        self.tested = list(_tested(loop))  # Only when another iteration is to run.

    def drop_broken(self, facts: Facts, values: Mapping[Expression, Expression]) -> bool:
        """Keep the guesses that are proved where the phis are about to get those values. Say whether any was not."""

        def proved(guesses: list[Expression], facts: Facts) -> list[Expression]:
            tests = {guess: scalar.substitute(guess, values) for guess in guesses}
            return [guess for guess, x in tests.items() if facts.proves(x, may_guard=True)]

        count = len(self.always) + len(self.tested)
        self.tested = proved(self.tested, facts.given(scalar.substitute(self.loop.test, values)))
        self.always = proved(self.always, facts.copy())
        return len(self.always) + len(self.tested) < count


def _integers(loop: Loop) -> list[Expression]:
    return [phi for phi in loop.starts if phi.dtype.is_integer][:_MOST_PHIS]


def _steps(phi: Expression, following: Expression) -> set[int | None]:
    """What each path through the loop adds to a phi; None where that is not a constant."""
    return {expanded(end - phi).value for end in _ends(following)}


def _ends(following: Expression) -> set[Expression]:
    """What each path through the loop gives a phi."""
    choices = list(scalar.walk([following], lambda x: x.op == "select"))
    sides = [side for choice in choices for side in choice.operands[1:]]
    return {end for end in (following, *sides) if end.op != "select"}


def _bounds(loop: Loop) -> Iterator[Expression]:
    """A number stays modest or natural, only rises, only falls, or counts some of what another counts."""
    steps = {phi: _steps(phi, loop.following[phi]) for phi in _integers(loop)}
    counter = next((phi for phi in steps if steps[phi] == {1}), None)
    for phi, start in ((phi, loop.starts[phi]) for phi in steps):
        rises, falls = (any(step is not None and step * sign > 0 for step in steps[phi]) for sign in (1, -1))
        if steps[phi] != {-1} and phi.dtype.size == 8:
            yield phi <= _MODEST
        if not falls:
            yield start <= phi
        if not rises:
            yield phi <= start
        if falls or (None in steps[phi] and start.value != 0):
            yield phi >= 0
        if counter is not None and counter in _ends(loop.following[phi]):  # As the position of the best so far is.
            yield phi <= counter
        if counter is not None and phi is not counter and steps[phi] <= {0, 1} and phi.dtype is counter.dtype:
            yield phi - start <= counter - loop.starts[counter]


def _tested(loop: Loop) -> Iterator[Expression]:
    """What the end of an iteration tests of the next values, as a test of the phis."""
    if loop.test not in loop.following:
        return
    outcomes = dict(implied(loop.following[loop.test]))
    first = min(phi.serial for phi in loop.starts)
    stand_ins = {phi: scalar.symbol(phi.dtype) for phi in _integers(loop)}  # For the next values.
    replacements: dict[Expression, Expression] = {}
    for phi, stand_in in stand_ins.items():
        following = loop.following[phi]
        while following.op == "select" and following.operands[0] in outcomes:
            following = following.operands[1 if outcomes[following.operands[0]] else 2]
        if (step := expanded(following - phi).value) is not None:
            replacements[phi] = stand_in - step  # In `i + 2 < n`, there is no `i + 1` to be found.
        elif following.symbols:
            replacements[following] = stand_in
    for test, outcome in outcomes.items():
        if test.op in ("lt", "le", "eq", "ne") and test.operands[0].dtype.is_integer:
            guess = _replaced(test, replacements)
            inner = {symbol for symbol in guess.symbols if symbol.serial >= first}
            if inner and inner <= set(stand_ins.values()):
                guess = scalar.substitute(guess, {stand_in: phi for phi, stand_in in stand_ins.items()})
                yield guess if outcome else ~guess


def _replaced(root: Expression, replacements: Mapping[Expression, Expression]) -> Expression:
    done = dict(replacements)
    for x in scalar.walk([root], lambda x: bool(x.operands) and x not in replacements):
        done[x] = scalar.rebuild(x, [done.get(operand, operand) for operand in x.operands])
    return done.get(root, root)
