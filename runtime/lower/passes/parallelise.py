"""Automatic parallelisation: make a user's counted loop a kernel, if its iterations are independent but for sums.

    while test:                         if every index is in range at both ends of the loop:
        check i; check i + 1                for all iterations:
        y[i] = x[i] + x[i + 1]     ->           y[i] = x[i] + x[i + 1];  reduce y[i]
        total += y[i]                   while test: as before

The While stays. It runs all the iterations of a loop that is short, counts from the end of an axis, or is going to
fail; and the last one, if that leaves something in other registers. An iteration may hold loops, branches, arrays of
its own and other checks, as a search for each element does. Threads then share the iterations, even if vectors cannot.

The kernel takes a *strip* of the iterations at a time where some of their steps must follow in order, or where it
writes memory that the caller would see after a failure or Ctrl-C.
"""

from __future__ import annotations

import contextlib
import math

from autograph.runtime import dtypes
from autograph.runtime.loops import costs, scalar
from autograph.runtime.loops.memory import Array, Buffer, Role
from autograph.runtime.loops.scalar import FALSE, INDEX, ONE, ZERO, Expression
from autograph.runtime.loops.statements import (
    Allocate,
    Block,
    Check,
    Dot,
    For,
    Host,
    If,
    Let,
    Program,
    Reduce,
    Statement,
    Store,
    Swap,
    While,
    walk,
)
from autograph.runtime.lower.passes import accumulators, fission, if_conversion, shadows, speculation, trip_counts
from autograph.runtime.lower.passes.counted_loops import CountedLoop, initial_value, recognise, scratch
from autograph.runtime.lower.passes.fission import homes
from autograph.runtime.lower.passes.iteration_space import IterationSpace, Unsuitable

_FEWEST_ITERATIONS = 16
_MOST_ATTEMPTED = 1 << 26  # An error is raised only after all the iterations of a strip have been tried.
_HEAVIEST_FOR_VECTORS, _HEAVIEST = 400, 1200
_WORTH_STORING = 32  # The weight of an iteration that takes well over the wait for one addition.
_WORTH_COPYING = 32  # The work of an iteration, for each element of its shadow copies.
_WORTH_THREADS = 2 * costs.GRAIN // costs.SCALAR_SLOWDOWN
_LARGEST_SHADOW = 1 << 24  # Elements.
_UNINTERRUPTED = 1 << 31  # The work of a strip that Ctrl-C has to wait for: about a second's.
_IN_KERNELS = (Let, Store, Check, Reduce, Dot, If, While, For, Allocate, Swap)


def run(program: Program) -> Block:
    """First the innermost loops, for vectors. Then the outermost, for threads."""
    whole = if_conversion.whole_arrays(program)
    served: set[Statement] = set()  # The loops that have a shortcut.
    originals: dict[Statement, Statement] = {}  # Of the loops that have had shortcuts put inside them.

    def between_kernels(block: Block, for_threads: bool, is_repeated: bool = False) -> Block:
        result: Block = []
        for each in block:
            shortcut: Block = []
            if isinstance(each, While) and each not in served and _is_plain(each, for_threads):
                with contextlib.suppress(Unsuitable):
                    shortcut = _shortcut(each, originals.get(each, each), result, whole, for_threads, is_repeated)
            if each.regions and not (shortcut or isinstance(each, For)):
                repeats = is_repeated or isinstance(each, While)
                original, each = each, each.with_blocks(lambda inner: between_kernels(inner, for_threads, repeats))  # noqa: B023
                originals[each] = original
            served.update([each] if shortcut else [])
            result += [*shortcut, each]
        return result

    return between_kernels(between_kernels(program.body, for_threads=False), for_threads=True)


def _is_plain(loop: While, for_threads: bool) -> bool:
    is_long = loop.max_iterations is None or loop.max_iterations > (1 if for_threads else _FEWEST_ITERATIONS)
    if not (loop.is_users and is_long and loop.weight < (_HEAVIEST if for_threads else _HEAVIEST_FOR_VECTORS)):
        return False
    return for_threads or not any(isinstance(each, (For, While)) for each in walk(loop.body))


