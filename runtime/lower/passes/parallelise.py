"""Automatic parallelisation: make a user's counted loop a kernel, if its iterations are independent but for sums.

    while test:                         if every index is in range at both ends of the loop:
        check i; check i + 1                for all iterations but the last:
        y[i] = x[i] + x[i + 1]     ->           y[i] = x[i] + x[i + 1];  reduce y[i]
        total += y[i]                   while test: as before

The While stays. It runs the last iteration, which leaves the other registers right; and all the iterations of a loop
that is short, counts from the end of an axis, or is going to fail. An iteration may hold loops, branches and other
checks, as a search for each element does. Threads then share the iterations, even if vectors cannot.

Where a sum must keep its order, the If is repeated, and its kernel takes a strip of the iterations each time.
"""

from __future__ import annotations

import contextlib
import math

from autograph.runtime import dtypes
from autograph.runtime.loops import costs, scalar
from autograph.runtime.loops.memory import Buffer, Role, slope
from autograph.runtime.loops.scalar import FALSE, INDEX, TRUE, ZERO, Expression
from autograph.runtime.loops.statements import (
    Allocate,
    Block,
    Check,
    For,
    If,
    Let,
    Program,
    Reduce,
    Statement,
    Store,
    While,
    walk,
)
from autograph.runtime.lower.passes import accumulators, speculation
from autograph.runtime.lower.passes.counted_loops import CountedLoop, recognise, scratch

_FEWEST_ITERATIONS, _MOST_ITERATIONS, _LONGEST_STEP = 16, 1 << 40, 1 << 16  # So that no position overflows.
_MOST_ATTEMPTED = 1 << 26  # An error is raised only after all the iterations have been tried.
_HEAVIEST, _MOST_SCRATCH = 400, 1 << 16
_WORTH_STORING = 32  # The weight of an iteration that takes well over the wait for one addition.


class _Unsuitable(Exception):
    """The loop, or the check in hand, cannot become part of a kernel."""


def run(program: Program) -> Block:
    """First the innermost loops, for vectors. Then the outermost, for threads."""
    return _between_kernels(_between_kernels(program.body, for_threads=False), for_threads=True)


def _between_kernels(block: Block, for_threads: bool) -> Block:
    result: Block = []
    for each in block:
        shortcut: Block = []
        if isinstance(each, While) and _is_plain(each) and (counted := recognise(each)):
            shortcut = _shortcut(each, counted, result, for_threads)
        if not (shortcut or isinstance(each, For)):
            each = each.with_blocks(lambda inner: _between_kernels(inner, for_threads))
        result += [*shortcut, each]
    return result


def _is_plain(loop: While) -> bool:
    is_long = loop.max_iterations is None or loop.max_iterations > _FEWEST_ITERATIONS
    return is_long and loop.weight < _HEAVIEST and all(map(_suits_a_kernel, walk(loop.body)))


def _suits_a_kernel(statement: Statement) -> bool:
    if isinstance(statement, Allocate):
        buffer, size = statement.array.buffer, statement.array.size
        return (
            buffer.home is buffer and statement.keep is ZERO and size.op == "constant" and size.value <= _MOST_SCRATCH
        )
    return isinstance(statement, (Let, Store, Check, Reduce, If, While, For))


def _shortcut(loop: While, counted: CountedLoop, before: Block, for_threads: bool) -> Block:
    try:
        kernel = _Kernel(counted, _initial(counted.register, before))
    except _Unsuitable:
        return []
    guard = scalar.every(kernel.conditions)
    if guard is FALSE or not any(each.accesses or isinstance(each, Reduce) for each in kernel.body):
        return []
    work = For(kernel.index, kernel.iterations, kernel.body, location=loop.location)
    if any(each.regions for each in kernel.body) != for_threads:
        return []
    if for_threads and (costs.work([work]).value or math.inf) * costs.SCALAR_SLOWDOWN < 2 * costs.GRAIN:
        return []
    steps = [*kernel.named, If(loop.test & guard, [*kernel.before, work, *kernel.after], [], likely=True)]
    if (again := kernel.again) is None:
        return steps
    strips = loop.changed(test=again, body=[Store(again, FALSE), *steps], max_iterations=None)
    return [Allocate(again.detail), Store(again, TRUE), strips] if _is_slow(work) else []


