"""Loop interchange: run many iterations on one element before the next, if its state depends on itself alone.

    while test:                          while test:
        scalar steps                         for all i:
        for all i:                ->             x = state[i]
            state[i] = f(state[i])               at most _ITERATIONS times while test: scalar steps; x = f(x)
                                                 state[i] = x
                                             at most _ITERATIONS times while test: scalar steps

The state then stays in registers, where it crossed memory on every iteration. Each element repeats the scalar steps on
a copy of their registers. The bound on the iterations keeps the kernel short enough for Ctrl-C to be noticed.
"""

from __future__ import annotations

from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Buffer
from autograph.runtime.loops.scalar import INDEX, ZERO, Expression
from autograph.runtime.loops.statements import Allocate, Block, For, Let, Program, Statement, Store, While

_ITERATIONS = 64
_FEWEST_ELEMENTS = 1024  # Fewer stay in the first-level cache anyway.


def run(program: Program) -> Block:
    return _each(program.body)


def _each(block: Block) -> Block:
    block = [each if isinstance(each, For) else each.with_blocks(_each) for each in block]
    return [(_interchange(each) or each) if isinstance(each, While) else each for each in block]


def _interchange(loop: While) -> While | None:
    kernels = [each for each in loop.body if isinstance(each, For)]
    steps = [each for each in loop.body if not isinstance(each, For)]
    if len(kernels) != 1 or not all(map(_is_scalar_step, steps)):
        return None
    (kernel,) = kernels
    nest, written = kernel.nest, {buffer.home for buffer in kernel.footprint.writes}
    elements = scalar.product(each.extent for each in nest)
    if any(each.serial for each in nest) or not all(isinstance(each, (Let, Store)) for each in nest[-1].body):
        return None
    if (elements.value or _FEWEST_ELEMENTS) < _FEWEST_ELEMENTS or not elements.symbols <= loop.footprint.uses:
        return None
    if any(buffer.home in written for each in steps for buffer in each.footprint.reads):
        return None
    state = [access for access in dict.fromkeys(kernel.accesses) if access.detail.buffer.home in written]
    places = {(access.detail.buffer.home, access.detail.shape, access.operands) for access in state}
    if len(places) > len(written) or not all(x.symbols <= {each.index for each in nest} for x in state):
        return None

    registers = list(dict.fromkeys(each.target for each in steps if isinstance(each, Store)))
    starts = {register: scalar.symbol(register.dtype) for register in registers}
    copies = {buffer: Buffer(buffer.dtype).shaped(())[()] for buffer in sorted(written, key=lambda x: x.serial)}
    copies |= {register.detail.buffer: Buffer(register.dtype).shaped(())[()] for register in registers}
    iterations = [inner for each in loop.body for inner in (nest[-1].body if each is kernel else [each])]
    names = {each.symbol: scalar.symbol(each.symbol.dtype) for each in iterations if isinstance(each, Let)}

    def private(x: Expression) -> Expression:
        copied = scalar.transform(x, lambda part: bool(part.arrays), lambda part: _copy_of(part, copies))
        return scalar.substitute(copied, names)

    first_loads = {x.detail.buffer.home: x for x in state}.values()
    body: Block = [Allocate(copy.detail) for copy in copies.values()]
    body += [Store(private(x), x) for x in first_loads] + [Store(private(x), start) for x, start in starts.items()]
    body += _bounded(private(loop.test), [_renamed(each.with_expressions(private), names) for each in iterations])
    body += [Store(x, private(x)) for x in first_loads]
    for level in reversed(nest):
        body = [level.changed(body=body)]
    return loop.changed(body=[*[Let(start, x) for x, start in starts.items()], *body, *_bounded(loop.test, steps)])


def _is_scalar_step(statement: Statement) -> bool:
    return isinstance(statement, Let) or (isinstance(statement, Store) and not statement.target.operands)


def _copy_of(x: Expression, copies: dict[Buffer, Expression]) -> Expression:
    return copies.get(x.detail.buffer.home, x) if x.op == "load" else x


def _renamed(statement: Statement, names: dict[Expression, Expression]) -> Statement:
    return statement.changed(symbol=names[statement.symbol]) if isinstance(statement, Let) else statement


def _bounded(test: Expression, body: Block) -> Block:
    count = Buffer(INDEX).shaped(())[()]
    return [
        Allocate(count.detail),
        Store(count, ZERO),
        While(test & (count < _ITERATIONS), [*body, Store(count, count + 1)]),
    ]
