"""Recognising counted loops: Whiles that count upwards by one, as `for i in tf.range(...)` and `for x in xs` do."""

from __future__ import annotations

from typing import NamedTuple

from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Array, Buffer, Role
from autograph.runtime.loops.scalar import Expression
from autograph.runtime.loops.statements import Allocate, Block, Check, Let, Statement, Store, While, walk

_DEEPEST = 12


class CountedLoop(NamedTuple):
    """A loop's body, with the names of its integers' arithmetic replaced by that arithmetic."""

    body: Block
    state: dict[Expression, Expression]  # For each register that it reads and writes, the name of its old value.
    following: dict[Expression, Expression]  # For each register that it writes, the new value.
    register: Expression  # The counter's.
    limit: Expression
    step: int = 1

    @property
    def counter(self) -> Expression:
        return self.state[self.register]

    def goes_on(self, counter: Expression) -> Expression:
        """Whether there is an iteration with this value of the counter."""
        return counter < self.limit if self.step > 0 else counter > self.limit

    def distance(self, start: Expression, limit: Expression) -> Expression:
        """How far the counter has to go."""
        first, last = (scalar.cast(x, scalar.INDEX) for x in (start, limit))
        return last - first if self.step > 0 else first - last

    @property
    def steps(self) -> dict[Expression, int]:
        """For the register of each induction variable, the constant that an iteration adds to it."""
        found = {register: _step_of(old, self.following[register]) for register, old in self.state.items()}
        return {register: step for register, step in found.items() if step}

    @property
    def indices(self) -> dict[Expression, Expression]:
        """For each position whose index may count from the end, that index."""
        return {each.usually[1]: each.usually[2] for each in self.body if isinstance(each, Check) and each.usually}


def recognise(loop: While, any_step: bool = False) -> CountedLoop | None:
    """Only for a loop that goes on while `counter + 1 < limit`, or with `any_step` the like, and keeps its limit."""
    body: Block = []
    names: dict[Expression, Expression] = {}
    # Substitution does not reach the shapes of arrays.
    in_shapes = {symbol for each in walk(loop.body) for array in _arrays(each) for symbol in array.symbols}
    for each in loop.body:
        each = each.rewritten(lambda x: scalar.substitute(x, names)) if names else each
        if isinstance(each, Let) and each.symbol not in in_shapes and _need_not_be_named(each):
            names[each.symbol] = each.value
        else:
            body.append(each)
    own = scratch(body)
    stores = [each for each in body if isinstance(each, Store) and each.target.detail.buffer not in own]
    following = {each.target: each.value for each in stores if not each.target.operands}
    state = {each.value: each.symbol for each in body if isinstance(each, Let) and each.value in following}
    test = following.get(loop.test)
    if any(register.detail.buffer.role is not Role.OWNED for register in following):
        return None  # A scalar Variable may be read and written anywhere in the body, and not just at its ends.
    if test is None or test.op != "lt" or test.arrays:
        return None
    for register, counter in state.items():
        step = _step_of(counter, following[register])
        moved, limit = test.operands if step > 0 else test.operands[::-1]
        if (step == 1 or (step and any_step)) and following[register] is moved and limit.symbols <= loop.footprint.uses:
            counted = CountedLoop(body, state, following, register, limit, step)
            # The passes put arithmetic in place of the inductions' names.
            return counted if in_shapes.isdisjoint(state[each] for each in counted.steps) else None
    return None


def _step_of(old: Expression, new: Expression) -> int:
    is_induction = old.dtype.is_integer and new.op == "add" and new.operands[0] is old
    return (is_induction and new.operands[1].value) or 0


def initial_value(register: Expression, before: Block) -> Expression | None:
    """What the statements just before a loop put in a register, if that needs no memory."""
    for each in reversed(before):
        if register.detail.buffer in each.footprint.writes:
            return each.value if isinstance(each, Store) and not each.value.arrays else None
    return None


def scratch(body: Block) -> set[Buffer]:
    """The buffers that last for only one iteration."""
    return {each.array.buffer for each in walk(body) if isinstance(each, Allocate) and each.keep is scalar.ZERO}


def _arrays(statement: Statement) -> list[Array]:
    return [*statement.reads(), *statement.writes(), *[array for x in statement.expressions() for array in x.arrays]]


def _need_not_be_named(let: Let) -> bool:
    x = let.value
    return not (x.dtype.is_floating or x.arrays or x.depth > _DEEPEST or scalar.is_size(let.symbol))
