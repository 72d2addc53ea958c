"""Scalar replacement: keep in a register an element that one iteration has, and that the next one loads.

Examples are `y[i - 1]` in `y[i] = f(y[i - 1])`, and `c[i, j]` in a loop over `k`. A float takes longer to come back
from memory than most such steps take to compute. The stores stay, so memory is right wherever the loop stops.
"""

from __future__ import annotations

from autograph.runtime import dtypes
from autograph.runtime.loops import lanes, scalar
from autograph.runtime.loops.memory import Buffer
from autograph.runtime.loops.polynomials import expanded
from autograph.runtime.loops.scalar import FALSE, TRUE, Expression
from autograph.runtime.loops.statements import Allocate, Block, Check, For, If, Let, Program, Store, While, walk
from autograph.runtime.lower.passes.forwarding import is_element, may_change
from autograph.runtime.lower.passes.inductions import Induction, inductions

_MOST_KEPT = 12
_HEAVIEST = 500  # A longer body has no registers to spare, and time to wait for a load.


def run(program: Program) -> Block:
    return _each(program.body)


def _each(block: Block) -> Block:
    result: Block = []
    for each in block:
        if isinstance(each, While) and not any(isinstance(inner, (For, While)) for inner in walk(each.body)):
            result += _replaced(each) if each.weight < _HEAVIEST else [each]
        else:
            in_lanes = isinstance(each, For) and (each.dot or lanes.suits_lanes(each))  # They cannot take a branch.
            result.append(each if in_lanes else each.with_blocks(_each))
    return result


def _replaced(loop: While) -> Block:
    counters = inductions(loop)
    loads = [each.value for each in walk(loop.body) if isinstance(each, Let) and is_element(each.value)]
    known = loop.footprint.uses | {each.name for each in counters}
    before: Block = []
    body, count = loop.body, 0
    for load in dict.fromkeys(loads):
        is_foreseen = load.symbols <= known and load.detail.symbols <= loop.footprint.uses
        if is_foreseen and count < _MOST_KEPT and (kept := _Kept(loop, counters, load).replace(body)):
            before, body, count = before + kept[0], kept[1], count + 1
    return [*before, loop.changed(body=body) if count else loop]


def _register(dtype: dtypes.DType) -> Expression:
    return Buffer(dtype).shaped(())[()]


class _Kept:
    """A register for what one load will give in the next iteration."""

    def __init__(self, loop: While, counters: list[Induction], load: Expression) -> None:
        self.loop, self.load = loop, load
        self.first_load = scalar.substitute(load, {each.name: each.register for each in counters})
        following = {each.name: each.following for each in counters}
        checks = [each for each in walk(loop.body) if isinstance(each, Check) and each.usually]
        self.indices = {each.usually[1]: each.usually[2] for each in checks}  # For positions that may wrap round.
        self.register, self.old = _register(load.dtype), scalar.symbol(load.dtype)
        self.next_load = scalar.substitute(load, following)
        self.next_indices = [scalar.substitute(x, following) for x in self._indices(load)]
        self.is_first = scalar.symbol(dtypes.bool)
        self.loads_ahead = False  # Whether the first iteration's value is loaded before the loop.
        self.uses = 0

    def replace(self, body: Block) -> tuple[Block, Block] | None:
        """What goes before the loop, and the new body; or None if the element cannot be kept, or gains nothing."""
        is_written = any(buffer.home is self.load.detail.buffer.home for buffer in self.loop.footprint.writes)
        self.loads_ahead = self._is_certain(body)
        if not (is_written or (self.loads_ahead and self.next_load is self.load)):
            return None
        body, _, is_held = self._walk(body, is_fresh=True, is_held=False)
        if not (is_held and self.uses):
            return None
        before, top = [Allocate(self.register.detail)], [Let(self.old, self.register)]
        if self.loads_ahead:
            ahead = If(self.loop.test, [Store(self.register, self.first_load)], [], likely=True)
            return [*before, ahead], [*top, *body]
        flag = _register(dtypes.bool)
        start = [Store(self.register, scalar.constant(0, self.load.dtype)), Allocate(flag.detail), Store(flag, TRUE)]
        return [*before, *start], [*top, Let(self.is_first, flag), Store(flag, FALSE), *body]

    def _is_certain(self, body: Block) -> bool:
        """Whether every iteration gets as far as the load. If not, its place may not exist."""
        for each in body:
            if isinstance(each, Let) and each.value is self.load:
                return True
            if not all(isinstance(inner, (Let, Store, Allocate, If)) for inner in walk([each])):
                break
        return False

    def _indices(self, access: Expression) -> list[Expression]:
        return [self.indices.get(position, position) for position in access.operands]

    def _is_next(self, access: Expression) -> bool:
        if not is_element(access) or access.detail is not self.load.detail:
            return False
        return all(expanded(a - b).value == 0 for a, b in zip(self._indices(access), self.next_indices))

    def _walk(self, block: Block, is_fresh: bool, is_held: bool) -> tuple[Block, bool, bool]:
        """The element `is_fresh` until it may have changed. The next one `is_held` while the register has it."""
        result: Block = []
        for each in block:
            if isinstance(each, If):
                sides, fresh, held = zip(*[self._walk(side, is_fresh, is_held) for side in each.blocks()])
                result.append(each.changed(then=sides[0], otherwise=sides[1]))
                is_fresh, is_held = all(fresh), all(held)
                continue
            result += self._use(each) if isinstance(each, Let) and each.value is self.load and is_fresh else [each]
            is_fresh = is_fresh and not may_change(each, self.load)
            is_held = is_held and not may_change(each, self.next_load)
            match each:
                case Let(value, element) | Store(element, value) if not (is_held or value.arrays):
                    if is_held := self._is_next(element):
                        result.append(Store(self.register, value))
        return result, is_fresh, is_held

    def _use(self, let: Let) -> Block:
        self.uses += 1
        if self.loads_ahead:
            return [Let(let.symbol, self.old)]
        value = _register(self.load.dtype)
        chosen = If(self.is_first, [Store(value, self.load)], [Store(value, self.old)], likely=False)
        return [Allocate(value.detail), chosen, Let(let.symbol, value)]
