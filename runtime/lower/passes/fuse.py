"""Loop fusion: merge loops over the same range, at every depth, and pass values between them in registers.

This one mechanism gives kernels with several outputs, chains that end in reductions, a matrix product's epilogue, and
softmax a row at a time.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable

from autograph.runtime.loops import costs, lanes, scalar
from autograph.runtime.loops.memory import Buffer, stride
from autograph.runtime.loops.scalar import ONE, Expression
from autograph.runtime.loops.statements import Block, For, Let, Program, Reduce, Statement, Store
from autograph.runtime.lower.passes.motion import contested, gather
from autograph.runtime.lower.passes.regroup import FEW_CHUNKS

_HEAVIEST = 400  # Beyond this a kernel spills its registers, and is slow to compile.


def run(program: Program, by_batch: bool = True) -> Block:
    """With `by_batch`, other loops may join a batch of matrix products item by item, which suits a CPU's caches."""

    def between_kernels(block: Block) -> Block:
        return [
            _forward(_inside_kernel(each), {}) if isinstance(each, For) else each.with_blocks(between_kernels)
            for each in gather(block, functools.partial(_merge, outermost=True, by_batch=by_batch))
        ]

    return between_kernels(program.body)


def _inside_kernel(statement: Statement) -> Statement:
    return statement.with_blocks(lambda block: [_inside_kernel(each) for each in gather(block, _merge)])


def may_merge(first: For, second: For) -> bool:
    """Whether each iteration of the second loop may run straight after the same iteration of the first."""
    if first.serial or second.serial or first.index is not second.index or first.extent is not second.extent:
        return False
    if not first.footprint.defines.isdisjoint(second.footprint.uses):
        return False
    accesses = first.accesses + second.accesses
    return all(axis_of(first.index, buffer, accesses) is not None for buffer in contested(first, second))


def _merge(first: For, second: For, outermost: bool = False, by_batch: bool = True) -> For | None:
    """The two loops as one, if that is both right and likely to pay."""
    if not may_merge(first, second) or first.weight + second.weight > _HEAVIEST:
        return None
    products, related = [loop for loop in (first, second) if loop.dot], bool(contested(first, second))
    if products and not related:
        return None
    if len(products) == 1 and (merged := _with_epilogue(first, second)):
        return merged
    if not all(by_batch and _has_a_batch(product) for product in products):
        return None
    if outermost and _starves_threads(first, second):
        inner = min(len(first.nest), len(second.nest)) > 1 and _merge(first.nest[1], second.nest[1], by_batch=by_batch)
        return first.changed(body=[inner]) if inner else None
    nested = all(any(each.regions for each in loop.body) for loop in (first, second))
    if nested and not related and lanes.suits_lanes(first) != lanes.suits_lanes(second):
        return None  # One runs along rows and the other down columns, and they have nothing to hand each other.
    heavier = max(first, second, key=lambda loop: loop.weight)
    return first.changed(body=first.body + second.body, location=heavier.location)


def _starves_threads(first: For, second: For) -> bool:
    """Whether a large kernel would be left with a few iterations, no longer able to join an inner loop's."""
    few = first.extent.op == "constant" and first.extent.value < FEW_CHUNKS
    return few and (costs.work([first, second]).value or costs.GRAIN) >= costs.GRAIN


def _with_epilogue(first: For, second: For) -> For | None:
    """A product's loops must stay a perfect nest, so the other's have to merge with all of them."""
    if len(first.nest) != len(second.nest) or not all(map(may_merge, first.nest, second.nest)):
        return None
    if not all(isinstance(each, (Let, Store)) for each in (second if first.dot else first).nest[-1].body):
        return None
    body = first.nest[-1].body + second.nest[-1].body
    for level in reversed(first.nest[1:]):
        body = [level.changed(body=body)]
    return first.changed(body=body)


def _has_a_batch(product: For) -> bool:
    """Whether each iteration is a whole product, which does not rearrange the same right operand again."""
    assert product.dot is not None
    right = product.dot.right
    return len(product.nest) > 2 and (product.index in right.symbols or stride(right, product.nest[-1].index) is ONE)


def axis_of(index: Expression, buffer: Buffer, accesses: Iterable[Expression]) -> int | None:
    """An axis at which every access to a buffer has just this index, so that no two iterations touch one element."""
    relevant = [access for access in accesses if access.detail.buffer is buffer]
    arrays = {access.detail for access in relevant}
    for axis in range(min((len(array.shape) for array in arrays), default=0)):
        # A reshape may have regrouped the axes after it.
        if len({(array.shape[: axis + 1], array.size) for array in arrays}) > 1:
            break
        if all(access.operands[axis] is index for access in relevant):
            return axis
    return None


def _forward(loop: Statement, stored: dict[Expression, Expression]) -> Statement:
    """Replace loads of what the same iteration has stored, which `stored` holds so far, with the value."""

    def known(x: Expression) -> Expression:
        arrays = {load.detail for load in stored}
        return scalar.transform(x, lambda part: not arrays.isdisjoint(part.arrays), lambda part: stored.get(part, part))

    if not isinstance(loop, For):
        return loop
    body: Block = []
    for each in loop.body:
        if isinstance(each, Store) and not any(index.arrays for index in each.target.operands):
            value = known(each.value)
            if value.operands or value.arrays:
                body.append(Let(name := scalar.symbol(value.dtype), value))
                value = name
            body.append(each.changed(value=value))
            stored = {load: x for load, x in stored.items() if load.detail.buffer is not each.target.detail.buffer}
            stored[each.target] = value
        elif isinstance(each, (Let, Reduce)):
            body.append(each.with_expressions(known))
        else:
            stored = {load: x for load, x in stored.items() if load.detail.buffer not in each.footprint.writes}
            body.append(_forward(each, dict(stored)))
    return loop.changed(body=body)
