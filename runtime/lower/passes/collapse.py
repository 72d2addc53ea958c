"""Loop collapsing: join two nested loops that walk memory as one would, for longer vectors and fairer chunks."""

from __future__ import annotations

from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import stride
from autograph.runtime.loops.scalar import ZERO
from autograph.runtime.loops.statements import Block, For, Program, Reduce, Statement, Store, walk


def run(program: Program) -> Block:
    return _each(program.body)


def _each(block: Block) -> Block:
    return [each if isinstance(each, For) and each.dot else _collapse(each.with_blocks(_each)) for each in block]


def _collapse(outer: Statement) -> Statement:
    if not isinstance(outer, For):
        return outer
    rest = [each for each in outer.body if not isinstance(each, Reduce)]
    inner = rest[0] if len(rest) == 1 else None
    if not isinstance(inner, For) or inner.serial != outer.serial or not _walks_as_one(outer, inner):
        return outer
    if (body := carrying_reductions(outer.body, inner)) is None:
        return outer
    # The inner index now runs past the end of its axis, into the next row. Addresses are all that it is used for.
    loop = inner.changed(extent=scalar.product([outer.extent, inner.extent]), body=body)
    return loop.rewritten(lambda x: scalar.substitute(x, {outer.index: ZERO}))


def carrying_reductions(outer: Block, inner: For) -> Block | None:
    """The inner loop's body, reducing straight into the outer body's symbols, if those only carry its totals on."""
    reductions = [each for each in outer if isinstance(each, Reduce)]
    carried = {(x.value, x.combine): x.symbol for x in reductions}
    if len(carried) < len(reductions) or carried.keys() != {(x.symbol, x.combine) for x in inner.reductions}:
        return None
    return [
        each.changed(symbol=carried[each.symbol, each.combine]) if isinstance(each, Reduce) else each
        for each in inner.body
    ]


def _walks_as_one(outer: For, inner: For) -> bool:
    indices = {outer.index, inner.index}
    roots = [x for each in walk([inner]) for x in ([each.value] if isinstance(each, Store) else each.expressions())]
    if inner.extent.arrays or any(x in indices for x in scalar.walk(roots, lambda x: x.op != "load")):
        return False
    for access in inner.accesses:
        across, along = stride(access, outer.index), stride(access, inner.index)
        if along is None or across is not scalar.product([along, inner.extent]):
            return False
    return True
