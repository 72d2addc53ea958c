"""Redundant load elimination: in scalar code, reuse the value that an element was last given or found to have.

LLVM does this only up to the next store, since it cannot tell that two buffers never overlap.
"""

from __future__ import annotations

from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Role
from autograph.runtime.loops.polynomials import expanded
from autograph.runtime.loops.scalar import Expression
from autograph.runtime.loops.statements import Block, For, Host, If, Let, Program, Statement, Store, walk

Known = dict[Expression, Expression]  # By load.
_MOST_KNOWN = 32  # More would not stay in registers anyway.


def run(program: Program) -> Block:
    return _forward(program.body, {}, {})


def is_element(access: Expression) -> bool:
    """Whether it is a load whose place depends on symbols alone, and that is not of a register."""
    return access.op == "load" and bool(access.operands) and not any(index.arrays for index in access.operands)


def may_change(statement: Statement, element: Expression) -> bool:
    home = element.detail.buffer.home
    if isinstance(statement, Store):
        if statement.target.detail is not element.detail:
            return statement.target.detail.buffer.home is home
        return not any(expanded(a - b).value for a, b in zip(statement.target.operands, element.operands))
    if home.role is not Role.OWNED and any(isinstance(each, Host) for each in walk([statement])):
        return True
    return any(buffer.home is home for buffer in statement.footprint.writes)


def _one_access_each(statement: Statement) -> Block:
    """An update such as `x[i] += y` as a load, arithmetic and a store."""
    if not (
        isinstance(statement, Store) and is_element(target := statement.target) and target in statement.accesses[:-1]
    ):
        return [statement]
    old, new = scalar.symbol(target.dtype), scalar.symbol(target.dtype)
    value = scalar.transform(statement.value, lambda x: bool(x.arrays), lambda x: old if x is target else x)
    return [Let(old, target), Let(new, value), Store(target, new)]


def _forward(block: Block, known: Known, aliases: dict[Expression, Expression]) -> Block:
    result: Block = []
    for each in (step for statement in block for step in _one_access_each(statement)):
        if not aliases.keys().isdisjoint(each.own_footprint.uses):
            each = each.with_expressions(lambda x: scalar.substitute(x, aliases))
        if isinstance(each, Let) and each.value in known:
            if known[each.value].op == "symbol" and not scalar.is_size(each.symbol):  # Equal indices then look equal.
                aliases[each.symbol] = known[each.value]
            each = Let(each.symbol, known[each.value])
        elif isinstance(each, If):
            each = each.with_blocks(lambda side: _forward(side, known.copy(), aliases))
        for load in [] if isinstance(each, Let) else [load for load in known if may_change(each, load)]:
            del known[load]
        match each:
            case Let(value, element) | Store(element, value) if is_element(element) and not value.arrays:
                known[element] = value
                if len(known) > _MOST_KNOWN:
                    del known[next(iter(known))]
            case For() | If():
                pass
            case _:
                each = each.with_blocks(lambda body: _forward(body, known.copy(), aliases))
        result.append(each)
    return result
