"""Shorten the chain from one iteration of a scalar loop to the next.

In `min(a, min(b, c))`, if `c` is what the last iteration made of this very minimum, the iteration waits for two steps.
As `min(min(a, b), c)` it waits for one. Dynamic programmes spend most of their time on just that chain.
"""

from __future__ import annotations

from autograph.runtime.loops import scalar
from autograph.runtime.loops.scalar import Expression
from autograph.runtime.loops.statements import Block, For, Let, Program, Statement, Store, While


def run(program: Program) -> Block:
    return _between_kernels(program.body)


def _between_kernels(block: Block) -> Block:
    block = [each if isinstance(each, For) else each.with_blocks(_between_kernels) for each in block]
    return [each.with_blocks(_shorten) if isinstance(each, While) else each for each in block]


def _shorten(body: Block) -> Block:
    values = {each.symbol: each.value for each in body if isinstance(each, Let)}
    stored = {each.target: each.value for each in body if isinstance(each, Store)}
    following = {symbol: stored[load] for symbol, load in values.items() if not load.operands and load in stored}

    def ancestors(x: Expression) -> set[Expression]:
        found, pending = set(), list(x.symbols)
        while pending:
            if (symbol := pending.pop()) not in found:
                found.add(symbol)
                pending += values[symbol].symbols if symbol in values else ()
        return found

    def waits_for(term: Expression, result: Expression) -> bool:
        """Whether the term reads, from a register or an array, something that the last iteration made of the result."""
        loads = (values[symbol] for symbol in ancestors(term) if symbol in values and values[symbol].op == "load")
        sources = (stored.get(scalar.substitute(load, following)) for load in loads)
        return any(source is not None and result in ancestors(source) for source in sources)

    def regrouped(statement: Statement) -> Statement:
        if not isinstance(statement, Let) or (op := statement.value.op) not in ("min", "max"):
            return statement
        for outer, inner in (statement.value.operands, statement.value.operands[::-1]):
            if inner in values and values[inner].op == op and not waits_for(outer, statement.symbol):
                for early, late in (values[inner].operands, values[inner].operands[::-1]):
                    if waits_for(late, statement.symbol) and not waits_for(early, statement.symbol):
                        return statement.changed(value=scalar.combined(op, [outer, early, late]))
        return statement

    return list(map(regrouped, body))