def _shortcut(
    loop: While, original: Statement, before: Block, whole: set[Array], for_threads: bool, is_repeated: bool
) -> Block:
    """What runs ahead of a loop, and leaves it little or nothing to do."""
    calls_python = any(isinstance(each, Host) for each in walk(loop.body))
    loop = loop.with_blocks(speculation.without_rare_calls) if calls_python else loop
    if not all(isinstance(each, _IN_KERNELS) for each in walk(loop.body)):
        raise Unsuitable
    if (counted := recognise(loop, any_step=True)) is None or abs(counted.step) > counted.counter.dtype.max // 4:
        raise Unsuitable
    kernel = _Kernel(loop, counted, before, calls_python)
    if not for_threads and any(each.regions for each in kernel.body):
        kernel.body = if_conversion.convert(kernel.body, kernel.space, whole)
    has_regions, has_checks = any(each.regions for each in kernel.body), speculation.has_checks(kernel.body)
    if not (has_regions or has_checks) if for_threads else has_regions:
        raise Unsuitable
    if has_checks and not for_threads:
        kernel.run_past_failures(whole)
    space, work = kernel.space, None
    is_long = space.count >= _FEWEST_ITERATIONS
    if for_threads:
        middle = {counted.counter: space.value_of(counted.counter, space.count // 2)}
        estimate = trip_counts.estimate(original.blocks()[0], middle, kernel.is_outer)
        work = estimate.least if is_repeated else estimate.most  # Starting threads in vain once costs little.
        total = trip_counts.product(space.count, work)
        if (total.value or math.inf) < _WORTH_THREADS:
            raise Unsuitable
        if not any(isinstance(each, For) for each in walk(kernel.body)):  # Those could have the threads instead.
            is_long |= (space.count > 1) & (total >= _WORTH_THREADS)
        kernel.allow_for_stopping(estimate)
    if (guard := scalar.every([is_long, *space.conditions])) is FALSE:
        raise Unsuitable
    return [*kernel.named, If(loop.test & guard, kernel.statements(work), [], likely=True)]


class _Kernel:
    """The body of the For, and what goes around it. The conditions for all that are those of its `space`."""

    def __init__(self, loop: While, counted: CountedLoop, before: Block, calls_python: bool) -> None:
        self.loop, self.counted, self.index = loop, counted, scalar.symbol(name="i")
        self.named: Block = []
        starts = {}
        for register in counted.steps:
            if (start := initial_value(register, before)) is None:
                self.named.append(Let(start := scalar.symbol(register.dtype), register))
            starts[register] = start
        unread = counted.following.keys() - counted.state.keys()
        self.space = IterationSpace(counted, starts, leaves_last=unread != {loop.test})
        self.strip: Expression | None = None  # The most iterations to take at once.
        self.speculate = speculation.speculate
        self.after: Block = []
        self.commit: Block = []  # The body of a second kernel, which runs if the first succeeds.
        self.is_stricter = calls_python  # Whether its checks may fail where the loop's would not.
        self.body, self.in_order, self.before = fission.split(*self._without_sums(unread), self.index)
        if calls_python and speculation.has_checks(self.in_order):  # Only the kernel can give up without raising.
            raise Unsuitable
        if self.in_order:
            self._require_worth_splitting()
            self._take_at_most(scalar.constant(fission.STRIP))
        if not any(each.accesses or isinstance(each, Reduce) for each in self.body):
            raise Unsuitable
        own = scratch([*self.before, *self.body])
        self.written = homes(buffer for each in self.body for buffer in each.footprint.writes) - own
        self._require_private_scratch()
        self._require_plain_products()
        self.space.require_independence(self.body, self.written)
        self.seen = {buffer for buffer in self.written if buffer.role is Role.VARIABLE}  # Even after a failure.
        if self.seen and (speculation.has_checks(self.in_order) or _writes_variables(self.in_order)):
            raise Unsuitable

    def _without_sums(self, unread: set[Expression]) -> tuple[Block, list[Expression]]:
        """The steps of an iteration, and the registers that they still carry to the next."""
        counted, space = self.counted, self.space
        left_out = {*counted.steps, *unread}
        steps = space.iteration(
            [
                each
                for each in counted.body
                if not (isinstance(each, Let) and each.value in counted.steps)
                and not (isinstance(each, Store) and each.target in left_out)
            ]
        )
        if any(x.detail.buffer in each.footprint.reads | each.footprint.writes for x in left_out for each in steps):
            raise Unsuitable
        carried = [register for register in counted.state if register not in left_out]
        for register in list(carried):
            steps, after, is_stricter = accumulators.separate(steps, register, space)
            self.after += after
            self.is_stricter |= is_stricter
            if after:
                carried.remove(register)
        return steps, carried

    def is_outer(self, x: Expression) -> bool:
        """Whether an expression has its value before the loop."""
        return not x.arrays and x.symbols <= self.loop.footprint.uses | self.space.symbols

    def _require_worth_splitting(self) -> None:
        inside, weight = list(walk(self.body)), sum(each.weight for each in self.body)
        parts = scalar.walk(x for each in inside for x in each.expressions())
        is_slow = any(x.op == "maths" for x in parts) or any(isinstance(each, (For, While)) for each in inside)
        if not (is_slow or weight >= max(_WORTH_STORING, sum(each.weight for each in self.in_order))):
            raise Unsuitable

    def _require_private_scratch(self) -> None:
        """Memory may be made, grown and exchanged only among the buffers that last for one iteration."""
        own = scratch(self.body)
        for each in walk(self.body):
            if isinstance(each, (Allocate, Swap)) and not homes(each.footprint.writes) <= own:
                raise Unsuitable

    def _require_plain_products(self) -> None:
        """A product's blocks get their memory before the kernel starts, and its right operand may be packed then."""
        for step in self.body:
            for each in walk([step]):
                if isinstance(each, For) and (dot := each.dot):
                    is_sized = all(map(self.space.is_fixed, [dot.extent, *[level.extent for level in each.nest]]))
                    if not is_sized or not (isinstance(step, For) or self.space.number in dot.right.symbols):
                        raise Unsuitable

    def _take_at_most(self, iterations: Expression) -> None:
        self.strip = iterations if self.strip is None else scalar.minimum(iterations, self.strip)

    def allow_for_stopping(self, work: trip_counts.Work) -> None:
        """Neither a check nor Ctrl-C may leave memory that is seen, or read again, with only some iterations done."""
        if speculation.has_checks(self.body):
            copied = self._shadow(self._spoilt_by_a_failure(), _LARGEST_SHADOW)
        elif not work.is_bounded or any(map(_may_run_out, walk(self.body))):
            copied = self._shadow(self.seen, _LARGEST_SHADOW)
        else:
            copied = ZERO
            if self.seen:  # It will not poll.
                self.space.conditions.append(work.most < _UNINTERRUPTED // 4)
                self._take_at_most(scalar.cast(_UNINTERRUPTED / work.most, INDEX))
        if copied is not ZERO:
            self.space.conditions.append(trip_counts.product(copied, scalar.constant(_WORTH_COPYING)) <= work.least)

    def run_past_failures(self, whole: set[Array]) -> None:
        """If no check is what keeps an access in range, as that of `math.sqrt` is not, none needs a branch."""
        # The conditions for a sum that may overflow would keep an outer loop from sharing it among threads.
        if self.is_stricter or any(map(_may_run_out, self.body)):
            raise Unsuitable
        rows = scratch(self.before)
        accesses = [x for each in self.body for x in each.accesses if x.detail.buffer not in rows]
        if_conversion.require_harmless(self.body, accesses, self.space, whole)
        if self._shadow(self._spoilt_by_a_failure(), fission.STRIP, by_elements=True) is not ZERO:
            self.space.conditions.append(self.space.count >= 2 * _FEWEST_ITERATIONS)
        self.speculate = speculation.speculate_past_failures

    def _spoilt_by_a_failure(self) -> set[Buffer]:
        """The buffers that must be as they were, if the loop is to run again after a check has failed."""
        self.space.conditions.append(self.space.count < _MOST_ATTEMPTED)
        both = [*self.body, *self.in_order]
        if self.is_stricter or _writes_variables(both) or not speculation.fails_alike_again(both, self.written):
            return self.seen | self.written & homes(buffer for each in self.body for buffer in each.footprint.reads)
        return set()

    def _shadow(self, buffers: set[Buffer], room: int, by_elements: bool = False) -> Expression:
        """Give buffers shadows of about `room` elements in all, and say how many an iteration takes."""
        copied, rows = ZERO, scalar.symbol(name="size")
        for buffer in sorted(buffers, key=lambda buffer: buffer.serial):
            allocations, self.body, commit, slab = shadows.shadow(self.body, buffer, self.space, self.index, rows)
            if by_elements and slab is not ONE:
                raise Unsuitable
            self.before += allocations
            self.commit += commit
            copied += slab
        if buffers:
            self._take_at_most(most := scalar.maximum(scalar.constant(room) // scalar.maximum(copied, 1), 1))
            self.before.insert(0, Let(rows, scalar.minimum(self.space.count, most)))
        return copied

    def statements(self, work: Expression | None) -> Block:
        """All that runs if the conditions hold. `work` is that of an iteration, if the statements do not show it."""
        space, counted, location = self.space, self.counted, self.loop.location
        first = ZERO if self.strip is None else scalar.symbol(name="i")
        extent = space.count if self.strip is None else scalar.minimum(space.count - first, self.strip)

        def numbered(block: Block) -> Block:
            number = {space.number: self.index if first is ZERO else first + self.index}
            return [each.rewritten(lambda x: scalar.substitute(x, number)) for each in block]

        body, after, done = numbered(self.body), list(self.after), Buffer(INDEX).shaped(())[()]
        after += [For(self.index, extent, numbered(self.commit), location=location)] if self.commit else []
        after += fission.serially(self.index, extent, numbered(self.in_order)) if self.in_order else []
        after += [Store(each, space.value_of(counted.state[each], first + extent)) for each in counted.steps]
        after.append(Store(self.loop.test, counted.goes_on(space.value_of(counted.counter, first + extent))))
        after += [] if first is ZERO else [Store(done, first + extent)]
        if speculation.has_checks(body):
            body = self.speculate(body, succeeded := scalar.symbol(dtypes.bool))
            after = [If(succeeded, after, [], likely=True)]
        if work is not None:
            work = scalar.cast(scalar.minimum(trip_counts.product(extent, work), _UNINTERRUPTED), INDEX)
        steps = [For(self.index, extent, body, location=location, work=work), *after]
        if first is ZERO:
            return [*self.before, *steps]
        strips = While(done < space.count, [Let(first, done), Store(done, space.count), *steps], None, location, True)
        return [*self.before, Allocate(done.detail), Store(done, ZERO), strips]


def _writes_variables(block: Block) -> bool:
    return any(buffer.home.role is Role.VARIABLE for each in block for buffer in each.footprint.writes)


def _may_run_out(statement: Statement) -> bool:
    """Whether it asks for memory in the course of an iteration."""
    return isinstance(statement, Allocate) and (statement.array.size.op != "constant" or statement.keep is not ZERO)
