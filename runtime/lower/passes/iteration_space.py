"""The iteration space of a counted loop, and the conditions under which its iterations are in range and independent.

What cannot be known now becomes a condition, which is tested once before the loop.
"""

from __future__ import annotations

import contextlib

from autograph.runtime import dtypes
from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Buffer, slope
from autograph.runtime.loops.scalar import FALSE, INDEX, TRUE, ZERO, Expression
from autograph.runtime.loops.statements import Block, Check, Statement, Store, walk
from autograph.runtime.lower.passes.counted_loops import CountedLoop

_MOST_ITERATIONS, _LONGEST_STEP = 1 << 40, 1 << 16  # So that no position overflows.
_FAR_FROM_OVERFLOW = 1 << 62


class Unsuitable(Exception):
    """The loop, or the check in hand, cannot become part of a kernel."""


class IterationSpace:
    """A loop's iterations, or all but the last. The symbol `number` says which is meant."""

    def __init__(self, counted: CountedLoop, starts: dict[Expression, Expression], leaves_last: bool) -> None:
        """`starts` has the first value of each induction variable, by its register."""
        self.counter, self.start, self.number = counted.counter, starts[counted.register], scalar.symbol(name="i")
        self._starts = {counted.state[register]: start for register, start in starts.items()}
        self.symbols = frozenset().union(*[start.symbols for start in starts.values()])
        self._steps = {counted.state[register]: step for register, step in counted.steps.items()}
        distance, stride, dtype = counted.distance(self.start, counted.limit), abs(counted.step), self.start.dtype
        self.count = (distance + (stride - 1)) // stride - int(leaves_last)
        self.conditions = [counted.goes_on(self.start), distance > 0, distance < _MOST_ITERATIONS, self.count > 0]
        if stride > 1:  # The counter must not wrap round as it passes the limit.
            self.conditions += [counted.limit <= dtype.max - stride, counted.limit >= dtype.min + stride]
        self._inside = {symbol for each in walk(counted.body) for symbol in (*each.defines(), *each.binds())}
        self._values = {variable: self.value_of(variable, self.number) for variable in self._steps}
        self._settled: set[Statement] = set()  # The checks that the conditions imply.
        for check in walk(counted.body):
            if isinstance(check, Check):
                with contextlib.suppress(Unsuitable):
                    self._check_ends(check)
                    self._settled.add(check)
        for position in dict.fromkeys(x for each in counted.body for access in each.accesses for x in access.operands):
            with contextlib.suppress(Unsuitable):
                self._follow(position)
        slopes = {x: slope(x, self.number) for x in self._values.values() if x.dtype is INDEX}
        self.moving = {
            x for x, step in slopes.items() if step is not None and 0 < abs(step.value or 0) <= _LONGEST_STEP
        }
        self.moving.add(self.number)
        """The positions that are different in every iteration."""

    def value_of(self, variable: Expression, number: Expression) -> Expression:
        """An induction variable, after that many iterations."""
        return self._starts[variable] + scalar.cast(number, variable.dtype) * self._steps[variable]

    def is_fixed(self, x: Expression) -> bool:
        return not x.arrays and self._inside.isdisjoint(x.symbols) and self.number not in x.symbols

    def iteration(self, block: Block) -> Block:
        """Statements of the loop's body in terms of `number`, without the checks that are settled."""
        return [each.rewritten(lambda x: scalar.substitute(x, self._values)) for each in self._unsettled(block)]

    def _unsettled(self, block: Block) -> Block:
        return [each.with_blocks(self._unsettled) for each in block if each not in self._settled]

    def ends(self, position: Expression) -> list[Expression]:
        """What a fixed or a moving position is in the first iteration and in the last."""
        return [scalar.substitute(position, {self.number: number}) for number in (ZERO, self.count - 1)]

    def require_below(self, position: Expression, size: Expression) -> None:
        """A position that moves by a fixed step is in range throughout if it is at both ends."""
        limit = scalar.cast(size, dtypes.uint64)
        self.conditions += [scalar.cast(end, dtypes.uint64) < limit for end in self.ends(position)]

    def _check_ends(self, check: Check) -> None:
        test = check.usually[0] if check.usually else check.holds
        if self.is_fixed(check.holds) and check.holds is not FALSE:
            self.conditions.append(check.holds)
            return
        if test.op != "lt" or test.operands[0].op != "cast" or test.operands[0].dtype is not dtypes.uint64:
            raise Unsuitable
        (index,), size = test.operands[0].operands, test.operands[1]
        narrow = index.operands[0] if index.op == "cast" else index
        if index.dtype is not INDEX or not self.is_fixed(size) or abs(step := self._step(narrow)) > _LONGEST_STEP:
            raise Unsuitable
        # Arithmetic that wraps agrees with the plain kind wherever the plain result fits the type.
        position = self._at_first(index) + self.number * step
        self.require_below(position, scalar.minimum(size, min(narrow.dtype.max, INDEX.max)))
        self._values.update(dict.fromkeys([index, *check.usually[1:2]], position))

    def _follow(self, position: Expression) -> None:
        """Note a position that moves by a fixed step, and has no check to show that it does not wrap on the way."""
        narrow = position.operands[0] if position.op == "cast" else position
        if position in self._values or not 0 < abs(step := self._step(narrow)) <= _LONGEST_STEP:
            return
        self._values[position] = self._at_first(position) + self.number * step
        if narrow.dtype.size < INDEX.size and narrow is not self.counter:
            last = self.ends(self._values[position])[1]
            self.conditions += [last >= narrow.dtype.min, last <= narrow.dtype.max]

    def _at_first(self, x: Expression) -> Expression:
        return scalar.substitute(x, self._starts)

    def _step(self, x: Expression) -> int:
        if not x.dtype.is_integer:
            raise Unsuitable
        if x in self._steps or self.is_fixed(x):
            return self._steps.get(x, 0)
        if x.op in ("add", "sub"):
            return self._step(x.operands[0]) + self._step(x.operands[1]) * (1 if x.op == "add" else -1)
        if x.op == "mul" and x.operands[1].op == "constant":
            return self._step(x.operands[0]) * int(x.operands[1].value)
        if x.op == "cast" and (x.operands[0] is self.counter or x.dtype.size <= x.operands[0].dtype.size):
            return self._step(x.operands[0])
        raise Unsuitable

    def require_independence(self, body: Block, written: set[Buffer]) -> None:
        """No iteration may touch an element of those buffers that another one writes."""
        accesses = dict.fromkeys(access for each in body for access in each.accesses)
        for target in dict.fromkeys(each.target for each in walk(body) if isinstance(each, Store)):
            if target.detail.buffer.home not in written:
                continue
            if not self._inside.isdisjoint(target.detail.symbols):
                raise Unsuitable
            for other in accesses:
                if other.detail.buffer.home is target.detail.buffer.home and not self.move_together(target, other):
                    if other.detail.shape != target.detail.shape:
                        raise Unsuitable
                    axes = map(self._never_meet, target.operands, other.operands)
                    self.conditions.append(scalar.combined("or", [FALSE, *axes]))

    def move_together(self, first: Expression, second: Expression) -> bool:
        """Whether two accesses to one buffer can meet only within an iteration."""
        pairs = zip(first.operands, second.operands)
        return first.detail.shape == second.detail.shape and any(a is b and a in self.moving for a, b in pairs)

    def _never_meet(self, first: Expression, second: Expression) -> Expression:
        """A test that two positions differ, whichever iteration each is taken from."""
        if not all(x in self.moving or self.is_fixed(x) for x in (first, second)):
            return FALSE
        if self.is_fixed(first) and self.is_fixed(second):
            return scalar.not_equal(first, second)
        if first in self.moving and second in self.moving:  # They may be interleaved, as 2i and 2i + 1 are.
            (mine, _), (theirs, _), step = self.ends(first), self.ends(second), slope(first, self.number)
            gap = _constant_part(mine) - _constant_part(theirs)
            if step is None or step is not slope(second, self.number) or mine - gap is not theirs:
                return FALSE
            return TRUE if step.value and gap % step.value else FALSE
        fixed, moving = (first, second) if second in self.moving else (second, first)
        if not fixed.symbols <= self.start.symbols | self.count.symbols:  # Nothing suggests that the loop avoids it.
            return FALSE
        ends = self.ends(moving)
        is_outside = (fixed < scalar.minimum(*ends)) | (fixed > scalar.maximum(*ends))
        return is_outside & (ends[0] > -_FAR_FROM_OVERFLOW) & (ends[0] < _FAR_FROM_OVERFLOW)


def _constant_part(x: Expression) -> int:
    return (x.operands[1] if x.op == "add" else x).value or 0
