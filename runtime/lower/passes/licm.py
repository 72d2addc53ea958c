"""Loop-invariant code motion (LICM): inside a kernel, compute before a loop what no iteration changes."""

from __future__ import annotations

from autograph.runtime.loops import scalar
from autograph.runtime.loops.scalar import Expression
from autograph.runtime.loops.statements import Block, For, Let, Program, Reduce, Store


def run(program: Program) -> Block:
    return _between_kernels(program.body)


def _between_kernels(block: Block) -> Block:
    return [
        each
        if isinstance(each, For) and each.dot
        else each.with_blocks(_inside_kernel if isinstance(each, For) else _between_kernels)
        for each in block
    ]


def _inside_kernel(block: Block) -> Block:
    result: Block = []
    for each in block:
        if isinstance(each, For) and each.dot:
            result.append(each)
            continue
        each = each.with_blocks(_inside_kernel)
        # A loop that may have no iterations may have nothing to load, either.
        result += _hoisted(each) if isinstance(each, For) and each.extent.value else [each]
    return result


def _hoisted(loop: For) -> Block:
    """LLVM moves arithmetic by itself, but not a load: it cannot tell that no store reaches it."""
    inside, written = {loop.index}, {buffer.home for buffer in loop.footprint.writes}
    names: dict[Expression, Expression] = {}
    before: Block = []
    body: Block = []

    def is_invariant(x: Expression) -> bool:
        return inside.isdisjoint(x.symbols) and written.isdisjoint(array.buffer.home for array in x.arrays)

    def named(x: Expression) -> Expression:
        if x.op == "load" and is_invariant(x) and x not in names:
            names[x] = scalar.symbol(x.dtype)
            before.append(Let(names[x], x))
        return names.get(x, x)

    for each in loop.body:
        if isinstance(each, Let) and is_invariant(each.value):
            before.append(each)
            continue
        if isinstance(each, (Let, Store, Reduce)):
            each = each.changed(value=scalar.transform(each.value, lambda x: bool(x.arrays), named))
        inside.update(each.defines())
        body.append(each)
    return [*before, loop.changed(body=body)]
