"""Loop tiling: run a chain of matrix products and row-wise kernels on one tile of rows at a time.

    for all row:  hidden[row] = f(x[row] @ first)           for all tile:
    for all row:  y[row] = hidden[row] @ second      ->         for all row of it:  hidden[tile, row] = ...
                                                                for all row of it:  y[...] = ...

Fusing cannot join these, since a product wants many rows at once. What passes between them then stays in one core's
cache, `privatise` shrinks it to a tile, and the threads meet once.
"""

from __future__ import annotations

from autograph.runtime.loops import scalar
from autograph.runtime.loops.scalar import ONE, Expression
from autograph.runtime.loops.statements import Block, For, Program, Reduce
from autograph.runtime.lower.passes.fuse import may_merge
from autograph.runtime.lower.passes.motion import contested, gather

_FEWEST_ROWS, _MOST_ROWS = 24, 96  # Of a tile.
_MANY_TILES = 16
_SMALL_OPERAND = 1 << 16  # Elements. With a larger one and few tiles, threads do better to share out the columns.


def run(program: Program) -> Block:
    return _between_kernels(program.body)


def _between_kernels(block: Block) -> Block:
    chains: dict[For, list[For]] = {}

    def link(first: For, second: For) -> For | None:
        """A loop that stands for both, so that other statements are moved around it rightly."""
        links = chains.get(first, [first]) + chains.get(second, [second])
        suitable = any(each.dot for each in links) and all(map(_suits_tiles, links))
        if not (suitable and contested(first, second) and may_merge(first, second)):
            return None
        chains[both := first.changed(body=first.body + second.body)] = links
        return both

    block = gather([each if isinstance(each, For) else each.with_blocks(_between_kernels) for each in block], link)
    return [_tiled(each, chains[each]) if isinstance(each, For) and each in chains else each for each in block]


def _suits_tiles(kernel: For) -> bool:
    rows = kernel.extent.value
    if rows is not None and rows < 2 * _FEWEST_ROWS:
        return False
    if kernel.dot is None:
        return True
    operand = scalar.product([kernel.dot.extent, kernel.nest[-1].extent]).value
    is_small = operand is not None and operand <= _SMALL_OPERAND
    return len(kernel.nest) == 2 and (is_small or (rows or 0) >= _MANY_TILES * 2 * _FEWEST_ROWS)


def _height(rows: int | None) -> int:
    """Few tiles are a power of two in number, which threads can share evenly."""
    if rows is None or rows >= _MANY_TILES * _MOST_ROWS:
        return _MOST_ROWS
    return -(-rows // min(_MANY_TILES, 1 << (rows // _FEWEST_ROWS).bit_length() - 1))


def _tiled(whole: For, links: list[For]) -> For:
    row, rows, tile, height = whole.index, whole.extent, scalar.symbol(name="i"), _height(whole.extent.value)
    count, place = (rows + (height - 1)) // height, tile * height + row
    is_even = rows.value is not None and rows.value % height == 0
    extent = scalar.constant(height) if is_even else scalar.minimum(rows - tile * height, height)
    passed = {
        buffer for position, later in enumerate(links) for x in links[:position] for buffer in contested(x, later)
    }

    def split(x: Expression) -> Expression:
        """Give the tile an axis of its own in what the links pass on. Addresses stay the same."""
        if x.op != "load" or x.detail.buffer not in passed or place not in x.operands:
            return x
        axis, shape = x.operands.index(place), x.detail.shape
        if any(size is not ONE for size in shape[:axis]):
            return x
        array = x.detail.buffer.shaped([count, scalar.constant(height), *shape[axis + 1 :]], x.dtype)
        return array[[tile, row, *x.operands[axis + 1 :]]]

    def in_tile(x: Expression) -> Expression:
        return scalar.transform(scalar.substitute(x, {row: place}), lambda part: bool(part.arrays), split)

    body: Block = []
    for link in links:
        link = link.rewritten(in_tile)
        parts = {reduction: scalar.symbol(reduction.symbol.dtype) for reduction in link.reductions}
        inner = [each.changed(symbol=parts[each]) if isinstance(each, Reduce) else each for each in link.body]
        body += [
            link.changed(extent=extent, body=inner),
            *[reduction.changed(value=part) for reduction, part in parts.items()],
        ]
    return For(tile, count, body, location=max(links, key=lambda link: (link.dot is not None, link.weight)).location)
