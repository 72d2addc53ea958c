"""A program as text, for people to read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from autograph.runtime.loops import scalar
from autograph.runtime.loops import statements as language
from autograph.runtime.loops.memory import Array, Buffer
from autograph.runtime.loops.scalar import Expression

_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%", "and": "&", "or": "|", "xor": "^"}
_INFIX |= {"shl": "<<", "shr": ">>", "lt": "<", "le": "<=", "eq": "==", "ne": "!="}
_LONGEST = 100


def show(program: language.Program) -> str:
    printer = _Printer()
    lines = [f"input {printer.array(each)}" for each in (*program.inputs, *program.constants, *program.variables)]
    lines += printer.block(program.body)
    return "\n".join([*lines, f"return {', '.join(map(printer.array, program.outputs))}"])


class _Printer:
    def __init__(self) -> None:
        self.names: dict[Any, str] = {}
        self.preamble: list[str] = []

    def name(self, thing: Any, prefix: str) -> str:
        return self.names.setdefault(thing, f"{prefix}{len(self.names)}")

    def buffer(self, buffer: Buffer) -> str:
        return self.name(buffer.home, "b")

    def array(self, array: object) -> str:
        if not isinstance(array, Array):
            return self.name(array, "object")
        return f"{self.buffer(array.buffer)}: {array.buffer.dtype.name}[{self.all(array.shape)}]"

    def all(self, expressions: Iterable[Expression]) -> str:
        return ", ".join(map(self.expression, expressions))

    def expression(self, root: Expression) -> str:
        texts: dict[Expression, str] = {}
        for x in scalar.walk([root]):
            text = texts[x] = self.operation(x, [texts[operand] for operand in x.operands])
            if len(text) > _LONGEST and x is not root:  # Written out, shared parts could take exponential space.
                texts[x] = self.name(x, "t")
                self.preamble.append(f"{texts[x]} = {text}")
        return texts[root][1:-1] if root.op in _INFIX else texts[root]

    def operation(self, x: Expression, operands: list[str]) -> str:
        if x.op == "constant":
            return f"{x.value:.7g}" if x.dtype.is_floating else str(x.value)
        if x.op == "symbol":
            return self.name(x, x.detail)
        if x.op == "load":
            return f"{self.buffer(x.detail.buffer)}[{', '.join(operands)}]"
        if x.op in _INFIX:
            return f"({operands[0]} {'~' * x.is_fast}{_INFIX[x.op]} {operands[1]})"
        return f"{x.dtype.name if x.op == 'cast' else x.detail or x.op}({', '.join(operands)})"

    def block(self, block: language.Block) -> Iterator[str]:
        for statement in block:
            heading = self.heading(statement)
            yield from self.preamble
            self.preamble = []
            yield heading
            for position, inner in enumerate(statement.blocks()):
                if position and inner:
                    yield "else:"
                yield from (f"    {line}" for line in self.block(inner))

    def heading(self, statement: language.Statement) -> str:
        text = self.expression
        match statement:
            case language.Let(symbol, value) | language.Store(symbol, value):
                return f"{text(symbol)} = {text(value)}"
            case language.Fetch(symbol, source):
                return f"{text(symbol)} = fetch {self.buffer(source.buffer)}"
            case language.Reduce(symbol, combine, _, value):
                return f"{text(symbol)} = reduce {combine} of {text(value)}"
            case language.Dot(symbol, index, extent, left, right):
                return f"{text(symbol)} = dot({text(left)}, {text(right)}) over {text(index)} < {text(extent)}"
            case language.For(index, extent, _, serial):
                return f"{'for' if serial else 'for all'} {text(index)} < {text(extent)}:"
            case language.While(test) | language.If(test):
                return f"{type(statement).__name__.lower()} {text(test)}:"
            case language.Allocate(array, keep):
                return f"allocate {self.array(array)}" + ("" if keep is scalar.ZERO else f" keeping {text(keep)}")
            case language.Swap(first, second):
                return f"swap {self.buffer(first)}, {self.buffer(second)}"
            case language.Check(holds):
                return f"check {text(holds)}"
            case language.Call(result, function, receiver, given):
                target = self.array(result) if isinstance(result, Array) else text(result)
                return f"{target} = call {function.name}({self.all([receiver, *given])})"
        assert isinstance(statement, language.Host)
        arguments, results = (", ".join(map(self.array, side)) for side in (statement.arguments, statement.results))
        return f"host({arguments}) -> ({results})"