def _is_slow(kernel: For) -> bool:
    parts = scalar.walk(x for each in walk(kernel.body) for x in each.expressions())
    return kernel.weight >= _WORTH_STORING or any(x.op == "maths" for x in parts)


def _initial(register: Expression, before: Block) -> Expression | None:
    """What the statements just before the loop put in a register. A constant gives a kernel of a known length."""
    for each in reversed(before):
        if register.detail.buffer in each.footprint.writes:
            return each.value if isinstance(each, Store) and not each.value.arrays else None
    return None


class _Kernel:
    """The body of the For, the conditions under which it does what the iterations would, and what to do after it."""

    def __init__(self, counted: CountedLoop, start: Expression | None) -> None:
        if (found := accumulators.find(counted)) is None:
            raise _Unsuitable
        # If it takes a strip of iterations at a time, this register says that it has done one, and may do another.
        self.again = Buffer(dtypes.bool).shaped(())[()] if any(each.is_ordered for each in found[0]) else None
        self.named: Block = []
        if start is None or self.again is not None:
            self.named.append(Let(start := scalar.symbol(counted.register.dtype), counted.register))
        self.counter, self.start, self.index = counted.counter, start, scalar.symbol(name="i")
        self.inside = {symbol for each in walk(counted.body) for symbol in (*each.defines(), *each.binds())}
        self.iterations = scalar.cast(counted.limit - 1, INDEX) - scalar.cast(start, INDEX)
        self.conditions = [
            start < counted.limit,
            self.iterations >= _FEWEST_ITERATIONS,
            self.iterations < _MOST_ITERATIONS,
        ]
        self.values = {self.counter: start + scalar.cast(self.index, start.dtype)}
        self.before: Block = []
        self.after: Block = [Store(counted.register, counted.limit - 1)]
        if self.again is not None:
            self.iterations = scalar.minimum(self.iterations, accumulators.STRIP)
            self.after = [
                Store(counted.register, start + scalar.cast(self.iterations, start.dtype)),
                Store(self.again, TRUE),
            ]
        self.settled: set[Statement] = set()  # The checks that the conditions imply.
        for check in walk(counted.body):
            if isinstance(check, Check):
                with contextlib.suppress(_Unsuitable):
                    self._check_ends(check)
                    self.settled.add(check)
        for position in dict.fromkeys(x for each in counted.body for access in each.accesses for x in access.operands):
            with contextlib.suppress(_Unsuitable):
                self._follow(position)
        self.body: Block = []
        self._translate(counted, *found)
        self._require_independence()
        self._allow_for_stopping()

    def _is_fixed(self, x: Expression) -> bool:
        return not x.arrays and self.inside.isdisjoint(x.symbols) and self.index not in x.symbols

    def _check_ends(self, check: Check) -> None:
        """An index that moves by a fixed step is in range throughout if it is at both ends."""
        test = check.usually[0] if check.usually else check.holds
        if self._is_fixed(check.holds):
            self.conditions.append(check.holds)
            return
        if test.op != "lt" or test.operands[0].op != "cast" or test.operands[0].dtype is not dtypes.uint64:
            raise _Unsuitable
        (index,), size = test.operands[0].operands, test.operands[1]
        narrow = index.operands[0] if index.op == "cast" else index
        if index.dtype is not INDEX or not self._is_fixed(size) or abs(step := self._step(narrow)) > _LONGEST_STEP:
            raise _Unsuitable
        # Arithmetic that wraps agrees with the plain kind wherever the plain result fits the type.
        size, first = scalar.minimum(size, min(narrow.dtype.max, INDEX.max)), self._at_first(index)
        ends = first, first + (self.iterations - 1) * step
        self.conditions += [scalar.cast(end, dtypes.uint64) < size for end in ends]
        self.values.update(dict.fromkeys([index, *check.usually[1:2]], first + self.index * step))

    def _follow(self, position: Expression) -> None:
        """Note a position that moves by a fixed step, and has no check to show that it does not wrap on the way."""
        narrow = position.operands[0] if position.op == "cast" else position
        if position in self.values or not 0 < abs(step := self._step(narrow)) <= _LONGEST_STEP:
            return
        first = self._at_first(position)
        if narrow.dtype.size < INDEX.size and narrow is not self.counter:
            last = first + (self.iterations - 1) * step
            self.conditions += [last >= narrow.dtype.min, last <= narrow.dtype.max]
        self.values[position] = first + self.index * step

    def _at_first(self, x: Expression) -> Expression:
        return scalar.substitute(x, {self.counter: self.start})

    def _step(self, x: Expression) -> int:
        if not x.dtype.is_integer:
            raise _Unsuitable
        if x is self.counter or self._is_fixed(x):
            return int(x is self.counter)
        if x.op in ("add", "sub"):
            return self._step(x.operands[0]) + self._step(x.operands[1]) * (1 if x.op == "add" else -1)
        if x.op == "mul" and x.operands[1].op == "constant":
            return self._step(x.operands[0]) * int(x.operands[1].value)
        if x.op == "cast" and (x.operands[0] is self.counter or x.dtype.size <= x.operands[0].dtype.size):
            return self._step(x.operands[0])
        raise _Unsuitable

    def _unsettled(self, block: Block) -> Block:
        return [each.with_blocks(self._unsettled) for each in block if each not in self.settled]

    def _translate(
        self, counted: CountedLoop, summed: list[accumulators.Accumulator], running: set[Expression]
    ) -> None:
        """Registers other than the counter must be sums, or not be read."""
        steps = [
            each
            for each in self._unsettled(counted.body)
            if not (isinstance(each, Let) and (each.symbol is self.counter or each.symbol in running))
            and not (isinstance(each, Store) and each.target in counted.following)
        ]
        for accumulator in summed:
            before, inside, after = accumulator.parts(self.index, self.iterations)
            self.before += before
            steps += inside
            self.after += after
        self.body = [each.rewritten(lambda x: scalar.substitute(x, self.values)) for each in steps]
        registers = {register.detail.buffer for register in counted.following}
        if any(new.arrays for new in counted.following.values()) or any(
            running & each.footprint.uses or registers & each.footprint.reads for each in self.body
        ):
            raise _Unsuitable

    def _require_independence(self) -> None:
        """No iteration may touch an element that another one writes."""
        accesses, own = [access for each in self.body for access in each.accesses], scratch(self.body)
        moving = {x for x in self.values.values() if x.dtype is INDEX and slope(x, self.index) not in (None, ZERO)}
        moving.add(self.index)
        for target in (each.target for each in walk(self.body) if isinstance(each, Store)):
            if target.detail.buffer in own:
                continue
            if target.detail.buffer.home in own or not self.inside.isdisjoint(target.detail.symbols):
                raise _Unsuitable
            for other in accesses:
                if other.detail.buffer.home is not target.detail.buffer.home:
                    continue
                if other.detail.shape != target.detail.shape:
                    raise _Unsuitable
                pairs = list(zip(target.operands, other.operands))
                if not any(first is second and first in moving for first, second in pairs):
                    fixed = [pair for pair in pairs if all(map(self._is_fixed, pair))]
                    self.conditions.append(~scalar.every(scalar.equal(*pair) for pair in fixed))

    def _allow_for_stopping(self) -> None:
        """Make the checks that are left part of the kernel. Neither they nor Ctrl-C may stop a Variable's update."""
        written = {buffer.home for each in self.body for buffer in each.footprint.writes} - scratch(self.body)
        has_checks = speculation.has_checks(self.body)
        if any(x.role is Role.VARIABLE for x in written) and (has_checks or any(x.regions for x in self.body)):
            raise _Unsuitable
        if has_checks:
            if not speculation.fails_alike_again(self.body, written):
                raise _Unsuitable
            self.conditions.append(self.iterations < _MOST_ATTEMPTED)
            self.body = speculation.speculate(self.body, succeeded := scalar.symbol(dtypes.bool))
            self.after = [If(succeeded, self.after, [], likely=True)]
