"""Static single assignment (SSA): each integer and test of a program, as an expression that reads no memory.

    count[] = 0                     v means u, the value of `count` at the top of the loop,
    while test[]:                   which starts as 0 and goes on as select(w < 0, u + 1, u).
        v = count[]                 w is unknown, as any load is.
        if x[...] < 0:
            count[] = v + 1

An *unknown* is a new symbol. They are made in the order that the program meets them, and never appear in it.
"""

from __future__ import annotations

from typing import NamedTuple

from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Array, Buffer, Role
from autograph.runtime.loops.scalar import Expression
from autograph.runtime.loops.statements import Block, If, Let, Program, Statement, Store, While

Registers = dict[Buffer, Expression]  # What each holds, where that is known.
_DEEPEST = 32  # A longer chain is cut by an unknown.


class Loop(NamedTuple):
    """The phis of a While. Their unknowns go on to stand for what the registers hold after it."""

    test: Expression
    starts: dict[Expression, Expression]  # By the phi's unknown.
    following: dict[Expression, Expression]


class SSA:
    """The meanings of a program's symbols, outside its kernels."""

    def __init__(self, program: Program) -> None:
        self.loops: dict[While, Loop] = {}
        self._meanings: dict[Expression, Expression] = {}
        inputs = [each for each in program.inputs if isinstance(each, Array) and each.buffer.role is Role.INPUT]
        self.arguments = {
            each: _unknown(each[()]) for each in inputs if not each.shape and each.buffer.dtype.is_integer
        }
        self._block(program.body, {each.buffer: unknown for each, unknown in self.arguments.items()})

    def meaning(self, x: Expression) -> Expression:
        """If `x` reads memory, this is a new unknown each time."""
        if x.arrays:
            return _unknown(x)
        done = self._meanings
        for part in scalar.walk([x], lambda part: part not in done):
            done[part] = scalar.rebuild(part, [done[operand] for operand in part.operands]) if part.operands else part
        return done[x]

    def _read(self, x: Expression, registers: Registers) -> Expression:
        if x.op == "load" and not x.operands:
            return registers[x.detail.buffer] if x.detail.buffer in registers else _unknown(x)
        is_followed = not x.dtype.is_floating or x.op in ("cast", "mul", "abs")
        return _shallow(self.meaning(x)) if is_followed else _unknown(x)

    def _block(self, block: Block, registers: Registers) -> Registers:
        for each in block:
            match each:
                case Let(symbol, value):
                    self._meanings[symbol] = self._read(value, registers)
                case Store(target, value) if _is_followed(target):
                    registers[target.detail.buffer] = self._read(value, registers)
                case If(test, then, otherwise):
                    chooser = self._read(test, registers)
                    first, second = (self._block(side, registers.copy()) for side in (then, otherwise))
                    both = (buffer for buffer in first if buffer in second)
                    registers = {x: _shallow(scalar.select(chooser, first[x], second[x])) for x in both}
                case While():
                    self._loop(each, registers)
                case _:
                    self._forget(each, registers)
        return registers

    def _loop(self, loop: While, registers: Registers) -> None:
        starts = {buffer: x for buffer, x in registers.items() if buffer in loop.footprint.writes}
        phis = {buffer: _unknown(x) for buffer, x in starts.items()}
        registers.update(phis)
        test, last = self._read(loop.test, registers), self._block(loop.body, registers.copy())
        following = {phi: last[buffer] if buffer in last else _unknown(phi) for buffer, phi in phis.items()}
        self.loops[loop] = Loop(test, {phi: starts[buffer] for buffer, phi in phis.items()}, following)

    def _forget(self, statement: Statement, registers: Registers) -> None:
        for buffer in statement.footprint.writes:
            registers.pop(buffer, None)
        self._meanings.update({symbol: _unknown(symbol) for symbol in statement.defines()})


def _is_followed(target: Expression) -> bool:
    is_whole = target.dtype.is_integer or target.dtype.is_bool
    return is_whole and not target.operands and target.detail.buffer.role is Role.OWNED


def _unknown(like: Expression) -> Expression:
    return scalar.symbol(like.dtype, "u")


def _shallow(x: Expression) -> Expression:
    return x if x.depth <= _DEEPEST else _unknown(x)
