"""What a back end with thousands of threads needs to see in a loop program: registers, nests, scans and scatters."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from autograph.runtime.loops import costs, scalar
from autograph.runtime.loops.memory import Array, Buffer, flat_position
from autograph.runtime.loops.scalar import INDEX, ONE, ZERO, Expression
from autograph.runtime.loops.statements import Allocate, Block, Dot, For, Host, If, Let, Program, Reduce, Store, Swap
from autograph.runtime.lower.passes.collapse import carrying_reductions

WARP = 32


@dataclasses.dataclass(eq=False)
class Atomic(Store):
    """Combine `value` into the target, whichever other iterations do so at the same time."""

    combine: str


def registers(program: Program) -> set[Buffer]:
    """The buffers of one element that need no memory, since only the thread that declares one writes it."""
    owners: dict[Buffer, For | None] = {}
    in_memory = {output.buffer for output in program.outputs if isinstance(output, Array)}

    def visit(block: Block, owner: For | None) -> None:
        for each in block:
            if isinstance(each, Allocate):
                owners[each.array.buffer] = owner
            elif isinstance(each, (Host, Swap)):
                in_memory.update(each.footprint.reads | each.footprint.writes)
            elif isinstance(each, Store) and owners.get(each.target.detail.buffer, each) is not owner:
                in_memory.add(each.target.detail.buffer)
            arrays = frozenset(each.writes()).union(*[x.arrays for x in each.expressions()])
            in_memory.update(array.buffer.home for array in arrays if array.shape or array.buffer.overwrites)
            for inner in each.blocks():
                visit(inner, each if isinstance(each, For) and (owner is None or not each.serial) else owner)

    visit(program.body, None)
    return {buffer for buffer in owners if buffer not in in_memory and buffer.overwrites is None}


def as_reduction(dot: Dot) -> For:
    """The plain loop for a Dot that is not in a kernel of its own."""
    dtype = dot.symbol.dtype
    term = scalar.cast(dot.left, dtype) * scalar.cast(dot.right, dtype)
    return For(dot.index, dot.extent, [Reduce(dot.symbol, "add", scalar.constant(0, dtype), term)])


def work_in_one_block(block: Block) -> int | None:
    """The scalar operations, if they are known. Products get no tiles there, and so no discount."""

    def plain(block: Block) -> Block:
        return [as_reduction(each) if isinstance(each, Dot) else each.with_blocks(plain) for each in block]

    return costs.work(plain(block)).value


def written(statements: Block) -> set[Buffer]:
    return {buffer.home for each in statements for buffer in each.footprint.writes}


def reads_any(x: Expression, buffers: set[Buffer]) -> bool:
    return any(array.buffer.home in buffers for array in x.arrays)


class Nest(NamedTuple):
    """Parallel loops whose iterations can be numbered as those of one. The body's reductions are the outermost's."""

    levels: list[For]
    body: Block

    @classmethod
    def of(cls, loop: For) -> Nest:
        levels, body = [loop], loop.body
        while not loop.serial and (rest := [each for each in body if not isinstance(each, Reduce)]):
            *lets, inner = rest
            if not isinstance(inner, For) or inner.serial:
                break
            own = {level.index for level in levels}.union(*[each.defines() for each in lets])
            if inner.extent.arrays or not own.isdisjoint(inner.extent.symbols):
                break
            if not all(isinstance(each, Let) and not reads_any(each.value, written([inner])) for each in lets):
                break
            if (joined := carrying_reductions(body, inner)) is None:
                break
            levels, body = [*levels, inner], [*lets, *joined]
        return cls(levels, body)

    @property
    def iterations(self) -> Expression:
        return scalar.product(level.extent for level in self.levels)


def _expanded(x: Expression, block: Block) -> Expression:
    """`x` with the block's names replaced by their values."""
    for each in reversed(block):
        if isinstance(each, Let):
            x = scalar.substitute(x, {each.symbol: each.value})
    return x


def _other_operand(x: Expression, operand: Expression, combinations: Sequence[str]) -> Expression | None:
    return x.operands[x.operands[0] is operand] if x.op in combinations and operand in x.operands else None


