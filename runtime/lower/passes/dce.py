"""Dead code elimination (DCE): remove what computes only symbols and buffers that nothing needs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from autograph.runtime.loops.memory import Array, Role
from autograph.runtime.loops.statements import Block, Check, For, Host, Program, Reduce, Statement, While


def run(program: Program) -> Block:
    parents: dict[Statement, Statement | None] = {}
    providers: defaultdict[object, list[Statement]] = defaultdict(list)  # By the symbol or buffer that they give.
    pending: list[Statement] = []

    def index(block: Block, parent: Statement | None) -> None:
        for statement in block:
            parents[statement], own = parent, statement.own_footprint
            given = [statement.symbol] if isinstance(statement, Reduce) else [] if statement.regions else own.defines
            for thing in (*given, *own.writes):
                providers[thing].append(statement)
            outward = any(buffer.role is not Role.OWNED for buffer in own.writes)
            if (
                outward
                or isinstance(statement, (Check, Host))
                or (isinstance(statement, While) and not in_kernel(parent))
            ):
                pending.append(statement)
            for inner in statement.blocks():
                index(inner, statement)

    def in_kernel(statement: Statement | None) -> bool:
        return statement is not None and (isinstance(statement, For) or in_kernel(parents[statement]))

    def need(things: Iterable[object]) -> None:
        for thing in things:
            pending.extend(providers.pop(thing, ()))

    index(program.body, None)
    for output in program.outputs:
        if isinstance(output, Array):
            need([output.buffer, *output.symbols])
    needed: set[Statement] = set()
    while pending:
        statement = pending.pop()
        if statement not in needed:
            needed.add(statement)
            need(statement.own_footprint.uses | statement.own_footprint.reads)
            if (parent := parents[statement]) is not None:
                pending.append(parent)

    def keep(block: Block) -> Block:
        return [statement.with_blocks(keep) for statement in block if statement in needed]

    return keep(program.body)
