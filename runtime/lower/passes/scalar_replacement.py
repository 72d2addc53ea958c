"""Scalar replacement: keep in a register the element that one iteration stores and the next one loads.

An example is `y[i] = f(y[i - 1])`. A float takes longer to come back from memory than most such steps take to compute.
"""

from __future__ import annotations

from autograph.runtime import dtypes
from autograph.runtime.loops import scalar
from autograph.runtime.loops.memory import Buffer
from autograph.runtime.loops.scalar import Expression
from autograph.runtime.loops.statements import (
    Allocate,
    Block,
    For,
    Host,
    If,
    Let,
    Program,
    Statement,
    Store,
    While,
    walk,
)
from autograph.runtime.lower.passes.counted_loops import CountedLoop, recognise


def run(program: Program) -> Block:
    return _between_kernels(program.body)


def _between_kernels(block: Block) -> Block:
    result: Block = []
    for each in block:
        if isinstance(each, While) and _is_scalar(each) and (counted := recognise(each)):
            result += _replaced(each, counted)
        else:
            result.append(each if isinstance(each, For) else each.with_blocks(_between_kernels))
    return result


def _is_scalar(loop: While) -> bool:
    return not any(isinstance(each, (For, While, Host)) for each in walk(loop.body))


def _replaced(loop: While, counted: CountedLoop) -> Block:
    before: Block = []
    changed: dict[Statement, Block] = {}
    for store in counted.body:
        if isinstance(store, Store) and store.value.dtype.is_floating and (load := _next_load(store, loop, counted)):
            kept, is_kept = (Buffer(dtype).shaped(())[()] for dtype in (store.value.dtype, dtypes.bool))
            before += [Allocate(kept.detail), Allocate(is_kept.detail), Store(is_kept, scalar.FALSE)]
            changed[load] = [If(~is_kept, [Store(kept, load.value)], [], likely=False), Let(load.symbol, kept)]
            changed[store] = [Store(kept, store.value), Store(store.target, kept), Store(is_kept, scalar.TRUE)]
    body = [new for each in counted.body for new in changed.get(each, [each])]
    return [*before, loop.changed(body=body)] if changed else [loop]


def _next_load(store: Store, loop: While, counted: CountedLoop) -> Let | None:
    """The load that reads, in the next iteration and before any other store, what this one writes."""
    array, counter, indices = store.target.detail, counted.counter, counted.indices
    writers = [each for each in counted.body if any(x.home is array.buffer.home for x in each.footprint.writes)]

    def place(access: Expression) -> list[Expression]:
        return [indices.get(position, position) for position in access.operands]

    if len(writers) > 1 or not array.shape or (store.target.symbols - {counter} | array.symbols) - loop.footprint.uses:
        return None
    for each in counted.body[: counted.body.index(store)]:
        if isinstance(each, Let) and each.value.op == "load" and each.value.detail is array:
            following = [scalar.substitute(index, {counter: counter + 1}) for index in place(each.value)]
            if following == place(store.target) and not any(index.arrays for index in following):
                return each
    return None