class Scan(NamedTuple):
    """A serial loop whose iterations pass on nothing but a running total. Given its total, each can run by itself."""

    register: Expression
    combine: str
    term: Expression  # What an iteration other than the first combines with the total.
    following: Expression  # The total after any iteration.
    body: Block

    @classmethod
    def of(cls, loop: For, registers: set[Buffer]) -> Scan | None:
        body, changed = loop.body, written([loop])
        if not loop.serial or (loop.extent.value or WARP) < WARP or not all(isinstance(x, (Let, Store)) for x in body):
            return None
        stores, last = [each for each in body[:-1] if isinstance(each, Store)], body[-1] if body else None
        if not (isinstance(last, Store) and last.target.detail.buffer in registers):
            return None
        register, step = last.target, _expanded(last.value, body)
        following = step
        if step.op == "select" and step.operands[0] is scalar.equal(loop.index, ZERO):
            step = step.operands[2]
        term = _other_operand(step, register, ("add", "mul"))
        in_memory = changed - {register.detail.buffer}
        if term is None or reads_any(term, changed) or len(in_memory) != len(stores):
            return None
        if any(reads_any(x, in_memory) for each in body for x in each.expressions()):
            return None
        body = list(body)
        for store in stores:
            if store.target.operands == (register,) and step.op == "add" and scalar.is_flag(term):
                # The iterations with one total store to one place. The last of them is the one that changes the total.
                wins = scalar.not_equal(term, 0) | scalar.equal(loop.index, loop.extent - 1)
                body[body.index(store)] = If(wins, [store], [])
            elif loop.index not in store.target.operands:
                return None
        return cls(register, step.op, term, following, body)


def parallelise_scatters(program: Program) -> Block:
    """A pass that rewrites the kernels which are serial only because several iterations may store to one element."""
    return _between_kernels(program.body)


def _between_kernels(block: Block) -> Block:
    result: Block = []
    for each in block:
        result += _without_order(each) if isinstance(each, For) else [each.with_blocks(_between_kernels)]
    return result


def _without_order(loop: For) -> Block:
    levels = [level for level in loop.nest if level.extent is not ONE or level.index in level.body[0].footprint.uses]
    body, indices = loop.nest[-1].body, {level.index for level in levels}
    serial, store = [level for level in levels if level.serial], body[-1] if body else None
    if not (serial and isinstance(store, Store) and all(isinstance(each, Let) for each in body[:-1])):
        return [loop]
    if any(level.extent.arrays or not indices.isdisjoint(level.extent.symbols) for level in levels):
        return [loop]
    target, value, changed = _expanded(store.target, body), _expanded(store.value, body), written([loop])
    if any(reads_any(index, changed) for index in target.operands) or not indices >= (
        {level.index for level in loop.nest} & (target.symbols | value.symbols)
    ):
        return [loop]

    def nested(order: Sequence[For], inner: Block, keep_order: bool = False) -> Block:
        for level in reversed(order):
            inner = [level.changed(body=inner, serial=level.serial and keep_order)]
        return inner

    if (scalar.product(level.extent for level in serial).value or WARP) >= WARP:
        term = _other_operand(value, target, ("add", "mul", "min", "max"))
        if term is not None and not reads_any(term, changed) and target.dtype.size >= 4:
            return nested(levels, [Atomic(target, term, value.op)])
        if not reads_any(
            value, changed
        ):  # The last iteration wins. So find the last for each element, and let it store.
            winners = Buffer(INDEX).shaped(target.detail.shape)
            winner = winners[target.operands]
            iteration = flat_position([level.index for level in levels], tuple(level.extent for level in levels))
            passes = (
                Store(winner, ZERO),
                Atomic(winner, iteration, "max"),
                If(scalar.equal(winner, iteration), [Store(target, value)], []),
            )
            return [Allocate(winners, location=loop.location), *[nested(levels, [each])[0] for each in passes]]
    # A parallel loop can go outside the serial ones if each of its iterations keeps to its own elements.
    accesses = [x for x in Store(target, value).accesses if x.detail.buffer.home in changed]
    columns = [set(column) for column in zip(*[x.operands for x in accesses])]
    parallel = [level for level in levels if not level.serial]
    if all(x.detail is target.detail for x in accesses) and all({level.index} in columns for level in parallel):
        return nested(parallel + serial, [Store(target, value)], keep_order=True)
    return [loop]
