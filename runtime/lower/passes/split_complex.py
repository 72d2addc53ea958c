"""Complex lowering: write each complex value as two real ones. It runs first, so nothing later sees a complex one.

Memory that Python sees keeps NumPy's layout, with the parts side by side. Any other buffer becomes two, which vectors
read without shuffling, and so a complex register becomes two real ones.
"""

from __future__ import annotations

from collections import Counter

from autograph.runtime import dtypes
from autograph.runtime.loops import complex_formulas, scalar
from autograph.runtime.loops.complex_formulas import Parts
from autograph.runtime.loops.memory import Array, Buffer, Role
from autograph.runtime.loops.scalar import Expression
from autograph.runtime.loops.statements import (
    Allocate,
    Block,
    Check,
    Host,
    Let,
    Program,
    Reduce,
    Statement,
    Store,
    Swap,
    walk,
)


def run(program: Program) -> Block:
    return _Splitter(_interleaved(program)).block(program.body)


def _interleaved(program: Program) -> set[Buffer]:
    """The buffers that must keep NumPy's layout, and so those that exchange their memory with one."""
    statements = list(walk(program.body))
    footprints = [each.own_footprint for each in statements]
    seen = {output.buffer for output in program.outputs if isinstance(output, Array)}
    seen.update(x for each in footprints for x in each.reads | each.writes if x.role is not Role.OWNED)
    seen.update(x.buffer for each in statements if isinstance(each, Host) for x in (*each.arguments, *each.results))
    arrays = {array for each in statements for x in each.expressions() for array in x.arrays}
    seen.update(array.buffer for array in arrays if array.dtype is not array.buffer.dtype)  # They are read as parts.
    swaps = [{each.first, each.second} for each in statements if isinstance(each, Swap)]
    while reached := [pair for pair in swaps if len(pair & seen) == 1]:
        seen.update(*reached)
    return seen


class _Splitter:
    def __init__(self, interleaved: set[Buffer]) -> None:
        self.interleaved = interleaved
        self.planes: dict[Buffer, tuple[Buffer, Buffer]] = {}
        self.parts: dict[Expression, Parts] = {}  # Of the complex expressions so far.
        self.reals: dict[Expression, Expression] = {}  # The others, with nothing complex left inside.

    def block(self, block: Block) -> Block:
        return [new for statement in block for new in self._statement(statement)]

    def _statement(self, statement: Statement) -> Block:
        match statement:
            case Let(symbol, value) if symbol.dtype.is_complex:
                lets, self.parts[symbol] = _named(self._split(value))
                return lets
            case Store(target, value) if target.dtype.is_complex:
                # Either part may read the element that the other is about to change.
                lets, parts = _named(self._split(value))
                return [*lets, *map(Store, self._split(target), parts)]
            case Reduce(symbol, combine, neutral, value) if symbol.dtype.is_complex:
                assert combine == "add", "a product's parts depend on each other"
                lets, parts = _named(self._split(value))
                self.parts[symbol] = totals = Parts(*[scalar.symbol(part.dtype) for part in parts])
                return [*lets, *map(Reduce, totals, [combine] * 2, self._split(neutral), parts)]
            case Allocate(array) if planes := self._planes(array.buffer):
                return [statement.changed(array=plane.shaped(array.shape)) for plane in planes]
            case Swap(first, second) if planes := self._planes(first):
                return list(map(Swap, planes, self._planes(second)))
            case Check(_, values) if any(x.dtype.is_complex for x in values):
                statement = _reporting_parts(statement)
        return [statement.with_expressions(self._real).with_blocks(self.block)]

    def _planes(self, buffer: Buffer) -> tuple[Buffer, ...]:
        """The buffers of the real and the imaginary parts, if they are kept apart."""
        if not buffer.dtype.is_complex or buffer in self.interleaved:
            return ()
        if buffer not in self.planes:
            self.planes[buffer] = Buffer(buffer.dtype.real_dtype), Buffer(buffer.dtype.real_dtype)
        return self.planes[buffer]

    def _split(self, root: Expression) -> Parts:
        self._translate(root)
        return self.parts[root]

    def _real(self, root: Expression) -> Expression:
        self._translate(root)
        return self.reals[root]

    def _translate(self, root: Expression) -> None:
        for x in scalar.walk([root], lambda x: x not in self.parts and x not in self.reals):
            reals = [self.reals[operand] for operand in x.operands if not operand.dtype.is_complex]
            numbers = [self.parts[operand] for operand in x.operands if operand.dtype.is_complex]
            if x.dtype.is_complex or numbers:
                result = self._expand(x, reals, numbers)
            else:
                result = x if reals == list(x.operands) else scalar.rebuild(x, reals)
            if isinstance(result, Parts):
                self.parts[x] = result
            else:
                self.reals[x] = result

    def _expand(self, x: Expression, reals: list[Expression], numbers: list[Parts]) -> Parts | Expression:
        mark = scalar.fast if x.is_fast else lambda each: each
        match x.op:
            case "complex":
                return Parts(*reals)
            case "real" | "imag":
                return numbers[0][x.op == "imag"]
            case "load" if planes := self._planes(x.detail.buffer):
                return Parts(*[plane.shaped(x.detail.shape)[reals] for plane in planes])
            case "load":
                return Parts(*[x.detail.parts[[*reals, part]] for part in range(2)])
            case "select" | "pick":
                return Parts(*[scalar.rebuild(x, [*reals, *choices]) for choices in zip(*numbers)])
            case "neg":
                return Parts(-numbers[0].real, -numbers[0].imag)
            case "add" | "sub":
                return Parts(*[mark(scalar.binary(x.op, a, b)) for a, b in zip(*numbers)])
            case "eq" | "ne":
                return scalar.combined("and" if x.op == "eq" else "or", map(scalar.binary, [x.op] * 2, *numbers))
            case "mul":
                return complex_formulas.multiply(numbers[0], numbers[1], mark)
            case "div":
                return complex_formulas.divide(*numbers)
        return complex_formulas.FUNCTIONS[x.detail](*numbers)


def _reporting_parts(check: Check) -> Check:
    """The same check, given two numbers for each value that it reports."""

    def error(*numbers: float) -> BaseException:
        triples = zip(check.values, numbers[::2], numbers[1::2])
        return check.error(*[complex(real, imag) if x.dtype.is_complex else real for x, real, imag in triples])

    parts = tuple(part(x) for x in check.values for part in (scalar.real, scalar.imaginary))
    return check.changed(values=parts, error=error)


def _named(number: Parts) -> tuple[Block, Parts]:
    """Statements that compute a number, and its parts after them. What both parts need is computed once."""

    def is_computed(x: Expression) -> bool:
        # Positions stay as they are written, so that their strides can be seen.
        return (x.dtype.is_floating or x.dtype is dtypes.bool) and bool(x.operands or x.arrays)

    steps = list(scalar.walk(number, is_computed))
    users = Counter(x for part in number for x in scalar.walk([part], is_computed))
    needed = {*number, *[operand for x in steps if users[x] == 1 for operand in x.operands if users[operand] == 2]}
    uses = Counter(operand for x in steps for operand in x.operands)
    lets: Block = []
    done: dict[Expression, Expression] = {}
    for x in steps:
        done[x] = scalar.rebuild(x, [done.get(operand, operand) for operand in x.operands])
        if x in needed or (users[x] == 2 and uses[x] > 1):
            lets.append(Let(name := scalar.symbol(x.dtype), done[x]))
            done[x] = name
    return lets, Parts(*[done.get(part, part) for part in number])
